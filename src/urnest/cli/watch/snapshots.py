"""Positions in files that are rewritten as a whole, such as Parquet files and workbooks."""

import hashlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from urnest.cli.watch.messages import print_warning
from urnest.io.table import Table

_BATCH_ROW_COUNT = 50_000
_CHECKSUM_COUNT = 64
"""Row k contributes to checksum k modulo this, so an edited row changes only one."""
_MAX_EDITED_PROPORTION = 0.125
"""With a greater proportion of changed checksums, the file is a different one."""


def _update_checksums(
    checksums: list[int], columns: list[pl.Series], start: int, stop: int
) -> list[int]:
    rows = list(zip(*(c[start:stop].to_physical().to_list() for c in columns), strict=True))
    updated = []
    for index, checksum in enumerate(checksums):
        text = "".join(map(repr, rows[(index - start) % _CHECKSUM_COUNT :: _CHECKSUM_COUNT]))
        updated.append(zlib.crc32(text.encode(), checksum))
    return updated


def _matches_edge_hash(path: Path, position: dict[str, Any]) -> bool:
    """Check a position that has only a `mark`: a hash of the first and last 20 numbered rows."""
    with path.open("rb") as file:
        if file.read(4) != b"PAR1":  # the hash covered text that only Parquet can reproduce
            print_warning(
                f"the state cannot confirm that it was made from {path}; assuming so, the first "
                f"{position['rows']:,} rows are not scored again"
            )
            return True
    frame = pl.read_parquet(path.read_bytes()).head(position["rows"])
    frame = frame.select(pl.nth(k).alias(str(k)) for k in range(frame.width))
    frame = frame.with_columns(line=pl.int_range(1, len(frame) + 1))
    text = repr([frame.head(20).rows(), frame.tail(20).rows()])
    return position["mark"] == hashlib.sha256(text.encode()).hexdigest()


def _is_same_file(path: Path, table: Table, position: dict[str, Any], checksums: list[int]) -> bool:
    if position["rows"] > len(table):
        return False
    if "checksums" not in position:
        return _matches_edge_hash(path, position)
    changed_count = sum(a != b for a, b in zip(checksums, position["checksums"], strict=True))
    if changed_count > _MAX_EDITED_PROPORTION * min(position["rows"], _CHECKSUM_COUNT):
        return False
    if changed_count:
        print_warning(
            f"a few of the first {position['rows']:,} rows of {path} have changed since they were "
            "read; they are not scored again"
        )
    return True


def split_new_rows(
    path: Path, table: Table, column_names: list[str | None], position: dict[str, Any]
) -> Iterator[tuple[Table, dict[str, Any]]]:
    """Yield the rows after `position` in batches, each with the position that follows it."""
    columns = [table.get_column(name) for name in column_names]
    checksums = [0] * _CHECKSUM_COUNT
    row_count = position.get("rows", 0)
    for start in range(0, min(row_count, len(table)), _BATCH_ROW_COUNT):
        stop = min(start + _BATCH_ROW_COUNT, row_count)
        checksums = _update_checksums(checksums, columns, start, stop)
    if position and not (row_count and _is_same_file(path, table, position, checksums)):
        print_warning(f"{path} is not the file that was read before, so it is read from its start")
        checksums = [0] * _CHECKSUM_COUNT
        row_count = 0
    for start in range(row_count, len(table), _BATCH_ROW_COUNT):
        stop = min(start + _BATCH_ROW_COUNT, len(table))
        checksums = _update_checksums(checksums, columns, start, stop)
        yield table.select_rows(slice(start, stop)), {"rows": stop, "checksums": checksums}
