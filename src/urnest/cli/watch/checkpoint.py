"""The state file: locking, resuming, and saving only what has been delivered."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from urnest.cli.watch.background import BackgroundSave
from urnest.cli.watch.messages import print_warning
from urnest.core.atomic_file import remove_leftovers
from urnest.errors import InputError
from urnest.rules.drift.labels import DriftingLabels
lazy from urnest.analyses.watcher import Watcher

_SAVE_INTERVAL_SECONDS = 0.5
_MIN_INTERVAL_RATIO = 4
"""The interval is at least this multiple of the last save's duration, to limit its overhead."""
_MAX_FOREGROUND_KEY_COUNT = 100
"""With more keys, a save would pause the stream for longer than a fork does."""


@contextmanager
def lock_state(path: str | None) -> Iterator[None]:
    """Hold a lock that the operating system releases if the process is killed."""
    if path is None:
        yield
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"the directory of --state {path} does not exist")
    if target.exists() and not target.is_file():
        raise InputError(f"--state {path} is not a regular file")
    try:
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{path} is locked: it is in use by another urnest watch; stop that process, or name "
            "another state file"
        ) from None
    with lock:
        remove_leftovers(target)
        yield


def _get_settings(options: dict[str, Any]) -> dict[str, Any]:
    """The options that must not change while a state is in use."""
    settings = {name: options[name] for name in ("column", "time", "half_life", "support")}
    settings["seasonal_period"] = ", ".join(sorted(map(str, options["seasonal_period"]))) or "auto"
    key_names = list(options["by"])
    return settings | {"by": key_names if len(key_names) > 1 else next(iter(key_names), None)}


def load_watcher(options: dict[str, Any]) -> Watcher:
    """Resume from `--state`, unless it is absent or holds no events."""
    path = options["state"]
    settings = _get_settings(options)
    if path is None or not Path(path).exists() or not Path(path).stat().st_size:
        return Watcher(settings)
    watcher = Watcher.load(path)
    if not watcher.predictives:
        return Watcher(settings)
    watcher.settings.setdefault("seasonal_period", "auto")
    for name, value in settings.items():
        if (saved_value := watcher.settings[name]) != value:
            raise InputError(
                f"{path} was started with --{name.replace('_', '-')} {saved_value}, not "
                f"{value}; repeat that, or name a new state file"
            )
    saved_kind = "labels" if isinstance(watcher.rule, DriftingLabels) else "measurements"
    if options["kind"] not in (None, saved_kind):
        raise InputError(f"{path} is not for {options['kind']}; name a new state file")
    return watcher


class Checkpointer:
    """Saves the watcher between transactions, and never after one that was interrupted."""

    def __init__(self, watcher: Watcher, path: str | None, sync_output: Callable[[], None]) -> None:
        self._watcher = watcher
        self._path = path
        self._sync_output = sync_output
        self._is_consistent = True
        self._has_changes = False
        self._is_failing = False
        self._has_background_failed = False
        self._is_verified = False
        self._background_save: BackgroundSave | None = None
        self._save_start_time = 0.0
        self._next_save_time = time.monotonic() + _SAVE_INTERVAL_SECONDS

    def verify_writable(self) -> None:
        """Save once, so that a state that cannot be written fails before the first event."""
        if not self._is_verified:
            self._write_state()
            self._is_verified = True

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """The body updates the watcher and writes the corresponding output."""
        self._is_consistent = False
        yield
        self._is_consistent = True
        self._has_changes = bool(self._watcher.predictives)

    def save_if_due(self) -> None:
        """Save at intervals. A failed save is reported once, and retried at each interval."""
        if self._background_save is not None:
            if self._poll_background_save(self._background_save):
                self._schedule_save(duration_ratio=1)
            return
        self._save_start_time = time.monotonic()
        if self._save_start_time < self._next_save_time or not self._sync_changes():
            return
        if self._start_background_save():
            return
        try:
            self._write_state()
        except OSError as error:
            if not self._is_failing:
                print_warning(f"{error}; retrying")
            self._is_failing = True
        self._schedule_save(_MIN_INTERVAL_RATIO)

    def _schedule_save(self, duration_ratio: float) -> None:
        duration = time.monotonic() - self._save_start_time
        interval = max(_SAVE_INTERVAL_SECONDS, duration_ratio * duration)
        self._next_save_time = time.monotonic() + interval

    def _start_background_save(self) -> bool:
        """Return whether one started. After a failure, a foreground save reports the error."""
        is_large = len(self._watcher.predictives) > _MAX_FOREGROUND_KEY_COUNT
        if self._path and is_large and hasattr(os, "fork") and not self._has_background_failed:
            with suppress(OSError):
                self._background_save = BackgroundSave(self._path, self._watcher.dump)
                self._has_changes = False
        return self._background_save is not None

    def _poll_background_save(self, save: BackgroundSave, *, is_blocking: bool = False) -> bool:
        """Return whether `save` has ended."""
        try:
            if not save.poll_completion(is_blocking=is_blocking):
                return False
        except OSError:
            self._has_background_failed = self._has_changes = True
        self._background_save = None
        return True

    def save(self) -> None:
        if self._background_save is not None and self._has_changes and self._is_consistent:
            self._background_save.cancel()
            self._background_save = None
        elif self._background_save is not None:
            self._poll_background_save(self._background_save, is_blocking=True)
        if self._sync_changes():
            self._write_state()

    def _sync_changes(self) -> bool:
        """Return whether there are changes to save, after making their output durable."""
        if self._path is None or not (self._has_changes and self._is_consistent):
            return False
        with self.begin_transaction():  # a failed fsync may have discarded the output
            self._sync_output()
        return True

    def _write_state(self) -> None:
        if self._path is None:
            return
        try:
            self._watcher.save(self._path)
        except OSError as error:
            raise OSError(f"cannot save the state to {self._path}: {error}") from error
        if self._is_failing:
            print_warning(f"the state is being saved to {self._path} again")
        self._has_changes = self._is_failing = self._has_background_failed = False
