"""A context manager that limits BLAS to one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin. On matrices of a few hundred rows, work
that alternates between the two takes twice as long with threads as without.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limits = ExitStack()
_reference_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is process-wide, so the first entry sets it and the last exit restores it."""
    global _reference_count
    with _lock:
        if not _reference_count:
            _limits.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _limits.close()
