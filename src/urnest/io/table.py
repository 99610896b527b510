"""Named columns whose rows know their line number."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl

from urnest.errors import InputError
from urnest.numerics.jit import Array

NO_DELIMITER = "\x1f"
"""The delimiter of a text file with one column."""
HEADER_SEARCH_ROWS = 100

type Rows = Sequence[Sequence[str]]


def fold_name(name: str) -> str:
    return " ".join(name.split()).casefold()


@dataclass(frozen=True)
class Table:
    """Columns that are loaded on first use.

    A column is String (text still to be parsed), a native type, or, where typed numbers are mixed
    with text, `Struct{number: Float64, text: String}` with at most one field set in each row.
    """

    names: list[str]
    line_numbers: Array
    load_columns: Callable[[list[int]], Iterable[pl.Series]]
    """Maps increasing column indices to their columns."""
    delimiter: str | None = None
    """None for typed formats."""
    label_indices: Sequence[int] | None = None
    """The only columns that can hold the label of a summary row, if the parser determined them."""
    cache: dict[int, pl.Series] = field(default_factory=dict)
    numbers: dict[int, pl.Series] = field(default_factory=dict)
    """The text columns that the parser read as plain numbers, with a point as the decimal mark."""
    parse_head: Callable[[int], Table] | None = None
    """Parses at least this many rows, without a pass over the whole file."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    def find_column(self, name: str | None) -> int:
        """The index of a column, named in any letter case; None stands for the only column."""
        named = [(index, label) for index, label in enumerate(self.names) if label]
        listed = ", ".join(repr(label) for _, label in named[:60])
        if name is None:
            if len(named) != 1:
                raise InputError(f"specify which column to use, with --column; there are {listed}")
            return named[0][0]
        matches = [index for index, label in enumerate(self.names) if label == name]
        matches = matches or match_names(self.names, [name])
        if not matches:
            raise InputError(f"there is no column {name!r}; the columns are {listed}")
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are called {name!r}; rename all but one")
        return matches[0]

    def get_columns(self, indices: Sequence[int]) -> list[pl.Series]:
        if uncached := sorted(set(indices) - self.cache.keys()):
            self.cache.update(zip(uncached, self.load_columns(uncached), strict=True))
        return [self.cache[index] for index in indices]

    def get_column(self, name: str | None) -> pl.Series:
        index = self.find_column(name)
        if index not in self.cache and index not in self.numbers:
            # One more pass over the file serves all other columns.
            self.get_columns([k for k in range(len(self.names)) if k not in self.numbers])
        return self.get_columns([index])[0].alias(self.names[index])

    def get_typed_columns(self, indices: Sequence[int]) -> list[pl.Series]:
        """Like `get_columns`, but with the entries of `numbers` in place of their text."""
        self.get_columns([index for index in indices if index not in self.numbers])
        return [self.numbers[k] if k in self.numbers else self.cache[k] for k in indices]

    def get_line_number(self, row_index: int) -> int:
        return int(self.line_numbers[row_index])

    def select_rows(self, rows: Array | slice) -> Table:
        return Table(
            self.names,
            self.line_numbers[rows],
            lambda indices: [column[rows] for column in self.get_columns(indices)],
            self.delimiter,
            self.label_indices,
            {index: column[rows] for index, column in self.cache.items()},
            {index: column[rows] for index, column in self.numbers.items()},
        )


def match_names(names: Sequence[str], required_names: Sequence[str]) -> list[int]:
    """The indices of the required columns, or of all columns if none is required."""
    folded = set(map(fold_name, required_names))
    return [index for index, name in enumerate(names) if not folded or fold_name(name) in folded]


def combine_cells(numbers: pl.Series, text: pl.Series) -> pl.Series:
    """One column from typed numbers and text, each of which is null where the other is set."""
    if not numbers.count():
        return text
    if not text.count():
        return numbers
    return pl.DataFrame({"number": numbers.cast(pl.Float64), "text": text}).to_struct()


def find_named_header(rows: Rows, required_names: Sequence[str]) -> int | None:
    """The first row with all required names, unless it is a title that the next row repeats."""
    names = set(map(fold_name, required_names))
    matches = (k for k, row in enumerate(rows) if names and names <= set(map(fold_name, row)))
    first = next(matches, None)
    if first is None or any(rows[first][1:]):
        return first
    is_title = next(matches, None) == first + 1 and sum(map(bool, rows[first + 1])) > 1
    return first + is_title


def guess_header(rows: Rows) -> int:
    """The first row with about the median number of non-empty cells."""
    if not rows:
        raise InputError("the file is empty")
    counts = [sum(map(bool, row)) for row in rows]
    median = sorted(counts)[len(counts) // 2]
    # A title fills few cells, and a header may leave some blank, as over an index.
    minimum = min(median, max(median // 2 + 1, 2))
    return next(index for index, count in enumerate(counts) if count >= minimum)


@contextmanager
def translate_errors(format_name: str, *error_types: type[Exception]) -> Iterator[None]:
    """Raise InputError for a library's `error_types`, and for a panic in its Rust code."""
    try:
        yield
    except BaseException as error:
        # Each Rust library has its own PanicException, which not all of them export.
        if not isinstance(error, error_types) and type(error).__name__ != "PanicException":
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f"the file cannot be read as {format_name}: {cause}") from None
