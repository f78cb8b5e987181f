"""Pose logs written by the tests, so that the true flight is known."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from panoworld.errors import InputError
from panoworld.media.pose_logs import LogSettings, parse_pose_log, read_pose_log
from panoworld.media.pose_logs.reader import LARGEST_LOG

TIMES = np.arange(20) / 10
POSITIONS = np.column_stack([3 * TIMES, TIMES**2 - 0.5, 1.5 + TIMES / 2])
ROTATIONS = Rotation.from_euler("ZYX", np.column_stack([TIMES, TIMES / 4, -TIMES / 8]))
XYZW, WXYZ = ROTATIONS.as_quat(), ROTATIONS.as_quat(scalar_first=True)
EAST, NORTH, UP = np.eye(3)


def table(*columns, header="", delimiter=" "):
    rows = [delimiter.join(f"{value:.17g}" for value in row) for row in np.column_stack(columns)]
    return "\n".join(filter(None, [header, *rows])) + "\n"


def parse(text, name="log.txt", **values):
    return parse_pose_log(text.encode(), name, LogSettings.parse(values, "test"))


def assert_is_the_flight(log, times=TIMES):
    np.testing.assert_allclose(log.trajectory.times, times, rtol=0, atol=1e-6)
    np.testing.assert_allclose(log.trajectory.positions, POSITIONS, atol=1e-6)
    assert (log.trajectory.rotations * ROTATIONS.inv()).magnitude().max() < 1e-6


TUM = table(TIMES, POSITIONS, XYZW, header="# timestamp tx ty tz qx qy qz qw")
CSV = table(TIMES, POSITIONS, WXYZ, header="time,x,y,z,qw,qx,qy,qz", delimiter=",")
EUROC_HEADER = "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"


@pytest.mark.parametrize(
    "text",
    [
        TUM,
        TUM.partition("\n")[2],
        "\ufeff" + TUM.replace("\n", "\r\n"),
        TUM.replace("\n", "\n\n  ").replace(" ", " \t"),
        TUM + "2.0 6.0 3.",
        TUM + TUM,
        CSV,
        CSV.replace(",", ";").replace(".", ","),
        "sep=;\nFlight 3 over the quarry\n\n" + CSV.replace(",", ";"),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CSV.splitlines()),
        CSV.replace("\n", ",,\n") + ",,,,,,,,,\n",
        CSV.replace("\n", ',"wind,\nthen rain"\n').replace('"wind,\nthen rain"', "note", 1),
        CSV.replace("qz\n", "qz\ns,m,m,m,-,-,-,-\n"),
        table(TIMES * 1000, POSITIONS * 100, XYZW, header="Time (ms),X [cm],Y [cm],Z [cm],QX,QY,QZ,QW", delimiter=","),
        table(TIMES, POSITIONS, -1.01 * XYZW),
        CSV + "2,6,3.5,2.5,1,0,0,",
        CSV + "2,6,3.5,2.5,1,0,0,-",
        table(TIMES, POSITIONS * 100, XYZW, header="t,x,y,z,qx,qy,qz,qw\ns,cm,cm,cm", delimiter=","),
        CSV.replace("qz\n", "qz\n-1,waiting for GPS\n"),
        TUM.replace("qw\n", "qw\n# units: metres\n"),
    ],
    ids=range(20),
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert_is_the_flight(parse(text))


@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e9])
def test_unix_times_give_away_their_unit(per_second):
    assert_is_the_flight(parse(table((TIMES + 1.7e9) * per_second, POSITIONS, XYZW)), TIMES + 1.7e9)


def test_euroc_has_nanoseconds_and_w_first():
    log = parse(table(TIMES * 1e9, POSITIONS, WXYZ, TIMES, header=EUROC_HEADER + ", v_RS_R_x [m s^-1]", delimiter=","))
    assert log.format == "euroc"
    assert_is_the_flight(log)


@pytest.mark.parametrize(
    ("text", "setting", "value"),
    [
        (table(TIMES * 1000, POSITIONS, XYZW), "time_unit", "ms"),
        (table(TIMES, POSITIONS, WXYZ, header="t x y z q0 q1 q2 q3"), "quaternion_order", "wxyz"),
        (table(TIMES, POSITIONS, ROTATIONS.as_euler("ZYX", True), header="t x y z yaw pitch roll"), "axes", "enu"),
        (
            table(XYZW, POSITIONS, TIMES, header="a b c d e f g h"),
            "columns",
            {"time": "h", "x": 5, "y": "6", "z": "G", "qx": 1, "qy": 2, "qz": 3, "qw": 4},
        ),
    ],
    ids=range(4),
)
def test_an_ambiguous_log_is_refused_with_the_setting_that_reads_it(text, setting, value):
    with pytest.raises(InputError, match=f"`{setting}`"):
        parse(text)
    assert_is_the_flight(parse(text, angle_unit="degrees", **{setting: value}))


def test_small_angles_need_their_unit():
    text = table(TIMES, POSITIONS, ROTATIONS.as_euler("ZYX"), header="t x y z yaw pitch roll")
    with pytest.raises(InputError, match="`angle_unit`"):
        parse(text, axes="enu")
    assert_is_the_flight(parse(text, axes="ENU", angle_unit="radians"))


def test_each_angle_has_its_own_unit():
    angles = ROTATIONS.as_euler("ZYX") * [180 / np.pi, 1, 1]
    assert_is_the_flight(
        parse(table(TIMES, POSITIONS, angles, header="t x y z yaw_deg pitch_rad roll_rad"), axes="enu")
    )


def test_degrees_and_accelerations_are_not_taken_for_metres():
    both = "t,lat,lon,alt,x,y,z\n0,47,8,0,0,0,9.8\n1,47,8,100,0,0,9.8\n"
    with pytest.raises(InputError, match=r"both x, y, z and latitude.*latitude: 2"):
        parse(both)
    assert parse(both, columns={"latitude": 2}, scale=0.3048).trajectory.positions[1, 2] == pytest.approx(30.48)
    stated = parse(both.replace("alt", "alt (m)"), columns={"latitude": 2}, scale=0.01)
    assert stated.trajectory.positions[1, 2] == pytest.approx(100)
    mapped = "X,Y,Z,time\n8.5,47.001,400,0\n8.5,47.002,400,1\n"
    with pytest.raises(InputError, match="could be latitude and longitude"):
        parse(mapped, axes="ned")
    assert parse(mapped.replace("X,", "x_m,")).trajectory.positions[1, 1] == 47.002


def test_the_quaternion_order_can_be_set_but_not_against_the_header():
    assert_is_the_flight(parse(table(TIMES, POSITIONS, WXYZ), quaternion_order="wxyz"))
    with pytest.raises(InputError, match="named xyzw, but is set to wxyz"):
        parse(TUM, quaternion_order="wxyz")
    with pytest.raises(InputError, match="`quaternion_order`"):
        parse(table((TIMES + 1.4e9) * 1e9, POSITIONS, WXYZ, delimiter=","))


@pytest.mark.parametrize(
    ("axes", "forward_right_up", "turn_right_and_look_up", "start"),
    [
        ("enu", [1, -2, 3], [-90, -30, 0], EAST),
        ("ned", [1, 2, -3], [90, 30, 0], NORTH),
        ("opencv", [2, -3, 1], [90, 30, 0], EAST),
        ("opengl", [2, 3, -1], [-90, 30, 0], EAST),
        ("unity", [2, 3, 1], [90, -30, 0], EAST),
        ("unreal", [100, 200, 300], [90, 30, 0], EAST),
    ],
)
def test_axis_presets(axes, forward_right_up, turn_right_and_look_up, start):
    text = table(
        [0, 1], [[0, 0, 0], forward_right_up], [[0, 0, 0], turn_right_and_look_up], header="t x y z yaw pitch roll"
    )
    flight = parse(text, axes=axes).trajectory
    right = np.cross(start, UP)
    np.testing.assert_allclose(flight.positions[1], start + 2 * right + 3 * UP)
    np.testing.assert_allclose(flight.rotations[0].apply([[1, 0, 0], [0, 0, 1]]), [start, UP], atol=1e-12)
    np.testing.assert_allclose(flight.rotations[1].apply([1, 0, 0]), right * np.sqrt(0.75) + UP / 2, atol=1e-12)


@pytest.mark.parametrize(("axes", "roll"), [("enu", 90), ("ned", 90), ("opencv", 90), ("unity", -90), ("unreal", 90)])
def test_rolling_right_lifts_the_left_side(axes, roll):
    flight = parse(f"t x y z yaw pitch roll\n0 0 0 0 0 0 {roll}\n", axes=axes).trajectory
    np.testing.assert_allclose(flight.rotations[0].apply([0, 1, 0]), UP, atol=1e-12)


def opencv_matrices():
    ours_to_opencv = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
    matrices = np.tile(np.eye(4), (len(TIMES), 1, 1))
    matrices[:, :3, :3] = ours_to_opencv @ ROTATIONS.as_matrix() @ ours_to_opencv.T
    matrices[:, :3, 3] = POSITIONS @ ours_to_opencv.T
    return matrices


def test_kitti_is_camera_to_world_and_json_the_inverse():
    matrices, frames = opencv_matrices(), np.arange(len(TIMES))
    kitti = parse(table(matrices[:, :3].reshape(-1, 12)))
    assert (kitti.format, kitti.clock) == ("kitti", "frames")
    assert_is_the_flight(kitti, frames)
    assert_is_the_flight(parse(json.dumps(np.linalg.inv(matrices).tolist())), frames)
    assert_is_the_flight(parse(json.dumps(matrices.tolist()), direction="camera_to_world"), frames)


def test_repeated_and_unordered_times_are_put_right():
    rows = np.random.default_rng(0).permutation([*range(len(TIMES)), 3, 3, 7])
    log = parse(table(TIMES[rows], POSITIONS[rows], XYZW[rows]))
    assert_is_the_flight(log)
    assert "repeated times dropped: 3; sorted by time" in log.conventions


def test_two_flights_on_one_clock_are_not_shuffled_together():
    with pytest.raises(InputError, match=r"line 21 goes 1\.9 s back in time"):
        parse(table(TIMES, POSITIONS, XYZW) + table(TIMES, POSITIONS[::-1] + 5, XYZW))


def test_utm_keeps_its_millimetres_and_drops_rows_before_the_lock():
    places = POSITIONS + np.array([500_000.001, 5_400_000.002, 300])
    text = table([-2, -1], np.zeros((2, 3)), header="time easting northing alt") + table(TIMES, places)
    np.testing.assert_allclose(parse(text).trajectory.positions, places, rtol=0, atol=1e-9)


def test_geodetic_rows_become_metres_from_the_first_fix_across_midnight_and_the_date_line():
    text = """Time,Latitude,Longitude,Altitude (ft)
        23:59:57,0,0,0
        23:59:58,nan,nan,nan
        23:59:59,0.0010,179.9995,100
        00:00:00,0.0020,-179.9995,200"""
    log = parse(text)
    np.testing.assert_allclose(np.diff(log.trajectory.times), 1)
    np.testing.assert_allclose(log.trajectory.positions, [[0, 0, 0], [111.32, 110.57, 30.48]], atol=0.01)
    assert log.trajectory.rotations is None


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n0,0,0\n1,0,0\n1,2,.5",
        "0 0 0\n1 0 0\n1 2 0.5\n",
        "0, 0, 0\n1, 0, 0\n1, 2, 0.5\n",
        ",x,y,z,note\n0,0,0,0,start\n1,1,0,0,\n2,1,2,0.5,gate\n",
        "t,x,y,z\n0,0,0,0\n5,1,0,0\n10,1,2,0.5\n",
        "# to the gate\n0 0 0 0 0 0 0 1\n30  1 0 0  0 0 0 1  # turn here\n60 1 2 0.5 0 0 0.7 0.7",
    ],
)
def test_typed_paths(text):
    np.testing.assert_array_equal(parse(text, "path").trajectory.positions, [[0, 0, 0], [1, 0, 0], [1, 2, 0.5]])


def subtitles(*bodies):
    return "".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{body}\n\n" for n, body in enumerate(bodies))


def test_an_unknown_gps_pair_needs_its_order():
    text = subtitles("GPS(0.0000,0.0000,0)", "GPS(10.0000,20.0000,14)", "GPS(10.0010,20.0000,15)")
    with pytest.raises(InputError, match="`gps_order`"):
        parse(text)
    np.testing.assert_allclose(parse(text, gps_order="lat_lon").trajectory.positions[1], [0, 110.6, 0], atol=0.1)
    np.testing.assert_allclose(parse(text, gps_order="lon_lat").trajectory.positions[1], [104.6, 0, 0], atol=0.1)


def test_a_flight_record_falls_back_to_the_apps_clock_where_the_motors_restart():
    header = "CUSTOM.updateTime,OSD.flyTime [s],OSD.latitude,OSD.longitude,OSD.height [m],OSD.pitch,OSD.roll,OSD.yaw\n"
    rows = [f"2024/03/05 10:00:0{n}.5,{flown},55.5,10.7,{n},0,0,90\n" for n, flown in enumerate([7, 8, 0, 1])]
    flight = parse(header + "".join(rows)).trajectory
    np.testing.assert_allclose(flight.positions[:, 2], flight.times - flight.times[0], atol=1e-6)
    np.testing.assert_allclose(flight.rotations.apply([1, 0, 0]), [EAST] * 4, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x,y,z\n", "no rows of numbers"),
        ("x,y,z\n(0.5),0,0\n1,0,0\n", r"line 2 has '\(0.5\)' in column 'x'"),
        ("x,y,z\n#DIV/0!,0,0\n1,0,0\n", "line 2 has '#DIV/0!'"),
        ("x,y,z\n0 0 0\n2,0,0\n2,1,0\n", "line 2 has 1 values instead of 3"),
        ("t,x,y,z\n0;0;0;0\n1,2,0,0\n2,2,1,0\n", "line 2 has 1 values"),
        ("x,y,z\n0,0,0\n1,,0\n", "line 3 has no number in column 'y'"),
        ('x,y,z\n"1,200.5",0,0\n1.5,0,0\n', "thousands separators"),
        ("x,y,z\n0,0,0\n1e300,0,0\n", "line 3 has a position beyond"),
        ("clock,x,y,z\n0,0,0,0\n", "no column known as a time"),
        ("47.1000 8.5000 400\n47.1001 8.5002 401\n", "could be latitude and longitude"),
        ("0 1 2 3\n1 2 3 4\n", "4 values and no header"),
        ("0 0 0 0 0 0 0 1\n1 1 0 0 0 0 1\n", "line 2 has 7 values instead of 8"),
        ("0 0 0 0 0 0 0 0\n", "zero quaternion"),
        ("0 0 0 0 0 0 90 1\n", "quaternion of length 90"),
        ("t,x,y,z\n1.7e9,0,0,0\n1.7e9,1,0,0\n", "the same time"),
        ("t,x,y,z\n45356.42442,0,0,0\n45356.42443,1,0,0\n", "spreadsheet's days"),
        ("time,lat,lon\n05/03/2024 10:11:10,47,8\n", "no clear time"),
        ("t,lat,lon\n0,149,-20\n", "latitude beyond"),
        ("t,lat,lon\n0,0,0\n1,0,0\n", "GPS never locked"),
        ("1 2 3 4 5 6 7 8 9 10 11 12\n", "does not hold a rotation matrix"),
        ('{"frames": []}', "not a list of camera matrices"),
        ('<gpx><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>', "no times"),
        ("<gpx><trk>", "not valid GPX"),
        ("ULog\x01\x12\x35", "not a readable ULog"),
        ("x\0,\0y\0", "UTF-16"),
        pytest.param("1 " * 40_000, "over the limit", id="long line"),
        pytest.param("0 0 0\n" * 3_000_001, "3,000,001 lines", id="many lines"),
    ],
)
def test_bad_logs_are_refused_with_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "log.tum").open("wb") as file:
        file.truncate(LARGEST_LOG + 1)
    with pytest.raises(InputError, match="over the limit of 320 MiB"):
        read_pose_log(str(tmp_path / "log.tum"))


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([TUM[:400], CSV[:400], "[[[1,0,0,0],[0,1,0,0],[0,0,1,0]]]", subtitles("GPS(149.1,20.2,9)") * 2]),
    st.integers(0, 400),
    st.integers(0, 20),
    st.text('0123456789.,;:-e "#\n\t[]naxyz', max_size=8),
)
def test_a_damaged_log_gives_sound_poses_or_a_message(text, at, length, junk):
    try:
        flight = parse(text[:at] + junk + text[at + length :]).trajectory
    except InputError:
        return
    assert np.isfinite(flight.positions).all()
    assert (np.diff(flight.times) > 0).all()
