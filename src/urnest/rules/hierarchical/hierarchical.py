"""`Hierarchical`: a predictive for each of many groups, which borrow from each other."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Never, Self

import numpy as np

from urnest.core.refit import get_next_refit_count
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import Context, State, check_saved_shape
from urnest.data.encoding import encode_labels
from urnest.data.labels import get_label_sort_key
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import concatenate_values
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, hash_values
from urnest.rules.density.smooth import Smooth
from urnest.rules.hierarchical.label_groups import LabelGroups
from urnest.rules.hierarchical.number_groups import NumberGroups

_REFIT_GROWTH_FACTOR = 1.3


@register("Hierarchical")
@dataclass(frozen=True)
class Hierarchical(Rule):
    """Partial pooling: each group borrows location, scale and shape from all groups together.

    `rule` is fitted to the pooled rows. A group of numbers shifts and scales that distribution's
    z-scores, and its mean has a mixing distribution learned by predictive recursion. A group of
    labels is a Pólya urn with the pooled base. As a group grows, its own distribution takes over.
    Fit and update with `groups=`, and predict with `given(group=...)`. Without that, the predictive
    is for a new group. What the groups share is refitted whenever the data have grown by 30%.

    Parameters
    ----------
    rule : Rule, default Smooth()
        A rule for single numbers or for labels, such as `Smooth`, `Counts` or `PitmanYor`.

    Examples
    --------
    >>> scores = [61, 64, 70, 73, 69, 80, 84, 78, 95]
    >>> predictive = Hierarchical().fit(scores, groups=list("aabbbcccd"))
    >>> predictive.mean() < predictive.given(group="d").mean() < 95
    True
    """

    rule: Rule = Smooth()  # noqa: RUF009  (rules are immutable)

    def __post_init__(self) -> None:
        """Validate the rule."""
        if not isinstance(self.rule, Rule):
            raise InputTypeError(f"rule is {self.rule!r}; it must be a rule, such as Smooth()")
        if self.rule.start().space.shape or "groups" in self.rule.supported_fields:
            raise InputError("Hierarchical needs a rule for ungrouped single numbers or labels")

    @property
    def supported_fields(self) -> frozenset[str]:
        return frozenset({"counts", "groups"})

    def start(self) -> HierarchicalState:
        return HierarchicalState(self.rule)


class GroupState(State):
    """One group of a `HierarchicalState`, as it was when `given` was called."""

    def __init__(self, parent: HierarchicalState, rows: Observations, key: Hashable) -> None:
        super().__init__(parent.space)
        self.n = rows.size
        self._model = parent.model
        self._rows = rows
        self._key_hash = hash_values(str(key)) if rows else 0

    def update(self, observations: Observations) -> Never:
        raise InputError("update the predictive of all groups instead, with groups=")

    def get_distribution(self) -> Distribution:
        return self._model.create_distribution(self._rows)

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        return self._model.sample_measures(self._rows, draw_count, random_key)

    def get_fingerprint(self, summed_hashes: int) -> int:
        return hash_values(summed_hashes, self._key_hash)

    def get_state(self) -> Never:
        raise InputError("one group cannot be saved alone; save the predictive of all groups")

    def copy(self) -> Self:
        return copy.copy(self)

    @property
    def description(self) -> str:
        return "One of several partially pooled groups"


class HierarchicalState(State):
    """All rows with the codes of their groups, and the model of the last refit.

    The first `_fitted_length` rows are sorted by group. An update replaces attributes.
    """

    model: NumberGroups | LabelGroups
    scores_initial_observations = False
    is_batch_invariant = False

    def __init__(self, rule: Rule) -> None:
        super().__init__(rule.start().space)
        self._rule = rule
        self._codes_by_key: dict[Hashable, int] = {}
        self._rows = Observations(np.empty(0), np.empty(0), groups=np.empty(0, np.int32))
        self._fitted_length = 0

    @property
    def keys(self) -> list[Any]:
        """The groups: in ascending order, and then those that are newer than the last refit."""
        return list(self._codes_by_key)

    @property
    def description(self) -> str:
        return f"Partial pooling of {len(self._codes_by_key):,} groups ({self._pooled.description})"

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model.parameters)

    def _append_rows(self, observations: Observations) -> None:
        if observations.groups is None:
            raise InputError("Hierarchical needs groups=, the group of each row")
        groups = encode_labels(observations.groups)
        if new_keys := [key for key in groups.labels.tolist() if key not in self._codes_by_key]:
            new_codes = enumerate(new_keys, len(self._codes_by_key))
            self._codes_by_key = self._codes_by_key | {key: code for code, key in new_codes}
        codes = np.array([self._codes_by_key[key] for key in groups.labels.tolist()], np.int32)
        counts = np.ones(len(observations)) if observations.counts is None else observations.counts
        rows = Observations(observations.values, counts, groups=codes[groups.codes])
        self._rows = _concatenate_rows(self._rows, rows) if self._rows else rows

    def _refit(self) -> None:
        """Sort the groups and their rows, so that their order has no effect, and fit them."""
        keys = sorted(self._codes_by_key, key=get_label_sort_key)
        ranks = np.argsort([self._codes_by_key[key] for key in keys]).astype(np.int32)
        rows = replace(self._rows, groups=ranks[self._rows.groups])
        sort_keys = rows.values
        if sort_keys.dtype.kind not in "biuf":
            labels = encode_labels(sort_keys)
            sort_keys = labels.recode(sorted(labels.labels.tolist(), key=get_label_sort_key)).codes
        self._codes_by_key = {key: code for code, key in enumerate(keys)}
        self._rows = rows[np.lexsort([rows.counts, sort_keys, rows.groups])]  # type: ignore[arg-type]
        self._fitted_length = len(rows)
        self._fit_model()

    def _fit_model(self) -> None:
        rows = self._rows[: self._fitted_length]
        assert rows.groups is not None
        self._starts = np.searchsorted(rows.groups, np.arange(rows.groups[-1] + 2))
        self._refit_count = get_next_refit_count(rows.size, _REFIT_GROWTH_FACTOR)
        self._pooled = self._rule.fit_observations(_shuffle_rows(rows))
        if self.space != NUMBERS:
            self.model = LabelGroups(self._pooled, rows)
        elif self._pooled.get_distribution().period is None:
            self.model = NumberGroups(self._pooled, rows, self._rule)
        else:
            raise InputError("Hierarchical cannot pool angles, which have no order")

    def initialize(self, observations: Observations | None) -> float:
        if observations is None:
            raise InputError("Hierarchical has no base, so it needs data and groups= to fit")
        self._append_rows(observations)
        self._refit()
        return 0.0

    def absorb(self, observations: Observations) -> Array:
        values = observations.values
        self._pooled.copy().update(values)  # raises for a value outside the rule's support
        previous = copy.copy(self)
        self._append_rows(observations)
        scores = []
        for key, rows in observations.group_by().items():
            log_scores = previous._select_group(key).get_distribution().log_score(rows.values)
            scores.append(log_scores if rows.counts is None else log_scores * rows.counts)
        if self._rows.size >= self._refit_count or self.model.needs_refit(values):
            self._refit()
        return np.concatenate(scores)

    def update(self, observations: Observations) -> Array:
        rows = (observations[index : index + 1] for index in range(len(observations)))
        return np.concatenate([self.absorb(row) for row in rows])

    def _select_group(self, key: Hashable) -> GroupState:
        code = self._codes_by_key.get(key, -1)
        assert self._rows.groups is not None
        indices = self._fitted_length + np.flatnonzero(
            self._rows.groups[self._fitted_length :] == code
        )
        if 0 <= code < len(self._starts) - 1:
            indices = np.append(np.arange(*self._starts[code : code + 2]), indices)
        return GroupState(self, _shuffle_rows(self._rows[indices]), key)

    def condition(self, context: Context) -> State:
        return self._select_group(context.group)

    def get_distribution(self) -> Distribution:
        return self._select_group(None).get_distribution()

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        return self._select_group(None).sample_posterior(draw_count, random_key)

    def _get_number_model(self) -> tuple[NumberGroups, Observations | None]:
        """Return the model, and all rows if any is newer than it."""
        if not isinstance(self.model, NumberGroups):
            raise InputTypeError("group means need a rule for numbers")
        return self.model, None if len(self._rows) == self._fitted_length else self._rows

    def compute_group_means(self) -> Array:
        """Return the posterior mean of the mean of each of `keys`."""
        model, rows = self._get_number_model()
        return model.compute_means(rows)

    def sample_group_means(self, draw_count: int, random_key: RandomKey) -> Array:
        """Draw the means of all `keys` jointly, of shape (draws, groups)."""
        model, rows = self._get_number_model()
        return model.sample_means(rows, draw_count, random_key)

    def copy(self) -> Self:
        return copy.copy(self)

    def get_state(self) -> dict[str, Any]:
        columns = {"values": self._rows.values, **self._rows.get_columns()}
        return columns | {"keys": self.keys, "fitted_length": self._fitted_length}

    def set_state(self, state: dict[str, Any]) -> None:
        columns = {name: state[name] for name in ("counts", "groups")}
        rows = Observations.parse(self.space, state["values"], **columns)
        codes = state["groups"]
        check_saved_shape("groups", codes, (len(rows),))
        self._codes_by_key = {key: code for code, key in enumerate(state["keys"])}
        self._fitted_length = state["fitted_length"]
        steps = np.diff(codes[: self._fitted_length], prepend=0)
        if not (
            codes.dtype == np.int32
            and 0 < self._fitted_length <= len(rows)
            and np.isin(steps, [0, 1]).all()
            and np.array_equal(np.unique(codes), np.arange(len(self._codes_by_key)))
        ):
            raise InputError("invalid state: groups are not the sorted codes of keys")
        self._rows = rows
        self._fit_model()


def _concatenate_rows(first: Observations, second: Observations) -> Observations:
    columns: dict[str, Any] = {
        name: np.append(column, getattr(second, name))
        for name, column in first.get_columns().items()
    }
    return Observations(concatenate_values([first.values, second.values]), **columns)


def _shuffle_rows(rows: Observations) -> Observations:
    """Remove the groups, and give the rows a fixed random order, since a rule may depend on it."""
    assert rows.counts is not None
    order = np.random.default_rng(0).permutation(len(rows))
    return Observations(
        rows.values[order], None if (rows.counts == 1).all() else rows.counts[order]
    )
