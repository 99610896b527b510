"""The default model: Poisson mixtures that are fitted to the counts of the rare species alone."""

import numpy as np

from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.species.richness.averaging import FamilyDraws, fit_family
from urnest.rules.species.richness.community import AbundanceCommunity
from urnest.rules.species.richness.families import POISSON_FAMILIES
from urnest.rules.species.richness.frequencies import Frequencies
from urnest.rules.species.richness.poisson_jit import compute_poisson_quantiles

_MAX_COUNTS = (20, 14, 10, 7, 5, 4)
"""The windows of counts to try, from the widest."""
_MAX_DEVIANCE_Z = 1.3
"""A window fits if its deviance is fewer standard deviations than this above its expectation."""
_GRID_AXIS_LENGTH = 44
_BERNOULLI_STEP_COUNT = 64
"""The further individuals that are simulated one at a time."""
_MAX_EFFECTIVE_SPECIES = 20_000
"""No family is exactly true, so more rare species than this do not narrow its parameters."""


class PoissonMixtureCommunity(AbundanceCommunity):
    """Families averaged by evidence, on the widest window of counts that one of them fits."""

    def __init__(self, frequencies: Frequencies, draw_count: int, random_key: RandomKey) -> None:
        super().__init__(frequencies, draw_count, random_key)
        for max_count in _MAX_COUNTS:
            rare_frequencies = frequencies.count_rare_species(max_count)
            rare_total = rare_frequencies.sum()
            tempered = rare_frequencies * min(1, _MAX_EFFECTIVE_SPECIES / (rare_total + 1))
            fits = [fit_family(family, tempered, _GRID_AXIS_LENGTH) for family in POISSON_FAMILIES]
            nonzero = tempered[tempered > 0]
            saturated = nonzero @ np.log(nonzero / max(nonzero.sum(), 1))
            deviance = 2 * (saturated - max(fit.max_log_likelihood for fit in fits))
            degrees_of_freedom = max_count - 3
            if deviance < degrees_of_freedom + _MAX_DEVIANCE_Z * np.sqrt(2 * degrees_of_freedom):
                break
        self.description = f"Poisson mixtures fitted to the counts up to {max_count}"
        self._max_count = max_count

        generator = random_key.create_generator()
        self._draws = FamilyDraws(POISSON_FAMILIES, fits, draw_count, generator)
        self._log_frequencies = self._draws.evaluate(
            lambda family, parameters: family.compute_log_frequencies(parameters, max_count + 2)
        )

        log_totals = np.logaddexp.reduce(self._log_frequencies[:, :max_count], axis=1)
        expected_totals = generator.gamma(nonzero.sum() + 0.5, size=draw_count)
        expected_totals *= max(1, rare_total / _MAX_EFFECTIVE_SPECIES)
        fitted_singletons = expected_totals * np.exp(self._log_frequencies[:, 0] - log_totals)
        # A family fitted to common species can rule out rare ones, which no sample can. Jeffreys'
        # posterior for a Poisson count of 0 is therefore a lower bound on the expected singletons.
        min_singletons = generator.gamma(0.5, size=draw_count)
        self._is_at_minimum = fitted_singletons < min_singletons
        self._singletons = np.maximum(fitted_singletons, min_singletons)

    def _sample_expected_unseen_mass(self) -> Array:
        """Return the singletons' expected proportion of the sample, which is at most 1."""
        n = self.frequencies.sample_size
        (singleton_count,) = self.frequencies.count_rare_species(1)
        if singleton_count <= n / 2:
            return (self._singletons / n).clip(0, 1)
        generator = self.random_key.derive("repeats").create_generator()
        repeats = generator.gamma(n - singleton_count + 0.5, size=self.draw_count)
        return self._singletons / (self._singletons + repeats)

    def sample_unseen_mass(self) -> Array:
        mean = self._sample_expected_unseen_mass()
        # The randomness of which species were missed adds a variance of 2 f_2 / n².
        rate = 2 * np.exp(self._log_frequencies[:, 1] - self._log_frequencies[:, 0])
        rate = np.where(self._is_at_minimum, np.minimum(rate, 1), rate)
        shapes = np.column_stack([mean, 1 - mean]) * (self.frequencies.sample_size / rate)[:, None]
        return self.random_key.sample_dirichlet(shapes, self.draw_count)[:, 0]

    def compute_unseen_decay(self, sizes: Array) -> Array:
        return self._draws.compute_unseen_decay(sizes / self.frequencies.sample_size)

    def sample_new_species(self, sizes: Array) -> Array:
        """Take Bernoulli steps first, and then a Poisson quantile at one level for each draw."""
        n = self.frequencies.sample_size
        steps = np.arange(_BERNOULLI_STEP_COUNT + 1)
        ratios = np.append(steps, sizes) / n
        relative_means = self._draws.evaluate(
            lambda family, parameters: family.compute_new_species(parameters, ratios)
        )
        means = relative_means * n * self._sample_expected_unseen_mass()[:, None]
        step_means, size_means = np.hsplit(means, [len(steps)])
        uniforms = self.random_key.derive("new").create_generator().random(step_means.shape)
        is_new = uniforms[:, 1:] < np.diff(step_means)
        step_totals = np.pad(is_new.cumsum(axis=1), ((0, 0), (1, 0)))
        later_means = (size_means - step_means[:, -1:]).clip(0)
        later_totals = compute_poisson_quantiles(uniforms[:, 0], later_means)
        step_counts = np.minimum(sizes, _BERNOULLI_STEP_COUNT)
        later_totals = np.minimum(later_totals, sizes - step_counts)
        return step_totals[:, step_counts.astype(np.int64)] + later_totals

    def compute_unseen_concentration(self) -> Array:
        # The drawn mass, not its expectation, so that the number of unseen species varies with it.
        total_rate = self.frequencies.sample_size * self.sample_unseen_mass()
        _, singleton_scales = self.compute_rate_posteriors(np.ones(1))
        return total_rate / singleton_scales[:, 0]

    def compute_rate_posteriors(self, counts: Array) -> tuple[Array, Array]:
        # A species with count k has mean rate (k + 1) f_{k+1} / f_k.
        means = np.arange(2, self._max_count + 3) * np.exp(np.diff(self._log_frequencies, axis=1))
        rare_scales = np.maximum(np.diff(means, axis=1), 1e-4)
        is_rare = counts <= self._max_count
        columns = np.minimum(counts, self._max_count).astype(np.int64) - 1
        scales = np.where(is_rare, rare_scales[:, columns], 1.0)
        return np.where(is_rare, means[:, columns], counts - 0.5) / scales, scales
