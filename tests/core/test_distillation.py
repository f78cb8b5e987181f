"""Distillation, on problems small enough to have a known answer."""

import itertools

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKLWan, WanTransformer3DModel

from panoworld.models.codecs import WanCodec, pixels_to_video
from panoworld.models.light_decoder import LightDecoder
from panoworld.models.settings import Architecture, LightDecoderShape
from panoworld.models.shapes import WAN_5B_VAE, WanShape
from panoworld.models.transformer import Anchors, PanoTransformer
from panoworld.training.loop import PlainEngine, train
from panoworld.training.samples import Batch
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages.decoder import DecoderDistillation
from panoworld.training.stages.dmd import Dmd
from panoworld.training.stages.pretrain import Pretrain
from tests.models import simulated

pytestmark = pytest.mark.slow
SHAPE = WanShape(layers=1, heads=1, head_size=16, ffn_size=32, latent_channels=2, text_size=4, patch=1)


def batches(latents):
    for number in itertools.count():
        drawn = latents()
        count, _, frames = drawn.shape[:3]
        text, centres = torch.zeros(count, 1, 4), torch.zeros(count, frames, 3)
        seeds = tuple(range(number * count, (number + 1) * count))
        anchors = Anchors(drawn[:, :, :1], centres[:, :1])
        yield Batch(drawn, text, centres, anchors, torch.randn_like(drawn), torch.rand(count), seeds)


def fit(stage, latents):
    list(train(PlainEngine(stage), batches(latents), stage.settings))
    return stage


def test_dmd_moves_the_student_to_the_teachers_distribution():
    """The teacher has learned N(1, 0.5²). The student begins far from that, and is never shown a sample of it."""
    torch.manual_seed(0)
    model = PanoTransformer(WanTransformer3DModel(**SHAPE.diffusers_config(), freq_dim=32), Architecture(wrap="off"))
    pretraining = TrainingSettings(stage="pretrain", updates=400, learning_rate=1e-2, decay_share=0.6, shift=1)
    fit(Pretrain(model, pretraining), lambda: 1 + 0.5 * torch.randn(32, 2, 3, 2, 4))
    matching = {"critic_updates": 3, "critic_learning_rate": 1e-2, "guidance": 1}
    schedule = {"updates": 600, "learning_rate": 3e-3, "betas": (0, 0.9), "decay_share": 0.5, "shift": 1}
    stage = Dmd(model, TrainingSettings(stage="dmd", chunking={"latents": 1}, matching=matching, **schedule))
    for name, parameter in stage.trained_parameters().items():
        if "lora_B.student" in name:
            torch.nn.init.normal_(parameter, std=0.1)

    def only_a_first_frame(count=16):
        return torch.nn.functional.pad(1 + 0.5 * torch.randn(count, 2, 1, 2, 4), (0, 0, 0, 0, 0, 2))

    @torch.no_grad()
    def mean_and_deviation():
        batch = next(batches(lambda: only_a_first_frame(128)))
        made = torch.cat([stage.student_clip(batch, batch.randomness(), update).latents for update in range(8)])[
            :, :, 1:
        ]
        return np.array([made.mean(dim=(0, 2, 3, 4)), made.std(dim=(0, 2, 3, 4))]).T

    before = mean_and_deviation()
    fit(stage, only_a_first_frame)

    assert np.abs(before - [1, 0.5]).max() > 0.3
    assert np.abs(mean_and_deviation() - [1, 0.5]).max() < 0.1


def test_the_row_term_brings_a_students_colours_back_to_the_true_ones():
    """The teacher is untrained, so only the true windows can say where they are."""

    def error_after(row_weight):
        torch.manual_seed(0)
        backbone = WanTransformer3DModel(**SHAPE.diffusers_config(), freq_dim=32)
        matching = {"critic_updates": 1, "guidance": 1, "row_weight": row_weight}
        schedule = {"updates": 100, "learning_rate": 1e-2, "betas": (0, 0.9), "decay_share": 0.5}
        settings = TrainingSettings(stage="dmd", chunking={"latents": 1}, matching=matching, **schedule)
        stage = fit(Dmd(PanoTransformer(backbone, Architecture(wrap="off")), settings), true_windows)
        batch = next(batches(true_windows))
        return abs(stage.student_clip(batch, batch.randomness(), 0).latents[:, :, 1:].mean() + 0.5)

    def true_windows():
        return 0.5 * torch.randn(16, 2, 3, 2, 4) - 0.5

    assert error_after(16) < 0.2 < error_after(0)


def test_the_light_decoder_comes_within_a_decibel_of_a_trained_wan_autoencoder():
    torch.manual_seed(0)
    clips = torch.cat([pixels_to_video(simulated(index, frames=5)[1]) for index in range(72)])
    seen, unseen = clips[:64], clips[64:]

    def some(videos):
        return videos[torch.randint(len(videos), (4,))].roll(int(torch.randint(64, ())), -1)

    vae = AutoencoderKLWan(**WAN_5B_VAE | {"base_dim": 8, "decoder_base_dim": 8, "num_res_blocks": 1})
    optimizer = torch.optim.Adam(vae.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, 400, pct_start=0.1)
    for _ in range(400):
        video = some(seen)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(vae(video).sample, video).backward()
        optimizer.step()
        schedule.step()
    codec = WanCodec(vae, wrap=False)
    settings = TrainingSettings(stage="decoder", updates=400, learning_rate=3e-3, warmup_updates=10, decay_share=0.5)
    light = LightDecoder(48, 16, LightDecoderShape(width=64, blocks=1))

    fit(DecoderDistillation(light, lambda device: codec, settings), lambda: codec.encode(some(seen)))

    with torch.no_grad():
        videos = (codec.decode(codec.encode(unseen)), light.decode(codec.encode(unseen)), seen.mean(0))
        teacher, student, mean_picture = (10 * torch.log10(4 / (video - unseen).square().mean()) for video in videos)
    assert teacher > mean_picture + 2
    assert student > teacher - 1
