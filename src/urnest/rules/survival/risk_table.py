"""`RiskTable`: the sufficient statistic of right-censored durations with delayed entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from urnest.core.registry import register
from urnest.data.observations import Observations
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array

type SortKind = Literal["quicksort", "stable"]


def validate_durations(observations: Observations) -> None:
    """Raise for a negative duration or an entry after the end, naming the caller's row."""
    durations = observations.values
    if durations.ndim != 1 or durations.dtype.kind not in "biuf":
        raise InputTypeError("durations must be one column of numbers")

    def get_input_row(index: np.intp) -> int:
        mask = observations.retained_mask
        return int(index if mask is None else np.flatnonzero(mask)[index])

    if (is_negative := durations < 0).any():
        index = is_negative.argmax()
        raise InputError(
            f"the duration in row {get_input_row(index)} (counting from 0) is "
            f"{durations[index]:g}; durations must not be negative"
        )
    entry_times = observations.entry_times
    if entry_times is not None and (is_late := entry_times > durations).any():
        index = is_late.argmax()
        raise InputError(
            f"the entry time in row {get_input_row(index)} (counting from 0) is "
            f"{entry_times[index]:.15g}, after its end at {durations[index]:.15g}; measure both "
            "from the unit's own time 0"
        )


def get_event_mask(observations: Observations) -> Array:
    """Return whether each row is an event. A row that ends at its delayed entry is censored."""
    events = observations.events
    is_event = np.ones(len(observations), bool) if events is None else events != 0
    if (entry_times := observations.entry_times) is not None:
        is_event &= (entry_times == 0) | (entry_times < observations.values)
    return is_event


@register("RiskTable")
@dataclass(frozen=True, eq=False)
class RiskTable:
    """The numbers of events, censorings and delayed entries at ascending distinct `times`.

    A unit is at risk at t if entry < t <= end, so at a tie events come before censorings and
    entries. An entry at 0 is not delayed: it is absent from `entry_counts`, and the unit is at risk
    at time 0 too. All arrays are float64. `a + b` is the table of both samples.
    """

    times: Array
    event_counts: Array
    censored_counts: Array
    entry_counts: Array

    @classmethod
    def create_empty(cls) -> RiskTable:
        """Return the table of no observations."""
        return cls(*np.empty((4, 0)))

    @classmethod
    def from_observations(cls, observations: Observations) -> RiskTable:
        """Tabulate rows that passed `validate_durations`. Without `events`, all are events."""
        durations = observations.values + 0.0  # converts to float64, and -0.0 to 0.0
        is_event = get_event_mask(observations)
        entry_times = observations.entry_times
        if observations.counts is None and entry_times is None:
            return cls._from_single_rows(durations, is_event)
        counts = np.ones(len(durations)) if observations.counts is None else observations.counts
        parts = [(durations, counts * is_event, counts * ~is_event, np.zeros(len(counts)))]
        if entry_times is not None:
            is_delayed = entry_times > 0
            zeros = np.zeros(np.count_nonzero(is_delayed))
            parts.append((entry_times[is_delayed], zeros, zeros, counts[is_delayed]))
        return cls._aggregate(parts, "quicksort")

    @classmethod
    def _from_single_rows(cls, durations: Array, is_event: Array) -> RiskTable:
        # Non-negative floats sort as their bits do. With the event flag as the lowest bit, a
        # direct sort replaces an argsort, which is several times slower.
        keys = durations.astype(np.float64, copy=False).view(np.uint64) << 1
        keys |= is_event
        keys.sort()
        times = (keys >> 1).view(np.float64)
        event_counts = (keys & 1).astype(np.float64)
        return cls._sum_ties(times, event_counts, 1 - event_counts, np.zeros(len(times)))

    @classmethod
    def concatenate(cls, tables: Sequence[RiskTable]) -> RiskTable:
        """Return the table of the union of one or more samples."""
        parts = [
            (table.times, table.event_counts, table.censored_counts, table.entry_counts)
            for table in tables
        ]
        return cls._aggregate(parts, "stable")  # merges sorted runs in linear time

    @classmethod
    def _aggregate(cls, parts: Sequence[tuple[Array, ...]], sort_kind: SortKind) -> RiskTable:
        columns = [np.concatenate(column, dtype=np.float64) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind=sort_kind)
        return cls._sum_ties(*(column[order] for column in columns))

    @classmethod
    def _sum_ties(cls, times: Array, *counts: Array) -> RiskTable:
        is_new = times[1:] != times[:-1]
        if is_new.all():
            return cls(times, *counts)
        starts = np.flatnonzero(np.append(True, is_new))
        return cls(times[starts], *(np.add.reduceat(column, starts) for column in counts))

    def __add__(self, other: RiskTable) -> RiskTable:
        return self.concatenate([self, other])

    @cached_property
    def _padded_at_risk(self) -> Array:
        """`at_risk`, followed by the 0 that applies after the last time."""
        net_exits = self.event_counts + self.censored_counts - self.entry_counts
        return np.append(net_exits[::-1].cumsum()[::-1], 0.0)

    @property
    def at_risk(self) -> Array:
        """The number of units at risk just before each of `times`."""
        return self._padded_at_risk[:-1]

    def get_at_risk(self, times: Array) -> Array:
        """Return the number of units with entry < t <= end, for each t of `times`."""
        return self._padded_at_risk[np.searchsorted(self.times, times)]

    def compute_kaplan_meier(self, times: Array) -> Array:
        """Return the product-limit estimate of P(T > t), for each t of `times`."""
        hazards = self.event_counts / np.maximum(self.at_risk, 1)
        survivals = np.append(1.0, np.cumprod(1 - hazards))
        return survivals[np.searchsorted(self.times, times, side="right")]
