"""The metrics of an experiment, and their expansion into one for each comparison."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.posterior.statistics import Statistic, parse_statistic

type StatisticSource = str | Callable[[Array, Array], float]


@dataclass(frozen=True)
class Metric:
    """A metric of `analyze_experiment`. An option that is None takes the experiment's value.

    Parameters
    ----------
    column : str
        The column of the outcome, or of its numerator.
    statistic : str or callable, optional
        As in `compare`. With `per`, the default is "ratio".
    per : str, optional
        The column of the denominator, for a ratio of sums.
    trials : str, optional
        The column of the number of trials, of which `column` counts the successes.
    covariates : str or sequence of str, optional
        The columns to adjust for. An empty list turns the adjustment off.
    lower_is_better : bool, optional
        Whether a lower statistic is a gain.

    Examples
    --------
    >>> import urnest as ur
    >>> table = {"arm": ["a", "b"] * 20, "ms": range(40)}
    >>> tail = ur.Metric("ms", statistic="q0.9", lower_is_better=True)
    >>> ur.analyze_experiment(table, {"tail": tail}, by="arm", rng=0)["tail"].estimates
    {'a': 34.0, 'b': 35.0}
    """

    column: str
    _: KW_ONLY
    statistic: StatisticSource | None = None
    per: str | None = None
    trials: str | None = None
    covariates: str | Sequence[str] | None = None
    lower_is_better: bool | None = None

    @property
    def title(self) -> str:
        return self.column if self.per is None else f"{self.column}/{self.per}"


@dataclass(frozen=True)
class ResolvedMetric:
    """The columns and options of one comparison."""

    title: str
    outcome_columns: list[str]
    """The values, or the numerators and denominators."""
    statistic: Statistic
    trials: str | None
    covariates: list[str]
    is_lower_better: bool
    has_several_statistics: bool = False

    @property
    def name(self) -> str:
        """The key of the comparison, which is unique in its experiment."""
        return self.label if self.has_several_statistics else self.title

    @property
    def label(self) -> str:
        return f"{self.title} ({self.statistic.name})"

    def drop_unusable_covariates(self) -> ResolvedMetric:
        return self if self.statistic.is_linear else replace(self, covariates=[])


def validate_column_name(name: Any, parameter: str) -> str:
    if not isinstance(name, str):
        raise InputTypeError(
            f"{parameter} takes the name of a column, not a value of type {type(name).__name__}; "
            "to pass the columns themselves, use compare"
        )
    return name


def _convert_to_list(items: Any) -> list[Any]:
    """Return the items of a list, tuple or set, no item for None, and else the one item."""
    if isinstance(items, set | frozenset):
        return sorted(items, key=str)
    if isinstance(items, Iterable) and not isinstance(items, str):
        return list(items)
    return [] if items is None else [items]


def _parse_metric(specification: Any) -> Metric:
    if isinstance(specification, tuple):
        if len(specification) != 2:
            raise InputError(
                f"the tuple {specification} in metrics must be (numerator, denominator); for "
                "several metrics, pass a list"
            )
        specification = Metric(specification[0], per=specification[1])
    metric = specification if isinstance(specification, Metric) else Metric(specification)
    validate_column_name(metric.column, "metrics")
    if metric.per is not None:
        validate_column_name(metric.per, "per")
    return metric


def _parse_metrics(metrics: Any) -> list[tuple[str, Metric]]:
    if isinstance(metrics, Mapping):
        return [(str(title), _parse_metric(metric)) for title, metric in metrics.items()]
    specifications = [metrics] if isinstance(metrics, tuple) else _convert_to_list(metrics)
    return [(metric.title, metric) for metric in map(_parse_metric, specifications)]


def _parse_minimized_titles(lower_is_better: Any, titles: list[str]) -> list[str]:
    if isinstance(lower_is_better, bool | np.bool_):
        return titles if lower_is_better else []
    minimized_titles = _convert_to_list(lower_is_better)
    for title in minimized_titles:
        if title not in titles:
            raise InputError(f"lower_is_better names {title!r}, but the metrics are {titles}")
    return minimized_titles


def _select_statistics(
    metric: Metric, default_sources: list[Any], has_trials: bool
) -> list[Statistic]:
    if metric.statistic is not None:
        return [parse_statistic(metric.statistic)]
    if metric.per is not None:
        return [parse_statistic("ratio")]
    return list(map(parse_statistic, default_sources or ["rate" if has_trials else "mean"]))


def resolve_metrics(
    metrics: Any, *, statistics: Any, trials: str | None, covariates: Any, lower_is_better: Any
) -> list[ResolvedMetric]:
    """Return an entry for each metric and statistic. The keywords are the metrics' defaults."""
    titled_metrics = _parse_metrics(metrics)
    if not titled_metrics:
        raise InputError("metrics is empty; name at least one column")
    titles = [title for title, _ in titled_metrics]
    minimized_titles = _parse_minimized_titles(lower_is_better, titles)
    default_sources = _convert_to_list(statistics)
    resolved = []
    for title, metric in titled_metrics:
        default_trials = trials if metric.per is None else None
        own_trials = default_trials if metric.trials is None else metric.trials
        own_covariates = covariates if metric.covariates is None else metric.covariates
        names = [validate_column_name(x, "covariates") for x in _convert_to_list(own_covariates)]
        is_lower_better = metric.lower_is_better
        resolved += [
            ResolvedMetric(
                title,
                [metric.column] if metric.per is None else [metric.column, metric.per],
                statistic,
                None if own_trials is None else validate_column_name(own_trials, "trials"),
                list(dict.fromkeys(names)),
                title in minimized_titles if is_lower_better is None else is_lower_better,
            )
            for statistic in _select_statistics(metric, default_sources, own_trials is not None)
        ]
    title_counts = Counter(metric.title for metric in resolved)
    resolved = [replace(x, has_several_statistics=title_counts[x.title] > 1) for x in resolved]
    name, count = Counter(metric.name for metric in resolved).most_common(1)[0]
    if count > 1:
        raise InputError(f"the metric {name!r} is given {count} times; give each its own title")
    return resolved
