"""Training windows: which frames of a clip each one takes."""

from dataclasses import dataclass, replace

import numpy as np

from panoworld.arrays import Floats
from panoworld.clips import Clip
from panoworld.generation.settings import AnchorRule
from panoworld.settings import FRAMES_PER_LATENT, digest
from panoworld.training.settings import WindowSettings

_PACES = (1.0, 1.0, 1.0, 0.5, 0.0, -0.5, -1.0, -1.0, -1.0)
"""Of the clip's own speed."""
_SPIN_SHARES = np.array([1 / 3, 1 / 3, 1])
"""A drone yaws more than it tilts."""


@dataclass(frozen=True)
class Window:
    frames: tuple[int, ...]
    """The clip's frames, in the order flown."""
    anchors: tuple[int, ...] = ()
    """Frames of the same clip that count as seen before."""
    spin: tuple[float, ...] = ()
    """Degrees a frame about x, y and z, where rotation is not to be decoupled."""

    @classmethod
    def straight(cls, start: int, frames: int, anchors: tuple[int, ...] = ()) -> Window:
        return cls(tuple(range(start, start + frames)), anchors)

    def name(self, clip: Clip) -> str:
        return f"{clip.id}-{digest(self)[:8]}"


def cut_windows(clip: Clip, frames: int, rule: AnchorRule, settings: WindowSettings) -> list[Window]:
    """The clip's opening window, those at random starts that have enough anchors behind them, and paced ones."""
    for_rolling, frames = (settings.frames or frames) > frames, settings.frames or frames
    windows = [Window.straight(0, frames)] if frames <= clip.frames else []
    if clip.positions is not None:
        positions = np.array(clip.positions)
        rng = np.random.default_rng([settings.seed, int(digest(clip.id), 16)])
        for start in rng.permutation(max(clip.frames - frames + 1, 0)).tolist():
            if len(windows) > settings.random_starts:
                break
            if len(anchors := earliest_anchors(positions, start, rule)) == rule.count:
                windows.append(Window.straight(start, frames, anchors))
        windows += [paced_window(rng, clip.frames, frames, rule.count) for _ in range(settings.paced)]
        if for_rolling and settings.paced:  # which cannot use the opening window
            windows = [window for window in windows if window.anchors]
        if settings.turning:
            spins = settings.turning * _SPIN_SHARES * rng.uniform(-1, 1, (len(windows), 3))
            windows = [replace(window, spin=tuple(spin)) for window, spin in zip(windows, spins.tolist(), strict=True)]
    return windows


def paced_window(rng: np.random.Generator, available: int, frames: int, anchors: int) -> Window:
    """A second pass over a clip's path that stops, slows and turns back, with views from the first pass as anchors."""
    lengths = rng.integers(FRAMES_PER_LATENT, frames, size=frames, endpoint=True)
    paces = np.repeat(rng.choice(_PACES, size=frames), lengths)[: frames - 1]
    last = available - 1
    flown = np.floor(rng.integers(available) + np.cumsum([0, *paces])).astype(int)
    order = last - np.abs(flown % (2 * last) - last)  # turned back at the clip's ends
    spacing = max(min(frames - 1, last) // anchors, 1)
    first = rng.integers(max(available - spacing * (anchors - 1), 1))
    return Window(tuple(order.tolist()), tuple(np.minimum(first + spacing * np.arange(anchors), last).tolist()))


def earliest_anchors(positions: Floats, start: int, rule: AnchorRule) -> tuple[int, ...]:
    displacements = np.linalg.norm(positions[:start] - positions[start], axis=1).round(6)
    in_range = (displacements >= rule.nearest) & (displacements <= rule.farthest)
    return tuple(np.flatnonzero(in_range)[: rule.count].tolist())
