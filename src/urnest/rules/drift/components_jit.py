"""Online updates of the Student components of a drifting stream of numbers.

With a fixed half-life the components are clusters, each weighted by its discounted count. With an
automatic one, experts come first: each tracks the level and the scale with a pair of half-lives,
and is weighted by how well it has predicted. The clusters then hold only recurring remote values.

`state` is the record of `numbers_jit`.
"""

import math

import numpy as np

from urnest.numerics.jit import jit, jit_inline
from urnest.numerics.random import sum_values
from urnest.numerics.special import exp, log
from urnest.rules.drift.record import Record
from urnest.rules.drift.student_mixture_jit import compute_student_base, compute_student_density

CLUSTER_COUNT = 8
"""The clusters are the last components."""
_MAX_LOG_DECAY = 14.0
"""The limit on one step's discount, which keeps every count positive."""
_SWITCH_PROBABILITY = 0.004
"""The weight that each step redistributes equally among the experts (fixed share)."""
_MIN_RELATIVE_SCORE = -2.5
"""An expert whose recent log score is further below the mixture's restarts from the best one."""
_MAX_CLUSTER_DISTANCE = 7
"""A value that is more scales than this from every cluster starts a new one."""
_MIN_CLUSTER_COUNT = 1 / 32
"""A cluster with a smaller discounted count is removed."""
_MIN_REMOTE_DISTANCE = 10
"""A value is remote if it is this many scales from the experts that hold half the weight."""
_MAX_REMOTE_RUN = 3
"""A longer run of remote values is a shift of the whole stream, which the experts must follow."""
_MAX_RETURN_DISTANCE = 5
"""A value within this many scales of the level before a burst ends that burst."""
_SHIFT_LENGTH = 50
"""Until it ends, remote values at most this many observations apart belong to one burst."""


@jit_inline
def compute_min_scale(state: Record, x: float) -> float:
    """Return the smallest scale that rounding and floating-point precision allow near `x`."""
    is_rounded = state.has_ties and state.resolution < math.inf
    return max(0.2 * state.resolution if is_rounded else 0.0, 1e-13 * abs(x), 1e-300)


@jit_inline
def _update_component(
    state: Record, k: int, x: float, level_learning_rate: float, scale_learning_rate: float
) -> None:
    """Take one step of robust online EM for component `k`."""
    level = state.levels[k]
    scale = state.scales[k]
    residual = (x - level) / scale
    squared = min(residual * residual, 1e80)
    robustness_weight = min(1.0, 4 / math.sqrt(squared + 1e-300))
    variance_ratio = 1 + scale_learning_rate * (7 * squared / (6 + squared) - 1)
    state.levels[k] = level + level_learning_rate * robustness_weight * (x - level)
    state.scales[k] = scale * math.sqrt(max(variance_ratio, 0.02))


@jit_inline
def _compute_decay_factor(rate: float, elapsed: float) -> float:
    return exp(-min(rate * elapsed, _MAX_LOG_DECAY))


@jit
def discount_counts(state: Record, elapsed: float) -> None:
    """Discount every count for the elapsed time."""
    for k in range(state.component_count):
        state.level_counts[k] *= _compute_decay_factor(state.level_rates[k], elapsed)
        state.scale_counts[k] *= _compute_decay_factor(state.scale_rates[k], elapsed)
    factor = _compute_decay_factor(state.level_rates[0], elapsed)
    state.total_weight *= factor
    state.total_squared_weight = state.total_squared_weight * factor * factor
    slow_factor = _compute_decay_factor(state.level_rates[state.component_count - 1], elapsed)
    state.slow_total_weight *= slow_factor
    state.remote_burst_count *= slow_factor
    state.table_age += state.level_rates[0] * elapsed


@jit
def prepare_mixture(state: Record, x: float) -> None:
    """Set the weights and the predictive scales after the observation `x`."""
    min_scale = compute_min_scale(state, x)
    expert_count = state.component_count - CLUSTER_COUNT
    cluster_total = sum_values(state.level_counts[expert_count : state.component_count])
    cluster_weight = 1.0
    if expert_count:
        # Remote values get weight only after more than two bursts.
        recurrence = min(max(state.remote_burst_count / 2 - 1, 0.0), 1.0)
        cluster_weight = recurrence * min(cluster_total / state.slow_total_weight, 0.5)
        state.remote_weight = cluster_weight
    expert_factor = (1 - cluster_weight) / max(sum_values(state.weights[:expert_count]), 1e-300)
    for k in range(state.component_count):
        state.scales[k] = min(max(state.scales[k], min_scale), 1e300)
        state.predictive_scales[k] = state.scales[k] * (1 + 0.5 / (state.scale_counts[k] + 0.5))
        weight_from_count = cluster_weight * state.level_counts[k] / max(cluster_total, 1e-300)
        state.weights[k] = (
            expert_factor * state.weights[k] if k < expert_count else weight_from_count
        )


@jit
def _fill_densities(state: Record, x: float) -> None:
    for k in range(state.component_count):
        scale = state.predictive_scales[k]
        base = compute_student_base((x - state.levels[k]) / scale)
        state.densities[k] = max(compute_student_density(base) / scale, 1e-305)


@jit
def _update_experts(state: Record, x: float) -> None:
    expert_count = state.component_count - CLUSTER_COUNT
    weights = state.weights[:expert_count]
    relative_scores = state.relative_scores
    mixture_density = 0.0
    for k in range(expert_count):
        mixture_density += weights[k] * state.densities[k] / (1 - state.remote_weight)
    for k in range(expert_count):
        ratio = state.densities[k] / mixture_density
        # Clip the likelihood ratio, so that one outlier cannot dominate the weights.
        state.weights[k] *= min(max(ratio, 0.05), 20.0)
        relative_scores[k] += 0.15 * (max(log(max(ratio, 1e-300)), -8.0) - relative_scores[k])
        state.level_counts[k] += 1
        state.scale_counts[k] += 1
        _update_component(state, k, x, 1 / state.level_counts[k], 1 / (state.scale_counts[k] + 1.5))
    factor = (1 - _SWITCH_PROBABILITY) / sum_values(weights)
    best = np.argmax(weights)
    for k in range(expert_count):
        weights[k] = weights[k] * factor + _SWITCH_PROBABILITY / expert_count
        if relative_scores[k] < _MIN_RELATIVE_SCORE:
            state.levels[k] = state.levels[best]
            state.scales[k] = state.scales[best]
            state.level_counts[k] = min(state.level_counts[k], 2.0)
            state.scale_counts[k] = min(state.scale_counts[k], 4.0)
            relative_scores[k] = 0.0
    # The fastest expert restarts at x after a change that is too large for its learning rate.
    step = state.typical_step
    scale = state.scales[0]
    distance = abs(x - state.levels[0])
    if step < scale / 8 or min(distance, step) > 8 * scale or distance > 8 * max(step, scale):
        state.levels[0] = x
        state.scales[0] = step
        state.scale_counts[0] = 2.0
        relative_scores[0] = 0.0


@jit
def _update_clusters(state: Record, x: float, initial_scale: float) -> None:
    """Share `x` among the clusters, or replace the smallest by a new one with `initial_scale`."""
    counts = state.level_counts
    weighted_densities = state.densities
    first = likeliest = smallest = state.component_count - CLUSTER_COUNT
    total_density = 0.0
    min_distance = min_nearby_scale = math.inf
    for k in range(first, state.component_count):
        weighted_densities[k] *= counts[k]
        total_density += weighted_densities[k]
        likeliest = k if weighted_densities[k] > weighted_densities[likeliest] else likeliest
        smallest = k if counts[k] < counts[smallest] else smallest
        if counts[k] > 0:
            distance = abs(x - state.levels[k]) / state.scales[k]
            min_distance = min(min_distance, distance)
            if distance < 4:
                min_nearby_scale = min(min_nearby_scale, state.scales[k])
    is_narrow_run = (
        initial_scale < min_nearby_scale / 10 < math.inf
        and abs(x - state.previous_value) < 3 * initial_scale
    )
    if min_distance > _MAX_CLUSTER_DISTANCE or is_narrow_run:
        state.levels[smallest] = x
        state.scales[smallest] = initial_scale
        counts[smallest] = state.scale_counts[smallest] = 1.0
        return
    for k in range(first, state.component_count):
        if counts[k] > 0:
            responsibility = weighted_densities[k] / total_density
            counts[k] += responsibility
            state.scale_counts[k] += responsibility
            _update_component(
                state,
                k,
                x,
                responsibility / counts[k],
                responsibility / (state.scale_counts[k] + 4),
            )
            if counts[k] < _MIN_CLUSTER_COUNT and k != likeliest:
                counts[k] = 0.0


@jit
def _return_to_former_regime(state: Record, x: float) -> None:
    """Restart the experts that followed a burst, which `x` ends, so that it hides no later one."""
    scale = state.former_scale
    for k in range(state.component_count - CLUSTER_COUNT):
        if abs(x - state.levels[k]) > _MAX_RETURN_DISTANCE * scale or state.scales[k] > 3 * scale:
            state.levels[k] = state.former_level
            state.scales[k] = state.predictive_scales[k] = scale
            state.level_counts[k] = min(state.level_counts[k], 8.0)
            state.scale_counts[k] = min(state.scale_counts[k], 16.0)
            state.relative_scores[k] = 0.0
    state.typical_step = state.previous_step = scale
    _fill_densities(state, x)


@jit
def _update_experts_or_clusters(state: Record, x: float) -> None:
    """Pass a short run of remote values to the clusters, and the others to the experts."""
    expert_count = state.component_count - CLUSTER_COUNT
    if abs(x - state.former_level) < _MAX_RETURN_DISTANCE * state.former_scale:
        if state.observation_count - state.former_count > _MAX_REMOTE_RUN:
            _return_to_former_regime(state, x)
        state.former_scale = 0.0
    nearby_weight = 0.0
    for k in range(expert_count):
        max_distance = _MIN_REMOTE_DISTANCE * state.predictive_scales[k]
        nearby_weight += state.weights[k] * (abs(x - state.levels[k]) < max_distance)
    is_remote = nearby_weight < 0.5 * (1 - state.remote_weight) and state.observation_count > 5
    state.remote_run_length = state.remote_run_length + 1 if is_remote else 0
    is_clustered = is_remote and state.remote_run_length <= _MAX_REMOTE_RUN
    if is_clustered:
        best = np.argmax(state.weights[:expert_count])
        interval = state.observation_count - state.last_remote_count
        if interval > _SHIFT_LENGTH or not state.former_scale:
            state.remote_burst_count += interval > 5
            state.former_level = state.levels[best]
            state.former_scale = state.scales[best]
            state.former_count = state.observation_count
        state.last_remote_count = state.observation_count
        _update_clusters(state, x, abs(x - state.levels[best]) / 3)
    if not (is_clustered and state.remote_weight > 0.005):
        _update_experts(state, x)


@jit_inline
def update_components(state: Record, x: float) -> None:
    """Learn `x` in the levels, scales, counts and expert weights."""
    _fill_densities(state, x)
    if state.is_automatic:
        _update_experts_or_clusters(state, x)
    else:
        _update_clusters(state, x, state.typical_step)
