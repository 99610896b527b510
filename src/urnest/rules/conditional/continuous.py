"""A continuous target, as a mixture of location-scale models on different transforms."""

from dataclasses import dataclass

import numpy as np

from urnest.core.registry import register
from urnest.numerics.arrays import sample_by_component
from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical
from urnest.numerics.special import compute_z_scores
from urnest.rules.conditional.location_scale import (
    LocationAndScale,
    LocationScaleModel,
    clip_outliers,
)
from urnest.rules.conditional.model import invert_mixture_cdf
from urnest.rules.density.spline_density import estimate_continuous_density

_MIN_DISTINCT_COUNT = 21
"""The number of distinct targets from which normal scores are tried."""
_MARGINAL_PENALTY = 3.0
"""In nats, about the number of parameters of a marginal that was fitted to the same targets."""
_TEMPERING_EXPONENT = 0.5
"""Flattens the weights, because leave-one-out scores are noisy."""
_MIN_RELATIVE_WEIGHT = 0.01
"""A component is dropped if its weight is less than this proportion of the largest."""


@register("ContinuousModel")
@dataclass(frozen=True, eq=False)
class ContinuousModel:
    """Models of the target and of its normal scores, weighted by their leave-one-out scores."""

    components: list[LocationScaleModel]
    weights: Array

    @classmethod
    def fit(
        cls, rows: Array, targets: Array, warm_start: ContinuousModel | None
    ) -> ContinuousModel:
        """Tune and fit, or refit with the hyperparameters and weights of `warm_start`."""
        if warm_start is not None:
            components = [component.refit(rows, targets) for component in warm_start.components]
            return cls(components, warm_start.weights)
        components = [LocationScaleModel.fit(rows, targets, None, is_robust=True)]
        if (clip_outliers(targets) != targets).any():  # the covariates may explain the outliers
            components.append(LocationScaleModel.fit(rows, targets, None, is_robust=False))
        log_scores = [component.leave_one_out_log_score for component in components]
        if len(np.unique(targets)) >= _MIN_DISTINCT_COUNT:
            marginal = estimate_continuous_density(targets)
            components.append(LocationScaleModel.fit(rows, targets, marginal, is_robust=True))
            log_scores.append(components[-1].leave_one_out_log_score - _MARGINAL_PENALTY)
        weights = np.exp(_TEMPERING_EXPONENT * (np.array(log_scores) - np.max(log_scores)))
        retained = np.flatnonzero(weights > _MIN_RELATIVE_WEIGHT)
        weights = weights[retained]
        return cls([components[index] for index in retained], weights / weights.sum())

    def predict_parameters(self, rows: Array) -> list[LocationAndScale]:
        """Return each component's parameters, which the methods below take in place of rows."""
        return [component.predict_parameters(rows) for component in self.components]

    def cdf_sf(self, parameters: list[LocationAndScale], targets: Array) -> tuple[Array, Array]:
        pairs = zip(self.components, parameters, strict=True)
        cdfs, sfs = np.stack([model.cdf_sf(values, targets) for model, values in pairs], axis=1)
        return self.weights @ cdfs, self.weights @ sfs

    def logpdf(self, parameters: list[LocationAndScale], targets: Array) -> Array:
        pairs = zip(self.components, parameters, strict=True)
        log_densities = np.array([model.logpdf(values, targets) for model, values in pairs])
        return np.logaddexp.reduce(log_densities + np.log(self.weights)[:, None])

    def compute_quantiles(self, parameters: list[LocationAndScale], levels: Array) -> Array:
        """Return shape (rows, levels). `levels` is one vector, or has a row for each row."""
        z_scores = compute_z_scores(levels)
        pairs = zip(self.components, parameters, strict=True)
        quantiles = np.array([model.compute_quantiles(values, z_scores) for model, values in pairs])
        level_count = levels.shape[-1]
        repeated = [
            LocationAndScale(location.repeat(level_count), scale.repeat(level_count))
            for location, scale in parameters
        ]
        return invert_mixture_cdf(
            lambda targets: self.cdf_sf(repeated, targets)[0], quantiles, levels
        )

    def mean(self, rows: Array) -> Array:
        return self.weights @ [component.mean(rows) for component in self.components]

    def sample_means(self, rows: Array, draw_count: int, generator: np.random.Generator) -> Array:
        return sample_by_component(
            sample_categorical(self.weights, draw_count, generator),
            lambda index, count: self.components[index].sample_means(rows, count, generator),
        )
