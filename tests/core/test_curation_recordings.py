"""Folders of pictures with their logs, laid out as AirSim's recorder and AirSim360 leave them."""

import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from panoworld import InputError
from panoworld.curation import decoding
from panoworld.curation.planning import plan_source
from panoworld.curation.rendering import render_clip
from panoworld.curation.scan import scan_segment
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import find_sources
from panoworld.curation.survey import survey_source
from panoworld.geometry.poses import Trajectory
from panoworld.geometry.sphere import resize_panorama, rotate_panorama
from panoworld.media.image_folders import list_frames
from panoworld.media.pose_logs import LogSettings
from panoworld.simulation.raw_flights import simulate_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from tests.flights import measure, only_source, scan_folder
from tests.support import SHARED_DATA, needs_shared_data

SETTINGS = CurationSettings(height=64, frames=17)
HEADER = "VehicleName\tTimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z\tImageFile\n"
EPOCH_MS = 1726962106112
# North, east and down from our x east, y north and z up; and forward, right and down from forward, left and up.
NED, FRD = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.diag([1, -1, -1])


@pytest.fixture(scope="module")
def flight():
    return simulate_raw_flight(RawFlightSettings(seconds=2, fps=40), 0)


@pytest.fixture(scope="module")
def pictures(flight):
    return list(flight.frames(128))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, flight, pictures):
    """Steps are uneven, alpha is zero, and a second camera records labels."""
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "images").mkdir()
    poses, lines = flight.truth.at(flight.frame_times), [HEADER]
    quaternions = Rotation.from_matrix(NED @ poses.rotations.as_matrix() @ FRD).as_quat(scalar_first=True)
    for row in (row for row in range(len(pictures)) if row % 11 != 5):
        stamp = EPOCH_MS + 25 * row
        names = [f"img_Drone1_panorama_{camera}_0_{stamp}372500.png" for camera in ("seg", "original")]
        Image.new("RGB", (256, 128), "red").save(folder / "images" / names[0])
        Image.fromarray(np.dstack([pictures[row], np.zeros((128, 256), np.uint8)])).save(folder / "images" / names[1])
        numbers = [f"{value:g}" for value in (*NED @ poses.positions[row], *quaternions[row])]
        lines.append("\t".join(["Drone1", str(stamp), *numbers, ";".join(names)]) + "\n")
    (folder / "airsim_rec.txt").write_text("".join(lines))
    return folder


@pytest.fixture
def copied(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "copy", ignore=shutil.ignore_patterns("dataset"))


def curated(folder):
    scan = scan_folder(folder, SETTINGS)
    return plan_source(only_source(folder, SETTINGS), scan, SETTINGS, []), scan


def test_an_airsim_recording_gives_level_clips_with_true_poses(recorded, flight, pictures, monkeypatch):
    monkeypatch.setattr(decoding, "SEGMENT_FRAMES", 30)
    survey = survey_source(only_source(recorded, SETTINGS), SETTINGS)
    plan, scan = curated(recorded)

    errors = measure(plan, scan, flight.truth)
    assert len(survey.footage.segments) == 2
    assert plan.record.findings.cuts == 0
    assert len(scan) == len((recorded / "airsim_rec.txt").read_text().splitlines()) - 1
    assert len(plan.clips) == survey.expected_clips
    assert max(errors.residual, errors.attitude) < 0.05
    assert errors.position < 0.005
    assert errors.spacing == pytest.approx(0.05, rel=0.02)
    shot = pictures[round(plan.clips[0].clip.times[0] * 40)]
    level = resize_panorama(rotate_panorama(shot, Rotation.from_rotvec(plan.clips[0].turns[0])), 64)
    assert np.abs(next(render_clip(plan.clips[0], str(recorded / "dataset"))).to_rgb() - level.astype(int)).mean() < 4


@pytest.mark.parametrize("suffix", [".png", ".ppm"])
def test_numbered_pictures_pair_with_a_log_in_unreal_axes(tmp_path, flight, pictures, suffix):
    poses, mirror = flight.truth.at(flight.frame_times), np.diag([1, -1, 1])
    for name in ("Raw", "Seg"):
        (tmp_path / name).mkdir()
    for number, pixels in enumerate(pictures, 1):
        Image.fromarray(pixels).save(tmp_path / f"Raw/panorama_{number}{suffix}")
        (tmp_path / f"Seg/panorama_{number}.png").touch()
    yaw, pitch, roll = poses.rotations.as_euler("ZYX", degrees=True).T
    rows = np.column_stack([100 * poses.positions @ mirror, -pitch, -yaw, roll])
    np.savetxt(tmp_path / "Raw.csv", rows, "%.4f", ",", header="x,y,z,pitch,yaw,roll", comments="")
    (tmp_path / "flight.yaml").write_text("log: {axes: unreal}")

    plan, scan = curated(tmp_path)

    errors = measure(plan, scan, Trajectory(scan.times, poses.positions, poses.rotations))
    assert max(errors.residual, errors.attitude) < 0.05
    assert errors.position < 0.005


def test_pictures_keep_their_own_rows_when_the_first_and_last_are_missing(copied, flight):
    taken = sorted((copied / "images").glob("*original*"))
    for picture in taken[:6] + taken[-15:]:
        picture.unlink()

    plan, scan = curated(copied)

    assert (plan.record.findings.offset, plan.record.findings.offset_from) == (EPOCH_MS / 1000, "the log's rows")
    assert measure(plan, scan, flight.truth).position < 0.005


def test_a_damaged_picture_is_named_and_the_frames_before_it_are_kept(copied):
    damaged = sorted(copied.glob("images/*original*"))[40]
    damaged.write_bytes(damaged.read_bytes()[:2000])
    source = only_source(copied, SETTINGS)

    scan, problem = scan_segment(source, decoding.probe_source(source), 0, 64, str(copied / "dataset"))

    assert len(scan) == 40
    assert (problem.subject, problem.cause[:10]) == (str(damaged), "is damaged")


def test_a_recording_is_known_by_its_bytes_and_read_again_when_a_picture_changes(recorded, copied):
    before = only_source(copied, SETTINGS).hashed()
    assert before.key(SETTINGS) == only_source(recorded, SETTINGS).hashed().key(SETTINGS)
    Image.new("RGB", (256, 128)).save(next(copied.glob("images/*original*")))
    after = only_source(copied, SETTINGS).hashed()
    assert after.stamp(SETTINGS) != before.stamp(SETTINGS)
    assert after.content != before.content


@pytest.mark.parametrize(
    ("camera", "edit", "message"),
    [
        ("panorama", str, "holds 2 series of pictures: .*original.*Set `camera`"),
        ("original", lambda text: text.replace("Drone1\t", "Drone2\t", 9), "several vehicles: Drone1, Drone2"),
        ("original", lambda text: text.replace(".png", ".ppm"), "names none of the pictures"),
        ("original", lambda text: "x,y,z\n0,0,0\n1,0,0\n", "has 2 poses for 73 pictures"),
    ],
)
def test_what_cannot_be_paired_is_refused(copied, camera, edit, message):
    log = copied / "airsim_rec.txt"
    log.write_text(edit(log.read_text()))
    with pytest.raises(InputError, match=message):
        list_frames(str(copied / "images"), camera, str(log), LogSettings())


def test_pictures_without_a_log_of_their_own_are_not_footage(tmp_path):
    for name in ("photos/1.jpg", "flight/1.png", "flight.mp4", "flight.tum"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sources, _ = find_sources(str(tmp_path), SETTINGS, skip=str(tmp_path / "dataset"))
    assert [source.video.name for source in sources] == ["flight.mp4"]


@needs_shared_data
def test_a_real_log_times_the_pictures_that_it_names(tmp_path):
    log = SHARED_DATA / "poses/airsim_rec.txt"
    rows = [line.split("\t") for line in log.read_text().splitlines()[1:]]
    for row in rows[1:]:
        (tmp_path / row[-1]).touch()

    frames = list_frames(str(tmp_path), "panorama_original", str(log), LogSettings())

    assert frames.locations == [str(tmp_path / row[-1]) for row in rows[1:]]
    assert frames.times == pytest.approx([(int(row[1]) - EPOCH_MS) / 1000 for row in rows[1:]], abs=1e-5)
