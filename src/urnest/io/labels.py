"""Parsing labels and grouping keys."""

import numpy as np
import polars as pl

from urnest.io.parsed import AMBIGUOUS, Parsed, State, convert_to_text, create_errors, encode_text
from urnest.numerics.jit import Array

# Letter case matters: Na is sodium, and Nan is a name.
_MISSING = ["NA", "N/A", "n/a", "N/a", "#N/A", "#n/a", "<NA>", "NaN", "nan", "NAN", "\\N"]
_MISSING_OR_NAME = ["null", "Null", "NULL", "na"]
_REGION_CODE = "^(EU|EMEA|APAC|LATAM|AF|SA|OC|US|GB|DE|FR|ZA|BW)$"
_SPREADSHEET_ERROR = r"^#((DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|UNCALCULATED|ERROR)!|NAME\?)$"


def fold_labels(labels: pl.Series) -> pl.Series:
    """The form that a label shares with its variants in case, spacing or a final period."""
    return labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s\p{Cf}]|\.$", "")


def decode_labels(labels: pl.Series, codes: pl.Series) -> Array:
    """An object array that holds one Python string for each distinct label, and None for null."""
    return np.array([*labels.to_list(), None], object)[codes.fill_null(len(labels)).to_numpy()]


def _get_missing_markers(labels: pl.Series, state: State, is_key: bool) -> list[str]:
    if state.get("na_labels") == "keep":
        return [""]
    if state.get("na_labels") == "drop":
        return ["", *_MISSING, *_MISSING_OR_NAME, "Na", "Nan"]
    markers = ["", *_MISSING, *([] if is_key else _MISSING_OR_NAME)]
    codes = labels.filter(~labels.is_in(markers))
    if codes.str.contains("^[A-Z]{2,5}$").all() and codes.str.contains(_REGION_CODE).any():
        markers.remove("NA")  # North America or Namibia
    return markers


def parse_labels(
    cells: pl.Series, state: State, *, is_key: bool = False, is_stream: bool = False
) -> Parsed:
    """A column as strings. Each distinct cell is examined once.

    `state` holds the options `na_labels` and `label_variants`, and the `spellings` seen so far.
    With `is_stream`, a label does not depend on the rest of its batch, and NA is a valid key.
    """
    labels, codes = encode_text(convert_to_text(cells))
    labels = labels.str.strip_chars().str.normalize("NFC")  # é has two encodings that look the same
    markers = _get_missing_markers(labels.clear() if is_stream else labels, state, is_key)
    if is_stream and is_key and "na_labels" not in state:
        markers.remove("NA")
    labels = labels.set(labels.is_in(markers), None)
    integers = labels.str.replace(r"^(-?\d+)[.,]0$", "$1")  # many programs write 1 as 1.0
    if is_stream or integers.str.contains(r"^-?\d+$").all():
        labels = integers
    label = pl.col("label")
    reason = (
        pl.when(label.str.contains(_SPREADSHEET_ERROR))
        .then(pl.lit("is a spreadsheet error; correct or blank it"))
        .when(label.is_in(_MISSING_OR_NAME) & ("na_labels" not in state))
        .then(pl.lit(f"{AMBIGUOUS}pass --na-labels keep if it is a name, or drop if it is missing"))
    )
    frame = pl.DataFrame({"label": labels}).with_columns(reason=reason)
    variants = state.get("label_variants", "refuse" if is_key else "distinct")
    if variants != "distinct":
        valid = frame.filter(pl.col("reason").is_null())["label"].drop_nulls()
        known = pl.Series(state.get("spellings", []), dtype=pl.String).append(valid)
        known = known.filter(fold_labels(known).is_first_distinct())
        state["spellings"] = known.to_list()
        first = fold_labels(labels).replace_strict(fold_labels(known), known, default=labels)
        conflict = pl.format(
            AMBIGUOUS + "it differs from '{}' only in case, spacing or a period; pass "
            "--label-variants merge if they are one group, or --label-variants distinct",
            first,
        )
        is_conflict = (label != first) & (variants == "refuse")
        frame = frame.select(
            label=first, reason=pl.coalesce("reason", pl.when(is_conflict).then(conflict))
        )
    is_invalid = frame["reason"].is_not_null()
    rows = codes.is_in(is_invalid.arg_true().implode()).arg_true()
    errors = create_errors(rows, frame["reason"].gather(codes.gather(rows)))
    return Parsed(decode_labels(frame["label"].set(is_invalid, None), codes), errors)
