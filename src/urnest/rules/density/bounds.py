"""Bounds that a sample's signs and ties show, and the log score of a value beyond them."""

import math

import numpy as np

from urnest.distributions.base import Distribution
from urnest.distributions.delegating import DelegatingDistribution
from urnest.numerics.jit import Array
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.ties import count_repeats, find_lattice_step

MIN_POSITIVE_SIZE = 5
"""This many observations without a negative one show that zero is a bound."""
# Fewer show it if their minimum is at least this many times their range.
_MIN_POSITIVE_RANGES = 3
# Ties at an extreme show a bound if rounding gives them at most this probability, and explains at
# most the inverse of this ratio of them.
_MAX_TIE_PROBABILITY = 0.005
_MIN_REPEAT_RATIO = 3
# The number of values next to an extreme that give the density there.
_NEIGHBOR_COUNT = 3
# A discrete scale ends where the next level is absent although this many were expected on it.
_MIN_ABSENT_COUNT = 8
# The probability with which a log score allows for a value that the learned support excludes.
_LOG_ESCAPE_PROBABILITY = math.log(1e-5)


def is_clearly_positive(sketch: QuantileSketch) -> bool:
    """Return whether the signs show that zero is a lower bound."""
    minimum, maximum = sketch.values[[0, -1]].tolist()
    if minimum < 0 or maximum == 0:
        return False
    if sketch.total >= MIN_POSITIVE_SIZE:
        return True
    return bool(maximum > minimum >= _MIN_POSITIVE_RANGES * (maximum - minimum))


def find_bounded_sides(sketch: QuantileSketch, *, is_discrete: bool) -> tuple[bool, bool]:
    """Return whether the minimum, and whether the maximum, is a bound of the distribution."""
    repeats = count_repeats(sketch)
    if len(repeats) < 2 or not (repeats[0] or repeats[-1]):
        return False, False
    step = find_lattice_step(sketch.values[sketch.is_exact])
    # Heaping and duplicated rows cause ties too, at about the rate of the interior values.
    tie_rate = np.count_nonzero(repeats[1:-1]) / max(len(repeats) - 2, 1)

    def is_bound(inward: slice) -> bool:
        values = sketch.values[inward]
        weights = sketch.weights[inward]
        repeat_count = repeats[inward][0]
        if is_discrete and weights[0] * min(weights[0] / weights[1], 1) >= _MIN_ABSENT_COUNT:
            return True
        neighbors = slice(1, 1 + _NEIGHBOR_COUNT)
        # The other extreme may be an atom too, so it counts as one observation.
        neighbor_weights = np.append(weights[:-1], 1)[neighbors] if len(values) > 2 else weights[1:]
        densities = neighbor_weights.cumsum() / np.abs(values[neighbors] - values[0])
        expected = max(step * densities[-1], neighbor_weights.mean() - 1, tie_rate, 1e-300)
        log_probability = repeat_count * math.log(expected) - math.lgamma(repeat_count + 1)
        is_significant = log_probability - expected < math.log(_MAX_TIE_PROBABILITY)
        return bool(is_significant and repeat_count > _MIN_REPEAT_RATIO * expected)

    return is_bound(slice(None)), is_bound(slice(None, None, -1))


def compute_escape_scores(sketch: QuantileSketch, points: Array) -> Array:
    """Return finite log scores for points outside the learned support, from a Cauchy density."""
    minimum, maximum = sketch.values[[0, -1]] / 2  # halved, so that no difference overflows
    scale = maximum - minimum or abs(maximum) or 1.0
    log_distances = np.log(np.hypot(points / 2 - (minimum + maximum) / 2, scale))
    return _LOG_ESCAPE_PROBABILITY + math.log(scale / (2 * math.pi)) - 2 * log_distances


class LearnedSupportDistribution(DelegatingDistribution):
    """A distribution with learned bounds or levels, whose log score is finite in [low, high]."""

    def __init__(
        self, source: Distribution, sketch: QuantileSketch, low: float, high: float
    ) -> None:
        super().__init__(source)
        self._sketch = sketch
        self._low = low
        self._high = high

    def logpdf(self, points: Array) -> Array:
        log_densities = self.source.logpdf(points)
        return self._replace_zeros(log_densities, points) if self.has_density else log_densities

    def log_score(self, points: Array) -> Array:
        return self._replace_zeros(self.source.log_score(points), points)

    def _replace_zeros(self, log_scores: Array, points: Array) -> Array:
        """Give the escape score to the `points` that only the learned support excludes."""
        if not (log_scores == -math.inf).any():
            return log_scores
        is_escape = (log_scores == -math.inf) & (points >= self._low) & (points <= self._high)
        if not self.has_density:
            is_escape &= points == np.floor(points)
        return np.where(is_escape, compute_escape_scores(self._sketch, points), log_scores)
