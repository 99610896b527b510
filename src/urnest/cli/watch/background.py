"""Saving a large state in a forked process, whose memory is a copy-on-write snapshot."""

import gc
import os
import signal
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import BinaryIO

from urnest.core.atomic_file import replace_atomically


class BackgroundSave:
    """The child writes a temporary file, and only the parent renames it to `path`.

    A child that outlives a killed parent therefore cannot replace the state of a later run.
    """

    def __init__(self, path: str, write_content: Callable[[BinaryIO], None]) -> None:
        with ExitStack() as stack, warnings.catch_warnings():
            file = stack.enter_context(replace_atomically(path))
            # The warning is about other threads' locks, and the child uses none of their libraries.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._process_id = os.fork()
            if self._process_id == 0:
                _run_child(file, write_content)
            self._replacement = stack.pop_all()

    def poll_completion(self, *, is_blocking: bool = False) -> bool:
        """Return whether the file has been replaced. Raise `OSError` if the save failed."""
        process_id, status = os.waitpid(self._process_id, 0 if is_blocking else os.WNOHANG)
        if process_id == 0:
            return False
        with self._replacement:
            if status:
                raise OSError(f"the process that saves the state ended with status {status}")
        return True

    def cancel(self) -> None:
        """Stop the child, and remove its temporary file."""
        os.kill(self._process_id, signal.SIGKILL)
        with suppress(OSError):
            self.poll_completion(is_blocking=True)


def _run_child(file: BinaryIO, write_content: Callable[[BinaryIO], None]) -> None:
    exit_status = 1
    try:
        gc.disable()  # a collection would copy every page that holds an object
        # An orphan must hold neither the state's lock nor the pipes.
        os.closerange(0, file.fileno())
        os.closerange(file.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        write_content(file)
        file.flush()
        os.fsync(file.fileno())
        exit_status = 0
    finally:
        os._exit(exit_status)
