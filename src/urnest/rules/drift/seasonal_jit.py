"""An online linear prediction from seasonal profiles, recent values and a trend.

Before each event, the mixture's components are shifted by the change in the prediction and
multiplied by the change in the seasonal scale. The mixture thus stays in the units of the data,
with its bounds, counts and ties. While the gates are closed, it is not modified at all.

`model` is the record below, and `state` that of `numbers_jit`. `moments` holds the packed lower
triangle of the second moments of the features, with the target as its last row.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline, jit_reassociate
from urnest.rules.drift.components_jit import CLUSTER_COUNT, compute_min_scale
from urnest.rules.drift.numbers_jit import observe_value
from urnest.rules.drift.profiles_jit import (
    MAX_PERIOD_COUNT,
    clip_magnitude,
    detect_clock_change,
    read_profiles,
    update_level_profiles,
    update_scale_profiles,
)
from urnest.rules.drift.record import Record, create_dtype

_BASELINE_RATES = (1.0, 0.6, 0.3, 0.12, 0.04, 0.004)
"""The rates of the moving averages that the prediction must beat. Features are relative to the
second slowest, so that a shift of the whole stream leaves them unchanged."""
_BASELINE_COUNT = len(_BASELINE_RATES)
_HISTORY_FEATURE_COUNT = 6
_MAX_PROFILE_COUNT = 1 + 2 * MAX_PERIOD_COUNT
_MAX_FEATURE_COUNT = _HISTORY_FEATURE_COUNT + 2 * _MAX_PROFILE_COUNT
_REGRESSION_MEMORY = 3000.0
"""The number of events that `moments` effectively covers."""
_SOLVE_INTERVAL = 16
_RIDGE = 3.0
"""The penalty on each coefficient, in squared standardized errors."""
_TREND_RATE = 0.02
_ERROR_RATE = 0.01
_MAX_ERRORS = 5.0
"""A value further from the prediction than this many mean absolute errors is clipped."""
_MAX_OUTLIER_RUN = 3
"""A longer run of outliers is a shift of the level, and is not clipped."""
_LOSS_RATE = 0.002
_MAX_LOSS_RATIO = 50.0
"""One event's loss is clipped at this multiple of the mean."""
_ENABLE_RATIO = 0.93
_DISABLE_RATIO = 0.98
"""The level gate opens and closes at these ratios of the loss to the best moving average's."""
_WARMUP_COUNT = 50
"""The gates stay closed for this many events."""

FIELDS = (
    ("event_count", int),
    ("time_origin", float),
    ("value_origin", float),
    ("last_time", float),
    ("last_interval", float),
    ("typical_interval", float),
    ("baselines", float, _BASELINE_COUNT),
    ("baseline_losses", float, _BASELINE_COUNT),
    ("loss", float),
    ("mean_error", float),  # absolute, and not divided by the scale factors
    ("outlier_run_length", int),
    ("earlier_values", float, 2),  # those before `baselines[0]`
    ("trend", float),
    ("profile_means", float, _MAX_PROFILE_COUNT),
    ("previous_profile_values", float, _MAX_PROFILE_COUNT),
    ("coefficients", float, _MAX_FEATURE_COUNT),
    ("deviations", float, MAX_PERIOD_COUNT),  # the profiles' mean absolute errors
    ("scale_gains", float, MAX_PERIOD_COUNT),
    ("shift_evidence", float, 2),
    ("uses_scale", int, MAX_PERIOD_COUNT),
    ("uses_level", bool),
    # What the mixture was last aligned with.
    ("is_level_applied", bool),
    ("prediction", float),
    ("scale_factor", float),
)
_UNSAVED_FIELDS = (
    ("period_count", int),
    ("feature_count", int),
    ("periods", float, MAX_PERIOD_COUNT),
    # Work arrays, which `align_mixture` fills for `_learn_value`.
    ("phases", float, MAX_PERIOD_COUNT),
    ("scale_factors", float, MAX_PERIOD_COUNT),
    ("profile_values", float, _MAX_PROFILE_COUNT),
    ("features", float, _MAX_FEATURE_COUNT + 1),
)
DTYPE = create_dtype(FIELDS + _UNSAVED_FIELDS)


def count_features(period_count: int) -> int:
    """Return the number of features: each profile gives its current and its previous value."""
    return _HISTORY_FEATURE_COUNT + (2 + 4 * period_count if period_count else 0)


@jit_inline
def _count_profiles(model: Record) -> int:
    return (model.feature_count - _HISTORY_FEATURE_COUNT) // 2


@jit_inline
def _predict_value(model: Record) -> float:
    features = model.features
    level = model.baselines[-2]
    features[0] = model.baselines[0] - level
    features[1] = model.earlier_values[0] - level
    features[2] = model.earlier_values[1] - level
    features[3] = model.baselines[2] - level
    features[4] = model.baselines[-1] - level
    features[5] = model.trend
    for j in range(_count_profiles(model)):
        index = _HISTORY_FEATURE_COUNT + 2 * j
        features[index] = model.profile_values[j] - model.profile_means[j]
        features[index + 1] = model.previous_profile_values[j] - model.profile_means[j]
    change = 0.0
    for j in range(model.feature_count):
        change += model.coefficients[j] * features[j]
    return level + change if abs(change) < 1e300 else level


@jit
def align_mixture(model: Record, profiles: Array, state: Record, time: float) -> None:
    """Move the mixture's components to the level and the scale that are predicted at `time`."""
    if model.event_count == 0:
        return
    read_profiles(model, profiles, time)
    prediction = min(max(_predict_value(model), state.low), state.high)
    factor = 1.0
    for index in range(model.period_count):
        factor *= model.scale_factors[index] if model.uses_scale[index] else 1.0
    ratio = factor / model.scale_factor
    min_scale = compute_min_scale(state, prediction)
    cell_offset = 0.5 if state.is_count else 0.0
    if model.uses_level != model.is_level_applied:
        # The components describe the errors of another prediction, so they restart.
        scale = model.mean_error * factor if model.uses_level else model.baseline_losses.min()
        expert_count = state.component_count - CLUSTER_COUNT
        for k in range(expert_count if expert_count else CLUSTER_COUNT):
            state.levels[k] = min(prediction + cell_offset, state.high)
            state.scales[k] = state.predictive_scales[k] = max(scale, min_scale)
            state.level_counts[k] = min(state.level_counts[k], 20.0)
            state.scale_counts[k] = min(state.scale_counts[k], 20.0)
        state.former_scale = 0.0
    elif model.uses_level or ratio != 1:
        source = model.prediction + cell_offset
        target = prediction + cell_offset
        for k in range(state.component_count):
            if model.uses_level:
                level = target + ratio * (state.levels[k] - source)
                level = min(max(level, state.low), state.high)
                state.levels[k] = clip_magnitude(level, 1e300)
            state.scales[k] = min(max(ratio * state.scales[k], min_scale), 1e300)
            scale = ratio * state.predictive_scales[k]
            state.predictive_scales[k] = min(max(scale, min_scale), 1e300)
        if model.uses_level:
            former_level = target + ratio * (state.former_level - source)
            state.former_level = clip_magnitude(former_level, 1e300)
        state.former_scale *= ratio
    model.is_level_applied = model.uses_level
    model.prediction = prediction
    model.scale_factor = factor


@jit_reassociate
def _solve_regression(model: Record, moments: Array) -> None:
    """Set the ridge coefficients by a Cholesky factorization."""
    count = model.feature_count
    lower = np.empty(len(moments))
    inverse_diagonal = np.empty(count)
    for i in range(count + 1):
        row = np.uint64(i * (i + 1) // 2)  # unsigned indices need no check for wraparound
        for j in range(min(i + 1, count)):
            column = np.uint64(j * (j + 1) // 2)
            total = moments[row + np.uint64(j)]
            penalty = _RIDGE + 1e-9 * total
            for k in range(np.uint64(j)):
                total -= lower[row + k] * lower[column + k]
            if i == j:
                inverse_diagonal[j] = 1 / math.sqrt(max(total, 0.0) + penalty)
            else:
                lower[row + np.uint64(j)] = total * inverse_diagonal[j]
    for i in range(count - 1, -1, -1):
        total = lower[count * (count + 1) // 2 + i]
        for j in range(i + 1, count):
            total -= lower[j * (j + 1) // 2 + i] * model.coefficients[j]
        model.coefficients[i] = total * inverse_diagonal[i]


@jit_inline
def _update_regression(model: Record, moments: Array, x: float, scale: float) -> None:
    """Add one event with a Huber weight, which also bounds its leverage."""
    count = model.feature_count
    features = model.features
    features[count] = x - model.baselines[-2]
    norm = math.sqrt(scale) * math.sqrt(max(scale, abs(x - model.prediction)))
    # In a run of outliers, the recent values predict well, but only for as long as it lasts.
    if model.uses_level and model.outlier_run_length > 1:
        norm *= min(model.outlier_run_length, _MAX_ERRORS)
    for i in range(count + 1):
        norm = max(norm, 0.01 * abs(features[i]))
    inverse_norm = 1 / max(norm, 1e-300)
    start = np.uint64(0)
    for i in range(count + 1):
        feature = features[i] = features[i] * inverse_norm
        for j in range(np.uint64(i + 1)):
            moments[start + j] += feature * features[j]
        start += np.uint64(i + 1)
    if model.event_count % _SOLVE_INTERVAL == 0:
        for j in range(len(moments)):
            moments[j] *= 1 - _SOLVE_INTERVAL / _REGRESSION_MEMORY
        _solve_regression(model, moments)


@jit_inline
def _update_level_gate(model: Record, x: float) -> None:
    reference = max(model.loss, model.baseline_losses[0])
    limit = _MAX_LOSS_RATIO * reference if reference > 0 else math.inf
    rate = max(_LOSS_RATE, 2 / (model.event_count + 1))
    model.loss += rate * (min(abs(x - model.prediction), limit) - model.loss)
    best_loss = math.inf
    for k in range(_BASELINE_COUNT):
        loss = min(abs(x - model.baselines[k]), limit)
        model.baseline_losses[k] += rate * (loss - model.baseline_losses[k])
        best_loss = min(best_loss, model.baseline_losses[k])
    # A mean of few losses needs a wider margin.
    ratio = _DISABLE_RATIO if model.uses_level else _ENABLE_RATIO - 10 / model.event_count
    model.uses_level = model.event_count > _WARMUP_COUNT and model.loss < ratio * best_loss


@jit_inline
def _update_history(model: Record, x: float) -> None:
    model.earlier_values[1] = model.earlier_values[0]
    model.earlier_values[0] = model.baselines[0]
    model.trend += _TREND_RATE * (x - model.baselines[-2] - model.trend)
    min_rate = 1 / (model.event_count + 1)
    for k in range(_BASELINE_COUNT):
        model.baselines[k] += max(_BASELINE_RATES[k], min_rate) * (x - model.baselines[k])
    rate = max(_BASELINE_RATES[-2], min_rate)
    for j in range(_count_profiles(model)):
        model.profile_means[j] += rate * (model.profile_values[j] - model.profile_means[j])
        model.previous_profile_values[j] = model.profile_values[j]


@jit_inline
def _update_interval(model: Record, time: float) -> None:
    """Track the interval of regular times exactly, despite gaps, and otherwise a clipped mean."""
    interval = max(time - model.last_time, 0.0)
    typical = model.typical_interval
    if typical == 0 or interval == model.last_interval > 0:
        model.typical_interval = interval
    elif typical != model.last_interval and typical != interval:
        model.typical_interval += 0.05 * (min(interval, 5 * typical) - typical)
    model.last_interval = interval
    model.last_time = time


@jit
def _learn_value(
    model: Record, profiles: Array, moments: Array, x: float, time: float, min_error: float
) -> None:
    """Learn `x` after `align_mixture`. `min_error` is the error that rounding alone causes."""
    if model.event_count == 0:
        model.time_origin = model.last_time = time
        model.value_origin = model.prediction = x
        model.baselines[:] = x
        model.earlier_values[:] = x
        model.event_count = 1
        return
    _update_interval(model, time)
    interval = model.typical_interval
    error = x - model.prediction
    scale = max(model.mean_error * model.scale_factor, min_error)
    is_warm = model.event_count > _WARMUP_COUNT
    is_outlier = is_warm and abs(error) > _MAX_ERRORS * scale
    model.outlier_run_length = model.outlier_run_length + 1 if is_outlier else 0
    is_clipped = 0 < model.outlier_run_length <= _MAX_OUTLIER_RUN
    error = clip_magnitude(error, _MAX_ERRORS * scale) if is_clipped else error

    _update_regression(model, moments, x, scale)
    _update_level_gate(model, x)
    update_level_profiles(model, profiles, x, interval)
    detect_clock_change(model, profiles, x, time, interval)
    magnitude = max(abs(error), min_error)
    if is_warm:
        update_scale_profiles(model, profiles, magnitude / max(model.mean_error, 1e-300), interval)
        magnitude = min(magnitude, 4 * _MAX_ERRORS * scale) if scale > min_error else magnitude
    # Dividing by the factor keeps the mean from following the cycle of the scale.
    magnitude = min(magnitude / model.scale_factor, 1e300)
    model.mean_error += max(_ERROR_RATE, 1 / model.event_count) * (magnitude - model.mean_error)
    _update_history(model, model.prediction + error)
    model.event_count += 1


@jit_inline
def learn_aligned_value(
    model: Record, profiles: Array, moments: Array, state: Record, x: float, time: float
) -> None:
    """Learn `x`, which the mixture has observed after `align_mixture`."""
    _learn_value(model, profiles, moments, x, time, 1.25 * compute_min_scale(state, x))


@jit
def observe_array(
    models: Array,
    profiles: Array,
    moments: Array,
    times: Array,
    records: Array,
    values: Array,
    elapsed: Array,
    levels: Array,
    log_scores: Array,
    forecasts: Array,
) -> None:
    """As `numbers_jit.observe_array`, with each forecast made for that event's time."""
    model = models[0]
    state = records[0]
    for i in range(len(values)):
        align_mixture(model, profiles, state, times[i])
        log_scores[i] = observe_value(state, values[i], elapsed[i], levels, forecasts[i])
        learn_aligned_value(model, profiles, moments, state, values[i], times[i])


@jit
def align_records(models: Array, profiles: Array, records: Array, time: float) -> None:
    align_mixture(models[0], profiles, records[0], time)
