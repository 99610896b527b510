"""Successes out of trials."""

from dataclasses import replace
from typing import Any

import numpy as np

from urnest.data.conversion import as_array
from urnest.data.labels import factorize
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import NUMBERS
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array


def validate_successes(observations: Observations, name: str) -> Array:
    """Return the values, or raise unless each is a whole number from 0 to its trials.

    `name` is that of the column of successes.
    """
    assert observations.trials is not None
    if observations.values.ndim > 1:
        raise InputError(f"with trials, {name!r} must be one column of successes")
    successes = NUMBERS.parse_rows(observations.values)[0]
    is_invalid = (successes < 0) | (successes > observations.trials)
    is_invalid |= successes != np.floor(successes)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        mask = observations.retained_mask
        raise InputError(
            f"{name!r} has {successes[row]:,.15g} successes in {observations.trials[row]:,.0f} "
            f"trials at position {row if mask is None else np.flatnonzero(mask)[row]}; successes "
            "are whole numbers from 0 to the number of trials"
        )
    return successes


def expand_trials(observations: Observations, name: str) -> tuple[Observations, Array]:
    """Return rows of 0 and 1 with counts in place of the trials, and the source row of each."""
    assert observations.trials is not None
    successes = validate_successes(observations, name)
    counts = np.column_stack([observations.trials - successes, successes])
    if observations.counts is not None:
        counts *= observations.counts[:, None]
    source_rows, outcomes = np.nonzero(counts)
    expanded = replace(
        observations[source_rows],
        values=outcomes.astype(np.float64),
        counts=counts[source_rows, outcomes],
        trials=None,
        omitted_count=observations.omitted_count,
    )
    return expanded, source_rows


def parse_trials(
    successes: Any, trials: Any, nan_policy: NanPolicy, **columns: Any
) -> Observations:
    """Parse a user's successes, trials and other `columns` into rows of 0 and 1 with counts."""
    name = str(getattr(successes, "name", None) or "successes")
    trials_name = str(getattr(trials, "name", None) or "trials")
    values = as_array(list(successes) if isinstance(successes, tuple) else successes)
    try:
        observations = Observations.parse(NUMBERS, values, nan_policy, trials=trials, **columns)
    except (InputError, InputTypeError) as error:
        raise type(error)(f"{name!r} out of {trials_name!r}: {error}") from None
    observations.check_not_empty()
    expanded, source_rows = expand_trials(observations, name)
    if not len(expanded):
        raise InputError(f"{trials_name!r} is 0 in every row; at least one trial is needed")
    if observations.groups is not None:
        labels, codes = factorize(observations.groups)
        if not (row_counts := np.bincount(codes[source_rows], minlength=len(labels))).all():
            raise InputError(
                f"{trials_name!r} is 0 in every row of group {labels[row_counts.argmin()]!r}, so "
                "it has no rate; remove the group"
            )
    return expanded
