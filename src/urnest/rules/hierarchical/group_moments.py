"""Means and variances of groups, and the shrinkage of those variances towards a common one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from urnest.numerics.jit import Array

_PRIOR_DEGREES = np.geomspace(3, 300, 12)
"""The candidate degrees of freedom of the inverse-χ² prior of a group's variance."""
_MIN_RELATIVE_VARIANCE = 1e-12
"""The variance within constant groups, relative to that of all rows."""
_MAX_STUDENT_FACTOR = 3.0


@dataclass(frozen=True, eq=False)
class GroupMoments:
    sizes: Array
    means: Array
    """0 for a group without rows."""
    squares: Array
    """The sum of squared deviations from each mean."""

    @classmethod
    def from_rows(
        cls, values: Array, counts: Array | None, codes: Array, count: int
    ) -> GroupMoments:
        weights = np.ones(len(values)) if counts is None else counts
        sizes = np.bincount(codes, weights, count)
        means = np.bincount(codes, weights * values, count) / np.maximum(sizes, 1)
        return cls(sizes, means, np.bincount(codes, weights * (values - means[codes]) ** 2, count))

    @property
    def degrees(self) -> Array:
        return np.maximum(self.sizes - 1, 0)

    @property
    def grand_mean(self) -> float:
        return float(self.sizes @ self.means / self.sizes.sum())

    @property
    def total_variance(self) -> float:
        between = self.sizes @ (self.means - self.grand_mean) ** 2
        return float((between + self.squares.sum()) / self.sizes.sum()) or 1.0

    @property
    def within_variance(self) -> float:
        """Groups of one row do not show it, so it is then half of the total."""
        if not (degrees := self.degrees.sum()):
            return self.total_variance / 2
        return max(
            float(self.squares.sum() / degrees), _MIN_RELATIVE_VARIANCE * self.total_variance
        )

    @property
    def student_factor(self) -> float:
        """The variance of Student's t, which allows for the error of `within_variance`."""
        degrees = float(self.degrees.sum())
        return degrees / (degrees - 2) if degrees > 3 else _MAX_STUDENT_FACTOR

    def estimate_prior_degrees(self) -> float:
        """Return the degrees of freedom under which the groups' variances are most probable."""
        prior = _PRIOR_DEGREES[:, None]
        prior_squares = (prior - 2) * self.within_variance
        degrees, frequencies = np.unique_counts(self.degrees)
        log_likelihoods = (gammaln((prior + degrees) / 2) - gammaln(prior / 2)) @ frequencies
        terms = prior * np.log(prior_squares) - (prior + self.degrees) * np.log(
            prior_squares + self.squares
        )
        log_likelihoods += terms.sum(axis=1) / 2
        weights = np.exp(log_likelihoods - log_likelihoods.max())
        return float(np.exp(weights @ np.log(_PRIOR_DEGREES) / weights.sum()))

    def shrink_variances(self, prior_variances: Array | float, prior_degrees: float) -> Array:
        """Return the posterior mean of each group's variance."""
        prior_weight = prior_degrees - 2
        return (prior_weight * prior_variances + self.squares) / (prior_weight + self.degrees)
