"""The concentration of the groups' urns: how closely each follows the distribution it borrows."""

import numpy as np
from scipy.special import gammaln

from urnest.numerics.jit import Array


def weigh_concentrations(
    concentrations: Array, sizes: Array, counts: Array, probabilities: Array
) -> Array:
    """Return the posterior weights of `concentrations`, by the Dirichlet-multinomial likelihood.

    `sizes` are those of the groups. Each of the positive `counts` is that of one group and cell,
    which has the corresponding one of `probabilities` under the group's base.
    """
    grid = concentrations[:, None]
    shapes = grid * np.maximum(probabilities, 1e-12)
    log_likelihoods = (gammaln(shapes + counts) - gammaln(shapes)).sum(axis=1)
    distinct_sizes, frequencies = np.unique_counts(sizes)
    log_likelihoods += (gammaln(grid) - gammaln(grid + distinct_sizes)) @ frequencies
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    return weights / weights.sum()


def count_pairs(first: Array, second: Array, counts: Array | None) -> tuple[Array, Array, Array]:
    """Return the distinct pairs of two columns of codes, and the total of `counts` for each."""
    width = int(second.max(initial=0)) + 1
    pairs, indices = np.unique(first.astype(np.int64) * width + second, return_inverse=True)
    return pairs // width, pairs % width, np.bincount(indices, counts).astype(np.float64)
