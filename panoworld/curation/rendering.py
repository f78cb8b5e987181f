"""From a clip's plan to its frames. Only the source frames that it keeps are read and warped."""

import base64
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import cast

import cv2
from scipy.spatial.transform import Rotation

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.curation.cutting import ClipPlan
from panoworld.curation.scan import copies_location, decode_copy, encode_copy
from panoworld.geometry.sphere import resize_panorama, rotate_panorama

_PREVIEW_HEIGHT = 120


def render_clip(plan: ClipPlan, scratch: str) -> Iterator[Pixels]:
    with _copies(plan, scratch) as read:

        @functools.lru_cache(maxsize=2)
        def steady(row: int) -> Pixels:
            return _steady(read(row), plan, row)

        for place in plan.places.tolist():
            row, share = int(place), place % 1
            earlier = steady(row)
            yield cast(Pixels, cv2.addWeighted(earlier, 1 - share, steady(row + 1), share, 0)) if share else earlier


def render_previews(plan: ClipPlan, scratch: str) -> list[str]:
    """Base64 JPEGs of the clip's first and last frames as shot, and then as curated."""
    rows = (0, len(plan.copies) - 1)
    with _copies(plan, scratch) as read:
        frames = [read(row) for row in rows]
    frames += [_steady(frame, plan, row) for frame, row in zip(frames, rows, strict=True)]
    return [base64.b64encode(encode_copy(resize_panorama(frame, _PREVIEW_HEIGHT), 75)).decode() for frame in frames]


def _steady(frame: Pixels, plan: ClipPlan, row: int) -> Pixels:
    return resize_panorama(rotate_panorama(frame, Rotation.from_rotvec(plan.turns[row].copy())), plan.clip.height)


@contextlib.contextmanager
def _copies(plan: ClipPlan, scratch: str) -> Iterator[Callable[[int], Pixels]]:
    with contextlib.ExitStack() as opened:
        files = {
            segment: opened.enter_context(storage.open_file(copies_location(scratch, segment)))
            for segment in set(plan.copies[:, 0].tolist())
        }

        def read(row: int) -> Pixels:
            segment, offset, size = plan.copies[row].tolist()
            files[segment].seek(offset)
            return decode_copy(files[segment].read(size))

        yield read
