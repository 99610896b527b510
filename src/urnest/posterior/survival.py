"""The statistics of `Posterior` for durations."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from urnest.data.fingerprint import compute_fingerprint
from urnest.data.space import NUMBERS, Space
from urnest.data.validation import check_allocation_size, validate_real
from urnest.distributions.base import Distribution, build_unordered_error
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws

_MAX_AGE_GROUPS = 256
"""More distinct ages than this are grouped, so that the cost is not draws × units."""


class SurvivalStatistics(ABC):
    """The methods of `Posterior` that treat an observation as a duration T."""

    measures: RandomMeasures
    first_draw_index: int
    _all_measures: RandomMeasures
    _distribution: Distribution | None
    _random_key: RandomKey
    _space: Space

    @abstractmethod
    def _create_draws(self, values: Array, shape: tuple[int, ...], description: str) -> Draws: ...

    @abstractmethod
    def _parse_points(self, points: Any, space: Space) -> tuple[Array, tuple[int, ...]]: ...

    def restricted_mean(self, t: Any) -> Draws:
        """Compute E min(T, t) in each draw: the area under the survival curve up to `t`.

        Parameters
        ----------
        t : array_like
            The times at which durations are truncated.

        Returns
        -------
        Draws
            Of shape (draws, *t.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> round(ur.bootstrap([3, 4, 9], 100, rng=0).restricted_mean(2).mean(), 9)
        2.0
        """
        self._check_scalar("a restricted mean")
        limits, input_shape = self._parse_points(t, NUMBERS)
        means = self.measures.compute_restricted_means(limits)
        return self._create_draws(means, input_shape, "the restricted mean")

    def remaining_lifetime(self, t: Any, level: float = 0.5) -> Draws:
        """Compute a quantile of T − t given T > t in each draw.

        Parameters
        ----------
        t : array_like
            The ages to which units have survived.
        level : float, default 0.5
            The level of the quantile, in (0, 1).

        Returns
        -------
        Draws
            Of shape (draws, *t.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([3, 4, 9], 100, rng=0).remaining_lifetime(5).median()
        4.0
        """
        self._check_scalar("a remaining lifetime")
        level = validate_real(level, "level", 0, 1)
        ages, input_shape = self._parse_points(t, NUMBERS)
        log_survivals = self._compute_log_survivals(ages)
        ends = self._all_measures.invert_log_ccdf(log_survivals + math.log1p(-level))
        lifetimes = self._select_part(np.maximum(ends - ages, 0.0))
        return self._create_draws(lifetimes, input_shape, "the remaining lifetime")

    def expected_events(self, ages: Any, period: float) -> Draws:
        """Compute the expected number of survivors that end within a period, in each draw.

        Parameters
        ----------
        ages : array_like
            The duration so far of each unit that has not ended.
        period : float
            The length of the period, in the unit of the durations.

        Returns
        -------
        Draws
            The sum over the units of P(T ≤ age + period | T > age). It has the uncertainty of the
            distribution only; `forecast_events` adds the sampling variation.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([3, 4, 9], 100, rng=0).expected_events([5, 5, 8], period=2).mean()
        1.0
        """
        unit_counts, probabilities = self._compute_event_probabilities(ages, period)
        totals = (self._select_part(probabilities) * unit_counts).sum(axis=1)
        return self._create_draws(totals, (), "the expected number of events")

    def forecast_events(self, ages: Any, period: float) -> Draws:
        """Sample the number of survivors that end within a period, independent given each draw.

        Parameters
        ----------
        ages : array_like
            The duration so far of each unit that has not ended.
        period : float
            The length of the period, in the unit of the durations.

        Returns
        -------
        Draws
            Integers, with both the posterior uncertainty and the binomial variation.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([3, 4, 9], 100, rng=0).forecast_events([5, 5, 8], period=2).mean()
        1.0
        """
        unit_counts, probabilities = self._compute_event_probabilities(ages, period)
        cohort = compute_fingerprint(NUMBERS.parse_rows(ages)[0], None)
        generator = self._random_key.derive(f"events {cohort} {float(period)}").create_generator()
        totals = generator.binomial(unit_counts, probabilities).sum(axis=1)
        return self._create_draws(self._select_part(totals), (), "the number of events")

    def _check_scalar(self, quantity: str) -> None:
        if self._space.shape:
            raise build_unordered_error(quantity)

    def _select_part(self, rows: Array) -> Array:
        """Return this part's rows of a result for `_all_measures`."""
        return rows[self.first_draw_index : self.first_draw_index + self.measures.draw_count]

    def _compute_log_survivals(self, ages: Array) -> Array:
        """Return log P(T > age) in all draws, or raise if it cannot be conditioned on."""
        log_survivals = self._all_measures.log_ccdf(ages)
        if (is_impossible := (log_survivals == -np.inf).any(axis=0)).any():
            raise InputError(
                f"survival beyond the age {ages[is_impossible.argmax()]:g} has probability 0 in "
                "some draws, so it cannot be conditioned on; if units were still running at the "
                "end of the data, fit with events="
            )
        return log_survivals

    def _compute_event_probabilities(self, ages: Any, period: float) -> tuple[Array, Array]:
        """Return the sizes of groups of units, and their probability of an event in all draws."""
        self._check_scalar("a number of events")
        period = validate_real(period, "period", 0, math.inf, "[)")
        unit_ages = NUMBERS.parse_points(ages)[0]
        if (is_invalid := (unit_ages < 0) | np.isinf(unit_ages)).any():
            index = is_invalid.argmax()
            raise InputError(
                f"ages[{index}] is {unit_ages[index]:g}; ages are finite and not negative"
            )
        draw_count = self._all_measures.draw_count
        distinct_ages, unit_counts = np.unique(unit_ages, return_counts=True)
        if not len(distinct_ages):
            return unit_counts, np.empty((draw_count, 0))
        starts = _group_ages(distinct_ages, unit_counts)
        check_allocation_size(draw_count * len(starts), f"{draw_count:,} draws of events by age")
        group_sizes = np.add.reduceat(unit_counts, starts)
        cumulative_counts = unit_counts.cumsum()
        medians = np.searchsorted(cumulative_counts, group_sizes.cumsum() - group_sizes / 2)
        log_survivals = self._compute_log_survivals(distinct_ages[medians])
        later_log_survivals = self._all_measures.log_ccdf(distinct_ages[medians] + period)
        probabilities = -np.expm1(later_log_survivals - log_survivals)
        if len(starts) < len(distinct_ages) and self._distribution is not None:
            # The predictive, evaluated at every age, corrects the error of using the median age.
            survivals = self._distribution.cdf_sf(distinct_ages)[1]
            later_survivals = self._distribution.cdf_sf(distinct_ages + period)[1]
            exact = 1 - later_survivals / np.maximum(survivals, np.finfo(np.float64).tiny)
            group_means = np.add.reduceat(unit_counts * exact, starts) / group_sizes
            probabilities += group_means - exact[medians]
        return group_sizes, probabilities.clip(0, 1)


def _group_ages(ages: Array, unit_counts: Array) -> Array:
    """Return the first index of each group of ascending distinct ages, narrow in size and range."""
    if len(ages) <= _MAX_AGE_GROUPS:
        return np.arange(len(ages))
    levels = np.linspace(0, 1, _MAX_AGE_GROUPS // 2, endpoint=False)
    by_size = np.searchsorted(unit_counts.cumsum(), levels * unit_counts.sum())
    by_range = np.searchsorted(ages, ages[0] + levels * (ages[-1] - ages[0]))
    # The oldest age is a group of its own, so that an impossible age is always reported.
    return np.unique(np.concatenate([by_size, by_range, [len(ages) - 1]]))
