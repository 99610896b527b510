"""Expected species and coverage by sample size, with the uncertainty of the sample itself."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws
from urnest.rules.species.richness.community import Community
from urnest.rules.species.richness.frequencies import Frequencies

_RAREFIED_POINT_COUNT = 150
_FURTHER_RATIOS = np.append(np.geomspace(0.1, 1, 6)[:-1], np.geomspace(1, 1000, 13))
"""The further samples, relative to the observed one, between which coverage is interpolated."""


class Band(NamedTuple):
    """An estimate and an interval at each of several points."""

    estimate: Array
    low: Array
    high: Array


def _rarefy(frequencies: Frequencies, sizes: Array) -> tuple[Array, Array]:
    """Return the expected species and its standard error, for sizes up to the sample's."""
    misses = frequencies.compute_miss_probabilities(sizes)
    increments = frequencies.compute_miss_probabilities(sizes, -1) - misses
    means = frequencies.richness - misses @ frequencies.species_counts
    return means, np.sqrt(frequencies.estimate_sampling_variances(increments))


def _rarefy_unseen_mass(frequencies: Frequencies, sizes: Array) -> tuple[Array, Array]:
    """Return 1 − coverage and its standard error, for sizes below the sample's."""
    previous, current = (
        frequencies.compute_miss_probabilities(sizes, offset)
        - frequencies.compute_miss_probabilities(sizes + 1, offset)
        for offset in (-1, 0)
    )
    scale = frequencies.sample_size / frequencies.total_count
    masses = scale * current @ frequencies.species_counts
    increments = scale * (current - previous) - masses[:, None] / frequencies.total_count
    return masses, np.sqrt(frequencies.estimate_sampling_variances(increments))


class SamplingCurves:
    """What another sample of the same community would show, at any size."""

    def __init__(self, community: Community, level: float) -> None:
        self._community = community
        self._frequencies = community.frequencies
        self._level = level
        self._z_score = NormalDist().inv_cdf((1 + level) / 2)

    def compute_richness(self, sizes: Array) -> Band:
        """Return the species at each size: exact rarefaction, and then the model's prediction."""
        n = self._frequencies.sample_size
        means, standard_errors = _rarefy(self._frequencies, np.minimum(sizes, n))
        new = Draws(self._community.sample_new_species((sizes - n).clip(0)))
        new_means = new.mean()
        low, high = new.interval(self._level)
        means += new_means
        half_widths = self._z_score * standard_errors
        lows = means - np.hypot(half_widths, (new_means - low).clip(0))
        highs = means + np.hypot(half_widths, (high - new_means).clip(0))
        return Band(means, lows.clip(0), highs)

    def predict_coverage(self, further_size: float) -> tuple[float, float, float]:
        """Return the mean and the interval of the coverage after a further sample."""
        community = self._community
        decay = community.compute_unseen_decay(np.full(community.draw_count, further_size))
        coverage = Draws(1 - community.sample_unseen_mass() * decay)
        return coverage.mean(), *coverage.interval(self._level)

    def tabulate_coverage(self) -> tuple[Array, Band]:
        """Return ascending sizes from 0, and the coverage at each."""
        n = self._frequencies.sample_size
        rarefied = np.unique(np.geomspace(1, n, _RAREFIED_POINT_COUNT).round())[:-1]
        masses, standard_errors = _rarefy_unseen_mass(self._frequencies, rarefied)
        half_widths = self._z_score * standard_errors
        further = np.unique(np.append(0, np.ceil(n * _FURTHER_RATIOS)))
        columns = np.hstack(
            [
                np.zeros((3, 1)),
                [1 - masses, 1 - masses - half_widths, 1 - masses + half_widths],
                np.transpose([self.predict_coverage(size) for size in further]),
            ]
        )
        # Coverage rises with the size, but the model may start just below the last rarefaction.
        columns = np.maximum.accumulate(columns.clip(0, 1), axis=1)
        return np.concatenate([[0], rarefied, n + further]), Band(*columns)

    def standardize_coverage(self, coverage: float) -> tuple[Array, Array]:
        """Return the size that has `coverage`, and its species, each as (estimate, low, high).

        A value is infinite where the coverage needs over 1,000 times the sample.
        """
        grid, coverages = self.tabulate_coverage()
        curves = coverages.estimate, coverages.high, coverages.low
        sizes = np.array([np.interp(coverage, curve, grid, right=np.inf) for curve in curves])
        sizes[1:] = sizes.min(), sizes.max()
        is_finite = np.isfinite(sizes)
        whole_sizes, fractions = np.divmod(np.where(is_finite, sizes, 0), 1)
        lower, upper = (np.diag(self.compute_richness(whole_sizes + step)) for step in (0, 1))
        return sizes, np.where(is_finite, lower + fractions * (upper - lower), np.inf)
