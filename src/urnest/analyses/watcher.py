"""Monitoring of a stream: a drifting predictive for each key, and the position in the input."""

import os
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from urnest.analyses.watch_keys import KeyMonitor
from urnest.core.archive import dump_archive, read_archive, write_archive
from urnest.core.loading import restore_predictive
from urnest.core.predictive import Predictive
from urnest.data.labels import factorize, get_group_indices
from urnest.data.support import parse_support
from urnest.data.time import parse_half_life
from urnest.errors import InputError
from urnest.numerics.arrays import as_float_vector
from urnest.numerics.jit import Array
from urnest.rules.drift.base import DriftingRule, DriftingState
from urnest.rules.drift.incidents import SECONDS_PER_DAY, Direction, validate_direction
from urnest.rules.drift.numbers import DriftingNumbers
from urnest.rules.drift.seasonal import EPOCH_SECONDS_RANGE
from urnest.rules.drift.time_filter import TimeFilter, TimeOrder

WARM_UP_COUNT = 20
"""The number of a key's observations before its first possible alert."""


class Forecasts(NamedTuple):
    """A row for each event."""

    tail_probabilities: Array
    """The tail probability of the value, under the forecast from just before it."""
    quantiles: Array
    alerts: Array
    time_orders: Array
    """The `TimeOrder` of the event among those of its key."""
    incidents: Array
    """Whether the event opens an episode."""
    reasons: Array
    """The explanation of each incident, and None for other events."""


def _get_shortest_period(rule: DriftingRule) -> float | None:
    """Return the shortest stated period, in seconds if it is a duration."""
    periods = getattr(rule, "seasonal_periods", None)
    if periods is None or (isinstance(periods, str) and periods == "auto"):
        return None
    listed = periods if isinstance(periods, tuple | list) else [periods]
    return min(filter(None, (parse_half_life(period)[0] for period in listed)), default=None)


def _get_cycle_positions(times: Array, has_dates: bool, period: float | None) -> Array | None:
    """Return `times` in days if they are calendar times, and otherwise in units of `period`."""
    if has_dates or EPOCH_SECONDS_RANGE[0] <= times[-1] < EPOCH_SECONDS_RANGE[1]:
        return times / SECONDS_PER_DAY
    return times / period if period else None


def _monitor_unordered(
    predictive: Predictive, values: Array, levels: Array, times: Array, time_filter: TimeFilter
) -> tuple[Array, Array, Array, Array]:
    """As `Predictive.monitor`; also return each time's `TimeOrder`, and the accepted times."""
    observations = predictive.parse_observations(values, times=times)
    forecasts = np.empty((len(values), 1 + len(levels)))
    time_orders = np.empty(len(values), np.int64)
    predictive.apply_update(
        observations,
        lambda state: cast(DriftingState, state).monitor_unordered(
            observations, levels, time_filter, forecasts, time_orders
        ),
    )
    return forecasts[:, 0], forecasts[:, 1:], time_orders, time_filter.pop_accepted_times()


@dataclass
class Watcher:
    """A drifting predictive for each key of a stream: the state of `urnest watch`.

    Parameters
    ----------
    settings : dict
        The caller's options, which are saved with the predictives.
    rule : DriftingNumbers or DriftingLabels, optional
        The rule of each new key. It must be set before events are scored.
    position : dict, optional
        The caller's position in its input, which is saved with the predictives.
    predictives : dict, optional
        The `Predictive` of each key. Without keys, the only key is None.
    time_filters : dict, optional
        For each key, the filter of its out-of-order timestamps.
    monitors : dict, optional
        For each key, its incident detector and whether its values are counts.

    Examples
    --------
    >>> import numpy as np
    >>> import urnest as ur
    >>> watcher = ur.Watcher({}, ur.DriftingNumbers(100))
    >>> values = np.append(np.sin(np.arange(50)), 40)
    >>> forecasts = watcher.score_events(values, None, None, np.array([0.5]), rate=0.001)
    >>> np.flatnonzero(forecasts.alerts).tolist(), watcher.predictives[None].n
    ([50], 51)
    """

    settings: dict[str, Any]
    rule: DriftingRule | None = None
    position: dict[str, Any] = field(default_factory=dict)
    predictives: dict[Any, Predictive] = field(default_factory=dict)
    time_filters: dict[Any, TimeFilter] = field(default_factory=dict)
    monitors: dict[Any, KeyMonitor] = field(default_factory=dict)

    def reset(self, rule: DriftingRule) -> None:
        """Discard every predictive, and start later ones from `rule`."""
        self.rule = rule
        self.predictives = {}
        self.time_filters = {}
        self.monitors = {}

    def score_events(
        self,
        values: Array,
        keys: Array | None,
        times: Array | None,
        levels: Array,
        rate: float,
        direction: Direction = "both",
    ) -> Forecasts:
        """Forecast each value with its key's predictive, and then update that predictive.

        Parameters
        ----------
        values : numpy.ndarray
            The value of each event.
        keys : numpy.ndarray or None
            The key of each event.
        times : numpy.ndarray or None
            The time of each event, which may be out of order.
        levels : numpy.ndarray
            The levels of the forecast quantiles.
        rate : float
            The tail probability below which an event raises an alert.
        direction : {"both", "up", "down"}, default "both"
            For numbers, the side of the tail probability, the alerts and the incidents.

        Returns
        -------
        Forecasts
            The tail probability, quantiles, alert flag, time order, incident flag and reason of
            each event.
        """
        if self.rule is None:
            raise InputError("rule is None; pass a drifting rule to Watcher, or call reset(rule)")
        has_numbers = isinstance(self.rule, DriftingNumbers)
        sign = validate_direction(direction) if has_numbers else 0
        level_count = len(levels)
        if sign and 0.5 not in levels:
            levels = np.append(levels, 0.5)  # the median separates the two sides
        event_count = len(values)
        tails = np.empty(event_count)
        quantiles = np.empty((event_count, len(levels)))
        is_warmed_up = np.ones(event_count, bool)
        time_orders = np.full(event_count, TimeOrder.IN_ORDER)
        incidents = np.zeros(event_count, bool)
        reasons = np.full(event_count, None)
        bounds = parse_support(getattr(self.rule, "support", None))[:2]
        period = _get_shortest_period(self.rule)
        labels, codes = (
            ([None], np.zeros(event_count, np.int64)) if keys is None else factorize(keys)
        )
        for key, indices in zip(labels, get_group_indices(codes), strict=True):
            predictive = self.predictives.get(key)
            if predictive is None:
                predictive = Predictive(self.rule)
            monitor = self.monitors.get(key) or KeyMonitor()
            first_index = predictive.n
            key_values = values[indices]
            if times is None:
                key_tails, key_quantiles = predictive.monitor(key_values, levels)
                positions = (first_index + np.arange(len(indices))) / period if period else None
            else:
                time_filter = self.time_filters.get(key) or TimeFilter()
                key_tails, key_quantiles, time_orders[indices], accepted_times = _monitor_unordered(
                    predictive, key_values, levels, times[indices], time_filter
                )
                self.time_filters[key] = time_filter
                positions = _get_cycle_positions(accepted_times, times.dtype.kind == "M", period)
            self.predictives[key] = predictive
            self.monitors[key] = monitor
            if has_numbers:
                key_values = as_float_vector(key_values)
                if sign:
                    medians = key_quantiles[:, np.argmax(levels == 0.5)]
                    is_on_side = sign * (key_values - medians) > 0
                    key_tails = np.where(is_on_side, key_tails / 2, 1 - key_tails / 2)
                monitor.round_count_quantiles(key_values, key_quantiles, first_index, bounds)
                key_reasons = monitor.detect_number_incidents(key_values, positions, direction)
            else:
                key_reasons = monitor.detect_label_incidents(key_values, key_tails, positions)
            tails[indices] = key_tails
            quantiles[indices] = key_quantiles
            if first_index < WARM_UP_COUNT:
                is_warmed_up[indices[: WARM_UP_COUNT - first_index]] = False
            for row, reason in key_reasons.items():
                incidents[indices[row]] = True
                reasons[indices[row]] = reason
        alerts = is_warmed_up & (tails < rate)
        return Forecasts(tails, quantiles[:, :level_count], alerts, time_orders, incidents, reasons)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `load`, atomically. It holds only data.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write or replace.
        """
        write_archive(path, "watch state", self._get_content(), overwrite=True)

    def dump(self, file: BinaryIO) -> None:
        """Write the bytes of `save` to an open file.

        Parameters
        ----------
        file : file object
            A file that is open for writing bytes.
        """
        dump_archive(file, "watch state", self._get_content())

    def _get_content(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "rule": self.rule,
            "position": self.position,
            "states": {key: predictive.get_state() for key, predictive in self.predictives.items()},
            "time_filters": {key: item.state for key, item in self.time_filters.items()},
            "monitors": {key: monitor.get_state() for key, monitor in self.monitors.items()},
        }

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Watcher:
        """Read the file of `save` or of `urnest watch --state`.

        Parameters
        ----------
        path : str or os.PathLike
            The file to read.

        Returns
        -------
        Watcher
            The saved state.
        """

        def build_watcher(content: dict[str, Any]) -> Watcher:
            rule = content["rule"]
            predictives = {
                key: restore_predictive(rule, state) for key, state in content["states"].items()
            }
            time_filters = {
                key: TimeFilter(state) for key, state in content["time_filters"].items()
            }
            monitors = {
                key: KeyMonitor.from_state(state)
                for key, state in content.get("monitors", {}).items()
            }
            return cls(
                content["settings"], rule, content["position"], predictives, time_filters, monitors
            )

        return read_archive(path, "watch state", build_watcher)
