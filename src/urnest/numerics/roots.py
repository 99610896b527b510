"""Vectorised bisection on a monotone predicate: false below a threshold, true from there on."""

from collections.abc import Callable

import numpy as np

from urnest.numerics.jit import Array

type Predicate = Callable[[Array], Array]
type Shape = tuple[int, ...]

_SIGN_BIT = np.int64(-(2**63))
_INFINITY_RANK = np.float64(np.inf).view(np.int64)


def _compute_float_midpoint(low: Array, high: Array) -> Array:
    return low / 2 + high / 2


def _compute_integer_midpoint(low: Array, high: Array) -> Array:
    """floor((low + high) / 2) without overflow."""
    return (low >> 1) + (high >> 1) + (low & high & 1)


def _convert_ranks_to_floats(ranks: Array) -> Array:
    """The floats at these signed indices in the ordered sequence of all float64 values."""
    return np.where(ranks < 0, _SIGN_BIT - ranks, ranks).view(np.float64)


def bisect_bracket(
    predicate: Predicate,
    low: Array,
    high: Array,
    step_count: int,
    compute_midpoint: Callable[[Array, Array], Array] = _compute_float_midpoint,
) -> tuple[Array, Array]:
    """Halve each bracket (`low`, `high`] around its threshold `step_count` times."""
    for _ in range(step_count):
        midpoint = compute_midpoint(low, high)
        is_satisfied = predicate(midpoint)
        low = np.where(is_satisfied, low, midpoint)
        high = np.where(is_satisfied, midpoint, high)
    return low, high


def find_first_index(predicate: Predicate, stop: int, shape: Shape = ()) -> Array:
    """The minimum index in `range(stop)` that satisfies `predicate`, or `stop` if none does.

    `predicate` receives an int64 array of `shape`, with every element in `range(stop)`.
    """
    _, indices = bisect_bracket(
        predicate,
        np.full(shape, -1, np.int64),
        np.full(shape, stop, np.int64),
        int(stop).bit_length(),
        lambda low, high: np.maximum((low + high) >> 1, 0),
    )
    return indices


def find_first_float(predicate: Predicate, shape: Shape = ()) -> Array:
    """The minimum float64 that satisfies `predicate`, exact to the last bit; inf if none does."""
    high = np.full(shape, _INFINITY_RANK)
    _, ranks = bisect_bracket(
        lambda ranks: predicate(_convert_ranks_to_floats(ranks)),
        -high,
        high,
        64,
        _compute_integer_midpoint,
    )
    return _convert_ranks_to_floats(ranks)
