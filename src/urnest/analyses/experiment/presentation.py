"""The table and the headline of an experiment. `blocks` has the contrasts of each comparison."""

import math
from collections.abc import Sequence

from urnest.analyses.experiment.contrasts import Contrast
from urnest.reporting.intervals import Interval
from urnest.reporting.text import format_count, format_numbers, format_probability

_MAX_LISTED_FINDINGS = 8
_RELATIVE_WIDTH_FACTOR = 10
_ABSOLUTE_WIDTH_FACTOR = 3
"""`format_numbers` shows three digits of a width. These multiples give fewer, to fit the table."""
_VERBS = frozendict({(1, 1): "raises", (-1, -1): "lowers", (-1, 1): "improves", (1, -1): "worsens"})
"""By the sign of the difference and that of the gain."""

type Blocks = Sequence[Sequence[Contrast]]


def _format_percentages(interval: Interval) -> list[str]:
    """Format the estimate and the bounds of a relative change, with their signs."""
    percentages = [100 * interval.estimate, 100 * interval.low, 100 * interval.high]
    cells = format_numbers(percentages, _RELATIVE_WIDTH_FACTOR * (percentages[2] - percentages[1]))
    return [f"+{cell}%" if float(cell.replace(",", "")) > 0 else f"{cell}%" for cell in cells]


def _format_difference(contrast: Contrast) -> list[str]:
    """Format the difference, and the bounds of its marginal and simultaneous intervals."""
    marginal = contrast.difference
    simultaneous = contrast.simultaneous
    values = [marginal.estimate, marginal.low, marginal.high, simultaneous.low, simultaneous.high]
    return format_numbers(values, _get_resolution(marginal))


def _get_resolution(interval: Interval) -> float:
    return _ABSOLUTE_WIDTH_FACTOR * (interval.high - interval.low)


def _format_block(contrasts: Sequence[Contrast], draw_count: int) -> list[list[str]]:
    metric = contrasts[0].metric
    rows = [[metric.label + " ↓" * metric.is_lower_better]]
    estimates = format_numbers(
        [contrast.estimate for contrast in contrasts],
        min(_get_resolution(contrast.difference) for contrast in contrasts[1:]),
    )
    for index, (contrast, estimate) in enumerate(zip(contrasts, estimates, strict=True)):
        row = [f"  {contrast.group_title}", estimate, "", "", ""]
        if index:
            difference, low, high, outer_low, outer_high = _format_difference(contrast)
            marker = "* " if contrast.direction else ""
            row[2:] = [difference, f"{low} to {high}", f"{marker}{outer_low} to {outer_high}"]
        for probability in (contrast.prob_better, contrast.prob_best, contrast.prob_decision):
            is_absent = math.isnan(probability)
            row.append("" if is_absent else format_probability(probability, draw_count, True))
        rows.append(row)
        if not math.isnan(contrast.relative.estimate):
            change, low, high = _format_percentages(contrast.relative)
            rows.append(["", "", change, f"{low} to {high}"])
    return rows


def format_rows(blocks: Blocks, percent: str, draw_count: int) -> list[list[str]]:
    """Return the header and the body. A relative change is in the row below its difference."""
    header = ["", "estimate", "difference", f"{percent} interval", "simultaneous"]
    header += ["P(better)", "P(best)"]
    if not math.isnan(blocks[0][1].prob_decision):
        header.append("P(decide)")
    body = [row for contrasts in blocks for row in _format_block(contrasts, draw_count)]
    return [header, *((row + [""] * len(header))[: len(header)] for row in body)]


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _describe_metric(contrast: Contrast) -> str:
    metric = contrast.metric
    is_implied = metric.statistic.is_linear and not metric.has_several_statistics
    return metric.title if is_implied else metric.label


def _describe_finding(contrast: Contrast) -> str:
    amount = _format_difference(contrast)[0].removeprefix("-")
    if not math.isnan(contrast.relative.estimate):
        amount += f" ({_format_percentages(contrast.relative)[0]})"
    verb = _VERBS[contrast.direction, contrast.gain_sign]
    return f"{verb} {_describe_metric(contrast)} by {amount}"


def describe_findings(blocks: Blocks, interval_name: str) -> str:
    """State which variants moved which metrics, by the simultaneous intervals."""
    control, *variants = (contrast.group_title for contrast in blocks[0])
    contrasts = [block[index] for index in range(1, len(blocks[0])) for block in blocks]
    findings = [contrast for contrast in contrasts if contrast.direction]
    basis = f"by {interval_name} simultaneous intervals"
    if not findings:
        metrics = [_describe_metric(block[0]) for block in blocks]
        is_listed = len(metrics) <= _MAX_LISTED_FINDINGS
        scope = join_words(metrics, "or") if is_listed else f"any of {len(metrics)} metrics"
        subject = f"{variants[0]} shows no" if len(variants) == 1 else "no variant shows a"
        return f"Compared with {control}, {subject} clear change in {scope}, {basis}."
    phrases: dict[str, list[str]] = {}
    for contrast in findings[:_MAX_LISTED_FINDINGS]:
        phrases.setdefault(contrast.group_title, []).append(_describe_finding(contrast))
    clauses = "; ".join(f"{title} {join_words(parts)}" for title, parts in phrases.items())
    if (unlisted_count := len(findings) - _MAX_LISTED_FINDINGS) > 0:
        ending = f"The table marks {format_count(unlisted_count, 'more clear difference')}"
    elif len(findings) < len(contrasts):
        ending = "No other difference is clear"
    else:
        ending = "Every difference is clear"
    return f"Compared with {control}, {clauses}. {ending}, {basis}."
