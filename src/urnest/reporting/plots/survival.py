"""Survival curves with bands, Kaplan–Meier steps and numbers at risk."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from urnest.numerics.jit import Array
from urnest.reporting.figures import create_figure
from urnest.reporting.plots.compare import DifferenceSeries, draw_differences
from urnest.reporting.text import escape_unprintable, format_percent

_TICK_INTERVAL_COUNT = 6
_TABLE_OFFSET = 44
"""The points from the time axis down to the heading of the numbers at risk."""
_ROW_HEIGHT = 12
_POINTS_PER_INCH = 72
_LABEL_WIDTH = 60


class SurvivalCurve(NamedTuple):
    """One group's survival and its band at `times`."""

    label: str
    times: Array
    survival: Array
    low: Array
    high: Array
    steps: tuple[Array, Array] | None = None
    """The times and values of the Kaplan–Meier estimate."""
    count_at_risk: Callable[[Array], Array] | None = None


def draw_survival(
    curves: Sequence[SurvivalCurve], time_label: str, level: float, heading: str | None = None
) -> Figure:
    """Draw `curves` on one axis."""
    with create_figure(1) as (figure, (axes,)):
        _draw_curves(figure, axes, curves, time_label, level)
        if heading is not None:
            figure.suptitle(heading)
    return figure


def draw_survival_comparison(
    curves: Sequence[SurvivalCurve],
    differences: Sequence[DifferenceSeries],
    time_label: str,
    level: float,
    statistic_name: str,
    interval_name: str,
) -> Figure:
    """Draw `curves` and, in a second panel, `differences` with the first curve as the control."""
    with create_figure(2) as (figure, (left, right)):
        _draw_curves(figure, left, curves, time_label, level)
        draw_differences(right, differences, time_label, statistic_name, interval_name, 1)
    return figure


def _draw_curves(
    figure: Figure, axes: Axes, curves: Sequence[SurvivalCurve], time_label: str, level: float
) -> None:
    for index, curve in enumerate(curves):
        color = f"C{index}"
        axes.fill_between(curve.times, curve.low, curve.high, color=color, alpha=0.2, lw=0)
        if curve.steps is not None:
            axes.step(*curve.steps, where="post", color=color, alpha=0.6, lw=0.7)
        # The space keeps a label that begins with "_" in the legend.
        label = " " + textwrap.fill(escape_unprintable(curve.label), _LABEL_WIDTH)
        axes.plot(curve.times, curve.survival, color=color, lw=1.8, label=label)
    end = max(float(curve.times[-1]) for curve in curves) or 1.0
    ticks = MaxNLocator(_TICK_INTERVAL_COUNT, steps=[1, 2, 5, 10]).tick_values(0, end)
    axes.set_xticks([tick for tick in ticks if 0 <= tick <= end])
    has_steps = any(curve.steps is not None for curve in curves)
    axes.set(
        title=f"Survival, {format_percent(level)} bands" + " and Kaplan–Meier steps" * has_steps,
        xlabel=escape_unprintable(time_label),
        ylabel="probability of lasting longer",
        xlim=(0, end),
        ylim=(0, 1.02),
    )
    if len(curves) > 1:
        axes.legend()
    if has_steps:
        _draw_numbers_at_risk(axes, curves)
        table_height = (len(curves) + 1) * _ROW_HEIGHT / _POINTS_PER_INCH
        figure.set_figheight(figure.get_figheight() + table_height)


def _draw_numbers_at_risk(axes: Axes, curves: Sequence[SurvivalCurve]) -> None:
    """Write a row for each curve, in its color, with a number under each tick."""

    def write_cell(text: str, time: float, row: int, color: str) -> None:
        axes.annotate(
            text,
            (time, 0),
            (0, -_TABLE_OFFSET - row * _ROW_HEIGHT),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            annotation_clip=False,
            horizontalalignment="center",
            color=color,
            fontsize=8.5,
        )

    ticks = axes.get_xticks()
    write_cell("at risk", 0, 0, "black")
    for index, curve in enumerate(curves):
        if curve.count_at_risk is not None:
            for time, count in zip(ticks, curve.count_at_risk(ticks), strict=True):
                write_cell(f"{count:,.0f}", time, index + 1, f"C{index}")
