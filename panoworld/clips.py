"""A dataset's record of one clip."""

import numpy as np

from panoworld.arrays import Floats
from panoworld.geometry.poses import Trajectory, about_up
from panoworld.settings import Settings, Split


class Clip(Settings):
    id: str
    """Changes whenever the pixels or poses do: media and cached latents are stored under it."""
    source: str
    """The object, or simulated scene, that the clip came from."""
    split: Split = "train"
    caption: str = ""
    height: int
    times: list[float]
    """Each frame's time in its source video, in seconds."""
    positions: list[tuple[float, float, float]] | None = None
    """Each frame's camera centre in the log's world frame. None for footage without a log."""
    heading: float = 0.0
    """The clip's fixed yaw in the world frame, in radians left of +x."""
    step: float | None = None

    @property
    def frames(self) -> int:
        return len(self.times)

    def trajectory(self) -> Trajectory | None:
        if self.positions is None:
            return None
        headings = about_up(np.full(self.frames, self.heading))
        return Trajectory(np.array(self.times), np.array(self.positions), headings)

    def local_positions(self) -> Floats | None:
        """Camera centres (frames, 3) in the first frame's body axes."""
        trajectory = self.trajectory()
        return None if trajectory is None else trajectory.relative_to_first().positions
