"""Given frames as a long flight would leave them.

In training a model is given true frames, which say more than any past view. In flight it is given its own, which have
blurred and strayed. Unless training shows it that, it learns neither to restore detail nor to trust its memory.
"""

import torch
from torch import Tensor
from torch.nn import functional

from panoworld.models.patch_codec import with_border

_NOISE, _GHOST = 0.15, 0.6


def worn(latents: Tensor, amounts: Tensor, noise: Tensor) -> Tensor:
    """Blur `latents` (B, channels, frames, h, w), add `noise`, and let a ghost show through, by `amounts` (B, 3).

    The ghost is a turned copy: things that are not there, which only memory can refute.
    """
    blur, grain, ghost = amounts.T[:, :, None, None, None, None]
    latents = torch.lerp(latents, latents.roll(latents.shape[-1] // 3, dims=-1), _GHOST * ghost**2)
    blurred = torch.lerp(latents, functional.avg_pool3d(with_border(latents), (1, 3, 3), 1), blur)
    return torch.addcmul(blurred, grain, noise, value=_NOISE)
