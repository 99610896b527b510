"""`BetaStacy`: the exact urn for right-censored durations with delayed entry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
lazy from scipy import special

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State, check_saved_shape, check_saved_type
from urnest.data.fingerprint import compute_fingerprint
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.data.validation import validate_real
from urnest.distributions.base import Distribution
from urnest.distributions.conversion import Base, as_distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError
from urnest.numerics.arrays import ensure_capacity
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.rules.survival.beta_stacy_distribution import BetaStacyDistribution
from urnest.rules.survival.beta_stacy_jit import BASE_WEIGHT, update_beta_stacy
from urnest.rules.survival.cells import build_hazard_cells
from urnest.rules.survival.measures import sample_hazard_measures
from urnest.rules.survival.paths import add_polya_ties
from urnest.rules.survival.risk_table import RiskTable, get_event_mask, validate_durations

_MAX_SEQUENTIAL_BATCH_SIZE = 32
"""Up to this many observations, sequential updates are faster than the closed-form evidence."""
_MAX_ROW_VISITS_PER_CALL = 20_000_000
"""Units × table rows in one compiled call, which Ctrl-C cannot interrupt."""
_MIN_BASE_SURVIVAL = 1e-180
"""Times the smallest concentration, this keeps every ratio of weights within float64."""


@register("BetaStacy")
@dataclass(frozen=True)
class BetaStacy(Rule):
    """The beta-Stacy urn for durations, which takes `events=` and `entry_times=`.

    It is exchangeable, and its posterior is neutral to the right. Without censoring it is
    `Dirichlet(base, concentration)`. As the concentration goes to 0, its survival function tends to
    the Kaplan–Meier estimate.

    Parameters
    ----------
    base : dict or distribution
        The first predictive: a continuous or discrete distribution on [0, ∞). It must give a
        positive probability to surviving each censoring and entry time.
    concentration : float
        The weight c > 0 of the base, in observations.

    Examples
    --------
    >>> from scipy import stats
    >>> rule = BetaStacy(stats.expon(scale=10), concentration=1e-9)
    >>> predictive = rule.fit([2, 3, 5, 8], events=[True, False, True, False])
    >>> predictive.ccdf([2, 5]).round(6).tolist()
    [0.75, 0.375]
    """

    base: Base
    concentration: float

    def __post_init__(self) -> None:
        freeze_fields(self)
        self.start()

    @cached_property
    def _base_distribution(self) -> Distribution:
        base = as_distribution(self.base)
        finite = base.as_finite()
        if not (base.space == NUMBERS if finite is None else finite.has_scalar_labels):
            raise InputError("the base of BetaStacy must be a distribution of single numbers")
        if negative_mass := base.cdf_sf(np.array([-np.finfo(np.float64).tiny]))[0][0]:
            raise InputError(
                f"the base gives probability {negative_mass:.3g} to negative durations; use a "
                "distribution on [0, inf), such as stats.expon(scale=...)"
            )
        return base

    @property
    def supported_fields(self) -> frozenset[str]:
        return frozenset({"counts", "events", "entry_times"})

    def start(self) -> BetaStacyState:
        concentration = validate_real(self.concentration, "concentration", 1e-100, 1e100, "[]")
        return BetaStacyState(self._base_distribution, concentration)

    def guarantees(self) -> dict[str, str]:
        reason = "the hazards of disjoint intervals have independent conjugate Beta priors"
        return dict.fromkeys(("cid", "pair_symmetric", "exchangeable"), reason)


def _compute_log_rising_factorials(starts: Array, lengths: Array) -> Array:
    """Return log Γ(start + length) − log Γ(start), for positive lengths and starts of any size."""
    result: Array = special.gammaln(lengths) - special.betaln(starts, lengths)
    return result


class BetaStacyState(State):
    """A risk table with spare rows, and the base's weight beyond each of its times."""

    updates_in_place = True

    def __init__(self, base: Distribution, concentration: float) -> None:
        super().__init__(NUMBERS)
        self._base = base
        self._concentration = concentration
        self._set_table(RiskTable.create_empty())

    @property
    def parameters(self) -> dict[str, Any]:
        return {"concentration": self._concentration}

    @property
    def description(self) -> str:
        return f"Beta-Stacy urn, concentration {self._concentration:.3g}"

    @property
    def risk_table(self) -> RiskTable:
        """A snapshot of the counts at each time."""
        return RiskTable(*self._rows[: self._row_count, :BASE_WEIGHT].T.copy())

    def _set_table(self, table: RiskTable) -> None:
        counts = [table.event_counts, table.censored_counts, table.entry_counts]
        self._rows = np.column_stack([table.times, *counts, self._get_base_weights(table.times)])
        self._row_count = len(self._rows)

    def _get_base_weights(self, times: Array) -> Array:
        return self._concentration * self._base.cdf_sf(times)[1]

    def _validate(self, observations: Observations) -> None:
        validate_durations(observations)
        survived_time = observations.values[~get_event_mask(observations)].max(initial=-1.0)
        if observations.entry_times is not None and observations.entry_times.any():
            survived_time = max(survived_time, observations.entry_times.max())
        self._check_survived_time(survived_time)

    def _check_survived_time(self, time: float) -> None:
        if time >= 0 and self._base.cdf_sf(np.array([time]))[1][0] < _MIN_BASE_SURVIVAL:
            raise InputError(
                f"a unit is censored or enters at {time:g}, but the base gives no probability to "
                "longer durations; use a base on the scale of the data, with a longer tail"
            )

    def hash_observations(self, observations: Observations) -> int:
        columns = [observations.values, get_event_mask(observations), _get_entries(observations)]
        return compute_fingerprint(np.column_stack(columns), observations.counts)

    def update(self, observations: Observations) -> Array:
        self._validate(observations)
        ends = observations.values + 0.0  # converts -0.0 to 0.0
        entries = _get_entries(observations)
        entry_weights = np.full(len(ends), self._concentration)
        if (is_delayed := entries > 0).any():
            entry_weights[is_delayed] = self._get_base_weights(entries[is_delayed])
        units = np.column_stack(
            [
                ends,
                get_event_mask(observations),
                entries,
                self._get_base_weights(ends),
                entry_weights,
                self._concentration * self._base.pmf(ends),
                math.log(self._concentration) + self._base.logpdf(ends),
            ]
        )
        max_row_count = self._row_count + 2 * len(units)
        chunk_size = max(_MAX_ROW_VISITS_PER_CALL // max_row_count, 1)
        # Several chunks update a copy, so that an interrupt between them changes nothing.
        rows = ensure_capacity(self._rows, max_row_count)
        rows = rows.copy() if len(units) > chunk_size else rows
        row_count = self._row_count
        scores = np.empty(len(units))
        for start in range(0, len(units), chunk_size):
            chunk = slice(start, start + chunk_size)
            row_count = update_beta_stacy(rows, row_count, units[chunk], scores[chunk])
        self._rows = rows
        self._row_count = row_count
        return scores

    def absorb(self, observations: Observations) -> Array | float:
        if observations.size <= _MAX_SEQUENTIAL_BATCH_SIZE:
            return super().absorb(observations)
        self._validate(observations)
        return self._add_table(RiskTable.from_observations(observations))

    def merge(self, parts: Sequence[Self], log_evidences: Sequence[float]) -> float:
        return self._add_table(RiskTable.concatenate([part.risk_table for part in parts]))

    def _add_table(self, added: RiskTable) -> float:
        """Add the units of a table, and return their joint log score."""
        previous = self.risk_table
        score = self._score_events(previous, added) - self._score_risk_sets(previous)
        combined = previous + added if len(previous.times) else added
        self._set_table(combined)
        return score + self._score_risk_sets(combined)

    def _score_events(self, previous: RiskTable, added: RiskTable) -> float:
        """Return the log of the product of the weights that the added events draw from the urn."""
        has_events = added.event_counts > 0
        times = added.times[has_events]
        counts = added.event_counts[has_events]
        indices = np.searchsorted(previous.times, times)
        is_known = np.append(previous.times, np.inf)[indices] == times
        previous_counts = is_known * np.append(previous.event_counts, 0.0)[indices]
        weights = previous_counts + self._concentration * self._base.pmf(times)
        # The first event at a new point has the base's density, and its repeats have weights 1, 2…
        is_new = weights == 0
        log_densities = math.log(self._concentration) + self._base.logpdf(times[is_new])
        new_score = log_densities.sum() + special.gammaln(counts[is_new]).sum()
        repeat_score = _compute_log_rising_factorials(weights[~is_new], counts[~is_new]).sum()
        return float(new_score + repeat_score)

    def _score_risk_sets(self, table: RiskTable) -> float:
        """Return the other terms of the log evidence of `table`, which must be the current one."""
        net_exits = table.censored_counts - table.entry_counts
        changes = np.flatnonzero(net_exits)
        survivor_counts = (table.at_risk - table.event_counts)[changes]
        net_exits = net_exits[changes]
        starts = survivor_counts - np.maximum(net_exits, 0) + self._rows[changes, BASE_WEIGHT]
        score = (np.sign(net_exits) * _compute_log_rising_factorials(starts, abs(net_exits))).sum()
        if (initial_count := table.get_at_risk(np.zeros(1)))[0]:
            initial_weight = np.array([self._concentration])
            score -= _compute_log_rising_factorials(initial_weight, initial_count)[0]
        return float(score)

    def get_distribution(self) -> Distribution:
        return BetaStacyDistribution(self._base, self._concentration, self.risk_table).tabulate()

    def _compute_precisions(self, table: RiskTable, times: Array) -> Array:
        base_survivals = self._base.cdf_sf(times)[1] + self._base.pmf(times)
        return table.get_at_risk(times) + self._concentration * base_survivals

    def _get_posterior_parameters(self) -> tuple[Distribution, partial[Array], Array]:
        """Return the mean, the precision and the knots of the posterior."""
        table = self.risk_table
        finite = self._base.as_finite()
        knots = table.times if finite is None else np.union1d(table.times, finite.cdf_table[0])
        distribution = BetaStacyDistribution(self._base, self._concentration, table)
        return distribution, partial(self._compute_precisions, table), knots

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        return sample_hazard_measures(*self._get_posterior_parameters(), draw_count, random_key)

    def sample_paths(self, step_count: int, path_count: int, random_key: RandomKey) -> Array:
        paths = super().sample_paths(step_count, path_count, random_key)
        distribution, get_precision, knots = self._get_posterior_parameters()
        cells = build_hazard_cells(distribution, get_precision, knots)
        generator = random_key.derive("ties").create_generator()
        return add_polya_ties(paths, distribution, cells, generator)

    def get_state(self) -> dict[str, Any]:
        return {"table": self._rows[: self._row_count, :BASE_WEIGHT].copy()}

    def set_state(self, state: dict[str, Any]) -> None:
        rows = state["table"]
        check_saved_type("table", rows, self._rows)
        check_saved_shape("table", rows, (len(rows), BASE_WEIGHT))
        table = RiskTable(*rows.T.copy())
        is_valid = ((rows >= 0) & (rows < np.inf)).all() and (np.diff(table.times) > 0).all()
        if not (is_valid and (table.at_risk >= table.event_counts).all()):
            raise InputError("invalid state: table must have ascending times and consistent counts")
        survived_times = table.times[table.censored_counts + table.entry_counts > 0]
        self._check_survived_time(survived_times.max(initial=-1.0))
        self._set_table(table)


def _get_entries(observations: Observations) -> Array:
    entry_times = observations.entry_times
    return np.zeros(len(observations)) if entry_times is None else entry_times
