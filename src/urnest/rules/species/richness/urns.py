"""Unseen species under a Dirichlet or Pitman–Yor urn."""

import numpy as np
lazy from scipy import stats
lazy from scipy.special import digamma

from urnest.core.rule import Rule
from urnest.distributions.unseen import Unseen
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.numerics.special import log_rising_factorials
from urnest.rules.species.grid import build_parameter_grid
from urnest.rules.species.pitman_yor import PitmanYor
from urnest.rules.species.richness.community import AbundanceCommunity
from urnest.rules.species.richness.frequencies import Frequencies
from urnest.rules.urns.dirichlet import Dirichlet

_MIN_RELATIVE_SIZE = 1e-4
"""For a smaller ratio of the further sample to the urn, a difference of logs loses precision."""
_BLOCKS_PER_SAMPLE = 100
"""A simulated block has this fraction of the individuals so far."""


class UrnCommunity(AbundanceCommunity):
    """The posterior of an urn, whose parameters are drawn from their grid."""

    def __init__(
        self, frequencies: Frequencies, draw_count: int, random_key: RandomKey, rule: Rule
    ) -> None:
        super().__init__(frequencies, draw_count, random_key)
        if isinstance(rule, PitmanYor) and rule.base == Unseen():
            self.description = "Pitman–Yor urn"
            grid = build_parameter_grid(rule.concentration, rule.discount)
        elif isinstance(rule, Dirichlet) and rule.base == Unseen():
            self.description = "Dirichlet urn"
            grid = build_parameter_grid(rule.concentration, 0.0)
        else:
            raise InputTypeError(
                "the rule for species must be PitmanYor(...) or Dirichlet(Unseen(), ...)"
            )
        log_weights = grid.log_prior + grid.compute_log_likelihoods(
            n=0,
            species_count=0,
            counts=np.zeros_like(frequencies.counts),
            increments=frequencies.counts,
            multiplicities=frequencies.species_counts,
        )
        if log_weights.max() < -1e200:
            raise InputError("the data have more species than this rule allows")
        weights = np.exp(log_weights - log_weights.max())
        indices = sample_categorical(weights, draw_count, random_key.create_generator())
        thetas = grid.thetas[indices]
        self._discounts = grid.discounts[indices]
        self._total_weights = thetas + frequencies.sample_size
        self._unseen_weights = np.maximum(thetas + frequencies.richness * self._discounts, 0)
        if np.ptp(grid.discounts) or np.ptp(grid.thetas):
            # A learned finite urn can have no species left, which no sample can establish. Those
            # draws use a Dirichlet urn whose unseen mass is Jeffreys' Beta(1/2, n).
            is_exhausted = self._unseen_weights < 1e-9
            self._discounts[is_exhausted] = 0.0
            self._unseen_weights[is_exhausted] = 0.5
            self._total_weights[is_exhausted] = frequencies.sample_size + 0.5

    def sample_unseen_mass(self) -> Array:
        shapes = np.column_stack([self._unseen_weights, self._total_weights - self._unseen_weights])
        return self.random_key.sample_dirichlet(shapes, self.draw_count)[:, 0]

    def _compute_log_growth(self, offset: float, size: Array | float) -> Array:
        """Return the log expected factor on the unseen weight, `size` steps after `offset`."""
        start = self._total_weights + offset + np.minimum(self._discounts, 0)
        magnitudes = np.abs(self._discounts)
        return np.sign(self._discounts) * (
            log_rising_factorials(start + size, magnitudes)
            - log_rising_factorials(np.maximum(start, 1e-300), magnitudes)
        )

    def compute_unseen_decay(self, sizes: Array) -> Array:
        growth = np.exp(self._compute_log_growth(0, sizes))
        return growth * self._total_weights / (self._total_weights + sizes)

    def _compute_expected_new(self, unseen_weights: Array, offset: float, size: float) -> Array:
        """Return the expected new species among `size` individuals that follow `offset` others."""
        totals = self._total_weights + offset
        if size > _MIN_RELATIVE_SIZE * totals.min():
            undiscounted = digamma(totals + size) - digamma(totals)
        else:
            undiscounted = size / (totals + (size - 1) / 2)
        is_dirichlet = self._discounts == 0
        growth = np.expm1(self._compute_log_growth(offset, size))
        discounted = growth / np.where(is_dirichlet, 1, self._discounts)
        is_small = size < _MIN_RELATIVE_SIZE * totals
        return unseen_weights * np.where(is_dirichlet | is_small, undiscounted, discounted)

    def sample_new_species(self, sizes: Array) -> Array:
        """Simulate in blocks, each with a binomial number of new species of the exact mean."""
        generator = self.random_key.derive("new").create_generator()
        levels = generator.random(self.draw_count)
        results = np.zeros((self.draw_count, len(sizes)))
        new_totals = np.zeros(self.draw_count)
        offset = 0.0
        while offset < sizes.max():
            block_size = max(1.0, (self.frequencies.sample_size + offset) // _BLOCKS_PER_SAMPLE)
            unseen_weights = np.maximum(self._unseen_weights + new_totals * self._discounts, 0)
            expected = self._compute_expected_new(unseen_weights, offset, block_size)
            new_counts = generator.binomial(int(block_size), (expected / block_size).clip(0, 1))
            unseen_counts = np.where(
                self._discounts < 0, unseen_weights / np.maximum(-self._discounts, 1e-300), np.inf
            )
            new_counts = np.minimum(new_counts, np.round(unseen_counts))
            for k in np.flatnonzero((sizes > offset) & (sizes <= offset + block_size)):
                remainder = sizes[k] - offset
                partial_counts = stats.binom.ppf(levels, new_counts, remainder / block_size)
                results[:, k] = new_totals + np.minimum(partial_counts, remainder)
            new_totals += new_counts
            offset += block_size
        return results

    def compute_unseen_concentration(self) -> Array:
        return self._unseen_weights

    def compute_rate_posteriors(self, counts: Array) -> tuple[Array, Array]:
        shapes = counts - self._discounts[:, None]
        return shapes, np.ones_like(shapes)
