"""The size of a Wan transformer, for whatever must be known before any weight is loaded."""

from typing import Any

from panoworld.errors import InputError
from panoworld.models.base import read_component_config
from panoworld.models.settings import SmallBase
from panoworld.settings import FRAMES_PER_LATENT, ClipShape, Settings

WAN_5B = "Wan-AI/Wan2.2-TI2V-5B-Diffusers"
WAN_5B_VAE: dict[str, Any] = {
    **{"base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, "is_residual": True, "patch_size": 2},
    **{"in_channels": 12, "out_channels": 12, "scale_factor_spatial": 16},
    **{"latents_mean": [0.0] * 48, "latents_std": [1.0] * 48},
}
"""The shape of its autoencoder, for random weights."""
_DIFFUSERS_NAMES = {
    "layers": "num_layers",
    "heads": "num_attention_heads",
    "head_size": "attention_head_dim",
    "ffn_size": "ffn_dim",
    "latent_channels": "in_channels",
    "text_size": "text_dim",
}


class WanShape(Settings):
    """By default, that of Wan2.2-TI2V-5B."""

    layers: int = 30
    heads: int = 24
    head_size: int = 128
    ffn_size: int = 14336
    latent_channels: int = 48
    text_size: int = 4096
    patch: int = 2
    latent_side: int = 16
    """Pixels along a side of one latent."""

    @classmethod
    def of_small(cls, size: SmallBase) -> WanShape:
        return cls(**size.model_dump(include=set(_DIFFUSERS_NAMES)), patch=1, latent_side=SmallBase.TOKEN_SIDE)

    @classmethod
    def of_checkpoint(cls, location: str, revision: str | None = None) -> WanShape:
        """Reads two small files, or none for the one whose shape is known."""
        if location == WAN_5B and revision is None:
            return cls()
        transformer, vae = (read_component_config(location, revision, name) for name in ("transformer", "vae"))
        if transformer.get("_class_name") != "WanTransformer3DModel" or transformer["in_channels"] != vae.get("z_dim"):
            raise InputError(location, "is not a Wan that takes its image as the first latent", "Use Wan2.2-TI2V")
        sizes = {ours: transformer[theirs] for ours, theirs in _DIFFUSERS_NAMES.items()}
        return cls(**sizes, patch=transformer["patch_size"][-1], latent_side=vae["scale_factor_spatial"])

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    @property
    def token_side(self) -> int:
        return self.patch * self.latent_side

    def latent_size(self, clip: ClipShape) -> tuple[int, int, int, int]:
        """Channels, frames, height and width."""
        rows = clip.height // self.latent_side
        return self.latent_channels, clip.frames // FRAMES_PER_LATENT + 1, rows, 2 * rows

    def diffusers_config(self) -> dict[str, Any]:
        sizes = {theirs: getattr(self, ours) for ours, theirs in _DIFFUSERS_NAMES.items()}
        return sizes | {"out_channels": self.latent_channels, "patch_size": (1, self.patch, self.patch)}
