"""Versions from sources whose records exist already, so that nothing is decoded unless a test says so."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from panoworld import InputError, storage
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import find_sources
from panoworld.media.footage import probe_footage, read_panoramas
from panoworld.simulation.raw_flights import write_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld_actors import curation
from panoworld_actors.curation import curate
from panoworld_actors.datasets import clip_media
from panoworld_workflows.refresh_benchmark import plant_sources
from tests.support import panoworld_json

SETTINGS = CurationSettings(height=32, frames=9, step=0.2, test_fraction=0.3)
FLIGHT = RawFlightSettings(height=64, seconds=2, speed=2)


@pytest.fixture
def places(tmp_path):
    footage, dataset = str(tmp_path / "footage"), str(tmp_path / "dataset")
    plant_sources(footage, dataset, SETTINGS, 12, 3)
    return footage, dataset


def test_no_change_opens_no_record_and_makes_no_version(places):
    first = curate(*places, SETTINGS)
    storage.delete_folder(f"{places[1]}/sources")
    Path(places[0], "notes.md").write_text("not footage")

    again = curate(*places, SETTINGS)

    assert (again.version, again.counts) == (first.version, {"processed": 0, "reused": 12, "rejected": 0})


def test_a_version_that_is_carried_over_equals_one_built_from_records(places, monkeypatch):
    footage, dataset = places
    Path(footage, "camera.insv").write_text("")
    first = curate(*places, SETTINGS).version
    Path(footage, "day-000/flight-000003.mp4").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(curation, "_SOURCES_ON_THE_PAGE", 2)
        patch.setattr(curation, "_SOURCES_IN_MEMORY", 1)
        carried = curate(*places, SETTINGS)
    storage.delete_folder(carried.version.location)
    rebuilt = curate(*places, SETTINGS).version

    assert carried.version.clips() == [clip for clip in first.clips() if "flight-000003" not in clip.source]
    assert {clip.split for clip in carried.version.clips()} == {"train", "test"}
    assert carried.counts == {"processed": 0, "reused": 11, "rejected": 1}
    assert carried.version.manifest | {"report": None} == rebuilt.manifest | {"report": None}
    assert "10 more" in Path(dataset, carried.version.manifest["report"]).read_text()


def test_a_flight_keeps_its_split_while_it_is_rejected(places):
    first = curate(*places, SETTINGS).version
    sources, _ = find_sources(places[0], SETTINGS, skip=places[1])
    record = SourceRecord(problems=[Problem.of(InputError(sources[0].video.location, "is damaged", "Copy it again"))])
    Path(sources[0].video.location).touch()
    stamp = find_sources(places[0], SETTINGS, skip=places[1])[0][0].stamp(SETTINGS)
    storage.write_bytes(curation.record_location(places[1], stamp), record.model_dump_json().encode())

    second = curate(*places, SETTINGS)

    assert second.counts["rejected"] == 1
    before, after = (version.manifest["sources"][sources[0].video.name] for version in (first, second.version))
    assert after["split"] == before["split"]


def test_a_new_declaration_reaches_clips_that_are_not_cut_again(places):
    curate(*places, SETTINGS)
    Path(places[0], "flight.yaml").write_text("caption: A field\nsplit: train")

    assert {(clip.caption, clip.split) for clip in curate(*places, SETTINGS).version.clips()} == {("A field", "train")}


@pytest.mark.slow
def test_an_upload_is_taken_again_as_it_grows_and_when_its_log_arrives(ray_cluster, tmp_path):
    video = Path(write_raw_flight(str(tmp_path / "made"), FLIGHT, 0))
    footage, whole = tmp_path / "footage", video.read_bytes()
    write_raw_flight(str(footage), FLIGHT, 1)

    def refresh():
        curated = curate(str(footage), str(tmp_path / "dataset"), SETTINGS)
        posed = {clip.positions is not None for clip in curated.version.clips() if "late" in clip.source}
        return curated.version.number, *curated.counts.values(), posed

    (footage / "late.mp4").write_bytes(whole[: len(whole) // 20])
    assert refresh() == (1, 1, 0, 1, set())
    shared = {path: path.stat().st_mtime_ns for path in (tmp_path / "dataset/clips").iterdir()}
    (footage / "late.mp4").write_bytes(whole)
    assert refresh() == (2, 1, 1, 0, {False})
    (footage / "late.tum").write_bytes(video.with_suffix(".tum").read_bytes())
    assert refresh() == (3, 1, 1, 0, {True})
    assert refresh() == (3, 0, 2, 0, {True})
    assert all(path.stat().st_mtime_ns == written for path, written in shared.items())


def test_storage_that_fails_in_the_middle_of_a_video_is_not_taken_for_damage(tmp_path, monkeypatch):
    video = write_raw_flight(str(tmp_path), FLIGHT, 0)
    reads, allowed = [], None

    class Failing(io.FileIO):
        def read(self, size=-1):
            reads.append(size)
            if allowed is not None and len(reads) > allowed:
                raise OSError("storage is away")
            return super().read(min(size, 2048))

    def read():
        reads.clear()
        return read_panoramas(video, 32, round(probe_footage(video, "auto").seconds * 29))

    monkeypatch.setattr(storage, "open_file", Failing)
    read()
    for allowed in range(0, len(reads) - 2, len(reads) // 8):  # noqa: B007
        with pytest.raises(OSError, match="storage is away"):
            read()


@pytest.mark.slow
def test_a_listing_goes_past_s3s_page_of_1000(s3):
    names = [f"{number:04d}.mp4" for number in range(1005)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: storage.write_bytes(f"{s3}/{name}", b""), names))

    assert [item.name for item in storage.list_objects(s3)] == names


def test_cleaning_a_dataset_keeps_what_its_versions_need(places, tmp_path):
    footage, dataset = places
    first = curate(*places, SETTINGS).version
    for clip in first.clips():
        storage.write_bytes(clip_media(dataset, clip.id), b"video")
    Path(footage, "day-000/flight-000003.mp4").unlink()
    second = curate(*places, SETTINGS).version
    left_by_a_crash = [f"clips/{'a' * 20}.mp4", f"clips/.{'b' * 32}.partial", f"scratch/{'c' * 32}/0/0.jpegs"]
    for name in (*left_by_a_crash, "clips/mine.mp4"):
        storage.write_bytes(f"{dataset}/{name}", b"12345")

    def clean(*options):
        return panoworld_json("clean", dataset, "--workspace", tmp_path / "workspace", *options)

    assert clean("--dry-run") == clean() | {"dry_run": True}
    assert len(list(Path(dataset, "clips").iterdir())) == 37
    assert not storage.list_objects(f"{dataset}/scratch")
    assert clean("--keep", 1)["versions"] == [first.location]
    assert {path.stem for path in Path(dataset, "clips").iterdir()} == {"mine", *second.column("id")}
    assert len(storage.list_objects(f"{dataset}/sources")) == 11
    assert curate(*places, SETTINGS).version == second


@pytest.mark.slow
def test_the_benchmark_times_real_refreshes_at_two_sizes():
    report = panoworld_json("bench", "refresh", "--set", "sources=20", "--set", "clips_per_source=2")

    assert [(row["name"], row["clips"]) for row in report["results"]] == [("2 sources", 4), ("20 sources", 40)]
    assert all(row["speedup"] == row["baseline_seconds"] / row["seconds"] for row in report["results"])
