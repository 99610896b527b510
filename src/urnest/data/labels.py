"""Integer codes for labels."""

import datetime
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from urnest.data.conversion import NUMBER_TYPES
from urnest.errors import InputTypeError
from urnest.numerics.arrays import to_row_list
from urnest.numerics.jit import Array

YES_NO_SPELLINGS = frozendict(yes="no", true="false", y="n", t="f")
"""The lowercase spellings of a binary outcome, the positive one first."""
BINARY_VALUES = frozendict(
    dict.fromkeys([*YES_NO_SPELLINGS, "1"], 1.0)
    | dict.fromkeys([*YES_NO_SPELLINGS.values(), "0"], 0.0)
)
"""The number that each spelling stands for."""

Region = Collection[Any] | slice | Callable[[Any], bool]
"""A set of labels, `slice(low, high)` for the interval (low, high], or a predicate."""

_MAX_HASHED_LENGTH = 200
"""For longer numeric arrays, NumPy is faster than a dict."""
_MAX_RANGE_PER_LABEL = 4
"""Integers use a lookup table if it has fewer entries than this for each label."""


def _factorize_by_lookup(labels: Array, minimum: Any) -> tuple[list[Any], Array]:
    """`factorize` for integers in a narrow range, without sorting them."""
    if labels.dtype == np.uint64:
        offsets = (labels - minimum).astype(np.int64)
    else:
        offsets = labels.astype(np.int64) - np.int64(minimum)
    table = np.full(offsets.max() + 1, -1)
    table[offsets[::-1]] = np.arange(len(labels) - 1, -1, -1)
    first_rows = np.sort(table[table >= 0])
    table[offsets[first_rows]] = np.arange(len(first_rows))
    return labels[first_rows].tolist(), table[offsets]


def _factorize_by_sorting(labels: Array) -> tuple[list[Any], Array]:
    distinct, codes = np.unique(labels, return_inverse=True)
    first_rows = np.empty(len(distinct), np.int64)
    first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
    order = np.argsort(first_rows)
    return distinct[order].tolist(), np.argsort(order)[codes]


def factorize(labels: Array) -> tuple[list[Any], Array]:
    """The distinct labels in order of appearance, and the index of each label among them."""
    if labels.dtype.kind in "biuf" and labels.ndim == 1 and len(labels) > _MAX_HASHED_LENGTH:
        if labels.dtype.kind in "iu":
            minimum = labels.min()
            if int(labels.max()) - int(minimum) < _MAX_RANGE_PER_LABEL * len(labels):
                return _factorize_by_lookup(labels, minimum)
        return _factorize_by_sorting(labels)
    if labels.dtype in ("datetime64[ns]", "timedelta64[ns]"):
        # `tolist` gives integers for nanoseconds, and datetime objects for microseconds.
        microseconds = labels.astype(f"{labels.dtype.char}8[us]")
        labels = microseconds if np.array_equal(microseconds, labels) else labels
    items = list(map(tuple, labels.tolist())) if labels.ndim > 1 else labels.tolist()
    try:
        index = {label: code for code, label in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise InputTypeError(
            f"a label must be hashable, as strings and tuples are: {error}"
        ) from None
    return list(index), np.fromiter(map(index.__getitem__, items), np.int64, len(items))


def check_single_type(values: Array) -> None:
    """Refuse data that would become labels by accident: text among numbers, or dates."""
    if values.dtype.kind in "mMc":
        raise InputTypeError(f"the data are of type {values.dtype}; convert them to real numbers")
    distinct = factorize(values)[0]
    example_by_type = dict(zip(map(type, reversed(distinct)), reversed(distinct), strict=True))
    # One example of a number under True, and one of any other type under False.
    examples = {isinstance(label, NUMBER_TYPES): label for label in example_by_type.values()}
    if len(examples) > 1:
        raise InputTypeError(
            f"the data mix numbers, such as {examples[True]!r}, with other types, such as "
            f"{examples[False]!r}; correct them, or fit with kind='labels'"
        )
    if isinstance(distinct[0], complex | datetime.date | datetime.timedelta):
        raise InputTypeError(
            f"the data are of type {type(distinct[0]).__name__}; convert them to real numbers"
        )


def is_in_region(region: Region, values: Array) -> Array:
    if isinstance(region, slice):
        low = -np.inf if region.start is None else region.start
        high = np.inf if region.stop is None else region.stop
        return (values > low) & (values <= high)
    predicate = region if callable(region) else region.__contains__
    return np.array([predicate(value) for value in to_row_list(values)], bool)


def get_group_indices(codes: Array) -> list[Array]:
    """The ascending row indices of each code from 0 to the maximum."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def get_label_sort_key(label: Any) -> tuple[float, str]:
    """Order numbers and numeric text by value, then other labels alphabetically."""
    try:
        number = float(label)
    except TypeError, ValueError, OverflowError:
        number = np.inf
    return (np.inf if np.isnan(number) else number), str(label)
