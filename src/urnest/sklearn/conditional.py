"""What the regressor and the classifier share: the encoding of X, and the fit."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from urnest.analyses.regress.encoding import (
    NumberEncoder,
    PredictorEncoder,
    get_categorical_names,
    validate_weights,
)
from urnest.core.predictive import Predictive
from urnest.data.conversion import as_array, get_column_names, get_named_columns
from urnest.data.support import Support
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, Seed
from urnest.posterior.posterior import Posterior
from urnest.rules.conditional.rules import select_conditional_rule

type RuleName = Literal["trees", "smooth", "copula"]


class ConditionalEstimator(BaseEstimator):  # type: ignore[misc]
    """Encodes a table as `regress` does, but matches columns by scikit-learn's conventions."""

    predictive_: Predictive
    encoder_: PredictorEncoder
    _column_names: list[str]

    def __init__(
        self,
        rule: RuleName = "trees",
        rho: float | None = None,
        rho_x: float | Sequence[float] | None = None,
        orders: int | None = None,
    ) -> None:
        self.rule = rule
        self.rho = rho
        self.rho_x = rho_x
        self.orders = orders

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _read_columns(self, X: Any, reset: bool) -> dict[str, Array]:
        """Return the columns of X under the names that they had in `fit`."""
        names = get_column_names(X)
        if names is None or 0 in np.shape(X):
            dtype = object if isinstance(X, list | tuple) else None
            rows = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
            validate_data(self, rows, reset=reset, skip_check_array=True)
            columns = [as_array(column) for column in rows.T]
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = list(get_named_columns(X).values())
        if reset:
            self._column_names = names or [f"x{index}" for index in range(len(columns))]
        named_columns = dict(zip(self._column_names, columns, strict=True))
        # NumPy casts the numbers of an array to text if any of its columns is text.
        numeric_names = self._column_names
        if not reset:
            encoders = self.encoder_.encoders
            numeric_names = [item.name for item in encoders if isinstance(item, NumberEncoder)]
        for name in numeric_names:
            if named_columns[name].dtype.kind == "U":
                with suppress(ValueError):
                    named_columns[name] = named_columns[name].astype(np.float64)
        return named_columns

    def _validate_targets(self, columns: dict[str, Array], y: Any, is_numeric: bool) -> Array:
        placeholder = np.zeros((len(columns[self._column_names[0]]), 1))
        return check_X_y(placeholder, y, y_numeric=is_numeric, estimator=self)[1]

    def _encode_rows(self, X: Any) -> Array:
        check_is_fitted(self, "predictive_")
        return self.encoder_.encode(self._read_columns(X, reset=False))

    def _fit_rule(
        self,
        X: Any,
        columns: dict[str, Array],
        targets: Array,
        sample_weight: Any,
        *,
        class_count: int | None = None,
        support: Support = None,
    ) -> None:
        weights = None
        counts = None
        if sample_weight is not None:
            weights = validate_weights(sample_weight, "sample_weight", len(targets))
            is_used = weights > 0
            columns = {name: column[is_used] for name, column in columns.items()}
            targets = targets[is_used]
            weights = weights[is_used]
            # Meta-estimators such as `BaggingRegressor` pass repetitions as weights to any rule.
            if self.rule != "trees" and not (weights % 1).any():
                counts = weights
                weights = None
        encoder = PredictorEncoder.fit(columns, self.rule, get_categorical_names(X))
        if encoder.ignored_names:
            warnings.warn(
                f"the columns {encoder.ignored_names} are not used, because they are empty or "
                "have a different label in almost every row",
                stacklevel=3,
            )
        rule = select_conditional_rule(
            self.rule,
            class_count,
            self.rho,
            self.rho_x,
            self.orders,
            categorical=encoder.categorical_indices,
            support=support,
            has_weights=weights is not None,
        )
        self.predictive_ = rule.fit(
            targets, covariates=encoder.encode(columns), counts=counts, weights=weights
        )
        self.encoder_ = encoder
        self._initial_fingerprint = self.predictive_.fingerprint

    def _update_rule(self, columns: dict[str, Array], targets: Array) -> None:
        encoder = self.encoder_.add_labels(columns)
        self.predictive_.update(targets, covariates=encoder.encode(columns))
        self.encoder_ = encoder

    def _sample_posterior(self, X: Any, draw_count: int, seed: Seed) -> Posterior:
        rows = self._encode_rows(X)
        key = None if seed is None else RandomKey.from_seed(seed, self._initial_fingerprint)
        return self.predictive_.given(covariates=rows).posterior(draw_count, key)
