"""Plants, rocks and water. Foliage and stone are near white, and take their colour from a palette."""

import numpy as np

from panoworld.geometry.sphere import unit
from panoworld.simulation import shapes
from panoworld.simulation.environments.site import Prop, Site, ramp
from panoworld.simulation.materials import Colour, Material, paint
from panoworld.simulation.shapes import Mesh

LEAVES: list[Colour] = [(0.3, 0.48, 0.17), (0.38, 0.53, 0.18), (0.24, 0.42, 0.19), (0.48, 0.54, 0.2)]
NEEDLES: list[Colour] = [(0.15, 0.33, 0.19), (0.2, 0.38, 0.2), (0.15, 0.3, 0.22)]
SCRUB: list[Colour] = [(0.45, 0.48, 0.27), (0.56, 0.5, 0.3), (0.36, 0.44, 0.24)]
GRASS = Material((0.24, 0.38, 0.14), (0.46, 0.58, 0.25), grain=1.6)
SNOW = Material((0.7, 0.74, 0.82), (0.85, 0.86, 0.89), grain=2.5)
_FOLIAGE = paint((1, 1, 1), 0.35, grain=4)
_BARK = Material((0.22, 0.16, 0.11), (0.44, 0.35, 0.26), grain=7)
_STONE = paint((1, 1, 1), 0.25, grain=3)


def water(site: Site, colour: Colour, z: float) -> None:
    site.put([(shapes.sheet(8000, 8000), Material(colour, paint(colour, 0.3).bright, grain=3, mirror=0.85))], 0, 0, z=z)


def rock(rng: np.random.Generator) -> Prop:
    return [(shapes.faceted(shapes.lump(rng, 1, rng.uniform(1, 1.6)).corners).moved((0, 0, -0.45)), _STONE)]


def bush(rng: np.random.Generator, leaves: int = 70) -> Prop:
    return [(_crown(rng, 0.7, leaves).moved((0, 0, -0.25)), _FOLIAGE)]


def tuft(rng: np.random.Generator) -> Prop:
    """Blades of grass."""
    roots = rng.normal(0, 0.09, (9, 1, 3)) * [1, 1, 0]
    corners = roots + rng.normal(0, 0.03, (9, 3, 3)) * [1, 1, 0]
    corners[:, 2] = 2.6 * roots[:, 0] + np.outer(rng.uniform(0.25, 0.5, 9), [0, 0, 1])
    return [(shapes.faceted(corners).tinted(0.9 + corners[..., 2:]), _FOLIAGE)]


def broadleaf(rng: np.random.Generator, leaves: int = 90) -> Prop:
    """About 8 m tall. Without leaves it is cheap enough for the distance."""
    if not leaves:
        return [(_crown(rng, 2.9, 0).moved((0, 0, 2.2)), _FOLIAGE), (shapes.lathe([(0.3, -1), (0.2, 3)], 3), _BARK)]
    ends = [(1.6 * np.cos(a), 1.6 * np.sin(a), rng.uniform(3.8, 5.2)) for a in rng.random() + np.arange(4) * 1.6]
    crowns = [_crown(rng, rng.uniform(1.3, 1.8), leaves).moved(end) for end in [*ends, (0, 0, 5.8)]]
    boughs = [shapes.beam((0, 0, 2.6), (x, y, z + 0.8), 0.08, 3) for x, y, z in ends]
    trunk = shapes.lathe([(0.4, -0.4), (0.23, 0.4), (0.17, 3), (0.08, 6.5)], 7)
    return [(shapes.join(crowns), _FOLIAGE), (shapes.join([trunk, *boughs]), _BARK)]


def conifer(rng: np.random.Generator, tiers: int = 9, bare: float = 2.2, snowy: bool = False) -> Prop:
    """11 m tall, with `bare` metres of trunk below its branches."""
    sides, rise, skirts, caps = 2 * tiers + 2, (11 - bare) / (tiers + 1), [], []
    for tier in range(tiers):
        radius, foot = 2.3 * (1 - tier / (tiers + 0.6)), bare + tier * rise
        ragged = np.where(np.arange(sides) % 2, 0.62, 1.1)[:, None] * rng.uniform(0.8, 1.15, (sides, 1))
        ragged = np.roll(ragged, tier, axis=0)
        skirt = shapes.lathe([(radius, foot), (0, foot + 2.2 * rise)], sides, ragged)
        skirts.append(skirt.tinted(1.2 - 0.7 * ramp(skirt.corners[..., 2:], foot, foot + 2 * rise)))
        caps.append(shapes.lathe([(0.8 * radius, foot + 0.55 * rise), (0, foot + 2.3 * rise)], sides, ragged))
    tree = [(shapes.join(skirts), _FOLIAGE), (shapes.lathe([(0.27, -1), (0.1, 7)], min(tiers, 7)), _BARK)]
    return [*tree, (shapes.join(caps), SNOW)] if snowy else tree


def cactus(rng: np.random.Generator) -> Prop:
    def stem(radius: float, height: float) -> Mesh:
        return shapes.lathe([(radius, -0.2), (radius, height - radius), (0.7 * radius, height), (0, height + 0.1)], 8)

    limbs = [stem(0.24, 4)]
    for side in (-0.75, 0.7):
        fork = rng.uniform(1.2, 2.3)
        limbs += [
            shapes.beam((0, 0, fork - 0.3), (side, 0, fork), 0.15, 6),
            stem(0.16, 1.3).moved((side, 0, fork + 0.1)),
        ]
    ribbed = Material((0.27, 0.42, 0.22), (0.4, 0.54, 0.3), cell=(0.09, 9), fill=(0.4, 1), inlay=(0.2, 0.32, 0.18))
    return [(shapes.join(limbs), ribbed)]


def _crown(rng: np.random.Generator, radius: float, leaves: int) -> Mesh:
    """A ball of foliage that stands on the origin, darker below, in a shell of loose leaves."""
    core = shapes.lump(rng, radius * (0.8 if leaves else 1), 1.7 * radius, sides=6)
    centres = unit(rng.normal(size=(leaves, 1, 3))) * rng.uniform(0.75, 1.1, (leaves, 1, 1)) + [0, 0, 0.85]
    shell = shapes.faceted(radius * (centres + rng.normal(0, 0.14, (leaves, 3, 3))))
    crown = shapes.join([core, shell.tinted(rng.uniform(0.9, 1.35, (leaves, 1, 1)))])
    return crown.tinted(0.75 + 0.2 * crown.corners[..., 2:] / radius)
