"""Detection of the totals and other statistics that reports put among their rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product

import numpy as np
import polars as pl

from urnest.io.numerals import MARKS, SAMPLE_SIZE, count_numbers_and_text, parse_numbers
from urnest.io.parsed import is_mixed
from urnest.io.table import Table, match_names
from urnest.numerics.jit import Array

type Statistic = Callable[[Array], float]

_AMOUNT = r"^[^a-z]{0,4}\d"
_TOTAL = (
    r"(?i)^\W*(sum|summ?a|summe|somme|gesamt|insgesamt|all|overall|итого|всего|合[計计]|总计)\b"
    r"|\b(sub-?)?tota(l[est]?|al|ux)\b"
)
_BLANK = "^$"
_STATISTICS: dict[str, list[Statistic]] = {
    _TOTAL: [np.sum, np.mean],
    r"(?i)^\W*(grand |group |sample )?(mean|average|avg)\b": [np.mean],
    r"(?i)^\W*median\b": [np.median],
    r"(?i)^(sd|s\.d|std|stdev|stddev|standard dev\w*)\b": [partial(np.std, ddof=1), np.std],
    r"(?i)^(n|count)\W*$": [len],
    # These match by chance too often, so they count only next to another summary row.
    r"(?i)^(min|max|minimum|maximum|range|se|sem|var|variance|std\.? err\w*)\W*$": [],
    _BLANK: [np.sum],
}
LABEL_PREFIXES = (
    "sum som ges ins all ove sub tot gra gro sam mea ave avg med sd sd: s.d std sta n n: cou "
    "ит Ит ИТ вс Вс ВС 合 总"
)
"""How the labels above begin, which lets the scanner rule out most columns."""
_CERTAIN_LABEL = r"(?i)^(grand |sub-?)totals?\W*$"
FOOTER_ROWS = 12
"""The rows at the end of a table in which a total needs no label."""
# These bound the work on wide tables, and on a label such as "Average" that names a large group.
_MAX_COLUMNS = 10
_MAX_OCCURRENCES = 100
_MIN_AGREEMENT = 0.7
"""The proportion of the rows with a label whose values must agree with it."""
_SUM_TOLERANCE = 2e-3
"""The relative error of a total that was computed before its terms were rounded."""


def _get_text(column: pl.Series) -> pl.Series | None:
    if is_mixed(column):
        return column.struct.field("text")
    return column if column.dtype == pl.String else None


def _parse_numeric_candidates(column: pl.Series) -> list[Array]:
    """A column's numbers, with NaN for other cells, under each plausible decimal mark."""
    if (text := _get_text(column)) is None:
        if not (column.dtype.is_numeric() or column.dtype == pl.Duration):
            return []
    elif not (is_mixed(column) or text.drop_nulls().head(200).str.contains(_AMOUNT).any()):
        return []
    elif len(column) > SAMPLE_SIZE and not count_numbers_and_text(column)[0]:
        return []  # such as dates, which would be slow to reject one by one
    parsed = parse_numbers(column, {})
    if parsed.ambiguous_errors.is_empty():
        return [parsed.values]
    return [parse_numbers(column, {"decimal": mark}).values for mark in MARKS]


def _is_sum(value: float, terms: Array, minimum_terms: int, tolerance: float) -> bool:
    is_close = abs(np.nansum(terms) - value) < tolerance * abs(value)
    return bool(is_close and np.count_nonzero(np.abs(terms) > 0) >= minimum_terms)


def _count_terms(value: float, terms: Array, statistic: Statistic) -> int:
    """The number of terms if `value` is their `statistic`, up to rounding, and otherwise 0."""
    terms = terms[~np.isnan(terms)]
    if statistic is np.sum:
        return int(np.count_nonzero(terms)) if _is_sum(value, terms, 1, _SUM_TOLERANCE) else 0
    if len(terms) < 2 or (statistic is not len and terms.min() == terms.max()):
        return 0
    expected = statistic(terms)
    decimals = len(f"{value:.9f}".rstrip("0").partition(".")[2])
    tolerance = min(0.501 * 10.0**-decimals, 0.05 * abs(value)) + 1e-9 * abs(value)
    return len(terms) if abs(expected - value) <= tolerance else 0


def _has_three_digits(value: float) -> bool:
    """Whether a value has enough significant digits that a match is unlikely to be chance."""
    return len(f"{abs(value):.12e}".partition("e")[0].replace(".", "").strip("0")) >= 3


def _match_rows(rows: Array, excluded: Array, statistic: Statistic, readings: Array) -> Array:
    """How many rows each of `rows` summarises: the block above or below it, or the whole table.

    The `excluded` rows separate the blocks, and belong to none.
    """
    size = readings.shape[1]
    excluded = excluded[excluded < size]
    data_rows = np.delete(np.arange(size), excluded)
    boundaries = np.unique([0, *np.searchsorted(data_rows, excluded), size])
    counts = np.zeros((len(readings), len(rows)), int)
    for column, data in enumerate(readings[:, data_rows]):
        for index, split in enumerate(np.searchsorted(data_rows, rows)):
            boundary = np.searchsorted(boundaries, split)
            blocks = [
                data[boundaries[max(boundary - 1, 0)] : split],
                data[split : boundaries[min(boundary + 1, len(boundaries) - 1)]],
            ]
            if index in (0, len(rows) - 1):
                blocks += [data[:split], data]
            if np.isfinite(value := readings[column, rows[index]]):
                counts[column, index] = max(_count_terms(value, b, statistic) for b in blocks)
    # A total row may hold rates beside its sums; any other statistic applies to most columns.
    is_majority = 2 * np.count_nonzero(counts, axis=0) >= np.isfinite(readings[:, rows]).sum(axis=0)
    return counts.max(axis=0, initial=0) * (is_majority | (statistic is np.sum))


def _confirm_label(pattern: str, rows: Array, candidates: Array, readings: Array) -> Array:
    """Those of `rows`, whose labels match `pattern`, that are summaries. Most must agree."""
    size = readings.shape[1]
    tested = rows[rows < size]
    counts = np.zeros(len(tested), int)
    # The other `candidates` may be summaries too, or may be observations.
    for statistic, excluded in product(_STATISTICS[pattern], [candidates, rows]):
        if not counts.all():
            counts = np.maximum(counts, _match_rows(tested, excluded, statistic, readings))
    is_isolated = len(rows) == 1 and 0 < rows[0] < size - FOOTER_ROWS
    is_weak = pattern == _BLANK or is_isolated
    if np.mean(counts > 0) < _MIN_AGREEMENT or counts.max() < (5 if is_weak else 2):
        return rows[:0]
    if is_isolated and pattern != _TOTAL and not any(map(_has_three_digits, readings[:, rows[0]])):
        return rows[:0]
    return np.concatenate([tested[counts > 0], rows[rows >= size]])


def _is_grand_total(row: int, label: str, readings: Array) -> bool:
    """Whether a row at either end is a total, whatever other rows with such labels are."""
    for numbers in readings:
        others = numbers[:row] if row else numbers[1:]
        others = others[~np.isnan(others)]
        if _is_sum(numbers[row], others, 5, _SUM_TOLERANCE):
            return True
        # The total of a truncated or edited list is no exact sum, but too large for an observation.
        is_bare_label = len(others) >= 3 and re.fullmatch(r"(?i)totals?\W*", label)
        if is_bare_label and numbers[row] > max(others.max(), 0.8 * abs(others.sum())):
            return True
    return False


def _find_labelled_rows(labels: pl.Series, get_readings: Callable[[int], Array]) -> list[int]:
    size = len(labels)
    any_pattern = "|".join(_STATISTICS)
    # Where labels repeat, finding the distinct ones is faster than matching every row.
    is_repetitive = labels.head(1000).n_unique() < 500
    distinct = (
        labels if is_repetitive else labels.filter(labels.str.contains(any_pattern))
    ).unique()

    @cache
    def find_rows(matches: tuple[str, ...]) -> Array:
        rows = labels.is_in(matches).arg_true() if matches else pl.Series([])
        return rows.cast(pl.Int64).to_numpy()

    def select_rows(pattern: str) -> Array:
        return find_rows(tuple(distinct.filter(distinct.str.contains(pattern))))

    candidates = select_rows(any_pattern)
    confirmed = select_rows(_CERTAIN_LABEL).tolist()
    for pattern in _STATISTICS:
        rows = select_rows(pattern)
        if 0 < len(rows) <= size / 2 and _STATISTICS[pattern]:
            end = rows[_MAX_OCCURRENCES] if len(rows) > _MAX_OCCURRENCES else size
            confirmed += _confirm_label(pattern, rows, candidates, get_readings(end)).tolist()
    totals = select_rows(_TOTAL)
    for row in {*totals[totals == 0].tolist(), *totals[totals >= size - FOOTER_ROWS][-1:].tolist()}:
        if _is_grand_total(row, labels[row], get_readings(size)):
            confirmed.append(row)
    if not confirmed:
        return []
    # Adjacent labels belong to the same block of statistics.
    candidates = np.union1d(np.setdiff1d(candidates, select_rows(_BLANK)), confirmed)
    runs = np.cumsum(np.diff(candidates, prepend=-2) > 1)
    return candidates[np.isin(runs, runs[np.isin(candidates, confirmed)])].tolist()


def _find_unlabelled_rows(column: pl.Series) -> Iterator[int]:
    """Rows at either end that hold the column's sum, to more digits than chance would match."""
    size = len(column)
    for row, edge in [(0, column.head(60)), (size - 1, column.tail(60).reverse())]:
        depth = FOOTER_ROWS if row else 1
        # The edge is parsed first, because few values are as large as the sum of their neighbours.
        offsets = {
            offset
            for numbers in _parse_numeric_candidates(edge)
            for offset, value in enumerate(numbers[:depth])
            if abs(value) > 0.99 * abs(np.nansum(numbers[offset + 1 :]))
            and _has_three_digits(value)
        }
        for numbers in _parse_numeric_candidates(column) if offsets else ():
            ordered = numbers[::-1] if row else numbers
            for offset in offsets:
                if _is_sum(ordered[offset], ordered[offset + 1 :], 8, 1e-9):
                    yield row - offset


def find_summary_rows(
    table: Table, required_names: Sequence[str], ignored_labels: Sequence[int] = ()
) -> list[int]:
    """The sorted indices of the rows that hold a statistic of other rows.

    A label such as "Total" or "SD" is not enough: the row's values must agree with it.
    Labels in the columns at the indices `ignored_labels` are treated as data.
    """
    if len(table) < 3:
        return []
    required = match_names(table.names, required_names)[:_MAX_COLUMNS]
    leading = range(min(len(table.names), _MAX_COLUMNS))
    label_indices = [
        index
        for index in (leading if table.label_indices is None else table.label_indices)
        if index not in ignored_labels
    ][:_MAX_COLUMNS]

    @cache
    def get_readings(row_count: int) -> Array:
        """The numbers in the first rows, as an array with a row for each reading of a column."""
        head = table.parse_head(row_count) if table.parse_head and row_count < len(table) else table
        columns = head.get_typed_columns(sorted({*required, *leading}))
        readings = [
            x for column in columns for x in _parse_numeric_candidates(column.head(row_count))
        ]
        # Row numbers would pass for a count, a mean or a sum.
        return np.reshape([x for x in readings if not (np.diff(x) == 1).all()], (-1, row_count))

    rows: set[int] = set()
    with np.errstate(all="ignore"):
        for index, column in zip(
            label_indices, table.get_typed_columns(label_indices), strict=True
        ):
            if (labels := _get_text(column)) is not None:
                # A blank label can mark a total only in a first column of words.
                is_word = labels.head(200).str.contains(r"^\pL").fill_null(False).to_numpy()
                labels = labels.fill_null("") if index == 0 and is_word.mean() > 0.5 else labels
                rows.update(_find_labelled_rows(labels, get_readings))
        for column in table.get_typed_columns(required):
            rows.update(_find_unlabelled_rows(column))
    return sorted(rows)
