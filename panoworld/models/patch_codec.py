"""A linear video codec with the frame layout of Wan's VAE, fitted in seconds, for the small recipes."""

from collections.abc import Sequence

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn import functional

from panoworld.models.light_decoder import DecoderState
from panoworld.models.settings import SmallBase
from panoworld.settings import FRAMES_PER_LATENT

_FRAMES, _SIDE = FRAMES_PER_LATENT, SmallBase.TOKEN_SIDE
_BLOCK = 3 * _FRAMES * _SIDE * _SIDE
_NEIGHBOURS = 9
# Full whitening would spend the flow loss on fine detail that a small model cannot predict.
_WHITENING = 0.25
# The decoder is fitted for latents with this much error, as generated ones have.
_LATENT_ERROR = 0.05


class PatchCodec(ModelMixin, ConfigMixin):  # type: ignore[misc]
    """Encodes blocks of 4×8×8 pixels by their principal components, and decodes each from its 3×3 neighbourhood.

    The first frame is coded alone, as a still. Longitude wraps.
    """

    @register_to_config  # type: ignore[untyped-decorator]
    def __init__(self, z_dim: int = 64, scale_factor_spatial: int = _SIDE) -> None:
        super().__init__()
        self.encoder = nn.Linear(_BLOCK, z_dim)
        self.decoder = nn.Linear(_NEIGHBOURS * z_dim, _BLOCK)

    def encode(self, video: Tensor) -> Tensor:
        latents: Tensor = self.encoder(_blocks(video))
        return latents.movedim(-1, 1)

    def decode(self, latents: Tensor, state: DecoderState | None = None) -> Tensor:
        skipped = 0 if state else _FRAMES - 1
        if state is not None:
            state["begun"] = torch.ones(())
        batch, _, frames, rows, columns = latents.shape
        blocks: Tensor = self.decoder(_neighbourhoods(latents))
        video = blocks.view(batch, frames, rows, columns, 3, _FRAMES, _SIDE, _SIDE).permute(0, 4, 1, 5, 2, 6, 3, 7)
        video = video.reshape(batch, 3, frames * _FRAMES, rows * _SIDE, columns * _SIDE)
        return video[:, :, skipped:].clamp(-1, 1)

    @classmethod
    @torch.no_grad()
    def fit(cls, videos: Sequence[Tensor], channels: int) -> PatchCodec:
        """Fit to `videos`, each (1, 3, 4n+1, height, width) in [−1, 1]."""
        codec: PatchCodec = cls(channels)
        blocks = torch.cat([_blocks(video).flatten(0, 3) for video in videos])
        mean = blocks.mean(0)
        blocks -= mean
        variances, components = torch.linalg.eigh((blocks.T @ blocks).double() / len(blocks))
        deviations = variances[-channels:].flip(0).clamp(min=1e-6).sqrt()
        gains = deviations**-_WHITENING
        gains /= (gains * deviations).square().mean().sqrt()
        codec.encoder.weight.copy_((components[:, -channels:].flip(1) * gains).T)
        codec.encoder.bias.copy_(-codec.encoder.weight @ mean)

        features = torch.cat([_neighbourhoods(codec.encode(video)).flatten(0, 3) for video in videos])
        ridge = _LATENT_ERROR**2 * len(features) * torch.eye(features.shape[1])
        weights = torch.linalg.solve((features.T @ features + ridge).double(), (features.T @ blocks).double())
        codec.decoder.weight.copy_(weights.T)
        codec.decoder.bias.copy_(mean)
        return codec


def _blocks(video: Tensor) -> Tensor:
    """(B, latent frames, rows, columns, pixels of a block)."""
    video = torch.cat([video[:, :, :1].expand(-1, -1, _FRAMES - 1, -1, -1), video], dim=2)
    split: Tensor = video.unflatten(4, (-1, _SIDE)).unflatten(3, (-1, _SIDE)).unflatten(2, (-1, _FRAMES))
    return split.permute(0, 2, 4, 6, 1, 3, 5, 7).flatten(4)


def with_border(latents: Tensor) -> Tensor:
    """One more row and column on each side of (B, channels, frames, h, w). Longitude wraps."""
    return functional.pad(functional.pad(latents, (1, 1, 0, 0, 0, 0), "circular"), (0, 0, 1, 1, 0, 0), "replicate")


def _neighbourhoods(latents: Tensor) -> Tensor:
    return with_border(latents).unfold(3, 3, 1).unfold(4, 3, 1).permute(0, 2, 3, 4, 1, 5, 6).flatten(4)
