"""A base distribution whose z-scores are shifted and scaled: Y = Q(Φ(location + scale · ε)).

It keeps the base's support, atoms and shape, so it serves measurements and counts alike.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.numerics.jit import Array
from urnest.numerics.linear import compute_weighted_sums
from urnest.numerics.special import MAX_Z_SCORE, compute_z_scores, normal_cdf

# Draws are integrated on cells of this width in scales, up to this many scales from a location.
_CELL_WIDTH = 0.1
_RADIUS = 6.0
_MAX_CELL_COUNT = 600
_TABLE_LENGTH = 257
_NEWTON_STEP_COUNT = 2


def compute_latent_cells(base: Distribution, points: Array) -> tuple[Array, Array]:
    """Return the z-scores of `base` just below and at each point. They differ at its atoms."""
    cdf, sf = base.cdf_sf(points)
    masses = base.pmf(points)
    lower_cdf = np.maximum(cdf - masses, 0.0)
    upper = np.where(cdf <= 0, -np.inf, np.where(sf <= 0, np.inf, compute_z_scores(cdf, sf)))
    lower = np.where(lower_cdf <= 0, -np.inf, compute_z_scores(lower_cdf, sf + masses))
    return np.where(masses > 0, lower, upper), upper


def _compute_masses(lower: Array, upper: Array) -> Array:
    """Return the standard normal mass of intervals, as a difference within the smaller tail."""
    signs = np.where(lower > 0, -1.0, 1.0)
    return np.abs(normal_cdf(signs * upper) - normal_cdf(signs * lower))


class _Components:
    """One latent normal for each of `locations` and `scales`. Results have a row for each."""

    def __init__(self, base: Distribution, locations: Array, scales: Array) -> None:
        self.base = base
        self.locations = locations[:, None]
        self.scales = scales[:, None]

    def standardize(self, z_scores: Array) -> Array:
        return (z_scores - self.locations) / self.scales

    def compute_upper_scores(self, points: Array) -> Array:
        return self.standardize(
            compute_latent_cells(self.base, points.ravel())[1].reshape(points.shape)
        )

    def compute_masses(self, points: Array) -> Array:
        return _compute_masses(*map(self.standardize, compute_latent_cells(self.base, points)))

    def compute_log_densities(self, points: Array) -> Array:
        z_scores = self.base.to_z_scores(points).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        log_ratios = (z_scores**2 - self.standardize(z_scores) ** 2) / 2 - np.log(self.scales)
        return self.base.logpdf(points) + log_ratios

    def get_range(self, radius: float) -> tuple[float, float]:
        radii = radius * self.scales
        return float((self.locations - radii).min()), float((self.locations + radii).max())


class LatentNormalMixture(Distribution):
    """The weighted average of latent normals on one base."""

    def __init__(self, base: Distribution, locations: Array, scales: Array, weights: Array) -> None:
        self.has_density = base.has_density and not base.is_finite
        self._base = base
        self._components = _Components(base, locations, scales)
        self._weights = weights / weights.sum()

    def pmf(self, points: Array) -> Array:
        return self._weights @ self._components.compute_masses(points)

    def logpdf(self, points: Array) -> Array:
        if not self.has_density:
            return super().logpdf(points)
        terms = self._components.compute_log_densities(points) + np.log(self._weights)[:, None]
        return np.logaddexp.reduce(terms)

    def log_score(self, points: Array) -> Array:
        scores = super().log_score(points)
        # The base scores a value outside its learned support, which the next refit admits.
        return np.where(scores > -np.inf, scores, self._base.log_score(points))

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        scores = self._components.compute_upper_scores(points)
        return self._weights @ normal_cdf(scores), self._weights @ normal_cdf(-scores)

    def _evaluate_latent(self, latent: Array) -> tuple[Array, Array]:
        """Return the mixture's z-scores at `latent` values, and their slopes."""
        scores = self._components.standardize(latent)
        cdf = self._weights @ normal_cdf(scores)
        z_scores = compute_z_scores(cdf, self._weights @ normal_cdf(-scores))
        ratios = np.exp((z_scores**2 - scores**2) / 2) / self._components.scales
        return z_scores, self._weights @ ratios

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        latent = np.linspace(*self._components.get_range(1.5 * _RADIUS), _TABLE_LENGTH)
        return np.maximum.accumulate(self._evaluate_latent(latent)[0]), latent

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        targets = compute_z_scores(cdf, sf)
        table_scores, table_latent = self._table
        latent = np.interp(targets, table_scores, table_latent)
        spacing = table_latent[1] - table_latent[0]
        for _ in range(_NEWTON_STEP_COUNT):
            z_scores, slopes = self._evaluate_latent(latent)
            latent -= ((z_scores - targets) / np.maximum(slopes, 1e-300)).clip(-spacing, spacing)
        return self._base.from_z_scores(
            np.where(cdf <= 0, -np.inf, np.where(sf <= 0, np.inf, latent))
        )

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        indices = generator.choice(len(self._weights), size, p=self._weights)
        noise = self._components.scales[indices, 0] * generator.standard_normal(size)
        return self._base.from_z_scores(self._components.locations[indices, 0] + noise)

    def get_breakpoints(self) -> Array:
        return self._evaluate_latent(self._base.get_breakpoints().clip(*self._table[1][[0, -1]]))[0]


class LatentNormalMeasures(RandomMeasures):
    """One latent normal on the same base for each draw."""

    def __init__(self, base: Distribution, locations: Array, scales: Array) -> None:
        self.draw_count = len(locations)
        self.has_density = base.has_density and not base.is_finite
        self._base = base
        self._components = _Components(base, locations, scales)

    @cached_property
    def _cells(self) -> tuple[Array, Array]:
        """The value at the center of each latent cell, and each draw's mass there."""
        low, high = self._components.get_range(_RADIUS)
        count = (high - low) / (_CELL_WIDTH * np.median(self._components.scales))
        edges = np.linspace(low, high, min(int(count) + 2, _MAX_CELL_COUNT))
        if not self.has_density:  # each value then has cells of its own
            edges = np.union1d(edges, self._base.get_breakpoints().clip(low, high))
        values = self._base.from_z_scores((edges[1:] + edges[:-1]) / 2)
        cdf = normal_cdf(self._components.standardize(edges[1:-1]))
        return values, np.diff(cdf, axis=1, prepend=0.0, append=1.0)

    def expect(self, function: ColumnFunction) -> Array:
        values, masses = self._cells
        return compute_weighted_sums(masses, function(values))

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        values, masses = self._cells
        return values, masses[draw]

    def cdf(self, points: Array) -> Array:
        return normal_cdf(self._components.compute_upper_scores(points))

    def ccdf(self, points: Array) -> Array:
        return normal_cdf(-self._components.compute_upper_scores(points))

    def quantile(self, levels: Array) -> Array:
        latent = self._components.locations + self._components.scales * ndtri(levels)
        return self._base.from_z_scores(latent.ravel()).reshape(latent.shape)

    def pmf(self, points: Array) -> Array:
        return self._components.compute_masses(points)

    def pdf(self, points: Array) -> Array:
        return np.exp(self._components.compute_log_densities(points))

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return self.quantile(generator.random((self.draw_count, size)))
