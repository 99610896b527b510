"""Corrections of the mixture density by smoothed ratios of observed to expected bin counts.

They make statistics consistent for data of any shape. In order, `correct_density` removes
significant residuals, shrinks towards the coarse bin counts, and tilts towards the sample mean.
"""

import math

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.linear import convolve_gaussian
from urnest.numerics.special import compute_z_scores
from urnest.rules.density.grid import DensityGrid
from urnest.rules.density.standardized_sample import StandardizedSample

# The number of bins is n / `_OBSERVATIONS_PER_BIN`, within these bounds.
_MIN_BINS = 40
_MAX_BINS = 600
_OBSERVATIONS_PER_BIN = 8

# Smaller samples have too little power to detect a residual.
_MIN_RESIDUAL_SAMPLE_SIZE = 150
# The passes over the residuals stop early once the chi-square of a correction is below this value.
_MAX_RESIDUAL_PASSES = 3
_CONVERGED_CHI_SQUARE = 10
# The mean squared z-score up to which the residuals in a window are sampling noise.
_NOISE_THRESHOLD = 5.5
# Windows narrow by this ratio, down to these standard deviations in bins.
_WINDOW_RATIO = 1.6
_MIN_WINDOW_WIDTH = 0.45
_MIN_ROUNDED_WINDOW_WIDTH = 0.9
# The correction of insignificant residuals is phased in from ½ to 1½ times this sample size.
_LARGE_SAMPLE_SIZE = 20_000
# Offsets the variance that a bin's own count removes from its residual about the local mean.
_DISPERSION_INFLATION = 1.3

# Standard deviations of the shrinkage windows, in z-scores. The fine pass adds little variance
# from `_MIN_FINE_SAMPLE_SIZE` observations on.
_COARSE_BANDWIDTH = 0.4
_FINE_BANDWIDTH = 0.3
_MIN_FINE_SAMPLE_SIZE = 1000
_MAX_COARSE_WINDOWS = 80
# The mean squared z-score of the windows' residuals under a mixture of the right form. It is below
# 1 because the mixture was fitted to the same data. The mean is over this bandwidth in z-scores.
_FITTED_SQUARED_Z = 0.35
_FINE_FITTED_SQUARED_Z = 0.2  # the coarse pass has already reduced these residuals
_NEIGHBOR_BANDWIDTH = 1.2
# The expected count at which a window receives half of its weight.
_COARSE_PSEUDO_COUNT = 1.0

# The tolerance of the mean, in standard errors.
_MEAN_TOLERANCE = 0.01
_MAX_TILT_ITERATIONS = 6


def compute_histogram(sample: StandardizedSample) -> tuple[Array, Array]:
    """Return the interior edges of the bins in which counts are compared, and their counts."""
    bin_count = min(_MAX_BINS, max(int(sample.n / _OBSERVATIONS_PER_BIN), _MIN_BINS))
    starts = sample.find_group_starts(bin_count)
    left_weights = sample.weights[starts[1:] - 1]
    right_weights = sample.weights[starts[1:]]
    left = sample.cell_highs[starts[1:] - 1]
    right = sample.cell_lows[starts[1:]]
    # The interval between two group means is divided in proportion to their weights.
    edges = left + (right - left) * left_weights / (left_weights + right_weights)
    is_distinct = np.append(True, np.diff(edges, prepend=sample.minimum) > 0)
    is_distinct[1:] &= edges < sample.maximum
    return edges[is_distinct[1:]], np.add.reduceat(sample.weights, starts[is_distinct])


def correct_density(
    grid: DensityGrid, sample: StandardizedSample, edges: Array, observed: Array
) -> DensityGrid:
    """Return `grid` corrected with the bin `edges` and `observed` counts of `compute_histogram`."""
    if len(edges) >= 2:
        all_edges = np.concatenate([[sample.minimum], edges, [sample.maximum]])
        midpoints = (all_edges[1:] + all_edges[:-1]) / 2
        for _ in range(_MAX_RESIDUAL_PASSES if sample.n >= _MIN_RESIDUAL_SAMPLE_SIZE else 0):
            expected = sample.n * grid.compute_bin_probabilities(edges)
            ratios = _compute_residual_ratios(observed, expected, sample.is_rounded)
            grid = grid.multiply(np.interp(grid.knots, midpoints, ratios))
            if observed @ (ratios - 1) ** 2 < _CONVERGED_CHI_SQUARE:
                break
        passes = [(_COARSE_BANDWIDTH, _FITTED_SQUARED_Z)]
        if sample.n >= _MIN_FINE_SAMPLE_SIZE:
            passes.append((_FINE_BANDWIDTH, _FINE_FITTED_SQUARED_Z))
        for bandwidth, fitted_squared_z in passes:
            expected = sample.n * grid.compute_bin_probabilities(edges)
            ratios = _compute_coarse_ratios(observed, expected, bandwidth, fitted_squared_z)
            grid = grid.multiply(np.interp(grid.knots, midpoints, ratios))
    return grid if sample.is_periodic or sample.n < 3 else _tilt_to_mean(grid, sample)


def _estimate_dispersion(observed: Array, expected: Array) -> float:
    """Return the overdispersion of adjacent counts relative to Poisson, which heaping causes."""
    smoothed_observed = convolve_gaussian(observed, 2.0) + 1
    local_means = expected * smoothed_observed / (convolve_gaussian(expected, 2.0) + 1)
    chi_square = float(np.mean((observed - local_means) ** 2 / (local_means + 1)))
    return max(_DISPERSION_INFLATION * chi_square, 1.0)


def _compute_residual_ratios(observed: Array, expected: Array, is_rounded: bool) -> Array:
    """Return ratios that remove the significant residuals, from wide windows to narrow ones.

    A window with a very large count is corrected in any case, since its noise is negligible.
    """
    n = observed.sum()
    ratios = np.ones(len(observed))
    threshold = _NOISE_THRESHOLD * (_estimate_dispersion(observed, expected) if is_rounded else 1.0)
    ranks = np.cumsum(observed) - observed / 2
    # Tail quantiles depend on fewer observations, so a smaller count is large enough there.
    large_counts = 100 + 30 * math.sqrt(n) * (np.minimum(ranks, n - ranks) / n) ** 0.75
    large_sample_weight = min(max(n / _LARGE_SAMPLE_SIZE - 0.5, 0), 1)
    width = len(observed) / 6
    while width > (_MIN_ROUNDED_WINDOW_WIDTH if is_rounded else _MIN_WINDOW_WIDTH):
        corrected = expected * ratios
        window_observed = convolve_gaussian(observed, width) + 1
        window_expected = convolve_gaussian(corrected, width) + 1
        variances = convolve_gaussian(corrected + observed, width / math.sqrt(2)) / 2 + 1
        squared_z = (window_observed - window_expected) ** 2 / variances
        window_sizes = convolve_gaussian(np.ones(len(observed)), width)
        mean_squared_z = convolve_gaussian(squared_z, width) / window_sizes
        min_weights = (window_expected / large_counts - 1).clip(0, 1) * large_sample_weight
        weights = np.maximum(1 - threshold / (mean_squared_z + 1e-9), min_weights)
        ratios *= 1 + weights * (window_observed / window_expected - 1)
        ratios *= n / (expected @ ratios)
        width /= _WINDOW_RATIO
    return ratios


def _compute_coarse_ratios(
    observed: Array, expected: Array, bandwidth: float, fitted_squared_z: float
) -> Array:
    """Return ratios that shrink towards the counts in windows of equal width in z-scores.

    A slightly misspecified mixture leaves no significant residual, but it biases quantiles. The
    James–Stein weight is near zero where the neighbouring residuals are those of a good fit.
    """
    z_scores = compute_z_scores((np.cumsum(observed) - observed / 2) / observed.sum())
    centers = z_scores
    if len(z_scores) > _MAX_COARSE_WINDOWS:
        centers = np.linspace(z_scores[0], z_scores[-1], _MAX_COARSE_WINDOWS)
    windows = np.exp(-0.5 * ((centers[:, None] - z_scores) / bandwidth) ** 2)
    residuals, counts = np.einsum("ij,kj->ki", windows, np.array([observed - expected, expected]))
    variances = np.einsum("ij,ij,j->i", windows, windows, expected) + _COARSE_PSEUDO_COUNT / 4
    neighbors = np.exp(-0.5 * ((centers[:, None] - centers) / _NEIGHBOR_BANDWIDTH) ** 2)
    mean_squared_z = neighbors @ (residuals**2 / variances) / neighbors.sum(axis=1)
    weights = 1 - fitted_squared_z / np.maximum(mean_squared_z, fitted_squared_z)
    return np.interp(z_scores, centers, 1 + weights * residuals / (counts + _COARSE_PSEUDO_COUNT))


def _tilt_to_mean(grid: DensityGrid, sample: StandardizedSample) -> DensityGrid:
    """Tilt the density until it has the sample's mean, which no mixture beats reliably."""
    deviations = sample.midpoints - sample.mean
    std = math.sqrt(sample.weights @ deviations**2 / sample.n)
    if not std:
        return grid
    positions = (grid.compute_centroids() - sample.mean) / std
    knot_tilts = (grid.knots.clip(sample.minimum, sample.maximum) - sample.mean) / std
    knot_tilts *= np.abs(knot_tilts)  # an error in the mean comes mostly from the far tails
    inner_tilts = (knot_tilts[1:] + knot_tilts[:-1]) / 2
    interval_tilts = np.concatenate([knot_tilts[:1], inner_tilts, knot_tilts[-1:]])
    for _ in range(_MAX_TILT_ITERATIONS):
        probabilities = grid.probabilities
        mean = probabilities @ positions
        if abs(mean) < _MEAN_TOLERANCE / math.sqrt(sample.n):
            break
        derivative = probabilities @ ((positions - mean) * interval_tilts)
        max_step = 1 / np.abs(knot_tilts).max()
        step = np.clip(-mean / derivative, -max_step, max_step)
        grid = grid.multiply(np.exp(step * knot_tilts))
    return grid
