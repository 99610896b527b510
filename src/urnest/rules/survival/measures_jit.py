"""The compiled loop that draws independent Beta conditional survivals."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit
from urnest.numerics.random import derive_key, fill_log_gammas, fill_normals
from urnest.numerics.special import exp, log

_MAX_CELL_HAZARD = 100.0
"""Caps each term of a cumulative hazard, so that later terms are not lost to rounding."""


@jit
def fill_cumulative_hazards(
    key: int, shapes: Array, cubes: Array, order: Array, out: Array, start: int, stop: int
) -> None:
    """Fill rows of `out` with −log survival at the edges of the cells, from 0 to infinity.

    `shapes` has the Beta shapes of ending in some cells, then those of surviving them. The hazard
    of each other cell is (a + b z)³ for a normal z, with a and b in the rows of `cubes`. `order`
    is the index of each cell among all of these.
    """
    exact_count = len(shapes) // 2
    log_gammas = np.empty(len(shapes))
    hazards = np.empty(len(order))
    approximate = hazards[exact_count:]
    for draw in range(start, stop):
        fill_log_gammas(derive_key(key, 2 * draw), shapes, log_gammas)
        survival_log_gammas = log_gammas[exact_count:]
        for cell in range(exact_count):
            log_odds = log_gammas[cell] - survival_log_gammas[cell]
            log_odds = min(max(log_odds, -_MAX_CELL_HAZARD), _MAX_CELL_HAZARD)
            hazards[cell] = log(1 + exp(log_odds))
        fill_normals(derive_key(key, 2 * draw + 1), approximate)
        for cell in range(len(approximate)):
            root = max(cubes[0, cell] + cubes[1, cell] * approximate[cell], 0.0)
            approximate[cell] = root * root * root
        total = 0.0
        out[draw, 0] = total
        for cell in range(len(order)):
            total += hazards[np.uint64(order[cell])]
            out[draw, cell + 1] = total
        out[draw, len(order) + 1] = math.inf


@jit
def fill_survivals(
    hazards: Array, cells: Array, fractions: Array, out: Array, start: int, stop: int
) -> None:
    """Fill `out` with survivals. `fractions` are a cell's mass before and after each point."""
    upper = np.empty(len(cells))
    for draw in range(start, stop):
        row = out[draw]
        for k in range(len(cells)):
            row[k] = hazards[draw, np.uint64(cells[k])]
            upper[k] = hazards[draw, np.uint64(cells[k] + 1)]
        for k in range(len(cells)):
            lower_survival = exp(-row[k]) if row[k] < 700 else 0.0
            upper_survival = exp(-upper[k]) if upper[k] < 700 else 0.0
            row[k] = fractions[1, k] * lower_survival + fractions[0, k] * upper_survival


@jit
def fill_cell_indices(edges: Array, queries: Array, out: Array) -> None:
    """For each row of `edges`, find the first cell whose upper edge reaches each query."""
    for draw in range(len(edges)):
        upper_edges = edges[draw, 1:]
        for column in range(queries.shape[1]):
            out[draw, column] = np.searchsorted(upper_edges, queries[draw % len(queries), column])
