"""The evaluation report: one HTML file with its pictures inside it."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from panoworld.arrays import Floats, Pixels
from panoworld.evaluation.scoring import ScoredClip
from panoworld.geometry.poses import arc_length
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.video import PLAYBACK_FPS

_PICTURE_HEIGHT = 192


def render_report(summary: Mapping[str, Any], clips: Sequence[ScoredClip]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("panoworld.evaluation"), autoescape=True)
    return templates.get_template("report.html").render(summary, scored=clips, outlines=_outlines)


def animate(videos: Sequence[Pixels]) -> str:
    """The videos side by side at half speed, as base64 WebP."""
    height = min(videos[0].shape[1], _PICTURE_HEIGHT)
    first, *rest = (
        Image.fromarray(np.concatenate([resize_panorama(frame, height) for frame in frames], axis=1))
        for frames in zip(*videos, strict=True)
    )
    file = io.BytesIO()
    first.save(file, "WEBP", save_all=True, append_images=rest, duration=2000 // PLAYBACK_FPS, loop=0, quality=90)
    return base64.b64encode(file.getvalue()).decode()


def _outlines(paths: tuple[Floats, Floats], view: str) -> list[str]:
    """SVG points within ±1 for the commanded and the recovered path, drawn to one length."""
    commanded, recovered = (path / max(arc_length(path)[-1], 1e-12) for path in paths)
    reach = max(np.abs(commanded).max(), np.abs(recovered).max())
    page = np.array({"above": [[0, -1], [-1, 0], [0, 0]], "side": [[1, 0], [0, 0], [0, -1]]}[view]) / reach
    return [" ".join(f"{x:.3f},{y:.3f}" for x, y in path @ page) for path in (commanded, recovered)]
