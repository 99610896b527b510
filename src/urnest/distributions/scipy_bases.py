"""Adapters from SciPy's distributions to `Distribution`."""

import math
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import special, stats

from urnest.data.space import Space
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.quantiles import invert_cdf
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.special import normal_cdf

_MAX_LISTED_VALUES = 20_000
"""The maximum number of values of a discrete base in a table or among the breakpoints."""
_MAX_TRUNCATED_MASS = 1e-13
_LOG_SQRT_TWO_PI = np.log(np.sqrt(2 * np.pi))
_MIN_BREAKPOINT_Z_SCORE = -7.0
"""The breakpoints of a discrete base start at this quantile, below which the mass is 1e-12."""
_CIRCULAR_FAMILIES = frozendict(
    vonmises="vonmises_line", vonmises_line="vonmises_line", wrapcauchy="wrapcauchy"
)
"""For each circular family, the one whose support is a single period."""


def adapt_scipy_distribution(source: Any) -> Distribution:
    """Wrap a frozen or new-style SciPy distribution, or an object with the same methods."""
    if hasattr(source, "xk"):
        return _ShiftedDiscreteAdapter(source, 0)
    if not hasattr(source, "dist") or not _is_from_scipy(source):
        return _SciPyAdapter(source)
    if getattr(source.dist, "name", None) in _CIRCULAR_FAMILIES:
        return _CircularAdapter(source)
    if type(source.dist) is type(stats.norm):
        _, location, scale = _split_parameters(source)
        is_scalar = isinstance(location, int | float) and isinstance(scale, int | float)
        if is_scalar and math.isfinite(location) and 0 < scale < math.inf:
            return _NormalAdapter(source, location, scale)
    if isinstance(source.dist, stats.rv_discrete):
        shapes, location, _ = _split_parameters(source)
        if np.ndim(location) == 0 and (location != 0 or hasattr(source.dist, "xk")):
            return _ShiftedDiscreteAdapter(source.dist(**shapes), location)
    return _SciPyAdapter(source)


def _is_from_scipy(source: Any) -> bool:
    return type(source).__module__.startswith("scipy.")


def _split_parameters(frozen: Any) -> tuple[dict[str, Any], Any, Any]:
    """Return the shape parameters, `loc` and `scale` of a frozen univariate distribution."""
    shape_names = (frozen.dist.shapes or "").replace(",", " ").split()
    arguments = dict(zip([*shape_names, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
    shapes = {name: arguments[name] for name in shape_names}
    return shapes, arguments.get("loc", 0), arguments.get("scale", 1)


class _SciPyAdapter(Distribution):
    """SciPy's frozen and new-style distributions differ only in the names of their methods."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._is_frozen = hasattr(source, "rvs")
        try:
            samples = self._sample_source(2, np.random.default_rng(0))
        except (TypeError, ValueError) as error:
            raise InputError(f"the base's parameters are missing or impossible: {error}") from None
        if np.isnan(samples).any():
            raise InputError("the base's parameters are impossible: its samples are NaN")
        self.space = Space(is_numeric=True, shape=samples.shape[1:])
        self.has_density = not self._is_source_discrete(samples)

    def _is_source_discrete(self, samples: Array) -> bool:
        if self._is_frozen:
            return hasattr(self._source, "pmf")
        if _is_from_scipy(self._source):
            # SciPy does not export this class, and `pmf` of a transformed distribution recurses.
            return any(cls.__name__ == "DiscreteDistribution" for cls in type(self._source).__mro__)
        return hasattr(self._source, "pmf") and bool(np.any(self._source.pmf(samples) > 0))

    def _sample_source(self, size: int, generator: np.random.Generator) -> Array:
        if self._is_frozen:
            return np.asarray(self._source.rvs(size=size, random_state=generator), np.float64)
        return np.asarray(self._source.sample(size, rng=generator), np.float64)

    def _call_source(self, frozen_name: str, new_style_name: str, points: Array) -> Array:
        method = getattr(self._source, frozen_name if self._is_frozen else new_style_name)
        with np.errstate(all="ignore"):
            return np.asarray(method(points), np.float64).reshape(len(points))

    def _list_values(self, low: float, high: float) -> Array:
        """Return the values of a discrete base between two values of the source, inclusive."""
        return np.arange(low, high + 1)

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        # SciPy's multivariate distributions drop the first axis of a sample of size one.
        return self._sample_source(max(size, 2), generator)[:size]

    def pmf(self, points: Array) -> Array:
        return super().pmf(points) if self.has_density else self._call_source("pmf", "pmf", points)

    def logpdf(self, points: Array) -> Array:
        if not self.has_density or not len(points):
            return super().logpdf(points)
        # Only SciPy's multivariate Dirichlet expects one point per column.
        is_transposed = type(self._source).__name__ == "dirichlet_frozen"
        with np.errstate(all="ignore"):
            log_densities = self._source.logpdf(points.T if is_transposed else points)
        log_densities = np.reshape(log_densities, len(points))
        return np.where(np.isnan(log_densities), -np.inf, log_densities)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        if self.space.shape:
            return super().cdf_sf(points)
        if not (self.has_density or self._is_frozen):
            points = np.floor(points)  # new-style discrete CDFs interpolate between integers
        return self._call_source("cdf", "cdf", points), self._call_source("sf", "ccdf", points)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        if self.space.shape:
            return super().inverse_cdf(cdf, sf)
        is_upper_tail = cdf > sf
        points = np.empty(len(cdf))
        points[~is_upper_tail] = self._call_source("ppf", "icdf", cdf[~is_upper_tail])
        points[is_upper_tail] = self._call_source("isf", "iccdf", sf[is_upper_tail])
        # SciPy's discrete `isf` rounds 1 − sf to 1 in the far tail, and returns NaN or infinity.
        if not self.has_density and (is_lost := ~np.isfinite(points) & (sf > 0) & (cdf > 0)).any():
            points[is_lost] = self._bisect_source(cdf[is_lost], sf[is_lost])
        return points.clip(*self._source.support())

    def _bisect_source(self, cdf: Array, sf: Array) -> Array:
        """Return quantiles of the source itself, before any shift that a subclass applies."""
        return invert_cdf(partial(_SciPyAdapter.cdf_sf, self), cdf, sf)

    def mean(self) -> Any:
        mean = getattr(self._source, "mean", None)
        if mean is None:
            return self._source.loc
        return mean() if callable(mean) else mean

    def get_breakpoints(self) -> Array:
        if self.has_density:
            return super().get_breakpoints()
        low = self.from_z_scores(np.array([_MIN_BREAKPOINT_Z_SCORE]))[0]
        return self.to_z_scores(low + np.arange(_MAX_LISTED_VALUES))

    def tabulate(self, *, allow_truncation: bool = True) -> Distribution:
        if self.has_density or self.space.shape:
            return self
        low, high = self._source.support()
        needs_truncation = high - low > _MAX_LISTED_VALUES
        if needs_truncation:
            if not allow_truncation:
                return self
            low = max(low, self._source.median() - _MAX_LISTED_VALUES // 2)
            high = min(high, low + _MAX_LISTED_VALUES)
        values = self._list_values(low, high)
        masses = self.pmf(values)
        total = masses.sum()
        if needs_truncation and total < 1 - _MAX_TRUNCATED_MASS:
            return self
        if allow_truncation:
            values = values[masses > 0]
            masses = masses[masses > 0]
        return FiniteDistribution(values, masses / total, self.space)


class _NormalAdapter(_SciPyAdapter):
    """SciPy's formulas for the most common base, without its argument checks on every call.

    Those checks dominate the time of rules that step through one observation at a time.
    """

    def __init__(self, source: Any, location: float, scale: float) -> None:
        self._location = location
        self._scale = scale
        super().__init__(source)

    def _standardize(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return (np.asarray(points, np.float64).reshape(-1) - self._location) / self._scale

    def _sample_source(self, size: int, generator: np.random.Generator) -> Array:
        return generator.standard_normal(size) * self._scale + self._location

    def logpdf(self, points: Array) -> Array:
        z_scores = self._standardize(points)
        with np.errstate(over="ignore"):
            log_densities = -(z_scores**2) / 2 - _LOG_SQRT_TWO_PI - np.log(self._scale)
        return np.where(np.isnan(log_densities), -np.inf, log_densities)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        z_scores = self._standardize(points)
        return special.ndtr(z_scores), special.ndtr(-z_scores)

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        is_upper_tail = cdf > sf
        z_scores = special.ndtri(np.where(is_upper_tail, sf, cdf))
        with np.errstate(over="ignore"):
            return np.where(is_upper_tail, -z_scores, z_scores) * self._scale + self._location


class _CircularAdapter(_SciPyAdapter):
    """One period of a circular distribution, which `loc` and `scale` move along the line.

    SciPy wraps the samples into a fixed period, but not the distribution function.
    """

    def __init__(self, source: Any) -> None:
        shapes, self._location, self._scale = _split_parameters(source)
        family = getattr(stats, _CIRCULAR_FAMILIES[source.dist.name])
        self._standard = family(**shapes)
        super().__init__(family(**shapes, loc=self._location, scale=self._scale))

    def _sample_source(self, size: int, generator: np.random.Generator) -> Array:
        if not self._scale > 0:
            raise InputError(f"scale is {self._scale!r}; it must be positive")
        return self._location + self._scale * self._standard.rvs(size, generator)


class _ShiftedDiscreteAdapter(_SciPyAdapter):
    """A discrete distribution plus `location`, whose values need not be integers.

    SciPy truncates the shifted samples, and loses mass where `(value + loc) − loc != value`.
    """

    def __init__(self, unshifted: Any, location: float) -> None:
        if not math.isfinite(location):
            raise InputError(f"the base's loc is {location!r}; it must be finite")
        self._location = location
        self._table = getattr(getattr(unshifted, "dist", unshifted), "xk", None)
        """The unshifted values of `rv_discrete(values=…)`; None for a distribution on integers."""
        super().__init__(unshifted)

    def _floor_to_support(self, points: Array) -> Array:
        """For each point, the largest unshifted value whose shifted value does not exceed it."""
        if self._table is not None:
            indices = np.searchsorted(self._table + self._location, points, side="right")
            return np.append(-np.inf, self._table)[indices]
        nearest = np.round(points - self._location)
        return nearest - (nearest + self._location > points)

    def _list_values(self, low: float, high: float) -> Array:
        unshifted = super()._list_values(low, high) if self._table is None else self._table
        return unshifted + self._location

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        return super().sample(size, generator) + self._location

    def pmf(self, points: Array) -> Array:
        values = self._floor_to_support(points)
        return np.where(values + self._location == points, super().pmf(values), 0.0)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        return super().cdf_sf(self._floor_to_support(points))

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        return super().inverse_cdf(cdf, sf) + self._location

    def mean(self) -> Any:
        return super().mean() + self._location

    def get_breakpoints(self) -> Array:
        z_score = np.array([_MIN_BREAKPOINT_Z_SCORE])
        low = super().inverse_cdf(normal_cdf(z_score), normal_cdf(-z_score))[0]
        return self.to_z_scores(self._list_values(low, low + _MAX_LISTED_VALUES - 1))
