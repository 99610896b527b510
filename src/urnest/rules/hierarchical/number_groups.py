"""Groups of numbers: each shifts and scales the z-scores of the pooled predictive.

A group's mean averages two posteriors from `fit_mixing`. One is from its mean z-score, which a
heavy tail does not disturb. The other is from its plain mean, which is right whatever its shape,
and so gets more weight the more the group's own rows determine its mean.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.data.observations import Observations
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.composite import InterleavedMeasures
from urnest.distributions.mixture import MixtureDistribution
from urnest.numerics.jit import Array, jit
from urnest.numerics.random import RandomKey
from urnest.numerics.special import LOG_SQRT_TWO_PI, normal_cdf
from urnest.rules.hierarchical.concentration import count_pairs, weigh_concentrations
from urnest.rules.hierarchical.group_moments import GroupMoments
from urnest.rules.hierarchical.latent_normal import (
    LatentNormalMeasures,
    LatentNormalMixture,
    compute_latent_cells,
)
from urnest.rules.hierarchical.mixing import fit_mixing

_MAX_Z_SCORE = 5.0
_MIN_ATTENUATION = 0.05
_NODES_PER_SCALE = 8
_KERNEL_RADIUS = 5
_MAX_NODE_COUNT = 4000
_RANGE_MARGIN = 3.0
"""Means count values up to this many within-group standard deviations beyond the data."""
_LEVELS = np.arange(0.5, 32) / 32
"""The quantiles that represent a posterior in a predictive distribution."""
_SCALE_LEVELS = np.arange(0.5, len(_LEVELS)) * (math.sqrt(5) - 1) / 2 % 1
"""Those of the scale, in an order that is independent of the first."""
# These three were set on the development tables of bench/pooling.py. The mean from z-scores loses
# half of its weight at this many groups, which show the pooled shape poorly, and at this many rows.
_FEW_GROUPS = 20
_MAX_SCORE_SIZE = 1000
_POOLED_DEGREES = 10
"""With many more degrees of freedom than this, a group's standard error is its own."""
# Noise counts as normal within these limits on its shape, and on how much its variance varies.
_MAX_SKEWNESS = 0.2
_MAX_KURTOSIS = 4.0
_MIN_NORMAL_DEGREES = 15
_MAX_UNCERTAIN_SCALE = 1.1
"""A latent scale exceeds this only if its estimate does. That of the pooled rows is 1."""
_MIN_OWN_SIZE = 10
"""A smaller group says too little about its own shape."""
_CONCENTRATIONS = np.geomspace(10, 1000, 9)
_SHAPE_EDGES = ndtri(np.arange(1, 8) / 8)
"""The z-scores of the cells in which groups are compared with the shape that they borrow."""


class _Summaries(NamedTuple):
    """The inputs of the two posteriors for some groups."""

    scores: Observations
    values: Observations
    reliabilities: Array
    """The proportion of a location's variance that the group's own rows remove."""
    value_weights: Array
    scales: Array
    """Of the latent normal."""
    scale_degrees: Array


def _create_summaries(moments: GroupMoments, variances: Array) -> Observations:
    with np.errstate(divide="ignore"):
        return Observations(moments.means, standard_errors=np.sqrt(variances / moments.sizes))


@jit
def _combine_draws(
    means: Array, locations: Array, counts: Array, knots: Array, curve: Array, order: Array
) -> Array:
    """Give each group its `counts` of `means`, and else `curve` at `locations`, in `order`.

    The arrays have a row for each group, and `knots` are equally spaced.
    """
    out = np.empty((len(counts), len(order)))
    scale = 1 / (knots[1] - knots[0])
    for group in range(len(counts)):
        for k in range(counts[group]):
            out[group, order[k]] = means[group, k]
        for k in range(len(order) - counts[group]):
            position = min(max((locations[group, k] - knots[0]) * scale, 0), len(knots) - 1.0001)
            index = int(position)
            value = curve[index] + (position - index) * (curve[index + 1] - curve[index])
            out[group, order[len(order) - 1 - k]] = value
    return out


def _is_nearly_normal(residuals: Array, counts: Array | None) -> bool:
    """Whether the skewness and kurtosis are close to the normal's, up to two standard errors."""
    squares = residuals * residuals
    powers = [squares, squares * residuals, squares * squares]
    variance, third, fourth = np.average(powers, axis=1, weights=counts)
    error = math.sqrt(24 / len(residuals))
    is_symmetric = abs(third) <= (_MAX_SKEWNESS + error) * variance**1.5
    return bool(is_symmetric and fourth <= (_MAX_KURTOSIS + 2 * error) * variance**2)


class NumberGroups:
    """The fit to `rows`, whose `groups` are codes from 0, given the `pooled` predictive."""

    def __init__(self, pooled: Predictive, rows: Observations, rule: Rule) -> None:
        self._base = pooled.get_distribution()
        self._rule = rule
        self._rows = rows
        extremes = np.array([rows.values.min(), rows.values.max()])
        # Values are standardised, so that their squares are in range.
        self._origin = float(np.median(rows.values))
        self._unit = float(np.abs(extremes / 2 - self._origin / 2).max()) or 1.0
        self._row_scores, unexplained = self._compute_scores(rows.values)
        self._score_range = self._row_scores.min(), self._row_scores.max()
        self._attenuation = max(1 - np.average(unexplained, weights=rows.counts), _MIN_ATTENUATION)
        scores, values = self._compute_moments(rows, self._row_scores)
        self._score_variance = scores.within_variance
        self._value_variance = values.within_variance
        margin = _RANGE_MARGIN * math.sqrt(self._value_variance)
        self._range = self._standardize(extremes) + np.array([-margin, margin])
        self._student_factor = scores.student_factor
        self._prior_degrees = scores.estimate_prior_degrees()
        noise = self._score_variance * np.mean(1 / scores.sizes)
        self._between_variance = max(float(scores.means.var() - noise), 0.0)
        self._scale = math.sqrt(self._score_variance * self._attenuation)

        summaries = self._summarize_scores(scores)
        self._score_fit = fit_mixing("normal", summaries)
        self._curve = self._tabulate_means(0.0, _MAX_Z_SCORE, self._scale)
        total_scale = math.sqrt(self._scale**2 + self._between_variance)
        self._prior_curve = self._tabulate_means(0.0, _MAX_Z_SCORE, total_scale)
        self._min_value_weight = _FEW_GROUPS / (_FEW_GROUPS + len(scores.sizes))
        self._summaries = self._summarize(scores, values)
        # The recursion would mistake skewed or heavy-tailed noise for the shape of the effects.
        residuals = self._standardize(rows.values) - values.means[rows.groups]
        is_normal = self._prior_degrees > _MIN_NORMAL_DEGREES and _is_nearly_normal(
            residuals, rows.counts
        )
        self._value_fit = fit_mixing("normal", self._summaries.values, use_recursion=is_normal)
        self._mean_offset = 0.0
        score_means = self._compute_score_means(self._summaries)
        self._mean_offset = values.grand_mean - np.average(score_means, weights=values.sizes)
        self.parameters = {
            "intraclass_correlation": self._between_variance
            / (self._between_variance + self._score_variance),
            "scale_degrees_of_freedom": self._prior_degrees,
        }

    def _compute_scores(self, values: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the latent z-score of each value, which an atom hides."""
        lower, upper = (
            z.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE) for z in compute_latent_cells(self._base, values)
        )
        variances = np.zeros(len(values))
        if (is_atom := upper - lower > 1e-3).any():
            ends = np.array([lower[is_atom], upper[is_atom]])
            ratios = np.exp(-(ends**2) / 2 - LOG_SQRT_TWO_PI) / np.diff(normal_cdf(ends), axis=0)
            upper[is_atom] = ratios[0] - ratios[1]
            variances[is_atom] = 1 + ends[0] * ratios[0] - ends[1] * ratios[1] - upper[is_atom] ** 2
        return upper, variances

    def _standardize(self, values: Array) -> Array:
        return (values / 2 - self._origin / 2) / self._unit

    def _restore_means(self, means: Array) -> Array:
        """Undo `_standardize` in place, within the pooled support."""
        low, high = self._base.from_z_scores(np.array([-np.inf, np.inf]))
        means *= 2 * self._unit
        means += self._origin
        return means.clip(low, high, out=means)

    def _compute_moments(
        self, rows: Observations, scores: Array
    ) -> tuple[GroupMoments, GroupMoments]:
        """Return the moments of the locations, and of the values. No `groups` means one."""
        codes = np.zeros(len(rows), np.int64) if rows.groups is None else rows.groups
        count = int(codes.max(initial=0)) + 1
        return (
            GroupMoments.from_rows(scores / self._attenuation, rows.counts, codes, count),
            GroupMoments.from_rows(self._standardize(rows.values), rows.counts, codes, count),
        )

    def _tabulate_means(self, center: float, radius: float, scale: float) -> tuple[Array, Array]:
        """Return locations within `radius` of `center`, and the standardised mean at each."""
        step = max(scale / _NODES_PER_SCALE, 2 * radius / _MAX_NODE_COUNT)
        margin = math.ceil(_KERNEL_RADIUS * scale / step)
        count = math.ceil(radius / step) + margin
        latent = center + step * np.arange(-count, count + 1)
        # Beyond the data, the pooled tail would add to the mean of every group alike.
        values = self._standardize(self._base.from_z_scores(latent)).clip(*self._range)
        kernel = np.exp(-((step * np.arange(-margin, margin + 1) / scale) ** 2) / 2)
        return latent[margin:-margin], np.convolve(values, kernel / kernel.sum(), "valid")

    def _convert_scores(self, locations: Array) -> Array:
        """Return the standardised mean at each of `locations`."""
        return np.interp(locations, *self._curve) + self._mean_offset

    def _summarize_scores(self, scores: GroupMoments) -> Observations:
        variances = scores.shrink_variances(self._score_variance, self._prior_degrees)
        return _create_summaries(scores, self._student_factor * variances)

    def _compute_score_means(self, summaries: _Summaries) -> Array:
        """Return the posterior mean of `_convert_scores`, to second order."""
        locations = self._score_fit.compute_means(summaries.scores)
        certain = np.interp(locations, *self._curve)
        uncertain = np.interp(locations, *self._prior_curve)
        return uncertain + summaries.reliabilities * (certain - uncertain) + self._mean_offset

    def _summarize(self, scores: GroupMoments, values: GroupMoments) -> _Summaries:
        # A small group's variance rises with its mean, so using it fully would bias the mean.
        ratios = values.shrink_variances(self._value_variance, self._prior_degrees)
        ratios /= self._value_variance
        exponents = 1 - _POOLED_DEGREES / (2 * _POOLED_DEGREES + values.degrees)
        variances = self._student_factor * self._value_variance * ratios**exponents
        signal = self._between_variance * scores.sizes
        reliabilities = signal / (signal + self._score_variance)
        noise = _MAX_SCORE_SIZE / (_MAX_SCORE_SIZE + scores.sizes)
        score_weights = (1 - self._min_value_weight) * np.minimum(1 - reliabilities, noise)
        score_variances = scores.shrink_variances(self._score_variance, self._prior_degrees)
        return _Summaries(
            self._summarize_scores(scores),
            _create_summaries(values, variances),
            reliabilities,
            1 - score_weights,
            np.sqrt(score_variances * self._attenuation),
            self._prior_degrees + scores.degrees,
        )

    def _summarize_rows(self, rows: Observations | None) -> _Summaries:
        if rows is None:
            return self._summaries
        return self._summarize(*self._compute_moments(rows, self._compute_scores(rows.values)[0]))

    def needs_refit(self, values: Array) -> bool:
        """Whether any of `values` is far outside the pooled distribution."""
        return bool((np.abs(self._compute_scores(values)[0]) >= _MAX_Z_SCORE).any())

    def compute_means(self, rows: Observations | None = None) -> Array:
        """Return the posterior mean of the mean of each group of `rows`, or of the fitted rows."""
        summaries = self._summarize_rows(rows)
        from_scores = self._compute_score_means(summaries)
        from_values = self._value_fit.compute_means(summaries.values)
        return self._restore_means(
            from_scores + summaries.value_weights * (from_values - from_scores)
        )

    def _sample_means(self, summaries: _Summaries, draw_count: int, random_key: RandomKey) -> Array:
        generator = random_key.derive("choice").create_generator()
        counts = (draw_count * summaries.value_weights + generator.random()).astype(np.int64)
        # Neither posterior is sampled more often than some group needs.
        means = self._value_fit.sample_effects(
            summaries.values, max(counts.max(), 1), random_key.derive("values")
        )
        locations = self._score_fit.sample_effects(
            summaries.scores, max(draw_count - counts.min(), 1), random_key.derive("scores")
        )
        curve = self._curve[0], self._curve[1] + self._mean_offset
        order = generator.permutation(draw_count)
        return _combine_draws(means.T, locations.T, counts, *curve, order).T

    def sample_means(
        self, rows: Observations | None, draw_count: int, random_key: RandomKey
    ) -> Array:
        """Draw the means of `compute_means`, of shape (draws, groups)."""
        return self._restore_means(
            self._sample_means(self._summarize_rows(rows), draw_count, random_key)
        )

    def _find_latent_normals(
        self, summaries: _Summaries, means: Array, scale_levels: Array
    ) -> tuple[Array, Array]:
        """Return the locations of one group that have these `means`, and quantiles of its scale."""
        scale = float(summaries.scales[0])
        low, high = self._score_fit.compute_quantiles(summaries.scores, np.array([0.01, 0.99]))[0]
        locations, table = self._tabulate_means((low + high) / 2, high - low + 2 * scale, scale)
        degrees = summaries.scale_degrees[0]
        scales = scale * np.sqrt((degrees - 2) / chdtri(degrees, scale_levels))
        low, high = self._score_range
        # Further out, the far tail of the pooled distribution would dominate the group's mean.
        locations = np.interp(means, table, locations).clip(low - scale, high + scale)
        return locations, np.minimum(scales, max(scale, _MAX_UNCERTAIN_SCALE))

    @cached_property
    def _concentration_weights(self) -> Array:
        rows = self._rows
        assert rows.groups is not None
        sizes = np.bincount(rows.groups, rows.counts).astype(np.float64)
        # The edges are the upper ends of observed atoms, so that no atom is divided.
        edge_values = np.unique(self._base.from_z_scores(_SHAPE_EDGES))
        edges = np.concatenate(
            [[-np.inf], compute_latent_cells(self._base, edge_values)[1], [np.inf]]
        )
        groups, cells, counts = count_pairs(
            rows.groups, np.searchsorted(edge_values, rows.values), rows.counts
        )
        locations = self._score_fit.compute_means(self._summaries.scores)[groups]
        cdf = normal_cdf(
            (np.array([edges[cells], edges[cells + 1]]) - locations)
            / self._summaries.scales[groups]
        )
        return weigh_concentrations(_CONCENTRATIONS, sizes, counts, cdf[1] - cdf[0])

    def _fit_own(self, rows: Observations) -> tuple[float, Predictive | None]:
        """Return the weight of a group's own fit, and that fit if it is large enough for one."""
        if rows.size < _MIN_OWN_SIZE:
            return 0.0, None
        excess = rows.size - _MIN_OWN_SIZE + 1
        weight = float(self._concentration_weights @ (excess / (excess + _CONCENTRATIONS)))
        return weight, self._rule.fit_observations(replace(rows, groups=None))

    def create_distribution(self, rows: Observations) -> Distribution:
        """Return the distribution of the next value of a group with `rows`."""
        summaries = self._summarize_rows(rows)
        from_scores = self._convert_scores(
            self._score_fit.compute_quantiles(summaries.scores, _LEVELS)
        )
        means = np.append(self._value_fit.compute_quantiles(summaries.values, _LEVELS), from_scores)
        locations, scales = self._find_latent_normals(summaries, means, np.tile(_SCALE_LEVELS, 2))
        value_weight = summaries.value_weights[0]
        weights = np.repeat([value_weight, 1 - value_weight], len(_LEVELS))
        is_used = weights > 0
        borrowed = LatentNormalMixture(
            self._base, locations[is_used], scales[is_used], weights[is_used]
        )
        weight, own = self._fit_own(rows)
        if own is None:
            return borrowed
        return MixtureDistribution([1 - weight, weight], [borrowed, own.get_distribution()])

    def sample_measures(
        self, rows: Observations, draw_count: int, random_key: RandomKey
    ) -> RandomMeasures:
        """Draw the distribution of a group with `rows`."""
        weight, own = self._fit_own(rows)
        generator = random_key.derive("own").create_generator()

        def sample_part(is_own: int, count: int) -> RandomMeasures:
            if is_own and own is not None:
                return own.state.sample_posterior(count, random_key.derive("own posterior"))
            summaries = self._summarize_rows(rows)
            means = self._sample_means(summaries, count, random_key)[:, 0]
            levels = generator.uniform(1e-9, 1 - 1e-9, count)
            return LatentNormalMeasures(
                self._base, *self._find_latent_normals(summaries, means, levels)
            )

        return InterleavedMeasures.from_choices(generator.random(draw_count) < weight, sample_part)
