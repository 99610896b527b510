"""A progress bar, on a terminal only and after a second."""

import sys
import threading
from collections.abc import Collection, Iterable

lazy from tqdm import tqdm


def is_terminal() -> bool:
    return (
        sys.stderr is not None
        and sys.stderr.isatty()
        and threading.current_thread() is threading.main_thread()
    )


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    if not is_terminal():
        return items
    total = len(items) if isinstance(items, Collection) else total
    return tqdm(
        items, description, total, delay=1, leave=False, bar_format="{l_bar}{bar}| {remaining} left"
    )
