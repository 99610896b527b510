"""SciPy's `CensoredData` as the columns of `Observations`."""

from typing import Any

import numpy as np

from urnest.numerics.jit import Array


def split_censored_data(data: Any) -> tuple[Array, dict[str, Array]] | None:
    """Return the values and fields of a `scipy.stats.CensoredData`, or None for other data.

    The rows are the uncensored, right-censored, left-censored and interval-censored, in that order.
    """
    if type(data).__name__ != "CensoredData":  # importing scipy.stats to test it would be slow
        return None
    # SciPy has no public accessors.
    exact, right, left, intervals = data._uncensored, data._right, data._left, data._interval
    values = np.concatenate([exact, right, left, intervals[:, 1]])
    events = np.ones(len(values))
    events[len(exact) : len(exact) + len(right)] = 0
    if not len(left) + len(intervals):
        return values, {"events": events}
    starts = [np.full(len(exact) + len(right), np.inf), np.zeros(len(left)), intervals[:, 0]]
    return values, {"events": events, "interval_starts": np.concatenate(starts)}
