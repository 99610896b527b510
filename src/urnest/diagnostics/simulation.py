"""Counterexamples by simulation, for spaces that cannot be enumerated."""

import warnings

import numpy as np

from urnest.core.predictive import Predictive
from urnest.data.space import NUMBERS
from urnest.numerics.jit import Array
from urnest.rules.urns.conditions import are_samples_different

_STRATUM_COUNT = 200
"""Quantile strata over which the next observation is integrated."""
_VECTOR_SAMPLE_SIZE = 2000
_ORDER_PATH_COUNT = 6
_LOG_SCORE_TOLERANCE = 1e-3
"""Above the quadrature error of the rules that integrate numerically."""


def find_simulated_counterexamples(
    start: Predictive, horizon: int, generator: np.random.Generator
) -> dict[str, str | None]:
    """Return a counterexample, or None, for each property."""
    cid = _find_martingale_counterexample(start, horizon, generator)
    counterexamples = {"valid": None, "cid": cid}
    counterexamples |= _find_order_counterexamples(start, horizon, generator)
    # Each of these properties implies the one before it.
    for weaker, stronger in (("cid", "pair_symmetric"), ("pair_symmetric", "exchangeable")):
        counterexamples[stronger] = counterexamples[stronger] or counterexamples[weaker]
    return counterexamples


def _copy_and_update(start: Predictive, values: Array) -> Predictive:
    future = start.copy()
    future.update(values)
    return future


def _format_values(values: Array) -> str:
    return str(np.round(values.astype(float), 4).tolist())


def _find_martingale_counterexample(
    start: Predictive, horizon: int, generator: np.random.Generator
) -> str | None:
    """Test whether σ_{n+1}(B), averaged over x_{n+1} ∼ σ_n, differs from σ_n(B)."""
    history = start.simulate(horizon, 1, generator)[0]
    compare_steps = _compare_cdfs if start.space == NUMBERS else _compare_samples
    for length in range(horizon - 1):
        if difference := compare_steps(_copy_and_update(start, history[:length]), generator):
            return f"after {_format_values(history[:length])}, {difference}"
    return None


def _compare_samples(predictive: Predictive, generator: np.random.Generator) -> str | None:
    paths = predictive.simulate(2, 2 * _VECTOR_SAMPLE_SIZE, generator)
    if are_samples_different(paths[:_VECTOR_SAMPLE_SIZE, 0], paths[_VECTOR_SAMPLE_SIZE:, 1]):
        return "the next two observations have different distributions"
    return None


def _compare_cdfs(predictive: Predictive, generator: np.random.Generator) -> str | None:
    points = predictive.icdf(np.linspace(0.02, 0.98, 25))
    # Two draws in each stratum give the mean and its standard error.
    offsets = generator.random((_STRATUM_COUNT, 2))
    next_values = predictive.icdf((np.arange(_STRATUM_COUNT)[:, None] + offsets) / _STRATUM_COUNT)
    later_cdfs = np.array(
        [_copy_and_update(predictive, np.array([value])).cdf(points) for value in next_values.flat]
    ).reshape(_STRATUM_COUNT, 2, -1)
    pair_differences = np.diff(later_cdfs, axis=1)[:, 0]
    standard_errors = np.sqrt((pair_differences**2).sum(axis=0)) / (2 * _STRATUM_COUNT)
    # That standard error can miss a jump inside one stratum.
    jump_bounds = np.abs(np.diff(later_cdfs.mean(axis=1), axis=0)).sum(axis=0) / _STRATUM_COUNT
    current_cdf = predictive.cdf(points)
    later_cdf = later_cdfs.mean(axis=(0, 1))
    excesses = np.abs(later_cdf - current_cdf) - 5 * standard_errors - jump_bounds - 1e-5
    if excesses[index := excesses.argmax()] <= 0:
        return None
    return (
        f"P(X ≤ {points[index]:.4g}) is {current_cdf[index]:.4f} next, but "
        f"{later_cdf[index]:.4f} one step later"
    )


def _find_order_counterexamples(
    start: Predictive, horizon: int, generator: np.random.Generator
) -> dict[str, str | None]:
    """Find paths whose joint log score changes with their order, or differs from i.i.d. draws'."""
    counterexamples: dict[str, str | None] = dict.fromkeys(
        ("pair_symmetric", "exchangeable", "iid")
    )
    paths = start.simulate(horizon, _ORDER_PATH_COUNT, generator)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # impossible orders
        for path in (path[:length] for length in range(2, horizon + 1) for path in paths):
            log_score = start.copy().observe(path).sum()
            for name, other_score, description in _score_alternatives(start, path):
                is_equal = abs(other_score - log_score) < _LOG_SCORE_TOLERANCE
                if counterexamples[name] is None and not is_equal:
                    counterexamples[name] = (
                        f"{_format_values(path)} has log score {log_score:.5g}, but "
                        f"{other_score:.5g} {description}"
                    )
    return counterexamples


def _score_alternatives(start: Predictive, path: Array) -> list[tuple[str, float, str]]:
    """Return each property, a log score that it requires `path` to have, and how that arose."""
    alternatives = [("iid", np.sum(start.log_score(path)), "as independent draws")]
    for k in range(len(path) - 1):
        order = [*range(k), k + 1, k, *range(k + 2, len(path))]
        log_score = start.copy().observe(path[order]).sum()
        alternatives.append(("exchangeable", log_score, f"in the order {order}"))
    return [*alternatives, ("pair_symmetric", *alternatives[-1][1:])]
