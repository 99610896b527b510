"""Plots of a regression or a classification against its data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws
from urnest.reporting.figures import DATA_COLOR, LINE_COLOR
from urnest.reporting.text import escape_unprintable, format_percent

_MAX_CLASS_COUNT = 8
"""More curves than this cannot be distinguished."""
_POINT_COLOR = "#444444"


class TargetColumn(NamedTuple):
    """The plotted rows of the target, and the probability of the intervals around it."""

    name: str
    values: Array
    """Numbers, or indices in `classes`."""
    classes: Sequence[Any] | None
    level: float

    def get_class_titles(self) -> dict[int, str]:
        """Return the legend entry of each plotted class. Of two, only the second is plotted."""
        classes = self.classes or ()
        indices = [1] if len(classes) == 2 else range(min(len(classes), _MAX_CLASS_COUNT))
        return {index: f"P({self.name} = {classes[index]})" for index in indices}


def draw_curve(
    axes: Axes,
    target: TargetColumn,
    x_name: str,
    x: Array,
    grid: Array,
    draws: Draws,
    predictions: Array,
) -> None:
    """Draw the mean and its bands. `predictions` has the columns mean, median, low and high."""
    percent = format_percent(target.level)
    mean, _, low, high = predictions.T
    band = draws.interval(target.level)
    axes.fill_between(
        grid, low, high, color=LINE_COLOR, alpha=0.13, lw=0, label=f"{percent} of new values"
    )
    axes.fill_between(
        grid, *band, color=LINE_COLOR, alpha=0.35, lw=0, label=f"{percent} band for the mean"
    )
    axes.plot(grid, mean, color=LINE_COLOR)
    axes.plot(x, target.values, ".", ms=4, color=_POINT_COLOR)
    axes.set(xlabel=escape_unprintable(x_name), ylabel=escape_unprintable(target.name))
    axes.legend()


def draw_class_curves(
    axes: Axes, target: TargetColumn, x_name: str, x: Array, grid: Array, draws: Draws
) -> None:
    """Draw each class's probability along `grid`, above a rug of its observations."""
    for index, title in target.get_class_titles().items():
        probabilities = draws[:, :, index]
        band = probabilities.interval(target.level)
        axes.fill_between(grid, *band, color=f"C{index}", alpha=0.25, lw=0)
        label = escape_unprintable(title)
        axes.plot(grid, probabilities.mean(), color=f"C{index}", label=label)
    for index in range(min(len(target.classes or ()), _MAX_CLASS_COUNT)):
        rug = x[target.values == index]
        axes.plot(rug, np.full(len(rug), -0.04 * (index + 1)), "|", color=f"C{index}")
    axes.set_xlabel(escape_unprintable(x_name))
    axes.legend()


def draw_group_means(
    axes: Axes, target: TargetColumn, x_name: str, labels: Sequence[Any], codes: Array, draws: Draws
) -> None:
    """Draw an interval for each label of a categorical predictor."""
    positions = np.arange(len(labels))
    if target.classes:
        titles = target.get_class_titles()
        series = {title: draws[:, :, index] for index, title in titles.items()}
    else:
        series = {f"mean of {target.name}": draws}
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))
        axes.plot(target.values, codes + jitter, ".", ms=4, color=DATA_COLOR)
    for index, (title, means) in enumerate(series.items()):
        heights = positions + 0.1 * (index - (len(series) - 1) / 2)
        axes.hlines(heights, *means.interval(target.level), color=f"C{index}")
        label = escape_unprintable(title)
        axes.plot(means.mean(), heights, "o", color=f"C{index}", label=label)
    names = ["missing" if label is None else escape_unprintable(str(label)) for label in labels]
    axes.set_yticks(positions, names)
    axes.set(
        ylabel=escape_unprintable(x_name),
        xlabel=f"estimates, with {format_percent(target.level)} intervals",
    )
    axes.margins(y=0.2)
    axes.legend()


def draw_agreement(axes: Axes, target: TargetColumn, predictions: Array) -> None:
    """Draw the targets against class probabilities, or against mean, median, low and high."""
    if target.classes:
        probabilities = predictions[np.arange(len(target.values)), target.values]
        axes.hist(probabilities, bins=20, range=(0, 1), color=LINE_COLOR)
        axes.set(xlabel="probability given to the true class, in the fit", ylabel="rows")
    else:
        _, median, low, high = predictions.T
        axes.vlines(median, low, high, color=LINE_COLOR, alpha=0.15)
        axes.plot(median, target.values, ".", ms=4, color=_POINT_COLOR)
        axes.locator_params(axis="x", nbins=5)
        axes.set(
            xlabel=f"fitted median, with its {format_percent(target.level)} range",
            ylabel=escape_unprintable(target.name),
        )
