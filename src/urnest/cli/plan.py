"""`urnest plan`."""

from typing import Any

import click
lazy import polars as pl

from urnest.cli.options import (
    level_option,
    open_table,
    output_options,
    seed_option,
    show_result,
    table_options,
)
from urnest.errors import InputError
lazy from urnest.analyses.plan import plan_sample_size


@click.command("plan")
@click.option("--column", "-c", help="The metric.")
@click.option("--relative-effect", type=float, help="The change to detect: 0.05 is 5% more.")
@click.option("--absolute-effect", type=float, help="The change to detect, in the metric's units.")
@click.option(
    "--power",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.8,
    show_default=True,
    help="The probability of detecting the effect.",
)
@click.option("--stat", help="Such as mean (the default), median, q0.9, sd, above100.")
@click.option("--per", help="A denominator column, to plan for the ratio of sums.")
@click.option(
    "--allocation",
    default="1:1",
    show_default=True,
    help="The relative sizes of the groups, the control first, as in 9:1 or 1:1:1.",
)
@click.option("--counts", help="A column that says how often each row occurred.")
@click.option("--trials", help="A column of trials, of which --column counts the successes.")
@click.option("--clusters", help="A column of users or other clusters, which the sizes then count.")
@click.option("--sequential", is_flag=True, help="Plan for intervals that hold at every look.")
@level_option
@seed_option
@output_options
@table_options
def plan_command(file: str, column: str | None, per: str | None, **options: Any) -> None:
    """The size that an experiment needs, from the pilot data in FILE.

    \b
    Example:
      urnest plan last_month.csv -c revenue --relative-effect 0.05
    """
    if (options["relative_effect"] is None) == (options["absolute_effect"] is None):
        raise InputError("give exactly one of --relative-effect and --absolute-effect")
    counts, trials, clusters = (options[name] for name in ("counts", "trials", "clusters"))
    reader = open_table(file, [column, per, counts, trials, clusters], options)
    pilot: Any = pl.Series(reader.get_name(column), reader.read_values(column, allow_labels=False))
    if per is not None:
        if reader.get_name(per) == pilot.name:
            raise InputError(f"--column and --per both name {pilot.name!r}")
        pilot = pl.DataFrame([pilot, pl.Series(reader.get_name(per), reader.read_numbers(per))])
    if trials is not None:
        trials = pl.Series(reader.get_name(trials), reader.read_counts(trials))
    names = ("relative_effect", "absolute_effect", "power", "level", "allocation", "sequential")
    result = plan_sample_size(
        pilot,
        statistic=options["stat"] or ("mean" if per is None else "ratio"),
        counts=None if counts is None else reader.read_counts(counts),
        trials=trials,
        clusters=None if clusters is None else reader.read_keys([clusters]),
        nan_policy="omit",
        rng=options["seed"],
        **{name: options[name] for name in names},
    )
    show_result(result, reader.units, options)
