"""The style and layout that all figures share."""

import math
import textwrap
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from os import PathLike
from typing import Any, BinaryIO

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

LINE_COLOR = "#1f5fa8"
DATA_COLOR = "#c4c4c4"
ACCENT_COLOR = "#c8501e"

_STYLE = frozendict(
    {
        "text.parse_math": False,  # users' dollar signs are text
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,  # its markup would be drawn literally
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 11,
        "axes.titlelocation": "left",
        "date.converter": "concise",
        "legend.frameon": False,
        "legend.fontsize": 9,
    }
)
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)
"""System fonts with the East Asian and Indic scripts that Matplotlib's default font lacks."""
_CAPTION_WIDTH = 110
"""The number of characters that fit on a line of the narrowest figure."""


def _apply_style() -> AbstractContextManager[None]:
    installed_fonts = set(font_manager.get_font_names())
    families = [
        *mpl.rcParams["font.family"],
        *(name for name in _FALLBACK_FONTS if name in installed_fonts),
        "DejaVu Sans",  # has the minus sign that Computer Modern lacks
    ]
    settings: Any = {**_STYLE, "font.family": families}
    return mpl.rc_context(settings)


@contextmanager
def create_figure(
    panel_count: int, path: str | PathLike[str] | None = None
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure and its grid of panels. On exit, save it to `path` if that is given."""
    column_count = min(panel_count, 2) if panel_count <= 4 else 3
    row_count = math.ceil(panel_count / column_count)
    size = (8, 4.5) if panel_count == 1 else (5.5 * column_count, 3.8 * row_count)
    with _apply_style():
        figure = Figure(figsize=size, dpi=120, layout="constrained")
        panels = [figure.add_subplot(row_count, column_count, k + 1) for k in range(panel_count)]
        yield figure, panels
        figure.findobj()  # create the lazy ticks here: the caller draws under other rcParams
    if path is not None:
        save_figure(figure, path)


def add_caption(figure: Figure, caption: str) -> None:
    """Write plain text below the panels."""
    with _apply_style():
        # Matplotlib's own wrapping parses dollar signs, even with text.parse_math off.
        figure.supxlabel(textwrap.fill(caption, _CAPTION_WIDTH), fontsize=9, color="#666666")


def save_figure(
    figure: Figure, destination: str | PathLike[str] | BinaryIO, image_format: str | None = None
) -> None:
    """Save a figure. By default, the extension of `destination` selects the format."""
    with _apply_style():
        figure.savefig(destination, format=image_format)
