"""The predictive and the intervals of each group."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from urnest.analyses.estimate.clustered import ClusterAdjustment, sample_clustered_posterior
from urnest.analyses.fit import Kind
from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.data.labels import factorize
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.numerics.random import RandomKey, hash_values
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.posterior.statistics import Statistic
from urnest.reporting.intervals import Interval
from urnest.reporting.text import format_count
from urnest.rules.species.pitman_yor import PitmanYorState

MIN_TAIL_COUNT = 5
"""A statistic of a tail with fewer expected observations is marked as extrapolated."""
_MAX_LABEL_COUNT = 20
"""The number of most frequent labels whose proportions are reported."""
_MAX_CACHED_DRAW_COUNT = 64_000
"""Bounds the memory of the random numbers that groups share."""


@dataclass(frozen=True, eq=False)
class GroupEstimate:
    """One group's data, predictive and intervals."""

    name: Any
    data: Observations
    predictive: Predictive
    draw_count: int
    seed: int
    rows: list[Interval]
    """An interval for each statistic."""
    next_range: Interval | None
    """The median and the prediction interval of the next observation, if it is a number."""

    @property
    def intervals(self) -> list[Interval]:
        """`rows`, followed by `next_range` if there is one."""
        return self.rows if self.next_range is None else [*self.rows, self.next_range]

    @property
    def cluster_count(self) -> int | None:
        """The number of clusters, or None if the rows are independent."""
        return None if self.data.clusters is None else int(self.data.clusters.max()) + 1

    def get_sizes(self) -> dict[str, Any]:
        """Return the fields `n` and, for clustered rows, `clusters`."""
        clusters = {} if self.cluster_count is None else {"clusters": self.cluster_count}
        return {"n": self.predictive.n, **clusters}

    def describe_size(self) -> str:
        text = format_count(self.predictive.n, "observation")
        if self.cluster_count is None:
            return text
        return f"{text} in {format_count(self.cluster_count, 'cluster')}"

    def posterior(self) -> Posterior:
        """Draw the group's posterior. It is not stored, so that many groups need little memory.

        For clustered rows, it is the Bayesian bootstrap of whole clusters.
        """
        if self.data.clusters is not None:
            key = self.predictive.create_random_key(self.seed)
            return sample_clustered_posterior(self.data, self.predictive, self.draw_count, key)
        return self.predictive.posterior(self.draw_count, self.seed)

    def to_dict(self) -> dict[str, Any]:
        prediction = None
        if (interval := self.next_range) is not None:
            prediction = {"median": interval.estimate, "low": interval.low, "high": interval.high}
        return {
            "group": self.name,
            **self.get_sizes(),
            "rule": self.predictive.description,
            "statistics": [row.to_dict() for row in self.rows],
            "next": prediction,
        }


def derive_group_seed(random_key: RandomKey, name: Any) -> int:
    """Return the seed of the group `name`, which does not depend on the other groups."""
    # pandas stores integer keys as floats if one is missing; 1.0 must give the draws of 1.
    is_integral = isinstance(name, float) and name.is_integer()
    return hash_values(random_key.value, str(int(name) if is_integral else name))


def _compute_sample_mean(observations: Observations) -> float:
    values = NUMBERS.parse_rows(observations.values)[0]
    counts = np.ones(len(values)) if observations.counts is None else observations.counts
    # Offsets from one value keep constant data exact.
    return float(values[0] + (counts / counts.sum() * (values - values[0])).sum())


@dataclass(frozen=True, eq=False)
class GroupEstimator:
    """The settings that all groups share. Worker processes receive a copy."""

    rule: Rule
    kind: Kind
    statistics: list[Statistic]
    """If empty, the proportions of the labels are reported instead."""
    level: float
    draw_count: int
    random_key: RandomKey
    shares_random_numbers: bool
    """Whether groups of one size reuse random numbers, which no single interval can reveal."""

    def estimate_groups(self, groups: Iterable[tuple[Any, Observations]]) -> list[GroupEstimate]:
        """Estimate each of a batch of (name, observations) pairs."""
        cache = None
        if self.shares_random_numbers:
            cache_size = max(_MAX_CACHED_DRAW_COUNT // self.draw_count, 1)
            cache = self.random_key.create_shared_cache(cache_size)
        estimates = []
        for name, observations in groups:
            predictive = self.rule.fit_observations(replace(observations, clusters=None))
            adjustment = None
            if observations.clusters is not None:
                adjustment = ClusterAdjustment(observations, predictive, self.level)
            seed = derive_group_seed(self.random_key, name)
            key = predictive.create_random_key(seed if cache is None else RandomKey(seed, cache))
            if self.statistics:
                rows = self._estimate_statistics(predictive, observations, key, adjustment)
            else:
                rows = self._estimate_proportions(predictive, observations, key, adjustment)
            has_range = self.statistics and self.kind != "binary"
            next_range = self._predict_range(predictive, adjustment) if has_range else None
            estimates.append(
                GroupEstimate(
                    name, observations, predictive, self.draw_count, seed, rows, next_range
                )
            )
        return estimates

    def _estimate_statistics(
        self,
        predictive: Predictive,
        observations: Observations,
        key: RandomKey,
        adjustment: ClusterAdjustment | None,
    ) -> list[Interval]:
        posterior = predictive.posterior(self.draw_count, key)
        rows = []
        for statistic in self.statistics:
            if adjustment is not None and statistic.name == "modes":
                rows.append(self._estimate_clustered_modes(adjustment, key))
                continue
            draws = statistic.compute_draws(posterior)
            value = (
                draws.median()
                if statistic.compute_predictive_value is None
                else statistic.compute_predictive_value(predictive)
            )
            if statistic.is_linear and self._has_arithmetic_mean(predictive):
                value = _compute_sample_mean(observations)  # the unseen tail shifts the other
            low, high = draws.interval(self.level)
            size = float(predictive.n)
            if adjustment is not None:
                effect = adjustment.compute_effect(statistic)
                low, high = adjustment.widen_statistic(statistic, effect, posterior, draws, value)
                size /= effect.variance_ratio
            is_extrapolated = (
                statistic.compute_tail_probability is not None
                and statistic.compute_tail_probability(predictive) * size < MIN_TAIL_COUNT
            )
            if statistic.level is not None:
                quantiles = predictive.state.round_quantiles(np.array([value, low, high]))
                value, low, high = quantiles.tolist()
            rows.append(Interval.enclose(statistic.name, float(value), low, high, is_extrapolated))
        return rows

    def _has_arithmetic_mean(self, predictive: Predictive) -> bool:
        is_numeric = self.kind in ("measurements", "counts")
        return is_numeric and predictive.get_distribution().period is None

    def _estimate_clustered_modes(self, adjustment: ClusterAdjustment, key: RandomKey) -> Interval:
        """A number of modes has no influence function, so it comes from the cluster bootstrap."""
        draws = adjustment.sample_posterior(self.draw_count, key).modes()
        return Interval.enclose("modes", float(draws.median()), *draws.interval(self.level))

    def _predict_range(
        self, predictive: Predictive, adjustment: ClusterAdjustment | None
    ) -> Interval:
        levels = [0.5, (1 - self.level) / 2, (1 + self.level) / 2]
        median, low, high = predictive.icdf(levels).tolist()
        if adjustment is not None:
            low, high = adjustment.widen_prediction(median, low, high)
        return Interval.enclose("next observation", float(median), low, high)

    def _estimate_proportions(
        self,
        predictive: Predictive,
        observations: Observations,
        key: RandomKey,
        adjustment: ClusterAdjustment | None,
    ) -> list[Interval]:
        labels, codes = factorize(observations.values)
        counts = np.bincount(codes, observations.counts)
        indices = np.argsort(-counts, kind="stable")[:_MAX_LABEL_COUNT]
        frequent_labels = [labels[index] for index in indices]
        names = [f"share of {label}" for label in frequent_labels]
        values = predictive.pmf(frequent_labels).tolist()
        if self.kind == "labels":
            names.append("share unseen")
            values.append(float(predictive.prob_new()))
            state = cast(PitmanYorState, predictive.state)
            proportions = Draws(state.sample_proportions(counts[indices], self.draw_count, key))
        else:
            proportions = predictive.posterior(self.draw_count, key).pmf(frequent_labels)
        lows, highs = map(np.array, proportions.interval(self.level))
        if adjustment is not None:
            indicators = [codes == index for index in indices]
            if self.kind == "labels":
                indicators.append(adjustment.find_unshared_rows(codes))
            for row, indicator in enumerate(indicators):
                lows[row], highs[row] = adjustment.widen_proportion(
                    indicator, lows[row], highs[row]
                )
        rows = zip(names, values, lows, highs, strict=True)
        return [Interval.enclose(name, value, low, high) for name, value, low, high in rows]
