"""`estimate` for censored durations: the intervals of each group, and their result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.analyses.durations.bounds import (
    EXTRAPOLATION_NOTE,
    check_statistic,
    evaluate_statistic,
)
from urnest.analyses.durations.sample import (
    DurationSample,
    describe_late_entry,
    select_round_time,
)
from urnest.analyses.estimate.groups import GroupEstimate, derive_group_seed
from urnest.analyses.estimate.result import Estimate
from urnest.data.censoring import split_censored_data
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import NUMBERS
from urnest.errors import InputError
from urnest.numerics.random import RandomKey
from urnest.posterior.posterior import Posterior
from urnest.posterior.statistics import Statistic, parse_statistic
from urnest.reporting.intervals import Interval
from urnest.reporting.text import describe_omitted_rows, format_count
from urnest.rules.survival.risk_table import validate_durations
lazy from urnest.analyses.durations.curves import MAX_CURVE_COUNT, create_curves
lazy from urnest.reporting.plots.survival import draw_survival

_MIN_TIME_GROUP_SIZE = 10
"""A smaller group does not shorten the default time of the others."""


def parse_durations(data: Any, nan_policy: NanPolicy, **columns: Any) -> Observations:
    """Parse durations or a `CensoredData`, and `columns` by `Observations` field."""
    if (censored := split_censored_data(data)) is not None:
        if any(column is not None for column in columns.values()):
            raise InputError(
                "CensoredData reorders its rows, so by=, counts=, events= and entry_times= cannot "
                "be matched to them; pass the durations as a column, with events="
            )
        data, columns = censored
    values = list(data) if isinstance(data, tuple) else data
    observations = Observations.parse(NUMBERS, values, nan_policy, **columns)
    observations.check_not_empty()
    validate_durations(observations)
    return observations


def select_duration_statistics(
    requested: list[Statistic], groups: list[Observations]
) -> list[Statistic]:
    """Return `requested` or, by default, the median, and survival and the restricted mean."""
    for statistic in requested:
        check_statistic(statistic)
    if requested:
        return requested
    time = select_round_time([g for g in groups if g.size >= _MIN_TIME_GROUP_SIZE] or groups)
    return [parse_statistic(name) for name in ("median", f"survival{time}", f"rmst{time}")]


@dataclass(frozen=True, eq=False)
class DurationGroup(GroupEstimate):
    """A `GroupEstimate` of durations."""

    sample: DurationSample
    extrapolated_survivor_count: int
    """The number of survivors whose forecast period ends after the last follow-up.

    It is 0 if they are too few to matter.
    """

    def get_sizes(self) -> dict[str, Any]:
        return super().get_sizes() | self.sample.get_event_fields()

    def describe_size(self) -> str:
        return self.sample.describe_size()


@dataclass(frozen=True, eq=False)
class DurationEstimator:
    """The settings that all groups share. Worker processes receive a copy."""

    statistics: list[Statistic]
    forecast_period: float | None
    level: float
    draw_count: int
    random_key: RandomKey

    def estimate_groups(self, groups: Iterable[tuple[Any, Observations]]) -> list[GroupEstimate]:
        """Estimate each of a batch of (name, observations) pairs."""
        return [self._estimate_group(name, observations) for name, observations in groups]

    def _estimate_group(self, name: Any, observations: Observations) -> DurationGroup:
        sample = DurationSample.from_observations(observations)
        seed = derive_group_seed(self.random_key, name)
        posterior = sample.predictive.posterior(self.draw_count, seed)
        rows = [
            evaluate_statistic(statistic, sample, posterior, self.level).interval
            for statistic in self.statistics
        ]
        late_count = 0
        if self.forecast_period is not None:
            row, late_count = self._forecast_events(sample, posterior, self.forecast_period)
            rows.append(row)
        predictive = sample.predictive
        return DurationGroup(
            name, observations, predictive, self.draw_count, seed, rows, None, sample, late_count
        )

    def _forecast_events(
        self, sample: DurationSample, posterior: Posterior, period: float
    ) -> tuple[Interval, int]:
        """Return the forecast, and the number of survivors whom it extrapolates."""
        ages = sample.get_survivor_ages()
        name = f"events among {format_count(len(ages), 'survivor')} in a period of {period:,.15g}"
        if not len(ages):
            return Interval(name, 0, 0, 0), 0
        draws = posterior.forecast_events(ages, period)
        late_count = int(np.count_nonzero(ages + period > sample.last_time))
        low, high = draws.interval(self.level)
        if late_count <= (high - low) / 2:  # all of them together are within the margin of error
            late_count = 0
        return Interval.enclose(name, draws.median(), low, high, late_count > 0), late_count


@dataclass(frozen=True, eq=False, repr=False)
class DurationEstimate(Estimate):
    """An `Estimate` whose groups are `DurationGroup`s."""

    @property
    def notes(self) -> list[str]:
        groups = cast(Sequence[DurationGroup], self.groups)
        notes = describe_omitted_rows(self.omitted)
        if any(row.extrapolated for group in groups for row in group.rows):
            notes.append(EXTRAPOLATION_NOTE)
        if late_count := sum(group.extrapolated_survivor_count for group in groups):
            notes[-1] += (
                " The forecast rests on a wide prior for the "
                f"{format_count(late_count, 'survivor')} who would pass the last follow-up."
            )
        return notes + describe_late_entry(group.sample for group in groups)

    def get_json_fields(self) -> dict[str, Any]:
        return super().get_json_fields() | {"notes": self.notes}

    def draw_figure(self) -> Figure:
        groups, heading = self._select_plotted_groups(MAX_CURVE_COUNT)
        curves = create_curves(
            [f"{self.by} = {group.name}" for group in groups],
            [cast(DurationGroup, group).sample for group in groups],
            [group.posterior() for group in groups],
            self.level,
        )
        return draw_survival(curves, self.name, self.level, heading)
