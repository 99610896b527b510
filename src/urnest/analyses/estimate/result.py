"""`Estimate`: the result of `estimate`."""

from dataclasses import dataclass
from typing import Any, Literal

lazy from matplotlib.figure import Figure

from urnest.analyses.estimate.groups import MIN_TAIL_COUNT, GroupEstimate
from urnest.analyses.fit import Kind
from urnest.reporting.intervals import format_interval_rows
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import (
    describe_omitted_rows,
    format_percent,
    suggest_pooling,
)
lazy from urnest.analyses.estimate.panels import create_panels
lazy from urnest.reporting.plots.estimate import draw_estimate

_MAX_HEADLINE_GROUP_COUNT = 3
_MAX_PANEL_COUNT = 12


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """The result of `estimate`. It prints as a table for each group.

    Attributes
    ----------
    name : str
        The name of the column.
    by : str or None
        The name of the column of groups.
    kind : {"measurements", "counts", "binary", "labels", "durations"}
        The kind of data, as given or inferred.
    level : float
        The probability of the intervals.
    omitted : int
        The number of rows that were omitted for a missing value.
    groups : list
        For each group, in ascending order: its `name`, its `predictive`, its `posterior()`, its
        `cluster_count`, an interval for each statistic in `rows`, and that of the next observation
        in `next_range`.

    Examples
    --------
    >>> import urnest as ur
    >>> result = ur.estimate([1.2, 3.4, 5.1, 7.3, 6.0], "mean", by=list("aabbb"), rng=0)
    >>> [(group.name, group.predictive.n) for group in result.groups]
    [('a', 2), ('b', 3)]
    """

    name: str
    by: str | None
    kind: Kind | Literal["durations"]
    level: float
    omitted: int
    groups: list[GroupEstimate]

    def _format_title(self, group: GroupEstimate) -> str:
        return self.name if self.by is None else f"{self.name}, {self.by} = {group.name}"

    @property
    def headline(self) -> str:
        intervals = "; ".join(
            str(group.rows[0]) if self.by is None else f"{group.rows[0]} for {group.name}"
            for group in self.groups[:_MAX_HEADLINE_GROUP_COUNT]
        )
        if len(self.groups) > _MAX_HEADLINE_GROUP_COUNT:
            intervals += f", among {len(self.groups):,} groups"
        statistic = self.groups[0].rows[0].statistic
        percent = format_percent(self.level)
        return f"The {statistic} of {self.name}, with its {percent} interval, is {intervals}."

    @property
    def notes(self) -> list[str]:
        notes = describe_omitted_rows(self.omitted)
        if any(row.extrapolated for group in self.groups for row in group.rows):
            notes.append(
                f"* Extrapolated: fewer than {MIN_TAIL_COUNT} observations are expected in the "
                "tail that this depends on, so it rests on the model's shape."
            )
        return notes + suggest_pooling([group.predictive.n for group in self.groups])

    def get_records(self) -> list[dict[str, Any]]:
        records = []
        for group in self.groups:
            key = {} if self.by is None else {"group": group.name}
            records += [{**key, **group.get_sizes(), **row.to_record()} for row in group.intervals]
        return records

    def get_json_fields(self) -> dict[str, Any]:
        return {
            "column": self.name,
            "by": self.by,
            "kind": self.kind,
            "level": self.level,
            "omitted": self.omitted,
            "groups": [group.to_dict() for group in self.groups],
        }

    def get_tables(self) -> list[Section]:
        return [
            Section(
                f"{self._format_title(group)}: {group.describe_size()}",
                group.predictive.description,
                format_interval_rows(group.intervals, self.level),
            )
            for group in self.groups
        ]

    def _select_plotted_groups(self, max_count: int) -> tuple[list[GroupEstimate], str | None]:
        """Return the largest groups and, if others are left out, a heading that says so."""
        largest = sorted(self.groups, key=lambda group: -group.predictive.n)[:max_count]
        groups = [group for group in self.groups if group in largest]
        heading = None
        if len(groups) < len(self.groups):
            heading = f"The {len(groups)} largest of {len(self.groups):,} groups"
        return groups, heading

    def draw_figure(self) -> Figure:
        groups, heading = self._select_plotted_groups(_MAX_PANEL_COUNT)
        titles = [f"{self._format_title(group)} (n = {group.predictive.n:,})" for group in groups]
        return draw_estimate(create_panels(groups, self.name, self.level), titles, heading)
