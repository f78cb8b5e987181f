"""The one pass over source video: measure every frame, and keep a small copy of it to cut clips from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from PIL import Image

from panoworld import storage
from panoworld.arrays import Array, Floats
from panoworld.curation.decoding import read_source
from panoworld.curation.exposure import measure_exposure
from panoworld.curation.records import Problem
from panoworld.curation.sources import Source
from panoworld.curation.tracking import Tracker
from panoworld.errors import InputError
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.footage import Footage
from panoworld.media.image_files import decode_image, explained_damage

TRACKING_HEIGHT = 480
_COPY_QUALITY = 97


@dataclass(frozen=True)
class Scan:
    """One row for each frame. `turns`, `variances`, `travels`, `biases` and `cuts` are a tracker's steps."""

    times: Floats
    turns: Floats
    variances: Floats
    travels: Floats
    biases: Floats
    cuts: Array
    exposures: Floats
    copies: Array
    """(N, 3): the segment, offset and size of each frame's JPEG copy."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, frames: slice | Array) -> Scan:
        return Scan(*(getattr(self, field.name)[frames] for field in fields(self)))


def tracking_height(footage: Footage) -> int:
    return min(TRACKING_HEIGHT, footage.height // 2 * 2, footage.width // 4 * 2)


def copies_location(scratch: str, segment: int) -> str:
    return storage.join(scratch, f"{segment:06d}.mjpeg")


def scan_segment(
    source: Source, footage: Footage, number: int, height: int, scratch: str
) -> tuple[Scan, Problem | None]:
    """Scan a segment for clips of `height`. Where the video is damaged, the frames before the damage are kept."""
    tracked_height = tracking_height(footage)
    decoded_height = max(tracked_height, height)
    usable = read_mask(source, tracked_height)
    tracker = Tracker(usable)
    times, exposures, copies, problem = [], [], [], None
    with storage.writing(copies_location(scratch, number)) as path, path.open("wb") as file:
        try:
            for time, planes in read_source(source, footage, footage.segments[number], decoded_height):
                grey = resize_panorama(planes.luma, tracked_height)
                tracker.add(grey)
                times.append(time)
                exposures.append(measure_exposure(grey, usable))
                copy = planes.resized(min(decoded_height, 3 * height)).to_jpeg(_COPY_QUALITY)
                copies.append((number, file.tell(), file.write(copy)))
        except InputError as error:
            problem = Problem.of(error, start=times[-1] if times else None)
    steps = tracker.steps
    scan = Scan(
        np.array(times),
        np.reshape([step.turn for step in steps], (-1, 3)),
        np.array([step.variance for step in steps]),
        np.reshape([step.travel for step in steps], (-1, 3)),
        np.array([step.bias for step in steps]),
        np.array([step.cut for step in steps], bool),
        np.reshape(exposures, (-1, 3)),
        np.array(copies, int).reshape(-1, 3),
    )
    return scan, problem


def join_scans(scans: Sequence[Scan]) -> Scan:
    """Segments in order. Each starts with the frame that the one before ends with, or else follows a cut."""
    parts, end = [scans[0][:0]], -np.inf
    for scan in filter(len, scans):
        scan.cuts[0] = end > -np.inf
        parts.append(scan[scan.times > end])
        end = max(end, scan.times[-1])
    return Scan(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Scan)))


def read_mask(source: Source, height: int) -> Array:
    """(height, 2·height), true where the picture shows the scene."""
    usable = np.ones((height, 2 * height), bool)
    if source.mask:
        name, data = source.mask.location, storage.read_bytes(source.mask.location)
        with explained_damage(name):
            image = decode_image(data, name, height).convert("RGBA")
        on_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
        usable = np.asarray(on_black.convert("L").resize((2 * height, height))) < 128
    elif isinstance(source.flight.mask, list):
        for left, top, right, bottom in np.rint(np.reshape(source.flight.mask, (-1, 4)) * height).astype(int):
            usable[top:bottom, 2 * left : 2 * right] = False
    if usable.mean() < 0.2:
        fix = "Make the mask white only over what turns with the camera"
        raise InputError(source.video.location, "is nearly all masked", fix, 1 - float(usable.mean()), 0.8)
    return usable
