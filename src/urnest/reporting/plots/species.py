"""Species accumulation curves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from urnest.numerics.jit import Array
from urnest.reporting.figures import ACCENT_COLOR, LINE_COLOR, create_figure
from urnest.reporting.text import escape_unprintable, format_percent

_MAX_LEGEND_SITES = 20
"""More sites than this have no distinct colours, so their names go at the ends of the curves."""
_MAX_NAME_LENGTH = 30


class SiteCurve(NamedTuple):
    name: str
    columns: Array
    """The sample sizes, the expected species at each, and the band's low and high limits."""
    sample_size: int


def _draw_curve(axes: Axes, curve: SiteCurve, color: Any, point_color: Any) -> list[Any]:
    """Return the artists of the band, the rarefaction, the prediction and the observed sample."""
    sizes, means, low, high = curve.columns
    is_rarefied = sizes <= curve.sample_size
    is_predicted = sizes >= curve.sample_size
    richness = np.interp(curve.sample_size, sizes, means)
    return [
        axes.fill_between(sizes, low, high, color=color, alpha=0.2, lw=0),
        *axes.plot(sizes[is_rarefied], means[is_rarefied], color=color),
        *axes.plot(sizes[is_predicted], means[is_predicted], "--", color=color),
        *axes.plot(curve.sample_size, richness, "o", color=point_color),
    ]


def _label_axes(axes: Axes, size_name: str) -> None:
    axes.set(xlabel=size_name, ylabel="species", xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def draw_accumulation_curve(curve: SiteCurve, size_name: str, level: float) -> Figure:
    """Draw the expected species by sample size, its band, and the observed sample."""
    with create_figure(1) as (figure, (axes,)):
        artists = _draw_curve(axes, curve, LINE_COLOR, ACCENT_COLOR)
        labels = [f"{format_percent(level)} band", "subsamples", "predicted", curve.name]
        _label_axes(axes, size_name)
        axes.legend(artists, labels, loc="lower right")
    return figure


def draw_site_curves(curves: Sequence[SiteCurve], size_name: str, level: float) -> Figure:
    """Draw the curves of all sites on one panel."""
    colormap = colormaps["tab10" if len(curves) <= 10 else "tab20"]
    names = [escape_unprintable(curve.name)[:_MAX_NAME_LENGTH] for curve in curves]
    with create_figure(1) as (figure, (axes,)):
        lines = []
        for index, curve in enumerate(curves):
            color = colormap(index % colormap.N)
            band, line, *_ = _draw_curve(axes, curve, color, color)
            band.set_alpha(min(0.2, 1 / len(curves)))
            lines.append(line)
            if len(curves) > _MAX_LEGEND_SITES:
                axes.text(curve.columns[0, -1], curve.columns[1, -1], names[index], fontsize=6)
        _label_axes(axes, size_name)
        axes.set_title(
            f"Rarefied (solid) and predicted (dashed), with {format_percent(level)} bands"
        )
        if len(curves) <= _MAX_LEGEND_SITES:
            figure.legend(lines, names, loc="outside right upper")
    return figure
