"""Training windows: which frames of a clip each one takes."""

from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Floats
from panoworld.clips import Clip
from panoworld.generation.settings import AnchorRule
from panoworld.settings import digest
from panoworld.training.settings import WindowSettings


@dataclass(frozen=True)
class Window:
    start: int
    frames: int
    anchors: tuple[int, ...] = ()
    """Frames of the same clip, all before `start`."""

    def name(self, clip: Clip) -> str:
        return f"{clip.id}-{digest(self)[:8]}"


def cut_windows(clip: Clip, frames: int, rule: AnchorRule, settings: WindowSettings) -> list[Window]:
    """The clip's opening window, then windows at random starts that have enough anchors behind them."""
    windows = [Window(0, frames)]
    if clip.positions is not None:
        positions = np.array(clip.positions)
        rng = np.random.default_rng([settings.seed, int(digest(clip.id), 16)])
        for start in rng.permutation(clip.frames - frames + 1).tolist():
            if len(windows) > settings.random_starts:
                break
            if len(anchors := earliest_anchors(positions, start, rule)) == rule.count:
                windows.append(Window(start, frames, anchors))
    return windows


def earliest_anchors(positions: Floats, start: int, rule: AnchorRule) -> tuple[int, ...]:
    displacements = np.linalg.norm(positions[:start] - positions[start], axis=1).round(6)
    in_range = (displacements >= rule.nearest) & (displacements <= rule.farthest)
    return tuple(np.flatnonzero(in_range)[: rule.count].tolist())
