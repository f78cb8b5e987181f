"""Models of any size with random weights, ours and stock diffusers'. Speed does not depend on the weights."""

from typing import Self

import torch
from diffusers import AutoencoderKLWan, WanTransformer3DModel
from pydantic import Field, model_validator
from torch import nn

from panoworld.models.codecs import WanCodec
from panoworld.models.light_decoder import LightDecoder
from panoworld.models.settings import Architecture, Chunking, LightDecoderShape, Precision, Tuning, torch_dtype
from panoworld.models.shapes import WAN_5B_VAE, WanShape
from panoworld.models.transformer import BRANCHES, PanoTransformer
from panoworld.settings import ClipShape, Settings


class SpeedSettings(Settings):
    """The paper's size, unless `for_this_machine` finds no GPU."""

    shape: WanShape = WanShape()
    vae_share: float = Field(1.0, gt=0, le=1, description="Of the width of Wan's autoencoder and the light decoder.")
    clip: ClipShape = ClipShape()
    steps: int = Field(30, ge=1)
    chunking: Chunking = Chunking()
    flights: int = Field(4, ge=2, description="How many are batched.")
    precision: Precision = "bf16"
    tuning: Tuning = Tuning()
    repeats: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _whole_tokens(self) -> Self:
        if self.clip.height % self.shape.token_side:
            raise ValueError(f"clip.height is not a multiple of {self.shape.token_side}")
        return self

    @classmethod
    def for_this_machine(cls) -> Self:
        if torch.cuda.is_available():
            return cls()
        shape, clip = WanShape(layers=2, heads=8, ffn_size=4768), ClipShape(height=192, frames=33)
        return cls(shape=shape, vae_share=0.1, clip=clip, steps=8, precision="fp32", repeats=2)

    @property
    def architecture(self) -> Architecture:
        return Architecture(branch_heads=max(self.shape.heads // 8, 1))

    def scaled(self, width: int) -> int:
        return 8 * max(round(width * self.vae_share / 8), 1)


def stock_transformer(settings: SpeedSettings, device: torch.device) -> WanTransformer3DModel:
    """Cast as `from_pretrained` casts it."""
    model = _plain_transformer(settings, device)
    if settings.precision == "bf16":
        model.use_bf16()
    return model.backbone


def our_transformer(settings: SpeedSettings, device: torch.device) -> PanoTransformer:
    """With DPRC and GMA at work."""
    model = _plain_transformer(settings, device)
    with device:
        for name in BRANCHES:
            for parameter in model.add_branch(name).requires_grad_(False).parameters():
                if not parameter.any():
                    nn.init.normal_(parameter, std=0.02)
    return model.for_generation(settings.precision, settings.tuning)


def stock_vae(settings: SpeedSettings, device: torch.device, precision: Precision | None = None) -> AutoencoderKLWan:
    widths = {key: settings.scaled(WAN_5B_VAE[key]) for key in ("base_dim", "decoder_base_dim")}
    torch.manual_seed(0)
    with device:
        vae = AutoencoderKLWan(**WAN_5B_VAE | widths).requires_grad_(False)
    return nn.Module.to(vae, torch_dtype(precision or settings.precision))


def our_codec(settings: SpeedSettings, device: torch.device, wrap: bool = True) -> WanCodec:
    codec = WanCodec(stock_vae(settings, device, "fp32"), wrap, settings.precision)
    if settings.tuning.compile:
        codec.use_compiler()
    return codec


def light_decoder(settings: SpeedSettings, device: torch.device) -> LightDecoder:
    shape = LightDecoderShape(width=settings.scaled(LightDecoderShape().width))
    decoder = LightDecoder(settings.shape.latent_channels, settings.shape.latent_side, shape)
    return decoder.requires_grad_(False).to(device, torch_dtype(settings.precision))


def _plain_transformer(settings: SpeedSettings, device: torch.device) -> PanoTransformer:
    torch.manual_seed(0)
    with device:
        backbone = WanTransformer3DModel(**settings.shape.diffusers_config())
    return PanoTransformer(backbone, settings.architecture).requires_grad_(False)
