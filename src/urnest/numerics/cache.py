"""A disk cache of machine code that detects stale and corrupt entries.

Numba keys an entry on the function's own file, so it does not notice a change to a function that
was inlined from another file. It also trusts the files that it reads, and fails when it cannot
write them.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_DIGEST_SIZE = hashlib.sha256().digest_size


@cache
def hash_package_sources() -> bytes:
    """Hash every source file, since compiled code also freezes constants from plain modules."""
    paths = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


class _CheckedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """Each data file holds a checksum, its key and the source hash.

    The index alone cannot be trusted: it is written before the data file, and concurrent processes
    can assign one file name to different signatures.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        return entry[2] if entry and entry[:2] == (self._source_stamp, key) else None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # unpickling corrupt bytes can raise any exception
            return {}

    def _save_data(self, name: str, data: Any) -> None:
        payload = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(payload + hashlib.sha256(payload).digest())

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        payload = content[:-_DIGEST_SIZE]
        checksum = content[-_DIGEST_SIZE:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == checksum else None


class CheckedFunctionCache(FunctionCache):  # type: ignore[misc]
    """The cache of one compiled function. An invalid entry is a cache miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedCacheFile(
            self.cache_path, self._impl.filename_base, hash_package_sources()
        )

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):  # a full disk only costs a recompilation
            super().save_overload(signature, compile_result)
