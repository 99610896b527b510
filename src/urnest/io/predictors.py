"""Reading the predictors of a regression, the same way for the fit and for new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from urnest.analyses.regress.encoding import LabelEncoder
from urnest.analyses.regress.predictor import RegressionPredictor
from urnest.io.cells import ColumnReader, raise_first_error
from urnest.io.dates import parse_times
from urnest.io.labels import parse_labels
from urnest.io.numerals import MISSING_PATTERN
from urnest.io.parsed import State, convert_to_text, encode_text
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array

_INHERITED_STATE_KEYS = ("unit", "date_order", "label_variants", "na_labels")
"""The decimal mark is not inherited, as it is a property of each file."""
_DATE_SAMPLE_SIZE = 100
_NOT_A_DATE = r"^\D*$|^\s*[+-]?\d*[.,]?\d*\s*$"
"""Words and plain numbers, on which no date format is tried."""
_UTC_OFFSET = r":[\d.,]+ ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)\b"
_LABELS_HINT = " (if the column holds labels, pass --labels)"


def has_dates(reader: ColumnReader, name: str) -> bool:
    """Whether a column has a date type, or most of its first distinct cells are dates."""
    if reader.table.find_column(name) in reader.table.numbers:
        return False
    cells = reader.table.get_column(name)
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Date, pl.Datetime)
    sample = cells.drop_nulls().unique(maintain_order=True).head(_DATE_SAMPLE_SIZE)
    sample = sample.filter(~sample.str.contains(MISSING_PATTERN))
    if sample.str.contains(_NOT_A_DATE).all():
        return False
    parsed = parse_times(sample, {"has_dates": True})
    return bool(2 * (~parsed.invalid | parsed.ambiguous).sum() > len(sample))


def _get_time_zone(cells: pl.Series) -> str | None:
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dtype.time_zone
    return "UTC" if cells.dtype == pl.String and cells.str.contains(_UTC_OFFSET).any() else None


def _read_dates(reader: ColumnReader, name: str, hint: str = "") -> Array:
    cells = reader.table.get_column(name)
    state = reader.states[cells.name]
    state["has_dates"] = True
    values, errors = parse_times(cells, state)
    raise_first_error(reader.table, cells, errors, hint)
    time_zone = _get_time_zone(cells)
    if time_zone is None:
        return values
    # The encoder takes a datetime64 for local time, and these values are in UTC.
    times = pl.Series(values).dt.replace_time_zone("UTC").dt.convert_time_zone(time_zone)
    return as_object_array(times.to_list())


def read_predictor(reader: ColumnReader, name: str) -> Array:
    """Read a column of the training table as dates, numbers or labels."""
    if has_dates(reader, name):
        return _read_dates(reader, name, _LABELS_HINT)
    return reader.read_values(name, is_key=True, hint=_LABELS_HINT)


def get_inherited_state(reader: ColumnReader, name: str) -> State:
    """Return the parser state of a training column that also applies to new rows."""
    state = reader.states[name]
    return {key: state[key] for key in _INHERITED_STATE_KEYS if state.get(key)}


def _normalize_text(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.normalize("NFC")


def _remove_zero_fraction(text: pl.Series) -> pl.Series:
    return text.str.replace(r"^(-?\d+)[.,]0$", "$1")


def read_known_labels(reader: ColumnReader, name: str, labels: Sequence[Any]) -> Array:
    """Match cells with the training `labels`, and parse only the other cells.

    `parse_labels` decides from the whole column whether NA is missing and whether 1.0 is 1, so on
    its own it could read one cell differently in two files.
    """
    cells = reader.table.get_column(name)
    state = reader.states[cells.name]
    known = _normalize_text(pl.Series(list(map(str, labels)), dtype=pl.String))
    distinct, codes = encode_text(_normalize_text(convert_to_text(cells)))
    index_by_text = {text: index for index, text in enumerate(_remove_zero_fraction(known))}
    index_by_text |= {text: index for index, text in enumerate(known)}
    distinct_indices = [
        index_by_text.get(text, index_by_text.get(integer, -1))
        for text, integer in zip(distinct, _remove_zero_fraction(distinct), strict=True)
    ]
    indices = pl.Series(distinct_indices, dtype=pl.Int64).gather(codes).fill_null(-1)
    others = distinct.gather(codes).set(indices >= 0, None)
    if state.get("na_labels") != "keep":
        others = others.replace("NA", None)
    state["spellings"] = known.to_list()
    values, errors = parse_labels(others, state, is_key=True)
    raise_first_error(reader.table, cells, errors)
    known_values = as_object_array([*labels, None])[indices.to_numpy()]
    return np.where(indices.to_numpy() >= 0, known_values, values)


def read_new_rows(reader: ColumnReader, predictor: RegressionPredictor) -> dict[str, Array]:
    """Read each column that `predictor` uses, with the type that it had in the fit.

    An option that `reader` has takes precedence over the inherited parser state.
    """
    columns = {}
    for encoder in predictor.encoder.encoders:
        name = encoder.name
        state = reader.states[reader.get_name(name)]
        state.update(predictor.parser_states.get(name, {}) | state)
        if isinstance(encoder, LabelEncoder):
            labels = [label for label in encoder.labels if label is not None]
            if all(isinstance(label, bool) for label in labels):
                columns[name] = reader.read_values(name, allow_labels=False)
            else:
                columns[name] = read_known_labels(reader, name, labels)
        elif encoder.calendar is not None:
            columns[name] = _read_dates(reader, name)
        elif encoder.is_duration:
            columns[name] = (1e6 * reader.read_numbers(name)).round().astype("timedelta64[us]")
        else:
            columns[name] = reader.read_values(name, allow_labels=False)
    return columns
