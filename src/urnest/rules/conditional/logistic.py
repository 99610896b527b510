"""Class probabilities from Gaussian processes with a logistic link."""

from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.rules.conditional.gaussian_process import SparseGaussianProcess
from urnest.rules.conditional.laplace import Likelihood, LikelihoodTerms
from urnest.rules.conditional.model import QUADRATURE_WEIGHTS, QUADRATURE_Z_SCORES

_SKEW_EXPONENT = 0.35
"""Controls how fast the ratio of a logit's posterior mean to its mode grows with its variance."""
_MIN_AMPLITUDE = 0.25
"""The smallest prior scale of the logits."""
_MIN_PROBABILITY = 1e-15
"""Keeps every log score finite."""


def _log_sigmoid(logits: Array) -> Array:
    return -np.logaddexp(0, -logits)


def _compute_skew_factors(variances: Array) -> Array:
    """Return the ratio of mean to mode. The posterior is skewed where classes are separable."""
    return (1 + np.pi / 8 * variances) ** _SKEW_EXPONENT


def _create_logistic_likelihood(is_positive: Array) -> Likelihood:
    def compute_terms(logits: Array, indices: Array) -> LikelihoodTerms:
        probabilities = np.exp(_log_sigmoid(logits))
        return LikelihoodTerms(
            _log_sigmoid(np.where(is_positive[indices], logits, -logits)),
            is_positive[indices] - probabilities,
            probabilities * (1 - probabilities),
        )

    return compute_terms


@register("LogisticModel")
@dataclass(frozen=True, eq=False)
class LogisticModel:
    """One process for each class against the rest. Two classes need only one."""

    class_count: int
    processes: list[SparseGaussianProcess]

    @classmethod
    def fit(
        cls, rows: Array, codes: Array, class_count: int, warm_start: LogisticModel | None
    ) -> LogisticModel:
        """Tune and fit, or refit with the hyperparameters of `warm_start`."""
        processes = [
            SparseGaussianProcess.fit(
                rows,
                _create_logistic_likelihood(codes == code),
                None if warm_start is None else warm_start.processes[index],
                min_amplitude=_MIN_AMPLITUDE,
            )
            for index, code in enumerate([1] if class_count == 2 else range(class_count))
        ]
        return cls(class_count, processes)

    def _predict_logits(self, rows: Array) -> tuple[Array, Array]:
        modes, variances = np.stack([process.predict(rows) for process in self.processes], axis=-1)
        return modes, variances

    def _normalize(self, probabilities: Array) -> Array:
        if self.class_count == 2:
            probabilities = np.concatenate([1 - probabilities, probabilities], axis=-1)
        probabilities = probabilities.clip(_MIN_PROBABILITY)
        return probabilities / probabilities.sum(axis=-1, keepdims=True)

    def predict_probabilities(self, rows: Array) -> Array:
        """Return the predictive probabilities, of shape (rows, classes)."""
        modes, variances = self._predict_logits(rows)
        means = modes * _compute_skew_factors(variances)
        logits = means[..., None] + np.sqrt(variances)[..., None] * QUADRATURE_Z_SCORES
        return self._normalize(np.exp(_log_sigmoid(logits)) @ QUADRATURE_WEIGHTS)

    def sample_probabilities(
        self, rows: Array, draw_count: int, generator: np.random.Generator
    ) -> Array:
        """Return posterior draws of the probabilities, of shape (draws, rows, classes)."""
        draws = [process.sample(rows, draw_count, generator) for process in self.processes]
        modes, variances = self._predict_logits(rows)
        logits = np.stack(draws, axis=-1) + modes * (_compute_skew_factors(variances) - 1)
        return self._normalize(np.exp(_log_sigmoid(logits)))
