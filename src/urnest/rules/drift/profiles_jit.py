"""Seasonal profiles: running means of the level and of the scale at each phase of a period.

`profiles` is a float32 array with a row for each slot. Its blocks are the knots of a smooth profile
of the shortest period, and then for each period its scale knots and its level slots. The levels of
a longer period are differences from those of the shorter ones. `model` is the record of
`seasonal_jit`.
"""

import math

from urnest.numerics.jit import Array, jit_inline
from urnest.rules.drift.record import Record

MAX_PERIOD_COUNT = 3
COLUMN_COUNT = 3
_SLOW, _FAST, _COUNT = range(COLUMN_COUNT)
_SMOOTH_KNOT_COUNT = 24
_SCALE_KNOT_COUNT = 48
_FIRST_SLOT_COUNT = 288
"""The slots of the shortest period: five minutes of a day."""
_LATER_SLOT_COUNT = 336
"""The slots of each longer period: half an hour of a week."""
# The number of cycles that each running mean effectively covers.
_SMOOTH_MEMORY = 30.0
_SLOW_MEMORY = 14.0
_FAST_MEMORY = 2.0
_SCALE_MEMORY = 60.0
_SCALE_PRIOR_COUNT = 2.0
"""The pseudocount that shrinks a scale factor towards 1."""
_MIN_SCALE_FACTOR = 0.02
_MAX_DEVIATIONS = 4.0
"""A profile's error is clipped at this multiple of its mean absolute error."""
_DEVIATION_RATE = 0.01
_MAX_MAGNITUDE = 1e37
"""Sums of larger values could overflow a float32."""
_GAIN_RATE = 0.002
"""The learning rate of a scale factor's mean gain in log score."""
_MIN_GAIN = 0.025
"""A scale factor is enabled above this gain, and disabled below 0."""
_DAY = 86_400.0
_HOUR = 3600.0
_CLOCK_CHANGE_THRESHOLD = 10.0
"""The CUSUM, in mean absolute errors summed over hours, at which the phase moves by an hour."""
_CLOCK_CHANGE_SLACK = 0.2
"""The gain per hour that a shifted profile must exceed to add to the CUSUM."""


def count_rows(period_count: int) -> int:
    """Return the number of rows of `profiles`."""
    if period_count == 0:
        return 0
    slot_count = _FIRST_SLOT_COUNT + (period_count - 1) * _LATER_SLOT_COUNT
    return _SMOOTH_KNOT_COUNT + period_count * _SCALE_KNOT_COUNT + slot_count


@jit_inline
def clip_magnitude(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@jit_inline
def _get_scale_start(index: int) -> int:
    """Return the first row of the block of the period with this index."""
    start = _SMOOTH_KNOT_COUNT + index * (_SCALE_KNOT_COUNT + _LATER_SLOT_COUNT)
    return start - (_LATER_SLOT_COUNT - _FIRST_SLOT_COUNT if index else 0)


@jit_inline
def _get_slot_count(index: int) -> int:
    return _LATER_SLOT_COUNT if index else _FIRST_SLOT_COUNT


@jit_inline
def _compute_phase(model: Record, index: int, time: float) -> float:
    cycles = (time - model.time_origin) / model.periods[index]
    phase = cycles - math.floor(cycles) if abs(cycles) < 2.0**52 else 0.0
    return phase if phase < 1 else 0.0


@jit_inline
def _find_slot(index: int, phase: float) -> int:
    slot_count = _get_slot_count(index)
    slot = int(phase * slot_count + 0.499)  # not 0.5, on which regular times can fall exactly
    return _get_scale_start(index) + _SCALE_KNOT_COUNT + (slot if slot < slot_count else 0)


@jit_inline
def _find_knots(start: int, knot_count: int, phase: float) -> tuple[int, int, float]:
    """Return the rows on either side of `phase`, and the interpolation weight of the second."""
    position = phase * knot_count
    knot = min(int(position), knot_count - 1)
    return start + knot, start + (knot + 1 if knot + 1 < knot_count else 0), position - knot


@jit_inline
def _interpolate_knots(
    profiles: Array, knots: tuple[int, int, float], prior: float, prior_count: float
) -> float:
    left, right, fraction = knots
    left_count = (1 - fraction) * profiles[left, _COUNT]
    right_count = fraction * profiles[right, _COUNT]
    total = left_count * profiles[left, _SLOW] + right_count * profiles[right, _SLOW]
    return (total + prior_count * prior) / (left_count + right_count + prior_count)


@jit_inline
def _update_knots(
    profiles: Array, knots: tuple[int, int, float], value: float, weight: float, memory: float
) -> None:
    left, right, fraction = knots
    for row, share in ((left, weight * (1 - fraction)), (right, weight * fraction)):
        if share > 1e-9:
            count = min(profiles[row, _COUNT] + share, memory)
            profiles[row, _COUNT] = count
            profiles[row, _SLOW] += share / count * (value - profiles[row, _SLOW])


@jit_inline
def read_profiles(model: Record, profiles: Array, time: float) -> None:
    """Set `phases`, `profile_values` and `scale_factors` for `time`.

    The first value is the smooth profile. The others are corrections, 0 in an unvisited slot.
    """
    total = 0.0
    for index in range(model.period_count):
        phase = model.phases[index] = _compute_phase(model, index, time)
        if index == 0:
            knots = _find_knots(0, _SMOOTH_KNOT_COUNT, phase)
            level = model.baselines[-2] - model.value_origin
            total = model.profile_values[0] = _interpolate_knots(profiles, knots, level, 1e-6)
        row = _find_slot(index, phase)
        is_visited = profiles[row, _COUNT] != 0
        slow = float(profiles[row, _SLOW])
        model.profile_values[1 + 2 * index] = slow - total if is_visited and not index else slow
        model.profile_values[2 + 2 * index] = profiles[row, _FAST] - slow
        knots = _find_knots(_get_scale_start(index), _SCALE_KNOT_COUNT, phase)
        factor = _interpolate_knots(profiles, knots, 1.0, _SCALE_PRIOR_COUNT)
        model.scale_factors[index] = max(factor, _MIN_SCALE_FACTOR)


@jit_inline
def update_level_profiles(model: Record, profiles: Array, x: float, interval: float) -> None:
    """Learn `x` at the phases that `read_profiles` set. `interval` is the time that it covers."""
    target = clip_magnitude(x - model.value_origin, _MAX_MAGNITUDE)
    total = model.profile_values[0]
    for index in range(model.period_count):
        phase = model.phases[index]
        cycles = interval / model.periods[index]
        row = _find_slot(index, phase)
        weight = min(max(cycles * _get_slot_count(index), 1e-5), 1.0)
        # A negative count marks a slot whose last value was clipped. A repeat is not an incident.
        count = abs(profiles[row, _COUNT])
        is_repeat = profiles[row, _COUNT] < 0 and weight > 0.9
        total += model.profile_values[1 + 2 * index]
        error = target - total
        limit = _MAX_DEVIATIONS * model.deviations[index] * max(model.scale_factor, 1.0)
        is_clipped = abs(error) > limit > 0 and count >= 2 and not is_repeat
        error = clip_magnitude(error, limit) if is_clipped else error
        model.deviations[index] += _DEVIATION_RATE * (abs(error) - model.deviations[index])
        value = total + error
        if index == 0:
            knots = _find_knots(0, _SMOOTH_KNOT_COUNT, phase)
            knot_weight = min(max(cycles * _SMOOTH_KNOT_COUNT, 1e-5), 1.0)
            _update_knots(profiles, knots, value, knot_weight, _SMOOTH_MEMORY)
        else:
            value = profiles[row, _SLOW] + error
        value = clip_magnitude(value, _MAX_MAGNITUDE)
        count = min(count + weight, _SLOW_MEMORY)
        profiles[row, _SLOW] += weight / count * (value - profiles[row, _SLOW])
        profiles[row, _FAST] += weight / min(count, _FAST_MEMORY) * (value - profiles[row, _FAST])
        profiles[row, _COUNT] = -count if is_clipped else count


@jit_inline
def update_scale_profiles(model: Record, profiles: Array, ratio: float, interval: float) -> None:
    """Learn the `ratio` of an absolute error to its running mean, and gate each scale factor."""
    for index in range(model.period_count):
        factor = model.scale_factors[index]
        ratio = min(ratio, 5 * max(factor, 1.0))
        # The gain in the log score of a Laplace distribution.
        gain = clip_magnitude(ratio - ratio / factor - math.log(factor), 4.0)
        model.scale_gains[index] += _GAIN_RATE * (gain - model.scale_gains[index])
        threshold = 0.0 if model.uses_scale[index] else _MIN_GAIN
        model.uses_scale[index] = model.scale_gains[index] > threshold
        knots = _find_knots(_get_scale_start(index), _SCALE_KNOT_COUNT, model.phases[index])
        # Up to four events of one visit to a knot count as independent.
        weight = min(max(4 * _SCALE_KNOT_COUNT * interval / model.periods[index], 1e-5), 1.0)
        _update_knots(profiles, knots, ratio, weight, _SCALE_MEMORY)
        if model.uses_scale[index]:
            ratio /= factor


@jit_inline
def _sum_slow_profiles(model: Record, profiles: Array, time: float) -> float:
    """Return the level at `time`, or NaN if a slot of the shortest period has too few visits."""
    total = 0.0
    for index in range(model.period_count):
        row = _find_slot(index, _compute_phase(model, index, time))
        if index == 0 and abs(profiles[row, _COUNT]) < 3:
            return math.nan
        total += profiles[row, _SLOW]
    return total


@jit_inline
def detect_clock_change(
    model: Record, profiles: Array, x: float, time: float, interval: float
) -> None:
    """Move the phase if a daily cycle has shifted by an hour, as local time does against UTC."""
    if model.period_count == 0 or model.periods[0] != _DAY or not model.uses_level:
        return
    target = x - model.value_origin
    error = abs(target - _sum_slow_profiles(model, profiles, time))
    deviation = model.deviations[model.period_count - 1]
    for side, shift in enumerate((-_HOUR, _HOUR)):
        shifted_error = abs(target - _sum_slow_profiles(model, profiles, time + shift))
        gain = (error - shifted_error) / deviation
        if math.isfinite(gain):
            step = min(interval / _HOUR, 1.0) * (clip_magnitude(gain, 2.0) - _CLOCK_CHANGE_SLACK)
            model.shift_evidence[side] = max(model.shift_evidence[side] + step, 0.0)
        if model.shift_evidence[side] > _CLOCK_CHANGE_THRESHOLD:
            model.time_origin -= shift
            model.shift_evidence[0] = model.shift_evidence[1] = 0.0
            return
