"""Elapsed times from timestamps that may be wrong or out of order.

The clock follows ordinary forward steps at once. It follows a long interval, or a step backward,
only when `WINDOW_SIZE` consecutive timestamps agree. Until then, no time elapses.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from urnest.numerics.arrays import as_float_vector
from urnest.numerics.jit import Array, jit
from urnest.rules.drift.clock import MAX_INTERVAL_RATIO, Clock, update_mean_interval
from urnest.rules.drift.record import Record, create_dtype, export_fields, restore_fields

WINDOW_SIZE = 30
"""A shorter run of wrong timestamps causes no forgetting; a real pause is delayed by this many."""
_FIRST_STEP_RATIO = 1000.0
"""A first step that exceeds this multiple of the second is attributed to a wrong timestamp."""
_REVERSED_COUNT = 10
"""Consecutive steps backward that indicate newest-first order; shuffled times give 1 in 11!."""
_INITIAL_REVERSED_COUNT = 3
"""The same, in a stream that has never stepped forward."""

_FIELDS = (
    ("mean_step", float),  # the running mean of the clock's positive steps
    ("step_count", float),
    ("setback", float),  # how far the clock was last set back
    ("backward_count", int),  # consecutive steps backward
    ("window", float, WINDOW_SIZE),  # a ring buffer of recent timestamps
)
_DTYPE = create_dtype(_FIELDS)


class TimeOrder(IntEnum):
    """How a timestamp relates to the previous one."""

    IN_ORDER = 0
    EARLIER = 1
    REVERSED = 2


@jit
def _find_next_time(
    state: Record, index: int, clock_time: float, max_interval: float
) -> tuple[float, float]:
    """Return the clock's time and the elapsed time after the event with this index."""
    window = state.window[:]
    time = window[index % WINDOW_SIZE]
    if 0 <= time - clock_time <= max_interval:
        return time, time - clock_time
    if window.max() < clock_time:
        state.setback = clock_time - window.max()
        return window.max(), 0.0
    if window.min() <= clock_time:
        return clock_time, 0.0
    next_time = window.min()
    for k in range(index + 1, index + 1 + WINDOW_SIZE):
        if 0 < window[k % WINDOW_SIZE] - next_time <= max_interval:
            next_time = window[k % WINDOW_SIZE]
    interval = next_time - clock_time
    if interval >= state.setback:  # the return from a long run of timestamps in the past
        interval -= state.setback
        state.setback = 0.0
    return next_time, interval


@jit
def _classify_order(state: Record, difference: float) -> int:
    if difference > 0:
        state.backward_count = 0
    if difference >= 0:
        return TimeOrder.IN_ORDER.value
    state.backward_count += 1
    limit = _REVERSED_COUNT if state.step_count else _INITIAL_REVERSED_COUNT
    return (TimeOrder.REVERSED if state.backward_count >= limit else TimeOrder.EARLIER).value


@jit
def _filter_times(
    records: Array,
    clock: tuple[float, float, float],
    times: Array,
    first_index: int,
    half_life: float,
    elapsed: Array,
    orders: Array,
    accepted_times: Array,
) -> tuple[float, float, float]:
    """Fill the three arrays, and return the clock's fields. `half_life` is 0 for "auto"."""
    clock_time, mean_interval, interval_count = clock
    state = records[0]
    for i in range(len(times)):
        index = first_index + i
        orders[i] = _classify_order(state, times[i] - state.window[(index - 1) % WINDOW_SIZE])
        state.window[index % WINDOW_SIZE] = times[i]
        max_interval = max(MAX_INTERVAL_RATIO * state.mean_step, half_life)
        if state.step_count == 0 and (index == 1 or half_life == 0):
            max_interval = math.inf  # it discounts one observation, or counts as one mean interval
        clock_time, interval = _find_next_time(state, index, clock_time, max_interval)
        previous_time = state.window[(index - 1) % WINDOW_SIZE]
        is_confirmed = clock_time < previous_time <= times[i]
        accepted_times[i] = times[i] if is_confirmed else clock_time
        if interval > 0:
            if state.step_count == 1 and state.mean_step > _FIRST_STEP_RATIO * interval:
                state.mean_step = state.step_count = mean_interval = interval_count = 0.0
            state.mean_step, state.step_count = update_mean_interval(
                state.mean_step, state.step_count, interval
            )
        if half_life == 0:
            mean_interval, interval_count = update_mean_interval(
                mean_interval, interval_count, interval
            )
        elapsed[i] = interval / mean_interval if mean_interval > 0 else interval
    return clock_time, mean_interval, interval_count


class TimeFilter:
    """The recent timestamps of one stream. The `state` of another filter restores it."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self._records = np.zeros(1, _DTYPE)
        self._is_started = state is not None
        self._accepted_times = np.empty(0)
        if state is not None:
            restore_fields(self._records, _FIELDS, state)

    @property
    def state(self) -> dict[str, Any] | None:
        """The entries to save, or None before the first timestamp."""
        return export_fields(self._records, _FIELDS) if self._is_started else None

    def pop_accepted_times(self) -> Array:
        """Return the accepted time of each event of the last `advance_clock`.

        It is the clock's time, or the event's own from the second event after a long gap.
        """
        accepted_times, self._accepted_times = self._accepted_times, np.empty(0)
        return accepted_times

    def advance_clock(
        self, clock: Clock, times: Array, first_index: int, half_life: float | None
    ) -> tuple[Clock, Array, Array]:
        """Return the clock after `times`, and the elapsed time and `TimeOrder` of each.

        `first_index` counts the earlier events. If `half_life` is None, elapsed times are in units
        of the mean interval.
        """
        clock_time = clock.last_time if clock.is_running else float(times[0])
        if not self._is_started:
            self._records["mean_step"] = clock.mean_interval
            self._records["step_count"] = clock.interval_count
            self._records["window"] = clock_time
            self._is_started = True
        elapsed = np.empty(len(times))
        orders = np.empty(len(times), np.int64)
        self._accepted_times = np.empty(len(times))
        clock_fields = _filter_times(
            self._records,
            (clock_time, clock.mean_interval, clock.interval_count),
            as_float_vector(times),
            first_index,
            float(half_life or 0),
            elapsed,
            orders,
            self._accepted_times,
        )
        return Clock(*clock_fields), elapsed, orders
