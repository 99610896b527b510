"""The compiled steps of EM for a mixture of multivariate t distributions.

Blocks of rows are transposed, so that every inner loop runs over observations. In each function,
`i` indexes observations, `k` components, and `a` and `b` coordinates.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.linear import dot
from urnest.numerics.random import sum_values
from urnest.numerics.special import exp, log

_BLOCK_SIZE = 256
"""The rows of one block, whose columns fit in the processor's cache."""
_MAX_CORRELATION_SHRINKAGE = 0.3
"""The proportion by which the pooled correlations shrink when there are no data."""
_VOLUME_PRIOR_COUNT = 2
"""The weight, in observations, of the pooled volume in each component's."""


@jit
def _transpose_block(values: Array, start: int) -> Array:
    columns = np.empty((values.shape[1], min(_BLOCK_SIZE, len(values) - start)))
    for i in range(columns.shape[1]):
        for a in range(len(columns)):
            columns[a, i] = values[start + i, a]
    return columns


@jit
def add_moments(values: Array, row_weights: Array, sums: Array, squares: Array) -> None:
    """For each component's row of weights w, add Σ w x to `sums` and Σ w x xᵀ to `squares`."""
    for start in range(0, len(values), _BLOCK_SIZE):
        columns = _transpose_block(values, start)
        weighted = np.empty(columns.shape[1])
        for k in range(len(row_weights)):
            weights = row_weights[k, start:]
            for a in range(len(columns)):
                for i in range(len(weighted)):
                    weighted[i] = weights[i] * columns[a, i]
                sums[k, a] += sum_values(weighted)
                for b in range(a + 1):
                    squares[k, a, b] += dot(weighted, columns[b])
                    squares[k, b, a] = squares[k, a, b]


@jit
def compute_scale_factors(
    counts: Array, scatters: Array, min_variances: Array, shrinkage: float
) -> Array:
    """Return the Cholesky factors of scale matrices that are shrunk to the pooled shape."""
    dimension = len(min_variances)
    total_count = sum_values(counts)
    correlation_shrinkage = _MAX_CORRELATION_SHRINKAGE * shrinkage / (shrinkage + total_count)
    pooled = np.zeros((dimension, dimension))
    for a in range(dimension):
        for b in range(dimension):
            for k in range(len(counts)):
                pooled[a, b] += scatters[k, a, b] / total_count
            pooled[a, b] += min_variances[a] if a == b else -correlation_shrinkage * pooled[a, b]
    inverse = np.linalg.inv(pooled)
    scale = np.empty((dimension, dimension))
    factors = np.empty(scatters.shape)
    for k in range(len(counts)):
        trace = 0.0
        for a in range(dimension):
            for b in range(dimension):
                trace += scatters[k, a, b] * inverse[a, b]
        volume = (trace / dimension + _VOLUME_PRIOR_COUNT) / (counts[k] + _VOLUME_PRIOR_COUNT)
        # A predictive is wider than the fitted component, by the error of its parameters.
        inflation = 1 + (dimension + 1) / (counts[k] + shrinkage + dimension)
        for a in range(dimension):
            for b in range(dimension):
                scatter = scatters[k, a, b] + shrinkage * volume * pooled[a, b]
                floor = min_variances[a] if a == b else 0.0
                scale[a, b] = inflation * (scatter / (counts[k] + shrinkage) + floor)
        factor = np.linalg.cholesky(scale)
        for a in range(dimension):
            for b in range(dimension):
                factors[k, a, b] = factor[a, b]
    return factors


@jit
def _fill_distances(columns: Array, center: Array, factor: Array, distances: Array) -> None:
    """Write the squared Mahalanobis distances, found by forward substitution."""
    count = columns.shape[1]
    whitened = np.empty(columns.shape)
    for i in range(count):
        distances[i] = 0.0
    for a in range(len(columns)):
        coordinate = whitened[a]
        shift = center[a]
        scale = 1 / factor[a, a]
        for i in range(count):
            coordinate[i] = columns[a, i] - shift
        for b in range(a):
            earlier = whitened[b]
            entry = factor[a, b]
            for i in range(count):
                coordinate[i] -= entry * earlier[i]
        for i in range(count):
            coordinate[i] *= scale
            distances[i] += coordinate[i] * coordinate[i]


@jit
def run_e_step(
    values: Array, log_weights: Array, centers: Array, factors: Array, dof: float
) -> tuple[Array, Array, Array]:
    """Return the rows' log densities, and each component's responsibilities and precisions."""
    row_count, dimension = values.shape
    component_count = len(centers)
    exponent = (dof + dimension) / 2
    log_normalizer = (
        math.lgamma(exponent) - math.lgamma(dof / 2) - dimension / 2 * math.log(dof * math.pi)
    )
    log_densities = np.empty(row_count)
    responsibilities = np.empty((component_count, row_count))
    precisions = np.empty((component_count, row_count))
    for start in range(0, row_count, _BLOCK_SIZE):
        columns = _transpose_block(values, start)
        count = columns.shape[1]
        # The outputs first hold the maximum log terms, the log terms and the distances.
        maxima = log_densities[start:]
        totals = np.zeros(count)
        for k in range(component_count):
            terms = responsibilities[k, start:]
            precision = precisions[k, start:]
            log_height = log_weights[k]
            for a in range(dimension):
                log_height -= math.log(factors[k, a, a])
            _fill_distances(columns, centers[k], factors[k], precision)
            for i in range(count):
                terms[i] = log_normalizer + log_height - exponent * log(1 + precision[i] / dof)
                precision[i] = 2 * exponent / (dof + precision[i])
                maxima[i] = max(maxima[i], terms[i]) if k else terms[i]
        for k in range(component_count):
            terms = responsibilities[k, start:]
            for i in range(count):
                terms[i] = exp(terms[i] - maxima[i])
                totals[i] += terms[i]
        for k in range(component_count):
            terms = responsibilities[k, start:]
            for i in range(count):
                terms[i] /= totals[i]
        for i in range(count):
            maxima[i] += log(totals[i])
    return log_densities, responsibilities, precisions
