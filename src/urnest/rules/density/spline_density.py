"""The density estimate: from a `QuantileSketch` of the data to a `SplineDistribution`."""

import math

import numpy as np

from urnest.distributions.curves import SplineDistribution
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.density.bounds import MIN_POSITIVE_SIZE
from urnest.rules.density.correction import compute_histogram, correct_density
from urnest.rules.density.grid import DensityGrid, tabulate_density
from urnest.rules.density.mixtures import MixtureAverage
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.standardized_sample import StandardizedSample
from urnest.rules.density.tails import estimate_unseen_tail
from urnest.rules.density.ties import compute_rounding_cells

_NORMAL_IQR = 1.35
# Limits that keep the calculation finite: on the scale, and on the range in units of the scale.
_MIN_SCALE = 1e-305
_MAX_SCALE = 1e301
_MAX_STANDARDIZED_RANGE = 1e60
# A lower bound within this many scales of the median is the origin, which preserves the precision
# of the values near it.
_MAX_ORIGIN_DISTANCE = 1e3
# A bound further than this many ranges from the origin has no effect on the shape.
_MAX_BOUND_DISTANCE = 1e5
# The relative half-width of the cell that represents constant data.
_CONSTANT_HALF_WIDTH = 1e-6


def estimate_density(
    sketch: QuantileSketch,
    cells: tuple[Array, Array],
    low: float,
    high: float,
    is_periodic: bool = False,
) -> SplineDistribution:
    """Estimate a density on [low, high].

    `cells` holds the lower and upper ends of the interval that each value of `sketch` represents.
    Together they must span a positive range.
    """
    zero = 0.0 if low == -math.inf and sketch.values[0] >= 0 else -math.inf
    effective_low = max(low, zero)
    cell_lows, cell_highs = (ends.clip(effective_low, high) for ends in cells)
    lower_quartile, median, upper_quartile = sketch.compute_quantiles(0.25, 0.5, 0.75).tolist()
    minimum = float(cell_lows[0])
    maximum = float(cell_highs[-1])
    data_range = maximum - minimum
    scale = (upper_quartile - lower_quartile) / _NORMAL_IQR or data_range
    if not (_MIN_SCALE < scale < _MAX_SCALE and data_range / scale < _MAX_STANDARDIZED_RANGE):
        raise InputError(
            f"the data range from {minimum:g} to {maximum:g} with a scale of {scale:g}, "
            "which is more than floats can resolve; correct the extreme values, or rescale"
        )
    origin = effective_low if median - effective_low < _MAX_ORIGIN_DISTANCE * scale else median
    with np.errstate(over="ignore"):
        bounds = (np.array([low, high, zero]) - origin) / scale
    is_remote = np.abs(bounds) > _MAX_BOUND_DISTANCE * max(data_range / scale, 1.0)
    sample_low, sample_high, sample_zero = np.where(is_remote, [-np.inf, np.inf, -np.inf], bounds)
    sample = StandardizedSample(
        cell_lows=(cell_lows - origin) / scale,
        cell_highs=(cell_highs - origin) / scale,
        weights=sketch.weights,
        low=sample_low,
        high=sample_high,
        zero=sample_zero,
        is_periodic=is_periodic,
    )
    edges, counts = compute_histogram(sample)
    grid = tabulate_density(MixtureAverage(sample).pdf, sample, edges)
    grid = correct_density(grid, sample, edges, counts)
    if not is_periodic and len(sample.weights) > 1:  # a single cell has an arbitrary width
        grid = _add_unseen_tails(grid, sample)
    period = high - low if is_periodic else None
    return SplineDistribution(grid.compute_curve(), origin, scale, low, high, period)


def _add_unseen_tails(grid: DensityGrid, sample: StandardizedSample) -> DensityGrid:
    low = max(sample.low, sample.zero) if sample.n >= MIN_POSITIVE_SIZE else sample.low
    for direction, max_excess in (-1, sample.minimum - low), (1, sample.high - sample.maximum):
        if (tail := estimate_unseen_tail(*sample.quadrature, direction, max_excess)) is not None:
            grid = grid.add_tail(tail, sample.n)
    return grid


def estimate_continuous_density(values: Array) -> SplineDistribution:
    """Estimate an unbounded density without atoms. All ties are attributed to rounding."""
    sketch = QuantileSketch.from_values(values)
    if len(sketch.values) == 1:
        half_width = _CONSTANT_HALF_WIDTH * (abs(sketch.values[0]) or 1.0)
        cells = sketch.values - half_width, sketch.values + half_width
    else:
        cells = compute_rounding_cells(sketch)
    return estimate_density(sketch, cells, -math.inf, math.inf)
