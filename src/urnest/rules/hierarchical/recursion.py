"""The step sizes of Newton's recursion, and predictive resampling of its mixing weights."""

import math
from collections.abc import Callable

import numpy as np

from urnest.numerics.jit import Array

from .recursion_jit import update_replicates

STEP_OFFSET = 4.0
STEP_GAIN = 2.0
"""Observation i, from 1, has the step size STEP_GAIN (i + STEP_OFFSET)^−exponent."""


def compute_step_sizes(start: int, stop: int, exponent: float) -> Array:
    """Return the step sizes of the observations with indices in `range(start, stop)`."""
    return STEP_GAIN * (np.arange(start, stop) + 1 + STEP_OFFSET) ** -exponent


def scale_likelihoods(log_likelihoods: Array) -> tuple[Array, Array]:
    """Return likelihoods whose maximum in each row is 1, and the log of each row's divisor."""
    maxima = log_likelihoods.max(axis=1)
    shifts = np.where(np.isfinite(maxima), maxima, 0.0)
    likelihoods = np.subtract(log_likelihoods, shifts[:, None], order="C")
    return np.exp(likelihoods, out=likelihoods), shifts


def sample_column_indices(weights: Array, generator: np.random.Generator) -> Array:
    """Return one column index for each row of `weights`."""
    cumulative = weights.cumsum(axis=1)
    return (cumulative < generator.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1)


def compute_resampling_steps(observation_count: int, exponent: float, step_count: int) -> Array:
    """Return equal step sizes whose squares add up to those of all future observations.

    Any step size keeps the weights a martingale, and the sum of squares sets its variance.
    """
    power = 2 * exponent - 1
    sum_of_squares = STEP_GAIN**2 * (observation_count + 0.5 + STEP_OFFSET) ** -power / power
    return np.full(step_count, math.sqrt(-math.expm1(-sum_of_squares / step_count)))


def resample_weights(
    weights: Array,
    step_sizes: Array,
    simulate_likelihoods: Callable[[Array], Array],
    generator: np.random.Generator,
) -> None:
    """Continue the recursion in place for each row of `weights`, on data from its own predictive.

    `simulate_likelihoods` samples an observation from each of the given kernel indices, and returns
    its likelihood under every kernel.
    """
    for step_size in step_sizes:
        likelihoods = simulate_likelihoods(sample_column_indices(weights, generator))
        update_replicates(weights, likelihoods, step_size)
