"""The part of a regression that predicts new rows, and its saved file."""

import os
from typing import Any

import numpy as np

from urnest.analyses.regress.encoding import PredictorEncoder
from urnest.core.archive import read_archive, write_archive
from urnest.core.loading import restore_predictive
from urnest.core.predictive import Predictive
from urnest.data.validation import validate_probabilities, validate_real
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.posterior.draws import Draws

ARCHIVE_KIND = "regression"


class RegressionPredictor:
    """A fitted regression or classification of a table, as `load_regression` returns it.

    Attributes
    ----------
    target : str
        The name of the predicted column.
    classes : list or None
        The sorted labels, or None for a numeric target.
    level : float
        The probability of the intervals of `predict`.
    encoder : PredictorEncoder
        Converts columns to the covariates of `predictive`.
    predictive : Predictive
        The fitted rule, whose covariates are the encoded predictors.
    parser_states : dict
        The unit and the date order of each column, if the command read the training file.

    Examples
    --------
    >>> import urnest as ur
    >>> result = ur.regress({"x": range(20), "y": ["low"] * 10 + ["high"] * 10}, "y")
    >>> isinstance(result, RegressionPredictor)
    True
    """

    target: str
    classes: list[Any] | None
    level: float
    encoder: PredictorEncoder
    predictive: Predictive
    parser_states: dict[str, dict[str, Any]]
    _random_key: RandomKey

    @property
    def prediction_names(self) -> list[str]:
        """The keys of each row of `predict`."""
        return list(map(str, self.classes)) if self.classes else ["mean", "median", "low", "high"]

    def predict_covariates(self, covariates: Array) -> Array:
        """Return a column for each of `prediction_names`, at rows that `encoder` has converted."""
        if not len(covariates):
            return np.empty((0, len(self.prediction_names)))
        model = self.predictive.model
        if self.classes:
            return model.mean(covariates)
        levels = np.array([0.5, (1 - self.level) / 2, (1 + self.level) / 2])
        quantiles = model.compute_quantiles(covariates, levels)
        return np.column_stack([model.mean(covariates), quantiles])

    def convert_to_records(self, predictions: Array) -> list[dict[str, Any]]:
        """Return the result of `predict_covariates` as a dict for each row."""
        names = self.prediction_names
        return [dict(zip(names, row, strict=True)) for row in predictions.tolist()]

    def _predict_array(self, table: Any) -> Array:
        return self.predict_covariates(self.encoder.encode_table(table))

    def predict(self, table: Any) -> list[dict[str, Any]]:
        """Predict the target of new rows.

        Parameters
        ----------
        table : dataframe or dict of array_like
            The predictors, matched by name.

        Returns
        -------
        list of dict
            For each row, the probability of each class, or the "mean", the "median", and the "low"
            and "high" ends of the prediction interval.
        """
        return self.convert_to_records(self._predict_array(table))

    def predict_quantiles(self, table: Any, probabilities: Any) -> Array:
        """Predict quantiles of a numeric target.

        Parameters
        ----------
        table : dataframe or dict of array_like
            The predictors, matched by name.
        probabilities : float or array_like
            Probabilities from 0 to 1.

        Returns
        -------
        numpy.ndarray
            An axis for the rows, and then the axes of `probabilities`.
        """
        if self.classes:
            raise InputError(
                f"the target {self.target!r} is classified, so it has no quantiles; use predict"
            )
        levels = validate_probabilities(probabilities)
        covariates = self.encoder.encode_table(table)
        quantiles = self.predictive.model.compute_quantiles(covariates, levels.ravel())
        return quantiles.reshape(len(covariates), *levels.shape)

    def posterior(self, table: Any, draws: int = 1000) -> Draws:
        """Draw the regression curve, or the class probabilities.

        Every call evaluates the same draws, so the difference of two calls is a contrast.

        Parameters
        ----------
        table : dataframe or dict of array_like
            The predictors, matched by name.
        draws : int, default 1000
            The number of draws.

        Returns
        -------
        Draws
            Of shape (draws, rows), or (draws, rows, classes).
        """
        conditioned = self.predictive.given(covariates=self.encoder.encode_table(table))
        posterior = conditioned.posterior(draws, self._random_key.derive(conditioned.fingerprint))
        return posterior.pmf(np.arange(len(self.classes))) if self.classes else posterior.mean()

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model atomically, for `load_regression` and `urnest regress --model`.

        The file holds no code. It does hold the encoded training rows.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        overwrite : bool, default False
            Whether to replace a file that is not a saved regression.
        """
        content = {
            "target": self.target,
            "classes": self.classes,
            "level": self.level,
            "encoder": self.encoder,
            "parser_states": self.parser_states,
            "random_key": self._random_key.value,
            "rule": self.predictive.rule,
            "state": self.predictive.get_state(),
        }
        write_archive(path, ARCHIVE_KIND, content, overwrite)


def _restore_predictor(content: dict[str, Any]) -> RegressionPredictor:
    predictor = RegressionPredictor()
    predictor.target = str(content["target"])
    predictor.classes = content["classes"]
    predictor.level = validate_real(content["level"], "level", 0, 1)
    predictor.encoder = content["encoder"]
    predictor.parser_states = dict(content["parser_states"])
    predictor._random_key = RandomKey(content["random_key"])
    predictor.predictive = restore_predictive(content["rule"], content["state"])
    covariate_count = sum(encoder.column_count for encoder in predictor.encoder.encoders)
    if covariate_count != predictor.predictive.model.column_count:
        raise InputTypeError("the encoder and the model differ in their number of covariates")
    return predictor


def load_regression(path: str | os.PathLike[str]) -> RegressionPredictor:
    """Open a model from `Regress.save` or `urnest regress --save`. No code from the file runs.

    Parameters
    ----------
    path : str or os.PathLike
        The saved model.

    Returns
    -------
    RegressionPredictor
        It has the `predict`, `predict_quantiles` and `posterior` of the saved result.

    Raises
    ------
    BadFile
        If the file is truncated, corrupt, from a newer release, or not a saved regression.

    Examples
    --------
    >>> import tempfile
    >>> import urnest as ur
    >>> result = ur.regress({"x": range(40), "y": [2 * k + k % 3 for k in range(40)]}, "y")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     result.save(f"{directory}/y.urn")
    ...     predictor = load_regression(f"{directory}/y.urn")
    >>> predictor.predict({"x": [20]}) == result.predict({"x": [20]})
    True
    """
    return read_archive(path, ARCHIVE_KIND, _restore_predictor)
