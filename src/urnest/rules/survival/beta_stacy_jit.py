"""The compiled sequential update of the beta-Stacy urn."""

import math

import numpy as np

from urnest.numerics.jit import Array, jit

TIME, EVENTS, CENSORED, ENTRIES, BASE_WEIGHT = range(5)
"""The columns of the urn's table. `BASE_WEIGHT` is the concentration times the base's survival."""
_MAX_PRODUCT = 1e10
"""A product of ratios is moved to its logarithm outside this factor of 1, so it cannot overflow."""


@jit
def _insert_time(table: Array, row_count: int, time: float, base_weight: float) -> tuple[int, int]:
    """Return the row of `time`, inserted without counts if it is new, and the new row count."""
    index = np.searchsorted(table[:row_count, TIME], time)
    if index < row_count and table[index, TIME] == time:
        return int(index), row_count
    width = table.shape[1]
    moved = table[index : row_count + 1].reshape(-1)
    for position in range(len(moved) - 1, width - 1, -1):
        moved[position] = moved[position - width]
    table[index] = 0.0
    table[index, TIME] = time
    table[index, BASE_WEIGHT] = base_weight
    return int(index), row_count + 1


@jit
def _score_survival(
    table: Array, row_count: int, first: int, last: int, start_weight: float
) -> tuple[float, float]:
    """Return the log probability of one unit of weight at row `last`, and its number at risk.

    The probability is given survival to just after row `first` − 1, whose base weight is
    `start_weight`.
    """
    at_risk = 0.0
    for row in range(last, row_count):
        at_risk += table[row, EVENTS] + table[row, CENSORED] - table[row, ENTRIES]
    last_at_risk = at_risk
    log_scale = 0.0
    product = 1.0
    for row in range(last - 1, first - 1, -1):
        net_exits = table[row, CENSORED] - table[row, ENTRIES]
        if net_exits:
            base_weight = table[row, BASE_WEIGHT]
            product *= (at_risk + net_exits + base_weight) / (at_risk + base_weight)
            if not 1 / _MAX_PRODUCT < product < _MAX_PRODUCT:
                log_scale += math.log(product)
                product = 1.0
        at_risk += net_exits + table[row, EVENTS]
    return log_scale + math.log(product) - math.log(at_risk + start_weight), last_at_risk


@jit
def update_beta_stacy(table: Array, row_count: int, units: Array, scores: Array) -> int:
    """Score and add each of `units`, and return the new number of rows of `table`.

    `table` has two spare rows for each unit. The columns of `units` are the end, whether it is an
    event, the entry, the base weights beyond the end, beyond the entry and on the end, and the log
    of the concentration times the base's density at the end.
    """
    for unit in range(len(units)):
        end, is_event, entry, end_weight, entry_weight, atom_weight, log_density = units[unit]
        first = 0
        if entry > 0:
            entry_row, row_count = _insert_time(table, row_count, entry, entry_weight)
            first = entry_row + 1
        last, row_count = _insert_time(table, row_count, end, end_weight)
        log_scale, at_risk = _score_survival(table, row_count, first, last, entry_weight)
        event_weight = table[last, EVENTS] + atom_weight
        if first > last:  # the unit ends at its entry, so it is never at risk
            scores[unit] = 0.0
        elif is_event:
            scores[unit] = log_scale + (math.log(event_weight) if event_weight else log_density)
        else:
            scores[unit] = log_scale + math.log(at_risk - table[last, EVENTS] + end_weight)
        table[last, EVENTS if is_event else CENSORED] += 1
        if entry > 0:
            table[first - 1, ENTRIES] += 1
    return row_count
