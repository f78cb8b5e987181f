"""Smoothers that choose their own stiffness by likelihood. Each is a banded least-squares problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

from panoworld.arrays import Floats

JERK = 3
_STIFFNESSES = 10.0 ** np.arange(-4, 10.1, 0.5)
_FIRST_DRIFT = np.radians(0.5)
_DRIFT_CHANGES = np.radians([0.01, 0.03, 0.1, 0.3, 1, 3, 10])
"""Radians a second by which a drift may change in a second."""


@dataclass(frozen=True)
class Separation:
    walk: Floats
    drift: Floats
    cost: float
    """Minus twice the log-likelihood, up to a constant."""


def whittaker(times: Floats, values: Floats, weights: Floats, least_noise: float) -> tuple[Floats, float, float]:
    """Smooth by penalising jerk. Returns the values, the noise left in them, and the seconds that were averaged."""
    interval = float(np.median(np.diff(times)))
    jerk = _derivative(times / interval, JERK)
    penalty = jerk.T @ jerk
    bands, roughness, freedom = _bands(penalty, JERK), penalty @ values, len(times) - JERK
    fits = []
    for stiffness in _STIFFNESSES[_STIFFNESSES * bands.max() < 1e13]:
        system = stiffness * bands
        system[0] += weights
        noise, log_determinant = _solve(system, stiffness * roughness)
        variance = max((weights @ noise**2 + stiffness * np.sum((jerk @ (values - noise)) ** 2)) / freedom, 1e-20)
        fits.append((freedom * np.log(variance / stiffness) + log_determinant, stiffness, variance, noise))
    noisy_enough = [fit for fit in fits if fit[2] >= least_noise**2] or fits[-1:]
    _, stiffness, variance, noise = min(noisy_enough, key=lambda fit: fit[0])
    samples = max(1.0, 3 * stiffness ** (1 / (2 * JERK)))
    return values - noise, float(np.sqrt(variance / samples)), samples * interval / 2


def kalman_separate(times: Floats, measured: Floats, noise: Floats, walk: Floats) -> tuple[Separation, Separation]:
    """Split measurements (N, D) into a random walk, a smooth drift and white noise: once without drift, once with.

    `noise` (N) and `walk` (N − 1) are variances. This is the Kalman smoother of (walk, drift, drift's rate), solved
    in its information form.
    """
    count, intervals = len(times), np.diff(times)
    same, steps = sparse.eye_array(count, format="csr"), _derivative(np.arange(count, dtype=float), 1)
    without, cost = _fit(sparse.vstack([same, steps]), np.concatenate([noise, walk]), measured)

    # The unknowns alternate, walk then drift, which keeps the system banded.
    of_walk, of_drift = (sparse.kron(same, [pick], format="csr") for pick in ([1, 0], [0, 1]))
    drift_rows = sparse.vstack([same[:1], _derivative(times, 1)[:1], _derivative(times, 2)])
    design = sparse.vstack([of_walk + of_drift, steps @ of_walk, drift_rows @ of_drift])
    fits = [
        _fit(design, np.concatenate([noise, walk, [noise[0], _FIRST_DRIFT**2], change**2 / intervals[1:]]), measured)
        for change in _DRIFT_CHANGES
    ]
    both, best_cost = min(fits, key=lambda fit: fit[1])
    # Derivatives are a change of variables, which the likelihood must not count.
    best_cost += (
        2 * measured.shape[1] * float(np.log(intervals).sum() + np.log((intervals[1:] + intervals[:-1]) / 2).sum())
    )
    return Separation(without, np.zeros_like(without), cost), Separation(both[0::2], both[1::2], best_cost)


def _fit(design: Any, variances: Floats, measured: Floats) -> tuple[Floats, float]:
    """Weighted least squares, where the rows beyond the measurements should come to zero."""
    targets = np.pad(measured, ((0, len(variances) - len(measured)), (0, 0)))
    weighted = design.T @ sparse.diags_array(1 / variances)
    solution, log_determinant = _solve(_bands(weighted @ design, 4), weighted @ targets)
    misfit = ((design @ solution - targets) ** 2 / variances[:, None]).sum()
    return solution, float(misfit + measured.shape[1] * (log_determinant + np.log(variances).sum()))


def _derivative(times: Floats, order: int) -> Any:
    rows = sparse.eye_array(len(times), format="csr")
    for reach in range(1, order + 1):
        rows = sparse.diags_array(reach / (times[reach:] - times[:-reach])) @ (rows[1:] - rows[:-1])
    return rows


def _bands(symmetric: Any, reach: int) -> Floats:
    return np.array([np.pad(symmetric.diagonal(band), (0, band)) for band in range(reach + 1)])


def _solve(bands: Floats, right: Floats) -> tuple[Floats, float]:
    factor = cholesky_banded(bands, lower=True)
    return cho_solve_banded((factor, True), right), 2 * float(np.log(factor[0]).sum())
