"""Elementary and normal functions without branches or library calls, so that loops vectorise.

The polynomials are Chebyshev interpolants of the standard library's functions, good to 1e-12.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.polynomial import chebyshev

from urnest.numerics.arrays import as_float_array, as_float_vector
from urnest.numerics.jit import Array, evaluate_polynomial, jit, jit_inline
from urnest.numerics.threads import run_parallel

MAX_Z_SCORE = 37.0
"""The bound on z-scores. The tail probability underflows slightly beyond it."""
LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)

_MIN_STIRLING_ARGUMENT = 1e3
"""From here on, two terms of Stirling's series reach float64 precision."""
_LOG_TWO = math.log(2.0)
_LOG_TWO_HIGH = float(np.float32(_LOG_TWO))
_LOG_TWO_LOW = (_LOG_TWO - _LOG_TWO_HIGH) + 2.3190468138462996e-17
_MIN_TAIL_PROBABILITY = 0.5 * math.erfc(MAX_Z_SCORE / math.sqrt(2))


def _fit_polynomial(function: Callable[[float], float], degree: int) -> Array:
    """Coefficients, highest first, of a polynomial close to `function` on [-1, 1]."""
    series = chebyshev.chebinterpolate(np.vectorize(function), degree)
    return chebyshev.cheb2poly(series)[::-1].copy()  # type: ignore[no-untyped-call,unused-ignore]


_MIN_RECIPROCAL = 4 / (4 + MAX_Z_SCORE)


def _compute_scaled_tail(abscissa: float) -> float:
    """Φ(−z) · exp(z²/2) / t, where t = 4 / (4 + z) is linear in `abscissa`."""
    reciprocal = _MIN_RECIPROCAL + (1 - _MIN_RECIPROCAL) * (abscissa + 1) / 2
    z_score = 4 / reciprocal - 4
    return 0.5 * math.erfc(z_score / math.sqrt(2)) * math.exp(z_score * z_score / 2) / reciprocal


_MIN_LOG_RADIUS = math.log(-2 * math.log(0.5))
_MAX_LOG_RADIUS = math.log(-2 * math.log(_MIN_TAIL_PROBABILITY))


def _compute_z_score_ratio(abscissa: float) -> float:
    """z / r, where r² = −2 log Φ(−z) and log r² is linear in `abscissa`."""
    squared_radius = math.exp(
        _MIN_LOG_RADIUS + (_MAX_LOG_RADIUS - _MIN_LOG_RADIUS) * (abscissa + 1) / 2
    )
    return -NormalDist().inv_cdf(math.exp(-squared_radius / 2)) / math.sqrt(squared_radius)


_EXP_COEFFICIENTS = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_LOG_COEFFICIENTS = tuple(2 / k for k in range(19, 0, -2))
_TAIL_COEFFICIENTS = tuple(_fit_polynomial(_compute_scaled_tail, 19))
_Z_SCORE_COEFFICIENTS = tuple(_fit_polynomial(_compute_z_score_ratio, 23))
_LOG_FLOAT32_COEFFICIENTS = tuple(
    np.float32(coefficient / 0.42 ** (7 - k))
    for k, coefficient in enumerate(_fit_polynomial(lambda s: math.log1p(0.42 * s) / (0.42 * s), 7))
)


@jit_inline
def exp(x: float) -> float:
    """e^x, flushed to zero under 1e-307 and capped at 1e307."""
    clipped = min(max(x, -707.0), 707.0)
    exponent = np.floor(clipped * (1 / _LOG_TWO) + 0.5)
    remainder = (clipped - exponent * _LOG_TWO_HIGH) - exponent * _LOG_TWO_LOW
    # Adding 2^52 leaves the integer in the low bits, which needs no 64-bit conversion.
    bits = np.float64(exponent + (2.0**52 + 1023)).view(np.int64)
    result = evaluate_polynomial(_EXP_COEFFICIENTS, remainder) * np.int64(bits << 52).view(
        np.float64
    )
    return result if x > -707.0 else 0.0


@jit_inline
def log(x: float) -> float:
    """The logarithm of a positive number."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    return np.int32(exponent) * _LOG_TWO + ratio * evaluate_polynomial(
        _LOG_COEFFICIENTS, ratio * ratio
    )


@jit_inline
def log_float32(x: np.float32) -> np.float32:
    """The logarithm in single precision, which is enough for a random weight."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23
    remainder = np.int32(bits - (exponent << 23)).view(np.float32) - np.float32(1)
    return np.float32(np.int32(exponent)) * np.float32(_LOG_TWO) + remainder * evaluate_polynomial(
        _LOG_FLOAT32_COEFFICIENTS, remainder
    )


@jit_inline
def normal_cdf_sf(z_score: float) -> tuple[float, float]:
    """Φ(z_score) and 1 − Φ(z_score), each to full relative precision."""
    reciprocal = 4 / (4 + min(abs(z_score), MAX_Z_SCORE))
    abscissa = (reciprocal - _MIN_RECIPROCAL) * (2 / (1 - _MIN_RECIPROCAL)) - 1
    tail = (
        exp(-0.5 * z_score * z_score)
        * reciprocal
        * evaluate_polynomial(_TAIL_COEFFICIENTS, abscissa)
    )
    return (tail, 1 - tail) if z_score < 0 else (1 - tail, tail)


@jit_inline
def compute_z_score(cdf: float, sf: float) -> float:
    """Φ⁻¹ of a probability, given with its complement to keep the upper tail precise."""
    squared_radius = -2 * log(min(max(min(cdf, sf), _MIN_TAIL_PROBABILITY), 0.5))
    abscissa = (log(squared_radius) - _MIN_LOG_RADIUS) * (
        2 / (_MAX_LOG_RADIUS - _MIN_LOG_RADIUS)
    ) - 1
    magnitude = math.sqrt(squared_radius) * evaluate_polynomial(_Z_SCORE_COEFFICIENTS, abscissa)
    return -magnitude if cdf < sf else magnitude


@jit_inline
def log_rising_factorial(start: float, steps: float) -> float:
    """log Γ(start + steps) − log Γ(start), without cancellation when `start` is large."""
    if start < _MIN_STIRLING_ARGUMENT:
        return math.lgamma(start + steps) - math.lgamma(start)
    end = start + steps
    series = (1 / end - 1 / start) / 12 - (1 / end**3 - 1 / start**3) / 360
    return (start - 0.5) * math.log1p(steps / start) + steps * (math.log(end) - 1) + series


@jit
def _fill_cdf(z_scores: Array, out: Array) -> None:
    for i in range(len(z_scores)):
        out[i] = normal_cdf_sf(z_scores[i])[0]


@jit
def _fill_z_scores(cdf: Array, sf: Array, out: Array) -> None:
    for i in range(len(cdf)):
        out[i] = compute_z_score(cdf[i], sf[i])


@jit
def _fill_log_rising_factorials(starts: Array, steps: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = log_rising_factorial(starts[i], steps[i]) if steps[i] else 0.0


def log_rising_factorials(starts: Array | float, steps: Array | float) -> Array:
    """`log_rising_factorial` of arrays that broadcast together."""
    starts, steps = np.broadcast_arrays(starts, steps)
    out = np.empty(starts.shape)
    _fill_log_rising_factorials(
        as_float_vector(starts.copy()), as_float_vector(steps.copy()), out.reshape(-1)
    )
    return out


def normal_cdf(z_scores: Array) -> Array:
    """Φ of an array."""
    out = np.empty(np.shape(z_scores))
    _fill_cdf(as_float_vector(z_scores), out.reshape(-1))
    return out


def compute_z_scores(cdf: Array, sf: Array | None = None) -> Array:
    """Φ⁻¹ of an array of probabilities, with `sf` = 1 − `cdf` where that is more precise."""
    out = np.empty(np.shape(cdf))
    _fill_z_scores(
        as_float_vector(cdf),
        as_float_vector(1 - cdf if sf is None else sf),
        out.reshape(-1),
    )
    return out


@jit
def _fill_masses(z_scores: Array, out: Array) -> None:
    # The cdf at negative edges and −sf at the others, so that both tails keep their precision.
    signed_tails = np.zeros(z_scores.shape[1] + 2)
    for row in range(len(z_scores)):
        edges = z_scores[row]
        interior_tails = signed_tails[1:]
        masses = out[row]
        for k in range(len(edges)):
            cdf, sf = normal_cdf_sf(edges[k])
            interior_tails[k] = cdf if edges[k] < 0 else -sf
        for k in range(len(masses)):
            masses[k] = interior_tails[k] - signed_tails[k]
        masses[np.sum(edges < 0)] += 1
        for k in range(len(masses)):
            masses[k] = max(masses[k], 0.0)


def compute_normal_cell_masses(z_scores: Array) -> Array:
    """The normal probabilities of the k + 1 cells that each row's k ascending z-scores delimit."""
    rows = as_float_array(z_scores)
    out = np.empty((len(z_scores), z_scores.shape[1] + 1))
    run_parallel(
        lambda start, stop: _fill_masses(rows[start:stop], out[start:stop]),
        len(rows),
        3 * rows.shape[1],
    )
    return out


def compute_normal_masses(z_scores: Array) -> Array:
    """The normal probabilities between successive z-scores."""
    return compute_normal_cell_masses(z_scores[None])[0, 1:-1]
