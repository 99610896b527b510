"""Parsing numbers, with their separators and units, and durations."""

from typing import Literal

import numpy as np
import polars as pl

from urnest.io.parsed import (
    AMBIGUOUS,
    NO_ERRORS,
    Parsed,
    State,
    convert_to_text,
    create_errors,
    encode_text,
    is_mixed,
)
from urnest.numerics.jit import Array

type DecimalMark = Literal[".", ","]
MARKS: list[DecimalMark] = [".", ","]
MISSING_PATTERN = r"(?i)^\s*(|na|#?n/a|<na>|n\.a\.|na[nt]|null|\\n|none|nil|missing|--?|[–—.?])\s*$"
NOT_A_NUMBER = "is not a number"

SAMPLE_SIZE = 1000  # cells that are searched for the decimal mark before the whole column is
_PLAIN_DECIMAL = r"^-?([0-9]+\.([0-9]{1,2}|[0-9]{4,})|0\.[0-9]+)$"
_SPACE = r"'’ \u{a0}\u{202f}\u{2009}"
_CURRENCY = (
    r"[A-Z]{0,3}\p{Sc}|Rs\.?|Rp|RM|Fr\.|kr\.?|zł|Kč|USD|EUR|GBP|JPY|CHF|CNY|RMB|CAD|AUD|NZD|HKD|SGD"
    "|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|ILS|AED|SAR|INR|PKR|IDR|MYR|THB|VND|KRW|TWD|BRL|MXN"
    "|ARS|CLP|COP|ZAR|NGN|KES|EGP|BTC"
)
_UNIT = r"[\p{L}\p{Sc}%‰°℃℉/][\p{L}\p{Sc}°/·²³]*(?:(?:/\p{L}+|m)[23])?\.?"
_TIME_UNITS = frozendict(
    {"d|days?": 86400, "h|hrs?|hours?": 3600, "m|mins?|minutes?": 60, "s|secs?|seconds?": 1}
    | {"ms": 1e-3, "[uµμ]s": 1e-6, "ns": 1e-9}
)
# By decimal mark, a cast that fails for every string whose reading is not certain.
_FAST_CASTS = {
    ".": pl.first().cast(pl.Float64, strict=False),
    ",": pl.first().str.replace_many([".", ","], [",", "."]).cast(pl.Float64, strict=False),
    None: pl.first().cast(pl.Int64, strict=False).cast(pl.Float64),
}


def _build_pattern(mark: DecimalMark) -> str:
    """The regular expression for an amount with this decimal mark."""
    group = f"[{'.' if mark == ',' else ','}{_SPACE}]"
    integer = rf"(?:[1-9]\d{{0,2}}|[1-9]\d?(?:{group}\d\d)+)(?:{group}\d{{3}})+|\d+"
    return (
        rf"^\s*(?<left>[-+−–(]?\s?(?:(?<prefix>{_CURRENCY})\s*[-+−–(]?)?)"
        rf"(?<numeral>(?:(?:{integer})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?)"
        rf"(?<right>\)?\s*(?<suffix>{_UNIT})?\)?)\s*$"
    ).replace(r"\d", "[0-9]")


def _split_amounts(text: pl.Series, mark: DecimalMark) -> pl.DataFrame:
    """The signed `value` and the `unit` of each string; `value` is null if it is no amount."""
    digits = pl.col("numeral").str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(",", ".")
    affixes = pl.col("left") + pl.col("right")
    is_balanced = affixes.str.count_matches(r"\(") == affixes.str.count_matches(r"\)")
    sign = pl.when(affixes.str.contains("[-−–(]")).then(-1).otherwise(1)
    parts = text.str.extract_groups(_build_pattern(mark)).struct.unnest()
    return parts.select(
        value=pl.when(is_balanced).then(sign * digits.cast(pl.Float64, strict=False)),
        unit=pl.concat_str("prefix", "suffix", separator=" ", ignore_nulls=True),
    )


def _parse_durations(text: pl.Series) -> pl.Series:
    """Seconds in `19m 42s`, `0:19:42`, `1 days 02:00:00`, `PT19M42S` or `5 s`; otherwise null."""
    text = text.str.replace(r"(\d+):([0-5]\d):([0-5]\d([.,]\d+)?)$", "${1}h${2}m${3}s")
    text = text.str.replace(r"^(-?\d+):([0-5]\d[.,]\d+)$", "${1}m${2}s")
    text = text.str.replace(r"^(-?)P(\d+D)?(T|$)", "$1$2")
    pattern = "".join(rf"(?:[ ,+]*(\d+(?:[.,]\d+)?) ?(?:{unit}))?" for unit in _TIME_UNITS)
    terms = text.str.extract_groups(f"(?i)^-?{pattern}$").struct.unnest()
    terms = terms.select(pl.all().str.replace(",", ".").cast(pl.Float64, strict=False))
    seconds = [pl.nth(index) * scale for index, scale in enumerate(_TIME_UNITS.values())]
    total = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal(seconds))
    # In Python's and pandas' "-1 days +23:00:00", only the days are negative.
    negative = pl.when(text.str.contains(r"^-\d+ days?(,| \+)")).then(seconds[0]).otherwise(total)
    return terms.select(total - 2 * negative * text.str.starts_with("-")).to_series()


def _has_plain_decimals(text: pl.Series) -> bool:
    """Whether the first cells show unambiguously that the decimal mark is a point."""
    sample = text.head(SAMPLE_SIZE)
    return sample.str.contains(_PLAIN_DECIMAL).sum() > len(sample) / 2


def infer_plain_type(text: pl.Series) -> type[pl.DataType]:
    """A dtype that agrees with `parse_numbers` on any column that starts so and converts to it."""
    dtype = pl.Float64 if _has_plain_decimals(text) else pl.Int64
    is_invalid = text.cast(dtype, strict=False).is_null() & (text != "NA")
    return pl.String if is_invalid.any() else dtype


def _infer_mark(
    text: pl.Series, delimiter: str | None, has_typed_cells: bool
) -> DecimalMark | None:
    """The decimal mark of a column, or None if it has no separator or an ambiguous one."""
    # "1.200" may be 1200 in a semicolon file, or where a program left it as text among numbers.
    needs_evidence = delimiter == ";" or has_typed_cells
    if _has_plain_decimals(text):
        return "."
    is_fixed_point = not needs_evidence and text.head(SAMPLE_SIZE).str.contains(r"\.[0-9]").any()
    if is_fixed_point and text.str.contains(r"^(-?[0-9]+\.[0-9]+|[^0-9]*)$").all():
        return "."
    marked = text.filter(text.str.contains(r"[.,][0-9]|[0-9][.,]"))
    if marked.is_empty():
        return None
    fits_point, fits_comma = (marked.str.contains(_build_pattern(mark)) for mark in MARKS)
    comma_only = marked.filter(fits_comma & ~fits_point)
    ambiguous = marked.filter(fits_comma & fits_point)
    if (fits_point & ~fits_comma).sum() >= max(len(comma_only), 1):
        return "."
    if len(comma_only):
        # One mistyped "3,5" must not multiply a column of values like 1.234 by 1,000.
        is_reliable = delimiter == ";" or comma_only.str.contains(r"\.\d|,\d\d\D*$").any()
        return "," if is_reliable or len(comma_only) > ambiguous.str.contains(r"\.").sum() else None
    if needs_evidence or ambiguous.is_empty() or ambiguous.str.contains(f",|{_CURRENCY}").any():
        return None
    # If the point is decimal, a program writes 980.000 beside 1.200, or 1.2 beside 980.
    more_digits = "{0,2}" if ambiguous.str.contains(r"0\D*$").any() else "{2}"
    return None if text.str.contains(rf"^\D*[1-9][0-9]{more_digits}\D*$").any() else "."


def _analyze_text(text: pl.Series, state: State) -> pl.DataFrame:
    """The `value`, `unit` and error `reason` of each string that a cast does not settle."""
    text = text.str.strip_chars().str.replace(r"^([\d.,]+[.,]\d+)-$", "-$1")  # as in ledgers
    mark = state.get("decimal")
    frame = _split_amounts(text, mark or ".")
    value = pl.col("value")
    alternative = _split_amounts(text, "." if mark == "," else ",")["value"]
    is_ambiguous = frame["value"].ne_missing(alternative) & (mark is None)
    is_other = frame["value"].is_null() & alternative.is_null()
    compound = _parse_durations(text.set(~is_other, None))
    if compound.count() or state.get("has_durations"):
        state["has_durations"] = True
        simple = frame["value"] * _parse_durations("1" + frame["unit"])
        seconds = compound.fill_null(simple)
        unit = pl.when(seconds.is_null()).then("unit").otherwise(pl.lit("s"))
        frame = frame.select(value=pl.coalesce(seconds, value), unit=unit)
    return frame.with_columns(
        reason=pl.when(is_ambiguous)
        .then(pl.lit(f"{AMBIGUOUS}name the decimal mark with --decimal . or --decimal ,"))
        .when(value.is_null() & ~is_other)
        .then(pl.lit(f"is not a number with the decimal mark {mark!r} (see --decimal)"))
        .when(text.str.contains(r"^\d+:[0-5]\d$"))
        .then(pl.lit("could be hours:minutes or minutes:seconds; write it as H:MM:SS"))
        .when(value.is_null())
        .then(pl.lit(NOT_A_NUMBER))
    )


def _is_optional(unit: str) -> bool:
    """Whether plain numbers may stand among values in this unit, as they may for a currency."""
    return not unit or bool(pl.Series([unit]).str.contains(f"^({_CURRENCY})$").item())


def _check_units(frame: pl.DataFrame, values: Array, state: State) -> pl.DataFrame:
    """The errors in `frame`, and for each value, plain or not, that lacks the column's unit."""
    amounts = frame.filter(pl.col("value").is_not_null() & (pl.col("unit") != ""))
    if len(amounts) and not state.get("unit"):
        modal_unit = amounts["unit"].mode().sort()[0]
        is_majority = 2 * len(amounts) >= np.count_nonzero(np.abs(values) > 0)
        if _is_optional(modal_unit) or (is_majority and "unit" not in state):
            state["unit"] = modal_unit
    unit = state.get("unit", "")
    is_mismatch = np.zeros(len(values), bool) if _is_optional(unit) else np.abs(values) > 0
    singular = pl.concat([pl.Series([unit]), amounts["unit"]]).str.replace(r"^(\w\w+)s$", "$1")
    is_mismatch[amounts["row"].to_numpy()] = (singular[1:] != singular[0]).to_numpy()
    reason = f"is not in {unit!r} like the other values" if unit else "has a unit that others lack"
    mismatches = create_errors(np.flatnonzero(is_mismatch), reason + "; convert or blank it")
    return pl.concat([frame.select("row", "reason").drop_nulls(), mismatches])


def parse_numbers(cells: pl.Series, state: State, delimiter: str | None = None) -> Parsed:
    """A column as float64. Typed numbers are never reparsed; durations become seconds.

    `state` holds the `decimal` mark and the column's `unit`, once they are known.
    """
    if cells.dtype in (pl.Duration, pl.Time):
        state.update(unit="s", has_durations=True)
        return Parsed(cells.cast(pl.Duration).dt.total_seconds(fractional=True).to_numpy())
    rows = pl.Series(dtype=pl.UInt32)
    text = rows.cast(pl.String)
    numbers = cells
    if not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        text = cells.struct["text"] if is_mixed(cells) else convert_to_text(cells)
        if "decimal" not in state and (mark := _infer_mark(text, delimiter, is_mixed(cells))):
            state["decimal"] = mark
        cast = _FAST_CASTS[state.get("decimal")]
        numbers = text.to_frame().lazy().select(cast).collect().to_series()  # lazy is parallel
        if numbers.null_count() > text.null_count():
            rows = (numbers.is_null() & text.is_not_null()).arg_true()
            rows = rows.filter(~text.gather(rows).str.contains(MISSING_PATTERN))
        if is_mixed(cells):
            numbers = numbers.fill_null(cells.struct["number"])
    values = numbers.cast(pl.Float64).to_numpy(writable=True)
    errors = NO_ERRORS
    if len(rows) or state.get("unit"):
        distinct, codes = encode_text(text.gather(rows))
        frame = _analyze_text(distinct, state)[codes].with_columns(row=rows)
        values[rows.to_numpy()] = frame["value"].to_numpy()
        errors = _check_units(frame, values, state)
    if len(infinite := np.flatnonzero(np.isinf(values))):
        errors = errors.vstack(create_errors(infinite, "is infinite; correct or blank it"))
    if len(errors):
        errors = errors.unique("row", keep="first").sort("row")
        values[errors["row"].to_numpy()] = np.nan
    if "unit" not in state and not np.isnan(values).all():
        state["unit"] = ""
    return Parsed(values, errors)


def count_numbers_and_text(cells: pl.Series, limit: int = 1000) -> tuple[int, int]:
    """How many of the first `limit` non-missing cells are numbers, and how many are text."""
    text = convert_to_text(cells.drop_nulls().head(limit + 10_000))
    text = text.filter(~text.str.contains(MISSING_PATTERN)).head(limit)
    text_count = parse_numbers(text, {}).errors.filter(reason=NOT_A_NUMBER).height
    return len(text) - text_count, text_count
