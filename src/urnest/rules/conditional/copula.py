"""The models of `CopulaRegression` and `CopulaClassification` (Fong, Holmes and Walker).

Covariates are standardised on the rows of the first fit, and then used as normal scores. A model
averages several chains, which differ in the order of those rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from urnest.core.registry import register
from urnest.core.state import check_saved_shape
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.special import LOG_SQRT_TWO_PI, MAX_Z_SCORE, compute_z_scores, normal_cdf
from urnest.rules.conditional.features import Standardizer
from urnest.rules.conditional.model import (
    QUADRATURE_WEIGHTS,
    QUADRATURE_Z_SCORES,
    ConditionalModel,
    Evaluation,
    RegressionModel,
    invert_mixture_cdf,
)
from urnest.rules.copula import chain_jit
from urnest.rules.copula.chain import CopulaChain, check_row_count, compute_future_weights
from urnest.rules.copula.step_jit import compute_next_weights
from urnest.rules.copula.tuning import create_orders, tune_correlations

_INITIAL_RHO = 0.7
_INITIAL_COVARIATE_RHO = 0.6
_MAX_SEPARATE_RHO_COUNT = 40
"""With more covariates than this, their correlations are tuned only as one group."""
_MAX_TUNING_ROW_COUNT = 600
"""Each evaluation of the evidence takes time quadratic in this."""
_MAX_TUNING_ORDER_COUNT = 4


class CopulaOptions(NamedTuple):
    """The parameters of a conditional copula rule. None selects a value from the data."""

    rho: float | None
    rho_x: float | Sequence[float] | None
    order_count: int | None


def _fit_chains[Chain](
    fit_chain: Callable[[Array, Array, Array], tuple[Chain, Array]],
    covariates: Array,
    targets: Array,
    options: CopulaOptions,
) -> tuple[Standardizer, list[Chain]]:
    """Tune the correlations, and fit a chain for each order.

    `fit_chain(rhos, rows, targets)` returns a chain and its log scores. rhos[0] is the target's.
    """
    check_row_count(len(targets))
    rho_x = np.ravel(_INITIAL_COVARIATE_RHO if options.rho_x is None else options.rho_x)
    if len(rho_x) not in (1, covariates.shape[1]):
        raise InputError(
            f"rho_x has {len(rho_x)} values, but there are {covariates.shape[1]} covariates"
        )
    standardizer = Standardizer.fit(covariates)
    rows = standardizer.transform(covariates)
    orders = create_orders(np.column_stack([covariates, targets]), options.order_count)
    covariate_rhos = np.broadcast_to(rho_x, covariates.shape[1])[standardizer.is_varying]
    rhos = np.append(options.rho or _INITIAL_RHO, covariate_rhos)
    groups = [np.array([0])] if options.rho is None else []
    if options.rho_x is None:
        covariate_indices = np.arange(1, len(rhos))
        groups.append(covariate_indices)
        if 1 < len(covariate_indices) <= _MAX_SEPARATE_RHO_COUNT:
            groups.extend(covariate_indices[:, None])
    subsets = [order[:_MAX_TUNING_ROW_COUNT] for order in orders[:_MAX_TUNING_ORDER_COUNT]]

    def compute_log_evidence(candidate: Array) -> float:
        return sum(fit_chain(candidate, rows[each], targets[each])[1].sum() for each in subsets)

    if groups:
        rhos = tune_correlations(compute_log_evidence, rhos, groups)
    return standardizer, [fit_chain(rhos, rows[order], targets[order])[0] for order in orders]


def _sample_limits[Chain](
    sample_chain: Callable[[Chain, list[np.random.Generator]], Array],
    chains: list[Chain],
    draw_count: int,
    random_key: RandomKey,
) -> Array:
    """Assign the draws to the chains in rotation, with a generator for each draw."""
    limits: dict[int, Array] = {}
    for chain_index, chain in enumerate(chains[:draw_count]):
        draw_indices = range(chain_index, draw_count, len(chains))
        generators = [random_key.derive(index).create_generator() for index in draw_indices]
        limits.update(zip(draw_indices, sample_chain(chain, generators), strict=True))
    return np.array([limits[index] for index in range(draw_count)])


def _sample_future_rows(row_count: int, step_count: int, generator: np.random.Generator) -> Array:
    """Return the indices of future covariates: the observed ones, under a Bayesian bootstrap."""
    return generator.choice(row_count, step_count, p=generator.dirichlet(np.ones(row_count)))


def _log_mean_exp(log_values: Sequence[Array]) -> Array:
    return np.logaddexp.reduce(log_values) - np.log(len(log_values))


def _compute_base_z_scores(targets: Array, center: float, scale: float) -> Array:
    return ((targets - center) / scale).clip(-MAX_Z_SCORE, MAX_Z_SCORE)[None]


@register("CopulaRegressionModel")
@dataclass(frozen=True, eq=False)
class CopulaRegressionModel(RegressionModel):
    """The base is normal, with the mean and standard deviation of the first fit's targets."""

    center: float
    scale: float
    standardizer: Standardizer
    chains: list[CopulaChain]

    is_batch_invariant = True

    def __post_init__(self) -> None:
        varying_count = int(self.standardizer.is_varying.sum())
        for chain in self.chains:
            check_saved_shape("z_scores", chain.z_scores, (len(chain.covariates), 1))
            check_saved_shape("covariates", chain.covariates, (len(chain.z_scores), varying_count))
            check_saved_shape("rhos", chain.rhos, (1,))
            check_saved_shape("covariate_rhos", chain.covariate_rhos, (varying_count,))

    @classmethod
    def fit(cls, covariates: Array, targets: Array, options: CopulaOptions) -> Self:
        center = targets.mean()
        scale = targets.std() or 1.0

        def fit_chain(rhos: Array, rows: Array, values: Array) -> tuple[CopulaChain, Array]:
            chain = CopulaChain.create_empty(rhos[:1].copy(), rhos[1:].copy())
            return chain.extend(_compute_base_z_scores(values, center, scale), rows)

        return cls(center, scale, *_fit_chains(fit_chain, covariates, targets, options))

    @property
    def column_count(self) -> int:
        return len(self.standardizer.is_varying)

    def _compute_log_density(self, targets: Array, log_ratios: Sequence[Array]) -> Array:
        z_scores = (targets - self.center) / self.scale
        return -(z_scores**2) / 2 - LOG_SQRT_TWO_PI - np.log(self.scale) + _log_mean_exp(log_ratios)

    def update(self, covariates: Array, targets: Array) -> tuple[Self, Array]:
        rows = self.standardizer.transform(covariates)
        z_scores = _compute_base_z_scores(targets, self.center, self.scale)
        results = [chain.extend(z_scores, rows) for chain in self.chains]
        chains, log_ratios = zip(*results, strict=True)
        return replace(self, chains=list(chains)), self._compute_log_density(targets, log_ratios)

    def evaluate(self, covariates: Array, targets: Array) -> Evaluation:
        rows = self.standardizer.transform(covariates)
        rows = np.broadcast_to(rows, (len(targets), rows.shape[1]))
        base_z_scores = _compute_base_z_scores(targets, self.center, self.scale)
        results = [chain.apply_steps(base_z_scores, rows) for chain in self.chains]
        chain_z_scores, log_ratios = zip(*results, strict=True)
        z_scores = np.vstack(chain_z_scores)
        return Evaluation(
            cdf=normal_cdf(z_scores).mean(axis=0),
            sf=normal_cdf(-z_scores).mean(axis=0),
            log_density=self._compute_log_density(targets, log_ratios),
            mass=np.zeros(len(targets)),
        )

    def _compute_chain_quantiles(self, chain: CopulaChain, rows: Array, z_scores: Array) -> Array:
        shape = (len(rows), z_scores.shape[-1])
        flat_z_scores = np.broadcast_to(z_scores, shape).flatten()
        base_z_scores = chain.invert_steps(flat_z_scores[None], rows.repeat(shape[1], axis=0))
        return self.center + self.scale * base_z_scores.reshape(shape)

    def compute_quantiles(self, covariates: Array, levels: Array) -> Array:
        rows = self.standardizer.transform(covariates)
        z_scores = compute_z_scores(levels)
        quantiles = [self._compute_chain_quantiles(chain, rows, z_scores) for chain in self.chains]
        repeated = covariates.repeat(levels.shape[-1], axis=0)
        return invert_mixture_cdf(
            lambda targets: self.evaluate(repeated, targets).cdf, np.array(quantiles), levels
        )

    def mean(self, covariates: Array) -> Array:
        rows = self.standardizer.transform(covariates)
        means = [
            self._compute_chain_quantiles(chain, rows, QUADRATURE_Z_SCORES) @ QUADRATURE_WEIGHTS
            for chain in self.chains
        ]
        return np.mean(means, axis=0)

    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        rows = self.standardizer.transform(covariates)
        z_scores = np.tile(QUADRATURE_Z_SCORES, len(rows))[None]
        repeated = rows.repeat(len(QUADRATURE_Z_SCORES), axis=0)

        def sample_chain(chain: CopulaChain, generators: list[np.random.Generator]) -> Array:
            nodes = self._compute_chain_quantiles(chain, rows, QUADRATURE_Z_SCORES)
            step_weights = compute_future_weights(len(chain.z_scores))
            means = []
            for generator in generators:
                indices = _sample_future_rows(len(chain.z_scores), len(step_weights), generator)
                future = replace(
                    chain,
                    z_scores=generator.normal(size=(len(step_weights), 1)),
                    covariates=chain.covariates[indices],
                )
                log_ratios = future.apply_steps(z_scores, repeated, step_weights)[1]
                masses = QUADRATURE_WEIGHTS * np.exp(log_ratios).reshape(nodes.shape)
                means.append((masses * nodes).sum(axis=1) / masses.sum(axis=1))
            return np.array(means)

        return _sample_limits(sample_chain, self.chains, draw_count, random_key)


@register("ClassChain")
@dataclass(frozen=True, eq=False)
class ClassChain:
    """The steps of the copula classifier in one order of the rows."""

    probabilities: Array
    """Each row's class probabilities from just before it was observed."""
    codes: Array
    covariates: Array
    rho: float
    covariate_rhos: Array

    def __post_init__(self) -> None:
        row_count, class_count = self.probabilities.shape
        check_saved_shape("codes", self.codes, (row_count,))
        check_saved_shape("covariates", self.covariates, (row_count, len(self.covariate_rhos)))
        if row_count and not 0 <= self.codes.min() <= self.codes.max() < class_count:
            raise InputError(f"invalid state: codes must be from 0 to {class_count - 1}")

    def predict_probabilities(self, rows: Array) -> Array:
        """Return the class probabilities, of shape (classes, rows)."""
        step_count, class_count = self.probabilities.shape
        probabilities = np.full((class_count, len(rows)), 1 / class_count)
        if step_count:
            chain_jit.apply_class_chain(
                probabilities,
                rows.T.copy(),
                self.probabilities.copy(),
                self.codes.copy(),
                np.full(step_count, -1),  # no step reads its probabilities from `rows`
                self.covariates,
                compute_next_weights(0, step_count),
                self.rho,
                self.covariate_rhos,
                np.empty(0),
            )
        return probabilities

    def _run_steps(
        self,
        probabilities: Array,
        rows: Array,
        indices: Array,
        codes: Array,
        step_weights: Array,
        uniforms: Array,
    ) -> Array:
        """Update `probabilities` in place by a step at each index; return those before each step.

        Unless `uniforms` is empty, the steps sample their classes into `codes`.
        """
        step_probabilities = np.empty((len(indices), len(probabilities)))
        chain_jit.apply_class_chain(
            probabilities,
            rows.T.copy(),
            step_probabilities,
            codes,
            indices,
            rows[indices],
            step_weights,
            self.rho,
            self.covariate_rhos,
            uniforms,
        )
        return step_probabilities

    def extend(self, rows: Array, targets: Array) -> tuple[ClassChain, Array]:
        """Return the chain after more rows, and their log scores from just before each."""
        check_row_count(len(self.codes) + len(targets))
        indices = np.arange(len(targets))
        codes = targets.astype(np.int64)
        step_weights = compute_next_weights(len(self.codes), len(targets))
        probabilities = self._run_steps(
            self.predict_probabilities(rows), rows, indices, codes, step_weights, np.empty(0)
        )
        chain = replace(
            self,
            probabilities=np.vstack([self.probabilities, probabilities]),
            codes=np.append(self.codes, codes),
            covariates=np.vstack([self.covariates, rows]),
        )
        return chain, np.log(probabilities[indices, codes])

    def sample_limits(self, rows: Array, generators: list[np.random.Generator]) -> Array:
        """Return the limit along one future for each generator, as (draws, rows, classes)."""
        row_count = len(self.codes)
        all_rows = np.vstack([self.covariates, rows])
        current = self.predict_probabilities(all_rows)
        step_weights = compute_future_weights(row_count)
        limits = []
        for generator in generators:
            probabilities = current.copy()
            indices = _sample_future_rows(row_count, len(step_weights), generator)
            uniforms = generator.random(len(indices))
            codes = np.empty_like(indices)
            self._run_steps(probabilities, all_rows, indices, codes, step_weights, uniforms)
            limits.append(probabilities[:, row_count:].T)
        return np.array(limits)


@register("CopulaClassificationModel")
@dataclass(frozen=True, eq=False)
class CopulaClassificationModel(ConditionalModel):
    """The base is uniform on the classes."""

    standardizer: Standardizer
    chains: list[ClassChain]

    is_batch_invariant = True

    def __post_init__(self) -> None:
        varying_count = int(self.standardizer.is_varying.sum())
        for chain in self.chains:
            check_saved_shape("covariate_rhos", chain.covariate_rhos, (varying_count,))

    @classmethod
    def fit(
        cls, covariates: Array, targets: Array, class_count: int, options: CopulaOptions
    ) -> Self:
        def fit_chain(rhos: Array, rows: Array, codes: Array) -> tuple[ClassChain, Array]:
            no_codes = np.empty(0, np.int64)
            chain = ClassChain(
                np.empty((0, class_count)), no_codes, rows[:0], rhos[0], rhos[1:].copy()
            )
            return chain.extend(rows, codes)

        return cls(*_fit_chains(fit_chain, covariates, targets, options))

    @property
    def column_count(self) -> int:
        return len(self.standardizer.is_varying)

    def update(self, covariates: Array, targets: Array) -> tuple[Self, Array]:
        rows = self.standardizer.transform(covariates)
        results = [chain.extend(rows, targets) for chain in self.chains]
        chains, log_scores = zip(*results, strict=True)
        return replace(self, chains=list(chains)), _log_mean_exp(log_scores)

    def mean(self, covariates: Array) -> Array:
        rows = self.standardizer.transform(covariates)
        return np.mean([chain.predict_probabilities(rows).T for chain in self.chains], axis=0)

    def sample_means(self, covariates: Array, draw_count: int, random_key: RandomKey) -> Array:
        rows = self.standardizer.transform(covariates)
        return _sample_limits(
            lambda chain, generators: chain.sample_limits(rows, generators),
            self.chains,
            draw_count,
            random_key,
        )
