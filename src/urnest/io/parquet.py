"""Parquet files, with columns converted to the plain types that cell parsing knows."""

import io
import json
import re
from functools import partial

import numpy as np
import polars as pl

from urnest.io.table import Table, translate_errors

_UNNAMED_INDEX = r"^__index_level_\d+__$"
"""The columns in which pandas stores an index that has no name."""
_translate_errors = partial(translate_errors, "Parquet", pl.exceptions.PolarsError, OSError)


def convert_to_plain_type(column: pl.Series) -> pl.Series:
    if isinstance(dtype := column.dtype, pl.Extension):
        column = column.ext.storage()
        if dtype.ext_name() == "pandas.period":
            return _convert_periods(column, json.loads(dtype.ext_metadata() or "{}")["freq"])
    if isinstance(column.dtype, pl.Decimal):  # through text, which rounds as reading a CSV does
        return column.cast(pl.String).cast(pl.Float64 if column.dtype.scale else pl.Int128)
    is_text = column.dtype in (pl.Categorical, pl.Enum, pl.Null)
    return column.cast(pl.String) if is_text else column


def _convert_periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """The start of each pandas Period, which is stored as a count of periods since 1970."""
    units = {"Y": "y", "Q": "q", "M": "mo", "W": "w", "D": "d", "h": "h", "min": "m", "s": "s"}
    unit = frequency.removesuffix("-DEC").removesuffix("-SUN")
    if unit not in units:
        return ordinals
    epoch = pl.datetime(1969, 12, 22) if unit == "W" else pl.datetime(1970, 1, 1)
    starts = pl.select(
        epoch.dt.offset_by(pl.lit(ordinals).cast(pl.String) + units[unit])
    ).to_series()
    if unit == "Q":
        return starts.dt.to_string("%YQ") + starts.dt.quarter().cast(pl.String)
    formats = {"Y": "%Y", "M": "%Y-%m", "W": "%F", "D": "%F"}
    return starts.dt.to_string(formats[unit]) if unit in formats else starts


@_translate_errors()
def parse_parquet(content: bytes) -> Table:
    # An index of text may label a total, so it is kept, but without a name.
    frame = pl.scan_parquet(io.BytesIO(content)).drop(
        pl.selectors.matches(_UNNAMED_INDEX) - pl.selectors.string()
    )
    schema = frame.collect_schema()
    names = ["" if re.match(_UNNAMED_INDEX, name) else name for name in schema]

    @_translate_errors()
    def load_columns(indices: list[int]) -> list[pl.Series]:
        return list(map(convert_to_plain_type, frame.select(pl.nth(indices)).collect()))

    line_numbers = np.arange(frame.select(pl.len()).collect().item()) + 1
    labels = [k for k, t in enumerate(schema.dtypes()) if t in (pl.String, pl.Categorical, pl.Enum)]
    return Table(names, line_numbers, load_columns, label_indices=labels)
