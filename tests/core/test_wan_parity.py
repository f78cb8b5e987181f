"""With nothing trained, PanoWorld is diffusers' Wan2.2-TI2V."""

import numpy as np
import pytest
import torch
from diffusers import WanImageToVideoPipeline, WanTransformer3DModel
from PIL import Image

from panoworld import PanoWorldPipeline
from panoworld.generation.bundle import add_lora
from panoworld.models.transformer import Anchors
from tests.models import CPU, simulated, wan_bundle, with_random_stages


def inputs():
    torch.manual_seed(1)
    return torch.randn(2, 48, 3, 4, 8), torch.tensor([[0.0, 731, 731], [0, 12, 12]]), torch.randn(2, 20, 16)


def stock_velocity(transformer, latents, timesteps, text):
    return transformer(latents, timesteps.repeat_interleave(2 * 4, dim=1), text).sample


@torch.no_grad()
def test_forward_matches_diffusers_with_new_branches(wan_base, tmp_path):
    model = wan_bundle(tmp_path, wan_base, "off").load_transformer()
    add_lora(model)
    model.add_branch("dprc")
    model.add_branch("gma")
    latents, timesteps, text = inputs()
    anchors = Anchors(torch.randn(2, 48, 4, 4, 8), torch.randn(2, 4, 3))

    ours = model(latents, timesteps, model.condition(text, (4, 8), torch.randn(2, 3, 3), anchors))

    stock = WanTransformer3DModel.from_pretrained(wan_base, subfolder="transformer")
    torch.testing.assert_close(ours, stock_velocity(stock, latents, timesteps, text), atol=1e-5, rtol=0)


@pytest.mark.parametrize("guidance", [1.0, 5.0])
def test_image_to_video_matches_diffusers(wan_base, tmp_path, guidance):
    ours = PanoWorldPipeline(wan_bundle(tmp_path, wan_base, "off"))
    ours.transformer.add_branch("dprc")
    ours.transformer.add_branch("gma")
    call = {
        "image": Image.fromarray(simulated(0, height=64)[1][0]),
        **{"prompt": "A  harbour &amp; hills", "negative_prompt": "blurred", "guidance_scale": guidance},
        **{"height": 64, "width": 128, "num_frames": 9, "num_inference_steps": 5},
    }

    video = ours(**call, generator=torch.Generator().manual_seed(3)).frames
    stock = WanImageToVideoPipeline.from_pretrained(wan_base)(**call, generator=torch.Generator().manual_seed(3)).frames

    assert video.shape == stock.shape == (1, 9, 64, 128, 3)
    assert stock.std() > 0.05
    assert np.abs(video - stock).max() < 0.51 / 255  # ours are rounded to bytes


@torch.no_grad()
def test_stage_one_lora_loads_in_stock_diffusers(wan_base, tmp_path):
    bundle = with_random_stages(wan_bundle(tmp_path / "base", wan_base, "roll"), tmp_path, ["panorama"])
    stock = WanImageToVideoPipeline.from_pretrained(wan_base)
    latents, timesteps, text = inputs()
    before = stock_velocity(stock.transformer, latents, timesteps, text)

    stock.load_lora_weights(bundle.folder, weight_name="pytorch_lora_weights.safetensors")

    after = stock_velocity(stock.transformer, latents, timesteps, text)
    assert (after - before).abs().max() > 0.1
    for merge in (True, False):
        model = bundle.load_transformer(merge)
        torch.testing.assert_close(model(latents, timesteps, model.condition(text, (4, 8))), after, atol=1e-4, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize(("wrap", "seamless"), [("roll", True), ("off", False)])
def test_wan_vae_has_no_edge_when_it_wraps(wan_base, tmp_path, wrap, seamless):
    codec = wan_bundle(tmp_path, wan_base, wrap).load_codec(CPU)
    video = torch.rand(1, 3, 5, 32, 64) * 2 - 1
    latents = codec.encode(video)

    assert torch.allclose(codec.encode(video.roll(16, -1)), latents.roll(1, -1), atol=1e-4) == seamless
    assert torch.allclose(codec.decode(latents.roll(1, -1)), codec.decode(latents).roll(16, -1), atol=1e-4) == seamless
