"""A stream with its forecasts, alerts and incidents."""

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from urnest.numerics.jit import Array
from urnest.reporting.figures import ACCENT_COLOR, LINE_COLOR, create_figure
from urnest.reporting.text import escape_unprintable

type Columns = Mapping[str, Array]

_MAX_KEY_COUNT = 4
_CLOSE_VIEW_COUNT = 3
_EVENTS_BEFORE, _EVENTS_AFTER = 120, 40
"""The extent of a close view around its incident."""
_MAX_BAND_STEP_COUNT = 600
"""About one step for each two pixels; a band with more steps is too thin to see."""
_TITLE_WIDTH = 48


def draw_watch(columns: Columns, value_name: str) -> Figure:
    """Draw whole streams in rows, and below them close views of the latest incidents.

    `columns` are the output columns of `watch`. Keys with more incidents, then events, come first.
    """
    keys = columns.get("key", np.full(len(columns["value"]), ""))
    names, codes, counts = np.unique(keys.astype(str), return_inverse=True, return_counts=True)
    incident_counts = np.bincount(codes, columns["incident"])
    plotted_codes = np.sort(np.lexsort((-counts, -incident_counts))[:_MAX_KEY_COUNT])
    incident_rows = np.flatnonzero(columns["incident"])[-_CLOSE_VIEW_COUNT:]
    close_rows = incident_rows if len(incident_rows) else [len(codes) - 1]
    with create_figure(1) as (figure, _):
        figure.clear()
        figure.set_size_inches(12, 3.2 * (len(plotted_codes) + 1))
        grid = figure.add_gridspec(len(plotted_codes) + 1, len(close_rows))
        for index, code in enumerate(plotted_codes):
            axes = figure.add_subplot(grid[index, :])
            _draw_events(axes, columns, np.flatnonzero(codes == code), value_name)
            axes.set_title(escape_unprintable(names[code]))
        figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4)
        for index, row in enumerate(close_rows):
            key_rows = np.flatnonzero(codes == codes[row])
            position = int(np.searchsorted(key_rows, row))
            rows = key_rows[max(position - _EVENTS_BEFORE, 0) : position + _EVENTS_AFTER]
            axes = figure.add_subplot(grid[-1, index])
            _draw_events(axes, columns, rows, value_name)
            _limit_ticks(axes)
            parts = [names[codes[row]], columns["reason"][row] or "the last events"]
            title = escape_unprintable(": ".join(filter(None, parts)))
            axes.set_title(textwrap.fill(title, _TITLE_WIDTH, max_lines=3), fontsize=9)
    return figure


def _limit_ticks(axes: Axes) -> None:
    """The default number of x ticks overlaps in a narrow panel."""
    if isinstance(axes.xaxis.get_major_locator(), AutoDateLocator):
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.locator_params("x", nbins=4)


def _draw_events(axes: Axes, columns: Columns, rows: Array, value_name: str) -> None:
    x_name = next(name for name in ("time", "line", "row") if name in columns)
    is_numeric = columns["value"].dtype != object
    x = columns[x_name][rows]
    y = columns["value" if is_numeric else "tail"][rows]
    is_dense = len(rows) > _MAX_BAND_STEP_COUNT
    axes.plot(x, y, ".", ms=1 if is_dense else 3, color="#333333", label="events", rasterized=True)
    if not is_numeric:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    quantile_names = [name for name in columns if name.startswith("q")]
    if len(quantile_names) > 1:
        first, *_, last = quantile_names
        _draw_band(
            axes, x, columns[first][rows], columns[last][rows], f"forecast, {first} to {last}"
        )
    is_alert = columns["alert"][rows]
    axes.plot(x[is_alert], y[is_alert], "o", ms=5, mfc="none", color=ACCENT_COLOR, label="alerts")
    incident_x = x[columns["incident"][rows]]
    edge = axes.get_xaxis_transform()
    top = np.ones(len(incident_x))
    axes.plot(
        incident_x, top, "v", color=ACCENT_COLOR, transform=edge, clip_on=False, label="incidents"
    )
    axes.vlines(incident_x, 0, 1, transform=edge, color=ACCENT_COLOR, lw=0.8, zorder=1)
    y_name = value_name if is_numeric else f"tail probability of {value_name}"
    axes.set(xlabel=x_name, ylabel=escape_unprintable(y_name))


def _draw_band(axes: Axes, x: Array, low: Array, high: Array, label: str) -> None:
    """Draw the envelope of the forecasts, in at most `_MAX_BAND_STEP_COUNT` steps."""
    starts = np.arange(0, len(x), -(-len(x) // _MAX_BAND_STEP_COUNT))
    limits = axes.get_ylim()  # the first forecasts are too wide to show
    axes.fill_between(
        x[starts],
        np.fmin.reduceat(low, starts),
        np.fmax.reduceat(high, starts),
        step="mid" if len(starts) == len(x) else "post",
        color=LINE_COLOR,
        alpha=0.35,
        lw=0,
        label=label,
    )
    axes.set_ylim(limits)
