"""A smooth function of the covariates, averaged by evidence over length scale and amplitude."""

from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.arrays import sample_by_component
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.rules.conditional.laplace import Design, LaplaceFit, Likelihood, MaternBasis, map_chunks
lazy from urnest.numerics.blas import limit_blas_threads

# The search constants below trade time against the held-out scores of bench/tables.py.
_AMPLITUDES = (0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_LENGTH_SCALES = (4.0, 2.0, 1.0, 0.5, 0.25, 0.12)
_FINE_LENGTH_SCALES = (0.25, 0.12, 0.06, 0.03)
"""Tried with all the inducing points, which can resolve many oscillations in one or two columns."""
_MIN_FINE_ROW_COUNT = 101
"""The number of distinct rows from which the fine length scales are tried."""
_MAX_INDUCING_COUNT = 300
_MAX_COARSE_INDUCING_COUNT = 75
_INDUCING_COUNT_PER_COLUMN = 60
_MAX_TUNING_ROW_COUNT = 2500
"""A larger table is tuned on a subsample, and keeps only its best fit."""
_MAX_FIT_COUNT = 6
_MIN_RELATIVE_WEIGHT = 0.02
"""A fit is dropped if its evidence is less than this proportion of the best."""
_AMPLITUDE_STOP_LOSS = 0.5
"""The loss of log evidence at which no larger amplitude is tried."""
_LENGTH_SCALE_STOP_LOSS = 5.0
"""The loss of log evidence at which no shorter length scale is tried."""
_RELEVANCE_PENALTY = 0.5
"""The log evidence that each fitted relevance costs."""
_RELEVANCE_ROW_COUNT = 150
_RELEVANCE_STEP = 0.3
"""The half width of the finite differences that measure a column's relevance."""
_MIN_RELEVANCE = 0.05
"""Added to each column's relevance, as a proportion of the maximum."""


@register("SparseGaussianProcess")
@dataclass(frozen=True, eq=False)
class SparseGaussianProcess:
    """A weighted average of fits with different hyperparameters. Rows are standardised."""

    fits: list[LaplaceFit]
    weights: Array

    @classmethod
    def fit(
        cls,
        rows: Array,
        likelihood: Likelihood,
        warm_start: SparseGaussianProcess | None = None,
        *,
        min_amplitude: float = 0.0,
        is_coarse: bool = False,
    ) -> SparseGaussianProcess:
        """Tune and fit, or refit with the hyperparameters of `warm_start`.

        A coarse process has fewer inducing points, and one length scale for all columns.
        """
        with limit_blas_threads():
            if warm_start is None:
                warm_start = _HyperparameterSearch(rows, likelihood, min_amplitude, is_coarse).run()
                if len(rows) <= _MAX_TUNING_ROW_COUNT:
                    return warm_start
            indices = np.arange(len(rows))
            fits = [
                Design(fit.basis, rows, indices).fit(likelihood, fit.amplitude, fit.coefficients)
                for fit in warm_start.fits
            ]
        return cls(fits, warm_start.weights)

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """Return the function's posterior mean and variance at each row."""
        chunks = map_chunks(lambda chunk: self._predict_chunk(rows[chunk]), len(rows))
        means, variances = np.hstack(chunks)
        return means, variances

    def _predict_chunk(self, rows: Array) -> tuple[Array, Array]:
        matrices = {basis: basis.evaluate(rows) for basis in {fit.basis for fit in self.fits}}
        means, variances = np.stack([fit.predict(matrices[fit.basis]) for fit in self.fits], axis=1)
        mean = self.weights @ means
        return mean, self.weights @ (variances + (means - mean) ** 2)

    def sample(self, rows: Array, draw_count: int, generator: np.random.Generator) -> Array:
        """Return posterior draws of the function, of shape (draws, rows)."""
        fit_indices = sample_categorical(self.weights, draw_count, generator)
        return sample_by_component(
            fit_indices, lambda index, count: self.fits[index].sample(rows, count, generator)
        )


class _HyperparameterSearch:
    """A grid search that stops early along each axis once the evidence falls."""

    def __init__(
        self, rows: Array, likelihood: Likelihood, min_amplitude: float, is_coarse: bool
    ) -> None:
        self._rows = rows
        self._likelihood = likelihood
        self._is_coarse = is_coarse
        self._amplitudes = [amplitude for amplitude in _AMPLITUDES if amplitude >= min_amplitude]
        shuffled_indices = np.random.default_rng(0).permutation(len(rows))
        self._indices = np.sort(shuffled_indices[:_MAX_TUNING_ROW_COUNT])
        distinct = np.unique(rows[self._indices], axis=0)
        order = np.random.default_rng(0).permutation(len(distinct))
        self._inducing_points = distinct[order[:_MAX_INDUCING_COUNT]]
        inducing_count = min(
            _MAX_COARSE_INDUCING_COUNT if is_coarse else _MAX_INDUCING_COUNT,
            _INDUCING_COUNT_PER_COLUMN * rows.shape[1] + 1,
        )
        self._inducing_counts = dict.fromkeys(_LENGTH_SCALES, inducing_count)
        if rows.shape[1] <= 2 and len(distinct) >= _MIN_FINE_ROW_COUNT and not is_coarse:
            self._inducing_counts |= dict.fromkeys(_FINE_LENGTH_SCALES, _MAX_INDUCING_COUNT)

    def run(self) -> SparseGaussianProcess:
        row_count, column_count = self._rows.shape
        fits = self._search_length_scales(np.ones(column_count))
        log_evidences = [fit.log_evidence for fit in fits]
        if column_count > 1 and not self._is_coarse:
            relevances = self._estimate_relevances(fits[int(np.argmax(log_evidences))])
            for fit in self._search_length_scales(relevances):
                fits.append(fit)
                log_evidences.append(fit.log_evidence - _RELEVANCE_PENALTY * column_count)
        fit_count = _MAX_FIT_COUNT if row_count <= _MAX_TUNING_ROW_COUNT else 1
        order = np.argsort(log_evidences)[::-1][:fit_count]
        weights = np.exp(np.array(log_evidences)[order] - max(log_evidences))
        is_retained = weights > _MIN_RELATIVE_WEIGHT
        weights = weights[is_retained]
        retained_fits = [fits[index] for index in order[is_retained]]
        return SparseGaussianProcess(retained_fits, weights / weights.sum())

    def _search_length_scales(self, relevances: Array) -> list[LaplaceFit]:
        direction = relevances / np.sqrt(relevances @ relevances + 1e-300)
        fits: list[LaplaceFit] = []
        best_log_evidence = -np.inf
        for length_scale, count in self._inducing_counts.items():
            basis = MaternBasis.create(self._inducing_points[:count], direction / length_scale)
            new_fits = self._search_amplitudes(Design(basis, self._rows, self._indices))
            fits += new_fits
            log_evidence = max(fit.log_evidence for fit in new_fits)
            if log_evidence < best_log_evidence - _LENGTH_SCALE_STOP_LOSS:
                break
            best_log_evidence = max(best_log_evidence, log_evidence)
        return fits

    def _search_amplitudes(self, design: Design) -> list[LaplaceFit]:
        fits = [design.fit(self._likelihood, self._amplitudes[0], None)]
        for amplitude in self._amplitudes[1:]:
            previous = fits[-1]
            fits.append(design.fit(self._likelihood, amplitude, previous.coefficients))
            if fits[-1].log_evidence < previous.log_evidence - _AMPLITUDE_STOP_LOSS:
                break
        return fits

    def _estimate_relevances(self, fit: LaplaceFit) -> Array:
        """Return the root mean square change of the fitted function along each column."""
        rows = self._rows[self._indices[:_RELEVANCE_ROW_COUNT]]
        changes = [
            (fit.basis.evaluate(rows + step) - fit.basis.evaluate(rows - step)) @ fit.coefficients
            for step in _RELEVANCE_STEP * np.eye(rows.shape[1])
        ]
        relevances = np.sqrt(np.mean(np.square(changes), axis=1))
        return relevances + _MIN_RELEVANCE * relevances.max() + 1e-12
