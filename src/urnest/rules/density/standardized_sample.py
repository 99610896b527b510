"""The input of the density estimate: weighted cells of data, in standardized units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from urnest.numerics.jit import Array
from urnest.rules.density.sketch import QuantileSketch, find_group_starts

# Chebyshev's four equally weighted quadrature nodes on [0, 1].
_CELL_NODES = np.array([0.5 - 0.3973, 0.5 - 0.0938, 0.5 + 0.0938, 0.5 + 0.3973])


@dataclass(frozen=True, eq=False)
class StandardizedSample:
    """Ascending cells with weights. A cell is a single point unless the data are rounded."""

    cell_lows: Array
    cell_highs: Array
    weights: Array
    low: float
    """The lower bound of the support, or −inf."""
    high: float
    """The upper bound of the support, or inf."""
    zero: float
    """The position of zero if it is an undeclared lower bound of the data, or else −inf."""
    is_periodic: bool = False

    @cached_property
    def n(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def midpoints(self) -> Array:
        return (self.cell_lows + self.cell_highs) / 2

    @cached_property
    def mean(self) -> float:
        return float(self.weights @ self.midpoints / self.n)

    @cached_property
    def is_rounded(self) -> bool:
        return bool((self.cell_highs > self.cell_lows).any())

    @cached_property
    def median(self) -> float:
        sketch = QuantileSketch(self.midpoints, self.weights, np.ones(len(self.weights), bool))
        return float(sketch.compute_quantiles(0.5)[0])

    @property
    def minimum(self) -> float:
        return float(self.cell_lows[0])

    @property
    def maximum(self) -> float:
        return float(self.cell_highs[-1])

    @property
    def nodes_per_cell(self) -> int:
        return len(_CELL_NODES) if self.is_rounded else 1

    @cached_property
    def quadrature(self) -> tuple[Array, Array]:
        """Nodes and weights that represent the cells, with `nodes_per_cell` for each."""
        if not self.is_rounded:
            return self.cell_lows, self.weights
        widths = self.cell_highs - self.cell_lows
        nodes = self.cell_lows[:, None] + widths[:, None] * _CELL_NODES
        return nodes.ravel(), np.repeat(self.weights / self.nodes_per_cell, self.nodes_per_cell)

    def find_group_starts(self, group_count: int) -> Array:
        """Return the index of the first cell in each of at most about `group_count` groups."""
        if len(self.weights) <= group_count:
            return np.arange(len(self.weights))
        return find_group_starts(self.midpoints, self.weights, group_count)

    @cached_property
    def end_spacings(self) -> tuple[float, float]:
        """The mean distance between the smallest observations, and between the largest."""
        cumulative = np.cumsum(self.weights)
        inset = 0.49 * np.minimum(self.weights, 1)  # under ½, so that the ranks strictly increase
        ranks = np.column_stack([cumulative - self.weights + inset, cumulative - inset]).ravel()
        positions = np.column_stack([self.cell_lows, self.cell_highs]).ravel()
        count = min(self.n - 1, 3 + math.sqrt(self.n) / 2) or 1.0
        lower, upper = np.interp([0.5 + count, self.n - 0.5 - count], ranks, positions)
        min_spacings = 1e-12 * np.abs([self.minimum, self.maximum]) + 1e-200
        spans = np.maximum([lower - self.minimum, self.maximum - upper], min_spacings * count)
        return float(spans[0] / count), float(spans[1] / count)
