"""Columns of labels as integer codes, without a Python object for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import polars as pl

from urnest.data.conversion import as_array, find_missing_rows
from urnest.data.labels import factorize, get_label_sort_key
from urnest.errors import InputError
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array, jit
from urnest.numerics.threads import map_parallel

MISSING_CODE = -1
_HEAD_LENGTH = 256
"""A longer series is first compared with the labels of this many leading rows."""
_MAX_COMPARED_LABELS = 6
"""With more labels, hashing is faster than a comparison for each."""
_CHUNK_LENGTH = 1 << 18
_MAX_RANGE_PER_ROW = 4
"""Integers use a lookup table if it has fewer entries than this for each row."""


@dataclass(frozen=True, eq=False)
class EncodedLabels:
    """Distinct labels, and the int32 index of each row's label, or `MISSING_CODE`."""

    labels: Array
    codes: Array
    has_missing: bool

    def __len__(self) -> int:
        return len(self.codes)

    def recode(self, labels: Sequence[Any]) -> EncodedLabels:
        """Return the codes for another list, which contains every label that occurs."""
        current = self.labels.tolist()
        if current == list(labels):
            return self
        indices = {label: index for index, label in enumerate(labels)}
        table = np.array([*(indices.get(label, 0) for label in current), MISSING_CODE], np.int32)
        return EncodedLabels(as_object_array(labels), _look_up(table, self.codes), self.has_missing)

    def to_array(self) -> Array:
        """Return the codes, as floats with NaN if any is missing."""
        return np.where(self.codes < 0, np.nan, self.codes) if self.has_missing else self.codes


@jit
def _look_up(table: Array, codes: Array) -> Array:
    out = np.empty(len(codes), np.int32)
    for i in range(len(codes)):
        out[i] = table[codes[i]]
    return out


@jit
def _fill_low_bits(values: Array, out: Array) -> tuple[int, int]:
    """Fill int32 `out` with `values`, and return their minimum and maximum, in one pass."""
    minimum = values[0]
    maximum = values[0]
    for i in range(len(values)):
        minimum = min(minimum, values[i])
        maximum = max(maximum, values[i])
        out[i] = values[i]
    return minimum, maximum


@jit
def _mark_codes(codes: Array, code_count: int) -> Array:
    """Return whether each code occurs. The pass ends once all have."""
    is_present = np.zeros(code_count, np.bool_)
    absent_count = code_count
    for i in range(len(codes)):
        absent_count -= not is_present[np.uint64(codes[i])]
        is_present[np.uint64(codes[i])] = True
        if not absent_count:
            break
    return is_present


def _encode_integers(values: Array) -> EncodedLabels | None:
    """Encode integers or booleans in ascending order, if their range is narrow."""
    integers = np.ascontiguousarray(values, np.int64)
    codes = np.empty(len(values), np.int32)
    parts = [slice(k, k + _CHUNK_LENGTH) for k in range(0, len(values), _CHUNK_LENGTH)]
    ranges = map_parallel(lambda p: _fill_low_bits(integers[p], codes[p]), parts, _CHUNK_LENGTH)
    minimum = min(low for low, _ in ranges)
    code_count = max(high for _, high in ranges) - minimum + 1
    if code_count > min(_MAX_RANGE_PER_ROW * len(values), 2**31):
        return None
    if minimum:
        codes -= np.int64(minimum).astype(np.int32)  # both wrap around alike
    is_present = _mark_codes(codes, code_count)
    if not is_present.all():
        codes = _look_up(is_present.cumsum(dtype=np.int32) - 1, codes)
    return EncodedLabels((np.flatnonzero(is_present) + minimum).astype(values.dtype), codes, False)


def _encode_by_comparison(series: Any) -> EncodedLabels | None:
    """Encode a Narwhals series of text, if its leading rows show all of a few labels."""
    labels = sorted(set(series.head(_HEAD_LENGTH).to_list()), key=get_label_sort_key)
    if len(labels) > _MAX_COMPARED_LABELS:
        return None
    codes = np.zeros(len(series), np.uint8)
    match_count = (series == labels[0]).sum()
    for code, label in enumerate(labels[1:], start=1):
        is_match = series == label
        match_count += is_match.sum()
        codes += is_match.to_numpy().view(np.uint8) * np.uint8(code)
    if match_count < len(series):
        return None
    return EncodedLabels(as_object_array(labels), codes.astype(np.int32), False)


def is_text_series(column: Any) -> bool:
    """Return whether `column` is a series of strings or categories, without a pass over it."""
    if isinstance(column, np.ndarray | list | tuple):
        return False
    series = nw.from_native(column, series_only=True, pass_through=True)
    # The type of a pandas series of objects is inferred from its first values only.
    is_typed = isinstance(series, nw.Series) and str(getattr(column, "dtype", "")) != "object"
    return is_typed and series.dtype in (nw.String, nw.Categorical, nw.Enum)


def _encode_text(column: Any) -> EncodedLabels:
    """Encode a series of text in its own library."""
    series = nw.from_native(column, series_only=True)
    if not series.null_count() and (encoded := _encode_by_comparison(series)) is not None:
        return encoded
    if series.implementation.is_pandas():
        codes, labels = column.factorize()
    else:
        text = series.to_polars().cast(pl.String)
        labels = text.drop_nulls().unique(maintain_order=True)
        physical = text.cast(pl.Enum(labels)).to_physical().cast(pl.Int32)
        codes = physical.fill_null(MISSING_CODE).to_numpy()
    has_missing = bool(series.null_count())
    return EncodedLabels(as_object_array(labels.to_list()), codes.astype(np.int32), has_missing)


def convert_labels(column: Any) -> Array:
    """Convert a column of labels to an array. A table becomes a column of tuples."""
    sequence = list(column) if isinstance(column, tuple) else column
    array = np.atleast_1d(as_array(sequence, keep_integers=True, keep_text=True))
    if array.ndim > 2:
        raise InputError(f"labels have shape {array.shape}; pass a column or a table")
    if array.ndim == 1 or array.shape[1] == 1:
        return array.ravel()
    labels = as_object_array(map(tuple, array.tolist()))
    labels[find_missing_rows(array)] = None
    return labels


def encode_labels(column: Any) -> EncodedLabels:
    """Encode any column of labels. The order of the labels is unspecified."""
    if isinstance(column, EncodedLabels):
        return column
    if is_text_series(column) and len(column) > _HEAD_LENGTH:
        return _encode_text(column)
    array = convert_labels(column)
    is_integral = len(array) and np.can_cast(array.dtype, np.int64)
    if is_integral and (encoded := _encode_integers(array)) is not None:
        return encoded
    is_missing = find_missing_rows(array)
    codes = np.full(len(array), MISSING_CODE, np.int32)
    labels, codes[~is_missing] = factorize(array[~is_missing])
    return EncodedLabels(as_object_array(labels), codes, bool(is_missing.any()))
