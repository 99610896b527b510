"""The posterior of the mean of one conjugate kernel that all groups share, given its strength."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit

from .conjugate_jit import (
    BINOMIAL,
    NORMAL,
    apply_link,
    compute_unit_variance,
    invert_link,
    sum_log_marginals,
)

_MAX_NEWTON_STEPS = 60
_MAX_LAPLACE_DEVIATION = 0.2
"""Above this standard deviation on the link scale, the posterior is skewed and needs quadrature."""
_QUADRATURE_Z_SCORES = np.linspace(-8, 8, 25)


@jit
def _compute_log_posterior(
    family: int, location: float, strength: float, pooled: float, groups: tuple[Array, Array, Array]
) -> float:
    """The prior is flat for a normal mean, and Jeffreys's for a probability or a rate.

    That of a rate decays above four times the `pooled` rate, so that it is proper.
    """
    mean = invert_link(family, location)
    log_prior = 0.5 * math.log(compute_unit_variance(family, mean))
    if family not in (NORMAL, BINOMIAL):
        log_prior -= 2 * math.log1p(mean / (4 * pooled))
    return log_prior + sum_log_marginals(family, mean, strength, groups[0], groups[1], groups[2])


@jit
def integrate_means(
    family: int, strengths: Array, pooled: float, groups: tuple[Array, Array, Array]
) -> Array:
    """For each strength: the log evidence, and the posterior mean and variance of the mean.

    `groups` holds the values, sizes and counts of the distinct rows.
    """
    values, sizes, counts = groups
    out = np.empty((3, len(strengths)))
    location = apply_link(family, pooled)
    for k in range(len(strengths)):
        strength = strengths[k]
        information = weighted_sum = 0.0
        for i in range(len(sizes)):
            weight = counts[i] * sizes[i] * strength / (sizes[i] + strength)
            information += weight
            weighted_sum += weight * values[i]
        if family == NORMAL:
            mean = weighted_sum / information
            peak = _compute_log_posterior(family, mean, strength, pooled, groups)
            out[0, k], out[1, k], out[2, k] = (
                peak - math.log(information) / 2,
                mean,
                1 / information,
            )
            continue
        unit_variance = compute_unit_variance(family, invert_link(family, location))
        deviation = 1 / math.sqrt(1 + information * unit_variance)
        peak = 0.0
        for _ in range(_MAX_NEWTON_STEPS):  # with differences over one standard deviation
            peak = _compute_log_posterior(family, location, strength, pooled, groups)
            below = _compute_log_posterior(family, location - deviation, strength, pooled, groups)
            above = _compute_log_posterior(family, location + deviation, strength, pooled, groups)
            curvature = max(2 * peak - below - above, 0.01)
            slope = (above - below) / 2
            step = deviation * slope / curvature
            location += min(max(step, -1.0), 1.0)
            deviation = min(deviation / math.sqrt(curvature), 1.5)
            if abs(step) < max(0.3 * deviation, 0.02):
                peak += slope * slope / (2 * curvature)
                break
        if deviation < _MAX_LAPLACE_DEVIATION:
            mean = invert_link(family, location)
            derivative = compute_unit_variance(family, mean)
            second_derivative = derivative * (1 - 2 * mean if family == BINOMIAL else 1.0)
            out[0, k] = peak + math.log(deviation * math.sqrt(2 * math.pi))
            out[1, k] = mean + second_derivative * deviation**2 / 2
            out[2, k] = (derivative * deviation) ** 2
            continue
        total = first_moment = second_moment = 0.0
        center = invert_link(family, location)
        for z_score in _QUADRATURE_Z_SCORES:
            node = location + deviation * z_score
            weight = math.exp(_compute_log_posterior(family, node, strength, pooled, groups) - peak)
            offset = invert_link(family, node) - center
            total += weight
            first_moment += weight * offset
            second_moment += weight * offset * offset
        spacing = deviation * (_QUADRATURE_Z_SCORES[1] - _QUADRATURE_Z_SCORES[0])
        out[0, k] = peak + math.log(total * spacing)
        out[1, k] = center + first_moment / total
        out[2, k] = second_moment / total - (first_moment / total) ** 2
    return out
