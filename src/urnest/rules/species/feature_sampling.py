"""`FeatureSampling`: the three-parameter Indian buffet process."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy.special import digamma

from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State, check_saved_shape
from urnest.data.observations import Observations
from urnest.data.sets import SETS
from urnest.data.validation import check_allocation_size, validate_integer, validate_real
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.unseen import NewLabel
from urnest.errors import InputError
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.special import log_rising_factorials
from urnest.rules.species.feature_sets import FeatureMeasures, FeaturePosterior, FeatureSets

_MIN_DISCOUNT = 1e-7
"""Below this, dividing by the discount loses more precision than its limit at 0 does."""


@register("FeatureSampling")
@dataclass(frozen=True)
class FeatureSampling(Rule):
    """The three-parameter Indian buffet process: one observation is the set of species of a unit.

    After n units, the next one contains a species of k earlier units with probability
    (k − d) / (n + c), independently, and a Poisson number of new species whose mean is
    mass · (c + d)_n / (c + 1)_n, in rising factorials.

    The predictive and its posterior have `inclusion_probability(labels)`, and the predictive has
    `expected_new_species(more)`. A score counts j new labels as exp(−mean) · mean^j, their density
    under a diffuse base, so the evidence does not depend on the order of the units.

    Parameters
    ----------
    mass : float
        The expected number of species in a unit.
    concentration : float, default 1
        The parameter c, above −d. With a larger one, units share fewer species.
    discount : float, default 0
        The parameter d, in [0, 1). The number of species grows as n^d, or for 0 as log n.

    Examples
    --------
    >>> predictive = FeatureSampling(mass=2).fit([{"oak", "ash"}, {"oak"}, set()])
    >>> predictive.inclusion_probability(["oak", "ash"]).tolist()
    [0.5, 0.25]
    >>> round(predictive.expected_new_species(1), 12)
    0.5
    """

    mass: float
    concentration: float = 1.0
    discount: float = 0.0

    def __post_init__(self) -> None:
        mass = validate_real(self.mass, "mass", 0)
        discount = validate_real(self.discount, "discount", 0, 1, "[)")
        concentration = validate_real(self.concentration, "concentration", 0 - discount)
        object.__setattr__(self, "mass", mass)
        object.__setattr__(self, "discount", discount)
        object.__setattr__(self, "concentration", concentration)

    def start(self) -> FeatureSamplingState:
        return FeatureSamplingState(self.mass, self.concentration, self.discount)

    def guarantees(self) -> dict[str, str]:
        reason = "the sets are i.i.d. given a stable beta process"
        return dict.fromkeys(("cid", "pair_symmetric", "exchangeable"), reason)


class FeatureSamplingState(State):
    """The number of units that contain each label."""

    updates_in_place = True  # parsing has validated every set

    def __init__(self, mass: float, concentration: float, discount: float) -> None:
        super().__init__(SETS)
        self._mass = mass
        self._concentration = concentration
        self._discount = discount
        self._counts: Counter[Any] = Counter()

    def _get_count_array(self) -> Array:
        return np.fromiter(self._counts.values(), float, len(self._counts))

    def _compute_new_mean(self, n: int) -> float:
        """Return the expected new species of the unit after `n` others."""
        c = self._concentration
        numerator, denominator = log_rising_factorials(np.array([c + self._discount, c + 1]), n)
        return self._mass * math.exp(numerator - denominator)

    def _compute_expected_richness(self, n: int) -> float:
        """Return the sum of `_compute_new_mean` over the first `n` units, in closed form."""
        c = self._concentration
        d = self._discount
        if d < _MIN_DISCOUNT:
            return self._mass * (c + d) * float(digamma(c + d + n) - digamma(c + d))
        return ((c + n) * self._compute_new_mean(n) - self._mass * c) / d

    def _compute_log_evidence(self, n: int) -> float:
        if not n:
            return 0.0
        c = self._concentration
        d = self._discount
        counts = self._get_count_array()
        log_terms = log_rising_factorials(1 - d, counts - 1)
        log_terms += log_rising_factorials(c + d, n - counts)
        log_terms += math.log(self._mass) - log_rising_factorials(c + 1, n - 1)
        return float(log_terms.sum()) - self._compute_expected_richness(n)

    def _create_distribution(self, n: int) -> FeatureSets:
        probabilities = (self._get_count_array() - self._discount) / (n + self._concentration)
        return FeatureSets(list(self._counts), probabilities, self._compute_new_mean(n))

    def _add_set(self, labels: frozenset[Any], repetition_count: int) -> None:
        # A set's own order changes with the hash seed, which would change seeded draws.
        for label in sorted(labels, key=repr):
            self._counts[label] += repetition_count

    def update(self, observations: Observations) -> Array:
        scores = np.empty(len(observations))
        for index, labels in enumerate(observations.values):
            distribution = self._create_distribution(self.n + index)
            scores[index] = distribution.log_score(observations.values[index : index + 1])[0]
            self._add_set(labels, 1)
        return scores

    def absorb(self, observations: Observations) -> float:
        previous = self._compute_log_evidence(self.n)
        counts = np.ones(len(observations)) if observations.counts is None else observations.counts
        for labels, count in zip(observations.values, counts.tolist(), strict=True):
            self._add_set(labels, int(count))
        return self._compute_log_evidence(self.n + observations.size) - previous

    def hash_observations(self, observations: Observations) -> int:
        names = as_object_array(repr(sorted(map(repr, labels))) for labels in observations.values)
        return Observations(names, observations.counts).compute_fingerprint()

    def get_distribution(self) -> FeatureSets:
        return self._create_distribution(self.n)

    def inclusion_probability(self, labels: Any) -> Any:
        """Return the probability that the next unit contains each label; 0 for an unseen one."""
        return self.get_distribution().compute_inclusion_probabilities(labels)

    def expected_new_species(self, more: int) -> float:
        """Return the expected number of new species in `more` further units."""
        total = self._compute_expected_richness(self.n + validate_integer(more, "more", 0))
        return total - self._compute_expected_richness(self.n)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> FeatureMeasures:
        present_shapes = self._get_count_array() - self._discount
        absent_shapes = self.n + self._concentration - present_shapes
        shapes = dict(
            zip(self._counts, zip(present_shapes, absent_shapes, strict=True), strict=True)
        )
        return FeatureMeasures(shapes, draw_count, random_key)

    def create_posterior(
        self, measures: RandomMeasures, random_key: RandomKey, distribution: Distribution
    ) -> FeaturePosterior:
        return FeaturePosterior(measures, self.space, random_key, self.target, distribution)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        check_allocation_size(
            path_count * step_count * self._mass + len(self._counts), "the simulated sets"
        )
        generator = random_key.create_generator()
        new_means = [self._compute_new_mean(self.n + step) for step in range(step_count)]
        paths = np.empty((path_count, step_count), object)
        for path in paths:
            labels = list(self._counts)
            counts = self._get_count_array()
            for step, new_mean in enumerate(new_means):
                thresholds = generator.random(len(counts)) * (self.n + step + self._concentration)
                is_included = thresholds < counts - self._discount
                new_labels = [NewLabel() for _ in range(generator.poisson(new_mean))]
                old_labels = [labels[index] for index in np.flatnonzero(is_included)]
                path[step] = frozenset(old_labels + new_labels)
                labels += new_labels
                counts = np.append(counts + is_included, np.ones(len(new_labels)))
        return paths

    @property
    def simulates_in_python(self) -> bool:
        return True

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float:
        for part in parts:
            self._counts.update(part._counts)
        return self._compute_log_evidence(sum(part.n for part in parts))

    def get_state(self) -> dict[str, Any]:
        return {"labels": list(self._counts), "counts": self._get_count_array()}

    def set_state(self, state: dict[str, Any]) -> None:
        counts = state["counts"]
        check_saved_shape("counts", counts, (len(set(state["labels"])),))
        if not ((counts >= 1) & (counts <= self.n)).all():
            raise InputError(f"invalid state: counts must be from 1 to n = {self.n}")
        self._counts = Counter(dict(zip(state["labels"], map(int, counts), strict=True)))
