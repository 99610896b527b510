"""The calibration plot of one-step predictions."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from urnest.numerics.jit import Array
from urnest.reporting.figures import DATA_COLOR, create_figure
from urnest.reporting.text import escape_unprintable


def draw_calibration(transforms: Mapping[str, Array]) -> Figure:
    """Draw the empirical CDF of each rule's probability integral transforms, minus the uniform."""
    levels = np.linspace(0, 1, 201)
    step_count = len(next(iter(transforms.values())))
    with create_figure(1) as (figure, (axes,)):
        for name, values in transforms.items():
            cdf = np.searchsorted(np.sort(values), levels, side="right") / step_count
            axes.plot(levels, cdf - levels, label=escape_unprintable(name))
        margin = 1.96 * np.sqrt(levels * (1 - levels) / step_count)
        axes.fill_between(
            levels, -margin, margin, color=DATA_COLOR, alpha=0.5, lw=0, label="95% sampling band"
        )
        axes.set(
            title="Calibration",
            xlabel="level of the predicted quantile",
            ylabel="proportion of data below it, minus the level",
        )
        axes.legend()
    return figure
