"""Monotone transforms, and the densities of Student-t mixtures on the transformed scales."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.special import LOG_SQRT_TWO_PI, compute_z_score, exp, log

# The families of transforms. The last two map the named distribution to the standard normal.
LINEAR, ASINH, LOG, EXPONENTIAL, UNIFORM = range(5)

# The columns of `transforms`. Points are clipped to [`_CLIP_LOW`, `_CLIP_HIGH`], the observations
# nearest to the edges. Beyond an edge, the density falls at `_DECAY` times its value there.
_FAMILY, _ORIGIN, _UNIT, _LOW_EDGE, _HIGH_EDGE, _CLIP_LOW, _CLIP_HIGH, _DECAY, _SIZE = range(9)
# The rows of `components`. With ν degrees of freedom, the last two are ν · scale² and ν / 2.
_MASS, _CENTER, _SQUARED_WIDTH, _SHAPE = range(4)

# Beyond the data, mixtures are no heavier than a Pareto tail of this index. `tails` adds the rest.
TAIL_INDEX = 2.5


@jit
def apply_transform(family: int, origin: float, unit: float, points: Array) -> tuple[Array, Array]:
    """Return the family's function of (points − origin) / unit, and its log Jacobians."""
    values = np.empty(len(points))
    log_jacobians = np.empty(len(points))
    log_unit = math.log(abs(unit))
    for i in range(len(points)):
        u = (points[i] - origin) / unit
        log_slope = 0.0
        if family == ASINH:
            values[i] = math.asinh(u)
            log_slope = -0.5 * math.log(1 + u * u)
        elif family == LOG:
            values[i] = math.log(max(u, 1e-300))
            log_slope = -values[i] if u > 0 else -math.inf
        elif family == LINEAR:
            values[i] = u
        else:
            cdf = u
            sf = 1 - u
            if family == EXPONENTIAL:
                log_slope = -max(u, 0.0)
                cdf = -math.expm1(log_slope)
                sf = math.exp(log_slope)
            values[i] = compute_z_score(cdf, sf)
            log_slope += values[i] ** 2 / 2 + LOG_SQRT_TWO_PI
        log_jacobians[i] = log_slope - log_unit
    return values, log_jacobians


@jit
def evaluate_mixtures(
    points: Array, transforms: Array, components: Array, is_periodic: bool
) -> Array:
    """Return the sum of the mixtures' densities.

    Each row of `transforms` applies to the next `_SIZE` columns of `components`.
    """
    size = len(points)
    total = np.zeros(size)
    clipped = np.empty(size)
    densities = np.empty(size)
    start = 0
    for row in transforms:
        low_edge, high_edge, decay = row[_LOW_EDGE], row[_HIGH_EDGE], row[_DECAY]
        clip_low, clip_high = row[_CLIP_LOW], row[_CLIP_HIGH]
        for i in range(size):
            clipped[i] = min(max(points[i], clip_low), clip_high)
            densities[i] = 0.0
        values, log_jacobians = apply_transform(
            int(row[_FAMILY]), row[_ORIGIN], row[_UNIT], clipped
        )
        stop = start + int(row[_SIZE])
        for k in range(start, stop):
            center, shape = components[_CENTER, k], components[_SHAPE, k]
            precision = 1 / components[_SQUARED_WIDTH, k]
            # Γ(a + ½) / Γ(a), to six digits for a ≥ 2.
            gamma_ratio = math.sqrt(shape) * math.exp(-1 / (8 * shape) + 1 / (192 * shape**3))
            height = components[_MASS, k] * gamma_ratio * math.sqrt(precision / math.pi)
            if height > 0:
                for i in range(size):
                    squared_distance = min(precision * (values[i] - center) ** 2, 1e300)
                    densities[i] += height * exp(-(shape + 0.5) * log(1 + squared_distance))
        start = stop
        for i in range(size):
            densities[i] *= exp(log_jacobians[i])
        for i in range(size):
            excess = max(low_edge - points[i], points[i] - high_edge)
            if is_periodic and (excess > 0 or points[i] == high_edge):
                continue
            if excess > 0:
                rate = max(decay * densities[i], 1.0) / TAIL_INDEX
                densities[i] *= (1 + excess * rate) ** -(TAIL_INDEX + 1)
            total[i] += densities[i]
    return total


@jit
def bound_tails(
    points: Array, densities: Array, median: float, extremes: Array, radii: Array, caps: Array,
    floor: float,
) -> None:  # fmt: skip
    """Cap `densities` beyond the data by Pareto tails, and add a wide component of height `floor`.

    For the lower and the upper side, `extremes` has the outermost observation, `radii` its distance
    from the median, and `caps` the maximum density just beyond it.
    """
    for i in range(len(points)):
        side = int(points[i] > median)
        excess = max(extremes[0] - points[i], points[i] - extremes[1]) / radii[side]
        if excess > 0:
            densities[i] = min(densities[i], caps[side] * (1 + excess) ** -(TAIL_INDEX + 1))
        distance = (points[i] - median) / radii[side]
        densities[i] += floor * (1 + distance * distance) ** (-(TAIL_INDEX + 1) / 2)
