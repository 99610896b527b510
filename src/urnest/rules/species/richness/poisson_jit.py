"""Poisson quantiles, which make simulated counts monotone in their means."""

import math

import numpy as np
lazy from scipy.special import ndtri

from urnest.numerics.jit import Array, jit

_MAX_EXACT_MEAN = 40.0
"""Above this mean, the Cornish–Fisher expansion is off by 1 at under 2% of the levels."""
_MAX_EXACT_COUNT = 200
"""Ends the search where rounding keeps the cdf below a level."""


@jit
def _invert_cdf(levels: Array, z_scores: Array, means: Array) -> Array:
    out = np.empty(means.shape)
    for i in range(means.shape[0]):
        z = z_scores[i]
        for j in range(means.shape[1]):
            mean = means[i, j]
            if mean > _MAX_EXACT_MEAN:
                out[i, j] = max(np.rint(mean + math.sqrt(mean) * z + (z * z - 1) / 6), 0.0)
                continue
            count = 0
            mass = math.exp(-mean)
            cdf = mass
            while cdf < levels[i] and count < _MAX_EXACT_COUNT:
                count += 1
                mass *= mean / count
                cdf += mass
            out[i, j] = count
    return out


def compute_poisson_quantiles(levels: Array, means: Array) -> Array:
    """Return the quantile for each of `means`, at one of `levels` for each row."""
    return _invert_cdf(np.ascontiguousarray(levels), ndtri(levels), np.ascontiguousarray(means))
