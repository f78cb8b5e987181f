"""From a file to a `PoseLog`."""

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.errors import InputError
from panoworld.geometry.poses import Trajectory
from panoworld.media.pose_logs.axes import AXES
from panoworld.media.pose_logs.log import PoseLog
from panoworld.media.pose_logs.settings import LogSettings

LOG_SUFFIXES = (".tum", ".txt", ".csv", ".tsv", ".srt", ".gpx", ".ulg", ".json")
_UNSET = LogSettings()


def read_pose_log(location: str, settings: LogSettings = _UNSET) -> PoseLog:
    from panoworld import storage

    return parse_pose_log(storage.read_bytes(location), location, settings)


def parse_pose_log(data: bytes, name: str, settings: LogSettings = _UNSET) -> PoseLog:
    lines = data.decode("utf-8-sig", errors="replace").splitlines()
    try:
        if lines and lines[0].startswith("Frame,PosX"):
            rows, axes = np.loadtxt(lines[1:], delimiter=",", ndmin=2), AXES["unity"]
            rotations = axes.rotations(Rotation.from_euler("YXZ", rows[:, [5, 4, 6]], degrees=True))
            trajectory = Trajectory(np.arange(len(rows), dtype=float), axes.positions(rows[:, 1:4]), rotations)
            return PoseLog(trajectory, "unity", axes.description, "frames")
        rows, axes = np.loadtxt(lines, ndmin=2, usecols=range(8)), AXES[settings.axes or "enu"]
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        rotations = axes.rotations(Rotation.from_quat(rows[:, 4:]))
    except ValueError as error:
        raise InputError(name, f"is not a TUM file ({error})", "Write `t x y z qx qy qz qw` on each line") from None
    return PoseLog(Trajectory(rows[:, 0], axes.positions(rows[:, 1:4]), rotations), "tum", axes.description, "own")
