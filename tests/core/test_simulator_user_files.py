"""A user's glTF scene and HDR sky."""

import io
import json
import shutil

import cv2
import numpy as np
import OpenEXR
import pytest
import trimesh
from PIL import Image
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from panoworld import storage
from panoworld.errors import InputError
from panoworld.geometry.sphere import pixel_rays
from panoworld.simulation.depth_files import depth_location
from panoworld.simulation.flights import simulate_flight
from panoworld.simulation.hdr_sky import read_sky
from panoworld.simulation.renderer import render, render_depth
from panoworld.simulation.settings import SimulationSettings
from panoworld_workflows.steps.data import Simulate
from tests.support import SHARED_DATA, needs_shared_data

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
EYE = np.array([0, 0, 2.0])


def fly(**files):
    return simulate_flight(
        SimulationSettings(height=32, frames=9, **{key: str(path) for key, path in files.items()}), 0
    )


def courtyard():
    """In glTF's axes: green ground, a picture 5 m along +x, and a blue block 6 m along −z."""
    ground = trimesh.creation.box(bounds=[[-20, -1, -20], [20, 0, 20]])
    ground.visual = TextureVisuals(material=PBRMaterial(baseColorFactor=[*GREEN, 255]))
    picture = Image.fromarray(np.array([[RED, YELLOW], [BLUE, GREEN]], np.uint8).repeat(8, 0).repeat(8, 1))
    look = TextureVisuals([[0, 0], [1, 0], [1, 1], [0, 1]], PBRMaterial(baseColorTexture=picture))
    wall = trimesh.Trimesh([[5, 0, -2], [5, 0, 2], [5, 4, 2], [5, 4, -2]], [[0, 1, 2], [0, 2, 3]], visual=look)
    block = trimesh.creation.box((2, 2, 2))
    block.visual.vertex_colors = [*BLUE, 255]
    scene = trimesh.Scene([ground, wall])
    scene.add_geometry(block, transform=trimesh.transformations.translation_matrix([0, 2, -7]))
    return scene


@pytest.fixture
def gltf(tmp_path):
    for name, data in trimesh.exchange.gltf.export_gltf(courtyard()).items():
        (tmp_path / name).write_bytes(data)
    return tmp_path / "model.gltf"


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def write_sky(path, sun=(20, 96)):
    """A dim blue sky, redder toward −x, with a sun at the given row and column."""
    sky = np.full((64, 128, 3), (0.1, 0.2, 0.5), np.float32)
    sky[:, :8, 0], sky[sun] = 0.6, 900
    if path.suffix == ".hdr":
        cv2.imwrite(str(path), sky[..., ::-1])
    else:
        OpenEXR.File({}, {"RGB": sky}).write(str(path))
    return path


@pytest.mark.parametrize("form", ["gltf", "glb", "gltf with a byte order mark"])
def test_a_scene_keeps_its_axes_colours_and_textures(gltf, form):
    if form == "glb":
        courtyard().export(gltf := gltf.with_suffix(".glb"))
    elif form != "gltf":
        gltf.write_text(gltf.read_text(), encoding="utf-8-sig")
    scene = simulate_flight(SimulationSettings(scene=str(gltf), time_of_day="noon"), 0).scene
    image, depth = render(scene, EYE, 64), render_depth(scene, EYE, 64)
    assert depth[[32, 32, 63], [64, 32, 0]] == pytest.approx([5, 6, 2], rel=0.01)
    seen = image[[27, 27, 36, 36, 32, 63], [59, 68, 59, 68, 32, 0]]
    assert np.array_equal(seen > 80, np.array([RED, YELLOW, BLUE, GREEN, BLUE, GREEN]) > 0)


def test_flights_start_above_a_scene_that_is_far_from_its_origin(tmp_path):
    courtyard().apply_translation([900, 300, 0]).export(tmp_path / "far.glb")
    flight = fly(scene=tmp_path / "far.glb")
    assert np.abs(np.array(flight.clip.positions) - [900, 0, 315]).max() < 21
    assert min(position[2] for position in flight.clip.positions) > 300.4


@pytest.mark.parametrize("changed", ["buffer", "sky"])
def test_a_changed_file_changes_the_clip_and_the_step(gltf, changed):
    files = {"scene": str(gltf), "sky": str(write_sky(gltf.with_name("sky.hdr")))}

    def identities():
        return fly(**files).clip.id, Simulate(kind="simulate", **files).outside_state("")

    before = identities()
    assert identities() == before
    path = next(gltf.parent.glob("*.bin" if changed == "buffer" else "*.hdr"))
    path.write_bytes(path.read_bytes() + b"\0" * 4 if changed == "sky" else path.read_bytes()[:-1] + b"\1")
    assert all(new != old for new, old in zip(identities(), before, strict=True))


def test_a_copy_of_the_files_elsewhere_gives_the_same_clip(gltf, tmp_path_factory):
    copied = shutil.copytree(gltf.parent, tmp_path_factory.mktemp("elsewhere") / "copy", copy_function=shutil.copy)
    assert fly(scene=str(copied / gltf.name)).clip.id == fly(scene=str(gltf)).clip.id


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(b""), "not a glTF 2.0"),
        (lambda path: path.write_bytes(courtyard().export(file_type="glb")[:-200]), "damaged or cut short"),
        (lambda path: next(path.parent.glob("*.bin")).unlink(), r"\.bin: does not exist"),
        (lambda path: edit(path, lambda scene: scene["buffers"][0].update(uri="/a.bin")), "not a relative path"),
        (
            lambda path: edit(path, lambda scene: scene.update(extensionsRequired=["KHR_draco_mesh_compression"])),
            "draco",
        ),
        (lambda path: edit(path, lambda scene: scene["accessors"][0].update(count=10**9)), "over the limit"),
        (lambda path: edit(path, lambda scene: scene["meshes"][0]["primitives"][0].update(mode=6)), "triangle fans"),
        (lambda path: courtyard().apply_scale(1000).export(str(path), "glb"), "Export it in metres"),
        (lambda path: trimesh.Scene(trimesh.PointCloud(np.eye(3))).export(str(path), "glb"), "holds no triangles"),
    ],
)
def test_a_bad_scene_is_refused(gltf, damage, message):
    damage(gltf)
    with pytest.raises(InputError, match=message):
        fly(scene=gltf)


@pytest.mark.parametrize("name", ["sky.hdr", "sky.exr"])
def test_a_sky_is_seen_and_its_sun_casts_the_light(tmp_path, name):
    scene = fly(sky=write_sky(tmp_path / name)).scene
    assert scene.lighting.sun @ pixel_rays(64, 128)[20, 96] > 0.9999
    assert min(scene.lighting.sunlight) > 0.2
    image = render(scene, np.array([0, 0, 50.0]), 64, samples=1)
    assert np.abs(image[:30].astype(int) - scene.lighting.picture[:30]).max() <= 1
    assert (image[10, 4].argmax(), image[10, 64].argmax()) == (0, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (cv2.imencode(".png", np.zeros((8, 16, 3), np.uint8))[1].tobytes(), "not an OpenEXR or Radiance"),
        (cv2.imencode(".hdr", np.ones((16, 16, 3), np.float32))[1].tobytes(), "not twice as wide"),
        (cv2.imencode(".hdr", np.zeros((8, 16, 3), np.float32))[1].tobytes(), "black"),
        (cv2.imencode(".hdr", np.ones((8, 16, 3), np.float32))[1].tobytes()[:-30], "cut short"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 20000 +X 40000\n", "over the limit"),
    ],
    ids=["png", "square", "black", "cut", "huge"],
)
def test_a_bad_sky_is_refused(tmp_path, data, message):
    (tmp_path / "sky.hdr").write_bytes(data)
    with pytest.raises(InputError, match=message):
        fly(sky=tmp_path / "sky.hdr")


@needs_shared_data
def test_a_photographed_sunrise_gives_a_low_warm_sun():
    lighting = read_sky(str(SHARED_DATA / "pano" / "hdri_sunrise.exr"))
    assert 0 < np.degrees(np.arcsin(lighting.sun[2])) < 15
    assert lighting.sunlight[0] > lighting.sunlight[2] > 0


@pytest.mark.slow
def test_the_job_reads_a_scene_from_s3_and_adds_depth_to_clips_it_has(ray_cluster, s3, gltf):
    from panoworld_actors.datasets import clip_media
    from panoworld_actors.simulate import simulate

    storage.copy_folder(str(gltf.parent), f"{s3}/scene")
    settings = SimulationSettings(scene=f"{s3}/scene/model.gltf", clips=1, height=16, frames=5)
    (clip,) = simulate(f"{s3}/data", settings).clips()
    assert simulate(f"{s3}/data", settings.model_copy(update={"depth": True})).clips() == [clip]
    depth = np.load(io.BytesIO(storage.read_bytes(depth_location(clip_media(f"{s3}/data", clip.id)))))
    assert depth["0004"] == pytest.approx(list(simulate_flight(settings, 0).depths())[4], rel=1e-3)
