"""The state of the copula rule for numbers."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from urnest.core.state import State, check_saved_curve
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution
from urnest.distributions.curves import WarpedDistribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.reweighted import WarpedMeasures
from urnest.distributions.measures.warps import sample_warps
from urnest.distributions.partitions import check_in_support
from urnest.numerics import spline
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.special import compute_z_scores, normal_cdf
from urnest.numerics.threads import run_parallel
from urnest.posterior.limit import Limit
from urnest.rules.copula.chain import EXACT_STEP_COUNT
from urnest.rules.copula.curve_jit import create_identity_curve, simulate_paths, update_curve
from urnest.rules.copula.step_jit import compute_next_weights, compute_step_weights
from urnest.rules.copula.tuning import DEFAULT_RHO, create_orders, tune_correlations

# The range of a tuned ρ: kernel bandwidths √(1 − ρ²) from 0.99 to 0.05.
_MIN_TUNED_RHO = 0.14
_MAX_TUNED_RHO = 0.99875
_TUNING_BOUNDS = (-math.log1p(-_MIN_TUNED_RHO), -math.log1p(-_MAX_TUNED_RHO))
# The search starts from the best of these, because ties and narrow modes add local maxima.
_INITIAL_RHOS = (DEFAULT_RHO, 0.985, _MAX_TUNED_RHO)
# The total number of rows over the default orders of the data.
_ORDER_ROW_BUDGET = 50_000
# Bounds on the cost of tuning: the rows of each order, and the rows over all orders.
_MAX_TUNING_ROWS = 2000
_TUNING_ROW_BUDGET = 1000
# The cost of one step in the units of `run_parallel`.
_STEP_COST = 3000
# Longer fits run in the calling thread, where KeyboardInterrupt can stop them.
_MAX_THREADED_ROWS = 200_000
# The ratio between the last and the first step index of a block of future steps.
_BLOCK_GROWTH = 1.16
# Simulated z-scores exceed this radius with probability 3e-12.
_PATH_RADIUS = 7


def _compute_future_blocks(n: int) -> tuple[Array, Array]:
    """Return weights and concentrations of warps with the Σg² and Σg³ of the steps after `n`."""
    block_weights = []
    concentrations = []
    start = n
    while start < 30 * (n + 10):
        stop = start + 1 if start < EXACT_STEP_COUNT else math.ceil(start * _BLOCK_GROWTH)
        edges = np.unique(np.linspace(start, stop, 65).round())  # for the midpoint rule
        weights = compute_step_weights((edges[:-1] + 1 + edges[1:]) / 2)
        square_sum = np.diff(edges) @ weights**2
        cube_sum = np.diff(edges) @ weights**3
        ratio = max(square_sum**3 / cube_sum**2, 1.0)
        concentrations.append(2 * (ratio - 1 + math.sqrt(ratio * (ratio - 1))))
        block_weights.append(math.sqrt(square_sum * (concentrations[-1] + 1)))
        start = stop
    # The last block has all the remaining steps, whose Σg² is 4 / (start + 2).
    return np.array([*block_weights, 1.0]), np.array([*concentrations, (start + 2) / 4 - 1])


def _fit_curves(sequences: list[Array], rho: float) -> tuple[list[Array], float]:
    """Return the curve of each sequence of z-scores, and the mean log evidence over the base."""
    row_count = len(sequences[0])
    weights = compute_next_weights(0, row_count)
    curves = [create_identity_curve()] * len(sequences)
    log_evidences = np.empty(len(sequences))

    def fit_sequences(start: int, stop: int) -> None:
        for k in range(start, stop):
            z_scores = sequences[k]
            curves[k], log_densities = update_curve(curves[k], z_scores, z_scores, weights, rho)
            log_evidences[k] = np.sum(log_densities + z_scores**2 / 2)

    if row_count > _MAX_THREADED_ROWS:
        fit_sequences(0, len(sequences))
    else:
        run_parallel(fit_sequences, len(sequences), _STEP_COST * row_count)
    return curves, float(log_evidences.mean())


def _tune_rho(sequences: list[Array]) -> float:
    order_count = max(1, _TUNING_ROW_BUDGET // len(sequences[0]))
    subsets = [sequence[:_MAX_TUNING_ROWS] for sequence in sequences[:order_count]]

    @cache
    def compute_evidence(rho: float) -> float:
        return _fit_curves(subsets, rho)[1]

    # Rounding breaks ties in favour of the default, and lets the search reuse the cached start.
    initial_rho = max(_INITIAL_RHOS, key=lambda rho: round(compute_evidence(rho), 6))
    (rho,) = tune_correlations(
        lambda rhos: compute_evidence(round(float(rhos[0]), 12)),
        np.array([initial_rho]),
        [np.arange(1)],
        _TUNING_BOUNDS,
        interpolate=True,
    )
    return float(rho)


def _average_curves(curves: list[Array]) -> Array:
    """Return the curve of the mean CDF, on about three times as many knots as one curve has."""
    if len(curves) == 1:
        return curves[0]
    pooled_knots = np.sort(np.concatenate([curve[0] for curve in curves]))
    thinned_knots = pooled_knots[:: max(1, len(curves) // 3)]
    knots = np.union1d(thinned_knots, create_identity_curve()[0])
    evaluated = [spline.evaluate_spline(curve[0], curve[1], curve[2], knots) for curve in curves]
    z_scores, slopes = np.stack(evaluated, axis=1)
    mean_z = compute_z_scores(normal_cdf(z_scores).mean(axis=0), normal_cdf(-z_scores).mean(axis=0))
    mean_slopes = (slopes * np.exp((mean_z**2 - z_scores**2) / 2)).mean(axis=0)
    return np.array([knots, mean_z, mean_slopes])


class UnivariateCopulaState(State):
    """A curve from z-scores under the base to z-scores under the predictive."""

    saved_attributes = ("_curve", "_rho")
    updates_in_place = True

    def __init__(self, base: Distribution, rho: float | None, order_count: int | None) -> None:
        super().__init__(NUMBERS)
        self._base = base
        self._is_tuned = rho is None
        self._order_count = order_count
        self._curve = create_identity_curve()
        self._rho = DEFAULT_RHO if rho is None else float(rho)
        self.scores_initial_observations = rho is not None and order_count == 1

    @property
    def parameters(self) -> dict[str, Any]:
        return {"rho": self._rho}

    @property
    def description(self) -> str:
        return f"Copula, rho {self._rho:.3g}"

    def get_distribution(self) -> Distribution:
        return WarpedDistribution(self._base, self._curve)

    def _evaluate_base(self, values: Array) -> tuple[Array, Array]:
        """Return the z-scores and log densities under the base, whose support must hold them."""
        log_densities = self._base.logpdf(values)
        check_in_support(log_densities, values)
        return compute_z_scores(*self._base.cdf_sf(values)), log_densities

    def update(self, observations: Observations) -> Array:
        z_scores, base_log_densities = self._evaluate_base(observations.values)
        weights = compute_next_weights(self.n, len(z_scores))
        self._curve, log_densities = update_curve(
            self._curve, z_scores, z_scores, weights, self._rho
        )
        return base_log_densities + log_densities + z_scores**2 / 2

    def initialize(self, observations: Observations | None) -> float:
        if observations is None:
            return 0.0
        z_scores, log_densities = self._evaluate_base(observations.expand_counts().values)
        orders = create_orders(z_scores, self._order_count, _ORDER_ROW_BUDGET)
        sequences = [z_scores[order] for order in orders]
        if self._is_tuned:
            self._rho = _tune_rho(sequences)
        curves, log_evidence = _fit_curves(sequences, self._rho)
        self._curve = _average_curves(curves)
        return float(log_densities.sum() + log_evidence)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        # After few observations the draws are far from the predictive, and need a finer grid.
        resolution = 4 if self.n < 30 else 2 if self.n < 300 else 1
        weights, concentrations = _compute_future_blocks(self.n)
        warps = sample_warps(random_key, draw_count, self._rho, weights, concentrations, resolution)
        return WarpedMeasures(self.get_distribution(), warps)

    def get_limit(self) -> Limit:
        return Limit(
            self.get_distribution(), is_discrete=False, reason="every step adds a continuous kernel"
        )

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        z_scores = random_key.create_generator().standard_normal((path_count, step_count))
        weights = compute_next_weights(self.n, step_count)
        curve = create_identity_curve(_PATH_RADIUS)
        fill_paths = partial(simulate_paths, curve, weights, self._rho, z_scores)
        run_parallel(fill_paths, path_count, _STEP_COST * step_count)
        values = self.get_distribution().from_z_scores(z_scores.ravel())
        return values.reshape(path_count, step_count)

    def set_state(self, state: dict[str, Any]) -> None:
        check_saved_curve("curve", state["curve"])
        super().set_state(state)
