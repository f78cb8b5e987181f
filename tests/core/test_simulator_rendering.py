"""The renderer against geometry that can be worked out another way."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from panoworld.geometry.sphere import direction, pixel_rays, resize_panorama
from panoworld.simulation import shapes
from panoworld.simulation.depth_files import write_depth
from panoworld.simulation.flights import simulate_clip
from panoworld.simulation.lighting import Lighting
from panoworld.simulation.materials import Material, paint
from panoworld.simulation.renderer import render, render_depth
from panoworld.simulation.scenes import assemble, make_scene
from panoworld.simulation.settings import SimulationSettings
from tests.support import psnr

EYE = np.array([0.0, 0.0, 2.0])
GROUND = (shapes.sheet(400, 400), paint((1, 1, 1), 0))
LIGHT = Lighting(direction(0, np.pi / 4), (0.5,) * 3, np.full((3, 2, 3), 0.4), (0, 0, 1), (0, 0, 1), 1e9)


def scene_of(*parts, lighting=LIGHT):
    return assemble(np.random.default_rng(0), parts, lighting, "test")


def nearest_by_brute_force(triangles, origin, rays):
    """Solve origin + t·ray = a + u·(b − a) + v·(c − a) for every ray and triangle."""
    edges = np.broadcast_to(triangles[:, 1:] - triangles[:, :1], (len(rays), len(triangles), 2, 3))
    backward = np.broadcast_to(-rays[:, None, None], (*edges.shape[:2], 1, 3))
    system = np.concatenate([edges, backward], axis=2).swapaxes(2, 3)
    u, v, t = np.moveaxis(np.linalg.solve(system, (origin - triangles[:, 0])[..., None])[..., 0], -1, 0)
    return np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0), t, np.inf).min(1)


def test_depth_agrees_with_testing_every_triangle():
    rng = np.random.default_rng(1)
    triangles = rng.normal(0, 6, (400, 1, 3)) + rng.normal(0, 1, (400, 3, 3))
    turn = Rotation.random(rng=rng)
    depth = render_depth(scene_of((shapes.faceted(triangles), GROUND[1])), EYE, 18, turn)
    expected = nearest_by_brute_force(triangles, EYE, turn.apply(pixel_rays(18, 36).reshape(-1, 3).astype(float)))
    assert 0.3 < np.isfinite(expected).mean() < 0.99
    assert depth.ravel() == pytest.approx(expected, rel=1e-3)


def test_no_ray_slips_out_of_a_closed_mesh():
    ball = shapes.lump(np.random.default_rng(0), 5, 10, sides=40, rings=30)
    assert np.isfinite(render_depth(scene_of((ball, GROUND[1])), EYE, 240)).all()


def test_many_triangles_in_one_place_still_make_a_hierarchy():
    assert render_depth(scene_of(*[GROUND] * 500), EYE, 16)[-1] == pytest.approx(2 / np.cos(np.pi / 32), rel=1e-4)


def test_a_shadow_falls_where_the_sun_puts_it():
    roof = (shapes.sheet(2, 2).moved((5, 0, 5)), GROUND[1])
    image = render(scene_of(GROUND, roof), EYE, 64, samples=1)[40:, :, 0]
    rays = pixel_rays(64, 128)[40:]
    outside = np.abs(rays[..., :2] * -EYE[2] / rays[..., 2:]).max(-1) - 1
    assert set(image[outside < -0.01]) == {round(255 * 0.4)}
    assert set(image[outside > 0.01]) == {round(255 * (0.4 + 0.5 * np.sqrt(0.5)))}


def test_haze_is_half_of_what_is_seen_at_the_visibility():
    black = scene_of((GROUND[0], paint((0, 0, 0))), lighting=replace(LIGHT, visibility=2))
    assert render(black, EYE, 64)[-1, 0] == pytest.approx([0, 0, 127.5], abs=1)


def test_water_mirrors_what_stands_in_it():
    water = (GROUND[0], Material((0, 0, 0), (0, 0, 0), mirror=1))
    wall = (shapes.box(1, 10, 10).moved((20, 0, 0)), paint((1, 0, 0), 0))
    row = render(scene_of(water, wall), EYE, 64)[36]
    assert (row[64].argmax(), row[0].argmax()) == (0, 2)


def test_turning_the_camera_rolls_the_panorama():
    scene = make_scene(np.random.default_rng(0), EYE[None])
    turned = render(scene, EYE, 32, Rotation.from_euler("z", 90, degrees=True))
    assert psnr(turned, np.roll(render(scene, EYE, 32), 16, axis=1)) > 50


def test_more_samples_come_closer_to_a_much_finer_render():
    scene = make_scene(np.random.default_rng(0), EYE[None])
    fine = resize_panorama(render(scene, EYE, 320, samples=1), 40)
    one, two, four = (psnr(render(scene, EYE, 40, samples=samples), fine) for samples in (1, 2, 4))
    assert one + 3 < two < four - 3


def test_depth_is_stored_frame_by_frame(tmp_path):
    frames = [render_depth(scene_of(GROUND), EYE * height, 16) for height in (1, 2)]
    write_depth(str(tmp_path / "depth.npz"), iter(frames))
    with np.load(tmp_path / "depth.npz") as stored:
        assert list(stored) == ["0000", "0001"]
        assert stored["0001"] == pytest.approx(frames[1], rel=1e-3)
        assert np.isinf(stored["0000"][:8]).all()


def test_the_plain_world_changes_only_with_the_simulator_version():
    clip, frames = simulate_clip(SimulationSettings(height=32, frames=5), 3)
    assert clip.caption == "Blocks on slate, noon light"
    assert [*clip.positions[-1], clip.heading] == pytest.approx([0.04578, -0.02011, 1.99094, -2.8412], abs=1e-5)
    quarters = [92.9, 138.6, 221.1, 84.4, 126.8, 207.2, 97.8, 124.5, 152.4, 106.5, 129.8, 167.5]
    assert next(frames).reshape(2, 16, 2, 32, 3).mean((1, 3)).ravel() == pytest.approx(quarters, abs=0.2)
