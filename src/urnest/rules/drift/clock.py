"""The clock of a drifting stream, which converts timestamps to elapsed times."""

import math
from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.errors import InputError
from urnest.numerics.jit import Array, jit, jit_inline

MAX_INTERVAL_RATIO = 20.0
"""An interval above this multiple of the mean is an outlier; a Poisson process has 1 in 5e8."""
_MAX_INTERVAL_COUNT = 200.0
"""The number of recent intervals that the running mean effectively covers."""


@jit_inline
def update_mean_interval(mean: float, count: float, interval: float) -> tuple[float, float]:
    """Add `interval` to a clipped running mean, which starts at the first positive interval."""
    if mean == 0 and interval == 0:
        return mean, count
    count = min(count + 1, _MAX_INTERVAL_COUNT)
    clipped = min(interval, MAX_INTERVAL_RATIO * mean) if mean else interval
    return mean + (clipped - mean) / count, count


@jit
def _normalize_intervals(intervals: Array, mean: float, count: float) -> tuple[float, float]:
    """Divide each interval in place by the running mean, and return the final mean and count."""
    for i in range(len(intervals)):
        mean, count = update_mean_interval(mean, count, intervals[i])
        intervals[i] = intervals[i] / mean if mean > 0 else 0.0
    return mean, count


@register("Clock")
@dataclass(frozen=True)
class Clock:
    """The latest timestamp, which is NaN before the first, and the running mean interval."""

    last_time: float = math.nan
    mean_interval: float = 0.0
    interval_count: float = 0.0

    @property
    def is_running(self) -> bool:
        return not math.isnan(self.last_time)

    def advance(self, times: Array, is_relative: bool) -> tuple[Clock, Array]:
        """Return the clock after `times`, and the interval before each.

        With `is_relative`, the intervals are in units of their running mean.
        """
        intervals = np.diff(times, prepend=self.last_time if self.is_running else times[0])
        if (is_backward := intervals < 0).any():
            raise InputError(
                f"times[{is_backward.argmax()}] is earlier than the time before it; sort by time"
            )
        last_time = float(times[-1])
        relative = intervals.copy()
        mean, count = _normalize_intervals(relative, self.mean_interval, self.interval_count)
        return Clock(last_time, mean, count), relative if is_relative else intervals
