"""A scene as the renderer takes it, and the plain one: coloured blocks on textured ground."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.geometry.sphere import direction
from panoworld.simulation import shapes
from panoworld.simulation.hierarchy import Hierarchy, build_hierarchy
from panoworld.simulation.lighting import Lighting
from panoworld.simulation.materials import Material, pack_materials, paint
from panoworld.simulation.shapes import Mesh
from panoworld.simulation.surfaces import SURFACE
from panoworld.simulation.tracing import FAR

Part = tuple[Mesh, Material]

GROUND_HUES = {"grass": 0.27, "sand": 0.12, "clay": 0.04, "slate": 0.6}
SKIES = {
    "noon": ((0.25, 0.47, 0.9), (0.76, 0.86, 0.95), 1.1),
    "afternoon": ((0.3, 0.5, 0.8), (0.9, 0.88, 0.8), 0.75),
    "sunset": ((0.28, 0.32, 0.6), (0.98, 0.72, 0.5), 0.45),
}
"""Zenith colour, horizon colour and the sun's elevation in radians."""
CLEARANCE = 0.7
BLOCK_SPREAD = 7.0


@dataclass(frozen=True)
class Scene:
    """Lengths are metres in the world frame."""

    triangles: Floats
    """(N, 3, 3)."""
    hierarchy: Hierarchy
    surfaces: Array
    """A SURFACE for each triangle."""
    materials: Array
    texels: Pixels
    noise: Floats
    """(256, 256) white noise, tiled over every surface."""
    lighting: Lighting
    subject: str
    light: str = ""
    """Its name, such as "noon"."""

    @property
    def caption(self) -> str:
        return f"{self.subject}, {self.light} light" if self.light else self.subject


def assemble(rng: np.random.Generator, parts: Sequence[Part], lighting: Lighting, subject: str) -> Scene:
    mesh = shapes.join([mesh for mesh, _ in parts])
    numbers = {material: number for number, material in enumerate(dict.fromkeys(material for _, material in parts))}
    surfaces = np.empty(len(mesh.corners), SURFACE)
    for name in ("normals", "tints", "coordinates"):
        surfaces[name] = getattr(mesh, name).swapaxes(1, 2)
    surfaces["material"] = np.repeat([numbers[part[1]] for part in parts], [len(part[0].corners) for part in parts])
    visible = shapes.has_area(mesh.corners)
    triangles, noise = mesh.corners[visible], rng.random((256, 256), dtype=np.float32)
    materials, texels = pack_materials(list(numbers))
    return Scene(triangles, build_hierarchy(triangles), surfaces[visible], materials, texels, noise, lighting, subject)


def make_scene(rng: np.random.Generator, flight: Floats, blocks: int = 16) -> Scene:
    """A plain scene built around `flight` (N, 3), so that the camera passes near blocks and never through one."""
    ground, sky = str(rng.choice(list(GROUND_HUES))), str(rng.choice(list(SKIES)))
    zenith, horizon, elevation = SKIES[sky]
    sun = direction(rng.uniform(0, 2 * np.pi), elevation)
    ambient = np.broadcast_to(np.reshape([0.55, 0.61, 0.67], (3, 1, 1)), (3, 2, 3))
    lighting = Lighting(sun, (0.45, 0.45, 0.45), ambient, zenith, horizon, visibility=60)
    corners = _place_blocks(rng, flight, blocks)
    hue = GROUND_HUES[ground] + rng.uniform(-0.03, 0.03)
    soil = Material(_colour(hue, 0.65, 0.25), _colour(hue + 0.03, 0.35, 0.85), shift=-40)
    parts = [(shapes.sheet(2 * float(FAR), 2 * float(FAR)), soil)]
    for number, block in enumerate(shapes.split(shapes.boxes(corners), blocks)):
        colour = _colour(rng.random(), rng.uniform(0.3, 0.8), rng.uniform(0.5, 1))
        parts.append((block, replace(paint(colour, 0.25), shift=40 * number)))
    return replace(assemble(rng, parts, lighting, f"Blocks on {ground}"), light=sky)


def _place_blocks(rng: np.random.Generator, flight: Floats, count: int) -> Floats:
    placed: list[Floats] = []
    while len(placed) < count:
        centre = flight[rng.integers(len(flight)), :2] + rng.normal(0, BLOCK_SPREAD, 2)
        half = rng.uniform(0.5, 1.6, 2)
        lower, upper = np.append(centre - half, 0), np.append(centre + half, rng.uniform(1.0, 6.0))
        if np.linalg.norm(flight - np.clip(flight, lower, upper), axis=1).min() > CLEARANCE:
            placed.append(np.stack([lower, upper]))
    return np.array(placed)


def _colour(hue: float, saturation: float, value: float) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(hue % 1, saturation, value)
