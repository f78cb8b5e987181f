"""A clip's depth on disk: an .npz with one float16 array of metres for each frame, named 0000, 0001 and so on."""

import zipfile
from collections.abc import Iterable

import numpy as np

from panoworld import storage
from panoworld.arrays import Floats


def depth_location(video: str) -> str:
    return video.removesuffix(".mp4") + ".depth.npz"


def write_depth(location: str, frames: Iterable[Floats]) -> None:
    """Unlike `np.savez`, this holds one frame at a time."""
    with (
        storage.writing(location) as path,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for number, depth in enumerate(frames):
            with archive.open(f"{number:04d}.npy", "w") as member:
                np.save(member, depth.astype(np.float16))
