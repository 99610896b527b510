"""The posterior of each family's parameters, and draws from their average by evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.rules.species.richness.families import Family

_MAX_REFINEMENTS = 6
_MAX_LOG_LIKELIHOOD_DEFICIT = 12
"""A refined grid covers the points that are within this of the maximum log likelihood."""


class FamilyFit(NamedTuple):
    grid: Array
    log_weights: Array
    max_log_likelihood: float


def fit_family(family: Family, rare_frequencies: Array, axis_length: int) -> FamilyFit:
    """Evaluate the posterior on a grid, which is refined until it no longer shrinks much."""
    fractions = (np.arange(axis_length) + 0.5) / axis_length
    bounds = prior_bounds = np.array(family.bounds)
    for _ in range(_MAX_REFINEMENTS):
        widths = np.diff(bounds)
        axes = bounds[:, :1] + widths * fractions
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        log_frequencies = family.compute_log_frequencies(grid, len(rare_frequencies))
        log_totals = np.log(np.exp(log_frequencies).sum(axis=1, keepdims=True))
        log_likelihoods = (log_frequencies - log_totals) @ rare_frequencies
        cell_prior = np.prod(widths / np.diff(prior_bounds)) / len(grid)
        plausible = grid[log_likelihoods > log_likelihoods.max() - _MAX_LOG_LIKELIHOOD_DEFICIT]
        margin = 2 * widths[:, 0] / axis_length
        bounds = np.column_stack([plausible.min(axis=0) - margin, plausible.max(axis=0) + margin])
        bounds = bounds.clip(prior_bounds[:, :1], prior_bounds[:, 1:])
        if (np.diff(bounds) > 0.6 * widths).all():
            break
    log_weights = log_likelihoods + np.log(cell_prior) + family.log_prior
    return FamilyFit(grid, log_weights, float(log_likelihoods.max()))


class FamilyDraws[F: Family]:
    """A family and a point of its grid for each draw. The grids of `fits` have one length."""

    def __init__(
        self,
        families: Sequence[F],
        fits: Sequence[FamilyFit],
        draw_count: int,
        generator: np.random.Generator,
    ) -> None:
        log_weights = np.concatenate([fit.log_weights for fit in fits])
        indices = sample_categorical(np.exp(log_weights - log_weights.max()), draw_count, generator)
        distinct, self._point_indices = np.unique(indices, return_inverse=True)
        self._families = families
        self._points = np.vstack([fit.grid for fit in fits])[distinct]
        self._family_indices = distinct // len(fits[0].grid)

    def evaluate(self, compute: Callable[[F, Array], Array]) -> Array:
        """Return a row of `compute(family, parameters)` for each draw, computed once a point."""
        results = [
            compute(family, self._points[self._family_indices == index])
            for index, family in enumerate(self._families)
        ]
        return np.concatenate(results)[self._point_indices]

    def compute_unseen_decay(self, size_ratios: Array) -> Array:
        """Return the factor on the unseen mass, for one ratio in each draw."""
        decay = np.empty(len(size_ratios))
        for index, family in enumerate(self._families):
            rows = self._family_indices[self._point_indices] == index
            parameters = self._points[self._point_indices[rows]]
            decay[rows] = family.compute_unseen_decay(parameters, size_ratios[rows])
        return decay
