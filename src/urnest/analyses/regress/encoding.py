"""A table's target and predictors as the numeric arrays that a conditional rule takes."""

import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import narwhals as nw

from urnest.analyses.regress.times import (
    CalendarFeatures,
    convert_durations,
    is_duration_column,
    is_timestamp_column,
)
from urnest.core.registry import register
from urnest.data.conversion import as_array, find_missing_rows, get_named_columns, is_numeric
from urnest.data.labels import check_single_type, factorize, get_label_sort_key
from urnest.errors import InputError, InputTypeError, UnseenValueWarning
from urnest.numerics.jit import Array
from urnest.reporting.text import format_count
from urnest.rules.conditional.model import (
    MAX_COLUMN_COUNT,
    MAX_TREE_COLUMN_COUNT,
    check_column_count,
)
from urnest.rules.density.roundoff import remove_roundoff

_MAX_LABEL_COUNT = 100
"""The limit for the classes of a target, and for a predictor that is encoded as indicators."""
_MAX_DISTINCT_PROPORTION = 0.95
"""A column with more distinct labels for each row is an identifier or free text."""
_MIN_IDENTIFIER_ROW_COUNT = 10
_MAX_NOTE_COLUMN_COUNT = 5
_PACKAGE_DIRECTORY = str(Path(__file__).parents[2])


def factorize_with_missing(column: Array) -> tuple[list[Any], Array]:
    """As `factorize`, with None as the label of every missing value."""
    labels = column.astype(object)
    labels[find_missing_rows(column)] = None
    return factorize(labels)


def encode_target(name: str, column: Array, has_labels: bool) -> tuple[Array, list[Any] | None]:
    """Return numbers and None, or class indices and the sorted classes. No value is missing."""
    values = remove_roundoff(as_array(column))
    if not has_labels and values.dtype.kind in "iuf" and not np.isin(values, [0, 1]).all():
        if np.isinf(values).any() or np.ptp(values) == 0:
            raise InputError(f"column {name!r} is constant or has an infinite value")
        return values.astype(np.float64), None
    if values.dtype.kind == "f" and (values % 1 == 0).all():
        values = values.astype(np.int64)
    labels, codes = factorize(values)
    if not 2 <= len(labels) <= _MAX_LABEL_COUNT:
        raise InputError(
            f"column {name!r} has {len(labels):,} labels; from 2 to {_MAX_LABEL_COUNT} are needed"
        )
    classes = sorted(labels, key=get_label_sort_key)
    return np.array([classes.index(label) for label in labels])[codes], classes


def validate_weights(weights: Any, name: str, row_count: int) -> Array:
    """Return one finite, non-negative float for each row, of which at least one is positive."""
    values = as_array(weights)
    if values.shape != (row_count,):
        raise InputError(f"{name} has shape {values.shape}, but there are {row_count:,} rows")
    if not is_numeric(values):
        raise InputTypeError(f"{name} must hold numbers")
    values = values.astype(np.float64)
    if (is_invalid := ~np.isfinite(values) | (values < 0)).any():
        index = int(is_invalid.argmax())
        raise InputError(f"{name}[{index}] is {values[index]}; it must be finite and non-negative")
    if not values.any():
        raise InputError(f"{name} is zero for all rows; at least one weight must be positive")
    return values


def get_categorical_names(table: Any) -> set[str]:
    """Return the columns with a categorical dtype, in which whole numbers are labels."""
    frame = nw.from_native(table, pass_through=True)
    dtypes: dict[Any, Any]
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        dtypes = dict(frame.collect_schema())
    elif isinstance(table, Mapping):
        dtypes = {name: getattr(column, "dtype", None) for name, column in table.items()}
    else:
        return set()
    return {
        str(name)
        for name, dtype in dtypes.items()
        if type(dtype).__name__ in ("Categorical", "CategoricalDtype", "Enum")
    }


def _factorize_serializable(name: str, column: Array) -> tuple[list[Any], Array]:
    """As `factorize_with_missing`. A label such as `pandas.Interval` is replaced by its text."""
    try:
        labels, codes = factorize_with_missing(column)
    except InputTypeError as error:
        raise InputTypeError(f"column {name!r}: {error}") from None
    plain_types = (str, int, float, bool, bytes, type(None))
    return [label if type(label) in plain_types else str(label) for label in labels], codes


def _convert_numbers(name: str, column: Array) -> Array:
    with suppress(OverflowError):
        if is_numeric(column) and not np.isinf(numbers := column.astype(np.float64)).any():
            return numbers
    raise InputError(f"column {name!r} must hold finite numbers or missing values")


@register("NumberEncoder")
@dataclass(frozen=True, eq=False)
class NumberEncoder:
    """Numbers, durations or timestamps. A missing value is the median, with an indicator column."""

    name: str
    is_duration: bool
    calendar: CalendarFeatures | None
    medians: Array
    has_missing_indicator: bool

    @classmethod
    def fit(
        cls,
        name: str,
        column: Array,
        is_duration: bool = False,
        calendar: CalendarFeatures | None = None,
    ) -> Self:
        features = cls(name, is_duration, calendar, np.empty(0), False)._convert(column)
        is_missing = np.isnan(features[:, 0])
        medians = np.median(features[~is_missing], axis=0)
        return cls(name, is_duration, calendar, medians, bool(is_missing.any()))

    @property
    def column_count(self) -> int:
        return len(self.medians) + self.has_missing_indicator

    def _convert(self, column: Array) -> Array:
        if self.calendar is not None:
            return self.calendar.transform(self.name, column)
        convert = convert_durations if self.is_duration else _convert_numbers
        return convert(self.name, column)[:, None]

    def encode(self, column: Array) -> tuple[Array, Array]:
        """Return the covariates, and a mask of the rows whose value the fit has not seen."""
        features = self._convert(column)
        is_missing = np.isnan(features[:, 0])
        features[is_missing] = self.medians
        if self.has_missing_indicator:
            return np.column_stack([features, is_missing]), np.zeros(len(column), bool)
        return features, is_missing


@register("LabelEncoder")
@dataclass(frozen=True, eq=False)
class LabelEncoder:
    """A code or an indicator for each label. A missing value is a label too.

    An unseen label has the code −1, or zero in every indicator.
    """

    name: str
    labels: list[Any]
    uses_indicators: bool

    @property
    def column_count(self) -> int:
        return len(self.labels) if self.uses_indicators else 1

    def encode(self, column: Array) -> tuple[Array, Array]:
        """Return the covariates, and a mask of the rows whose label the fit has not seen."""
        labels, codes = _factorize_serializable(self.name, column)
        code_by_label = {label: code for code, label in enumerate(self.labels)}
        codes = np.array([code_by_label.get(label, -1) for label in labels], np.int64)[codes]
        if self.uses_indicators:
            return codes[:, None] == np.arange(len(self.labels)), codes < 0
        return codes[:, None], codes < 0

    def add_labels(self, column: Array) -> Self:
        """Return an encoder in which the unseen labels of `column` have the next codes."""
        labels = self.labels + _factorize_serializable(self.name, column)[0]
        return replace(self, labels=list(dict.fromkeys(labels)))


def _fit_label_encoder(name: str, column: Array, uses_indicators: bool) -> LabelEncoder | None:
    labels = list(dict.fromkeys(_factorize_serializable(name, column)[0]))
    if uses_indicators and len(labels) > min(_MAX_LABEL_COUNT, max(len(column) / 2, 2)):
        raise InputError(
            f"column {name!r} has {len(labels):,} different labels, too many for the smooth and "
            "copula rules; exclude it, or use the rule 'trees'"
        )
    is_identifier = len(labels) > _MAX_DISTINCT_PROPORTION * len(column)
    if is_identifier and len(column) >= _MIN_IDENTIFIER_ROW_COUNT:
        return None
    return LabelEncoder(name, labels, uses_indicators)


def _fit_encoder(
    name: str, column: Array, is_categorical: bool, uses_indicators: bool
) -> NumberEncoder | LabelEncoder | None:
    """Return None for a column that is empty or an identifier."""
    if column.ndim != 1 or column.dtype.kind == "c":
        raise InputTypeError(f"column {name!r} must hold one real number, label or time a row")
    values = column[~find_missing_rows(column)]
    if not len(values):
        return None
    if is_timestamp_column(values):
        return NumberEncoder.fit(name, column, calendar=CalendarFeatures.fit(name, values))
    if is_duration_column(values):
        return NumberEncoder.fit(name, column, is_duration=True)
    # Fractional categories are measurements that were stored in a dictionary encoding.
    if is_categorical and not (values.dtype.kind == "f" and (values % 1).any()):
        return _fit_label_encoder(name, column, uses_indicators)
    if is_numeric(values):
        if uses_indicators or not all(isinstance(value, bool | np.bool_) for value in values):
            return NumberEncoder.fit(name, column)
        return _fit_label_encoder(name, column, uses_indicators)
    try:
        check_single_type(values)
    except TypeError as error:
        message = str(error).replace("fit with kind='labels'", "convert the column to text")
        raise InputTypeError(f"column {name!r}: {message}") from None
    return _fit_label_encoder(name, column, uses_indicators)


def _describe_unseen(examples: Mapping[str, Any], row_count: int) -> str:
    details = [
        f"{name!r} is missing" if value is None else f"{name!r} has {value!r}"
        for name, value in list(examples.items())[:_MAX_NOTE_COLUMN_COUNT]
    ]
    if len(examples) > len(details):
        details.append(format_count(len(examples) - len(details), "more column"))
    return (
        f"Values that the fit has not seen are in {format_count(row_count, 'row')}: "
        f"{', '.join(details)}. Such a label is predicted as a new level, and such a missing "
        "number as the median."
    )


@register("PredictorEncoder")
@dataclass(frozen=True, eq=False)
class PredictorEncoder:
    """Converts named columns to covariates, with the encodings of the training columns."""

    encoders: list[NumberEncoder | LabelEncoder]
    ignored_names: list[str]
    """The training columns that are empty, or have a different label in almost every row."""

    @classmethod
    def fit(
        cls, columns: Mapping[str, Array], rule_name: str, categorical_names: Collection[str] = ()
    ) -> Self:
        """Encode labels as codes for the rule "trees", and as indicators for the others."""
        uses_indicators = rule_name != "trees"
        encoders = {
            name: _fit_encoder(name, column, name in categorical_names, uses_indicators)
            for name, column in columns.items()
        }
        used = [encoder for encoder in encoders.values() if encoder is not None]
        if not used:
            raise InputError(
                f"every predictor, such as column {next(iter(columns))!r}, is empty or has a "
                "different label in almost every row"
            )
        check_column_count(
            sum(encoder.column_count for encoder in used),
            MAX_COLUMN_COUNT if uses_indicators else MAX_TREE_COLUMN_COUNT,
        )
        return cls(used, [name for name, encoder in encoders.items() if encoder is None])

    @property
    def column_slices(self) -> dict[str, slice]:
        """The covariates of each column that is used."""
        offsets = accumulate((encoder.column_count for encoder in self.encoders), initial=0)
        return {
            encoder.name: slice(*bounds)
            for encoder, bounds in zip(self.encoders, pairwise(offsets), strict=True)
        }

    @property
    def categorical_indices(self) -> list[int]:
        """The covariates that hold codes."""
        slices = self.column_slices
        return [slices[name].start for name in self._get_code_encoders()]

    def _get_code_encoders(self) -> dict[str, LabelEncoder]:
        return {
            encoder.name: encoder
            for encoder in self.encoders
            if isinstance(encoder, LabelEncoder) and not encoder.uses_indicators
        }

    @property
    def imputed_names(self) -> list[str]:
        """The numeric columns that have missing values."""
        return [
            encoder.name
            for encoder in self.encoders
            if isinstance(encoder, NumberEncoder) and encoder.has_missing_indicator
        ]

    def add_labels(self, columns: Mapping[str, Array]) -> Self:
        """Return an encoder that has codes for the unseen labels of `columns`."""
        extended = {
            name: encoder.add_labels(columns[name])
            for name, encoder in self._get_code_encoders().items()
        }
        return replace(self, encoders=[extended.get(item.name, item) for item in self.encoders])

    def encode_with_note(self, columns: Mapping[str, Array]) -> tuple[Array, str | None]:
        """Return the covariates, and one note on all values that the fit has not seen, if any."""
        for encoder in self.encoders:
            if encoder.name not in columns:
                raise InputError(f"the rows to predict have no column {encoder.name!r}")
        row_count = len(columns[self.encoders[0].name])
        slices = self.column_slices
        covariates = np.empty((row_count, slices[self.encoders[-1].name].stop))
        has_unseen = np.zeros(row_count, bool)
        examples = {}
        for encoder in self.encoders:
            column = columns[encoder.name]
            covariates[:, slices[encoder.name]], is_unseen = encoder.encode(column)
            if is_unseen.any():
                has_unseen |= is_unseen
                examples[encoder.name] = factorize_with_missing(column[is_unseen][:1])[0][0]
        return covariates, _describe_unseen(examples, int(has_unseen.sum())) if examples else None

    def encode(self, columns: Mapping[str, Array]) -> Array:
        """Return the covariates, with one `UnseenValueWarning` if the fit has not seen a value."""
        covariates, note = self.encode_with_note(columns)
        if note is not None:
            warnings.warn(note, UnseenValueWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
        return covariates

    def encode_table(self, table: Any) -> Array:
        """As `encode`, for a dataframe or a mapping, whose other columns are not read."""
        return self.encode(get_named_columns(table, self.column_slices.__contains__))
