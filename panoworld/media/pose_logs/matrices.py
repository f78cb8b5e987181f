"""Logs with a matrix for each frame: KITTI text, Matrix-3D JSON and OmniRoam's transforms.json."""

import json
import re
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.media.log_settings import Format, LogSettings
from panoworld.media.pose_logs.axes import AXES, inverted
from panoworld.media.pose_logs.samples import Samples, Source
from panoworld.media.pose_logs.tables import Table, open_text

ORTHONORMAL_TOLERANCE = 0.02
"""Enough for entries rounded to two decimals."""


def read_kitti(table: Table, settings: LogSettings) -> Samples:
    if table.width not in (12, 16):
        cause = f"line {table.first_line} has {table.width} values, and a KITTI row has 12"
        raise InputError(table.name, cause, "Change the log setting `format`")
    values, source, _ = table.read(range(table.width))
    return _samples(values.reshape(len(values), -1, 4), source, "kitti", "camera_to_world", settings)


def read_matrix_json(data: bytes, name: str, settings: LogSettings) -> Samples:
    fix = "Give a JSON list with one 4×4 or 3×4 matrix for each frame"
    try:
        document = json.load(open_text(data))
        if isinstance(document, dict) and "per_image" in document:
            return _read_omniroam(document["per_image"], name, settings)
        matrices = np.array(document, dtype=float)
    except json.JSONDecodeError as error:
        raise InputError(name, f"line {error.lineno} is not valid JSON ({error.msg})", fix) from None
    except InputError:
        raise
    except ValueError, TypeError, OverflowError, RecursionError:
        matrices = np.empty(0)
    if matrices.shape[1:] not in ((4, 4), (3, 4)):
        raise InputError(name, "is not a list of camera matrices", fix)
    return _samples(
        matrices, Source(name, np.arange(len(matrices)) + 1, "matrix"), "matrices", "world_to_camera", settings
    )


def _read_omniroam(images: Any, name: str, settings: LogSettings) -> Samples:
    """Translations are forward, up and right. The camera never turns: OmniRoam's own reader ignores the rotations."""
    try:
        matrices = {
            int(frame[1]): entry["transform_matrix"]
            for image, entry in images.items()
            if (frame := re.match(r"pano_camera0/frame_(\d{1,9})\.", image))
        }
        frames = np.array(sorted(matrices))
        forward, up, right = np.stack([matrices[frame] for frame in frames]).astype(float)[:, :3, 3].T
    except AttributeError, LookupError, TypeError, ValueError, OverflowError:
        cause = "has a `per_image` without a 4×4 `transform_matrix` for each pano_camera0/frame_N"
        raise InputError(name, cause, "Give the transforms.json that OmniRoam wrote") from None
    scale, source = settings.scale or 1, Source(name, frames, "frame")
    positions = np.column_stack([forward, -right, up]) * scale
    source.refuse(~np.isfinite(positions).all(axis=1), "has an entry that is not a finite number")
    notes = [f"OmniRoam axes (x forward, y up, z right); {scale:g} m a unit", "one matrix a frame"]
    return Samples(
        source, "omniroam", "frames", frames - float(frames[0]), positions, Rotation.identity(len(frames)), notes=notes
    )


def _samples(matrices: Floats, source: Source, kind: Format, direction: str, settings: LogSettings) -> Samples:
    """`matrices` is (N, 3 or 4, 4), and `direction` is the one that the format defines."""
    source.refuse(~np.isfinite(matrices).all(axis=(1, 2)), "has an entry that is not a finite number")
    last_row_wrong = (np.abs(matrices[:, 3:] - [0, 0, 0, 1]) > ORTHONORMAL_TOLERANCE).any(axis=(1, 2))
    source.refuse(last_row_wrong, "does not end in 0 0 0 1", "Write matrices row by row, the translation on the right")
    blocks = np.clip(matrices[:, :3, :3], -2, 2)
    skewed = np.abs(blocks @ blocks.swapaxes(1, 2) - np.eye(3)).max(axis=(1, 2)) > ORTHONORMAL_TOLERANCE
    fix = "Correct it, or if these are not camera matrices, say what they are with the log setting `columns`"
    source.refuse(skewed | (np.linalg.det(blocks) < 0), "does not hold a rotation matrix", fix)

    axes, direction = AXES[settings.axes or "opencv"], settings.direction or direction
    scale = settings.scale or axes.metres
    positions, rotations = matrices[:, :3, 3] * scale, Rotation.from_matrix(blocks)
    if direction == "world_to_camera":
        positions, rotations = inverted(positions, rotations)
    notes = [axes.summary(scale), direction.replace("_", " "), "one matrix a frame"]
    times = np.arange(len(matrices), dtype=float)
    return Samples(source, kind, "frames", times, axes.positions(positions), axes.rotations(rotations), notes=notes)
