"""The density of `Joint`, and its posterior draws."""

import math
from dataclasses import dataclass, replace

import numpy as np

from urnest.core.registry import register
from urnest.data.space import Space
from urnest.distributions.base import Distribution
from urnest.distributions.measures.bootstrap import BootstrapMeasures
from urnest.numerics.arrays import sample_by_component
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.rules.multivariate.bounds import ColumnBounds
from urnest.rules.multivariate.selection import EnsembleMember, select_members

_CHUNK_SIZE = 50_000
"""Rows evaluated at once, which bounds the memory of the responsibilities."""
_MAX_SAMPLE_DISTANCE = 30
"""How far a sample may lie beyond the data, in ranges of the data."""
_REFLECTION_SAMPLE_SIZE = 4000
"""The size of the sample that finds the likely reflections at the bounds."""


@register("MixtureEnsemble")
@dataclass(frozen=True, eq=False)
class MixtureEnsemble(Distribution):
    """A weighted average of t mixtures, for rows standardised by `center` and `scale`."""

    center: Array
    scale: Array
    members: list[EnsembleMember]
    lows: Array
    highs: Array
    """Bounds on standardised samples. Without them, the sinh of a t tail has no finite mean."""
    bounds: ColumnBounds | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "space", Space(True, self.center.shape))
        object.__setattr__(self, "has_density", True)

    @classmethod
    def fit(cls, rows: Array) -> MixtureEnsemble:
        """Select and fit the members. The order of the rows has no effect on the selection."""
        magnitudes = np.abs(rows).max(axis=0)
        center = (rows / magnitudes).mean(axis=0) * magnitudes
        scale = (rows / magnitudes).std(axis=0) * magnitudes
        standardized = (rows - center) / scale
        order = np.random.default_rng(0).permutation(np.lexsort(standardized.T))
        margin = _MAX_SAMPLE_DISTANCE * np.ptp(standardized, axis=0)
        lows = standardized.min(axis=0) - margin
        highs = standardized.max(axis=0) + margin
        ensemble = cls(center, scale, select_members(standardized[order]), lows, highs)
        bounds = ColumnBounds.fit(
            rows, lambda: ensemble.sample(_REFLECTION_SAMPLE_SIZE, np.random.default_rng(0))
        )
        return replace(ensemble, bounds=bounds)

    def _standardize(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            return ((points - self.center) / self.scale).clip(-1e100, 1e100)

    def logpdf(self, points: Array) -> Array:
        if self.bounds is None:
            return self._compute_unbounded_logpdf(points)
        return self.bounds.reflect_logpdf(self._compute_unbounded_logpdf, points)

    def _compute_unbounded_logpdf(self, points: Array) -> Array:
        chunks = []
        starts = range(_CHUNK_SIZE, len(points), _CHUNK_SIZE)
        for rows in np.split(self._standardize(points), starts):
            terms = []
            for member in self.members:
                values, log_jacobians = member.margins.apply(rows)
                log_densities = member.mixture.logpdf(values)
                terms.append(math.log(member.weight) + log_densities + log_jacobians)
            chunks.append(np.logaddexp.reduce(terms))
        return np.concatenate(chunks) - np.log(self.scale).sum()

    def run_em_step(self, points: Array, weights: Array, decay: float) -> MixtureEnsemble:
        """Return the ensemble after one EM step on weighted rows. `decay` scales its statistics."""
        rows = self._standardize(points)
        members = []
        for member in self.members:
            values = member.margins.apply(rows)[0]
            _, responsibilities, precisions = member.mixture.run_e_step(values)
            mixture = member.mixture.add_rows(values, responsibilities * weights, precisions, decay)
            members.append(replace(member, mixture=mixture))
        return replace(self, members=members)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        rows = self._sample_unbounded(size, generator)
        return rows if self.bounds is None else self.bounds.reflect_rows(rows)

    def _sample_unbounded(self, size: int, generator: np.random.Generator) -> Array:
        def sample_member(index: int, count: int) -> Array:
            member = self.members[index]
            rows = member.margins.invert(member.mixture.sample(count, generator))
            is_rejected = ((rows < self.lows) | (rows > self.highs)).any(axis=1)
            if is_rejected.any():
                rows[is_rejected] = sample_member(index, int(is_rejected.sum()))
            return rows

        if not size:
            return np.empty((0, len(self.center)))
        weights = np.array([member.weight for member in self.members])
        member_indices = sample_categorical(weights, size, generator)
        return self.center + self.scale * sample_by_component(member_indices, sample_member)

    def sample_conditional(
        self, rows: Array, is_given: Array, generator: np.random.Generator
    ) -> Array:
        """Return `rows` with the columns that are not given resampled, without bounds."""
        standardized = self._standardize(rows)
        keys = []
        for member in self.members:
            values, log_jacobians = member.margins.select_columns(is_given).apply(
                standardized[:, is_given]
            )
            log_densities = member.mixture.run_marginal_e_step(values, is_given)[0]
            log_weights = math.log(member.weight) + log_densities + log_jacobians
            keys.append(log_weights + generator.gumbel(size=len(rows)))
        member_indices = np.argmax(keys, axis=0)  # the Gumbel-max sample of a categorical
        for index, member in enumerate(self.members):
            is_member = member_indices == index
            values = member.margins.apply(standardized[is_member])[0]
            values = member.mixture.sample_conditional(values, is_given, generator)
            standardized[is_member] = member.margins.invert(values)
        samples = self.center + self.scale * standardized.clip(self.lows, self.highs)
        return np.where(is_given, rows, samples)

    def get_supports(self) -> list[tuple[float, float]]:
        """Return the learned bounds of each column, which are infinite where it has none."""
        if self.bounds is None:
            return [(-math.inf, math.inf)] * len(self.center)
        return list(zip(self.bounds.lows.tolist(), self.bounds.highs.tolist(), strict=True))


class ReweightedEnsembles(BootstrapMeasures):
    """A Bayesian bootstrap of the rows. Each draw refits the ensemble to its weights."""

    has_density = True

    def __init__(
        self, ensemble: MixtureEnsemble, rows: Array, draw_count: int, random_key: RandomKey
    ) -> None:
        super().__init__(rows, draw_count, random_key)
        self._ensemble = ensemble

    def pdf(self, points: Array) -> Array:
        log_densities = []
        for draw in track_progress(range(self.draw_count), "draws"):
            weights = self.get_atoms(draw)[1] * len(self.rows)
            ensemble = self._ensemble.run_em_step(self.rows, weights, decay=0.0)
            log_densities.append(ensemble.logpdf(points))
        return np.exp(log_densities)
