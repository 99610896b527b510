"""The draws of each group's statistic: from aggregates if they suffice, else by exact weights."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from urnest.analyses.compare.calibration import MIN_TAIL_COUNT
from urnest.analyses.compare.design import Design
from urnest.analyses.compare.estimator import Estimator
from urnest.analyses.compare.events import MIN_EVENT_COUNT, create_event_priors
from urnest.analyses.compare.large_sample import MIN_GROUP_SIZE, LargeSampleEstimator
from urnest.analyses.compare.linear_model import LinearModel, fit_linear_model
from urnest.analyses.compare.rows import ExperimentRows, RowSource
from urnest.analyses.compare.units import compute_effective_size
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, Seed
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.posterior.statistics import Statistic

_MIN_RELIABLE_SIZE = 10
"""With fewer effective units, intervals are too narrow, and a note says so."""
_MAX_EXACT_ORIGIN = 2**52
"""Larger values may be integers that only the exact estimator subtracts before rounding."""


@dataclass(frozen=True, eq=False)
class GroupStatistics:
    """The result of either estimator. Each list has an entry for each group, the control first."""

    names: list[Any]
    sizes: list[int]
    draws: list[Draws]
    compute_estimates: Callable[[], list[Draws]]
    """Returns the statistic of the data, as one draw for each group."""
    sample_posteriors: Callable[[], dict[Any, Posterior]]
    has_quantiles: bool
    """Whether the rows are in memory, and are single numbers other than 0 and 1."""
    omitted_count: int
    unit_count: int
    """The number of clusters if there are any, and else of observations, in all groups."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GroupSampler:
    """Draws `statistic` of the outcome `name`, with the corrections if `is_calibrated`."""

    statistic: Statistic
    name: str
    is_calibrated: bool
    draw_count: int

    def sample_groups(self, source: RowSource, rng: Seed) -> GroupStatistics:
        schema = source.schema
        value_shape = (2,) if self.statistic.name == "ratio" else ()
        is_linear = self.statistic.is_linear and schema.value_shape == value_shape
        if schema.covariates and not is_linear:
            raise InputError(
                f"covariates adjust a mean, a rate or a ratio, not the {self.statistic.name}; for "
                "other statistics, use strata"
            )
        is_large = source.max_size >= MIN_GROUP_SIZE * len(schema.names)
        is_large &= abs(schema.origin) < _MAX_EXACT_ORIGIN
        if not (is_linear and (is_large or schema.covariates)):
            return self._sample_exactly(source.collect(), None, rng)
        model = fit_linear_model(source, self.name)
        if is_large and np.isfinite(model.cell_parameters).all():
            estimator = LargeSampleEstimator(model, source.reduce(model.aggregate_residuals))
            if estimator.is_applicable:
                return self._sample_from_aggregates(source, model, estimator, rng)
        return self._sample_exactly(source.collect(), model, rng)

    def _create_estimator(self, design: Design, rng: Seed) -> tuple[Estimator, RandomKey]:
        random_key = RandomKey.from_seed(rng, design.compute_fingerprint())
        estimator = Estimator(
            design,
            self.statistic,
            is_calibrated=self.is_calibrated,
            draw_count=self.draw_count,
            random_key=random_key,
        )
        return estimator, random_key

    def _sample_posteriors(self, source: RowSource, rng: Seed) -> dict[Any, Posterior]:
        """Return the posteriors of the groups' unadjusted distributions."""
        estimator, _ = self._create_estimator(Design(*source.collect().split_groups()), rng)
        return {name: estimator.sample_posterior(name) for name in source.schema.names}

    def _sample_exactly(
        self, rows: ExperimentRows, model: LinearModel | None, rng: Seed
    ) -> GroupStatistics:
        groups, origin = rows.split_groups()
        has_quantiles = not rows.schema.value_shape and not all(
            np.isin(group.values + origin, [0, 1]).all() for group in groups.values()
        )
        notes = []
        adjustment = None if model is None else model.adjustment
        if adjustment is not None and any(create_event_priors(list(groups.values()), origin)):
            adjustment = None
            notes.append(
                f"A group has fewer than {MIN_EVENT_COUNT} events, so the covariates are not used."
            )
        if adjustment is not None:
            groups, origin = rows.split_groups(adjustment.evaluate(rows))
        design = Design(groups, origin)
        estimator, random_key = self._create_estimator(design, rng)
        posteriors = {name: estimator.sample_posterior(name) for name in groups}
        effective_sizes = np.array(list(map(compute_effective_size, groups.values())))
        if effective_sizes.min() < _MIN_RELIABLE_SIZE:
            notes.append(
                f"A group has only about {effective_sizes.min():.0f} independent units, too few "
                "to show its spread."
            )
        if estimator.has_sparse_tail:
            notes.append(
                f"A group has fewer than {MIN_TAIL_COUNT} rows in the tail on which this "
                "statistic rests."
            )
        sizes = [group.size for group in groups.values()]
        statistics = GroupStatistics(
            list(groups),
            sizes,
            [estimator.draw_statistic(name, posterior) for name, posterior in posteriors.items()],
            estimator.compute_estimates,
            posteriors.copy,
            has_quantiles,
            rows.observations.omitted_count,
            design.cluster_count or sum(sizes),
            notes,
        )
        if model is None or adjustment is None:
            return statistics
        unadjusted = partial(self._sample_posteriors, rows, random_key.value)
        statistics = replace(statistics, sample_posteriors=unadjusted)
        return self._add_adjustment_error(statistics, model, effective_sizes, random_key)

    def _sample_from_aggregates(
        self, source: RowSource, model: LinearModel, estimator: LargeSampleEstimator, rng: Seed
    ) -> GroupStatistics:
        schema = source.schema
        random_key = estimator.create_random_key(rng)
        deviations = estimator.sample_deviations(
            self.draw_count, random_key, is_calibrated=self.is_calibrated
        )
        estimates = model.estimates[:, None]
        sizes = model.sizes.astype(np.int64).tolist()
        is_scalar = not (schema.value_shape or model.totals.is_binary)
        statistics = GroupStatistics(
            schema.names,
            sizes,
            [Draws(row).add_origin(schema.origin) for row in estimates + deviations],
            [Draws(row).add_origin(schema.origin) for row in estimates].copy,
            partial(self._sample_posteriors, source, random_key.value),
            is_scalar and isinstance(source, ExperimentRows),
            model.totals.omitted_count,
            model.totals.cluster_count or sum(sizes),
        )
        if model.adjustment is None:
            return statistics
        return self._add_adjustment_error(statistics, model, estimator.effective_sizes, random_key)

    def _add_adjustment_error(
        self,
        statistics: GroupStatistics,
        model: LinearModel,
        effective_sizes: Array,
        random_key: RandomKey,
    ) -> GroupStatistics:
        """Widen the draws for the fitted slopes, and for the covariates' estimated mean.

        The second is common to all groups, so it cancels in their differences.
        """
        adjustment = model.adjustment
        assert adjustment is not None
        unit_count = statistics.unit_count if model.totals.is_linked else effective_sizes.sum()
        # Fitting shrinks the residuals' variance, and the slopes add as much variance again.
        residual_count = max(unit_count - len(effective_sizes), 2 * adjustment.rank)
        factor = residual_count / (residual_count - adjustment.rank) if self.is_calibrated else 1.0
        shift = random_key.derive("covariates").sample_normals(self.draw_count)
        shift *= np.sqrt(adjustment.explained_variance / unit_count)
        draws = []
        for own, estimate, denominator in zip(
            statistics.draws, statistics.compute_estimates(), model.denominators, strict=True
        ):
            centered = estimate.centered + factor * (own.centered - estimate.centered)
            draws.append(Draws(centered + shift / denominator).add_origin(own.origin))
        names = ", ".join(covariate.name for covariate in model.schema.covariates)
        note = (
            f"Adjusting for {names} removes {adjustment.explained_proportion:.0%} of the "
            f"variance of {self.name}."
        )
        return replace(statistics, draws=draws, notes=[note, *statistics.notes])
