"""Draws of a variable that is recorded on a grid."""

from collections.abc import Callable, Iterator

import numpy as np

from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.numerics.jit import Array


class LevelMeasures(AtomicMeasures):
    """Weights on shared levels. `pdf` is that of `unrounded`, the draws before rounding."""

    has_density = True

    def __init__(self, levels: Array, weights: Array, unrounded: RandomMeasures) -> None:
        super().__init__(levels[None], weights)
        self._unrounded = unrounded

    def pdf(self, points: Array) -> Array:
        return self._unrounded.pdf(points)


class RoundedQuantileMeasures(RandomMeasures):
    """The draws `unrounded`, whose quantiles pass through the non-decreasing `round_values`."""

    def __init__(self, unrounded: RandomMeasures, round_values: Callable[[Array], Array]) -> None:
        self.draw_count = unrounded.draw_count
        self.has_density = unrounded.has_density
        self._unrounded = unrounded
        self._round_values = round_values

    def quantile(self, levels: Array) -> Array:
        return self._round_values(self._unrounded.quantile(levels))

    def expect(self, function: ColumnFunction) -> Array:
        return self._unrounded.expect(function)

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        return self._unrounded.get_atoms(draw)

    def iterate_draws(self) -> Iterator[tuple[Array, Array]]:
        return self._unrounded.iterate_draws()

    def cdf(self, points: Array) -> Array:
        return self._unrounded.cdf(points)

    def ccdf(self, points: Array) -> Array:
        return self._unrounded.ccdf(points)

    def pmf(self, points: Array) -> Array:
        return self._unrounded.pmf(points)

    def pdf(self, points: Array) -> Array:
        return self._unrounded.pdf(points)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return self._unrounded.sample(size, generator)
