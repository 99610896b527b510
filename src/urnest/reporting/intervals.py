"""An estimate with its interval, as a record and as a table row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from urnest.reporting.records import convert_to_json_value
from urnest.reporting.text import format_numbers, format_percent


@dataclass(frozen=True)
class Interval:
    """A statistic's estimate and interval. `low` and `high` are NaN if it has no interval.

    `estimate` is NaN if the data only bound the statistic.
    """

    statistic: str
    estimate: float
    low: float = math.nan
    high: float = math.nan
    extrapolated: bool = False
    """Whether the statistic depends on a tail with too few observations."""

    @classmethod
    def enclose(
        cls, statistic: str, estimate: float, low: float, high: float, extrapolated: bool = False
    ) -> Self:
        """Return the interval from `low` to `high`, extended to `estimate` if that is outside it.

        A central interval excludes an estimate at a boundary, such as a rate of 0, and at low
        levels the mean of skewed draws. Extending it can only raise its coverage.
        """
        return cls(statistic, estimate, min(low, estimate), max(high, estimate), extrapolated)

    def format_values(self) -> list[str]:
        """Format the estimate and both bounds, to the precision that the width warrants."""
        if math.isnan(self.estimate):
            return ["unknown", *format_numbers([self.low, self.high], self.high - self.low)]
        return format_numbers([self.estimate, self.low, self.high], self.high - self.low)

    def __str__(self) -> str:
        estimate, low, high = self.format_values()
        return f"{estimate} ({low} to {high})"

    def to_record(self) -> dict[str, Any]:
        """Return a row for `Result.get_records`, in which an absent bound is None."""
        return {
            "statistic": self.statistic,
            "estimate": None if math.isnan(self.estimate) else float(self.estimate),
            "low": None if math.isnan(self.low) else float(self.low),
            "high": None if math.isnan(self.high) else float(self.high),
            "extrapolated": bool(self.extrapolated),
        }

    def to_dict(self) -> dict[str, Any]:
        """As `to_record`, for JSON: an infinite number is None too."""
        fields: dict[str, Any] = convert_to_json_value(self.to_record())
        return fields


def format_interval_rows(intervals: Sequence[Interval], level: float) -> list[list[str]]:
    """Return a header row and a row for each interval. An asterisk marks an extrapolation."""
    formatted = [interval.format_values() for interval in intervals]
    high_width = max(len(high) for _, _, high in formatted)
    rows = [["", "estimate", f"{format_percent(level)} interval"]]
    for interval, (estimate, low, high) in zip(intervals, formatted, strict=True):
        name = f"{interval.statistic} *" if interval.extrapolated else interval.statistic
        bounds = "" if math.isnan(interval.low) else f"{low} to {high:>{high_width}}"
        rows.append([name, estimate, bounds])
    return rows
