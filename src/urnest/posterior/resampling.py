"""Forward resampling, for rules whose limit has no known form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.measures.atomic import AtomicMeasures
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import NeedsHorizon
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.search import search_sorted_rows

type CellProbabilities = Callable[[Distribution], Array]
"""Maps a distribution to its probabilities of the cells of a fixed partition."""

_MAX_MISSING_VARIANCE = 0.05
"""The proportion of the limit's variance that truncating the paths may omit."""
_STAGE_GROWTH = 2**0.5
"""The ratio of the total sample sizes at the ends of successive pilot stages."""
_SAMPLE_SIZE_OFFSET = 8
"""Added to n, so that the first stages have several steps even without data."""
_MIN_STAGE_COUNT = 8
"""The stages before the first extrapolation. They multiply the sample size by 16."""
_PILOT_STEP_BUDGET = 60_000
"""The pilot's steps over all paths, for rules that step in Python."""
_MIN_PILOT_PATHS = 8
_MAX_PYTHON_PILOT_PATHS = 200
_MAX_VECTORIZED_PILOT_PATHS = 2000
_DECAY_WINDOW = 3
"""The number of stages in each of the two sums whose ratio estimates the decay."""
_MAX_DECAY_RATIO = 0.8
"""A greater ratio of the two sums counts as no decay."""
_MIN_IMPURITY_RATIO = 0.02
"""Under this proportion of its initial Gini impurity, the predictive counts as a point mass."""
_MAX_DRIFT_Z_SCORE = 4.5
"""A mean change of more standard errors than this shows that the rule is not a martingale."""
_MAX_ORTHANT_AXES = 3
"""Vectors are partitioned by the medians of this many leading coordinates."""


class PathEnsemble(ABC):
    """Simulated paths of one predictive, which advance together."""

    relative_speed = 1.0
    """How many times cheaper a step is than one taken in Python."""

    @abstractmethod
    def advance(self, steps: int) -> Array:
        """Sample and absorb `steps` values on each path; return them, one row for each path."""

    @abstractmethod
    def compute_cell_masses(self, compute_probabilities: CellProbabilities, /) -> Array:
        """Each path's probabilities of the cells of a fixed partition."""

    @abstractmethod
    def get_measures(self) -> RandomMeasures:
        """Each path's current predictive."""


class FinitePathEnsemble(PathEnsemble):
    """Paths on a finite space, with one row of `states` for each path.

    `get_probabilities(states, n)` gives their predictives, and `update_states(states, codes, n)`
    their states after observing the labels with indices `codes`.
    """

    relative_speed = 500

    def __init__(
        self,
        distribution: FiniteDistribution,
        state: Array,
        n: int,
        get_probabilities: Callable[[Array, int], Array],
        update_states: Callable[[Array, Array, int], Array],
        path_count: int,
        random_key: RandomKey,
    ) -> None:
        self._labels = distribution.labels
        self._n = n
        self._get_probabilities = get_probabilities
        self._update_states = update_states
        self._states = np.tile(state, (path_count, 1))
        self._generator = random_key.create_generator()

    def advance(self, steps: int) -> Array:
        codes = np.empty((steps, len(self._states)), np.int64)
        for step_codes in codes:
            cumulative = np.cumsum(self._get_probabilities(self._states, self._n), axis=1)
            levels = self._generator.random((len(cumulative), 1)) * cumulative[:, -1:]
            step_codes[:] = search_sorted_rows(cumulative, levels, inclusive=True)[:, 0]
            self._states = self._update_states(self._states, step_codes, self._n)
            self._n += 1
        return self._labels[codes.T]

    def compute_cell_masses(self, compute_probabilities: CellProbabilities, /) -> Array:
        return self._get_probabilities(self._states, self._n)

    def get_measures(self) -> RandomMeasures:
        return AtomicMeasures(self._labels[None], self._get_probabilities(self._states, self._n))


def _create_partition(initial: Distribution) -> CellProbabilities:
    """The partition on which the pilot measures changes: intervals, labels or orthants."""
    if initial.space == NUMBERS and not initial.is_finite:
        edges = np.unique(initial.from_z_scores(np.linspace(-1.5, 1.5, 7)))
        return lambda distribution: np.diff(distribution.cdf_sf(edges)[0], prepend=0, append=1)
    values = initial.get_support_points()[0]
    if initial.space.shape:
        medians = np.median(values, axis=0)[:_MAX_ORTHANT_AXES]
        return partial(_compute_orthant_probabilities, medians)
    return partial(_compute_label_probabilities, values[initial.pmf(values) > 0])


def _compute_label_probabilities(labels: Array, distribution: Distribution) -> Array:
    """The probability of each of `labels`, then that of all other labels."""
    probabilities = distribution.pmf(labels)
    return np.append(probabilities, max(1 - probabilities.sum(), 0))


def _compute_orthant_probabilities(medians: Array, distribution: Distribution) -> Array:
    points, weights = distribution.get_support_points()
    orthant_indices = (points[:, :_MAX_ORTHANT_AXES] > medians) @ 2 ** np.arange(len(medians))
    return np.bincount(orthant_indices, weights, 2**_MAX_ORTHANT_AXES)


def _extrapolate_variance(stage_variances: list[float]) -> float:
    """The sum over all later stages under geometric decay; inf if there is no evidence of decay."""
    if len(stage_variances) < _MIN_STAGE_COUNT:
        return np.inf
    recent = sum(stage_variances[-_DECAY_WINDOW:])
    earlier = sum(stage_variances[-2 * _DECAY_WINDOW : -_DECAY_WINDOW])
    if recent < 1e-20:  # rounding error only
        return 0.0
    return recent**2 / (earlier - recent) if recent < _MAX_DECAY_RATIO * earlier else np.inf


def _has_drifted(initial_masses: Array, masses: Array) -> bool:
    drift = np.abs((masses - initial_masses).mean(axis=0))
    tolerance = _MAX_DRIFT_Z_SCORE * masses.std(axis=0) / np.sqrt(len(masses)) + 1e-9
    return bool((drift > tolerance).any())


def measure_convergence(
    initial: Distribution, n: int, create_ensemble: Callable[[int], PathEnsemble], is_cid: bool
) -> tuple[Array, Array, Array]:
    """Run a pilot that sums the squared increments of the predictive and extrapolates their decay.

    Return step counts, and the variance that remains after each in two forms: relative to the
    Gini impurity at that step, and relative to the total variance. Raise `NeedsHorizon` if the
    increments do not decay, the predictive drifts, or it converges to a point mass.
    """
    compute_probabilities = _create_partition(initial)
    sample_size = n + _SAMPLE_SIZE_OFFSET
    speed = create_ensemble(1).relative_speed
    step_budget = _PILOT_STEP_BUDGET * speed
    max_paths = _MAX_VECTORIZED_PILOT_PATHS if speed > 1 else _MAX_PYTHON_PILOT_PATHS
    path_count = int(np.clip(step_budget / (16 * sample_size), _MIN_PILOT_PATHS, max_paths))
    pilot = create_ensemble(path_count)
    initial_masses = masses = pilot.compute_cell_masses(compute_probabilities)
    initial_impurity = max(1 - (initial_masses[0] ** 2).sum(), 1e-300)
    steps = [0]
    stage_variances: list[float] = []
    tail_variance = np.inf
    while len(stage_variances) < _MIN_STAGE_COUNT or (
        tail_variance > _MAX_MISSING_VARIANCE * sum(stage_variances)
        and path_count * steps[-1] < 2 * step_budget
    ):
        steps.append(round(sample_size * (_STAGE_GROWTH ** len(steps) - 1)))
        pilot.advance(steps[-1] - steps[-2])
        previous_masses = masses
        masses = pilot.compute_cell_masses(compute_probabilities)
        stage_variances.append(((masses - previous_masses) ** 2).sum(axis=1).mean())
        impurity = (1 - (masses**2).sum(axis=1)).mean()
        if impurity < _MIN_IMPURITY_RATIO * initial_impurity and initial_impurity > 1e-9:
            raise NeedsHorizon("in pilot runs this rule collapsed onto one point")
        tail_variance = _extrapolate_variance(stage_variances)
    if tail_variance > min(sum(stage_variances), max(0.5 * impurity, 0)):
        raise NeedsHorizon(f"after {steps[-1]:,} pilot steps this rule had not settled")
    if not is_cid and _has_drifted(initial_masses, masses):
        raise NeedsHorizon("this rule is not c.i.d.: its predictive drifts whatever the data say")
    remaining = np.append(np.cumsum(stage_variances[::-1])[::-1], 0.0) + tail_variance
    impurities = np.maximum(initial_impurity - (remaining[0] - remaining), 1e-300)
    variance_factors = (remaining / impurities).clip(0, 0.99)
    return np.array(steps), variance_factors, remaining / max(remaining[0], 1e-300)


def resample_forward(
    initial: Distribution,
    n: int,
    create_ensemble: Callable[[int, RandomKey], PathEnsemble],
    is_cid: bool,
    draw_count: int,
    random_key: RandomKey,
) -> RandomMeasures:
    """The predictives after enough steps to omit at most 5% of the limit's variance."""
    pilot_key = random_key.derive("pilot")
    steps, _, missing_variances = measure_convergence(
        initial, n, lambda path_count: create_ensemble(path_count, pilot_key), is_cid
    )
    stage = min(int(np.sum(missing_variances > _MAX_MISSING_VARIANCE)), len(steps) - 1)
    ensemble = create_ensemble(draw_count, random_key)
    for step_count in np.diff(steps[: stage + 1]):
        ensemble.advance(int(step_count))
    measures = ensemble.get_measures()
    measures.convergence = {
        "steps": int(steps[stage]),
        "missing_variance": float(missing_variances[stage]),
    }
    return measures
