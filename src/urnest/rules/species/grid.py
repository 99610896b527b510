"""The prior and the likelihood of the Pitman–Yor parameters, on a grid."""

from functools import cache
from typing import NamedTuple

import numpy as np

from urnest.numerics.jit import Array
from urnest.rules.species.pitman_yor_jit import fill_log_likelihoods

_INFINITE_PRIOR = 0.7
"""The prior probability of a discount of at least 0, which means infinitely many species."""
_FINITE_PRIOR = 0.3
_POPULATION_SIZES = np.unique(np.round(np.exp(np.arange(0, 18, 0.04))))
_STRENGTHS = np.exp(np.arange(-5, 19, 0.1))
"""Values of concentration + discount, which must be positive."""


class ParameterGrid(NamedTuple):
    """Pairs of a concentration θ and a discount d. If d < 0, there are θ / |d| species."""

    thetas: Array
    discounts: Array
    log_prior: Array

    def compute_log_likelihoods(
        self,
        n: float,
        species_count: int,
        counts: Array,
        increments: Array,
        multiplicities: Array | None = None,
    ) -> Array:
        """Return each pair's log probability that species with `counts` grow by `increments`.

        `n` and `species_count` describe earlier data. A row stands for `multiplicities` species.
        """
        pairs, codes = np.unique(counts + 1j * increments, return_inverse=True)
        log_likelihoods = np.empty(len(self.thetas))
        fill_log_likelihoods(
            self.thetas,
            self.discounts,
            float(n),
            species_count,
            pairs.real.copy(),
            pairs.imag.copy(),
            np.bincount(codes, multiplicities).astype(float),
            log_likelihoods,
        )
        return log_likelihoods


@cache
def build_parameter_grid(concentration: float | None, discount: float | None) -> ParameterGrid:
    """Return the grid over the parameters that are None."""
    if discount is None:
        nonnegative = np.arange(0, 0.99, 0.025)
        negative = -np.geomspace(0.03, 100, 15)
    else:
        nonnegative = np.array([discount] if discount >= 0 else [], float)
        negative = np.array([discount] if discount < 0 else [], float)
    # A block is one discount, its concentrations, their relative weights, and its total weight.
    blocks = []
    if concentration is None:
        logistic_density = np.sqrt(_STRENGTHS) / (1 + np.sqrt(_STRENGTHS)) ** 2
        log_sizes = np.log(_POPULATION_SIZES)
        size_weights = np.gradient(log_sizes) / (3 + log_sizes) ** 2
        for d in nonnegative:
            blocks.append((d, _STRENGTHS - d, logistic_density, _INFINITE_PRIOR / len(nonnegative)))
        for d in negative:
            blocks.append((d, -d * _POPULATION_SIZES, size_weights, _FINITE_PRIOR / len(negative)))
    else:
        thetas = np.array([concentration], float)
        for d in nonnegative[concentration > -nonnegative]:
            blocks.append((d, thetas, np.ones(1), _INFINITE_PRIOR / len(nonnegative)))
        if concentration > 0:
            if discount is None:
                negative = -concentration / _POPULATION_SIZES[::8]
            for d in negative:
                blocks.append((d, thetas, np.ones(1), _FINITE_PRIOR / len(negative)))
    prior = np.concatenate([total * weights / weights.sum() for _, _, weights, total in blocks])
    return ParameterGrid(
        thetas=np.concatenate([values for _, values, _, _ in blocks]),
        discounts=np.concatenate([np.full(len(values), d) for d, values, _, _ in blocks]),
        log_prior=np.log(prior / prior.sum()),
    )
