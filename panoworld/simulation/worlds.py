"""The scene that settings ask for: an environment or a user's file, under daylight or a user's sky."""

import functools
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from panoworld.arrays import Floats
from panoworld.simulation.environments import LANDSCAPES
from panoworld.simulation.environments.site import Site
from panoworld.simulation.hdr_sky import read_sky
from panoworld.simulation.lighting import HOURS, Lighting, daylight
from panoworld.simulation.scenes import Scene, assemble
from panoworld.simulation.settings import ENVIRONMENTS, SimulationSettings
from panoworld.simulation.user_files import scene_files, stored_file
from panoworld.storage import StoredObject

_USUAL_VISIBILITY = 800.0


def make_world(rng: np.random.Generator, settings: SimulationSettings, index: int) -> tuple[Scene, Floats]:
    """Any scene but the plain one, and the place (x, y) near which a flight should start."""
    if settings.scene:
        scene = _user_scene(tuple(scene_files(settings.scene).values()))
        return relit(rng, scene, settings), scene.triangles[rng.integers(len(scene.triangles)), :, :2].mean(0)
    assert settings.environment != "plain"
    name = ENVIRONMENTS[index % len(ENVIRONMENTS)] if settings.environment == "all" else settings.environment
    landscape, site = LANDSCAPES[name], Site(rng)
    landscape.build(site)
    scene = assemble(rng, site.parts, daylight(rng, "noon", landscape.visibility), landscape.subject)
    return relit(rng, scene, settings, landscape.visibility), np.zeros(2)


def relit(
    rng: np.random.Generator, scene: Scene, settings: SimulationSettings, visibility: float = _USUAL_VISIBILITY
) -> Scene:
    """Under the light that `settings` name. It takes a stream of its own, so the flight is the same in any light."""
    rng = rng.spawn(1)[0]
    if settings.sky:
        sky = _user_sky(stored_file(settings.sky))
        return replace(scene, lighting=replace(sky, visibility=visibility), light="")
    time = list(HOURS)[rng.integers(len(HOURS))] if settings.time_of_day == "any" else settings.time_of_day
    return replace(scene, lighting=daylight(rng, time, visibility), light=time)


@functools.lru_cache(maxsize=1)
def _user_scene(files: tuple[StoredObject, ...]) -> Scene:
    from panoworld.simulation.gltf import read_gltf  # trimesh is slow to import

    rng, file = np.random.default_rng(0), files[0]
    subject = PurePosixPath(file.name).stem.replace("_", " ")
    return assemble(rng, read_gltf(file.location), daylight(rng, "noon", _USUAL_VISIBILITY), subject)


@functools.lru_cache(maxsize=1)
def _user_sky(file: StoredObject) -> Lighting:
    return read_sky(file.location)
