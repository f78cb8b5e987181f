"""From the path that a user asks for to the translations that the model flies.

The model only ever moves at the step it was trained on, with a fixed heading. Speed, standing still and rotation are
applied to its finished frames.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.generation.settings import MAX_FRAMES, Pace
from panoworld.geometry.paths import PATH_NAMES, named_path
from panoworld.geometry.poses import Trajectory, arc_length, interpolate
from panoworld.geometry.sphere import rotate_panorama
from panoworld.settings import ClipShape

if TYPE_CHECKING:
    from panoworld.media.pose_logs import LogSettings

PathLike = str | os.PathLike[str] | Trajectory | Floats
"""A path's name, a pose file, a Trajectory, or positions (N, 3) in the image's axes."""


# An output frame this close to a flown one, in steps, is that frame and not a blend.
_SNAP = 0.05


@dataclass(frozen=True)
class FlightPlan:
    waypoints: Floats
    """(M, 3) evenly spaced positions for the model, in the image's axes."""
    offsets: Floats
    """(N,) where each output frame lies among the waypoints."""
    turns: Rotation
    """N orientations of the output frames, relative to the image."""

    @classmethod
    def through(cls, waypoints: Floats) -> FlightPlan:
        """One frame at each waypoint, however far apart they are."""
        return cls(waypoints, np.arange(float(len(waypoints))), Rotation.identity(len(waypoints)))

    def __len__(self) -> int:
        return len(self.offsets)

    def poses(self, fps: float) -> Trajectory:
        """Where each output frame is, in the image's axes, at its time in the video."""
        positions = interpolate(self.offsets, np.arange(float(len(self.waypoints))), self.waypoints)
        return Trajectory(np.arange(len(self)) / fps, positions, self.turns)

    def render(self, flown: Iterator[Pixels]) -> Iterator[Pixels]:
        """The output frames, from one frame for each waypoint."""
        before = after = next(flown)
        reached = 0
        for index, offset in enumerate(self.offsets):
            while reached < offset:
                before, after, reached = after, next(flown), reached + 1
            lag = float(reached - offset)
            frame = np.asarray(cv2.addWeighted(before, lag, after, 1 - lag, 0), np.uint8) if lag else after
            yield rotate_panorama(frame, self.turns[index])


def plan_flight(
    path: PathLike,
    frames: int | None,
    clip: ClipShape,
    max_frames: int = MAX_FRAMES,
    log: LogSettings | None = None,
    pace: Pace = "poses",
) -> FlightPlan:
    """`frames` defaults to what `pace` gives, or for a named path to the model's clip length."""
    if frames is not None and not 1 <= frames <= max_frames:
        raise InputError("frames", f"{frames} is not between 1 and {max_frames}", "Ask for a number in that range")
    trajectory = _trajectory(path, frames or clip.frames, clip.step, log)
    if pace == "steady":
        return _steady_plan(trajectory.relative_to_first(), frames, clip.step, max_frames)
    if frames is not None and frames != len(trajectory):
        if not math.isfinite(float(trajectory.times[-1]) - float(trajectory.times[0])):
            raise InputError("trajectory", "has times too far apart to divide into frames", "Give them in seconds")
        trajectory = trajectory.at(np.linspace(trajectory.times[0], trajectory.times[-1], frames))
    trajectory = trajectory.relative_to_first()
    if pace == "rescaled" and 0 < (length := arc_length(trajectory.positions)[-1]) < np.inf:
        positions = trajectory.positions / length * (len(trajectory) - 1) * clip.step
        trajectory = Trajectory(trajectory.times, positions, trajectory.rotations)

    flown = arc_length(trajectory.positions)
    _check_length(len(trajectory), flown[-1], clip.step, max_frames)
    if flown[-1] < _SNAP * clip.step:
        return FlightPlan(np.zeros((1, 3)), np.zeros(len(trajectory)), trajectory.orientations)
    steps = max(1, round(flown[-1] / clip.step))
    waypoints = interpolate(np.linspace(0, flown[-1], steps + 1), flown, trajectory.positions)
    return FlightPlan(waypoints, _snapped(flown / flown[-1] * steps), trajectory.orientations)


def _check_length(poses: int, metres: float, step: float, max_frames: int) -> None:
    if poses > max_frames:
        cause = f"has {poses} poses; the limit is {max_frames} frames"
        raise InputError("trajectory", cause, "Shorten it, or ask for fewer frames")
    if not metres / step < max_frames:
        cause = f"is {metres:.6g} m long; the limit is {max_frames} frames of {step} m"
        raise InputError("trajectory", cause, "Shorten it, or if it is not in metres, set the pace to `rescaled`")


def _steady_plan(trajectory: Trajectory, frames: int | None, step: float, max_frames: int) -> FlightPlan:
    """Waypoints and frames lie evenly along the path as given. Of several poses at one place, the first is kept."""
    flown, kept = np.unique(arc_length(trajectory.positions), return_index=True)
    _check_length(1, flown[-1], step, max_frames)
    by_distance = Trajectory(flown, trajectory.positions[kept], trajectory.orientations[kept])
    steps = round(flown[-1] / step)
    shown = np.linspace(0, 1, frames or min(steps + 1, max_frames))
    waypoints = by_distance.at(np.linspace(0, flown[-1], steps + 1)).positions
    return FlightPlan(waypoints, _snapped(shown * steps), by_distance.at(shown * flown[-1]).orientations)


def _snapped(offsets: Floats) -> Floats:
    return np.where(np.abs(offsets - offsets.round()) < _SNAP, offsets.round(), offsets)


def _trajectory(path: PathLike, frames: int, step: float, log: LogSettings | None) -> Trajectory:
    if isinstance(path, str) and path.lower() in PATH_NAMES:
        path = named_path(path.lower(), frames, step)
    if isinstance(path, str | os.PathLike):
        return _read_path_file(os.fspath(path), log)
    positions = np.asarray(path.positions if isinstance(path, Trajectory) else path, dtype=np.float64)
    if positions.shape[1:] != (3,) or not len(positions) or not np.isfinite(positions).all():
        raise InputError("trajectory", "is not a list of finite x, y, z positions", "Give an array of shape (N, 3)")
    return path if isinstance(path, Trajectory) else Trajectory(np.arange(float(len(positions))), positions)


def _read_path_file(location: str, log: LogSettings | None) -> Trajectory:
    from panoworld import storage  # needs pyarrow, which named paths and arrays do without
    from panoworld.media.flight_files import declared_log_settings
    from panoworld.media.pose_logs import read_pose_log

    if not storage.exists(location):
        raise InputError(location, "is neither a named path nor a file", f"Use a pose file or {', '.join(PATH_NAMES)}")
    return read_pose_log(location, declared_log_settings(location, log)).trajectory
