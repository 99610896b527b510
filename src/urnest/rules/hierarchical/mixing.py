"""The posterior of the effects of many groups, from one summary row for each.

The mixing distribution of the effects is an average of two members, weighted by their scores: one
conjugate kernel with an unknown mean and strength, and a mixture of narrow kernels whose weights
come from Newton's recursion. Every posterior is thus a mixture of conjugate kernels, which is
continuous however precise the group is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import special

from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.numerics.threads import run_parallel

from .conjugate_jit import BINOMIAL, MAX_PROBABILITY, NORMAL, fill_kernel_samples
from .likelihoods import Likelihood, get_likelihood
from .members import (
    Groups,
    ParametricMember,
    RecursionMember,
    compute_likelihoods,
    fit_parametric,
    fit_recursion,
)
from .mixing_jit import compute_upper_tails, fill_effects, find_quantiles

_MIN_RECURSION_GROUPS = 10
"""Fewer groups say too little about the shape of the mixing distribution."""
_PRIOR_LOG_ODDS = -3.0
"""The prior log odds of the recursion against the parametric member. They offset its kernels' fit
to the data, which at even odds gives it a weight of 0.3 for 20 groups with normal effects."""
_MAX_LOG_ODDS = 7.0
"""Beyond these posterior log odds, only one member is used."""
_MIN_RELATIVE_ERROR = 1e-12
"""A standard error of zero is replaced by this fraction of the median positive one."""
_CHUNK_SIZE = 512
"""The number of rows whose mixtures are in memory at once."""
_ROW_COST = 4000
"""Nanoseconds for the summary or the draws of one row."""


@dataclass(frozen=True)
class _Units:
    """The likelihood, and the affine map from standardised effects to the caller's."""

    likelihood: Likelihood
    center: float = 0.0
    scale: float = 1.0

    def read_rows(self, observations: Observations) -> tuple[Array, Array]:
        """Return standardised values and sizes. Both are zero in a row without information."""
        values, column = self.likelihood.read_columns(observations)
        if self.likelihood.family != NORMAL:
            return np.ascontiguousarray(values), column * self.scale
        sizes = np.maximum(column / self.scale, _MIN_RELATIVE_ERROR) ** -2
        return np.where(sizes > 0, (values - self.center) / self.scale, 0.0), sizes


def _select_units(likelihood: Likelihood, observations: Observations) -> _Units:
    values, column = likelihood.read_columns(observations)
    is_informative = column < np.inf if likelihood.family == NORMAL else column > 0
    if not is_informative.any():
        cause = "infinite" if likelihood.family == NORMAL else "zero"
        raise InputError(f"no group has data: every entry of {likelihood.field} is {cause}")
    if likelihood.family == BINOMIAL:
        return _Units(likelihood)
    values, column = values[is_informative], column[is_informative]
    if likelihood.family != NORMAL:
        return _Units(likelihood, scale=1 / float(np.median(column)))
    scale = np.median(column[column > 0]) if column.any() else np.ptp(values) or 1.0
    return _Units(likelihood, float(np.median(values)), float(scale))


def _find_distinct_rows(values: Array, sizes: Array) -> tuple[Groups, Array]:
    """Return the distinct rows, and the index of each row among them."""
    order = np.lexsort((values, sizes))
    values, sizes = values[order], sizes[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (values[1:] != values[:-1]) | (sizes[1:] != sizes[:-1])
    indices = np.empty(len(order), np.int64)
    indices[order] = is_first.cumsum() - 1
    counts = np.bincount(indices).astype(np.float64)
    return Groups(values[is_first], sizes[is_first], counts), indices


def _match_strengths(family: int, means: Array, variances: Array) -> Array:
    """Return the strengths of the kernels with these moments."""
    if family == BINOMIAL:
        return np.maximum(means * (1 - means) / variances - 1, 1e-3)
    return (1.0 if family == NORMAL else means) / variances


@dataclass(frozen=True, eq=False)
class MixingFit:
    """The posterior of a mixing distribution. Its methods take the fitted rows or any others."""

    units: _Units
    parametric: ParametricMember
    recursion: RecursionMember | None
    recursion_weight: float

    @property
    def description(self) -> str:
        """The members and their weights, in a few words."""
        name = f"{self.units.likelihood.kernel_name} effects"
        percent = round(100 * self.recursion_weight)
        if 0 < percent < 100:
            return f"{name} ({100 - percent}%) and predictive recursion ({percent}%)"
        return "predictive recursion" if percent else name

    def compute_means(self, observations: Observations) -> Array:
        """Return the posterior mean of each row's effect."""
        means = self._summarize(observations, lambda weights, means, _: (weights * means).sum(1))
        return self.units.center + self.units.scale * means

    def compute_quantiles(self, observations: Observations, levels: Any) -> Array:
        """Return the posterior quantiles of each row's effect, of shape (rows, levels)."""
        levels = np.array(levels, np.float64, ndmin=1)
        summarize = partial(find_quantiles, self._family, levels=levels)
        quantiles = self._summarize(observations, summarize, len(levels))
        return self.units.center + self.units.scale * quantiles

    def compute_sf(self, observations: Observations, threshold: float) -> Array:
        """Return the posterior probability that each row's effect exceeds `threshold`."""
        threshold = (float(threshold) - self.units.center) / self.units.scale
        summarize = partial(compute_upper_tails, self._family, threshold=threshold)
        return self._summarize(observations, summarize)

    def sample_effects(
        self, observations: Observations, draw_count: int, random_key: RandomKey
    ) -> Array:
        """Return draws of shape (draws, rows). The rows of a draw share one mixing distribution."""
        values, sizes = self.units.read_rows(observations)
        generator = random_key.create_generator()
        draws = self._sample_mixing(draw_count, generator)
        keys = np.empty(len(values), np.int64)  # by rank, so that they follow a permutation
        keys[np.lexsort((values, sizes))] = generator.integers(2**63, size=len(values))
        weights, strengths, means = np.empty((0, 0)), np.empty(0), np.empty(0)
        if self.recursion is not None:
            weights, strengths, means, _ = self.recursion
        out = np.empty((len(values), draw_count))

        def fill_rows(start: int, stop: int) -> None:
            rows = values[start:stop], sizes[start:stop], keys[start:stop]
            likelihoods = np.empty((0, 0))
            if len(means):
                likelihoods, _ = compute_likelihoods(self._family, means, strengths, *rows[:2])
            effects = out[start:stop]
            fill_effects(
                self._family, rows, draws, (weights, means, strengths), likelihoods, effects
            )
            effects *= self.units.scale
            effects += self.units.center

        run_parallel(fill_rows, len(values), _ROW_COST + 10 * draw_count)
        return out.T

    @property
    def _family(self) -> int:
        return self.units.likelihood.family

    def _sample_mixing(
        self, draw_count: int, generator: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Return the `draws` of `fill_effects`."""
        weights, strengths, means, variances = self.parametric
        nodes = sample_categorical(weights, draw_count, generator)
        mean_strengths = _match_strengths(self._family, means, variances)
        draw_means = np.empty(draw_count)
        key = int(generator.integers(2**63))
        fill_kernel_samples(self._family, key, means[nodes], mean_strengths[nodes], draw_means)
        replicates = np.full(draw_count, -1)
        if self.recursion is not None:
            is_recursion = generator.random(draw_count) < self.recursion_weight
            replicate_count = len(self.recursion.weights)
            replicates[is_recursion] = generator.integers(replicate_count, size=is_recursion.sum())
        return replicates, draw_means, strengths[nodes]

    def _summarize(
        self, observations: Observations, summarize: Callable[..., Array], *shape: int
    ) -> Array:
        """Apply `summarize` to the weights, means and strengths of each distinct row's mixture."""
        (values, sizes, _), indices = _find_distinct_rows(*self.units.read_rows(observations))
        out = np.empty((len(values), *shape))

        def fill_chunks(start: int, stop: int) -> None:
            for chunk in range(start, stop):
                rows = slice(chunk * _CHUNK_SIZE, (chunk + 1) * _CHUNK_SIZE)
                out[rows] = summarize(*self._build_mixtures(values[rows], sizes[rows]))

        run_parallel(fill_chunks, -(-len(values) // _CHUNK_SIZE), _ROW_COST * _CHUNK_SIZE)
        return out[indices]

    def _build_mixtures(self, values: Array, sizes: Array) -> list[Array]:
        """Return the weights, means and strengths of the posteriors, of shape (rows, kernels)."""
        family = self._family
        parts = []
        if self.recursion_weight < 1:
            weights, prior_strengths, prior_means, prior_variances = self.parametric
            means, strengths = self._update_kernels(prior_means, prior_strengths, values, sizes)
            # One kernel for each strength matches the moments, with the mean integrated out.
            between = (prior_strengths / strengths) ** 2 * prior_variances
            if family == BINOMIAL:
                within = (means * (1 - means) - between) / (strengths + 1)
            else:
                within = (1.0 if family == NORMAL else means) / strengths
            weights = np.broadcast_to((1 - self.recursion_weight) * weights, means.shape)
            parts.append((weights, means, _match_strengths(family, means, within + between)))
        if self.recursion is not None:
            replicates, strengths, means, _ = self.recursion
            weights, _ = compute_likelihoods(family, means, strengths, values, sizes)
            weights *= (1 / (weights @ replicates.T)) @ replicates
            weights *= self.recursion_weight / len(replicates)
            parts.append((weights, *self._update_kernels(means, strengths, values, sizes)))
        return [np.ascontiguousarray(np.hstack(arrays)) for arrays in zip(*parts, strict=True)]

    def _update_kernels(
        self, means: Array, strengths: Array, values: Array, sizes: Array
    ) -> tuple[Array, Array]:
        totals = values * sizes if self._family == NORMAL else values
        updated_strengths = strengths + sizes[:, None]
        means = (strengths * means + totals[:, None]) / updated_strengths
        if self._family == BINOMIAL:
            means = np.minimum(means, MAX_PROBABILITY)
        return means, updated_strengths


def fit_mixing(
    likelihood: str, observations: Observations, *, use_recursion: bool = True
) -> MixingFit:
    """Fit the distribution of the groups' effects. The result does not depend on the row order.

    Parameters
    ----------
    likelihood : {"normal", "binomial", "poisson"}
        The distribution of a row's value given its effect.
    observations : Observations
        One row for each group, with `standard_errors`, `trials` or `exposure`. A row with an
        infinite standard error, or with zero trials or exposure, is a group without data.
    use_recursion : bool, default True
        If false, only the parametric member is fitted, which tolerates a wrong likelihood better.

    Returns
    -------
    MixingFit
        The posterior of the mixing distribution.
    """
    units = _select_units(get_likelihood(likelihood), observations)
    values, sizes = units.read_rows(observations)
    groups, _ = _find_distinct_rows(values[sizes > 0], sizes[sizes > 0])
    parametric = fit_parametric(units.likelihood.family, groups)
    recursion = None
    if use_recursion and groups.counts.sum() >= _MIN_RECURSION_GROUPS:
        min_log_score = -_MAX_LOG_ODDS - _PRIOR_LOG_ODDS
        recursion = fit_recursion(units.likelihood, groups, parametric, min_log_score)
    if recursion is None:
        return MixingFit(units, parametric, None, 0.0)
    log_odds = recursion.log_score + _PRIOR_LOG_ODDS
    weight = 1.0 if log_odds > _MAX_LOG_ODDS else float(special.expit(log_odds))
    return MixingFit(units, parametric, recursion, weight)
