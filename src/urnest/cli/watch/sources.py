"""Batches of records from a pipe or a file, each with the position that follows it."""

import re
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from urnest.cli.watch.messages import print_warning
from urnest.cli.watch.rotation import read_blocks
from urnest.cli.watch.snapshots import split_new_rows
from urnest.errors import InputError
from urnest.io.reader import is_line_oriented, read_table
from urnest.io.records import RecordParser
from urnest.io.stream import Block, LineReader
from urnest.io.table import Table

_HEAD_BYTES = 4096
_MAX_OTHER_FILE_COUNT = 100
"""How many earlier files keep their positions in a state."""


class RecordBatch(NamedTuple):
    table: Table | None
    problems: list[tuple[int, str]]
    """The lines that are not records, with the reasons."""
    position: dict[str, Any]


def _can_resume(path: Path, position: dict[str, Any]) -> bool:
    with path.open("rb") as file:
        return LineReader(file).resume(position)


class RecordSource:
    def __init__(self, source: str, options: dict[str, Any]) -> None:
        self._source = source
        self._options = options
        self._column_names = [options["column"], *options["by"]]
        if options["time"] is not None:
            self._column_names.append(options["time"])
        self._required_names = [name for name in self._column_names if name is not None]

    def read_batches(self, position: dict[str, Any]) -> Generator[RecordBatch | None]:
        """Continue from `position`. Yield None at intervals while no input is available."""
        path = Path(self._source)
        if self._source == "-" or not path.is_file():
            yield from self._read_pipe(position)
            return
        current = dict(position)
        others = dict(current.pop("others", {}))
        if (previous_name := current.pop("name", path.name)) != path.name:
            others[previous_name] = current
            if path.name in others:
                current = others.pop(path.name)
            elif "offset" in current and not _can_resume(path, current):
                print_warning(f"{path} is new to this state, so it is read from its start")
                current = {}
        others = dict(list(others.items())[-_MAX_OTHER_FILE_COUNT:])
        for batch in self._read_file(path, current):
            if batch is not None:
                batch.position.update(name=path.name, others=others)
            yield batch

    def _read_pipe(self, position: dict[str, Any]) -> Iterator[RecordBatch | None]:
        if position:
            print_warning("a pipe has no position, so all its events count as new")
        with sys.stdin.buffer if self._source == "-" else Path(self._source).open("rb") as pipe:
            for batch in self._parse_blocks(LineReader(pipe).read_pipe(), None):
                yield batch and RecordBatch(batch.table, batch.problems, position)

    def _read_file(self, path: Path, position: dict[str, Any]) -> Iterator[RecordBatch | None]:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if is_line_oriented(head, self._options["encoding"]):
            if "rows" in position:
                print_warning(f"{path} is not the file that was read before")
                position = {}
            blocks = read_blocks(path, position, self._options["follow"])
            yield from self._parse_blocks(blocks, position or None)
            return
        if self._options["follow"]:
            print_warning(f"{path} is not read line by line, so --follow has no effect")
        table_options = {
            name: self._options[name] for name in ("encoding", "sheet", "summary_rows")
        }
        table = read_table(str(path), self._required_names, **table_options)
        for rows, next_position in split_new_rows(path, table, self._column_names, position):
            yield RecordBatch(rows, [], next_position)

    def _create_parser(self, state: dict[str, Any] | None) -> RecordParser:
        options = self._options
        return RecordParser(
            self._required_names, options["encoding"], state, options["summary_rows"]
        )

    def _parse_blocks(
        self, blocks: Iterator[Block | None], state: dict[str, Any] | None
    ) -> Iterator[RecordBatch | None]:
        parser = self._create_parser(state)
        for block in blocks:
            if block is None:
                yield None
                continue
            if block.is_first and state is not None:
                if not block.position["offset"]:
                    continue  # the replacement of a rotated file is still empty
                if not self._lacks_header(block, state):
                    parser = self._create_parser(None)
            table, problems = parser.parse(block.data, block.first_line, block.is_last)
            if block.problem is not None:
                problems.append(block.problem)
            state = parser.get_state()
            yield RecordBatch(table, problems, block.position | state)

    def _lacks_header(self, block: Block, previous_state: dict[str, Any]) -> bool:
        """Whether a new file starts with a record, as when its writer is unaware of rotation."""
        if previous_state["names"] is None:
            return False
        try:
            table, _ = self._create_parser(None).parse(block.data, 1, True)
            assert table is not None
            for name in self._column_names:
                table.find_column(name)
        except InputError:
            return re.match(rb"[^\r\n]*\b\d", block.data) is not None
        # With no column named, any label would pass for the header of the only column.
        return (
            not self._required_names
            and table.delimiter is not None
            and table.delimiter == previous_state["delimiter"]
            and table.names != previous_state["names"]
        )
