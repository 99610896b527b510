"""One group's censored durations, their predictive, and the default time of a statistic."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from urnest.core.predictive import Predictive
from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.reporting.text import format_count
from urnest.rules.survival.smooth import SmoothSurvival

_AT_RISK_PROPORTION = 0.1
"""At the default time, at least this proportion of each group's durations has not been passed."""
_MIN_COMPLETE_SIZE = 20
"""In a smaller sample, over about 5% of the probability lies after the longest duration."""
_ROUND_MANTISSAS = (1, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)


@dataclass(frozen=True, eq=False)
class DurationSample:
    """Durations, and the `SmoothSurvival` predictive that was fitted to them."""

    observations: Observations
    predictive: Predictive
    event_count: int
    """The number of durations that ended at a known time."""

    @classmethod
    def from_observations(cls, observations: Observations) -> Self:
        events = observations.events
        counts = observations.counts
        if (starts := observations.interval_starts) is not None:
            events = (starts >= observations.values) * (1.0 if events is None else events)
        if events is None:
            event_count = observations.size
        else:
            event_count = round(events.sum() if counts is None else (events * counts).sum())
        return cls(observations, SmoothSurvival().fit_observations(observations), event_count)

    @property
    def censored_share(self) -> float:
        """The proportion of durations whose end is known only to lie in an interval, or later."""
        return 1 - self.event_count / self.predictive.n

    @property
    def last_time(self) -> float:
        """The last follow-up: the longest duration, whether or not it ended."""
        return float(self.predictive.last_time)

    @property
    def is_complete(self) -> bool:
        """Whether every duration has ended, and they are enough to show the upper tail."""
        events = self.observations.events
        has_survivors = events is not None and not events.all()
        return not has_survivors and self.predictive.n >= _MIN_COMPLETE_SIZE and self.last_time > 0

    def get_survivor_ages(self) -> Array:
        """Return the duration so far of each unit that has not ended."""
        if (events := self.observations.events) is None:
            return np.empty(0)
        return self.observations[events == 0].expand_counts().values

    def get_event_fields(self) -> dict[str, Any]:
        """Return the fields that durations add to a group's record."""
        return {
            "events": self.event_count,
            "censored_share": self.censored_share,
            "last_time": self.last_time,
        }

    def describe_size(self) -> str:
        rows = format_count(self.predictive.n, "row")
        events = format_count(self.event_count, "event")
        return f"{rows}, {events}, {self.censored_share:.1%} censored"


def refuse_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise for the first of `arguments`, by name, that is not None."""
    for name, value in arguments.items():
        if value is not None:
            raise InputError(
                f"{name} is not supported with censored durations (events, entry times or "
                "CensoredData); omit it"
            )


def select_round_time(groups: Iterable[Observations]) -> str:
    """Return a round time within the follow-up of all `groups`, as it appears in a name."""
    limits = [limit for limit in map(_find_follow_up_limit, groups) if limit > 0]
    limit = min(limits, default=1.0)
    exponent = math.floor(math.log10(limit))
    times = (float(f"{m}e{e}") for e in (exponent - 1, exponent) for m in _ROUND_MANTISSAS)
    return f"{max(time for time in times if time <= limit):.15g}"


def _find_follow_up_limit(observations: Observations) -> float:
    values = observations.values
    level = 1 - _AT_RISK_PROPORTION
    quantile = np.quantile(values, level, weights=observations.counts, method="inverted_cdf")
    return float(quantile or values.max())


def describe_late_entry(samples: Iterable[DurationSample]) -> list[str]:
    """Return the note on a group that nobody entered at time 0, or no note."""
    columns = (sample.observations.entry_times for sample in samples)
    first_entry = max(0.0 if column is None else float(column.min()) for column in columns)
    if not first_entry:
        return []
    return [
        f"A group's first entry time is {first_entry:,.6g}, so its data say nothing about "
        "durations that ended earlier."
    ]
