"""The distribution of `Joint`, whose samples have the atoms and levels of the data."""

from functools import cached_property

import numpy as np

from urnest.distributions.base import Distribution
from urnest.numerics.jit import Array
from urnest.rules.multivariate.ensemble import MixtureEnsemble
from urnest.rules.multivariate.margins import fit_margin, has_atoms

_MEAN_SAMPLE_SIZE = 100_000
_RANK_SAMPLE_SIZE = 50_000
"""The size of the sample that gives the ranks within a continuous column, to about 0.2%."""


class JointDistribution(Distribution):
    """The ensemble's density, and a sampler that keeps the atoms and levels of `rows`.

    If any column has atoms, a sample takes its ranks in those columns from one observed row, since
    a thresholded mixture loses much of their dependence. Its other ranks come from the ensemble,
    conditional on that row. Each column's own fitted margin then maps ranks to values.
    """

    has_density = True

    def __init__(self, ensemble: MixtureEnsemble, rows: Array) -> None:
        self.space = ensemble.space
        self._ensemble = ensemble
        self._rows = rows

    def logpdf(self, points: Array) -> Array:
        return self._ensemble.logpdf(points)

    @cached_property
    def _is_atomic(self) -> Array:
        return np.array([has_atoms(column) for column in self._rows.T])

    @cached_property
    def _margins(self) -> list[Distribution]:
        supports = self._ensemble.get_supports()
        return list(map(fit_margin, self._rows.T, supports, strict=True))

    def _sample_latent_rows(self, size: int, generator: np.random.Generator) -> Array:
        """Return observed values in the atomic columns, and the ensemble's in the others."""
        rows = self._rows[generator.integers(len(self._rows), size=size)]
        if self._is_atomic.all():
            return rows
        return self._ensemble.sample_conditional(rows, self._is_atomic, generator)

    @cached_property
    def _sorted_columns(self) -> list[Array]:
        """The values among which each column of a latent row is ranked."""
        samples = self._sample_latent_rows(_RANK_SAMPLE_SIZE, np.random.default_rng(1))
        return [
            np.sort((self._rows if is_atomic else samples)[:, index])
            for index, is_atomic in enumerate(self._is_atomic)
        ]

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        if not (size and self._is_atomic.any()):
            return self._ensemble.sample(size, generator)
        rows = self._sample_latent_rows(size, generator)
        for column, reference, margin in zip(
            rows.T, self._sorted_columns, self._margins, strict=True
        ):
            # A uniform position among the tied ranks makes the levels uniform.
            starts = np.searchsorted(reference, column).clip(0, len(reference) - 1)
            tie_counts = np.maximum(np.searchsorted(reference, column, side="right") - starts, 1)
            levels = (starts + tie_counts * generator.random(size)) / len(reference)
            column[:] = margin.inverse_cdf(levels, 1 - levels)
        return rows

    def mean(self) -> Array:
        if self._is_atomic.any():
            return np.array([margin.mean() for margin in self._margins])
        return self.sample(_MEAN_SAMPLE_SIZE, np.random.default_rng(0)).mean(axis=0)
