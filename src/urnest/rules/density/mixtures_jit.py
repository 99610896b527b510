"""Normal mixtures fitted by variational Bayes to standardized cells of data.

`cells` has a column for each cell and `mixture` has one for each component; constants name their
rows. The precisions share a learned Gamma rate (Richardson and Green), so they need no prior scale.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline, jit_reassociate
from urnest.numerics.random import sum_values
from urnest.numerics.special import LOG_SQRT_TWO_PI, exp, log, normal_cdf_sf

_CELL_MEAN, _CELL_VARIANCE, _CELL_COUNT = range(3)
# `_MEAN_VARIANCE` is the posterior variance of the mean; `_SHAPE` is the precision's Gamma shape.
_WEIGHT, _MEAN, _PRECISION, _MEAN_VARIANCE, _SHAPE = range(5)
_PARAMETER_COUNT = 5

# The priors: normal for the means, Gamma for the precisions and Dirichlet for the weights.
_PRIOR_MEAN_PRECISION = 0.3
_PRIOR_SHAPE = 2.0
_PRIOR_COUNT = 1.5
# A fit has converged once an iteration changes the evidence lower bound (ELBO) by less than this.
_ELBO_TOLERANCE = 0.01
# Added to an interval's expected count, so that one outlier has a finite likelihood ratio.
_INTERVAL_PSEUDO_COUNT = 0.3
# The prior variance of an inserted component, relative to that of the narrowest existing one.
_INSERTED_VARIANCE_RATIO = 0.05
# The halves of a split component move by this many standard deviations, which keeps the variance.
_SPLIT_OFFSET = 0.7


def create_standard_normal(n: float) -> Array:
    """Return the initial one-component mixture for `n` standardized observations."""
    return np.array([[1.0], [0.0], [1.0], [1 / n], [_PRIOR_SHAPE + n / 2]])


@jit_inline
def _digamma(x: float) -> float:
    shifted = x + 3
    inverse_square_term = (1 / 12 - 1 / (120 * shifted * shifted)) / (shifted * shifted)
    series = math.log(shifted) - 0.5 / shifted - inverse_square_term
    return series - 1 / x - 1 / (x + 1) - 1 / (x + 2)


@jit_reassociate
def _compute_moments(
    weights: Array, factors: Array, means: Array, variances: Array, origin: float
) -> tuple[float, float, float]:
    """Return the sums of the powers 0, 1 and 2 about `origin`, weighted by weights × factors."""
    count = 0.0
    first = 0.0
    second = 0.0
    for i in range(len(weights)):
        weight = weights[i] * factors[i]
        deviation = means[i] - origin
        count += weight
        first += weight * deviation
        second += weight * (deviation * deviation + variances[i])
    return count, first, second


@jit
def fit_mixture(cells: Array, mixture: Array, max_iterations: int) -> float:
    """Run variational EM on `mixture` in place, and return its evidence lower bound."""
    cell_means, variances, counts = cells[_CELL_MEAN], cells[_CELL_VARIANCE], cells[_CELL_COUNT]
    weights, means, precisions = mixture[_WEIGHT], mixture[_MEAN], mixture[_PRECISION]
    mean_variances, shapes = mixture[_MEAN_VARIANCE], mixture[_SHAPE]
    cell_count = len(cell_means)
    component_count = len(weights)
    n = sum_values(counts)
    prior_total = component_count * _PRIOR_COUNT
    responsibilities = np.empty((component_count, cell_count))
    log_terms = np.empty(cell_count)
    normalizers = np.empty(cell_count)
    elbo = -math.inf
    divergence = math.inf
    for _ in range(max_iterations):
        # The E step. `log_terms` holds each cell's largest log joint, then its term of the ELBO.
        for i in range(cell_count):
            log_terms[i] = -1e300
            normalizers[i] = 0.0
        for k in range(component_count):
            log_weight = _digamma(weights[k] * (n + prior_total)) - _digamma(n + prior_total)
            log_precision = _digamma(shapes[k]) + math.log(precisions[k] / shapes[k])
            log_height = 0.5 * (log_precision - precisions[k] * mean_variances[k])
            intercept = log_weight + log_height - LOG_SQRT_TWO_PI
            row = responsibilities[k]
            mean = means[k]
            half_precision = 0.5 * precisions[k]
            for i in range(cell_count):
                row[i] = intercept - half_precision * ((cell_means[i] - mean) ** 2 + variances[i])
                log_terms[i] = max(log_terms[i], row[i])
        for k in range(component_count):
            row = responsibilities[k]
            for i in range(cell_count):
                row[i] = exp(row[i] - log_terms[i])
                normalizers[i] += row[i]
        for i in range(cell_count):
            log_terms[i] = counts[i] * (log_terms[i] + log(normalizers[i]))
            normalizers[i] = counts[i] / normalizers[i]
        previous_elbo = elbo
        elbo = sum_values(log_terms) - divergence
        if abs(elbo - previous_elbo) < _ELBO_TOLERANCE:
            break

        # The M step, and the Kullback-Leibler divergence of the new posterior from the prior.
        prior_rate = max(component_count * _PRIOR_SHAPE / sum_values(precisions), 1e-28)
        log_permutations = math.lgamma(component_count + 1)
        divergence = math.lgamma(n + prior_total) - math.lgamma(prior_total) - log_permutations
        for k in range(component_count):
            count, first, second = _compute_moments(
                responsibilities[k], normalizers, cell_means, variances, means[k]
            )
            mean_variances[k] = 1 / (count * precisions[k] + _PRIOR_MEAN_PRECISION)
            shift = mean_variances[k] * (precisions[k] * first - _PRIOR_MEAN_PRECISION * means[k])
            means[k] += shift
            square_sum = max(second - 2 * shift * first + count * shift * shift, 0.0)
            rate = prior_rate + 0.5 * (square_sum + count * mean_variances[k])
            shapes[k] = _PRIOR_SHAPE + count / 2
            precisions[k] = shapes[k] / rate
            weights[k] = (count + _PRIOR_COUNT) / (n + prior_total)
            variance_ratio = mean_variances[k] * _PRIOR_MEAN_PRECISION
            divergence += (
                0.5 * (variance_ratio - 1 - math.log(variance_ratio))
                + 0.5 * _PRIOR_MEAN_PRECISION * means[k] ** 2
                + count / 2 * _digamma(shapes[k])
                - math.lgamma(shapes[k]) + math.lgamma(_PRIOR_SHAPE)
                + _PRIOR_SHAPE * math.log(rate / prior_rate) + shapes[k] * (prior_rate / rate - 1)
                + count * (_digamma(count + _PRIOR_COUNT) - _digamma(n + prior_total))
                - math.lgamma(count + _PRIOR_COUNT) + math.lgamma(_PRIOR_COUNT)
            )  # fmt: skip
    return elbo


@jit
def _find_largest_excess(cells: Array, mixture: Array) -> tuple[int, int, float]:
    """Return the start, stop and excess count of the cells with the largest Poisson deviance."""
    means, counts = cells[_CELL_MEAN], cells[_CELL_COUNT]
    size = len(means)
    n = sum_values(counts)
    cumulative_observed = np.zeros(size + 1)
    cumulative_expected = np.zeros(size + 1)
    for i in range(size):
        cumulative_observed[i + 1] = cumulative_observed[i] + counts[i]
    for k in range(mixture.shape[1]):
        count = n * mixture[_WEIGHT, k]
        mean = mixture[_MEAN, k]
        inverse_std = math.sqrt(mixture[_PRECISION, k])
        interior = cumulative_expected[1:]
        next_means = means[1:]
        for i in range(size - 1):
            edge = (means[i] + next_means[i]) / 2
            interior[i] += count * normal_cdf_sf((edge - mean) * inverse_std)[0]
    cumulative_expected[size] = n
    max_deviance = -math.inf
    result = (0, size, 1.0)
    width = 1
    while width < size:
        for start in range(0, size - width + 1, 1 + width // 4):
            stop = start + width
            observed = cumulative_observed[stop] - cumulative_observed[start]
            expected = max(cumulative_expected[stop] - cumulative_expected[start], 0.0)
            expected += _INTERVAL_PSEUDO_COUNT
            excess = observed - expected
            deviance = observed * math.log(observed / expected) - excess if excess > 0 else -1.0
            if deviance > max_deviance:
                max_deviance = deviance
                result = (start, stop, max(excess, 0.5))
        width += 1 + width // 2
    return result


@jit
def propose_components(cells: Array, mixture: Array) -> Array:
    """Return two mixtures with one more component: inserted at the largest excess, or split off."""
    size = mixture.shape[1]
    weights, precisions = mixture[_WEIGHT], mixture[_PRECISION]
    means, variances, counts = cells[_CELL_MEAN], cells[_CELL_VARIANCE], cells[_CELL_COUNT]
    widest = 0
    max_precision = 0.0
    for k in range(size):
        max_precision = max(max_precision, precisions[k])
        if weights[k] ** 2 / precisions[k] > weights[widest] ** 2 / precisions[widest]:
            widest = k
    start, stop, excess = _find_largest_excess(cells, mixture)
    origin = means[start]
    count, first, second = _compute_moments(
        counts[start:stop], np.ones(stop - start), means[start:stop], variances[start:stop], origin
    )
    variance = max(second / count - (first / count) ** 2, 0.0)
    proportion = excess / sum_values(counts)
    proposals = np.zeros((2, _PARAMETER_COUNT, size + 1))
    inserted, split = proposals[0], proposals[1]
    for row in range(_PARAMETER_COUNT):
        for k in range(size):
            inserted[row, k] = mixture[row, k] / (1 + proportion if row == _WEIGHT else 1)
            split[row, k] = mixture[row, k]
        split[row, size] = mixture[row, widest]
    inserted[_WEIGHT, size] = proportion / (1 + proportion)
    inserted[_MEAN, size] = origin + first / count
    prior_variance = _INSERTED_VARIANCE_RATIO / max_precision
    inserted[_PRECISION, size] = (excess + 1) / (excess * variance + prior_variance)
    inserted[_SHAPE, size] = _PRIOR_SHAPE + excess / 2
    for k, offset in ((widest, -_SPLIT_OFFSET), (size, _SPLIT_OFFSET)):
        split[_WEIGHT, k] /= 2
        split[_MEAN, k] += offset / math.sqrt(split[_PRECISION, k])
        split[_PRECISION, k] *= 2
    return proposals


@jit
def standardize_cells(values: Array, weights: Array, starts: Array) -> tuple[Array, float, float]:
    """Return standardized cells of the groups that begin at `starts`, and the mean and std."""
    size = len(starts)
    cells = np.empty((3, size))
    means, variances, counts = cells[_CELL_MEAN], cells[_CELL_VARIANCE], cells[_CELL_COUNT]
    ones = np.ones(len(values))
    zeros = np.zeros(len(values))
    for j in range(size):
        start = starts[j]
        stop = starts[j + 1] if j + 1 < size else len(values)
        count, first, second = _compute_moments(
            weights[start:stop], ones, values[start:stop], zeros, values[start]
        )
        means[j] = values[start] + first / count
        variances[j] = max(second / count - (first / count) ** 2, 0.0)
        counts[j] = count
    n, total, _ = _compute_moments(counts, ones, means, variances, 0.0)
    mean = total / n
    variance = _compute_moments(counts, ones, means, variances, mean)[2] / n
    std = math.sqrt(variance) if variance > 0 else 1.0
    for j in range(size):
        means[j] = (means[j] - mean) / std
        variances[j] /= std**2
    return cells, mean, std


@jit
def compute_mass(mixture: Array, first_bound: float, second_bound: float) -> float:
    """Return the mixture's probability between two bounds in either order."""
    mass = 0.0
    for k in range(mixture.shape[1]):
        inverse_std = math.sqrt(mixture[_PRECISION, k])
        second_cdf = normal_cdf_sf((second_bound - mixture[_MEAN, k]) * inverse_std)[0]
        first_cdf = normal_cdf_sf((first_bound - mixture[_MEAN, k]) * inverse_std)[0]
        mass += mixture[_WEIGHT, k] * (second_cdf - first_cdf)
    return abs(mass)
