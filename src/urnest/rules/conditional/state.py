"""The states of conditional rules: they validate covariates and labels, and hold a model."""

import copy
import uuid
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Never, Self

import numpy as np

from urnest.core.state import Context, State
from urnest.data.conversion import as_array
from urnest.data.labels import factorize, get_label_sort_key
from urnest.data.observations import Observations
from urnest.data.space import LABELS, NUMBERS, Space
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.conditional.conditioned import (
    ConditionedClassification,
    ConditionedRegression,
    encode_classes,
)
from urnest.rules.conditional.model import (
    MAX_COLUMN_COUNT,
    ConditionalModel,
    RegressionModel,
    check_column_count,
)

_MAX_INFERRED_CLASS_COUNT = 100
"""More distinct labels than this are probably measurements or identifiers."""


def _get_covariates(observations: Observations) -> Array:
    if observations.covariates is None:
        raise InputError("a conditional rule needs covariates=, with a row for each observation")
    return observations.covariates


class ConditionalState[Model: ConditionalModel](State):
    """An immutable model, which each update replaces.

    Attributes
    ----------
    model : ConditionalModel
        The fitted model. Analyses call it to evaluate many levels or classes at many rows.
    """

    scores_initial_observations = False
    max_column_count = MAX_COLUMN_COUNT
    model: Model

    def __init__(self, space: Space, description: str) -> None:
        super().__init__(space)
        self._description = description
        self._fit_id = uuid.uuid4().int

    @abstractmethod
    def _fit_model(self, covariates: Array, values: Array, **options: Array) -> Model:
        """Return the model of the data of `Rule.fit`. `options` holds any positive `weights`."""

    @abstractmethod
    def _create_conditioned_state(self, context: Context) -> State:
        """Return the state at validated covariates."""

    def _encode_targets(self, values: Array) -> Array:
        return values

    @property
    def description(self) -> str:
        return self._description

    def _set_model(self, model: Model) -> None:
        self.model = model
        self.is_batch_invariant = model.is_batch_invariant
        self._fit_id = uuid.uuid4().int

    def _check_covariates(self, covariates: Array) -> None:
        if covariates.shape[1] != self.model.column_count:
            raise InputError(
                f"covariates has {covariates.shape[1]} columns, but the rule was fitted with "
                f"{self.model.column_count}; pass the same columns in the same order"
            )

    def initialize(self, observations: Observations | None) -> float:
        if observations is None:
            raise InputError("a conditional rule has no base, so it needs data and covariates=")
        observations = observations.expand_counts()
        covariates = _get_covariates(observations)
        check_column_count(covariates.shape[1], self.max_column_count)
        options = {}
        if (weights := observations.weights) is not None:
            if not weights.any():
                raise InputError("the weights are all zero; at least one must be positive")
            observations = observations[weights > 0]
            covariates = _get_covariates(observations)
            options["weights"] = weights[weights > 0] / weights.max()
        self._set_model(self._fit_model(covariates, observations.values, **options))
        return 0.0

    def absorb(self, observations: Observations) -> Array:
        observations = observations.expand_counts()
        covariates = _get_covariates(observations)
        self._check_covariates(covariates)
        if observations.weights is not None:
            raise InputError("weights= is for fit; the rows of an update have the mean weight")
        model, log_scores = self.model.update(covariates, self._encode_targets(observations.values))
        self._set_model(model)
        return log_scores

    def update(self, observations: Observations) -> Array:
        if self.is_batch_invariant:
            return self.absorb(observations)
        rows = (observations[index : index + 1] for index in range(len(observations)))
        return np.concatenate([self.absorb(row) for row in rows])

    def condition(self, context: Context) -> State:
        covariates = context.covariates
        is_table = context.is_table
        if not is_table and self.model.column_count == 1:  # a vector is a column, as in `fit`
            covariates = covariates.T
            is_table = len(covariates) != 1
        self._check_covariates(covariates)
        state = self._create_conditioned_state(Context(covariates.copy(), is_table))
        state.n = self.n
        return state

    def get_distribution(self) -> Never:
        raise InputError(
            f"this predictive ({self.description}) depends on covariates; call "
            "given(covariates=...) first"
        )

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> Never:
        self.get_distribution()

    def copy(self) -> Self:
        return copy.copy(self)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._set_model(self.model)


class RegressionState(ConditionalState[RegressionModel]):
    """`fit_model` takes the covariates and the targets."""

    saved_attributes = ("model",)

    def __init__(self, fit_model: Callable[..., RegressionModel], description: str) -> None:
        super().__init__(NUMBERS, description)
        self._fit_regression = fit_model

    def _fit_model(self, covariates: Array, values: Array, **options: Array) -> RegressionModel:
        return self._fit_regression(covariates, values, **options)

    def _create_conditioned_state(self, context: Context) -> State:
        return ConditionedRegression(self.model, context, self._fit_id)


class ClassificationState(ConditionalState[ConditionalModel]):
    """`fit_model` takes the covariates, the class indices and the number of classes.

    Attributes
    ----------
    classes : numpy.ndarray
        The labels, in the order of the model's probabilities.
    """

    saved_attributes = ("model", "classes")
    classes: Array

    def __init__(
        self,
        fit_model: Callable[..., ConditionalModel],
        classes: Sequence[Any] | None,
        description: str,
    ) -> None:
        super().__init__(LABELS, description)
        self._fit_classification = fit_model
        self._declared_classes = classes

    def _fit_model(self, covariates: Array, values: Array, **options: Array) -> ConditionalModel:
        self.classes = as_array(list(self._declared_classes or _infer_classes(values)))
        return self._fit_classification(
            covariates, self._encode_targets(values), len(self.classes), **options
        )

    def _encode_targets(self, values: Array) -> Array:
        return encode_classes(self.classes, values)

    def _create_conditioned_state(self, context: Context) -> State:
        return ConditionedClassification(self.model, self.classes, context, self._fit_id)


def validate_classes(classes: Any) -> tuple[Any, ...] | None:
    """Return the distinct labels of a rule's `classes` parameter."""
    if classes is None:
        return None
    observations = Observations.parse(LABELS, list(classes) if type(classes) is tuple else classes)
    labels = factorize(observations.values)[0]
    if observations.is_scalar or not 0 < len(labels) == len(observations):
        raise InputError(f"classes is {classes!r}; it must be a list of distinct labels")
    return tuple(labels)


def _infer_classes(values: Array) -> list[Any]:
    labels = factorize(values)[0]
    if not 2 <= len(labels) <= _MAX_INFERRED_CLASS_COUNT:
        raise InputError(
            f"the data have {len(labels):,} distinct labels, and from 2 to "
            f"{_MAX_INFERRED_CLASS_COUNT} are needed; pass classes=, or use a regression"
        )
    return sorted(labels, key=get_label_sort_key)
