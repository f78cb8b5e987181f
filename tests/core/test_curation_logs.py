"""One rendered flight that rolls, pitches and turns through the seam, under logs of every quality."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from panoworld.curation.rotations import turns_between
from panoworld.curation.scan import Scan
from panoworld.curation.settings import CurationSettings
from panoworld.geometry.poses import Trajectory
from panoworld.simulation.raw_flights import simulate_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from tests.flights import film, logged, measure, plan_with_log

FLIGHT = simulate_raw_flight(RawFlightSettings(seconds=8, fps=30), 0)
TRUTH, FRAME = FLIGHT.truth, 1 / 30


@pytest.fixture(scope="module")
def curate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    scan = film(folder, FLIGHT, CurationSettings(height=32), height=480)

    def plan(log, /, **settings):
        planned = plan_with_log(folder, scan, log, CurationSettings(**settings))
        return planned.record, measure(planned, scan, TRUTH) if planned.clips else None

    return plan


def rows(log, kept):
    return Trajectory(log.times[kept], log.positions[kept], log.rotations[kept])


def crosses(record, time):
    return any(clip.times[0] < time < clip.times[-1] for clip in record.clips)


@pytest.mark.parametrize("rate", [100, 400])
def test_a_clean_log_leaves_no_rotation(curate, rate):
    record, errors = curate(logged(TRUTH, rate=rate), long_frames=161)
    assert sorted(clip.frames for clip in record.clips) == [81, 81, 161]
    assert max(errors.residual, errors.attitude) <= 0.05
    assert errors.spacing == pytest.approx(0.05, rel=0.002)
    assert record.findings.log_drift == 0


def test_an_early_log_with_jitter_spikes_and_drift(curate):
    record, errors = curate(FLIGHT.log)
    assert len(record.clips) == 2
    assert errors.residual <= 0.15
    assert errors.tilt < 1
    assert errors.spacing == pytest.approx(0.05, rel=0.02)
    assert errors.position < 0.02
    assert record.findings.offset == pytest.approx(3, abs=FRAME)
    assert record.findings.offset_confidence > 0.9
    assert record.findings.log_drift == pytest.approx(0.3, abs=0.05)


def test_a_row_from_before_the_clock_was_set_costs_nothing(curate):
    log = logged(TRUTH, lead=2)
    times = np.append(0, 1.7e9 + log.times[1:])
    record, errors = curate(replace(log, times=times))
    assert record.findings.offset == pytest.approx(1.7e9 + 2, abs=FRAME)
    assert errors.residual <= 0.05


def test_drift_about_the_bodys_own_axes(curate):
    log = logged(TRUTH, lead=2, attitude_jitter=0.05)
    drift = Rotation.from_rotvec(np.outer(log.times, [0.2, -0.2, 0.1]), degrees=True)
    assert curate(replace(log, rotations=log.rotations * drift))[1].residual <= 0.15


@pytest.mark.parametrize("rate", [1, 5, 10])
def test_the_pictures_fill_in_what_a_slow_log_misses(curate, rate):
    record, errors = curate(logged(TRUTH, lead=2, rate=rate))
    assert record.findings.offset == pytest.approx(2, abs=FRAME)
    assert errors.residual <= 0.15
    assert errors.spacing == pytest.approx(0.05, rel=0.02)


def test_a_slow_gps_repeated_in_a_fast_log(curate):
    log = logged(TRUTH, lead=1)
    _, errors = curate(replace(log, positions=log.positions[np.arange(len(log)) // 20 * 20]))
    assert errors.spacing == pytest.approx(0.05, rel=0.02)
    assert errors.position < 0.02


def test_epoch_times_and_utm_positions(curate):
    log, origin = logged(TRUTH, lead=3), np.array([500_000, 4_000_000, 0])
    record, errors = curate(replace(log, times=log.times + 1.7e9, positions=log.positions + origin))
    assert record.findings.offset == pytest.approx(1.7e9 + 3, abs=0.002, rel=0)
    assert errors.residual <= 0.05
    assert record.clips[0].positions[0] - origin == pytest.approx(TRUTH.at(np.zeros(1)).positions[0], abs=0.005)


def test_leading_frames_without_a_pose_are_dropped(curate):
    record, errors = curate(logged(TRUTH, lead=-1.5))
    assert record.clips[0].times[0] == pytest.approx(1.5, abs=FRAME)
    assert errors.residual <= 0.05


def test_a_declared_offset_is_used_and_one_that_misses_the_log_is_refused(curate):
    record, errors = curate(logged(TRUTH, lead=3), offset=3)
    assert (record.findings.offset, record.findings.offset_from) == (3, "the `offset` setting")
    assert errors.residual <= 0.05
    assert "no pose" in curate(logged(TRUTH), offset=500)[0].problems[0].cause


def test_a_wrong_offset_gives_no_falsely_posed_clip(curate):
    record, _ = curate(logged(TRUTH, lead=3), offset=2.8)
    assert not record.clips
    assert "`offset`" in record.problems[0].fix


def test_no_clip_crosses_a_gap_or_a_jump(curate):
    log = logged(TRUTH, position_jitter=0.02)
    jumped = replace(log, positions=log.positions + np.outer(log.times > 5.5, [0, 1.0, 0]))
    record, errors = curate(rows(jumped, (log.times < 2.2) | (log.times > 3)), frames=33, stride=4)
    assert [crosses(record, time) for time in (1, 2.6, 4, 5.5, 7)] == [True, False, True, False, True]
    assert errors.spacing == pytest.approx(0.05, rel=0.02)


def test_a_position_only_log_takes_its_heading_from_the_direction_of_travel(curate):
    record, errors = curate(FLIGHT.log, log={"attitude": "none"})
    assert record.findings.offset == pytest.approx(3, abs=3 * FRAME)
    assert errors.residual < 0.2
    assert errors.attitude < 1.5


def test_one_attitude_on_every_row_is_taken_for_none(curate):
    record, errors = curate(replace(logged(TRUTH, lead=2), rotations=None))
    assert record.findings.rotation_from == "pictures"
    assert errors.attitude < 1.5


def test_clocks_that_differ_in_rate_are_matched_from_end_to_end(tmp_path):
    flight = simulate_raw_flight(RawFlightSettings(seconds=300, fps=10, speed=0.3), 0)
    poses, ones = flight.truth.at(flight.frame_times), np.ones(3000)
    turns = np.vstack([np.zeros(3), turns_between(poses.rotations)])
    exposures, copies = np.outer(ones, [100, 50, 0]), np.arange(9000).reshape(-1, 3)
    scan = Scan(poses.times, turns, 1e-8 * ones, 0 * turns, 0 * ones, ones < 0, exposures, copies)
    log = logged(flight.truth, lead=2, rate=50)
    (tmp_path / "flight.mp4").touch()
    plan = plan_with_log(tmp_path, scan, replace(log, times=log.times * (1 + 2e-4)), CurationSettings())
    assert plan.record.findings.clock_skew == pytest.approx(2e-4, rel=0.02)
    assert measure(plan, scan, flight.truth).position < 0.002


def test_without_a_log_the_pictures_alone_steady_the_clips(curate):
    record, errors = curate(None)
    assert [clip.positions for clip in record.clips] == [None, None]
    assert errors.residual < 0.2
    assert errors.tilt < 2


def test_a_mount_is_measured_and_then_applied(curate):
    log = logged(TRUTH, lead=2)
    body = replace(log, rotations=log.rotations * Rotation.from_euler("ZYX", [90, 20, 0], degrees=True).inv())
    (problem,) = curate(body)[0].problems
    assert "mount: {yaw: 90.0, pitch: 20.0, roll: 0.0}" in problem.fix
    _, errors = curate(body, mount={"yaw": 90, "pitch": 20})
    assert max(errors.residual, errors.attitude) <= 0.05


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: replace(log, positions=log.positions[:, [1, 0, 2]] * [1, -1, 1]),
        lambda log: replace(log, rotations=log.rotations.inv()),
        lambda log: replace(log, rotations=Rotation.from_quat(np.roll(log.rotations.as_quat(), 1, axis=1))),
        lambda log: simulate_raw_flight(RawFlightSettings(seconds=8, seed=5), 0).log,
    ],
    ids=["other axes", "world to camera", "w first", "another flight"],
)
def test_a_log_that_is_misread_gives_no_clips(curate, spoil):
    record, _ = curate(spoil(logged(TRUTH)))
    assert not record.clips
    assert "log.axes" in record.problems[0].fix


def test_footage_too_coarse_names_a_step_that_works(curate):
    record, _ = curate(logged(TRUTH), step=0.01)
    assert not record.clips
    step = float(record.problems[0].fix.split("step=")[1].split("`")[0])
    assert curate(logged(TRUTH), step=step)[1].spacing == pytest.approx(step, rel=0.02)


def test_a_log_too_coarse_names_a_step(curate):
    record, _ = curate(logged(TRUTH, rate=5, position_jitter=0.4))
    assert not record.clips
    assert "step=" in record.problems[0].fix
    assert record.problems[0].measured > record.problems[0].limit == 0.05
