"""The two members of the average in `fit_mixing`: one conjugate kernel, and Newton's recursion."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from urnest.numerics.jit import Array
from urnest.numerics.special import compute_z_scores

from .conjugate_jit import (
    BINOMIAL,
    NORMAL,
    POISSON,
    compute_log_marginals,
    fill_kernel_samples,
    sum_log_marginals,
)
from .likelihoods import Likelihood
from .parametric_jit import integrate_means
from .recursion import (
    STEP_GAIN,
    compute_resampling_steps,
    compute_step_sizes,
    resample_weights,
    scale_likelihoods,
)
from .recursion_jit import run_recursion

_STRENGTH_COUNT = 16
_MAX_REFINEMENTS = 12
_LOG_DENSITY_RANGE = 8.0
"""Strengths whose log posterior is further than this below the maximum are dropped."""
_MAX_SHAPE = 1e10
"""Above this shape of a beta or gamma kernel, differences of log Γ lose their precision."""
_QUANTILE_NODE_COUNT = 24
_EVEN_NODE_COUNT = 22
_KERNEL_WIDTH = 0.6
"""The standard deviation of a kernel, relative to the larger distance to an adjacent node."""
_OUTLIER_Z_SCORE = 3.0
_FITTING_EXPONENT = 0.67
"""Large steps deconvolve faster, and the average over orders removes most of their noise.

Resampling continues with the exponent 1, whose variance is of the order 1/n, like that average's.
"""
_REPLICATE_COUNT = 32
_RESAMPLING_STEP_COUNT = 8
_TOTAL_STEP_COUNT = 20_000
"""The number of orders is about this over the number of groups, from 4 to `_REPLICATE_COUNT`."""
_RESERVED_GROUP_COUNT = 2.0
"""The initial weights keep the share of this many groups, so that no outlier loses its kernel."""


class Groups(NamedTuple):
    """The distinct informative rows in ascending order, and the number of groups with each."""

    values: Array
    sizes: Array
    counts: Array

    def repeat_indices(self) -> Array:
        """Return the row index of each group."""
        return np.arange(len(self.counts)).repeat(self.counts.astype(np.int64))


class ParametricMember(NamedTuple):
    """A grid posterior of the strength, with the posterior moments of the mean at each node."""

    weights: Array
    strengths: Array
    means: Array
    variances: Array

    def get_mode(self) -> tuple[float, float]:
        """Return the mean and strength at the node with the largest weight."""
        index = self.weights.argmax()
        return self.means[index], self.strengths[index]


class RecursionMember(NamedTuple):
    """Kernels, and draws of their weights of shape (replicates, kernels)."""

    weights: Array
    strengths: Array
    means: Array
    log_score: float
    """The prequential log score, minus the log score of the fitted parametric member."""


def fit_parametric(family: int, groups: Groups) -> ParametricMember:
    """Integrate over the kernel's mean and strength.

    The shrinkage of a group of median size has a Beta(1/2, 1) prior. The standard deviation of
    normal effects then has a Cauchy tail, and less mass near zero than under a half-Cauchy prior,
    whose intervals are too short for 5 to 20 groups.
    """
    values, sizes, counts = groups
    median_size = float(np.median(sizes[groups.repeat_indices()]))
    pooled = 0.0
    high = 100 * counts.sum() * median_size
    if family == NORMAL:
        low = 1e-3 / max(np.ptp(values) ** 2, 1 / median_size)
    elif family == BINOMIAL:
        pooled = (counts @ values + 0.5) / (counts @ sizes + 1)
        low, high = 0.1, min(high / min(pooled, 1 - pooled), _MAX_SHAPE)
        median_size = max(median_size, 0.5 / (pooled * (1 - pooled)))
    else:
        pooled = (counts @ values + 0.5) / (counts @ sizes)
        median_size = max(median_size, 0.5 / pooled)
        high = min(100 * counts.sum() * median_size, _MAX_SHAPE / pooled)
        low = 0.01 / max(pooled, np.mean(values / np.maximum(sizes, median_size)))
    columns = values, sizes, counts
    bounds = math.log(high), math.log(low)
    for _ in range(_MAX_REFINEMENTS):
        log_strengths = np.linspace(*bounds, _STRENGTH_COUNT)
        strengths = np.exp(log_strengths)
        log_weights, means, variances = integrate_means(family, strengths, pooled, columns)
        log_weights += log_strengths / 2 - 1.5 * np.log(strengths + median_size)
        retained = np.flatnonzero(log_weights >= log_weights.max() - _LOG_DENSITY_RANGE)
        if len(retained) >= _STRENGTH_COUNT // 2 - 1:
            break
        first, last = max(retained[0] - 1, 0), min(retained[-1] + 1, _STRENGTH_COUNT - 1)
        bounds = log_strengths[first], log_strengths[last]
    weights = np.exp(log_weights[retained] - log_weights.max())
    return ParametricMember(
        weights / weights.sum(), strengths[retained], means[retained], variances[retained]
    )


def _estimate_locations(family: int, values: Array, sizes: Array) -> tuple[Array, Array]:
    """Return the estimates of the effects on the link scale, and their standard errors."""
    if family == NORMAL:
        return values, sizes**-0.5
    if family == POISSON:
        return np.log((values + 0.5) / sizes), (values + 0.5) ** -0.5
    successes, failures = values + 0.5, sizes - values + 0.5
    return np.log(successes / failures), np.sqrt(1 / successes + 1 / failures)


def _select_locations(family: int, groups: Groups, mean: float, strength: float) -> Array:
    """Return a plausible effect for each group, on the link scale.

    It is a quantile of the parametric posterior, or the raw estimate where that is an outlier.
    """
    rows = groups.repeat_indices()
    values, sizes = groups.values[rows], groups.sizes[rows]
    raw, raw_errors = _estimate_locations(family, values, sizes)
    if family == NORMAL:
        updated = (strength * mean + values * sizes) / (strength + sizes)
    else:
        updated = strength * mean + values
    shrunk, errors = _estimate_locations(family, updated, strength + sizes)
    levels = (0.5 + np.arange(len(rows)) * (math.sqrt(5) - 1) / 2) % 1  # evenly spread
    is_outlier = np.abs(raw - np.median(shrunk)) > _OUTLIER_Z_SCORE * raw_errors
    return np.where(is_outlier, raw, shrunk + errors * compute_z_scores(levels))


def _build_kernels(family: int, locations: Array) -> tuple[Array, Array]:
    """Return the means and strengths of overlapping kernels that are narrow where groups are dense.

    The last kernel spans all `locations`.
    """
    ordered = np.sort(locations)
    low, high = ordered[0], ordered[-1]
    # The nodes are quantiles of a mixture of the locations and the uniform distribution.
    ranks = np.linspace(0, _QUANTILE_NODE_COUNT, len(ordered))
    ranks += _EVEN_NODE_COUNT * (ordered - low) / max(high - low, 1e-300)
    nodes = np.interp(np.arange(_QUANTILE_NODE_COUNT + _EVEN_NODE_COUNT + 1), ranks, ordered)
    gaps = np.pad(np.diff(nodes), 1)
    widths = np.append(_KERNEL_WIDTH * np.maximum(gaps[:-1], gaps[1:]), (high - low) / 2)
    nodes = np.append(nodes, (low + high) / 2)
    if family == NORMAL:
        return nodes, np.maximum(widths, 1e-12) ** -2
    precisions = np.maximum(widths, _MAX_SHAPE**-0.5) ** -2
    if family == POISSON:
        return np.exp(nodes), precisions / np.exp(nodes)
    means = special.expit(np.clip(nodes, -35, 35))
    return means, np.minimum(precisions / (means * (1 - means)), _MAX_SHAPE)


def compute_likelihoods(
    family: int, means: Array, strengths: Array, values: Array, sizes: Array
) -> tuple[Array, Array]:
    """Return `scale_likelihoods` of the rows under the kernels."""
    return scale_likelihoods(compute_log_marginals(family, means, strengths, values, sizes).T)


def fit_recursion(
    likelihood: Likelihood, groups: Groups, parametric: ParametricMember, min_log_score: float
) -> RecursionMember | None:
    """Run the recursion in fixed orders, and continue each by predictive resampling.

    The kernels come from the data, so the score is relative to the parametric member's fitted
    kernel and not to its evidence. The result is None if the score is below `min_log_score`.
    """
    family = likelihood.family
    mode = parametric.get_mode()
    means, strengths = _build_kernels(family, _select_locations(family, groups, *mode))
    likelihoods, shifts = compute_likelihoods(family, means, strengths, groups.values, groups.sizes)
    rows = groups.repeat_indices()
    initial = np.full(len(means), 1 / len(means))
    reserved = _RESERVED_GROUP_COUNT / (len(rows) + _RESERVED_GROUP_COUNT)

    def add_reserve(columns: Array) -> Array:
        reserve = reserved * columns.mean(axis=1, keepdims=True)
        columns *= 1 - reserved
        columns += reserve
        return columns

    add_reserve(likelihoods)
    generator = np.random.default_rng(0)
    order_count = min(max(_TOTAL_STEP_COUNT // len(rows), 4), _REPLICATE_COUNT)
    weights = np.tile(initial, (order_count, 1))
    step_sizes = compute_step_sizes(0, len(rows), _FITTING_EXPONENT) / STEP_GAIN
    scores = [
        run_recursion(order_weights, likelihoods, generator.permutation(rows), step_sizes).sum()
        for order_weights in weights
    ]
    log_score = np.mean(scores) + groups.counts @ shifts - sum_log_marginals(family, *mode, *groups)
    if log_score < min_log_score:
        return None

    def simulate_likelihoods(indices: Array) -> Array:
        effects = np.empty(len(indices))
        key = int(generator.integers(2**63))
        fill_kernel_samples(family, key, means[indices], strengths[indices], effects)
        sizes = groups.sizes[rows[generator.integers(len(rows), size=len(indices))]]
        column = sizes**-0.5 if family == NORMAL else sizes
        values = likelihood.sample_values(effects, column, generator)
        return compute_likelihoods(family, means, strengths, values, sizes)[0]

    weights = np.tile(add_reserve(weights).mean(axis=0), (_REPLICATE_COUNT, 1))
    step_sizes = compute_resampling_steps(len(rows), 1.0, _RESAMPLING_STEP_COUNT)
    resample_weights(weights, step_sizes, simulate_likelihoods, generator)
    return RecursionMember(weights, strengths, means, float(log_score))
