"""The differences between groups, overall and at each quantile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from urnest.numerics.jit import Array
from urnest.reporting.figures import create_figure
from urnest.reporting.text import escape_unprintable

_MAX_STEM_COUNT = 25
"""A difference with at most this many distinct values is drawn as point masses."""
_INTERVAL_SPACING = 0.05
_HISTOGRAM_BIN_COUNT = 45
_HISTOGRAM_QUANTILE_RANGE = (0.001, 0.999)


class DifferenceSeries(NamedTuple):
    """The draws of one group's difference from the control, and their interval."""

    label: str
    draws: Array
    low: float
    high: float


class QuantileBand(NamedTuple):
    """The posterior median and interval of a difference at each quantile level."""

    levels: Array
    median: Array
    low: Array
    high: Array


def draw_comparison(
    differences: Sequence[DifferenceSeries],
    bands: Sequence[QuantileBand],
    metric: str,
    statistic_name: str,
    interval_name: str,
) -> Figure:
    """Draw the differences and, in a second panel if there are any, their quantile bands."""
    with create_figure(2 if bands else 1) as (figure, panels):
        draw_differences(panels[0], differences, metric, statistic_name, interval_name)
        if bands:
            _draw_quantile_bands(panels[1], bands)
            panels[1].set_ylabel(escape_unprintable(metric))
    return figure


def draw_differences(
    axes: Axes,
    differences: Sequence[DifferenceSeries],
    metric: str,
    statistic_name: str,
    interval_name: str,
    first_color: int = 0,
) -> None:
    """Draw the distribution and interval of each difference, in the colors from `first_color`."""
    axes.set(
        title=f"The difference, with its {interval_name} interval",
        xlabel=escape_unprintable(f"difference in the {statistic_name} of {metric}"),
    )
    atoms = [np.unique_counts(series.draws) for series in differences]
    has_stems = any(len(values) <= _MAX_STEM_COUNT for values, _ in atoms)
    for index, (series, (values, counts)) in enumerate(zip(differences, atoms, strict=True)):
        color = f"C{first_color + index}"
        # The space keeps a label that begins with "_" in the legend.
        label = escape_unprintable(f" {series.label}")
        draw_count = len(series.draws)
        if len(values) <= _MAX_STEM_COUNT:
            axes.vlines(values, 0, counts / draw_count, color=color, lw=3, alpha=0.45)
            axes.plot(values, counts / draw_count, "o", color=color, label=label)
        else:
            axes.hist(
                series.draws,
                bins=_HISTOGRAM_BIN_COUNT,
                range=tuple(np.quantile(series.draws, _HISTOGRAM_QUANTILE_RANGE)),
                weights=np.full(draw_count, 1 / draw_count),
                density=not has_stems,
                color=color,
                alpha=0.45,
                label=label,
            )
    # Each interval has a line of its own, below the distributions.
    spacing = _INTERVAL_SPACING * axes.get_ylim()[1]
    for index, series in enumerate(differences):
        height = -(index + 1) * spacing
        axes.plot(
            [series.low, series.high], [height, height], lw=4, color=f"C{first_color + index}"
        )
    axes.axvline(0, color="black", lw=0.8)
    axes.set_yticks([])
    axes.set_ylim(bottom=-(len(differences) + 1) * spacing)
    axes.legend()


def _draw_quantile_bands(axes: Axes, bands: Sequence[QuantileBand]) -> None:
    for index, band in enumerate(bands):
        color = f"C{index}"
        axes.fill_between(band.levels, band.low, band.high, color=color, alpha=0.25, lw=0)
        axes.plot(band.levels, band.median, color=color)
    axes.axhline(0, color="black", lw=0.8)
    axes.set(title="The difference at each quantile", xlabel="quantile")
