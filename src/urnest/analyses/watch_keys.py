"""What `Watcher` keeps for a key beside its predictive: incidents, and count detection."""

from typing import Any, Self

import numpy as np

from urnest.core.state import check_saved_type
from urnest.numerics.jit import Array, jit
from urnest.rules.drift.incidents import Direction, IncidentDetector

_COUNT_RUN_LENGTH = 1000
"""After a fraction or a negative value, this many consecutive counts make a count stream again."""
_MIN_TAIL_PROBABILITY = 1e-300
"""It keeps the surprise of a label finite."""


@jit
def _round_count_quantiles(
    values: Array, quantiles: Array, first_index: int, run_length: int, low: float, high: float
) -> int:
    """Round each row of `quantiles` that follows only counts, and return the new `run_length`."""
    for i in range(len(values)):
        if run_length > 0 and run_length >= min(first_index + i, _COUNT_RUN_LENGTH):
            for k in range(quantiles.shape[1]):
                count = np.floor(quantiles[i, k] + 0.5)
                quantiles[i, k] = min(max(count, np.ceil(low), 0.0), np.floor(high))
        is_count = values[i] >= 0 and values[i] == np.floor(values[i])
        run_length = run_length + 1 if is_count else 0
    return run_length


def _describe_label_incident(numeric_reason: str, label: Any) -> str:
    if numeric_reason.startswith("unprecedented value"):
        return f"unprecedented label: {label} is far less likely than any recent label was"
    if numeric_reason.startswith("broken cycle"):
        return "broken cycle: recent labels are less likely than those of earlier cycles were"
    return f"change of frequencies: recent labels, the last being {label}, are unusually unlikely"


class KeyMonitor:
    """The incident detector of one key, and the number of its latest values that are counts."""

    def __init__(self) -> None:
        self._detector = IncidentDetector()
        self._count_run_length = 0

    def round_count_quantiles(
        self, values: Array, quantiles: Array, first_index: int, bounds: tuple[float, float]
    ) -> None:
        """Convert `quantiles` in place to those of counts, for as long as `values` are counts.

        The rule spreads a tied value over the interval that rounds to it, so no other model is
        needed, and a later fraction or negative value discards nothing that was learned.
        """
        self._count_run_length = _round_count_quantiles(
            values, quantiles, first_index, self._count_run_length, *bounds
        )

    def detect_number_incidents(
        self, values: Array, cycle_positions: Array | None, direction: Direction
    ) -> dict[int, str]:
        """Return the reason for each row that opens an episode."""
        return self._detector.detect(values, cycle_positions, direction)

    def detect_label_incidents(
        self, labels: Array, tail_probabilities: Array, cycle_positions: Array | None
    ) -> dict[int, str]:
        """As `detect_number_incidents`, from the surprise of each label."""
        surprises = -np.log(np.fmin(tail_probabilities, 1).clip(_MIN_TAIL_PROBABILITY))
        reasons = self._detector.detect(surprises, cycle_positions, "up")
        return {row: _describe_label_incident(text, labels[row]) for row, text in reasons.items()}

    def get_state(self) -> dict[str, Any]:
        return {"detector": self._detector.get_state(), "count_run_length": self._count_run_length}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        monitor = cls()
        check_saved_type("count_run_length", state["count_run_length"], 0)
        monitor._count_run_length = min(max(state["count_run_length"], 0), 2**62)
        monitor._detector = IncidentDetector.from_state(*state["detector"])
        return monitor
