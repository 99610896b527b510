"""Messages on standard error."""

from collections import Counter
from contextlib import suppress

import click
import numpy as np

from urnest.numerics.jit import Array
from urnest.reporting.text import escape_unprintable
from urnest.rules.drift.time_filter import TimeOrder

_TIME_WARNINGS = {
    TimeOrder.EARLIER: "its time is earlier than the previous one; such events are still scored",
    TimeOrder.REVERSED: (
        "the input is in reverse order, newest first, so forecasts use later events and nothing "
        "is forgotten; sort it by time"
    ),
}


def print_warning(message: str) -> None:
    with suppress(OSError):  # a log on a full disk must not stop delivery
        click.echo(escape_unprintable(message), err=True)


class ProblemLog:
    """Reports each invalid line, and only a count of missing values and of unordered times."""

    def __init__(self) -> None:
        self.skipped_count = 0
        self._missing_counts: Counter[str] = Counter()
        self._unordered_count = 0
        self._pending_warnings = dict(_TIME_WARNINGS)

    def report_skipped(self, problems: list[tuple[int, str]], missing_counts: Counter[str]) -> None:
        for line, reason in sorted(problems):
            print_warning(f"line {line} skipped: {reason}")
        self._missing_counts += missing_counts
        self.skipped_count += len(problems) + missing_counts.total()

    def report_time_orders(self, lines: Array, time_orders: Array) -> None:
        self._unordered_count += int(np.count_nonzero(time_orders != TimeOrder.IN_ORDER))
        for order in list(self._pending_warnings):
            if len(matches := lines[time_orders == order]):
                print_warning(f"line {matches[0]}: {self._pending_warnings.pop(order)}")

    def print_summary(self) -> None:
        for name, count in self._missing_counts.items():
            noun = "line" if count == 1 else "lines"
            print_warning(f"{count:,} {noun} skipped: the value of {name!r} is missing")
        if self._unordered_count > 1:
            print_warning(f"{self._unordered_count:,} events were out of time order")
