"""`Comparison`: the result of `compare`."""

import copy
import math
import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.analyses.compare.allocation import SampleRatioTest
from urnest.analyses.compare.decision import (
    DecisionSummary,
    SummaryRow,
    create_probability_row,
    format_event_percent,
    subtract_draws,
)
from urnest.analyses.compare.groups import GroupStatistics
from urnest.analyses.compare.sequential import compute_critical_value, forecast_exclusion
from urnest.data.labels import get_label_sort_key
from urnest.data.validation import validate_integer, validate_real
from urnest.errors import InputError
from urnest.numerics.arrays import unwrap_scalar
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.reporting.intervals import Interval, format_interval_rows
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import (
    describe_omitted_rows,
    format_count,
    format_numbers,
    format_percent,
    format_probability,
    suggest_pooling,
)
lazy from urnest.reporting.plots.compare import DifferenceSeries, QuantileBand, draw_comparison

_MAX_PLOTTED_DIFFERENCES = 6
_PLOTTED_QUANTILE_LEVELS = np.linspace(0.05, 0.95, 19)


class Comparison(Result):
    """The result of `compare`. Each group B is compared with the first group, A.

    With more than two groups, `difference`, `ratio` and the probabilities have a column for each
    group after the first.

    Attributes
    ----------
    names : list
        The names of the groups, the control first.
    metric, statistic_name : str
        The names of the outcome and of its statistic.
    sizes : dict
        The number of observations in each group.
    unit_count : int
        The number of clusters if there are any, and else of observations, in all groups.
    statistics : dict
        The `Draws` of each group's statistic.
    threshold, level : float
        As passed to `compare`.

    Examples
    --------
    >>> import urnest as ur
    >>> result = ur.compare({"old": [1, 2, 3] * 9, "new": [4, 5, 6] * 9}, rng=0)
    >>> result.names, result.expected_loss["new"]
    (['old', 'new'], 0.0)
    """

    def __init__(
        self,
        groups: GroupStatistics,
        *,
        metric: str,
        statistic_name: str,
        description: str,
        threshold: float,
        is_lower_better: bool,
        level: float,
        is_sequential: bool,
        planned_size: int | None,
        sample_ratio_test: SampleRatioTest | None,
    ) -> None:
        self._groups = groups
        self._description = description
        self._is_lower_better = is_lower_better
        self._is_sequential = is_sequential
        self._planned_size = planned_size
        self._sample_ratio_test = sample_ratio_test
        self._additional_size: int | None = None
        self.metric = metric
        self.statistic_name = statistic_name
        self.threshold = threshold
        self.level = level
        self.names = groups.names
        self.titles = [_format_title(name) for name in self.names]
        self.sizes = dict(zip(self.names, groups.sizes, strict=True))
        self.unit_count = groups.unit_count
        self.statistics = dict(zip(self.names, groups.draws, strict=True))

    @cached_property
    def posteriors(self) -> dict[Any, Posterior]:
        """The `Posterior` of each group's distribution, without any adjustment for covariates.

        A mean or ratio of large groups comes from aggregates, so these are then separate draws.
        """
        return self._groups.sample_posteriors()

    @cached_property
    def _summary(self) -> DecisionSummary:
        return self._create_summary()

    def _create_summary(self) -> DecisionSummary:
        return DecisionSummary(
            self.statistic_name,
            self.metric,
            self.titles,
            draws=self._groups.draws,
            estimates=self._groups.compute_estimates(),
            threshold=self.threshold,
            is_lower_better=self._is_lower_better,
            level=self.level,
        )

    def _contrast_with_control(self, operation: Callable[[Draws, Draws], Draws]) -> Draws:
        control, *others = self.statistics.values()
        columns = [operation(other, control) for other in others]
        return columns[0] if len(columns) == 1 else Draws.stack_columns(columns)

    @cached_property
    def difference(self) -> Draws:
        """The draws of B − A."""
        return self._contrast_with_control(subtract_draws)

    @cached_property
    def ratio(self) -> Draws:
        """The draws of B / A."""
        if (self.statistics[self.names[0]] == 0).mean():
            raise InputError(
                f"the ratio is undefined, because the statistic of group {self.names[0]!r} can be "
                "zero; use the difference"
            )
        return self._contrast_with_control(operator.truediv)

    def prob_gain(self, threshold: float | None = None) -> Any:
        """Return the probability that B is better than A by more than a threshold.

        Parameters
        ----------
        threshold : float, optional
            The gain to exceed. The default is the `threshold` of `compare`.

        Returns
        -------
        float or numpy.ndarray
            P(B − A > threshold), or P(A − B > threshold) if lower is better.

        Examples
        --------
        >>> import urnest as ur
        >>> result = ur.compare([1, 2, 3] * 9, [4, 5, 6] * 9, rng=0)
        >>> result.prob_gain(1), result.prob_gain(5)
        (1.0, 0.0)
        """
        gain = -1 * self.difference if self._is_lower_better else self.difference
        return (gain > (self.threshold if threshold is None else threshold)).mean()

    @property
    def prob_better(self) -> Any:
        """P(B > A), or P(B < A) if lower is better."""
        return self.prob_gain(0.0)

    @property
    def prob_tie(self) -> Any:
        """P(B = A), which can be large for a quantile of discrete data."""
        return (self.difference == 0).mean()

    @property
    def tied(self) -> list[Any]:
        """The groups that share the best estimate; empty if only one group has it."""
        return [self.names[index] for index in self._summary.tied_indices]

    @property
    def expected_loss(self) -> dict[Any, float]:
        """For each group, the posterior mean of its distance from the best group."""
        return dict(zip(self.names, self._summary.losses.mean(axis=0).tolist(), strict=True))

    def quantile_effect(self, levels: Any, group: Any = None) -> Draws:
        """Draw the difference between a group's quantiles and those of the control.

        Parameters
        ----------
        levels : float or array_like
            The quantile levels, from 0 to 1.
        group : hashable, optional
            The name of the group. The default is the second group.

        Returns
        -------
        Draws
            Q_B(level) − Q_A(level), with a column for each level.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.compare([1, 2, 3] * 9, [4, 5, 6] * 9, rng=0).quantile_effect(0.5).median()
        3.0
        """
        name = self.names[1] if group is None else group
        if name not in self.names:
            raise InputError(f"there is no group {name!r}; the groups are {self.names}")
        control_quantiles = self.posteriors[self.names[0]].quantile(levels)
        return self.posteriors[name].quantile(levels) - control_quantiles

    @property
    def estimates(self) -> dict[Any, float]:
        """The statistic of each group's data, adjusted for any covariates."""
        values = (float(estimate[0]) for estimate in self._summary.estimates)
        return dict(zip(self.names, values, strict=True))

    @property
    def difference_intervals(self) -> list[tuple[Draws, Interval]]:
        """The draws of B − A and their reported interval, for each group after the first."""
        return list(map(self._summary.get_difference, range(1, len(self.names))))

    @property
    def prob_best(self) -> dict[Any, float]:
        """For each group, the probability that it is better than all others."""
        return dict(zip(self.names, self._summary.wins.mean(axis=0).tolist(), strict=True))

    @property
    def sample_ratio_pvalue(self) -> float | None:
        """The p-value of the group sizes under `allocation`, or None without one."""
        return None if self._sample_ratio_test is None else self._sample_ratio_test.pvalue

    def _compute_sequential_interval(self, index: int, size: int, level: float) -> Interval:
        """Return the sequential interval for `size` units, at today's standard error."""
        draws, fixed = self._summary.get_difference(index)
        radius = compute_critical_value(size, self._planned_size, level) * draws.std()
        low = min(fixed.estimate - radius, fixed.low)
        high = max(fixed.estimate + radius, fixed.high)
        return Interval(f"sequential {fixed.statistic}", fixed.estimate, low, high)

    def get_sequential_interval(self, level: float) -> tuple[Any, Any]:
        """Compute `sequential_interval` at another level.

        Parameters
        ----------
        level : float
            The probability that the intervals of all looks contain the difference.

        Returns
        -------
        low, high : float or numpy.ndarray
            The limits for B − A.

        Examples
        --------
        >>> import urnest as ur
        >>> result = ur.compare(500, 900, trials=10_000, sequential=True, rng=0)
        >>> result.get_sequential_interval(0.99)[0] > 0
        True
        """
        if not self._is_sequential:
            raise InputError("a sequential interval needs compare(..., sequential=True)")
        level = validate_real(level, "level", 0, 1)
        intervals = [
            self._compute_sequential_interval(index, self.unit_count, level)
            for index in range(1, len(self.names))
        ]
        lows, highs = np.array([(interval.low, interval.high) for interval in intervals]).T
        return unwrap_scalar(lows.squeeze()), unwrap_scalar(highs.squeeze())

    @property
    def sequential_interval(self) -> tuple[Any, Any]:
        """The `(low, high)` of B − A that holds however often one looks."""
        return self.get_sequential_interval(self.level)

    def forecast_decision(self, additional_size: int) -> Any:
        """Compute the probability that more units end in an interval that excludes 0.

        The future units follow from predictive resampling, in the current allocation. With
        `sequential=True`, the interval is the sequential one.

        Parameters
        ----------
        additional_size : int
            The number of further units in all groups: rows, trials or clusters.

        Returns
        -------
        float or numpy.ndarray
            The probability of a decision in either direction.

        Examples
        --------
        >>> import urnest as ur
        >>> result = ur.compare(500, 540, trials=10_000, rng=0)
        >>> result.forecast_decision(0), round(result.forecast_decision(100_000), 1)
        (0.0, 0.7)
        """
        additional_size = validate_integer(additional_size, "additional_size", 0)
        final_size = self.unit_count + additional_size
        probabilities = []
        for index in range(1, len(self.names)):
            draws, interval = self._summary.get_difference(index)
            if self._is_sequential:
                interval = self._compute_sequential_interval(index, final_size, self.level)
            bounds = interval.low, interval.high
            proportion = additional_size / final_size
            probabilities.append(
                forecast_exclusion(draws.values, interval.estimate, bounds, proportion)
            )
        return unwrap_scalar(np.squeeze(probabilities))

    def with_forecast(self, additional_size: int) -> Self:
        """Return a copy whose table includes `forecast_decision`.

        Parameters
        ----------
        additional_size : int
            The number of further units in all groups.

        Returns
        -------
        Comparison
            The copy.
        """
        result = copy.copy(self)
        result._additional_size = validate_integer(additional_size, "additional_size", 0)
        return result

    def _get_sequential_intervals(self) -> list[Interval]:
        indices = range(1, len(self.names)) if self._is_sequential else ()
        return [self._compute_sequential_interval(k, self.unit_count, self.level) for k in indices]

    def _get_rows(self) -> list[SummaryRow]:
        rows = list(self._summary.rows)
        for index, interval in enumerate(self._get_sequential_intervals(), start=1):
            error = self._summary.get_difference(index)[0].monte_carlo_error
            rows.append(SummaryRow(interval, error))
        if (size := self._additional_size) is not None:
            draw_count = len(self._groups.draws[0])
            probabilities = np.atleast_1d(self.forecast_decision(size))
            for title, probability in zip(self.titles[1:], probabilities, strict=True):
                name = f"P(decision on {title} after {size:,} more units)"
                rows.append(create_probability_row(name, probability * draw_count, draw_count))
        return rows

    @property
    def headline(self) -> str:
        if not self._is_sequential:
            return self._summary.describe_decision()
        sentences = [
            f"In the {self.statistic_name} of {self.metric}, the {interval.statistic}, is "
            f"{interval}: {'no' if interval.low <= 0 <= interval.high else 'a'} clear difference."
            for interval in self._get_sequential_intervals()
        ]
        return " ".join(sentences)

    @property
    def warnings(self) -> list[str]:
        test = self._sample_ratio_test
        return [test.describe(self.titles)] if test is not None and test.has_failed else []

    @property
    def notes(self) -> list[str]:
        notes = describe_omitted_rows(self._groups.omitted_count)
        if self.tied:
            notes.append(self._summary.describe_tie())
        notes += self._groups.notes
        notes += suggest_pooling(self._groups.sizes)
        if self._is_sequential:
            notes.append("Only the sequential intervals hold under repeated looks.")
        if self._sample_ratio_test is not None and not self.warnings:
            notes.append(self._sample_ratio_test.describe(self.titles))
        return notes

    def get_records(self) -> list[dict[str, Any]]:
        return [
            row.interval.to_record()
            | {"monte_carlo_error": row.monte_carlo_error, "metric": self.metric}
            for row in self._get_rows()
        ]

    def get_json_fields(self) -> dict[str, Any]:
        return {
            "warnings": self.warnings,
            "metric": self.metric,
            "statistic": self.statistic_name,
            "rule": self._description,
            "level": self.level,
            "omitted": self._groups.omitted_count,
            "groups": [{"group": name, "n": size} for name, size in self.sizes.items()],
            "statistics": self.get_records(),
            "tied": self.tied,
            "sample_ratio_pvalue": self.sample_ratio_pvalue,
            "notes": self.notes,
        }

    def get_tables(self) -> list[Section]:
        rows = self._get_rows()
        draw_count = len(self.statistics[self.names[0]])
        header, *body = format_interval_rows([row.interval for row in rows], self.level)
        table = [[*header, "Monte Carlo error"]]
        for (name, estimate, bounds), row in zip(body, rows, strict=True):
            probability = row.interval.estimate
            cell = format_probability(probability, draw_count) if row.is_probability else estimate
            table.append([name, cell, bounds, _format_error(row.monte_carlo_error)])
        return [Section(f"{self.metric} ({self._describe_sizes()})", self._description, table)]

    def _describe_sizes(self) -> str:
        return ", ".join(
            f"{title}: {format_count(size, 'row')}"
            for title, size in zip(self.titles, self._groups.sizes, strict=True)
        )

    def _get_interval_name(self) -> str:
        return format_percent(self.level) + " sequential" * self._is_sequential

    def _create_difference_series(self) -> list[DifferenceSeries]:
        sequential_intervals = self._get_sequential_intervals()
        series = []
        for index in range(1, len(self.names))[:_MAX_PLOTTED_DIFFERENCES]:
            draws, interval = self._summary.get_difference(index)
            interval = sequential_intervals[index - 1] if self._is_sequential else interval
            label = f"{self.titles[index]} − {self.titles[0]}"
            if (is_tie := draws.values == 0).any():
                label += f", tie: {format_event_percent(is_tie)}"
            series.append(DifferenceSeries(label, draws.values, interval.low, interval.high))
        return series

    def draw_figure(self) -> Figure:
        bands = []
        if self._groups.has_quantiles:
            for name in self.names[1 : 1 + _MAX_PLOTTED_DIFFERENCES]:
                effect = self.quantile_effect(_PLOTTED_QUANTILE_LEVELS, name)
                low, high = effect.interval(self.level)
                bands.append(QuantileBand(_PLOTTED_QUANTILE_LEVELS, effect.median(), low, high))
        series = self._create_difference_series()
        interval_name = self._get_interval_name()
        return draw_comparison(series, bands, self.metric, self.statistic_name, interval_name)


def _format_title(name: Any) -> str:
    """Prefix a numeric name with "group", since "P(1 > 0)" would be misread."""
    is_numeric = get_label_sort_key(name)[0] < math.inf
    return f"group {name}" if is_numeric else str(name)


def _format_error(error: float) -> str:
    """Format a Monte Carlo error with one or two significant digits, or as a whole number."""
    if math.isnan(error):
        return ""
    return f"{error:,.0f}" if 10 <= error < 1e12 else format_numbers([error], 30 * error)[0]
