"""Parsing of times and half-lives."""

import datetime
import re
from typing import Any, Literal

import numpy as np

from urnest.data.conversion import as_array
from urnest.data.space import NUMBERS
from urnest.data.validation import validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array

HalfLife = float | Literal["auto"] | str | datetime.timedelta | np.timedelta64
_SECONDS_PER_UNIT = frozendict(ms=1e-3, s=1, min=60, h=3600, d=86_400, w=604_800)


def parse_duration(duration: str | datetime.timedelta | np.timedelta64, name: str) -> float:
    """Return a positive duration in seconds. `name` is the parameter's, for errors."""
    if not isinstance(duration, str):
        return validate_real(np.timedelta64(duration) / np.timedelta64(1, "s"), name, 0)
    if not (
        match := re.fullmatch(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(_SECONDS_PER_UNIT)})", duration)
    ):
        raise InputError(
            f"{name} is {duration!r}; it must be 'auto', a number, or a duration such as "
            f"'90s' or '2h' (units: {', '.join(_SECONDS_PER_UNIT)})"
        )
    return validate_real(float(match[1]) * _SECONDS_PER_UNIT[match[2]], name, 0)


def parse_half_life(half_life: HalfLife) -> tuple[float | None, bool]:
    """The half-life (None for "auto"), and whether its unit is seconds, not observations."""
    if isinstance(half_life, str) and half_life == "auto":
        return None, False
    if isinstance(half_life, str | datetime.timedelta | np.timedelta64):
        return parse_duration(half_life, "half_life"), True
    return validate_real(half_life, "half_life", 0, brackets="(]"), False


def convert_times(times: Any) -> Array:
    """Return float64 numbers or naive UTC `datetime64` values, with NaN or NaT where missing."""
    array = np.atleast_1d(times if isinstance(times, np.datetime64) else as_array(times))
    time_types = datetime.date | np.datetime64 | None
    if array.dtype == object and len(array) and all(isinstance(time, time_types) for time in array):
        naive_times = [
            time.astimezone(datetime.UTC).replace(tzinfo=None)
            if getattr(time, "tzinfo", None)
            else time
            for time in array
        ]
        return np.array(naive_times, "datetime64[us]")
    if array.dtype.kind == "M":
        return array
    numbers = NUMBERS.parse_rows(array)[0]
    if np.isinf(numbers).any():
        raise InputError(f"times[{np.isinf(numbers).argmax()}] is infinite")
    return numbers


def to_timestamps(times: Array) -> Array:
    """Return numbers as they are, and dates as seconds since 1970."""
    if times.dtype.kind != "M":
        return times
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
