"""Conversion of a `Distribution` to a frozen SciPy distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution
from urnest.errors import InputTypeError
from urnest.numerics.jit import Array


def _build_elementwise_method(function: Callable[[Array], Array]) -> Callable[[Any, Array], Array]:
    """Wrap a function of a vector as a method that accepts any shape."""

    def evaluate_points(_self: Any, points: Array) -> Array:
        return function(np.ravel(points).astype(float)).reshape(np.shape(points))

    return evaluate_points


def to_scipy(distribution: Distribution) -> Any:
    """Return a frozen `rv_discrete` or `rv_continuous` that delegates to `distribution`."""
    finite = distribution.as_finite()
    if finite is not None and finite.has_scalar_labels:
        labels = finite.labels.astype(np.int64) if finite.labels.dtype == bool else finite.labels
        return stats.rv_discrete(values=(labels, finite.masses))()
    if distribution.space != NUMBERS:
        raise InputTypeError("to_scipy needs observations that are single numbers")
    nodes, weights = distribution.get_support_points()
    has_atoms = distribution.pmf(nodes).any()
    if has_atoms and (distribution.has_density or (nodes != np.floor(nodes)).any()):
        raise InputTypeError(
            "SciPy has no distribution with both atoms and a density; call the predictive's cdf, "
            "icdf and sample instead"
        )

    def sample(_self: Any, size: Any = None, random_state: Any = None) -> Array:
        generator = np.random.default_rng(int.from_bytes(random_state.bytes(8)))
        return distribution.sample(int(np.prod(size)), generator).reshape(size)

    functions: dict[str, Callable[[Array], Array]] = {
        "_cdf": lambda points: distribution.cdf_sf(points)[0],
        "_sf": lambda points: distribution.cdf_sf(points)[1],
        "_ppf": lambda cdf: distribution.inverse_cdf(cdf, 1 - cdf),
        "_isf": lambda sf: distribution.inverse_cdf(1 - sf, sf),
    }
    if has_atoms:
        functions["_pmf"] = distribution.pmf
    else:
        functions["_pdf"] = lambda points: np.exp(distribution.logpdf(points))
    methods = {name: _build_elementwise_method(function) for name, function in functions.items()}
    methods["_rvs"] = sample
    methods["_munp"] = lambda _self, order: weights @ nodes**order
    low, high = distribution.inverse_cdf(np.array([0.0, 1.0]), np.array([1.0, 0.0]))
    family = type("Predictive", (stats.rv_discrete if has_atoms else stats.rv_continuous,), methods)
    return family(a=low, b=high, name="predictive")()
