"""The Bayesian bootstrap of each group under a design, and the draws of a statistic."""

from functools import partial
from typing import Any

import numpy as np

from urnest.analyses.compare import calibration
from urnest.analyses.compare.design import Design
from urnest.analyses.compare.units import (
    PseudoObservations,
    check_replication,
    compute_effective_size,
    compute_masses,
)
from urnest.data.observations import Observations
from urnest.data.space import Space
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.bootstrap import BootstrapMeasures
from urnest.distributions.measures.composite import MixtureMeasures
from urnest.distributions.measures.designs import ClusteredMeasures, StratifiedMeasures
from urnest.errors import InputError
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws
from urnest.posterior.offsets import OffsetPosterior
from urnest.posterior.posterior import Posterior
from urnest.posterior.statistics import Statistic

_MIN_SPACING_COUNT = 32
"""A standard error of fewer float64 spacings is distorted by the rounding of weighted sums."""
_CANCELLATION_TOLERANCE = 1e-12
"""A sum that is smaller, relative to its terms, is 0 up to rounding error."""
_DENOMINATOR_LEVEL = 0.99
"""A ratio is refused if its denominator's interval at this level contains 0."""


class Estimator:
    """Draws `statistic` for each group of `design`, with the corrections if `is_calibrated`."""

    def __init__(
        self,
        design: Design,
        statistic: Statistic,
        *,
        is_calibrated: bool,
        draw_count: int,
        random_key: RandomKey,
    ) -> None:
        design.check_strata(allow_mostly_singletons=not is_calibrated)
        self.design = design
        self.statistic = statistic
        self._draw_count = draw_count
        self._random_key = random_key

        self.has_sparse_tail = calibration.has_sparse_tail(design, statistic)
        is_binary = calibration.is_binary(design)
        # Jeffreys' prior suffices for binary data, unless strata cost degrees of freedom.
        self._is_shape_corrected = is_calibrated and (design.is_stratified or not is_binary)
        self._base_measures: list[list[PseudoObservations]] = [[] for _ in design.groups]
        if is_calibrated:
            self._base_measures = calibration.create_base_measures(
                design, statistic, is_binary=is_binary, is_sparse=self.has_sparse_tail
            )
        self._compute_shape = partial(
            calibration.compute_dirichlet_shape, has_base_measure=all(self._base_measures)
        )
        self._cluster_measures = self._sample_cluster_weights(is_calibrated)

    def sample_posterior(self, name: Any) -> Posterior:
        """Return the posterior of one group's distribution."""
        group_index = list(self.design.groups).index(name)
        random_key = self._random_key.derive(group_index)
        stratum_measures = [
            self._sample_stratum(rows, proportion, random_key.derive(index))
            for index, (rows, proportion) in enumerate(self.design.split_strata(name))
        ]
        measures = stratum_measures[0]
        if len(stratum_measures) > 1:
            measures = StratifiedMeasures(stratum_measures, self.design.stratum_proportions)
        measures = self._add_base_measure(measures, name, random_key)
        return self._create_posterior(measures, random_key)

    def draw_statistic(self, name: Any, posterior: Posterior) -> Draws:
        """Return the statistic of a group's `posterior`, or raise if it is not well defined."""
        group = self.design.groups[name]
        is_function = callable(self.statistic.source)
        if self.statistic.name == "ratio" and not is_function and group.values.shape[1:] == (2,):
            _check_denominator(name, group, posterior)
        draws = self.statistic.compute_draws(posterior)
        if draws.ndim > 1:
            raise InputError(
                "the statistic must be one number; for rows, use 'ratio' or a function"
            )
        if not np.isfinite(draws.values).all():
            raise InputError(f"the {self.statistic.name} of group {name!r} can be infinite")
        if is_function or not self.design.origin:
            _check_resolution(name, group, self.design.origin, draws)
        return draws

    def compute_estimates(self) -> list[Draws]:
        """Return the statistic of each group's data, as one draw without Monte Carlo error."""
        return list(map(self._compute_estimate, self.design.groups))

    def _compute_estimate(self, name: Any) -> Draws:
        values = []
        weights = []
        for rows, proportion in self.design.split_strata(name):
            masses = compute_masses(rows)
            values.append(rows.values)
            weights.append(proportion * masses / masses.sum())
        empirical = AtomicMeasures(np.concatenate(values)[None], np.concatenate(weights)[None])
        group_index = list(self.design.groups).index(name)
        random_key = self._random_key.derive("observed").derive(group_index)
        draw = self.statistic.compute_estimate_draws or self.statistic.compute_draws
        return draw(self._create_posterior(empirical, random_key))

    def _sample_cluster_weights(self, is_calibrated: bool) -> RandomMeasures | None:
        """Return one weight for each cluster. Groups share them, which is what pairs them."""
        if not (cluster_count := self.design.cluster_count):
            return None
        shape = 1.0
        if is_calibrated:
            shape = min(map(self._compute_shape, self.design.groups.values()))
        return BootstrapMeasures(
            np.arange(cluster_count)[:, None],
            self._draw_count,
            self._random_key.derive("units"),
            np.full(cluster_count, float(shape)),
        )

    def _sample_stratum(
        self, rows: Observations, proportion: float, random_key: RandomKey
    ) -> RandomMeasures:
        if self._cluster_measures is not None and rows.clusters is not None:
            masses = compute_masses(rows)
            return ClusteredMeasures(self._cluster_measures, rows.clusters, rows.values, masses)
        shapes = rows.counts
        if self._is_shape_corrected:
            shape = self._compute_shape(rows, proportion)
            if shape != 1:
                shapes = np.full(len(rows), shape) if shapes is None else shape * shapes
        return BootstrapMeasures(rows.values, self._draw_count, random_key, shapes, rows.weights)

    def _add_base_measure(
        self, measures: RandomMeasures, name: Any, group_key: RandomKey
    ) -> RandomMeasures:
        """Mix in a group's pseudo-observations, with the Dirichlet shape that its units have."""
        if not (parts := self._base_measures[list(self.design.groups).index(name)]):
            return measures
        group = self.design.groups[name]
        shape = self._compute_shape(group) if self._is_shape_corrected else 1.0
        total_count = compute_effective_size(group)
        for index, part in enumerate(parts):
            key = group_key.derive("pseudo").derive(index)
            if part.is_shared:
                key = self._random_key.derive("pseudo")
            is_present = part.counts > 0
            weights = key.sample_dirichlet(shape * part.counts[is_present], self._draw_count)
            atoms = AtomicMeasures(part.values[None, is_present], weights)
            shapes = shape * np.array([part.counts.sum(), total_count])
            proportions = key.derive("proportion").sample_dirichlet(shapes, self._draw_count)
            measures = MixtureMeasures(measures, atoms, proportions[:, 0])
            total_count += part.counts.sum()
        return measures

    def _create_posterior(self, measures: RandomMeasures, random_key: RandomKey) -> Posterior:
        if self.design.origin:
            return OffsetPosterior(measures, self.design.origin, random_key)
        return Posterior(measures, Space(True, self.design.control.values.shape[1:]), random_key)


def _check_denominator(name: Any, group: Observations, posterior: Posterior) -> None:
    """Raise if a group's ratio of sums is undefined or unbounded, or depends on one unit."""
    denominators = group.values[:, 1]
    masses = compute_masses(group)
    terms = denominators * (masses / masses.sum())
    if abs(terms.sum()) <= _CANCELLATION_TOLERANCE * np.abs(terms).sum():
        raise InputError(
            f"the denominator (--per) sums to 0 in group {name!r}, so its ratio is undefined; "
            "omit that group, or compare the numerator alone"
        )
    check_replication(name, group[np.flatnonzero(group.values.any(axis=1))])
    if denominators.min() < 0 < denominators.max():
        low, high = posterior.mean()[:, 1].interval(_DENOMINATOR_LEVEL)
        if low <= 0 <= high:
            raise InputError(
                f"the denominator (--per) of group {name!r} may sum to 0, so its ratio is "
                "unbounded; compare the numerator alone"
            )


def _check_resolution(name: Any, group: Observations, origin: float, draws: Draws) -> None:
    """Raise if a statistic of uncentered values varies too little for float64 to resolve."""
    values = group.values.reshape(len(group), -1)
    half_ranges = np.ptp(values / 2, axis=0)
    max_errors = half_ranges / compute_effective_size(group) ** 0.5
    spacings = np.spacing(np.abs(values + origin).max(axis=0))
    is_coarse = (half_ranges > 0) & (max_errors < _MIN_SPACING_COUNT * spacings)
    draw_spacing = np.spacing(float(np.abs(draws.values).max()))
    if is_coarse.any() and draws.std() < _MIN_SPACING_COUNT * draw_spacing:
        raise InputError(
            f"the values of group {name!r} have an offset too large for float64 to resolve this "
            "statistic; subtract the offset first"
        )
