"""Draws that mix, interleave or repeat other draws."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.distributions.measures.weights import MIN_LEVEL, take_columns
from urnest.distributions.quantiles import compute_mixture_quantiles, invert_cdf
from urnest.numerics.arrays import concatenate_values
from urnest.numerics.jit import Array
from urnest.numerics.roots import find_first_index


class MixtureMeasures(RandomMeasures):
    """(1 − w) · first + w · second, with one w in `second_weights` for each draw.

    Quantiles are fastest if `second` is the part with stored atoms.
    """

    def __init__(
        self, first: RandomMeasures, second: RandomMeasures, second_weights: Array
    ) -> None:
        self.draw_count = first.draw_count
        self.has_density = first.has_density or second.has_density
        self._first = first
        self._second = second
        self._second_weights = second_weights[:, None]

    def _mix_values(self, first: Array, second: Array) -> Array:
        """Return the weighted mean, which is exact where the two values are equal."""
        return first + self._second_weights * (second - first)

    def _mix_probabilities(self, first: Array, second: Array) -> Array:
        """As `_mix_values`, without the subtraction that cancels a probability near zero."""
        return (1 - self._second_weights) * first + self._second_weights * second

    def expect(self, function: ColumnFunction) -> Array:
        return self._mix_values(self._first.expect(function), self._second.expect(function))

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        first_values, first_masses = self._first.get_atoms(draw)
        second_values, second_masses = self._second.get_atoms(draw)
        weight = self._second_weights[draw]
        masses = np.append((1 - weight) * first_masses, weight * second_masses)
        return concatenate_values([first_values, second_values]), masses

    def cdf(self, points: Array) -> Array:
        return self._mix_probabilities(self._first.cdf(points), self._second.cdf(points))

    def ccdf(self, points: Array) -> Array:
        return self._mix_probabilities(self._first.ccdf(points), self._second.ccdf(points))

    def pmf(self, points: Array) -> Array:
        return self._mix_values(self._first.pmf(points), self._second.pmf(points))

    def pdf(self, points: Array) -> Array:
        return self._mix_values(self._first.pdf(points), self._second.pdf(points))

    def get_unseen_mass(self) -> Array:
        return self._mix_values(self._first.get_unseen_mass(), self._second.get_unseen_mass())

    def _compute_tails(self, points: Array) -> tuple[Array, Array]:
        cdf = self.cdf(points)
        return cdf, 1 - cdf

    def quantile(self, levels: Array) -> Array:
        shape = (self.draw_count, levels.shape[1])
        if (atoms := self._second.get_sorted_atoms()) is None:
            levels = np.broadcast_to(levels, shape)
            return invert_cdf(self._compute_tails, levels, 1 - levels)
        thresholds = np.maximum(levels, MIN_LEVEL)
        ranks = find_first_index(
            lambda indices: self.cdf(take_columns(atoms.values, indices)) >= thresholds,
            atoms.values.shape[1],
            shape,
        )
        return compute_mixture_quantiles(
            levels,
            atoms=atoms.values,
            atom_cdf=self._second_weights * atoms.totals,
            ranks=ranks,
            continuous_weight=1 - self._second_weights,
            invert_continuous=lambda cdf, _sf: self._first.quantile(cdf),
        )

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        is_second = generator.random((self.draw_count, size)) < self._second_weights
        # Concatenation converts the two samples to a common dtype.
        samples = concatenate_values(
            [self._second.sample(size, generator), self._first.sample(size, generator)]
        )
        is_second = is_second.reshape(is_second.shape + (1,) * (samples.ndim - 2))
        return np.where(is_second, samples[: self.draw_count], samples[self.draw_count :])


class ConstantMeasures(RandomMeasures):
    """The same distribution in every draw."""

    def __init__(self, distribution: Distribution, draw_count: int) -> None:
        self.distribution = distribution
        self.draw_count = draw_count
        self.has_density = distribution.has_density

    def _broadcast_to_draws(self, values: Array, shape: tuple[int, ...] = (1, -1)) -> Array:
        rows = values.reshape(shape)
        return np.broadcast_to(rows, (self.draw_count, rows.shape[1]))

    @cached_property
    def _support_points(self) -> tuple[Array, Array]:
        return self.distribution.get_support_points()

    def expect(self, function: ColumnFunction) -> Array:
        values, weights = self._support_points
        return self._broadcast_to_draws(weights @ function(values))

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        return self._support_points

    def cdf(self, points: Array) -> Array:
        cdf, _ = self.distribution.cdf_sf(points.ravel())
        return self._broadcast_to_draws(cdf, points.shape)

    def ccdf(self, points: Array) -> Array:
        _, sf = self.distribution.cdf_sf(points)
        return self._broadcast_to_draws(sf)

    def quantile(self, levels: Array) -> Array:
        quantiles = self.distribution.inverse_cdf(levels.ravel(), 1 - levels.ravel())
        return self._broadcast_to_draws(quantiles, levels.shape)

    def pmf(self, points: Array) -> Array:
        return self._broadcast_to_draws(self.distribution.pmf(points))

    def pdf(self, points: Array) -> Array:
        return self._broadcast_to_draws(np.exp(self.distribution.logpdf(points)))

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        samples = self.distribution.sample(self.draw_count * size, generator)
        return samples.reshape(self.draw_count, size, *samples.shape[1:])


class InterleavedMeasures(RandomMeasures):
    """The draws of several parts in sequence: draw i is the next of `parts[part_indices[i]]`."""

    def __init__(self, parts: Sequence[RandomMeasures], part_indices: Array) -> None:
        self.draw_count = len(part_indices)
        self.has_density = any(part.has_density for part in parts)
        self._parts = parts
        self._part_indices = part_indices
        self._draws_by_part = np.argsort(part_indices, kind="stable")
        self._stacked_rows = np.argsort(self._draws_by_part)
        """The row of each draw in the concatenation of the parts."""
        self._part_starts = np.cumsum([0] + [part.draw_count for part in parts])

    @classmethod
    def from_choices(
        cls, choices: Array, sample_part: Callable[[int, int], RandomMeasures]
    ) -> RandomMeasures:
        """Call `sample_part(choice, draw_count)` for each distinct choice, and interleave."""
        distinct, codes, counts = np.unique(choices, return_inverse=True, return_counts=True)
        parts = list(map(sample_part, distinct.tolist(), counts.tolist(), strict=True))
        return parts[0] if len(parts) == 1 else cls(parts, codes)

    def _interleave_rows(self, results: Sequence[Array]) -> Array:
        return concatenate_values(results)[self._stacked_rows]

    def _split_queries(self, queries: Array) -> Iterator[tuple[RandomMeasures, Array]]:
        for index, part in enumerate(self._parts):
            draws = self._draws_by_part[self._part_starts[index] : self._part_starts[index + 1]]
            yield part, queries if len(queries) == 1 else queries[draws]

    def expect(self, function: ColumnFunction) -> Array:
        return self._interleave_rows([part.expect(function) for part in self._parts])

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        index = self._part_indices[draw]
        return self._parts[index].get_atoms(
            int(self._stacked_rows[draw] - self._part_starts[index])
        )

    def cdf(self, points: Array) -> Array:
        return self._interleave_rows([part.cdf(rows) for part, rows in self._split_queries(points)])

    def ccdf(self, points: Array) -> Array:
        return self._interleave_rows([part.ccdf(points) for part in self._parts])

    def quantile(self, levels: Array) -> Array:
        queries = self._split_queries(levels)
        return self._interleave_rows([part.quantile(rows) for part, rows in queries])

    def pmf(self, points: Array) -> Array:
        return self._interleave_rows([part.pmf(points) for part in self._parts])

    def pdf(self, points: Array) -> Array:
        return self._interleave_rows([part.pdf(points) for part in self._parts])

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return self._interleave_rows([part.sample(size, generator) for part in self._parts])
