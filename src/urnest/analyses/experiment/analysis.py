"""The entry function `analyze_experiment`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from urnest.analyses.compare.comparison import compare
from urnest.analyses.compare.result import Comparison
from urnest.analyses.experiment.columns import ExperimentColumns
from urnest.analyses.experiment.copula import DifferenceCopula
from urnest.analyses.experiment.influences import compute_influence_products
from urnest.analyses.experiment.metrics import (
    Metric,
    ResolvedMetric,
    StatisticSource,
    resolve_metrics,
)
from urnest.analyses.experiment.presentation import join_words
from urnest.analyses.experiment.result import Experiment
from urnest.data.observations import NanPolicy
from urnest.data.validation import check_allocation_size, validate_integer
from urnest.errors import InputError, InputTypeError
from urnest.numerics.random import RandomKey, Seed, hash_values

_MAX_DIFFERENCE_COUNT = 1000
"""The copula takes memory in proportion to the square of this number, and time to its cube."""

type MetricSpecification = str | tuple[str, str] | Metric


def analyze_experiment(
    table: Any,
    metrics: (
        MetricSpecification | Sequence[MetricSpecification] | Mapping[str, MetricSpecification]
    ),
    *,
    by: str,
    control: Any = None,
    statistics: StatisticSource | Sequence[StatisticSource] | None = None,
    covariates: str | Sequence[str] | None = None,
    strata: str | None = None,
    clusters: str | None = None,
    counts: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    allocation: Any = None,
    sequential: bool = False,
    planned_size: int | None = None,
    additional_size: int | None = None,
    lower_is_better: bool | str | Sequence[str] = False,
    method: Literal["calibrated", "bootstrap"] = "calibrated",
    level: float = 0.95,
    nan_policy: NanPolicy = "raise",
    draws: int = 4000,
    rng: Seed = None,
) -> Experiment:
    """Compare the groups of an experiment on several metrics, with simultaneous intervals.

    Parameters
    ----------
    table : dataframe, dict, or path
        Any dataframe, Dask's included, a dict of columns, or a Parquet file or directory.
    metrics : str, tuple, Metric, list or dict
        One metric, a list, or a dict from titles to metrics. Each is the name of a column, a
        (numerator, denominator) tuple for a ratio of sums, or a `Metric`.
    by : str
        The column of groups, which are in ascending order.
    control : hashable, optional
        The group that the others are compared with. The default is the first.
    statistics : str, callable or list, default "mean"
        The statistics, as in `compare`, of each metric that is not a ratio and names none.
    covariates : str or list of str, optional
        Columns measured before assignment. They adjust means, rates and ratios only.
    strata, clusters, counts, weights : str, optional
        The columns of the design, as in `compare`.
    trials : str, optional
        The column of the number of trials, for each metric that is not a ratio.
    allocation : str, sequence or dict, optional
        The intended proportions of the groups, such as "1:1", with the control first.
    sequential : bool, default False
        Whether to report intervals that hold however often one looks.
    planned_size : int, optional
        The number of units in all groups at which sequential intervals should be narrowest.
    additional_size : int, optional
        Report the probability of a decision after this many more units.
    lower_is_better : bool, str or list of str, default False
        Whether a lower statistic is a gain, or the titles of the metrics for which it is.
    method : {"calibrated", "bootstrap"}, default "calibrated"
        As in `compare`.
    level : float, default 0.95
        The probability of each marginal interval, and of all simultaneous ones together.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" omits a row with a missing value only from the metrics that use that value.
    draws : int, default 4000
        The number of posterior draws.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    Experiment
        One table of all differences, their joint draws, and the `Comparison` of each metric.

    Examples
    --------
    >>> table = {"arm": ["a", "b"] * 20, "spent": [1, 5, 2, 6] * 10, "visits": [1, 2, 2, 1] * 10}
    >>> metrics = {"spent": "spent", "per visit": ("spent", "visits")}
    >>> experiment = analyze_experiment(table, metrics, by="arm", rng=0)
    >>> round(experiment["spent"].estimates["b"], 6), experiment.differences.shape
    (5.5, (4000, 2))
    """
    if additional_size is not None:
        additional_size = validate_integer(additional_size, "additional_size", 0)
    requested = resolve_metrics(
        metrics,
        statistics=statistics,
        trials=trials,
        covariates=covariates,
        lower_is_better=lower_is_better,
    )
    design = {"strata": strata, "clusters": clusters, "counts": counts, "weights": weights}
    columns = ExperimentColumns(table, requested, {"groups": by} | design)
    resolved = [metric.drop_unusable_covariates() for metric in requested]
    # A metric with trials of its own counts other units than those that were assigned.
    tested_metric = min(resolved, key=lambda metric: metric.trials != trials)
    comparisons: list[Comparison] = []
    for metric in resolved:
        comparison = compare_metric(
            columns,
            metric,
            control=control,
            allocation=allocation if metric is tested_metric else None,
            sequential=sequential,
            planned_size=planned_size,
            method=method,
            level=level,
            nan_policy=nan_policy,
            draws=draws,
            rng=rng,
        )
        if additional_size is not None:
            comparison = comparison.with_forecast(additional_size)
        comparisons.append(comparison)
        _check_groups(resolved, comparisons)

    notes = []
    if unadjusted := [x.label for x in requested if x.covariates and not x.statistic.is_linear]:
        notes.append(
            f"Covariates adjust only means, rates and ratios, not {join_words(unadjusted, 'or')}."
        )
    products = np.eye(len(comparisons[0].names) - 1)
    if len(resolved) > 1:
        products, unknown = compute_influence_products(columns.sample_rows(), resolved, comparisons)
        if unknown:
            notes.append(
                f"The correlations of {join_words(unknown)} with other metrics are taken as 0, "
                "which can only widen the simultaneous intervals."
            )
    differences = [comparison.difference for comparison in comparisons]
    fingerprint = hash_values([difference.values[0].tolist() for difference in differences])
    terms = ["Calibrated Bayesian bootstrap" if method == "calibrated" else "Bayesian bootstrap"]
    terms += [f"{field} {name}" for field, name in design.items() if name is not None]
    return Experiment(
        resolved,
        comparisons,
        DifferenceCopula(differences, products, RandomKey.from_seed(rng, fingerprint)),
        description=", with ".join(terms),
        is_sequential=bool(sequential),
        additional_size=additional_size,
        notes=notes,
    )


def compare_metric(
    columns: ExperimentColumns, metric: ResolvedMetric, **options: Any
) -> Comparison:
    """Call `compare` with `options` on the columns of `metric`. An error names those columns."""
    try:
        fields = columns.get_fields(metric)
        return compare(
            columns.get_outcome(metric),
            by=fields.pop("groups"),
            statistic=metric.statistic.source,
            lower_is_better=metric.is_lower_better,
            name=metric.title,
            **fields,
            **options,
        )
    except (InputError, InputTypeError) as error:
        names = {**columns.design, "trials": metric.trials}
        details = [
            f"{field} in column {name!r}"
            for field, name in names.items()
            if name is not None and re.search(rf"\b{field}\b", str(error))
        ]
        if (outcome := "/".join(metric.outcome_columns)) != metric.title:
            details.insert(0, f"column {outcome!r}")
        context = f" ({', '.join(details)})" if details else ""
        error_type = InputError if isinstance(error, InputError) else InputTypeError
        raise error_type(f"metric {metric.title!r}{context}: {error}") from None


def _check_groups(metrics: Sequence[ResolvedMetric], comparisons: Sequence[Comparison]) -> None:
    """Raise if the first and last of `comparisons` differ in their groups, or have too many."""
    pairs = [(metrics[0], comparisons[0]), (metrics[len(comparisons) - 1], comparisons[-1])]
    for (metric, comparison), (_, other) in zip(pairs, reversed(pairs), strict=True):
        if absent := [name for name in other.names if name not in comparison.names]:
            raise InputError(
                f"metric {metric.title!r} has no value in group {absent[0]!r}; omit that metric "
                "or that group"
            )
    difference_count = len(metrics) * (len(comparisons[0].names) - 1)
    if difference_count > _MAX_DIFFERENCE_COUNT:
        raise InputError(
            f"the metrics, statistics and variants give {difference_count:,} differences, and the "
            f"limit is {_MAX_DIFFERENCE_COUNT:,}"
        )
    draw_count = len(comparisons[0].statistics[comparisons[0].names[0]])
    description = f"{draw_count:,} draws of {difference_count:,} differences"
    check_allocation_size(8 * draw_count * difference_count, description)
