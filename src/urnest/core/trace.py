"""The convergence of a predictive to its limit along one simulated path."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError
from urnest.numerics.jit import Array
lazy from urnest.reporting.plots.trace import draw_trace


@dataclass(frozen=True, eq=False)
class Trace:
    """The total variation between σ_n and μ at each `n` ([S] Theorem 2.1(b))."""

    n: Array
    distance: Array

    @classmethod
    def from_distributions(
        cls, limit: RandomMeasures, distributions: Sequence[Distribution], n: Array
    ) -> Trace:
        if not limit.has_exact_masses:
            raise InputError("total variation needs a kernel whose distributions can be listed")
        values, weights = limit.get_atoms(0)
        values = values[weights > 0]
        weights = weights[weights > 0]
        masses = limit.pmf(values)[0]
        limit_heights = np.maximum(np.where(masses > 0, masses, limit.pdf(values)[0]), 1e-300)
        overlaps = []
        for distribution in distributions:
            heights = np.where(
                masses > 0, distribution.pmf(values), np.exp(distribution.logpdf(values))
            )
            overlaps.append(weights @ (np.minimum(heights, limit_heights) / limit_heights))
        return cls(n, np.maximum(1 - np.array(overlaps), 0.0))

    def to_dict(self) -> dict[str, Any]:
        return {"n": self.n.tolist(), "distance": self.distance.tolist()}

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        return draw_trace(self.n, self.distance, path)
