"""Quantiles, tail probabilities and draws of effects whose posteriors are mixtures of kernels."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, sample_uniform
from urnest.numerics.special import compute_z_score

from .conjugate_jit import (
    BINOMIAL,
    NORMAL,
    apply_link,
    compute_mixture_tails,
    compute_unit_variance,
    fill_kernel_samples,
    invert_link,
    update_mean,
)

_NEGLIGIBLE_WEIGHT = 1e-4
"""A quantile ignores kernels whose weight is below this fraction of its tail probability."""
_Z_SCORE_TOLERANCE = 1e-4
_MAX_ITERATIONS = 200
_MAX_LOCATION = 700.0
"""The limit of a logit or logarithm."""


@jit
def _find_quantile(
    family: int, weights: Array, means: Array, strengths: Array, target: float
) -> float:
    """Solve for the z-score `target` on the link scale, by secants inside a bracket."""
    total = weights.sum()
    mean = variance = 0.0
    for k in range(len(weights)):
        mean += weights[k] * means[k] / total
    for k in range(len(weights)):
        within = compute_unit_variance(family, means[k]) / strengths[k]
        variance += weights[k] * (within + (means[k] - mean) ** 2) / total
    scale = math.sqrt(variance)
    if family != NORMAL:
        scale = min(scale / compute_unit_variance(family, mean), 2.0)
    location = apply_link(family, mean) + scale * target
    low, high = -math.inf, math.inf
    previous_location = previous_error = math.nan
    for iteration in range(_MAX_ITERATIONS):
        cdf, sf = compute_mixture_tails(family, weights, means, strengths, location)
        error = compute_z_score(cdf, sf) - target
        if abs(error) < _Z_SCORE_TOLERANCE or (family != NORMAL and abs(location) > _MAX_LOCATION):
            break
        if error < 0:
            low = location
        else:
            high = location
        inverse_slope = (location - previous_location) / (error - previous_error)
        previous_location, previous_error = location, error
        if high - low == math.inf:
            scale = min(inverse_slope, 4 * scale) if inverse_slope > 0 else scale * (1 + iteration)
            location -= error * scale
        else:
            location -= error * inverse_slope
            if not low < location < high or (iteration > 5 and iteration % 2):
                location = (low + high) / 2
        if family != NORMAL:
            location = min(max(location, -_MAX_LOCATION - 1), _MAX_LOCATION + 1)
        if location == previous_location:
            break
    return 0.0 if family != NORMAL and location < -_MAX_LOCATION else invert_link(family, location)


@jit
def find_quantiles(
    family: int, weights: Array, means: Array, strengths: Array, levels: Array
) -> Array:
    """The quantiles of each row's mixture, of shape (rows, levels)."""
    out = np.empty((len(weights), len(levels)))
    tail = 0.5
    for level in levels:
        if 0 < level < 1:
            tail = min(tail, level, 1 - level)
    retained = np.empty((3, weights.shape[1]))
    for i in range(len(weights)):
        count = 0
        for k in range(weights.shape[1]):
            if weights[i, k] > _NEGLIGIBLE_WEIGHT * tail:
                retained[0, count] = weights[i, k]
                retained[1, count] = means[i, k]
                retained[2, count] = strengths[i, k]
                count += 1
        for j, level in enumerate(levels):
            if level <= 0:
                out[i, j] = -math.inf if family == NORMAL else 0.0
            elif level >= 1:
                out[i, j] = 1.0 if family == BINOMIAL else math.inf
            else:
                out[i, j] = _find_quantile(
                    family,
                    retained[0, :count],
                    retained[1, :count],
                    retained[2, :count],
                    compute_z_score(level, 1 - level),
                )
    return out


@jit
def compute_upper_tails(
    family: int, weights: Array, means: Array, strengths: Array, threshold: float
) -> Array:
    """P(effect > threshold) for each row's mixture."""
    if threshold <= (-math.inf if family == NORMAL else 0.0):
        return np.ones(len(weights))
    out = np.zeros(len(weights))
    if threshold < (1.0 if family == BINOMIAL else math.inf):
        location = apply_link(family, threshold)
        for i in range(len(weights)):
            out[i] = compute_mixture_tails(family, weights[i], means[i], strengths[i], location)[1]
    return out


@jit
def fill_effects(
    family: int,
    rows: tuple[Array, Array, Array],
    draws: tuple[Array, Array, Array],
    recursion: tuple[Array, Array, Array],
    likelihoods: Array,
    out: Array,
) -> None:
    """Fill `out`, of shape (rows, draws), with posterior draws of the effects.

    `rows` holds values, sizes and random keys. `draws` holds each draw's replicate of the
    recursion, or −1 and the mean and strength of its parametric kernel. `recursion` holds the
    weights of the replicates, and the means and strengths of their kernels.
    """
    values, sizes, keys = rows
    replicates, draw_means, draw_strengths = draws
    weights, kernel_means, kernel_strengths = recursion
    means, strengths = draw_means.copy(), draw_strengths.copy()
    updated_means, updated_strengths = np.empty(len(means)), np.empty(len(means))
    cumulative = np.empty(weights.shape)
    for i in range(len(values)):
        for replicate in range(len(weights)):
            total = 0.0
            for k in range(weights.shape[1]):
                total += weights[replicate, k] * likelihoods[i, k]
                cumulative[replicate, k] = total
        key = derive_key(keys[i], 0)
        for draw in range(len(replicates) if len(weights) else 0):
            replicate = replicates[draw]
            if replicate < 0:
                continue
            target = sample_uniform(key, draw) * cumulative[replicate, -1]
            index = 0
            for k in range(weights.shape[1] - 1):  # without branches, unlike a binary search
                index += cumulative[replicate, k] < target
            means[draw], strengths[draw] = kernel_means[index], kernel_strengths[index]
        value, size = values[i], sizes[i]
        for draw in range(len(means)):
            updated_means[draw] = update_mean(family, means[draw], strengths[draw], value, size)
            updated_strengths[draw] = strengths[draw] + size
        key = derive_key(keys[i], 1)
        fill_kernel_samples(family, key, updated_means, updated_strengths, out[i])
