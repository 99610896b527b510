"""`fit`, and the selection of a rule from the kind of data."""

from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np

from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.data.censoring import split_censored_data
from urnest.data.conversion import (
    NUMBER_TYPES,
    as_array,
    get_column_names,
    get_named_columns,
    is_numeric,
)
from urnest.data.labels import YES_NO_SPELLINGS, check_single_type, factorize
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import LABELS, NUMBERS
from urnest.data.support import Support, parse_support
from urnest.data.time import HalfLife
from urnest.data.trials import parse_trials
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.rules.density.bounds import is_clearly_positive
from urnest.rules.density.counts import Counts
from urnest.rules.density.levels import find_shared_levels
from urnest.rules.density.roundoff import remove_roundoff
from urnest.rules.density.sketch import QuantileSketch
from urnest.rules.density.smooth import Smooth
from urnest.rules.density.ties import is_count_data
from urnest.rules.drift.base import DriftingRule
from urnest.rules.drift.labels import DriftingLabels
from urnest.rules.drift.numbers import DriftingNumbers
from urnest.rules.drift.seasonal import SeasonalPeriods
from urnest.rules.multivariate.joint import Joint
from urnest.rules.species.pitman_yor import PitmanYor
from urnest.rules.survival.smooth import SmoothSurvival
from urnest.rules.urns.dirichlet import create_binary_rule

Kind = Literal["measurements", "counts", "binary", "labels"]

_SCREENED_ROW_COUNT = 1000
"""A fraction among this many leading values identifies measurements without a full pass."""


def fit(
    data: Any,
    *,
    kind: Kind | None = None,
    support: Support = None,
    counts: Any = None,
    trials: Any = None,
    events: Any = None,
    entry_times: Any = None,
    nan_policy: NanPolicy = "raise",
    half_life: HalfLife | None = None,
    times: Any = None,
    seasonal_periods: SeasonalPeriods = "auto",
) -> Predictive:
    """Select a rule for the kind of data, and return its predictive for the next observation.

    Measurements get `Smooth`, counts `Counts`, binary data `Dirichlet` with Jeffreys' prior, labels
    `PitmanYor`, and tables `Joint`. With `half_life`, the rule is `DriftingNumbers` or
    `DriftingLabels`. Censored durations get `SmoothSurvival`.

    Parameters
    ----------
    data : array_like
        A column of numbers or labels, or a table of numbers.
    kind : {"measurements", "counts", "binary", "labels"}, optional
        The kind of data. By default, it is inferred.
    support : tuple, str or Circle, optional
        (low, high), with None for no bound; or for angles "degrees", "radians" or a `Circle`.
    counts : array_like, optional
        The number of repetitions of each row.
    trials : int or array_like, optional
        The number of trials of which each value counts the successes. The result is that of the
        equivalent rows of 0 and 1.
    events : array_like, optional
        For durations: true where the end was observed, and false where it is later. `data` may be
        a `scipy.stats.CensoredData` instead, with left and interval censoring too.
    entry_times : array_like, optional
        For durations: the age at which each unit came under observation.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value.
    half_life : float, str or timedelta, optional
        The age at which an observation has half its weight, or "auto" to learn it. It counts
        observations or, with `times`, is in their units or a duration such as "2h".
    times : array_like, optional
        The time of each observation. It requires `half_life`.
    seasonal_periods : float, str, timedelta, a sequence of them or None, default "auto"
        The cycles of a stream of numbers, as in `DriftingNumbers`. It requires `half_life`.

    Returns
    -------
    Predictive
        The distribution of the next observation. Its `description` names the rule.

    Examples
    --------
    >>> fit([0, 2, 1, 1, 3, 0, 2, 1]).description
    'Smoothed urn for counts'
    >>> fit([0, 0, 0, 0, 0, 0, 12.5, 31.2]).description
    'Smooth density for measurements, with a spike at 0'
    >>> round(float(fit(500, trials=10_000).mean()), 3)
    0.05
    """
    has_stated_periods = seasonal_periods is not None and not (
        isinstance(seasonal_periods, str) and seasonal_periods == "auto"
    )
    if has_stated_periods and half_life is None:
        raise InputError("seasonal_periods= is for streams, so it needs half_life=, such as 'auto'")
    if (censored := split_censored_data(data)) is not None and not (
        events is entry_times is counts is None
    ):
        raise InputError("CensoredData orders its own rows, so it takes no other columns")
    if censored is not None or events is not None or entry_times is not None:
        if any(option is not None for option in (kind, support, trials, half_life, times)):
            raise InputError(
                "censored durations take no kind=, support=, trials=, half_life= or times="
            )
        values, columns = censored or (data, {"events": events, "entry_times": entry_times})
        return SmoothSurvival().fit(values, counts=counts, nan_policy=nan_policy, **columns)
    if trials is not None:
        if half_life is not None or times is not None:
            raise InputError(
                "trials= does not give the order of the outcomes, which half_life= and times= "
                "need; pass a row of 0 or 1 for each trial"
            )
        check_trials_options(kind, support)
        observations = parse_trials(data, trials, nan_policy, counts=counts)
        return select_rule(observations, "binary", None).fit_observations(observations)
    if kind is None and isinstance(data, tuple) and all(isinstance(x, NUMBER_TYPES) for x in data):
        raise InputTypeError("a tuple is one label; pass numbers as a list, or say kind='labels'")
    if len(get_column_names(data) or ()) < 2:
        data = as_array(
            data,
            keep_integers=kind in ("labels", "binary") or half_life is not None,
            keep_text=kind == "labels",
        )
        data = data[:, 0] if data.shape[1:] == (1,) else data
    if (joint_rule := _create_joint_rule(data)) is not None:
        if not (kind in (None, "measurements") and support is half_life is times is None):
            raise InputError("kind=, support= and half_life= are for one column, not a table")
        return joint_rule.fit(data, counts=counts, nan_policy=nan_policy)
    data = denoise_values(data, kind)
    space = NUMBERS if kind in ("measurements", "counts") else LABELS
    observations = Observations.parse(space, data, nan_policy, counts=counts)
    observations.check_not_empty()
    if half_life is not None:
        drifting_rule = _select_drifting_rule(observations, kind, support, half_life)
        if isinstance(drifting_rule, DriftingNumbers):
            drifting_rule = replace(drifting_rule, seasonal_periods=seasonal_periods)
        elif has_stated_periods:
            raise InputError(
                "seasonal_periods= is for numbers, and these data are taken as labels; "
                "pass kind='counts' or kind='measurements' if they are numbers"
            )
        return drifting_rule.fit(data, counts=counts, nan_policy=nan_policy, times=times)
    if times is not None:
        raise InputError("times= weights observations by their age, so it needs half_life=")
    kind = infer_kind(observations, support) if kind is None else kind
    return select_rule(observations, kind, support).fit_observations(observations)


def check_trials_options(kind: Kind | None, support: Support) -> None:
    """Raise if `kind` or `support` contradicts the binary outcomes that `trials` implies."""
    if kind not in (None, "binary"):
        raise InputError(f"kind is {kind!r}, but trials= implies binary outcomes; omit one of them")
    _check_kind("binary", support)


def denoise_values(values: Array, kind: Kind | None) -> Array:
    """Remove floating-point error from a column, so that it cannot affect the choice of rule."""
    if kind in ("labels", "binary") or values.dtype.kind != "f":
        return values
    is_finite = np.isfinite(values)
    if is_finite.all():
        return remove_roundoff(values.ravel()).reshape(values.shape)
    corrected = values.astype(np.float64)
    corrected[is_finite] = remove_roundoff(values[is_finite])
    return corrected


def infer_kind(observations: Observations, support: Support) -> Kind:
    """Classify a column by its type, its distinct values and its ties."""
    values = observations.values
    if values.dtype.kind not in "biuf":
        check_single_type(values)
        labels = factorize(values)[0]
        if not isinstance(labels[0], NUMBER_TYPES):
            return "labels" if _match_yes_no(labels) is None else "binary"
        values = NUMBERS.parse_rows(values)[0]
    lower_bound, _, period = parse_support(support)
    if period is not None or not _is_integral(values[:_SCREENED_ROW_COUNT]):
        return "measurements"
    if support is None and ((values == 0) | (values == 1)).all():
        return "binary"
    if -np.inf < lower_bound < 0 or not _is_integral(values):
        return "measurements"
    sketch = QuantileSketch.from_values(values.astype(np.float64), observations.counts)
    return "counts" if is_count_data(sketch) else "measurements"


def select_rule(observations: Observations, kind: Kind, support: Support) -> Rule:
    """Return the stationary rule for a kind of data."""
    _check_kind(kind, support)
    match kind:
        case "measurements":
            return Smooth(support)
        case "counts":
            return Counts(support)
        case "binary":
            return create_binary_rule(*get_binary_labels(observations))
        case "labels":
            return PitmanYor()


def select_group_rule(observations: Observations, kind: Kind, support: Support) -> Rule:
    """As `select_rule`, with the levels and the sign of all the data, for small groups."""
    rule = select_rule(observations, kind, support)
    if kind != "measurements" or observations.groups is None or parse_support(support)[2]:
        return rule
    values = NUMBERS.parse_rows(observations.values)[0]
    sketch = QuantileSketch.from_values(values, observations.counts)
    if support is None and is_clearly_positive(sketch):
        support = (0, None)
    return Smooth(support, find_shared_levels(sketch))


def get_binary_labels(observations: Observations) -> list[Any]:
    """Return the two labels of binary data, the negative one first. One may be unobserved."""
    labels = factorize(observations.values)[0]
    pair = _match_yes_no(labels) or sorted(labels, key=str)
    if len(pair) != 2:
        raise InputError(f"kind='binary' needs two labels, and the data have {len(pair)}")
    return pair


def _select_drifting_rule(
    observations: Observations, given_kind: Kind | None, support: Support, half_life: HalfLife
) -> DriftingRule:
    kind = infer_kind(observations, support) if given_kind is None else given_kind
    _check_kind(kind, support)
    match kind:
        case "measurements":
            return DriftingNumbers(half_life, support, False)
        case "counts":
            # A stream of floats that begins with whole numbers may continue with fractions.
            values = observations.values
            has_integers = values.dtype.kind in "iu" and bool(np.ptp(values) > 1)
            return DriftingNumbers(half_life, support, given_kind == "counts" or has_integers)
        case "binary":
            return DriftingLabels(half_life, get_binary_labels(observations))
        case "labels":
            return DriftingLabels(half_life)


def _create_joint_rule(data: Any) -> Joint | None:
    """Return the rule for a table, or None if `data` is one column."""
    if (names := get_column_names(data)) is None:
        return Joint(data.shape[1]) if data.ndim == 2 else None
    for name, column in get_named_columns(data).items():
        if not is_numeric(column):
            raise InputTypeError(f"column {name!r} is not numeric; a joint density needs numbers")
    return Joint(names)


def _check_kind(kind: Kind, support: Support) -> None:
    if kind not in get_args(Kind):
        raise InputError(f"kind is {kind!r}; it must be one of {', '.join(get_args(Kind))}")
    if support is not None and kind in ("binary", "labels"):
        raise InputError(f"support= is for numbers, and these data are taken as {kind}")


def _is_integral(values: Array) -> bool:
    return values.dtype.kind != "f" or bool((values == np.floor(values)).all())


def _match_yes_no(labels: list[Any]) -> list[Any] | None:
    """Return [no, yes] if the distinct `labels` belong to one spelling of them."""
    if all(isinstance(label, NUMBER_TYPES) and label in (0, 1) for label in labels):
        return [False, True] if isinstance(labels[0], bool) else [0, 1]
    if len(labels) > 2:
        return None
    for yes, no in YES_NO_SPELLINGS.items():
        if len(yes) == 1 and len(labels) == 1:  # one letter alone, such as "F", is ambiguous
            continue
        for convert_case in (str.lower, str.upper, str.title):
            pair = [convert_case(no), convert_case(yes)]
            if set(labels) <= set(pair):
                return pair
    return None
