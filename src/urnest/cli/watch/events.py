"""From a table's cells to typed events."""

import copy
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from urnest.cli.options import create_cell_state
from urnest.data.support import parse_support
from urnest.io.cells import raise_first_error
from urnest.io.dates import parse_times
from urnest.io.labels import parse_labels
from urnest.io.numerals import count_numbers_and_text, parse_numbers
from urnest.io.parsed import Parsed, describe_cell
from urnest.io.table import Table
from urnest.numerics.jit import Array
from urnest.rules.drift.labels import DriftingLabels
lazy from urnest.analyses.watcher import WARM_UP_COUNT, Watcher

_MAX_MAGNITUDE = 1e300
"""Differences of larger values or times could overflow."""


@dataclass(frozen=True)
class Events:
    """The valid rows of a batch, and what was wrong with the others."""

    lines: Array
    values: Array
    key_columns: list[Array]
    times: Array | None
    probabilities: list[float]
    """The levels of the quantiles to forecast."""
    problems: list[tuple[int, str]]
    missing_counts: Counter[str]
    """By column name, the rows that were left out because that cell is missing."""
    settings: dict[str, Any]
    """The watcher's settings, with what these rows have revealed about the cells' formats."""

    @property
    def has_labels(self) -> bool:
        return self.values.dtype == object

    def get_keys(self) -> Array | None:
        """Each event's key: a tuple if there are several key columns."""
        if len(self.key_columns) > 1:
            return np.fromiter(zip(*self.key_columns, strict=True), object, len(self.lines))
        return next(iter(self.key_columns), None)


class _RowFilter:
    """Excludes each row for the first reason that applies to it."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.is_valid = np.ones(len(table), bool)
        self.problems: list[tuple[int, str]] = []
        self.missing_counts: Counter[str] = Counter()

    def _exclude_row(self, cells: pl.Series, row: int, reason: str) -> None:
        if self.is_valid[row]:
            self.is_valid[row] = False
            line = int(self._table.line_numbers[row])
            self.problems.append((line, f"{describe_cell(cells, row)} {reason}"))

    def exclude_unparsed(self, cells: pl.Series, parsed: Parsed) -> Array:
        """Return the parsed values. An ambiguous cell is a real event, so it raises an error."""
        if parsed.ambiguous.any():
            raise_first_error(self._table, cells, parsed.ambiguous_errors)
        for row, reason in parsed.errors.select("row", "reason").iter_rows():
            self._exclude_row(cells, row, reason)
        self.missing_counts[cells.name] += int(np.count_nonzero(parsed.missing & self.is_valid))
        self.is_valid &= ~parsed.missing
        return parsed.values

    def exclude_outside(self, cells: pl.Series, values: Array, low: float, high: float) -> None:
        low = max(low, -_MAX_MAGNITUDE)
        high = min(high, _MAX_MAGNITUDE)
        for row in np.flatnonzero((values < low) | (values > high)).tolist():
            self._exclude_row(cells, row, f"is outside the support, {low:g} to {high:g}")


def _detect_text(
    cells: pl.Series,
    state: dict[str, Any],
    previous_result: bool | None,
    *,
    prefers_latest: bool = False,
) -> bool:
    """Whether most of a column's first values are text. `state["tally"]` counts them.

    With `prefers_latest`, `cells` break an early tie, since the first value may be the wrong one.
    """
    number_count, text_count = state.get("tally", (0, 0))
    remaining_count = WARM_UP_COUNT - number_count - text_count
    if previous_result is not None and remaining_count <= 0:
        return previous_result
    new_number_count, new_text_count = count_numbers_and_text(cells, remaining_count)
    number_count += new_number_count
    text_count += new_text_count
    state["tally"] = number_count, text_count
    if prefers_latest and number_count == text_count and number_count + text_count < WARM_UP_COUNT:
        return new_text_count > new_number_count
    return text_count > number_count


def parse_events(table: Table, watcher: Watcher, options: dict[str, Any]) -> Events:
    """Parse the columns that `options` names, and leave `watcher` unchanged."""
    settings = copy.deepcopy(watcher.settings)
    row_filter = _RowFilter(table)

    def get_cell_state(role: str) -> dict[str, Any]:
        state = settings.setdefault("cells", {}).setdefault(role, {})
        state.update(create_cell_state(options))
        return state

    cells = table.get_column(options["column"])
    if options["kind"] is None:
        had_labels = None if watcher.rule is None else isinstance(watcher.rule, DriftingLabels)
        has_labels = _detect_text(cells, settings, had_labels)
    else:
        has_labels = options["kind"] == "labels"
        settings["tally"] = WARM_UP_COUNT, 0  # a later run without --kind keeps this choice
    if has_labels:
        parsed = parse_labels(cells, get_cell_state("labels"), is_stream=True)
        values = row_filter.exclude_unparsed(cells, parsed)
    else:
        parsed = parse_numbers(cells, get_cell_state("numbers"), table.delimiter)
        values = row_filter.exclude_unparsed(cells, parsed)
        row_filter.exclude_outside(cells, values, *parse_support(options["support"])[:2])

    key_columns = []
    for index, name in enumerate(options["by"]):
        cells = table.get_column(name)
        parsed = parse_labels(cells, get_cell_state(f"key{index}"), is_key=True, is_stream=True)
        key_columns.append(row_filter.exclude_unparsed(cells, parsed))

    times = None
    if options["time"] is not None:
        cells = table.get_column(options["time"])
        state = get_cell_state("times")
        state["has_dates"] = _detect_text(cells, state, state.get("has_dates"), prefers_latest=True)
        times = row_filter.exclude_unparsed(cells, parse_times(cells, state, table.delimiter))
        if times.dtype == float:
            row_filter.exclude_outside(cells, times, -np.inf, np.inf)

    is_valid = row_filter.is_valid
    return Events(
        lines=table.line_numbers[is_valid],
        values=values[is_valid],
        key_columns=[column[is_valid] for column in key_columns],
        times=None if times is None else times[is_valid],
        probabilities=[] if has_labels else options["quantiles"],
        problems=row_filter.problems,
        missing_counts=row_filter.missing_counts,
        settings=settings,
    )
