"""The joint distribution of all differences: each one's own draws, under a Gaussian copula.

The correlations within a comparison are those of its draws. Those between comparisons come from
influence values. Where they are unknown they are 0, for which simultaneous intervals are widest
(Šidák's inequality).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws

_EIGENVALUE_TOLERANCE = 1e-10
"""Relative to the largest eigenvalue, a smaller one is rounding error."""
_MIN_SCORE_COUNT = 4000
"""With this many draws of the copula, the family-wise error rate is within about 0.3%."""
_MIN_TAIL_DRAWS = 10
"""A limit with fewer draws beyond it is extrapolated."""


def _compute_matrix_power(matrices: Array, exponent: float) -> Array:
    """Raise positive semidefinite matrices to a power, on their ranges."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    is_kept = eigenvalues > _EIGENVALUE_TOLERANCE * eigenvalues[..., -1:]
    powers = np.where(is_kept, eigenvalues, 1.0) ** exponent * is_kept
    return (eigenvectors * powers[..., None, :]) @ eigenvectors.mT


def _compute_draw_correlation(draws: Array) -> Array:
    """Return the correlations of the rows. A constant row is uncorrelated with the others."""
    deviations = draws - draws.mean(axis=1, keepdims=True)
    scales = np.abs(deviations).max(axis=1, keepdims=True)
    deviations /= np.where(scales > 0, scales, 1.0)
    products = deviations @ deviations.T
    norms = np.sqrt(products.diagonal()).clip(1.0)
    correlation: Array = products / np.outer(norms, norms)
    np.fill_diagonal(correlation, 1.0)
    return correlation


@dataclass(frozen=True, eq=False)
class DifferenceCopula:
    """Couples the `differences` of several comparisons, which have the same variants."""

    differences: Sequence[Draws]
    influence_products: Array
    random_key: RandomKey

    @cached_property
    def _draws(self) -> Array:
        """Of shape (comparisons, variants, draws)."""
        return np.array([draws.values.reshape(len(draws), -1).T for draws in self.differences])

    @cached_property
    def correlation(self) -> Array:
        comparison_count, variant_count, _ = self._draws.shape
        diagonal = np.arange(comparison_count)
        shape = (comparison_count, variant_count)
        products = self.influence_products.reshape(*shape, *shape).swapaxes(1, 2)
        own = np.array(list(map(_compute_draw_correlation, self._draws)))
        # Whitening each comparison's influences, and then giving them the correlations of its
        # draws, keeps the whole matrix positive semidefinite.
        whitening = _compute_matrix_power(products[diagonal, diagonal], -0.5)
        transforms = _compute_matrix_power(own, 0.5) @ whitening
        blocks = transforms[:, None] @ products @ transforms.mT
        blocks[diagonal, diagonal] = own
        return blocks.swapaxes(1, 2).reshape(self.influence_products.shape)

    @cached_property
    def _scores(self) -> Array:
        """Standard normal draws with `correlation`, of shape (differences, at least draws)."""
        shape = (len(self.correlation), max(self._draws.shape[-1], _MIN_SCORE_COUNT))
        independent = self.random_key.create_generator().standard_normal(shape)
        return _compute_matrix_power(self.correlation, 0.5) @ independent

    def couple_draws(self) -> Draws:
        """Return a column for each difference: its own draws, in the order of the copula's."""
        draws = self._draws.reshape(len(self.influence_products), -1)
        if len(self.differences) == 1:
            return Draws(draws.T)
        coupled = np.empty_like(draws)
        order = self._scores[:, : draws.shape[1]].argsort(axis=1)
        np.put_along_axis(coupled, order, np.sort(draws, axis=1), axis=1)
        return Draws(coupled.T)

    def compute_marginal_level(self, level: float) -> float:
        """Return the level of intervals that all hold together with probability `level`."""
        difference_count = len(self.influence_products)
        if difference_count == 1:
            return level
        critical_value = np.quantile(np.abs(self._scores).max(axis=0), level)
        marginal_level = 1 - 2 * ndtr(-critical_value)
        return float(np.clip(marginal_level, level, level ** (1 / difference_count)))


def extrapolate_interval(draws: Draws, level: float, min_level: float) -> tuple[float, float]:
    """Return the interval at `level`, which may be too high for the number of draws.

    It is then one at a lower level, of at least `min_level`, scaled as a normal interval would be.
    """
    resolved_level = max(1 - 2 * _MIN_TAIL_DRAWS / len(draws), min_level)
    low, high = draws.interval(min(level, resolved_level))
    if level <= resolved_level:
        return low, high
    factor = float(ndtri((1 - level) / 2) / ndtri((1 - resolved_level) / 2))
    median = draws.median()
    return median + factor * (low - median), median + factor * (high - median)
