"""The files that a generated flight becomes: a 360° video, its poses, and a flat view."""

from collections.abc import Iterable, Iterator

import av
from av.video.reformatter import VideoReformatter

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.generation.flight_plan import FlightPlan
from panoworld.geometry.sphere import sample_panorama
from panoworld.media.projections import pinhole_rays
from panoworld.media.video import PLAYBACK_FPS, to_pixels, write_video

FLAT_DEGREES = 90


def write_outputs(
    frames: Iterable[Pixels], plan: FlightPlan, video: str, poses: str | None = None, flat: str | None = None
) -> None:
    """`frames` are already turned as `plan` says, so the flat view is what lies ahead in each."""
    write_video(video, frames)
    if poses:
        storage.write_bytes(poses, plan.poses(PLAYBACK_FPS).to_tum().encode())
    if flat:
        write_video(flat, _views_ahead(video), panoramic=False)


def _views_ahead(video: str) -> Iterator[Pixels]:
    """16:9, about as wide as the panorama is high, which is twice the detail that it holds."""
    converter = VideoReformatter()
    with storage.open_file(video) as file, av.open(file, "r") as container:
        unit = max(round(container.streams.video[0].codec_context.height / 32), 4)
        rays = pinhole_rays(18 * unit, 32 * unit, FLAT_DEGREES)
        for frame in container.decode(video=0):
            yield sample_panorama(to_pixels(frame, converter), rays)
