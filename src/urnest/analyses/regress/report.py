"""The tables and JSON fields of a regression's calibration, importance and predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

from urnest.analyses.regress.calibration import Frequency
from urnest.analyses.regress.importance import Importance
from urnest.reporting.intervals import format_interval_rows
from urnest.reporting.tables import Section
from urnest.reporting.text import format_count, format_numbers, format_percent

MAX_LISTED_COLUMN_COUNT = 10


def describe_event(target: str, classes: Sequence[Any]) -> str:
    """Return the event whose probability `calibrate_classification` checks."""
    return f"{target} = {classes[1]}" if len(classes) == 2 else "the most probable class"


def _format_observed(frequency: Frequency) -> list[str]:
    interval = f"{frequency.low:.1%} to {frequency.high:.1%}"
    return [f"{frequency.observed:.1%}", interval, f"{frequency.row_count:,}"]


def format_median_ranges(frequencies: Sequence[Frequency]) -> list[str]:
    ranges = [frequency.bin_range for frequency in frequencies if frequency.bin_range]
    bounds = [bound for bin_range in ranges for bound in bin_range]
    cells = format_numbers(bounds, (bounds[-1] - bounds[0]) / len(ranges))
    pairs = zip(cells[::2], cells[1::2], strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in pairs]


def format_calibration(
    calibration: Mapping[str, list[Frequency]],
    target: str,
    classes: Sequence[Any] | None,
    level: float,
) -> list[Section]:
    percent = format_percent(level)
    header = ["observed", f"{percent} interval", "rows"]
    if classes:
        rows = [[f"{x.expected:.1%}", *_format_observed(x)] for x in calibration["reliability"]]
        title = f"Calibration: held-out frequency of {describe_event(target, classes)}"
        return [Section(title, None, [["predicted", *header], *rows])]
    by_level = [[format_percent(x.expected), *_format_observed(x)] for x in calibration["by_level"]]
    bins = calibration["by_median"]
    by_median = [
        [label, *_format_observed(frequency)]
        for label, frequency in zip(format_median_ranges(bins), bins, strict=True)
    ]
    return [
        Section("Calibration: held-out coverage by level", None, [["level", *header], *by_level]),
        Section(
            f"Calibration: held-out coverage of {percent} ranges by predicted median",
            None,
            [["predicted median", *header], *by_median],
        ),
    ]


def format_importance(importance: Importance, column_count: int, level: float) -> Section:
    listed = importance.columns[:MAX_LISTED_COLUMN_COUNT]
    title = (
        f"Importance: increase in {importance.loss_name} from {importance.loss:,.4g} when a column "
        f"is permuted, on {format_count(importance.row_count, 'held-out row')}"
    )
    if len(listed) < column_count:
        title += f" (top {len(listed)} of {column_count:,})"
    return Section(title, None, format_interval_rows(listed, level))


def format_predictions(
    predictions: Sequence[Mapping[str, float]], rule: str, is_classification: bool, level: float
) -> Section:
    rows = [["row", *predictions[0]]]
    for number, prediction in enumerate(predictions, start=1):
        rows.append([str(number), *(f"{value:.5g}" for value in prediction.values())])
    detail = "probabilities" if is_classification else f"with {format_percent(level)} ranges"
    return Section(f"Predictions, {detail}", rule, rows)


def convert_diagnostics_to_json(
    calibration: Mapping[str, list[Frequency]], importance: Importance
) -> dict[str, Any]:
    return {
        "calibration": {
            name: [x._asdict() | {"bin_range": x.bin_range and list(x.bin_range)} for x in bins]
            for name, bins in calibration.items()
        },
        "importance": importance._asdict()
        | {"columns": [interval.to_dict() for interval in importance.columns]},
    }
