"""The panels of a regression's held-out calibration and permutation importance."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from urnest.reporting.figures import DATA_COLOR, LINE_COLOR
from urnest.reporting.intervals import Interval
from urnest.reporting.text import escape_unprintable, format_percent

_MAX_NAME_LENGTH = 24
_MAX_TITLE_LENGTH = 60
_REFERENCE_COLOR = "#777777"


class ObservedFrequency(Protocol):
    """A predicted frequency, and the observed one with its interval."""

    @property
    def expected(self) -> float: ...
    @property
    def observed(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def _truncate_text(text: str, max_length: int) -> str:
    text = escape_unprintable(text)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _draw_observed(
    axes: Axes, positions: Sequence[float], frequencies: Sequence[ObservedFrequency]
) -> None:
    lows, highs = np.array([(x.low, x.high) for x in frequencies]).T
    axes.vlines(positions, lows, highs, color=LINE_COLOR)
    axes.plot(positions, [x.observed for x in frequencies], "o", ms=5, color=LINE_COLOR)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def draw_reliability(axes: Axes, frequencies: Sequence[ObservedFrequency], event: str) -> None:
    """Draw observed against predicted frequencies. Calibrated ones lie on the diagonal."""
    expected = [x.expected for x in frequencies]
    diagonal = [min(expected), max(expected)]
    axes.plot(diagonal, diagonal, "--", lw=1, color=_REFERENCE_COLOR, label="calibrated")
    _draw_observed(axes, expected, frequencies)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(_truncate_text(f"Held-out frequency of {event}", _MAX_TITLE_LENGTH))
    axes.set(xlabel="predicted", ylabel="observed")
    axes.legend(loc="upper left")


def draw_coverage_by_median(
    axes: Axes, frequencies: Sequence[ObservedFrequency], bin_names: Sequence[str], level: float
) -> None:
    positions = range(len(frequencies))
    axes.axhline(level, ls="--", lw=1, color=_REFERENCE_COLOR)
    _draw_observed(axes, positions, frequencies)
    axes.set_xticks(positions, [name.replace(" to ", " to\n") for name in bin_names], fontsize=8)
    axes.margins(x=0.1, y=0.3)
    axes.set_ylim(top=min(axes.get_ylim()[1], 1.005))
    axes.set_title(f"Held-out coverage of {format_percent(level)} ranges")
    axes.set(xlabel="predicted median", ylabel="observed")


def draw_importance(axes: Axes, columns: Sequence[Interval], loss_name: str) -> None:
    positions = np.arange(len(columns))
    estimates, lows, highs = np.array([(x.estimate, x.low, x.high) for x in columns]).T
    axes.barh(positions, estimates, color=DATA_COLOR, height=0.6)
    axes.hlines(positions, lows, highs, color=LINE_COLOR)
    axes.set_yticks(positions, [_truncate_text(x.statistic, _MAX_NAME_LENGTH) for x in columns])
    axes.set_ylim(max(len(columns), 6) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=5)
    axes.set_title("Permutation importance")
    axes.set_xlabel(f"increase in held-out {loss_name}")
