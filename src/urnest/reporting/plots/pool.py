"""A sorted forest plot of partially pooled groups."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from urnest.numerics.jit import Array
from urnest.reporting.figures import ACCENT_COLOR, LINE_COLOR, create_figure
from urnest.reporting.text import escape_unprintable

_MAX_LABELLED_GROUP_COUNT = 60
_MAX_DRAWN_GROUP_COUNT = 5000
"""More lines than this cannot be resolved, so evenly spaced ranks represent them."""
_LINE_HEIGHT = 0.22
_MARGIN_HEIGHT = 1.7
"""The inches that the title, axis and legend take."""
_UNLABELLED_HEIGHT = 6.0
_RAW_COLOR = "#8c8c8c"
_BAND_COLOR = "#9dbde0"
_MAX_RAW_EXTENT = 1.0
"""The axis extends beyond the intervals by at most this multiple of their range."""
_LABEL_LENGTH = 28
_TITLE_WIDTH = 70


def _shorten_label(label: object) -> str:
    text = escape_unprintable(label)
    return text if len(text) <= _LABEL_LENGTH else text[: _LABEL_LENGTH - 1] + "…"


def _wrap_text(text: str) -> str:
    return textwrap.fill(escape_unprintable(text), _TITLE_WIDTH, max_lines=2, placeholder="…")


def _clip_raw_estimates(raw: Array, intervals: Array) -> Array:
    """Limit the raw estimates, so that an outlier cannot compress the intervals."""
    extent = _MAX_RAW_EXTENT * np.ptp(intervals)
    return raw.clip(intervals.min() - extent, intervals.max() + extent)


def _draw_raw_estimates(axes: Axes, raw: Array, intervals: Array, ranks: Array) -> None:
    is_labelled = len(ranks) <= _MAX_LABELLED_GROUP_COUNT
    style: dict[str, Any] = {
        "color": _RAW_COLOR,
        "ls": "",
        "ms": 5 if is_labelled else 3,
        "alpha": 0.6,
    }
    clipped = _clip_raw_estimates(raw, intervals)
    is_inside = clipped == raw
    marker = "x" if is_labelled else "."
    edge_width = 1 if is_labelled else 0
    axes.plot(raw[is_inside], ranks[is_inside], marker=marker, mew=edge_width, label="raw", **style)
    for marker, is_outside in (("<", raw < clipped), (">", raw > clipped)):
        axes.plot(clipped[is_outside], ranks[is_outside], marker=marker, mew=0, **style)


def draw_pooled_groups(
    labels: Array,
    raw: Array,
    estimates: Array,
    intervals: Array,
    threshold: float | None,
    *,
    quantity: str,
    group_name: str,
    interval_name: str,
) -> Figure:
    """Draw the groups from top to bottom in the order given. `intervals` has shape (2, groups)."""
    group_count = len(labels)
    positions = np.linspace(0, group_count - 1, min(group_count, _MAX_DRAWN_GROUP_COUNT))
    indices = positions.round().astype(np.intp)
    ranks = indices + 1
    lows, highs = intervals[:, indices]
    with create_figure(1) as (figure, (axes,)):
        if group_count <= _MAX_LABELLED_GROUP_COUNT:
            figure.set_figheight(_MARGIN_HEIGHT + _LINE_HEIGHT * max(group_count, 4))
            axes.hlines(ranks, lows, highs, color=LINE_COLOR, lw=1.5, label=interval_name)
            axes.plot(estimates, ranks, "o", color=LINE_COLOR, ms=5, zorder=3, label="pooled")
            axes.set_yticks(ranks, list(map(_shorten_label, labels.tolist())))
            axes.set_ylabel(_shorten_label(group_name))
        else:
            figure.set_figheight(_UNLABELLED_HEIGHT)
            width = np.clip(200 / len(ranks), 0.15, 2)
            axes.hlines(ranks, lows, highs, color=_BAND_COLOR, lw=width, zorder=1)
            axes.plot([], [], color=_BAND_COLOR, lw=2, label=interval_name)
            axes.plot(estimates[indices], ranks, color=LINE_COLOR, lw=2, zorder=3, label="pooled")
            axes.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
            axes.set_ylabel(f"{_shorten_label(group_name)}, by rank of the pooled estimate")
        _draw_raw_estimates(axes, raw[indices], intervals, ranks)
        if threshold is not None:
            axes.axvline(threshold, color=ACCENT_COLOR, lw=1, ls="--", label="threshold")
        margin = max(0.6, 0.01 * group_count)
        axes.set_ylim(group_count + margin, 1 - margin)
        axes.set_xlabel(_wrap_text(quantity))
        axes.set_title(_wrap_text(f"Pooled {quantity}, by {group_name}"))
        figure.legend(loc="outside upper right", ncols=4)
    return figure
