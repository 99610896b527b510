"""Draws that are stored as weighted atoms."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from urnest.data.labels import factorize
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.distributions.measures.weights import SortedAtoms, check_ordered, sort_atoms
from urnest.numerics.arrays import concatenate_values
from urnest.numerics.jit import Array
from urnest.numerics.linear import compute_weighted_sums


class AtomicMeasures(RandomMeasures):
    """Weights of shape (draws, k) on values of shape (1 or draws, k, ...)."""

    _MAX_INDICATOR_POINTS = 30
    """For more points than this, `pmf` by `bincount` is faster than by a matrix product."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.values = values
        self.weights = weights
        self.draw_count = len(weights)

    @classmethod
    def concatenate(cls, parts: Sequence[AtomicMeasures], last_weights: Array) -> AtomicMeasures:
        """Join the atoms of `parts`, after multiplying the last one's rows by `last_weights`."""
        row_count = max(len(part.values) for part in parts)
        columns = [
            np.broadcast_to(part.values, (row_count, *part.values.shape[1:])).swapaxes(0, 1)
            for part in parts
        ]
        values = np.ascontiguousarray(concatenate_values(columns).swapaxes(0, 1))
        weights = [part.weights for part in parts]
        weights[-1] = weights[-1] * last_weights[:, None]
        return cls(values, np.hstack(weights))

    @property
    def _flat_values(self) -> Array:
        return self.values.reshape(-1, *self.values.shape[2:])

    @cached_property
    def _ascending(self) -> SortedAtoms:
        return sort_atoms(self.values, self.weights)

    @cached_property
    def _negated_ascending(self) -> SortedAtoms:
        check_ordered(self.values, 2)
        return sort_atoms(-self.values.astype(float), self.weights)

    def expect(self, function: ColumnFunction) -> Array:
        if len(self.values) == 1:
            has_weight = self.weights.any(axis=0)
            weights = self.weights if has_weight.all() else self.weights[:, has_weight]
            return compute_weighted_sums(weights, function(self.values[0, has_weight]))
        columns = function(self._flat_values).reshape(*self.weights.shape, -1)
        return np.einsum("dk,dkm->dm", self.weights, columns)

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        return self.values[draw % len(self.values)], self.weights[draw]

    def get_sorted_atoms(self) -> SortedAtoms:
        return self._ascending

    def cdf(self, points: Array) -> Array:
        return self._ascending.cdf(points)

    def ccdf(self, points: Array) -> Array:
        return self._negated_ascending.cdf(-points[None], inclusive=False)

    def quantile(self, levels: Array) -> Array:
        return self._ascending.quantile(levels)

    def pmf(self, points: Array) -> Array:
        _, codes = factorize(concatenate_values([points, self._flat_values]))
        point_codes = codes[: len(points)]
        atom_codes = codes[len(points) :]
        if len(self.values) == 1 and len(points) <= self._MAX_INDICATOR_POINTS:
            return compute_weighted_sums(self.weights, atom_codes[:, None] == point_codes)
        # Codes follow the order of appearance, so the points have the lowest.
        code_count = int(point_codes.max(initial=-1)) + 1
        atom_codes = np.broadcast_to(atom_codes.reshape(len(self.values), -1), self.weights.shape)
        draws, columns = np.nonzero(atom_codes < code_count)
        flat_indices = draws * code_count + atom_codes[draws, columns]
        masses = np.bincount(
            flat_indices, self.weights[draws, columns], self.draw_count * code_count
        )
        return masses.reshape(self.draw_count, code_count)[:, point_codes]
