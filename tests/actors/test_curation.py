import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from panoworld import InputError, storage
from panoworld.curation.settings import CurationSettings
from panoworld.geometry.poses import Trajectory, about_up, arc_length
from panoworld.geometry.sphere import resize_panorama, rotate_panorama
from panoworld.media.footage import probe_footage
from panoworld.media.video import read_clip, write_video
from panoworld.simulation.raw_flights import simulate_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld.simulation.renderer import render
from panoworld_actors.curation import curate
from panoworld_actors.datasets import clip_media
from panoworld_actors.simulate import simulate_raw
from tests.flights import encode, logged
from tests.support import SHARED_DATA, needs_shared_data, psnr

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_cluster")]

SMALL = CurationSettings(height=32, frames=9, long_frames=17, step=0.2)
RAW = RawFlightSettings(flights=2, height=64, seconds=3, speed=2)


def test_flights_in_s3_are_curated_once_and_then_reused(s3):
    first_video, _ = simulate_raw(f"{s3}/raw", RAW)
    first = curate(f"{s3}/raw", f"{s3}/dataset", SMALL)
    assert first.counts == {"processed": 2, "reused": 0, "rejected": 0}
    assert {clip.frames for clip in first.version.clips()} == {9, 17}
    for clip in first.version.clips():
        assert read_clip(clip_media(first.version.root, clip.id)).shape == (clip.frames, 32, 64, 3)
        assert np.diff(arc_length(clip.local_positions())) == pytest.approx(0.2, rel=0.02)

    again = curate(f"{s3}/raw", f"{s3}/dataset", SMALL)
    assert (again.counts["reused"], again.version.number) == (2, 1)

    storage.copy(first_video, f"{s3}/raw/no log.MP4")
    storage.write_bytes(f"{s3}/raw/broken.mp4", b"not a video")
    grown = curate(f"{s3}/raw", f"{s3}/dataset", SMALL)
    assert grown.summary()["sources"] == {"processed": 1, "reused": 2, "rejected": 1}
    assert {clip.positions is None for clip in grown.version.clips() if "no log" in clip.source} == {True}
    assert not storage.list_objects(f"{s3}/dataset/scratch")


def test_clip_ids_follow_content_and_not_place_or_time(tmp_path):
    def clips(name):
        (video,) = simulate_raw(str(tmp_path / name), RAW.model_copy(update={"flights": 1}))
        if name == "edited":  # the same size, and other poses
            log = Path(video).with_suffix(".tum")
            text = log.read_text()
            log.write_text(f"{text[:-2]}{(int(text[-2]) + 1) % 10}\n")
        version = curate(str(tmp_path / name), str(tmp_path / f"{name} dataset"), SMALL).version
        return [(clip.id, clip.split) for clip in version.clips()]

    here = clips("here")
    assert here == clips("there")
    assert not set(here) & set(clips("edited"))


@needs_shared_data
def test_the_chart_keeps_front_and_right_where_they_belong(tmp_path):
    chart = resize_panorama(np.asarray(Image.open(SHARED_DATA / "pano/labelled_faces.jpg").convert("RGB")), 128)
    times = np.arange(30) / 16
    angles = np.outer(times, [40, 0, 0]) + np.column_stack([0 * times, 10 * np.sin(3 * times), 15 * np.sin(2 * times)])
    turns = Rotation.from_euler("ZYX", angles, degrees=True)
    write_video(str(tmp_path / "raw/chart.mp4"), (rotate_panorama(chart, turn) for turn in turns))
    (tmp_path / "raw/chart.tum").write_text(Trajectory(times, np.outer(times, [2, 0, 0]), turns).to_tum())

    settings = CurationSettings(height=64, frames=17, step=0.2, filters={"scheme": "none"})
    version = curate(str(tmp_path / "raw"), str(tmp_path / "dataset"), settings).version
    (clip,) = version.clips()
    assert clip.local_positions()[-1] == pytest.approx([3.2, 0, 0], abs=0.01)
    luma = [0.2126, 0.7152, 0.0722]  # video keeps colour at half size, which blurs this chart's
    expected = resize_panorama(chart, 64) @ luma
    front, right = np.s_[24:40, 48:80], np.s_[24:40, 80:112]
    for frame in read_clip(clip_media(version.root, clip.id)) @ luma:
        for label in (front, right):
            assert psnr(frame[label], expected[label]) > 28
            assert psnr(frame[label], expected[label]) > psnr(frame[label], expected[label][:, ::-1]) + 5


@needs_shared_data
def test_the_rendered_street_gives_posed_clips_at_its_own_step(tmp_path):
    shutil.copy(SHARED_DATA / "video/evoworld_case000_unity.mp4", tmp_path)
    shutil.copy(SHARED_DATA / "poses/evoworld_case000_unity.txt", tmp_path)
    settings = CurationSettings(height=64, frames=17, long_frames=33, step=0.45)
    clips = curate(str(tmp_path), str(tmp_path / "dataset"), settings).version.clips()
    assert {clip.frames for clip in clips} == {17, 33}
    assert len(clips) >= 8
    assert all(clip.local_positions()[1, 0] > 0.15 for clip in clips), "its camera looks where it goes"


def test_one_long_video_is_scanned_in_segments_and_its_clips_span_them(tmp_path):
    flight = simulate_raw_flight(RawFlightSettings(seconds=20), 0)
    encode(tmp_path / "flight.mp4", list(flight.frames(64, samples=1)), flight.frame_times, options={"g": "30"})
    (tmp_path / "flight.tum").write_text(logged(flight.truth, lead=2).to_tum())
    assert len(probe_footage(str(tmp_path / "flight.mp4"), "auto").segments) == 2
    clips = curate(str(tmp_path), str(tmp_path / "dataset"), CurationSettings(height=32)).version.clips()
    (across,) = [clip for clip in clips if clip.times[0] < 10 < clip.times[-1]]
    frames = read_clip(clip_media(str(tmp_path / "dataset"), across.id))
    for frame, position in zip(frames, across.positions, strict=True):
        assert psnr(frame, render(flight.scene, np.array(position), 32, about_up(across.heading), 4)) > 28


def test_flights_are_split_whole_and_keep_their_side(tmp_path):
    (video,) = simulate_raw(str(tmp_path / "made"), RawFlightSettings(flights=1, height=64, seconds=1))
    settings = CurationSettings(height=32, frames=9, test_fraction=0.99)

    def sides():
        clips = curate(str(tmp_path / "raw"), str(tmp_path / "dataset"), settings).version.clips()
        return {(clip.source.rpartition("raw/")[2], clip.split) for clip in clips}

    storage.copy(video, f"{tmp_path}/raw/a.mp4")
    assert sides() == {("a.mp4", "train")}, "the only flight is never held out"
    storage.copy(video, f"{tmp_path}/raw/b.mp4")
    storage.copy(video, f"{tmp_path}/raw/kept/c.mp4")
    (tmp_path / "raw/kept/flight.yaml").write_text("split: train")
    assert sides() == {("a.mp4", "train"), ("b.mp4", "test"), ("kept/c.mp4", "train")}


@needs_shared_data
def test_a_vision_language_model_captions_and_scores_clips(tmp_path):
    from huggingface_hub import try_to_load_from_cache

    weights = try_to_load_from_cache("HuggingFaceTB/SmolVLM-256M-Instruct", "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip("run `hf download HuggingFaceTB/SmolVLM-256M-Instruct` first")
    source, dataset = str(SHARED_DATA / "video/pansplat_campus_outdoor.mp4"), str(tmp_path)
    captioner = {"model": storage.parent(weights), "frames": 2, "scored_frames": 1, "max_tokens": 24}

    def run(min_quality):
        filters = {"scheme": "dual", "min_quality": min_quality}
        return curate(source, dataset, CurationSettings(height=128, captioner=captioner, filters=filters))

    (clip,) = run(0).version.clips()
    (stored,) = storage.list_objects(f"{dataset}/labels")
    label = json.loads(storage.read_bytes(stored.location))
    assert len(clip.caption.split()) > 3
    assert clip.caption == label["caption"]
    assert 0 < label["quality"] < 1
    with pytest.raises(InputError, match=f"scores {label['quality']:.2f} for quality"):
        run(1)
    assert storage.list_objects(f"{dataset}/labels") == [stored], "the model is not asked twice"
