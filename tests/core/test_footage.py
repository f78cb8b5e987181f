import io
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace, ColorTrc
from scipy.spatial.transform import Rotation

from panoworld import InputError, storage
from panoworld.geometry.sphere import resize_panorama, rotate_panorama
from panoworld.media.footage import probe_footage, read_segment
from panoworld.media.warp import rotate_planes
from panoworld.simulation.raw_flights import simulate_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from tests.flights import encode
from tests.support import psnr

FRAMES = list(simulate_raw_flight(RawFlightSettings(seconds=0.4), 0).frames(128))
TIMES = np.arange(len(FRAMES)) / 30
BT709 = {"colorspace": Colorspace.ITU709, "color_range": ColorRange.MPEG}


def read_all(location, layout="auto", height=32):
    footage = probe_footage(location, layout)
    return [(time, planes) for segment in footage.segments for time, planes in read_segment(footage, segment, height)]


def assert_shows_the_flight(location, layout="auto"):
    times, frames = zip(*read_all(location, layout, 64), strict=True)
    assert times == pytest.approx(TIMES, abs=0.001)
    seen, expected = (
        np.array([planes.to_rgb() for planes in frames]),
        np.array([resize_panorama(f, 64) for f in FRAMES]),
    )
    assert psnr(seen, expected) > 33
    # Sky and ground each keep their colour, which a wrong matrix or range would shift.
    for rows in (np.s_[:16], np.s_[48:]):
        assert seen[:, rows].mean((0, 1, 2)) == pytest.approx(expected[:, rows].mean((0, 1, 2)), abs=1.5)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "colour"),
    [
        ("untagged.mp4", "libx264", "yuv420p", {}),
        ("bt709.mov", "libx264", "yuv420p", BT709),
        ("full range.mp4", "libx264", "yuv420p", BT709 | {"color_range": ColorRange.JPEG}),
        ("jpeg.mkv", "libx264", "yuvj420p", {"colorspace": Colorspace.ITU601, "color_range": ColorRange.JPEG}),
        ("ten bits.mp4", "libx265", "yuv420p10le", BT709),
        ("ten bits, full.mp4", "libx265", "yuv420p10le", BT709 | {"color_range": ColorRange.JPEG}),
        ("vp9.webm", "libvpx-vp9", "yuv420p", BT709),
        ("broadcast.ts", "libx264", "yuv420p", BT709),
    ],
)
def test_codecs_depths_and_ranges_give_the_same_picture(tmp_path, name, codec, pixel_format, colour):
    assert_shows_the_flight(encode(tmp_path / name, FRAMES, TIMES, codec, pixel_format, **colour))


def test_an_avi_keeps_the_frames_that_it_stores_out_of_order(tmp_path, monkeypatch):
    def written(name, turn=0):
        with av.open(str(tmp_path / name), "w") as container:
            stream = container.add_stream(
                "libx264", 30, {"crf": "10", "g": "6", "b_strategy": "0"}, width=256, height=128
            )
            if turn:
                stream.set_display_rotation(turn)
            for pixels in FRAMES:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode())
        return str(tmp_path / name)

    location = written("a.avi")
    with av.open(location) as container:
        stamps = [frame.pts for frame in container.decode(video=0)]
    assert stamps != sorted(stamps)
    assert_shows_the_flight(location)
    monkeypatch.setattr("panoworld.media.footage.SEGMENT_FRAMES", 3)
    assert len(probe_footage(location, "auto").segments) == 2
    assert [time for time, _ in read_all(location)] == pytest.approx([*TIMES[:7], *TIMES[6:]])
    with pytest.raises(InputError, match="turned by 180°"):
        probe_footage(written("inverted.mp4", 180), "auto")


@pytest.mark.parametrize("size", [(320, 180), (255, 129), (258, 130)])
def test_stretched_and_odd_sizes(tmp_path, size):
    stretched = [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in FRAMES]
    assert_shows_the_flight(encode(tmp_path / "odd.webm", stretched, TIMES, "libvpx-vp9", **BT709))


def test_a_stereo_pair_is_refused_by_name_until_it_is_declared(tmp_path):
    location = encode(tmp_path / "stereo.mp4", [np.vstack([frame, frame]) for frame in FRAMES], TIMES, **BT709)
    with pytest.raises(InputError, match="stereo"):
        probe_footage(location, "auto")
    assert_shows_the_flight(location, "stereo_top_bottom")


def test_an_audio_track_before_the_video_is_passed_over(tmp_path):
    with av.open(encode(tmp_path / "a.mp4", FRAMES, TIMES)) as source, av.open(str(tmp_path / "b.mp4"), "w") as target:
        audio, video = target.add_stream("aac", 48000), target.add_stream_from_template(source.streams.video[0])
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 96000), np.float32), format="fltp", layout="stereo")
        silence.sample_rate, silence.pts, silence.time_base = 48000, 0, Fraction(1, 48000)
        target.mux([*audio.encode(silence), *audio.encode()])
        for packet in source.demux():
            if packet.size:
                packet.stream = video
                target.mux(packet)
    assert_shows_the_flight(str(tmp_path / "b.mp4"))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("b frames.mp4", "libx264", {"g": "50"}),
        ("open groups.mp4", "libx265", {"preset": "ultrafast", "x265-params": "keyint=50:open-gop=1:log-level=0"}),
        ("vp9.mkv", "libvpx-vp9", {"g": "50", "deadline": "realtime"}),
        ("broadcast.ts", "libx264", {"g": "50"}),
    ],
)
def test_segments_cover_every_frame_and_share_their_ends(tmp_path, name, codec, options):
    times = np.arange(900) / 30
    frames = [np.roll(resize_panorama(FRAMES[0], 32), shift, axis=1) for shift in range(900)]
    location = encode(tmp_path / name, frames, times, codec, options=options)
    read = np.array([time for time, _ in read_all(location)])
    assert len(probe_footage(location, "auto").segments) == 3
    assert len(read) == 900 + 2
    assert np.unique(read) == pytest.approx(times, abs=0.001)


def test_a_segment_reads_only_its_own_part_of_the_file(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 255, (30, 64, 128, 3), np.uint8)
    location = encode(
        tmp_path / "long.mp4", [*noise] * 80, np.arange(2400) / 30, options={"g": "30", "preset": "ultrafast"}
    )
    sizes = []

    class Counting(io.FileIO):
        def read(self, size=-1):
            sizes.append(len(data := super().read(size)))
            return data

    footage = probe_footage(location, "equirectangular")
    monkeypatch.setattr(storage, "open_file", Counting)
    assert len(list(read_segment(footage, footage.segments[4], 32))) == 301
    assert sum(sizes) < (tmp_path / "long.mp4").stat().st_size / 3


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: b"not a video", lambda data: data[: len(data) // 2]])
def test_what_is_not_a_whole_video_is_refused(tmp_path, spoil):
    path = tmp_path / "flight.mp4"
    encode(path, FRAMES, TIMES)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match="damaged, cut short or not a video"):
        probe_footage(str(path), "auto")


def test_hdr_is_refused_by_name(tmp_path):
    location = encode(tmp_path / "hlg.mp4", FRAMES, TIMES, color_trc=ColorTrc.ARIB_STD_B67, **BT709)
    with pytest.raises(InputError, match="HDR"):
        probe_footage(location, "auto")


def test_a_playlist_named_as_a_video_opens_no_other_file(tmp_path):
    encode(tmp_path / "other.mp4", FRAMES, TIMES)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        probe_footage(str(tmp_path / "list.mp4"), "auto")


@pytest.mark.parametrize("turn", [[0, 0, 0], [0, 0, 3], [0.3, -0.2, 1], [0, np.pi / 2, 0], [np.pi, 0, 0]])
def test_the_quick_warp_is_the_plain_one(turn):
    planes, rotation = list(FRAMES[0].transpose(2, 0, 1)), Rotation.from_rotvec(turn)
    quick = np.dstack(rotate_planes(planes, rotation))
    assert np.abs(quick.astype(int) - rotate_panorama(FRAMES[0], rotation)).max() <= 2


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_shrinking_takes_the_mean_of_each_block(tmp_path, factor):
    noise = np.random.default_rng(0).integers(0, 256, (1, 24 * factor, 48 * factor, 3), np.uint8)
    location = encode(tmp_path / "noise.mp4", noise, [0], colorspace=Colorspace.ITU709)
    footage = probe_footage(location, "equirectangular")

    ((_, whole),), ((_, small),) = (read_segment(footage, footage.segments[0], 24 * size) for size in (factor, 1))

    for plane, shrunk in zip(whole, small, strict=True):
        means = plane.reshape(len(shrunk), factor, -1, factor).mean((1, 3))
        assert np.abs(shrunk - means).max() <= (0.5 if factor < 8 else 1)
