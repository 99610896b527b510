"""Reading a path whose file is rotated, by renaming or by copying and truncating."""

import glob
import os
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from urnest.cli.watch.messages import print_warning
from urnest.io.stream import POLL_SECONDS, Block, FileTruncatedError, LineReader

_DRAIN_SECONDS = 1.0
"""How long a renamed file is still read after its replacement has received data."""


def read_blocks(path: Path, position: dict[str, Any], follow: bool) -> Iterator[Block | None]:
    """Read from `position`, or from the start if it is empty. Yield None while waiting."""
    files: deque[BinaryIO] = deque([path.open("rb", buffering=0)])
    try:
        while files:
            reader = LineReader(files[0])
            if position and not reader.resume(position):
                yield from _read_rotated_files(path, position)
                print_warning(f"{path} was truncated or replaced, so it is read from its start")
            try:
                if follow:
                    yield from _follow_file(reader, path, files)
                yield from reader.read_file()
            except FileTruncatedError:
                position = reader.get_position()
            else:
                position = {}
                files.popleft().close()
                if files:
                    print_warning(f"{path} was replaced, so the new file is read from its start")
    finally:
        for file in files:
            file.close()


def _follow_file(reader: LineReader, path: Path, files: deque[BinaryIO]) -> Iterator[Block | None]:
    """Read until a replacement is in `files` and writers have had time to switch to it."""
    deadline = time.monotonic()
    while len(files) == 1 or time.monotonic() < deadline:
        # Each replacement is opened at once, because it may be renamed in turn.
        with suppress(FileNotFoundError):
            status = path.stat()
            is_open = any(os.path.samestat(status, os.fstat(file.fileno())) for file in files)
            if status.st_size and not is_open:
                files.append(path.open("rb", buffering=0))
                if len(files) == 2:
                    deadline = time.monotonic() + _DRAIN_SECONDS
        block = reader.read_block(is_complete=False)
        yield block
        if block is None:
            time.sleep(POLL_SECONDS)


def _list_siblings(path: Path) -> list[tuple[int, Path]]:
    """Files named like rotated copies of `path`, with their modification times, newest first."""
    siblings = []
    for sibling in path.parent.glob(f"{glob.escape(path.stem)}[._-]*"):
        with suppress(OSError):
            if sibling.is_file() and not sibling.samefile(path) and os.access(sibling, os.R_OK):
                siblings.append((sibling.stat().st_mtime_ns, sibling))
    return sorted(siblings, reverse=True)


def _read_rotated_files(path: Path, position: dict[str, Any]) -> Iterator[Block]:
    """Read the rest of the copy that matches `position`, and then the later ones of its series."""
    if position["line"] <= 1:
        return  # a header alone would match every copy
    siblings = _list_siblings(path)
    for match_time, match in siblings:
        with match.open("rb") as file:
            reader = LineReader(file)
            if not reader.resume(position):
                continue
            print_warning(f"{path} was rotated to {match}, which is read to its end first")
            yield from reader.read_file()
        series = re.sub(r"\d+", "0", match.name)
        for modification_time, sibling in reversed(siblings):
            if modification_time > match_time and re.sub(r"\d+", "0", sibling.name) == series:
                print_warning(f"{sibling} is a later rotation of {path}, and is read next")
                with sibling.open("rb") as file:
                    yield from LineReader(file).read_file()
        return
