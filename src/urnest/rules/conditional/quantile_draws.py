"""Posterior draws of conditional quantiles, paired with draws of the conditional mean."""

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.special import compute_z_scores, normal_cdf
from urnest.rules.conditional.model import RegressionModel

_SPREAD_Z_SCORES = np.linspace(-2.4, 2.4, 13)
_SPREAD_WEIGHTS = np.exp(-(_SPREAD_Z_SCORES**2) / 2) / np.exp(-(_SPREAD_Z_SCORES**2) / 2).sum()
# The constants below were set on the simulations of bench/regression_bands.py.
_SHAPE_ERROR = 0.05
"""The standard deviation of a quantile's z-score, given the mean."""
_SCALE_ERROR = 0.11
"""The standard deviation of the logarithm of the noise's scale."""
_PHASE_FACTOR = 2.0
"""Rows whose spreads differ by a factor of about 2 have independent errors of scale."""
_MAX_SHIFT = 2.5
"""The predictive includes the error of the location, so that error stays within its range."""
_MAX_Z_SCORE = 7.0
NOISE_COUNT = 3
"""The standard normal numbers in each draw's row of `noise`."""


def sample_quantiles(
    model: RegressionModel, covariates: Array, means: Array, levels: Array, noise: Array
) -> Array:
    """Return shape (draws, rows, levels), given draws of `means` of shape (draws, rows).

    Each draw reads the predictive's quantile function at a shifted and scaled z-score, so it keeps
    the support and the atoms, and its quantiles do not cross.
    """
    nodes = model.compute_quantiles(covariates, normal_cdf(_SPREAD_Z_SCORES))
    deviations = nodes - (nodes @ _SPREAD_WEIGHTS)[:, None]
    # The central spread ignores heavy tails, and the standard deviation bounds it at a large atom.
    central = (nodes[:, 8] - nodes[:, 4]) / (_SPREAD_Z_SCORES[8] - _SPREAD_Z_SCORES[4])
    spreads = np.maximum(central, np.sqrt(deviations**2 @ _SPREAD_WEIGHTS) / 3 + 1e-150)
    shifts = ((means - model.mean(covariates)) / spreads).clip(-_MAX_SHIFT, _MAX_SHIFT)
    phases = _PHASE_FACTOR * np.log(spreads)
    log_scales = _SCALE_ERROR * noise[:, 1:] @ np.array([np.cos(phases), np.sin(phases)])
    z_scores = (shifts + _SHAPE_ERROR * noise[:, :1])[..., None]
    z_scores = z_scores + np.exp(log_scales)[..., None] * compute_z_scores(levels)
    by_row = normal_cdf(z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)).swapaxes(0, 1)
    quantiles = model.compute_quantiles(covariates, by_row.reshape(len(covariates), -1))
    return quantiles.reshape(by_row.shape).swapaxes(0, 1)
