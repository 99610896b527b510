"""`compare` for censored durations: each group's own posterior, and the result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, override

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.analyses.compare.decision import DecisionSummary, SummaryRow
from urnest.analyses.compare.groups import GroupStatistics
from urnest.analyses.compare.result import Comparison
from urnest.analyses.compare.rows import ExperimentRows, create_empty_group_error
from urnest.analyses.durations.bounds import (
    EXTRAPOLATION_NOTE,
    BoundedDraws,
    DurationStatistic,
    check_statistic,
    evaluate_statistic,
)
from urnest.analyses.durations.sample import (
    DurationSample,
    describe_late_entry,
    select_round_time,
)
from urnest.data.censoring import split_censored_data
from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.arrays import unwrap_scalar
from urnest.numerics.random import RandomKey, Seed
from urnest.posterior.draws import Draws, estimate_probability
from urnest.posterior.statistics import parse_statistic
from urnest.reporting.intervals import Interval
from urnest.rules.survival.risk_table import validate_durations
lazy from urnest.analyses.durations.curves import MAX_CURVE_COUNT, create_curves
lazy from urnest.reporting.plots.survival import draw_survival, draw_survival_comparison

_MIN_EVENT_COUNT = 5
"""With fewer events in a group, its prior matters, and a note says so."""


def unpack_censored_groups(groups: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Replace each `CensoredData` by its values. Return the groups, and their columns by field."""
    is_named = len(groups) == 1 and isinstance(groups[0], Mapping)
    parts = list(map(split_censored_data, groups[0].values() if is_named else groups))
    censored = [part for part in parts if part is not None]
    if not censored:
        return groups, {}
    if len(censored) < max(len(parts), 2):
        raise InputError(
            "CensoredData needs a separate CensoredData for every group; for one column with by=, "
            "pass the durations and events="
        )
    values = [column for column, _ in censored]
    columns = {"events": [own["events"] for _, own in censored]}
    if any("interval_starts" in own for _, own in censored):
        columns["interval_starts"] = [
            own.get("interval_starts", np.full(len(column), math.inf)) for column, own in censored
        ]
    return (dict(zip(groups[0], values, strict=True)),) if is_named else tuple(values), columns


def _split_groups(rows: ExperimentRows, is_one_column: bool) -> list[Observations]:
    """Return each group's validated rows. An error names the row as the caller indexes it."""
    if rows.schema.value_shape:
        raise InputError("durations are one column; a ratio of sums cannot be censored")
    if is_one_column:
        validate_durations(rows.observations)
    groups = rows.observations.group_by()
    for code, name in enumerate(rows.schema.names):
        if code not in groups:
            raise create_empty_group_error(name)
        try:
            if not is_one_column:
                validate_durations(groups[code])
        except InputError as error:
            raise InputError(f"in group {name!r}, {error}") from None
    return [groups[code] for code in range(len(groups))]


@dataclass(frozen=True, eq=False)
class BoundedSummary(DecisionSummary):
    """The summary of a statistic that depends on times after a group's last follow-up.

    Contrasts come from the bounds, and a probability is the one nearest to 1/2 that they allow.
    """

    statistics: list[DurationStatistic]

    def _bound_difference(self, index: int) -> BoundedDraws:
        return self.statistics[index].bounds.subtract(self.statistics[0].bounds)

    def count_gains(self, index: int, threshold: float) -> float:
        """Return the number of draws in which a group gains more than `threshold`."""
        bounds = self._bound_difference(index)
        counts = [(self.sign * limit > threshold).sum() for limit in (bounds.lower, bounds.upper)]
        return float(np.clip(len(bounds.lower) / 2, min(counts), max(counts)))

    @override
    @cached_property
    def tied_indices(self) -> list[int]:
        return []

    @override
    def _subtract_control(self, index: int) -> tuple[Draws, Interval]:
        draws, interval = super()._subtract_control(index)
        bounds = self._bound_difference(index)
        return draws, bounds.create_interval(interval.statistic, interval.estimate, self.level)

    @override
    @cached_property
    def rows(self) -> list[SummaryRow]:
        rows = []
        for title, statistic in zip(self.titles, self.statistics, strict=True):
            own = statistic.interval
            name = f"{self.statistic_name} of {title}"
            interval = Interval(name, own.estimate, own.low, own.high, own.extrapolated)
            rows.append(SummaryRow(interval, math.nan))
        for index in range(1, len(self.titles)):
            rows += self._create_contrast_rows(index)
        return rows

    @override
    def _create_contrast_rows(self, index: int) -> list[SummaryRow]:
        control = self.statistics[0]
        statistic = self.statistics[index]
        title = self.titles[index]
        ratio = statistic.bounds.divide(control.bounds).create_interval(
            f"ratio, {title} / {self.titles[0]}",
            statistic.estimate / control.estimate if control.estimate else math.nan,
            self.level,
        )
        rows = [SummaryRow(self.get_difference(index)[1], math.nan), SummaryRow(ratio, math.nan)]
        thresholds = {f"P({title} {'<' if self.is_lower_better else '>'} {self.titles[0]})": 0.0}
        if self.threshold:
            thresholds[f"P({title} gains over {self.threshold:g})"] = self.threshold
        for name, threshold in thresholds.items():
            gain_count = self.count_gains(index, threshold)
            probability, error = estimate_probability(gain_count, len(control.draws))
            rows.append(SummaryRow(Interval(name, probability, extrapolated=True), error, True))
        return rows

    @override
    def describe_decision(self) -> str:
        intervals = (self.get_difference(index)[1] for index in range(1, len(self.titles)))
        differences = " ".join(f"The {row.statistic}, is {row}." for row in intervals)
        return f"The {self.statistic_name} of {self.metric} is beyond the follow-up. {differences}"


class DurationComparison(Comparison):
    """A `Comparison` of durations. `options` are the other arguments of its base class."""

    def __init__(
        self,
        rows: ExperimentRows,
        statistic_source: Any,
        *,
        is_one_column: bool,
        draw_count: int,
        rng: Seed,
        **options: Any,
    ) -> None:
        groups = _split_groups(rows, is_one_column)
        statistic = parse_statistic(statistic_source or f"rmst{select_round_time(groups)}")
        check_statistic(statistic)
        self._is_default_statistic = not statistic_source
        self._samples = list(map(DurationSample.from_observations, groups))
        random_key = RandomKey.from_seed(rng, rows.observations.compute_fingerprint())
        posteriors = [
            sample.predictive.posterior(draw_count, random_key.derive(index))
            for index, sample in enumerate(self._samples)
        ]
        self._statistics = [
            evaluate_statistic(statistic, sample, posterior, options["level"])
            for sample, posterior in zip(self._samples, posteriors, strict=True)
        ]
        self._is_extrapolated = any(own.interval.extrapolated for own in self._statistics)
        sizes = [group.size for group in groups]
        group_statistics = GroupStatistics(
            rows.schema.names,
            sizes,
            [own.draws for own in self._statistics],
            [Draws([own.estimate]) for own in self._statistics].copy,
            dict(zip(rows.schema.names, posteriors, strict=True)).copy,
            has_quantiles=False,
            omitted_count=rows.observations.omitted_count,
            unit_count=sum(sizes),
        )
        super().__init__(
            group_statistics,
            statistic_name=statistic.name,
            description="A smooth survival curve for each group",
            **options,
        )
        if self._is_sequential:
            self._check_within_follow_up("a sequential interval")

    def _check_within_follow_up(self, purpose: str) -> None:
        if self._is_extrapolated:
            last_time = min(sample.last_time for sample in self._samples)
            raise InputError(
                f"{purpose} needs a statistic within every group's follow-up, and the "
                f"{self.statistic_name} depends on later times; use survival or the restricted "
                f"mean at a time up to {last_time:.15g}"
            )

    @override
    @cached_property
    def _summary(self) -> DecisionSummary:
        summary = self._create_summary()
        if not self._is_extrapolated:
            return summary
        arguments = {field.name: getattr(summary, field.name) for field in fields(summary)}
        return BoundedSummary(**arguments, statistics=self._statistics)

    @override
    def prob_gain(self, threshold: float | None = None) -> Any:
        if not isinstance(summary := self._summary, BoundedSummary):
            return super().prob_gain(threshold)
        threshold = self.threshold if threshold is None else threshold
        counts = [summary.count_gains(index, threshold) for index in range(1, len(self.names))]
        return unwrap_scalar(np.squeeze(counts) / len(self.difference))

    @property
    @override
    def estimates(self) -> dict[Any, float]:
        values: Sequence[float] = [own.interval.estimate for own in self._statistics]
        return dict(zip(self.names, values, strict=True))

    @override
    def forecast_decision(self, additional_size: int) -> Any:
        self._check_within_follow_up("the forecast of a decision")
        return super().forecast_decision(additional_size)

    @property
    @override
    def notes(self) -> list[str]:
        notes = describe_late_entry(self._samples)
        if self._is_extrapolated:
            notes.append(
                f"{EXTRAPOLATION_NOTE} A probability is the one nearest to 0.5 within that range."
            )
        if min(sample.event_count for sample in self._samples) < _MIN_EVENT_COUNT:
            notes.append(f"A group has fewer than {_MIN_EVENT_COUNT} events at known times.")
        if self._is_sequential and self._is_default_statistic:
            notes.append(
                "The default time grows with the follow-up; for repeated looks, fix the statistic."
            )
        return notes + super().notes

    @override
    def _describe_sizes(self) -> str:
        groups = zip(self.titles, self._samples, strict=True)
        return "; ".join(f"{title}: {sample.describe_size()}" for title, sample in groups)

    @override
    def get_json_fields(self) -> dict[str, Any]:
        json_fields = super().get_json_fields()
        for record, sample in zip(json_fields["groups"], self._samples, strict=True):
            record.update(sample.get_event_fields())
        return json_fields

    @override
    def draw_figure(self) -> Figure:
        plotted = slice(MAX_CURVE_COUNT)
        posteriors = list(self.posteriors.values())[plotted]
        curves = create_curves(self.titles[plotted], self._samples[plotted], posteriors, self.level)
        if self._is_extrapolated:  # a histogram would show the model's tail
            return draw_survival(curves, self.metric, self.level)
        return draw_survival_comparison(
            curves,
            self._create_difference_series(),
            self.metric,
            self.level,
            self.statistic_name,
            self._get_interval_name(),
        )
