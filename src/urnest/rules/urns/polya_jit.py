"""Compiled updates of the Dirichlet sequence, and of formula (2) of [B]."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import sum_values
from urnest.numerics.special import exp, log, log_rising_factorial

# An urn's `scale` holds ∏ q_n = mantissa · 2^(−EPOCH_BITS · epoch), and the factor of the base.
MANTISSA, EPOCH, BASE_FACTOR = range(3)
# A row of its `weights` holds a cell's weight over ∏ q_n, and the epoch in which it was stored.
CELL_WEIGHT, CELL_EPOCH = range(2)

EPOCH_BITS = 500
"""The binary exponent of one epoch. The product of two such factors is still a normal float."""
_EPOCH_FACTOR = 2.0**-EPOCH_BITS
_LOG_EPOCH = EPOCH_BITS * math.log(2)
_RESET_EPOCH_COUNT = 2.0**24
"""The epochs that q_n = 0 adds. A weight of this age is exactly zero."""
_MIN_UNSHIFTED_MASS = 1e-200
"""Below this base mass, the log weights are shifted by their maximum so that `exp` is nonzero."""
_MIN_OBSERVED_WEIGHT = 5e-324
"""Marks a cell as observed even if its gain was zero."""


@jit
def update_dirichlet(
    cells: Array,
    base_masses: Array,
    counts: Array,
    n: float,
    concentrations: Array,
    log_weights: Array,
    scores: Array,
) -> None:
    """Add `cells` to `counts` and `log_weights`, and fill `scores` with their log probabilities."""
    weights = concentrations.copy()
    for i in range(len(cells)):
        mass = base_masses[cells[i]]
        count = counts[cells[i]]
        if mass == 0 and count == 0:
            mass = 1.0  # a new point of a diffuse base, whose density the caller adds
        for j in range(len(concentrations)):
            log_weights[j] += log((concentrations[j] * mass + count) / (concentrations[j] + n + i))
        shift = log_weights.max() if mass < _MIN_UNSHIFTED_MASS and count == 0 else 0.0
        for j in range(len(concentrations)):
            weights[j] = exp(log_weights[j] - shift)
        score = shift + math.log(sum_values(weights))
        for j in range(len(concentrations)):
            log_weights[j] -= score
        scores[i] = score
        counts[cells[i]] += 1


@jit
def add_log_rising_factorials(concentrations: Array, terms: Array, totals: Array) -> None:
    """Add Σ multiplicity · log (c · mass + count)^(length) to `totals`, for each concentration c.

    A row of `terms` is (mass, count, length, multiplicity).
    """
    for i in range(len(terms)):
        mass, count, length, multiplicity = terms[i, 0], terms[i, 1], terms[i, 2], terms[i, 3]
        for j in range(len(concentrations)):
            start = concentrations[j] * mass + count
            totals[j] += multiplicity * log_rising_factorial(start, length)


@jit
def update_urn(
    cells: Array, gains: Array, base_masses: Array, scale: Array, weights: Array, scores: Array
) -> None:
    """Apply formula (2) in O(1) a step, and fill `scores` with the cells' log probabilities.

    A cell's weight is its stored weight · mantissa · 2^(EPOCH_BITS · (its epoch − the epoch)), so
    nothing underflows.
    """
    for i in range(len(cells)):
        cell = cells[i]
        gain = gains[i]
        mass = base_masses[cell]
        stored_weight = weights[cell, CELL_WEIGHT]
        age = scale[EPOCH] - weights[cell, CELL_EPOCH]
        if mass == 0 and stored_weight == 0:
            mass = 1.0  # a new point of a diffuse base, whose density the caller adds
        log_cell_term = (
            math.log(stored_weight) - age * _LOG_EPOCH if age < _RESET_EPOCH_COUNT else -math.inf
        )
        log_base_term = math.log(mass * scale[BASE_FACTOR]) - scale[EPOCH] * _LOG_EPOCH
        scores[i] = math.log(scale[MANTISSA]) + np.logaddexp(log_cell_term, log_base_term)
        if gain == 1:
            scale[MANTISSA] = 1.0
            scale[EPOCH] += _RESET_EPOCH_COUNT
            scale[BASE_FACTOR] = 0.0
        else:
            scale[MANTISSA] -= scale[MANTISSA] * gain
            if scale[MANTISSA] < _EPOCH_FACTOR:
                scale[MANTISSA] /= _EPOCH_FACTOR
                scale[EPOCH] += 1
        age = scale[EPOCH] - weights[cell, CELL_EPOCH]
        if age != 0:
            stored_weight = stored_weight * _EPOCH_FACTOR if age == 1 else 0.0
        weight = stored_weight + gain / scale[MANTISSA]
        weights[cell, CELL_WEIGHT] = max(weight, _MIN_OBSERVED_WEIGHT)
        weights[cell, CELL_EPOCH] = scale[EPOCH]
