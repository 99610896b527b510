"""The models of `SmoothRegression` and `SmoothClassification`, which refit at each update."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from urnest.core.refit import get_next_refit_count
from urnest.core.registry import register
from urnest.distributions.quantiles import compute_mixture_quantiles
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.special import compute_z_scores
from urnest.rules.conditional.continuous import ContinuousModel
from urnest.rules.conditional.features import FeatureMap
from urnest.rules.conditional.logistic import LogisticModel
from urnest.rules.conditional.model import ConditionalModel, Evaluation, RegressionModel
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.ties import compute_rounding_cells, find_atoms

_RETUNE_GROWTH_FACTOR = 1.3
_CUSUM_THRESHOLD = 8.0
"""The cumulative excess loss, in nats, at which the hyperparameters are tuned again."""
_CUSUM_ALLOWANCE = 0.25
"""Subtracted from each excess loss, so that the sum drifts down while the model is right."""
_MIN_TAIL_PROBABILITY = 1e-5
"""Bounds the excess loss of one outlier."""
_MIN_ATOM_PROPORTION = 0.25
"""A tie other than zero or an extreme is an atom only if it holds more of the rows than this."""


@register("TrainingSet")
@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All rows so far, and the schedule on which the hyperparameters are tuned."""

    covariates: Array
    targets: Array
    feature_map: FeatureMap
    tuned_count: int
    """The number of rows at the last tuning."""
    cusum: float

    @classmethod
    def create(cls, covariates: Array, targets: Array) -> TrainingSet:
        return cls(covariates.copy(), targets.copy(), FeatureMap.fit(covariates), len(targets), 0.0)

    @property
    def is_tuning_due(self) -> bool:
        """Whether a fit to these rows must tune its hyperparameters."""
        return self.tuned_count == len(self.targets)

    def extend(self, covariates: Array, targets: Array, excess_losses: Array) -> TrainingSet:
        """Append rows. Growth, a CUSUM alarm or a newly varying column makes tuning due."""
        totals = self.cusum + excess_losses.cumsum()
        cusums = totals - np.minimum.accumulate(totals).clip(None, 0)
        is_constant = np.ptp(self.covariates / 2, axis=0) == 0
        all_covariates = np.vstack([self.covariates, covariates])
        all_targets = np.append(self.targets, targets)
        if (
            len(all_targets) >= get_next_refit_count(self.tuned_count, _RETUNE_GROWTH_FACTOR)
            or cusums.max() > _CUSUM_THRESHOLD
            or (covariates != self.covariates[0])[:, is_constant].any()
        ):
            return self.create(all_covariates, all_targets)
        return replace(self, covariates=all_covariates, targets=all_targets, cusum=cusums[-1])


def _compute_class_excess_losses(probabilities: Array, codes: Array) -> Array:
    """Return each row's log loss, less its expectation and the allowance."""
    log_probabilities = np.log(probabilities)
    entropies = -np.vecdot(probabilities, log_probabilities)
    return -log_probabilities[np.arange(len(codes)), codes] - entropies - _CUSUM_ALLOWANCE


def _dequantize(targets: Array) -> Array:
    """Jitter rounded values within their cells, so that the noise density has no peak at each."""
    sketch = QuantileSketch.from_values(targets)
    lows, highs = compute_rounding_cells(sketch)
    cells = np.searchsorted(sketch.values, targets).clip(0, len(lows) - 1)
    # A derived key, because a plain seed may be the one that generated the user's covariates.
    fractions = RandomKey(0).derive("dither").create_generator().random(len(targets))
    jittered = lows[cells] + fractions * (highs - lows)[cells]
    return np.where(sketch.values[cells] == targets, jittered, targets)


def select_atoms(sketch: QuantileSketch) -> Array:
    """Return the ties at zero, at an extreme or with many rows. Others may be due to rounding."""
    values = sketch.values
    is_plausible = np.isin(values, [0, values[0], values[-1]])
    is_plausible |= sketch.weights > _MIN_ATOM_PROPORTION * sketch.total
    is_atom = find_atoms(sketch) & (len(values) > 1)
    return values[is_atom if is_atom.all() else is_atom & is_plausible]


def _get_component_indices(atoms: Array, targets: Array) -> Array:
    """Return the index of each target's atom, or len(atoms) for the continuous part."""
    return np.where(np.isin(targets, atoms), np.searchsorted(atoms, targets), len(atoms))


@register("SmoothRegressionModel")
@dataclass(frozen=True, eq=False)
class SmoothRegressionModel(RegressionModel):
    """A continuous part and, where values such as zero recur, a classifier for those atoms."""

    training_set: TrainingSet
    atoms: Array
    classifier: LogisticModel | None
    continuous: ContinuousModel

    is_batch_invariant = False

    @classmethod
    def fit(cls, training_set: TrainingSet, warm_start: Self | None = None) -> Self:
        targets = training_set.targets
        rows = training_set.feature_map.transform(training_set.covariates)
        sketch = QuantileSketch.from_values(targets)
        atoms = select_atoms(sketch)
        if training_set.is_tuning_due or (
            warm_start is not None and not np.array_equal(atoms, warm_start.atoms)
        ):
            warm_start = None
        codes = _get_component_indices(atoms, targets)
        classifier = None
        if len(atoms):
            initial = None if warm_start is None else warm_start.classifier
            classifier = LogisticModel.fit(rows, codes, len(atoms) + 1, initial)
        # If nearly all values are atoms, the continuous part only gives other values a density.
        is_continuous = (codes == len(atoms)) | (len(sketch.values) - len(atoms) < 2)
        continuous = ContinuousModel.fit(
            rows[is_continuous],
            _dequantize(targets[is_continuous]),
            None if warm_start is None else warm_start.continuous,
        )
        return cls(training_set, atoms, classifier, continuous)

    @property
    def column_count(self) -> int:
        return self.training_set.covariates.shape[1]

    def _predict_weights(self, rows: Array) -> Array:
        """Return the probability of each atom and, last, of the continuous part."""
        if self.classifier is None:
            return np.ones((len(rows), 1))
        return self.classifier.predict_probabilities(rows)

    def update(self, covariates: Array, targets: Array) -> tuple[Self, Array]:
        rows = self.training_set.feature_map.transform(covariates)
        weights = self._predict_weights(rows)
        parameters = self.continuous.predict_parameters(rows)
        codes = _get_component_indices(self.atoms, targets)
        is_continuous = codes == len(self.atoms)
        log_scores = np.log(weights[np.arange(len(rows)), codes])
        log_scores += np.where(is_continuous, self.continuous.logpdf(parameters, targets), 0)
        cdf = self.continuous.cdf_sf(parameters, targets)[0]
        z_scores = compute_z_scores(cdf.clip(_MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY))
        excess_losses = _compute_class_excess_losses(weights, codes)
        excess_losses += is_continuous * ((z_scores**2 - 1) / 2 - _CUSUM_ALLOWANCE)
        training_set = self.training_set.extend(covariates, targets, excess_losses)
        return self.fit(training_set, self), log_scores

    def evaluate(self, covariates: Array, targets: Array) -> Evaluation:
        rows = self.training_set.feature_map.transform(covariates)
        weights = self._predict_weights(rows)
        masses = weights[:, :-1]
        continuous_weights = weights[:, -1]
        parameters = self.continuous.predict_parameters(rows)
        cdf, sf = self.continuous.cdf_sf(parameters, targets)
        return Evaluation(
            cdf=np.vecdot(masses, targets[:, None] >= self.atoms) + continuous_weights * cdf,
            sf=np.vecdot(masses, targets[:, None] < self.atoms) + continuous_weights * sf,
            log_density=np.log(continuous_weights) + self.continuous.logpdf(parameters, targets),
            mass=np.vecdot(masses, targets[:, None] == self.atoms),
        )

    def compute_quantiles(self, covariates: Array, levels: Array) -> Array:
        rows = self.training_set.feature_map.transform(covariates)
        parameters = self.continuous.predict_parameters(rows)
        if not len(self.atoms):
            return self.continuous.compute_quantiles(parameters, levels)
        weights = self._predict_weights(rows)
        cumulative_masses = np.pad(weights[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))
        atom_counts = np.zeros((len(rows), levels.shape[-1]), np.int64)
        for index, atom in enumerate(self.atoms):
            cdf = self.continuous.cdf_sf(parameters, np.full(len(rows), atom))[0]
            atom_counts += (cumulative_masses[:, index + 1] + weights[:, -1] * cdf)[
                :, None
            ] < levels
        return compute_mixture_quantiles(
            levels,
            atoms=self.atoms[None],
            atom_cdf=cumulative_masses,
            ranks=atom_counts,
            continuous_weight=weights[:, -1:],
            invert_continuous=lambda cdf, _sf: self.continuous.compute_quantiles(parameters, cdf),
        )

    def _mix_means(self, weights: Array, continuous_means: Array) -> Array:
        return weights[..., :-1] @ self.atoms + weights[..., -1] * continuous_means

    def mean(self, covariates: Array) -> Array:
        rows = self.training_set.feature_map.transform(covariates)
        return self._mix_means(self._predict_weights(rows), self.continuous.mean(rows))

    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        rows = self.training_set.feature_map.transform(covariates)
        generator = random_key.create_generator()
        means = self.continuous.sample_means(rows, draw_count, generator)
        if self.classifier is None:
            return means
        weights = self.classifier.sample_probabilities(rows, draw_count, generator)
        return self._mix_means(weights, means)


@register("SmoothClassificationModel")
@dataclass(frozen=True, eq=False)
class SmoothClassificationModel(ConditionalModel):
    """A logistic model with its training set."""

    training_set: TrainingSet
    classifier: LogisticModel

    is_batch_invariant = False

    @classmethod
    def fit(
        cls, training_set: TrainingSet, class_count: int, warm_start: LogisticModel | None = None
    ) -> Self:
        rows = training_set.feature_map.transform(training_set.covariates)
        initial = None if training_set.is_tuning_due else warm_start
        return cls(
            training_set, LogisticModel.fit(rows, training_set.targets, class_count, initial)
        )

    @property
    def column_count(self) -> int:
        return self.training_set.covariates.shape[1]

    def update(self, covariates: Array, targets: Array) -> tuple[Self, Array]:
        probabilities = self.mean(covariates)
        excess_losses = _compute_class_excess_losses(probabilities, targets)
        training_set = self.training_set.extend(covariates, targets, excess_losses)
        model = self.fit(training_set, self.classifier.class_count, self.classifier)
        return model, np.log(probabilities[np.arange(len(targets)), targets])

    def mean(self, covariates: Array) -> Array:
        rows = self.training_set.feature_map.transform(covariates)
        return self.classifier.predict_probabilities(rows)

    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        rows = self.training_set.feature_map.transform(covariates)
        return self.classifier.sample_probabilities(rows, draw_count, random_key.create_generator())
