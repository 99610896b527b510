"""The entry function `pool_groups`."""

import math
from collections.abc import Callable
from typing import Any

from urnest.analyses.pool.estimator import GroupEstimator
from urnest.analyses.pool.models import RowModel, SummaryModel
from urnest.analyses.pool.parsing import RowParser
from urnest.analyses.pool.result import PooledGroups
from urnest.analyses.pool.totals import GroupTotals, sum_partitions
from urnest.data.observations import NanPolicy
from urnest.data.validation import validate_integer, validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, Seed
from urnest.posterior.statistics import Statistic, parse_statistic

_MAX_STATISTIC_GROUP_COUNT = 20_000
"""A statistic other than the mean costs milliseconds a group, so this many take about a minute."""


def pool_groups(
    values: Any,
    *,
    by: Any = None,
    trials: Any = None,
    exposure: Any = None,
    standard_errors: Any = None,
    label: Any = None,
    statistic: str | Callable[[Array, Array], float] = "mean",
    threshold: float | None = None,
    lower_is_better: bool = False,
    level: float = 0.95,
    counts: Any = None,
    nan_policy: NanPolicy = "raise",
    draws: int = 1000,
    rng: Seed = None,
    name: str | None = None,
) -> PooledGroups:
    """Estimate and rank many small groups, each of which borrows strength from the others.

    The distribution of the groups is learned from the data, and need not be normal. The order of
    the rows has no effect. Dask series are reduced to a summary of each group on the workers.

    Parameters
    ----------
    values : array_like
        Measurements, counts, yes/no outcomes or labels. With `trials`, `exposure` or
        `standard_errors`, each row is a summary: successes, events or an estimate.
    by : array_like, optional
        The group of each row. Without it, each summary is a group whose key is its row index.
    trials : int or array_like, optional
        The number of trials of which each value counts the successes. A group's rows are summed.
    exposure : float or array_like, optional
        The time or size in which each value counts the events. A group's rows are summed.
    standard_errors : float or array_like, optional
        The standard error of each value. A group's rows are weighted by their precision.
    label : hashable, optional
        For labels, the one whose share is pooled.
    statistic : str or callable, default "mean"
        For measurements and counts, a name such as "median", "q0.9", "sd" or "above100", or a
        function of (values, weights). Any but the mean is limited to 20,000 groups.
    threshold : float, optional
        Adds the probability that each group's statistic is above this value.
    lower_is_better : bool, default False
        Whether rank 1 is the lowest statistic.
    level : float, default 0.95
        The probability of the intervals.
    counts : array_like, optional
        The number of repetitions of each row.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value.
    draws : int, default 1000
        The number of posterior draws.
    rng : int or numpy.random.Generator, optional
        The source of randomness.
    name : str, optional
        The name of the metric. By default, that of `values`.

    Returns
    -------
    PooledGroups
        The estimate, interval, rank and predictive of each group.

    Examples
    --------
    >>> hits = [1, 150, 125, 140, 110, 180]
    >>> result = pool_groups(hits, trials=[1, 500, 500, 500, 500, 500], by=list("abcdef"), rng=0)
    >>> table = result.to_dataframe()
    >>> table["raw"][0], table["estimate"][0] < 0.6
    (1.0, True)
    """
    level = validate_real(level, "level", 0, 1)
    draw_count = validate_integer(draws, "draws")
    if threshold is not None:
        threshold = validate_real(threshold, "threshold", -math.inf)
    requested = _parse_requested_statistic(statistic)
    if name is None:
        name = str(getattr(values, "name", None) or "value")
    columns = {"trials": trials, "exposure": exposure, "standard_errors": standard_errors}
    columns = {field: column for field, column in columns.items() if column is not None}
    _check_summary_fields(list(columns), by, label)
    if counts is not None:
        columns["counts"] = counts
    model = _fit_model(RowParser(name, label, nan_policy), values, by, columns, requested)
    estimator = GroupEstimator(
        model,
        requested,
        sign=-1 if lower_is_better else 1,
        threshold=threshold,
        level=level,
        draw_count=draw_count,
        random_key=RandomKey.from_seed(rng, model.fingerprint),
    )
    if not estimator.has_approximate_ranks:
        estimator.check_draw_size()
    return PooledGroups(
        estimator,
        name=name if label is None else f"{name} = {label}",
        by=str(getattr(by, "name", None) or ("row" if by is None else "group")),
    )


def _parse_requested_statistic(name: str | Callable[[Array, Array], float]) -> Statistic | None:
    """Return None for the mean or rate, which need no posterior of each whole distribution."""
    statistic = parse_statistic(name)
    if callable(name):
        return statistic
    if statistic.name in ("modes", "ratio"):
        raise InputError(f"the statistic {statistic.name!r} cannot be pooled; use another")
    return None if statistic.is_linear else statistic


def _check_summary_fields(fields: list[str], by: Any, label: Any) -> None:
    if len(fields) > 1:
        raise InputError(f"{fields[0]} and {fields[1]} exclude each other; pass one of them")
    if fields and label is not None:
        raise InputError(f"label is for rows of labels, and with {fields[0]} the rows are numbers")
    if not fields and by is None:
        raise InputError(
            "pooling needs the group of each row (by), or a summary of one group in each row "
            "(trials, exposure or standard errors)"
        )


def _fit_model(
    parser: RowParser, values: Any, by: Any, columns: dict[str, Any], statistic: Statistic | None
) -> SummaryModel | RowModel:
    rows = None
    totals = sum_partitions(parser, values, by, columns)
    if totals is None:
        rows = parser.parse(values, by, columns)
        rows.observations.check_not_empty()
        totals = GroupTotals.from_rows(rows)
    _check_totals(totals, parser)
    if rows is not None and totals.source == "numbers":
        if statistic is not None and len(rows.keys) > _MAX_STATISTIC_GROUP_COUNT:
            raise InputError(
                f"by has {len(rows.keys):,} groups, and the limit for the {statistic.name} is "
                f"{_MAX_STATISTIC_GROUP_COUNT:,}; the mean has no such limit"
            )
        return RowModel(rows, totals)
    if statistic is not None:
        raise InputError(
            f"the {statistic.name} needs rows of measurements or counts in memory; summaries, "
            "yes/no outcomes and partitioned tables give only the mean or rate"
        )
    return SummaryModel(totals)


def _check_totals(totals: GroupTotals, parser: RowParser) -> None:
    if not totals.weights.any():
        raise InputError(
            f"no group has data on {parser.name!r}: every row is missing, or has no trials, no "
            "exposure or an infinite standard error"
        )
    if parser.label is not None and not totals.totals.any():
        raise InputError(f"the label {parser.label!r} does not occur in {parser.name!r}")
    if totals.source in ("trials", "numbers") and totals.weights.max() <= 1:
        raise InputError(
            f"no group has more than one observation of {parser.name!r}, so differences between "
            "groups cannot be separated from noise; check that by is not an ID column, or pass "
            "the trials, exposure or standard errors of the rows"
        )
