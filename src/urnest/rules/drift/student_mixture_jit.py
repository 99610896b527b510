"""The predictive for drifting numbers: a mixture of Student t₆ components, corrected by a table.

`state` is the record of `numbers_jit`. Nothing here changes it.
"""

import math
from typing import NamedTuple

from urnest.numerics.jit import Array, jit, jit_inline, jit_reassociate
from urnest.numerics.special import compute_z_score, log
from urnest.rules.drift.record import Record
from urnest.rules.drift.shape_table_jit import apply_table, invert_table

_MAX_ITERATIONS = 2200
"""Enough for bisection to cross the range of a float."""

type ExcludedMasses = tuple[float, float]
"""The mixture's masses outside the lower and the upper bound. The table acts on the remainder."""


class Forecast(NamedTuple):
    """The predictive at one point."""

    bin_index: int
    cdf: float
    sf: float
    log_density: float
    table_factor: float


@jit_inline
def compute_student_base(residual: float) -> float:
    """Return 6 / (6 + t²), from which the density and the tail of t₆ follow without a logarithm."""
    return 6 / (6 + min(residual * residual, 1e80))


@jit_inline
def compute_student_density(base: float) -> float:
    """Return the standard t₆ density from the result of `compute_student_base`."""
    return 15 / (16 * math.sqrt(6)) * base * base * base * math.sqrt(base)


@jit_reassociate
def _evaluate_mixture(state: Record, x: float) -> tuple[float, float, float]:
    """Return the cdf, sf and density of the uncorrected, unbounded mixture."""
    cdf = sf = density = 0.0
    for k in range(state.component_count):
        inverse_scale = 1 / state.predictive_scales[k]
        residual = (x - state.levels[k]) * inverse_scale
        base = compute_student_base(residual)
        sine = math.sqrt(min(residual * residual, 1e80) * base / 6)
        tail = (base / (1 + sine)) ** 3 * (8 + sine * (9 + 3 * sine)) / 16
        cdf += state.weights[k] * (tail if residual < 0 else 1 - tail)
        sf += state.weights[k] * (1 - tail if residual < 0 else tail)
        density += state.weights[k] * compute_student_density(base) * inverse_scale
    return cdf, sf, density


@jit
def compute_excluded_masses(state: Record) -> ExcludedMasses:
    lower = _evaluate_mixture(state, state.low)[0] if state.low > -math.inf else 0.0
    upper = _evaluate_mixture(state, state.high)[1] if state.high < math.inf else 0.0
    return lower, upper


@jit
def compute_forecast(state: Record, excluded: ExcludedMasses, x: float) -> Forecast:
    cdf, sf, density = _evaluate_mixture(state, x)
    normalizer = 1 / max(1 - excluded[0] - excluded[1], 1e-15)
    cdf = max(cdf - excluded[0], 0.0) * normalizer
    sf = max(sf - excluded[1], 0.0) * normalizer
    bin_index, cdf, sf, factor = apply_table(state, cdf, sf)
    log_density = log(max(density * normalizer * factor, 1e-320)) if density > 1e-300 else -700.0
    return Forecast(bin_index, cdf, sf, log_density, factor)


@jit
def compute_quantile(state: Record, excluded: ExcludedMasses, cdf: float, sf: float) -> float:
    """Apply Newton's method to the log of the smaller tail, safeguarded by a bracket."""
    is_lower, tail = invert_table(state, cdf, sf)
    tail = (excluded[0] if is_lower else excluded[1]) + tail * (1 - excluded[0] - excluded[1])
    sign = 1.0 if is_lower else -1.0  # an upper tail is solved as the lower tail of -x
    if tail > 0.5:
        sign = -sign
        tail = max(1 - tail, 1e-200)

    z_score = -compute_z_score(tail, 1.0)
    approximate_t = z_score * (1 + (z_score * z_score + 1) / 22)
    max_t = 1.8 * tail ** (-1 / 6)
    low = min_scale = math.inf
    high = -math.inf
    x = max_weight = 0.0
    for k in range(state.component_count):
        if state.weights[k] > 0:
            level = sign * state.levels[k]
            scale = state.predictive_scales[k]
            low = min(low, level - max_t * scale)
            high = max(high, level + 0.01 * scale)
            min_scale = min(min_scale, scale)
            if state.weights[k] > max_weight:
                x = level - approximate_t * scale
                max_weight = state.weights[k]
    for iteration in range(_MAX_ITERATIONS):
        mixture_cdf, mixture_sf, density = _evaluate_mixture(state, sign * x)
        mixture_tail = mixture_cdf if sign > 0 else mixture_sf
        residual = log(max(mixture_tail, 1e-300) / tail)
        if residual > 0:
            high = x
        else:
            low = x
        candidate = x - residual * mixture_tail / density
        is_small_step = abs(candidate - x) < 1e-3 * min_scale
        if abs(residual) < 1e-12 or (abs(residual) < 1e-5 and is_small_step):
            return sign * (candidate if is_small_step else x)
        if not low < candidate < high or iteration % 8 == 7:
            candidate = low / 2 + high / 2
        if candidate == x:
            break
        x = candidate
    return sign * x


@jit
def fill_forecasts(records: Array, points: Array, cdf: Array, sf: Array, logpdf: Array) -> None:
    state = records[0]
    excluded = compute_excluded_masses(state)
    for i in range(len(points)):
        _, cdf[i], sf[i], logpdf[i], _ = compute_forecast(state, excluded, points[i])


@jit
def fill_quantiles(
    records: Array, cdf: Array, sf: Array, out: Array, start: int, stop: int
) -> None:
    state = records[0]
    excluded = compute_excluded_masses(state)
    for i in range(start, stop):
        out[i] = compute_quantile(state, excluded, cdf[i], sf[i])
