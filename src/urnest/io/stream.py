"""Blocks of complete lines from a pipe, or from a file that may grow or be truncated."""

import hashlib
import select
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

MAX_LINE_BYTES = 1 << 20
_CHECKSUM_BYTES = 4096
"""A file is identified by this many bytes at its start, and as many before the offset."""
POLL_SECONDS = 0.1


class Block(NamedTuple):
    data: bytes
    first_line: int
    is_first: bool
    is_last: bool
    position: dict[str, Any]
    """The `offset`, `line` and checksum (`mark`) after `data`."""
    problem: tuple[int, str] | None
    """A line that is left out of `data`, and the reason."""


class FileTruncatedError(Exception):
    """The file no longer holds the bytes that were read from it."""


class LineReader:
    """Splits one open file or pipe at line ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offset = self._line_count = 0
        self._head = self._tail = b""
        self._is_skipping = False

    def _read_at(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def get_position(self) -> dict[str, Any]:
        checksum = hashlib.sha256(self._head + self._tail).hexdigest()
        return {"offset": self._offset, "line": self._line_count, "mark": checksum}

    def resume(self, position: dict[str, Any]) -> bool:
        """Continue from `position` if the file has its checksum, and return whether it has."""
        size = min(position["offset"], _CHECKSUM_BYTES)
        head = self._read_at(0, size)
        tail = self._read_at(position["offset"] - size, size)
        if hashlib.sha256(head + tail).hexdigest() != position["mark"]:
            return False
        self._head = head
        self._tail = tail
        self._offset = position["offset"]
        self._line_count = position["line"]
        return True

    def _consume(self, buffer: bytes, is_last: bool) -> tuple[Block | None, bytes]:
        """Split `buffer`, which starts at the offset, into its complete lines and the rest."""
        # A final "\r" may be the first half of "\r\n".
        end = max(buffer.rfind(b"\n"), buffer.rfind(b"\r", 0, -1)) + 1
        is_overlong = not end and len(buffer) >= MAX_LINE_BYTES
        if is_last or is_overlong:
            end = len(buffer)
        if not (end or is_last):
            return None, buffer
        data = consumed = buffer[:end]
        problem = None
        if data and self._tail[-1:] not in b"\r\n":  # the start of this line is already consumed
            remainder = data.splitlines(keepends=True)[0]
            data = data[len(remainder) :]
            if remainder.strip() and not self._is_skipping:
                problem = self._line_count, "it has grown since it was read; use --follow"
        elif data.startswith(b"\n") and self._tail.endswith(b"\r"):
            data = data[1:]
        first_line = self._line_count + 1
        is_first = self._offset == 0
        self._line_count += len(data.splitlines())
        if is_overlong and data:
            problem = first_line, f"it reaches the limit of {MAX_LINE_BYTES:,} bytes"
            data = b""
        self._is_skipping = is_overlong
        self._offset += end
        self._head += consumed[: _CHECKSUM_BYTES - len(self._head)]
        self._tail = (self._tail + consumed[-_CHECKSUM_BYTES:])[-_CHECKSUM_BYTES:]
        # A writer without O_APPEND leaves zeros at the start of a file that was truncated.
        data = data.lstrip(b"\0") if is_first else data
        block = Block(data, first_line, is_first, is_last, self.get_position(), problem)
        return block, buffer[end:]

    def read_block(self, is_complete: bool) -> Block | None:
        """Read a regular file's next lines. Unless `is_complete`, an unterminated line waits."""
        overlap = len(self._tail)
        data = self._read_at(self._offset - overlap, overlap + MAX_LINE_BYTES)
        if not data.startswith(self._tail) or self._read_at(0, len(self._head)) != self._head:
            raise FileTruncatedError
        is_last = is_complete and len(data) < overlap + MAX_LINE_BYTES
        return self._consume(data[overlap:], is_last)[0]

    def read_file(self) -> Iterator[Block]:
        """Read a regular file to its end."""
        while block := self.read_block(is_complete=True):
            yield block
            if block.is_last:
                return

    def read_pipe(self) -> Iterator[Block | None]:
        """Read a pipe to its end, yielding None while no line is available."""
        buffer = b""
        while True:
            # A blocking read would miss a signal that arrives just before it. In-memory streams,
            # and pipes on Windows, cannot be polled.
            with suppress(OSError):
                while not select.select([self._file], [], [], POLL_SECONDS)[0]:
                    yield None
            chunk = self._file.read1(MAX_LINE_BYTES - len(buffer))  # type: ignore[attr-defined]
            block, buffer = self._consume(buffer + chunk, is_last=not chunk)
            yield block
            if not chunk:
                return
