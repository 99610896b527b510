"""The public rules for regression and classification."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.data.support import Support
from urnest.data.validation import validate_integer, validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.conditional.copula import (
    CopulaClassificationModel,
    CopulaOptions,
    CopulaRegressionModel,
)
from urnest.rules.conditional.model import ConditionalRule
from urnest.rules.conditional.smooth import (
    SmoothClassificationModel,
    SmoothRegressionModel,
    TrainingSet,
)
from urnest.rules.conditional.state import ClassificationState, RegressionState, validate_classes
from urnest.rules.conditional.trees.rules import TreeClassification, TreeRegression


def _validate_copula_options(rho: Any, rho_x: Any, orders: Any) -> CopulaOptions:
    if rho is not None:
        validate_real(rho, "the correlation rho", 0, 1)
    if rho_x is not None:
        for value in np.ravel(np.array(rho_x, object)):
            validate_real(value, "the correlation rho_x", 0, 1)
    return CopulaOptions(rho, rho_x, None if orders is None else validate_integer(orders, "orders"))


@register("SmoothRegression")
@dataclass(frozen=True)
class SmoothRegression(ConditionalRule):
    """A smooth rule for a number given covariates: T(y) = m(x) + s(x) ε.

    The location m and the log of the scale s are sparse Gaussian processes, and the density of ε
    is learned. Models where T is linear and where it gives normal scores are weighted by their
    leave-one-out scores. An atom, such as zero, has its own probability at each x.

    `update` refits once for a whole batch, and `observe` once for each row.

    Examples
    --------
    >>> x = np.linspace(0, 1, 60)
    >>> y = 10 * x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> predictive = SmoothRegression().fit(y, covariates=x)
    >>> round(predictive.given(covariates=0.5).icdf(0.5))
    5
    """

    def start(self) -> RegressionState:
        return RegressionState(self._fit_model, "Smooth regression")

    def _fit_model(self, covariates: Array, targets: Array) -> SmoothRegressionModel:
        return SmoothRegressionModel.fit(TrainingSet.create(covariates, targets))


@register("SmoothClassification")
@dataclass(frozen=True)
class SmoothClassification(ConditionalRule):
    """A smooth rule for a class given covariates, whose logits are sparse Gaussian processes.

    `update` refits once for a whole batch, and `observe` once for each row.

    Parameters
    ----------
    classes : sequence, optional
        All possible labels. By default, those in the data of `fit`.

    Examples
    --------
    >>> x = np.linspace(0, 1, 40)
    >>> predictive = SmoothClassification().fit(np.where(x > 0.5, "high", "low"), covariates=x)
    >>> predictive.given(covariates=0.9).pmf("high") > 0.9
    True
    """

    classes: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", validate_classes(self.classes))

    def start(self) -> ClassificationState:
        return ClassificationState(self._fit_model, self.classes, "Smooth classification")

    def _fit_model(
        self, covariates: Array, codes: Array, class_count: int
    ) -> SmoothClassificationModel:
        return SmoothClassificationModel.fit(TrainingSet.create(covariates, codes), class_count)


@register("CopulaRegression")
@dataclass(frozen=True)
class CopulaRegression(ConditionalRule):
    """The conditional copula rule for a number. It takes time n².

    Each observation applies the copula update, with a weight that grows with the similarity of its
    covariates to x. The base is normal, with the mean and variance of the data of `fit`.

    Parameters
    ----------
    rho : float, optional
        The target's correlation, between 0 and 1. By default, it maximises the evidence.
    rho_x : float or sequence of float, optional
        The correlation of all covariates, or of each. By default, it maximises the evidence.
    orders : int, optional
        The number of random orders of the data of `fit` to average; 1 keeps the given order. The
        default is 10, or fewer for more than 500 rows.

    References
    ----------
    Fong, Holmes and Walker (2023), "Martingale posterior distributions", JRSS B 85(5).

    Examples
    --------
    >>> x = np.linspace(0, 1, 60)
    >>> y = 10 * x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> predictive = CopulaRegression(0.8, 0.9).fit(y, covariates=x)
    >>> round(predictive.given(covariates=0.5).mean())
    5
    """

    rho: float | None = None
    rho_x: float | Sequence[float] | None = None
    orders: int | None = None

    def __post_init__(self) -> None:
        freeze_fields(self)
        _validate_copula_options(self.rho, self.rho_x, self.orders)

    def start(self) -> RegressionState:
        return RegressionState(self._fit_model, "Copula regression")

    def _fit_model(self, covariates: Array, targets: Array) -> CopulaRegressionModel:
        options = _validate_copula_options(self.rho, self.rho_x, self.orders)
        return CopulaRegressionModel.fit(covariates, targets, options)


@register("CopulaClassification")
@dataclass(frozen=True)
class CopulaClassification(ConditionalRule):
    """The conditional copula rule for a class. It takes time n².

    Each observation mixes in the maximal coupling, which for two classes is the published formula.

    Parameters
    ----------
    classes : sequence, optional
        All possible labels. By default, those in the data of `fit`.
    rho : float, optional
        The target's correlation, between 0 and 1. By default, it maximises the evidence.
    rho_x : float or sequence of float, optional
        The correlation of all covariates, or of each. By default, it maximises the evidence.
    orders : int, optional
        The number of random orders of the data of `fit` to average; 1 keeps the given order. The
        default is 10, or fewer for more than 500 rows.

    References
    ----------
    Fong, Holmes and Walker (2023), "Martingale posterior distributions", JRSS B 85(5).

    Examples
    --------
    >>> x = np.linspace(0, 1, 40)
    >>> predictive = CopulaClassification().fit(np.where(x > 0.5, "high", "low"), covariates=x)
    >>> predictive.given(covariates=0.9).pmf("high") > 0.9
    True
    """

    classes: Sequence[Any] | None = None
    rho: float | None = None
    rho_x: float | Sequence[float] | None = None
    orders: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", validate_classes(self.classes))
        freeze_fields(self)
        _validate_copula_options(self.rho, self.rho_x, self.orders)

    def start(self) -> ClassificationState:
        return ClassificationState(self._fit_model, self.classes, "Copula classification")

    def _fit_model(
        self, covariates: Array, codes: Array, class_count: int
    ) -> CopulaClassificationModel:
        options = _validate_copula_options(self.rho, self.rho_x, self.orders)
        return CopulaClassificationModel.fit(covariates, codes, class_count, options)


def select_conditional_rule(
    name: str,
    class_count: int | None,
    rho: float | None = None,
    rho_x: float | Sequence[float] | None = None,
    orders: int | None = None,
    *,
    categorical: Sequence[int] = (),
    support: Support = None,
    has_weights: bool = False,
) -> ConditionalRule:
    """Return the rule for a `rule=` option: for class indices, or for numbers if there are none."""
    if name not in ("trees", "smooth", "copula"):
        raise InputError(f"rule is {name!r}; it must be 'trees', 'smooth' or 'copula'")
    if name != "copula" and any(option is not None for option in (rho, rho_x, orders)):
        raise InputError(f"rho, rho_x and orders are for rule='copula', but rule is {name!r}")
    if name != "trees" and (support is not None or has_weights):
        raise InputError(f"support and weights are for rule='trees', but rule is {name!r}")
    if class_count is None:
        if name == "trees":
            return TreeRegression(categorical, support)
        return SmoothRegression() if name == "smooth" else CopulaRegression(rho, rho_x, orders)
    if support is not None:
        raise InputError(f"support is {support!r}, but the target is classified, so has no bounds")
    classes = list(range(class_count))
    if name == "copula":
        return CopulaClassification(classes, rho, rho_x, orders)
    if name == "smooth":
        return SmoothClassification(classes)
    return TreeClassification(classes, categorical)
