"""The default rule for a drifting stream of labels."""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from types import MethodType
from typing import Any, Self

import numpy as np

from urnest.core.registry import register
from urnest.core.state import check_saved_shape, check_saved_type
from urnest.data.conversion import as_array
from urnest.data.labels import factorize
from urnest.data.observations import Observations
from urnest.data.space import LABELS
from urnest.data.time import HalfLife
from urnest.distributions.base import Distribution, FiniteDistribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.mixture import MixtureDistribution
from urnest.distributions.unseen import Unseen
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import ensure_capacity
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, hash_values
from urnest.rules.drift import label_tails_jit, labels_jit
from urnest.rules.drift.base import DriftingRule, DriftingState
from urnest.rules.drift.record import (
    compile_entry_point,
    copy_records,
    export_fields,
    restore_fields,
)
from urnest.rules.urns.kernels import PointMass

_PRUNE_INTERVAL = 16_384
"""Labels are pruned at multiples of this `n`, so that batching does not affect the result."""
_MIN_SLOW_COUNT = 1e-3
"""A label with a smaller slow count is pruned: about 80 half-lives after a single occurrence."""


@register("DriftingLabels")
@dataclass(frozen=True)
class DriftingLabels(DriftingRule):
    """Discounted counts of labels, which back off to slower counts for rare and new labels.

    An observation of age t has weight 2^(−t / half_life). The rule is not c.i.d.

    Parameters
    ----------
    half_life : float, str or datetime.timedelta, default "auto"
        In observations, in the units of `times`, or a duration such as "2h". "auto" averages
        over half-lives, weighted by their recent log scores.
    labels : sequence, optional
        A closed set of labels. By default any label may occur, and one is dropped once its slow
        count is negligible.

    Examples
    --------
    >>> round(DriftingLabels(half_life=50).fit(["a"] * 1000 + ["b"] * 50).pmf("b"), 1)
    0.5
    """

    half_life: HalfLife = "auto"
    labels: Sequence[Hashable] | None = None

    def __post_init__(self) -> None:
        if self.labels is not None:
            object.__setattr__(self, "labels", tuple(dict.fromkeys(self.labels)))
        self.start()

    def start(self) -> DriftingLabelsState:
        return DriftingLabelsState(self)


@cache
def _get_scalar_kernel() -> Callable[[int, int], float]:
    return compile_entry_point(labels_jit.observe_scalar, [0, 0])


class DriftingLabelsState(DriftingState):
    """The record and the counts of `labels_jit`, and the row of `counts` for each label."""

    saved_attributes = (*DriftingState.saved_attributes, "_label_indices")

    def __init__(self, rule: DriftingLabels) -> None:
        super().__init__(rule.half_life, LABELS)
        self.rule = rule
        self._label_indices = {label: index for index, label in enumerate(rule.labels or ())}
        self._records = labels_jit.create_records(self._half_life, len(self._label_indices))
        self._rate_count: int = self._records["slow_index"].item() + 1
        self._set_counts(np.zeros((len(self._label_indices), self._rate_count + 1)))

    def __getstate__(self) -> dict[str, Any]:
        """Omit the bound kernel from copies and pickles: it holds the addresses of these arrays."""
        return vars(self) | {"_bound_kernel": None}

    def _set_counts(self, counts: Array) -> None:
        """Replace the array, and discard the kernel that is bound to its address."""
        self._bound_kernel: Callable[[int], float] | None = None
        self._counts = counts

    def _bind_kernel(self) -> Callable[[int], float]:
        self._records["counts_address"] = self._counts.ctypes.data
        self._bound_kernel = MethodType(_get_scalar_kernel(), self._records.ctypes.data)
        return self._bound_kernel

    def copy(self) -> Self:
        clone = copy.copy(self)
        vars(clone).update(
            _label_indices=dict(self._label_indices),
            _records=copy_records(self._records),
            _counts=self._counts.copy(),
        )
        return clone

    def update_scalar(self, value: Any) -> float | None:
        if not self._accepts_untimed:
            return None
        try:
            index = self._label_indices[value]
        except KeyError, TypeError:
            if type(value) not in (str, int):
                return None
            (index,) = self._register_labels([value])
        log_score = (self._bound_kernel or self._bind_kernel())(index)
        if self.n % _PRUNE_INTERVAL == _PRUNE_INTERVAL - 1:
            self._prune_labels()
        return log_score

    def get_state(self) -> dict[str, Any]:
        fields = export_fields(self._records, labels_jit.LEARNED_FIELDS, self._rate_count)
        fields |= export_fields(self._records, label_tails_jit.FIELDS)
        return super().get_state() | fields | {"counts": self._counts[: len(self._label_indices)]}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        restore_fields(self._records, labels_jit.LEARNED_FIELDS, state, self._rate_count)
        label_count = len(self._label_indices)
        indices = list(self._label_indices.values())
        if indices != list(range(label_count)) or any(type(index) is not int for index in indices):
            raise InputError("invalid state: label_indices must count up from 0")
        check_saved_type("counts", state["counts"], self._counts)
        check_saved_shape("counts", state["counts"], (label_count, self._rate_count + 1))
        self._set_counts(np.array(state["counts"], order="C"))
        if "histogram" in state:  # otherwise it starts empty
            restore_fields(self._records, label_tails_jit.FIELDS, state)

    def _register_labels(self, labels: list[Any]) -> list[int]:
        """Return the index of each label, and add the new ones."""
        known = self._label_indices
        if self.rule.labels is not None and (unknown := [x for x in labels if x not in known]):
            raise InputError(f"{unknown[0]!r} is not one of the labels {list(known)}")
        indices = [known.setdefault(label, len(known)) for label in labels]
        if len(known) > len(self._counts):
            self._set_counts(ensure_capacity(self._counts, len(known)))
        return indices

    def _prune_labels(self) -> None:
        """Drop the labels whose slow count is negligible, unless the set is closed."""
        if self.rule.labels is not None:
            return
        slow_index = self._rate_count - 1
        slow_counts = np.empty(len(self._label_indices))
        labels_jit.fill_current_counts(self._records, self._counts, slow_index, slow_counts)
        if (is_negligible := slow_counts < _MIN_SLOW_COUNT).any():
            self._records["totals"][0, slow_index] -= slow_counts[is_negligible].sum()
            retained = np.flatnonzero(~is_negligible)
            self._set_counts(self._counts[retained])
            labels = list(self._label_indices)
            self._label_indices = {labels[old]: new for new, old in enumerate(retained.tolist())}

    def _process_values(
        self, observations: Observations, elapsed: Array, levels: Array | None
    ) -> tuple[Array, Array]:
        values = observations.values
        if levels is not None and len(levels):
            raise InputTypeError("labels have no quantiles")
        log_scores = np.empty(len(values))
        tails = np.empty(0 if levels is None else len(values))
        edges = range(_PRUNE_INTERVAL - self.n % _PRUNE_INTERVAL, len(values), _PRUNE_INTERVAL)
        backup = self.copy() if edges else None
        try:
            for start, stop in zip([0, *edges], [*edges, len(values)], strict=True):
                rows = slice(start, stop)
                self._process_chunk(values[rows], elapsed[rows], log_scores[rows], tails[rows])
                if not (self.n + stop) % _PRUNE_INTERVAL:
                    self._prune_labels()
        except BaseException:
            if backup is not None:  # an invalid label in a later chunk must change nothing
                vars(self).update(vars(backup))
            raise
        return log_scores, tails[:, None]

    def _process_chunk(
        self, values: Array, elapsed: Array, log_scores: Array, tails: Array
    ) -> None:
        labels, codes = factorize(values)
        indices = np.array(self._register_labels(labels))[codes]
        counts = self._counts[: len(self._label_indices)]
        labels_jit.observe_array(self._records, counts, indices, elapsed, log_scores, tails)

    def _compute_masses(self) -> tuple[float, FiniteDistribution]:
        """Return the probability of a new label, and the distribution of the known ones."""
        masses = np.empty(len(self._label_indices))
        prob_new = labels_jit.fill_masses(self._records, self._counts, masses)
        labels = as_array(list(self._label_indices))
        return prob_new, FiniteDistribution(labels, masses / (masses.sum() or 1))

    def get_distribution(self) -> Distribution:
        prob_new, known = self._compute_masses()
        if not prob_new:
            return known
        return MixtureDistribution([prob_new, 1 - prob_new], [Unseen(), known])

    def _get_expert_values(self, field: str) -> Array:
        return self._records[field][0, : self._rate_count - 1]

    def _average_over_experts(self, values: Array) -> float:
        """Return the weighted geometric mean of a value for each expert."""
        return math.exp(self._get_expert_values("weights") @ np.log(values))

    @property
    def _effective_size(self) -> float:
        """Kish's effective number of observations."""
        if not self.n:
            return 0.0
        totals = self._get_expert_values("totals")
        return self._average_over_experts(totals**2 / self._get_expert_values("squared_totals"))

    @property
    def parameters(self) -> dict[str, Any]:
        half_life = self._half_life
        if half_life is None:
            half_life = math.log(2) / self._average_over_experts(self._get_expert_values("rates"))
        return {
            "half_life": half_life,
            "effective_size": self._effective_size,
            "labels": len(self._label_indices),
        }

    @property
    def description(self) -> str:
        return f"Drifting labels, {self._half_life_description}"

    def get_fingerprint(self, summed_hashes: int) -> int:
        index_hash = float(self._records["data_hash"].item())
        return hash_values(index_hash, list(map(str, self._label_indices)))

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        prob_new, known = self._compute_masses()
        size = self._effective_size + 1
        if prob_new:
            partition = PointMass().build_partition(Unseen())
            partition.assign_cells(known.labels)
            concentration = size * prob_new
            counts = size * (1 - prob_new) * known.masses
        else:
            partition = PointMass().build_partition(known)
            concentration = size
            # A label that is absent from `size` observations may have a proportion of 1 / size.
            counts = np.maximum(1 / len(known.masses) - size * known.masses, 0)
        concentrations = np.full(draw_count, concentration)
        return partition.sample_dirichlet_process(concentrations, counts, random_key)
