"""What FAED and NIQE compare with, fitted to true frames so that neither needs a download."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.evaluation.niqe import NiqeReference
from panoworld.evaluation.settings import ReferenceSettings
from panoworld.geometry.sphere import latitude_weights, resize_panorama
from panoworld.models.codecs import pixels_to_video

_CHANNELS = (3, 16, 32, 32)
_HIGHEST, _BANDS, _BATCH = 256, 8, 8


class PanoramaAutoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = list(itertools.pairwise(_CHANNELS))
        self.down = nn.ModuleList(nn.Conv2d(narrow, wide, 4, 2, (1, 0)) for narrow, wide in layers)
        self.up = nn.ModuleList(nn.Conv2d(wide, 4 * narrow, 3, 1, (1, 0)) for narrow, wide in reversed(layers))

    def encode(self, images: Tensor) -> Tensor:
        # Rectified to the end, or averaging over longitude would cancel all detail.
        for layer in self.down:
            images = layer(_wrapped(images)).relu()
        return images

    def decode(self, features: Tensor) -> Tensor:
        for index, layer in enumerate(self.up):
            features = functional.pixel_shuffle(layer(_wrapped(functional.gelu(features) if index else features)), 2)
        return features


@dataclass(frozen=True)
class References:
    autoencoder: PanoramaAutoencoder
    niqe: NiqeReference

    @classmethod
    def fit(cls, frames: Pixels, settings: ReferenceSettings) -> References:
        torch.manual_seed(settings.seed)
        model = PanoramaAutoencoder()
        optimizer = torch.optim.Adam(model.parameters(), 3e-3)
        for _ in range(settings.updates):
            images = _images(frames[torch.randint(len(frames), (_BATCH,)).numpy()])
            optimizer.zero_grad()
            functional.l1_loss(model.decode(model.encode(images)), images).backward()
            optimizer.step()
        return cls(model, NiqeReference.fit(frames))

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> References:
        model = PanoramaAutoencoder()
        try:
            tensors = load(data)
            niqe = NiqeReference(tensors.pop("niqe_mean").numpy(), tensors.pop("niqe_covariance").numpy())
            model.load_state_dict(tensors)
        except SafetensorError, KeyError, RuntimeError:
            raise InputError(name, "is not a references file", "Name one that an evaluation wrote") from None
        return cls(model, niqe)

    def to_bytes(self) -> bytes:
        niqe = {"niqe_mean": torch.tensor(self.niqe.mean), "niqe_covariance": torch.tensor(self.niqe.covariance)}
        return save({name: value.contiguous() for name, value in (self.autoencoder.state_dict() | niqe).items()})

    @torch.no_grad()
    def faed_features(self, frames: Pixels) -> Floats:
        """(frames, features): averaged over longitude, in bands of latitude weighted by its cosine."""
        bands = functional.adaptive_avg_pool2d(self.autoencoder.encode(_images(frames)), (_BANDS, 1))[..., 0]
        return np.asarray((bands.numpy() * latitude_weights(_BANDS)).reshape(len(frames), -1))


def _images(frames: Pixels) -> Tensor:
    height = min(frames.shape[1] // 8 * 8, _HIGHEST)
    return pixels_to_video(np.stack([resize_panorama(frame, height) for frame in frames]))[0].transpose(0, 1)


def _wrapped(features: Tensor) -> Tensor:
    return functional.pad(features, (1, 1, 0, 0), mode="circular")
