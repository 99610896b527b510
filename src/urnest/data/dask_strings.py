"""Undo Dask's conversion of object columns to strings.

By default Dask stores every object column as strings, so True becomes "True" and 1.5 "1.5". Where
the expression still holds the pandas source, the source's type decides. Otherwise strings are
parsed only if they are not labels and each is exactly what `str` gives for its parsed value.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

lazy import dask
lazy import pandas as pd

type Parser = Callable[[str], Any]

_VALUE_PRESERVING_NODES = frozenset(
    {"ArrowStringConversion", "Projection", "Filter", "Partitions", "Repartition", "ToFrame"}
)


def _parse_exactly(text: str) -> bool | int | float | str:
    """The boolean or number whose `str` is `text`, or else `text` itself."""
    if text in ("True", "False"):
        return text == "True"
    for number_type in (int, float):
        with suppress(ValueError):
            number = number_type(text)
            if str(number) == text and not (number_type is float and math.isnan(number)):
                return number
    return text


def _parse_number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


_PARSERS: frozendict[str, Parser] = frozendict(
    {
        "boolean": _parse_exactly,
        "integer": int,
        "integer-na": int,
        "floating": float,
        "mixed-integer-float": _parse_number,
        "decimal": Decimal,
    }
)
"""By the result of `pandas.api.types.infer_dtype` for the source column."""


def restore_object_columns(data: Any, keep_text: bool = False) -> Any:
    """A Dask series or dataframe whose stringified booleans and numbers have their types again.

    With `keep_text`, for labels and keys, strings of unknown source are never parsed.
    """
    if data.ndim == 1:
        return _restore_series(data, keep_text)
    if data.ndim != 2:
        return data
    restored = data.copy()
    for name in data.columns:
        restored[name] = _restore_series(data[name], keep_text)
    return restored


def _restore_series(series: Any, keep_text: bool) -> Any:
    parse = _select_parser(series, keep_text)
    if parse is None:
        return series
    return series.map_partitions(partial(_parse_partition, parse), meta=(series.name, object))


def _select_parser(series: Any, keep_text: bool) -> Parser | None:
    if not isinstance(series.dtype, pd.StringDtype):
        return None
    if dask.config.get("dataframe.convert-string") is False:
        return None
    source_type = _infer_source_type(_skip_value_preserving_nodes(series.expr), series.name)
    if source_type in _PARSERS:
        return _PARSERS[source_type]
    if keep_text:
        return None
    if any(_infer_source_type(node, series.name) == "string" for node in series.expr.walk()):
        return None
    # For ordinary text, the first partition decides without a pass over the data.
    if str in _collect_parsed_types(series.partitions[0]):
        return None
    # Digits alone are as likely to be codes as numbers, so {int} stays text.
    is_parseable = _collect_parsed_types(series) in ({bool}, {float}, {int, float})
    return _parse_exactly if is_parseable else None


def _skip_value_preserving_nodes(node: Any) -> Any:
    while type(node).__name__ in _VALUE_PRESERVING_NODES:
        node = node.frame
    return node


def _infer_source_type(node: Any, column_name: Any) -> str | None:
    """pandas' name for the type of a column's values, if `node` is a source that records it."""
    node_type = type(node).__name__
    if node_type.startswith("ReadParquet"):
        return "string"
    if not node_type.startswith("FromPandas"):
        return None
    source = node.operand("frame")._data
    if source.ndim == 1:
        return str(pd.api.types.infer_dtype(source))
    if column_name in source.columns:
        return str(pd.api.types.infer_dtype(source[column_name]))
    return None


def _collect_parsed_types(series: Any) -> set[type]:
    tasks = map(dask.delayed(_collect_partition_types), series.to_delayed())  # type: ignore[attr-defined,unused-ignore]
    return set().union(*dask.compute(*tasks))  # type: ignore[attr-defined,no-untyped-call,unused-ignore]


def _collect_partition_types(partition: Any) -> set[type]:
    parsed_types: set[type] = set()
    for text in partition.dropna().unique().tolist():
        parsed_types.add(type(_parse_exactly(text)))
        if str in parsed_types:
            break
    return parsed_types


def _parse_partition(parse: Parser, partition: Any) -> Any:
    values = [parse(text) if isinstance(text, str) else None for text in partition.tolist()]
    return pd.Series(values, partition.index, object, partition.name)
