"""Real models with tiny random weights, and samples for them."""

from dataclasses import replace

import numpy as np
import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanImageToVideoPipeline, WanTransformer3DModel
from transformers import ByT5Tokenizer, UMT5Config, UMT5EncoderModel

from panoworld.generation.bundle import Bundle
from panoworld.generation.settings import OWN_BASE, ModelSettings
from panoworld.models.settings import SmallBase
from panoworld.models.small_base import write_small_base
from panoworld.simulation.flights import simulate_clip
from panoworld.simulation.settings import SimulationSettings
from panoworld.training.ode_pairs import make_pair
from panoworld.training.order import Sample
from panoworld.training.samples import Batch, encode_window, serialise_text
from panoworld.training.settings import PairSettings, TrainingSettings
from panoworld.training.stages import load_stage
from panoworld.training.windows import Window

CPU = torch.device("cpu")
CHUNKING = {"latents": 1, "window": 2, "lora_rank": 2}
SMALL = ModelSettings.model_validate(
    {
        "clip": {"height": 32, "frames": 9, "step": 0.15},
        "architecture": {
            "wrap": "harmonic",
            "highest_harmonic": 3,
            "branch_heads": 1,
            "lora_rank": 2,
            "text_tokens": 8,
        },
        "sampling": {"steps": 2, "guidance": 1},
    }
)


def simulated(index, frames=17, height=32):
    clip, rendered = simulate_clip(SimulationSettings(height=height, frames=frames, step=0.15), index)
    return clip, np.stack(list(rendered))


def small_bundle(folder):
    size = SmallBase(layers=2, heads=2, head_size=16, ffn_size=31, latent_channels=15)
    write_small_base(folder / OWN_BASE, size, [simulated(index)[1] for index in range(4)])
    return Bundle.create(folder, SMALL)


def write_wan_base(folder):
    """Wan2.2-TI2V-5B's configuration at a tiny width and depth, saved by diffusers' own pipeline."""
    torch.manual_seed(0)
    vae = AutoencoderKLWan(
        **{"base_dim": 4, "decoder_base_dim": 4, "z_dim": 48, "num_res_blocks": 1, "is_residual": True},
        **{"in_channels": 12, "out_channels": 12, "patch_size": 2, "scale_factor_spatial": 16},
        latents_mean=torch.randn(48).tolist(),
        latents_std=(0.5 + torch.rand(48)).tolist(),
    )
    transformer = WanTransformer3DModel(
        num_attention_heads=2,
        attention_head_dim=128,
        in_channels=48,
        out_channels=48,
        text_dim=16,
        ffn_dim=64,
        num_layers=2,
    )
    tokenizer = ByT5Tokenizer(extra_ids=0)
    text = UMT5Config(vocab_size=len(tokenizer), d_model=16, d_kv=4, d_ff=16, num_layers=1, num_heads=4)
    WanImageToVideoPipeline(
        tokenizer=tokenizer,
        text_encoder=UMT5EncoderModel(text),
        vae=vae,
        scheduler=UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=5.0),
        transformer=transformer,
        expand_timesteps=True,
    ).save_pretrained(folder)
    return str(folder)


def wan_bundle(folder, base, wrap):
    settings = {"clip": {"height": 64, "frames": 9}, "architecture": {"wrap": wrap, "branch_heads": 1, "lora_rank": 4}}
    return Bundle.create(folder, ModelSettings.model_validate(settings), base)


def batch_for(bundle, count=2, frames=None):
    """Windows with poses and anchors."""
    codec, shape = bundle.load_codec(CPU), bundle.config.clip
    text, no_text = (serialise_text(bundle.load_text_encoder(CPU).encode(words).detach()) for words in ("a field", ""))
    samples = []
    for index in range(count):
        clip, video = simulated(index, 8 + (frames or shape.frames), shape.height)
        window = Window.straight(8, frames or shape.frames, (0, 1, 2, 3))
        samples.append(Sample(encode_window(codec, video, clip.local_positions(), window, CPU), text, index, no_text))
    return Batch.collate(samples, bundle.config.architecture.text_tokens, CPU)


def pairs_for(bundle, count=4):
    """ODE pairs of a causal model."""
    model, batch, settings = bundle.load_generator(), batch_for(bundle, 1), PairSettings(solver_steps=4)
    pairs = [make_pair(model, bundle.config.causal, replace(batch, seeds=(seed,)), settings) for seed in range(count)]
    samples = [Sample(pair, serialise_text(batch.text[0]), seed) for seed, pair in enumerate(pairs)]
    return Batch.collate(samples, bundle.config.architecture.text_tokens, CPU)


def with_random_stages(bundle, folder, stages=("panorama", "action", "memory")):
    """As if trained: no weight of the stages is zero."""
    for name in stages:
        stage = load_stage(bundle, TrainingSettings(stage=name, chunking=CHUNKING, decoder={"width": 8, "blocks": 1}))
        parameters = stage.trained_parameters()
        weights = {key: value.detach() + 0.2 * torch.randn_like(value) for key, value in parameters.items()}
        bundle = bundle.save_trained(folder / name, name, weights, **stage.bundle_settings())
    return bundle


def causal_bundle(folder):
    return with_random_stages(small_bundle(folder / "untrained"), folder, ("action", "memory", "causal"))
