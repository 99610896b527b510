"""The periods of a drifting stream, and the arrays of its seasonal model."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from urnest.core.state import check_saved_shape, check_saved_type
from urnest.data.time import parse_duration
from urnest.data.validation import validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.drift import seasonal_jit
from urnest.rules.drift.profiles_jit import COLUMN_COUNT, MAX_PERIOD_COUNT, count_rows
from urnest.rules.drift.record import copy_records, export_fields, restore_fields

type Period = float | str | datetime.timedelta | np.timedelta64
type SeasonalPeriods = Period | Sequence[Period] | None

_DAY_AND_WEEK = (86_400.0, 604_800.0)
EPOCH_SECONDS_RANGE = (1e8, 1e10)
"""Numeric times in this range, from 1973 to 2286, are taken as seconds since 1970."""


@dataclass(frozen=True)
class PeriodSetting:
    """A parsed `seasonal_periods`, with the lengths in ascending order."""

    lengths: tuple[float, ...]
    is_automatic: bool = False
    has_durations: bool = False
    has_numbers: bool = False

    @classmethod
    def parse(cls, periods: Period | Sequence[Period]) -> Self:
        if isinstance(periods, str) and periods == "auto":
            return cls(_DAY_AND_WEEK, is_automatic=True)
        durations, numbers = [], []
        for period in periods if isinstance(periods, tuple) else [periods]:
            if isinstance(period, str | datetime.timedelta | np.timedelta64):
                durations.append(parse_duration(period, "seasonal_periods"))
            else:
                numbers.append(validate_real(period, "seasonal_periods", 0))
        lengths = tuple(sorted({*durations, *numbers}))
        if len(lengths) > MAX_PERIOD_COUNT:
            raise InputError(
                f"seasonal_periods has {len(lengths)} periods; the limit is {MAX_PERIOD_COUNT}"
            )
        return cls(lengths, False, bool(durations), bool(numbers))

    def find_first_row(self, times: Array | None, row_count: int) -> int:
        """Return the first row to which the periods apply, or `row_count` if there is none."""
        if times is None:
            if self.has_durations:
                raise InputError(
                    "seasonal_periods has a duration, so each observation needs times="
                )
            return row_count if self.is_automatic else 0
        if times.dtype.kind == "M":
            if self.has_numbers:
                raise InputError(
                    "with dates as times, give seasonal_periods a unit, as in '1d', or a timedelta"
                )
            return 0
        if not self.is_automatic:
            return 0
        low, high = EPOCH_SECONDS_RANGE
        is_epoch = (times >= low) & (times < high)
        return int(is_epoch.argmax()) if is_epoch.any() else row_count


@dataclass(frozen=True, eq=False)
class SeasonalModel:
    """The arrays of `seasonal_jit`, whose sizes depend only on the number of periods."""

    records: Array
    profiles: Array
    moments: Array

    @classmethod
    def create(cls, periods: tuple[float, ...]) -> Self:
        feature_count = seasonal_jit.count_features(len(periods))
        records = np.zeros(1, seasonal_jit.DTYPE)
        records["period_count"] = len(periods)
        records["feature_count"] = feature_count
        records["periods"][0, : len(periods)] = periods
        records["scale_factor"] = 1.0
        profiles = np.zeros((count_rows(len(periods)), COLUMN_COUNT), np.float32)
        return cls(records, profiles, np.zeros((feature_count + 1) * (feature_count + 2) // 2))

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.records, self.profiles, self.moments

    @property
    def typical_interval(self) -> float:
        return float(self.records["typical_interval"].item())

    def copy(self) -> SeasonalModel:
        return SeasonalModel(copy_records(self.records), self.profiles.copy(), self.moments.copy())

    def align_copy(self, mixture_records: Array) -> Array:
        """Return a copy of the mixture, for one typical interval after the last event."""
        aligned = copy_records(mixture_records)
        time = self.records["last_time"].item() + self.typical_interval
        seasonal_jit.align_records(copy_records(self.records), self.profiles, aligned, time)
        return aligned

    def get_state(self) -> dict[str, Any]:
        fields = export_fields(self.records, seasonal_jit.FIELDS)
        return fields | {"profiles": self.profiles, "moments": self.moments}

    def set_state(self, state: dict[str, Any]) -> None:
        check_saved_type("seasonal", state, {})
        restore_fields(self.records, seasonal_jit.FIELDS, state)
        for name, array in (("profiles", self.profiles), ("moments", self.moments)):
            check_saved_type(name, state[name], array)
            check_saved_shape(name, state[name], array.shape)
            array[:] = state[name]
