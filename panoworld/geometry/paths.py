"""The named camera paths. They keep one heading, and start at the origin of the first frame's body axes."""

import numpy as np

from panoworld.arrays import Floats
from panoworld.errors import InputError

STRAIGHT = {
    "forward": (1, 0, 0),
    "backward": (-1, 0, 0),
    "left": (0, 1, 0),
    "right": (0, -1, 0),
    "up": (0, 0, 1),
    "down": (0, 0, -1),
}
LEFT_TURNS = {"arc": np.pi / 2, "loop": 2 * np.pi}
PATH_NAMES = (*STRAIGHT, *LEFT_TURNS)


def named_path(name: str, frames: int, step: float) -> Floats:
    """Positions (frames, 3), `step` metres apart."""
    if name in STRAIGHT:
        return np.outer(np.arange(frames) * step, STRAIGHT[name]).astype(float)
    if name in LEFT_TURNS:
        bearings = (np.arange(frames - 1) + 0.5) * LEFT_TURNS[name] / max(frames - 1, 1)
        return walk(bearings, np.zeros_like(bearings), step)
    raise InputError(f"path {name!r}", "is not a named path", f"Use one of {', '.join(PATH_NAMES)}, or a pose file")


def walk(bearings: Floats, climbs: Floats, step: float) -> Floats:
    """Positions (N + 1, 3) after N steps. Angles are radians: left of +x, and above the horizon."""
    moves = np.stack([np.cos(bearings) * np.cos(climbs), np.sin(bearings) * np.cos(climbs), np.sin(climbs)], axis=-1)
    return np.concatenate([np.zeros((1, 3)), np.cumsum(moves * step, axis=0)])
