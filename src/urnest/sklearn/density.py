"""The estimator of a joint density."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import Seed
from urnest.rules.multivariate.joint import Joint


class DensityEstimator(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """The joint density of the columns.

    Parameters
    ----------
    rule : Rule, optional
        Any rule for vectors, or for numbers if there is one column. By default, `Joint`.

    Attributes
    ----------
    predictive_ : Predictive
        The fitted rule.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> DensityEstimator().fit(X).score_samples(X[:3]).shape
    (3,)
    """

    predictive_: Predictive

    def __init__(self, rule: Rule | None = None) -> None:
        self.rule = rule

    def _validate_input(self, X: Any, reset: bool) -> Array:
        """As `validate_data`, with an error that names a column with a non-finite value."""
        rows: Array = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        if (is_invalid := ~np.isfinite(rows)).any():
            index = int(is_invalid.any(axis=0).argmax())
            name = getattr(self, "feature_names_in_", range(index + 1))[index]
            raise InputError(
                f"column {name!r} contains NaN or infinity; impute it or drop those rows"
            )
        return rows

    def _parse_observations(self, X: Any) -> Array:
        check_is_fitted(self)
        rows = self._validate_input(X, reset=False)
        return rows if self.predictive_.space.shape else rows[:, 0]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rule.

        Parameters
        ----------
        X : array_like of shape (rows, columns)
            The observations.
        y : None
            Ignored.

        Returns
        -------
        DensityEstimator
            This estimator.
        """
        rows = self._validate_input(X, reset=True)
        columns: Any = getattr(self, "feature_names_in_", rows.shape[1])
        rule = self.rule or Joint(columns)
        shape = rule.start().space.shape
        if not shape and rows.shape[1] > 1:
            raise InputError(
                f"X has {rows.shape[1]} columns, but rule={type(rule).__name__} models one; pass "
                "one column, or a rule for vectors such as Joint"
            )
        self.predictive_ = rule.fit(rows if shape else rows[:, 0])
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more rows. The first call fits the rule.

        Parameters
        ----------
        X : array_like of shape (rows, columns)
            The observations.
        y : None
            Ignored.

        Returns
        -------
        DensityEstimator
            This estimator.
        """
        if not hasattr(self, "predictive_"):
            return self.fit(X)
        self.predictive_.update(self._parse_observations(X))
        return self

    def score_samples(self, X: Any) -> Array:
        """Evaluate the log density.

        Parameters
        ----------
        X : array_like of shape (rows, columns)
            The points.

        Returns
        -------
        numpy.ndarray
            The log density of each row.
        """
        points = self._parse_observations(X)
        return self.predictive_.log_score(points)

    def score(self, X: Any, y: Any = None) -> float:
        """Evaluate the total log density, as `KernelDensity` does.

        Parameters
        ----------
        X : array_like of shape (rows, columns)
            The points.
        y : None
            Ignored.

        Returns
        -------
        float
            The sum of `score_samples`.
        """
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default 1
            The number of rows.
        random_state : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        numpy.ndarray
            Of shape (n_samples, columns).
        """
        check_is_fitted(self)
        return self.predictive_.sample(n_samples, random_state).reshape(n_samples, -1)
