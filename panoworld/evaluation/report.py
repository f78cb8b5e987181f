"""The evaluation report: one HTML file with its pictures inside it."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import numpy as np
from PIL import Image

from panoworld.arrays import Pixels
from panoworld.clips import Clip
from panoworld.evaluation.steering import SteeredClip
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.video import PLAYBACK_FPS

_PICTURE_HEIGHT = 160


@dataclass(frozen=True)
class ScoredClip:
    id: str
    source: str
    caption: str
    scores: dict[str, float]
    animation: str | None
    """The true, generated and reversed videos side by side, as base64 WebP."""


def score_clip(clip: Clip, steered: SteeredClip, illustrate: bool) -> ScoredClip:
    animation = _animate([steered.truth, steered.generated, steered.reversed_path]) if illustrate else None
    return ScoredClip(clip.id, clip.source, clip.caption, steered.scores(), animation)


def render_report(model: str, dataset: str, metrics: Mapping[str, float], clips: Sequence[ScoredClip]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("panoworld.evaluation"), autoescape=True)
    return templates.get_template("report.html").render(model=model, dataset=dataset, metrics=metrics, clips=clips)


def _animate(videos: Sequence[Pixels]) -> str:
    height = min(videos[0].shape[1], _PICTURE_HEIGHT)
    first, *rest = (
        Image.fromarray(np.concatenate([resize_panorama(frame, height) for frame in frames], axis=1))
        for frames in zip(*videos, strict=True)
    )
    file = io.BytesIO()
    first.save(file, "WEBP", save_all=True, append_images=rest, duration=2000 // PLAYBACK_FPS, loop=0, quality=90)
    return base64.b64encode(file.getvalue()).decode()
