"""`watch`: the forecasts, alerts and incidents of a whole stream, and their result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.analyses.watcher import Watcher
from urnest.data.conversion import as_array, is_numeric
from urnest.data.observations import Observations
from urnest.data.space import LABELS, NUMBERS
from urnest.data.time import HalfLife, convert_times
from urnest.data.validation import validate_probabilities, validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.reporting.records import Backend, convert_columns_to_dataframe
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.rules.drift.incidents import Direction
from urnest.rules.drift.labels import DriftingLabels
from urnest.rules.drift.numbers import DriftingNumbers
lazy from urnest.reporting.plots.watch import draw_watch

_MAX_LISTED_ROW_COUNT = 50


@dataclass(frozen=True, eq=False, repr=False)
class WatchResult(Result):
    """The forecasts, alerts and incidents of a stream.

    Parameters
    ----------
    columns : dict of numpy.ndarray
        The output columns of `urnest watch`. From `watch`, a zero-based `row` replaces `line`.
    event_count, alert_count, incident_count : int
        The totals. The command keeps only its last events in `columns`.
    alert_rate : float
        The tail probability below which an event raised an alert.
    description : str
        The rule.
    value_name : str
        The name of the watched column.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.watch([1.5, 2.5, 2.0], quantiles=[0.5]).to_dataframe().columns
    ['row', 'value', 'q0.5', 'tail', 'alert', 'incident', 'reason']
    """

    columns: dict[str, Array]
    event_count: int
    alert_count: int
    incident_count: int
    alert_rate: float
    description: str
    value_name: str

    @property
    def headline(self) -> str:
        expected_count = self.event_count * self.alert_rate
        noun = "incident" if self.incident_count == 1 else "incidents"
        return (
            f"{self.incident_count:,} {noun}. {self.alert_count:,} of {self.event_count:,} events "
            f"raised an alert; chance alone would give about {expected_count:.3g}."
        )

    def get_records(self) -> list[dict[str, Any]]:
        return self._select_records(slice(None), list(self.columns))

    def _build_dataframe(self, backend: Backend) -> Any:
        columns = {
            name: column.tolist() if column.dtype == object else column
            for name, column in self.columns.items()
        }
        return convert_columns_to_dataframe(columns, backend)

    def get_tables(self) -> list[Section]:
        event_names = [n for n in self.columns if n in ("line", "row", "time", "key", "value")]
        alert_names = [n for n in self.columns if n not in ("alert", "incident", "reason")]
        return [
            self._create_table("incident", None, [*event_names, "reason"]),
            self._create_table("alert", self.description, alert_names),
        ]

    def _create_table(self, flag_name: str, subtitle: str | None, names: list[str]) -> Section:
        indices = np.flatnonzero(self.columns[flag_name])[-_MAX_LISTED_ROW_COUNT:]
        title = f"The last {flag_name}s" if len(indices) else f"No {flag_name}s"
        return Section.from_records(title, subtitle, self._select_records(indices, names), names)

    def draw_figure(self) -> Figure:
        return draw_watch(self.columns, self.value_name)

    def _select_records(self, indices: Array | slice, names: list[str]) -> list[dict[str, Any]]:
        columns = [self.columns[name][indices] for name in names]
        rows = zip(*(c.tolist() if c.dtype.kind == "M" else c for c in columns), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]


def watch(
    values: Any,
    *,
    times: Any = None,
    by: Any = None,
    half_life: HalfLife = "auto",
    seasonal_periods: Any = "auto",
    rate: float = 0.001,
    direction: Direction = "both",
    quantiles: Any = (0.05, 0.5, 0.95),
) -> WatchResult:
    """Forecast each value of a stream from the earlier ones, and flag alerts and incidents.

    An alert is one surprising event. An incident opens an episode: an unprecedented value, a
    sustained shift, a change of variance or a broken cycle. The command gives the same results.

    Parameters
    ----------
    values : array_like
        Numbers or labels, in the order of their arrival.
    times : array_like, optional
        The time of each value, as dates or numbers. A few may be wrong or out of order.
    by : array_like, optional
        The key of each value. Each key has its own model.
    half_life : float, str or timedelta, default "auto"
        As in `fit`.
    seasonal_periods : "auto", None or sequence, default "auto"
        The cycles of the forecasts of numbers, as in `DriftingNumbers`.
    rate : float, default 0.001
        The false-alarm rate: an event alerts when its tail probability is below this.
    direction : {"both", "up", "down"}, default "both"
        For numbers, the side of the tail probability, the alerts and the incidents.
    quantiles : array_like, default (0.05, 0.5, 0.95)
        For numbers, the levels of the forecast quantiles.

    Returns
    -------
    WatchResult
        A row for each value.

    Examples
    --------
    >>> import numpy as np
    >>> values = np.random.default_rng(0).normal(100, 2, 3000)
    >>> values[2500:] += 40
    >>> table = watch(values).to_dataframe()
    >>> 2500 in table.filter("incident")["row"]
    True
    """
    rate = validate_real(rate, "rate", 0, 1)
    levels = np.unique(validate_probabilities(quantiles))
    array = as_array(values)
    has_numbers = is_numeric(array) and array.dtype != bool
    observations = Observations.parse(NUMBERS if has_numbers else LABELS, array, "raise", groups=by)
    observations.check_not_empty()
    if not has_numbers and direction != "both":
        raise InputError(f"direction is {direction!r}, but labels have no order; omit it")
    columns = {"row": np.arange(len(observations))}
    if times is not None:
        columns["time"] = _parse_times(times, len(observations))
    if observations.groups is not None:
        columns["key"] = observations.groups
    columns["value"] = observations.values if has_numbers else observations.values.astype(object)
    if has_numbers:
        watcher = Watcher({}, DriftingNumbers(half_life, seasonal_periods=seasonal_periods))
    else:
        watcher = Watcher({}, DriftingLabels(half_life))
        levels = np.empty(0)
    forecasts = watcher.score_events(
        columns["value"], columns.get("key"), columns.get("time"), levels, rate, direction
    )
    for level, column in zip(levels, forecasts.quantiles.T, strict=True):
        columns[f"q{level:g}"] = column
    columns["tail"] = forecasts.tail_probabilities
    columns["alert"] = forecasts.alerts
    columns["incident"] = forecasts.incidents
    columns["reason"] = forecasts.reasons
    name = getattr(values, "name", None)
    return WatchResult(
        columns,
        event_count=len(observations),
        alert_count=int(forecasts.alerts.sum()),
        incident_count=int(forecasts.incidents.sum()),
        alert_rate=rate,
        description=next(iter(watcher.predictives.values())).description,
        value_name=name if name and isinstance(name, str) else "value",
    )


def _parse_times(times: Any, value_count: int) -> Array:
    converted = convert_times(times)
    if converted.shape != (value_count,):
        raise InputError(f"times has shape {converted.shape}; expected ({value_count},), as values")
    if (is_missing := np.isnan(converted)).any():
        raise InputError(f"times[{is_missing.argmax()}] is missing")
    return converted.astype("datetime64[us]") if converted.dtype.kind == "M" else converted
