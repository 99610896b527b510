"""`plan_sample_size`: the number of units that an experiment needs, from pilot data."""

import math
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
lazy from matplotlib.figure import Figure

from urnest.analyses.clusters import encode_clusters
from urnest.analyses.compare.allocation import parse_allocation
from urnest.analyses.compare.sequential import compute_critical_value
from urnest.analyses.sampling_variance import (
    UnitDeviation,
    compute_bootstrap_deviation,
    compute_influence_deviation,
    count_units,
    estimate_density,
    evaluate_statistic,
)
from urnest.data.conversion import as_array, get_column_names
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import Space
from urnest.data.trials import parse_trials
from urnest.data.validation import validate_real
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array
from urnest.numerics.random import Seed
from urnest.posterior.statistics import Statistic, parse_statistic
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import describe_omitted_rows, format_count, format_percent
lazy from urnest.reporting.plots.plan import draw_power_curve

_MIN_GROUP_SIZE = 2
_MAX_TOTAL_SIZE = 1e15
_MIN_NORMAL_SIZE = 30
"""In a smaller group or pilot, the normal approximation is optimistic."""
_ROUNDOFF = 1e-14
"""A statistic or its deviation is zero if it is under this proportion of the other."""
_MAX_LOG_SIZE_MARGIN = math.log(100)
"""A wider interval for the size says only that the pilot is too small."""


@dataclass(frozen=True, eq=False, repr=False)
class SampleSizePlan(Result):
    """The result of `plan_sample_size`. `int(plan)` is `group_size`.

    Attributes
    ----------
    name, statistic : str
        The names of the metric and of its statistic.
    baseline : float
        The statistic of the pilot.
    effect : float
        The difference to detect, in the units of the statistic.
    power, level : float
        The probability of detecting the effect, and that of the intervals.
    group_sizes : dict
        The number of units in each group, the control first.
    size_interval : tuple of int or None
        An approximate interval for `group_size`, from the sampling error of the pilot. It is None
        for a function, and if the pilot does not bound the size within a factor of 100.
    unit : {"observation", "trial", "cluster"}
        What the sizes count.
    pilot_size, omitted : int
        The number of units in the pilot, and of rows that were omitted for a missing value.
    sequential : bool
        Whether the plan is for sequential intervals.
    critical_value, standard_error : float
        The interval's half-width in standard errors, and the largest standard error of a
        difference at the planned sizes.

    Examples
    --------
    >>> plan = plan_sample_size(500, trials=10_000, relative_effect=0.2, allocation="3:1")
    >>> plan.total_size == sum(plan.group_sizes.values())
    True
    """

    name: str
    statistic: str
    baseline: float
    effect: float
    power: float
    level: float
    group_sizes: dict[Any, int]
    size_interval: tuple[int, int] | None
    unit: str
    pilot_size: int
    omitted: int
    sequential: bool
    critical_value: float
    standard_error: float

    @property
    def group_size(self) -> int:
        """The number of units in each group or, if the allocation is unequal, in the largest."""
        return max(self.group_sizes.values())

    @property
    def total_size(self) -> int:
        """The number of units in all groups."""
        return sum(self.group_sizes.values())

    def __int__(self) -> int:
        return self.group_size

    @property
    def _is_balanced(self) -> bool:
        return len(set(self.group_sizes.values())) == 1

    def _describe_effect(self) -> str:
        change = f"{self.effect:+,.4g}"
        if self.baseline:
            change += f" ({100 * self.effect / self.baseline:+.3g}%)"
        return f"a change of {change} in the {self.statistic} of {self.name}"

    @property
    def headline(self) -> str:
        size = f"{format_count(self.total_size, self.unit)} in total"
        if self._is_balanced:
            size = f"{format_count(self.group_size, self.unit)} per group"
        power = format_percent(self.power)
        return f"Detecting {self._describe_effect()} with {power} power needs {size}."

    @property
    def notes(self) -> list[str]:
        percent = format_percent(self.level)
        notes = [
            f"The pilot has {format_count(self.pilot_size, self.unit)}, and its {self.statistic} "
            f"is {self.baseline:,.6g}. An effect is detected if its {percent} interval excludes 0."
        ]
        if self.size_interval is None:
            notes.append("The uncertainty of the size, due to the pilot, is not quantified.")
        else:
            low, high = self.size_interval
            subject = "the size per group" if self._is_balanced else "the largest group"
            notes.append(
                f"Given the pilot's sampling error, {subject} is about {low:,} to {high:,} "
                f"({percent} interval)."
            )
        if len(self.group_sizes) > 2:
            notes.append("The power and the level apply to each comparison with the control.")
        if self.sequential:
            notes.append(
                f"The power is that of the sequential interval at the planned size of "
                f"{self.total_size:,}; earlier looks add to it."
            )
        if min(self.pilot_size, *self.group_sizes.values()) < _MIN_NORMAL_SIZE:
            notes.append(
                f"The pilot or a group has fewer than {_MIN_NORMAL_SIZE} {self.unit}s, so the "
                "normal approximation may overstate the power."
            )
        return notes + describe_omitted_rows(self.omitted)

    def _get_design_fields(self) -> dict[str, Any]:
        names = ("statistic", "baseline", "effect", "power", "level", "sequential", "unit")
        return {"column": self.name} | {name: getattr(self, name) for name in names}

    def get_records(self) -> list[dict[str, Any]]:
        fields = self._get_design_fields()
        return [fields | {"group": name, "size": size} for name, size in self.group_sizes.items()]

    def get_json_fields(self) -> dict[str, Any]:
        return self._get_design_fields() | {
            "group_size": self.group_size,
            "group_sizes": {str(name): size for name, size in self.group_sizes.items()},
            "total_size": self.total_size,
            "size_interval": self.size_interval and list(self.size_interval),
            "pilot_size": self.pilot_size,
            "omitted": self.omitted,
        }

    def get_tables(self) -> list[Section]:
        sizes = [*self.group_sizes.items(), ("total", self.total_size)]
        rows = [[str(name), f"{size:,}"] for name, size in sizes]
        return [Section(self.headline, None, [["group", f"{self.unit}s"], *rows])]

    def draw_figure(self) -> Figure:
        factors = np.arange(1, 251) / 100
        z_scores = abs(self.effect) / self.standard_error * np.sqrt(factors)
        subject = "per group" if self._is_balanced else "in the largest group"
        return draw_power_curve(
            self.group_size * factors,
            ndtr(z_scores - self.critical_value),
            self.group_size,
            self.size_interval,
            f"Power for {self._describe_effect()}",
            f"{self.unit}s {subject}",
        )


def plan_sample_size(
    pilot: Any,
    relative_effect: float | None = None,
    power: float = 0.8,
    statistic: str | Callable[[Array, Array], float] = "mean",
    *,
    absolute_effect: float | None = None,
    level: float = 0.95,
    allocation: Any = "1:1",
    counts: Any = None,
    trials: Any = None,
    clusters: Any = None,
    sequential: bool = False,
    nan_policy: NanPolicy = "raise",
    rng: Seed = None,
) -> SampleSizePlan:
    """Compute the group sizes at which `compare` detects an effect with a given probability.

    Two equal groups need (z + Φ⁻¹(power))² (σ₀² + σ₁²) / effect² units each, where z is the
    critical value and σ²/n is the sampling variance of the statistic of n units. σ₀ comes from the
    pilot. σ₁ equals it, except that it follows the effect on a proportion, an sd or a variance.

    Parameters
    ----------
    pilot : array_like
        Earlier values of the metric: one column or, for "ratio" or a function, a table.
    relative_effect : float, optional
        The change to detect, as a proportion of the pilot's statistic: 0.05 is 5% more.
    power : float, default 0.8
        The probability that the interval of the difference excludes 0.
    statistic : str or callable, default "mean"
        A name such as "median", "q0.9", "sd", "above100" or "ratio", or a function of
        `(values, weights)`.
    absolute_effect : float, optional
        The change to detect, in the units of the statistic. Give exactly one of the two effects.
    level : float, default 0.95
        The probability of the two-sided interval.
    allocation : str, sequence or mapping, default "1:1"
        The relative sizes of the groups, the control first, as in "9:1" or "1:1:1".
    counts : array_like, optional
        The number of repetitions of each row.
    trials : int or array_like, optional
        The number of trials of which each value counts the successes. The sizes then count trials.
    clusters : array_like, optional
        The independent unit of each row, such as its user. The sizes then count clusters.
    sequential : bool, default False
        Whether to plan for `compare(..., sequential=True, planned_size=plan.total_size)`.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value.
    rng : int or numpy.random.Generator, optional
        The source of randomness, for the size of a function and the interval of a quantile's.

    Returns
    -------
    SampleSizePlan
        The size of each group.

    Examples
    --------
    >>> int(plan_sample_size(500, trials=10_000, relative_effect=0.2))
    8156
    """
    power = validate_real(power, "power", 0, 1)
    level = validate_real(level, "level", 0, 1)
    # At the planned size, the sequential critical value is the same for every planned size.
    critical_value = compute_critical_value(1, 1, level) if sequential else -ndtri((1 - level) / 2)
    if power <= 1 - level:
        raise InputError(f"power is {power:g}; it must exceed the error rate, {1 - level:g}")
    if (relative_effect is None) == (absolute_effect is None):
        raise InputError("give exactly one of relative_effect and absolute_effect")
    is_relative = absolute_effect is None
    effect_name = "relative_effect" if is_relative else "absolute_effect"
    effect = validate_real(
        relative_effect if is_relative else absolute_effect, effect_name, -np.inf
    )
    if effect == 0:
        raise InputError(f"{effect_name} is 0; no sample size detects an effect of 0")
    group_names = _get_group_names(allocation)
    proportions = parse_allocation(allocation, group_names)

    name = " per ".join(get_column_names(pilot) or [str(getattr(pilot, "name", None) or "value")])
    parsed_statistic = parse_statistic(statistic)
    rows = _parse_pilot(pilot, name, trials, nan_policy, counts=counts, clusters=clusters)
    _check_pilot(rows, parsed_statistic, name)
    is_rate = parsed_statistic.name in ("mean", "rate") and np.isin(rows.values, (0, 1)).all()
    statistic_name = "rate" if is_rate else parsed_statistic.name
    description = f"the {statistic_name} of {name!r}"
    baseline, effect, deviation = _analyze_pilot(
        rows, parsed_statistic, effect, is_relative, description, rng
    )
    is_proportion = bool(is_rate) or parsed_statistic.threshold is not None
    variance_ratio = _compute_variance_ratio(
        statistic_name, is_proportion, baseline, effect, description
    )

    # The standard error of the least precise difference, for one unit in total.
    unit_error = deviation.value * math.sqrt(
        1 / proportions[0] + variance_ratio / proportions[1:].min()
    )
    root_size = float(critical_value + ndtri(power)) * unit_error / abs(effect)
    if not root_size < math.sqrt(_MAX_TOTAL_SIZE):
        raise InputError(
            f"a change of {effect:g} in {description} needs more than {_MAX_TOTAL_SIZE:g} units; "
            f"check {effect_name} and allocation"
        )
    total_size = max(root_size**2, _MIN_GROUP_SIZE / proportions.min())
    sizes = [math.ceil(total_size * proportion) for proportion in proportions]
    return SampleSizePlan(
        name=name,
        statistic=statistic_name,
        baseline=baseline,
        effect=effect,
        power=power,
        level=level,
        group_sizes=dict(zip(group_names, sizes, strict=True)),
        size_interval=_compute_size_interval(max(sizes), deviation, level),
        unit="cluster" if clusters is not None else "observation" if trials is None else "trial",
        pilot_size=count_units(rows),
        omitted=rows.omitted_count,
        sequential=bool(sequential),
        critical_value=float(critical_value),
        standard_error=unit_error / math.sqrt(total_size),
    )


def _get_group_names(allocation: Any) -> list[Any]:
    parts = allocation.split(":") if isinstance(allocation, str) else allocation
    if not isinstance(parts, Sized) or len(parts) < 2:
        raise InputError(f"allocation is {allocation!r}; it needs at least 2 groups, as in '1:1'")
    if isinstance(parts, Mapping):
        return list(parts)
    if len(parts) == 2:
        return ["control", "treatment"]
    return ["control", *(f"variant {index}" for index in range(1, len(parts)))]


def _parse_pilot(
    pilot: Any, name: str, trials: Any, nan_policy: NanPolicy, **columns: Any
) -> Observations:
    if trials is not None:
        return encode_clusters(parse_trials(pilot, trials, nan_policy, **columns))
    values = as_array(list(pilot) if isinstance(pilot, tuple) else pilot)
    space = Space(True, () if values.shape[1:] == (1,) else values.shape[1:2])
    try:
        rows = Observations.parse(space, values, nan_policy, **columns)
        rows.check_not_empty()
    except (InputError, InputTypeError) as error:
        raise type(error)(f"the pilot {name!r}: {error}") from None
    return encode_clusters(rows)


def _check_pilot(rows: Observations, statistic: Statistic, name: str) -> None:
    expected_shape = (2,) if statistic.name == "ratio" else ()
    if not callable(statistic.source) and rows.values.shape[1:] != expected_shape:
        raise InputError(
            f"the pilot {name!r} has shape {rows.values.shape}; statistic='ratio' takes two "
            "columns, a numerator and a denominator, and other named statistics take one"
        )
    if (rows.values == rows.values[0]).all():
        raise InputError(f"the pilot {name!r} is constant, so it gives no estimate of the variance")


def _analyze_pilot(
    rows: Observations,
    statistic: Statistic,
    effect: float,
    is_relative: bool,
    description: str,
    rng: Seed,
) -> tuple[float, float, UnitDeviation]:
    """Return the pilot's statistic, the absolute effect, and the deviation of one unit."""
    with np.errstate(all="ignore"):
        baseline, influences = evaluate_statistic(statistic, rows)
    if not math.isfinite(baseline):
        raise InputError(f"{description} is {baseline} in the pilot; it must be finite")
    magnitude = np.abs(rows.values).mean() if statistic.name == "mean" else 0
    if is_relative and abs(baseline) <= _ROUNDOFF * magnitude:
        raise InputError(
            f"{description} is 0 in the pilot, so a relative effect is 0 too; give absolute_effect"
        )
    effect *= baseline if is_relative else 1
    if not math.isfinite(effect):
        raise InputError(f"the effect on {description} overflows; check relative_effect")
    log_density_error = 0.0
    if influences is None:
        deviation = compute_bootstrap_deviation(statistic, rows, rng)
    else:
        if statistic.level is not None:
            density, log_density_error = estimate_density(rows, baseline, effect, description, rng)
            influences = influences / density
        deviation = compute_influence_deviation(influences, rows, baseline if is_relative else None)
    if deviation.value <= _ROUNDOFF * abs(baseline):
        raise InputError(
            f"{description} has no sampling variance in the pilot; use a larger or more varied one"
        )
    if deviation.log_size_error is not None:
        log_size_error = math.hypot(deviation.log_size_error, 2 * log_density_error)
        deviation = deviation._replace(log_size_error=log_size_error)
    return baseline, effect, deviation


def _compute_variance_ratio(
    statistic_name: str, is_proportion: bool, baseline: float, effect: float, description: str
) -> float:
    """Return the sampling variance under the effect, over that of the pilot."""
    target = baseline + effect
    change = f"the effect moves {description} from {baseline:.4g} to {target:.4g}"
    if is_proportion:
        if not 0 <= target <= 1:
            raise InputError(f"{change}; a proportion is from 0 to 1")
        return target * (1 - target) / (baseline * (1 - baseline))
    if statistic_name in ("sd", "variance"):
        if target <= 0:
            raise InputError(f"{change}; it must stay positive")
        return (target / baseline) * (target / baseline)
    return 1.0


def _compute_size_interval(
    size: int, deviation: UnitDeviation, level: float
) -> tuple[int, int] | None:
    if deviation.log_size_error is None:
        return None
    margin = -ndtri((1 - level) / 2) * deviation.log_size_error
    if not margin < _MAX_LOG_SIZE_MARGIN:
        return None
    low = max(math.floor(size * math.exp(-margin)), _MIN_GROUP_SIZE)
    return low, math.ceil(size * math.exp(margin))
