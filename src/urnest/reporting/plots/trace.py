"""The convergence of a predictive to its limit."""

from os import PathLike

from matplotlib.figure import Figure

from urnest.numerics.jit import Array
from urnest.reporting.figures import LINE_COLOR, create_figure


def draw_trace(sample_sizes: Array, distances: Array, path: str | PathLike[str] | None) -> Figure:
    """Draw the total variation distance to the limit against the sample size."""
    with create_figure(1, path) as (figure, (axes,)):
        axes.plot(sample_sizes, distances, "o-", ms=3, color=LINE_COLOR)
        axes.set_xscale("symlog", linthresh=1)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlabel="observations", ylabel="total variation to the limit", ylim=(0, None))
        axes.set_xlim(left=sample_sizes[0])
    return figure
