"""The entry function `compare`."""

import math
from collections.abc import Callable
from typing import Any, Literal

from urnest.analyses.compare.allocation import SampleRatioTest, parse_allocation
from urnest.analyses.compare.decision import GENERIC_NAMES
from urnest.analyses.compare.durations import DurationComparison, unpack_censored_groups
from urnest.analyses.compare.groups import GroupSampler
from urnest.analyses.compare.parsing import parse_samples
from urnest.analyses.compare.partitions import open_partitioned_rows
from urnest.analyses.compare.result import Comparison
from urnest.analyses.compare.rows import RowSource
from urnest.analyses.durations.sample import refuse_arguments
from urnest.data.conversion import get_column_names
from urnest.data.observations import NanPolicy
from urnest.data.validation import check_allocation_size, validate_integer, validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import Seed
from urnest.posterior.statistics import parse_statistic

_UNCENSORED_FIELDS = ("strata", "clusters", "weights", "covariates", "trials")
"""The columns that cannot accompany censored durations."""


def compare(
    *groups: Any,
    statistic: str | Callable[[Array, Array], float] | None = None,
    by: Any = None,
    control: Any = None,
    paired: bool = False,
    strata: Any = None,
    clusters: Any = None,
    counts: Any = None,
    weights: Any = None,
    trials: Any = None,
    covariates: Any = None,
    events: Any = None,
    entry_times: Any = None,
    sequential: bool = False,
    planned_size: int | None = None,
    allocation: Any = None,
    name: str | None = None,
    method: Literal["calibrated", "bootstrap"] = "calibrated",
    threshold: float = 0.0,
    lower_is_better: bool = False,
    level: float = 0.95,
    nan_policy: NanPolicy = "raise",
    draws: int = 4000,
    rng: Seed = None,
) -> Comparison:
    """Compare a statistic between groups, by the Bayesian bootstrap.

    With `by`, each other column, such as `strata` or `events`, covers all rows. Otherwise, it is a
    list or dict with an entry for each group. With `by` and Dask series, a mean or ratio is
    computed on the workers. Censored durations get a `SmoothSurvival` posterior for each group.

    Parameters
    ----------
    *groups : array_like or dict
        From 2 to 100 columns, a dict of named columns, or one column to split `by` keys. A final
        string or function is the `statistic`. Each group may be a `scipy.stats.CensoredData`.
    statistic : str or callable, default "mean"
        A name such as "median" or "q0.9"; "ratio" for the ratio of the sums of two columns; or a
        function of values and weights. For durations, the default is the restricted mean up to a
        round time within every group's follow-up, such as "rmst365".
    by : array_like, optional
        The group of each row. The groups are in ascending order.
    control : hashable, optional
        The group that the others are compared with. The default is the first.
    paired : bool, default False
        Whether the rows at one index of all groups belong to one unit.
    strata : array_like, optional
        The stratum of each row. Every group is reweighted to the pooled proportions.
    clusters : array_like, optional
        The independent unit of each row. A cluster that occurs in several groups pairs them.
    counts : array_like, optional
        The number of repetitions of each row.
    weights : array_like, optional
        Survey weights. Only their ratios matter.
    trials : int or array_like, optional
        The number of independent trials of which each value counts the successes.
    covariates : array_like, dataframe or dict of columns, optional
        Numbers or categories measured before assignment, which narrow the interval of a mean or
        ratio by regression adjustment (CUPED [2]_). They may have missing values.
    events : array_like, optional
        For durations, true where the end was observed and false where it is censored. Of the other
        columns, only `by`, `counts` and `entry_times` can accompany it.
    entry_times : array_like, optional
        For durations, the time at which each unit came under observation.
    sequential : bool, default False
        Whether to report intervals that hold however often one looks.
    planned_size : int, optional
        The planned number of units in all groups, for which those intervals are tuned. Fix it
        before the first look.
    allocation : str, sequence or dict, optional
        The intended ratio of the group sizes, the control first, as in "1:1". The sizes are tested
        against it.
    name : str, optional
        The name of the metric. The default is that of its column.
    method : {"calibrated", "bootstrap"}, default "calibrated"
        "bootstrap" is the plain Bayesian bootstrap [1]_. "calibrated" widens it for small samples,
        rare events and sparse tails.
    threshold : float, default 0.0
        A gain whose probability to report.
    lower_is_better : bool, default False
        Whether a lower statistic is a gain, as for latencies and costs.
    level : float, default 0.95
        The probability of the intervals.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value. With `paired`, "omit" omits its whole pair.
    draws : int, default 4000
        The number of posterior draws.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    Comparison
        Differences, ratios, probabilities and expected losses.

    References
    ----------
    .. [1] Rubin, D. B. (1981). The Bayesian bootstrap. Annals of Statistics 9, 130–134.
    .. [2] Deng, A., Xu, Y., Kohavi, R. and Walker, T. (2013). Improving the sensitivity of online
       controlled experiments by utilizing pre-experiment data. WSDM, 123–132.

    Examples
    --------
    >>> result = compare([3.1, 2.8, 3.4, 2.9] * 5, [3.6, 3.3, 3.9, 3.5] * 5, rng=0)
    >>> round(result.difference.mean(), 1), result.prob_better
    (0.5, 1.0)
    >>> low, high = compare(500, 580, trials=10_000, rng=0).difference.interval()
    >>> round(low, 3), round(high, 3)
    (0.002, 0.014)
    """
    if statistic is None and groups and (isinstance(groups[-1], str) or callable(groups[-1])):
        statistic = groups[-1]
        groups = groups[:-1]
    if method not in ("calibrated", "bootstrap"):
        raise InputError(f"method is {method!r}; it must be 'calibrated' or 'bootstrap'")
    level = validate_real(level, "level", 0, 1)
    threshold = validate_real(threshold, "threshold", -math.inf)
    draw_count = validate_integer(draws, "draws")
    check_allocation_size(100 * draw_count, f"{draw_count:,} draws")
    if planned_size is not None:
        planned_size = validate_integer(planned_size, "planned_size", 4)
        if not sequential:
            raise InputError("planned_size tunes sequential intervals, so it needs sequential=True")

    columns = {
        "clusters": clusters,
        "strata": strata,
        "weights": weights,
        "covariates": covariates,
        "counts": counts,
        "trials": trials,
        "events": events,
        "entry_times": entry_times,
    }
    columns = {field: column for field, column in columns.items() if column is not None}
    groups, censoring = unpack_censored_groups(groups)
    if censoring and (columns or by is not None):
        raise InputError(
            f"CensoredData reorders its rows, so {next(iter(columns), 'by')}= cannot be matched to "
            "them; pass the durations as columns, with events="
        )
    columns |= censoring
    is_durations = "events" in columns or "entry_times" in columns
    if is_durations:
        design = {field: columns.get(field) for field in _UNCENSORED_FIELDS}
        refuse_arguments(design | {"paired": paired or None})
        refuse_arguments({"method 'bootstrap'": method == "bootstrap" or None})
    name = _get_metric_name(groups, trials) if name is None else str(name)
    source: RowSource | None = None
    if by is not None and len(groups) == 1 and not paired and not is_durations:
        source = open_partitioned_rows(
            groups[0], columns | {"groups": by}, control, nan_policy, name
        )
    source = source or parse_samples(
        groups, columns, by=by, control=control, is_paired=paired, nan_policy=nan_policy, name=name
    )
    sample_ratio_test = None
    if allocation is not None:
        proportions = parse_allocation(allocation, source.schema.names)
        sample_ratio_test = SampleRatioTest(source.count_assigned_units(), proportions)
    options: dict[str, Any] = {
        "metric": name,
        "threshold": threshold,
        "is_lower_better": lower_is_better,
        "level": level,
        "is_sequential": sequential,
        "planned_size": planned_size,
        "sample_ratio_test": sample_ratio_test,
    }
    if is_durations:
        return DurationComparison(
            source.collect(),
            statistic,
            is_one_column=by is not None,
            draw_count=draw_count,
            rng=rng,
            **options,
        )
    parsed_statistic = parse_statistic(statistic or ("mean" if trials is None else "rate"))
    sampler = GroupSampler(parsed_statistic, name, method == "calibrated", draw_count)

    terms = ["Calibrated Bayesian bootstrap" if method == "calibrated" else "Bayesian bootstrap"]
    if paired:
        terms.append("pairs")
    terms += [field for field in columns if field not in ("counts", "trials")]
    return Comparison(
        sampler.sample_groups(source, rng),
        statistic_name=parsed_statistic.name,
        description=", with ".join(terms),
        **options,
    )


def _get_metric_name(groups: tuple[Any, ...], trials: Any) -> str:
    """Return the name that the columns of `groups` share, or else a generic one."""
    names = {
        str(getattr(group, "name", None) or "")
        if (columns := get_column_names(group)) is None
        else " / ".join(columns)
        for group in groups
    }
    return (names.pop() if len(names) == 1 else "") or GENERIC_NAMES[trials is not None]
