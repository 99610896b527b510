"""The run loop: read a batch, score it, write it, and only then advance the position."""

from collections import Counter
from contextlib import closing, suppress
from typing import Any

import numpy as np

from urnest.cli.options import write_files
from urnest.cli.watch.checkpoint import Checkpointer, load_watcher, lock_state
from urnest.cli.watch.events import Events, parse_events
from urnest.cli.watch.messages import ProblemLog, print_warning
from urnest.cli.watch.output import EventWriter
from urnest.cli.watch.signals import catch_stop_signals
from urnest.cli.watch.sources import RecordBatch, RecordSource
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.drift.labels import DriftingLabels
from urnest.rules.drift.numbers import DriftingNumbers


def run_watch(source: str, options: dict[str, Any]) -> None:
    with lock_state(options["state"]):
        _WatchLoop(options).run(RecordSource(source, options))


def _get_seasonal_periods(options: dict[str, Any]) -> Any:
    match options["seasonal_period"]:
        case [] | ["auto"]:
            return "auto"
        case ["none"]:
            return None
        case periods if "none" in periods or "auto" in periods:
            raise InputError("--seasonal-period none or auto cannot be combined with other periods")
        case periods:
            return tuple(periods)


class _WatchLoop:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._number_rule = DriftingNumbers(
            options["half_life"],
            options["support"],
            seasonal_periods=_get_seasonal_periods(options),
        )
        self._label_rule = DriftingLabels(options["half_life"])
        self._watcher = load_watcher(options)
        self._writer = EventWriter(options)
        self._checkpointer = Checkpointer(self._watcher, options["state"], self._writer.sync)
        self._log = ProblemLog()

    def run(self, source: RecordSource) -> None:
        batches = source.read_batches(self._watcher.position)
        with catch_stop_signals() as stop_request, closing(batches):
            try:
                with suppress(KeyboardInterrupt, BrokenPipeError):
                    for batch in batches:
                        stop_request.is_deferred = True
                        if batch is not None:
                            self._process_batch(batch)
                        if stop_request.is_pending:
                            break
                        self._checkpointer.save_if_due()
            finally:
                self._log.print_summary()
                self._checkpointer.save()
        predictive = next(iter(self._watcher.predictives.values()), None)
        if predictive is None:
            if self._log.skipped_count:
                raise InputError("every line was skipped, for the reasons above")
        elif (result := self._writer.get_result(predictive.description)) is not None:
            write_files(result, self._options)

    def _process_batch(self, batch: RecordBatch) -> None:
        if batch.table is None:
            self._log.report_skipped(batch.problems, Counter())
            with self._checkpointer.begin_transaction():
                self._watcher.position = batch.position
            return
        events = parse_events(batch.table, self._watcher, self._options)
        keys = events.get_keys()
        self._check_key_count(keys)
        self._log.report_skipped(batch.problems + events.problems, events.missing_counts)
        if len(events.lines):
            self._checkpointer.verify_writable()
        with self._checkpointer.begin_transaction():
            self._select_rule(events)
            self._writer.value_name = batch.table.get_column(self._options["column"]).name
            if len(events.lines):
                self._deliver_events(events, keys)
            self._watcher.settings = events.settings
            self._watcher.position = batch.position

    def _check_key_count(self, keys: Array | None) -> None:
        known_keys = self._watcher.predictives
        new_keys = set() if keys is None else set(keys.tolist()).difference(known_keys)
        key_count = len(known_keys) + len(new_keys)
        if new_keys and key_count > self._options["max_keys"]:
            raise InputError(
                f"--by has at least {key_count:,} keys, above the limit of "
                f"{self._options['max_keys']:,}; use a coarser column, or raise --max-keys"
            )

    def _select_rule(self, events: Events) -> None:
        rule = self._label_rule if events.has_labels else self._number_rule
        if type(rule) is not type(self._watcher.rule):
            if self._watcher.predictives:
                kind = "labels" if events.has_labels else "numbers"
                print_warning(f"most of the first values are {kind}, so the models are restarted")
            self._watcher.reset(rule)

    def _deliver_events(self, events: Events, keys: Array | None) -> None:
        forecasts = self._watcher.score_events(
            events.values,
            keys,
            events.times,
            np.array(events.probabilities),
            self._options["rate"],
            self._options["direction"],
        )
        self._log.report_time_orders(events.lines, forecasts.time_orders)
        self._writer.write_events(events, forecasts)
