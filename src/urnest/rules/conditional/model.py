"""The interfaces of fitted conditional models, and the numerical methods that they share.

A model is immutable. Covariates are finite floats of shape (rows, columns), and the targets of a
classification are class indices.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from urnest.core.rule import Rule
from urnest.errors import InputError
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.roots import bisect_bracket

MAX_COLUMN_COUNT = 300
"""Tuning takes time quadratic in the number of covariates."""
MAX_TREE_COLUMN_COUNT = 2500
_BISECTION_STEP_COUNT = 26
"""Resolves a mixture's quantile to 1.5e-8 of the distance between its components' quantiles."""

# The midpoint rule for expectations under the standard normal distribution.
_QUADRATURE_EDGES = np.linspace(-4.2, 4.2, 43)
QUADRATURE_Z_SCORES = (_QUADRATURE_EDGES[1:] + _QUADRATURE_EDGES[:-1]) / 2
_QUADRATURE_DENSITIES = np.exp(-(QUADRATURE_Z_SCORES**2) / 2)
QUADRATURE_WEIGHTS = _QUADRATURE_DENSITIES / _QUADRATURE_DENSITIES.sum()


def check_column_count(column_count: int, limit: int = MAX_COLUMN_COUNT) -> None:
    """Raise if there are more than `limit` covariates."""
    if column_count > limit:
        raise InputError(
            f"there are {column_count:,} predictor columns, and the limit is {limit:,}, "
            "where the smooth and copula rules count each label as a column; select fewer columns"
        )


class ConditionalModel(ABC):
    """A fitted model of the target given the covariates."""

    is_batch_invariant: ClassVar[bool]
    """Whether one update with a batch equals an update with each of its rows."""

    @property
    @abstractmethod
    def column_count(self) -> int:
        """The number of covariates."""

    @abstractmethod
    def update(self, covariates: Array, targets: Array) -> tuple[Self, Array]:
        """Return the model after more rows, and their log scores from before they were learned."""

    @abstractmethod
    def mean(self, covariates: Array) -> Array:
        """Return the regression curve, or the class probabilities, at each row."""

    @abstractmethod
    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        """Return posterior draws of `mean` along a first axis, each independent of other rows."""


class Evaluation(NamedTuple):
    """A conditional distribution at some targets."""

    cdf: Array
    sf: Array
    log_density: Array
    """The log density of the continuous part."""
    mass: Array

    @property
    def log_score(self) -> Array:
        """The log mass at an atom, and the log density elsewhere."""
        return np.where(self.mass > 0, safe_log(self.mass), self.log_density)


class RegressionModel(ConditionalModel):
    """A conditional model of a number."""

    @abstractmethod
    def evaluate(self, covariates: Array, targets: Array) -> Evaluation:
        """Evaluate each target, at one row of covariates for all or at a row for each."""

    @abstractmethod
    def compute_quantiles(self, covariates: Array, levels: Array) -> Array:
        """Return shape (rows, levels). `levels` is one vector, or has a row for each row."""


def invert_mixture_cdf(
    cdf: Callable[[Array], Array], component_quantiles: Array, levels: Array
) -> Array:
    """Invert a mixture's `cdf` between its components' quantiles, which lie along axis 0."""
    low, high = bisect_bracket(
        lambda points: cdf(points.ravel()).reshape(points.shape) >= levels,
        component_quantiles.min(axis=0),
        component_quantiles.max(axis=0),
        _BISECTION_STEP_COUNT if len(component_quantiles) > 1 else 0,
    )
    return low / 2 + high / 2


class ConditionalRule(Rule):
    """A rule that predicts a target from covariates, whose own distribution it does not model."""

    @property
    def supported_fields(self) -> frozenset[str]:
        return frozenset({"counts", "covariates"})
