"""The orders of the data over which a copula rule averages, and the tuning of its correlations."""

import math
from collections.abc import Callable

import numpy as np

from urnest.data.validation import check_allocation_size
from urnest.numerics.jit import Array

# The correlation before any data, and the starting point of the search.
DEFAULT_RHO = 0.8
_MAX_DEFAULT_ORDERS = 10
# The search moves in −log(1 − ρ), on which the evidence is close to quadratic.
_STEP_SIZES = (0.8, 0.4, 0.2)
# A smaller gain in log evidence is a tie, as when there is only one observation.
_MIN_IMPROVEMENT = 1e-6
# The default range of −log(1 − ρ): ρ from 0.02 to 0.9975.
_DEFAULT_BOUNDS = (0.02, 6.0)


def create_orders(rows: Array, order_count: int | None, row_budget: int = 5000) -> list[Array]:
    """Return permutations of the row indices. `order_count=1` keeps the given order.

    They shuffle the sorted rows, so the order of `rows` has no effect on the fit. By default there
    are enough of them to total `row_budget` rows, and at most ten.
    """
    if order_count == 1:
        return [np.arange(len(rows))]
    if order_count is None:
        order_count = min(_MAX_DEFAULT_ORDERS, math.ceil(row_budget / len(rows)))
    check_allocation_size(order_count * len(rows), f"{order_count:,} orders of the data")
    ascending = np.argsort(rows) if rows.ndim == 1 else np.lexsort(rows.T)
    generator = np.random.default_rng(0)
    return [generator.permutation(ascending) for _ in range(order_count)]


def tune_correlations(
    compute_evidence: Callable[[Array], float],
    rhos: Array,
    groups: list[Array],
    bounds: tuple[float, float] = _DEFAULT_BOUNDS,
    *,
    interpolate: bool = False,
) -> Array:
    """Maximize the log evidence from `rhos` by compass search, with −log(1 − ρ) within `bounds`.

    Each of `groups` holds the indices of correlations that move together. `interpolate`, for a
    single correlation, refines the result by parabolic interpolation.
    """
    evidences: dict[bytes, float] = {}

    def evaluate(position: Array) -> float:
        key = position.round(9).tobytes()
        if key not in evidences:
            evidences[key] = compute_evidence(-np.expm1(-position))
        return evidences[key]

    position = -np.log1p(-rhos)
    for step_size in _STEP_SIZES:
        for group in groups:
            for step in (step_size, -step_size):
                while True:
                    candidate = position.copy()
                    candidate[group] = (candidate[group] + step).clip(*bounds)
                    if not evaluate(candidate) > evaluate(position) + _MIN_IMPROVEMENT:
                        break
                    position = candidate
    step = _STEP_SIZES[-1]
    if interpolate and bounds[0] + step <= position[0] <= bounds[1] - step:
        # The search has evaluated both neighbours, so the vertex of their parabola costs nothing.
        left, middle, right = (evaluate(position + offset) for offset in (-step, 0, step))
        curvature = 2 * middle - left - right
        if curvature > 2 * _MIN_IMPROVEMENT:
            position = position + step * (right - left) / (2 * curvature)
    return -np.expm1(-position)
