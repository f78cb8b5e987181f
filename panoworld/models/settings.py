"""The choices that shape a model."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from panoworld.settings import Seed, Settings

if TYPE_CHECKING:
    import torch

Precision = Literal["fp32", "bf16"]
Wrap = Literal["harmonic", "roll", "off"]
"""How the backbone closes the seam. `harmonic`: its width RoPE is whole harmonics of longitude, for a base trained from
scratch. `roll`: it keeps Wan's RoPE, and the seam moves between sampling steps. `off`: stock Wan, VAE included."""


def torch_dtype(precision: Precision) -> torch.dtype:
    import torch

    return torch.bfloat16 if precision == "bf16" else torch.float32


class Tuning(Settings):
    """Ways to generate faster or in less memory. None has run on a GPU, so all are off."""

    compile: bool = Field(False, description="Compile the block and Wan's VAE. The first use of each shape is slow.")
    fp8: bool = Field(False, description="Multiply the blocks' large matrices in 8-bit floats, which loses accuracy.")
    text_on_cpu: bool = Field(False, description="Keep the text encoder, the largest part, off the GPU.")


class Architecture(Settings):
    """What PanoWorld adds to a Wan base."""

    wrap: Wrap = "roll"
    highest_harmonic: int = Field(14, ge=1, description="Cycles around the horizon of the fastest position code.")
    branch_heads: int = Field(3, ge=1, description="Attention heads of DPRC and of GMA, each of the backbone's size.")
    lora_rank: int = Field(64, ge=1)
    text_tokens: int = Field(512, ge=1)


class SmallBase(Settings):
    """The size of a base that a recipe trains from scratch."""

    TOKEN_SIDE: ClassVar[int] = 8

    layers: int = Field(4, ge=1)
    heads: int = Field(4, ge=1)
    head_size: int = Field(32, ge=16, multiple_of=8)
    ffn_size: int = Field(384, ge=1)
    latent_channels: int = Field(64, ge=1, le=768)
    text_size: int = Field(32, ge=4, multiple_of=4)
    codec_clips: int = Field(128, ge=1, description="How many clips the codec is fitted to.")
    seed: Seed = 0


class Chunking(Settings):
    """How a causal model divides time."""

    latents: int = Field(4, ge=1, description="Latent frames that are made together.")
    window: int = Field(8, ge=1, description="Earlier latent frames that a chunk sees, besides the first.")
    lora_rank: int = Field(128, ge=1, description="Of the student, and of the critic.")


class LightDecoderShape(Settings):
    width: int = Field(512, ge=8, multiple_of=8, description="Channels at the latents' resolution.")
    blocks: int = Field(2, ge=1, description="Residual blocks at each resolution.")
