"""Town, harbour, farmland and industrial."""

import itertools

import numpy as np

from panoworld.arrays import Floats
from panoworld.simulation.environments import nature, structures
from panoworld.simulation.environments.nature import GRASS, LEAVES
from panoworld.simulation.environments.site import Prop, Site, lattice, ramp
from panoworld.simulation.environments.structures import BRIGHT, WHITE, gridded, tiled
from panoworld.simulation.materials import Colour, Material, paint, shade
from panoworld.simulation.shapes import box, cylinder, join, sheet

_WALLS: list[Colour] = [
    *[(0.88, 0.82, 0.68), (0.68, 0.36, 0.27), (0.86, 0.68, 0.42), (0.84, 0.84, 0.82)],
    *[(0.58, 0.68, 0.74), (0.82, 0.6, 0.52), (0.62, 0.68, 0.55)],
]
_ROOFS = [tiled(colour, (0.4, 0.45), 0.07) for colour in ((0.66, 0.3, 0.2), (0.33, 0.35, 0.4), (0.5, 0.3, 0.24))]
_CLADDING: list[Colour] = [(0.6, 0.64, 0.68), (0.3, 0.44, 0.58), (0.6, 0.36, 0.26), (0.72, 0.7, 0.6)]
_CROPS: list[Colour] = [(0.84, 0.72, 0.34), (0.36, 0.54, 0.2), (0.47, 0.34, 0.22), (0.86, 0.8, 0.2), (0.5, 0.62, 0.26)]
_ASPHALT = paint((0.33, 0.33, 0.35), 0.17, grain=5)
_BLOCK, _STREET = 36.0, 9.0


def town(site: Site) -> None:
    rng, pitch = site.rng, _BLOCK + _STREET
    site.ground(site.hills(170, 45), GRASS)
    streets = np.arange(-2, 3) * pitch
    site.put([(sheet(5 * pitch, 5 * pitch), _ASPHALT)], 0, 0, z=0.02)
    dashes = lattice([x for x in np.arange(-100, 100, 5.0) if abs((x + 9) % pitch - 9) > 8], streets)
    zebra = lattice(np.array([-6.5, 6.5]), np.arange(-3.5, 4, 1.0))
    for spots, mark in ((dashes, sheet(2.2, 0.15)), (zebra, sheet(2.6, 0.5))):
        site.scatter([(mark, paint(WHITE, 0.15, 6))], spots, 0, z=0.03)
        site.scatter([(mark, paint(WHITE, 0.15, 6))], spots[:, ::-1], np.pi / 2, z=0.03)
    centres = lattice(streets[:-1] + pitch / 2, streets[:-1] + pitch / 2)
    site.scatter([(box(_BLOCK, _BLOCK, 0.15), tiled((0.68, 0.66, 0.62), (1, 1)))], centres, 0)
    central = np.abs(centres).max(1) < pitch
    park = rng.choice(np.flatnonzero(central))
    for number, centre in enumerate(centres):
        if number == park:
            site.put([(box(_BLOCK - 6, _BLOCK - 6, 0.2), GRASS)], *centre)
            site.strew(lambda: nature.broadleaf(rng), centre + rng.uniform(-13, 13, (9, 2)), (0.8, 1.2), LEAVES)
            site.strew(lambda: nature.bush(rng), centre + rng.uniform(-14, 14, (24, 2)), (0.8, 1.5), LEAVES)
        else:
            _terraces(site, centre, tallest=4 if central[number] else 8)
    tree, car, lamp = nature.broadleaf(rng), structures.car(), structures.lamp_post()
    for yaw in np.arange(4) * np.pi / 2:
        kerb = np.array([11, 17, 23, 29, 35, 56, 62, 70]) + rng.uniform(-0.6, 0.6, 8)
        for side in (-1, 1):
            site.scatter(car, _turned(lattice(kerb[rng.random(8) < 0.4], [3.4 * side]), yaw), yaw, palette=BRIGHT)
            site.scatter(lamp, _turned(lattice([8, 26], [-5 * side]), yaw), yaw + (side < 0) * np.pi)
            trees = _turned(lattice(kerb[rng.random(8) < 0.3] + 3, [5.6 * side]), yaw)
            site.scatter(tree, trees, sizes=(0.55, 0.75), palette=LEAVES)
    site.strew(lambda: nature.broadleaf(rng, 0), site.spots(200, 260, 150), (1, 1.8), LEAVES)


def harbour(site: Site) -> None:
    """The quay's edge runs along x, with the sea toward −y."""
    rng, hills, edge = site.rng, site.hills(90, 60), site.rng.uniform(-2, 5)
    site.ground(lambda x, y: (hills(x, y) + 6) * ramp(y + 0.25 * abs(x), 40, 80) - 6.2, GRASS)
    nature.water(site, (0.08, 0.24, 0.32), -1.4)
    site.put([(box(300, 90, 5), tiled((0.62, 0.6, 0.56), (3, 2.5), 0.07))], 0, edge + 45, z=-5)
    site.put([(sheet(300, 0.25), paint((0.85, 0.7, 0.15), 0.2, 5))], 0, edge + 1.5, z=0.01)
    site.scatter([(cylinder(0.2, 0.55, 8, 0.1), structures.STEEL)], lattice(np.arange(-60, 60, 6), [edge + 0.6]), z=0)
    piles = [cylinder(0.16, 3, 6).moved((x, y, -2.2)) for x in (-1.2, 1.2) for y in np.arange(-12, 13, 4.0)]
    jetty: Prop = [(box(2.4, 26, 0.2), tiled((0.58, 0.46, 0.32), (2.4, 0.3), 0.03)), (join(piles), structures.WOOD)]
    jetties = np.array([-32, -12, 8]) + rng.uniform(-3, 3)
    site.scatter(jetty, lattice(jetties, [edge - 13]), 0, z=-0.6)
    for sail, rows in ((True, [-10, -21]), (False, [-4.5, -15.5])):
        berths = lattice(np.concatenate([jetties - 5.6, jetties + 5.6]), edge + np.array(rows))
        berths = berths[rng.random(len(berths)) < 0.6]
        site.scatter(structures.boat(sail), berths, rng.normal(0, 0.06, len(berths)), (0.8, 1.05), BRIGHT, -1.4)
        site.scatter(structures.boat(sail), rng.uniform((-150, -170), (150, -45), (7, 2)), None, (1, 2), BRIGHT, -1.4)
    site.scatter(structures.crane(), lattice([rng.uniform(22, 30), 55, 85], [edge + 7]), 0, palette=BRIGHT[:3], z=0)
    _containers(site, lattice(np.arange(4, 70, 6.6), edge + np.array([14, 16.7, 24, 26.7, 34])))
    for x in np.arange(-85, -4, 11.0):
        house = structures.building(rng, (4, 4), int(rng.integers(2, 5)), site.pick(_WALLS + BRIGHT), _roof(site))
        site.put(house, x, edge + 18, z=0)
    site.scatter(structures.shed(36, 16, 8, site.pick(_CLADDING)), lattice([-50, 0, 50], [edge + 52]), 0, z=0)
    site.scatter(structures.lamp_post(), lattice(np.arange(-70, 20, 15), [edge + 10]), np.pi, z=0)
    for prop, palette in ((structures.crate(), None), (structures.barrel(), BRIGHT)):
        site.scatter(prop, rng.uniform((-30, edge + 2.5), (30, edge + 11), (14, 2)), palette=palette, z=0)
    mole = np.column_stack([np.linspace(-160, -25, 90), rng.normal(-70, 1, 90)])
    site.scatter(nature.rock(rng), mole, sizes=(2, 3.2), palette=[(0.5, 0.5, 0.48)], z=-1.4)
    site.put(structures.striped_tower(2.2, 17), -25, -70, z=0)


def farmland(site: Site) -> None:
    """A track runs along x, with the farm beside it."""
    rng = site.rng
    site.ground(site.hills(190, 28), GRASS)
    ruts = gridded(GRASS, (500, 1.7), (1, 0.6), (0.62, 0.52, 0.36))
    site.put([(sheet(380, 3.4), ruts)], 0, 0, z=0.03)
    columns, yard = np.arange(-4, 4) * 38 + rng.uniform(-14, 14) + 19, int(rng.choice([-1, 1]))
    for x, y in lattice(columns, np.array([-118, -72, -26, 26, 72, 118])):
        if abs(x) < 38 and x < 0 and y == 26 * yard:
            site.put(structures.shed(15, 9, 5, (0.64, 0.18, 0.14), pitch=0.42), x + 7, 17 * yard)
            site.put(structures.building(rng, (4, 3), 2, WHITE, _roof(site)), x - 10, 15 * yard, (yard < 0) * np.pi)
            site.scatter(structures.tank(2.2, 11, (0.78, 0.8, 0.82)), lattice([x + 6, x + 11.5], [27 * yard]))
            continue
        crop = site.pick(_CROPS)
        furrows = gridded(paint(crop, 0.16, grain=3), (0.9, 500), (0.4, 1), shade(crop, 0.7))
        site.put([(sheet(35, 43), furrows)], x, y, z=0.04)
        if np.hypot(x, y) < 60 and crop == _CROPS[0]:
            site.scatter(structures.bale(), (x, y) + rng.uniform(-16, 16, (12, 2)) * [1, 1.25])
        elif np.hypot(x, y) < 45 and crop != _CROPS[2]:
            rows = lattice(x + np.arange(-17, 17, 0.9), np.sign(y) * np.arange(5, 17, 0.6))
            site.scatter(nature.tuft(rng), rows, sizes=(1.4, 2), palette=[crop])
    site.scatter(structures.fence(), lattice(np.arange(-75, 75, 3), [-3.2, 3.2]), 0)
    hedges = lattice(columns + 19, np.arange(-140, 140, 7)) + rng.normal(0, 0.6, (320, 2))
    hedges = hedges[(abs(hedges[:, 1]) > 5) & (rng.random(len(hedges)) < 0.4)]
    near = np.hypot(*hedges.T) < 55
    site.strew(lambda: nature.broadleaf(rng), hedges[near], (0.7, 1.3), LEAVES)
    site.strew(
        lambda: nature.broadleaf(rng, 0), np.concatenate([hedges[~near], site.spots(160, 420, 190)]), (0.8, 1.5), LEAVES
    )
    site.strew(
        lambda: nature.tuft(rng),
        rng.uniform((-30, 2), (30, 4.5), (400, 2)) * rng.choice([-1, 1], (400, 1)),
        (0.8, 1.4),
        LEAVES,
    )
    site.scatter(structures.turbine(), site.spots(6, 330, 130), rng.uniform(0, 2 * np.pi))


def industrial(site: Site) -> None:
    rng = site.rng
    site.ground(site.hills(180, 22), paint((0.44, 0.44, 0.32), 0.2))
    site.put([(sheet(260, 260), tiled((0.52, 0.51, 0.49), (5, 5), 0.08))], 0, 0, z=0.02)
    site.scatter([(sheet(260, 0.2), paint((0.85, 0.7, 0.15), 0.25, 5))], lattice([0], [-2.5, 2.5]), 0, z=0.03)
    plots = lattice(np.arange(-3, 3) * 36 + 18, np.arange(-3, 3) * 32 + 16)
    plots = plots[np.argsort(np.hypot(*plots.T) + rng.random(len(plots)))]
    for (x, y), use in zip(plots, itertools.cycle(["hall", "tanks", "works", "stacks", "hall"])):
        if use == "hall":
            site.put(structures.shed(26, 16, rng.uniform(6, 11), site.pick(_CLADDING)), x, y)
        elif use == "tanks":
            for spot in lattice([x - 7, x + 7], [y - 4, y + 6]):
                site.put(
                    structures.tank(rng.uniform(3, 4.6), rng.uniform(5, 13), site.pick([WHITE, *_CLADDING])), *spot
                )
        elif use == "works":
            site.put(structures.building(rng, (7, 5), int(rng.integers(2, 6)), (0.55, 0.3, 0.23), None), x - 3, y)
            site.put(structures.striped_tower(1.9, rng.uniform(28, 48)), x + 10, y)
        else:
            _containers(site, lattice(x + np.arange(-1, 2) * 7, y + np.arange(-2, 3) * 3))
    site.scatter(structures.pipe_rack(), lattice(np.arange(-90, 90, 6), [float(rng.choice([-5.5, 5.5]))]), 0)
    site.scatter(
        structures.pipe_rack(), lattice([int(rng.choice([-3, 3]))], np.arange(-88, 90, 6)), np.pi / 2, (1.3, 1.3)
    )
    site.scatter(structures.lamp_post(), lattice(np.arange(-50, 60, 20), [-7.2]), 0)
    heaps = rng.uniform((-40, -7), (40, 7), (10, 2))
    barrels = (heaps[:, None] + lattice([0, 0.7, 1.4], [0, 0.7])).reshape(-1, 2)
    site.scatter(structures.barrel(), barrels, palette=BRIGHT[:3])
    site.scatter(structures.crate(), rng.uniform((-40, -7), (40, 7), (14, 2)), sizes=(0.7, 1.3))


def _terraces(site: Site, centre: Floats, tallest: int) -> None:
    """Two houses on each side of a block, facing the street."""
    for yaw, x in itertools.product(np.arange(4) * np.pi / 2, (-10, 0)):
        storeys = int(site.rng.integers(2, tallest + 1))
        house = structures.building(site.rng, (4, 4), storeys, site.pick(_WALLS), _roof(site) if storeys < 4 else None)
        x, y = centre + _turned(np.array([x * 1.03, -10.3 - site.rng.uniform(0, 0.5)]), yaw)
        site.put(house, x, y, yaw)


def _containers(site: Site, spots: Floats) -> None:
    stacked = site.rng.integers(0, 4, len(spots))
    for tier in range(3):
        site.scatter(structures.container(), spots[stacked > tier], 0, palette=BRIGHT, z=0.03 + 2.58 * tier)


def _roof(site: Site) -> Material:
    return _ROOFS[site.rng.integers(len(_ROOFS))]


def _turned(spots: Floats, yaw: float) -> Floats:
    return np.asarray(spots @ [[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
