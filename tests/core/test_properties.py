"""What must hold for any rotation, path or log. The examples are drawn the same way in every run."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from panoworld.curation.resampling import COARSEST, space_evenly, window_starts
from panoworld.curation.rotations import chain, turns_between
from panoworld.generation.flight_plan import plan_flight
from panoworld.geometry.poses import Trajectory, arc_length, interpolate
from panoworld.geometry.sphere import pad_sphere, pixel_rays, pixels_to_rays, rays_to_pixels, rotate_panorama
from panoworld.media.pose_logs import LogSettings, parse_pose_log
from panoworld.media.warp import rotate_planes
from panoworld.settings import ClipShape

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
heights = st.integers(16, 48)
steps = st.floats(0.01, 0.5)
# Right angles put the seam and the poles on pixel edges.
rotations = st.one_of(
    generators.map(lambda rng: Rotation.random(rng=rng)), st.sampled_from(list(Rotation.create_group("O")))
)
# Rows: our x, y and z in their world; then forward, left and up in their camera. Last, their units in a metre.
THEIR_AXES = {
    "enu": (np.eye(3), np.eye(3), 1),
    "ned": ([[0, 1, 0], [1, 0, 0], [0, 0, -1]], np.diag([1, -1, -1]), 1),
    "opencv": (*[[[0, 0, 1], [-1, 0, 0], [0, -1, 0]]] * 2, 1),
    "opengl": (*[[[0, 0, -1], [-1, 0, 0], [0, 1, 0]]] * 2, 1),
    "unity": (*[[[0, 0, 1], [-1, 0, 0], [0, 1, 0]]] * 2, 1),
    "unreal": (*[np.diag([1, -1, 1])] * 2, 100),
}


def wander(rng, moves):
    """Positions after moves of the given lengths, in a direction that changes slowly."""
    directions = chain(rng.normal(0, 0.03, (len(moves), 3))).apply(Rotation.random(rng=rng).apply([1, 0, 0]))
    return np.vstack([np.zeros(3), np.cumsum(directions * moves[:, None], axis=0)])


@st.composite
def flights(draw):
    rng, count = draw(generators), draw(st.integers(2, 40))
    positions = wander(rng, rng.uniform(0.01, 0.3, count - 1)) + rng.uniform(-50, 50, 3)
    return Trajectory(np.cumsum(rng.integers(5, 200, count)) / 1000, positions, Rotation.random(count, rng=rng))


def assert_same_poses(found, expected, metres=1e-6):
    np.testing.assert_allclose(found.positions, expected.positions, rtol=0, atol=metres)
    np.testing.assert_allclose(found.orientations.as_matrix(), expected.orientations.as_matrix(), atol=1e-6)


@seeded
@given(rotations, heights)
def test_a_ray_comes_back_from_its_pixel(rotation, height):
    rays = rotation.as_matrix()
    columns, rows = rays_to_pixels(rays, height, 2 * height)
    np.testing.assert_allclose(pixels_to_rays(columns, rows, height, 2 * height), rays, atol=1e-7)


@seeded
@given(heights, st.integers(1, 8))
def test_padding_shows_what_lies_beyond_the_seam_and_the_poles(height, margin):
    rows, columns = np.mgrid[-margin : height + margin, -margin : 2 * height + margin]
    beyond = pixels_to_rays(columns, rows, height, 2 * height)
    np.testing.assert_allclose(pad_sphere(pixel_rays(height, 2 * height), margin), beyond, atol=1e-6)


@seeded
@given(rotations, heights)
def test_a_turned_panorama_shows_the_turned_rays(turn, height):
    rays = pixel_rays(height, 2 * height)
    painted = np.rint(128 + 100 * rays).astype(np.uint8)
    for turned in (rotate_panorama(painted, turn), np.dstack(rotate_planes(list(painted.transpose(2, 0, 1)), turn))):
        assert np.abs(turned - (128 + 100 * rays @ turn.as_matrix().T)).max() < 2.5


@seeded
@given(generators, heights, st.integers(-200, 200))
def test_a_yaw_of_whole_columns_only_rolls_the_picture(rng, height, columns):
    noise = rng.integers(0, 256, (height, 2 * height), np.uint8)
    turn = Rotation.from_rotvec([0, 0, columns * np.pi / height])
    for turned in (rotate_panorama(noise, turn), *rotate_planes([noise], turn)):
        assert np.array_equal(turned, np.roll(noise, columns, axis=1))


@seeded
@given(flights())
def test_the_turns_between_attitudes_chain_back_into_them(flight):
    chained = flight.rotations[0] * chain(turns_between(flight.rotations))
    np.testing.assert_allclose(chained.as_matrix(), flight.rotations[1:].as_matrix(), atol=1e-9)


@seeded
@given(flights(), generators)
def test_interpolation_keeps_the_poses_and_adds_no_length(flight, rng):
    times = np.union1d(flight.times, rng.uniform(flight.times[0] - 1, flight.times[-1] + 1, 30))
    assert_same_poses(flight.at(times).at(flight.times), flight)
    assert arc_length(flight.at(times).positions)[-1] == pytest.approx(arc_length(flight.positions)[-1])


@seeded
@given(flights(), rotations, steps)
def test_a_plan_is_the_same_wherever_the_path_lies_in_the_world(flight, turn, step):
    moved = Trajectory(flight.times, turn.apply(flight.positions) + 5e5, turn * flight.rotations)

    plan, other = (plan_flight(path, None, ClipShape(step=step)) for path in (flight, moved))

    np.testing.assert_allclose(other.waypoints, plan.waypoints, atol=1e-6)
    np.testing.assert_allclose(other.turns.as_matrix(), plan.turns.as_matrix(), atol=1e-9)
    assert (plan.offsets[0], plan.offsets[-1]) == (0, len(plan.waypoints) - 1)
    assert (np.diff(plan.offsets) >= 0).all()


@seeded
@given(generators, steps)
def test_fine_footage_is_spaced_by_exactly_a_step_however_it_hovers(rng, step):
    moves = rng.uniform(0, 1.4 * step, 200) * (rng.random(200) > 0.3)
    positions = wander(rng, moves)

    (run,) = space_evenly(positions, moves > 0, np.ones(200, bool), step).runs

    flown = arc_length(positions)
    np.testing.assert_allclose(np.interp(run, np.arange(201), flown), step * np.arange(flown[-1] // step + 1))


@seeded
@given(generators, steps, st.floats(0.5, 3))
def test_no_run_leaps_or_blends_frames_that_would_show_double(rng, step, pace):
    moves = rng.uniform(0, pace * step, 200)
    positions, alike = wander(rng, moves), rng.random(200) > 0.7

    spacing = space_evenly(positions, rng.random(200) > 0.1, alike, step)

    places = np.concatenate(spacing.runs)
    assert (np.diff(places) > 0).all()
    blended = places[np.abs(places - places.round()) > 1e-6].astype(int)
    assert (alike[blended] | (moves[blended] <= 0.075)).all()
    for run in spacing.runs:
        assert (np.diff(arc_length(interpolate(run, np.arange(201), positions))) <= COARSEST * step + 1e-6).all()


@seeded
@given(st.integers(0, 500), st.integers(5, 100), st.none() | st.integers(1, 100))
def test_windows_fit_and_leave_no_room_for_another(length, frames, stride):
    starts = window_starts(length, frames, stride)
    assert all(start + frames <= length for start in starts)
    assert len(starts) * (stride or frames) + frames > length


@seeded
@given(flights())
def test_a_flight_comes_back_from_its_tum_file(flight):
    found = parse_pose_log(flight.to_tum().encode(), "flight.tum").trajectory
    np.testing.assert_allclose(found.times, flight.times)
    assert_same_poses(found, flight)


@settings(seeded, max_examples=200)
@given(
    flight=flights(),
    axes=st.sampled_from(sorted(THEIR_AXES)),
    order=st.permutations(range(8)),
    unit=st.sampled_from([("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)]),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " ."]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    title=st.sampled_from(["", "Vol d'été n° 3\n", "# exported 2024-05-13\n"]),
    rng=generators,
)
def test_a_table_gives_its_flight_in_any_axes_order_and_dialect(
    flight, axes, order, unit, marks, ending, encoding, case, title, rng
):
    world, body, per_metre = THEIR_AXES[axes]
    attitudes = Rotation.from_matrix(np.transpose(world) @ flight.rotations.as_matrix() @ body)
    quaternions = attitudes.as_quat() * rng.choice([-1, 1], (len(flight), 1))
    rows = np.column_stack([flight.times * unit[1], flight.positions @ world * per_metre, quaternions])
    rows = np.repeat(rows, rng.integers(1, 3, len(rows)), axis=0)[:, order]
    header = [case([f"time_{unit[0]}", "x", "y", "z", "qx", "qy", "qz", "qw"][column]) for column in order]
    lines = [header, *([f"{value:.9f}".replace(".", marks[1]) for value in row] for row in rows)]
    text = title + "".join(marks[0].join(line) + ending for line in lines)

    found = parse_pose_log(text.encode(encoding), "vol d'été.csv", LogSettings(axes=axes)).trajectory

    np.testing.assert_allclose(found.times, flight.times)
    assert_same_poses(found, flight)


@seeded
@given(flights())
def test_kitti_rows_and_their_inverses_in_json_are_one_flight(flight):
    opencv = THEIR_AXES["opencv"][0]
    matrices = np.tile(np.eye(4), (len(flight), 1, 1))
    matrices[:, :3, :3] = np.transpose(opencv) @ flight.rotations.as_matrix() @ opencv
    matrices[:, :3, 3] = flight.positions @ opencv
    kitti = "\n".join(" ".join(f"{value:.9e}" for value in matrix[:3].ravel()) for matrix in matrices)

    assert_same_poses(parse_pose_log(kitti.encode(), "00.txt").trajectory, flight)
    inverses = json.dumps(np.linalg.inv(matrices).tolist())
    assert_same_poses(parse_pose_log(inverses.encode(), "cameras.json").trajectory, flight)


@seeded
@given(flights(), st.floats(-80, -1) | st.floats(1, 80), st.floats(-180, 180))
def test_a_gps_track_keeps_its_shape_anywhere_on_earth(flight, latitude, longitude):
    east, north, up = (flight.positions - flight.positions[0]).T
    latitudes = latitude + north / 111_200
    longitudes = (longitude + east / 111_200 / np.cos(np.radians(latitude)) + 180) % 360 - 180
    rows = np.column_stack([flight.times, latitudes, longitudes, 400 + up])
    text = "time_s,lat,lon,alt\n" + "\n".join(",".join(f"{value:.11f}" for value in row) for row in rows)

    found = parse_pose_log(text.encode(), "track.csv").trajectory

    # The Earth's radius of curvature varies by under 1%.
    np.testing.assert_allclose(found.positions, np.column_stack([east, north, up]), rtol=0.01, atol=1e-4)
