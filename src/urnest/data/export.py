"""CSV and JSON output in which users' text stays text."""

import re

import polars as pl

from urnest.errors import InputError

_FORMULA_PATTERN = r"^(\s*[=+\-@]|\t)"
# Control characters other than tab and line feed, line separators, and bidirectional controls.
_CONTROL_PATTERN = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"


def escape_json(text: str) -> str:
    """Replace the characters that a terminal would act on with JSON's `\\u` escapes."""
    return re.sub(_CONTROL_PATTERN, lambda match: f"\\u{ord(match[0]):04x}", text)


def _escape_cells(text: pl.Series) -> pl.Series:
    """Escape control characters, and prefix with an apostrophe what a spreadsheet would run."""
    if (unsafe := text.filter(text.str.contains(_CONTROL_PATTERN)).unique()).len():
        text = text.replace(unsafe, [escape_json(cell) for cell in unsafe])
    is_number = text.cast(pl.Float64, strict=False).is_not_null()
    is_number |= text.str.contains(r"^[+-][0-9.,]+$")  # with a decimal comma or digit groups
    return text.zip_with(is_number, text.str.replace(_FORMULA_PATTERN, "'$1"))


def format_csv(frame: pl.DataFrame, header: bool = True) -> str:
    """The table as CSV, with its text cells and column names escaped."""
    names = _escape_cells(pl.Series(frame.columns, dtype=pl.String))
    if names.is_duplicated().any():
        name = names.filter(names.is_duplicated())[0]
        raise InputError(f"two columns are named {name!r} once escaped for CSV; rename one")
    text_types = (pl.String, pl.Categorical, pl.Enum)
    escaped = pl.DataFrame(
        {
            name: _escape_cells(cells.cast(pl.String)) if cells.dtype in text_types else cells
            for name, cells in zip(names, frame, strict=True)
        }
    )
    return escaped.write_csv(include_header=header, datetime_format="%Y-%m-%dT%H:%M:%S%.f")
