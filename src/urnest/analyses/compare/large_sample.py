"""Draws of a mean or ratio for large groups, from the aggregates of `linear_model`."""

import numpy as np
from scipy.special import ndtri

from urnest.analyses.compare.design import Design
from urnest.analyses.compare.events import MIN_EVENT_COUNT, create_jeffreys_prior
from urnest.analyses.compare.linear_model import LinearModel, Residuals
from urnest.analyses.compare.pooled_tails import compute_mean_weight, create_tail_priors
from urnest.analyses.compare.units import PseudoObservations
from urnest.data.observations import Observations
from urnest.distributions.measures.aggregates import match_moments
from urnest.distributions.measures.aggregates_jit import sample_exact_totals
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, Seed, hash_values

MIN_GROUP_SIZE = 100
"""A group with fewer effective units gets an exact weight for each."""
_MIN_UNITS_PER_STRATUM = 4
_MIN_TAIL_WEIGHT = 0.2
"""Pooled tails with a smaller weight change an interval by less than its Monte Carlo error."""
_SQUARE_RANGE = (1e-180, 1e180)
"""Beyond this, the cubes of the residuals are outside the range of float64."""


class LargeSampleEstimator:
    """The Bayesian bootstrap of `model`, whose cost does not depend on the number of rows."""

    def __init__(self, model: LinearModel, residuals: Residuals) -> None:
        self._model = model
        self._residuals = residuals
        group_count = len(model.estimates)
        if model.totals.is_linked:
            self._basis = np.eye(group_count)
            self._basis[:, 0] = 1
            basis = np.kron(np.eye(2), self._basis)
            squares = (basis @ residuals.aggregates[0].products @ basis.T).diagonal()
            self._squares, denominator_squares = squares.reshape(2, -1)
        else:
            squares = np.array([part.products.diagonal() for part in residuals.aggregates])
            self._squares, denominator_squares = squares.T
        with np.errstate(divide="ignore"):
            self.effective_sizes: Array = 1 / denominator_squares

    @property
    def is_applicable(self) -> bool:
        """Whether every group is large, and has neither rare events nor extreme magnitudes."""
        min_size = max(MIN_GROUP_SIZE, _MIN_UNITS_PER_STRATUM * self._model.schema.stratum_count)
        low, high = _SQUARE_RANGE
        return bool(
            (self.effective_sizes.round() >= min_size).all()
            and (self._residuals.side_counts >= MIN_EVENT_COUNT).all()
            and ((self._squares > low) & (self._squares < high)).all()
        )

    def create_random_key(self, rng: Seed | RandomKey) -> RandomKey:
        """Return a key from rounded aggregates, which do not depend on the partitions."""
        squares = [f"{square:.5e}" for square in self._squares]
        return RandomKey.from_seed(rng, hash_values(self._model.sizes.tolist(), squares))

    def sample_deviations(
        self, draw_count: int, random_key: RandomKey, *, is_calibrated: bool
    ) -> Array:
        """Return each draw minus the estimate, of shape (groups, draws)."""
        parts = [
            part.sample_totals(draw_count, random_key.derive(index))
            for index, part in enumerate(self._residuals.aggregates)
        ]
        if self._model.totals.is_linked:
            residuals, denominators = self._basis @ parts[0].reshape(2, -1, draw_count)
        else:
            residuals, denominators = np.stack(parts, axis=1)
        sizes = self.effective_sizes
        stratum_count = self._model.schema.stratum_count
        if not is_calibrated:
            return residuals / denominators * np.sqrt(sizes / (sizes + stratum_count - 1))[:, None]
        for index, prior in enumerate(self._create_priors()):
            if prior is not None:
                unit_count = self._residuals.aggregates[index].count
                offsets, counts = _compress_prior(prior, self._model.estimates[index])
                rows = np.array([offsets, np.ones(len(offsets))]) / unit_count
                key = random_key.derive("pseudo").derive(index)
                totals = sample_exact_totals(key.value, rows, counts, draw_count)
                residuals[index] += totals[0]
                denominators[index] += totals[1]
        if self._model.totals.is_linked:  # a common factor, so that paired noise still cancels
            sizes = sizes.min(keepdims=True)
        shapes = 1 - (stratum_count + 2) / sizes  # for the variance of Student's t
        deviations = residuals / denominators / np.sqrt(shapes)[:, None]
        return self._reflect_draws(deviations, random_key.derive("reflection"))

    def _reflect_draws(self, deviations: Array, random_key: RandomKey) -> Array:
        """Reflect up to half of the draws about the estimates, as far as the groups are balanced.

        The bootstrap extends a difference towards the group that happened to draw an outlier, which
        is the wrong direction. Reflection removes that skewness, and keeps the variance.
        """
        model = self._model
        if model.totals.is_binary:
            return deviations
        sizes = self.effective_sizes
        probability = (1 - compute_mean_weight(sizes.min(), sizes.max())) / 2
        is_reflected = random_key.sample_normals(deviations.shape[1]) < ndtri(probability)
        for row, estimate in zip(deviations, model.estimates + model.schema.origin, strict=True):
            outward = np.sign(estimate) * row
            if -outward.min() < abs(estimate):  # a statistic of one sign keeps it
                is_reflected &= outward < abs(estimate)
        return deviations * (1 - 2.0 * is_reflected)

    def _create_priors(self) -> list[PseudoObservations | None]:
        """Return each group's pseudo-observations, as the exact estimator would choose them."""
        model = self._model
        if model.totals.is_linked:
            return []
        if model.totals.is_binary:
            return [create_jeffreys_prior(0.0, 1.0)] * len(model.estimates)
        sizes = self.effective_sizes
        if compute_mean_weight(sizes.min(), sizes.max()) < _MIN_TAIL_WEIGHT:
            return []
        sketches = {}
        for index, aggregates in enumerate(self._residuals.aggregates):
            residuals, counts = aggregates.get_atoms()
            values = model.estimates[index] + aggregates.count * residuals
            sketches[index] = Observations(values, counts)
        return create_tail_priors(
            Design(sketches, model.schema.origin),
            use_residuals=False,
            allow_extrapolation=True,
            is_linear=True,
        )


def _compress_prior(prior: PseudoObservations, estimate: float) -> tuple[Array, Array]:
    """Return at most four offsets from `estimate` and counts, with each side's three moments."""
    offsets = prior.values - estimate
    powers = offsets ** np.arange(4)[:, None]
    sides = [match_moments(*powers @ (prior.counts * side)) for side in (offsets < 0, offsets >= 0)]
    values, counts = map(np.concatenate, zip(*sides, strict=True))
    return values, counts
