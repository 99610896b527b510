"""Whether held-out outcomes occur as often as their predicted probabilities state."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from urnest.analyses.regress.evaluation import Fold
from urnest.numerics.jit import Array

_COVERAGE_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_MEDIAN_BIN_COUNT = 5
_PROBABILITY_BIN_COUNT = 10


class Frequency(NamedTuple):
    """The predicted and the observed frequency of an event, with an interval for the latter."""

    expected: float
    observed: float
    low: float
    high: float
    row_count: int
    bin_range: tuple[float, float] | None
    """The range of the binned predictions, or None for all rows."""


def get_fold_weights(fold: Fold) -> Array:
    return np.ones(len(fold.targets)) if fold.weights is None else fold.weights


def _summarize_frequency(
    expected: float, outcomes: Array, weights: Array, level: float, binned: Array | None = None
) -> Frequency:
    """Return the weighted mean of `outcomes`, with Wilson's interval at Kish's effective size."""
    observed = float(np.average(outcomes, weights=weights))
    effective_size = 1 / ((weights / weights.sum()) ** 2).sum()
    ratio = NormalDist().inv_cdf((1 + level) / 2) ** 2 / effective_size
    center = (observed + ratio / 2) / (1 + ratio)
    radius = np.sqrt(ratio * observed * max(1 - observed, 0) + ratio**2 / 4) / (1 + ratio)
    low = float(np.clip(center - radius, 0, observed))
    high = float(np.clip(center + radius, observed, 1))
    bin_range = None if binned is None else (float(binned.min()), float(binned.max()))
    return Frequency(expected, observed, low, high, len(outcomes), bin_range)


def compute_coverage(cdf: Array, masses: Array, level: float) -> Array:
    """Return the probability that each randomised PIT value is in the central interval."""
    low, high = (1 - level) / 2, (1 + level) / 2
    is_atom = cdf - masses < cdf
    overlaps = np.minimum(cdf, high) - np.maximum(cdf - masses, low)
    fractions = (overlaps / np.where(is_atom, masses, 1)).clip(0, 1)
    return np.where(is_atom, fractions, (low <= cdf) & (cdf <= high))


def calibrate_regression(folds: Sequence[Fold], level: float) -> dict[str, list[Frequency]]:
    """Return the coverage at several levels, and at `level` by fifth of the predicted median."""
    parts = []
    for fold in folds:
        evaluation = fold.model.evaluate(fold.covariates, fold.targets)
        medians = fold.model.compute_quantiles(fold.covariates, np.array([0.5]))[:, 0]
        parts.append((evaluation.cdf, evaluation.mass, medians, get_fold_weights(fold)))
    cdf, masses, medians, weights = map(np.concatenate, zip(*parts, strict=True))
    by_level = [
        _summarize_frequency(nominal, compute_coverage(cdf, masses, nominal), weights, level)
        for nominal in sorted({*_COVERAGE_LEVELS, level})
    ]
    coverage = compute_coverage(cdf, masses, level)
    # Tied medians share a bin, so a count target can have fewer than five.
    probabilities = np.arange(1, _MEDIAN_BIN_COUNT) / _MEDIAN_BIN_COUNT
    bins = np.searchsorted(np.quantile(medians, probabilities), medians)
    by_median = [
        _summarize_frequency(level, coverage[mask], weights[mask], level, medians[mask])
        for mask in (bins == index for index in np.unique(bins))
    ]
    return {"by_level": by_level, "by_median": by_median}


def calibrate_classification(folds: Sequence[Fold], level: float) -> dict[str, list[Frequency]]:
    """Return the reliability of the second of two classes, or else of the most probable one."""
    codes = np.concatenate([fold.targets for fold in folds])
    weights = np.concatenate([get_fold_weights(fold) for fold in folds])
    probabilities = np.concatenate([fold.model.mean(fold.covariates) for fold in folds])
    is_binary = probabilities.shape[1] == 2
    predicted_codes = np.ones(len(codes), np.int64) if is_binary else probabilities.argmax(axis=1)
    predicted = probabilities[np.arange(len(codes)), predicted_codes]
    outcomes = codes == predicted_codes
    bins = np.minimum(np.floor(predicted * _PROBABILITY_BIN_COUNT), _PROBABILITY_BIN_COUNT - 1)
    frequencies = []
    for index in np.unique(bins):
        mask = bins == index
        expected = float(np.average(predicted[mask], weights=weights[mask]))
        frequencies.append(
            _summarize_frequency(expected, outcomes[mask], weights[mask], level, predicted[mask])
        )
    return {"reliability": frequencies}
