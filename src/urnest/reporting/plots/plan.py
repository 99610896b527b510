"""The power of an experiment against its size."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from urnest.numerics.jit import Array
from urnest.reporting.figures import ACCENT_COLOR, LINE_COLOR, create_figure
from urnest.reporting.text import escape_unprintable

_TITLE_WIDTH = 80


def draw_power_curve(
    sizes: Array,
    powers: Array,
    planned_size: int,
    size_interval: tuple[int, int] | None,
    title: str,
    size_label: str,
) -> Figure:
    """Draw the power at each of `sizes`, and the planned size with its interval."""
    power = float(np.interp(planned_size, sizes, powers))
    with create_figure(1) as (figure, (axes,)):
        axes.plot(sizes, powers, color=LINE_COLOR)
        label = f"planned: {planned_size:,}, with {power:.0%} power"
        axes.plot(planned_size, power, "o", color=ACCENT_COLOR, label=label)
        if size_interval is not None:
            label = "uncertainty from the pilot"
            axes.hlines(power, *size_interval, color=ACCENT_COLOR, alpha=0.4, lw=3, label=label)
        axes.set(xlabel=size_label, ylabel="power", xlim=(0, sizes[-1]), ylim=(0, 1.02))
        axes.set_title(textwrap.fill(escape_unprintable(title), _TITLE_WIDTH))
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.legend(loc="lower right")
    return figure
