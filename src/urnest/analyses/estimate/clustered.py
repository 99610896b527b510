"""Intervals for clustered rows: those of independent rows, widened by a design effect."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from urnest.analyses.clusters import sample_cluster_weights
from urnest.analyses.compare.units import compute_effective_size, compute_masses
from urnest.core.predictive import Predictive
from urnest.data.observations import Observations
from urnest.data.support import wrap_angles
from urnest.distributions.base import Distribution
from urnest.distributions.measures.designs import ClusteredMeasures
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.posterior.statistics import Statistic

_KERNEL_WIDTH = 1.06
"""Silverman's bandwidth for z-scores is this constant times n to the power −1/5."""
_MAX_KERNEL_SIZE = 4_000_000
"""Rows × points that `pdf` evaluates at once."""
_MAX_Z_SCORE = 8.0
_MIN_TAIL_LEVEL = 1e-6
_MAX_LOG_RATIO = 50.0
"""Bounds an interval on the log scale, which is otherwise infinite with two clusters."""


class _ClusteredDensities(ClusteredMeasures):
    """A cluster bootstrap. A draw's density is the predictive's times its local mean weight."""

    def __init__(
        self, data: Observations, distribution: Distribution, draw_count: int, key: RandomKey
    ) -> None:
        assert data.clusters is not None
        self._masses = compute_masses(data)
        clusters = sample_cluster_weights(data, draw_count, key)
        super().__init__(clusters, data.clusters, data.values, self._masses)
        self.has_density = distribution.has_density
        self._distribution = distribution

    def _compute_kernels(self, points: Array, values: Array) -> Array:
        """Return a Gaussian kernel in z-scores for each point, with mean 1 over the rows."""
        row_scores, point_scores = (
            self._distribution.to_z_scores(each.astype(float)).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
            for each in (values, points)
        )
        bandwidth = _KERNEL_WIDTH * self._masses.sum() ** -0.2
        log_kernels = -(((row_scores[:, None] - point_scores) / bandwidth) ** 2) / 2
        kernels = np.exp(log_kernels - log_kernels.max(axis=0))
        normalized: Array = kernels / np.average(kernels, axis=0, weights=self._masses)
        return normalized

    def pdf(self, points: Array) -> Array:
        chunk_count = len(points) * len(self._masses) // _MAX_KERNEL_SIZE + 1
        ratios = [
            self.expect(partial(self._compute_kernels, chunk))
            for chunk in np.array_split(points, chunk_count)
        ]
        densities: Array = np.hstack(ratios) * np.exp(self._distribution.logpdf(points))
        return densities


def sample_clustered_posterior(
    data: Observations, predictive: Predictive, draw_count: int, key: RandomKey
) -> Posterior:
    """Return the cluster bootstrap of `data`, with a density if `predictive` has one."""
    distribution = predictive.get_distribution()
    measures = _ClusteredDensities(data, distribution, draw_count, key)
    return Posterior(measures, predictive.space, key, distribution=distribution)


class DesignEffect(NamedTuple):
    """How much less a statistic learns from clustered rows than from independent ones."""

    variance_ratio: float
    scale: float
    """The ratio of interval widths, which includes the uncertainty of `variance_ratio`."""


class ClusterAdjustment:
    """Widens the intervals of one group at `level`. Its clusters are codes from 0."""

    def __init__(self, data: Observations, predictive: Predictive, level: float) -> None:
        assert data.clusters is not None
        self._data = data
        self._clusters = data.clusters
        self._predictive = predictive
        self._level = level
        self._tail_levels = np.array([1 - level, 1 + level]) / 2
        self._row_weights = compute_masses(data) / data.size
        self._leverages = np.bincount(self._clusters, self._row_weights)
        effective_count = compute_effective_size(data)
        self._max_ratio = data.size / effective_count
        """The variance ratio if the rows of each cluster are equal."""
        self._quantile_ratio = self._compute_quantile_ratio(max(effective_count - 1, 1))

    def _compute_quantile_ratio(self, dof: float) -> float:
        """Return Student's critical value for `dof`, relative to that for independent rows."""
        clustered, independent = special.stdtrit([dof, self._data.size - 1], self._tail_levels[1])
        return float(clustered / independent)

    def _standardize(self, influences: Array) -> Array | None:
        """Return the influences with mean 0 and variance 1, or None if they are constant."""
        if influences.min() == influences.max():
            return None
        scaled = influences / np.abs(influences).max()
        deviations = scaled - self._row_weights @ scaled
        standardized: Array = deviations / math.sqrt(self._row_weights @ deviations**2)
        return standardized

    def _compute_variance_ratio(self, standardized: Array) -> float:
        """Return the ratio of the bias-reduced (CR2) sandwich variance to the independent one."""
        totals = np.bincount(self._clusters, self._row_weights * standardized)
        return float(totals @ (totals / (1 - self._leverages)) * (self._data.size - 1))

    @cached_property
    def _values(self) -> Array:
        """The numeric values; for angles, within the predictive's period."""
        values = self._data.values.astype(float)
        if (period := self._predictive.get_distribution().period) is None:
            return values
        return wrap_angles(values, self._bounds[0], period)

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        low, high = self._predictive.icdf([0, 1]).tolist()
        if self._predictive.get_distribution().period is None and self._data.values.min() >= 0:
            low = max(low, 0.0)
        return low, high

    @cached_property
    def _standardized_values(self) -> Array | None:
        return self._standardize(self._values)

    @cached_property
    def _correlation(self) -> float:
        """The intraclass correlation of the values. It is 1 if they are constant."""
        if self._standardized_values is None or self._max_ratio <= 1:
            return 1.0
        ratio = self._compute_variance_ratio(self._standardized_values)
        return min(max((ratio - 1) / (self._max_ratio - 1), 0.0), 1.0)

    def _create_effect(self, variance_ratio: float) -> DesignEffect:
        scale = math.sqrt(variance_ratio) * self._quantile_ratio
        return DesignEffect(max(variance_ratio, 1.0), max(scale, 1.0))

    def compute_effect(self, statistic: Statistic) -> DesignEffect:
        """Return the design effect of a statistic of numbers, from its influence function."""
        influences = self._values
        if statistic.compute_influence is not None:
            influences = statistic.compute_influence(self._values, self._predictive)
        standardized = self._standardize(influences.astype(float))
        if standardized is None or self._standardized_values is None:
            return self._create_effect(1 + (self._max_ratio - 1) * self._correlation)
        # Few clusters often miss the extreme ones that dominate a tail or a variance. Under normal
        # random effects, the linear part of an influence has correlation ρ, and the rest about ρ².
        linearity = float(self._row_weights @ (standardized * self._standardized_values)) ** 2
        correlation = self._correlation * (linearity + (1 - linearity) * self._correlation)
        min_ratio = self._max_ratio * correlation + (1 - correlation) * (correlation > 0)
        return self._create_effect(max(self._compute_variance_ratio(standardized), min_ratio))

    def sample_posterior(self, draw_count: int, key: RandomKey) -> Posterior:
        return sample_clustered_posterior(self._data, self._predictive, draw_count, key)

    def find_unshared_rows(self, label_codes: Array) -> Array:
        """Return a mask of the rows whose label is in one cluster only, and so new to the rest."""
        pairs = np.unique(label_codes * len(self._leverages) + self._clusters)
        is_unshared: Array = np.bincount(pairs // len(self._leverages))[label_codes] == 1
        return is_unshared

    def widen_proportion(self, indicators: Array, low: float, high: float) -> tuple[float, float]:
        """Return the interval of the proportion of rows whose indicator is true."""
        standardized = self._standardize(indicators.astype(float))
        ratio = self._max_ratio
        if standardized is not None:
            ratio = self._compute_variance_ratio(standardized)
        proportion = min(float(self._row_weights @ indicators), 1.0)
        return self._extend_proportion(proportion, self._create_effect(ratio), low, high)

    def _extend_proportion(
        self, proportion: float, effect: DesignEffect, low: float, high: float
    ) -> tuple[float, float]:
        """Extend (low, high) to Jeffreys' interval at the effective sample size."""
        size = self._data.size / effect.scale**2
        shapes = size * proportion + 0.5, size * (1 - proportion) + 0.5
        beta_low, beta_high = special.betaincinv(*shapes, self._tail_levels).tolist()
        return min(low, beta_low), max(high, beta_high)

    def widen_statistic(
        self,
        statistic: Statistic,
        effect: DesignEffect,
        posterior: Posterior,
        draws: Draws,
        estimate: float,
    ) -> tuple[float, float]:
        """Return the interval of `statistic`, from its `draws` under independence."""
        low, high = draws.interval(self._level)
        if statistic.threshold is not None or self._is_rate(statistic):
            return self._extend_proportion(estimate, effect, low, high)
        if statistic.compute_estimate_draws is not None:
            # A future total keeps its own sampling variation; only its expectation is less certain.
            expectations = statistic.compute_estimate_draws(posterior).values
            totals = draws.values + (effect.scale - 1) * (expectations - expectations.mean())
            low, high = np.quantile(totals, self._tail_levels).tolist()
            return max(low, 0.0) if self._bounds[0] >= 0 else low, high
        if statistic.name in ("sd", "variance"):
            return _scale_log_interval(estimate, low, high, effect.scale)
        if statistic.level is None or not self._predictive.pmf(estimate):
            low, high = self._scale_interval(draws.median(), low, high, effect.scale)
        if statistic.level is not None:
            # Woodruff's interval has width where the draws are all on one atom.
            levels = self._extend_proportion(statistic.level, effect, 1.0, 0.0)
            quantiles = self._predictive.icdf(levels).tolist()
            return min(low, quantiles[0]), max(high, quantiles[1])
        return low, high

    def _is_rate(self, statistic: Statistic) -> bool:
        is_mean = statistic.name in ("mean", "rate")
        return is_mean and bool(np.isin(self._values, (0, 1)).all())

    def _scale_interval(
        self, center: float, low: float, high: float, scale: float
    ) -> tuple[float, float]:
        ends = center + scale * (np.array([low, high]) - center)
        scaled_low, scaled_high = ends.clip(*self._bounds).tolist()
        return scaled_low, scaled_high

    def widen_prediction(self, median: float, low: float, high: float) -> tuple[float, float]:
        """Return the range of the next observation, which is from a new cluster."""
        n = self._data.size
        size = max(n / (1 + (self._max_ratio - 1) * self._correlation), 2)
        variance_dof = max(n / (1 + (self._max_ratio - 1) * self._correlation**2) - 1, 1)
        variance_ratio = (size + 1) / (size - 1) * (n - 1) / (n + 1)
        scale = math.sqrt(variance_ratio) * self._compute_quantile_ratio(variance_dof)
        scaled_ends = self._scale_interval(median, low, high, scale)
        # An end on an atom moves to a more extreme quantile, so that it stays a possible value.
        levels = special.ndtr(scale * special.ndtri(self._tail_levels))
        quantiles = self._predictive.icdf(levels.clip(_MIN_TAIL_LEVEL, 1 - _MIN_TAIL_LEVEL))
        low, high = np.where(self._predictive.pmf([low, high]) > 0, quantiles, scaled_ends).tolist()
        return low, high


def _scale_log_interval(
    center: float, low: float, high: float, scale: float
) -> tuple[float, float]:
    if min(center, low) <= 0:
        return 0.0, center + scale * (high - center)
    log_ratios = np.minimum(scale * np.log([low / center, high / center]), _MAX_LOG_RATIO)
    scaled_low, scaled_high = (center * np.exp(log_ratios)).tolist()
    return scaled_low, scaled_high
