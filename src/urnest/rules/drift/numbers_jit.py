"""The compiled state of a drifting stream of numbers, and the step that scores and learns a value.

`components_jit` updates the mixture, `shape_table_jit` corrects its shape, and
`student_mixture_jit` evaluates the result.
"""

import math
from functools import lru_cache

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline
from urnest.numerics.random import derive_key
from urnest.numerics.special import log
from urnest.rules.drift.components_jit import (
    CLUSTER_COUNT,
    compute_min_scale,
    discount_counts,
    prepare_mixture,
    update_components,
)
from urnest.rules.drift.record import HASH_MASK, Record, create_dtype
from urnest.rules.drift.shape_table_jit import (
    TABLE_FIELDS,
    count_observation,
    fit_table,
    refit_table_if_due,
)
from urnest.rules.drift.student_mixture_jit import (
    ExcludedMasses,
    Forecast,
    compute_excluded_masses,
    compute_forecast,
    compute_quantile,
)

# There is an expert for each pair of these half-lives.
_LEVEL_HALF_LIVES = (0.35, 0.7, 1.5, 3.0, 8.0, 30.0, 200.0, 5000.0)
_SCALE_HALF_LIVES = (6.0, 25.0, 150.0, 3000.0)
_REMOTE_HALF_LIFE = 1000.0
"""The half-life of the clusters that accompany the experts."""
_MAX_COMPONENTS = len(_LEVEL_HALF_LIVES) * len(_SCALE_HALF_LIVES) + CLUSTER_COUNT
_GOLDEN_RATIO_FRACTION = 0.6180339887498949
"""Its multiples modulo 1 form a low-discrepancy sequence."""

COMPONENT_FIELDS = (
    ("levels", float, _MAX_COMPONENTS),
    ("scales", float, _MAX_COMPONENTS),
    ("predictive_scales", float, _MAX_COMPONENTS),  # inflated for the error of the estimate
    ("weights", float, _MAX_COMPONENTS),
    ("level_counts", float, _MAX_COMPONENTS),  # discounted at `level_rates`
    ("scale_counts", float, _MAX_COMPONENTS),  # discounted at `scale_rates`
    ("relative_scores", float, _MAX_COMPONENTS),  # recent log scores, less the mixture's
)
"""Only the first `component_count` entries of each are used."""
STREAM_FIELDS = (
    ("observation_count", int),
    ("data_hash", int),
    ("previous_value", float),
    ("previous_step", float),  # a step is the distance between consecutive values
    ("typical_step", float),
    ("resolution", float),  # the smallest positive step
    ("has_ties", bool),
    ("total_weight", float),  # discounted at the first component's rate
    ("total_squared_weight", float),
    ("slow_total_weight", float),  # discounted at the clusters' rate
    ("remote_weight", float),  # the clusters' total weight, where there are experts
    ("remote_burst_count", float),  # discounted
    ("remote_run_length", int),
    ("last_remote_count", int),  # `observation_count` at the last remote value
    *TABLE_FIELDS,
)
REGIME_FIELDS = (
    ("former_level", float),  # of the best expert, before the latest burst of remote values
    ("former_scale", float),  # 0 once the stream has returned
    ("former_count", int),  # `observation_count` at the start of that burst
    ("is_non_negative", bool),  # whether all values were; if so, quantiles are too
)
"""They are 0 in a saved state that lacks them."""
_UNSAVED_FIELDS = (
    ("is_automatic", bool),
    ("is_count", bool),  # if so, a value k stands for the interval from k to k + 1
    ("low", float),
    ("high", float),
    ("component_count", int),
    ("level_rates", float, _MAX_COMPONENTS),  # a rate is log 2 over a half-life
    ("scale_rates", float, _MAX_COMPONENTS),
    ("densities", float, _MAX_COMPONENTS),  # a work array
)
DTYPE = create_dtype(COMPONENT_FIELDS + STREAM_FIELDS + REGIME_FIELDS + _UNSAVED_FIELDS)


@jit
def _initialize_table(records: Array) -> None:
    fit_table(records[0], 1.0)


@lru_cache(16)
def get_initial_records(half_life: float | None, low: float, high: float, is_count: bool) -> Array:
    """Return the state before any data, for the caller to copy. `half_life` is None for "auto"."""
    half_lives = np.full((2, CLUSTER_COUNT), half_life or _REMOTE_HALF_LIFE)
    if half_life is None:
        expert_half_lives = np.reshape(np.meshgrid(_LEVEL_HALF_LIVES, _SCALE_HALF_LIVES), (2, -1))
        half_lives = np.hstack([expert_half_lives, half_lives])
    count = half_lives.shape[1]
    records = np.zeros(1, DTYPE)
    records["is_automatic"] = half_life is None
    records["is_count"] = records["has_ties"] = is_count
    records["low"] = low
    records["high"] = high
    records["resolution"] = 1 if is_count else math.inf
    records["component_count"] = count
    records["level_rates"][0, :count], records["scale_rates"][0, :count] = math.log(2) / half_lives
    records["scales"] = records["predictive_scales"] = 1.0
    _initialize_table(records)
    return records


@jit_inline
def _interpolate_cell(state: Record, x: float, fraction: float) -> float:
    """Return the point at `fraction` of the values within the bounds that round to `x`."""
    start = x if state.is_count else x - state.resolution / 2
    low = max(start, state.low)
    high = min(start + state.resolution, state.high)
    return low + fraction * (high - low)


@jit_inline
def _learn_first_value(state: Record, x: float) -> None:
    scale = abs(x) if x else 1.0
    for k in range(max(state.component_count - CLUSTER_COUNT, 1)):
        state.levels[k] = x
        state.scales[k] = scale
        state.weights[k] = state.level_counts[k] = 1.0
    state.previous_value = x
    state.typical_step = state.previous_step = scale
    prepare_mixture(state, x)


@jit_inline
def _update_typical_step(state: Record, step: float, index: int) -> None:
    """Update a clipped running mean, which restarts if two consecutive steps are far from it."""
    typical = state.typical_step
    nearer = max(step, state.previous_step) if step < typical else min(step, state.previous_step)
    if index == 1:
        state.typical_step = step
    elif index == 2 or nearer < typical / 300 or nearer > 30 * typical:
        state.typical_step = nearer
    else:
        state.typical_step = typical * (0.85 + 0.15 * min(step / typical, 3.0))
    state.previous_step = step


@jit
def _learn_value(state: Record, x: float, excluded: ExcludedMasses, forecast: Forecast) -> None:
    index = state.observation_count
    state.observation_count += 1
    state.total_weight += 1
    state.total_squared_weight += 1
    state.slow_total_weight += 1
    bits = int(np.float64(x).view(np.int64))
    state.data_hash = derive_key(int(state.data_hash) ^ bits, 0) & HASH_MASK
    state.is_non_negative = (state.is_non_negative or index == 0) and x >= 0
    if index == 0:
        _learn_first_value(state, x)
        return
    step = abs(x - state.previous_value)
    state.has_ties = state.has_ties or step == 0
    if step > 1e-13 * abs(x):
        state.resolution = min(state.resolution, step)
    dithered = x
    if state.has_ties and state.resolution < math.inf:
        # Dither rounded values within their cells, or the table would learn the rounding.
        dithered = _interpolate_cell(state, x, (index * _GOLDEN_RATIO_FRACTION) % 1)
        forecast = compute_forecast(state, excluded, dithered)
    step = max(step, 3 * compute_min_scale(state, x))
    _update_typical_step(state, step, index)
    if index == 1:
        for k in range(state.component_count):
            if x != state.previous_value:
                state.scales[k] = step
            state.predictive_scales[k] = state.scales[k]

    update_components(state, dithered)
    prepare_mixture(state, x)
    state.previous_value = x

    if index > 8 and state.resolution < math.inf:
        count_observation(
            state, index, forecast.bin_index, forecast.cdf, forecast.sf, forecast.table_factor
        )
    refit_table_if_due(state, index, state.is_automatic)


@jit
def observe_value(state: Record, x: float, elapsed: float, levels: Array, out: Array) -> float:
    """Return the log score of `x`. Unless `out` is empty, fill it with cdf, sf and quantiles."""
    log_score = 0.0
    excluded = (0.0, 0.0)
    forecast = Forecast(0, 0.5, 0.5, 0.0, 1.0)
    if state.observation_count > 0:
        excluded = compute_excluded_masses(state)
        forecast = compute_forecast(state, excluded, x)
        _, cdf, sf, log_score, _ = forecast
        if state.is_count:
            end = compute_forecast(state, excluded, x + 1)
            log_score = log(max(end.cdf - cdf if cdf < sf else sf - end.sf, 1e-300))
            cdf = (cdf + end.cdf) / 2
            sf = (sf + end.sf) / 2
        elif (x == state.low or x == state.high) and state.resolution < math.inf:
            # The tail at a bound is 0, so a value on it is evaluated at the middle of its cell.
            _, cdf, sf, _, _ = compute_forecast(state, excluded, _interpolate_cell(state, x, 0.5))
        if len(out):
            out[0] = cdf
            out[1] = sf
            for k in range(len(levels)):
                quantile = compute_quantile(state, excluded, levels[k], 1 - levels[k])
                out[2 + k] = max(quantile, 0.0) if state.is_non_negative else quantile
    discount_counts(state, elapsed)
    _learn_value(state, x, excluded, forecast)
    return log_score


@jit
def observe_scalar(records: Array, x: float) -> float:
    """Learn one untimed value, and return its log score."""
    state = records[0]
    empty = state.densities[:0]
    return observe_value(state, x, 1.0, empty, empty)


@jit
def observe_array(
    records: Array,
    values: Array,
    elapsed: Array,
    levels: Array,
    log_scores: Array,
    forecasts: Array,
) -> None:
    """Learn `values`, and fill `log_scores` and the rows of `forecasts`, which may be empty."""
    state = records[0]
    for i in range(len(values)):
        log_scores[i] = observe_value(state, values[i], elapsed[i], levels, forecasts[i])
