"""Every public sample file, put through curation."""

import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from panoworld import InputError
from panoworld.curation.planning import plan_source
from panoworld.curation.rendering import render_clip
from panoworld.curation.rotations import chain
from panoworld.curation.settings import CurationSettings
from panoworld.curation.survey import survey_source
from panoworld.curation.tracking import Tracker
from panoworld.media.images import read_panorama
from panoworld.media.pose_logs import read_pose_log
from tests.flights import encode, only_source, scan_folder
from tests.support import SHARED_DATA, needs_shared_data

pytestmark = needs_shared_data

VIDEOS = {
    "evoworld_case000_unity.mp4": 1,
    "labelled_faces_1frame.mp4": "too short",
    "not360_karma_drone_gpmf.mp4": "flat picture",
    "pansplat_campus_outdoor.mp4": 1,
    "pansplat_corridor_indoor.mp4": "needs 81 frames, and it has 58",
    "theta_walk_640x322.mp4": 7,
}
"""With no log and 81 frames: the number of clips, or the cause of the refusal."""
STILLS = {
    **dict.fromkeys([f"hdri_{name}.exr" for name in ("city", "courtyard", "forest", "night", "sunrise", "sunset")], 1),
    **dict.fromkeys([f"vrview_{name}.jpg" for name in ("chichen-itza", "christ-redeemer", "machu-picchu", "petra")], 1),
    "derived_city_overexposed.jpg": "over-exposed",
    "derived_night_underexposed.jpg": "under-exposed",
    "gpano_stella_001.jpg": 1,
    "labelled_faces.jpg": 1,
    "not_erp_eac_labelled.jpg": "cube map",
    "stereo_top_bottom_walrus.jpg": "stereo",
}
"""Each filmed for one clip's length."""
LOGS = {
    "airsim_rec.txt": "too coarse for a step of 0.05",
    "dji_MAVIC3.srt": "too coarse for a step of 0.05",
    "dji_air2s.srt": "too coarse for a step of 0.05",
    "dji_broken_incomplete.SRT": "good to about 3.2 m",
    "dji_flightrecord_p4p.csv": None,
    "dji_matrice_300.srt": "good to about",
    "dji_mavic_2pro_new.SRT": None,
    "dji_mavic_air.SRT": "has no position",
    "dji_mavic_pro.SRT": "good to about",
    "dji_p4_rtk.SRT": "too coarse for a step of 0.05",
    "evoworld_case000_unity.txt": None,
    "gpx10_trekview_5hz.gpx": "too coarse for a step of 0.05",
    "matrix3d_cam_front.json": None,
    "px4_real_cubeorange.ulg": None,
}
"""Why each is refused before its video is decoded, if it is. Only one has its own video here."""
STREET = "evoworld_case000_unity"


def curate(folder, settings):
    """The plan, or the error that refuses the video early."""
    source = only_source(folder, settings)
    try:
        survey_source(source, settings)
    except InputError as error:
        return None, error
    plan = plan_source(source, scan_folder(folder, settings), settings, [])
    return plan, None if plan.clips else plan.record.problems[0]


def check(outcome, expected):
    plan, problem = outcome
    if isinstance(expected, str):
        assert expected in problem.cause
    else:
        assert problem is None
        assert len(plan.clips) == expected


def test_no_file_is_left_out():
    assert {path.name for path in SHARED_DATA.glob("*/*")} == {*VIDEOS, *STILLS, *LOGS}


@pytest.mark.parametrize("name", VIDEOS)
def test_video(tmp_path, name):
    shutil.copy(SHARED_DATA / "video" / name, tmp_path)
    plan, _ = outcome = curate(tmp_path, CurationSettings(height=64))
    check(outcome, VIDEOS[name])
    for clip in plan.clips[:2] if plan else []:
        assert plan.record.findings.cuts == 0
        tracker = Tracker(np.ones((64, 128), bool))
        for planes in render_clip(clip, str(tmp_path / "dataset")):
            tracker.add(planes.luma)
        turns = np.array([step.turn for step in tracker.steps])
        assert np.degrees(np.median(np.linalg.norm(turns, axis=1))) < 0.3, "a tenth of a pixel"


@pytest.mark.parametrize("name", STILLS)
def test_still(tmp_path, name):
    path = SHARED_DATA / "pano" / name
    if path.suffix == ".exr":
        pixels = read_panorama(str(path), 128)
    else:
        image = Image.open(path).convert("RGB")
        pixels = np.asarray(image.resize((512, round(256 * image.height / image.width) * 2)))
    encode(tmp_path / "still.mp4", [pixels] * 5, np.arange(5) / 30)
    check(curate(tmp_path, CurationSettings(height=32, frames=5)), STILLS[name])


@pytest.mark.parametrize("name", LOGS)
def test_log(tmp_path, name):
    log = shutil.copy(SHARED_DATA / "poses" / name, tmp_path)
    encode(tmp_path / f"{name.rpartition('.')[0]}.mp4", [np.zeros((32, 64, 3), np.uint8)] * 90, np.arange(90) / 30)
    settings = CurationSettings(height=32)
    if LOGS[name]:
        with pytest.raises(InputError, match=LOGS[name]):
            survey_source(only_source(tmp_path, settings), settings)
    else:
        assert survey_source(only_source(tmp_path, settings), settings).log == log
        assert curate(tmp_path, settings)[1].cause, "a black video is not this log's flight"


def test_the_street_with_its_log(tmp_path):
    shutil.copy(SHARED_DATA / "video" / f"{STREET}.mp4", tmp_path)
    log = read_pose_log(shutil.copy(SHARED_DATA / "poses" / f"{STREET}.txt", tmp_path)).trajectory
    fine, own = CurationSettings(height=128), CurationSettings(height=128, step=0.45)
    scan = scan_folder(tmp_path, own)
    seen, logged = chain(scan.turns), log.rotations[0].inv() * log.rotations
    assert np.degrees((seen.inv() * logged).magnitude().max()) < 1, "over 50 m and three turns on the spot"

    refused = plan_source(only_source(tmp_path, fine), scan, fine, []).record
    assert not refused.clips
    assert "step=0.4" in refused.problems[0].fix

    (plan,) = plan_source(only_source(tmp_path, own), scan, own, []).clips
    frames = np.rint(np.array(plan.clip.times) * 10).astype(int)
    assert np.array(plan.clip.positions) == pytest.approx(log.positions[frames], abs=1e-6), (
        "whole frames, at their own poses"
    )
    assert np.degrees((log.rotations[frames] * Rotation.from_rotvec(plan.turns)).magnitude().std()) < 0.01
