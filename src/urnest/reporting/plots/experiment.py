"""A forest plot of the variants' differences from the control, with a panel for each metric."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from urnest.reporting.figures import ACCENT_COLOR, LINE_COLOR, create_figure
from urnest.reporting.text import escape_unprintable

_UNDECIDED_COLOR = "#777777"
_MARGINAL_WIDTH = 5.0
_SIMULTANEOUS_WIDTH = 1.3
_PANEL_MARGIN = 1.0
"""The inches that the title and axis of a panel take."""
_LINE_HEIGHT = 0.35
_LEGEND_HEIGHT = 0.7
_MAX_HEIGHT = 200.0
"""A taller figure would take gigabytes to render."""
_TITLE_WIDTH = 45
_LABEL_WIDTH = 24


class ForestLine(NamedTuple):
    label: str
    estimate: float
    marginal: tuple[float, float]
    simultaneous: tuple[float, float]
    gain_sign: int
    """1 if the simultaneous interval shows a gain, -1 if it shows a loss, and else 0."""


class ForestPanel(NamedTuple):
    title: str
    axis_label: str
    lines: Sequence[ForestLine]


def draw_forest(panels: Sequence[ForestPanel], interval_name: str) -> Figure:
    """Draw each marginal interval as a thick line, and each simultaneous one as a thin line."""
    with create_figure(len(panels)) as (figure, axes_list):
        for axes, panel in zip(axes_list, panels, strict=True):
            _draw_panel(axes, panel)
        row_count = axes_list[0].get_gridspec().nrows  # type: ignore[union-attr]
        panel_height = _PANEL_MARGIN + _LINE_HEIGHT * len(panels[0].lines)
        figure.set_figheight(min(row_count * panel_height + _LEGEND_HEIGHT, _MAX_HEIGHT))
        handles = [
            Line2D([], [], color=_UNDECIDED_COLOR, lw=_MARGINAL_WIDTH, label=interval_name),
            Line2D([], [], color=_UNDECIDED_COLOR, lw=_SIMULTANEOUS_WIDTH, label="simultaneous"),
            Line2D([], [], color=LINE_COLOR, marker="o", ls="", label="better"),
            Line2D([], [], color=ACCENT_COLOR, marker="o", ls="", label="worse"),
        ]
        figure.legend(handles=handles, loc="outside upper right", ncols=len(handles))
    return figure


def _wrap_text(text: str, width: int) -> str:
    return textwrap.fill(escape_unprintable(text), width, max_lines=2, placeholder="…")


def _draw_panel(axes: Axes, panel: ForestPanel) -> None:
    for index, line in enumerate(panel.lines):
        color = {1: LINE_COLOR, -1: ACCENT_COLOR, 0: _UNDECIDED_COLOR}[line.gain_sign]
        axes.hlines(index, *line.simultaneous, color=color, lw=_SIMULTANEOUS_WIDTH)
        axes.hlines(index, *line.marginal, color=color, lw=_MARGINAL_WIDTH)
        axes.plot(line.estimate, index, "o", color=color, markerfacecolor="white", ms=8, mew=1.5)
    axes.axvline(0, color="black", lw=0.8)
    labels = [_wrap_text(line.label, _LABEL_WIDTH) for line in panel.lines]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=6)
    axes.set_title(_wrap_text(panel.title, _TITLE_WIDTH))
    axes.set_xlabel(_wrap_text(panel.axis_label, _TITLE_WIDTH))
