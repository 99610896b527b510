"""The predictive of the next outcome of one group of summaries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Never, Self

import numpy as np
from scipy.special import pdtr
lazy from scipy import stats

from urnest.core.state import State
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.data.validation import check_allocation_size
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.conversion import as_distribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.hierarchical.latent_normal import LatentNormalMeasures, LatentNormalMixture
from urnest.rules.hierarchical.mixing import MixingFit

_NODE_LEVELS = (np.arange(256) + 0.5) / 256
"""The quantiles of the group's effect at these levels represent its posterior."""
_MAX_CELL_COUNT = 1024
"""Poisson draws with a wider range of counts have atoms at this many of them."""
_POISSON_RADIUS = 8.0
"""The standard deviations beyond which a Poisson draw has negligible mass."""
_BINARY_OUTCOMES = np.array([0.0, 1.0])


@dataclass(frozen=True, eq=False)
class NextOutcome:
    """One trial, the events in one unit of exposure, or a normal value with the given `scale`."""

    likelihood: str
    mixing: MixingFit
    summary: Observations
    scale: float

    def start(self) -> NextOutcomeState:
        return NextOutcomeState(self)

    def guarantees(self) -> dict[str, str]:
        return {}

    def check_fields(self, names: Iterable[str]) -> None:
        for name in names:
            raise InputError(f"one pooled group takes no {name}=")


class NextOutcomeState(State):
    def __init__(self, rule: NextOutcome) -> None:
        super().__init__(NUMBERS)
        self._rule = rule
        self._mean = float(rule.mixing.compute_means(rule.summary)[0])

    @property
    def description(self) -> str:
        return f"The next {self._rule.likelihood} outcome of a partially pooled group"

    def update(self, observations: Observations) -> Never:
        raise InputError("one pooled group cannot be updated; call pool_groups with all the data")

    def get_state(self) -> Never:
        raise InputError("one pooled group cannot be saved; save the table of pool_groups")

    def copy(self) -> Self:
        return self

    def _standardize(self, effects: Array) -> tuple[Distribution, Array, Array]:
        """Return a normal base that spans the outcomes, and their locations and scales on it."""
        spread = float(np.hypot(np.abs(effects - self._mean).max(), self._rule.scale))
        scales = np.full(len(effects), self._rule.scale / spread)
        base = as_distribution(stats.norm(self._mean, spread))
        return base, (effects - self._mean) / spread, scales

    def get_distribution(self) -> Distribution:
        rule = self._rule
        if rule.likelihood == "binomial":
            masses = np.array([1 - self._mean, self._mean])
            return FiniteDistribution(_BINARY_OUTCOMES, masses, NUMBERS)
        effects = rule.mixing.compute_quantiles(rule.summary, _NODE_LEVELS).ravel()
        # Either correction restores the mean that the truncated tails contribute.
        if rule.likelihood == "poisson":
            return PoissonMixture(effects * (self._mean / (effects.mean() or 1.0)))
        effects = effects + (self._mean - effects.mean())
        return LatentNormalMixture(*self._standardize(effects), np.ones(len(effects)))

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        rule = self._rule
        effects = rule.mixing.sample_effects(rule.summary, draw_count, random_key)[:, 0]
        match rule.likelihood:
            case "binomial":
                masses = np.column_stack([1 - effects, effects])
                return AtomicMeasures(_BINARY_OUTCOMES[None], masses)
            case "poisson":
                return _create_poisson_measures(effects)
            case _:
                return LatentNormalMeasures(*self._standardize(effects))


class PoissonMixture(Distribution):
    """The average of Poisson distributions."""

    def __init__(self, rates: Array) -> None:
        self._rates = rates[:, None]

    def pmf(self, points: Array) -> Array:
        return stats.poisson.pmf(points, self._rates).mean(axis=0)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        return (
            stats.poisson.cdf(points, self._rates).mean(axis=0),
            stats.poisson.sf(points, self._rates).mean(axis=0),
        )

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return generator.poisson(generator.choice(self._rates[:, 0], size)).astype(np.float64)

    def mean(self) -> float:
        return float(self._rates.mean())


def _create_poisson_measures(rates: Array) -> AtomicMeasures:
    """Return atoms at the counts around each rate, with a stride if there are too many."""
    rates = rates[:, None]
    radii = _POISSON_RADIUS * (np.sqrt(rates) + 1)
    starts = np.floor(np.maximum(rates - radii, 0))
    widths = np.ceil(rates + radii - starts)
    cell_count = int(min(widths.max(), _MAX_CELL_COUNT))
    check_allocation_size(4 * len(rates) * cell_count, f"{len(rates):,} draws of counts")
    strides = np.ceil(widths / cell_count)
    values = starts + strides * np.arange(cell_count)
    cdf = pdtr(values[:, :-1] + strides // 2, rates)
    return AtomicMeasures(values, np.diff(cdf, axis=1, prepend=0.0, append=1.0).clip(0))
