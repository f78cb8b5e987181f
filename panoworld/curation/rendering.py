"""From a clip's plan to its frames. Only the source frames that it keeps are read and warped."""

import base64
import contextlib
import functools
from collections.abc import Callable, Iterator

from scipy.spatial.transform import Rotation

from panoworld import storage
from panoworld.curation.cutting import ClipPlan
from panoworld.curation.scan import copies_location
from panoworld.media.jpeg import encode_jpeg
from panoworld.media.planes import Planes

_PREVIEW_HEIGHT = 120
_PREVIEW_QUALITY = 75


def render_clip(plan: ClipPlan, scratch: str) -> Iterator[Planes]:
    with _copies(plan, scratch) as read:

        @functools.lru_cache(maxsize=2)
        def steady(row: int) -> Planes:
            return _steady(read(row), plan, row)

        for place in plan.places.tolist():
            row, share = int(place), place % 1
            earlier = steady(row)
            yield earlier.blended(steady(row + 1), share) if share else earlier


def render_previews(plan: ClipPlan, scratch: str) -> list[str]:
    """Base64 JPEGs of the clip's first and last frames as shot, and then as curated."""
    rows = (0, len(plan.copies) - 1)
    with _copies(plan, scratch) as read:
        frames = [read(row) for row in rows]
    frames += [_steady(frame, plan, row) for frame, row in zip(frames, rows, strict=True)]
    small = (frame.resized(_PREVIEW_HEIGHT).to_rgb() for frame in frames)
    return [base64.b64encode(encode_jpeg(picture, _PREVIEW_QUALITY)).decode() for picture in small]


def _steady(frame: Planes, plan: ClipPlan, row: int) -> Planes:
    return frame.rotated(Rotation.from_rotvec(plan.turns[row].copy())).resized(plan.clip.height)


@contextlib.contextmanager
def _copies(plan: ClipPlan, scratch: str) -> Iterator[Callable[[int], Planes]]:
    with contextlib.ExitStack() as opened:
        files = {
            segment: opened.enter_context(storage.open_file(copies_location(scratch, segment)))
            for segment in set(plan.copies[:, 0].tolist())
        }

        def read(row: int) -> Planes:
            segment, offset, size = plan.copies[row].tolist()
            files[segment].seek(offset)
            return Planes.from_jpeg(files[segment].read(size))

        yield read
