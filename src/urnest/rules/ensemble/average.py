"""`Average`: the Bayesian model average of a user's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from urnest.core.predictive import Predictive
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.data.columns import parse_weights
from urnest.data.observations import Observations
from urnest.errors import ImpossibleObservation, InputError, InputTypeError
from urnest.numerics.arrays import safe_log
from urnest.numerics.jit import Array
from urnest.rules.ensemble.state import EnsembleState, update_member


@register("Average")
@dataclass(frozen=True)
class Average(Rule):
    """The average of several rules, weighted by their prior weights times their evidence.

    σ_n ∝ Σ_k w_k · p_k(x_1, …, x_n) · σ_n^k. An average of c.i.d. rules is c.i.d. The fitted
    predictive has the rules' predictives as `members`, and their current `weights`.

    A rule that learns from the data of `fit` all at once, as `Smooth` does, has no prequential
    evidence for them. With such a rule, the evidence counts only later observations.

    Parameters
    ----------
    rules : sequence of Rule
        The rules to average. All must give masses, or all densities.
    weights : sequence of float, optional
        The prior weights w_k. By default they are equal.

    Examples
    --------
    >>> from urnest import Dirichlet
    >>> coins = Average([Dirichlet({0: 0.5, 1: 0.5}, c) for c in (1, 1000)])
    >>> coins.fit([1] * 10).weights.round(2).tolist()
    [0.99, 0.01]
    """

    rules: Sequence[Rule]
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", tuple(self.rules))
        if not self.rules or not all(isinstance(rule, Rule) for rule in self.rules):
            raise InputTypeError(
                f"rules is {self.rules!r}; Average takes a list of one or more rules"
            )
        if self.weights is not None:
            weights = parse_weights(self.weights, "weights", len(self.rules))
            if not weights.sum():
                raise InputError("the weights are all zero; at least one must be positive")
            object.__setattr__(self, "weights", tuple(weights.tolist()))
        self.start()

    @property
    def supported_fields(self) -> frozenset[str]:
        return frozenset.intersection(*(rule.supported_fields for rule in self.rules))

    def start(self) -> AverageState:
        weights = np.array(self.weights or [1.0] * len(self.rules))
        return AverageState([Predictive(rule) for rule in self.rules], safe_log(weights))

    def guarantees(self) -> dict[str, str]:
        common = set.intersection(*(set(rule.guarantees()) for rule in self.rules)) - {"iid"}
        reason = "it holds for each rule, and is linear in their joint distributions"
        return dict.fromkeys(sorted(common), reason)


class AverageState(EnsembleState):
    """An ensemble of unrelated rules, which may differ in their supports and their atoms."""

    def __init__(self, members: list[Predictive], log_weights: Array) -> None:
        if len(shapes := {member.space.shape for member in members}) > 1:
            raise InputError(
                f"the rules have observations of shapes {sorted(shapes)}; the rules to average "
                "must be for observations of one shape"
            )
        super().__init__(members, log_weights)
        if any(member.state.target == "current" for member in members):
            self.target = "current"
        self.scores_initial_observations = all(
            member.state.scores_initial_observations for member in members
        )
        if self.scores_initial_observations:
            _check_comparable(members)

    @property
    def parameters(self) -> dict[str, Any]:
        member_parameters = [member.parameters for member in self.members]
        return {"weights": self.weights.tolist(), "rules": member_parameters}

    @property
    def is_member_refuted(self) -> Array:
        """For each member, whether its weight is exactly zero."""
        return np.isinf(self._log_weights)

    def _update_members(
        self, observations: Observations, is_per_row: bool
    ) -> tuple[list[Predictive], Array]:
        members = [member.copy() for member in self.members]
        errors = []
        scores: list[Any] = []
        for member in members:
            try:
                scores.append(update_member(member, observations, is_per_row))
            except ImpossibleObservation as error:
                errors.append(error)
                scores.append(
                    _score_until_refuted(member, observations, error.row) if is_per_row else -np.inf
                )
        last_scores = np.reshape(scores, (len(members), -1))[:, -1]
        has_weight = last_scores + self._log_weights > -np.inf
        if errors and not has_weight.any():
            raise errors[0]
        _check_same_atoms(
            observations.expand_counts().values,
            list(compress(self.members, has_weight)),
            list(compress(members, has_weight)),
        )
        return members, np.array(scores)

    def initialize(self, observations: Observations | None) -> Array | float:
        if self.scores_initial_observations:
            return super().initialize(observations)
        scored_rows = None
        is_drifting = all(member.state.target == "current" for member in self.members)
        if observations is not None and is_drifting:  # such rules can score all rows but the first
            rows = observations.expand_counts()
            observations = rows[:1]
            scored_rows = rows[1:]
        for member in self.members:
            member.initialize(observations)
        _check_comparable(self.members)
        return self.absorb(scored_rows) if scored_rows else 0.0

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float | None:
        if not all("exchangeable" in member.rule.guarantees() for member in self.members):
            return None
        for index, member in enumerate(self.members):
            member.merge_parts([part.members[index] for part in parts])
        is_refuted = np.any([part.is_member_refuted for part in parts], axis=0)
        if is_refuted.all():
            raise InputError("each rule of the average rules out an observation of some part")
        scores = np.where(is_refuted, -np.inf, [member.log_evidence for member in self.members])
        return float(self._update_weights(scores[:, None])[0])


def _score_until_refuted(member: Predictive, observations: Observations, row_index: int) -> Array:
    """Return the log scores of a member under which the row at `row_index` is impossible."""
    scores = update_member(member, observations[:row_index], is_per_row=True) if row_index else []
    return np.append(scores, np.full(observations.size - row_index, -np.inf))


def _check_comparable(members: list[Predictive]) -> None:
    """Raise unless all members give densities, or none does."""
    if len({member.get_distribution().has_density for member in members}) > 1:
        raise InputError(
            "one rule gives masses and another a density, which cannot be compared; average rules "
            "that are all discrete or all continuous"
        )


def _check_same_atoms(values: Array, previous: list[Predictive], updated: list[Predictive]) -> None:
    """Raise if only some members scored a value by a mass: its ratio to a density has units."""
    if not previous or not previous[0].get_distribution().has_density:
        return
    is_repeat = np.ones(len(values), bool)
    is_repeat[np.unique(values, axis=0, return_index=True)[1]] = False
    is_atom = [
        (before.get_distribution().pmf(values) > 0)
        | (is_repeat & (after.get_distribution().pmf(values) > 0))
        for before, after in zip(previous, updated, strict=True)
    ]
    is_mixed = np.any(is_atom, axis=0) & ~np.all(is_atom, axis=0)
    if is_mixed.any():
        raise InputError(
            f"at {values[is_mixed.argmax()]}, one rule gives a mass and another a density, which "
            "cannot be compared; average rules that have the same atoms"
        )
