"""Formatting of numbers, tables and users' text for display."""

import html
import math
from collections.abc import Sequence
lazy import statistics

lazy from tabulate import tabulate

_FIXED_POINT_RANGE = (1e-4, 1e13)
"""Magnitudes outside this range are shown in scientific notation."""
_MAX_EXACT_INTEGER = 1e15
"""Smaller whole numbers are shown with all their digits."""
_MAX_PROBABILITY_DECIMALS = 3
_MIN_POOLED_GROUP_COUNT = 8
_MAX_POOLED_GROUP_SIZE = 50
"""Pooling is suggested if the median group has at most this many observations."""


def escape_unprintable(text: object) -> str:
    """Replace control and other unprintable characters with their backslash escapes."""
    string = str(text)
    if string.isprintable():
        return string
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in string
    )


def escape_html(text: object) -> str:
    """Escape markup and unprintable characters, and collapse runs of spaces."""
    return html.escape(" ".join(escape_unprintable(text).split()))


def format_numbers(values: Sequence[float], uncertainty: float) -> list[str]:
    """Format `values` to the third significant digit of `uncertainty`.

    An `uncertainty` of NaN means that `values[0]` is a point estimate without an interval.
    """
    min_fixed_point, max_fixed_point = _FIXED_POINT_RANGE
    if math.isnan(uncertainty) and math.isfinite(values[0]):
        specification = ",.0f" if 1000 < values[0] < max_fixed_point else ".3g"
        return [format(values[0], specification), *map(str, values[1:])]
    if uncertainty == math.inf:
        return [f"{value:,.4g}" for value in values]
    magnitude = max((abs(value) for value in values if math.isfinite(value)), default=0)
    is_integral = magnitude < _MAX_EXACT_INTEGER and all(float(x).is_integer() for x in values)
    if is_integral or not (uncertainty > 0 and magnitude):
        return [f"{value:,.15g}" for value in values]
    decimals = 2 - math.floor(math.log10(uncertainty))
    if min_fixed_point <= magnitude < max_fixed_point:
        return [f"{value:z,.{max(decimals, 0)}f}" for value in values]
    digits = min(max(decimals + math.floor(math.log10(magnitude)), 2), 16)
    return [f"{value:.{digits}e}" for value in values]


def format_probability(probability: float, draw_count: int, as_percent: bool = False) -> str:
    """Format a Monte Carlo probability. Within the resolution of 0 or 1, format a bound."""
    decimals = min(max(math.floor(math.log10(draw_count)), 1), _MAX_PROBABILITY_DECIMALS)
    resolution = 10.0**-decimals
    specification = ".1%" if as_percent else ".3g"
    if probability < resolution:
        return f"<{resolution:{specification}}"
    if probability > 1 - resolution:
        return f">{1 - resolution:{specification}}"
    return format(probability, specification)


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 row" and "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_percent(proportion: float) -> str:
    return f"{100 * proportion:.10g}%"


def describe_omitted_rows(row_count: int, cause: str = "a missing value") -> list[str]:
    """Return the note on omitted rows, or no note if `row_count` is 0."""
    return [f"Left out {format_count(row_count, 'row')} with {cause}."] if row_count else []


def suggest_pooling(sizes: Sequence[float]) -> list[str]:
    """Return the note that points to `pool` if the groups are many and small, or no note."""
    if len(sizes) < _MIN_POOLED_GROUP_COUNT or statistics.median(sizes) > _MAX_POOLED_GROUP_SIZE:
        return []
    return [
        f"These {len(sizes):,} groups are small, so the extreme ones are partly noise; "
        "`urnest pool` (pool_groups) estimates and ranks them together."
    ]


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Align the first column to the left and the others to the right. No cell is reformatted."""
    return tabulate(
        [[escape_unprintable(cell) for cell in row] for row in rows],
        tablefmt="plain",
        disable_numparse=True,
        preserve_whitespace=True,
        colglobalalign="right",
        colalign=["left"],
    )
