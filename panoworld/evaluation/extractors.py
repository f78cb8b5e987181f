"""The networks behind the metrics. One that cannot be loaded leaves its metrics uncomputed, with the reason."""

import functools
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch.export.passes import move_to_device_pass
from torch.nn import functional

from panoworld.arrays import Floats, Pixels
from panoworld.curation.settings import Captioner
from panoworld.errors import InputError
from panoworld.evaluation.references import References
from panoworld.evaluation.settings import ExtractorSettings
from panoworld.geometry.sphere import sample_panorama, unit
from panoworld.models.base import is_hub_name, local_folder

_SCORED_FRAMES = 8
_FVD_FRAMES, _FVD_SIDE = 16, 224


class Extractors:
    def __init__(self, settings: ExtractorSettings, references: References | None, device: str) -> None:
        self._references, self._device = references, device
        self.missing: dict[str, str] = {} if references else {"references": "none were given"}
        self._image_model = self._load("fid_model", settings.fid_model, self._load_timm)
        self._video_model = self._load("fvd_model", settings.fvd_model, self._load_exported)
        self._rater = self._load("qalign_model", settings.qalign_model, self._load_rater)

    @torch.inference_mode()
    def features(self, video: Pixels) -> dict[str, Floats]:
        """(samples, features) for each Fréchet metric, from frames after the first."""
        frames, features = _spread(video, _SCORED_FRAMES), {}
        if self._references:
            features["faed"] = self._references.faed_features(frames)
        if self._image_model:
            faces = np.stack([cube_faces(frame) for frame in frames], axis=1)
            views = {"fid": frames, "fid_equ": np.concatenate(faces[:4]), "fid_pole": np.concatenate(faces[4:])}
            features |= {name: self._image_features(images) for name, images in views.items()}
        if self._video_model:
            clip = self._resized(_spread(video, _FVD_FRAMES), _FVD_SIDE).transpose(0, 1)[None] * 2 - 1
            features["fvd"] = self._video_model(clip.contiguous()).cpu().numpy()
        return features

    def ratings(self, video: Pixels) -> dict[str, float]:
        """The scores that need no true video."""
        scores = {}
        if self._references:
            scores["niqe"] = float(np.mean(list(map(self._references.niqe.score, _spread(video, _SCORED_FRAMES)))))
        if self._rater:
            scores |= {
                f"qalign_{aspect}": self._rater.quality(video[1:], aspect) for aspect in ("quality", "aesthetics")
            }
        return scores

    def _image_features(self, images: Pixels) -> Floats:
        config = self._image_model.pretrained_cfg
        mean, deviation = (torch.tensor(config[key], device=self._device)[:, None, None] for key in ("mean", "std"))
        return np.asarray(self._image_model((self._resized(images, config["input_size"][-1]) - mean) / deviation).cpu())

    def _resized(self, images: Pixels, side: int) -> torch.Tensor:
        channels_first = torch.tensor(images, device=self._device).permute(0, 3, 1, 2) / 255
        resized: torch.Tensor = functional.interpolate(channels_first, (side, side), mode="bilinear", antialias=True)
        return resized

    def _load(self, setting: str, name: str | None, load: Callable[[str], Any]) -> Any:
        self.missing[setting] = "none was named"
        if name is None:
            return None
        try:
            model = load(name)
        except (OSError, ValueError, RuntimeError, ImportError) as error:
            cause = error.cause if isinstance(error, InputError) else f"could not be loaded ({error})"
            self.missing[setting] = f"{name} {cause.splitlines()[0]}"
            return None
        del self.missing[setting]
        return model

    def _load_timm(self, name: str) -> Any:
        import timm

        source = f"hf-hub:{name}" if is_hub_name(name) else f"local-dir:{local_folder(name)}"
        return timm.create_model(source, pretrained=True, num_classes=0).to(self._device).eval()

    def _load_exported(self, name: str) -> Any:
        path = local_folder(name) / PurePosixPath(name).name if "://" in name else local_folder(name)
        try:
            program = torch.export.load(path)
        except RuntimeError, BadZipFile:
            raise InputError(name, "is not a file from torch.export.save", "Export the network with that") from None
        return move_to_device_pass(program, self._device).module()

    def _load_rater(self, name: str) -> Any:
        from panoworld.curation.vision_language import VisionLanguageModel

        return VisionLanguageModel(Captioner(model=name, gpus=self._device == "cuda"))


def cube_faces(frame: Pixels) -> Pixels:
    """(6, side, side, 3): front, left, back and right, then up and down."""
    return np.array([sample_panorama(frame, rays) for rays in _face_rays(len(frame) // 2)], np.uint8)


@functools.lru_cache(maxsize=2)
def _face_rays(side: int) -> Floats:
    up, left = np.meshgrid(*[1 - (2 * np.arange(side) + 1) / side] * 2, indexing="ij")
    ahead = np.ones_like(up)
    sides = [(ahead, left, up), (-left, ahead, up), (-ahead, -left, up), (left, -ahead, up)]
    rays = np.moveaxis(np.array([*sides, (-up, left, ahead), (up, left, -ahead)], np.float32), 1, -1)
    return unit(rays)


def _spread(video: Pixels, count: int) -> Pixels:
    return video.take(np.linspace(1, len(video) - 1, count).round().astype(int), axis=0)
