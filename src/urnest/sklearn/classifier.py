"""The estimator of class probabilities given a table."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import Seed
from urnest.posterior.draws import Draws
from urnest.sklearn.conditional import ConditionalEstimator


class Classifier(ClassifierMixin, ConditionalEstimator):  # type: ignore[misc]
    """Class probabilities given X, with their uncertainty.

    Parameters
    ----------
    rule : {"trees", "smooth", "copula"}, default "trees"
        `TreeClassification`, `SmoothClassification` or `CopulaClassification`.
    rho : float, optional
        For "copula", the target's correlation. By default, it is tuned.
    rho_x : float or sequence of float, optional
        For "copula", the correlation of all columns, or of each. By default, it is tuned.
    orders : int, optional
        For "copula", the number of random row orders to average.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The sorted labels.
    encoder_ : PredictorEncoder
        Converts the columns of X to the covariates of `predictive_`.
    predictive_ : Predictive
        The fitted rule, whose classes are indices in `classes_`.

    Examples
    --------
    >>> x = np.linspace(0, 1, 40)[:, None]
    >>> Classifier().fit(x, x[:, 0] > 0.5).predict([[0.1], [0.9]]).tolist()
    [False, True]
    """

    classes_: Array

    def _learn_rows(
        self, X: Any, y: Any, classes: Any, reset: bool, sample_weight: Any = None
    ) -> Self:
        columns = self._read_columns(X, reset)
        labels = self._validate_targets(columns, y, is_numeric=False)
        check_classification_targets(labels)
        classes = np.unique(labels if classes is None else classes) if reset else self.classes_
        if len(unknown_labels := np.setdiff1d(labels, classes)):
            raise InputError(
                f"the class {unknown_labels[0]!r} is new; name all classes= in the first call"
            )
        codes = np.searchsorted(classes, labels)
        if reset:
            self._fit_rule(X, columns, codes, sample_weight, class_count=len(classes))
            self.classes_ = classes
        else:
            self._update_rule(columns, codes)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rule.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            Numbers, labels, dates, timestamps or durations, which may have missing values.
        y : array_like of shape (rows,)
            The labels.
        sample_weight : array_like of shape (rows,), optional
            For "trees", non-negative weights, of which only the ratios matter. The other rules take
            only whole numbers, as repetitions.

        Returns
        -------
        Classifier
            This estimator.
        """
        return self._learn_rows(X, y, None, reset=True, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from more rows. The first call fits the rule.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.
        y : array_like of shape (rows,)
            The labels.
        classes : array_like, optional
            In the first call, all possible labels. By default, those in `y`.

        Returns
        -------
        Classifier
            This estimator.
        """
        return self._learn_rows(X, y, classes, reset=not hasattr(self, "predictive_"))

    def predict_proba(self, X: Any) -> Array:
        """Predict the class probabilities.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.

        Returns
        -------
        numpy.ndarray
            Of shape (rows, classes), in the order of `classes_`.
        """
        rows = self._encode_rows(X)
        return self.predictive_.model.mean(rows)

    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : dataframe or array_like of shape (rows, columns)
            The covariates.

        Returns
        -------
        numpy.ndarray
            The label at each row.
        """
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def posterior(self, X: Any, draws: int = 1000, random_state: Seed = None) -> Draws:
        """Draw the class probabilities.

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
            Of shape (draws, rows, classes).
        """
        return self._sample_posterior(X, draws, random_state).pmf(np.arange(len(self.classes_)))
