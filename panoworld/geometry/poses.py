"""Camera poses over time. The world is right-handed with z up, in metres; a pose is body-to-world."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from panoworld.arrays import Floats


@dataclass(frozen=True)
class Trajectory:
    times: Floats
    """(N,) seconds, strictly increasing."""
    positions: Floats
    """(N, 3) float64."""
    rotations: Rotation | None = None
    """N rotations, or None where the attitude is unknown."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def orientations(self) -> Rotation:
        """`rotations`, with the identity standing in for an unknown attitude."""
        return Rotation.identity(len(self)) if self.rotations is None else self.rotations

    def at(self, times: Floats) -> Trajectory:
        """Interpolate. Times beyond either end take that end's pose."""
        rotations = None
        if self.rotations is not None and len(self) == 1:
            rotations = self.rotations[np.zeros(len(times), dtype=int)]
        elif self.rotations is not None:
            rotations = Slerp(self.times, self.rotations)(np.clip(times, self.times[0], self.times[-1]))
        return Trajectory(times, interpolate(times, self.times, self.positions), rotations)

    def relative_to_first(self) -> Trajectory:
        """The same flight in the body frame of its first pose."""
        to_first = self.orientations[0].inv()
        return Trajectory(self.times, to_first.apply(self.positions - self.positions[0]), to_first * self.orientations)

    def to_tum(self) -> str:
        rows = np.column_stack([self.times, self.positions, self.orientations.as_quat(canonical=True)])
        line = " ".join(["{:.6f}"] * 4 + ["{:.9f}"] * 4) + "\n"
        return "".join(line.format(*row) for row in rows + 0.0)


def about_up(angles: Floats | float) -> Rotation:
    """Turns to the left, in radians."""
    return Rotation.from_rotvec(np.multiply.outer(angles, [0.0, 0.0, 1.0]))


def interpolate(at: Floats, knots: Floats, points: Floats) -> Floats:
    """Points (N, D) given at increasing `knots`, linearly interpolated."""
    return np.stack([np.interp(at, knots, axis) for axis in points.T], axis=-1)


def arc_length(positions: Floats) -> Floats:
    """Distance flown in 3-D up to each of the positions (N, 3)."""
    return np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(positions, axis=0), axis=1))])
