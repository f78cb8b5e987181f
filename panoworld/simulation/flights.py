"""Simulated clips with exact poses: each is one manoeuvre through a scene of its own."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats, Pixels
from panoworld.clips import Clip
from panoworld.geometry.paths import walk
from panoworld.media.video import PLAYBACK_FPS
from panoworld.settings import digest
from panoworld.simulation.renderer import render
from panoworld.simulation.scenes import make_scene
from panoworld.simulation.settings import SIMULATOR_VERSION, SimulationSettings

LOWEST_ALTITUDE = (1.0, 2.2)


def simulate_clip(settings: SimulationSettings, index: int) -> tuple[Clip, Iterator[Pixels]]:
    """A clip's record, and its frames, which are rendered as they are asked for."""
    # The split is part of the seed, so that no test scene can also be a training scene.
    rng = np.random.default_rng([settings.seed, settings.split == "test", index])
    positions = plan_flight(rng, settings.frames, settings.step)
    scene = make_scene(rng, positions)
    heading = rng.uniform(-np.pi, np.pi)
    rotation = Rotation.from_rotvec([0, 0, heading])
    clip = Clip(
        id=digest("simulated", SIMULATOR_VERSION, settings.model_dump(exclude={"clips"}), index),
        source=f"simulated/{settings.split}/{settings.seed}/{index}",
        split=settings.split,
        caption=scene.caption,
        height=settings.height,
        times=(np.arange(settings.frames) / PLAYBACK_FPS).tolist(),
        positions=positions.tolist(),
        heading=heading,
        step=settings.step,
    )
    return clip, (render(scene, position, settings.height, rotation) for position in positions)


def plan_flight(rng: np.random.Generator, frames: int, step: float) -> Floats:
    """World positions (frames, 3), `step` apart: a line, a slope, a climb or descent, an arc or a loop."""
    progress = np.linspace(0, 1, frames - 1)
    side = rng.choice([-1, 1])
    manoeuvres = [
        (0.0, 0.0),
        (0.0, rng.uniform(-0.7, 0.7)),
        (0.0, side * np.pi / 2),
        (side * rng.uniform(0.25, 1) * np.pi, 0.0),
        (side * 2 * np.pi, 0.0),
    ]
    turn, climb = manoeuvres[rng.choice(len(manoeuvres), p=[0.35, 0.15, 0.15, 0.2, 0.15])]
    positions = walk(rng.uniform(-np.pi, np.pi) + turn * progress, np.full_like(progress, climb), step)
    positions[:, 2] += rng.uniform(*LOWEST_ALTITUDE) - positions[:, 2].min()
    return positions
