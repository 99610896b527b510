"""The normal, beta and gamma kernels, which are conjugate to the three likelihoods.

A group is a `value` and a `size`: an estimate and its precision, successes and trials, or a count
and an exposure. A kernel is a `mean` and a `strength`, which is a prior sample size in the unit of
`size`. The link is the identity, the logit or the logarithm.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline, jit_reassociate
from urnest.numerics.random import derive_key, fill_log_gammas, fill_normals
from urnest.numerics.special import exp, log, normal_cdf_sf

NORMAL, BINOMIAL, POISSON = range(3)

_MIN_CUBE_ROOT_SHAPE = 10.0
"""From this shape, the cube root of a gamma variable is normal to 5e-4 in probability."""
_MAX_SERIES_TERMS = 500
_SERIES_TOLERANCE = 1e-9
MAX_PROBABILITY = 1 - 2.0**-53


@jit_inline
def _log_gamma(x: float) -> float:
    """log Γ(x) − log(2π)/2 by Stirling's series at x + 4, to 3e-9. Unlike lgamma, it vectorises."""
    shifted = x + 4
    inverse = 1 / shifted
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    return (shifted - 0.5) * log(shifted) - shifted + series - log(x * (x + 1) * (x + 2) * (x + 3))


@jit_inline
def invert_link(family: int, location: float) -> float:
    if family == BINOMIAL:
        return min(1 / (1 + math.exp(-max(location, -700.0))), MAX_PROBABILITY)
    return location if family == NORMAL else math.exp(location)


@jit_inline
def apply_link(family: int, mean: float) -> float:
    if family == BINOMIAL:
        return math.log(mean / (1 - mean))
    return mean if family == NORMAL else math.log(mean)


@jit_inline
def compute_unit_variance(family: int, mean: float) -> float:
    """The variance of an observation of size 1."""
    if family == BINOMIAL:
        return mean * (1 - mean)
    return 1.0 if family == NORMAL else mean


@jit_inline
def update_mean(family: int, mean: float, strength: float, value: float, size: float) -> float:
    """The posterior mean of a kernel given a group. The posterior strength is strength + size."""
    total = value * size if family == NORMAL else value
    return (strength * mean + total) / (strength + size)


@jit_inline
def _score_normal(mean: float, strength: float, value: float, size: float) -> float:
    precision = strength * size / (strength + size)
    return 0.5 * (log(strength / (strength + size)) - precision * (value - mean) ** 2)


@jit_inline
def _score_binomial(mean: float, strength: float, value: float, size: float) -> float:
    first = strength * mean
    second = strength * (1 - mean)
    successes = _log_gamma(first + value) - _log_gamma(first)
    failures = _log_gamma(second + (size - value)) - _log_gamma(second)
    return successes + failures - (_log_gamma(strength + size) - _log_gamma(strength))


@jit_inline
def _score_poisson(mean: float, strength: float, value: float, size: float) -> float:
    shape = strength * mean
    rising_factorial = _log_gamma(shape + value) - _log_gamma(shape)
    return (
        rising_factorial + shape * log(strength / (strength + size)) - value * log(strength + size)
    )


@jit_reassociate
def sum_log_marginals(
    family: int, mean: float, strength: float, values: Array, sizes: Array, counts: Array
) -> float:
    """The log marginal likelihood of groups under one kernel, without terms free of the kernel."""
    total = 0.0
    if family == NORMAL:
        for i in range(len(values)):
            total += counts[i] * _score_normal(mean, strength, values[i], sizes[i])
    elif family == BINOMIAL:
        for i in range(len(values)):
            total += counts[i] * _score_binomial(mean, strength, values[i], sizes[i])
    else:
        for i in range(len(values)):
            total += counts[i] * _score_poisson(mean, strength, values[i], sizes[i])
    return total


@jit
def compute_log_marginals(
    family: int, means: Array, strengths: Array, values: Array, sizes: Array
) -> Array:
    """The terms of `sum_log_marginals`, of shape (kernels, groups)."""
    out = np.empty((len(means), len(values)))
    for k in range(len(means)):
        mean, strength, row = means[k], strengths[k], out[k]
        if family == NORMAL:
            for i in range(len(values)):
                row[i] = _score_normal(mean, strength, values[i], sizes[i])
        elif family == BINOMIAL:
            for i in range(len(values)):
                row[i] = _score_binomial(mean, strength, values[i], sizes[i])
        else:
            for i in range(len(values)):
                row[i] = _score_poisson(mean, strength, values[i], sizes[i])
    return out


@jit
def fill_kernel_samples(family: int, key: int, means: Array, strengths: Array, out: Array) -> None:
    """Fill `out` with one sample from each kernel."""
    if family == NORMAL:
        fill_normals(key, out)
        for i in range(len(out)):
            out[i] = means[i] + out[i] / math.sqrt(strengths[i])
        return
    fill_log_gammas(derive_key(key, 0), means * strengths, out)
    if family == POISSON:
        for i in range(len(out)):
            out[i] = exp(out[i]) / strengths[i]
        return
    failures = np.empty(len(out))
    fill_log_gammas(derive_key(key, 1), (1 - means) * strengths, failures)
    for i in range(len(out)):
        out[i] = 1 / (1 + exp(failures[i] - out[i]))


@jit
def _compute_gamma_tails(shape: float, x: float) -> tuple[float, float]:
    """The incomplete gamma function and its complement: a series, or a continued fraction."""
    if x > 1e6:
        return 1.0, 0.0
    factor = math.exp(shape * math.log(x) - x - math.lgamma(shape))
    if x < shape + 4:
        term = total = 1 / shape
        for i in range(1, _MAX_SERIES_TERMS):
            term *= x / (shape + i)
            total += term
            if term < _SERIES_TOLERANCE * total:
                break
        cdf = min(factor * total, 1.0)
        return cdf, 1 - cdf
    fraction = 0.0
    for i in range(16, 0, -1):
        fraction = i * (i - shape) / (x + 2 * i + 1 - shape - fraction)
    sf = factor / (x + 1 - shape - fraction)
    return 1 - sf, sf


@jit
def _compute_beta_tail(first: float, second: float, x: float, complement: float) -> float:
    """The incomplete beta function below the mean, by the recurrence of its continued fraction."""
    log_beta = math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)
    factor = math.exp(first * math.log(x) + second * math.log(complement) - log_beta) / first
    previous_numerator, previous_denominator, fraction = 0.0, 1.0, 1.0
    for i in range(_MAX_SERIES_TERMS):
        base = first + 2 * i
        odd = -(first + i) * (first + second + i) * x / (base * (base + 1))
        even = (i + 1) * (second - i - 1) * x / ((base + 1) * (base + 2))
        numerator = fraction + odd * previous_numerator
        denominator = 1 + odd * previous_denominator
        scale = 1 / (denominator + even)
        previous_fraction = fraction
        fraction = (numerator + even * fraction) * scale
        previous_numerator, previous_denominator = numerator * scale, denominator * scale
        if abs(fraction - previous_fraction) < _SERIES_TOLERANCE * abs(fraction):
            break
    return min(factor * fraction, 1.0)


@jit
def compute_mixture_tails(
    family: int, weights: Array, means: Array, strengths: Array, location: float
) -> tuple[float, float]:
    """P(effect ≤ x) and P(effect > x) for a mixture of kernels, where `location` is link(x)."""
    odds = math.exp(min(max(location, -700.0), 700.0))
    cdf = sf = 0.0
    for k in range(len(weights)):
        first = means[k] * strengths[k]
        second = (1 - means[k]) * strengths[k] if family == BINOMIAL else math.inf
        if family == NORMAL:
            lower, upper = normal_cdf_sf((location - means[k]) * math.sqrt(strengths[k]))
        elif min(first, second) >= _MIN_CUBE_ROOT_SHAPE:  # Wilson and Hilferty; Paulson
            ratio = second / first if family == BINOMIAL else 1 / means[k]
            root = exp(min(location + log(ratio), 300.0) / 3)
            first_variance, second_variance = 1 / (9 * first), 1 / (9 * second)
            difference = (1 - second_variance) * root - (1 - first_variance)
            variance = second_variance * root * root + first_variance
            lower, upper = normal_cdf_sf(difference / math.sqrt(variance))
        elif family == POISSON:
            lower, upper = _compute_gamma_tails(first, odds * strengths[k])
        elif odds < (first + 1) / (second + 1):
            lower = _compute_beta_tail(first, second, odds / (1 + odds), 1 / (1 + odds))
            upper = 1 - lower
        else:
            upper = _compute_beta_tail(second, first, 1 / (1 + odds), odds / (1 + odds))
            lower = 1 - upper
        cdf += weights[k] * lower
        sf += weights[k] * upper
    return cdf / (cdf + sf), sf / (cdf + sf)
