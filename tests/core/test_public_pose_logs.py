"""Every public sample log, against figures taken from its own text."""

import av
import numpy as np
import pytest

from panoworld.errors import InputError
from panoworld.geometry.sphere import resize_panorama, rotate_panorama
from panoworld.media.pose_logs import LogSettings, parse_pose_log, read_pose_log
from tests.support import SHARED_DATA, needs_shared_data, psnr

pytestmark = needs_shared_data
POSES = SHARED_DATA / "poses"


def offset(first, last):
    """Metres east, north and up between two nearby fixes, on a round Earth."""
    north, east, up = np.subtract(last, first)
    return [111_200 * east * np.cos(np.radians(first[0])), 111_200 * north, up]


# The format, the number of poses, the seconds they span, and the last position.
EXPECTED = {
    "airsim_rec.txt": ("airsim", 158, 235.364, [-671.027, -9.24977, -5.50534]),
    "dji_MAVIC3.srt": ("dji_srt", 2000, 39.98, offset((3.41531, -3.3744, -2.4), (3.41491, -3.37401, -3.7))),
    "dji_air2s.srt": ("dji_srt", 17, 0.533, offset((41.424724, 2.234156, 117), (41.42473, 2.234102, 117.1))),
    "dji_broken_incomplete.SRT": ("dji_srt", 19, 18, [0, 0, 7.7 - 20.1]),
    "dji_flightrecord_p4p.csv": (
        "dji_csv",
        650,
        65.5,
        offset((55.507435, 10.717508, 10.8), (55.507215, 10.71731, 10.3)),
    ),
    "dji_matrice_300.srt": ("dji_srt", 381, 380, [0, 0, -0.3]),
    "dji_mavic_2pro_new.SRT": ("dji_srt", 1000, 42.8, offset((-35.080155, -60.286702, 0), (-35.081727, -60.288095, 0))),
    "dji_mavic_pro.SRT": ("dji_srt", 468, 467, offset((-20.2533, 149.0251, 1.9), (-20.2532, 149.0251, 0))),
    "dji_p4_rtk.SRT": ("dji_srt", 55, 54, offset((-34.237922, -58.851745, 85.8), (-34.232349, -58.849196, 85.8))),
    "evoworld_case000_unity.txt": ("unity", 126, 125, [14.0507, -9.463139, 1.780298]),
    "gpx10_trekview_5hz.gpx": ("gpx", 11, 2, offset((51.2725583, -0.8459944, 84), (51.2725444, -0.8459694, 83.4))),
    "matrix3d_cam_front.json": ("matrices", 81, 80, [80 * 12.5, 0, 0]),
    "px4_real_cubeorange.ulg": ("ulog", 1297, 6.491, [0, 0, 0.152]),
}
REFUSED = "dji_mavic_air.SRT"


def read(name, **settings):
    return read_pose_log(str(POSES / name), LogSettings(**settings))


def bearing_and_climb(rotation):
    east, north, up = rotation.apply([1, 0, 0])
    return np.degrees([np.arctan2(east, north), np.arcsin(up)])


def test_no_sample_is_left_out():
    assert {path.name for path in POSES.iterdir()} == {*EXPECTED, REFUSED}


@pytest.mark.parametrize("name", EXPECTED)
def test_sample(name):
    kind, count, seconds, last = EXPECTED[name]
    log = read(name)
    assert (log.format, len(log.trajectory)) == (kind, count)
    assert np.ptp(log.trajectory.times) == pytest.approx(seconds, abs=1e-3)
    # The Earth is flatter than a sphere by enough to change a distance by 0.6%.
    np.testing.assert_allclose(log.trajectory.positions[-1], last, rtol=0.007, atol=0.04)


def test_subtitles_without_a_position_are_refused():
    with pytest.raises(InputError, match="has no position"):
        read(REFUSED)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("dji_matrice_300.srt", "latitude 36.614600, longitude -6.112000"),
        ("dji_mavic_pro.SRT", "latitude -20.253300, longitude 149.025100"),
        ("dji_broken_incomplete.SRT", "latitude -34.738300, longitude -58.456300"),
    ],
)
def test_coarse_subtitles_say_where_they_are_and_how_coarse(name, place):
    log = read(name)
    assert place in log.conventions
    assert log.resolution == pytest.approx(11.1, abs=0.1)


@pytest.mark.parametrize(
    ("name", "settings", "row", "expected"),
    [
        ("dji_p4_rtk.SRT", {}, 0, [110.4, -24.4]),
        ("dji_p4_rtk.SRT", {"attitude": "aircraft"}, 0, [110.1, 2.7]),
        ("dji_flightrecord_p4p.csv", {}, 0, [134.8, 0.3]),
        ("dji_flightrecord_p4p.csv", {"attitude": "gimbal"}, 0, [133.6, -2.5]),
        ("airsim_rec.txt", {}, -1, [-2 * np.degrees(np.arccos(0.0357683)), 0]),
    ],
)
def test_attitude(name, settings, row, expected):
    np.testing.assert_allclose(bearing_and_climb(read(name, **settings).trajectory.rotations[row]), expected, atol=0.01)


def test_a_ulog_faces_where_its_estimator_says_and_survives_being_cut_short():
    whole = read("px4_real_cubeorange.ulg").trajectory
    assert bearing_and_climb(whole.rotations[-1])[0] == pytest.approx(np.degrees(0.0345864), abs=0.2)
    part = parse_pose_log((POSES / "px4_real_cubeorange.ulg").read_bytes()[:700_001], "cut.ulg").trajectory
    assert 100 < len(part) < len(whole)
    np.testing.assert_array_equal(part.positions, whole.positions[: len(part)])


def test_a_flight_record_gives_each_recording_on_its_videos_clock():
    for recording, rows in ((1, 170), (2, 207)):
        log = read("dji_flightrecord_p4p.csv", recording=recording)
        assert (log.clock, len(log.trajectory), log.trajectory.times[0]) == ("video", rows, 0)
    with pytest.raises(InputError, match="marks 2 recordings"):
        read("dji_flightrecord_p4p.csv", recording=3)


def test_unity_turns_agree_with_their_video():
    rotations = read("evoworld_case000_unity.txt").trajectory.rotations
    with av.open(SHARED_DATA / "video" / "evoworld_case000_unity.mp4") as container:
        frames = {
            index: resize_panorama(frame.to_ndarray(format="rgb24"), 256)
            for index, frame in zip(range(52), container.decode(video=0), strict=False)
            if index >= 49
        }
    # Rows count from 1, so the pure turn from frame 50 to 51 starts at index 49.
    turn = rotations[49].inv() * rotations[50]
    assert psnr(rotate_panorama(frames[49], turn), frames[50]) > 30
    assert psnr(rotate_panorama(frames[49], turn.inv()), frames[50]) < 20
