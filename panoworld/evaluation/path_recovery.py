"""The camera path that a video shows, up to scale, from curation's feature tracks. The heading is taken as fixed."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from panoworld.arrays import Array, Floats, Pixels
from panoworld.curation.patches import Pyramid, cut_patches, find_patches
from panoworld.evaluation.fidelity import grey
from panoworld.geometry.poses import arc_length
from panoworld.geometry.sphere import resize_panorama

_TRACKING_HEIGHTS = (160, 320)
_PATCH_BANDS = 14
_LEAST_LIKENESS = 0.85
_NEW_PATCHES_EVERY = 4
_ITERATIONS = 15
_FEWEST_FEATURES = 8


class _Sightings(NamedTuple):
    """One row for each time that a feature is found again."""

    feature: Array
    frame: Array
    ray: Floats
    previous_ray: Floats
    first_frame: Array
    first_ray: Floats


def recover_path(video: Pixels) -> Floats:
    """Positions (frames, 3) in the first frame's axes. All zero if nothing can be seen to move."""
    height = int(np.clip(video.shape[1], *_TRACKING_HEIGHTS))
    seen = _track(video, height)
    positions = _chain_steps(seen, len(video))
    return _adjust(seen, positions / arc_length(positions)[-1], np.pi / height) if positions.any() else positions


def path_scores(recovered: Floats, commanded: Floats) -> dict[str, float]:
    """Errors as shares of the path's length. `path_error` fits scale alone: a free rotation hides a wrong direction."""
    length = arc_length(commanded)[-1]
    scale = max((recovered * commanded).sum(), 0) / max(np.square(recovered).sum(), 1e-30)
    ours, theirs = (path - path.mean(axis=0) for path in (recovered, commanded))
    left, singular, right = np.linalg.svd(ours.T @ theirs)
    explained = (singular @ [1, 1, np.linalg.det(left @ right)]) ** 2 / max(np.square(ours).sum(), 1e-30)
    farthest = np.linalg.norm(commanded, axis=1).argmax()
    there, wanted = recovered[farthest], commanded[farthest]
    angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(there, wanted)), there @ wanted)) if there.any() else 180
    return {
        "path_error": float(np.sqrt(np.square(scale * recovered - commanded).sum(axis=1).mean()) / length),
        "path_error_sim3": float(np.sqrt(max(np.square(theirs).sum() - explained, 0) / len(theirs)) / length),
        "direction_error": float(angle),
        "direction_within_15": float(angle <= 15),
    }


def _track(video: Pixels, height: int) -> _Sightings:
    pyramids = (Pyramid(resize_panorama(grey(frame), height)) for frame in video)  # type: ignore[arg-type]
    usable = np.ones((height, 2 * height), bool)
    patches = cut_patches(next(pyramids), usable, np.zeros((0, 3)), _PATCH_BANDS)
    places, features, born = patches.places, np.arange(len(patches)), np.zeros(len(patches), int)
    count, rows = len(patches), []
    for frame, pyramid in enumerate(pyramids, 1):
        moved, likeness, _ = find_patches(patches, pyramid, np.eye(3), places, levels=2)
        kept = likeness > _LEAST_LIKENESS
        patches, features, born, previous, places = patches[kept], features[kept], born[kept], places[kept], moved[kept]
        rows.append((features, np.full(len(born), frame), places[:, 0], previous[:, 0], born, patches.places[:, 0]))
        if frame % _NEW_PATCHES_EVERY == 0 or kept.sum() <= 0.8 * len(kept):
            fresh = cut_patches(pyramid, usable, places[:, 0], _PATCH_BANDS)
            patches, places = patches.joined(fresh), np.concatenate([places, fresh.places])
            features, born = np.append(features, count + np.arange(len(fresh))), np.append(born, [frame] * len(fresh))
            count, born = count + len(fresh), born.astype(int)
    return _Sightings(*map(np.concatenate, zip(*rows, strict=True)))


def _chain_steps(seen: _Sightings, frames: int) -> Floats:
    """A first guess. Features flow away from the direction of travel, so their mean flow points against it."""
    steps = np.zeros((frames, 3))
    for frame in range(1, frames):
        rays, before = seen.ray[seen.frame == frame], seen.previous_ray[seen.frame == frame]
        if len(rays) >= _FEWEST_FEATURES:
            steps[frame] = np.linalg.lstsq(len(rays) * np.eye(3) - rays.T @ rays, (before - rays).sum(axis=0))[0]
    return np.cumsum(steps, axis=0) if np.abs(steps).max() > 1e-5 else np.zeros_like(steps)


def _adjust(seen: _Sightings, positions: Floats, pixel: float) -> Floats:
    """Robust Gauss-Newton on the positions and on each feature's inverse depth where it was first seen."""
    count, rows = seen.feature.max() + 1, np.arange(3 * len(seen.frame))
    moves = sparse.eye_array(len(positions), format="csr")
    baselines = sparse.kron(moves[seen.first_frame] - moves[seen.frame], sparse.eye_array(3), format="csr")
    nearness = np.zeros(count)
    for iteration in range(_ITERATIONS):
        baseline = (baselines @ positions.ravel()).reshape(-1, 3)
        towards = seen.first_ray + nearness[seen.feature, None] * baseline
        distance = np.linalg.norm(towards, axis=1, keepdims=True)
        predicted = towards / distance
        errors = seen.ray - predicted
        tolerance = pixel * max(0.15, 8 * 0.5**iteration)
        weights = 1 / np.sqrt(1 + np.square(errors).sum(axis=1, keepdims=True) / tolerance**2)
        slopes = (np.eye(3) - predicted[:, :, None] * predicted[:, None]) * (weights / distance)[..., None]
        by_depth = sparse.csr_array(((slopes @ baseline[..., None]).ravel(), (rows, seen.feature.repeat(3))))
        blocks = (slopes * nearness[seen.feature, None, None], np.arange(len(slopes)), np.arange(len(slopes) + 1))
        by_position = (sparse.bsr_array(blocks).tocsr() @ baselines)[:, 3:]

        # Eliminate the depths, which are independent of each other. Damping holds the scale, which nothing else does.
        residual, coupling = (errors * weights).ravel(), (by_position.T @ by_depth).tocsr()
        inverse, pull = 1 / (by_depth.power(2).sum(axis=0) + 1e-9), by_depth.T @ residual
        normal = (by_position.T @ by_position - (coupling * inverse) @ coupling.T).toarray()
        normal += np.eye(len(normal)) * (1e-5 * np.trace(normal) / len(normal) + 1e-12)
        change = np.linalg.solve(normal, by_position.T @ residual - coupling @ (inverse * pull))
        positions = positions + np.append([0, 0, 0], change).reshape(-1, 3)
        nearness = np.maximum(nearness + inverse * (pull - coupling.T @ change), 0)
    return positions
