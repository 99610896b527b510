"""CSV and its relatives: header detection, and parsing of whole files and of stream blocks."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from urnest.errors import InputError
from urnest.io.numerals import SAMPLE_SIZE, infer_plain_type
from urnest.io.scanner import FIELD_END, ROW_END, RUNAWAY_QUOTE, UNCLOSED_QUOTE, scan_rows
from urnest.io.table import (
    HEADER_SEARCH_ROWS,
    NO_DELIMITER,
    Table,
    find_named_header,
    guess_header,
    match_names,
)
from urnest.numerics.jit import Array

_DELIMITERS = "\t;|,"
"""In order of preference: commas are the most likely to occur inside cells."""
BARE_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_HEAD_BYTES = 1 << 18
# Polars parses one chunk while the next is scanned. Its cost per chunk grows with the width.
_CHUNK_ROWS = 1 << 18
_CHUNK_BYTES = 1 << 22
_CHUNK_BYTES_PER_COLUMN = 1 << 16
_MAX_SAMPLED_WIDTH = 50
"""In a wider file, scanning the sample twice costs more than the inferred types save."""

type Schema = dict[str, type[pl.DataType]]


class RaggedRows(NamedTuple):
    """The rows with an invalid quote, or with more or fewer fields than the header."""

    line_numbers: Array
    field_counts: Array


@dataclass
class Cursor:
    """A position in UTF-8 text, which scanning advances."""

    text: bytes
    line: int = 1
    position: int = 0
    is_last: bool = True
    """False if more text may follow and close a quote."""
    max_quoted_breaks: int = 2**62

    def scan_chunks(
        self, delimiter: str, is_selected: Array, has_label: Array, max_rows: int = _CHUNK_ROWS
    ) -> Iterator[tuple[bytes, Array, Array]]:
        """Yield the output, line numbers and field counts of `scan_rows`; the last is empty."""
        text = np.frombuffer(self.text, np.uint8)
        target = _CHUNK_BYTES + _CHUNK_BYTES_PER_COLUMN * min(int(is_selected.sum()), 4096)
        output = np.empty(target + len(text), np.uint8)  # only the pages written use memory
        row_count = max_rows
        while row_count:
            lines, counts = np.empty((2, min(max_rows, len(text) - self.position)), np.int64)
            self.position, self.line, row_count, size = scan_rows(
                text,
                self.position,
                self.line,
                # A byte above 255 never occurs, so nothing splits a lone column.
                256 if delimiter == NO_DELIMITER else ord(delimiter),
                self.max_quoted_breaks,
                self.is_last,
                is_selected,
                has_label,
                output,
                target,
                lines,
                counts,
            )
            yield output[:size].tobytes(), lines[:row_count], counts[:row_count]

    def read_rows(self, delimiter: str, max_rows: int) -> list[list[str]]:
        """The cells of the next few rows; none for a row with an invalid quote."""
        # A first pass finds how much text the rows span, which bounds their width.
        probe = replace(self)
        next(probe.scan_chunks(delimiter, np.ones(1, bool), np.ones(1, bool), max_rows))
        lines = self.text[self.position : probe.position].splitlines()
        counts = [line.count(delimiter.encode()) for line in lines]
        width = 1 + (sum(counts) if max_rows == 1 else max(counts, default=0))
        flags = np.ones(width, bool)
        output, _, widths = next(self.scan_chunks(delimiter, flags, flags, max_rows))
        rows = zip(output.decode().split(chr(ROW_END)), widths, strict=False)
        return [row.split(chr(FIELD_END))[: max(count, 0)] for row, count in rows]


def _score_delimiter(rows: list[list[str]]) -> tuple[int, bool]:
    """How many rows are split, and whether all of them into the same number of cells."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.total(), len(widths) == 1


def _find_header(head: Cursor, required_names: Sequence[str]) -> tuple[int, str]:
    """The index of the header among the non-empty rows, and the delimiter."""
    splits = {d: replace(head).read_rows(d, HEADER_SEARCH_ROWS) for d in _DELIMITERS}
    ranked = sorted(splits, key=lambda d: _score_delimiter(splits[d]), reverse=True)
    for delimiter in ranked:
        if (index := find_named_header(splits[delimiter], required_names)) is not None:
            return index, delimiter
    rows = splits[ranked[0]]
    index = guess_header(rows)
    # Below a lone name, "1,5" is a number with a decimal comma rather than a header.
    if index and ranked[0] == "," and re.match(r"\W*\d[\d.\s]*,\d", ",".join(rows[index])):
        return 0, ","
    return index, ranked[0]


def _is_value(cell: str, following: Cursor) -> bool:
    """Whether the first cell of a lone column is a number, or an amount like the next cell."""
    if BARE_NUMBER.fullmatch(cell):
        return True
    cells = [cell, *(row[0] for row in following.read_rows(NO_DELIMITER, 1) if row)]
    amounts = [re.fullmatch(r"[-+]?(\W*)\d[\d.]*(\D*)", text) for text in cells]
    units = [amount.groups() for amount in amounts if amount]
    return len(units) == 2 and units[0] == units[1]


def read_header(cursor: Cursor, required_names: Sequence[str]) -> tuple[list[str], str]:
    """Advance `cursor` past the header, and return the names and the delimiter."""
    head_size = cursor.text.find(b"\n", _HEAD_BYTES) + 1 or len(cursor.text)
    head = replace(cursor, text=cursor.text[:head_size])
    index, delimiter = _find_header(head, required_names)
    for _ in range(index):
        head.read_rows(delimiter, 1)
    names = [name.strip() for row in head.read_rows(delimiter, 1) for name in row]
    if not names:
        raise InputError(f"line {head.line - 1} opens a quote that is never closed")
    if not required_names and len(names) == 1 and _is_value(names[0], replace(head)):
        return ["value"], NO_DELIMITER
    cursor.position = head.position
    cursor.line = head.line
    return names, delimiter if len(names) > 1 else NO_DELIMITER


def _parse_chunk(chunk: bytes, schema: Schema) -> pl.DataFrame:
    """Parse the scanner's output. A column is text if one of its cells does not fit `schema`."""
    # Without a header, Polars would take data that start with "x^" for a zlib stream.
    content = chr(FIELD_END).join(schema).encode() + bytes([ROW_END]) + chunk
    read = partial(
        pl.read_csv, content, separator=chr(FIELD_END), eol_char=chr(ROW_END), quote_char=None
    )
    if markers := {name: "NA" for name, dtype in schema.items() if dtype != pl.String}:
        with suppress(pl.exceptions.ComputeError):
            return read(schema=schema, null_values=markers if b"N" in chunk else None)
    return read(infer_schema=False)


def _create_text_schema(indices: Iterable[int]) -> Schema:
    return {str(index): pl.String for index in sorted(indices)}


def _parse_columns(
    cursor: Cursor, names: list[str], delimiter: str, schema: Schema, max_rows: int = 2**62
) -> tuple[Table, RaggedRows]:
    """Parse the columns whose indices are the keys of `schema`, and load the others on demand."""
    start = replace(cursor)
    width = len(names)
    is_selected = np.isin(np.arange(width), list(map(int, schema)))
    has_label = np.zeros(width, bool)
    chunks: list[bytes] = []
    futures = []
    line_blocks = []
    ragged_blocks = []
    with ThreadPoolExecutor(1) as pool:
        scans = cursor.scan_chunks(delimiter, is_selected, has_label, min(max_rows, _CHUNK_ROWS))
        for chunk, lines, counts in scans:
            if chunk or not chunks:
                chunks.append(chunk)
                futures.append(pool.submit(_parse_chunk, chunk, schema))
            line_blocks.append(lines)
            ragged_rows = np.flatnonzero(counts != width)
            ragged_blocks.append([lines[ragged_rows], counts[ragged_rows]])
            if sum(map(len, line_blocks)) >= max_rows:
                break
    frames = [future.result() for future in futures]
    line_numbers = np.concatenate(line_blocks)

    def load_columns(indices: list[int]) -> list[pl.Series]:
        if is_selected[indices].all():
            text = pl.concat(_parse_chunk(c, dict.fromkeys(schema, pl.String)) for c in chunks)
            return [text[str(index)] for index in indices]
        return parse_again(_create_text_schema(indices), len(line_numbers)).get_columns(indices)

    def parse_again(new_schema: Schema, row_count: int) -> Table:
        new_table = _parse_columns(replace(start), names, delimiter, new_schema, row_count or 1)[0]
        return new_table.select_rows(slice(row_count))

    table = Table(
        names,
        line_numbers,
        load_columns,
        delimiter,
        np.flatnonzero(has_label).tolist(),
        parse_head=partial(parse_again, schema),
    )
    if len({tuple(frame.dtypes) for frame in frames}) == 1:
        for column in pl.concat(frames):
            (table.cache if column.dtype == pl.String else table.numbers)[int(column.name)] = column
    else:
        table.get_columns(list(map(int, schema)))
    return table, RaggedRows(*np.concatenate(ragged_blocks, axis=1))


def parse_rows(
    cursor: Cursor, names: list[str], delimiter: str, required_names: Sequence[str]
) -> tuple[Table, RaggedRows]:
    """The rows after `cursor`, with the required columns as text."""
    schema = _create_text_schema(match_names(names, required_names) or [0])
    return _parse_columns(cursor, names, delimiter, schema)


def _infer_schema(
    cursor: Cursor, names: list[str], delimiter: str, required_names: Sequence[str]
) -> Schema:
    """The columns that the first rows show to be needed, as numbers where that is certain."""
    schema = _create_text_schema(match_names(names, required_names) or [0])
    if len(names) > _MAX_SAMPLED_WIDTH:
        return schema
    sample, _ = _parse_columns(cursor, names, delimiter, schema, SAMPLE_SIZE)
    schema = _create_text_schema({*sample.cache, *(sample.label_indices or [])})
    if len(sample) >= SAMPLE_SIZE:
        for index, text in sample.cache.items():
            schema[str(index)] = infer_plain_type(text)
    return schema


def _parse_lone_numbers(cursor: Cursor, names: list[str], schema: Schema) -> Table | None:
    """A lone column in which every line is a plain number, which needs no scan; otherwise None."""
    body = cursor.text[cursor.position :]
    has_markers = b"N" in body
    try:
        numbers = pl.read_csv(
            body,
            has_header=False,
            separator=NO_DELIMITER,
            quote_char=None,
            schema=schema,
            null_values="NA" if has_markers else None,
        ).to_series()
    except pl.exceptions.PolarsError:
        return None
    line_numbers = np.arange(cursor.line, cursor.line + len(numbers))
    if has_markers and numbers.null_count() != body.count(b"NA"):
        return None  # blank lines, which are not rows, cannot be told from NA
    if not has_markers and numbers.null_count():
        line_numbers = line_numbers[numbers.is_not_null().to_numpy()]
        numbers = numbers.drop_nulls()

    def load_text(indices: list[int]) -> list[pl.Series]:
        return parse_rows(replace(cursor), names, NO_DELIMITER, [])[0].get_columns(indices)

    return Table(names, line_numbers, load_text, NO_DELIMITER, [], numbers={0: numbers})


def describe_ragged_row(field_count: int, table: Table) -> str:
    if field_count == UNCLOSED_QUOTE:
        return "opens a quote that is never closed"
    if field_count == RUNAWAY_QUOTE:
        return "opens a quote that runs on over other rows; close it"
    width = len(table.names)
    if field_count < width:
        return f"has fewer cells than the header's {width}"
    return f"has more cells than the header's {width}; quote any cell with {table.delimiter!r}"


def parse_delimited(text: bytes, required_names: Sequence[str]) -> Table:
    """Parse a whole file. A short row, such as a note, is padded with nulls."""
    cursor = Cursor(text)
    names, delimiter = read_header(cursor, required_names)
    if cursor.position == 0 and (match := re.match(rb'[\s"]*(0|(19|20)\d\d)"? *[\r\n]', text)):
        name = match[1].decode()  # pandas' default name, or a year
        raise InputError(
            f"the first line, {name}, could be a name or a value; pass --column {name}, or add a "
            "header above it"
        )
    schema = _infer_schema(replace(cursor), names, delimiter, required_names)
    is_lone_numeric = len(names) == 1 and schema["0"] != pl.String
    if is_lone_numeric and (table := _parse_lone_numbers(cursor, names, schema)) is not None:
        return table
    table, (ragged_lines, field_counts) = _parse_columns(cursor, names, delimiter, schema)
    for index in np.flatnonzero((field_counts < 0) | (field_counts > len(names)))[:1]:
        problem = describe_ragged_row(field_counts[index], table)
        raise InputError(f"line {ragged_lines[index]} {problem}")
    return table
