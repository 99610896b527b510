"""Incremental parsing of delimited text or JSON Lines, for streams."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from urnest.errors import InputError
from urnest.io.delimited import Cursor, describe_ragged_row, parse_rows, read_header
from urnest.io.json_records import Problems, build_table, decode_lines, select_keys
from urnest.io.reader import (
    JSON_LINES,
    SummaryRows,
    check_first_line,
    is_line_oriented,
    transcode_text,
)
from urnest.io.summary_rows import FOOTER_ROWS, find_summary_rows
from urnest.io.table import Table, find_named_header, match_names

# Lines that a live stream may hold back before a misspelt name or an open quote is reported.
_MAX_HEADER_LINES = 30
_MAX_QUOTED_BREAKS = 20


class RecordParser:
    """Parses blocks of whole lines. How lines are grouped into blocks does not affect the rows.

    The exception is summary rows, which are recognised only in the last block of a file.
    """

    def __init__(
        self,
        required_names: Sequence[str],
        encoding: str | None,
        state: dict[str, Any] | None = None,
        summary_rows: SummaryRows = "refuse",
    ) -> None:
        state = state or {}
        self._required_names = list(required_names)
        self._encoding = encoding
        self._summary_rows = summary_rows
        self._names: list[str] | None = state.get("names")
        # None for JSON Lines.
        self._delimiter: str | None = state.get("delimiter")
        # The lines just before the next block that could not be parsed yet.
        self._pending: bytes = state.get("pending", "").encode()

    def get_state(self) -> dict[str, Any]:
        pending = {"pending": self._pending.decode()} if self._pending else {}
        return {"names": self._names, "delimiter": self._delimiter} | pending

    def parse(self, block: bytes, first_line: int, is_last: bool) -> tuple[Table | None, Problems]:
        """The rows of `block`, or None before the header, and the invalid lines with reasons."""
        if first_line == 1 and not is_line_oriented(block, None):
            raise InputError("only CSV and JSON Lines can be streamed; pass this file by its path")
        problems: Problems = []
        cursor = Cursor(
            self._pending + self._transcode_block(block, first_line, problems),
            line=first_line - len(self._pending.splitlines()),
            is_last=is_last,
            max_quoted_breaks=_MAX_QUOTED_BREAKS,
        )
        if self._names is None:
            self._read_header(cursor)
        if self._names is None:
            self._pending = cursor.text
            return None, problems
        if self._delimiter is None:
            records = decode_lines(cursor.text.splitlines(), cursor.line, problems)
            table = build_table(select_keys(records, self._names, problems), self._names)
            self._pending = b""
        else:
            table, (lines, counts) = parse_rows(
                cursor, self._names, self._delimiter, self._required_names
            )
            self._pending = cursor.text[cursor.position :]
            for line, count in zip(lines.tolist(), counts.tolist(), strict=True):
                problems.append((line, f"it {describe_ragged_row(count, table)}"))
            if len(lines):
                table = table.select_rows(np.flatnonzero(~np.isin(table.line_numbers, lines)))
        if is_last and self._summary_rows != "keep":
            table = self._drop_summary_rows(table, problems)
        return table, sorted(problems)

    def _transcode_block(self, block: bytes, first_line: int, problems: Problems) -> bytes:
        """`block` in UTF-8, with a blank line for each line that cannot be decoded."""
        with suppress(InputError):
            return transcode_text(block, self._encoding)
        lines = []
        for line_number, line in enumerate(block.splitlines(), first_line):
            try:
                lines.append(transcode_text(line, self._encoding) + b"\n")
            except InputError as error:
                if line_number == 1:
                    raise
                problems.append((line_number, str(error)))
                lines.append(b"\n")
        return b"".join(lines)

    def _read_header(self, cursor: Cursor) -> None:
        """Decide on the shortest prefix that holds the header and a row, however blocks arrive."""
        check_first_line(cursor.text)
        if JSON_LINES.match(cursor.text):
            records = decode_lines(cursor.text.splitlines(), cursor.line, [])
            self._names = self._required_names or next((list(r) for _, r in records if r), None)
            if self._names is None and cursor.is_last:
                raise InputError("no line is a valid JSON object with a key")
            return
        lines = cursor.text.splitlines(keepends=True)
        filled = (index for index, line in enumerate(lines, 1) if line.strip())
        sizes = [*islice(filled, _MAX_HEADER_LINES)]
        is_complete = cursor.is_last or len(sizes) == _MAX_HEADER_LINES
        for size in sizes or [0]:
            is_final = is_complete and size == max(sizes, default=0)
            prefix = replace(cursor, text=b"".join(lines[:size]), is_last=is_final)
            try:
                names, delimiter = read_header(prefix, self._required_names)
            except InputError:
                if is_final:
                    raise
                continue
            has_names = find_named_header([names], self._required_names) is not None
            has_row = prefix.text[prefix.position :].strip()
            if is_final or (has_row and (has_names or not self._required_names)):
                self._names = names
                self._delimiter = delimiter
                cursor.position = prefix.position
                cursor.line = prefix.line
                return

    def _drop_summary_rows(self, table: Table, problems: Problems) -> Table:
        """A label in a watched column or a key column is data, even if it is "Total"."""
        watched = match_names(table.names, self._required_names)
        rows = find_summary_rows(table, self._required_names, ignored_labels=watched)
        if rows and rows[0] >= max(len(table) - FOOTER_ROWS, 1) and rows[-1] - rows[0] < len(rows):
            rows = list(range(rows[0], len(table)))  # the notes under the only total
        reason = "it is a row of totals or other statistics (see --summary-rows)"
        problems += [(table.get_line_number(row), reason) for row in rows]
        return table.select_rows(np.delete(np.arange(len(table)), rows)) if rows else table
