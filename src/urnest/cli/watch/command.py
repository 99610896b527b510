"""The options of `urnest watch`."""

from typing import Any

import click

from urnest.cli.options import parse_support, report_option, table_options
lazy from urnest.cli.watch.loop import run_watch


def _parse_half_life(_context: object, _option: object, text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _parse_periods(context: object, option: object, texts: tuple[str, ...]) -> list[float | str]:
    return [_parse_half_life(context, option, text) for text in texts]


def _parse_probabilities(_context: object, _option: object, text: str) -> list[float]:
    try:
        return sorted(
            {click.FloatRange(0, 1, True, True)(part) for part in text.split(",") if part}
        )
    except click.BadParameter:
        raise click.BadParameter("use probabilities between 0 and 1, such as 0.5,0.99") from None


@click.command("watch")
@click.option("--column", "-c", help="The column to watch.")
@click.option("--by", multiple=True, help="A column of keys, each with its own model. Repeatable.")
@click.option(
    "--max-keys",
    type=click.IntRange(1),
    default=10_000,
    show_default=True,
    help="Stop when --by has more keys than this. Each takes about 14 kB, or 29 kB with --time.",
)
@click.option(
    "--time", help="A column of times, for the half-life and for daily and weekly cycles."
)
@click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="The order in 03/04/2024.")
@click.option(
    "--half-life", default="auto", callback=_parse_half_life, help="auto, a number, or such as 2h."
)
@click.option(
    "--seasonal-period",
    multiple=True,
    callback=_parse_periods,
    metavar="PERIOD",
    help="A cycle: such as 1h, a number in the units of --time (events without it), or none. "
    "Repeatable. By default, dates have a daily and a weekly cycle.",
)
@click.option(
    "--kind", type=click.Choice(["measurements", "labels"]), help="Override the inferred data type."
)
@click.option("--support", callback=parse_support, help="Bounds, as '0,' or '0,100'.")
@click.option(
    "--quantiles",
    default="0.05,0.5,0.95",
    callback=_parse_probabilities,
    show_default=True,
    help="The levels of the forecast quantiles.",
)
@click.option(
    "--rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.001,
    show_default=True,
    help="The false-alarm rate: an event alerts when its tail probability is below this.",
)
@click.option(
    "--direction",
    type=click.Choice(["both", "up", "down"]),
    default="both",
    show_default=True,
    help="For numbers, the side on which alerts and incidents are raised.",
)
@click.option("--state", type=click.Path(dir_okay=False), help="A file to resume from and save to.")
@click.option("--follow", "-f", is_flag=True, help="At the end of the file, wait for more.")
@click.option("--alerts-only", is_flag=True, help="Write only the events that alert.")
@click.option(
    "--incidents-only",
    is_flag=True,
    help="Write only the events that open an incident; with --alerts-only, both.",
)
@click.option("--json", "as_json", is_flag=True, help="Write JSON Lines instead of CSV.")
@click.option("--plot", type=click.Path(dir_okay=False), help="At the end, plot the last events.")
@click.option("--seed", type=int, default=0, help="Has no effect: watch is deterministic.")
@report_option
@table_options
def watch_command(file: str, **options: Any) -> None:
    """Forecast each event of FILE, or of - for a pipe, and flag alerts and incidents.

    An alert is one surprising event. An incident opens an episode, and comes with a reason.

    \b
    Example:
      urnest watch latency.csv -c ms --time timestamp --incidents-only --direction up
    """
    run_watch(file, options)
