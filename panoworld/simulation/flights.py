"""Simulated clips with exact poses: each is one flight through a scene of its own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats, Pixels
from panoworld.clips import Clip
from panoworld.geometry.paths import walk
from panoworld.geometry.poses import about_up
from panoworld.media.video import PLAYBACK_FPS
from panoworld.settings import digest
from panoworld.simulation.benchmark import benchmark_path, benchmark_rng, benchmark_source
from panoworld.simulation.planner import Planner
from panoworld.simulation.renderer import render, render_depth
from panoworld.simulation.scenes import Scene, make_scene
from panoworld.simulation.settings import PATH_MODES, SIMULATOR_VERSION, SimulationSettings
from panoworld.simulation.user_files import hash_user_files
from panoworld.simulation.worlds import make_world, relit

LOWEST_ALTITUDE = (1.0, 2.2)


@dataclass(frozen=True)
class Flight:
    """Frames are rendered as they are asked for."""

    clip: Clip
    scene: Scene
    samples: int

    def frames(self) -> Iterator[Pixels]:
        return (render(self.scene, at, self.clip.height, turn, self.samples) for at, turn in self._poses())

    def depths(self) -> Iterator[Floats]:
        return (render_depth(self.scene, at, self.clip.height, turn) for at, turn in self._poses())

    def _poses(self) -> Iterator[tuple[Floats, Rotation]]:
        rotation = about_up(self.clip.heading)
        return ((position, rotation) for position in np.array(self.clip.positions))


def simulate_clip(settings: SimulationSettings, index: int) -> tuple[Clip, Iterator[Pixels]]:
    """A clip's record, and its frames, which are rendered as they are asked for."""
    flight = simulate_flight(settings, index)
    return flight.clip, flight.frames()


def simulate_flight(settings: SimulationSettings, index: int) -> Flight:
    if settings.benchmark:
        rng, source = benchmark_rng(index), benchmark_source(index)
        heading = rng.uniform(-np.pi, np.pi)
        path = about_up(heading).apply(benchmark_path(index, settings.frames, settings.step))
        scene, positions = _stage(rng, settings, index, _lifted(rng, path))
    else:
        # The split is part of the seed, so that no test scene can also be a training scene.
        rng = np.random.default_rng([settings.seed, settings.split == "test", index])
        source = f"simulated/{settings.split}/{settings.seed}/{index}"
        drawn = settings.paths == "manoeuvres" or (settings.paths == "auto" and settings.plain)
        scene, positions = _stage(rng, settings, index, draw_manoeuvre(rng, settings) if drawn else None)
        heading = rng.uniform(-np.pi, np.pi)
    identity = settings.model_dump(exclude={"clips", "depth", "scene", "sky"})
    clip = Clip(
        id=digest("simulated", SIMULATOR_VERSION, identity, hash_user_files(settings), index),
        source=source,
        split=settings.split,
        caption=scene.caption,
        height=settings.height,
        times=(np.arange(settings.frames) / PLAYBACK_FPS).tolist(),
        positions=positions.tolist(),
        heading=heading,
        step=settings.step,
    )
    return Flight(clip, scene, settings.samples)


def draw_manoeuvre(rng: np.random.Generator, settings: SimulationSettings) -> Floats:
    """World positions (frames, 3), a step apart: a line, a slope, a climb or descent, an arc or a loop."""
    progress = np.linspace(0, 1, settings.frames - 1)
    side = rng.choice([-1, 1])
    manoeuvres = [
        (0.0, 0.0),
        (0.0, rng.uniform(-0.7, 0.7)),
        (0.0, side * np.pi / 2),
        (side * rng.uniform(0.25, 1) * np.pi, 0.0),
        (side * 2 * np.pi, 0.0),
    ]
    line, slope, arc, loop = (1 - settings.vertical_share) * np.array([7, 3, 4, 3]) / 17
    turn, climb = manoeuvres[rng.choice(len(manoeuvres), p=[line, slope, settings.vertical_share, arc, loop])]
    bearings = rng.uniform(-np.pi, np.pi) + turn * progress
    return _lifted(rng, walk(bearings, np.full_like(progress, climb), settings.step))


def _stage(
    rng: np.random.Generator, settings: SimulationSettings, index: int, path: Floats | None
) -> tuple[Scene, Floats]:
    """A scene and a flight through it, which has the shape of `path` if there is one."""
    centre: Floats
    if settings.plain:
        scene, centre = make_scene(rng, np.zeros((1, 3)) if path is None else path), np.zeros(2)
        if settings.sky or settings.time_of_day != "any":
            scene = relit(rng, scene, settings)
        if path is not None:
            return scene, path
    else:
        scene, centre = make_world(rng, settings, index)
    planner = Planner(rng, scene, centre, (settings.frames - 1) * settings.step)
    if path is not None:
        return scene, planner.place(path)
    modes = [mode for mode in PATH_MODES if settings.paths in ("auto", mode)]
    return scene, planner.plan(modes[rng.integers(len(modes))], settings.frames)


def _lifted(rng: np.random.Generator, positions: Floats) -> Floats:
    positions[:, 2] += rng.uniform(*LOWEST_ALTITUDE) - positions[:, 2].min()
    return positions
