"""The public rules that use trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.data.support import Support, parse_support
from urnest.data.validation import validate_integer
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.conditional.model import MAX_TREE_COLUMN_COUNT, ConditionalRule
from urnest.rules.conditional.state import ClassificationState, RegressionState, validate_classes
from urnest.rules.conditional.trees.classification import TreeClassificationModel
from urnest.rules.conditional.trees.regression import TreeRegressionModel


def validate_categorical(categorical: Sequence[int], column_count: float = np.inf) -> list[int]:
    """Return the distinct indices of the categorical columns, in ascending order."""
    indices = sorted(
        {validate_integer(index, "an index of categorical", 0) for index in categorical}
    )
    if indices and indices[-1] >= column_count:
        raise InputError(
            f"categorical has the index {indices[-1]}, but there are {column_count} covariates"
        )
    return indices


@register("TreeRegression")
@dataclass(frozen=True)
class TreeRegression(ConditionalRule):
    """The default rule for a number given covariates: an urn of out-of-fold residuals.

    The location stacks an additive ridge regression and two kinds of boosted trees. A random forest
    then partitions the rows, and a new row draws from the residuals that share its leaves. On small
    tables, `SmoothRegression` replaces all this where its out-of-fold score is better. Counts
    get masses on whole numbers, atoms keep their probability, and a non-negative target stays so.
    The trees are refitted whenever the data have grown by 30%. `fit` takes `weights=`.

    Parameters
    ----------
    categorical : sequence of int, default ()
        The covariates that hold codes of levels, from 0. An unseen code widens the prediction.
    support : tuple, optional
        The bounds `(low, high)` of the target, with None for no bound.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 1, 50)
    >>> predictive = TreeRegression().fit(3 * x + 0.1 * np.sin(99 * x), covariates=x)
    >>> round(predictive.given(covariates=0.5).mean(), 1)
    1.5
    """

    categorical: Sequence[int] = ()
    support: Support = None

    def __post_init__(self) -> None:
        """Freeze and validate the parameters."""
        freeze_fields(self)
        validate_categorical(self.categorical)
        if parse_support(self.support)[2] is not None:
            raise InputError(f"support is {self.support!r}, but a regression's target is no angle")

    @property
    def supported_fields(self) -> frozenset[str]:
        return super().supported_fields | {"weights"}

    def start(self) -> RegressionState:
        state = RegressionState(self._fit_model, "Tree regression")
        state.max_column_count = MAX_TREE_COLUMN_COUNT
        return state

    def _fit_model(
        self, covariates: Array, targets: Array, weights: Array | None = None
    ) -> TreeRegressionModel:
        categorical = validate_categorical(self.categorical, covariates.shape[1])
        bounds = np.array(parse_support(self.support)[:2], np.float64)
        return TreeRegressionModel.fit(covariates, targets, weights, categorical, bounds)


@register("TreeClassification")
@dataclass(frozen=True)
class TreeClassification(ConditionalRule):
    """The default rule for a class given covariates: logits stacked by out-of-fold log loss.

    The members are an additive softmax regression and two kinds of boosted trees. Up to 1,000
    unweighted rows, the result is mixed with `SmoothClassification`. No probability is zero. The
    trees are refitted whenever the data have grown by 30%, or a class first occurs. `fit` takes
    `weights=`.

    Parameters
    ----------
    classes : sequence, optional
        All possible labels. By default, those in the data of `fit`.
    categorical : sequence of int, default ()
        The covariates that hold codes of levels, from 0. Any other code is an unseen level.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 1, 40)
    >>> predictive = TreeClassification().fit(np.where(x > 0.5, "high", "low"), covariates=x)
    >>> predictive.given(covariates=0.9).pmf("high") > 0.9
    True
    """

    classes: Sequence[Any] | None = None
    categorical: Sequence[int] = ()

    def __post_init__(self) -> None:
        """Freeze and validate the parameters."""
        object.__setattr__(self, "classes", validate_classes(self.classes))
        freeze_fields(self)
        validate_categorical(self.categorical)

    @property
    def supported_fields(self) -> frozenset[str]:
        return super().supported_fields | {"weights"}

    def start(self) -> ClassificationState:
        state = ClassificationState(self._fit_model, self.classes, "Tree classification")
        state.max_column_count = MAX_TREE_COLUMN_COUNT
        return state

    def _fit_model(
        self, covariates: Array, codes: Array, class_count: int, weights: Array | None = None
    ) -> TreeClassificationModel:
        categorical = validate_categorical(self.categorical, covariates.shape[1])
        return TreeClassificationModel.fit(covariates, codes, weights, class_count, categorical)
