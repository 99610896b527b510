"""Fitting and drawing on a Dask cluster. Work goes to the current client, if there is one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from os import PathLike, fspath
from typing import Any

import numpy as np

from urnest.analyses.durations.sample import refuse_arguments
from urnest.analyses.fit import Kind, denoise_values, infer_kind, select_rule
from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.data.conversion import as_array, find_missing_rows, is_numeric
from urnest.data.dask_strings import restore_object_columns
from urnest.data.labels import factorize, get_label_sort_key
from urnest.data.observations import NanPolicy, Observations
from urnest.data.partitioned import reduce_delayed
from urnest.data.space import LABELS, NUMBERS
from urnest.data.support import Support, check_bounds, parse_support
from urnest.data.validation import validate_integer
from urnest.errors import InputError
from urnest.extras import import_extra
from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.survival.risk_table import RiskTable, validate_durations
from urnest.rules.survival.smooth import SmoothSurvival

dask = import_extra("dask", "dask")


@dataclass(frozen=True)
class _PartitionSummary:
    """A mergeable summary of some rows that suffices for every default rule."""

    content: Any
    """A `QuantileSketch` of numbers, or a `Counter` of labels."""
    fingerprint: int

    @classmethod
    def from_values(cls, values: Array, kind: Kind | None, support: Support) -> _PartitionSummary:
        values = denoise_values(values, kind)
        fingerprint = Observations(values).compute_fingerprint()
        if kind in ("labels", "binary") or values.dtype == bool or not is_numeric(values):
            labels, codes = factorize(values)
            counts = dict(zip(labels, np.bincount(codes).tolist(), strict=True))
            return cls(Counter(counts), fingerprint)
        low, high, period = parse_support(support)
        numbers = NUMBERS.parse_rows(values)[0]
        check_bounds(numbers, max(low, 0) if kind == "counts" else low, high)
        if period is not None:
            numbers = numbers % period
        return cls(QuantileSketch.from_values(numbers, denoise=True), fingerprint)

    def __add__(self, other: _PartitionSummary) -> _PartitionSummary:
        fingerprint = (self.fingerprint + other.fingerprint) % 2**64
        return _PartitionSummary(self.content + other.content, fingerprint)

    def to_observations(self) -> Observations:
        if isinstance(self.content, Counter):
            counts = np.array(list(self.content.values()), float)
            return Observations(as_array(list(self.content)), counts)
        return Observations(self.content.values, self.content.weights)

    def fit_rule(self, rule: Rule) -> Predictive:
        state: Any = rule.start()
        if isinstance(self.content, Counter) or not hasattr(state, "initialize_from_sketch"):
            return rule.fit_observations(self.to_observations())
        state.initialize_from_sketch(self.content)
        state.n = int(self.content.total)
        return Predictive(rule, state, self.fingerprint)


@dataclass(frozen=True)
class _PartitionDurations:
    """The risk table of some rows, which suffices for `SmoothSurvival`."""

    table: RiskTable
    size: int
    fingerprint: int

    @classmethod
    def from_observations(cls, observations: Observations) -> _PartitionDurations:
        table = RiskTable.from_observations(observations)
        return cls(table, observations.size, observations.compute_fingerprint())

    def __add__(self, other: _PartitionDurations) -> _PartitionDurations:
        fingerprint = (self.fingerprint + other.fingerprint) % 2**64
        return _PartitionDurations(self.table + other.table, self.size + other.size, fingerprint)

    def fit_rule(self) -> Predictive:
        rule = SmoothSurvival()
        state: Any = rule.start()
        state.initialize_from_table(self.table)
        state.n = self.size
        return Predictive(rule, state, self.fingerprint)


@dataclass(frozen=True)
class _PartitionFit:
    """A predictive fitted to some rows, which `+` merges with another."""

    predictive: Predictive

    def __add__(self, other: _PartitionFit) -> _PartitionFit:
        merged = Predictive(self.predictive.rule)
        merged.merge_parts([self.predictive, other.predictive])
        return _PartitionFit(merged)


def _reduce_partition(
    frame: Any,
    nan_policy: NanPolicy,
    reduce_rows: Callable[[Observations], Any],
    keep_integers: bool,
) -> dict[Any, Any]:
    """`reduce_rows` of each group in one partition. Without a "groups" column, the key is None."""
    values = as_array(frame["value"], keep_integers=keep_integers)
    is_missing = find_missing_rows(values)
    fields = [field for field in frame.columns if field != "value"]
    columns = {field: as_array(frame[field], keep_integers=field == "groups") for field in fields}
    for column in columns.values():
        is_missing |= find_missing_rows(column)
    if is_missing.all() and (nan_policy == "omit" or not len(values)):
        return {}
    is_durations = bool(columns.keys() - {"groups"})
    rows = Observations.parse(NUMBERS if is_durations else LABELS, values, nan_policy, **columns)
    if is_durations:
        validate_durations(rows)
    return {key: reduce_rows(group) for key, group in rows.group_by().items()}


def _merge_results(*results: dict[Any, Any]) -> dict[Any, Any]:
    keys = dict.fromkeys(key for result in results for key in result)
    return {key: reduce(add, (result[key] for result in results if key in result)) for key in keys}


def _fit_summaries(
    summaries: dict[Any, _PartitionSummary], kind: Kind | None, support: Support
) -> dict[Any, Predictive]:
    """Select one rule from the pooled groups, and fit it to each group."""
    if not summaries:
        return {}
    pooled = reduce(add, summaries.values()).to_observations()
    rule = select_rule(pooled, kind or infer_kind(pooled, support), support)
    return {key: summary.fit_rule(rule) for key, summary in summaries.items()}


def _fit_durations(summaries: dict[Any, _PartitionDurations]) -> dict[Any, Predictive]:
    return {key: summary.fit_rule() for key, summary in summaries.items()}


def _select_columns(data: Any, column: str | None, fields: dict[str, str], keep_text: bool) -> Any:
    """A Dask dataframe with the column "value", and the columns that `fields` name, by field."""
    if not all(map(np.isscalar, fields.values())):
        raise InputError("by, events and entry_times are the names of columns, not the columns")
    names = [name for name in dict.fromkeys([column, *fields.values()]) if name is not None]
    if isinstance(data, str | PathLike):
        dask_dataframe = import_extra("dask.dataframe", "dask")
        data = dask_dataframe.read_parquet(fspath(data), columns=names or None)
    if data.ndim == 1:
        for name in fields.values():
            raise InputError(f"a series has no key or other column {name!r}; pass a dataframe")
        return restore_object_columns(data, keep_text).to_frame("value")
    if column is None or not set(names) <= set(data.columns):
        raise InputError(f"name the column to fit, and any others, among {list(data.columns)}")
    frame = restore_object_columns(data[column], keep_text).to_frame("value")
    for field, name in fields.items():
        frame[field] = restore_object_columns(data[name], keep_text=field == "groups")
    return frame


def fit(
    data: Any,
    column: str | None = None,
    *,
    by: str | None = None,
    events: str | None = None,
    entry_times: str | None = None,
    rule: Rule | None = None,
    kind: Kind | None = None,
    support: Support = None,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """Fit a predictive to partitioned data. Only small summaries leave the workers.

    Parameters
    ----------
    data : dask.dataframe.DataFrame, dask.dataframe.Series, str or os.PathLike
        The data, or the path of a directory of Parquet files.
    column : str, optional
        The column to fit. A series needs none.
    by : str, optional
        A column of group keys. Each group gets a predictive.
    events : str, optional
        For durations, the column that is true where the end was observed.
    entry_times : str, optional
        For durations, the column of the time at which each unit came under observation.
    rule : Rule, optional
        A rule that `merge` accepts. By default, it is selected as in `urnest.fit`.
    kind : str, optional
        The type of the data, as in `urnest.fit`. By default, it is inferred.
    support : tuple, Circle or str, optional
        The bounds or the period of numbers, as in `urnest.fit`.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value or key.

    Returns
    -------
    Predictive or dict
        With `by`, a dict from each key to its predictive.

    Examples
    --------
    >>> import urnest as ur
    >>> import dask.dataframe as dd
    >>> frame = dd.from_dict({"visits": [0, 2, 1, 5], "shop": list("abab")}, npartitions=2)
    >>> {shop: fit.n for shop, fit in ur.dask.fit(frame, "visits", by="shop").items()}
    {'a': 2, 'b': 2}
    """
    is_labels = kind == "labels" if rule is None else not rule.start().space.is_numeric
    keep_integers = is_labels or (rule is None and kind == "binary")

    names = {"groups": by, "events": events, "entry_times": entry_times}
    fields = {field: name for field, name in names.items() if name is not None}
    is_durations = events is not None or entry_times is not None
    if is_durations:
        refuse_arguments({"kind": kind, "support": support})

    def reduce_rows(rows: Observations) -> _PartitionSummary | _PartitionDurations | _PartitionFit:
        if rule is not None:
            columns: dict[str, Any] = rows.get_columns()
            return _PartitionFit(rule.fit(rows.values, **columns))
        if is_durations:
            return _PartitionDurations.from_observations(rows)
        return _PartitionSummary.from_values(rows.values, kind, support)

    tasks = [
        dask.delayed(_reduce_partition)(frame, nan_policy, reduce_rows, keep_integers)
        for frame in _select_columns(data, column, fields, is_labels).to_delayed()
    ]
    merged = reduce_delayed(tasks, _merge_results)
    if rule is None and is_durations:
        predictives = dask.delayed(_fit_durations)(merged).compute()
    elif rule is None:
        predictives = dask.delayed(_fit_summaries)(merged, kind, support).compute()
    else:
        predictives = {key: result.predictive for key, result in merged.compute().items()}
    if not predictives:
        raise InputError("the data are empty; at least one observation is needed")
    if by is None:
        return predictives[None]
    return {key: predictives[key] for key in sorted(predictives, key=get_label_sort_key)}


def _evaluate_part(
    posterior: Posterior, statistic: Callable[[Posterior], Draws], start: int, stop: int
) -> Draws:
    return statistic(posterior.part(start, stop))


def draws(posterior: Posterior, statistic: Callable[[Posterior], Draws], pieces: int = 16) -> Draws:
    """Evaluate a statistic of a posterior on the workers.

    Parameters
    ----------
    posterior : Posterior
        The posterior whose draws are divided among the tasks.
    statistic : callable
        Maps a `Posterior` to `Draws`.
    pieces : int, default 16
        The number of tasks. It does not affect the result.

    Returns
    -------
    Draws
        The same draws as `statistic(posterior)`.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.dask.draws(ur.bootstrap([1, 2, 6], 100, rng=0), lambda part: part.mean()).shape
    (100,)
    """
    chunk_count = validate_integer(pieces, "pieces")
    boundaries = np.unique(np.linspace(0, posterior.draws, chunk_count + 1).astype(int)).tolist()
    delayed_posterior = dask.delayed(posterior, traverse=False)
    tasks = [
        dask.delayed(_evaluate_part)(delayed_posterior, statistic, start, stop)
        for start, stop in pairwise(boundaries)
    ]
    return Draws.concatenate(dask.compute(*tasks))
