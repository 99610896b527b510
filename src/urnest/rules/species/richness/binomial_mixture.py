"""The model for sampling units: binomial mixtures that are fitted to the infrequent species."""

import numpy as np
lazy from scipy.special import digamma

from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.species.richness.averaging import FamilyDraws, fit_family
from urnest.rules.species.richness.community import Community
from urnest.rules.species.richness.families import (
    LogNormal,
    Quadrature,
    QuadratureFamily,
    TiltedPowerLaw,
    Zipf,
)
from urnest.rules.species.richness.incidences import Incidences
from urnest.rules.species.richness.poisson_jit import compute_poisson_quantiles

_LOG_RATES = np.concatenate([np.arange(-14, -4, 0.5), np.arange(-4, 4.2, 0.15)])
_GRID_AXIS_LENGTH = 18
_MAX_COUNT = 14
"""Only the species in at most this many units are fitted."""
_MAX_UNIT_FRACTION = 0.7
"""Nor are those in more than this fraction of the units, unless that leaves under 3 counts."""
_MAX_EFFECTIVE_SPECIES = 1000
"""No family is exactly true, so more rare species than this do not narrow its parameters."""
_SHAPE_ERROR = 0.05
"""The sd of the log of new species that the families' shape adds, per log of the size ratio."""
_ENTROPY_SIZE_RATIOS = np.geomspace(0.1, 1e4, 30)
"""The further samples over which the unseen species' entropy is integrated."""
_MAX_UNSEEN_RATE = 3.0
"""A species with a larger expected count is rarely missed."""
_MAX_ENTROPY = np.log(1e12)
_MAX_NORMAL_SCORE = 3.5
"""Within this bound, a draw's new species increase with the number of further units."""


def _estimate_shape_dispersion(table: Array) -> float:
    """Return Pearson's dispersion of units × counts, which is 1 if species occur independently."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
    degrees_of_freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return max(float(((table - expected) ** 2 / expected).sum()) / degrees_of_freedom, 1.0)


def _sample_excess_dispersion(
    unique_counts: Array, draw_count: int, generator: np.random.Generator
) -> Array:
    """Draw variance / mean − 1 of the number of species that are unique to a unit."""
    squares = (unique_counts - unique_counts.mean()) ** 2
    if not squares.any():
        return np.zeros(draw_count)
    dispersion = squares.sum() / (len(squares) - 1) / unique_counts.mean()
    # Satterthwaite's degrees of freedom are few where one unit dominates the variance.
    degrees_of_freedom = 2 + 2 * squares.sum() ** 2 / (squares**2).sum()
    factors = degrees_of_freedom / generator.chisquare(degrees_of_freedom, draw_count)
    return (dispersion * factors - 1).clip(0)


def _compute_lognormal_factors(relative_variances: Array, normal_scores: Array) -> Array:
    """Return factors with mean 1 and these variances."""
    log_variances = np.log1p(relative_variances)
    return np.exp(np.sqrt(log_variances) * normal_scores - log_variances / 2)


class BinomialMixtureCommunity(Community):
    """Families averaged by evidence, with the extra variance of species that occur together.

    If units are independent, each species' count is binomial whatever the other species do.
    Co-occurrence therefore changes no mean, and enters only as dispersion.
    """

    frequencies: Incidences

    def __init__(self, incidences: Incidences, draw_count: int, random_key: RandomKey) -> None:
        super().__init__(incidences, draw_count, random_key)
        unit_count = incidences.unit_count
        max_count = min(_MAX_COUNT, unit_count, max(int(_MAX_UNIT_FRACTION * unit_count), 3))
        self.description = f"binomial mixtures fitted to the species in up to {max_count} units"
        self._max_count = max_count
        quadrature = Quadrature(_LOG_RATES, unit_count)
        families = [family(quadrature) for family in (TiltedPowerLaw, LogNormal, Zipf)]

        rare_frequencies = incidences.count_rare_species(max_count)
        rare_total = rare_frequencies.sum()
        table = incidences.count_rare_by_unit(max_count)
        design_effect = max(_estimate_shape_dispersion(table), rare_total / _MAX_EFFECTIVE_SPECIES)
        tempered = rare_frequencies / design_effect
        fits = [fit_family(family, tempered, _GRID_AXIS_LENGTH) for family in families]
        generator = random_key.create_generator()
        self._draws = FamilyDraws(families, fits, draw_count, generator)

        singleton_fractions = self._draws.evaluate(self._compute_singleton_fractions)
        singletons = generator.gamma(rare_total + 0.5, size=draw_count) * singleton_fractions
        # As for abundances, Jeffreys' posterior for a count of 0 is a lower bound.
        singletons = np.maximum(singletons, generator.gamma(0.5, size=draw_count))
        self._excess_dispersion = _sample_excess_dispersion(table[:, 0], draw_count, generator)
        scores = generator.normal(size=(3, draw_count)).clip(-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE)
        sample_scores, self._future_scores, self._shape_scores = scores
        relative_variances = self._excess_dispersion / max(rare_frequencies[0], 1)
        self._singletons = singletons * _compute_lognormal_factors(
            relative_variances, sample_scores
        )
        self._poisson_levels = generator.random(draw_count)

    def _compute_singleton_fractions(self, family: QuadratureFamily, parameters: Array) -> Array:
        return 1 / np.exp(family.compute_log_frequencies(parameters, self._max_count)).sum(axis=1)

    def _compute_expected_new_species(self, sizes: Array) -> Array:
        ratios = sizes / self.frequencies.unit_count
        relative_means = self._draws.evaluate(
            lambda family, parameters: family.compute_new_species(parameters, ratios)
        )
        # The error grows with the species found, not with the units, so that it has a limit.
        shape_errors = _SHAPE_ERROR * np.log1p(relative_means) * self._shape_scores[:, None]
        return self._singletons[:, None] * relative_means * np.exp(shape_errors)

    def sample_unseen_mass(self) -> Array:
        """Return the expected proportion of the next unit's species that are new."""
        incidences = self.frequencies
        singleton_count, doubleton_count = incidences.count_rare_species(2)
        ratios = np.array([1 / incidences.unit_count])
        new_per_singleton = incidences.unit_count * self._draws.evaluate(
            lambda family, parameters: family.compute_new_species(parameters, ratios)[:, 0]
        )
        generator = self.random_key.derive("repeats").create_generator()
        repeats = generator.gamma(0.5, size=self.draw_count)
        repeats += incidences.total_count - singleton_count
        # The randomness of which species were missed adds a variance of about 2 Q_2.
        scale = (2 * doubleton_count + 1) / (singleton_count + 1)
        scale = min(scale, _MAX_UNSEEN_RATE)
        unseen_totals = scale * generator.gamma(self._singletons / scale)
        return unseen_totals * new_per_singleton / (unseen_totals + repeats)

    def compute_unseen_decay(self, sizes: Array) -> Array:
        return self._draws.compute_unseen_decay(sizes / self.frequencies.unit_count)

    def sample_new_species(self, sizes: Array) -> Array:
        """Take the quantile of an overdispersed Poisson count, at one level for each draw."""
        means = self._compute_expected_new_species(sizes)
        relative_variances = self._excess_dispersion[:, None] / np.maximum(means, 1e-12)
        means *= _compute_lognormal_factors(relative_variances, self._future_scores[:, None])
        return compute_poisson_quantiles(self._poisson_levels, means)

    def sample_diversity(self) -> tuple[Array, Array]:
        """Draw around nearly unbiased estimates, with the variance of deleting whole units."""
        incidences = self.frequencies
        counts = incidences.counts
        total = incidences.total_count
        unit_count = incidences.unit_count
        totals = counts * incidences.species_counts
        generator = self.random_key.derive("diversity").create_generator()

        # −Σ p log p is the sum over r of the new species in unit r + 1, divided by r. The terms
        # within the sample have an unbiased estimate, and the model predicts the others.
        surprisals = digamma(unit_count) - digamma(counts)
        sizes = np.unique(np.append(0, np.ceil(unit_count * _ENTROPY_SIZE_RATIOS)))
        increments = np.diff(self._compute_expected_new_species(sizes))
        positions = np.sqrt((unit_count + sizes[:-1]) * (unit_count + sizes[1:] - 1))
        unseen_terms = increments @ (unit_count / positions)
        seen_term = totals @ surprisals
        entropies = (seen_term + unseen_terms) / total + np.log(total / unit_count)

        # Σp² is estimated from the pairs of incidences in different units.
        matching_pairs = totals @ (counts - 1)
        unit_sizes = np.bincount(incidences.unit_indices)
        all_pairs = max(total**2 - float(unit_sizes @ unit_sizes), 1.0)
        # Without a match, use Jeffreys' posterior for a count of 0.
        matches = matching_pairs or 2 * generator.gamma(0.5, size=self.draw_count)

        entropy_gradient = (surprisals - seen_term / total) / total
        square_gradient = 2 * (counts - 1) / max(matching_pairs, 1) - 2 / total
        gradients = np.array([entropy_gradient, -square_gradient])
        standard_errors = np.sqrt(incidences.estimate_sampling_variances(gradients))
        scores = generator.standard_t(max(unit_count - 1, 3), self.draw_count)
        entropy_errors, square_errors = np.outer(standard_errors, scores)
        squares = np.minimum(matches / all_pairs * np.exp(-square_errors), 1)
        return (entropies + entropy_errors).clip(0, _MAX_ENTROPY), 1 - squares
