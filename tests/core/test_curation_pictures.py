"""Rendered flights with what real footage has in it: cuts, hovering, fog, a drone in view, a camera that levels."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from panoworld.curation.rendering import render_clip
from panoworld.curation.rotations import headings
from panoworld.curation.settings import CurationSettings
from panoworld.curation.tracking import phase_yaw
from panoworld.geometry.poses import about_up
from panoworld.simulation.raw_flights import simulate_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld.simulation.renderer import render
from tests.flights import encode, film, logged, measure, plan_with_log, scan_folder
from tests.support import psnr

RAW = RawFlightSettings(seconds=4, fps=30)
FLIGHT = simulate_raw_flight(RAW, 0)
TRUTH = FLIGHT.truth
SETTINGS = CurationSettings(height=64, frames=33, layout="equirectangular")


def with_drone(frames):
    """Sharp, busy and fixed: a body under the camera, and four arms that reach the horizon."""
    texture = cv2.resize(np.random.default_rng(0).integers(0, 255, (64, 128, 3), np.uint8), (512, 256))
    rows, columns = np.indices((256, 512))
    drone = (rows > 185) | ((rows > 125) & (columns % 128 < 20))
    return (np.where(drone[..., None], texture, frame) for frame in frames)


def test_frames_are_what_a_level_camera_would_have_seen(tmp_path):
    scan = film(tmp_path, FLIGHT, SETTINGS)
    plan = plan_with_log(tmp_path, scan, logged(TRUTH), SETTINGS).clips[1]
    heading = about_up(plan.clip.heading)
    for position, planes in zip(plan.clip.positions, render_clip(plan, str(tmp_path / "dataset")), strict=True):
        assert psnr(planes.to_rgb(), render(FLIGHT.scene, np.array(position), 64, heading, samples=4)) > 32


def test_tiny_pictures_do_not_overrule_a_clean_log(tmp_path):
    flight = simulate_raw_flight(RawFlightSettings(seconds=6, speed=2), 0)
    scan = film(tmp_path, flight, SETTINGS, 64)
    assert measure(plan_with_log(tmp_path, scan, logged(flight.truth), SETTINGS), scan, flight.truth).residual <= 0.05


@pytest.mark.parametrize("turning", [1.0, 0.02])
def test_a_drone_fixed_in_the_frame_does_not_hold_the_rotation_back(tmp_path, turning):
    angles = np.unwrap(TRUTH.rotations.as_euler("ZYX"), axis=0)
    truth = replace(TRUTH, rotations=Rotation.from_euler("ZYX", angles * turning))
    scan = film(tmp_path, replace(FLIGHT, truth=truth), SETTINGS, 256, with_drone)
    assert measure(plan_with_log(tmp_path, scan, None, SETTINGS), scan, truth).residual < 0.3


def test_a_mask_hides_what_would_outvote_the_scene(tmp_path):
    def mostly_rig(frames):
        rig = cv2.resize(np.random.default_rng(0).integers(0, 255, (32, 40, 3), np.uint8), (160, 128))
        return (np.hstack([np.roll(rig, index // 2, axis=0), frame[:, 160:]]) for index, frame in enumerate(frames))

    cv2.imwrite(str(tmp_path / "rig.png"), np.uint8(255) * (np.indices((32, 64))[1] < 41).astype(np.uint8))
    residuals = []
    for mask in ([], [[0, 0, 0.64, 1]], "rig.png"):
        (tmp_path / "flight.yaml").write_text(f"mask: {mask}")
        scan = film(tmp_path, FLIGHT, SETTINGS, edit=mostly_rig)
        residuals.append(measure(plan_with_log(tmp_path, scan, None, SETTINGS), scan, TRUTH).residual)
    assert residuals[0] > 10
    assert max(residuals[1:]) < 1.5


@pytest.mark.parametrize("kind", ["levelled", "locked"])
def test_what_the_camera_steadied_is_not_turned_again(tmp_path, kind):
    yaws = headings(TRUTH.rotations) if kind == "levelled" else np.full(len(TRUTH), 1.0)
    camera = replace(TRUTH, rotations=about_up(yaws))
    scan = film(tmp_path, replace(FLIGHT, truth=camera), SETTINGS, 256)
    plan = plan_with_log(tmp_path, scan, logged(TRUTH, lead=1, attitude_jitter=0.1), SETTINGS)
    errors = measure(plan, scan, camera)
    assert plan.record.findings.stabilisation == kind
    assert plan.record.findings.offset == pytest.approx(1, abs=0.1)
    assert errors.residual < (0.15 if kind == "levelled" else 1e-6)
    assert errors.tilt < 0.01
    assert errors.attitude < 1


def test_with_no_turn_to_compare_the_offset_is_assumed_only_at_a_steady_speed(tmp_path):
    start, level = TRUTH.at(np.zeros(1)).positions, Rotation.identity(len(TRUTH))
    steady = replace(TRUTH, positions=start + np.outer(TRUTH.times, [0, 0, 1]), rotations=level)
    scan = film(tmp_path, replace(FLIGHT, truth=steady), SETTINGS)
    plan = plan_with_log(tmp_path, scan, logged(steady), SETTINGS)
    assert plan.record.findings.offset_confidence == 0
    assert measure(plan, scan, steady).position < 0.001

    quickening = replace(steady, positions=start + np.outer(np.exp(TRUTH.times / 4), [0, 0, 2]))
    (problem,) = plan_with_log(tmp_path, scan, logged(quickening, lead=2), SETTINGS).record.problems
    assert "Set `offset`" in problem.fix


def test_each_frame_is_placed_by_its_own_timestamp(tmp_path):
    times = np.cumsum(np.random.default_rng(0).choice([1001, 1001, 2002, 1500], 170)) / 60000
    times -= times[0]
    encode(tmp_path / "flight.mp4", list(replace(FLIGHT, frame_times=times).frames(128)), times + 7)
    scan = scan_folder(tmp_path, SETTINGS)
    assert scan.times == pytest.approx(times, abs=1e-4)
    errors = measure(plan_with_log(tmp_path, scan, logged(TRUTH, lead=2), SETTINGS), scan, TRUTH)
    assert errors.residual <= 0.05
    assert errors.spacing == pytest.approx(0.05, rel=0.02)


def test_no_clip_crosses_a_cut(tmp_path):
    elsewhere = list(simulate_raw_flight(RAW, 1).frames(128))
    scan = film(tmp_path, FLIGHT, SETTINGS, edit=lambda frames: [*list(frames)[:50], *elsewhere[50:]])
    assert np.flatnonzero(scan.cuts).tolist() == [50]
    clips = plan_with_log(tmp_path, scan, None, SETTINGS).record.clips
    assert [round(clip.times[0] * 30) for clip in clips] == [0, 50, 83]


@pytest.mark.parametrize("removed", [15, 120])
def test_each_side_of_an_edit_gets_its_own_offset(tmp_path, removed):
    flight = simulate_raw_flight(RawFlightSettings(seconds=5 + removed / 30), 0)
    scan = film(
        tmp_path, flight, SETTINGS, edit=lambda frames: np.delete(list(frames), np.s_[80 : 80 + removed], axis=0)
    )
    assert np.flatnonzero(scan.cuts).tolist() == [80]
    last = plan_with_log(tmp_path, scan, logged(flight.truth, lead=1), SETTINGS).record.clips[-1]
    assert last.positions == pytest.approx(flight.truth.at(np.array(last.times) + removed / 30).positions, abs=0.02)


def test_the_log_carries_a_clip_through_featureless_frames(tmp_path):
    def fog(frames):
        return (np.full_like(frame, 128) if 50 <= index < 56 else frame for index, frame in enumerate(frames))

    scan = film(tmp_path, FLIGHT, SETTINGS, edit=fog)
    plan = plan_with_log(tmp_path, scan, logged(TRUTH), SETTINGS)
    assert not scan.cuts.any()
    assert any(clip.times[0] < 50 / 30 < 56 / 30 < clip.times[-1] for clip in plan.record.clips)
    assert measure(plan, scan, TRUTH).residual <= 0.05


def test_phase_correlation_finds_a_yaw_that_features_cannot_reach():
    first, turned = (render(FLIGHT.scene, TRUTH.positions[0], 128, about_up(yaw))[..., 1] for yaw in (0.0, 2.0))
    yaw, peak = phase_yaw(first, turned, np.ones(first.shape, bool))
    assert yaw == pytest.approx(2.0, abs=0.005)
    assert peak > 0.8


def test_hovering_is_compressed_and_climbing_counts(tmp_path):
    climbed = np.interp(TRUTH.times, [0, 1, 3, 4], [0, 1.2, 1.2, 2.4])
    truth = replace(TRUTH, positions=TRUTH.at(np.zeros(1)).positions + np.outer(climbed, [0, 0, 1]))
    scan = film(tmp_path, replace(FLIGHT, truth=truth), SETTINGS)
    plan = plan_with_log(tmp_path, scan, logged(truth, position_jitter=0.02), SETTINGS)
    (clip,) = plan.record.clips
    assert sum(1.2 < time < 2.8 for time in clip.times) <= 1
    assert measure(plan, scan, truth).spacing == pytest.approx(0.05, rel=0.02)


@pytest.mark.parametrize(
    ("grade", "cause"),
    [
        (lambda frame: frame // 6, "under-exposed"),
        (lambda frame: frame // 4 + 100, "low contrast"),
        (lambda frame: cv2.convertScaleAbs(frame, alpha=3), "over-exposed"),
    ],
)
def test_badly_exposed_clips_are_catalogued(tmp_path, grade, cause):
    flight = replace(FLIGHT, frame_times=FLIGHT.frame_times[:40])
    scan = film(tmp_path, flight, SETTINGS, edit=lambda frames: map(grade, frames))
    (problem,) = plan_with_log(tmp_path, scan, None, SETTINGS).record.problems
    assert cause in problem.cause
    assert (problem.start, problem.end) == pytest.approx((0, 32 / 30))
    assert plan_with_log(tmp_path, scan, None, CurationSettings(frames=33, filters={"scheme": "none"})).clips
