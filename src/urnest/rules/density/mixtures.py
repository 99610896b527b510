"""An average of normal mixtures of several sizes and transforms, weighted by their evidence."""

import math

import numpy as np

from urnest.numerics.jit import Array
from urnest.rules.density import mixtures_jit
from urnest.rules.density.standardized_sample import StandardizedSample
from urnest.rules.density.transforms import DataTransform, list_candidate_transforms
from urnest.rules.density.transforms_jit import (
    LINEAR,
    TAIL_INDEX,
    apply_transform,
    bound_tails,
    evaluate_mixtures,
)

# The number of cells to which the mixtures are fitted. It bounds the cost for any sample size.
_CELL_COUNT = 170
_MAX_COMPONENTS = 14
# Above this sample size the cells are too coarse to rank mixtures, so weights are scaled down to
# it. `correction` removes the remaining error.
_MAX_EFFECTIVE_SIZE = 30_000
# Variational iterations to rank the initial values, and to fit from the best.
_SCREENING_ITERATIONS = 8
_MAX_ITERATIONS = 100
# The negative log prior of a mixture with several components.
_MIXTURE_PENALTY = 1.5
# The exponent of the evidence in the model weights. Below 1, it averages over more models.
_TEMPERING = 0.9
# A model whose log evidence is this far below the best has no weight.
_MAX_EVIDENCE_DEFICIT = 8.0
# Bounds the renormalization of a mixture that has most of its mass outside the support.
_MIN_SUPPORT_MASS = 0.3
# The number of components that may be added without improvement. It is larger for small samples,
# in which several components may raise the evidence only together.
_MAX_STALLED_STEPS = 2
_MAX_STALLED_STEPS_SMALL_SAMPLE = 4
_SMALL_SAMPLE_SIZE = 2000
# The approximate mass, in observations, of a wide component that keeps the density positive.
_FLOOR_PSEUDO_COUNT = 0.05
# The mass, in observations, that the cap on the density always allows beyond each extreme.
_TAIL_PSEUDO_COUNT = 1.5
# If no observation is negative, the density below zero is multiplied by min(maximum, count / n).
_MAX_NEGATIVE_FACTOR = 0.2
_NEGATIVE_PSEUDO_COUNT = 2
# A substitute for an infinite bound, whose square is finite.
_FINITE_BOUND = 1e150


class _MixtureSequence:
    """Mixtures of 1, 2, … components, fitted to the transformed and standardized data."""

    def __init__(self, transform: DataTransform, sample: StandardizedSample, starts: Array) -> None:
        self.transform = transform
        nodes, weights = sample.quadrature
        # Mixtures are truncated to the support, unless it is periodic or the transform has edges.
        if sample.is_periodic or transform.edges != (-math.inf, math.inf):
            bounds = [-_FINITE_BOUND, _FINITE_BOUND]
        else:
            bounds = [max(sample.low, sample.zero, -_FINITE_BOUND), min(sample.high, _FINITE_BOUND)]
        values, log_jacobians = apply_transform(
            transform.family,
            float(transform.origin),
            float(transform.unit),
            np.concatenate([nodes, bounds]),
        )
        weight_factor = min(1.0, _MAX_EFFECTIVE_SIZE / sample.n)
        weights = weights * weight_factor
        self._n = weight_factor * sample.n
        cells, self.mean, self.std = mixtures_jit.standardize_cells(values[:-2], weights, starts)
        self._cells = cells if transform.unit > 0 else cells[:, ::-1].copy()
        log_jacobian = float(weights @ log_jacobians[:-2]) - self._n * math.log(self.std)
        self._log_evidence_offset = log_jacobian + transform.log_prior
        self._bounds = [(bound - self.mean) / self.std for bound in values[-2:].tolist()]
        self.mixtures: list[Array] = []
        self.log_evidences: list[float] = []
        self.support_masses: list[float] = []
        self._fit_and_append(mixtures_jit.create_standard_normal(self._n), _SCREENING_ITERATIONS)

    def _fit_and_append(self, mixture: Array, max_iterations: int) -> None:
        elbo = mixtures_jit.fit_mixture(self._cells, mixture, max_iterations)
        support_mass = max(mixtures_jit.compute_mass(mixture, *self._bounds), _MIN_SUPPORT_MASS)
        penalty = _MIXTURE_PENALTY if self.mixtures else 0.0
        log_truncation = self._n * math.log(support_mass)
        self.mixtures.append(mixture)
        self.support_masses.append(support_mass)
        self.log_evidences.append(elbo + self._log_evidence_offset - penalty - log_truncation)

    def add_component(self) -> None:
        """Append a mixture with one more component than the last."""
        proposals = mixtures_jit.propose_components(self._cells, self.mixtures[-1])
        mixture = max(
            proposals,
            key=lambda start: mixtures_jit.fit_mixture(self._cells, start, _SCREENING_ITERATIONS),
        )
        self._fit_and_append(mixture, _MAX_ITERATIONS)

    def is_finished(self, overall_best: float) -> bool:
        """Return whether more components are unlikely to approach the best log evidence."""
        size = len(self.log_evidences)
        if size >= min(_MAX_COMPONENTS, self._cells.shape[1]):
            return True
        best = max(self.log_evidences)
        stalled_steps = size - 1 - self.log_evidences.index(best)
        is_small = self._n < _SMALL_SAMPLE_SIZE
        max_stalled_steps = _MAX_STALLED_STEPS_SMALL_SAMPLE if is_small else _MAX_STALLED_STEPS
        if best > overall_best - _MAX_EVIDENCE_DEFICIT:
            return stalled_steps >= max_stalled_steps
        recent_improvement = best - self.log_evidences[max(size - 3, 0)]
        is_too_slow = size > 2 and recent_improvement < (overall_best - best) / 2
        return stalled_steps >= max_stalled_steps // 2 or is_too_slow


def _get_best_evidence(sequences: list[_MixtureSequence]) -> float:
    return max(max(sequence.log_evidences) for sequence in sequences)


def _fit_sequences(sample: StandardizedSample) -> list[_MixtureSequence]:
    """Fit one component under every transform, and more under the best of each group."""
    starts = sample.find_group_starts(_CELL_COUNT) * sample.nodes_per_cell
    groups = [
        [_MixtureSequence(transform, sample, starts) for transform in transforms]
        for transforms in list_candidate_transforms(sample)
    ]
    sequences = [sequence for group in groups for sequence in group]
    active = [max(group, key=lambda sequence: sequence.log_evidences[0]) for group in groups]
    if sample.is_periodic:  # the uniform transform represents only the flat density on a circle
        active = [sequence for sequence in active if sequence.transform.family == LINEAR]
    while active:
        best = _get_best_evidence(sequences)
        active = [sequence for sequence in active if not sequence.is_finished(best)]
        for sequence in active:
            sequence.add_component()
    return sequences


def _pack_transform(
    transform: DataTransform, sample: StandardizedSample, weight: float, component_count: int
) -> list[float]:
    """Return the row for `evaluate_mixtures` of a transform whose mixtures have this `weight`."""
    low, high = transform.edges
    clip_low = sample.minimum if low > -math.inf else low
    clip_high = sample.maximum if high < math.inf else high
    decay = (sample.n + 1) / weight  # leaves the mass of about one observation beyond an edge
    family, origin, unit = transform.family, transform.origin, transform.unit
    return [family, origin, unit, low, high, clip_low, clip_high, decay, component_count]


def _pack_average(
    sequences: list[_MixtureSequence], sample: StandardizedSample
) -> tuple[Array, Array]:
    """Return the weighted Student-t predictives of the mixtures, for `evaluate_mixtures`."""
    best = _get_best_evidence(sequences)
    all_weights = [
        {
            index: math.exp(_TEMPERING * (log_evidence - best))
            for index, log_evidence in enumerate(sequence.log_evidences)
            if log_evidence - best > -_MAX_EVIDENCE_DEFICIT
        }
        for sequence in sequences
    ]
    total_weight = sum(sum(weights.values()) for weights in all_weights)
    transforms = []
    mixtures = []
    rescalings = []
    for sequence, weights in zip(sequences, all_weights, strict=True):
        if not weights:
            continue
        component_count = 0
        for index, weight in weights.items():
            mixtures.append(sequence.mixtures[index])
            factor = weight / total_weight / sequence.support_masses[index]
            rescalings += [(factor, sequence.mean, sequence.std)] * (index + 1)
            component_count += index + 1
        weight = sum(weights.values()) / total_weight
        transforms.append(_pack_transform(sequence.transform, sample, weight, component_count))
    masses, means, precisions, mean_variances, shapes = np.concatenate(mixtures, axis=1)
    factors, shifts, stds = np.array(rescalings).T
    squared_widths = 2 * shapes * (1 / precisions + mean_variances) * stds**2
    components = np.array([masses * factors, shifts + stds * means, squared_widths, shapes])
    return np.array(transforms), components


class MixtureAverage:
    """The evidence-weighted average of the mixtures, with bounded tails."""

    def __init__(self, sample: StandardizedSample) -> None:
        self._sample = sample
        self._transforms, self._components = _pack_average(_fit_sequences(sample), sample)
        self._extremes = np.array([sample.minimum, sample.maximum])
        self._radii = np.maximum(np.abs(self._extremes - sample.median), 1.0)
        min_caps = _TAIL_PSEUDO_COUNT * TAIL_INDEX / (sample.n * self._radii)
        self._caps = np.maximum(self._evaluate(self._extremes), min_caps)
        self._floor = _FLOOR_PSEUDO_COUNT / (sample.n * self._radii.sum())

    def _evaluate(self, points: Array) -> Array:
        is_periodic = self._sample.is_periodic
        return evaluate_mixtures(points, self._transforms, self._components, is_periodic)

    def pdf(self, points: Array) -> Array:
        """Return the density at points in the support. It integrates to approximately one."""
        sample = self._sample
        if sample.is_periodic:
            period = sample.high - sample.low
            unwrapped = self._evaluate(np.concatenate([points - period, points, points + period]))
            return unwrapped.reshape(3, -1).sum(axis=0) + _FLOOR_PSEUDO_COUNT / (sample.n * period)
        densities = self._evaluate(points)
        bound_tails(
            points, densities, sample.median, self._extremes, self._radii, self._caps, self._floor
        )
        negative_factor = min(_MAX_NEGATIVE_FACTOR, _NEGATIVE_PSEUDO_COUNT / sample.n)
        densities[points < sample.zero] *= negative_factor
        return densities
