"""`urnest pool`."""

from typing import Any

import click

from urnest.cli.options import (
    by_option,
    create_draws_option,
    level_option,
    open_table,
    output_options,
    seed_option,
    show_result,
    table_options,
)
lazy from urnest.analyses.pool import pool_groups

_EXAMPLES = """\b
Examples:
  urnest pool batting.csv -c hits --trials at_bats --by player
  urnest pool requests.csv -c latency --by host --stat q0.9 --lower-is-better
"""
_NUMERIC_OPTIONS = ("trials", "exposure", "standard_errors")


@click.command("pool", epilog=_EXAMPLES)
@click.option("--column", "-c", help="The column of outcomes, successes, events or estimates.")
@by_option
@click.option("--trials", help="A column of trials, of which --column counts the successes.")
@click.option("--exposure", help="A column of times or sizes, in which --column counts events.")
@click.option("--standard-errors", help="A column with the standard error of each estimate.")
@click.option("--label", help="For a column of labels, the one whose share to pool.")
@click.option("--stat", default="mean", help="One of mean (the default), median, q0.9, sd, above5.")
@click.option("--threshold", type=float, help="Add each group's probability of exceeding this.")
@click.option("--lower-is-better", is_flag=True, help="Give rank 1 to the lowest value.")
@click.option("--counts", help="A column that says how often each row occurred.")
@level_option
@create_draws_option(1000)
@seed_option
@output_options
@table_options
def pool_command(
    file: str, column: str | None, by: tuple[str, ...], counts: str | None, **options: Any
) -> None:
    """Estimates and ranks for many small groups of FILE, which borrow from each other."""
    names = {field: options[field] for field in _NUMERIC_OPTIONS if options[field] is not None}
    reader = open_table(file, [column, *by, counts, *names.values()], options)
    if options["label"] is not None:
        values = reader.read_labels(column)
    elif names:
        values = reader.read_numbers(column)
    else:
        values = reader.read_values(column, hint=" (if the column holds labels, pass --label)")
    columns = {field: reader.read_numbers(name) for field, name in names.items()}
    result = pool_groups(
        values,
        by=reader.read_keys(by) if by else None,
        label=options["label"],
        statistic=options["stat"],
        threshold=options["threshold"],
        lower_is_better=options["lower_is_better"],
        level=options["level"],
        counts=None if counts is None else reader.read_counts(counts),
        nan_policy="omit",
        draws=options["draws"],
        rng=options["seed"],
        name=reader.get_name(column),
        **columns,
    )
    if by:
        result.by = ", ".join(map(reader.get_name, by))
    show_result(result, reader.units, options)
