"""What the model must not be able to tell apart, and what it must."""

import numpy as np
import pytest
import torch

from panoworld.geometry.sphere import pixel_rays
from panoworld.models.rays import RayEncoding
from panoworld.models.transformer import Anchors
from panoworld.training.samples import turn_window
from tests.models import wan_bundle, with_random_stages


def random_window(channels, rows=4):
    torch.manual_seed(0)
    return {
        "latents": torch.randn(1, channels, 3, rows, 2 * rows),
        "centres": torch.randn(1, 3, 3),
        "anchor_latents": torch.randn(1, channels, 4, rows, 2 * rows),
        "anchor_centres": torch.randn(1, 4, 3),
    }


def velocity(model, window, seam=0):
    text = torch.ones(1, 8, model.backbone.config.text_dim)
    anchors = Anchors(window["anchor_latents"], window["anchor_centres"])
    conditioning = model.condition(text, window["latents"].shape[-2:], window["centres"], anchors)
    return model(window["latents"], torch.tensor([[0.0, 600, 600]]), conditioning, seam)


def test_shifting_the_path_and_its_anchors_changes_nothing(trained):
    model, window = trained.load_transformer(), random_window(15)
    shift = torch.tensor([30.0, -20, 5])
    shifted = {name: value + shift if "centres" in name else value for name, value in window.items()}

    torch.testing.assert_close(velocity(model, shifted), velocity(model, window), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["centres", "anchor_centres", "anchor_latents"])
def test_the_path_and_the_anchors_are_seen(trained, name):
    model, window = trained.load_transformer(), random_window(15)

    assert (velocity(model, window | {name: -window[name]}) - velocity(model, window)).abs().max() > 1e-3


def test_a_harmonic_model_has_no_seam(trained):
    """Turning the camera moves the picture's edge, and turns the result with it."""
    model, window = trained.load_transformer(), random_window(15)

    turned = velocity(model, turn_window(window, 3))

    torch.testing.assert_close(turned, velocity(model, window).roll(3, -1), atol=1e-4, rtol=0)


def test_moving_the_seam_equals_rolling_latents_and_rays(wan_base, tmp_path):
    model = with_random_stages(wan_bundle(tmp_path / "base", wan_base, "roll"), tmp_path).load_transformer()
    window = random_window(48)

    rolled = velocity(model, turn_window(window, -2)).roll(2, -1)

    torch.testing.assert_close(velocity(model, window, seam=1), rolled, atol=1e-3, rtol=0)
    assert (velocity(model, window) - rolled).abs().max() > 0.01


def test_ray_transform_puts_a_point_on_the_ray_on_its_third_axis():
    centre = torch.tensor([1.0, -2, 3])
    encoding = RayEncoding.build(centre.view(1, 1, 3), 4, 8, 16, 3)
    points = torch.cat([centre + 5 * torch.tensor(pixel_rays(4, 8)).flatten(0, 1), torch.ones(32, 1)], dim=1)

    local = (encoding.to_ray[0] @ points[..., None])[..., 0]

    np.testing.assert_allclose(local, np.tile([0, 0, 5, 1], (32, 1)), atol=1e-5)
    np.testing.assert_allclose((encoding.to_ray @ encoding.from_ray)[0], np.tile(np.eye(4), (32, 1, 1)), atol=1e-5)
