"""A training step of each stage beside stock diffusers and peft with gradient checkpointing, on random weights."""

import functools
from collections.abc import Callable
from typing import Any, Self

import torch
from diffusers import WanTransformer3DModel
from pydantic import Field
from torch import Tensor

from panoworld.benchmarks.timing import beside, best_device, describe, measure
from panoworld.generation.settings import AnchorRule, check_height
from panoworld.models.settings import Architecture, Precision
from panoworld.models.shapes import WanShape
from panoworld.models.transformer import Anchors, PanoTransformer
from panoworld.settings import ClipFrames, ClipShape, Settings
from panoworld.training.loop import PlainEngine
from panoworld.training.samples import Batch
from panoworld.training.settings import StageName, TrainingSettings
from panoworld.training.stages.action import Action
from panoworld.training.stages.memory import Memory
from panoworld.training.stages.panorama import Panorama
from panoworld.training.stages.stage import FlowStage

PAPER_STAGES: dict[StageName, type[FlowStage]] = {"panorama": Panorama, "action": Action, "memory": Memory}


class TrainBenchSettings(Settings):
    """The paper's size, unless `for_this_machine` finds no GPU."""

    shape: WanShape = WanShape()
    height: int = 480
    frames: ClipFrames = 81
    precision: Precision = "bf16"
    recompute_share: float = Field(0.2, ge=0, le=1, description="As in the paper recipe.")
    compile: bool = False
    repeats: int = Field(3, ge=1)

    @classmethod
    def for_this_machine(cls) -> Self:
        if torch.cuda.is_available():
            return cls()
        return cls(shape=WanShape(layers=6, heads=6, ffn_size=3584), height=256, frames=33, precision="fp32")


def bench_train(settings: TrainBenchSettings) -> dict[str, Any]:
    check_height(settings.height, settings.shape.token_side, "height")
    device = best_device()
    batch = random_batch(settings, device)
    baseline = measure(lambda: _stock_step(settings, batch), settings.repeats, device)
    results = [
        beside(baseline, name, measure(functools.partial(_our_step, name, settings, batch), settings.repeats, device))
        for name in PAPER_STAGES
    ]
    return {"device": describe(device), "settings": settings.model_dump(), "results": results}


def random_batch(settings: TrainBenchSettings, device: torch.device) -> Batch:
    clip, anchors = ClipShape(height=settings.height, frames=settings.frames), AnchorRule().count
    channels, frames, *size = settings.shape.latent_size(clip)
    with device:
        latents, noise = torch.randn(2, 1, channels, frames, *size)
        text = torch.randn(1, Architecture().text_tokens, settings.shape.text_size)
        memory = Anchors(torch.randn(1, channels, anchors, *size), torch.randn(1, anchors, 3))
        return Batch(latents, text, torch.randn(1, frames, 3), memory, noise, torch.tensor([0.5]))


def random_stage(name: StageName, settings: TrainBenchSettings, device: torch.device) -> FlowStage:
    with device:
        model = PanoTransformer(WanTransformer3DModel(**settings.shape.diffusers_config()), Architecture())
        if name == "memory":
            model.add_branch("dprc")
        stage = PAPER_STAGES[name](model.requires_grad_(False), TrainingSettings(stage=name))
    stage.configure(settings.precision, settings.recompute_share, settings.compile)
    return stage


def _our_step(name: StageName, settings: TrainBenchSettings, batch: Batch) -> Callable[[], Tensor]:
    engine = PlainEngine(random_stage(name, settings, batch.latents.device))
    return lambda: engine.accumulate(batch, 0)


def _stock_step(settings: TrainBenchSettings, batch: Batch) -> Callable[[], Tensor]:
    """Stage 1's weights through diffusers' own forward. Stock Wan has no branches, so the stages share this."""
    stage = random_stage("panorama", settings, batch.latents.device)
    transformer, parameters = stage.model.backbone, list(stage.trained_parameters().values())
    transformer.enable_gradient_checkpointing()
    optimizer = torch.optim.AdamW(parameters)
    frames, height, width = batch.latents.shape[2:]

    def step() -> Tensor:
        sigmas = batch.uniform * (torch.arange(frames, device=batch.uniform.device) > 0)
        noisy = torch.lerp(batch.latents, batch.noise, sigmas[:, None, None])
        timesteps = 1000 * sigmas.repeat_interleave(height * width // settings.shape.patch**2)[None]
        with stage.model.autocast(noisy.device):
            velocity = transformer(noisy, timesteps, batch.text).sample
        loss: Tensor = (velocity.float() - (batch.noise - batch.latents))[:, :, 1:].square().mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step
