"""The compiled loop of `IncidentDetector`.

Each event gives a few features, such as a moving average. A feature is unusual once it passes its
own record by a margin. Under exchangeability a new record has probability 1 / (n + 1) whatever the
distribution, which is the predictive rule of Hill's A(n).
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline

VALUE, SHORT_MEAN, LONG_MEAN, CYCLE_RESIDUAL, VARIABILITY = range(5)
FEATURE_COUNT = 5
_WINDOW_LENGTHS = (1.0, 3.0, 12.0, 12.0, 96.0)
"""The mean age, in events, of each feature's exponential window."""
# The parameters: a margin for each feature in units of its range, then these.
TAIL_MARGIN, MAX_RECORD_STEP = range(FEATURE_COUNT, FEATURE_COUNT + 2)

PEAK_COUNT = 8
"""Each side of each feature keeps this many of its largest block maxima."""
_RANGE_RANK = 2
_CLIP_RANK = 3
"""The cycle and the variability use values clipped at this peak, so a spike does not enter them."""
_MIN_BLOCK_LENGTH = 4
_MAX_BLOCK_LENGTH = 32
_RECORD_LIFETIME = 50_000
_OUTLIER_LIFETIME = 10_000
"""Of a peak that exceeds the last by the feature's range: a rare spike is reported again."""
_OUTAGE_RECORD_STEP = 0.2
"""The record step for values below their cycle: outages are all about as deep as each other."""
QUIET_LENGTH = 30
"""An episode ends after this many events without an unusual feature."""
# A stream is steady as far as the means of consecutive blocks are uncorrelated. Its margins then
# grow until this many events, since any new record there is chance.
_STEADY_CORRELATIONS = (0.1, 0.3)
_STEADY_EVENT_COUNT = 2000
_STEADY_RANGE_MARGIN = 0.05
# The level has shifted if most records of its mean are this recent. For this many more events, that
# side has this further margin.
_SHIFT_AGE = 6 * _MAX_BLOCK_LENGTH
_SHIFT_DURATION = 1000
_SHIFT_MARGIN = 0.3
_WARM_UP_COUNT = 100
"""Margins are wider by the factor 1 + (this / n)²."""

SLOTS_PER_CYCLE = 96
_LAGS = (1, 2, 3, 7)
SLOT_COUNT = SLOTS_PER_CYCLE * (_LAGS[-1] + 1)

DTYPE = np.dtype(
    [
        ("count", "f8"),
        ("quiet_count", "f8"),
        ("previous", "f8"),
        ("shifted_counts", "f8", 2),
        ("features", "f8", FEATURE_COUNT),
        # These are indexed by feature and side. The lower side holds negated values.
        ("peaks", "f8", (FEATURE_COUNT, 2, PEAK_COUNT)),
        ("peak_counts", "f8", (FEATURE_COUNT, 2, PEAK_COUNT)),
        ("block_maxima", "f8", (FEATURE_COUNT, 2)),
        ("delayed_maxima", "f8", (FEATURE_COUNT, 2)),
        ("thresholds", "f8", (FEATURE_COUNT, 2)),
        ("block_size", "f8"),
        ("block_count", "f8"),
        # These are for the clipped value and for its residual from the cycle.
        ("block_sums", "f8", 2),
        ("previous_means", "f8", 2),
        ("grand_means", "f8", 2),
        ("squared_deviations", "f8", 2),
        ("squared_differences", "f8", 2),
        ("slot", "f8"),
        ("slot_size", "f8"),
        ("expected", "f8"),
    ],
    align=True,
)


@jit
def _advance_slot(state: np.recarray, history: Array, slot: float) -> None:
    """Start a later slot, whose expected value is the median of those some cycles earlier."""
    skipped_count = SLOT_COUNT if math.isnan(state.slot) else min(slot - state.slot, SLOT_COUNT)
    for offset in range(int(skipped_count)):
        history[int((slot - offset) % SLOT_COUNT)] = np.nan
    state.slot = slot
    state.slot_size = 0
    total = 0.0
    minimum = math.inf
    maximum = -math.inf
    count = 0
    for lag in _LAGS:
        value = history[int((slot - lag * SLOTS_PER_CYCLE) % SLOT_COUNT)]
        if not math.isnan(value):
            total += value
            minimum = min(minimum, value)
            maximum = max(maximum, value)
            count += 1
    if count > 2:
        total -= minimum + maximum
        count -= 2
    state.expected = total / count if count else np.nan


@jit_inline
def _insert_peak(peaks: Array, counts: Array, peak: float, event_count: float, span: float) -> None:
    """Insert `peak` into descending `peaks`. It replaces one that has expired, or else the last."""
    rank = PEAK_COUNT - 1
    has_expired = False
    for candidate in range(PEAK_COUNT):
        is_outlier = peaks[candidate] - peaks[-1] > span > 0
        if event_count - counts[candidate] > (
            _OUTLIER_LIFETIME if is_outlier else _RECORD_LIFETIME
        ):
            rank = candidate
            has_expired = True
    if peak < peaks[rank] and not has_expired:
        return
    for later in range(rank, PEAK_COUNT - 1):
        peaks[later] = peaks[later + 1]
        counts[later] = counts[later + 1]
    rank = PEAK_COUNT - 1
    while rank and peaks[rank - 1] < peak:
        peaks[rank] = peaks[rank - 1]
        counts[rank] = counts[rank - 1]
        rank -= 1
    peaks[rank] = peak
    counts[rank] = event_count


@jit
def _update_steadiness(state: np.recarray, has_cycle: bool) -> float:
    """Add a block's means; return 1 if consecutive ones are uncorrelated, and 0 if they persist."""
    state.block_count += 1
    correlation = 1.0
    for k in range(2 if has_cycle else 1):
        mean = state.block_sums[k] / state.block_size
        deviation = mean - state.grand_means[k]
        state.grand_means[k] += deviation / state.block_count
        state.squared_deviations[k] += deviation * (mean - state.grand_means[k])
        if state.block_count > 1:
            state.squared_differences[k] += (mean - state.previous_means[k]) ** 2
        state.previous_means[k] = mean
        if state.squared_deviations[k] > 0:
            ratio = state.squared_differences[k] / state.squared_deviations[k]
            correlation = min(correlation, 1 - ratio / 2)
    low, high = _STEADY_CORRELATIONS
    return min(max((high - correlation) / (high - low), 0.0), 1.0)


@jit
def _finish_block(state: np.recarray, parameters: Array, has_cycle: bool) -> None:
    """Add the maxima of the block before this one to the records, and set the thresholds."""
    strictness = _update_steadiness(state, has_cycle) * min(state.count / _STEADY_EVENT_COUNT, 1)
    for side in range(2):
        recent_count = 0
        for count in state.peak_counts[LONG_MEAN, side]:
            recent_count += state.count - count < _SHIFT_AGE
        if recent_count > PEAK_COUNT / 2 and state.count > 3 * _SHIFT_AGE:
            state.shifted_counts[side] = state.count + _SHIFT_DURATION
    for feature in range(FEATURE_COUNT):
        peaks = state.peaks[feature]
        span = peaks[0, _RANGE_RANK] + peaks[1, _RANGE_RANK]
        for side in range(2):
            # The delay lets a gradual rise pass the record before it becomes the record.
            peak = state.delayed_maxima[feature, side]
            if span > 0:  # an incident raises the record only so far, or it would hide the next
                is_outage = feature == CYCLE_RESIDUAL and side == 1
                step = _OUTAGE_RECORD_STEP if is_outage else parameters[MAX_RECORD_STEP]
                peak = min(peak, state.thresholds[feature, side] + step * span)
            _insert_peak(peaks[side], state.peak_counts[feature, side], peak, state.count, span)
            state.delayed_maxima[feature, side] = state.block_maxima[feature, side]
            state.block_maxima[feature, side] = -math.inf
        span = peaks[0, _RANGE_RANK] + peaks[1, _RANGE_RANK]
        for side in range(2 if peaks[0, -1] > -math.inf else 0):
            first, second, last = peaks[side, 0], peaks[side, 1], peaks[side, -1]
            margin = first - second + parameters[TAIL_MARGIN] * (second - last)
            margin = (
                strictness * (margin + _STEADY_RANGE_MARGIN * span) + parameters[feature] * span
            )
            # While a shift lasts, its few records show little of the new regime's range.
            margin += _SHIFT_MARGIN * span * (state.shifted_counts[side] > state.count)
            margin *= 1 + (_WARM_UP_COUNT / state.count) ** 2
            # The history holds single precision, so a smaller difference is rounding error.
            margin += (
                1e-6 * abs(state.previous) if feature == CYCLE_RESIDUAL else 1e-12 * abs(second)
            )
            state.thresholds[feature, side] = second + margin
    state.block_size = 0
    state.block_sums[0] = 0.0
    state.block_sums[1] = 0.0


@jit
def detect_incidents(
    records: Array,
    history: Array,
    parameters: Array,
    values: Array,
    slots: Array,
    direction: int,
    out: Array,
) -> None:
    """Fill the rows of `out` at which an episode opens: feature, side, its value and its record.

    `slots` are empty without a cycle. `direction` is 1 or −1 for one side, and 0 for both.
    """
    state = records[0]
    for row in range(len(values)):
        value = values[row]
        clipped = value
        if state.peaks[VALUE, 0, -1] > -math.inf:
            upper = state.peaks[VALUE, 0, _CLIP_RANK]
            clipped = min(max(value, -state.peaks[VALUE, 1, _CLIP_RANK]), upper)
        residual = 0.0
        if len(slots):
            if slots[row] < state.slot - SLOTS_PER_CYCLE:  # the clock was set back
                state.slot = np.nan
            if not slots[row] <= state.slot:
                _advance_slot(state, history, slots[row])
            index = int(state.slot % SLOT_COUNT)
            previous_mean = history[index] if state.slot_size else 0.0
            state.slot_size += 1
            history[index] = previous_mean + (clipped - previous_mean) / state.slot_size
            residual = 0.0 if math.isnan(state.expected) else clipped - state.expected
        state.count += 1
        change = abs(clipped - state.previous) if state.count > 1 else 0.0
        state.previous = clipped
        inputs = (value, value, value, residual, change)
        is_unusual = False
        for feature in range(FEATURE_COUNT):
            rate = 1 / min(_WINDOW_LENGTHS[feature], state.count)
            level = (1 - rate) * state.features[feature] + rate * inputs[feature]
            state.features[feature] = level
            # A window that is not yet full is noisier, and would set records that never fall.
            for side in range(2 if state.count >= _WINDOW_LENGTHS[feature] else 0):
                sign = 1 - 2 * side
                maximum = max(state.block_maxima[feature, side], sign * level)
                state.block_maxima[feature, side] = maximum
                is_watched = direction * sign >= 0 and not (direction and feature == VARIABILITY)
                if sign * level > state.thresholds[feature, side] and is_watched:
                    if not is_unusual and state.quiet_count >= QUIET_LENGTH:
                        out[row, 0] = feature
                        out[row, 1] = side
                        out[row, 2] = level
                        out[row, 3] = sign * state.peaks[feature, side, 1]
                    is_unusual = True
        state.quiet_count = 0 if is_unusual else state.quiet_count + 1
        state.block_sums[0] += clipped
        state.block_sums[1] += residual
        state.block_size += 1
        if state.block_size >= min(max(state.count // 12, _MIN_BLOCK_LENGTH), _MAX_BLOCK_LENGTH):
            _finish_block(state, parameters, len(slots) > 0)
