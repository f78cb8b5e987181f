import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from panoworld import storage
from panoworld.curation.settings import CurationSettings
from panoworld.geometry.poses import Trajectory, arc_length
from panoworld.geometry.sphere import resize_panorama, rotate_panorama
from panoworld.media.video import read_clip, write_video
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld_actors.curation import curate
from panoworld_actors.datasets import clip_media
from panoworld_actors.simulate import simulate_raw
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
