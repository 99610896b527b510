"""`Joint`: the rule for the joint density of several columns, and its state."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from urnest.core.refit import get_next_refit_count
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State, check_saved_capacity
from urnest.data.observations import Observations
from urnest.data.space import Space
from urnest.distributions.base import Distribution
from urnest.distributions.measures.forest import sample_urn_paths
from urnest.distributions.open_partitions import PointPartition
from urnest.errors import InputError
from urnest.numerics.arrays import ensure_capacity
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.multivariate.distribution import JointDistribution
from urnest.rules.multivariate.ensemble import MixtureEnsemble, ReweightedEnsembles

_REFIT_GROWTH_FACTOR = 1.5
_MIN_REFIT_INCREMENT = 4
_EM_STEP_DIVISOR = 200
"""An online EM step is taken each time the rows grow by one part in this many."""
_RANK_TOLERANCE = 1e-7
"""A column is collinear if the earlier ones leave less than this proportion of its norm."""
_MIN_REPORTED_COEFFICIENT = 1e-6


@register("Joint")
@dataclass(frozen=True)
class Joint(Rule):
    """The default rule for several numeric columns.

    It averages mixtures of multivariate t distributions, on arcsinh-transformed and on linear
    margins, with weights from cross-validation. Samples have the atoms, levels and bounds of each
    column. It keeps its rows, and its posterior is a Bayesian bootstrap of them.

    Parameters
    ----------
    columns : int or sequence of str
        The number of columns, or their names, by which a dataframe's are matched.

    Examples
    --------
    >>> rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 200)
    >>> predictive = Joint(2).fit(rows)
    >>> predictive.logpdf([1, 1]) > predictive.logpdf([1, -1]) + 3
    True
    """

    columns: int | Sequence[str]

    def __post_init__(self) -> None:
        if not isinstance(self.columns, int):
            object.__setattr__(self, "columns", tuple(map(str, self.columns)))

    @property
    def names(self) -> list[str]:
        """The names of the columns, or their indices as strings."""
        if isinstance(self.columns, int):
            return [str(index) for index in range(self.columns)]
        return list(self.columns)

    def start(self) -> JointState:
        return JointState(self)


def _check_full_rank(rows: Array, names: list[str]) -> None:
    """Raise if the rows lie on a hyperplane, where they have no joint density."""
    if len(rows) < 2:
        raise InputError("a joint density needs at least 2 rows, and there is 1 sample")
    if (is_constant := (rows == rows[0]).all(axis=0)).any():
        name = names[is_constant.argmax()]
        raise InputError(f"column {name!r} is constant, so it has no density; leave it out")
    if len(rows) <= 2 * rows.shape[1]:
        return  # so few rows may be collinear by coincidence
    centered = rows / np.abs(rows).max(axis=0)
    centered -= centered.mean(axis=0)
    triangle: Any = np.linalg.qr(centered / np.linalg.norm(centered, axis=0), mode="r")
    if (is_collinear := np.abs(np.diag(triangle)) < _RANK_TOLERANCE).any():
        index = int(is_collinear.argmax())
        coefficients = np.linalg.solve(triangle[:index, :index], triangle[:index, index])
        sources = np.flatnonzero(np.abs(coefficients) > _MIN_REPORTED_COEFFICIENT)
        source_names = ", ".join(repr(names[source]) for source in sources)
        raise InputError(
            f"column {names[index]!r} is a linear function of {source_names}, so together they "
            "have no density; leave it out"
        )


class JointState(State):
    """All rows and an ensemble, which takes online EM steps between full refits."""

    saved_attributes = ("_rows", "_ensemble", "_learned_count", "_refit_count")
    scores_initial_observations = False
    default_draws = 1000
    _ensemble: MixtureEnsemble

    def __init__(self, rule: Joint) -> None:
        names = None if isinstance(rule.columns, int) else tuple(rule.columns)
        super().__init__(Space(True, (len(rule.names),), names))
        self.rule = rule
        self._rows = np.empty((0, len(rule.names)))
        self._learned_count = 0
        self._refit_count = 0

    @property
    def description(self) -> str:
        return f"Joint density of {len(self.rule.names)} columns"

    @property
    def parameters(self) -> dict[str, Any]:
        mixtures = [
            {
                "weight": float(member.weight),
                "components": len(member.mixture.counts),
                "dof": member.mixture.dof,
            }
            for member in self._ensemble.members
        ]
        return {"mixtures": mixtures, "supports": self._ensemble.get_supports()}

    def get_distribution(self) -> Distribution:
        return JointDistribution(self._ensemble, self._rows[: self.n])

    def _refit_ensemble(self, rows: Array) -> None:
        self._ensemble = MixtureEnsemble.fit(rows)
        self._learned_count = len(rows)
        self._refit_count = get_next_refit_count(
            len(rows), _REFIT_GROWTH_FACTOR, _MIN_REFIT_INCREMENT
        )

    def initialize(self, observations: Observations | None) -> float:
        if observations is None:
            raise InputError("Joint has no base, so it needs rows to fit")
        rows = np.array(observations.expand_counts().values)
        _check_full_rank(rows, self.rule.names)
        self._refit_ensemble(rows)
        self._rows = rows
        return 0.0

    def _find_first_violation(self, rows: Array) -> int | None:
        """Return the index of the first row beyond a learned bound, which requires a refit."""
        if (bounds := self._ensemble.bounds) is None:
            return None
        is_outside = bounds.find_outside(rows)
        return int(is_outside.argmax()) if is_outside.any() else None

    def update(self, observations: Observations) -> Array:
        count = self.n
        final_count = count + len(observations)
        self._rows = ensure_capacity(self._rows, final_count)
        self._rows[count:final_count] = observations.values
        log_scores = []
        while count < final_count:
            # The density changes at fixed counts, however the rows are divided into batches.
            step_count = self._learned_count + max(1, self._learned_count // _EM_STEP_DIVISOR)
            stop = min(step_count, self._refit_count, final_count)
            violation_index = self._find_first_violation(self._rows[count:stop])
            if violation_index is not None:
                stop = count + violation_index + 1
            log_scores.append(self._ensemble.logpdf(self._rows[count:stop]))
            count = stop
            if count == self._refit_count or violation_index is not None:
                self._refit_ensemble(self._rows[:count])
            elif count == step_count:
                new_rows = self._rows[self._learned_count : count]
                self._ensemble = self._ensemble.run_em_step(new_rows, np.ones(len(new_rows)), 1.0)
                self._learned_count = count
        return np.concatenate(log_scores)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> ReweightedEnsembles:
        return ReweightedEnsembles(self._ensemble, self._rows[: self.n], draw_count, random_key)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        """Run a Pólya urn on the current density, whose limit varies as the posterior does."""
        partition = PointPartition(self.get_distribution())
        weights = partition.build_weight_rows(1.0, np.empty(0))
        learning_rates = 1 / (self.n + 1.0 + np.arange(step_count)[None])
        return sample_urn_paths(partition, weights, learning_rates, path_count, random_key)

    def stage_update(self) -> Self:
        return copy.copy(self)  # an update replaces attributes, and writes only to spare rows

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        check_saved_capacity("rows", self._rows, (self.n, *self.space.shape))
