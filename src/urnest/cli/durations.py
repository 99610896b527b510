"""The options and the columns of censored durations, for `estimate` and `compare`."""

from typing import Any

import click
lazy import polars as pl

lazy from urnest.io.cells import ColumnReader

event_option = click.option(
    "--event", help="For durations, a column that is yes, true or 1 where the end was observed."
)
entry_option = click.option(
    "--entry", help="For durations, a column of the time at which each unit was first observed."
)


def read_durations(
    reader: ColumnReader, column: str | None, options: dict[str, Any]
) -> tuple[pl.Series, dict[str, Any]]:
    """Return the durations, and the arguments `events` and `entry_times`."""
    name = reader.get_name(column)
    durations = reader.read_numbers(column)
    reader.check_rows(column, durations < 0, "is negative; a duration is at least 0")
    arguments = {}
    if (event := options["event"]) is not None:
        arguments["events"] = reader.read_events(event)
    if (entry := options["entry"]) is not None:
        entry_times = arguments["entry_times"] = reader.read_numbers(entry)
        reader.check_rows(entry, entry_times < 0, "is negative; an entry time is at least 0")
        reader.check_rows(entry, entry_times > durations, f"is after the end in column {name!r}")
    return pl.Series(name, durations), arguments
