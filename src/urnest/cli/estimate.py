"""`urnest estimate`."""

from dataclasses import replace
from typing import Any, get_args

import click
lazy import polars as pl

from urnest.analyses.fit import Kind
from urnest.cli.durations import entry_option, event_option, read_durations
from urnest.cli.options import (
    by_option,
    draw_options,
    open_table,
    output_options,
    parse_support,
    show_result,
    table_options,
)
lazy from urnest.analyses.estimate import estimate


@click.command("estimate")
@click.option("--column", "-c", help="The column to describe.")
@by_option
@click.option(
    "--stat",
    help="Such as mean,median,q0.9 (the default), sd, modes, above100, es0.99, total30; for "
    "durations also survival12, rmst365, remaining12.",
)
@click.option("--kind", type=click.Choice(get_args(Kind)), help="Override the inferred data type.")
@click.option(
    "--support",
    callback=parse_support,
    help="Bounds, as '0,' or '0,100'; or degrees, radians or circle:24 for angles.",
)
@click.option("--counts", help="A column that says how often each row occurred.")
@click.option("--trials", help="A column of trials, of which --column counts the successes.")
@click.option("--clusters", help="A column of subjects or other clusters of dependent rows.")
@event_option
@entry_option
@click.option(
    "--forecast-period",
    type=click.FloatRange(0, min_open=True),
    help="Forecast how many censored durations end within this much more time.",
)
@draw_options
@output_options
@table_options
def estimate_command(
    file: str, column: str | None, by: tuple[str, ...], counts: str | None, **options: Any
) -> None:
    """Estimates with intervals for one column of FILE, and a prediction interval."""
    clusters = options["clusters"]
    trials = options["trials"]
    censoring = [options["event"], options["entry"]]
    reader = open_table(file, [column, *by, counts, trials, clusters, *censoring], options)
    kind = options["kind"]
    values: Any
    durations: dict[str, Any] = {}
    if censoring != [None, None]:
        values, durations = read_durations(reader, column, options)
    elif trials is not None:  # a series carries its name into error messages
        values = pl.Series(reader.get_name(column), reader.read_numbers(column))
        trials = pl.Series(reader.get_name(trials), reader.read_counts(trials))
    elif kind == "labels":
        values = reader.read_labels(column)
    elif kind in ("measurements", "counts"):
        values = reader.read_numbers(column)
    else:
        values = reader.read_values(column)
    result = estimate(
        values,
        options["stat"],
        by=reader.read_keys(by) if by else None,
        level=options["level"],
        kind=kind,
        support=options["support"],
        counts=None if counts is None else reader.read_counts(counts),
        trials=trials,
        clusters=None if clusters is None else reader.read_keys([clusters]),
        **durations,
        forecast_period=options["forecast_period"],
        nan_policy="omit",
        draws=options["draws"],
        rng=options["seed"],
    )
    key_name = ", ".join(map(reader.get_name, by)) if by else None
    show_result(replace(result, name=reader.get_name(column), by=key_name), reader.units, options)
