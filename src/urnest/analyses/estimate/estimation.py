"""The entry function `estimate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from urnest.analyses.clusters import encode_clusters
from urnest.analyses.durations.sample import refuse_arguments
from urnest.analyses.estimate.durations import (
    DurationEstimate,
    DurationEstimator,
    parse_durations,
    select_duration_statistics,
)
from urnest.analyses.estimate.groups import GroupEstimator
from urnest.analyses.estimate.result import Estimate
from urnest.analyses.fit import (
    Kind,
    check_trials_options,
    denoise_values,
    get_binary_labels,
    infer_kind,
    select_group_rule,
)
from urnest.data.censoring import split_censored_data
from urnest.data.conversion import as_array, is_numeric
from urnest.data.labels import factorize
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import LABELS
from urnest.data.support import Support
from urnest.data.trials import parse_trials
from urnest.data.validation import check_allocation_size, validate_integer, validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.processes import map_batches
from urnest.numerics.random import RandomKey, Seed
from urnest.posterior.statistics import Statistic, parse_statistic

_MAX_GROUP_COUNT = 20_000
"""Each group costs a few milliseconds, so this many take about a minute."""
_MAX_INDEPENDENT_GROUP_COUNT = 100
"""More groups than this share the random numbers of their intervals, for speed."""
_DEFAULT_STATISTICS = ("mean", "median", "q0.9")


def estimate(
    data: Any,
    statistics: str | Sequence[str] | None = None,
    *,
    by: Any = None,
    level: float = 0.95,
    kind: Kind | None = None,
    support: Support = None,
    counts: Any = None,
    trials: Any = None,
    clusters: Any = None,
    events: Any = None,
    entry_times: Any = None,
    forecast_period: float | None = None,
    nan_policy: NanPolicy = "raise",
    draws: int = 4000,
    rng: Seed = None,
) -> Estimate:
    """Estimate statistics with intervals, and the range of the next observation, for each group.

    The rule is the one that `fit` selects for all groups together. An interval is the central
    interval of the posterior draws, extended to the estimate if that lies outside it.

    Parameters
    ----------
    data : array_like
        One column of numbers or labels, or a `scipy.stats.CensoredData`.
    statistics : str or sequence of str, optional
        Names, as in "mean,median,q0.9,sd", or for tails "above100,es0.99,total30". The default is
        "mean,median,q0.9" for numbers, and "rate" for 0 and 1. Labels take no statistics: they get
        the proportions of the most frequent ones. For durations, the default is the median, and
        survival and the restricted mean at a round time, as in "median,survival60,rmst60".
    by : array_like, optional
        The group of each row. The limit is 20,000 groups.
    level : float, default 0.95
        The probability of the intervals.
    kind : {"measurements", "counts", "binary", "labels"}, optional
        The kind of data. By default, it is inferred.
    support : tuple, str or Circle, optional
        (low, high), with None for no bound; or for angles "degrees", "radians" or a `Circle`.
    counts : array_like, optional
        The number of repetitions of each row.
    trials : int or array_like, optional
        The number of trials of which each value counts the successes. The result is that of the
        equivalent rows of 0 and 1.
    clusters : array_like, optional
        The independent unit of each row, such as its subject or school. Each interval is widened
        by its statistic's design effect. Every group needs at least 2 clusters.
    events : array_like, optional
        For durations, true where the end was observed and false where it is censored. A statistic
        that depends on times after the last follow-up is only bounded.
    entry_times : array_like, optional
        For durations, the time at which each unit came under observation.
    forecast_period : float, optional
        Adds a row for the number of censored durations that end within this much more time.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value.
    draws : int, default 4000
        The number of posterior draws for each group.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    Estimate
        The intervals and the predictive of each group.

    Examples
    --------
    >>> rate = estimate([False] * 20, rng=0).groups[0].rows[0]
    >>> rate.statistic, round(rate.high, 1)
    ('rate', 0.1)
    """
    level = validate_real(level, "level", 0, 1)
    draw_count = validate_integer(draws, "draws")
    check_allocation_size(100 * draw_count, f"{draw_count:,} draws")
    names = statistics.split(",") if isinstance(statistics, str) else statistics
    requested = [] if names is None else [parse_statistic(name) for name in names]
    columns = {"counts": counts, "groups": by, "clusters": clusters}
    is_durations = not (events is entry_times is split_censored_data(data) is None)
    if forecast_period is not None:
        forecast_period = validate_real(forecast_period, "forecast_period", 0)
        if not is_durations:
            raise InputError("forecast_period is for censored durations, so it needs events")
    if is_durations:
        refuse_arguments({"kind": kind, "support": support, "trials": trials, "clusters": clusters})
        observations = parse_durations(
            data, nan_policy, events=events, entry_times=entry_times, **columns
        )
    elif trials is None:
        observations = Observations.parse(
            LABELS, _convert_values(data, kind), nan_policy, **columns
        )
    else:
        check_trials_options(kind, support)
        observations = parse_trials(data, trials, nan_policy, **columns)
    observations.check_not_empty()
    _check_group_count(observations)
    groups = [(name, encode_clusters(rows, name)) for name, rows in observations.group_by().items()]
    metadata: dict[str, Any] = {
        "name": str(getattr(data, "name", None) or "value"),
        "by": None if by is None else str(getattr(by, "name", None) or "group"),
        "level": level,
        "omitted": observations.omitted_count,
    }
    random_key = RandomKey.from_seed(rng)
    if is_durations:
        selected = select_duration_statistics(requested, [rows for _, rows in groups])
        settings = DurationEstimator(selected, forecast_period, level, draw_count, random_key)
        estimates = map_batches(settings.estimate_groups, groups, "groups")
        return DurationEstimate(kind="durations", groups=estimates, **metadata)
    kind = infer_kind(observations, support) if kind is None else kind
    estimator = GroupEstimator(
        select_group_rule(observations, kind, support),
        kind,
        _select_statistics(requested, observations, kind),
        level=level,
        draw_count=draw_count,
        random_key=random_key,
        shares_random_numbers=len(groups) > _MAX_INDEPENDENT_GROUP_COUNT,
    )
    # In order of size, the groups that can share random numbers are in the same batch.
    order = sorted(range(len(groups)), key=lambda index: groups[index][1].size)
    estimates = map_batches(estimator.estimate_groups, [groups[k] for k in order], "groups")
    return Estimate(kind=kind, groups=[estimates[index] for index in np.argsort(order)], **metadata)


def _convert_values(data: Any, kind: Kind | None) -> Array:
    column = list(data) if isinstance(data, tuple) else data
    values = as_array(
        column, keep_integers=kind in ("labels", "binary"), keep_text=kind == "labels"
    )
    return denoise_values(np.atleast_1d(values), kind)


def _check_group_count(observations: Observations) -> None:
    group_count = 1 if observations.groups is None else len(factorize(observations.groups)[0])
    if group_count > _MAX_GROUP_COUNT:
        raise InputError(
            f"by has {group_count:,} distinct values in {len(observations):,} rows, and the limit "
            f"is {_MAX_GROUP_COUNT:,} groups; check that it is not an ID column, or use `urnest "
            "pool` (pool_groups)"
        )


def _select_statistics(
    requested: list[Statistic], observations: Observations, kind: Kind
) -> list[Statistic]:
    """Return the statistics to report. An empty list means the proportions of labels."""
    is_labels = kind == "labels" or not is_numeric(observations.values)
    if is_labels and requested:
        raise InputError(f"the values are labels, which have no {requested[0].name}")
    if is_labels or requested:
        return requested
    if kind != "binary":
        return [parse_statistic(name) for name in _DEFAULT_STATISTICS]
    # The mean of two numbers other than 0 and 1 is not a rate.
    return [parse_statistic("rate")] if set(get_binary_labels(observations)) == {0, 1} else []
