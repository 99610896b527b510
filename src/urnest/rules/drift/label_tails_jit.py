"""The tail probability of a label: its rank among recent events, by their estimated probabilities.

A discounted histogram holds the probability that each event's label had just before it. A rank in
that histogram is uniform on a steady stream, however inaccurate the probabilities of rare labels
are. Bin 0 holds new labels, and the other bins follow in ascending order of probability.
"""

import numpy as np

from urnest.numerics.jit import jit_inline
from urnest.rules.drift.record import HASH_MASK, Record

MIN_EVENT_COUNT = 200
"""A rank among fewer events is too coarse to serve as a tail probability."""
_BIN_COUNT = 64
"""Two bins for each power of 2, so that all probabilities below 2^-30 share bin 1."""
_BIN_SHIFT = 51
"""The right shift that leaves a float's exponent and the first bit of its mantissa."""
_BIN_OFFSET = 2 * 1023 - (_BIN_COUNT - 1)
"""Subtracted from the shifted bits, it maps probability 1 to the last bin."""
_MIN_WINDOW_SIZE = 1000.0
"""The number of events before discounting starts."""
_WINDOW_FRACTION = 0.2
"""The window as a fraction of all events, so that the many new labels at the start expire."""
_MAX_WINDOW_SIZE = 50_000.0
"""The limit on the window. The smallest rank is half of its reciprocal."""
_MAX_TOTAL = 1e100
"""Weights grow in place of discounting the bins, which are rescaled above this total."""

FIELDS = (
    ("histogram", float, _BIN_COUNT),
    ("histogram_total", float),
    ("histogram_event_count", float),
)


@jit_inline
def _get_bin_index(probability: float) -> int:
    """Return the bin of a label's probability, which is 0 for a new label."""
    index = int(np.float64(probability).view(np.int64) >> _BIN_SHIFT) - _BIN_OFFSET
    return min(max(index, 1), _BIN_COUNT - 1) if probability > 0 else 0


@jit_inline
def _compute_window_size(state: Record) -> float:
    """Return the histogram's total, in units of the next event's weight."""
    event_count: float = state.histogram_event_count
    window_size = max(_WINDOW_FRACTION * event_count, _MIN_WINDOW_SIZE)
    return min(event_count, window_size, _MAX_WINDOW_SIZE)


@jit_inline
def add_event(state: Record, probability: float) -> None:
    """Add an event whose label had this `probability`, or 0 if it was new."""
    total = state.histogram_total
    weight = total / _compute_window_size(state) if total > 0 else 1.0
    state.histogram[_get_bin_index(probability)] += weight
    state.histogram_total = total + weight
    state.histogram_event_count += 1
    if total > _MAX_TOTAL:
        for index in range(_BIN_COUNT):
            state.histogram[index] /= _MAX_TOTAL
        state.histogram_total /= _MAX_TOTAL


@jit_inline
def compute_tail_probability(state: Record, probability: float, prob_new: float) -> float:
    """Return the fraction of events that were no likelier; call it before `add_event`.

    The hash of the data breaks ties within a bin. The result is at least the label's own
    `probability`, so that a common label never alarms, and for a new label at most `prob_new`.
    """
    bin_index = _get_bin_index(probability)
    weight = state.histogram[bin_index] * (state.data_hash / HASH_MASK)
    for index in range(bin_index):
        weight += state.histogram[index]
    window_size = _compute_window_size(state)
    rank: float = (weight / state.histogram_total * window_size + 0.5) / (window_size + 0.5)
    return min(max(rank, probability), 1.0) if probability > 0 else min(rank, prob_new)
