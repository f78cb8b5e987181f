"""Layouts. FFmpeg's v360 filter makes the cube maps and fisheye pictures, so that our geometry is not its own judge."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from panoworld.errors import InputError
from panoworld.geometry.sphere import pixel_rays, resize_panorama, rotate_panorama
from panoworld.media.layouts import check_equirectangular, to_equirectangular
from panoworld.simulation.flights import simulate_clip
from panoworld.simulation.settings import SimulationSettings
from tests.support import SHARED_DATA, needs_shared_data, psnr


def waves(height=192):
    """A sphere with smooth detail everywhere and no symmetry."""
    rng = np.random.default_rng(0)
    phases = pixel_rays(height, 2 * height) @ rng.normal(0, 5, (3, 24)) + rng.uniform(0, 7, 24)
    return np.clip(140 + 20 * np.sin(phases).reshape(height, -1, 3, 8).sum(axis=-1), 0, 255).astype(np.uint8)


SPHERE = waves()


def v360(options):
    graph = av.filter.Graph()
    source = graph.add_buffer(width=SPHERE.shape[1], height=len(SPHERE), format="rgb24", time_base=Fraction(1))
    graph.link_nodes(source, graph.add("v360", f"e:{options}"), graph.add("format", "rgb24"), graph.add("buffersink"))
    graph.configure()
    graph.push(av.VideoFrame.from_ndarray(SPHERE, format="rgb24"))
    return graph.pull().to_ndarray().copy()


def in_circles(picture):
    rows, columns = np.mgrid[: len(picture), : picture.shape[1]]
    radius = len(picture) / 2
    return picture * (np.hypot(rows - radius, columns % len(picture) - radius) <= radius)[..., None]


def cross():
    right, left, up, down, front, back = np.split(v360("c6x1:w=768:h=128"), 6, axis=1)
    empty = np.full_like(up, 255)
    rows = [[empty, up, empty, empty], [left, front, right, back], [empty, down, empty, empty]]
    return np.vstack([np.hstack(row) for row in rows])


def with_bars(picture, rows, columns):
    return np.pad(picture, [(rows, rows), (columns, columns), (0, 0)])


OTHER_EYE = np.roll(SPHERE, 2, axis=1)
FLAT = v360("flat:w=320:h=180:h_fov=90:v_fov=59")


@pytest.mark.parametrize(
    ("layout", "picture", "named"),
    [
        ("cubemap", v360("c3x2:w=384:h=256"), "a cube map. Set `layout` to cubemap"),
        ("cubemap", v360("c3x2:w=1152:h=648"), "a cube map. Set `layout` to cubemap"),
        ("cube_strip", v360("c6x1:w=768:h=128"), "a cube map. Set `layout` to cube_strip"),
        ("cube_cross", cross(), "a cube map in the shape of a cross"),
        ("eac", v360("eac:w=1536:h=1024"), "equi-angular cube map. Set `layout` to eac"),
        ("dual_fisheye_180", v360("dfisheye:w=512:h=256:h_fov=180:v_fov=180"), "dual fisheye"),
        ("dual_fisheye_190", in_circles(v360("dfisheye:w=512:h=256:h_fov=190:v_fov=190")), "dual fisheye"),
        ("dual_fisheye_200", in_circles(v360("dfisheye:w=512:h=256:h_fov=200:v_fov=200")), "dual fisheye"),
        ("stereo_top_bottom", np.vstack([SPHERE, OTHER_EYE]), "top-bottom stereo"),
        ("stereo_top_bottom", cv2.resize(np.vstack([SPHERE, OTHER_EYE]), (640, 320)), "top-bottom stereo"),
        ("stereo_side_by_side", np.hstack([SPHERE, OTHER_EYE]), "side-by-side stereo"),
        ("letterboxed", with_bars(SPHERE, 12, 0), "black bars"),
        ("letterboxed", with_bars(SPHERE, 0, 32), "black bars"),
    ],
    ids=lambda value: value if isinstance(value, str) else "x".join(map(str, value.shape[:2])),
)
def test_another_layout_is_refused_by_name_and_converted_when_declared(layout, picture, named):
    with pytest.raises(InputError, match=named):
        check_equirectangular([picture], "picture")
    assert psnr(to_equirectangular(picture, layout, 96), resize_panorama(SPHERE, 96)) > 35


@pytest.mark.parametrize(
    ("picture", "named"),
    [
        (FLAT, "a flat picture"),
        (FLAT[10:170], "a flat picture"),
        (with_bars(FLAT, 0, 20), "a flat picture"),
        (with_bars(FLAT, 30, 0), "a flat picture"),
        (SPHERE[48:144], "cropped panorama"),
        (SPHERE[:, 96:288], "flat picture or part of a sphere"),
        (
            with_bars(in_circles(v360("fisheye:w=200:h=200:h_fov=180:v_fov=180")), 0, 100),
            "fisheye picture from one lens",
        ),
        (SPHERE[:4, :8], "from 16 to 32000 pixels"),
    ],
    ids=range(8),
)
def test_part_of_a_sphere_is_refused(picture, named):
    with pytest.raises(InputError, match=named):
        check_equirectangular([picture], "picture")


def refusal(*frames):
    try:
        check_equirectangular(frames, "picture")
    except InputError as error:
        return error.cause
    return None


@pytest.mark.parametrize("size", [(384, 192), (341, 192), (641, 323), (256, 192), (32, 16)])
def test_a_stretched_panorama_is_accepted(size):
    picture = cv2.resize(SPHERE, size, interpolation=cv2.INTER_AREA)
    assert refusal(picture) is None
    assert psnr(to_equirectangular(picture, "auto", 16), resize_panorama(SPHERE, 16)) > 35


@pytest.mark.parametrize(("height", "index"), [*((32, index) for index in range(12)), (64, 12), (96, 13)])
def test_simulated_frames_are_accepted_also_when_tilted_or_blurred_and_blotchy(height, index):
    frame = next(simulate_clip(SimulationSettings(height=height, frames=5), index)[1])
    rng = np.random.default_rng(index)
    blotches = cv2.resize(rng.normal(0, 6, (8, 16, 3)), (2 * height, height)) + rng.normal(0, 3, frame.shape)
    generated = np.clip(cv2.GaussianBlur(frame, (0, 0), height / 32) + blotches, 0, 255).astype(np.uint8)
    tilted = rotate_panorama(frame, Rotation.random(rng=rng))
    assert [refusal(frame), refusal(tilted), refusal(generated)] == [None] * 3


def test_a_chequered_panorama_is_not_taken_for_a_stereo_pair():
    squares = (np.indices((128, 256)) + 8) // 16
    assert refusal(np.dstack([squares.sum(axis=0) % 2 * 200] * 3).astype(np.uint8)) is None


def test_most_frames_decide_and_blank_ones_have_no_say():
    flat, black = cv2.resize(FLAT, SPHERE.shape[1::-1]), np.zeros_like(SPHERE)
    assert refusal(flat, SPHERE, SPHERE) is None
    assert "flat" in refusal(black, black, black, flat, flat, SPHERE)
    assert refusal(black) is None


@needs_shared_data
@pytest.mark.parametrize("path", sorted((SHARED_DATA / "video").glob("*.mp4")), ids=lambda path: path.name)
def test_frames_of_the_public_videos(path):
    with av.open(path) as container:
        frames = [
            frame.to_ndarray(format="rgb24") for at, frame in enumerate(container.decode(video=0)) if at % 25 == 0
        ]
    causes = [refusal(frame) for frame in frames]
    if path.name.startswith("not360"):
        assert all("a flat picture" in cause for cause in causes)
    else:
        assert set(causes) == {None}
