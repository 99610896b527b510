"""The entry point for reading a table in any supported format."""

import gzip
import re
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from urnest.errors import InputError
from urnest.io.delimited import BARE_NUMBER, parse_delimited
from urnest.io.json_records import Problems, build_table, decode_json, decode_lines
from urnest.io.numerals import MISSING_PATTERN
from urnest.io.parquet import parse_parquet
from urnest.io.summary_rows import find_summary_rows
from urnest.io.table import Table, match_names
lazy from urnest.io.workbook import parse_workbook

type SummaryRows = Literal["refuse", "keep", "drop"]

_PARQUET = b"PAR1"
_GZIP = b"\x1f\x8b"
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_COMMON_NAME = re.compile(r"(?i)(species|(name|label|value|type|word|answer|response)s?|category)")
_MAX_SINGLETON_PROPORTION = 0.05
"""Where fewer of the rows hold a unique label, one in the first row is probably the header."""
_JSON_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*(\{|\]\s*$|$)")
JSON_LINES = re.compile(rb'\s*(\{\s*["}]|[^\r\n]*[\r\n]+\{"[^\r\n]*\}[\r\n])')
"""An object on the first line or, after a banner or a truncated record, on the second."""
_ENCODING_HINT = "name the file's encoding with --encoding, such as cp1252 or utf-16"


def is_line_oriented(head: bytes, encoding: str | None) -> bool:
    """Whether a file that begins with `head` can be parsed in blocks of whole lines."""
    is_wide = bool(re.search(r"(?i)u(tf)?[-_ ]?(16|32)", encoding or ""))
    is_binary = head.startswith((_PARQUET, _GZIP, *_WORKBOOKS))
    return not (is_wide or is_binary or _JSON_ARRAY.match(head))


def transcode_text(content: bytes, encoding: str | None) -> bytes:
    """`content` as valid UTF-8 without byte-order marks."""
    if encoding is not None or not content.isascii():
        try:
            content = content.decode(encoding or "utf-8").replace("\ufeff", "").encode()
        except UnicodeError as error:
            raise InputError(
                f"it is not {encoding or 'UTF-8'} text ({error}); {_ENCODING_HINT}"
            ) from None
        except LookupError:
            raise InputError(f"{encoding!r} is not an encoding; try cp1252 or utf-16") from None
    return content


def check_first_line(text: bytes) -> None:
    if re.match(rb"[^\r\n\0]*\0", text[:1000]):
        raise InputError(f"it is binary data, or text in another encoding; {_ENCODING_HINT}")


def _parse_json(text: bytes) -> Table:
    if _JSON_ARRAY.match(text):
        records = decode_json(text.decode())
        if not all(isinstance(record, dict) for record in records):
            raise InputError("the JSON array must hold one object for each row")
        return build_table(enumerate(records, 1))
    problems: Problems = []
    table = build_table(decode_lines(text.splitlines(), 1, problems))
    for line_number, problem in problems[:1]:
        raise InputError(f"line {line_number}: {problem}")
    return table


def _check_lone_header(table: Table) -> None:
    """Refuse a lone column whose first line may be a title or a value."""
    name = table.names[0]
    labels = table.get_typed_columns([0])[0]
    if not len(table) or table.get_line_number(0) == 1:
        return  # JSON and Parquet store their names apart from the rows
    is_text = labels.dtype == pl.String
    if BARE_NUMBER.fullmatch(name) or (is_text and (labels == name).any()):
        raise InputError(
            f"the first line, {name!r}, could be a name or a value; add a header above it, or "
            f"pass --column {name!r} if it is the header"
        )
    first = labels[0] if is_text else None
    if not (first and first[0].isalpha()) or (labels == first).sum() > 1:
        return
    if re.match(MISSING_PATTERN, first):
        return
    has_title_form = " " in name or table.get_line_number(0) > 2
    if (
        has_title_form
        or _COMMON_NAME.fullmatch(first)
        or labels.is_unique().sum() < _MAX_SINGLETON_PROPORTION * len(labels)
    ):
        raise InputError(
            f"the header could be {name!r}, or {first!r} under a title; name it with --column"
        )


def parse_table(
    content: bytes,
    required_names: Sequence[str],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    summary_rows: SummaryRows = "refuse",
) -> Table:
    """Parse CSV, TSV, Excel, Parquet, JSON Lines or a JSON array, optionally gzip-compressed.

    The header is the first row that holds all `required_names`, so a title may stand above it.
    `summary_rows` says what to do with rows that hold totals or other statistics.
    """
    if content.startswith(_GZIP):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"the file cannot be decompressed as gzip: {error}") from None
    if content.startswith(_PARQUET):
        table = parse_parquet(content)
    elif content.startswith(_WORKBOOKS):
        table = parse_workbook(content, required_names, sheet)
    else:
        text = transcode_text(content, encoding)
        check_first_line(text)
        is_json = JSON_LINES.match(text) or _JSON_ARRAY.match(text)
        table = _parse_json(text) if is_json else parse_delimited(text, required_names)
    if not table.names:
        raise InputError("the file is empty")
    table.get_typed_columns(match_names(table.names, required_names))
    if not required_names and len(table.names) == 1:
        _check_lone_header(table)
    rows = [] if summary_rows == "keep" else find_summary_rows(table, required_names)
    if rows and summary_rows == "refuse":
        others = f" (the first of {len(rows):,})" if len(rows) > 1 else ""
        raise InputError(
            f"line {table.get_line_number(rows[0])} is a row of totals or other statistics"
            f"{others}, which would count as an observation; pass --summary-rows drop to omit "
            "such rows, or --summary-rows keep if they are data"
        )
    return table.select_rows(np.delete(np.arange(len(table)), rows)) if rows else table


def read_content(source: str) -> bytes:
    """Read the file at `source` or, for "-", standard input."""
    return sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()


def read_table(
    source: str,
    required_names: Sequence[str],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    summary_rows: SummaryRows = "refuse",
) -> Table:
    """Apply `parse_table` to the file at `source` or, for "-", to standard input."""
    content = read_content(source)
    return parse_table(
        content, required_names, encoding=encoding, sheet=sheet, summary_rows=summary_rows
    )
