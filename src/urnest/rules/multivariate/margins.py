"""The atoms, levels and bounds of single columns, as the rules for one column find them."""

import numpy as np

from urnest.distributions.base import Distribution
from urnest.numerics.jit import Array
from urnest.rules.density.bounds import find_bounded_sides, is_clearly_positive
from urnest.rules.density.counts import Counts
from urnest.rules.density.levels import is_discrete
from urnest.rules.density.roundoff import remove_roundoff
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.smooth import Smooth
from urnest.rules.density.ties import is_count_data

_MIN_CAPPED_ROW_COUNT = 10
"""Fewer rows may all be at most 0, or at most 1, by coincidence."""


def fit_margin(column: Array, bounds: tuple[float, float] = (-np.inf, np.inf)) -> Distribution:
    """Return the distribution of one column, by the default rule for its kind of numbers."""
    column = remove_roundoff(column)  # which can move an extreme just beyond its bound
    support = min(bounds[0], float(column.min())), max(bounds[1], float(column.max()))
    sketch = QuantileSketch.from_values(column)
    rule = Counts(support) if is_count_data(sketch) else Smooth(support)
    return rule.fit(column).get_distribution()


def has_atoms(column: Array) -> bool:
    """Return whether a column's margin has mass at an observed value: a spike, level or count."""
    values = np.unique(remove_roundoff(column))
    return len(values) < len(column) and bool(fit_margin(column).pmf(values).any())


def find_bounds(column: Array) -> tuple[float, float]:
    """Return a column's bounds: an atom at an extreme, or else 0 and 1 if no value is beyond."""
    extremes = np.array([column.min(), column.max()])
    sketch = QuantileSketch.from_values(column, denoise=True)
    bounds = np.array([0.0 if is_clearly_positive(sketch) else -np.inf, np.inf])
    cap = 1.0 if extremes[0] >= 0 else 0.0
    if len(column) >= _MIN_CAPPED_ROW_COUNT and extremes[1] <= cap:
        bounds[1] = cap
    has_levels = is_discrete(sketch) or is_count_data(sketch)
    bounds = np.where(find_bounded_sides(sketch, is_discrete=has_levels), extremes, bounds)
    return float(bounds[0]), float(bounds[1])
