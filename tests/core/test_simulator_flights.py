"""Environments, the planner and the benchmark."""

import collections
import itertools
import subprocess
import sys

import numpy as np
import pytest
import trimesh

from panoworld.benchmarks.simulate import SimulateBenchSettings, bench_simulate
from panoworld.errors import InputError
from panoworld.geometry.sphere import pixel_rays, rays_to_pixels, unit
from panoworld.simulation import shapes
from panoworld.simulation.benchmark import MANOEUVRES, manoeuvre_of
from panoworld.simulation.flights import simulate_flight
from panoworld.simulation.free_space import CLEARANCE, voxelise
from panoworld.simulation.planner import LAYER, Planner
from panoworld.simulation.settings import ENVIRONMENTS, PATH_MODES, SimulationSettings
from tests.support import psnr


def fly(index=0, **settings):
    return simulate_flight(SimulationSettings(**{"height": 48, **settings}), index)


@pytest.fixture(scope="module")
def flights():
    return [fly(index, environment="all", time_of_day="afternoon") for index in range(len(ENVIRONMENTS))]


def clearance(scene, path):
    """The least distance from the path to a triangle, or 1 if none is nearer than that."""
    lower, upper, least = scene.triangles.min(1) - 1, scene.triangles.max(1) + 1, 1.0
    around = ((lower < path.max(0)) & (upper > path.min(0))).all(1)
    triangles, lower, upper = scene.triangles[around], lower[around], upper[around]
    for point in path:
        if len(near := triangles[((lower < point) & (upper > point)).all(1)]):
            closest = trimesh.triangles.closest_point(near, np.tile(point, (len(near), 1)))
            least = min(least, np.linalg.norm(closest - point, axis=1).min())
    return least


def test_the_environments_differ_and_are_neither_dark_nor_flat(flights):
    frames = [next(flight.frames()) for flight in flights]
    assert len({flight.clip.caption for flight in flights}) == 8
    assert max(psnr(*pair) for pair in itertools.combinations(frames, 2)) < 20
    assert all(frame.mean() > 60 and frame.std() > 20 for frame in frames)


def test_a_seed_gives_the_same_clip_and_a_split_another(flights):
    settings = {"environment": "all", "time_of_day": "afternoon"}
    again, held_out = fly(3, **settings), fly(3, **settings, split="test")
    assert again.clip == flights[3].clip
    assert np.array_equal(next(again.frames()), next(flights[3].frames()))
    assert not np.array_equal(held_out.scene.triangles, again.scene.triangles)


@pytest.mark.parametrize("environment", ["plain", "desert"])
def test_the_time_of_day_changes_only_the_light(environment):
    noon, sunset = (fly(environment=environment, time_of_day=time) for time in ("noon", "sunset"))
    assert noon.clip.positions == sunset.clip.positions
    assert noon.clip.id != sunset.clip.id
    assert sunset.clip.caption.endswith(", sunset light")
    assert psnr(next(noon.frames()), next(sunset.frames())) < 20


def test_depth_and_poses_carry_one_frame_onto_another():
    flight = fly(environment="town", paths="level", height=128, frames=5, step=0.25)
    frames, depth = list(flight.frames()), next(flight.depths())
    near = depth < 20
    points = pixel_rays(128, 256)[near] * depth[near, None] - flight.clip.local_positions()[-1]
    columns, rows = np.round(rays_to_pixels(unit(points), 128, 256)).astype(int)
    assert psnr(frames[-1][rows, columns % 256], frames[0][near]) > psnr(frames[-1][near], frames[0][near]) + 4


@pytest.mark.parametrize("mode", PATH_MODES)
def test_planned_flights_are_even_smooth_and_clear_of_everything(flights, mode):
    for seed, flight in enumerate(flights):
        path = Planner(np.random.default_rng(seed), flight.scene, np.zeros(2), 12).plan(mode, 241)
        moves = np.diff(path, axis=0)
        assert np.linalg.norm(moves, axis=1) == pytest.approx(0.05, abs=1e-9)
        assert np.degrees(np.arccos(((moves[1:] * moves[:-1]).sum(1) / 0.05**2).min())) < 20
        assert clearance(flight.scene, path[::3]) >= CLEARANCE
        if mode == "climbing":
            assert np.ptp(path[:, 2]) > 0.5
        else:
            assert path[:, 2] == pytest.approx(round(path[0, 2] / LAYER) * LAYER, abs=1e-6)
        assert (np.linalg.norm(path[-1] - path[0]) < 0.05) == (mode == "returning")


def test_voxels_follow_a_slanted_triangle_closely():
    triangle = np.array([[[-7.3, -6.1, 0.2], [6.6, -2.4, 9.1], [1.2, 7.7, 4.4]]])
    space = voxelise(triangle, np.zeros(2), 10, 14)
    centres = np.argwhere(np.ones_like(space.free)) + space.corner + 0.5
    distances = np.linalg.norm(
        trimesh.triangles.closest_point(triangle.repeat(len(centres), 0), centres) - centres, axis=1
    )
    assert distances[space.free.ravel()].min() > 0.5 + CLEARANCE
    assert distances[~space.free.ravel()].max() <= (0.5 + CLEARANCE) * np.sqrt(3)


@pytest.mark.parametrize("height", [8, 300])
def test_the_inside_of_a_building_is_not_free_and_no_step_jumps_its_wall(height):
    space = voxelise(shapes.join([shapes.sheet(50, 50), shapes.box(8, 8, height)]).corners, np.zeros(2), 12, 16)
    assert space.allows(np.array([[-9, 7, 4], [9, 7, 4.0]]))
    assert not space.allows(np.array([[0, 0, 4], [0.1, 0, 4]]))
    assert not space.allows(np.array([[-9, 0, 4], [9, 0, 4.0]]))


def test_a_path_that_fits_nowhere_is_refused(flights):
    planner = Planner(np.random.default_rng(0), flights[0].scene, np.zeros(2), 4)
    with pytest.raises(InputError, match="no room"):
        planner.place(np.array([[0, 0, 0], [500.0, 0, 0]]))


def test_the_benchmark_has_fifteen_of_each_manoeuvre_on_scenes_of_its_own():
    settings = SimulationSettings(benchmark=True)
    flights = [simulate_flight(settings, index) for index in range(settings.clips)]
    ends = collections.defaultdict(list)
    for flight in flights:
        ends[manoeuvre_of(flight.clip)].append(tuple(flight.clip.local_positions()[-1].round(1)))
    assert {name: len(found) for name, found in ends.items()} == dict.fromkeys(MANOEUVRES, 15)
    assert {name: set(found) for name, found in ends.items()} == {
        "forward": {(4, 0, 0)},
        "backward": {(-4, 0, 0)},
        "lateral": {(0, 4, 0), (0, -4, 0)},
        "vertical": {(0, 0, 4), (0, 0, -4)},
        "arc": {(2.5, 2.5, 0), (2.5, -2.5, 0)},
        "loop": {(0, 0, 0)},
    }
    seeded = [fly(index, split=split) for split in ("train", "test") for index in range(10)]
    assert len({flight.scene.triangles.tobytes() for flight in flights + seeded}) == 110
    assert {flight.clip.split for flight in flights} == {"test"}
    assert manoeuvre_of(seeded[0].clip) is None


@pytest.mark.parametrize("index", [1, 50, 81])
def test_benchmark_flights_keep_their_shape_and_their_distance_in_an_environment(index):
    flight, plain = fly(index, benchmark=True, environment="all"), fly(index, benchmark=True)
    assert flight.clip.local_positions() == pytest.approx(plain.clip.local_positions(), abs=1e-9)
    assert clearance(flight.scene, np.array(flight.clip.positions)) >= CLEARANCE


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"benchmark": True, "clips": 5}, "fixes `clips` at 90"),
        ({"benchmark": "yes", "seed": 1}, "benchmark"),
        ({"scene": "a.glb", "environment": "town"}, "not both"),
        ({"sky": "a.exr", "time_of_day": "noon"}, "not both"),
        ({"environment": "town", "step": 5}, "limit of 200 m"),
        ({"height": 2048, "samples": 4}, "limit of 4096"),
        ({"environment": "moon"}, "'town'"),
    ],
)
def test_settings_that_cannot_work_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        SimulationSettings.parse(values, "--set")


def test_settings_import_nothing_heavy():
    code = "import sys, panoworld.simulation.user_files; print({'numba', 'cv2', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_timing_runs_the_town_and_the_whole_of_the_demo():
    demo, asked = [SimulationSettings(height=16, frames=5, clips=clips) for clips in (3, 2)], []
    settings = SimulateBenchSettings(height=16, frames=5, clips=1)
    report = bench_simulate(settings, demo, lambda _, dataset: asked.append(dataset))
    assert [(row["name"], row["frames"]) for row in report["results"]] == [("town", 5), ("demo", 25)]
    assert (asked[1].environment, asked[1].samples, asked[2:]) == ("town", 1, demo)
