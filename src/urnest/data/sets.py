"""The space in which one observation is a set of labels."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

from urnest.data.conversion import find_missing_rows
from urnest.data.space import Space
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array


def _list_items(collection: Any, name: str, content: str) -> list[Any]:
    is_table = len(getattr(collection, "shape", ())) > 1
    if is_table or isinstance(collection, str | bytes | Mapping):
        raise InputTypeError(f"{name} is a {type(collection).__name__}; pass a list of {content}")
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(collection, method):
            collection = getattr(collection, method)()
    if not isinstance(collection, Iterable):
        raise InputTypeError(f"{name} is {collection!r}; pass a list of {content}")
    return list(collection)


def _parse_set(collection: Any, index: int) -> frozenset[Any]:
    items = _list_items(collection, f"observation {index}", "labels")
    try:
        labels = frozenset(items)
    except TypeError as error:
        raise InputTypeError(f"observation {index} has an unhashable label: {error}") from None
    if find_missing_rows(as_object_array(labels)).any():
        raise InputError(f"observation {index} has a missing label (NaN or None)")
    return labels


@dataclass(frozen=True)
class SetSpace(Space):
    """A `set` or `frozenset` is one observation. Any other container holds several collections."""

    def parse_rows(self, data: Any) -> tuple[Array, tuple[int, ...]]:
        """One frozenset for each observation, and the shape in which the user arranged them."""
        if isinstance(data, Set):
            return as_object_array([_parse_set(data, 0)]), ()
        rows = _list_items(data, "the data", "sets")
        sets = (None if row is None else _parse_set(row, k) for k, row in enumerate(rows))
        return as_object_array(sets), (len(rows),)


SETS = SetSpace(is_numeric=False)
