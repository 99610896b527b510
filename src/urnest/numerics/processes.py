"""A process pool for many small tasks that hold the GIL."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence

lazy from joblib import Parallel, delayed
lazy from joblib.parallel import get_active_backend

from urnest.numerics.progress import track_progress
from urnest.numerics.threads import get_thread_count, run_single_threaded

_BATCH_SIZE = 200
_MIN_ITEMS_PER_PROCESS = 500
"""Starting a process takes about as long as this many tasks of a few milliseconds."""
_IMPORTING_PROCESS_ID = os.getpid()


def _can_use_process_pool() -> bool:
    # A forked child inherits joblib's pool without its threads, and would deadlock.
    if os.getpid() != _IMPORTING_PROCESS_ID:
        return False
    # Process pools refuse new work after the main thread exits, which another thread can outlive.
    main_thread = threading.main_thread()
    return threading.current_thread() is main_thread and main_thread.is_alive()


def map_batches[Item, Result](
    process_batch: Callable[[Iterable[Item]], list[Result]], items: Sequence[Item], description: str
) -> list[Result]:
    """`process_batch(items)`, whose results must not depend on how `items` are batched."""
    worker_count = min(get_thread_count(), len(items) // _MIN_ITEMS_PER_PROCESS)
    if worker_count < 2 or not _can_use_process_pool():
        return process_batch(track_progress(items, description))
    # The first item fills the compilation cache, so that the workers do not each compile.
    results = list(process_batch(items[:1]))
    batches = [items[start : start + _BATCH_SIZE] for start in range(1, len(items), _BATCH_SIZE)]
    # The "multiprocessing" backend can neither stream results nor pickle closures.
    backend = None if get_active_backend()[0].supports_return_generator else "loky"
    pool = Parallel(worker_count, backend, return_as="generator", max_nbytes=None)
    completed = pool(delayed(run_single_threaded)(process_batch, batch) for batch in batches)
    for batch_results in track_progress(completed, description, len(batches)):
        results.extend(batch_results)
    return results
