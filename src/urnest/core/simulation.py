"""Future paths of a state, and the posterior of their empirical distribution."""

import math
from functools import partial

import numpy as np

from urnest.core.state import State
from urnest.data.validation import check_allocation_size, validate_integer
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.regenerated import RegeneratedMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey

MAX_HORIZON_BLOCK_SIZE = 5_000_000
"""Simulated numbers that a horizon posterior holds at once: about 300 MB with their sort order."""


def sample_paths(state: State, step_count: int, path_count: int, random_key: RandomKey) -> Array:
    """Validate the size of a simulation, and run it."""
    step_count = validate_integer(step_count, "steps")
    path_count = validate_integer(path_count, "paths")
    size = step_count * path_count * math.prod(state.space.shape)
    check_allocation_size(size, f"{path_count:,} paths of {step_count:,} steps")
    return state.sample_paths(step_count, path_count, random_key.derive("paths"))


def sample_horizon(
    state: State, horizon: int, draw_count: int, random_key: RandomKey
) -> RandomMeasures:
    """Draw the empirical distribution of the next `horizon` observations, in bounded memory."""
    path_size = horizon * math.prod(state.space.shape)
    request = f"horizon={horizon:,} with draws={draw_count:,}"
    check_allocation_size(path_size * draw_count, request)
    if path_size > MAX_HORIZON_BLOCK_SIZE:
        raise InputError(
            f"horizon={horizon:,} needs {path_size:,} numbers for one draw, and the limit is "
            f"{MAX_HORIZON_BLOCK_SIZE:,}; use a smaller horizon"
        )
    block_draw_count = MAX_HORIZON_BLOCK_SIZE // path_size
    if draw_count <= block_draw_count:
        return _sample_block(state, horizon, draw_count, random_key)
    if state.simulates_in_python:
        raise InputError(
            f"{request} needs {path_size * draw_count:,} numbers, and the limit for a rule that "
            f"steps in Python is {MAX_HORIZON_BLOCK_SIZE:,}; reduce draws or horizon"
        )
    sample_block = partial(_sample_block, state.copy(), horizon)
    return RegeneratedMeasures(sample_block, draw_count, block_draw_count, random_key)


def _sample_block(
    state: State, horizon: int, draw_count: int, random_key: RandomKey
) -> RandomMeasures:
    paths = sample_paths(state, horizon, draw_count, random_key)
    return AtomicMeasures(paths, np.broadcast_to(1 / horizon, (draw_count, horizon)))
