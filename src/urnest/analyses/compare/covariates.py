"""Columns measured before assignment: numbers or categories, either with missing values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from urnest.data.conversion import as_array, get_column_names, is_container, is_numeric
from urnest.data.encoding import EncodedLabels, encode_labels, is_text_series
from urnest.data.space import NUMBERS
from urnest.errors import InputError
from urnest.numerics.jit import Array

MAX_LEVEL_COUNT = 1000
_HEAD_LENGTH = 100


@dataclass(frozen=True, eq=False)
class Covariate:
    """Floats with NaN where missing, or codes of `level_count` categories, 0 where missing."""

    name: str
    values: Array
    level_count: int = 0
    origin: float = 0.0
    """A typical number, which is subtracted so that sums of squares keep their precision."""

    def __getitem__(self, rows: Array | slice) -> Covariate:
        return replace(self, values=self.values[rows])

    @property
    def width(self) -> int:
        """The number of coefficients. A number has a second one for being missing."""
        return self.level_count or 2


def split_columns(table: Any, row_count: int) -> dict[str, Any]:
    """Return the named columns of a dataframe, a dict, a list of columns, or an array."""
    if isinstance(table, Mapping):
        return {str(name): column for name, column in table.items()}
    if (names := get_column_names(table)) is not None:
        keys = getattr(table, "column_names", None) or table.columns
        return {name: table[key] for name, key in zip(names, keys, strict=True)}
    is_list = isinstance(table, list | tuple) and len(table) != row_count
    if is_list and all(map(is_container, table)):
        columns = list(table)
    elif getattr(table, "ndim", None) == 2 or isinstance(table, list | tuple):
        array = as_array(list(table) if isinstance(table, tuple) else table)
        columns = list(array.T) if array.ndim == 2 else [array]
    else:
        columns = [table]
    names = [str(getattr(column, "name", None) or "") for column in columns]
    return {
        name if name and names.count(name) == 1 else f"covariate {index + 1}": column
        for index, (name, column) in enumerate(zip(names, columns, strict=True))
    }


def convert_covariate(name: str, column: Any) -> Array | EncodedLabels:
    """Return a column as floats if it is numeric, and else as labels."""
    if isinstance(column, EncodedLabels) or is_text_series(column):
        return encode_labels(column)
    array = as_array(list(column) if isinstance(column, tuple) else column)
    if array.ndim != 1:
        raise InputError(
            f"covariate {name!r} is not a column; pass its values, or name columns of a table in "
            "analyze_experiment"
        )
    return NUMBERS.parse_rows(array)[0] if is_numeric(array) else encode_labels(array)


def find_typical_value(values: Array) -> float | None:
    """Return the median of the leading finite values, if there are any."""
    present = values[:_HEAD_LENGTH]
    if not np.isfinite(present).all():
        present = values[np.isfinite(values)][:_HEAD_LENGTH]
    return float(np.sort(present)[len(present) // 2]) if len(present) else None


def check_level_count(name: str, level_count: int) -> None:
    if level_count > MAX_LEVEL_COUNT:
        raise InputError(
            f"covariate {name!r} has at least {level_count:,} categories, and the limit is "
            f"{MAX_LEVEL_COUNT:,}; check that it is not an ID, or convert it to numbers"
        )


def parse_covariate(name: str, column: Any, row_count: int) -> Covariate:
    converted = column if isinstance(column, Covariate) else convert_covariate(name, column)
    if isinstance(converted, EncodedLabels):
        check_level_count(name, len(converted.labels))
        converted = Covariate(name, converted.codes + 1, len(converted.labels) + 1)
    elif not isinstance(converted, Covariate):
        converted = Covariate(name, converted, origin=find_typical_value(converted) or 0.0)
    if len(converted.values) != row_count:
        raise InputError(
            f"there are {row_count} observations but {len(converted.values)} values of covariate "
            f"{name!r}"
        )
    return converted
