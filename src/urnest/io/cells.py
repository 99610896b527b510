"""Reading a whole column of a table, with an error at the first invalid cell."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from urnest.data.columns import EVENT_CODING
from urnest.data.labels import BINARY_VALUES
from urnest.errors import InputError
from urnest.io.labels import decode_labels, parse_labels
from urnest.io.numerals import MISSING_PATTERN, NOT_A_NUMBER, parse_numbers
from urnest.io.parsed import (
    NO_ERRORS,
    Parsed,
    State,
    convert_to_text,
    create_errors,
    describe_cell,
    encode_text,
)
from urnest.io.table import Table
from urnest.numerics.jit import Array

_LABELS_HINT = " (if the column holds labels, pass --kind labels, or --labels to regress)"
# Dates, and amounts in a notation that is not supported, would be meaningless as labels.
_NUMERIC_LOOKING = r"^\W?[+-]?\d[\d.,/: -]*$|^\D{0,4}\s\d+[.,]\d+$|^[+-]?\d+[.,]\d+\s"
_VALUES_PER_WORD = 6  # distinct cells for each distinct word, above which a column is numeric


def _has_digit(text: pl.Series) -> bool:
    return bool(text.str.contains(r"\d").any())


def _has_common_unit(words: pl.Series) -> bool:
    """Whether distinct cells differ only in their numbers, as "5 fl oz" and "8 fl oz" do."""
    if len(words) < 2 or not words.str.contains(r"^-?\d[\d.,]*([ '’_]|h\d)").all():
        return False
    return words.str.replace_all(r"-?\d[\d.,]*", "0").n_unique() == 1


def raise_first_error(table: Table, cells: pl.Series, errors: pl.DataFrame, hint: str = "") -> None:
    """Raise InputError for the first (row, reason) of `errors`, if there is one."""
    for row, reason in errors.head(1).rows():
        location = f"line {table.get_line_number(row)}: {describe_cell(cells, row)}"
        raise InputError(f"{location} in column {cells.name!r} {reason}{hint}")


class ColumnReader:
    """Reads the columns of one table. `options` is each column's initial parser state."""

    def __init__(self, table: Table, options: State | None = None) -> None:
        self.table = table
        self.states: dict[str, State] = defaultdict(lambda: dict(options or {}))

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column that had one."""
        return {name: state["unit"] for name, state in self.states.items() if state.get("unit")}

    def get_name(self, name: str | None) -> str:
        """A column's name as the header spells it."""
        return self.table.names[self.table.find_column(name)]

    def _get_numeric_cells(self, name: str | None) -> pl.Series:
        """A column's cells, as numbers if the parser has converted them and the options agree."""
        index = self.table.find_column(name)
        name = self.table.names[index]
        if index in self.table.numbers and self.states[name].get("decimal") != ",":
            return self.table.numbers[index].alias(name)
        return self.table.get_column(name)

    def _parse_numbers(self, cells: pl.Series) -> Parsed:
        return parse_numbers(cells, self.states[cells.name], self.table.delimiter)

    def read_numbers(self, name: str | None) -> Array:
        """Numbers, with NaN for missing cells."""
        cells = self._get_numeric_cells(name)
        values, errors = self._parse_numbers(cells)
        raise_first_error(self.table, cells, errors)
        return values

    def read_counts(self, name: str) -> Array:
        """Non-negative integers, none of them missing."""
        counts = self.read_numbers(name)
        is_valid = (counts >= 0) & (counts == np.floor(counts))
        if self.units.get(self.get_name(name)) in ("%", "‰"):
            is_valid[:] = False
        reason = "is not a count; counts are whole numbers, and proportions lack the sample size"
        self.check_rows(name, ~is_valid, reason)
        return counts

    def read_events(self, name: str) -> Array:
        """1 where a duration ended and 0 where it is censored, with NaN for missing cells."""
        events = self.read_values(name, allow_labels=False)
        is_invalid = (events != 0) & (events != 1) & ~np.isnan(events)
        self.check_rows(name, is_invalid, f"is not an event indicator; {EVENT_CODING}")
        return events

    def check_rows(self, name: str | None, is_invalid: Array, reason: str) -> None:
        """Raise InputError for the first cell of a column at which `is_invalid` is true."""
        errors = create_errors(np.flatnonzero(is_invalid), reason)
        raise_first_error(self.table, self._get_numeric_cells(name), errors)

    def read_labels(self, name: str | None, *, is_key: bool = False) -> Array:
        """Strings, with None for missing cells."""
        cells = self.table.get_column(name)
        self.states[cells.name].pop("unit", None)
        parsed = parse_labels(cells, self.states[cells.name], is_key=is_key)
        raise_first_error(self.table, cells, parsed.errors)
        return parsed.values

    def read_keys(self, names: Sequence[str]) -> Array:
        """Grouping keys. Several columns are joined by ", ", and a missing part gives None."""
        columns = [self.read_labels(name, is_key=True) for name in names]
        if len(columns) == 1:
            return columns[0]
        # Quoting a part that holds a comma keeps different combinations distinct.
        parts = [pl.Series(column.tolist(), dtype=pl.String) for column in columns]
        quoted = [
            part.str.replace_all('"', '""').str.replace('(?s)^.*[,"].*$', '"$0"') for part in parts
        ]
        return decode_labels(*encode_text(pl.select(pl.concat_str(quoted, separator=", "))[:, 0]))

    def read_values(
        self,
        name: str | None,
        *,
        allow_labels: bool = True,
        is_key: bool = False,
        hint: str = _LABELS_HINT,
    ) -> Array:
        """Numbers, 0 and 1 for yes/no, or else labels. `hint` ends the error for a mixed column."""
        cells = self._get_numeric_cells(name)
        errors = NO_ERRORS
        if cells.dtype != pl.String or _has_digit(cells.head()) or _has_digit(cells):
            values, errors = self._parse_numbers(cells)
            if errors.is_empty():
                return values
        words, codes = encode_text(convert_to_text(cells))
        words = words.str.strip_chars().str.to_lowercase()
        words = words.set(words.str.contains(MISSING_PATTERN), None)
        binary = words.replace_strict(dict(BINARY_VALUES), default=None).gather(codes)
        is_present = words.is_not_null().gather(codes)
        present_count = int(is_present.sum())
        if binary.count() == present_count:
            return binary.to_numpy()
        if not allow_labels:
            if 2 * binary.count() > present_count:
                rows = (binary.is_null() & is_present).arg_true()
                errors = create_errors(rows, "is not yes or no like the other values")
                raise_first_error(self.table, cells, errors)
            return self.read_numbers(name)
        text_codes = codes.gather(errors.filter(reason=NOT_A_NUMBER)["row"])
        # A few words, however frequent, do not turn many distinct numbers into labels.
        is_varied = words.count() > _VALUES_PER_WORD * text_codes.n_unique()
        is_numeric = words.str.contains(_NUMERIC_LOOKING).gather(codes).sum() > 0.9 * present_count
        is_numeric |= _has_common_unit(words.drop_nulls())
        if is_varied or is_numeric or 2 * len(text_codes) <= present_count:
            raise_first_error(self.table, cells, errors, hint)
        return self.read_labels(name, is_key=is_key)
