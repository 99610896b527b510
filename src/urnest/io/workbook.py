"""Excel and OpenDocument workbooks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from urnest.errors import InputError
from urnest.io.sheet_details import read_sheet_details
from urnest.io.table import (
    HEADER_SEARCH_ROWS,
    Table,
    combine_cells,
    find_named_header,
    guess_header,
    match_names,
    translate_errors,
)
from urnest.numerics.jit import Array

_DURATION_AS_DATE = r"^(1899-12|190[04]-0[12])-\d\d \d\d:"
"""How fastexcel writes a duration or a time of day: as an offset from Excel's epoch."""
_MAX_DURATION_DAYS = 1500
"""A column with a greater offset holds dates."""


def _restore_types(text: pl.Series, get_cells: Callable[[str], pl.Series]) -> pl.Series:
    """A column's cells with their Excel types. `get_cells` converts each to a dtype, or to null."""
    if text.str.contains(_DURATION_AS_DATE).any():
        durations = get_cells("duration")
        if (durations.dt.total_days() < _MAX_DURATION_DAYS).all():
            if durations.count() == text.count():
                return durations
            clock = (durations.dt.total_milliseconds() % 3_600_000 * 10**6).cast(pl.Time)
            hours = durations.dt.total_hours().cast(pl.String)
            text = (hours + clock.dt.to_string(":%M:%S%.f")).fill_null(text)
    is_boolean = text.is_in(["true", "false"])
    times = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    if text.count() and is_boolean.all():
        return text == "true"
    if 0 < times.count() == text.count():
        return times.dt.date() if (times == times.dt.truncate("1d")).all() else times
    # "float" also converts text such as "1.200", whereas "boolean" converts only typed cells.
    is_number = (get_cells("boolean").is_not_null() & ~is_boolean).fill_null(False)
    numbers = get_cells("float").set(~is_number, None)
    if ((numbers == numbers.floor()) & (numbers.abs() < 2**63)).all():
        numbers = numbers.cast(pl.Int64)
    return combine_cells(numbers, text.set(is_number, None))


@translate_errors("a workbook", fastexcel.FastExcelError)
def parse_workbook(content: bytes, required_names: Sequence[str], sheet: str | None) -> Table:
    book = fastexcel.read_excel(content)
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"there is no sheet {sheet!r}; the sheets are {book.sheet_names}")

    @cache
    @translate_errors("a workbook", fastexcel.FastExcelError)
    def load_sheet(name: str, dtype: Any) -> pl.DataFrame:
        """The cells, from row 1, in columns named by their index in the sheet."""
        cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
        frame = cells.to_polars().with_columns(
            pl.col(pl.String).str.strip_chars().replace("", None)
        )
        return frame.rename({c.name: str(c.absolute_index) for c in cells.selected_columns})

    def find_filled_rows(frame: pl.DataFrame) -> Array:
        return np.flatnonzero(np.any([column.is_not_null() for column in frame], axis=0))

    heads = {}
    for name in book.sheet_names if sheet is None else [sheet]:
        frame = load_sheet(name, "string")
        if len(rows := find_filled_rows(frame)):
            heads[name] = frame[rows[:HEADER_SEARCH_ROWS]].fill_null("").rows()
    if not heads:
        raise InputError("the file is empty")
    headers = {name: find_named_header(head, required_names) for name, head in heads.items()}
    matches = [name for name in heads if headers[name] is not None or not required_names]
    if len(matches) > 1:
        raise InputError(f"the data could be on any of {matches}; select one with --sheet")
    name = (matches or list(heads))[0]
    header = headers[name]
    header = guess_header(heads[name]) if header is None else header
    frame = load_sheet(name, "string")
    header_row = find_filled_rows(frame)[header]

    details = read_sheet_details(content, name)
    errors: dict[str, dict[int, str]] = defaultdict(dict)
    for column, row, error in details.errors if details else []:
        if str(column) in frame and 0 <= row < len(frame):
            errors[str(column)][row] = error
    frame = frame.with_columns(
        frame[key].scatter(list(cells), list(cells.values())) for key, cells in errors.items()
    )
    rows = find_filled_rows(frame)
    rows = rows[rows > header_row]
    # A merged range repeats its value down its first column.
    source_rows: dict[str, Array] = defaultdict(rows.copy)
    for column, top, bottom in details.merged_ranges if details else []:
        if top > header_row:
            start, stop = np.searchsorted(rows, [top, bottom])
            source_rows[str(column)][start:stop] = top

    def build_column(index: int) -> pl.Series:
        key = frame.columns[index]
        sources = source_rows.get(key, rows)
        text = frame[key][sources]
        return _restore_types(text, lambda dtype: load_sheet(name, dtype)[key][sources])

    names = list(heads[name][header])
    for index in match_names(names, required_names) if details is None else []:
        if frame[rows, index].has_nulls():
            raise InputError(
                f"column {names[index]!r} has empty cells, which in this format could be merged "
                "or error cells; save the workbook as .xlsx"
            )
    return Table(names, rows + 1, lambda indices: map(build_column, indices))
