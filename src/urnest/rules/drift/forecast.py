"""The steps and the random numbers of a forecast's simulation."""

import numpy as np

from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

MAX_TIME_COUNT = 10_000
_MAX_ADDED_STEP_COUNT = 2000
"""The limit on the steps between the requested times. Beyond it they become longer."""
_SAMPLE_BUDGET = 1_000_000
"""The number of steps times the number of paths, within the limits below."""
_MIN_PATH_COUNT = 500
_MAX_PATH_COUNT = 4000


def check_time_count(time_count: int) -> None:
    if not 1 <= time_count <= MAX_TIME_COUNT:
        raise InputError(f"a forecast needs 1 to {MAX_TIME_COUNT:,} times, not {time_count:,}")


def insert_steps(last_time: float, times: Array, interval: float) -> tuple[Array, Array]:
    """Return `times` with a step about every `interval` between them, and their indices in it."""
    edges = np.append(last_time, times)
    gaps = np.diff(edges)
    counts = np.ones(len(times), np.int64)
    if interval > 0:
        interval = max(interval, gaps.sum() / _MAX_ADDED_STEP_COUNT)
        counts = np.maximum(np.round(gaps / interval), 1).astype(np.int64)
    ends = np.cumsum(counts)
    return np.interp(np.arange(1, ends[-1] + 1), np.append(0, ends), edges), ends - 1


def sample_stratified_uniforms(step_count: int, random_key: RandomKey) -> Array:
    """Return a Latin hypercube of shape (paths, steps), which makes the first step near exact."""
    path_count = min(max(_SAMPLE_BUDGET // step_count, _MIN_PATH_COUNT), _MAX_PATH_COUNT)
    midpoints = (np.arange(path_count) + 0.5) / path_count
    uniforms = np.repeat(midpoints[:, None], step_count, axis=1)
    return random_key.create_generator().permuted(uniforms, axis=0, out=uniforms)
