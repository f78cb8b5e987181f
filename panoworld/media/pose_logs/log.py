"""A pose log after reading."""

from dataclasses import dataclass
from typing import Literal

from panoworld.geometry.poses import Trajectory

Clock = Literal["video", "frames", "own"]


@dataclass(frozen=True)
class PoseLog:
    trajectory: Trajectory
    """In our axes. Geodetic positions are metres east, north and up of the first fix."""
    format: str
    conventions: str
    """One line that says how the numbers were understood."""
    clock: Clock
    """`video`: times count from the video's start. `frames`: row n is frame n, at time n. `own`: the log's clock."""
    resolution: float = 0.0
    """Metres that positions are rounded to, or 0 where that is negligible."""
