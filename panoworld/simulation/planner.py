"""Flights through free space: anchors on altitude layers, joined by a spline and flown in equal steps."""

from collections.abc import Callable

import numpy as np

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.geometry.paths import walk
from panoworld.geometry.poses import arc_length, interpolate
from panoworld.simulation.free_space import FreeSpace, voxelise
from panoworld.simulation.scenes import Scene
from panoworld.simulation.settings import PathMode

LAYER = 0.05
"""Metres between altitude layers."""
_START_REACH = 10
_MARGIN, _HEADROOM = 8, 48
_START_HEIGHT = 2.5
"""A start is e times less likely for each of these metres higher, which keeps most flights among things."""
_CEILING = 12.0
_STARTS, _ANCHOR_TRIES = 200, 600
_ALONG = np.linspace(0, 1, 33)[:, None]
_SPLINE = np.hstack([(1 - _ALONG) ** 2 / 2, 0.5 + _ALONG * (1 - _ALONG), _ALONG**2 / 2])
"""The weights of three anchors along one piece of a quadratic B-spline."""


class Planner:
    """Plans flights of `length` metres that start near `centre` (x, y)."""

    def __init__(self, rng: np.random.Generator, scene: Scene, centre: Floats, length: float) -> None:
        self._rng, self._length, self._name = rng, length, scene.subject
        span = int(np.ceil(length))
        self.space: FreeSpace = voxelise(scene.triangles, centre, _START_REACH + _MARGIN + span, _HEADROOM + span)
        inner = slice(_MARGIN + span, -_MARGIN - span)
        free = self.space.free[inner, inner]
        above_something = np.logical_or.accumulate(~free, axis=2)
        self._starts = np.argwhere(free & above_something) + self.space.corner + [inner.start, inner.start, 0]

    def place(self, path: Floats) -> Floats:
        """`path` (N, 3), moved to where it is free."""
        from_lowest = path - [*path[0, :2], path[:, 2].min()]
        return self._search(lambda start: from_lowest + start)

    def plan(self, mode: PathMode, frames: int) -> Floats:
        """Positions (frames, 3), in equal steps."""

        def attempt(start: Floats) -> Floats | None:
            curve = self._round_trip(start) if mode == "returning" else self._route(start, self._length, mode)
            if curve is None:
                return None
            path = _equal_steps(curve, frames, self._length / (frames - 1))
            # Routes begin low, so half are flown backward to descend as often as they climb.
            return path[::-1] if mode == "climbing" and self._rng.random() < 0.5 else path

        return self._search(attempt)

    def _search(self, attempt: Callable[[Floats], Floats | None]) -> Floats:
        for tried in range(_STARTS if len(self._starts) else 0):
            heights = self._starts[:, 2] - self._starts[:, 2].min()
            odds = np.exp(-heights / (_START_HEIGHT * (1 + tried / 20)))
            voxel = self._starts[self._rng.choice(len(odds), p=odds / odds.sum())]
            path = attempt(voxel + np.append(self._rng.random(2), LAYER * self._rng.integers(1, round(1 / LAYER))))
            if path is not None and self.space.allows(path):
                return path
        fix = "Use fewer frames or a shorter step, or a scene in metres with open space above its ground"
        raise InputError(self._name, f"has no room for a flight of {self._length:g} m", fix)

    def _route(self, start: Floats, length: float, mode: PathMode, margin: float = 0.0) -> Floats | None:
        """A dense curve of at least `length`. An anchor whose piece is not free is drawn again, or the last undone."""
        rng, stride = self._rng, float(np.clip(length / 2.5, 0.5, 5))
        anchors, bearings, failures = [start, start], [rng.uniform(-np.pi, np.pi)], 0
        pieces: list[Floats] = []
        flown = [0.0]
        for _ in range(_ANCHOR_TRIES):
            bearing, climb = bearings[-1] + rng.uniform(-1.2, 1.2), 0.0
            if mode == "climbing":
                steepest = np.pi / 2 if anchors[-1][2] < start[2] + _CEILING else 0.0
                climb = min(rng.uniform(-0.8 if pieces else 0.3, 1.9), steepest)
            move = walk(np.array([bearing]), np.array([climb]), stride * rng.uniform(0.7, 1.3))[1]
            anchor = anchors[-1] + [*move[:2], LAYER * round(move[2] / LAYER)]
            piece = _SPLINE @ [*anchors[-2:], anchor]
            if all(self.space.allows(_beside(piece, offset)) for offset in {-margin, 0.0, margin}):
                anchors, bearings, pieces = [*anchors, anchor], [*bearings, bearing], [*pieces, piece]
                flown.append(flown[-1] + arc_length(piece)[-1])
                if flown[-1] >= length:
                    return np.concatenate([start[None], *(piece[1:] for piece in pieces)])
            elif (failures := failures + 1) % 4 == 0:
                if not pieces:
                    return None
                kept = max(len(pieces) - int(rng.integers(1, 4)), 0)
                del anchors[kept + 2 :], bearings[kept + 1 :], pieces[kept:], flown[kept + 1 :]
        return None

    def _round_trip(self, start: Floats) -> Floats | None:
        """Out along one side of a level route, round a half circle, and back along the other to the start."""
        width = min(self._length / 10, 0.5)
        route = self._route(start, self._length / 2, "level", width)
        if route is None:
            return None
        phase, flown, reach = np.linspace(0, 2 * np.pi, 2001), arc_length(route), self._length / 2
        sides, leftward = self._rng.choice([-1, 1]) * np.sign(np.sin(phase)), _beside(route, 1.0) - route
        for _ in range(8):
            along = reach * (1 - np.cos(phase)) / 2
            to_end = np.clip(np.minimum(along, reach - along), 0, width)
            offsets = sides * np.sqrt(to_end * (2 * width - to_end))
            curve = interpolate(along, flown, route) + offsets[:, None] * interpolate(along, flown, leftward)
            reach *= self._length / arc_length(curve)[-1]
        return np.asarray(curve)


def _beside(curve: Floats, offset: float) -> Floats:
    """The curve `offset` metres to its left."""
    x, y, _ = np.gradient(curve, axis=0).T
    bearings = np.arctan2(y, x)
    return np.asarray(curve + offset * np.column_stack([-np.sin(bearings), np.cos(bearings), np.zeros_like(x)]))


def _equal_steps(curve: Floats, frames: int, step: float) -> Floats:
    """Straight steps of exactly `step`, each aimed at the next of evenly spaced points along the curve."""
    path = interpolate(np.arange(frames) * step, arc_length(curve), curve)
    for frame in range(1, frames):
        move = path[frame] - path[frame - 1]
        path[frame] = path[frame - 1] + move * step / np.linalg.norm(move)
    return path
