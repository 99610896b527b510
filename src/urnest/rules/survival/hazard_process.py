"""A smooth hazard: Gaussian processes for its log, around the Weibull and the log-normal.

Positions are standardised log times, and the hazard is constant in each bin of them. The processes
differ in roughness, and are averaged by their evidence under Laplace's approximation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from urnest.numerics.jit import Array
from urnest.numerics.random import sample_categorical

# The constants below were set on the development populations of bench/durations.py.
# The log hazard is a constant + a · position + b · the log hazard of the standard normal.
_COEFFICIENT_MEANS = np.array([0.0, 0.5, 0.3])
_COEFFICIENT_SDS = np.array([3.0, 0.3, 0.3])
# Each row is the standard deviation and length scale of a Matérn 3/2 term, and its prior weight.
_ROUGHNESS = np.array([[0.01, 1.0, 1.0], [0.3, 1.0, 2.0], [0.8, 1.0, 1.0], [1.5, 0.4, 0.3]])
_PRIOR_EVENT_COUNT = 0.5
"""Jeffreys' half event, without which all-censored data would have no hazard."""
_MAX_ITERATIONS = 60
_MAX_STEP = 1.5
_TOLERANCE = 0.02


class BinnedDurations(NamedTuple):
    edges: Array
    event_counts: Array
    exposures: Array
    overlaps: Array
    """The length of each censoring interval within each bin, of shape (intervals, bins)."""
    interval_counts: Array


@dataclass(frozen=True, eq=False)
class HazardPosterior:
    """A normal posterior of the log hazards of the bins for each process, and its weight."""

    edges: Array
    modes: Array
    covariances: Array
    weights: Array

    def _accumulate(self, log_hazards: Array) -> Array:
        return (np.exp(log_hazards) * np.diff(self.edges)).cumsum(axis=1)

    def compute_cumulative_hazards(self) -> Array:
        """Return the cumulative hazard at the upper edge of each bin."""
        hazards = self._accumulate(self.modes)
        minimum = hazards.min(axis=0)
        return minimum - np.log1p(self.weights @ np.expm1(minimum - hazards) * (1 - 1e-12))

    def sample_log_ratios(self, draw_count: int, generator: np.random.Generator) -> Array:
        """Draw the log of each cumulative hazard over its estimate, by the delta method.

        Each process passes its weight to the next rougher one, which allows for smoothing bias.
        """
        indices = sample_categorical(self.weights, draw_count, generator) + 1
        indices = np.minimum(indices, len(self.weights) - 1)
        log_ratios = generator.standard_normal((draw_count, self.modes.shape[1]))
        for index, covariance in enumerate(self.covariances):
            jacobian = np.tri(len(covariance)) * np.exp(self.modes[index]) * np.diff(self.edges)
            jacobian /= jacobian.sum(axis=1, keepdims=True)
            eigenvalues, eigenvectors = np.linalg.eigh(covariance)
            root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)) @ eigenvectors.T
            log_ratios[indices == index] = log_ratios[indices == index] @ (jacobian @ root).T
        return log_ratios


def _evaluate_likelihood(data: BinnedDurations, log_hazards: Array) -> tuple[Array, Array, Array]:
    """Return the log likelihood of each row, its gradient, and a positive information matrix."""
    hazards = np.exp(log_hazards)
    expected = data.exposures * hazards
    log_likelihoods = log_hazards @ data.event_counts - expected.sum(axis=1)
    gradients = data.event_counts - expected
    if not len(data.overlaps):
        return log_likelihoods, gradients, expected[:, :, None] * np.eye(hazards.shape[1])
    terms = data.overlaps * hazards[:, None]
    totals = terms.sum(axis=2).clip(1e-100, 300)
    log_likelihoods += np.log(-np.expm1(-totals)) @ data.interval_counts
    odds = 1 / np.expm1(totals)
    imputed = np.einsum("ki,kij->kj", data.interval_counts * odds, terms)
    weighted = terms * (data.interval_counts * odds * (1 + odds))[:, :, None]
    information = np.maximum(expected - imputed, 0)[:, :, None] * np.eye(hazards.shape[1])
    return log_likelihoods, gradients + imputed, information + weighted.mT @ terms


def fit_hazard_process(data: BinnedDurations) -> HazardPosterior:
    centers = (data.edges[1:] + data.edges[:-1]) / 2
    basis = np.array([np.ones(len(centers)), centers, -(centers**2) / 2 - log_ndtr(-centers)])
    distances = np.abs(centers[:, None] - centers) / _ROUGHNESS[:, 1, None, None]
    kernels = _ROUGHNESS[:, 0, None, None] ** 2 * (1 + distances) * np.exp(-distances)
    kernels += basis.T * _COEFFICIENT_SDS**2 @ basis
    mean = (_COEFFICIENT_MEANS @ basis).clip(-30)
    expected = (data.exposures + data.interval_counts @ data.overlaps / 2) * np.exp(mean)
    event_total = data.event_counts.sum() + data.interval_counts.sum()
    prior_count = _PRIOR_EVENT_COUNT / (1 + event_total)
    mean += np.log((event_total + prior_count) / expected.sum())
    data = data._replace(event_counts=data.event_counts + prior_count * expected / expected.sum())

    modes = np.tile(mean, (len(kernels), 1))
    coefficients = np.zeros(modes.shape)
    for iteration in range(_MAX_ITERATIONS):
        log_likelihoods, gradients, information = _evaluate_likelihood(data, modes)
        systems = np.eye(len(centers)) + information @ kernels
        changes = np.linalg.solve(systems, (gradients - coefficients)[..., None])[..., 0]
        steps = np.matvec(kernels, changes)
        if np.abs(steps).max() < _TOLERANCE / np.sqrt(1 + event_total / 100):
            break
        # The information of intervals is approximate, so later steps are damped.
        rates = 1 / np.maximum(
            np.abs(steps).max(axis=1, keepdims=True) / _MAX_STEP, 1 + iteration / 30
        )
        coefficients += rates * changes
        modes += rates * steps
    log_evidences = log_likelihoods - np.vecdot(modes - mean, coefficients) / 2
    log_evidences -= np.linalg.slogdet(systems)[1] / 2
    weights = _ROUGHNESS[:, 2] * np.exp(log_evidences - log_evidences.max())
    covariances = np.linalg.solve(systems.mT, kernels)
    return HazardPosterior(data.edges, modes, covariances, weights / weights.sum())
