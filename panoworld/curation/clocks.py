"""A log made ready for one video: in the camera's axes, cleaned, and tied to the video's clock."""

from dataclasses import dataclass, replace

import numpy as np

from panoworld.curation.positions import CleanPath, clean_positions
from panoworld.curation.rotations import chain
from panoworld.curation.scan import Scan
from panoworld.curation.settings import FlightSettings
from panoworld.curation.stabilisation import mount_rotation
from panoworld.curation.sync import LEAST_CONFIDENCE, LONGEST_COMPARISON, Offset, estimate_offset
from panoworld.errors import InputError
from panoworld.geometry.poses import Trajectory
from panoworld.media.pose_logs import PoseLog

_SAME_SPAN_SECONDS = 0.25
_STEADY_SPEED = 0.03
_PLAIN_TURN = np.radians(3)
_WORST_SKEW = 1e-3


@dataclass(frozen=True)
class CameraLog:
    name: str
    log: PoseLog
    trajectory: Trajectory
    path: CleanPath

    @classmethod
    def prepare(cls, name: str, log: PoseLog, scan: Scan, flight: FlightSettings) -> CameraLog:
        times, positions, rotations = log.trajectory.times, log.trajectory.positions, log.trajectory.rotations
        if log.clock == "frames":
            if (rows := round(times[-1]) + 1) != len(scan):
                cause = f"has no times, and its {rows} rows are not the video's {len(scan)} frames"
                raise InputError(name, cause, "Give one row for each frame, or a time column", rows, len(scan))
            times = np.interp(times, np.arange(len(scan)), scan.times)
        # One attitude on every row, under pictures that turn, is a placeholder in a format that demands one.
        constant = rotations is not None and not np.ptp(rotations.as_quat(), axis=0).any()
        if constant and chain(scan.turns[: np.searchsorted(scan.times, 30)]).magnitude().max() > _PLAIN_TURN:
            rotations = None
        trajectory = Trajectory(
            times, positions, None if rotations is None else rotations * mount_rotation(flight.mount)
        )
        path = clean_positions(times, positions, log.resolution, exact=log.clock == "frames")
        if not path.pieces:
            raise InputError(name, "has too few positions to follow", "Give a log that covers the flight")
        return cls(name, log, trajectory, path)

    def known_offset(self, declared: float | None, of_pictures: bool) -> Offset | None:
        """Where it need not be estimated. A folder's pictures take their times from the log's rows."""
        if declared is not None:
            return Offset(declared, "the `offset` setting")
        if self.log.clock != "own":
            return Offset(0.0, "the log's format")
        return Offset(float(self.trajectory.times[0]), "the log's rows") if of_pictures else None

    def find_offset(self, shot: Scan, video: Scan, subject: str) -> Offset:
        """`shot` is the longest uncut part of `video`."""
        offset = estimate_offset(shot, self.trajectory, self.path)
        confident = offset.confidence >= LEAST_CONFIDENCE
        if confident and offset.source == "rotation":
            return offset
        first, last = self.trajectory.times[[0, -1]].tolist()
        slack = max(_SAME_SPAN_SECONDS, 1.5 * float(np.median(np.diff(self.trajectory.times))))
        # A log that lasts as long as its video was started with it, which is surer than the direction of travel.
        if abs(last - first - video.times[-1]) <= slack:
            return Offset(0.0 if abs(first) <= slack else first, "equal lengths", LEAST_CONFIDENCE)
        if confident:
            return offset
        # At a steady speed the spacing is right whatever the offset. Turns and course are checked later.
        if first <= slack and last >= video.times[-1] - slack and self._speed_is_steady():
            return Offset(0.0, "assuming one clock, as the motion is too even to tell", 0.0)
        cause = "and its log share no motion that fixes the offset between their clocks"
        fix = (
            f"Set `offset` to what the log's clock reads at the first frame (it runs from {first:.2f} "
            f"to {last:.2f} s), and check `log.axes` and that the log is this video's"
        )
        raise InputError(subject, cause, fix, offset.confidence, LEAST_CONFIDENCE)

    def without_skew(self, shot: Scan, offset: Offset) -> tuple[CameraLog, float]:
        """Clocks differ in rate, by a tenth of a second an hour or more. Returns the log at the video's rate."""
        span = float(np.ptp(shot.times)) - LONGEST_COMPARISON
        if offset.source != "rotation" or span < LONGEST_COMPARISON:
            return self, 0.0
        late = estimate_offset(shot[shot.times >= shot.times[0] + span], self.trajectory, self.path)
        skew = (late.seconds - offset.seconds) / span
        if late.source != "rotation" or late.confidence < LEAST_CONFIDENCE or abs(skew) > _WORST_SKEW:
            return self, 0.0
        pivot = shot.times[0] + LONGEST_COMPARISON / 2 + offset.seconds
        trajectory = replace(self.trajectory, times=pivot + (self.trajectory.times - pivot) / (1 + skew))
        path = clean_positions(trajectory.times, trajectory.positions, self.log.resolution, exact=False)
        return replace(self, trajectory=trajectory, path=path), skew

    def around(self, stretch: Scan, offset: float) -> Trajectory:
        """The rows around a stretch, on the video's clock."""
        log = self.trajectory
        first, last = np.searchsorted(log.times, stretch.times[[0, -1]] + offset + [-1, 1])
        rows = slice(max(first - 1, 0), last + 1)
        rotations = None if log.rotations is None else log.rotations[rows]
        return Trajectory(log.times[rows] - offset, log.positions[rows], rotations)

    def _speed_is_steady(self) -> bool:
        velocities = [piece.curve(np.linspace(piece.start, piece.end, 200), 1) for piece in self.path.pieces]
        speeds = np.linalg.norm(np.vstack(velocities), axis=1)
        return bool(speeds.std() <= _STEADY_SPEED * speeds.mean())
