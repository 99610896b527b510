"""`Forecast`: the predictive distributions of a stream at several future times."""

from typing import Any

import numpy as np

from urnest.data.space import NUMBERS
from urnest.data.validation import validate_probabilities
from urnest.errors import InputError
from urnest.numerics.jit import Array


class Forecast:
    """The distribution of the observation at each future time, from `Predictive.forecast`.

    Parameters
    ----------
    samples : numpy.ndarray
        Simulated observations of shape (times, paths).

    Attributes
    ----------
    samples : numpy.ndarray
        Each column is one path, from which to compute totals or maxima over time.

    Examples
    --------
    >>> import urnest as ur
    >>> predictive = ur.fit([10, 20, 60] * 200, half_life="auto", seasonal_periods=3)
    >>> predictive.forecast(4).icdf(0.5).round(2).tolist()
    [10.0, 20.0, 60.0, 10.0]
    """

    def __init__(self, samples: Array) -> None:
        self.samples = samples

    def __repr__(self) -> str:
        time_count, path_count = self.samples.shape
        return f"<Forecast: {time_count:,} times, {path_count:,} paths>"

    def icdf(self, levels: Any) -> Array:
        """Return the quantiles at each time.

        Parameters
        ----------
        levels : array_like
            Probabilities. Those beyond 1 / paths give the most extreme path.

        Returns
        -------
        numpy.ndarray
            Of shape (times,) followed by the shape of `levels`.
        """
        probabilities = np.ravel(validate_probabilities(levels))
        quantiles = np.quantile(self.samples, probabilities, axis=1, method="inverted_cdf")
        return quantiles.T.reshape(len(self.samples), *np.shape(levels))

    def cdf(self, points: Any) -> Array:
        """Return the probability of a value at most each point, at each time.

        Parameters
        ----------
        points : array_like
            One number or a sequence of them.

        Returns
        -------
        numpy.ndarray
            Of shape (times,) followed by the shape of `points`.
        """
        values = NUMBERS.parse_rows(points)[0]
        if np.isnan(values).any():
            raise InputError("points has a missing value (NaN or None)")
        counts = np.array([np.searchsorted(np.sort(row), values, "right") for row in self.samples])
        return counts.reshape(len(counts), *np.shape(points)) / self.samples.shape[1]

    def mean(self) -> Array:
        """Return the mean at each time.

        Returns
        -------
        numpy.ndarray
            Of shape (times,).
        """
        return self.samples.mean(axis=1)
