"""The compiled loops of `linear_model`. An empty optional array stands for its neutral value."""

from typing import NamedTuple

import numpy as np

from urnest.distributions.measures.aggregates_jit import BLOCK_LENGTH, Accumulators, add_block
from urnest.numerics.jit import Array, jit
from urnest.numerics.linear import sum_by_code

# The columns of the parameters of a (group, stratum) cell.
ESTIMATE, CENTER, SCALE = range(3)


@jit
def is_binary(values: Array) -> bool:
    for start in range(0, len(values), 1024):
        block = values[start : start + 1024]
        other_count = 0
        for i in range(len(block)):
            other_count += (block[i] != 0) & (block[i] != 1)
        if other_count:
            return False
    return True


@jit
def find_cluster_groups(clusters: Array, groups: Array) -> tuple[Array, bool]:
    """Return a group of each cluster code, or -1, and whether any cluster has several."""
    cluster_count = 0
    for i in range(len(clusters)):
        cluster_count = max(cluster_count, clusters[i] + 1)
    cluster_groups = np.full(cluster_count, -1, np.int32)
    is_linked = False
    for i in range(len(clusters)):
        previous = cluster_groups[np.uint64(clusters[i])]
        is_linked |= (previous >= 0) & (previous != groups[i])
        cluster_groups[np.uint64(clusters[i])] = groups[i]
    return cluster_groups, is_linked


class RowColumns(NamedTuple):
    """What determines the u and b of each row."""

    cell_parameters: Array
    cells: Array
    numerators: Array
    denominators: Array
    adjustments: Array
    weights: Array


@jit
def fill_influences(rows: RowColumns, start: int, out: Array) -> None:
    """Fill `out` with u, b, and 1 if the row is above its estimate before adjustment."""
    stop = start + out.shape[1]
    cells = rows.cells[start:stop]
    numerators = rows.numerators[start:stop]
    denominators = rows.denominators[start:stop]
    adjustments = rows.adjustments[start:stop]
    weights = rows.weights[start:stop]
    parameters = rows.cell_parameters
    for i in range(len(cells)):
        cell = np.uint64(cells[i])
        denominator = denominators[i] if len(denominators) else 1.0
        residual = numerators[i] - parameters[cell, ESTIMATE] * denominator
        out[2, i] = residual > 0
        residual -= parameters[cell, CENTER] + (adjustments[i] if len(adjustments) else 0.0)
        out[0, i] = parameters[cell, SCALE] * residual
        out[1, i] = parameters[cell, SCALE] * denominator
    for i in range(len(weights)):
        out[0, i] *= weights[i]
        out[1, i] *= weights[i]


@jit
def add_influences(state: Accumulators, rows: RowColumns, counts: Array, groups: Array) -> Array:
    """Aggregate u and b by group without storing them. Return each count above the estimate."""
    block = np.empty((3, BLOCK_LENGTH))
    upper_counts = np.zeros(len(state.counts))
    for start in range(0, len(groups), BLOCK_LENGTH):
        fill_influences(rows, start, block)
        add_block(state, block[:2], counts, groups, start)
        block_groups = groups[start : start + BLOCK_LENGTH]
        block_counts = counts[start : start + BLOCK_LENGTH]
        for i in range(len(block_counts)):
            block[2, i] *= block_counts[i]
        block_totals = sum_by_code(block_groups, block[2, : len(block_groups)], len(upper_counts))
        for group in range(len(upper_counts)):
            upper_counts[group] += block_totals[group]
    return upper_counts


@jit
def add_numeric_covariate(
    values: Array, origin: float, slope: float, missing_value: float, out: Array
) -> None:
    for i in range(len(values)):
        out[i] += missing_value if np.isnan(values[i]) else slope * (values[i] - origin)
