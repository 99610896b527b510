"""A panel for each group, with its data, its predictive and the posterior's bands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from urnest.numerics.jit import Array
from urnest.reporting.figures import ACCENT_COLOR, DATA_COLOR, LINE_COLOR, create_figure
from urnest.reporting.intervals import Interval
from urnest.reporting.text import escape_unprintable, format_percent

_MAX_LABELED_ATOM_COUNT = 4
_MAX_TICK_LABEL_LENGTH = 40

type Band = tuple[Array, Array]


class Panel(Protocol):
    def draw(self, axes: Axes) -> None: ...


class Histogram(NamedTuple):
    edges: Array
    heights: Array
    outside_count: int
    """The number of observations beyond the axis limits."""

    @property
    def label(self) -> str:
        return f"data ({self.outside_count:,} beyond the axis)" if self.outside_count else "data"


@dataclass(frozen=True, eq=False)
class DensityPanel:
    """A density on `grid`, with its bands and point masses."""

    histogram: Histogram
    grid: Array
    density: Array
    pointwise_band: Band
    simultaneous_band: Band
    atom_masses: Mapping[float, float]
    limits: tuple[float, float]
    axis_label: str
    level: float

    def draw(self, axes: Axes) -> None:
        edges, heights, _ = self.histogram
        axes.stairs(heights, edges, fill=True, color=DATA_COLOR, label=self.histogram.label)
        for name, band, alpha in (
            ("simultaneous", self.simultaneous_band, 0.13),
            ("pointwise", self.pointwise_band, 0.3),
        ):
            band_label = f"{format_percent(self.level)} band, {name}"
            axes.fill_between(
                self.grid, *band, color=LINE_COLOR, alpha=alpha, lw=0, label=band_label
            )
        axes.plot(self.grid, self.density, color=LINE_COLOR, label="predictive density")
        low, high = self.limits
        for index, (atom, mass) in enumerate(self.atom_masses.items()):
            label = f"spike at {atom:g}: {mass:.1%}" if index < _MAX_LABELED_ATOM_COUNT else None
            is_outside = not low <= atom <= high
            axes.axvline(
                atom, color=ACCENT_COLOR, lw=2.5, label=label, clip_on=is_outside, zorder=3
            )
        max_height = max(heights.max(), self.pointwise_band[1].max())
        axes.set(xlim=self.limits, ylim=(0, 1.3 * max_height), ylabel="density")
        axes.set_xlabel(escape_unprintable(self.axis_label))
        axes.legend(loc="upper right")


@dataclass(frozen=True, eq=False)
class MassPanel:
    """The probability of each bin of discrete values, with its interval."""

    histogram: Histogram
    bin_width: float
    values_per_bin: int
    masses: Array
    band: Band
    axis_label: str
    level: float

    def draw(self, axes: Axes) -> None:
        edges, proportions, _ = self.histogram
        width = self.bin_width
        centers = edges[:-1] + width / 2
        axes.bar(centers, proportions, 0.85 * width, color=DATA_COLOR, label=self.histogram.label)
        axes.vlines(
            centers, *self.band, color=LINE_COLOR, label=f"{format_percent(self.level)} interval"
        )
        axes.plot(centers, self.masses, "o", ms=4, color=LINE_COLOR, label="predictive")
        axes.xaxis.set_major_locator(MaxNLocator(integer=width % 1 == 0))
        axes.set_xlabel(escape_unprintable(self.axis_label))
        count = self.values_per_bin
        axes.set_ylabel("probability" if count == 1 else f"probability of {count} values")
        axes.set_ylim(bottom=0)
        axes.legend(loc="upper right")


@dataclass(frozen=True, eq=False)
class IntervalPanel:
    """A horizontal interval for each proportion or rate."""

    intervals: Sequence[Interval]
    level: float

    def draw(self, axes: Axes) -> None:
        positions = -np.arange(len(self.intervals))
        lows = [interval.low for interval in self.intervals]
        highs = [interval.high for interval in self.intervals]
        names = [escape_unprintable(interval.statistic) for interval in self.intervals]
        axes.hlines(positions, lows, highs, color=LINE_COLOR)
        axes.plot(
            [interval.estimate for interval in self.intervals], positions, "o", color=LINE_COLOR
        )
        axes.set_yticks(positions, [name[:_MAX_TICK_LABEL_LENGTH] for name in names])
        axes.set(
            xlim=(0, None),
            ylim=(positions[-1] - 0.7, 0.7),
            xlabel=f"estimate and {format_percent(self.level)} interval",
        )


def draw_estimate(panels: Sequence[Panel], titles: Sequence[str], heading: str | None) -> Figure:
    """Draw each panel under its title, and `heading` above them all."""
    with create_figure(len(panels)) as (figure, all_axes):
        for panel, title, axes in zip(panels, titles, all_axes, strict=True):
            axes.set_title(escape_unprintable(title))
            panel.draw(axes)
        if heading is not None:
            figure.suptitle(heading)
    return figure
