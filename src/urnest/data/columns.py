"""Parsers of the optional columns of `Observations`.

Each takes the user's column, its name and the number of rows, and leaves missing entries in place.
"""

import math
from typing import Any

import numpy as np

from urnest.data.conversion import find_missing_rows, is_container, is_numeric
from urnest.data.labels import BINARY_VALUES, factorize
from urnest.data.space import LABELS, NUMBERS
from urnest.data.time import convert_times
from urnest.errors import InputError
from urnest.numerics.arrays import unwrap_scalar
from urnest.numerics.jit import Array

EVENT_CODING = (
    "events are true or false: yes, true or 1 where the duration ended, and no, false or 0 where "
    "it is censored; from the coding 1 = censored, 2 = ended, subtract 1"
)
_MAX_TOTAL_COUNT = 2**53
"""Beyond this, float64 cannot count exactly."""


def _check_entries(is_invalid: Array, values: Array, name: str, requirement: str) -> None:
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(f"{name}[{index}] is {values[index]:g}; {name} {requirement}")


def _parse_nonnegative(column: Any, name: str, _row_count: int) -> Array:
    values = NUMBERS.parse_rows(column)[0]
    is_invalid = (values < 0) | (values == math.inf)
    _check_entries(is_invalid, values, name, "are finite and not negative")
    return values


def _parse_whole_numbers(column: Any, name: str, row_count: int) -> Array:
    values = _parse_nonnegative(column, name, row_count)
    requirement = "are whole numbers; proportions and survey weights do not say how much was seen"
    _check_entries(values > np.floor(values), values, name, requirement)
    if (total := np.nansum(values)) > _MAX_TOTAL_COUNT:
        raise InputError(f"the {name} add up to {total:g}, and the limit is 2^53")
    return values


def _repeat_scalar(column: Any, values: Array, row_count: int) -> Array:
    """Return the parsed `values` of `column`, where one number applies to every row."""
    if is_container(column) and getattr(column, "shape", None) != ():
        return values
    return values.repeat(row_count)


def _parse_trials(column: Any, name: str, row_count: int) -> Array:
    values = _repeat_scalar(column, NUMBERS.parse_rows(column)[0], row_count)
    return _parse_whole_numbers(values, name, row_count)


def _parse_standard_errors(column: Any, name: str, row_count: int) -> Array:
    values = NUMBERS.parse_rows(column)[0]
    _check_entries(values < 0, values, name, "are not negative")
    return _repeat_scalar(column, values, row_count)


def _parse_exposure(column: Any, name: str, row_count: int) -> Array:
    return _repeat_scalar(column, _parse_nonnegative(column, name, row_count), row_count)


def _parse_indicators(column: Any, name: str, row_count: int) -> Array:
    cells = _parse_labels(column, name, row_count)
    is_missing = find_missing_rows(cells)
    if is_numeric(cells):
        values = cells.astype(np.float64, copy=False)
    else:
        labels, codes = factorize(cells[~is_missing])
        numbers = [BINARY_VALUES.get(str(x).strip().lower().removesuffix(".0")) for x in labels]
        values = np.full(len(cells), np.nan)
        values[~is_missing] = np.array(numbers, np.float64)[codes]
    if (is_invalid := (values != 0) & (values != 1) & ~is_missing).any():
        index = int(is_invalid.argmax())
        raise InputError(f"{name}[{index}] is {unwrap_scalar(cells[index])!r}; {EVENT_CODING}")
    return values


def _parse_numbers(column: Any, _name: str, _row_count: int) -> Array:
    return NUMBERS.parse_rows(column)[0]


def _parse_labels(column: Any, _name: str, _row_count: int) -> Array:
    return LABELS.parse_rows(list(column) if isinstance(column, tuple) else column)[0]


def _parse_times(column: Any, _name: str, _row_count: int) -> Array:
    return convert_times(column)


def parse_covariates(column: Any, name: str, row_count: int) -> Array:
    """Return a (rows, columns) array. A vector is one row if `row_count` is 1, else one column."""
    values, shape = NUMBERS.parse_rows(column)
    if len(shape) > 2:
        raise InputError(f"{name} have shape {shape}; pass a table with a row for each observation")
    if np.isinf(values).any():
        raise InputError(f"{name} hold an infinite value; remove or correct it")
    if len(shape) == 2:
        return values.reshape(shape)
    if not len(values):  # a table without columns
        return np.empty((row_count, 0))
    return values[None] if row_count == 1 else values[:, None]


COLUMN_PARSERS = frozendict(
    counts=_parse_whole_numbers,
    weights=_parse_nonnegative,
    trials=_parse_trials,
    standard_errors=_parse_standard_errors,
    exposure=_parse_exposure,
    times=_parse_times,
    events=_parse_indicators,
    entry_times=_parse_nonnegative,
    interval_starts=_parse_numbers,
    covariates=parse_covariates,
    groups=_parse_labels,
    strata=_parse_labels,
    clusters=_parse_labels,
    latent=_parse_labels,
)


def _check_complete(values: Array, name: str, row_count: int) -> Array:
    if len(values) != row_count:
        raise InputError(f"there are {row_count} observations but {len(values)} {name}")
    _check_entries(np.isnan(values), values, name, "are finite and not negative")
    return values


def parse_weights(column: Any, name: str, row_count: int) -> Array:
    """Return `row_count` finite, non-negative numbers, none of them missing."""
    return _check_complete(_parse_nonnegative(column, name, row_count), name, row_count)


def parse_counts(column: Any, row_count: int) -> Array:
    """Return `row_count` whole numbers of repetitions, none of them missing."""
    return _check_complete(_parse_whole_numbers(column, "counts", row_count), "counts", row_count)
