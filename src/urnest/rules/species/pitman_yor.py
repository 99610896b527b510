"""The Pitman–Yor urn."""

import copy
import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.data.observations import Observations
from urnest.data.validation import validate_real
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.open_partitions import PointPartition
from urnest.distributions.unseen import Unseen
from urnest.errors import BrokenPromise, InputError
from urnest.numerics.arrays import concatenate_values, ensure_capacity
from urnest.numerics.jit import Array
from urnest.numerics.linear import dot
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.numerics.threads import run_parallel
from urnest.posterior.limit import Limit
from urnest.rules.species.grid import ParameterGrid, build_parameter_grid
from urnest.rules.species.pitman_yor_jit import fill_paths, observe_sequence
from urnest.rules.urns.dirichlet import CellCountState

_MAX_SEQUENTIAL_SIZE = 32
"""A larger batch is absorbed faster through the closed-form likelihood."""
_MIN_CONCENTRATION = -0.95
"""The limit for a learned discount, so that the grid has one above −concentration."""
_ATOM_TEST_SIZE = 50
"""The number of samples from a base that are tested for a positive mass."""


def create_species_partition(base: Base) -> PointPartition:
    """Return a partition with a cell for each species. `base` must have no atoms."""
    distribution = as_distribution(base)
    if distribution.pmf(distribution.sample(_ATOM_TEST_SIZE, np.random.default_rng(0))).any():
        raise BrokenPromise(
            "species sampling needs a diffuse base, such as Unseen(): with atoms its formula is "
            "not c.i.d. For finitely many species, use a negative discount"
        )
    return PointPartition(distribution)


@register("PitmanYor")
@dataclass(frozen=True)
class PitmanYor(Rule):
    """The two-parameter urn of Pitman and Yor (1997), whose number of species follows a power law.

    After k species in n observations, species j has probability (n_j − d) / (θ + n), and a new
    species has probability (θ + k d) / (θ + n).

    Parameters
    ----------
    concentration : float, optional
        θ. By default, it is averaged over a grid.
    discount : float, optional
        d, below 1. A negative value means a finite population of θ / |d| species. By default, it
        is averaged over a grid.
    base : distribution, default Unseen()
        The distribution of a new species. It must have no atoms.

    Examples
    --------
    >>> PitmanYor(concentration=1, discount=0.5).fit(list("aaab")).prob_new()
    0.4
    """

    concentration: float | None = None
    discount: float | None = None
    base: Base = field(default_factory=Unseen)

    def __post_init__(self) -> None:
        freeze_fields(self)
        if self.discount is not None:
            validate_real(self.discount, "the discount", -math.inf, 1)
        if self.concentration is not None:
            minimum = _MIN_CONCENTRATION if self.discount is None else -max(self.discount, 0)
            validate_real(self.concentration, "concentration", minimum)
            if self.discount is not None and self.discount < 0:
                species_count = self.concentration / -self.discount
                if abs(species_count - round(species_count)) > 1e-9:
                    raise InputError(
                        "with a negative discount, concentration / |discount| is the number of "
                        f"species, so it must be whole, not {species_count:g}"
                    )
        self.start()

    def start(self) -> PitmanYorState:
        return PitmanYorState(self)

    def guarantees(self) -> dict[str, str]:
        reason = "the Pitman–Yor partition is exchangeable"
        return dict.fromkeys(("cid", "pair_symmetric", "exchangeable"), reason)


class PitmanYorState(CellCountState):
    """The count of each species, and the posterior log weights of the parameter grid."""

    partition: PointPartition

    def __init__(self, rule: PitmanYor) -> None:
        self.rule = rule
        super().__init__(create_species_partition(rule.base), self._grid.log_prior)

    @property
    def _grid(self) -> ParameterGrid:
        """The cached grid. It is no attribute, so that copies of the state share it."""
        theta = self.rule.concentration
        discount = self.rule.discount
        return build_parameter_grid(
            None if theta is None else float(theta), None if discount is None else float(discount)
        )

    @property
    def parameters(self) -> dict[str, Any]:
        mode = self._log_weights.argmax()
        thetas, discounts, _ = self._grid
        return {"concentration": float(thetas[mode]), "discount": float(discounts[mode])}

    @property
    def description(self) -> str:
        template = "Pitman–Yor urn, concentration {concentration:.3g}, discount {discount:.3g}"
        return template.format(**self.parameters)

    def get_observed_atoms(self) -> Array:
        return self.partition.first_values

    def _assign_species(self, values: Array) -> tuple[Array, Array]:
        """Add any new species; return each value's cell, and its log score within that cell."""
        thetas, discounts, _ = self._grid
        if (discounts < 0).all():
            max_species_count = round((thetas / -discounts).max())
            candidate = copy.deepcopy(self.partition)
            candidate.assign_cells(values)
            if len(candidate.base_masses) > max_species_count:
                raise InputError(
                    f"the data have more species than the {max_species_count:,} that this rule "
                    "allows"
                )
        cells, within_scores = self.partition.assign_cells(values)
        self._counts = ensure_capacity(self._counts, len(self.partition.base_masses))
        return cells, within_scores

    def update(self, observations: Observations) -> Array:
        species_count = len(self.counts)
        cells, within_scores = self._assign_species(observations.values)
        log_scores = np.empty(len(cells))
        thetas, discounts, _ = self._grid
        observe_sequence(
            cells,
            self._counts,
            float(self.n),
            species_count,
            thetas,
            discounts,
            self._log_weights,
            log_scores,
        )
        return log_scores + within_scores

    def absorb(self, observations: Observations) -> Array | float:
        if observations.size <= _MAX_SEQUENTIAL_SIZE:
            return super().absorb(observations)
        species_count = len(self.counts)
        cells, within_scores = self._assign_species(observations.values)
        increments = np.bincount(cells, observations.counts)
        changed = np.flatnonzero(increments)
        log_joint = self._log_weights + self._grid.compute_log_likelihoods(
            self.n, species_count, self._counts[changed], increments[changed]
        )
        log_evidence = log_joint.max() + math.log(np.exp(log_joint - log_joint.max()).sum())
        self._log_weights = log_joint - log_evidence
        self._counts[changed] += increments[changed]
        return float(log_evidence + within_scores.sum())

    def get_distribution(self) -> Distribution:
        if not self.n:
            return self.partition.base
        thetas, discounts, _ = self._grid
        weights = np.exp(self._log_weights) / (thetas + self.n)
        prob_new = dot(weights, np.maximum(thetas + len(self.counts) * discounts, 0))
        masses = weights.sum() * self.counts - dot(weights, discounts)
        return self.partition.build_distribution(prob_new, masses)

    def _sample_parameters(self, draw_count: int, random_key: RandomKey) -> tuple[Array, Array]:
        """Return posterior draws of the concentration and the discount."""
        generator = random_key.derive("grid").create_generator()
        indices = sample_categorical(np.exp(self._log_weights), draw_count, generator)
        return self._grid.thetas[indices], self._grid.discounts[indices]

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        thetas, discounts = self._sample_parameters(draw_count, random_key)
        unseen_weights = thetas + len(self.counts) * discounts
        if self.n:
            unseen_weights = np.maximum(unseen_weights, 1e-100)
        return self.partition.sample_pitman_yor_process(
            unseen_weights, discounts, self.counts, random_key
        )

    def sample_proportions(self, counts: Array, draw_count: int, random_key: RandomKey) -> Array:
        """Posterior proportions of some observed species, given their `counts`, and of the unseen.

        The last column is the unseen. The other species are aggregated into one Dirichlet
        component, so the cost does not depend on their number.
        """
        thetas, discounts = self._sample_parameters(draw_count, random_key)
        species_count = len(self.counts)
        others = self.n - counts.sum() - (species_count - len(counts)) * discounts
        unseen = thetas + species_count * discounts
        shapes = np.column_stack([others, counts - discounts[:, None], unseen])
        return random_key.sample_dirichlet(np.maximum(shapes, 1e-100), draw_count)[:, 1:]

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        thetas, discounts = self._sample_parameters(path_count, random_key)
        indices = np.empty((path_count, step_count), np.int64)
        new_counts = np.empty(path_count, np.int64)
        cumulative_repeats = np.cumsum(self.counts - 1)
        fill_range = partial(
            fill_paths,
            random_key.value,
            cumulative_repeats,
            float(self.n),
            thetas,
            discounts,
            indices,
            new_counts,
        )
        run_parallel(fill_range, path_count, 10 * step_count)
        # Paths share no new species, so each path's are numbered after those of the earlier paths.
        species_count = len(self.counts)
        indices += (indices >= species_count) * (np.cumsum(new_counts) - new_counts)[:, None]
        values = self.partition.base.sample(int(new_counts.sum()), random_key.create_generator())
        if species_count:
            values = concatenate_values([self.partition.first_values, values])
        return values[indices]

    def get_limit(self) -> Limit:
        reason = "the probability of a new species tends to 0 ([B] Theorem 15)"
        return Limit(self.get_distribution(), is_discrete=True, reason=reason)
