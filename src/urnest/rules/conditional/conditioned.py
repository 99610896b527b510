"""The distribution, posterior and state of a target at given covariates."""

import copy
from abc import ABC
from functools import cached_property
from typing import Any, Never, Self, cast

import numpy as np

from urnest.core.state import Context, State
from urnest.data.space import LABELS, NUMBERS, Space
from urnest.data.validation import check_allocation_size, validate_probabilities
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.rules.conditional.model import ConditionalModel, Evaluation, RegressionModel
from urnest.rules.conditional.quantile_draws import NOISE_COUNT, sample_quantiles

_NUMBERS_PER_DRAW = 10
"""The working memory for one posterior draw at one row."""


def _check_point_count(context: Context, point_count: int) -> None:
    row_count = len(context.covariates)
    if row_count not in (1, point_count):
        raise InputError(
            f"covariates has {row_count:,} rows, so {row_count:,} points or samples are needed, "
            f"not {point_count:,}; pass one for each row, or condition on one row"
        )


def _get_class_indices(classes: Array, labels: Array) -> Array:
    """Return the index of each label among `classes`, or −1."""
    return FiniteDistribution(classes, np.zeros(len(classes))).get_indices(labels)


def _get_class_values(classes: Array) -> Array:
    if classes.dtype.kind not in "biuf":
        raise InputTypeError("a mean needs classes that are numbers; for labels, use pmf")
    return classes


def encode_classes(classes: Array, labels: Array) -> Array:
    """Return the index of each label among `classes`, and raise for an unknown label."""
    codes = _get_class_indices(classes, labels)
    if (codes < 0).any():
        raise InputError(
            f"the label {labels[codes < 0].tolist()[0]!r} is not one of the classes "
            f"{classes.tolist()}; list all of them in the rule's classes="
        )
    return codes


class RegressionDistribution(Distribution):
    """A regression's predictive at one row for all points, or at a row for each point."""

    has_density = True

    def __init__(self, model: RegressionModel, context: Context) -> None:
        self._model = model
        self._context = context

    def _evaluate(self, points: Array) -> Evaluation:
        _check_point_count(self._context, len(points))
        return self._model.evaluate(self._context.covariates, points)

    def pmf(self, points: Array) -> Array:
        return self._evaluate(points).mass

    def logpdf(self, points: Array) -> Array:
        return self._evaluate(points).log_density

    def log_score(self, points: Array) -> Array:
        return self._evaluate(points).log_score

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        evaluation = self._evaluate(points)
        return evaluation.cdf, evaluation.sf

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        _check_point_count(self._context, cdf.size)
        covariates = self._context.covariates
        levels = cdf.reshape(len(covariates), -1)
        return self._model.compute_quantiles(covariates, levels).reshape(cdf.shape)

    def mean(self) -> Any:
        means = self._model.mean(self._context.covariates)
        return means if self._context.is_table else means[0]


class ClassDistribution(Distribution):
    """A classification's predictive at a table of covariates."""

    space = LABELS

    def __init__(self, model: ConditionalModel, context: Context, classes: Array) -> None:
        self._model = model
        self._context = context
        self._classes = classes

    @cached_property
    def _probabilities(self) -> Array:
        return self._model.mean(self._context.covariates)

    def pmf(self, points: Array) -> Array:
        _check_point_count(self._context, len(points))
        codes = _get_class_indices(self._classes, points)
        masses = self._probabilities[np.arange(len(self._probabilities)), codes]
        return np.where(codes >= 0, masses, 0.0)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        _check_point_count(self._context, size)
        thresholds = self._probabilities[:, :-1].cumsum(axis=1)
        return self._classes[(generator.random((size, 1)) >= thresholds).sum(axis=1)]

    def mean(self) -> Any:
        return self._probabilities @ _get_class_values(self._classes)


class MeanMeasures(RandomMeasures):
    """Draws of which only the mean, or the class probabilities, are known."""

    has_density = True  # so that `pdf` raises the error below

    def __init__(self, means: Array) -> None:
        self.means = means
        self.draw_count = len(means)

    def _reject_statistic(self, *_arguments: Any, **_keywords: Any) -> Never:
        raise InputError(
            "the posterior of a conditional rule has only mean(), quantile() and, for classes, "
            "pmf(); for a new observation, use icdf, cdf or sample of the result of "
            "given(covariates=)"
        )

    expect = get_atoms = pmf = pdf = _reject_statistic


class ConditionalPosterior(Posterior):
    """Draws of the conditional mean and quantiles, or of the class probabilities.

    For a table of covariates, the second axis of a statistic runs over its rows.
    """

    def __init__(
        self, means: Array, random_key: RandomKey, state: ConditionedState, first_draw: int = 0
    ) -> None:
        classes = state.classes
        super().__init__(MeanMeasures(means), NUMBERS if classes is None else LABELS, random_key)
        self._means = means
        self._random_key = random_key
        self._classes = classes
        self._state = state
        self._first_draw = first_draw

    def _create_shared_draws(self, values: Array) -> Draws:
        """Posteriors of one fit and one seed have the same source, so their draws can be paired."""
        return Draws(values, {self._random_key.value: str(self._state.fit_id)})

    def part(self, start: int, stop: int) -> ConditionalPosterior:
        stop = super().part(start, stop).draws + int(start)  # validates the range
        means = self._means[int(start) : stop]
        first_draw = self._first_draw + int(start)
        return ConditionalPosterior(means, self._random_key, self._state, first_draw)

    def mean(self) -> Draws:
        if self._classes is None:
            return self._create_shared_draws(self._means)
        return self._create_shared_draws(self._means @ _get_class_values(self._classes))

    def quantile(self, levels: Any) -> Draws:
        """Return the quantiles at each row. The levels' axes come last."""
        model = self._state.model
        if not isinstance(model, RegressionModel):
            return super().quantile(levels)
        probabilities, shape = self._parse_points(validate_probabilities(levels), NUMBERS)
        request = f"{self._means.size:,} draws of {len(probabilities):,} quantiles"
        check_allocation_size(_NUMBERS_PER_DRAW * self._means.size * len(probabilities), request)
        draw_count = self._first_draw + len(self._means)
        noise = self._random_key.derive("shape").sample_normals(draw_count, NOISE_COUNT)
        quantiles = sample_quantiles(
            model,
            self._state.context.covariates,
            self._means.reshape(len(self._means), -1),
            probabilities,
            noise[self._first_draw :],
        )
        return self._create_shared_draws(quantiles.reshape(self._means.shape + shape))

    def pmf(self, points: Any) -> Draws:
        """Return the probability of each label at each row. The labels' axes come last."""
        if self._classes is None:
            return super().pmf(points)
        labels, shape = LABELS.parse_points(points)
        codes = _get_class_indices(self._classes, labels)
        masses = np.where(codes >= 0, self._means[..., codes], 0.0)
        return self._create_shared_draws(masses.reshape(self._means.shape[:-1] + shape))


class ConditionedState(State, ABC):
    """The state behind the result of `Predictive.given`. It predicts, but does not learn."""

    default_draws = 1000
    model: ConditionalModel
    classes: Array | None = None

    def __init__(self, space: Space, context: Context, fit_id: int) -> None:
        super().__init__(space)
        self.context = context
        self.fit_id = fit_id
        self.default_posterior_seed = fit_id

    def _reject_operation(self, *_arguments: Any, **_keywords: Any) -> Never:
        raise InputError(
            "this predictive is the result of given(covariates=); update, save or condition the "
            "fitted predictive instead"
        )

    update = absorb = condition = get_state = _reject_operation

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> MeanMeasures:
        row_count = len(self.context.covariates)
        request = f"{draw_count:,} draws at {row_count:,} rows"
        check_allocation_size(_NUMBERS_PER_DRAW * draw_count * row_count, request)
        means = self.model.sample_means(self.context.covariates, draw_count, random_key)
        return MeanMeasures(means if self.context.is_table else means[:, 0])

    def create_posterior(
        self, measures: RandomMeasures, random_key: RandomKey, distribution: Distribution
    ) -> Posterior:
        means = cast(MeanMeasures, measures).means
        return ConditionalPosterior(means, random_key, self)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        raise InputError(
            "a conditional rule does not model future covariates, so it cannot simulate paths; "
            "use sample for the next observation"
        )

    def copy(self) -> Self:
        return copy.copy(self)


class ConditionedRegression(ConditionedState):
    """A number at given covariates."""

    model: RegressionModel

    def __init__(self, model: RegressionModel, context: Context, fit_id: int) -> None:
        super().__init__(NUMBERS, context, fit_id)
        self.model = model

    def get_distribution(self) -> Distribution:
        return RegressionDistribution(self.model, self.context)


class ConditionedClassification(ConditionedState):
    """A class at given covariates."""

    classes: Array

    def __init__(
        self, model: ConditionalModel, classes: Array, context: Context, fit_id: int
    ) -> None:
        super().__init__(LABELS, context, fit_id)
        self.model = model
        self.classes = classes

    def get_distribution(self) -> Distribution:
        if self.context.is_table:
            return ClassDistribution(self.model, self.context, self.classes)
        return FiniteDistribution(self.classes, self.model.mean(self.context.covariates)[0])
