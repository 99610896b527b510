"""Posteriors of data with a large offset, such as timestamps, computed relative to an origin."""

import copy
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Self

import numpy as np

from urnest.data.space import NUMBERS
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior

_MIN_OFFSET_TO_RANGE = 1024
"""A smaller offset costs a weighted sum at most 10 of its 53 bits."""
_MAX_EXACT_INTEGER = 2**53


def find_origin(values: Array) -> float:
    """The value nearest to 0 if the offset of `values` would cost precision, else 0.

    All values are then within a factor of 2 of the origin, so subtracting it is exact.
    """
    if values.ndim != 1 or values.dtype.kind != "f" or not len(values):
        return 0.0
    origin, farthest = sorted([float(values.min()), float(values.max())], key=abs)
    max_range = abs(origin) / (1 if abs(origin) > _MAX_EXACT_INTEGER else _MIN_OFFSET_TO_RANGE)
    return origin if abs(farthest - origin) < max_range else 0.0


def subtract_origin(values: Any, origin: float) -> Array:
    """`values - origin` as float64. Integers are subtracted before they are rounded."""
    array = np.asarray(values)
    if array.dtype.kind == "O":
        array = np.array(array.tolist())
    differences = array.astype(np.float64) - origin
    if array.dtype.kind in "iu" and abs(origin) >= _MAX_EXACT_INTEGER / 2:
        # Without its 11 lowest bits, a 64-bit integer is an exact float64.
        low_bits = array % 2048
        differences = ((array - low_bits).astype(np.float64) - origin) + low_bits
    return differences


class _ShiftedMeasures(RandomMeasures):
    """Discrete measures with `origin` added to every value."""

    def __init__(self, centered: RandomMeasures, origin: float) -> None:
        self._centered = centered
        self._origin = origin
        self.draw_count = centered.draw_count

    def expect(self, function: ColumnFunction) -> Array:
        return self._centered.expect(lambda values: function(values + self._origin))

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        values, weights = self._centered.get_atoms(draw)
        return values + self._origin, weights

    def iterate_draws(self) -> Iterator[tuple[Array, Array]]:
        return (
            (values + self._origin, weights) for values, weights in self._centered.iterate_draws()
        )


class OffsetPosterior(Posterior):
    """The posterior of `origin + x`, from the measures of x."""

    def __init__(self, centered: RandomMeasures, origin: float, random_key: RandomKey) -> None:
        super().__init__(_ShiftedMeasures(centered, origin), NUMBERS, random_key)
        self._origin = origin
        self.centered = Posterior(centered, NUMBERS, random_key)
        self.sources = self.centered.sources

    def part(self, start: int, stop: int) -> Self:
        part = copy.copy(self)
        part.centered = self.centered.part(start, stop)
        part.measures = _ShiftedMeasures(part.centered.measures, self._origin)
        part.first_draw_index = part.centered.first_draw_index
        return part

    def _center_points(self, points: Any) -> Any:
        if np.asarray(points).dtype.kind not in "iuf":
            return points
        return subtract_origin(points, self._origin)

    def mean(self) -> Draws:
        return self.centered.mean().add_origin(self._origin)

    def variance(self) -> Draws:
        return self.centered.variance()

    def std(self) -> Draws:
        return self.centered.std()

    def quantile(self, levels: Any) -> Draws:
        return self.centered.quantile(levels).add_origin(self._origin)

    def cdf(self, points: Any) -> Draws:
        return self.centered.cdf(self._center_points(points))

    def ccdf(self, points: Any) -> Draws:
        return self.centered.ccdf(self._center_points(points))

    def pmf(self, points: Any) -> Draws:
        return self.centered.pmf(self._center_points(points))

    def expected_shortfall(self, level: float) -> Draws:
        return self.centered.expected_shortfall(level).add_origin(self._origin)

    def total(self, steps: int) -> Draws:
        return self.centered.total(steps).add_origin(int(steps) * Fraction(self._origin))
