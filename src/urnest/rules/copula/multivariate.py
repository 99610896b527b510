"""The state of the copula rule for vectors."""

from functools import cached_property, partial
from typing import Any

import numpy as np
lazy from scipy.stats import qmc

from urnest.core.state import State, check_saved_shape
from urnest.data.observations import Observations
from urnest.data.space import Space
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import ColumnFunction, RandomMeasures
from urnest.distributions.measures.composite import InterleavedMeasures
from urnest.distributions.partitions import check_in_support
from urnest.errors import InputError
from urnest.numerics.arrays import sample_by_component
from urnest.numerics.jit import Array
from urnest.numerics.linear import compute_weighted_sums
from urnest.numerics.random import RandomKey
from urnest.numerics.special import compute_z_scores
from urnest.numerics.threads import run_parallel
from urnest.rules.copula import chain_jit
from urnest.rules.copula.chain import CopulaChain, check_row_count, compute_future_weights
from urnest.rules.copula.rosenblatt import RosenblattTransform
from urnest.rules.copula.step_jit import compute_next_weights
from urnest.rules.copula.tuning import DEFAULT_RHO, create_orders, tune_correlations

# The total weight and the number of the future steps that a posterior draw applies as one block.
_MAX_BLOCK_WEIGHT = 0.15
_MAX_BLOCK_STEPS = 16
# The numbers of Sobol nodes that integrate the predictive mean and each posterior draw.
_MEAN_NODE_COUNT = 4096
_POSTERIOR_NODE_COUNT = 1024
# Bounds on the cost of tuning: rows of each order, and rows × coordinates over all orders.
_MAX_TUNING_ROWS = 600
_TUNING_VALUE_BUDGET = 1200
# With more coordinates than this, all share one tuned correlation.
_MAX_SEPARATE_RHOS = 5


def _create_empty_covariates(row_count: int) -> Array:
    return np.empty((row_count, 0))


def _create_sobol_z_scores(dimension: int, node_count: int) -> Array:
    uniforms = qmc.Sobol(dimension, rng=0).random(node_count)
    return compute_z_scores(uniforms.T.clip(1e-12, 1 - 1e-12))


class _ChainMixture(Distribution):
    """The average of the chains' densities."""

    has_density = True

    def __init__(self, base: RosenblattTransform, chains: list[CopulaChain]) -> None:
        self.base = base
        self.chains = chains
        self.space = Space(True, (base.dimension,))

    def logpdf(self, points: Array) -> Array:
        z_scores, log_densities = self.base.to_z_scores(points)
        covariates = _create_empty_covariates(len(points))
        log_ratios = [chain.apply_steps(z_scores, covariates)[1] for chain in self.chains]
        return log_densities + np.logaddexp.reduce(log_ratios) - np.log(len(log_ratios))

    def compute_points(self, chain_index: int, z_scores: Array) -> Array:
        """Return the points that have these predictive z-scores under one chain."""
        covariates = _create_empty_covariates(z_scores.shape[1])
        return self.base.from_z_scores(self.chains[chain_index].invert_steps(z_scores, covariates))

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        if not size:
            return np.empty((0, self.base.dimension))

        def sample_chain(chain_index: int, count: int) -> Array:
            z_scores = generator.normal(size=(self.base.dimension, count))
            return self.compute_points(chain_index, z_scores)

        return sample_by_component(generator.integers(len(self.chains), size=size), sample_chain)

    def mean(self) -> Array:
        z_scores = _create_sobol_z_scores(self.base.dimension, _MEAN_NODE_COUNT)
        means = [self.compute_points(k, z_scores).mean(axis=0) for k in range(len(self.chains))]
        return np.mean(means, axis=0)


class _ChainMeasures(RandomMeasures):
    """Draws of one chain's limit. Expectations reweight Sobol nodes by each draw's density."""

    has_density = True

    def __init__(
        self, mixture: _ChainMixture, chain_index: int, draw_count: int, random_key: RandomKey
    ) -> None:
        self.draw_count = draw_count
        self._mixture = mixture
        self._chain_index = chain_index
        self._chain = mixture.chains[chain_index]
        self._key = random_key.value

    def _compute_log_ratios(self, z_scores: Array) -> Array:
        """Return the log ratio of each draw's density to the predictive's, at these z-scores."""
        distinct_first_z, first_indices = np.unique(z_scores[0], return_inverse=True)
        weights = compute_future_weights(len(self._chain.z_scores))
        blocks = np.cumsum(np.maximum(weights / _MAX_BLOCK_WEIGHT, 1 / _MAX_BLOCK_STEPS)) // 1
        block_edges = np.flatnonzero(np.diff(blocks, prepend=-1, append=-1))
        log_ratios = np.zeros((self.draw_count, len(first_indices)))
        fill_draws = partial(
            chain_jit.fill_posterior_log_ratios,
            self._key,
            distinct_first_z,
            first_indices,
            z_scores[1:].copy(),
            weights,
            block_edges,
            self._chain.rhos,
            log_ratios,
        )
        run_parallel(fill_draws, self.draw_count, 4 * len(weights) * z_scores.size)
        return log_ratios

    def pdf(self, points: Array) -> Array:
        base_z, log_densities = self._mixture.base.to_z_scores(points)
        z_scores, log_ratios = self._chain.apply_steps(
            base_z, _create_empty_covariates(len(points))
        )
        return np.exp(self._compute_log_ratios(z_scores) + log_ratios + log_densities)

    @cached_property
    def _quadrature(self) -> tuple[Array, Array]:
        """The nodes, and a row of their weights for each draw."""
        z_scores = _create_sobol_z_scores(self._mixture.base.dimension, _POSTERIOR_NODE_COUNT)
        weights = np.exp(self._compute_log_ratios(z_scores))
        nodes = self._mixture.compute_points(self._chain_index, z_scores)
        return nodes, weights / weights.sum(axis=1, keepdims=True)

    def expect(self, function: ColumnFunction) -> Array:
        nodes, weights = self._quadrature
        return compute_weighted_sums(weights, function(nodes))

    def get_atoms(self, draw: int) -> tuple[Array, Array]:
        nodes, weights = self._quadrature
        return nodes, weights[draw]


def _fit_chain(z_scores: Array, rhos: Array) -> tuple[CopulaChain, float]:
    """Return the chain of these observations, and its log evidence relative to the base."""
    covariates = _create_empty_covariates(z_scores.shape[1])
    chain, log_ratios = CopulaChain.create_empty(rhos, np.empty(0)).extend(z_scores, covariates)
    return chain, float(log_ratios.sum())


def _tune_rhos(z_scores: Array, orders: list[Array]) -> Array:
    dimension = len(z_scores)
    order_count = max(1, _TUNING_VALUE_BUDGET // z_scores.size)
    subsets = [z_scores[:, order[:_MAX_TUNING_ROWS]] for order in orders[:order_count]]
    groups = [np.arange(dimension)]
    if dimension <= _MAX_SEPARATE_RHOS:
        groups += [np.array([coordinate]) for coordinate in range(dimension)]

    def compute_evidence(rhos: Array) -> float:
        return sum(_fit_chain(subset, rhos)[1] for subset in subsets)

    return tune_correlations(compute_evidence, np.full(dimension, DEFAULT_RHO), groups)


class MultivariateCopulaState(State):
    """One `CopulaChain` for each order of the initial data."""

    default_draws = 1000
    saved_attributes = ("_chains",)
    updates_in_place = True

    def __init__(self, base: RosenblattTransform, rho: Any, order_count: int | None) -> None:
        super().__init__(Space(True, (base.dimension,)))
        if np.ndim(rho) and len(rho) != base.dimension:
            raise InputError(f"there are {len(rho)} values of rho for {base.dimension} coordinates")
        self._base = base
        self._is_tuned = rho is None
        self._order_count = order_count
        rhos = np.full(base.dimension, DEFAULT_RHO if rho is None else rho, float)
        self._chains = [CopulaChain.create_empty(rhos, np.empty(0))]
        self.scores_initial_observations = rho is not None and order_count == 1

    @property
    def parameters(self) -> dict[str, Any]:
        return {"rho": self._chains[0].rhos.tolist()}

    def get_distribution(self) -> _ChainMixture:
        return _ChainMixture(self._base, self._chains)

    def _evaluate_base(self, values: Array) -> tuple[Array, Array]:
        """Return the z-scores and log densities under the base, whose support must hold them."""
        z_scores, log_densities = self._base.to_z_scores(values)
        check_in_support(log_densities, values)
        return z_scores, log_densities

    def update(self, observations: Observations) -> Array:
        z_scores, log_densities = self._evaluate_base(observations.values)
        covariates = _create_empty_covariates(len(log_densities))
        results = [chain.extend(z_scores, covariates) for chain in self._chains]
        chains, log_ratios = zip(*results, strict=True)
        self._chains = list(chains)
        return log_densities + np.logaddexp.reduce(log_ratios) - np.log(len(log_ratios))

    def initialize(self, observations: Observations | None) -> float:
        if observations is None:
            return 0.0
        check_row_count(observations.size)
        values = observations.expand_counts().values
        z_scores, log_densities = self._evaluate_base(values)
        orders = create_orders(values, self._order_count)
        rhos = _tune_rhos(z_scores, orders) if self._is_tuned else self._chains[0].rhos
        fits = [_fit_chain(z_scores[:, order], rhos) for order in orders]
        chains, log_evidences = zip(*fits, strict=True)
        self._chains = list(chains)
        return float(log_densities.sum() + np.mean(log_evidences))

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        mixture = self.get_distribution()
        chain_indices = random_key.create_generator().integers(len(self._chains), size=draw_count)

        def sample_chain(chain_index: int, count: int) -> RandomMeasures:
            return _ChainMeasures(mixture, chain_index, count, random_key.derive(chain_index))

        return InterleavedMeasures.from_choices(chain_indices, sample_chain)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        check_row_count(step_count)
        mixture = self.get_distribution()
        generator = random_key.create_generator()
        rhos = self._chains[0].rhos
        weights = compute_next_weights(self.n, step_count)

        def sample_chain(chain_index: int, count: int) -> Array:
            paths = generator.normal(size=(count, len(rhos), step_count))
            for z_scores in paths:
                chain_jit.invert_chain(
                    z_scores,
                    np.empty((0, step_count)),
                    z_scores.T.copy(),
                    _create_empty_covariates(step_count),
                    weights,
                    rhos,
                    np.empty(0),
                    0,
                )
            points = mixture.compute_points(chain_index, np.hstack(list(paths)))
            return points.reshape(count, step_count, -1)

        chain_indices = generator.integers(len(self._chains), size=path_count)
        return sample_by_component(chain_indices, sample_chain)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        for chain in self._chains:
            step_count = len(chain.z_scores)
            check_saved_shape("z_scores", chain.z_scores, (step_count, self._base.dimension))
            check_saved_shape("covariates", chain.covariates, (step_count, 0))
            check_saved_shape("rhos", chain.rhos, (self._base.dimension,))
            check_saved_shape("covariate_rhos", chain.covariate_rhos, (0,))
