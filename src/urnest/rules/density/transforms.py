"""Candidate transforms that make data with heavy tails, skew or sharp edges nearly normal."""

import math
from typing import NamedTuple

from urnest.rules.density.standardized_sample import StandardizedSample
from urnest.rules.density.transforms_jit import ASINH, EXPONENTIAL, LINEAR, LOG, UNIFORM

# The units of the arcsinh transforms. A smaller unit suits heavier tails.
_ASINH_UNITS = (0.4, 0.9, 2.0)
# The distances of a shifted logarithm's origin from the extreme, relative to that of the median.
_LOG_OFFSETS = (0.004, 0.03, 0.1, 0.25, 0.6, 1.5)
# Log priors relative to the linear transform. Those of a fitted edge are added to the last two.
_ASINH_LOG_PRIOR = -2.2
_BOUND_LOGARITHM_LOG_PRIOR = -0.7
_SHIFTED_LOGARITHM_LOG_PRIOR = -3.0
_EXPONENTIAL_LOG_PRIOR = -1.0
_UNIFORM_LOG_PRIOR = -0.5
# The sample sizes from which an origin or an edge is fitted, and from which the ends are examined.
_MIN_FITTED_EDGE_SIZE = 8
_MIN_UNBOUNDED_SIZE = 4
# The largest ranges that a transform can fit: in standardized units, and for the exponential in
# units of its mean.
_MAX_LINEAR_RANGE = 1e10
_MAX_UNIFORM_RANGE = 100
_MAX_EXPONENTIAL_RANGE = 30
# The data reach a bound if their extreme is within this many spacings of it.
_MAX_BOUND_SPACINGS = 4


class DataTransform(NamedTuple):
    """A monotone function of u = (y − origin) / unit. A negative unit reflects the data."""

    family: int
    origin: float
    unit: float
    log_prior: float
    edges: tuple[float, float] = (-math.inf, math.inf)
    """The points at which the density is discontinuous, and a short tail begins."""


class _DataEnd(NamedTuple):
    """One end of the data, modelled as a sharp edge."""

    inward: int
    extreme: float
    bound: float
    spacing: float
    edge: float
    origin: float
    log_prior: float


def _locate_end(
    sample: StandardizedSample, extreme: float, bound: float, spacing: float, inward: int
) -> _DataEnd:
    distance = abs(extreme - bound)
    if distance < _MAX_BOUND_SPACINGS * spacing or sample.is_periodic:
        origin = extreme - inward * max(spacing, distance * 1.001)
        return _DataEnd(inward, extreme, bound, spacing, bound, origin, 0.0)
    # A fitted edge is accurate to about 1/n of the range, so its Occam factor is about log n.
    penalty = max(math.log(min(sample.n, 10 * len(sample.weights))) - 1.5, 0.5)
    return _DataEnd(inward, extreme, bound, spacing, extreme, extreme - inward * spacing, -penalty)


def _list_one_sided_transforms(
    sample: StandardizedSample, end: _DataEnd
) -> list[list[DataTransform]]:
    """Return the groups of exponential and logarithmic transforms with an origin at `end`."""
    groups = []
    logarithms = []
    if math.isfinite(end.bound):
        origin = end.bound - end.inward * end.spacing if end.bound == end.extreme else end.bound
        logarithms.append(DataTransform(LOG, origin, end.inward, _BOUND_LOGARITHM_LOG_PRIOR))
    skew_sign = 1 if sample.maximum - sample.median > sample.median - sample.minimum else -1
    if end.inward == skew_sign and sample.n >= _MIN_FITTED_EDGE_SIZE:
        radius = abs(sample.median - end.extreme) or 1.0
        for offset in sorted({max(radius * ratio, end.spacing) for ratio in _LOG_OFFSETS}):
            origin = end.extreme - end.inward * offset
            logarithms.append(DataTransform(LOG, origin, end.inward, _SHIFTED_LOGARITHM_LOG_PRIOR))
        unit = sample.mean - end.origin
        if sample.maximum - sample.minimum < _MAX_EXPONENTIAL_RANGE * abs(unit):
            edges = (end.edge, math.inf) if end.inward > 0 else (-math.inf, end.edge)
            log_prior = end.log_prior + _EXPONENTIAL_LOG_PRIOR
            groups.append([DataTransform(EXPONENTIAL, end.origin, unit, log_prior, edges)])
    if logarithms:
        groups.append(logarithms)
    return groups


def list_candidate_transforms(sample: StandardizedSample) -> list[list[DataTransform]]:
    """Return the transforms to fit, in groups that differ only in their origin or unit."""
    data_range = sample.maximum - sample.minimum
    low = max(sample.low, sample.zero)
    groups = []
    if data_range < _MAX_LINEAR_RANGE:
        groups.append([DataTransform(LINEAR, sample.median, 1.0, 0.0)])
    if not sample.is_periodic:
        groups.append(
            [DataTransform(ASINH, sample.median, unit, _ASINH_LOG_PRIOR) for unit in _ASINH_UNITS]
        )
    if sample.n < _MIN_UNBOUNDED_SIZE and not math.isfinite(low):
        return groups
    lower_spacing, upper_spacing = sample.end_spacings
    lower = _locate_end(sample, sample.minimum, low, lower_spacing, 1)
    upper = _locate_end(sample, sample.maximum, sample.high, upper_spacing, -1)
    if not sample.is_periodic:
        groups += _list_one_sided_transforms(sample, lower)
        groups += _list_one_sided_transforms(sample, upper)
    if sample.n >= _MIN_FITTED_EDGE_SIZE and data_range < _MAX_UNIFORM_RANGE:
        edge_log_prior = lower.log_prior + upper.log_prior
        log_prior = 0.0 if sample.is_periodic else edge_log_prior + _UNIFORM_LOG_PRIOR
        width = upper.origin - lower.origin
        edges = (lower.edge, upper.edge)
        groups.append([DataTransform(UNIFORM, lower.origin, width, log_prior, edges)])
    return groups
