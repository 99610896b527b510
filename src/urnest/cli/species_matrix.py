"""Site-by-species matrices, converted to the columns of a long table."""

import re
from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from urnest.errors import InputError
from urnest.io.cells import ColumnReader
from urnest.io.numerals import count_numbers_and_text
from urnest.io.table import Table
from urnest.numerics.jit import Array

_SUMMARY_NAME = re.compile(
    r"(?i)(.*[\W_])?((sub-?)?totals?|sums?)([\W_].*)?"
    r"|all|mean|average|richness|abundance|individuals|shannon|simpson|n|count|freq(uency)?"
)
_METADATA_NAME = re.compile(
    r"(?i)(site|plot|sample|unit|quadrat|transect|station|block|replicate|row|species|taxon)"
    r"([\W_]?(id|no|number|code|names?))?|id|index|year|month|day|date|time|lat(itude)?"
    r"|lon(g|gitude)?|x|y|utm.*|ph|(elev(ation)?|altitude|depth|area|slope|temp(erature)?)([\W_].*)?"
)
_MIN_SUMMED_COLUMNS = 3
"""With fewer terms or rows, a column may equal the sum of the others by chance."""


def is_text_column(table: Table, name: str) -> bool:
    number_count, text_count = count_numbers_and_text(table.get_column(name))
    return text_count > number_count


def _read_cells(reader: ColumnReader, name: str, blanks_are_zero: bool) -> Array:
    values = reader.read_values(name, allow_labels=False)
    if blanks_are_zero:
        values = np.where(np.isnan(values), 0, values)
    if (is_invalid := ~(values >= 0)).any():
        row = int(is_invalid.argmax())
        problem = f"is {values[row]:g}; pass --exclude {name!r} if it holds no abundances"
        if np.isnan(values[row]):
            problem = "is blank or missing; pass --blank-as-zero if that means absent"
        raise InputError(f"line {reader.table.get_line_number(row)}: column {name!r} {problem}")
    return values


def _find_total(cells: Array) -> int | None:
    """Return the index of a column that holds each row's sum of the others, or their number."""
    if min(cells.shape[0], cells.shape[1] - 1) < _MIN_SUMMED_COLUMNS:
        return None
    is_sum = np.isclose(2 * cells, cells.sum(axis=1, keepdims=True)).all(axis=0)
    is_richness = (cells == (cells > 0).sum(axis=1, keepdims=True) - (cells > 0)).all(axis=0)
    indices = np.flatnonzero((is_sum | is_richness) & (cells.max(axis=0) > 1))
    return int(indices[0]) if len(indices) else None


def _select_columns(table: Table, keys: Sequence[str], included: Sequence[str]) -> list[str]:
    """Return the columns of the matrix, or raise if one of them looks like something else."""
    # A column without a name is the index that R and pandas write.
    names = [name for name in table.names if name and name not in keys]
    if text_names := [name for name in names if is_text_column(table, name)]:
        click.echo(f"Left out the columns of text: {', '.join(map(repr, text_names))}.", err=True)
    names = [name for name in names if name not in text_names]
    if not names:
        raise InputError("the matrix has no column of numbers; for a long table, omit --matrix")
    suspects = [
        name
        for name in names
        if name not in included
        and (_SUMMARY_NAME.fullmatch(name) or _METADATA_NAME.fullmatch(name))
    ]
    if suspects:
        raise InputError(
            f"by name, {', '.join(map(repr, suspects))} may hold totals or metadata; pass "
            "--exclude for each such column, or --include if it holds abundances"
        )
    return names


def _check_totals(
    table: Table, names: list[str], cells: Array, included: Sequence[str], keeps_rows: bool
) -> None:
    if (index := _find_total(cells)) is not None and names[index] not in included:
        raise InputError(
            f"column {names[index]!r} equals the total of the other columns; pass --exclude to "
            "omit it, or --include if it holds abundances"
        )
    if not keeps_rows and (index := _find_total(cells.T)) is not None:
        raise InputError(
            f"line {table.get_line_number(index)} equals the total of the other rows; delete it, "
            "or pass --summary-rows keep if it is data"
        )


def _read_row_keys(reader: ColumnReader, names: Sequence[str]) -> Array:
    """Return the key of each row, or without `names` its index."""
    if not names:
        return np.arange(len(reader.table))
    keys = reader.read_keys(names)
    if None in (key_list := keys.tolist()):
        line_number = reader.table.get_line_number(key_list.index(None))
        raise InputError(f"line {line_number}: {' or '.join(map(repr, names))} is missing")
    return keys


def read_matrix(
    reader: ColumnReader, column: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments of `species` for the matrix in `reader`."""
    table = reader.table
    row_kind, _, column_kind = options["matrix"].split("-")
    unit, by, excluded, included = (
        [reader.get_name(name) for name in options[option]]
        for option in ("unit", "by", "exclude", "include")
    )
    label = [] if column is None else [reader.get_name(column)]
    if row_kind == "species" and (unit or by):
        raise InputError(f"--unit and --by name columns, but here the columns are {column_kind}")
    if row_kind != "species" and label:
        raise InputError(f"--column names the species, but here the rows are {row_kind}")
    if row_kind == "sites" and unit:
        raise InputError("--unit needs --matrix units-by-species; name the sites with --by")
    names = _select_columns(table, [*unit, *by, *excluded, *label], included)
    cells = np.column_stack([_read_cells(reader, name, options["blank_as_zero"]) for name in names])
    _check_totals(table, names, cells, included, options["summary_rows"] == "keep")

    # Zeros are dropped, but for one in each row and column, which declares an empty unit.
    is_retained = cells > 0
    is_retained[:1] = True
    is_retained[:, 0] = True
    rows, columns = np.nonzero(is_retained)
    column_keys = np.array(names, object)[columns]
    sample = {"counts": cells[rows, columns]}
    if row_kind == "species":
        sample["labels"] = _read_row_keys(reader, label)[rows]
        return sample | {"units" if column_kind == "units" else "by": column_keys}
    sample["labels"] = column_keys
    if row_kind == "sites" and not by:  # name each site by the first column, if it is text
        if table.names[0] and not is_text_column(table, table.names[0]):
            raise InputError("the first column is not text; name the column of sites with --by")
        by = table.names[:1]
    if by:
        sample["by"] = _read_row_keys(reader, by)[rows]
    if row_kind == "units":
        sample["units"] = _read_row_keys(reader, unit)[rows]
    return sample
