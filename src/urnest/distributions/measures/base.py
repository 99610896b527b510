"""`RandomMeasures`, the interface of a set of posterior draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat

import numpy as np

from urnest.distributions.base import build_unordered_error
from urnest.distributions.measures.weights import (
    SortedAtoms,
    sort_atoms,
)
from urnest.distributions.unseen import NewLabel
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical

type ColumnFunction = Callable[[Array], Array]
"""A function from k values to a (k, m) array of numbers."""

MAX_CHUNK_WEIGHTS = 15_000
"""The number of weights that are processed at once, which fits in the CPU cache."""
_MIN_PRECISE_COMPLEMENT = 1e-9
"""Below this, 1 − cdf has fewer than about six correct digits."""
_MAX_INDICATOR_SIZE = 4_000_000
"""Values × points that the default `ccdf` compares at once."""
_MAX_LIMITS_PER_PASS = 16
"""Bounds the memory of `compute_restricted_means` to this many copies of the values."""


def _truncate_values(limits: Array, values: Array) -> Array:
    if values.dtype.kind not in "biuf":
        raise build_unordered_error("a restricted mean")
    return np.minimum(values[:, None], limits)


def _indicate_exceedances(points: Array, values: Array) -> Array:
    return (values[:, None] > points).astype(np.float64)


class RandomMeasures(ABC):
    """One distribution per posterior draw. Every result has one row per draw.

    A subclass defines `expect` and `get_atoms`. `cdf` and `quantile` take either one row of queries
    for all draws or a row for each.

    Attributes
    ----------
    draw_count : int
        The number of draws.
    has_density : bool
        Whether the draws have a part with a density.
    has_exact_masses : bool
        False if `pmf` describes only a Monte Carlo approximation of each draw.
    has_vectorized_cdf : bool
        False if `cdf` loops over the draws in Python, so that bisection on it is slow.
    convergence : dict or None
        The diagnostics of forward resampling, if the draws are not exact.
    """

    draw_count: int
    has_density = False
    has_exact_masses = True
    has_vectorized_cdf = True
    convergence: dict[str, float] | None = None

    @abstractmethod
    def expect(self, function: ColumnFunction) -> Array:
        """Return each draw's expectation of each column of `function`."""

    @abstractmethod
    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        """Return one draw as values and weights."""

    def get_sorted_atoms(self) -> SortedAtoms | None:
        """Return the sorted atoms of all draws, if they are stored in an array."""
        return None

    def slice_draws(self, start: int, stop: int) -> RandomMeasures:
        """Return the draws in `range(start, stop)`."""
        return _SlicedMeasures(self, slice(start, stop))

    def iterate_draws(self) -> Iterator[tuple[Array, Array]]:
        """Yield `get_atoms` of each draw."""
        return map(self.get_atoms, range(self.draw_count))

    def _iterate_sorted_chunks(self) -> Iterator[SortedAtoms]:
        """Yield the sorted atoms of consecutive chunks of draws, by default of one draw each."""
        return (sort_atoms(values[None], weights[None]) for values, weights in self.iterate_draws())

    def _query_sorted_chunks(
        self, evaluate: Callable[[SortedAtoms, Array], Array], queries: Array
    ) -> Array:
        """Return `evaluate` of each draw, where `queries` has one row for all or a row for each."""
        results = []
        start = 0
        for atoms in self._iterate_sorted_chunks():
            stop = start + len(atoms.totals)
            results.append(evaluate(atoms, queries if len(queries) == 1 else queries[start:stop]))
            start = stop
        return np.vstack(results)

    def cdf(self, points: Array) -> Array:
        return self._query_sorted_chunks(SortedAtoms.cdf, points)

    def ccdf(self, points: Array) -> Array:
        """Return P(X > point) for a 1-D array of points, to relative precision.

        This default is for discrete draws that all have the same values.
        """
        tails = 1 - self.cdf(points[None])
        values, _ = self.get_atoms(0)
        is_beyond_maximum = points >= values.max()
        tails[:, is_beyond_maximum] = 0.0
        is_imprecise = (tails < _MIN_PRECISE_COMPLEMENT) & ~is_beyond_maximum
        columns = np.flatnonzero(is_imprecise.any(axis=0))
        chunk_size = max(_MAX_INDICATOR_SIZE // len(values), 1)
        for start in range(0, len(columns), chunk_size):
            chunk = columns[start : start + chunk_size]
            sums = self.expect(partial(_indicate_exceedances, points[chunk]))
            tails[:, chunk] = np.where(is_imprecise[:, chunk], sums, tails[:, chunk])
        return tails

    def quantile(self, levels: Array) -> Array:
        return self._query_sorted_chunks(SortedAtoms.quantile, levels)

    def log_ccdf(self, points: Array) -> Array:
        """Return the log of `ccdf`. An override keeps it finite where `ccdf` underflows."""
        return safe_log(self.ccdf(points))

    def invert_log_ccdf(self, log_survivals: Array) -> Array:
        """Return the quantiles at which `log_ccdf` falls to one row of levels, or a row a draw."""
        return self.quantile(-np.expm1(log_survivals))

    def compute_restricted_means(self, limits: Array) -> Array:
        """Return E min(X, limit) for a 1-D array of limits."""
        means = np.empty((self.draw_count, len(limits)))
        for start in range(0, len(limits), _MAX_LIMITS_PER_PASS):
            chunk = slice(start, start + _MAX_LIMITS_PER_PASS)
            means[:, chunk] = self.expect(partial(_truncate_values, limits[chunk]))
        return means

    def pmf(self, points: Array) -> Array:
        return np.zeros((self.draw_count, len(points)))

    def pdf(self, points: Array) -> Array:
        return np.zeros((self.draw_count, len(points)))

    def get_unseen_mass(self) -> Array:
        """Return the mass on labels that have not been observed, as one column."""
        return self.expect(
            lambda labels: np.array([[isinstance(label, NewLabel)] for label in labels])
        )

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        """Return `size` independent observations from each draw."""
        draws = self.iterate_draws()
        return np.array(
            [values[sample_categorical(weights, size, generator)] for values, weights in draws]
        )


class FixedSupportMeasures(RandomMeasures):
    """Draws with different weights on one set of values, which are generated in chunks."""

    @property
    @abstractmethod
    def _support(self) -> Array:
        """The values."""

    @abstractmethod
    def _compute_weights(self, start: int, stop: int) -> Array:
        """Return a row of weights for each draw in `range(start, stop)`."""

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        return self._support, self._compute_weights(draw, draw + 1)[0]

    def iterate_draws(self) -> Iterator[tuple[Array, Array]]:
        values = self._support
        chunk_size = max(MAX_CHUNK_WEIGHTS // len(values), 1)
        for start in range(0, self.draw_count, chunk_size):
            stop = min(start + chunk_size, self.draw_count)
            yield from zip(repeat(values), self._compute_weights(start, stop))


class _SlicedMeasures(RandomMeasures):
    """A range of draws. Each method evaluates all draws of the parent, then selects rows."""

    def __init__(self, parent: RandomMeasures, rows: slice) -> None:
        self.draw_count = rows.stop - rows.start
        self.has_density = parent.has_density
        self._parent = parent
        self._rows = rows

    def expect(self, function: ColumnFunction) -> Array:
        return self._parent.expect(function)[self._rows]

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        return self._parent.get_atoms(self._rows.start + draw)

    def cdf(self, points: Array) -> Array:
        return self._parent.cdf(points)[self._rows]

    def ccdf(self, points: Array) -> Array:
        return self._parent.ccdf(points)[self._rows]

    def get_unseen_mass(self) -> Array:
        return self._parent.get_unseen_mass()[self._rows]

    def quantile(self, levels: Array) -> Array:
        return self._parent.quantile(levels)[self._rows]

    def pmf(self, points: Array) -> Array:
        return self._parent.pmf(points)[self._rows]

    def pdf(self, points: Array) -> Array:
        return self._parent.pdf(points)[self._rows]
