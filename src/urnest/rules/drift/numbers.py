"""The default rule for a drifting stream of numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from urnest.core.parameters import freeze_fields
from urnest.core.registry import register
from urnest.data.observations import Observations
from urnest.data.space import NUMBERS
from urnest.data.support import Support, check_bounds, check_counts, parse_support
from urnest.data.time import HalfLife, convert_times, to_timestamps
from urnest.distributions.base import Distribution
from urnest.distributions.curves import FlooredDistribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.distributions.measures.reweighted import WarpedMeasures
from urnest.distributions.measures.warps import sample_single_block_warps
from urnest.errors import InputError
from urnest.numerics.arrays import as_float_vector
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey
from urnest.numerics.threads import run_parallel
from urnest.rules.density.concentration import compute_concentration
from urnest.rules.drift import forecast_jit, numbers_jit, seasonal_jit
from urnest.rules.drift.base import DriftingRule, DriftingState
from urnest.rules.drift.components_jit import CLUSTER_COUNT
from urnest.rules.drift.forecast import check_time_count, insert_steps, sample_stratified_uniforms
from urnest.rules.drift.record import (
    compile_entry_point,
    copy_records,
    export_fields,
    restore_fields,
)
from urnest.rules.drift.seasonal import PeriodSetting, SeasonalModel, SeasonalPeriods
from urnest.rules.drift.student_mixture_jit import fill_forecasts, fill_quantiles

_MAX_MAGNITUDE = 1e300
"""Differences between larger values could overflow."""
_POSTERIOR_CORRELATION = 0.993
"""A narrow copula kernel: a wide one would understate the uncertainty of the tails."""
_CHUNK_SIZE = 200_000
"""The values in one compiled call, which Ctrl-C cannot interrupt."""
_QUANTILE_COST = 300
"""The work of one quantile, in the units of `run_parallel`."""
_STEP_COST = 1000
"""The same, for one simulated step."""
_BREAKPOINT_OFFSETS = np.sinh(np.linspace(-4, 4, 17))
"""The quadrature breakpoints around each component, in units of its scale."""


@register("DriftingNumbers")
@dataclass(frozen=True)
class DriftingNumbers(DriftingRule):
    """A mixture of Student components that forgets, with a learned correction of its shape.

    An observation of age t has weight 2^(−t / half_life). The rule is not c.i.d. Until a
    negative value arrives, no quantile or sample is negative, though scores allow for such a value.

    Parameters
    ----------
    half_life : float, str or datetime.timedelta, default "auto"
        In observations, in the units of `times`, or a duration such as "2h". "auto" averages
        over half-lives for the level and the scale, weighted by their recent log scores.
    support : tuple, optional
        The lower and upper bounds of the values. Either may be None.
    whole : bool, default False
        Whether the values are counts, which have masses instead of a density.
    seasonal_periods : float, str, datetime.timedelta, a sequence of them or None, default "auto"
        Up to three cycles to learn, with a trend and short-range dependence: durations, or numbers
        in the units of `times` or else in observations. "auto" is a day and a week if the times
        are dates or seconds since 1970. None disables them. They apply only while they predict.

    Examples
    --------
    >>> rule = DriftingNumbers(half_life=5)
    >>> round(rule.fit([1.0, 1.2, 0.9] * 20 + [50.0, 50.3, 49.9] * 20).icdf(0.5))
    50
    """

    half_life: HalfLife = "auto"
    support: Support = None
    whole: bool = False
    seasonal_periods: SeasonalPeriods = "auto"

    def __post_init__(self) -> None:
        freeze_fields(self)
        _, _, period = parse_support(self.support)
        if period is not None:
            raise InputError("angles cannot have a half-life; track their sine and cosine")
        self.start()

    def start(self) -> DriftingNumbersState:
        return DriftingNumbersState(self)


def _get_min_quantile(records: Array) -> float:
    """Return the lower bound, which is at least 0 until a negative value arrives."""
    low: float = records["low"].item()
    return max(low, 0.0) if records["is_non_negative"].item() else low


class _CorrectedMixture(Distribution):
    """A snapshot of the bounded mixture and its shape table."""

    has_density = True

    def __init__(self, records: Array) -> None:
        self._records = copy_records(records)
        self._low = records["low"].item()
        self._high = records["high"].item()

    def _evaluate_points(self, points: Array) -> tuple[Array, Array, Array]:
        cdf, sf, logpdf = np.empty((3, len(points)))
        fill_forecasts(self._records, as_float_vector(points), cdf, sf, logpdf)
        return cdf, sf, logpdf

    def logpdf(self, points: Array) -> Array:
        _, _, logpdf = self._evaluate_points(points)
        is_inside = (points >= self._low) & (points <= self._high) & np.isfinite(points)
        return np.where(is_inside, logpdf, -np.inf)

    def cdf_sf(self, points: Array) -> tuple[Array, Array]:
        cdf, sf, _ = self._evaluate_points(points)
        is_low = points <= self._low
        is_high = points >= self._high
        cdf, sf = np.where(is_low | is_high, [is_high, is_low], [cdf, sf]).clip(0, 1)
        return cdf, sf

    def inverse_cdf(self, cdf: Array, sf: Array) -> Array:
        quantiles = np.empty(len(cdf))
        fill_range = partial(
            fill_quantiles, self._records, as_float_vector(cdf), as_float_vector(sf), quantiles
        )
        run_parallel(fill_range, len(quantiles), _QUANTILE_COST)
        low = _get_min_quantile(self._records)
        quantiles = quantiles.clip(low, self._high)
        return np.where(cdf <= 0, low, np.where(sf <= 0, self._high, quantiles))

    def get_breakpoints(self) -> Array:
        state = self._records[0]
        is_active = state.weights > 0
        offsets = state.predictive_scales[is_active, None] * _BREAKPOINT_OFFSETS
        return self.to_z_scores((state.levels[is_active, None] + offsets).ravel())


@cache
def _get_scalar_kernel() -> Callable[[Array, float], float]:
    return compile_entry_point(numbers_jit.observe_scalar, [np.zeros(1, numbers_jit.DTYPE), 0.0])


class DriftingNumbersState(DriftingState):
    """The record of `numbers_jit`, and the validation of its input."""

    scores_initial_observations = False

    def __init__(self, rule: DriftingNumbers) -> None:
        super().__init__(rule.half_life, NUMBERS)
        low, high, _ = parse_support(rule.support)
        if rule.whole:
            low = float(np.ceil(max(low, 0)))
            high = float(np.floor(high))
        self._is_count = rule.whole
        self._low = max(low, -_MAX_MAGNITUDE)
        self._high = min(high, _MAX_MAGNITUDE)
        density_high = high + 1 if rule.whole else high
        initial = numbers_jit.get_initial_records(self._half_life, low, density_high, rule.whole)
        self._records = copy_records(initial)
        self._component_count: int = self._records["component_count"].item()
        periods = rule.seasonal_periods
        self._periods = None if periods is None else PeriodSetting.parse(periods)
        self._has_stated_periods = self._periods is not None and not self._periods.is_automatic
        self._seasonal: SeasonalModel | None = None

    def update_scalar(self, value: Any) -> float | None:
        if (
            isinstance(value, (float, int))  # a tuple, because a union is built on every call
            and self._accepts_untimed
            and not self._has_stated_periods
            and self._low <= value <= self._high
            and not (self._is_count and value % 1)
        ):
            return _get_scalar_kernel()(self._records, float(value))
        return None

    def get_state(self) -> dict[str, Any]:
        return (
            super().get_state()
            | export_fields(self._records, numbers_jit.STREAM_FIELDS + numbers_jit.REGIME_FIELDS)
            | export_fields(self._records, numbers_jit.COMPONENT_FIELDS, self._component_count)
            | ({} if self._seasonal is None else {"seasonal": self._seasonal.get_state()})
        )

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        restore_fields(self._records, numbers_jit.STREAM_FIELDS, state)
        defaults = export_fields(self._records, numbers_jit.REGIME_FIELDS)
        restore_fields(self._records, numbers_jit.REGIME_FIELDS, defaults | state)
        restore_fields(self._records, numbers_jit.COMPONENT_FIELDS, state, self._component_count)
        if self._periods is not None and "seasonal" in state:
            self._seasonal = SeasonalModel.create(self._periods.lengths)
            self._seasonal.set_state(state["seasonal"])

    def _stage_seasonal_model(
        self, observations: Observations
    ) -> tuple[SeasonalModel | None, int, Array]:
        """Return a seasonal model to update, the first row that it learns, and each row's time."""
        row_count = len(observations)
        times = observations.times
        if self._periods is None:
            return None, row_count, np.empty(0)
        first_row = self._periods.find_first_row(times, row_count)
        if self._seasonal is not None:
            seasonal, first_row = self._seasonal.copy(), 0
        elif first_row < row_count:
            seasonal = SeasonalModel.create(self._periods.lengths)
        else:
            return None, row_count, np.empty(0)
        timestamps = self.n + np.arange(row_count) if times is None else to_timestamps(times)
        return seasonal, first_row, as_float_vector(timestamps)

    def _process_values(
        self, observations: Observations, elapsed: Array, levels: Array | None
    ) -> tuple[Array, Array]:
        values = observations.values
        if self._is_count:
            check_counts(values)
        check_bounds(values, self._low, self._high)
        values = as_float_vector(values)
        quantile_levels = np.empty(0) if levels is None else as_float_vector(levels)
        log_scores = np.empty(len(values))
        forecasts = np.full((len(values), 0 if levels is None else 2 + len(levels)), np.nan)
        records = copy_records(self._records)  # an interrupted update must change nothing
        seasonal, first_row, times = self._stage_seasonal_model(observations)
        edges = sorted({*range(0, len(values), _CHUNK_SIZE), first_row, len(values)})
        for start, stop in pairwise(edges):
            rows = slice(start, stop)
            inputs = (records, values[rows], elapsed[rows], quantile_levels)
            outputs = (log_scores[rows], forecasts[rows])
            if seasonal is None or start < first_row:
                numbers_jit.observe_array(*inputs, *outputs)
            else:
                seasonal_jit.observe_array(*seasonal.arrays, times[rows], *inputs, *outputs)
        self._records = records
        self._seasonal = seasonal
        if levels is not None:
            quantiles = np.floor(forecasts[:, 2:]) if self._is_count else forecasts[:, 2:]
            forecasts[:, 2:] = quantiles.clip(self._low, self._high)
            # The two-sided tail probability replaces the cdf and sf in the first two columns.
            forecasts[:, 1] = (2 * forecasts[:, :2].min(axis=1)).clip(0, 1)
        return log_scores, forecasts[:, 1:]

    def get_distribution(self) -> Distribution:
        if not self.n:
            raise InputError(
                "a drifting rule for numbers has no base, so it needs an observation first"
            )
        seasonal = self._seasonal
        records = self._records if seasonal is None else seasonal.align_copy(self._records)
        mixture = _CorrectedMixture(records)
        return FlooredDistribution(mixture) if self._is_count else mixture

    def _parse_future_times(self, times: Any, last_time: float, interval: float) -> Array:
        """Return the timestamps of a forecast. Without a clock, they count observations."""
        if isinstance(times, int | np.integer) and not isinstance(times, bool):
            check_time_count(int(times))
            return last_time + interval * np.arange(1, times + 1)
        if not self._clock.is_running:
            raise InputError("this predictive has no clock, so times must be a number of steps")
        timestamps = as_float_vector(self._to_timestamps(convert_times(times)))
        check_time_count(len(timestamps))
        if np.isnan(timestamps).any():
            raise InputError(f"times[{np.isnan(timestamps).argmax()}] is missing")
        return timestamps

    def sample_forecast(self, times: Any, random_key: RandomKey) -> Array:
        self.get_distribution()  # raises before the first observation
        seasonal = self._seasonal or SeasonalModel.create(())
        clock = self._clock
        last_time, interval = self.n - 1.0, 1.0
        if clock.is_running:
            last_time, interval = clock.last_time, seasonal.typical_interval or clock.mean_interval
        timestamps = self._parse_future_times(times, last_time, interval)
        clock.advance(timestamps, is_relative=False)  # raises for a time in the past
        step_times, indices = insert_steps(last_time, timestamps, interval)
        elapsed = np.ones(len(step_times))
        if clock.is_running:
            elapsed = clock.advance(step_times, is_relative=self._half_life is None)[1]
        paths = sample_stratified_uniforms(len(step_times), random_key)
        inputs = (*seasonal.arrays, self._records, step_times, elapsed, (self._low, self._high))
        simulate_range = partial(forecast_jit.simulate_paths, *inputs, paths)
        run_parallel(simulate_range, len(paths), _STEP_COST * len(step_times))
        return paths.T[indices].clip(_get_min_quantile(self._records))

    def _average_over_experts(self, values: Array) -> float:
        """Return the weighted geometric mean of a value for each component, without clusters."""
        state = self._records[0]
        expert_count = self._component_count - CLUSTER_COUNT
        weights = state.weights[:expert_count] / (1 - state.remote_weight)
        with np.errstate(divide="ignore"):
            return math.exp(weights @ np.log(values[:expert_count]))

    @property
    def _effective_size(self) -> float:
        """Kish's effective number of observations behind the current level."""
        state = self._records[0]
        if self._half_life is not None:
            return state.total_weight**2 / state.total_squared_weight
        saturation = (-state.level_counts * np.expm1(-state.level_rates)).clip(0, 1)
        return self._average_over_experts(state.level_counts * (1 + saturation**2))

    @property
    def parameters(self) -> dict[str, Any]:
        level_half_life = scale_half_life = self._half_life
        if self._half_life is None:
            state = self._records[0]
            level_half_life = math.log(2) / self._average_over_experts(state.level_rates)
            scale_half_life = math.log(2) / self._average_over_experts(state.scale_rates)
        return {
            "half_life": level_half_life,
            "scale_half_life": scale_half_life,
            "effective_size": self._effective_size,
        }

    @property
    def description(self) -> str:
        value_type = "counts" if self._is_count else "numbers"
        return f"Drifting {value_type}, {self._half_life_description}"

    def get_fingerprint(self, summed_hashes: int) -> int:
        return self._records["data_hash"].item()

    def sample_posterior(self, draw_count: int, random_key: RandomKey) -> RandomMeasures:
        rho = _POSTERIOR_CORRELATION
        concentration = compute_concentration(self._effective_size, rho)
        warps = sample_single_block_warps(random_key, draw_count, rho, concentration)
        return WarpedMeasures(self.get_distribution(), warps)
