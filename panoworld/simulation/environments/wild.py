"""Forest, canyon, desert and snow."""

import numpy as np

from panoworld.arrays import Floats
from panoworld.simulation.environments import nature, structures
from panoworld.simulation.environments.nature import LEAVES, NEEDLES, SCRUB
from panoworld.simulation.environments.site import Site, blend, ramp
from panoworld.simulation.materials import Material, paint
from panoworld.simulation.shapes import beam

_GREY_STONE = [(0.5, 0.5, 0.48), (0.42, 0.45, 0.4)]
_RED_STONE = [(0.7, 0.42, 0.28), (0.6, 0.38, 0.28), (0.76, 0.56, 0.4)]


def forest(site: Site) -> None:
    rng, rolling, moss, hills = site.rng, site.waves(22), site.waves(5), site.hills(60, 55)

    def tint(points: Floats, _normals: Floats) -> Floats:
        x, y = points[..., 0], points[..., 1]
        floor = blend((0.44, 0.34, 0.2), (0.32, 0.46, 0.18), ramp(moss(x, y), -0.6, 0.3))
        return blend(floor, (0.17, 0.3, 0.16), ramp(np.hypot(x, y), 60, 140))

    site.ground(lambda x, y: 1.6 * rolling(x, y) + hills(x, y), paint((1, 1, 1), 0.3, grain=3), tint)
    autumn = [(0.78, 0.5, 0.14), (0.68, 0.3, 0.13)] if rng.random() < 0.35 else []
    site.strew(lambda: nature.conifer(rng, bare=3.5), site.spots(75, 48, 5), (0.9, 1.7), NEEDLES)
    site.strew(lambda: nature.broadleaf(rng), site.spots(42, 45, 6), (0.9, 1.5), LEAVES + autumn)
    site.strew(lambda: nature.conifer(rng, tiers=3), site.spots(750, 190, 45), (1, 1.8), NEEDLES)
    site.strew(lambda: nature.broadleaf(rng, 0), site.spots(200, 130, 45), (1, 1.6), LEAVES + autumn)
    site.strew(lambda: nature.bush(rng), site.spots(90, 40), (0.5, 1.4), LEAVES)
    site.strew(lambda: nature.rock(rng), site.spots(50, 35), (0.2, 1), _GREY_STONE)
    site.strew(lambda: nature.tuft(rng), site.spots(900, 24), (0.7, 1.5), LEAVES)
    site.scatter([(beam((-2, 0, 0.15), (2, 0, 0.2), 0.25, 8), structures.WOOD)], site.spots(12, 30), sizes=(0.7, 1.3))


def canyon(site: Site) -> None:
    rng, crags, rubble, hills = site.rng, site.waves(11, 4), site.waves(4), site.hills(120, 50)
    phase, width, bearing = rng.uniform(0, 2 * np.pi), rng.uniform(9, 13), rng.uniform(0, np.pi)

    def height(x: Floats, y: Floats) -> Floats:
        along, across = x * np.cos(bearing) + y * np.sin(bearing), y * np.cos(bearing) - x * np.sin(bearing)
        across = abs(across - 13 * (np.sin(along / 24 + phase) - np.sin(phase)))
        wall = across + 3.2 * crags(x, y) - width
        cliffs = 2 * ramp(wall, -4, 2) + 9 * ramp(wall, 1, 4) + 9 * ramp(wall, 8, 12) + 12 * ramp(wall, 18, 25)
        return np.asarray(cliffs + 1.1 * ramp(across, 1.5, 5) - 0.7 + 0.25 * rubble(x, y) + hills(x, y))

    def tint(points: Floats, normals: Floats) -> Floats:
        rock = blend((0.7, 0.37, 0.24), (0.84, 0.6, 0.42), ramp(np.sin(points[..., 2] / 2.3 + phase), -0.6, 1))
        return blend(rock, (0.8, 0.63, 0.45), ramp(normals[..., 2], 0.75, 0.97))

    site.ground(height, Material((0.8, 0.76, 0.74), (1.1, 1.1, 1.1), grain=1.6, strata=1.3), tint)
    nature.water(site, (0.16, 0.33, 0.3), 0)
    site.strew(lambda: nature.rock(rng), site.spots(260, 50), (0.15, 1.2), _RED_STONE)
    spots = site.spots(420, 70)
    banks = spots[(site.level(spots) > 0.2) & (abs(site.level(spots + 0.5) - site.level(spots - 0.5)) < 0.6)]
    site.strew(lambda: nature.bush(rng), banks, (0.4, 1.2), SCRUB)


def desert(site: Site) -> None:
    rng, drift, swell, buttes = site.rng, site.waves(30, 2), site.waves(45, 2), site.waves(70)

    def mesas(x: Floats, y: Floats) -> Floats:
        rise = buttes(x, y) - 1.5 * (1 - ramp(np.hypot(x, y), 50, 130))
        return 10 * ramp(rise, 0.1, 0.5) + 32 * ramp(rise, 0.45, 0.6)

    def height(x: Floats, y: Floats) -> Floats:
        crests = 1 - abs(np.sin((x + 0.5 * y) / 11 + 1.6 * drift(x, y)))
        return np.asarray(crests * (2.4 + 1.6 * swell(x, y)) + 2 * swell(y, x) + mesas(x, y))

    def tint(points: Floats, _normals: Floats) -> Floats:
        return blend((1, 1, 1), (0.8, 0.56, 0.5), ramp(points[..., 2], 6, 14))

    site.ground(height, Material((0.78, 0.61, 0.38), (0.92, 0.78, 0.54), grain=2.5, strata=0.6), tint)
    site.strew(lambda: nature.cactus(rng), site.spots(70, 75, 3), (0.6, 1.4))
    site.strew(lambda: nature.rock(rng), site.spots(220, 60), (0.08, 0.6), _RED_STONE)
    site.strew(lambda: nature.rock(rng), site.spots(24, 80, 10), (1.2, 3.4), _RED_STONE)
    site.strew(lambda: nature.bush(rng), site.spots(90, 70), (0.3, 0.9), SCRUB)
    site.strew(lambda: nature.tuft(rng), site.spots(240, 35), (0.8, 1.8), [(0.7, 0.6, 0.34)])


def snow(site: Site) -> None:
    rng, slopes, drifts, peaks = site.rng, site.waves(45, 2), site.waves(5), site.hills(40, 250)
    bare = site.waves(25)

    def tint(points: Floats, normals: Floats) -> Floats:
        steep = ramp(normals[..., 2] + 0.15 * bare(points[..., 0], points[..., 1]), 0.72, 0.5)
        return blend((1, 1, 1), (0.4, 0.39, 0.41), steep)

    site.ground(lambda x, y: 2.5 * slopes(x, y) + 0.3 * drifts(x, y) + peaks(x, y) ** 2 / 190, nature.SNOW, tint)
    turn = rng.uniform(0, 2 * np.pi)
    for angle, radius in zip(turn + np.arange(5) * 1.26, rng.uniform(13, 32, 5), strict=True):
        wall = site.pick([(0.42, 0.27, 0.17), (0.58, 0.2, 0.15), (0.55, 0.4, 0.25)])
        cabin = structures.building(rng, (3, 2), int(rng.integers(1, 3)), wall, nature.SNOW)
        site.put(cabin, radius * np.cos(angle), radius * np.sin(angle), rng.uniform(0, 2 * np.pi))
    site.strew(lambda: nature.conifer(rng, 7, 1.2, snowy=True), site.spots(60, 60, 6), (0.4, 1.2), NEEDLES)
    site.strew(lambda: nature.conifer(rng, 3, 1, snowy=True), site.spots(420, 230, 55), (0.8, 1.4), NEEDLES)
    site.strew(lambda: nature.rock(rng), site.spots(70, 55), (0.2, 1.3), _GREY_STONE)
    posts = np.outer(np.arange(-6, 6) * 3, [np.cos(turn), np.sin(turn)]) + rng.uniform(-6, 6, 2)
    site.scatter(structures.fence(), posts, turn)
