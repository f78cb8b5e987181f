import json
from pathlib import Path

import numpy as np
import pytest

from panoworld.media.pose_logs import read_pose_log
from panoworld.media.video import read_clip
from panoworld.simulation.raw_flights import simulate_raw_flight, write_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from tests.support import panoworld, panoworld_json

pytestmark = pytest.mark.slow

RAW = RawFlightSettings(height=128, seconds=4)
SMALL = ["--set", "height=32", "--set", "frames=33"]


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    write_raw_flight(str(folder), RAW, 0)
    (folder / "cut short.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    return folder


def test_a_dry_run_lists_what_would_happen_and_writes_nothing(footage, tmp_path):
    listing = panoworld_json("curate", footage, tmp_path / "dataset", "--dry-run", *SMALL)
    good, bad = listing["videos"]
    assert (good["status"], Path(good["log"]).name) == ("new", "flight.tum")
    assert good["expected_clips"] == pytest.approx(RAW.seconds * RAW.speed / 0.05 / 33, abs=1)
    assert "ENU" in good["conventions"]
    assert (bad["status"], bad["expected_clips"]) == ("rejected", 0)
    assert not (tmp_path / "dataset").exists()


def test_curated_clips_are_exported_with_poses_in_the_logs_frame(footage, tmp_path):
    summary = panoworld_json("curate", footage, tmp_path / "dataset", *SMALL)
    assert summary["sources"] == {"processed": 1, "reused": 0, "rejected": 1}
    page = Path(summary["report"]).read_text()
    assert "cut short.mp4" in page
    assert (page.count("<img"), page.count("<svg")) == (4, 3)
    manifest = json.loads(Path(summary["dataset"], "manifest.json").read_text())
    (problem,) = json.loads((tmp_path / "dataset" / manifest["catalogue"]).read_text())
    assert "not a video" in problem["cause"]

    assert panoworld_json("export", tmp_path / "dataset", tmp_path / "out")["posed"] == summary["clips"] >= 2
    truth = simulate_raw_flight(RAW, 0).truth
    for video in (tmp_path / "out").glob("*.mp4"):
        poses = read_pose_log(str(video.with_suffix(".tum"))).trajectory
        assert read_clip(str(video)).shape == (len(poses), 32, 64, 3)
        assert np.abs(poses.positions - truth.at(poses.times).positions).max() < 0.02
        assert np.ptp(poses.rotations.as_quat(), axis=0).max() == 0


def test_a_run_in_which_nothing_is_usable_fails_with_the_causes(footage, tmp_path):
    finished = panoworld("curate", footage / "cut short.mp4", tmp_path / "dataset")
    assert finished.returncode == 1
    assert "cut short.mp4: is damaged" in finished.stderr
    assert "Traceback" not in finished.stderr
    assert not (tmp_path / "dataset" / "versions").exists()


def test_the_benchmark_runs_both_sides():
    sizes = ["source_height=64", "height=32", "seconds=3"]
    report = panoworld_json("bench", "curate", *(part for size in sizes for part in ("--set", size)))
    (result,) = report["results"]
    assert (result["name"], report["clips"]) == ("curate", 1)
    assert result["speedup"] == pytest.approx(result["fps"] / result["baseline_fps"])
