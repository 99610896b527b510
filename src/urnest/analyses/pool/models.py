"""The two models behind `pool_groups`: one for summaries of groups, and one for their rows."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from urnest.analyses.fit import infer_kind, select_rule
from urnest.analyses.pool.next_outcome import NextOutcome
from urnest.analyses.pool.parsing import GroupedRows
from urnest.analyses.pool.totals import GroupTotals
from urnest.core.predictive import Predictive
from urnest.data.fingerprint import compute_fingerprint
from urnest.data.labels import get_group_indices
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.distributions.base import FiniteDistribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, hash_values
from urnest.posterior.posterior import Posterior
from urnest.posterior.statistics import Statistic
from urnest.rules.hierarchical.group_moments import GroupMoments
from urnest.rules.hierarchical.hierarchical import Hierarchical
from urnest.rules.hierarchical.mixing import fit_mixing


class SummaryModel:
    """A mixing distribution of the groups' rates or means, fitted to one summary for each."""

    def __init__(self, totals: GroupTotals) -> None:
        self.totals = totals
        weights = totals.weights
        self._outcome_scales = np.ones(len(weights) + 1)
        """The standard deviation of the next normal outcome of each group, then of a new one."""
        match totals.source:
            case "trials":
                self._likelihood = "binomial"
                self.observations = Observations(totals.totals, trials=weights)
            case "exposure":
                self._likelihood = "poisson"
                self.observations = Observations(totals.totals, exposure=weights)
            case _:
                self._likelihood = "normal"
                errors, self._outcome_scales = _compute_normal_scales(totals)
                self.observations = Observations(totals.means, standard_errors=errors)
        self.fit = fit_mixing(self._likelihood, self.observations)
        self.description: str = self.fit.description
        self.fingerprint = compute_fingerprint(np.column_stack([totals.totals, weights]), None)

    def compute_means(self) -> Array:
        return self.fit.compute_means(self.observations)

    def sample_means(self, draw_count: int, random_key: RandomKey) -> Array:
        return self.fit.sample_effects(self.observations, draw_count, random_key)

    def get_predictive(self, index: int | None) -> Predictive:
        """Return the predictive of the group at `index`, or of a new group for None."""
        if index is not None:
            summary = self.observations[index : index + 1]
        elif self._likelihood == "normal":
            summary = Observations(np.zeros(1), standard_errors=np.full(1, np.inf))
        else:
            summary = self.observations[:1].map_columns(np.zeros_like)
        scale = float(self._outcome_scales[-1 if index is None else index])
        rule = NextOutcome(self._likelihood, self.fit, summary, scale)
        return Predictive(rule, fingerprint=hash_values(self.fingerprint, index))


def _compute_normal_scales(totals: GroupTotals) -> tuple[Array, Array]:
    """Return the standard errors, and the scale of the next outcome of each group and a new one."""
    if totals.source == "numbers":
        if not np.isfinite(totals.squares).all():
            raise InputError("the variance of the values overflows; express them in a larger unit")
        moments = GroupMoments(totals.weights, totals.means, totals.squares)
        within = moments.within_variance
        variances = moments.shrink_variances(within, moments.estimate_prior_degrees())
        errors = np.sqrt(moments.student_factor * variances / totals.weights)
        return errors, np.sqrt(np.append(variances, within))
    with np.errstate(divide="ignore"):
        errors = totals.weights**-0.5
    scales = np.append(errors, np.inf)
    is_finite = np.isfinite(scales)
    return errors, np.where(is_finite, scales, np.median(scales[is_finite]))


class RowModel:
    """A predictive distribution for each group of measurements or counts."""

    def __init__(self, rows: GroupedRows, totals: GroupTotals) -> None:
        self.totals = totals
        self._rows = rows
        observations = replace(rows.observations, groups=rows.codes)
        rule = select_rule(observations, infer_kind(observations, None), None)
        self._predictive = Hierarchical(rule).fit_observations(observations)
        self.description = self._predictive.description
        self.fingerprint = self._predictive.fingerprint

    def compute_means(self) -> Array:
        return self._predictive.compute_group_means()

    def sample_means(self, draw_count: int, random_key: RandomKey) -> Array:
        return self._predictive.sample_group_means(draw_count, random_key)

    def get_predictive(self, index: int | None) -> Predictive:
        """Return the predictive of the group at `index`, or of a new group for None."""
        return self._predictive.given(group=-1 if index is None else index)

    @cached_property
    def _row_indices(self) -> list[Array]:
        """The rows of each group, in an order that does not depend on that of the input."""
        order = np.lexsort([self._rows.counts, self._rows.observations.values])
        return [order[indices] for indices in get_group_indices(self._rows.codes[order])]

    def compute_raw_statistics(self, statistic: Statistic) -> Array:
        """Return the statistic of each group's empirical distribution."""
        counts = self._rows.counts
        estimates = np.empty(len(self._row_indices))
        for index, rows in enumerate(self._row_indices):
            values, codes = np.unique(self._rows.observations.values[rows], return_inverse=True)
            weights = np.bincount(codes, counts[rows]) / counts[rows].sum()
            empirical = Posterior(
                AtomicMeasures(values[None], weights[None]),
                NUMBERS,
                RandomKey(0),
                "limit",
                FiniteDistribution(values, weights, NUMBERS),
            )
            estimates[index] = _evaluate_statistic(statistic, empirical)[0]
        return estimates

    def sample_statistics(
        self, statistic: Statistic, draw_count: int, random_key: RandomKey
    ) -> Array:
        """Draw the statistic of each group, of shape (draws, groups)."""
        draws = np.empty((len(self.totals.keys), draw_count))
        for index in range(len(draws)):
            posterior = self.get_predictive(index).posterior(draw_count, random_key.value)
            draws[index] = _evaluate_statistic(statistic, posterior)
        return draws.T


def _evaluate_statistic(statistic: Statistic, posterior: Posterior) -> Array:
    return (statistic.compute_estimate_draws or statistic.compute_draws)(posterior).values
