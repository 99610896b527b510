"""Garbage collector settings for the tests."""

import gc

_YOUNG_GENERATION_THRESHOLD = 50_000
"""Numba's compiler allocates many long-lived objects, which the default of 2,000 rescans often."""


def pytest_collection_finish():
    gc.freeze()  # modules and test items live until the process ends
    gc.set_threshold(_YOUNG_GENERATION_THRESHOLD)
