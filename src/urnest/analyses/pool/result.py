"""`PooledGroups`: the result of `pool_groups`."""

import math
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.analyses.pool.estimator import GroupEstimator
from urnest.core.predictive import Predictive
from urnest.errors import InputTypeError
from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws
from urnest.reporting.records import Backend, convert_columns_to_dataframe
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import (
    describe_omitted_rows,
    escape_html,
    escape_unprintable,
    format_count,
    format_numbers,
    format_percent,
    format_probability,
)
lazy from urnest.reporting.plots.pool import draw_pooled_groups

_MAX_PRINTED_GROUP_COUNT = 100
_END_ROW_COUNT = 15
"""A longer table prints this many of its best groups, and as many of its worst."""
_SIZE_NAMES = frozendict(
    trials="n", numbers="n", exposure="exposure", standard_errors="standard_error"
)


class PooledGroups(Result):
    """The result of `pool_groups`. It prints as one table, with the best group first.

    `to_dataframe` has a row for each of `keys`, with the columns `group`, `n` (or `exposure` or
    `standard_error`), `raw`, `estimate`, `low`, `high`, `rank_low`, `rank_high`,
    `probability_best`, `probability_above` if there is a threshold, `statistic` and `metric`.

    Parameters
    ----------
    estimator : GroupEstimator
        The fitted model. `pool_groups` creates it.
    name : str
        The name of the metric.
    by : str
        The name of the column of groups.

    Attributes
    ----------
    keys : list
        The groups in ascending order, which is that of the columns of `means` and `ranks`.
    threshold, level : float
        As passed to `pool_groups`.

    Examples
    --------
    >>> import urnest as ur
    >>> result = ur.pool_groups([5, 50, 95], trials=100, by=["a", "b", "c"], rng=0)
    >>> result.keys, result.ranks.median().tolist()
    (['a', 'b', 'c'], [3.0, 2.0, 1.0])
    """

    def __init__(self, estimator: GroupEstimator, name: str, by: str) -> None:
        self._estimator = estimator
        self._totals = estimator.model.totals
        self.name = name
        self.by = by
        self.threshold = estimator.threshold
        self.level = estimator.level
        self.keys: list[Any] = self._totals.keys.tolist()

    @property
    def means(self) -> Draws:
        """Joint draws of each group's mean or rate, with a column for each of `keys`."""
        return Draws(self._estimator.mean_draws)

    @property
    def statistics(self) -> Draws:
        """Draws of the requested statistic, with a column for each of `keys`."""
        return Draws(self._estimator.statistic_draws)

    @property
    def ranks(self) -> Draws:
        """The rank of each group in each draw of `statistics`. Rank 1 is the best."""
        return Draws(self._estimator.rank_draws)

    @cached_property
    def _indices(self) -> dict[Any, int]:
        return {key: index for index, key in enumerate(self.keys)}

    def get_predictive(self, key: Hashable) -> Predictive:
        """Return the distribution of a group's next observation.

        For summaries, that is the outcome of one trial, the events in one unit of exposure, or a
        new estimate with the same standard error.

        Parameters
        ----------
        key : hashable
            One of `keys`. Any other value stands for a new group.

        Returns
        -------
        Predictive
            The group's predictive. It cannot be updated or saved apart from the other groups.
        """
        if not isinstance(key, Hashable):
            raise InputTypeError(f"key is a {type(key).__name__}; pass the key of one group")
        return self._estimator.model.get_predictive(self._indices.get(key))

    @property
    def _statistic_name(self) -> str:
        if (statistic := self._estimator.statistic) is not None:
            return statistic.name
        return "rate" if self._totals.source in ("trials", "exposure") else "mean"

    @property
    def _quantity(self) -> str:
        return f"{self._statistic_name} of {self.name}"

    @cached_property
    def _order(self) -> Array:
        """The indices of the groups, from the best estimate to the worst."""
        return np.argsort(-self._estimator.sign * self._estimator.estimates, kind="stable")

    @cached_property
    def _sizes(self) -> Array:
        weights = self._totals.weights
        if self._totals.source == "standard_errors":
            return np.where(weights > 0, weights, np.nan) ** -0.5
        return weights if self._totals.source == "exposure" else weights.astype(np.int64)

    @cached_property
    def _columns(self) -> dict[str, Array]:
        """The numeric columns of the table."""
        estimator = self._estimator
        columns = {
            _SIZE_NAMES[self._totals.source]: self._sizes,
            "raw": estimator.raw_estimates,
            "estimate": estimator.estimates,
            "low": estimator.intervals[0],
            "high": estimator.intervals[1],
            "rank_low": estimator.rank_intervals[0],
            "rank_high": estimator.rank_intervals[1],
            "probability_best": estimator.best_probabilities,
        }
        if self.threshold is not None:
            columns["probability_above"] = estimator.above_probabilities
        return columns

    def _get_table_columns(self) -> dict[str, Any]:
        names = {"statistic": self._statistic_name, "metric": self.name}
        constants = {column: [name] * len(self.keys) for column, name in names.items()}
        numbers = {
            name: np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
            if np.isnan(column).any()
            else column.copy()
            for name, column in self._columns.items()
        }
        return {"group": self.keys, **numbers, **constants}

    def get_records(self) -> list[dict[str, Any]]:
        columns = self._get_table_columns()
        cells = (x.tolist() if isinstance(x, np.ndarray) else x for x in columns.values())
        return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]

    def _build_dataframe(self, backend: Backend) -> Any:
        return convert_columns_to_dataframe(self._get_table_columns(), backend)

    def get_json_fields(self) -> dict[str, Any]:
        return {
            "headline": self.headline,
            "metric": self.name,
            "statistic": self._statistic_name,
            "by": self.by,
            "rule": self._estimator.model.description,
            "level": self.level,
            "threshold": self.threshold,
            "lower_is_better": self._estimator.sign < 0,
            "omitted": self._totals.omitted_count,
            "groups": self.get_records(),
            "notes": self.notes,
        }

    def _format_estimates(self, indices: Array) -> list[list[str]]:
        """Return the raw estimate, pooled estimate, low and high of each, to a common precision."""
        rows = np.column_stack(
            [self._columns[x][indices] for x in ("raw", "estimate", "low", "high")]
        )
        width = float(np.median(rows[:, 3] - rows[:, 2]))
        cells = format_numbers(np.nan_to_num(rows, nan=rows[0, 1]).ravel().tolist(), width)
        text: list[list[str]] = np.where(np.isnan(rows), "", np.reshape(cells, rows.shape)).tolist()
        return text

    def _format_probability(self, probability: float) -> str:
        return format_probability(probability, self._estimator.draw_count, as_percent=True)

    @property
    def headline(self) -> str:
        index = self._order[0]
        _, estimate, low, high = self._format_estimates(self._order[:1])[0]
        value = f"{estimate} ({format_percent(self.level)} interval {low} to {high})"
        group = f"{self.by} {self.keys[index]}"
        if len(self.keys) == 1:
            return f"The {self._quantity} for {group} is {value}."
        extreme = "highest" if self._estimator.sign > 0 else "lowest"
        probabilities = self._estimator.best_probabilities
        probability = self._format_probability(probabilities[index])
        if probabilities.max() < 0.5:
            return (
                f"None of the {len(self.keys):,} groups clearly has the {extreme} "
                f"{self._quantity}: {group} leads at {value}, and is best with probability "
                f"{probability}."
            )
        return (
            f"Of {len(self.keys):,} groups, {group} has the {extreme} pooled {self._quantity}, "
            f"{value}, and is best with probability {probability}."
        )

    @property
    def notes(self) -> list[str]:
        notes = describe_omitted_rows(self._totals.omitted_count)
        if len(self.keys) == 1:
            notes.append("There is only one group, so nothing is pooled.")
        if empty_count := int((self._totals.weights == 0).sum()):
            notes.append(
                f"The estimate for {format_count(empty_count, 'group')} without data is that of a "
                "new group."
            )
        if len(self.keys) > _MAX_PRINTED_GROUP_COUNT:
            notes.append(
                f"The printed table has the {_END_ROW_COUNT} best and {_END_ROW_COUNT} worst "
                "groups; to_dataframe() and --output have all."
            )
        return notes

    def _format_rows(self, indices: Array) -> list[list[str]]:
        columns = self._columns
        probabilities = [x for name, x in columns.items() if name.startswith("probability")]
        size_format = "," if self._sizes.dtype.kind == "i" else ",.7g"
        rows = []
        estimates = self._format_estimates(indices)
        for index, (raw, estimate, low, high) in zip(indices, estimates, strict=True):
            size = self._sizes[index]
            best, worst = self._estimator.rank_intervals[:, index]
            rows.append(
                [
                    str(self.keys[index]),
                    "" if math.isnan(size) else format(size, size_format),
                    raw,
                    estimate,
                    f"{low} to {high}",
                    f"{best:,}" if best == worst else f"{best:,} to {worst:,}",
                    *(self._format_probability(column[index]) for column in probabilities),
                ]
            )
        return rows

    def get_tables(self) -> list[Section]:
        size_name = _SIZE_NAMES[self._totals.source].replace("_", " ")
        interval_name = f"{format_percent(self.level)} interval"
        header = [self.by, size_name, "raw", "pooled", interval_name, "rank", "P(best)"]
        if self.threshold is not None:
            header.append(f"P(> {self.threshold:.15g})")
        if len(self.keys) <= _MAX_PRINTED_GROUP_COUNT:
            rows = self._format_rows(self._order)
        else:
            rows = self._format_rows(self._order[np.r_[:_END_ROW_COUNT, -_END_ROW_COUNT:0]])
            gap = f"({len(self.keys) - len(rows):,} more)"
            rows.insert(_END_ROW_COUNT, [gap, *[""] * (len(header) - 1)])
        title = f"Pooled {self._quantity}: {format_count(len(self.keys), 'group')}"
        return [Section(title, self._estimator.model.description, [header, *rows])]

    def __repr__(self) -> str:
        return f"{escape_unprintable(self.headline)}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape_html(self.headline)}</p>{super()._repr_html_()}"

    def draw_figure(self) -> Figure:
        order = self._order
        return draw_pooled_groups(
            self._totals.keys[order],
            self._estimator.raw_estimates[order],
            self._estimator.estimates[order],
            self._estimator.intervals[:, order],
            self.threshold,
            quantity=self._quantity,
            group_name=self.by,
            interval_name=f"{format_percent(self.level)} interval",
        )
