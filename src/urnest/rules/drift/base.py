"""What the rules for drifting streams share: the half-life and the clock."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.data.observations import Observations
from urnest.data.space import Space
from urnest.data.time import HalfLife, parse_half_life, to_timestamps
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.posterior.limit import Limit
from urnest.rules.drift.clock import Clock
from urnest.rules.drift.time_filter import TimeFilter


class DriftingRule(Rule):
    """A rule that forgets. With `times`, its half-life is in their units, or is a duration."""

    half_life: HalfLife

    @property
    def supported_fields(self) -> frozenset[str]:
        return super().supported_fields | {"times"}


class DriftingState(State):
    """The posterior is the uncertainty about the current distribution, and paths sample its draws.

    Neither follows the rule's forgetting, which would understate risk.
    """

    saved_attributes: ClassVar[tuple[str, ...]] = ("_clock", "_accepts_untimed")
    target = "current"
    updates_in_place = True

    def __init__(self, half_life: HalfLife, space: Space) -> None:
        super().__init__(space)
        self._half_life, self._is_duration = parse_half_life(half_life)
        self._clock = Clock()
        self._accepts_untimed = not self._is_duration

    @abstractmethod
    def _process_values(
        self, observations: Observations, elapsed: Array, levels: Array | None
    ) -> tuple[Array, Array]:
        """Learn; return log scores and, with `levels`, each tail probability and quantiles."""

    def update(self, observations: Observations) -> Array:
        clock, elapsed = self._read_clock(observations)
        return self._update_with_clock(observations, clock, elapsed, None)[0]

    def monitor(self, observations: Observations, levels: Array, forecasts: Array) -> Array:
        clock, elapsed = self._read_clock(observations)
        log_scores, forecasts[:] = self._update_with_clock(observations, clock, elapsed, levels)
        return log_scores

    def monitor_unordered(
        self,
        observations: Observations,
        levels: Array,
        time_filter: TimeFilter,
        forecasts: Array,
        time_orders: Array,
    ) -> Array:
        """As `monitor`, for times that may be wrong; also fill in each one's `TimeOrder`."""
        assert observations.times is not None
        timestamps = self._to_timestamps(observations.times)
        clock, elapsed, time_orders[:] = time_filter.advance_clock(
            self._clock, timestamps, self.n, self._half_life
        )
        log_scores, forecasts[:] = self._update_with_clock(observations, clock, elapsed, levels)
        return log_scores

    def _read_clock(self, observations: Observations) -> tuple[Clock, Array]:
        """Return the clock after the observations, and the time that elapses before each."""
        if observations.times is None:
            if not self._accepts_untimed:
                raise InputError(
                    "this predictive forgets by the clock, so each observation needs times="
                )
            return self._clock, np.ones(len(observations))
        if self.n and not self._clock.is_running:
            raise InputError(
                "this predictive counts observations; to use a clock, give times= to fit"
            )
        timestamps = self._to_timestamps(observations.times)
        return self._clock.advance(timestamps, is_relative=self._half_life is None)

    def _to_timestamps(self, times: Array) -> Array:
        has_no_unit = self._half_life not in (None, np.inf) and not self._is_duration
        if times.dtype.kind == "M" and has_no_unit:
            raise InputError(
                "with dates as times, give half_life a unit, as in '2h', or a timedelta"
            )
        return to_timestamps(times)

    def _update_with_clock(
        self, observations: Observations, clock: Clock, elapsed: Array, levels: Array | None
    ) -> tuple[Array, Array]:
        """Call `_process_values`, and set the clock only if that succeeds."""
        log_scores, forecasts = self._process_values(observations, elapsed, levels)
        self._clock = clock
        self._accepts_untimed = not clock.is_running
        return log_scores, forecasts

    def hash_observations(self, observations: Observations) -> int:
        return 0  # compiled code hashes the data, so that `update_scalar` need not

    def get_limit(self) -> Limit:
        reason = "a drifting stream has no limit"
        return Limit(self.get_distribution(), is_cid=False, reason=reason)

    @property
    def _half_life_description(self) -> str:
        if self._half_life is None:
            return "automatic half-life"
        unit = " s" if self._is_duration else ""
        return f"half-life {self._half_life:g}{unit}"
