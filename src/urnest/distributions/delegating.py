"""Distributions that differ from another in only a few methods."""

from typing import Any

import numpy as np

from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.numerics.jit import Array


class DelegatingDistribution(Distribution):
    """The distribution `source`. A subclass overrides the methods in which it differs."""

    def __init__(self, source: Distribution) -> None:
        self.source = source
        self.space = source.space
        self.has_density = source.has_density
        self.is_finite = source.is_finite
        self.period = source.period

    def pmf(self, points: Array) -> Array:
        return self.source.pmf(points)

    def logpdf(self, points: Array) -> Array:
        return self.source.logpdf(points)

    def log_score(self, points: Array) -> Array:
        return self.source.log_score(points)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        return self.source.cdf_sf(points)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        return self.source.inverse_cdf(cdf, sf)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return self.source.sample(size, generator)

    def mean(self) -> Any:
        return self.source.mean()

    def to_z_scores(self, points: Array) -> Array:
        return self.source.to_z_scores(points)

    def from_z_scores(self, z_scores: Array) -> Array:
        return self.source.from_z_scores(z_scores)

    def get_breakpoints(self) -> Array:
        return self.source.get_breakpoints()

    def get_support_points(self) -> tuple[Array, Array]:
        return self.source.get_support_points()

    def as_finite(self) -> FiniteDistribution | None:
        return self.source.as_finite()


class LevelDistribution(DelegatingDistribution):
    """A discrete distribution, whose `logpdf` is that of the value before rounding."""

    def __init__(self, levels: Distribution, unrounded: Distribution) -> None:
        super().__init__(levels)
        self.has_density = True
        self._unrounded = unrounded

    def logpdf(self, points: Array) -> Array:
        return self._unrounded.logpdf(points)
