"""A result's records as JSON values and dataframes."""

import datetime
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
lazy import narwhals as nw

from urnest.errors import InputError

type Record = Mapping[str, Any]
"""One row of a table: a scalar, or None, for each column name."""

Backend = Literal["polars", "pandas", "pyarrow"]

_COLUMN_TYPES = (bool, float, str, datetime.datetime, datetime.date, datetime.timedelta)
_INT64_RANGE = range(-(2**63), 2**63)


def convert_to_json_value(value: Any) -> Any:
    """Convert NumPy values to Python's, recursively. JSON has no infinity or NaN: they are None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: convert_to_json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [convert_to_json_value(item) for item in value]
    return value


def build_dataframe(records: Sequence[Record], backend: Backend) -> Any:
    """Return a table with a row for each record, and a column for each key of any record."""
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name) for record in records] for name in names}
    return convert_columns_to_dataframe(columns, backend)


def convert_columns_to_dataframe(columns: Mapping[str, Any], backend: Backend) -> Any:
    """Return a table of `columns`, each a numeric array or a list of cells."""
    if backend not in get_args(Backend):
        raise InputError(
            f"backend is {backend!r}; it must be one of {', '.join(get_args(Backend))}"
        )
    typed = {
        name: cells if isinstance(cells, np.ndarray) else _unify_types(cells)
        for name, cells in columns.items()
    }
    return nw.from_dict(typed, backend=backend).to_native()


def _unify_types(cells: list[Any]) -> list[Any]:
    """Give the cells one type that every backend stores. Tuples and mixed labels become text."""
    if any(issubclass(cell_type, np.generic) for cell_type in set(map(type, cells))):
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    present = [cell for cell in cells if cell is not None]
    types = set(map(type, present))
    if types == {int} and min(present) in _INT64_RANGE and max(present) in _INT64_RANGE:
        return cells
    if len(types) == 1 and isinstance(present[0], _COLUMN_TYPES):
        return cells
    convert = float if types == {int, float} else str
    return [None if cell is None else convert(cell) for cell in cells]
