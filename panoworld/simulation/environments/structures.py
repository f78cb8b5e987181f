"""Buildings, vehicles and machinery. Long things lie along x."""

from dataclasses import replace

import numpy as np

from panoworld.simulation.environments.site import Prop
from panoworld.simulation.materials import Colour, Material, paint, shade
from panoworld.simulation.shapes import Mesh, beam, box, cylinder, faceted, gable, join, lathe

WHITE: Colour = (0.92, 0.92, 0.9)
BRIGHT: list[Colour] = [(0.72, 0.18, 0.14), (0.15, 0.33, 0.62), (0.88, 0.6, 0.15), (0.17, 0.47, 0.36), WHITE]
WOOD = paint((0.47, 0.35, 0.23), 0.25, grain=5)
STEEL = paint((0.3, 0.32, 0.35), grain=3)
CONCRETE = paint((0.64, 0.63, 0.6), grain=1.5)
_GLASS: Colour = (0.17, 0.24, 0.32)
_PAINT = paint((1, 1, 1), 0.06, grain=2)
_TYRE = paint((0.1, 0.1, 0.11))
_STOREY, _BAY = 3.0, 2.5


def gridded(base: Material, cell: tuple[float, float], fill: tuple[float, float], inlay: Colour) -> Material:
    return replace(base, cell=cell, fill=fill, inlay=inlay)


def tiled(colour: Colour, cell: tuple[float, float], joint: float = 0.04) -> Material:
    """Slabs, bricks or planks with dark joints."""
    return gridded(paint(shade(colour, 0.62)), cell, (1 - joint / cell[0], 1 - joint / cell[1]), colour)


def ribbed(colour: Colour, pitch: float = 0.4) -> Material:
    return gridded(paint(colour, 0.14), (pitch, 100), (0.35, 1), shade(colour, 0.72))


def building(
    rng: np.random.Generator, bays: tuple[int, int], storeys: int, wall: Colour, roof: Material | None
) -> Prop:
    """Under a pitched `roof`, or a flat one. The door is on the −y side."""
    length, width, height = bays[0] * _BAY, bays[1] * _BAY, storeys * _STOREY
    plaster, windows = paint(wall, 0.09), (rng.uniform(0.38, 0.62), rng.uniform(0.42, 0.58))
    facade = replace(gridded(plaster, (_BAY, _STOREY), windows, _GLASS), lamps=0.35, shift=rng.uniform(0, 200))
    bands = [box(length + 0.2, width + 0.2, 0.2).moved((0, 0, _STOREY * (floor + 1) - 0.1)) for floor in range(storeys)]
    prop = [
        (_grounded(box(length, width, height)), facade),
        (join([*bands, box(length + 0.15, width + 0.15, 2).moved((0, 0, -1.6))]), CONCRETE),
        (box(1.6, 0.3, 2.4).moved(((_BAY - length) / 2 + _BAY, -width / 2, 0)), WOOD),
    ]
    if roof is None:
        return [*prop, (box(3, 2.5, 1.6).moved((rng.uniform(-1.5, 1.5), 0, height)), STEEL)]
    pitch = width * 0.38
    ends = join(
        [gable(length + 0.9, width * 0.92, pitch * 0.86), box(0.7, 0.7, pitch + 0.7).moved((length / 4, 0.7, 0))]
    )
    top = gable(length + 0.8, width + 0.9, pitch)
    return [*prop, (top.moved((0, 0, height + 0.1)), roof), (ends.moved((0, 0, height + 0.11)), plaster)]


def shed(length: float, width: float, height: float, colour: Colour, pitch: float = 0.15) -> Prop:
    """A warehouse or barn, with doors along both sides."""
    doors = [
        box(3.2, width + 0.2, 0.65 * height).moved((x, 0, 0)) for x in np.arange(4 - length / 2, length / 2 - 2, 7)
    ]
    return [
        (_grounded(box(length, width, height)), ribbed(colour)),
        (gable(length + 0.8, width + 0.8, pitch * width).moved((0, 0, height)), ribbed((0.46, 0.47, 0.5), 0.8)),
        (join(doors), tiled((0.78, 0.78, 0.74), (3.2, 0.5))),
    ]


def car() -> Prop:
    cabin = box(2.5, 1.62, 0.55).corners
    cabin = cabin * (1 - cabin[..., 2:] * [0.7, 0.25, 0])
    wheels = [beam((x, -0.9, 0.32), (x, 0.9, 0.32), 0.32, 10) for x in (-1.3, 1.3)]
    body = join([box(4.2, 1.74, 0.62).moved((0, 0, 0.26)), box(1.56, 1.42, 0.05).moved((-0.2, 0, 1.42))])
    return [(body, _PAINT), (faceted(cabin).moved((-0.2, 0, 0.88)), paint(_GLASS)), (join(wheels), _TYRE)]


def lamp_post() -> Prop:
    post = join([cylinder(0.07, 5.5, 6), beam((0, 0, 5.4), (0, 1.3, 5.7), 0.05)])
    return [(post, STEEL), (box(0.25, 0.6, 0.12).moved((0, 1.4, 5.6)), _PAINT)]


def container() -> Prop:
    return [(_grounded(box(6, 2.4, 2.55)), ribbed((1, 1, 1), 0.3))]


def barrel() -> Prop:
    return [(cylinder(0.3, 0.9, 10), gridded(paint((1, 1, 1), 0.2, 5), (9, 0.3), (1, 0.15), (0.6, 0.6, 0.6)))]


def crate() -> Prop:
    return [(box(1.2, 1.2, 1), tiled((0.66, 0.52, 0.34), (1.2, 0.2), 0.03))]


def fence() -> Prop:
    """One 3 m length."""
    return [(join([box(0.13, 0.13, 1.25), *(box(3, 0.05, 0.12).moved((1.5, 0, z)) for z in (0.5, 1))]), WOOD)]


def bale() -> Prop:
    return [(beam((-0.6, 0, 0.68), (0.6, 0, 0.68), 0.72, 12), paint((0.83, 0.7, 0.36), 0.25, grain=8))]


def tank(radius: float, height: float, colour: Colour) -> Prop:
    rings = [cylinder(radius + 0.06, 0.15, 24).moved((0, 0, z)) for z in (0, height / 2, height - 0.2)]
    ladder = box(0.5, 0.25, height + 0.8).moved((0, radius, 0))
    shell = Material(shade(colour, 0.8), colour, grain=0.8)
    return [(_grounded(cylinder(radius, height, 24, 0.3 * radius)), shell), (join([*rings, ladder]), STEEL)]


def striped_tower(radius: float, height: float) -> Prop:
    """A chimney or a lighthouse."""
    stripes = gridded(paint(WHITE), (100, height / 4), (1, 0.5), (0.72, 0.2, 0.15))
    cap = cylinder(0.75 * radius, 1.2, 14, 0.4).moved((0, 0, height))
    return [(lathe([(radius, -2), (0.6 * radius, height)], 14), stripes), (cap, STEEL)]


def pipe_rack() -> Prop:
    """One 6 m length."""
    pipes = [beam((0, y, 4.9), (6, y, 4.9), radius, 8) for y, radius in ((-0.8, 0.3), (0, 0.2), (0.7, 0.33))]
    frame = [box(0.25, 0.25, 4.5).moved((0, y, 0)) for y in (-1.2, 1.2)] + [box(0.25, 2.8, 0.25).moved((0, 0, 4.4))]
    return [(join(pipes), paint((0.75, 0.72, 0.62), 0.2, grain=2)), (join(frame), paint((0.55, 0.3, 0.18), 0.25, 3))]


def crane() -> Prop:
    """A gantry with its boom over −y."""
    bars = [beam((x, y, 0), (x, y, 17), 0.4) for x in (-4, 4) for y in (-4, 4)]
    bars += [beam((x, -4, 8), (x, 4, z), 0.28) for x in (-4, 4) for z in (8, 17)]
    bars += [beam((-4, y, 16.5), (4, y, 16.5), 0.35) for y in (-4, 4)]
    bars += [beam((0, y, 18), (0, 0, 26), radius) for y, radius in ((-22, 0.1), (-3, 0.3), (9, 0.2))]
    bars += [box(2, 36, 1.1).moved((0, -7, 17)), beam((0, -15, 8), (0, -15, 17), 0.06)]
    return [(join(bars), _PAINT), (box(3.4, 5, 2.4).moved((0, 6, 18)), paint(WHITE))]


def boat(sail: bool) -> Prop:
    """8 m long, afloat at z = 0."""
    hull = lathe([(0.55, -0.4), (1, 0.9), (0, 0.9)], 14).corners * [4, 1.4, 1]
    hull[..., 1] *= 1 - 0.09 * hull[..., 0]
    deck = lathe([(0.94, 0.92), (0, 0.95)], 14).corners * [4, 1.4, 1]
    deck[..., 1] *= 1 - 0.09 * deck[..., 0]
    cabin = gridded(paint(WHITE), (0.8, 1.5), (0.7, 0.35), _GLASS)
    rig = [box(2.5, 1.7, 0.08).moved((-0.8, 0, 2.4)), cylinder(0.06, 9 if sail else 4, 5).moved((0.8, 0, 0.9))]
    if sail:
        rig.append(faceted(np.array([[[0.7, 0, 2.7], [-3, 0.4, 2.7], [0.8, 0, 9.6]]])))
    top = [(box(2.4, 1.6, 1.5).moved((-0.8, 0, 0.9)), cabin), (join(rig), paint(WHITE, 0.04))]
    return [(faceted(hull), _PAINT), (faceted(deck), WOOD), *top]


def turbine() -> Prop:
    blades = [
        beam((1.5, 0, 42), (1.5, 19 * np.cos(a), 42 + 19 * np.sin(a)), 0.55, 3) for a in 0.4 + np.arange(3) * 2.094
    ]
    return [
        (join([lathe([(1.4, -3), (0.8, 42)], 8), box(4, 1.6, 1.6).moved((0, 0, 41.2)), *blades]), paint(WHITE, 0.02))
    ]


def _grounded(mesh: Mesh) -> Mesh:
    """Darker toward the foot, where less of the sky is seen."""
    heights = mesh.corners[..., 2:]
    return mesh.tinted(0.86 + 0.17 * heights / heights.max())
