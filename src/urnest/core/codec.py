"""Rules, labels and arrays as JSON values, and back. Only registered classes are built."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from urnest.core.registry import get_registered_class, get_registered_name
from urnest.core.scipy_codec import decode_scipy_distribution, encode_scipy_distribution
from urnest.distributions.unseen import NewLabel
from urnest.errors import BadFile
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array

type ObjectMigration = Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]]

_JSON_TYPES = frozenset({bool, int, str, type(None)})
_CONTAINERS: frozendict[str, Any] = frozendict(tuple=tuple, set=set, frozenset=frozenset)
_TEXT_PARSERS: frozendict[str, Any] = frozendict(
    {
        "float": float,
        "Fraction": lambda text: Fraction(*map(int, text.split("/"))),
        "Decimal": Decimal,
        "bytes": bytes.fromhex,
        "datetime": datetime.datetime.fromisoformat,
        "date": datetime.date.fromisoformat,
    }
)


class Encoder:
    """Numeric arrays are collected in `arrays`, and the JSON holds their index."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._placeholders: dict[NewLabel, int] = {}

    def __call__(self, value: Any) -> Any:
        # The commonest types come first: a state with many keys has millions of values.
        value_type = type(value)
        if value_type in _JSON_TYPES or (value_type is float and math.isfinite(value)):
            return value
        if isinstance(value, np.ndarray):
            if value.dtype.kind not in "biuf":
                return {"objects": self(value.tolist())}
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, (list, range)):
            return [item if type(item) in _JSON_TYPES else self(item) for item in value]
        if isinstance(value, (np.timedelta64, datetime.timedelta)):
            return {"seconds": float(np.timedelta64(value) / np.timedelta64(1, "s"))}
        if isinstance(value, np.generic) and not isinstance(item := value.item(), np.generic):
            return self(item)
        name = value_type.__name__
        if name in _CONTAINERS:
            return {name: self(list(value))}
        if name in _TEXT_PARSERS:
            return {name: value.hex() if name == "bytes" else str(value)}
        if isinstance(value, slice):
            return {"slice": self([value.start, value.stop])}
        if isinstance(value, NewLabel):
            return {"new_label": self._placeholders.setdefault(value, len(self._placeholders))}
        if isinstance(value, Mapping):
            return {"dict": [self(list(value)), self(list(value.values()))]}
        if registered_name := get_registered_name(type(value)):
            fields = {f.name: self(getattr(value, f.name)) for f in dataclasses.fields(value)}
            return {"object": [registered_name, fields]}
        return {"scipy": self(encode_scipy_distribution(value))}


class Decoder:
    """The inverse of `Encoder`. `migrate_object` renames the classes and fields of old files."""

    def __init__(self, arrays: list[Array], migrate_object: ObjectMigration | None = None) -> None:
        self._migrate_object = migrate_object
        self._arrays = arrays
        self._placeholders: dict[int, NewLabel] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "object":
            return self._build_object(*content)
        if tag in _TEXT_PARSERS:
            return _TEXT_PARSERS[tag](content)
        content = self(content)
        builders = _CONTAINERS | {
            "array": self._arrays.__getitem__,
            "objects": as_object_array,
            "seconds": lambda seconds: datetime.timedelta(seconds=seconds),
            "slice": lambda bounds: slice(*bounds),
            "new_label": lambda number: self._placeholders.setdefault(number, NewLabel()),
            "dict": lambda columns: dict(zip(*columns, strict=True)),
            "scipy": lambda call: decode_scipy_distribution(*call),
        }
        return builders[tag](content)

    def _build_object(self, name: str, fields: dict[str, Any]) -> Any:
        if self._migrate_object is not None:
            name, fields = self._migrate_object(name, fields)
        if (cls := get_registered_class(name)) is None:
            raise BadFile(
                f"the saved class {name!r} is not registered; import the module that has it"
            )
        return cls(**{key: self(field) for key, field in fields.items()})
