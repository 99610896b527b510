"""The record of a copula rule's steps, from which the rule can be evaluated at any point."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from urnest.core.registry import register
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.threads import run_parallel
from urnest.rules.copula import chain_jit
from urnest.rules.copula.step_jit import compute_next_weights

MAX_ROWS = 30_000
# Posterior draws take the steps up to this index one by one, because their weights are large.
EXACT_STEP_COUNT = 30
# The number of equal steps that approximate all the later ones.
_MAX_FUTURE_STEPS = 400
# The number of rows in one compiled call, which KeyboardInterrupt cannot stop.
_CHUNK_SIZE = 1000


def compute_future_weights(n: int) -> Array:
    """Return weights that approximate all those after `n`, with equal Σg² and similar Σg³."""
    exact_weights = compute_next_weights(n, EXACT_STEP_COUNT - n)
    effective_count = n + len(exact_weights) + 2  # the remaining Σg² is 4 / effective_count
    step_count = min(4 * effective_count, _MAX_FUTURE_STEPS)
    weight = math.sqrt(4 / effective_count / step_count)
    return np.append(exact_weights, np.full(step_count, weight))


def check_row_count(row_count: int) -> None:
    """Raise if a chain of `row_count` steps would exceed `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise InputError(
            f"this form of the copula rule takes time n², so its limit is {MAX_ROWS:,} rows, not "
            f"{row_count:,}; the default rule has no such limit"
        )


@register("CopulaChain")
@dataclass(frozen=True, eq=False)
class CopulaChain:
    """The steps for one order of the data, with a row for each in `z_scores` and `covariates`.

    A row of `z_scores` is from just before its step. The methods take z-scores of shape
    (coordinates, points) and covariates of shape (points, covariates).
    """

    z_scores: Array
    covariates: Array
    rhos: Array
    covariate_rhos: Array

    @classmethod
    def create_empty(cls, rhos: Array, covariate_rhos: Array) -> CopulaChain:
        """Return a chain without steps."""
        z_scores = np.empty((0, len(rhos)))
        return cls(z_scores, np.empty((0, len(covariate_rhos))), rhos, covariate_rhos)

    def _get_steps(self, weights: Array | None) -> tuple[Array, Array, Array, Array, Array, int]:
        """Return the trailing arguments of `apply_chain` and `invert_chain`."""
        if weights is None:
            weights = compute_next_weights(0, len(self.z_scores))
        return self.z_scores, self.covariates, weights, self.rhos, self.covariate_rhos, len(weights)

    def _map_chunks(
        self, z_scores: Array, covariates: Array, transform: Callable[[Array, Array, Array], None]
    ) -> tuple[Array, Array]:
        """Run `transform(z_scores, log_ratios, covariates)` on copies of chunks of the points."""
        transformed = np.empty_like(z_scores)
        log_ratios = np.zeros(z_scores.shape[1])

        def transform_chunk(start: int, stop: int) -> None:
            chunk = z_scores[:, start:stop].copy()
            transform(chunk, log_ratios[start:stop], covariates[start:stop].T.copy())
            transformed[:, start:stop] = chunk

        point_cost = len(self.z_scores) * (8 * len(self.rhos) + len(self.covariate_rhos))
        run_parallel(transform_chunk, len(log_ratios), point_cost)
        return transformed, log_ratios

    def apply_steps(
        self, z_scores: Array, covariates: Array, weights: Array | None = None
    ) -> tuple[Array, Array]:
        """Map z-scores under the base to predictive z-scores and log density ratios."""
        steps = self._get_steps(weights)

        def apply_steps(chunk: Array, log_ratios: Array, chunk_covariates: Array) -> None:
            chain_jit.apply_chain(chunk, log_ratios, chunk_covariates, *steps)

        return self._map_chunks(z_scores, covariates, apply_steps)

    def invert_steps(self, z_scores: Array, covariates: Array) -> Array:
        """Map predictive z-scores to z-scores under the base."""
        steps = self._get_steps(None)

        def invert_steps(chunk: Array, _log_ratios: Array, chunk_covariates: Array) -> None:
            chain_jit.invert_chain(chunk, chunk_covariates, *steps)

        return self._map_chunks(z_scores, covariates, invert_steps)[0]

    def extend(self, z_scores: Array, covariates: Array) -> tuple[CopulaChain, Array]:
        """Return the chain after more observations, and each log density ratio before its step."""
        check_row_count(len(self.z_scores) + len(covariates))
        chain = self
        all_log_ratios = []
        for start in range(0, len(covariates), _CHUNK_SIZE):
            rows = slice(start, start + _CHUNK_SIZE)
            new_covariates = covariates[rows]
            predictive_z, log_ratios = chain.apply_steps(z_scores[:, rows], new_covariates)
            observed = np.empty((len(new_covariates), len(self.rhos)))
            chain_jit.apply_chain(
                np.ascontiguousarray(predictive_z),
                log_ratios,
                new_covariates.T.copy(),
                observed,
                new_covariates.copy(),
                compute_next_weights(len(chain.z_scores), len(observed)),
                self.rhos,
                self.covariate_rhos,
                0,
            )
            chain = replace(
                chain,
                z_scores=np.vstack([chain.z_scores, observed]),
                covariates=np.vstack([chain.covariates, new_covariates]),
            )
            all_log_ratios.append(log_ratios)
        return chain, np.concatenate(all_log_ratios)
