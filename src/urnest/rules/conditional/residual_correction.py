"""A correction of a regression's mean, fitted to its residuals.

A model on normal scores fits the bulk of the data, but the mean may depend on a tail that does not
move with the bulk.
"""

import numpy as np

from urnest.numerics.jit import Array
from urnest.rules.conditional.features import Standardizer
from urnest.rules.conditional.gaussian_process import SparseGaussianProcess
from urnest.rules.conditional.laplace import create_normal_likelihood
from urnest.rules.conditional.model import QUADRATURE_WEIGHTS

_MIN_AMPLITUDE = 0.1
"""Keeps the correction's uncertainty in the band even where the residuals show no pattern."""
_CONSTANT_VARIANCE_RATIOS = np.geomspace(1e-4, 10, 6)
"""Candidates for a constant variance term, as multiples of the mean squared residual."""


class ResidualCorrection:
    """A Gaussian process of the residuals, over the covariates and the fitted mean.

    `quantiles` has each row's fitted quantiles at the quadrature nodes.
    """

    def __init__(self, rows: Array, quantiles: Array, targets: Array) -> None:
        means = quantiles @ QUADRATURE_WEIGHTS
        magnitude = np.abs(targets - means).max()
        residuals = (targets - means) / magnitude
        # The variance is the model's, plus the constant that maximises the residuals' likelihood.
        model_variances = ((quantiles - means[:, None]) / magnitude) ** 2 @ QUADRATURE_WEIGHTS
        unscaled = model_variances + np.mean(residuals**2) * _CONSTANT_VARIANCE_RATIOS[:, None]
        candidates = unscaled * np.mean(residuals**2 / unscaled, axis=1, keepdims=True)
        variances = candidates[np.log(candidates).sum(axis=1).argmin()]
        scale = np.mean(1 / variances) ** -0.5
        self._scale = magnitude * scale
        self._standardizer = Standardizer.fit(means[:, None])
        self._process = SparseGaussianProcess.fit(
            self._append_means(rows, means),
            create_normal_likelihood(residuals / scale, variances / scale**2),
            min_amplitude=_MIN_AMPLITUDE,
            is_coarse=True,
        )

    def _append_means(self, rows: Array, means: Array) -> Array:
        return np.hstack([rows, self._standardizer.transform(means[:, None])])

    def predict(self, rows: Array, means: Array) -> Array:
        """Return the term to add to the uncorrected `means`."""
        return self._scale * self._process.predict(self._append_means(rows, means))[0]

    def sample(
        self, rows: Array, means: Array, draw_count: int, generator: np.random.Generator
    ) -> Array:
        """Return posterior draws of `predict`."""
        columns = self._append_means(rows, means)
        return self._scale * self._process.sample(columns, draw_count, generator)
