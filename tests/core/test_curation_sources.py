import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from panoworld import InputError
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.report import render_report
from panoworld.curation.scan import scan_segment
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import find_sources
from panoworld.media.footage import probe_footage
from tests.flights import encode, only_source

TUM = "0 0 0 0 0 0 0 1\n1 1 0 0 0 0 0 1\n"
DEFAULTS = CurationSettings()


def listing(folder, files, settings=DEFAULTS):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    sources, unpaired = find_sources(str(folder), settings, skip=str(folder / "dataset"))
    return {source.video.name: source for source in sources}, unpaired


def test_videos_pair_with_the_logs_beside_them(tmp_path):
    files = [
        "DJI_1.MP4",
        "dji_1.Tum",
        "._DJI_1.MP4",
        "a.b.mov",
        "a.tum",
        "sub/a.b.tum",
        "dataset/clips/c.mp4",
        "x.insv",
    ]
    sources, unpaired = listing(tmp_path, dict.fromkeys(files, TUM))
    paired = {name: [log.name for log in source.logs] for name, source in sources.items()}
    assert paired == {"DJI_1.MP4": ["dji_1.Tum"], "a.b.mov": [], "x.insv": []}
    assert unpaired == [f"{tmp_path}/a.tum", f"{tmp_path}/sub/a.b.tum"]
    assert "unstitched" in sources["x.insv"].problem.cause


@pytest.mark.parametrize("source", ["", "day", "day/a.mp4"])
def test_a_flight_file_holds_whichever_folder_below_it_is_the_source(tmp_path, source):
    files = {"flight.yaml": "log: {axes: ned}\nsplit: test", "day/flight.yaml": "log:\n  # scale: 2", "day/a.mp4": ""}
    listing(tmp_path, files)
    (found,), _ = find_sources(str(tmp_path / source), DEFAULTS, skip=str(tmp_path / "dataset"))
    assert (found.flight.log.axes, found.flight.split) == ("ned", "test")
    (alone,), _ = find_sources(str(tmp_path / source), DEFAULTS, str(tmp_path / "dataset"), inherits=False)
    assert (alone.flight.split is None) == bool(source)


def test_the_source_may_lie_inside_the_dataset_but_not_be_it(tmp_path):
    listing(tmp_path, {"footage/a.mp4": ""})
    assert len(find_sources(f"{tmp_path}/footage", DEFAULTS, skip=str(tmp_path))[0]) == 1
    with pytest.raises(InputError, match="folder of its own"):
        find_sources(str(tmp_path), DEFAULTS, skip=str(tmp_path))


@pytest.mark.parametrize(
    "spoil", [lambda data, at: data[:at], lambda data, at: data[:at] + bytes(999) + data[at + 999 :]]
)
def test_what_comes_before_damage_is_kept_and_the_damage_is_reported(tmp_path, spoil):
    noise = np.random.default_rng(0).integers(0, 255, (40, 32, 64, 3), np.uint8)
    path = tmp_path / "a.mp4"
    encode(path, noise, np.arange(40) / 30, options={"bf": "0", "movflags": "faststart"})
    data = path.read_bytes()
    path.write_bytes(spoil(data, len(data) * 3 // 4))
    footage = probe_footage(str(path), "equirectangular")
    scan, problem = scan_segment(only_source(tmp_path, DEFAULTS), footage, 0, 32, str(tmp_path / "scratch"))
    assert 25 <= len(scan) <= 31
    assert "damaged" in problem.cause
    assert problem.start == scan.times[-1]


def test_two_readable_logs_are_refused_until_one_is_named(tmp_path):
    files = {"a.mp4": "", "a.tum": TUM, "a.txt": TUM, "a.json": '{"title": "not a log"}'}
    with pytest.raises(InputError, match=r"several logs: a.tum and a.txt.*log_suffix"):
        listing(tmp_path, files)[0]["a.mp4"].read_log()
    assert listing(tmp_path, {"flight.yaml": "log_suffix: .TXT"})[0]["a.mp4"].read_log()[0].endswith("a.txt")
    assert listing(tmp_path, {"flight.yaml": "log_suffix: none"})[0]["a.mp4"].read_log() is None
    assert ".gpx" in listing(tmp_path, {"flight.yaml": "log_suffix: gpx"})[0]["a.mp4"].problem.cause


def test_inner_flight_files_override_outer_ones_and_given_settings_override_both(tmp_path):
    files = {"flight.yaml": "offset: 1\nmount: {yaw: 90}", "in/flight.yaml": "mount: {pitch: 5}", "in/a.mp4": ""}
    flight = listing(tmp_path, files)[0]["in/a.mp4"].flight
    assert (flight.offset, flight.mount.yaw, flight.mount.pitch) == (1, 90, 5)
    flight = listing(tmp_path, {}, CurationSettings(mount={"yaw": 0}))[0]["in/a.mp4"].flight
    assert (flight.offset, flight.mount.yaw, flight.mount.pitch) == (1, 0, 5)


def test_a_flight_file_as_people_type_it(tmp_path):
    flight = listing(tmp_path, {"flight.yaml": "layout: EAC\nsplit: Test\nmount:\ncaption:", "a.mp4": ""})[0][
        "a.mp4"
    ].flight
    assert (flight.layout, flight.split, flight.mount.yaw, flight.caption) == ("eac", "test", 0, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("ofset: 1", "did you mean 'offset'"), ("mask: absent.png", "does not exist"), ("mask: [[1, 0, 0, 1]]", "left <")],
)
def test_a_wrong_flight_file_rejects_only_what_is_under_it(tmp_path, text, cause):
    sources, _ = listing(tmp_path, {"bad/flight.yaml": text, "bad/a.mp4": "", "b.mp4": ""})
    assert cause in sources["bad/a.mp4"].problem.cause
    assert sources["b.mp4"].problem is None


def test_a_key_follows_only_what_shapes_the_clips(tmp_path):
    def key(files, **settings):
        chosen = CurationSettings(**settings)
        return listing(tmp_path, files, chosen)[0]["a.mp4"].key(chosen)

    first = key({"a.mp4": "", "a.tum": TUM})
    assert first == key({}, test_fraction=0.5, captioner={"model": "any"}, filters={"scheme": "dual"})
    assert first == key({"flight.yaml": "caption: A field"})
    assert len({first, key({}, step=0.1), key({"a.tum": TUM * 2}), key({"flight.yaml": "offset: 2"})}) == 4


def test_a_scan_of_a_video_ten_times_as_long_takes_the_same_memory(tmp_path):
    peaks, frame = [], np.full((64, 128, 3), 90, np.uint8)
    for frames in (5, 300, 3000):  # the first only loads the compiled code
        location = encode(tmp_path / "a.mp4", [frame] * frames, np.arange(frames) / 30, options={"g": "30"})
        source, footage = only_source(tmp_path, DEFAULTS), probe_footage(location, "auto")
        tracemalloc.start()
        scan_segment(source, footage, len(footage.segments) // 2, 64, str(tmp_path / "dataset"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(footage.segments) == 10
    assert peaks[2] < 1.1 * peaks[1] < 300 * frame.nbytes / 2


def test_names_stay_text_in_the_report():
    name = "<script>alert(1)</script>.mp4"
    page = render_report({name: SourceRecord(problems=[Problem(subject=name, cause=name, fix=name)])}, [name], DEFAULTS)
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_captions_lose_their_sentences_about_motion():
    from panoworld.curation.vision_language import without_motion

    text = "A panorama of a square. The camera glides on.\nPeople are walking. Low sun. Low sun. The sky is"
    assert without_motion(text) == "A panorama of a square. Low sun."


def test_the_settings_load_without_the_heavy_libraries():
    code = "import sys, panoworld.curation.settings; print(*{'cv2', 'av', 'torch', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
