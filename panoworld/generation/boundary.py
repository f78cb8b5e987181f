"""The boundary refiner: carries the photo's fine detail into the generated frames, which have less.

Since rotation never reaches the model, a generated frame differs from the photo by parallax alone, and one depth for
each of the photo's pixels explains it. A sphere sweep reads that depth off the first clip. The photo is then moved to
each later camera position, and lends the frame its high frequencies wherever the two still agree.
"""

from typing import cast

import numpy as np

from panoworld.arrays import Floats, Pixels
from panoworld.geometry.poses import arc_length
from panoworld.geometry.sphere import blur_panorama, pixel_rays, resize_panorama, sample_panorama
from panoworld.media.sharpness import sharpness

_SWEEP_HEIGHT = 128
_SWEPT_FRAMES, _SWEPT_METRES = 6, 1.5
_NEARNESS = np.linspace(0, 1, 17, dtype=np.float32) ** 1.5
"""The inverse depths that are tried, in 1/m."""
_DETAIL_PIXELS = 6.0
"""Structure finer than this is lent. The model decides the rest."""
_PARALLAX_PIXELS, _DISAGREEMENT_LEVELS = 5.0, 35.0
"""Trust in the moved photo falls to 1/e at either."""
_FULL_STRENGTH_GAP = 0.1
_CODING_STEP_LEVELS = 6.0
"""A larger step across the photo's edge is taken to be in the scene."""


class BoundaryRefiner:
    def __init__(self, photo: Pixels, frames: Pixels, positions: Floats) -> None:
        """`frames` are the first clip's, at `positions` (N, 3) in the photo's axes."""
        self._photo = _joined(photo.astype(np.float32))
        # A model whose frames are already as sharp as the photo is left alone.
        gap = 1 - sharpness(frames[1]) / max(sharpness(photo), 1e-6)
        self._strength = float(np.clip(gap / _FULL_STRENGTH_GAP, 0, 1))
        last = min(int(np.searchsorted(arc_length(positions), _SWEPT_METRES)), len(frames) - 1)
        chosen = np.unique(np.ceil(np.linspace(0, last, _SWEPT_FRAMES + 1)).astype(int))[1:]
        self._nearness = _sweep(photo, frames[chosen], positions[chosen].astype(np.float32))

    def refine(self, frame: Pixels, position: Floats) -> Pixels:
        if not self._strength:
            return frame
        height = len(frame)
        moves = resize_panorama(self._parallax(position.astype(np.float32)), height)
        moved_photo = sample_panorama(self._photo, _unit(pixel_rays(height, 2 * height) + moves))
        difference = moved_photo - frame
        disagreement = blur_panorama(difference, _DETAIL_PIXELS)
        doubt = _squares(disagreement) / (3 * _DISAGREEMENT_LEVELS**2)
        doubt += _squares(moves) * (height / np.pi / _PARALLAX_PIXELS) ** 2
        refined = frame + self._strength * np.exp(-doubt)[..., None] * (difference - disagreement)
        return cast(Pixels, np.clip(refined + 0.5, 0, 255).astype(np.uint8))

    def _parallax(self, position: Floats) -> Floats:
        """What to add to each ray from `position` to look at the same point from where the photo was taken."""
        rays, nearness = pixel_rays(*self._nearness.shape), self._nearness
        for _ in range(2):  # depth is known at the photo's pixels, and which one a ray meets depends on the depth
            nearness = sample_panorama(self._nearness, _unit(rays + nearness[..., None] * position))
        return _unit(rays + nearness[..., None] * position) - rays


def _joined(photo: Floats) -> Floats:
    """Without the seam that compression leaves: a codec smooths the borders of its blocks, but not this one."""
    before, last, first, after = photo[:, [-2, -1, 0, 1]].swapaxes(0, 1)
    excess = np.clip(first - last - (after - first + last - before) / 2, -_CODING_STEP_LEVELS, _CODING_STEP_LEVELS)
    photo[:, 0], photo[:, -1] = first - excess / 3, last + excess / 3
    return photo


def _sweep(photo: Pixels, frames: Pixels, positions: Floats) -> Floats:
    """The inverse depth of each of the photo's pixels that best explains `frames`."""
    height = min(len(photo), _SWEEP_HEIGHT)
    target, *views = (blur_panorama(resize_panorama(image, height).astype(np.float32), 1) for image in (photo, *frames))
    rays = pixel_rays(height, 2 * height)

    def cost(nearness: float) -> Floats:
        seen = (sample_panorama(view, _unit(rays - nearness * at)) for view, at in zip(views, positions, strict=True))
        return blur_panorama(np.mean([_squares(view - target) for view in seen], axis=0), 3)

    costs = np.array([cost(nearness) for nearness in _NEARNESS])
    least = costs.min(axis=0)
    # A soft minimum, and softer where no depth fits well, so that the depth is smooth where the picture says little.
    weights = np.exp((least - costs) / (45 + 0.2 * least))
    return blur_panorama(np.tensordot(_NEARNESS, weights / weights.sum(axis=0), 1), 2.5)


def _squares(vectors: Floats) -> Floats:
    return cast(Floats, np.einsum("...i,...i", vectors, vectors))


def _unit(vectors: Floats) -> Floats:
    return cast(Floats, vectors / np.sqrt(np.maximum(_squares(vectors), 1e-12))[..., None])
