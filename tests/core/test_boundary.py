"""The remedies for the first-frame gap, on true renders that stand in for a model's frames."""

import cv2
import numpy as np
import pytest
import torch

from panoworld.evaluation.fidelity import seam
from panoworld.generation.alignment import align_latents
from panoworld.generation.boundary import BoundaryRefiner
from panoworld.geometry.sphere import blur_panorama
from panoworld.media.sharpness import sharpness
from tests.models import simulated
from tests.support import psnr


def refined(photo, frames, positions):
    refiner = BoundaryRefiner(photo, frames, positions)
    return np.stack([refiner.refine(frame, position) for frame, position in zip(frames, positions, strict=True)])


@pytest.mark.parametrize(("scene", "height"), [(0, 64), (1, 64), (2, 192)])
def test_blurred_frames_get_the_photos_detail_in_the_right_place(scene, height):
    clip, truth = simulated(scene, frames=9, height=height)
    blurred, positions = np.stack([cv2.GaussianBlur(frame, (0, 0), 1.5) for frame in truth]), clip.local_positions()

    result = refined(truth[0], blurred, positions)

    step, step_before = (abs(sharpness(truth[0]) - sharpness(frames[1])) for frames in (result, blurred))
    assert step < step_before / 2
    assert psnr(result[1:], truth[1:]) > max(
        psnr(blurred[1:], truth[1:]), psnr(refined(truth[0], blurred, 0.01 * positions)[1:], truth[1:])
    )


def test_frames_as_sharp_as_the_photo_are_left_alone():
    clip, truth = simulated(0, frames=9, height=64)

    assert np.array_equal(refined(cv2.GaussianBlur(truth[0], (0, 0), 0.5), truth, clip.local_positions()), truth)


def test_alignment_undoes_a_drift_in_level_and_contrast():
    photo = torch.randn(1, 3, 1, 8, 16)
    moved = photo.roll(5, dims=-1)

    aligned = align_latents(0.6 * moved + 0.3, photo)

    torch.testing.assert_close(aligned, moved)


def test_the_seam_that_compression_left_in_the_photo_is_not_lent():
    clip, truth = simulated(0, frames=9, height=64)
    blurred = np.stack([blur_panorama(frame, 1.5) for frame in truth])
    photo = np.clip(truth[0] + np.linspace(-3, 3, 128)[:, None], 0, 255).astype(np.uint8)

    result = refined(photo, blurred, 0.01 * clip.local_positions())

    assert seam(result[1:]) < 0.7 * seam(photo[None])
