"""`TiltedDistribution`: a base times a product of functions with values from 0 to 1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution
from urnest.distributions.binning import Binning, ReweightedDistribution
from urnest.numerics.arrays import concatenate_values, safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.numerics.roots import bisect_bracket
from urnest.numerics.special import compute_normal_masses, normal_cdf

type Factor = Callable[[Array], Array]

_INITIAL_EDGES = 2.2 * np.sinh(np.linspace(-2, 2, 1201))
"""The z-scores of the initial grid: out to ±8, and densest at the centre."""
_MIN_TAIL_PROBABILITY = 1e-16
"""Keeps a sampled value finite."""
_MAX_PROPOSAL_COUNT = 100_000
"""The largest batch of rejection sampling."""
# A jump is a difference between adjacent points that exceeds this size, and these multiples of the
# smaller and the larger neighbouring differences.
_MIN_JUMP_SIZE = 1e-4
_MIN_RATIO_TO_SMALLER = 5
_MIN_RATIO_TO_LARGER = 2
_BISECTION_COUNT = 42
"""Locates a jump to about 1e-13 of its grid cell."""


@dataclass(frozen=True, eq=False)
class TiltedDistribution(Distribution):
    """The product of `base` and `factors`, normalised by its `mass`.

    The density is exact except for the mass. That comes from the midpoint rule on the line (to
    about 1e-5, with edges at the jumps), and from 4,096 fixed samples elsewhere.
    """

    base: Distribution
    factors: tuple[Factor, ...]
    points: Array
    """The quadrature nodes."""
    base_masses: Array
    """The base's quadrature weights."""
    ratios: Array
    """The product of the factors at each node."""
    edges: Array
    """On the line, the base's z-scores of the edges around the nodes. Elsewhere it is empty."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "space", self.base.space)
        object.__setattr__(self, "has_density", self.base.has_density)

    @classmethod
    def from_base(cls, base: Distribution) -> Self:
        """Return `base` without any factor."""
        if base.space != NUMBERS:
            points, masses = base.get_support_points()
            return cls(base, (), points, masses, np.ones(len(points)), np.empty(0))
        edges = _INITIAL_EDGES
        points = base.from_z_scores((edges[1:] + edges[:-1]) / 2)
        return cls(base, (), points, compute_normal_masses(edges), np.ones(len(points)), edges)

    @cached_property
    def mass(self) -> float:
        return float(self.base_masses @ self.ratios)

    def insert_edges(self, values: Array) -> Self:
        """Return the same distribution, with grid edges at `values`."""
        z_scores = self.base.to_z_scores(values).clip(self.edges[0], self.edges[-1])
        edges = np.union1d(self.edges, z_scores)
        midpoints = (edges[1:] + edges[:-1]) / 2
        parents = (np.searchsorted(self.edges, midpoints) - 1).clip(0, len(self.points) - 1)
        is_split = np.bincount(parents)[parents] > 1
        points = self.points[parents]
        points[is_split] = self.base.from_z_scores(midpoints[is_split])
        masses = compute_normal_masses(edges)
        ratios = self.ratios[parents]
        return replace(self, points=points, base_masses=masses, ratios=ratios, edges=edges)

    def multiply_by(self, factor: Factor, kinks: Array | None) -> Self:
        """Append `factor`. Unless `kinks` is None, add edges there and at the factor's jumps."""
        grid = self
        if kinks is None or not len(self.edges):
            values = factor(grid.points)
        else:
            grid = grid.insert_edges(kinks)
            values = factor(grid.points)
            if len(jumps := _find_jumps(factor, grid.points, values)):
                grid = grid.insert_edges(jumps)
                values = factor(grid.points)
        return replace(grid, factors=(*self.factors, factor), ratios=grid.ratios * values)

    def _compute_ratios(self, points: Array) -> Array:
        ratios = np.ones(len(points))
        for factor in self.factors:
            ratios *= factor(points)
        return ratios

    def logpdf(self, points: Array) -> Array:
        return self.base.logpdf(points) + safe_log(self._compute_ratios(points) / self.mass)

    def pmf(self, points: Array) -> Array:
        masses = self.base.pmf(points)
        return masses * self._compute_ratios(points) / self.mass if masses.any() else masses

    @cached_property
    def _histogram(self) -> Distribution:
        if not len(self.edges):
            return self.base
        binning = Binning(self.base, np.unique(self.base.from_z_scores(self.edges[1:-1])))
        cells = binning.get_cell_indices(self.points)
        masses = np.bincount(cells, self.base_masses * self.ratios, len(binning.masses))
        return ReweightedDistribution(binning, masses / self.mass)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        return self._histogram.cdf_sf(points)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        return self._histogram.inverse_cdf(cdf, sf)

    def get_breakpoints(self) -> Array:
        return self._histogram.get_breakpoints()

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        if not len(self.edges):
            return self._sample_by_rejection(size, generator)
        cells = sample_categorical(self.base_masses * self.ratios, size, generator)
        low = normal_cdf(self.edges[cells])
        high = normal_cdf(self.edges[cells + 1])
        cdf = low + generator.random(size) * (high - low)
        cdf = cdf.clip(_MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY)
        return self.base.inverse_cdf(cdf, 1 - cdf)

    def _sample_by_rejection(self, size: int, generator: np.random.Generator) -> Array:
        chunks = [self.base.sample(0, generator)]
        while sum(map(len, chunks)) < size:
            proposal_count = min(int(size / self.mass) + 1, _MAX_PROPOSAL_COUNT)
            proposals = self.base.sample(proposal_count, generator)
            is_accepted = generator.random(proposal_count) < self._compute_ratios(proposals)
            chunks.append(proposals[is_accepted])
        return concatenate_values(chunks)[:size]

    def get_support_points(self) -> tuple[Array, Array]:
        return self.points, self.base_masses * self.ratios / self.mass

    def mean(self) -> Any:
        points, weights = self.get_support_points()
        return weights @ points if self.factors and self.space.is_numeric else self.base.mean()


def _find_jumps(factor: Factor, points: Array, values: Array) -> Array:
    """Return the discontinuities of `factor`, which has `values` at the sorted `points`."""
    differences = np.abs(np.diff(values))
    padded = np.pad(differences, 1)
    indices = np.flatnonzero(
        (differences > _MIN_JUMP_SIZE)
        & (differences > _MIN_RATIO_TO_SMALLER * np.minimum(padded[:-2], padded[2:]))
        & (differences > _MIN_RATIO_TO_LARGER * np.maximum(padded[:-2], padded[2:]))
    )
    if not len(indices):
        return np.empty(0)

    def is_after_jump(candidates: Array) -> Array:
        candidate_values = factor(candidates)
        left_distances = np.abs(candidate_values - values[indices])
        return left_distances >= np.abs(candidate_values - values[indices + 1])

    _, jumps = bisect_bracket(is_after_jump, points[indices], points[indices + 1], _BISECTION_COUNT)
    return jumps
