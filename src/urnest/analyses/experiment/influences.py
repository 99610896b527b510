"""Each unit's influence on each difference. Their cross products are the covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from urnest.analyses.compare.linear_model import fit_linear_model
from urnest.analyses.compare.parsing import parse_rows
from urnest.analyses.compare.result import Comparison
from urnest.analyses.compare.rows import ExperimentRows, create_empty_group_error
from urnest.analyses.compare.units import compute_masses
from urnest.analyses.experiment.columns import ExperimentColumns
from urnest.analyses.experiment.metrics import ResolvedMetric
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.posterior.statistics import Statistic


@dataclass(frozen=True)
class _EmpiricalDistribution:
    """The queries that `Statistic.compute_influence` makes."""

    values: Array
    masses: Array

    def mean(self) -> Any:
        return np.average(self.values, weights=self.masses)

    def icdf(self, levels: Any) -> Any:
        return np.quantile(self.values, levels, weights=self.masses, method="inverted_cdf")


def _compute_nonlinear_influences(
    rows: ExperimentRows, statistic: Statistic, comparison: Comparison
) -> Array:
    """Return the influence of one repetition of each row, at the scale of its group's draws."""
    observations = rows.observations
    masses = compute_masses(observations)
    counts = np.ones(len(masses)) if observations.counts is None else observations.counts
    cells = rows.get_cells()
    influences = np.zeros(len(masses))
    for code, (name, draws) in enumerate(comparison.statistics.items()):
        indices = np.flatnonzero((observations.groups == code) & (masses > 0))
        if not len(indices):
            raise create_empty_group_error(name)
        values = observations.values[indices]
        own_masses = masses[indices]
        if statistic.compute_influence is not None:
            distribution: Any = _EmpiricalDistribution(values, own_masses)
            values = statistic.compute_influence(values, distribution)
        own_cells = cells[indices]
        cell_masses = np.bincount(own_cells, own_masses)[own_cells]
        centers = np.bincount(own_cells, own_masses * values)[own_cells] / cell_masses
        terms = (values - centers) * own_masses / counts[indices]
        if norm := np.sqrt(counts[indices] @ terms**2):
            influences[indices] = terms / norm * draws.std()
    return influences


def _compute_unit_influences(
    sample: ExperimentColumns, metric: ResolvedMetric, comparison: Comparison
) -> Array | None:
    """Return an array of shape (variants, units), or None if the influences are unknown."""
    fields = sample.get_fields(metric)
    has_clusters = "clusters" in fields
    # Totals do not say which trial of one metric is which trial of another.
    if callable(metric.statistic.source) or (metric.trials is not None and not has_clusters):
        return None
    fields["groups"] = fields["groups"].recode(comparison.names)
    try:
        rows = parse_rows(sample.get_outcome(metric), fields, "omit", metric.title)
        if metric.statistic.is_linear:
            influences = fit_linear_model(rows, metric.title).compute_influences(rows)[0][0]
        else:
            influences = _compute_nonlinear_influences(rows, metric.statistic, comparison)
    except InputError:  # the subsample lacks a group or a stratum, or a covariate is constant in it
        return None
    observations = rows.observations
    assert observations.groups is not None
    if observations.counts is not None:  # repetitions are independent, except within a cluster
        influences = influences * observations.counts ** (1 if has_clusters else 0.5)
    if observations.clusters is not None:
        unit_count = len(fields["clusters"].labels)
        units = observations.clusters
    else:
        unit_count = len(fields["groups"])
        mask = observations.retained_mask
        units = np.arange(unit_count) if mask is None else np.flatnonzero(mask)
    cells = observations.groups.astype(np.int64) * unit_count + units
    totals = np.bincount(cells, influences, len(comparison.names) * unit_count)
    totals = totals.reshape(-1, unit_count)
    differences: Array = totals[1:] - totals[0]
    scale = np.abs(differences).max()
    return differences / (scale or 1.0) if np.isfinite(scale) else None


@np.errstate(all="ignore")  # influences that are not finite count as unknown
def compute_influence_products(
    sample: ExperimentColumns, metrics: Sequence[ResolvedMetric], comparisons: Sequence[Comparison]
) -> tuple[Array, list[str]]:
    """Return the cross products of all differences' influences, each comparison at its own scale.

    Also return the names of the metrics whose influences are unknown. Their products are 0.
    """
    parts = [
        _compute_unit_influences(sample, metric, comparison)
        for metric, comparison in zip(metrics, comparisons, strict=True)
    ]
    is_known = np.repeat([part is not None for part in parts], len(comparisons[0].names) - 1)
    products = np.zeros((len(is_known), len(is_known)))
    if is_known.any():
        influences = np.concatenate([part for part in parts if part is not None])
        products[np.ix_(is_known, is_known)] = influences @ influences.T
    return products, [x.name for x, part in zip(metrics, parts, strict=True) if part is None]
