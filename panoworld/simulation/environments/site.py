"""A scene under construction: its ground, and what stands on it."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from panoworld.arrays import Array, Floats
from panoworld.simulation import shapes
from panoworld.simulation.materials import Colour, Material
from panoworld.simulation.scenes import Part

Prop = list[Part]
"""An object standing on the origin. Its first part takes the tint of each copy."""
Field = Callable[[Floats, Floats], Floats]
"""A value for each x and y."""

_CELLS = 64
_FINEST, _GROWTH = 1.0, 0.078
"""The ground's grid has this many cells each side of the origin, which start a metre wide and grow outward."""


class Site:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.parts: list[Part] = []
        self._heights: Floats = np.zeros((2 * _CELLS + 1,) * 2)

    def waves(self, size: float, octaves: int = 3) -> Field:
        """A new smooth random field within about ±1, whose largest features are `size` metres across."""
        knots = self.rng.uniform(-1, 1, (32, 32))

        def sample(x: Floats, y: Floats, octave: int) -> Floats:
            at = np.stack([x, y]) * 2**octave / size + 7.3 * octave
            return np.asarray(
                ndimage.map_coordinates(knots, at, order=2, mode="grid-wrap", prefilter=False) / 2**octave
            )

        return lambda x, y: 1.6 * np.sum([sample(x, y, octave) for octave in range(octaves)], axis=0)

    def hills(self, beyond: float, height: float) -> Field:
        """Level within `beyond` metres of the origin, and rising to about `height` far outside."""
        relief = self.waves(2.5 * height + 60, 4)
        return lambda x, y: ramp(np.hypot(x, y), beyond, beyond + 4 * height + 100) * height * (1.3 - abs(relief(x, y)))

    def ground(self, height: Field, material: Material, tint: Callable[[Floats, Floats], Floats] | None = None) -> None:
        """`tint` takes points and normals, each (..., 3), to colours."""
        lines = np.sinh(np.arange(-_CELLS, _CELLS + 1) * _GROWTH) * _FINEST / _GROWTH
        x, y = np.meshgrid(lines, lines, indexing="ij")
        self._heights = height(x, y)
        points = np.stack([x, y, self._heights], axis=-1).reshape(-1, 3)
        mesh = shapes.smooth(points, shapes.grid_faces(np.arange(x.size).reshape(x.shape)))
        self.parts.append((mesh.tinted(tint(mesh.corners, mesh.normals) if tint else 1), material))

    def level(self, spots: Floats) -> Floats:
        """The ground's height under spots (N, 2)."""
        cells = np.arcsinh(spots.T * _GROWTH / _FINEST) / _GROWTH + _CELLS
        return np.asarray(ndimage.map_coordinates(self._heights, cells, order=1, mode="nearest"))

    def spots(self, count: int, within: float, beyond: float = 0) -> Floats:
        """Random places (count, 2) in a ring about the origin, denser toward its inside."""
        radii = beyond + (within - beyond) * self.rng.random(count) ** 0.7
        angles = self.rng.uniform(0, 2 * np.pi, count)
        return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])

    def put(self, prop: Prop, x: float, y: float, yaw: float = 0.0, z: float | None = None) -> None:
        self.scatter(prop, np.array([[x, y]]), yaw, z=z)

    def scatter(
        self,
        prop: Prop,
        spots: Floats,
        yaws: Floats | float | None = None,
        sizes: tuple[float, float] = (1, 1),
        palette: list[Colour] | None = None,
        z: Floats | float | None = None,
    ) -> None:
        """Copies on the ground, or at `z`. Without `yaws` they face anywhere."""
        count = len(spots)
        if count == 0:
            return
        places = np.column_stack([spots, self.level(spots) if z is None else np.broadcast_to(z, count)])
        turns = self.rng.uniform(0, 2 * np.pi, count) if yaws is None else np.broadcast_to(yaws, count)
        scales = self.rng.uniform(*sizes, count)
        tints = self.rng.choice(palette or [(1, 1, 1)], count) * self.rng.uniform(0.88, 1.08, (count, 1))
        for mesh, material in prop:
            self.parts.append((shapes.copies(mesh, places, turns, scales, tints), material))
            tints = np.ones_like(tints)

    def strew(
        self, make: Callable[[], Prop], spots: Floats, sizes: tuple[float, float], palette: list[Colour] | None = None
    ) -> None:
        """Scatter a few variants of a natural thing."""
        for group in np.array_split(spots, 3):
            self.scatter(make(), group, sizes=sizes, palette=palette)

    def pick(self, palette: list[Colour]) -> Colour:
        return palette[self.rng.integers(len(palette))]


def ramp(values: Floats, start: float, end: float) -> Floats:
    """Smoothly from 0 at `start` to 1 at `end`."""
    share = np.clip((values - start) / (end - start), 0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def blend(first: Colour | Floats, second: Colour | Floats, share: Floats) -> Floats:
    return np.asarray(first + np.subtract(second, first) * share[..., None])


def lattice(xs: Array | list[float], ys: Array | list[float]) -> Floats:
    """Every pair, as spots (N, 2)."""
    return np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2).astype(float)
