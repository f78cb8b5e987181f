"""The Fréchet distance between Gaussians fitted to two sets of features."""

import numpy as np

from panoworld.arrays import Floats


def frechet_distance(first: Floats, second: Floats) -> float:
    """Each is (samples, features), with two samples or more.

    With covariances AᵀA and BᵀB, the trace of the root of their product is the sum of the singular values of A·Bᵀ. That
    needs no matrix root, and holds with fewer samples than features.
    """
    means, roots = [], []
    for features in (first.astype(np.float64), second.astype(np.float64)):
        means.append(features.mean(axis=0))
        roots.append(np.linalg.qr(features - means[-1], mode="r") / np.sqrt(len(features) - 1))
    spread = sum(np.square(root).sum() for root in roots) - 2 * np.linalg.norm(roots[0] @ roots[1].T, "nuc")
    return max(float(np.square(means[0] - means[1]).sum() + spread), 0.0)
