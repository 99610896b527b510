"""Future paths of a drifting stream of numbers, along which the rule continues to learn."""

import math

from urnest.numerics.jit import Array, jit
from urnest.rules.drift.numbers_jit import observe_value
from urnest.rules.drift.seasonal_jit import align_mixture, learn_aligned_value
from urnest.rules.drift.student_mixture_jit import compute_excluded_masses, compute_quantile


@jit
def simulate_paths(
    initial_models: Array,
    initial_profiles: Array,
    initial_moments: Array,
    initial_records: Array,
    times: Array,
    elapsed: Array,
    bounds: tuple[float, float],
    paths: Array,
    start: int,
    stop: int,
) -> None:
    """Replace the uniforms in rows `start` to `stop` of `paths` by observations at `times`.

    A seasonal model that has seen no event is not used.
    """
    is_seasonal = initial_models[0].event_count > 0
    for path in range(start, stop):
        models = initial_models.copy()
        profiles = initial_profiles.copy()
        moments = initial_moments.copy()
        records = initial_records.copy()
        model = models[0]
        state = records[0]
        empty = state.densities[:0]
        for step in range(len(times)):
            align_mixture(model, profiles, state, times[step])
            level = paths[path, step]
            x = compute_quantile(state, compute_excluded_masses(state), level, 1 - level)
            x = min(max(x, bounds[0], state.low), bounds[1])
            x = paths[path, step] = float(math.floor(x)) if state.is_count and x < 2.0**53 else x
            observe_value(state, x, elapsed[step], empty, empty)
            if is_seasonal:
                learn_aligned_value(model, profiles, moments, state, x, times[step])
