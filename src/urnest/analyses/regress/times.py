"""Dates, timestamps, times of day and durations as numeric features."""

import datetime
import re
import zoneinfo
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from urnest.core.registry import register
from urnest.data.conversion import find_missing_rows
from urnest.data.labels import factorize
from urnest.errors import InputError
from urnest.numerics.jit import Array

_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_DAY = np.timedelta64(1, "D")
_MIN_SPAN_DAYS = frozendict(time_of_day=1.0, weekday=13.0, day_of_year=365.0)
"""Over a shorter span a cycle does not repeat, so it is confounded with the elapsed time."""


def _parse_timestamp(value: Any) -> datetime.datetime | None:
    """Return a date, a timestamp or ISO 8601 text as a datetime, and None for anything else."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    value = getattr(value, "start_time", value)  # of a `pandas.Period`
    if isinstance(value, datetime.datetime):
        # The methods of `pandas.Timestamp` are several times slower.
        return value.to_pydatetime(warn=False) if hasattr(value, "to_pydatetime") else value
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time())
    if not isinstance(value, str) or not _ISO_DATE_PATTERN.fullmatch(value):
        return None
    try:
        return datetime.datetime.fromisoformat(value)
    except ValueError:
        return None


def is_timestamp_column(values: Array) -> bool:
    """Whether all `values`, of which none is missing, are dates or timestamps."""
    return values.dtype.kind == "M" or all(map(_parse_timestamp, values))


def is_duration_column(values: Array) -> bool:
    """Whether all `values`, of which none is missing, are durations or times of day."""
    duration_types = datetime.timedelta | np.timedelta64 | datetime.time
    return values.dtype.kind == "m" or all(isinstance(value, duration_types) for value in values)


def _convert_to_seconds(value: Any) -> float:
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return np.nan if value is None else float(value / np.timedelta64(1, "s"))


def convert_durations(name: str, column: Array) -> Array:
    """Return seconds, with NaN for a missing value."""
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    is_missing = find_missing_rows(column)
    if not is_duration_column(column[~is_missing]):
        raise InputError(f"column {name!r} must hold durations or times of day, as in the fit")
    seconds = np.full(len(column), np.nan)
    seconds[~is_missing] = [_convert_to_seconds(value) for value in column[~is_missing]]
    return seconds


def _get_time_zone(value: Any) -> str | float | None:
    timestamp = _parse_timestamp(value)
    if timestamp is None or (offset := timestamp.utcoffset()) is None:
        return None
    return getattr(timestamp.tzinfo, "key", None) or offset.total_seconds()


def _convert_to_local_times(name: str, column: Array, time_zone: str | float | None) -> Array:
    """Return naive `datetime64` values in `time_zone`. A naive input is already local."""
    if column.dtype.kind == "M":
        return column.astype("datetime64[us]")
    zone: datetime.tzinfo | None = None
    if isinstance(time_zone, str):
        zone = zoneinfo.ZoneInfo(time_zone)
    elif time_zone is not None:
        zone = datetime.timezone(datetime.timedelta(seconds=time_zone))
    is_missing = find_missing_rows(column)
    values, codes = factorize(column[~is_missing])
    distinct_times = []
    for value in values:
        if (timestamp := _parse_timestamp(value)) is None:
            raise InputError(f"column {name!r} must hold dates or timestamps, but has {value!r}")
        if timestamp.tzinfo is not None:
            if zone is None:
                raise InputError(
                    f"column {name!r} mixes timestamps with and without a time zone, such as "
                    f"{value!r}; use a time zone for all rows or for none"
                )
            with suppress(OverflowError):  # a sentinel in year 1 or 9999 keeps its local time
                timestamp = timestamp.astimezone(zone)
            timestamp = timestamp.replace(tzinfo=None)
        distinct_times.append(timestamp)
    times = np.full(len(column), np.datetime64("NaT", "us"))
    times[~is_missing] = np.array(distinct_times, "datetime64[us]")[codes]
    return times


def _compute_features(times: Array) -> dict[str, Array]:
    """Return each feature in days, with NaN for a missing time."""
    dates = times.astype("datetime64[D]")
    monday = np.datetime64("1970-01-05")
    return {
        "elapsed": (times - monday) / _DAY,
        "time_of_day": (times - dates) / _DAY,
        "weekday": ((dates - monday) / _DAY) % 7,
        "day_of_year": (dates - times.astype("datetime64[Y]")) / _DAY,
    }


@register("CalendarFeatures")
@dataclass(frozen=True)
class CalendarFeatures:
    """The elapsed time, and the position in each cycle that the training rows repeat."""

    time_zone: str | float | None
    """That of the first training row: an IANA name, or the offset from UTC in seconds."""
    feature_names: list[str]

    @classmethod
    def fit(cls, name: str, values: Array) -> Self:
        """Select the features of `values`, of which none is missing."""
        time_zone = _get_time_zone(values[0])
        features = _compute_features(_convert_to_local_times(name, values, time_zone))
        span = np.ptp(features["elapsed"])
        cycles = [
            cycle
            for cycle, min_span in _MIN_SPAN_DAYS.items()
            if span >= min_span and np.ptp(features[cycle]) > 0
        ]
        # The weekday of monthly or yearly dates varies, but carries no information.
        if "weekday" in cycles and np.diff(np.unique(features["elapsed"])).min() >= 28:
            cycles.remove("weekday")
        return cls(time_zone, ["elapsed", *cycles])

    def transform(self, name: str, column: Array) -> Array:
        """Return shape (rows, features), with NaN for a missing value."""
        features = _compute_features(_convert_to_local_times(name, column, self.time_zone))
        return np.column_stack([features[feature] for feature in self.feature_names])
