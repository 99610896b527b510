"""Means and ratios as functions of totals, and the second pass, which aggregates residuals.

Under weights G on the units, a group's statistic is its estimate plus Σ G u / Σ G b. A unit's u is
its residual and b its denominator, both scaled so that Σ b = 1. That is exact for one stratum, and
to first order for several.
"""

from dataclasses import dataclass
from operator import add

import numpy as np

from urnest.analyses.compare import linear_jit
from urnest.analyses.compare.adjustment import Adjustment, fit_adjustment
from urnest.analyses.compare.design import compute_stratum_proportions
from urnest.analyses.compare.rows import ExperimentRows, RowSource, Schema, create_empty_group_error
from urnest.analyses.compare.totals import EMPTY, Totals, compute_totals, get_optional_column
from urnest.data.validation import check_allocation_size
from urnest.distributions.measures.aggregates import (
    Aggregates,
    aggregate_by_code,
    collect_aggregates,
)
from urnest.distributions.measures.aggregates_jit import Accumulators
from urnest.numerics.jit import Array
from urnest.numerics.linear import sum_by_code


@dataclass(frozen=True, eq=False)
class Residuals:
    """The aggregates of the units' u and b. `+` gives those of two parts together."""

    aggregates: list[Aggregates]
    """One for each group or, if clusters link the groups, one for all.

    Its columns are then u of the control, u of each other group minus that, and b likewise.
    """
    side_counts: Array
    """The number of rows above and not above each group's estimate; with clusters, theirs too."""

    def __add__(self, other: Residuals) -> Residuals:
        aggregates = list(map(add, self.aggregates, other.aggregates, strict=True))
        return Residuals(aggregates, self.side_counts + other.side_counts)


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Each group's estimate, and the parameters that give each row's u and b."""

    schema: Schema
    totals: Totals
    adjustment: Adjustment | None
    estimates: Array
    """Relative to the origin of `schema`."""
    denominators: Array
    """The mean denominator of each group, which is 1 for a mean."""
    cell_parameters: Array

    @property
    def sizes(self) -> Array:
        """The number of observations in each group."""
        return self.totals.sizes.reshape(len(self.estimates), -1).sum(axis=1)

    def _get_row_columns(self, rows: ExperimentRows) -> linear_jit.RowColumns:
        numerators, *denominators = rows.get_value_columns()
        return linear_jit.RowColumns(
            self.cell_parameters,
            rows.get_cells(),
            numerators,
            denominators[0] if denominators else EMPTY,
            EMPTY if self.adjustment is None else self.adjustment.evaluate(rows),
            get_optional_column(rows.observations.weights),
        )

    def compute_influences(self, rows: ExperimentRows) -> tuple[Array, Array]:
        """Return u and b of one repetition of each row, and the count above each estimate."""
        columns = np.empty((3, len(rows.observations)))
        linear_jit.fill_influences(self._get_row_columns(rows), 0, columns)
        counts = rows.observations.counts
        assert rows.observations.groups is not None
        is_upper = columns[2] if counts is None else columns[2] * counts
        return columns[:2], sum_by_code(rows.observations.groups, is_upper, len(self.estimates))

    @np.errstate(over="ignore", invalid="ignore")  # the caller checks that the results are finite
    def aggregate_residuals(self, rows: ExperimentRows) -> Residuals:
        observations = rows.observations
        assert observations.groups is not None
        group_count = len(self.estimates)
        counts = observations.counts
        if observations.clusters is None:
            state = Accumulators.create(group_count, 2)
            upper_counts = linear_jit.add_influences(
                state, self._get_row_columns(rows), get_optional_column(counts), observations.groups
            )
            side_counts = np.array([upper_counts, state.counts - upper_counts])
            return Residuals(collect_aggregates(state), side_counts)
        influences, upper_counts = self.compute_influences(rows)
        if counts is not None:
            influences *= counts
        sizes = sum_by_code(observations.groups, get_optional_column(counts), group_count)
        aggregate = self._aggregate_linked if self.totals.is_linked else self._aggregate_clusters
        aggregates, side_counts = aggregate(influences, observations.clusters, observations.groups)
        return Residuals(aggregates, np.array([upper_counts, sizes - upper_counts, *side_counts]))

    def _aggregate_clusters(
        self, influences: Array, clusters: Array, groups: Array
    ) -> tuple[list[Aggregates], Array]:
        cluster_groups, _ = linear_jit.find_cluster_groups(clusters, groups)
        is_present = cluster_groups >= 0
        units = np.array([sum_by_code(clusters, row, len(is_present)) for row in influences])
        if not is_present.all():
            units = units.compress(is_present, axis=1)
        codes = cluster_groups[is_present]
        group_count = len(self.estimates)
        sides = sum_by_code(2 * codes + (units[0] > 0), EMPTY, 2 * group_count).reshape(-1, 2)
        return aggregate_by_code(units, None, codes, group_count), sides.T

    def _aggregate_linked(
        self, influences: Array, clusters: Array, groups: Array
    ) -> tuple[list[Aggregates], Array]:
        group_count = len(self.estimates)
        cluster_count = int(clusters.max(initial=0)) + 1
        size = group_count * cluster_count
        check_allocation_size(2 * size, f"{cluster_count:,} clusters in {group_count} groups")
        codes = groups * np.int32(cluster_count) + clusters
        units = np.array([sum_by_code(codes, row, size) for row in influences])
        units = units.reshape(2, group_count, cluster_count)
        side_counts = np.array([(units[0] > 0).sum(axis=1), (units[0] < 0).sum(axis=1)])
        units[:, 1:] -= units[:, :1]  # so that the differences have their own extremes
        columns = units.reshape(-1, cluster_count)
        return aggregate_by_code(columns), side_counts


@np.errstate(all="ignore")  # the caller checks that the results are finite
def fit_linear_model(source: RowSource, name: str) -> LinearModel:
    """Estimate each group's mean or ratio of the outcome `name`, in one pass."""
    schema = source.schema
    width = sum(covariate.width for covariate in schema.covariates)
    check_allocation_size(
        10 * width * (width + schema.cell_count),
        f"{width:,} coefficients in {schema.cell_count:,} groups and strata",
    )
    totals = source.reduce(compute_totals)
    masses = totals.masses.reshape(len(schema.names), -1)
    for index in np.flatnonzero(~masses.any(axis=1)):
        raise create_empty_group_error(schema.names[index])
    proportions = compute_stratum_proportions(masses)
    masses = np.where(proportions > 0, masses, 1.0)
    means = totals.sums.reshape(*masses.shape, -1) / masses[..., None]
    numerators = means[..., 0]
    adjustment = fit_adjustment(totals, schema, name) if schema.covariates else None
    if adjustment is not None:
        numerators = numerators - (means @ adjustment.coefficients - adjustment.center)
    cell_denominators = means[..., 1] if schema.value_shape else np.ones(masses.shape)
    denominators = cell_denominators @ proportions
    estimates = numerators @ proportions / denominators

    parameters = np.empty((*masses.shape, 3))
    parameters[..., linear_jit.ESTIMATE] = estimates[:, None]
    parameters[..., linear_jit.CENTER] = numerators - estimates[:, None] * cell_denominators
    parameters[..., linear_jit.SCALE] = proportions / masses / denominators[:, None]
    return LinearModel(
        schema, totals, adjustment, estimates, denominators, parameters.reshape(-1, 3)
    )
