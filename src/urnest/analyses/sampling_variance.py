"""The sampling variance of a statistic for one unit, estimated from a pilot sample."""

import math
from typing import Any, NamedTuple

import numpy as np

from urnest.analyses.bootstrap import bootstrap
from urnest.analyses.compare.units import compute_masses
from urnest.analyses.fit import fit
from urnest.data.observations import Observations
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.random import Seed
from urnest.posterior.statistics import Statistic

_BOOTSTRAP_DRAW_COUNT = 4000
"""Gives a function's variance a Monte Carlo error of about 2%."""
_DENSITY_DRAW_COUNT = 400
_MIN_ATOM_COUNT = 5
"""Fewer equal values at a quantile are not evidence of an atom."""


class UnitDeviation(NamedTuple):
    """The standard error of a statistic of n units is `value` / √n."""

    value: float
    log_size_error: float | None
    """The standard error, due to the pilot, of the logarithm of the required size."""


def count_units(pilot: Observations) -> int:
    """Return the number of clusters or, without clusters, of observations."""
    return pilot.size if pilot.clusters is None else int(pilot.clusters.max()) + 1


def evaluate_statistic(statistic: Statistic, pilot: Observations) -> tuple[float, Array | None]:
    """Return the pilot's statistic and each row's influence on it, up to a constant term.

    A function has no known influence. That of a quantile lacks its division by the density.
    """
    values = pilot.values
    weights = compute_masses(pilot) / pilot.size
    if callable(statistic.source):
        result = np.asarray(statistic.source(values, weights))
        if result.shape or result.dtype.kind not in "biuf":
            raise InputError(f"the function {statistic.name} must return one number")
        return float(result), None
    if statistic.name == "ratio":
        numerator, denominator = weights @ values
        ratio = numerator / denominator
        return float(ratio), (values[:, 0] - ratio * values[:, 1]) / denominator
    if statistic.level is not None:
        quantile = _compute_quantile(values, weights, statistic.level)
        return quantile, (values > quantile) + 0.5 * (values == quantile)
    if statistic.name in ("sd", "variance"):
        squares = (values - weights @ values) ** 2
        variance = weights @ squares * pilot.size / (pilot.size - 1)
        if statistic.name == "variance":
            return float(variance), squares
        return math.sqrt(variance), squares / (2 * math.sqrt(variance))
    if statistic.name.startswith("es"):
        level = float(statistic.name.removeprefix("es"))
        quantile = _compute_quantile(values, weights, level)
        values = quantile + np.maximum(values - quantile, 0) / (1 - level)
    elif statistic.threshold is not None:
        compute_indicators: Any = statistic.compute_influence  # ignores the predictive
        values = compute_indicators(values, None).astype(np.float64)
    elif statistic.time is not None:
        if not statistic.name.startswith("rmst"):
            raise InputError(
                f"no size can be planned for statistic={statistic.source!r}; pass the remaining "
                "lifetimes of the survivors as the pilot, and plan for their median"
            )
        values = np.minimum(values, statistic.time)
    elif not statistic.is_linear:
        raise InputError(
            f"the interval for statistic={statistic.source!r} does not shrink with the square root "
            "of the size, so no size can be planned; for a total, plan for the mean"
        )
    return float(weights @ values), values


def _compute_quantile(values: Array, weights: Array, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def compute_influence_deviation(
    influences: Array, pilot: Observations, relative_baseline: float | None
) -> UnitDeviation:
    """Return the deviation of the units' influences, with a delta-method error of the size.

    `relative_baseline` is the statistic, if the effect is proportional to it.
    """
    if not np.ptp(influences):
        return UnitDeviation(0.0, None)
    unit_count = count_units(pilot)
    weights = compute_masses(pilot) / pilot.size
    influences = influences - weights @ influences
    if pilot.clusters is not None:
        influences = unit_count * np.bincount(pilot.clusters, weights * influences)
        weights = np.full(unit_count, 1 / unit_count)
    if not (scale := np.abs(influences).max()):
        return UnitDeviation(0.0, None)
    squares = (influences / scale) ** 2
    mean_square = weights @ squares
    log_size_influences = squares / mean_square - 1
    if relative_baseline is not None:
        log_size_influences -= 2 * influences / relative_baseline
    return UnitDeviation(
        float(scale * math.sqrt(mean_square * unit_count / (unit_count - 1))),
        math.sqrt(weights @ log_size_influences**2 / (unit_count - 1)),
    )


def compute_bootstrap_deviation(
    statistic: Statistic, pilot: Observations, rng: Seed
) -> UnitDeviation:
    """Return the deviation from the Bayesian bootstrap, whose variance is that of n + 1 units."""
    posterior = bootstrap(
        pilot.values, _BOOTSTRAP_DRAW_COUNT, rng, counts=pilot.counts, clusters=pilot.clusters
    )
    deviation = float(statistic.compute_draws(posterior).std())
    return UnitDeviation(deviation * math.sqrt(count_units(pilot) + 1), None)


def estimate_density(
    pilot: Observations, quantile: float, effect: float, description: str, rng: Seed
) -> tuple[float, float]:
    """Return the density at a quantile and the standard error of its logarithm.

    With atoms within `effect` of the quantile, it is the mean slope of the mid-distribution
    function over that range.
    """
    levels, codes = np.unique(pilot.values, return_inverse=True)
    counts = np.bincount(codes, pilot.counts)
    radius = abs(effect)
    is_near = np.abs(levels - quantile) <= radius
    near_count = counts[is_near].sum()
    atom_count = counts[np.searchsorted(levels, quantile)]
    if atom_count < _MIN_ATOM_COUNT or 2 * atom_count <= near_count:
        if counts[is_near].max() < _MIN_ATOM_COUNT:
            # At the planned size, a group's quantile has a standard error of about effect / 4.
            spacing = np.abs(levels[levels != quantile] - quantile).min()
            return _estimate_smooth_density(pilot, quantile, max(radius / 4, spacing), rng)
        low, high = np.clip([quantile - radius, quantile + radius], levels[0], levels[-1])
        ranks = np.interp([low, high], levels, counts.cumsum() - counts / 2)
        return float(np.ptp(ranks) / pilot.size / (high - low)), near_count**-0.5
    raise InputError(
        f"{description} is on an atom: {atom_count / pilot.size:.1%} of the pilot equals "
        f"{quantile:g}, and an effect of {effect:g} may not move it; plan for the mean, or for a "
        f"proportion such as above{quantile:g}"
    )


def _estimate_smooth_density(
    pilot: Observations, center: float, radius: float, rng: Seed
) -> tuple[float, float]:
    """Average the density within `radius` of `center`, so that a narrow peak cannot dominate."""
    predictive = fit(pilot.values, kind="measurements", counts=pilot.counts)
    bounds = [center - radius, center + radius]
    masses = np.diff(predictive.posterior(_DENSITY_DRAW_COUNT, rng).cdf(bounds).values)
    return float(np.ptp(predictive.cdf(bounds)) / (2 * radius)), float(masses.std() / masses.mean())
