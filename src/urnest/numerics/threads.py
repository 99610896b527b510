"""A fork-aware thread pool for compiled loops that release the GIL."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress

# Durations are in estimated nanoseconds.
_MIN_TASK_DURATION = 150_000
"""A shorter task does not repay its dispatch to a thread."""
_MAX_TASK_DURATION = 100_000_000
"""A longer task delays the response to Ctrl-C."""
_MIN_PROGRESS_BAR_DURATION = 1e9
_TASKS_PER_THREAD = 4
"""Several tasks for each thread balance uneven loads."""
_BLOCK_SIZE = 1 << 15
"""The number of floats whose temporary arrays fit the L2 cache."""
_IS_SINGLE_THREADED = ContextVar("is_single_threaded", default=False)


def get_thread_count() -> int:
    """The number of cores that this process may use, or `URNEST_THREADS` if that is set."""
    if _IS_SINGLE_THREADED.get():
        return 1
    setting = os.environ.get("URNEST_THREADS")
    if setting is None:
        return os.process_cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"URNEST_THREADS is {setting!r}; set it to a whole number from 1 up")
    return int(setting)


def run_single_threaded(function: Callable[..., Any], *arguments: object) -> Any:
    """Call `function` with the thread pool disabled, as a worker process must."""
    token = _IS_SINGLE_THREADED.set(True)
    try:
        return function(*arguments)
    finally:
        _IS_SINGLE_THREADED.reset(token)


@cache
def _get_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, thread_name_prefix="urnest")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def run_parallel(task: Callable[[int, int], object], count: int, cost: float) -> None:
    """Call `task(start, stop)` on slices of `range(count)`; `cost` is nanoseconds per item."""
    duration = count * cost
    if count and duration < 2 * _MIN_TASK_DURATION:
        task(0, count)
        return
    thread_count = get_thread_count()
    task_count = min(_TASKS_PER_THREAD * thread_count, int(duration / _MIN_TASK_DURATION))
    task_count = max(task_count, int(duration / _MAX_TASK_DURATION), 1)
    chunk_size = max(1, math.ceil(count / task_count))
    chunks = [(start, min(start + chunk_size, count)) for start in range(0, count, chunk_size)]
    queue = deque(chunks)

    def iterate_queue() -> Iterator[tuple[int, int]]:
        while True:
            try:
                yield queue.popleft()
            except IndexError:
                return

    def process_chunks(pending: Iterable[tuple[int, int]]) -> None:
        try:
            for start, stop in pending:
                task(start, stop)
        finally:
            queue.clear()  # after an error or Ctrl-C, the other threads stop too

    # The calling thread also takes chunks, so a worker that starts late delays nothing.
    futures = []
    # After the main thread exits, executors refuse new work and the caller does all of it.
    with suppress(RuntimeError):
        for _ in range(min(thread_count, len(chunks)) - 1):
            futures.append(_get_pool(thread_count - 1).submit(process_chunks, iterate_queue()))
    try:
        pending: Iterable[tuple[int, int]] = iterate_queue()
        if duration > _MIN_PROGRESS_BAR_DURATION:
            pending = track_progress(pending, "working", math.ceil(len(chunks) / thread_count))
        process_chunks(pending)
    finally:
        for future in futures:
            if not future.cancel():
                future.result()


def map_parallel(function: Callable[[Any], Any], items: Sequence[Any], cost: float) -> list[Any]:
    """`function` of each item, on all cores."""
    results: list[Any] = [None] * len(items)

    def fill(start: int, stop: int) -> None:
        results[start:stop] = map(function, items[start:stop])

    run_parallel(fill, len(items), cost)
    return results


def map_blocks(function: Callable[[Array], Array], values: Array, cost: float) -> Array:
    """An elementwise function of floats, on blocks whose temporary arrays fit the cache."""
    if values.size <= _BLOCK_SIZE:
        return function(values)
    flat_values = values.reshape(-1)
    out = np.empty(values.size)

    def fill(start: int) -> None:
        out[start : start + _BLOCK_SIZE] = function(flat_values[start : start + _BLOCK_SIZE])

    map_parallel(fill, range(0, len(flat_values), _BLOCK_SIZE), cost * _BLOCK_SIZE)
    return out.reshape(values.shape)
