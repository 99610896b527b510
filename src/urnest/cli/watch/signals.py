"""SIGINT and SIGTERM as requests to stop between batches."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_DEBOUNCE_SECONDS = 0.5
"""Signals this close to the first are duplicates: wrappers such as `timeout` send two."""


class StopRequest:
    """Once `is_deferred` is set, only a second signal raises `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self.is_deferred = False
        self._request_time: float | None = None

    @property
    def is_pending(self) -> bool:
        return self._request_time is not None

    def handle_signal(self, *_: object) -> None:
        if self._request_time is None:
            self._request_time = time.monotonic()
        if not self.is_deferred or time.monotonic() - self._request_time > _DEBOUNCE_SECONDS:
            raise KeyboardInterrupt


@contextmanager
def catch_stop_signals() -> Iterator[StopRequest]:
    """Install the handlers, which only the main thread may do, and restore the previous ones."""
    request = StopRequest()
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {number: signal.signal(number, request.handle_signal) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
