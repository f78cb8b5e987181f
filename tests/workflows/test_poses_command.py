"""`panoworld poses`, and the flight files that it follows."""

import pytest

from panoworld import storage
from panoworld.errors import InputError
from panoworld.media.flight_files import declared_log_settings
from tests.support import panoworld, panoworld_json

LOG = "0 0 0 0 0 0 0 1\n0.5 1 2 3 0 0 0 1\n"


def test_its_output_is_a_tum_file_that_reads_back_the_same(tmp_path):
    (tmp_path / "log.txt").write_text(LOG)
    first = panoworld("poses", tmp_path / "log.txt", "--set", "axes=ned")
    assert "NED axes" in first.stderr
    assert first.stdout.splitlines()[1].startswith("0.500000 2.000000 1.000000 -3.000000 ")
    (tmp_path / "again.tum").write_text(first.stdout)
    assert panoworld("poses", tmp_path / "again.tum").stdout == first.stdout


def test_set_overrides_the_flight_file_which_overrides_those_above_it(tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "flight.yaml").write_text("log: {axes: ned, scale: 7, time_unit: us}\n")
    (tmp_path / "day" / "Flight.yml").write_text("layout: eac\nlog: {scale: 2}\n")
    (tmp_path / "day" / "log.txt").write_text(LOG)
    result = panoworld_json("poses", "log.txt", "--set", "log.time_unit=ms", cwd=tmp_path / "day")
    assert (result["format"], result["count"], result["attitude"]) == ("tum", 2, True)
    assert result["poses"][1][:4] == [0.0005, 4, 2, -6]


def test_a_bad_log_ends_in_one_message(tmp_path):
    (tmp_path / "log.csv").write_text("t,x,y,z,yaw\n0,0,0,0,90\n")
    finished = panoworld("poses", tmp_path / "log.csv")
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr.count("\n") == 1
    assert "log.csv: has angles" in finished.stderr


def test_a_misspelt_setting_names_its_flight_file(tmp_path):
    (tmp_path / "flight.yaml").write_text("log: {axis: ned}\n")
    with pytest.raises(InputError, match=r"flight\.yaml.*did you mean 'axes'"):
        declared_log_settings(str(tmp_path / "log.txt"))


@pytest.mark.slow
def test_flight_files_on_s3(s3):
    storage.write_bytes(f"{s3}/flight.yaml", b"log: {axes: unity}\n")
    storage.write_bytes(f"{s3}/day/log.txt", LOG.encode())
    assert panoworld_json("poses", f"{s3}/day/log.txt")["poses"][1][1:4] == [3, -1, 2]
