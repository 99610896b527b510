"""The estimator of the distribution of a number given a table."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from urnest.core.predictive import Predictive
from urnest.data.space import NUMBERS
from urnest.data.support import Support
from urnest.data.validation import validate_probabilities, validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import Seed
from urnest.posterior.draws import Draws
from urnest.sklearn.conditional import ConditionalEstimator, RuleName


class Regressor(RegressorMixin, ConditionalEstimator):  # type: ignore[misc]
    """The distribution of a number y given X.

    Parameters
    ----------
    rule : {"trees", "smooth", "copula"}, default "trees"
        `TreeRegression`, `SmoothRegression` or `CopulaRegression`.
    rho : float, optional
        For "copula", the target's correlation. By default, it is tuned.
    rho_x : float or sequence of float, optional
        For "copula", the correlation of all columns, or of each. By default, it is tuned.
    orders : int, optional
        For "copula", the number of random row orders to average.
    support : tuple, optional
        For "trees", the bounds `(low, high)` of y, with None for no bound.

    Attributes
    ----------
    encoder_ : PredictorEncoder
        Converts the columns of X to the covariates of `predictive_`.
    predictive_ : Predictive
        The fitted rule.

    Examples
    --------
    >>> x = np.linspace(0, 6, 100)[:, None]
    >>> y = np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> round(float(Regressor().fit(x, y).predict([[1.57]])[0]))
    1
    """

    def __init__(
        self,
        rule: RuleName = "trees",
        rho: float | None = None,
        rho_x: float | Sequence[float] | None = None,
        orders: int | None = None,
        support: Support = None,
    ) -> None:
        super().__init__(rule, rho, rho_x, orders)
        self.support = support

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rule.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            Numbers, labels, dates, timestamps or durations, which may have missing values.
        y : array_like of shape (rows,)
            The targets.
        sample_weight : array_like of shape (rows,), optional
            For "trees", non-negative weights, of which only the ratios matter. The other rules take
            only whole numbers, as repetitions.

        Returns
        -------
        Regressor
            This estimator.
        """
        columns = self._read_columns(X, reset=True)
        targets = self._validate_targets(columns, y, is_numeric=True).astype(np.float64)
        self._fit_rule(X, columns, targets, sample_weight, support=self.support)
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from more rows. The first call fits the rule.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.
        y : array_like of shape (rows,)
            The targets.

        Returns
        -------
        Regressor
            This estimator.
        """
        if not hasattr(self, "predictive_"):
            return self.fit(X, y)
        columns = self._read_columns(X, reset=False)
        targets = self._validate_targets(columns, y, is_numeric=True).astype(np.float64)
        self._update_rule(columns, targets)
        return self

    def predict(self, X: Any) -> Array:
        """Predict the mean of the predictive distribution.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.

        Returns
        -------
        numpy.ndarray
            The mean at each row.
        """
        rows = self._encode_rows(X)
        return self.predictive_.given(covariates=rows).mean()

    def _condition_targets(self, X: Any, y: Any) -> tuple[Predictive, Array]:
        """Return the predictive at X, and a target for each row."""
        rows = self._encode_rows(X)
        targets = NUMBERS.parse_points(y)[0]
        if len(targets) not in (1, len(rows)):
            raise InputError(f"X has {len(rows)} rows, but y has {len(targets)} values")
        return self.predictive_.given(covariates=rows), np.resize(targets, len(rows))

    def logpdf(self, X: Any, y: Any) -> Array:
        """Evaluate the conditional log density, or the log mass at an atom such as zero.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.
        y : float or array_like of shape (rows,)
            One target for all rows, or one for each.

        Returns
        -------
        numpy.ndarray
            The log score at each row.
        """
        predictive, targets = self._condition_targets(X, y)
        return predictive.log_score(targets)

    def cdf(self, X: Any, y: Any) -> Array:
        """Evaluate the conditional distribution function.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.
        y : float or array_like of shape (rows,)
            One target for all rows, or one for each.

        Returns
        -------
        numpy.ndarray
            P(Y ≤ y) at each row.
        """
        predictive, targets = self._condition_targets(X, y)
        return predictive.cdf(targets)

    def predict_quantiles(self, X: Any, levels: Any) -> Array:
        """Predict conditional quantiles.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.
        levels : float or array_like
            Probabilities from 0 to 1.

        Returns
        -------
        numpy.ndarray
            An axis for the rows, and then the axes of `levels`.
        """
        rows = self._encode_rows(X)
        levels = validate_probabilities(levels)
        quantiles = self.predictive_.model.compute_quantiles(rows, levels.ravel())
        return quantiles.reshape(len(rows), *levels.shape)

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Array, Array]:
        """Predict the central interval for a new target.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        low, high : numpy.ndarray
            The limits at each row.
        """
        level = validate_real(level, "level", 0, 1)
        low, high = self.predict_quantiles(X, 0.5 + level * np.array([-0.5, 0.5])).T
        return low, high

    def posterior(self, X: Any, draws: int = 1000, random_state: Seed = None) -> Draws:
        """Draw the regression curve.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.
        draws : int, default 1000
            The number of draws.
        random_state : int or numpy.random.Generator, optional
            Calls on one fit with the same seed, or with none, evaluate the same draws.

        Returns
        -------
        Draws
            Of shape (draws, rows).
        """
        return self._sample_posterior(X, draws, random_state).mean()
