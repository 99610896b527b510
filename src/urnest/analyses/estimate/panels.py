"""The histograms, curves and bands that the plot of an `Estimate` shows."""

from collections.abc import Sequence

import numpy as np

from urnest.analyses.estimate.groups import GroupEstimate
from urnest.data.support import wrap_angles
from urnest.numerics.jit import Array
from urnest.reporting.plots.estimate import (
    DensityPanel,
    Histogram,
    IntervalPanel,
    MassPanel,
    Panel,
)

_MAX_TAIL_EXTENT = 2.5
"""How far the axis may extend beyond the 10% and 90% quantiles, in multiples of their distance."""
_AXIS_MARGIN = 0.03
_DENSITY_BIN_COUNT_RANGE = (12, 70)
_MASS_BIN_COUNT = 80
"""With more whole numbers on the axis than about this, each bar covers several."""
_GRID_SIZE = 400


def create_panels(groups: Sequence[GroupEstimate], axis_label: str, level: float) -> list[Panel]:
    """Return a panel for each group. Those of numbers share their axis limits."""
    if groups[0].next_range is None:
        return [IntervalPanel(group.rows, level) for group in groups]
    lows, highs = zip(*map(_select_axis_limits, groups), strict=True)
    limits = min(lows), max(highs)
    return [_create_panel(group, limits, axis_label, level) for group in groups]


def _create_panel(
    group: GroupEstimate, limits: tuple[float, float], axis_label: str, level: float
) -> Panel:
    distribution = group.predictive.get_distribution()
    if (finite := distribution.as_finite()) is not None:
        return _create_level_panel(group, finite.labels, limits, axis_label, level)
    if distribution.has_density:
        return _create_density_panel(group, limits, axis_label, level)
    return _create_mass_panel(group, limits, axis_label, level)


def _select_axis_limits(group: GroupEstimate) -> tuple[float, float]:
    """Cover the central 99% of the predictive and all the data, other than distant outliers."""
    predictive = group.predictive
    lower_bound, upper_bound = predictive.parameters["support"]
    if predictive.get_distribution().period is not None:
        return lower_bound, upper_bound
    low, first_decile, last_decile, high = predictive.icdf([0.005, 0.1, 0.9, 0.995])
    max_distance = _MAX_TAIL_EXTENT * (last_decile - first_decile) or np.inf
    minimum = float(group.data.values.min())
    maximum = float(group.data.values.max())
    low = max(min(low, minimum), first_decile - max_distance)
    high = min(max(high, maximum), last_decile + max_distance)
    if minimum >= 0:
        lower_bound = max(lower_bound, 0.0)
    margin = _AXIS_MARGIN * (high - low) or 1.0
    return max(low - margin, lower_bound), min(high + margin, upper_bound)


def _get_values_and_counts(group: GroupEstimate) -> tuple[Array, Array]:
    values = group.data.values.astype(float, copy=False)
    counts = group.data.counts
    return values, np.broadcast_to(1.0, len(values)) if counts is None else counts


def _count_outside(values: Array, counts: Array, limits: tuple[float, float]) -> int:
    low, high = limits
    return int(counts[(values < low) | (values > high)].sum())


def _create_density_panel(
    group: GroupEstimate, limits: tuple[float, float], axis_label: str, level: float
) -> DensityPanel:
    predictive = group.predictive
    low, high = limits
    values, counts = _get_values_and_counts(group)
    if (period := predictive.get_distribution().period) is not None:
        values = wrap_angles(values, low, period)
    atoms = predictive.parameters["spikes"]
    is_continuous = ~np.isin(values, atoms)
    values = values[is_continuous]
    counts = counts[is_continuous]

    width = (high - low) / np.clip(3 * np.sqrt(counts.sum()), *_DENSITY_BIN_COUNT_RANGE)
    start = low
    if step := predictive.parameters["rounding"]:
        # A whole number of rounding steps, or some bins would cover one more value than others.
        width = step * np.ceil(width / step)
        start = values[0] - step / 2 - width * np.ceil((values[0] - low) / width)
    edges = np.arange(start, high + width, width)
    heights = np.histogram(values, edges, weights=counts)[0] / (predictive.n * width)

    grid = np.linspace(low, high, _GRID_SIZE + 2)[1:-1]
    density_draws = group.posterior().pdf(grid)
    return DensityPanel(
        Histogram(edges, heights, _count_outside(values, counts, limits)),
        grid=grid,
        density=predictive.pdf(grid),
        pointwise_band=density_draws.interval(level),
        simultaneous_band=density_draws.interval(level, simultaneous=True),
        atom_masses={atom: predictive.pmf(atom) for atom in atoms},
        limits=limits,
        axis_label=axis_label,
        level=level,
    )


def _create_level_panel(
    group: GroupEstimate, levels: Array, limits: tuple[float, float], axis_label: str, level: float
) -> MassPanel:
    values, counts = _get_values_and_counts(group)
    width = np.diff(levels).min()
    levels = levels[(levels >= limits[0]) & (levels <= limits[1])]
    proportions = np.array([counts[values == value].sum() for value in levels]) / group.predictive.n
    edges = np.append(levels - width / 2, levels[-1] + width / 2)
    return MassPanel(
        Histogram(edges, proportions, _count_outside(values, counts, limits)),
        bin_width=width,
        values_per_bin=1,
        masses=group.predictive.pmf(levels),
        band=group.posterior().pmf(levels).interval(level),
        axis_label=axis_label,
        level=level,
    )


def _create_mass_panel(
    group: GroupEstimate, limits: tuple[float, float], axis_label: str, level: float
) -> MassPanel:
    low, high = limits
    values, counts = _get_values_and_counts(group)
    width = max(1, round((high - low) / _MASS_BIN_COUNT))
    edges = np.arange(np.ceil(low), high + width + 0.5, width) - 0.5
    proportions = np.histogram(values, edges, weights=counts)[0] / group.predictive.n
    cdf_draws = group.posterior().cdf(edges)
    return MassPanel(
        Histogram(edges, proportions, _count_outside(values, counts, limits)),
        bin_width=width,
        values_per_bin=width,
        masses=np.diff(group.predictive.cdf(edges)),
        band=(cdf_draws[:, 1:] - cdf_draws[:, :-1]).interval(level),
        axis_label=axis_label,
        level=level,
    )
