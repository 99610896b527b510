"""JSON Lines and JSON arrays of objects.

Polars' JSON reader is not used: it rejects NaN, casts numbers to text in a column that also holds
a string, and cannot skip an invalid line.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from urnest.errors import InputError
from urnest.io.table import Table, combine_cells, fold_name

type Record = tuple[int, dict[str, Any]]
"""A line number and its object."""
type Problems = list[tuple[int, str]]

_DECODER = json.JSONDecoder()
_MAX_KEYS = 10_000
"""Bounds the null padding, which is quadratic where each object has keys of its own."""


def decode_json(text: str) -> Any:
    try:
        value = _DECODER.decode(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()  # rejects a lone surrogate
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"it is not valid JSON ({error})") from None
    return value


def decode_lines(lines: Iterable[bytes], first_line: int, problems: Problems) -> Iterator[Record]:
    """Yield the objects, and append the invalid lines to `problems`."""
    for line_number, line in enumerate(lines, first_line):
        try:
            if not line.strip():
                continue
            if not isinstance(record := decode_json(line.decode()), dict):
                raise InputError("it is not a JSON object")
            yield line_number, record
        except InputError as error:
            problems.append((line_number, str(error)))


def _build_column(values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types & {list, dict}:  # a nested dtype, which cell parsing refuses if the column is used
        return pl.Series([[]], dtype=pl.List(pl.String)).new_from_index(0, len(values))
    if types == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if types == {int}:
        with suppress(TypeError, OverflowError):
            return pl.Series(values, dtype=pl.Int64)
    # An integer that Float64 would round stays exact as text.
    numbers = [
        value if type(value) is float or (type(value) is int and abs(value) <= 2**53) else None
        for value in values
    ]
    text = [
        None if number is not None or value is None else str(value)
        for value, number in zip(values, numbers, strict=True)
    ]
    return combine_cells(
        pl.Series(numbers, dtype=pl.Float64).fill_nan(None), pl.Series(text, dtype=pl.String)
    )


def build_table(records: Iterable[Record], names: Sequence[str] = ()) -> Table:
    """A column for each of `names` and for each other key; an absent key is null."""
    columns: dict[str, list[Any]] = defaultdict(list, {name: [] for name in names})
    line_numbers: list[int] = []
    for row_index, (line_number, record) in enumerate(records):
        line_numbers.append(line_number)
        for key, value in record.items():
            column = columns[key]
            if len(column) < row_index:
                if len(columns) > _MAX_KEYS:
                    raise InputError(
                        f"the JSON objects have more than {_MAX_KEYS:,} different keys"
                    )
                column += [None] * (row_index - len(column))
            column.append(value)
    values = list(columns.values())

    def load_columns(indices: list[int]) -> Iterator[pl.Series]:
        for index in indices:
            yield _build_column(values[index] + [None] * (len(line_numbers) - len(values[index])))

    return Table(list(columns), np.array(line_numbers, np.int64), load_columns)


def select_keys(
    records: Iterable[Record], names: list[str], problems: Problems
) -> Iterator[Record]:
    """Yield each record's values for `names`, which match keys in any letter case."""
    for line_number, record in records:
        if not all(name in record for name in names):
            folded = {fold_name(key): value for key, value in record.items()}
            if absent := [name for name in names if fold_name(name) not in folded]:
                problems.append((line_number, f"it has no {absent[0]!r}, only {list(record)[:60]}"))
                continue
            record = {name: record.get(name, folded[fold_name(name)]) for name in names}
        selected = {name: record[name] for name in names}
        if any(isinstance(value, list | dict) for value in selected.values()):
            problems.append((line_number, "it has an array or object in place of a value"))
        else:
            yield line_number, selected
