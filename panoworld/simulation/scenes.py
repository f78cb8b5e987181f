"""Seeded scenes: coloured blocks on textured ground, under a sky with a sun."""

import colorsys
from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Floats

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
    """Colours are RGB in [0, 1]; lengths are metres in the world frame, with the ground at z = 0."""

    blocks: Floats
    """(N, 2, 3) lower and upper corners."""
    block_colours: Floats
    ground_colours: Floats
    """(2, 3), mixed by `texture`."""
    sky_colours: Floats
    """(2, 3) zenith and horizon."""
    sun: Floats
    texture: Floats
    """(256, 256) white noise, tiled over every surface."""
    caption: str


def make_scene(rng: np.random.Generator, flight: Floats, blocks: int = 16) -> Scene:
    """A scene built around `flight` (N, 3), so that the camera passes near blocks and never through one."""
    ground, sky = str(rng.choice(list(GROUND_HUES))), str(rng.choice(list(SKIES)))
    zenith, horizon, elevation = SKIES[sky]
    azimuth = rng.uniform(0, 2 * np.pi)
    corners = _place_blocks(rng, flight, blocks)
    hue = GROUND_HUES[ground] + rng.uniform(-0.03, 0.03)
    return Scene(
        blocks=corners,
        block_colours=np.array([_colour(rng.random(), rng.uniform(0.3, 0.8), rng.uniform(0.5, 1)) for _ in corners]),
        ground_colours=np.array([_colour(hue, 0.65, 0.25), _colour(hue + 0.03, 0.35, 0.85)]),
        sky_colours=np.array([zenith, horizon]),
        sun=np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]),
        texture=rng.random((256, 256), dtype=np.float32),
        caption=f"Blocks on {ground}, {sky} light",
    )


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
