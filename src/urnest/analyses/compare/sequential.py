"""Intervals that hold at every look, and the forecast of a decision.

The boundary is Robbins' normal mixture, whose z-score is crossed at any time with probability at
most α. Much of that α is spent long after any experiment has ended, so with a planned size, more of
it is moved to before twice that size.
"""

import math

import numpy as np
from scipy.special import lambertw

from urnest.numerics.jit import Array

DEFAULT_TUNING_SIZE = 10_000
"""Without a planned size, intervals are narrowest relative to fixed ones at this many units."""
_HORIZON = 2.0
# The factors on α until `_HORIZON` times the planned size, and after it. The error rate is
# α (early · q + late · (1 − q)), where q is the probability of crossing before the horizon under
# the mixture itself. That is below 0.6 at the levels from 0.8 up, so the rate is below α.
_EARLY_FACTOR = 1.5
_LATE_FACTOR = 0.25
_MAX_SHIFTED_ALPHA = 0.2


def compute_critical_value(size: float, planned_size: int | None, level: float) -> float:
    """Return the half-width of the confidence sequence at `size` units, in standard errors."""
    alpha = 1 - level
    # This ratio of the mixture's variance to the estimate's minimises the boundary.
    variance_ratio = -lambertw(-(alpha**2) / math.e, -1).real - 1
    variance_ratio *= size / (planned_size or DEFAULT_TUNING_SIZE)
    if planned_size is not None and alpha <= _MAX_SHIFTED_ALPHA:
        alpha *= _EARLY_FACTOR if size <= _HORIZON * planned_size else _LATE_FACTOR
    return math.sqrt((1 + 1 / variance_ratio) * math.log((1 + variance_ratio) / alpha**2))


def forecast_exclusion(
    draws: Array, estimate: float, bounds: tuple[float, float], future_proportion: float
) -> float:
    """Return the probability that an interval excludes 0 after more units from the same urn.

    The estimate is a martingale under predictive resampling. Once `future_proportion` of all units
    are new, it has moved by that proportion of the posterior variance, and the rest remains.
    `bounds` is the interval of the future rule, at today's standard error.
    """
    low, high = bounds
    centers = estimate + math.sqrt(future_proportion) * (draws - estimate)
    centers += (1 - future_proportion) * (low / 2 + high / 2 - estimate)  # skewness shifts by 1 / n
    radius = math.sqrt(1 - future_proportion) * (high / 2 - low / 2)
    return float((np.abs(centers) > radius).mean())
