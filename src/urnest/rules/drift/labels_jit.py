"""Discounted counts of labels, at the decay rate of each expert and at one last, slow rate.

An expert gives a label the probability (1 − ν) (w + 2 s) / (W + 2): w of W is the label's
discounted count, s its proportion at the slow rate, and ν the slow frequency of new labels. Experts
are weighted by how well they have predicted.

`counts` has a row for each label, and a column for each rate. A row is discounted only when its
label recurs, so a last column holds the time of its counts.
"""

import math

import numpy as np

from urnest.numerics.jit import Array, jit, jit_inline
from urnest.numerics.pointers import view_address
from urnest.numerics.random import derive_key
from urnest.numerics.special import exp, log
from urnest.rules.drift import label_tails_jit
from urnest.rules.drift.label_tails_jit import MIN_EVENT_COUNT, add_event, compute_tail_probability
from urnest.rules.drift.record import HASH_MASK, Record, create_dtype, jit_without_allocation

_AUTO_HALF_LIVES = (0.5, 1.5, 4.0, 12.0, 40.0, 150.0, 1000.0)
_SLOW_HALF_LIFE_RATIO = 8
"""The slow half-life, as a multiple of the longest of the experts'."""
_MAX_RATES = len(_AUTO_HALF_LIVES) + 1
_TIME_COLUMN = -1
_BACKOFF_COUNT = 2.0
"""The pseudocount with which an expert backs off to the slow proportions."""
_SWITCH_PROBABILITY = 0.004
"""The weight that each step redistributes equally among the experts (fixed share)."""
_MAX_LOG_DECAY = 40
"""The limit on one step's slow discount, beyond which earlier counts are negligible."""
_MIN_PROBABILITY = 1e-300
"""The lower limit on a known label's probability, which keeps its log score finite."""

LEARNED_FIELDS = (
    ("totals", float, _MAX_RATES),  # the arrays have an entry for each rate
    ("squared_totals", float, _MAX_RATES),
    ("weights", float, _MAX_RATES),  # 0 for the slow rate, which is no expert
    ("time", float),
    ("new_count", float),  # the slow count of new labels
    ("return_count", float),  # the slow count of labels that recurred at a slow count below 1
    ("data_hash", int),
)
_UNSAVED_FIELDS = (
    ("slow_index", int),  # also the number of experts
    ("closed_size", float),  # the number of labels in a closed set, or 0
    ("rates", float, _MAX_RATES),  # a rate is log 2 over a half-life
    ("decay_factors", float, _MAX_RATES),  # for one unit of time
    ("current_counts", float, _MAX_RATES),  # this and the next are buffers of `_observe_label`
    ("joint_probabilities", float, _MAX_RATES),
    ("counts_address", int),  # for `observe_scalar`
)
DTYPE = create_dtype(LEARNED_FIELDS + label_tails_jit.FIELDS + _UNSAVED_FIELDS)


def create_records(half_life: float | None, closed_size: int) -> Array:
    """Return the state before any data. `half_life` is None for "auto"."""
    half_lives = _AUTO_HALF_LIVES if half_life is None else (half_life,)
    rates = math.log(2) / np.array([*half_lives, _SLOW_HALF_LIFE_RATIO * half_lives[-1]])
    records = np.zeros(1, DTYPE)
    records["slow_index"] = len(half_lives)
    records["closed_size"] = closed_size
    records["rates"][0, : len(rates)] = rates
    records["decay_factors"][0, : len(rates)] = np.exp(-rates)
    records["weights"][0, : len(half_lives)] = 1 / len(half_lives)
    return records


@jit_inline
def _compute_current_count(state: Record, counts: Array, label: int, rate_index: int) -> float:
    age = state.time - counts[label, _TIME_COLUMN]
    return counts[label, rate_index] * exp(-state.rates[rate_index] * age)


@jit_inline
def _compute_slow_probabilities(state: Record, slow_count: float) -> tuple[float, float]:
    """Return a label's proportion at the slow rate, and the probability of a new label."""
    total = state.totals[state.slow_index]
    if state.closed_size:
        return (slow_count + 0.5) / (total + 0.5 * state.closed_size), 0.0
    prob_new = (state.new_count + 0.5) / (total + 0.5 + 0.5 * (total > 0))
    return slow_count / max(total, 1e-300), prob_new


@jit_inline
def _compute_expert_probability(
    state: Record, expert: int, count: float, slow_proportion: float
) -> float:
    total = state.totals[expert]
    probability = (count + _BACKOFF_COUNT * slow_proportion) / (total + _BACKOFF_COUNT)
    # While an expert holds the same few data as the slow counts, backing off counts them twice.
    overlap = (total / max(state.totals[state.slow_index], 1e-300)) ** 2 if state.closed_size else 0
    return probability + overlap * (slow_proportion - probability)


@jit
def fill_current_counts(records: Array, counts: Array, rate_index: int, out: Array) -> None:
    """Fill `out` with the counts of the first labels at one rate, discounted to the present."""
    state = records[0]
    # Subnormal products are slow. The slow count alone keeps an old label's probability positive.
    min_count = 1e-100 if rate_index < state.slow_index else 0.0
    for label in range(len(out)):
        count = _compute_current_count(state, counts, label, rate_index)
        out[label] = count if count > min_count else 0.0


@jit
def fill_masses(records: Array, counts: Array, masses: Array) -> float:
    """Fill in the probabilities of the first labels, and return that of a new label."""
    state = records[0]
    slow = state.slow_index
    prob_new = _compute_slow_probabilities(state, 0.0)[1]
    slow_counts = np.empty(len(masses))
    fill_current_counts(records, counts, slow, slow_counts)
    expert_counts = np.empty(len(masses))
    masses[:] = 0.0
    for expert in range(slow):
        fill_current_counts(records, counts, expert, expert_counts)
        weight = (1 - prob_new) * state.weights[expert]
        for label in range(len(masses)):
            proportion = _compute_slow_probabilities(state, slow_counts[label])[0]
            count = expert_counts[label]
            masses[label] += weight * _compute_expert_probability(state, expert, count, proportion)
    return prob_new


@jit_inline
def _observe_label(
    state: Record, counts: Array, label: int, elapsed: float, slow: int, needs_tail: bool
) -> tuple[float, float]:
    """Count the label; return its probability from before, and its tail probability or 1.

    `slow` is `state.slow_index`, as a literal, which lets the compiler unroll the loops.
    """
    is_new = counts[label, slow] == 0 and not state.closed_size
    age = state.time - counts[label, _TIME_COLUMN]
    current = state.current_counts
    for k in range(slow + 1):
        current[k] = counts[label, k] * exp(-state.rates[k] * age)
    slow_proportion, prob_new = _compute_slow_probabilities(state, current[slow])
    has_returned = 0 < current[slow] < 1 < state.totals[slow]
    joint = state.joint_probabilities
    probability = 0.0
    for k in range(slow):
        likelihood = _compute_expert_probability(state, k, current[k], slow_proportion)
        joint[k] = state.weights[k] * likelihood
        probability += joint[k]
    if slow > 1 and probability > _MIN_PROBABILITY:
        scale = (1 - _SWITCH_PROBABILITY) / probability
        for k in range(slow):
            state.weights[k] = scale * joint[k] + _SWITCH_PROBABILITY / slow
    probability = max((1 - prob_new) * probability, _MIN_PROBABILITY)
    state.data_hash = derive_key(int(state.data_hash), label) & HASH_MASK
    # A short half-life understates a label that is common but was briefly absent.
    ranked_probability = 0.0 if is_new else max(probability, (1 - prob_new) * slow_proportion)
    tail = compute_tail_probability(state, ranked_probability, prob_new) if needs_tail else 1.0
    add_event(state, ranked_probability)
    if elapsed * state.rates[slow] > _MAX_LOG_DECAY:
        elapsed = _MAX_LOG_DECAY / state.rates[slow]
    factor = 1.0
    for k in range(slow + 1):
        factor = state.decay_factors[k] if elapsed == 1 else exp(-state.rates[k] * elapsed)
        counts[label, k] = current[k] * factor + 1
        state.totals[k] = state.totals[k] * factor + 1
        state.squared_totals[k] = state.squared_totals[k] * factor * factor + 1
    # `factor` is now that of the slow rate.
    state.new_count = state.new_count * factor + (is_new and state.totals[slow] > 1)
    state.return_count = state.return_count * factor + has_returned
    state.time += elapsed
    counts[label, _TIME_COLUMN] = state.time
    return prob_new if is_new else probability, tail


@jit_without_allocation
def observe_scalar(records_address: int, label: int) -> float:
    """Count one untimed label, and return its log score.

    Unboxing two arrays takes longer than the update, so this takes the address of the records,
    whose `counts_address` must be current.
    """
    state = view_address(records_address, (1,), DTYPE)[0]
    counts = view_address(state.counts_address, (label + 1, state.slow_index + 2), np.float64)
    if state.slow_index == 1:
        return log(_observe_label(state, counts, label, 1.0, 1, False)[0])
    return log(_observe_label(state, counts, label, 1.0, _MAX_RATES - 1, False)[0])


@jit
def _sum_tail_masses(records: Array, counts: Array, label: int) -> float:
    """Return the mass of the labels that are no likelier, in time linear in their number.

    Forgetting understates rare labels, which would raise false alarms. So the result is at least
    that at the slow rate, and for a slow count below 1 it follows how often such labels recur.
    """
    state = records[0]
    masses = np.empty(len(counts))
    prob_new = fill_masses(records, counts, masses)
    threshold = masses[label] or prob_new
    tail = slow_tail = 0.0
    for other in range(len(masses)):
        if masses[other] <= threshold:
            tail += masses[other]
            count = _compute_current_count(state, counts, other, state.slow_index)
            slow_tail += _compute_slow_probabilities(state, count)[0]
    count = _compute_current_count(state, counts, label, state.slow_index)
    return_tail = 0.0
    if 0 < count < 1:
        return_tail = state.return_count / state.totals[state.slow_index] / (1 - log(count))
    return min(max(prob_new + max(tail, return_tail), slow_tail), 1.0)


@jit
def observe_array(
    records: Array, counts: Array, labels: Array, elapsed: Array, log_scores: Array, tails: Array
) -> None:
    """Fill `log_scores` and, unless it is empty, `tails`."""
    state = records[0]
    for i, label in enumerate(labels):
        is_ranked = len(tails) > 0 and state.histogram_event_count >= MIN_EVENT_COUNT
        if len(tails) and not is_ranked:
            tails[i] = _sum_tail_masses(records, counts, label)
        if state.slow_index == 1:
            result = _observe_label(state, counts, label, elapsed[i], 1, is_ranked)
        else:
            result = _observe_label(state, counts, label, elapsed[i], _MAX_RATES - 1, is_ranked)
        log_scores[i] = result[0]
        if is_ranked:
            tails[i] = result[1]
    for i in range(len(labels)):
        log_scores[i] = log(log_scores[i])
