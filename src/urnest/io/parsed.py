"""What the parsers of numbers, times and labels share."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from urnest.data.conversion import find_missing_rows
from urnest.errors import InputError
from urnest.numerics.jit import Array

type State = dict[str, Any]
"""One column's options and what a parser has inferred, updated in place and JSON-serializable."""

AMBIGUOUS = "is ambiguous: "
"""The prefix of the reasons that an option resolves."""
NO_ERRORS = pl.DataFrame(schema={"row": pl.UInt32, "reason": pl.String})


class Parsed(NamedTuple):
    values: Array
    """NaN, NaT or None where a cell is missing or invalid."""
    errors: pl.DataFrame = NO_ERRORS
    """The `row` and `reason` of each invalid cell, in row order."""

    @property
    def ambiguous_errors(self) -> pl.DataFrame:
        return self.errors.filter(pl.col("reason").str.starts_with(AMBIGUOUS))

    @property
    def ambiguous(self) -> Array:
        return np.isin(np.arange(len(self.values)), self.ambiguous_errors["row"].to_numpy())

    @property
    def invalid(self) -> Array:
        return np.isin(np.arange(len(self.values)), self.errors["row"].to_numpy())

    @property
    def missing(self) -> Array:
        is_null = (
            find_missing_rows(self.values) if self.values.dtype == object else np.isnan(self.values)
        )
        return np.asarray(is_null & ~self.invalid)


def create_errors(rows: pl.Series | Array, reasons: pl.Series | str) -> pl.DataFrame:
    return (
        pl.DataFrame({"row": rows, "reason": reasons}, NO_ERRORS.schema) if len(rows) else NO_ERRORS
    )


def encode_text(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct strings, and the index of each cell among them (null for null)."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    return distinct, text.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)


def is_mixed(cells: pl.Series) -> bool:
    """Whether a column mixes typed numbers with text, as Excel and JSON allow."""
    return cells.dtype == pl.Struct({"number": pl.Float64, "text": pl.String})


def convert_to_text(cells: pl.Series) -> pl.Series:
    """The cells of any column type as strings."""
    dtype = cells.dtype
    if is_mixed(cells):
        numbers = cells.struct["number"].cast(pl.String).str.strip_suffix(".0")
        return cells.struct["text"].fill_null(numbers)
    if dtype == pl.Duration:
        return cells.dt.to_string("polars")
    if dtype.is_nested() or dtype.is_extension() or dtype in (pl.Binary, pl.Object):
        raise InputError(f"column {cells.name!r} holds {dtype}, not numbers or labels")
    text = cells.cast(pl.String)
    return text.str.replace(r"( 00:00:00)?\.0+$", "") if dtype == pl.Datetime else text


def describe_cell(cells: pl.Series, row: int) -> str:
    """A cell, shortened and quoted for a message."""
    return repr((convert_to_text(cells.slice(int(row), 1))[0] or "")[:60])
