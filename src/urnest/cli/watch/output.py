"""Scored events on standard output."""

import errno
import os
import stat
import sys
from contextlib import suppress
from typing import Any

import polars as pl

from urnest.cli.watch.events import Events
from urnest.data.export import escape_json, format_csv
from urnest.errors import InputError
lazy from urnest.analyses.watch import WatchResult
lazy from urnest.analyses.watcher import Forecasts

_PLOTTED_EVENT_COUNT = 20_000
_KEY_SEPARATOR = " / "


def _build_frame(events: Events, forecasts: Forecasts) -> pl.DataFrame:
    columns = {"line": pl.Series(events.lines)}
    if events.times is not None:
        columns["time"] = pl.Series(events.times)
    if events.key_columns:
        parts = [pl.Series(str(k), c.tolist(), pl.String) for k, c in enumerate(events.key_columns)]
        columns["key"] = pl.select(pl.concat_str(parts, separator=_KEY_SEPARATOR)).to_series()
    columns["value"] = pl.Series(events.values.tolist() if events.has_labels else events.values)
    for probability, quantiles in zip(events.probabilities, forecasts.quantiles.T, strict=True):
        columns[f"q{probability:g}"] = pl.Series(quantiles, nan_to_null=True)
    columns["tail"] = pl.Series(forecasts.tail_probabilities, nan_to_null=True)
    columns["alert"] = pl.Series(forecasts.alerts)
    columns["incident"] = pl.Series(forecasts.incidents)
    reasons = pl.repeat(None, len(events.lines), dtype=pl.String, eager=True)
    if len(rows := forecasts.incidents.nonzero()[0]):
        reasons = reasons.scatter(rows, forecasts.reasons[rows].tolist())
    columns["reason"] = reasons
    return pl.DataFrame(columns)


class EventWriter:
    """Writes without buffering, so that a call that returns has delivered all of its events."""

    def __init__(self, options: dict[str, Any]) -> None:
        if sys.stdout is None:
            raise InputError("standard output is closed, so no event can be written")
        self._options = options
        self._stream = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        self._is_regular_file = False
        with suppress(OSError):  # an in-memory stream has no descriptor
            self._is_regular_file = stat.S_ISREG(os.fstat(self._stream.fileno()).st_mode)
        self._schema: pl.Schema | None = None
        self._recent_events = pl.DataFrame()
        self._event_count = self._alert_count = self._incident_count = 0
        self._filter_names = [name for name in ("alert", "incident") if options[f"{name}s_only"]]
        self.value_name = "value"

    def write_events(self, events: Events, forecasts: Forecasts) -> None:
        frame = _build_frame(events, forecasts)
        is_new_schema = frame.schema != self._schema
        selected = (
            frame.filter(pl.any_horizontal(self._filter_names)) if self._filter_names else frame
        )
        if self._options["as_json"]:
            self._write_lines(escape_json(selected.write_ndjson()).encode())
        else:
            self._write_lines(format_csv(selected, header=is_new_schema).encode())
        self._schema = frame.schema
        self._event_count += len(frame)
        self._alert_count += int(forecasts.alerts.sum())
        self._incident_count += int(forecasts.incidents.sum())
        if self._options["plot"] or self._options["report"]:
            recent_events = frame if is_new_schema else pl.concat([self._recent_events, frame])
            self._recent_events = recent_events.tail(_PLOTTED_EVENT_COUNT)

    def _write_lines(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += self._stream.write(memoryview(data)[written:]) or 0
        except BrokenPipeError:
            raise
        except OSError as error:
            self._remove_partial_line(written - data.rfind(b"\n", 0, written) - 1)
            raise OSError(f"cannot write to standard output: {error}") from error

    def _remove_partial_line(self, size: int) -> None:
        """A partial line would corrupt the first line that the next run appends."""
        if self._is_regular_file and size:
            with suppress(OSError):
                end = self._stream.tell()
                if end == os.fstat(self._stream.fileno()).st_size:
                    self._stream.truncate(self._stream.seek(end - size))

    def sync(self) -> None:
        """Make the written events durable, if they go to a file that supports it."""
        if self._is_regular_file:
            try:
                os.fsync(self._stream.fileno())
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise OSError(f"cannot write to standard output: {error}") from error

    def get_result(self, description: str) -> WatchResult | None:
        """The totals and last events for a plot or report; None if there is nothing to show."""
        if self._recent_events.is_empty():
            return None
        columns = {column.name: column.to_numpy() for column in self._recent_events}
        rate = self._options["rate"]
        return WatchResult(
            columns,
            self._event_count,
            self._alert_count,
            self._incident_count,
            rate,
            description,
            self.value_name,
        )
