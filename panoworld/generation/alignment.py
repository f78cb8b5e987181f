"""Latent alignment: gives generated latents the statistics of the photo's, so that colour and contrast do not drift."""

from torch import Tensor

from panoworld.geometry.sphere import latitude_weights


def align_latents(latents: Tensor, photo: Tensor) -> Tensor:
    """Match each frame and channel of `latents` (B, channels, frames, h, w) to `photo` in mean and deviation."""
    (mean, deviation), (photo_mean, photo_deviation) = _statistics(latents), _statistics(photo)
    return (latents - mean) * (photo_deviation / deviation.clamp(min=1e-6)) + photo_mean


def _statistics(latents: Tensor) -> tuple[Tensor, Tensor]:
    weights = latents.new_tensor(latitude_weights(latents.shape[3]))[:, None]
    mean = (latents * weights).mean((3, 4), keepdim=True)
    return mean, ((latents - mean).square() * weights).mean((3, 4), keepdim=True).sqrt()
