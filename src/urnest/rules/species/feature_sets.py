"""Random sets in which each label occurs independently: the predictive, and its posterior."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from urnest.data.sets import SETS
from urnest.data.space import LABELS
from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution, build_unordered_error
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.distributions.unseen import NewLabel
from urnest.errors import InputTypeError
from urnest.numerics.arrays import as_object_array, unwrap_scalar
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior


class FeatureSets(Distribution):
    """Each of `labels` with its probability, and a Poisson number of new labels."""

    space = SETS

    def __init__(self, labels: Sequence[Any], probabilities: Array, new_mean: float) -> None:
        self._labels = as_object_array(labels)
        self._indices = {label: index for index, label in enumerate(labels)}
        self._probabilities = probabilities
        self._new_mean = new_mean

    def compute_inclusion_probabilities(self, labels: Any) -> Any:
        """Return the probability of each label, in the shape of `labels`."""
        rows, shape = LABELS.parse_points(labels)
        indices = [self._indices.get(label, -1) for label in rows.tolist()]
        return unwrap_scalar(np.append(self._probabilities, 0)[indices].reshape(shape))

    def log_score(self, points: Array) -> Array:
        log_absent = np.log1p(-self._probabilities)
        log_odds = np.log(self._probabilities) - log_absent
        log_factors = np.append(log_odds, math.log(max(self._new_mean, np.finfo(float).tiny)))
        # `fsum` does not depend on the order of a set.
        sums = [math.fsum(log_factors[[self._indices.get(x, -1) for x in row]]) for row in points]
        return np.array(sums) + log_absent.sum() - self._new_mean

    def _find_atoms(self, points: Array) -> Array:
        return np.array([self._indices.keys() >= labels for labels in points], bool)

    def pmf(self, points: Array) -> Array:
        is_atom = self._find_atoms(points)
        return np.exp(np.where(is_atom, self.log_score(points), -np.inf))

    def logpdf(self, points: Array) -> Array:
        return np.where(self._find_atoms(points), -np.inf, self.log_score(points))

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        check_allocation_size(size * (self._probabilities.sum() + self._new_mean), "the sets")
        sets = []
        for new_count in generator.poisson(self._new_mean, size):
            labels = self._labels[generator.random(len(self._labels)) < self._probabilities]
            sets.append(frozenset([*labels, *(NewLabel() for _ in range(new_count))]))
        return as_object_array(sets)

    def mean(self) -> Any:
        raise build_unordered_error("a mean")


def _create_enumeration_error() -> InputTypeError:
    return InputTypeError(
        "a draw of FeatureSampling has too many sets to list; use inclusion_probability(labels), "
        "or posterior(horizon=) for any function of future sets"
    )


class FeatureMeasures(RandomMeasures):
    """An independent Beta inclusion probability for each observed label."""

    def __init__(
        self, shapes: Mapping[Any, tuple[float, float]], draw_count: int, random_key: RandomKey
    ) -> None:
        self._shapes = shapes
        self._indices = {label: index for index, label in enumerate(shapes)}
        self._random_key = random_key
        self.draw_count = draw_count

    def sample_inclusion_probabilities(self, labels: Sequence[Any]) -> Array:
        """Return a column for each label, which does not depend on the other labels."""
        check_allocation_size(self.draw_count * len(labels), f"{len(labels):,} labels")
        probabilities = np.zeros((self.draw_count, len(labels)))
        for column, label in enumerate(labels):
            if label in self._shapes:
                generator = self._random_key.derive(str(self._indices[label])).create_generator()
                probabilities[:, column] = generator.beta(*self._shapes[label], self.draw_count)
        return probabilities

    def expect(self, function: ColumnFunction) -> Array:
        raise _create_enumeration_error()

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        raise _create_enumeration_error()


class FeaturePosterior(Posterior):
    """The posterior of `FeatureSampling`."""

    measures: FeatureMeasures

    def inclusion_probability(self, labels: Any) -> Draws:
        """Draw the proportion of all units that contain each label; 0 for an unseen one."""
        rows, shape = LABELS.parse_points(labels)
        probabilities = self.measures.sample_inclusion_probabilities(rows.tolist())
        return Draws(probabilities.reshape(self.measures.draw_count, *shape), self.sources)
