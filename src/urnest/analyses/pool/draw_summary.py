"""Intervals and probabilities from draws that arrive in batches."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from urnest.numerics.jit import Array

_BLOCK_WIDTH = 256
"""The number of columns of draws that are sorted together."""


@dataclass(frozen=True, eq=False)
class DrawSummary:
    bounds: Array
    """The central intervals, of shape (2, groups)."""
    best_probabilities: Array
    above_probabilities: Array


def count_tail_draws(draw_count: int, tail: float) -> int:
    """Return k, such that a new draw is below the k-th smallest with probability about `tail`."""
    return max(int(tail * (draw_count + 1) + 1e-9), 1)


def select_extremes(draws: Array, count: int) -> Array:
    """Return the `count` smallest and `count` largest draws of each column, in ascending order."""
    rows = np.union1d(np.arange(len(draws))[:count], np.arange(len(draws))[-count:])
    extremes = np.empty((draws.shape[1], len(rows)), draws.dtype)
    for start in range(0, draws.shape[1], _BLOCK_WIDTH):
        block = draws[:, start : start + _BLOCK_WIDTH].T.copy()
        block.sort()
        extremes[start : start + _BLOCK_WIDTH] = block[:, rows]
    return extremes.T


def compute_central_bounds(draws: Array, tail_count: int) -> Array:
    """Return the `tail_count`-th smallest and largest draw of each column."""
    return select_extremes(draws, tail_count)[[tail_count - 1, -tail_count]]


def summarize_batches(
    batches: Iterable[Array], group_count: int, tail_count: int, sign: int, threshold: float
) -> DrawSummary:
    """Summarize batches of shape (draws, groups), and retain only the tails of earlier ones."""
    extremes = np.empty((0, group_count))
    best_counts = np.zeros(group_count)
    above_counts = np.zeros(group_count)
    draw_count = 0
    for batch in batches:
        extremes = select_extremes(np.hstack([extremes.T, batch.T]).T, tail_count)
        is_best = batch == (batch.max(axis=1) if sign > 0 else batch.min(axis=1))[:, None]
        best_counts += (is_best / is_best.sum(axis=1, keepdims=True)).sum(axis=0)
        above_counts += (batch > threshold).sum(axis=0)
        draw_count += len(batch)
    bounds = extremes[[tail_count - 1, -tail_count]]
    return DrawSummary(bounds, best_counts / draw_count, above_counts / draw_count)
