"""T(y) = m(x) + s(x) ε, where m and log s are Gaussian processes and ε has a learned density."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from urnest.core.registry import register
from urnest.core.state import check_saved_curve
from urnest.distributions.curves import SplineDistribution
from urnest.numerics.jit import Array
from urnest.numerics.special import LOG_SQRT_TWO_PI
from urnest.rules.conditional.gaussian_process import SparseGaussianProcess
from urnest.rules.conditional.laplace import Likelihood, LikelihoodTerms, create_normal_likelihood
from urnest.rules.conditional.model import QUADRATURE_WEIGHTS, QUADRATURE_Z_SCORES
from urnest.rules.conditional.residual_correction import ResidualCorrection
from urnest.rules.density.spline_density import estimate_continuous_density

_MAX_ROBUST_RESIDUAL = 5.0
"""A robust fit clips each target to this many scales from the location."""
_OUTLIER_DISTANCE = 3.0
"""The distance of an outlier from the outer deciles, in interdecile ranges."""
_STUDENT_DOF = 10
"""The degrees of freedom of the variance's likelihood, which bound one outlier's influence."""
_MAX_LEVERAGE = 0.98
"""Bounds the leave-one-out residual of a row that determines its own fitted value."""
_COARSE_ITERATION_COUNT = 2
"""The first iterations only estimate the variances, so a coarse location suffices."""
_MAX_ITERATION_COUNT = 4
_MAX_FORWARD_Z_SCORE = 40.0
"""Keeps the Jacobian of a remote target finite."""
_MAX_INVERSE_Z_SCORE = 5.0
"""Beyond this normal score, the marginal distribution is only an extrapolation."""


def clip_outliers(values: Array) -> Array:
    """Clip the values that lie far outside the interdecile range."""
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    margin = _OUTLIER_DISTANCE * (high - low)
    return values.clip(low - margin, high + margin) if high > low else values


def _create_log_variance_likelihood(squares: Array, robustness_weights: Array) -> Likelihood:
    """Return the weighted Student's t likelihood of the log variance, from squared residuals."""
    exponent = (_STUDENT_DOF + 1) / 2
    fisher_information = _STUDENT_DOF / (2 * (_STUDENT_DOF + 3))

    def compute_terms(log_variances: Array, indices: Array) -> LikelihoodTerms:
        ratios = squares[indices] * np.exp(-log_variances.clip(-30, 30))
        weights = robustness_weights[indices]
        return LikelihoodTerms(
            weights * (-log_variances / 2 - exponent * np.log1p(ratios / _STUDENT_DOF)),
            weights * (exponent * ratios / (_STUDENT_DOF + ratios) - 0.5),
            weights * fisher_information,
        )

    return compute_terms


def _compute_robustness_weights(ratios: Array, clipped_residuals: Array, residuals: Array) -> Array:
    """Return each row's weight in the variance, which must not rise where outliers cluster.

    A clipped row has little weight, and all have less under tails heavier than the likelihood's.
    """
    row_count = len(ratios)
    likelihood = _create_log_variance_likelihood(ratios, np.ones(row_count))
    terms = likelihood(np.zeros(row_count), np.arange(row_count))
    retained = ((np.abs(clipped_residuals) + 1e-9) / (np.abs(residuals) + 1e-9)).clip(0, 1)
    return retained**2 * (terms.curvatures / (terms.gradients.var() + 1e-9)).clip(0, 1)


@register("TargetTransform")
@dataclass(frozen=True, eq=False)
class TargetTransform:
    """T: the normal scores under `marginal`, or without one, (y − center) / scale."""

    center: float
    scale: float
    marginal: SplineDistribution | None

    def __post_init__(self) -> None:
        if self.marginal is not None:
            check_saved_curve("marginal", self.marginal.curve)

    @classmethod
    def fit(
        cls, targets: Array, marginal: SplineDistribution | None, is_robust: bool
    ) -> TargetTransform:
        center = float(np.median(targets))
        deviations = (clip_outliers(targets) if is_robust else targets) - center
        magnitude = np.abs(deviations).max() or abs(center) or 1.0
        return cls(center, magnitude * (np.std(deviations / magnitude) or 1e-9), marginal)

    def apply(self, targets: Array) -> Array:
        if self.marginal is None:
            return (targets - self.center) / self.scale
        return self.marginal.to_z_scores(targets).clip(-_MAX_FORWARD_Z_SCORE, _MAX_FORWARD_Z_SCORE)

    def compute_log_jacobian(self, targets: Array, values: Array) -> Array:
        """Return log T′ at `targets`, whose transforms are `values`."""
        if self.marginal is None:
            return np.full(len(targets), -np.log(self.scale))
        return self.marginal.logpdf(targets) + values**2 / 2 + LOG_SQRT_TWO_PI

    def invert(self, values: Array) -> Array:
        if self.marginal is None:
            return self.center + self.scale * values
        z_scores = values.ravel().clip(-_MAX_INVERSE_Z_SCORE, _MAX_INVERSE_Z_SCORE)
        return self.marginal.from_z_scores(z_scores).reshape(values.shape)


@register("VarianceFunction")
@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """s²(x) = mean_square · exp(f(x)), where f is a Gaussian process."""

    mean_square: float
    process: SparseGaussianProcess

    def predict(self, rows: Array) -> Array:
        """Return the posterior mean of s² at each row."""
        log_ratios, variances = self.process.predict(rows)
        return self.mean_square * np.exp(log_ratios.clip(-12, 8) + variances.clip(0, 2) / 2) + 1e-10


class LocationAndScale(NamedTuple):
    """The parameters of T(y) at some rows."""

    location: Array
    scale: Array


@register("LocationScaleModel")
@dataclass(frozen=True, eq=False)
class LocationScaleModel:
    """A fitted model. It keeps its rows, to fit the correction of its mean on first use."""

    rows: Array
    targets: Array
    transform: TargetTransform
    is_robust: bool
    location: SparseGaussianProcess
    variance: VarianceFunction
    noise: SplineDistribution
    outlier_standard_error: float
    """The standard error, in scales, that the clipped residuals add to the mean."""
    leave_one_out_log_score: float

    def __post_init__(self) -> None:
        check_saved_curve("noise", self.noise.curve)

    @classmethod
    def fit(
        cls,
        rows: Array,
        targets: Array,
        marginal: SplineDistribution | None,
        is_robust: bool,
        warm_start: LocationScaleModel | None = None,
    ) -> LocationScaleModel:
        """Fit the location and the variance in turn, and then the density of the residuals."""
        transform = TargetTransform.fit(targets, marginal, is_robust)
        values = transform.apply(targets)

        def clip_values(locations: Array, scales: Array) -> Array:
            max_distance = _MAX_ROBUST_RESIDUAL * scales if is_robust else np.inf
            return values.clip(locations - max_distance, locations + max_distance)

        if warm_start is None:
            # Start with too much noise: from too little, the location would interpolate the data.
            variances = np.ones(len(rows))
            clipped = clip_outliers(values) if is_robust else values
        else:
            variances = warm_start.variance.predict(rows)
            clipped = clip_values(*warm_start.predict_parameters(rows))
        for iteration in range(_MAX_ITERATION_COUNT if warm_start is None else 1):
            previous_variance = variances.mean()
            location = SparseGaussianProcess.fit(
                rows,
                create_normal_likelihood(clipped, variances),
                None if warm_start is None else warm_start.location,
                is_coarse=iteration < _COARSE_ITERATION_COUNT,
            )
            means, posterior_variances = location.predict(rows)
            leverages = (posterior_variances / variances).clip(0, _MAX_LEVERAGE)
            leave_one_out_residuals = (clipped - means) / (1 - leverages) + (values - clipped)
            squares = (clipped - means) ** 2 / (1 - leverages) + 1e-12
            mean_square = squares.mean()
            if iteration == 0 and warm_start is None:
                variances = np.full(len(rows), mean_square)
            else:
                weights = _compute_robustness_weights(
                    squares / variances, clipped - means, values - means
                )
                likelihood = _create_log_variance_likelihood(squares / mean_square, weights)
                initial = None if warm_start is None else warm_start.variance.process
                process = SparseGaussianProcess.fit(rows, likelihood, initial, is_coarse=True)
                variance = VarianceFunction(mean_square, process)
                variances = variance.predict(rows)
            clipped = clip_values(means, np.sqrt(variances + posterior_variances))
            # Iterate once more only if the first fine location halved the residual variance.
            if iteration == _COARSE_ITERATION_COUNT and variances.mean() > previous_variance / 2:
                break
        variances = variances * _compute_leave_one_out_factors(process, likelihood, rows)
        scales = np.sqrt(variances + posterior_variances / (1 - leverages))
        standardized = leave_one_out_residuals / scales
        noise = estimate_continuous_density(standardized)
        log_jacobian = transform.compute_log_jacobian(targets, values)
        log_scores = noise.logpdf(standardized) - np.log(scales) + log_jacobian
        return cls(
            rows,
            targets,
            transform,
            is_robust,
            location,
            variance,
            noise,
            outlier_standard_error=float(np.linalg.norm((values - clipped) / scales)) / len(rows),
            leave_one_out_log_score=log_scores.sum(),
        )

    def refit(self, rows: Array, targets: Array) -> LocationScaleModel:
        """Fit other data with this model's hyperparameters."""
        return self.fit(rows, targets, self.transform.marginal, self.is_robust, self)

    def predict_parameters(self, rows: Array) -> LocationAndScale:
        """Return the predictive location and scale. The scale includes the location's error."""
        means, posterior_variances = self.location.predict(rows)
        return LocationAndScale(means, np.sqrt(self.variance.predict(rows) + posterior_variances))

    def cdf_sf(self, parameters: LocationAndScale, targets: Array) -> tuple[Array, Array]:
        values = self.transform.apply(targets)
        return self.noise.cdf_sf((values - parameters.location) / parameters.scale)

    def logpdf(self, parameters: LocationAndScale, targets: Array) -> Array:
        values = self.transform.apply(targets)
        log_densities = self.noise.logpdf((values - parameters.location) / parameters.scale)
        log_jacobian = self.transform.compute_log_jacobian(targets, values)
        return log_densities - np.log(parameters.scale) + log_jacobian

    def compute_quantiles(self, parameters: LocationAndScale, z_scores: Array) -> Array:
        """Return the quantiles at the levels with these normal scores, a row for each row."""
        location, scale = parameters
        noise = self.noise.from_z_scores(z_scores)
        return self.transform.invert(location[..., None] + scale[..., None] * noise)

    @cached_property
    def _quadrature_bounds(self) -> tuple[float, float]:
        """Far beyond the data, the marginal is an extrapolation that would dominate the mean."""
        half_range = self.targets.max() / 2 - self.targets.min() / 2
        return self.targets.min() - half_range, self.targets.max() + half_range

    def _compute_nodes(self, parameters: LocationAndScale) -> Array:
        quantiles = self.compute_quantiles(parameters, QUADRATURE_Z_SCORES)
        return quantiles.clip(*self._quadrature_bounds)

    @cached_property
    def _correction(self) -> ResidualCorrection:
        nodes = self._compute_nodes(self.predict_parameters(self.rows))
        return ResidualCorrection(self.rows, nodes, self.targets)

    def mean(self, rows: Array) -> Array:
        parameters = self.predict_parameters(rows)
        if self.transform.marginal is None:
            return self.transform.invert(parameters.location + parameters.scale * self.noise.mean())
        means = self._compute_nodes(parameters) @ QUADRATURE_WEIGHTS
        return means + self._correction.predict(rows, means)

    def sample_means(self, rows: Array, draw_count: int, generator: np.random.Generator) -> Array:
        locations = self.location.sample(rows, draw_count, generator)
        scale = np.sqrt(self.variance.predict(rows))
        if self.transform.marginal is None:
            errors = self.outlier_standard_error * generator.normal(size=(draw_count, 1))
            return self.transform.invert(locations + scale * (self.noise.mean() + errors))
        nodes = (self._compute_nodes(LocationAndScale(location, scale)) for location in locations)
        means = np.array([draw_nodes @ QUADRATURE_WEIGHTS for draw_nodes in nodes])
        return means + self._correction.sample(rows, means.mean(axis=0), draw_count, generator)


def _compute_leave_one_out_factors(
    process: SparseGaussianProcess, likelihood: Likelihood, rows: Array
) -> Array:
    """Return the change in each row's fitted variance without that row, by one Newton step."""
    log_ratios, posterior_variances = process.predict(rows)
    gradients = likelihood(log_ratios, np.arange(len(rows))).gradients
    leverages = 0.4 * posterior_variances  # 0.4 is about the Fisher information of one row
    return np.exp(-(gradients * posterior_variances / (1 - leverages).clip(0.2)).clip(-2, 2))
