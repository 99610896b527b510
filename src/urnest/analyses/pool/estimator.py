"""The draws of a pooled statistic, and the table of estimates, intervals and probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from urnest.analyses.pool.draw_summary import (
    DrawSummary,
    compute_central_bounds,
    count_tail_draws,
    summarize_batches,
)
from urnest.analyses.pool.models import RowModel, SummaryModel
from urnest.analyses.pool.ranks import (
    PILOT_DRAW_COUNT,
    approximate_best_probabilities,
    approximate_rank_intervals,
    compute_ranks,
)
from urnest.data.validation import check_allocation_size
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.statistics import Statistic

MAX_RANKED_GROUP_COUNT = 3000
"""With more groups, the table of means is computed without a draw of all ranks."""
_BATCH_DRAW_COUNT = 50
"""The number of draws of that many groups that are in memory together."""


@dataclass(frozen=True, eq=False)
class GroupEstimator:
    """Computes each column on first use. Arrays have an entry, or a column, for each group."""

    model: SummaryModel | RowModel
    statistic: Statistic | None
    """None for the mean or rate. Any other needs a `RowModel`."""
    sign: int
    """1 if a higher value is better, and else -1."""
    threshold: float | None
    level: float
    draw_count: int
    random_key: RandomKey

    @property
    def group_count(self) -> int:
        return len(self.model.totals.keys)

    @property
    def has_approximate_ranks(self) -> bool:
        return self.statistic is None and self.group_count > MAX_RANKED_GROUP_COUNT

    @property
    def _tail(self) -> float:
        return (1 - self.level) / 2

    @property
    def _tail_count(self) -> int:
        return count_tail_draws(self.draw_count, self._tail)

    def check_draw_size(self) -> None:
        description = f"taking {self.draw_count:,} draws of {self.group_count:,} groups"
        check_allocation_size(self.draw_count * self.group_count, description)

    @cached_property
    def mean_draws(self) -> Array:
        self.check_draw_size()
        return self.model.sample_means(self.draw_count, self.random_key.derive("means"))

    @cached_property
    def statistic_draws(self) -> Array:
        if self.statistic is None:
            return self.mean_draws
        assert isinstance(self.model, RowModel)
        self.check_draw_size()
        return self.model.sample_statistics(self.statistic, self.draw_count, self.random_key)

    @cached_property
    def rank_draws(self) -> Array:
        return compute_ranks(self.statistic_draws, self.sign, self.random_key.derive("ties"))

    @cached_property
    def raw_estimates(self) -> Array:
        """NaN for a group without data."""
        if self.statistic is None:
            return np.where(self.model.totals.weights > 0, self.model.totals.means, np.nan)
        assert isinstance(self.model, RowModel)
        return self.model.compute_raw_statistics(self.statistic)

    @cached_property
    def estimates(self) -> Array:
        if self.statistic is None:
            return self.model.compute_means()
        return self.statistic_draws.mean(axis=0)

    @cached_property
    def _quantiles(self) -> Array:
        if isinstance(model := self.model, SummaryModel):
            levels = np.array([self._tail, 1 - self._tail])
            return model.fit.compute_quantiles(model.observations, levels).T
        if self.has_approximate_ranks:
            return self._batch_summary.bounds
        return compute_central_bounds(self.statistic_draws, self._tail_count)

    @cached_property
    def intervals(self) -> Array:
        """The central intervals, extended to the estimates, of shape (2, groups)."""
        lows, highs = self._quantiles
        return np.array([np.minimum(lows, self.estimates), np.maximum(highs, self.estimates)])

    @cached_property
    def _pilot_scores(self) -> Array:
        return self.sign * self.model.sample_means(
            PILOT_DRAW_COUNT, self.random_key.derive("pilot")
        )

    @cached_property
    def rank_intervals(self) -> Array:
        if not self.has_approximate_ranks:
            return compute_central_bounds(self.rank_draws, self._tail_count)
        bounds = self.sign * self._quantiles[:: self.sign]
        scores = self.sign * self.estimates
        return approximate_rank_intervals(self._pilot_scores, scores, bounds, self._tail)

    @cached_property
    def best_probabilities(self) -> Array:
        if not self.has_approximate_ranks:
            return (self.rank_draws == 1).mean(axis=0)
        model = self.model
        if isinstance(model, RowModel):
            return self._batch_summary.best_probabilities

        def compute_exceedances(score: float) -> Array:
            probabilities = model.fit.compute_sf(model.observations, self.sign * score).clip(0, 1)
            return probabilities if self.sign > 0 else 1 - probabilities

        def sample_scores(indices: Array) -> Array:
            check_allocation_size(self.draw_count * len(indices), f"{self.draw_count:,} draws")
            key = self.random_key.derive("contenders")
            rows = model.observations[indices]
            return self.sign * model.fit.sample_effects(rows, self.draw_count, key)

        return approximate_best_probabilities(
            self._pilot_scores, compute_exceedances, sample_scores, self.random_key.derive("others")
        )

    @cached_property
    def above_probabilities(self) -> Array:
        assert self.threshold is not None
        if isinstance(model := self.model, SummaryModel):
            return model.fit.compute_sf(model.observations, self.threshold).clip(0, 1)
        if self.has_approximate_ranks:
            return self._batch_summary.above_probabilities
        return (self.statistic_draws > self.threshold).mean(axis=0)

    @cached_property
    def _batch_summary(self) -> DrawSummary:
        """The summary of the means of many groups of rows, which have no draw-free methods."""
        size = 2 * (2 * self._tail_count + _BATCH_DRAW_COUNT) * self.group_count
        check_allocation_size(size, f"summarizing the draws of {self.group_count:,} groups")
        key = self.random_key.derive("batches")
        batches = (
            self.model.sample_means(min(_BATCH_DRAW_COUNT, self.draw_count - k), key.derive(k))
            for k in range(0, self.draw_count, _BATCH_DRAW_COUNT)
        )
        threshold = np.inf if self.threshold is None else self.threshold
        return summarize_batches(batches, self.group_count, self._tail_count, self.sign, threshold)
