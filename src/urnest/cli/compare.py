"""`urnest compare`."""

from typing import Any

import click
import numpy as np

from urnest.cli.durations import entry_option, event_option
from urnest.cli.options import (
    by_option,
    draw_options,
    output_options,
    reader_options,
    show_result,
)
from urnest.errors import InputError
from urnest.numerics.jit import Array
lazy from urnest.analyses.compare.comparison import compare
lazy from urnest.analyses.compare.result import Comparison
lazy from urnest.analyses.experiment.analysis import analyze_experiment, compare_metric
lazy from urnest.analyses.experiment.columns import ExperimentColumns
lazy from urnest.analyses.experiment.metrics import resolve_metrics
lazy from urnest.analyses.experiment.result import Experiment
lazy from urnest.cli.compare_input import ComparisonInput, read_input
lazy from urnest.data.conversion import find_missing_rows
lazy from urnest.io.table import fold_name

_SHARED_OPTIONS = ("allocation", "sequential", "planned_size", "method", "level", "draws")
"""The options that `compare` and `analyze_experiment` take under the same names."""
_EXAMPLES = """\b
Examples:
  urnest compare test.csv -c revenue --by variant
  urnest compare totals.csv -c orders --trials visitors --by variant
  urnest compare customers.csv -c tenure --event churned --by plan
  urnest compare test.csv -c revenue -c orders/sessions -c latency \\
      --by variant --covariate revenue_before --minimize latency \\
      --allocation 1:1 --report test.html
"""


def _get_length(values: Array) -> int:
    """Return the number of rows without the trailing missing cells."""
    return int(np.flatnonzero(~find_missing_rows(values)).max(initial=-1)) + 1


def _check_pairing(columns: dict[str, Array]) -> None:
    """Refuse a column that ends early, unless it has as many missing cells among its values."""
    lengths = {name: _get_length(values) for name, values in columns.items()}
    longest = max(lengths, key=lengths.__getitem__)
    for name, length in lengths.items():
        trailing_count = lengths[longest] - length
        if trailing_count > find_missing_rows(columns[name][:length]).sum():
            raise InputError(
                f"column {name!r} ends after {length:,} rows and {longest!r} after "
                f"{lengths[longest]:,}; pass --paired if each row is one unit, or --unpaired if "
                "the columns are independent samples"
            )


def _get_shared_arguments(source: ComparisonInput, options: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: options[name] for name in _SHARED_OPTIONS}
    return arguments | {"control": source.control, "nan_policy": "omit", "rng": options["seed"]}


def _compare_columns(source: ComparisonInput, options: dict[str, Any]) -> Comparison:
    """Compare the columns of the metrics with each other."""
    table = source.table
    paired = options["paired"]
    numerators = {metric.column: table[metric.column] for metric in source.metrics}
    units = {name: unit for name, unit in source.units.items() if name in numerators}
    if len(set(units.values())) > 1:
        raise InputError(f"the columns have different units, {units}; convert them to one unit")
    if paired is None and "clusters" not in source.design:
        _check_pairing(numerators)
    groups = {}
    design: dict[str, Any] = {}
    for metric in source.metrics:
        values = table[metric.column]
        rows = slice(_get_length(values) if paired is False else None)
        if metric.per is not None:
            values = np.column_stack([values, table[metric.per]])
        groups[metric.title if options["per"] is None else metric.column] = values[rows]
        for role, name in source.design.items():
            design.setdefault(role, []).append(table[name][rows])
        if source.covariates:
            covariates = {name: table[name][rows] for name in source.covariates}
            design.setdefault("covariates", []).append(covariates)
    return compare(
        groups,
        statistic=options["stat"] or (None if source.metrics[0].per is None else "ratio"),
        paired=paired is not False and "clusters" not in design,
        threshold=options["threshold"],
        lower_is_better=options["lower_is_better"],
        **design,
        **_get_shared_arguments(source, options),
    )


def _find_minimized_titles(source: ComparisonInput, options: dict[str, Any]) -> list[str]:
    """Return the titles of the metrics that --minimize names, by their title or their column."""
    titles = [metric.title for metric in source.metrics]
    names = [(metric.column, metric.title) for metric in source.metrics]
    names += zip([*titles, *options["columns"]], 2 * titles, strict=True)
    titles_by_name = {fold_name(name): title for name, title in names}
    for name in options["minimize"]:
        if fold_name(name) not in titles_by_name:
            raise InputError(f"--minimize names {name!r}, but the metrics are {titles}")
    minimized_titles = [titles_by_name[fold_name(name)] for name in options["minimize"]]
    return titles if options["lower_is_better"] else minimized_titles


def _compare_groups(source: ComparisonInput, options: dict[str, Any]) -> Comparison | Experiment:
    """Compare the groups of --by: on one metric and statistic, or on several."""
    design: dict[str, Any] = dict(source.design)
    statistics = [name for name in (options["stat"] or "").split(",") if name.strip()]
    if set(statistics) - {"ratio"} and all(metric.per is not None for metric in source.metrics):
        raise InputError(f"--stat {options['stat']} does not apply to a ratio of sums")
    if "trials" in design and all(metric.per is not None for metric in source.metrics):
        raise InputError("--trials does not apply to a ratio of sums")
    defaults: dict[str, Any] = {
        "statistics": statistics,
        "trials": design.pop("trials", None),
        "covariates": source.covariates,
        "lower_is_better": _find_minimized_titles(source, options),
    }
    arguments = _get_shared_arguments(source, options)
    metrics = resolve_metrics(source.metrics, **defaults)
    if len(metrics) == 1:
        columns = ExperimentColumns(source.table, metrics, {"groups": source.by} | design)
        return compare_metric(columns, metrics[0], threshold=options["threshold"], **arguments)
    if options["threshold"]:
        raise InputError("--threshold is in the unit of one metric; give one --column and --stat")
    return analyze_experiment(
        source.table,
        source.metrics,
        by=source.by,
        additional_size=options["additional_size"],
        **design,
        **defaults,
        **arguments,
    )


def _compare_durations(source: ComparisonInput, options: dict[str, Any]) -> Comparison:
    """Compare the groups of --by on one statistic of censored durations."""
    table = source.table
    design = {role: table[name] for role, name in source.design.items()}
    return compare(
        table[source.metrics[0].column],
        statistic=options["stat"],
        by=table[source.by],
        covariates={name: table[name] for name in source.covariates} or None,
        threshold=options["threshold"],
        lower_is_better=bool(_find_minimized_titles(source, options)),
        **design,
        **source.censoring,
        **_get_shared_arguments(source, options),
    )


def _check_options(options: dict[str, Any]) -> None:
    is_single = len(options["columns"]) == 1 and "," not in (options["stat"] or "")
    if (options["event"] or options["entry"]) and not (options["by"] and is_single):
        raise InputError("--event and --entry need --by, one --column and at most one --stat")
    if options["planned_size"] is not None and not options["sequential"]:
        raise InputError("--planned-size tunes sequential intervals, so it needs --sequential")
    if options["by"]:
        if options["paired"] is not None:
            raise InputError(
                "--paired and --unpaired apply to several --column without --by; with --by, use "
                "--clusters"
            )
    elif len(options["columns"]) == 1:
        raise InputError("give --by, or several --column to compare with each other")
    elif options["minimize"]:
        raise InputError("--minimize needs --by; to compare columns, use --lower-is-better")
    elif "," in (options["stat"] or ""):
        raise InputError("several statistics need --by; to compare columns, give --stat one")


@click.command("compare", epilog=_EXAMPLES)
@click.argument("file", type=click.Path(exists=True, allow_dash=True))
@click.option(
    "--column",
    "-c",
    "columns",
    multiple=True,
    required=True,
    help="A metric: a column, or NUMERATOR/DENOMINATOR. Repeat it for several metrics or, "
    "without --by, to compare paired columns.",
)
@by_option
@click.option(
    "--paired/--unpaired",
    default=None,
    help="Without --by, whether each row is one unit (the default).",
)
@click.option("--control", help="The group to compare against; by default the first in order.")
@click.option("--stat", help="One or more, such as mean (the default),median,q0.9,above100.")
@click.option("--per", help="A denominator column, to compare the ratio of sums.")
@click.option("--trials", help="A column of the number of trials; --column counts the successes.")
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    help="A column measured before assignment, to adjust means and ratios for. Repeatable.",
)
@event_option
@entry_option
@click.option("--strata", help="A column of strata.")
@click.option(
    "--clusters", help="A column of users or other clusters; one in both groups pairs them."
)
@click.option("--counts", help="A column that says how often each row occurred.")
@click.option("--weights", help="A column of survey weights.")
@click.option(
    "--allocation", help="The intended split, such as 1:1, control first. Tests the group sizes."
)
@click.option("--sequential", is_flag=True, help="Give intervals that hold under repeated looks.")
@click.option(
    "--planned-size",
    type=click.IntRange(4),
    help="The final number of units in all groups, which tunes --sequential.",
)
@click.option(
    "--additional-size",
    type=click.IntRange(0),
    help="Forecast the probability of a decision after this many more units.",
)
@click.option(
    "--method",
    type=click.Choice(["calibrated", "bootstrap"]),
    default="calibrated",
    show_default=True,
    help="The Bayesian bootstrap, widened for small samples and rare events or plain.",
)
@click.option(
    "--threshold", type=float, default=0.0, help="A difference whose probability to report."
)
@click.option("--lower-is-better", is_flag=True, help="A lower value of every metric is a gain.")
@click.option("--minimize", multiple=True, help="A metric for which lower is better. Repeatable.")
@draw_options
@output_options
@reader_options
def compare_command(file: str, **options: Any) -> None:
    """Compare the groups of an experiment on one or more metrics.

    FILE is a table, or a directory of Parquet files, which is read in bounded memory.
    """
    _check_options(options)
    source = read_input(file, options)
    compare_input = _compare_groups if source.by else _compare_columns
    result = (_compare_durations if source.censoring else compare_input)(source, options)
    if isinstance(result, Comparison) and options["additional_size"] is not None:
        result = result.with_forecast(options["additional_size"])
    show_result(result, source.units, options)
