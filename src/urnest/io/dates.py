"""Parsing timestamps."""

import numpy as np
import polars as pl

from urnest.io.numerals import MISSING_PATTERN, count_numbers_and_text, parse_numbers
from urnest.io.parsed import AMBIGUOUS, Parsed, State, convert_to_text, create_errors

_SHORT_DATE = r"^(\d\d?[/.]\d\d?[/.]|\d\d?[- ]\p{L}+[- ])"
_REWRITES = {
    r"^\[(.*)\]$": "$1",
    r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ": "",
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": "$1-$2-$3 $4:$5:$6",  # basic ISO 8601
    r"^(\d\d?)/(\p{L}+)/(\d{4})[: ]": "$1 $2 $3 ",  # Apache access logs
    r"^(\p{L}+) +(\d\d?) (\d\d:[\d:.]+)(?: UTC| GMT)? (\d{4})$": "$2 $1 $4 $3",  # ctime
    r"(\d)(?:T|, | +)(\d\d?:)": "$1 $2",
    r"(:\d\d),(\d)": "$1.$2",  # Python logging
    r" ?(Z|UTC|GMT)$": "",
    r" ([+-]\d\d:?\d\d)$": "$1",
    r"^(\d{4})[-/](\d\d?)$": "$1-$2-01",
    r"^(\p{L}+)[ -](\d{4})$": "1 $1 $2",
    **{rf"^(\d{{4}})[- ]?Q{index + 1}$": f"$1-{3 * index + 1}-01" for index in range(4)},
    _SHORT_DATE + r"([0-6]\d)( |$)": "${1}20$2$3",
    _SHORT_DATE + r"([7-9]\d)( |$)": "${1}19$2$3",
}
_CLOCKS = " %H:%M:%S%.f| %H:%M|| %I:%M:%S %p| %I:%M %p| %H:%M:%S%.f%#z| %H:%M%#z"
_DATES = "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d %B %Y|%d-%b-%Y|%B %d, %Y|%B %d %Y|%d.%m.%Y"
_ORDERED_DATES = {"dmy": "%d/%m/%Y|%d-%m-%Y", "mdy": "%m/%d/%Y|%m-%d-%Y"}


def _try_formats(text: pl.Series, date_formats: str) -> pl.Series:
    """UTC times by the first format that fits each string; otherwise null."""
    times = text.clear(len(text)).cast(pl.Datetime("us"))
    rows = text.str.contains(r"\d{4}").arg_true()
    for pattern in (day + clock for day in date_formats.split("|") for clock in _CLOCKS.split("|")):
        if rows.is_empty():
            break
        attempt = text.gather(rows).str.to_datetime(pattern, time_unit="us", strict=False)
        fits = attempt.dt.year().is_between(1000, 9999).fill_null(False)
        times.scatter(rows.filter(fits), attempt.filter(fits).dt.replace_time_zone(None))
        rows = rows.filter(~fits)
    return times


def _parse_dates(text: pl.Series, state: State) -> Parsed:
    text = text.str.strip_chars()
    is_present = ~text.str.contains(MISSING_PATTERN)
    rewritten = pl.first()
    for pattern, replacement in _REWRITES.items():
        rewritten = rewritten.str.replace(pattern, replacement)
    if not text.str.contains(r"^\d{4}-\d\d-\d\d( [\d:.]+)?$").all():
        text = text.to_frame().select(rewritten).to_series()
    needs_order = text.str.contains(r"^\d\d?[/-]\d\d?[/-]").fill_null(False)
    times = _try_formats(text.set(needs_order, None), _DATES)
    orders = [state["date_order"]] if "date_order" in state else list(_ORDERED_DATES)
    text = text.set(~needs_order, None)
    readings = {order: _try_formats(text, _ORDERED_DATES[order]) for order in orders}
    first, last = readings[orders[0]], readings[orders[-1]]
    if first.count() != last.count():
        state["date_order"] = max(orders, key=lambda order: readings[order].count())
        first = last = readings[state["date_order"]]
    is_ambiguous = first.ne_missing(last)
    times = times.fill_null(first.set(is_ambiguous, None))
    rows = (times.is_null() & is_present).arg_true()
    reasons = {
        True: f"{AMBIGUOUS}it could be day first or month first; pass --dates dmy or --dates mdy",
        False: "is not a time in a supported format, such as 2024-03-04 12:30:00",
    }
    errors = create_errors(rows, is_ambiguous.gather(rows).replace_strict(reasons))
    return Parsed(times.to_numpy(), errors)


def parse_times(cells: pl.Series, state: State, delimiter: str | None = None) -> Parsed:
    """A column as datetime64[us] in UTC, or as float64 if it holds numbers or durations.

    `state` holds `date_order` and, from the first valid time on, `has_dates`.
    """
    if cells.dtype in (pl.Date, pl.Datetime):
        state["has_dates"] = True
        return Parsed(cells.cast(pl.Datetime("us")).to_numpy())
    has_dates = state.get("has_dates")
    if has_dates is None:
        number_count, text_count = count_numbers_and_text(cells)
        has_dates = text_count > number_count
    if has_dates:
        parsed = _parse_dates(convert_to_text(cells), state)
    else:
        parsed = parse_numbers(cells, state, delimiter)
    if "has_dates" not in state and not np.isnan(parsed.values).all():
        state["has_dates"] = has_dates
    return parsed
