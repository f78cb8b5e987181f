"""The files that a generated flight becomes: a 360° video, its poses, and a flat view."""

import functools
from collections.abc import Iterable

from panoworld import storage
from panoworld.arrays import Floats, Pixels
from panoworld.generation.flight_plan import FlightPlan
from panoworld.geometry.sphere import sample_panorama
from panoworld.media.projections import pinhole_rays
from panoworld.media.video import PLAYBACK_FPS, decode_video, write_video

FLAT_DEGREES = 90


def write_outputs(
    frames: Iterable[Pixels], plan: FlightPlan, video: str, poses: str | None = None, flat: str | None = None
) -> None:
    """`frames` are already turned as `plan` says, so the flat view is what lies ahead in each."""
    write_video(video, frames)
    if poses:
        storage.write_bytes(poses, plan.poses(PLAYBACK_FPS).to_tum().encode())
    if flat:
        with storage.open_file(video) as file:
            write_video(flat, map(_view_ahead, decode_video(file)), panoramic=False)


def _view_ahead(frame: Pixels) -> Pixels:
    return sample_panorama(frame, _flat_rays(len(frame)))


@functools.lru_cache(maxsize=2)
def _flat_rays(height: int) -> Floats:
    """16:9, about as wide as the panorama is high, which is twice the detail that it holds."""
    unit = max(round(height / 32), 4)
    return pinhole_rays(18 * unit, 32 * unit, FLAT_DEGREES)
