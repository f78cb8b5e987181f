"""Latent alignment: gives generated latents the statistics of the photo's, so that colour and contrast do not drift."""

from torch import Tensor

from panoworld.geometry.sphere import latitude_weights


def align_latents(latents: Tensor, photo: Tensor) -> Tensor:
    """Match each frame and channel of `latents` (B, channels, frames, h, w) to `photo` in mean and deviation."""
    (mean, deviation), (photo_mean, photo_deviation) = _statistics(latents), _statistics(photo)
    return (latents - mean) * (photo_deviation / deviation.clamp(min=1e-6)) + photo_mean


def steady_latents(latents: Tensor, photo: Tensor, share: float) -> Tensor:
    """Move `latents` a `share` of the way to the photo's mean in each row, and to at most its detail in a channel.

    A level panorama's rows keep their look as the camera moves: sky, horizon, ground. A causal model's errors do not.
    """
    detail, photo_detail = (part - part.mean(4, keepdim=True) for part in (latents, photo))
    size, photo_size = (part.square().mean((3, 4), keepdim=True).sqrt() for part in (detail, photo_detail))
    return latents.lerp(photo - photo_detail + detail * (photo_size / size.clamp(min=1e-6)).clamp(max=1), share)


def _statistics(latents: Tensor) -> tuple[Tensor, Tensor]:
    weights = latents.new_tensor(latitude_weights(latents.shape[3]))[:, None]
    mean = (latents * weights).mean((3, 4), keepdim=True)
    return mean, ((latents - mean).square() * weights).mean((3, 4), keepdim=True).sqrt()
