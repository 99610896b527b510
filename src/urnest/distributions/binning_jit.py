"""The compiled quantile function within cells, interpolated from a table."""

from urnest.numerics.jit import Array, jit
from urnest.numerics.special import compute_z_score

TABLE_LIMIT = 8.5
"""The table covers the z-scores within ±TABLE_LIMIT, which include every float64 uniform."""

# The columns of `cell_rows`, which keeps the numbers of one cell adjacent in memory.
_LOWER_CDF, _UPPER_SF, _MASS, _MIN_VALUE, _MAX_VALUE = range(5)


@jit
def fill_members(
    table: Array, cell_rows: Array, cells: Array, levels: Array, out: Array, start: int, stop: int
) -> None:
    """Fill `out` with the quantile at each level of each cell, by cubic Hermite interpolation.

    The two rows of `table` are the quantiles and their slopes per step, at equally spaced z-scores.
    """
    values = table[0]
    slopes = table[1]
    segment_count = table.shape[1] - 1
    cells = cells[start:stop]
    levels = levels[start:stop]
    out = out[start:stop]
    # The smaller tail probability, negated if it is the upper tail.
    for k in range(len(out)):
        lower_cdf = cell_rows[cells[k], _LOWER_CDF]
        upper_sf = cell_rows[cells[k], _UPPER_SF]
        mass = cell_rows[cells[k], _MASS]
        cdf = lower_cdf + levels[k] * mass
        out[k] = cdf if cdf < 0.5 else -(upper_sf + (1 - levels[k]) * mass)
    for k in range(len(out)):
        out[k] = compute_z_score(abs(out[k]), 1.0) * (1.0 if out[k] >= 0 else -1.0)
    for k in range(len(out)):
        position = (out[k] + TABLE_LIMIT) * (segment_count / (2 * TABLE_LIMIT))
        position = min(max(position, 0.0), segment_count)
        segment = min(int(position), segment_count - 1)
        t = position - segment
        increment = values[segment + 1] - values[segment]
        curvature = (1 - t) * (slopes[segment] - increment) - t * (slopes[segment + 1] - increment)
        value = values[segment] + t * increment + t * (1 - t) * curvature
        out[k] = min(max(value, cell_rows[cells[k], _MIN_VALUE]), cell_rows[cells[k], _MAX_VALUE])
