"""`IncidentDetector`: the opening of episodes in one stream, with a reason for each."""

from typing import Any, Literal, Self, get_args

import numpy as np

from urnest.core.state import check_saved_shape
from urnest.errors import InputError
from urnest.numerics.arrays import as_float_vector
from urnest.numerics.jit import Array
from urnest.reporting.text import format_numbers
from urnest.rules.drift import incidents_jit
from urnest.rules.drift.record import copy_records

Direction = Literal["both", "up", "down"]

PARAMETERS = np.array([0.12, 0.15, 0.15, 0.25, 0.55, 0.6, 3.0])
"""See `incidents_jit`. They are on the plateau of the score that bench/incidents.py fits."""
SECONDS_PER_DAY = 86_400.0
_SIGNS = frozendict(both=0, up=1, down=-1)


def validate_direction(direction: Any) -> int:
    """Return 1 for "up", −1 for "down" and 0 for "both"."""
    if direction not in get_args(Direction):
        raise InputError(f"direction is {direction!r}; it must be 'both', 'up' or 'down'")
    return _SIGNS[direction]


def _describe_incident(feature: int, side: int, level: float, record: float) -> str:
    level_text, record_text = format_numbers([level, record], 10 * abs(level - record))
    relation = "below" if side else "above"
    match feature:
        case incidents_jit.VALUE:
            return f"unprecedented value: {level_text}, {relation} the usual limit of {record_text}"
        case incidents_jit.CYCLE_RESIDUAL:
            distance = level_text.removeprefix("-")
            return f"broken cycle: recent values are {distance} {relation} those of earlier cycles"
        case incidents_jit.VARIABILITY:
            return (
                f"change of variance: consecutive values differ by {level_text}, {relation} the "
                f"usual limit of {record_text}"
            )
    return (
        f"sustained shift: recent values average {level_text}, {relation} the usual limit of "
        f"{record_text}"
    )


class IncidentDetector:
    """The records of one stream. Its memory is constant: 1.6 kB, and 3 kB more with a cycle."""

    def __init__(self) -> None:
        self._records = np.zeros(1, incidents_jit.DTYPE)
        for name in ("peaks", "block_maxima", "delayed_maxima"):
            self._records[name] = -np.inf
        self._records["thresholds"] = np.inf
        self._records["slot"] = np.nan
        self._records["quiet_count"] = incidents_jit.QUIET_LENGTH
        self._history = np.empty(0, np.float32)

    def detect(
        self,
        values: Array,
        cycle_positions: Array | None = None,
        direction: Direction = "both",
        parameters: Array = PARAMETERS,
    ) -> dict[int, str]:
        """Learn from finite `values`, and return the reason for each row that opens an episode.

        `cycle_positions` are the times in cycles, such as days. A late one counts as the latest,
        unless it is over a cycle late, which discards the earlier cycles.
        """
        slots = np.empty(0)
        if cycle_positions is not None:
            slots = np.floor(cycle_positions * incidents_jit.SLOTS_PER_CYCLE + 1e-6)
            if not len(self._history):
                self._history = np.full(incidents_jit.SLOT_COUNT, np.nan, np.float32)
        out = np.full((len(values), 4), -1.0)
        sign = validate_direction(direction)
        incidents_jit.detect_incidents(
            self._records, self._history, parameters, as_float_vector(values), slots, sign, out
        )
        return {
            row: _describe_incident(int(out[row, 0]), int(out[row, 1]), *out[row, 2:].tolist())
            for row in np.flatnonzero(out[:, 0] >= 0).tolist()
        }

    def copy(self) -> Self:
        clone = object.__new__(type(self))
        clone._records = copy_records(self._records)
        clone._history = self._history.copy()
        return clone

    def get_state(self) -> tuple[Array, Array]:
        """Return the fields of `incidents_jit.DTYPE` as one vector, and the history, as copies."""
        return self._records.view(np.float64).copy(), self._history.copy()

    @classmethod
    def from_state(cls, fields: Array, history: Array) -> Self:
        detector = cls()
        vector = detector._records.view(np.float64)
        check_saved_shape("incident fields", fields, vector.shape)
        check_saved_shape(
            "incident history", history, (incidents_jit.SLOT_COUNT if len(history) else 0,)
        )
        vector[:] = fields
        if np.isinf(detector._records["slot"]).any():
            raise InputError("invalid state: the incident slot is infinite")
        detector._history = history.astype(np.float32)
        return detector
