"""The test for a sample ratio mismatch: group sizes that the intended allocation cannot explain."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, chdtrc

from urnest.errors import InputError
from urnest.numerics.jit import Array

_SIGNIFICANCE = 0.001
"""Every experiment is tested, so a false alarm must be rare."""


def parse_allocation(allocation: Any, names: list[Any]) -> Array:
    """Return the intended proportion of each of `names`, the control first."""
    parts = allocation
    if isinstance(allocation, Mapping):
        if set(allocation) != set(names):
            raise InputError(f"allocation has the keys {list(allocation)}; the groups are {names}")
        parts = [allocation[name] for name in names]
    elif isinstance(allocation, str):
        parts = allocation.split(":")
    try:
        weights = np.array(parts, np.float64)
    except TypeError, ValueError:
        weights = np.empty(0)
    if weights.shape != (len(names),) or not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError(
            f"allocation is {allocation!r}; it must have a positive number for each of the groups "
            f"{names}, as in {':'.join(['1'] * len(names))}"
        )
    weights /= weights.max()
    return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class SampleRatioTest:
    """The numbers of units in the groups, and their intended proportions."""

    counts: Array
    proportions: Array

    @property
    def pvalue(self) -> float:
        """Twice the smaller binomial tail for two groups, and Pearson's χ² test for more."""
        if len(self.counts) == 2:
            upper_tails = betainc(self.counts, self.counts[::-1] + 1, self.proportions)
            return min(2 * float(upper_tails.min()), 1.0)
        expected = self.counts.sum() * self.proportions
        return float(chdtrc(len(expected) - 1, ((self.counts - expected) ** 2 / expected).sum()))

    @property
    def has_failed(self) -> bool:
        return self.pvalue < _SIGNIFICANCE

    def describe(self, titles: list[str]) -> str:
        pvalue = "p < 1e-300" if self.pvalue < 1e-300 else f"p = {self.pvalue:.2g}"
        if not self.has_failed:
            return f"The group sizes agree with the allocation ({pvalue})."
        shares = zip(titles, self.counts / self.counts.sum(), self.proportions, strict=True)
        details = "; ".join(
            f"{title} has {observed:.1%} of the units, against {expected:.1%} intended"
            for title, observed, expected in shares
        )
        return (
            f"Sample ratio mismatch ({pvalue}): {details}. Assignment or logging is probably "
            "broken, so the results may be biased."
        )
