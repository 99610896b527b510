"""Conversion of a user's `base` argument to a `Distribution`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from urnest.data.columns import parse_weights
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.mixture import MixtureDistribution
from urnest.distributions.scipy_bases import adapt_scipy_distribution
from urnest.errors import InputTypeError

Base = Any
"""A SciPy distribution, a mapping of label to probability, `Unseen()` or a predictive."""


def as_distribution(base: Base) -> Distribution:
    """Validate and convert a base."""
    if isinstance(base, Distribution):
        return base
    if isinstance(base, Mapping):
        return _convert_mapping(base)
    if hasattr(base, "get_distribution"):
        return base.get_distribution()
    if _is_distribution(base):
        return adapt_scipy_distribution(base).tabulate(allow_truncation=False)
    raise InputTypeError(
        f"the base is {base!r}; it must be a SciPy distribution, a dict of label to probability, "
        "or Unseen()"
    )


def parse_measure(measure: Base) -> tuple[float, Distribution]:
    """Return the total mass and the distribution of a base, or of a dict of unnormalised masses."""
    if not isinstance(measure, Mapping):
        return 1.0, as_distribution(measure)
    masses = parse_weights(list(measure.values()), "masses", len(measure))
    if not (total := float(masses.sum())):
        return 0.0, FiniteDistribution(np.empty(0), np.empty(0))
    return total, as_distribution(dict(zip(measure, masses / total, strict=True)))


def _is_distribution(value: Any) -> bool:
    if isinstance(value, type):
        return False
    return isinstance(value, Distribution) or hasattr(value, "rvs") or hasattr(value, "icdf")


def _convert_mapping(probabilities: Mapping[Any, Any]) -> Distribution:
    """Convert a mapping whose keys are labels, or whole distributions such as `Unseen()`."""
    table = FiniteDistribution.from_mapping(probabilities)
    if table.labels.dtype != object or not any(map(_is_distribution, probabilities)):
        return table
    is_label = np.array([not _is_distribution(key) for key in probabilities])
    parts = [as_distribution(key) for key in table.labels[~is_label]]
    weights = table.masses[~is_label].tolist()
    if label_weight := table.masses[is_label].sum():
        space = parts[0].space
        labels = space.parse_rows(table.labels[is_label])[0]
        parts.append(FiniteDistribution(labels, table.masses[is_label] / label_weight, space))
        weights.append(label_weight)
    return MixtureDistribution(weights, parts)
