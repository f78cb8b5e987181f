"""Each metric worsens under the defect that it is meant for."""

import cv2
import numpy as np
import pytest
import torch

from panoworld.evaluation.extractors import Extractors, cube_faces
from panoworld.evaluation.fidelity import fidelity_scores, find_revisits, seam
from panoworld.evaluation.frechet import frechet_distance
from panoworld.evaluation.path_recovery import path_scores, recover_path
from panoworld.evaluation.references import References
from panoworld.evaluation.settings import ExtractorSettings, ReferenceSettings
from panoworld.geometry.paths import named_path
from panoworld.geometry.sphere import pixel_rays
from panoworld.simulation.flights import simulate_clip
from panoworld.simulation.settings import SimulationSettings
from tests.models import simulated


def blurred(video):
    return np.stack([cv2.GaussianBlur(frame, (0, 0), 1.5) for frame in video])


def frozen(video):
    return np.repeat(video[:1], len(video), axis=0)


def with_damaged_poles(video):
    damaged, cap = video.copy(), video.shape[1] // 7
    damaged[:, :cap] = damaged[:, -cap:] = np.random.default_rng(0).integers(256, size=damaged[:, :cap].shape)
    return damaged


@pytest.fixture(scope="module")
def videos():
    return [simulated(index, height=64)[1] for index in range(8)]


class MotionEnergy(torch.nn.Module):
    def forward(self, video):
        return (video[:, :, 1:] - video[:, :, :-1]).abs().mean([2, 3, 4])


@pytest.fixture(scope="module")
def extractors(videos, tmp_path_factory):
    """Real loaders, with small random networks."""
    import timm

    folder = tmp_path_factory.mktemp("extractors")
    torch.manual_seed(0)
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    torch.export.save(torch.export.export(MotionEnergy(), (torch.zeros(1, 3, 16, 224, 224),)), folder / "i3d.pt2")
    references = References.fit(np.concatenate(videos)[::4], ReferenceSettings(updates=10))
    settings = ExtractorSettings(fid_model=str(folder), fvd_model=str(folder / "i3d.pt2"))
    return Extractors(settings, References.from_bytes(references.to_bytes(), "references"), "cpu")


def distances(extractors, videos, defect):
    true, damaged = ([extractors.features(change(video)) for video in videos[:4]] for change in (np.copy, defect))
    stacked = ({name: np.concatenate([row[name] for row in rows]) for name in rows[0]} for rows in (true, damaged))
    true, damaged = stacked
    return {name: frechet_distance(true[name], damaged[name]) / true[name].var(axis=0).sum() for name in true}


@pytest.mark.parametrize(("samples", "features"), [(300, 24), (20, 64)])
def test_frechet_arithmetic_agrees_with_torchmetrics(samples, features):
    from torchmetrics.image.fid import FrechetInceptionDistance

    rng, passthrough = np.random.default_rng(0), torch.nn.Identity()
    first, second = (
        rng.normal(size=(samples, features)) @ rng.normal(size=(features,) * 2) + shift for shift in (0, 1)
    )
    passthrough.num_features = features
    theirs = FrechetInceptionDistance(passthrough)
    theirs.update(torch.tensor(first), real=True)
    theirs.update(torch.tensor(second), real=False)

    assert frechet_distance(first, second) == pytest.approx(float(theirs.compute()), rel=1e-6)


def test_feature_distances_see_their_defects(extractors, videos):
    same, blur, poles, still = (
        distances(extractors, videos, d) for d in (np.copy, blurred, with_damaged_poles, frozen)
    )

    assert extractors.missing == {"qalign_model": "none was named"}
    assert max(same.values()) < 1e-6
    assert min(blur["fid"], blur["faed"]) > 1e-3
    assert poles["fid_pole"] > 100 * max(poles["fid_equ"], 1e-6)
    assert still["fvd"] > 1


def test_niqe_worsens_with_blur_and_noise(extractors):
    video = simulated(20, height=64)[1]
    noisy = (video + np.random.default_rng(0).normal(0, 10, video.shape)).clip(0, 255).astype(np.uint8)

    clean, *damaged = (extractors.ratings(frames)["niqe"] for frames in (video, blurred(video), noisy))

    assert clean < min(damaged)


def test_missing_weights_leave_their_metrics_out(videos, tmp_path):
    settings = ExtractorSettings(
        fid_model=str(tmp_path), fvd_model=str(tmp_path / "i3d.pt2"), qalign_model=str(tmp_path)
    )

    extractors = Extractors(settings, None, "cpu")

    assert extractors.features(videos[0]) == extractors.ratings(videos[0]) == {}
    assert set(extractors.missing) == {"references", "fid_model", "fvd_model", "qalign_model"}


@pytest.mark.parametrize("write", [torch.save, lambda _, path: path.write_text("a page of a failed download")])
def test_another_kind_of_file_is_named_as_such_for_fvd(tmp_path, write):
    write({"weight": torch.ones(1)}, path := tmp_path / "i3d.pt")

    extractors = Extractors(ExtractorSettings(fid_model=None, fvd_model=str(path)), None, "cpu")

    assert extractors.missing["fvd_model"] == f"{path} is not a file from torch.export.save"


def test_cube_faces_look_along_the_axes():
    directions = (pixel_rays(64, 128) * 127 + 128).astype(np.uint8)

    centres = cube_faces(directions).mean(axis=(1, 2)) - 127.5

    axes = [[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]]
    np.testing.assert_allclose(centres / np.linalg.norm(centres, axis=1, keepdims=True), axes, atol=0.02)


def test_pixel_scores_see_blur_frozen_motion_and_a_changed_scene(videos):
    settings = SimulationSettings(height=64, frames=33, step=0.15, benchmark=True)
    clip, frames = simulate_clip(settings, 89)
    loop, revisits = np.stack(list(frames)), find_revisits(clip.local_positions(), 16)
    changed = np.concatenate([loop[:16], videos[0]])

    true, blur, still, other = (
        fidelity_scores(video, loop, revisits) for video in (loop, blurred(loop), frozen(loop), changed)
    )

    assert revisits.tolist() == [[31, 0], [32, 0]]
    assert true["ssim"] == pytest.approx(1, abs=1e-4)
    assert blur["ssim"] < 0.95
    assert blur["sharpness_kept"] < 0.7
    assert still["psnr_q2"] < 25 < blur["psnr_q2"]
    assert other["revisit"] < true["revisit"] - 10


def test_an_error_at_the_poles_counts_for_less(videos):
    truth, none = np.full_like(videos[0], 100), np.zeros((0, 2), int)
    at_pole, at_equator = truth.copy(), truth.copy()
    at_pole[:, :4] = at_equator[:, 30:34] = 110

    assert fidelity_scores(at_pole, truth, none)["psnr"] > fidelity_scores(at_equator, truth, none)["psnr"] + 9


def test_the_seam_score_sees_a_seam(videos):
    ramp = np.linspace(0.8, 1, 128)[:, None]

    assert np.mean([seam(video) for video in videos]) == pytest.approx(1, abs=0.25)
    assert min(seam((video * ramp).astype(np.uint8)) for video in videos) > 3


@pytest.mark.parametrize("index", range(0, 90, 15))
def test_each_manoeuvre_is_recovered_from_true_renders(index):
    clip, frames = simulate_clip(SimulationSettings(height=128, frames=33, step=0.1, benchmark=True), index)

    scores = path_scores(recover_path(np.stack(list(frames))), clip.local_positions())

    assert scores["path_error"] < 0.02
    assert scores["direction_error"] < 3


def test_path_error_sees_frozen_motion_and_the_wrong_way(videos):
    path = named_path("arc", 17, 0.15)

    still, opposite = path_scores(recover_path(frozen(videos[0])), path), path_scores(-3 * path, path)

    assert min(still["path_error"], opposite["path_error"]) > 0.5
    assert opposite["path_error_sim3"] < 1e-6
    assert still["direction_within_15"] == opposite["direction_within_15"] == 0
