"""The input of `pool_groups` as rows of numbers with the code of their group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from urnest.analyses.fit import denoise_values, get_binary_labels, infer_kind
from urnest.data.conversion import as_array, is_numeric
from urnest.data.encoding import EncodedLabels, encode_labels
from urnest.data.labels import factorize, get_label_sort_key
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import LABELS, NUMBERS
from urnest.data.trials import validate_successes
from urnest.errors import InputError
from urnest.numerics.jit import Array

_MAX_LISTED_LABEL_COUNT = 5


@dataclass(frozen=True, eq=False)
class GroupedRows:
    keys: Array
    """In ascending order. Each has at least one row."""
    codes: Array
    """The index in `keys` of each row."""
    observations: Observations
    """Floats, without `groups`."""

    @property
    def counts(self) -> Array:
        counts = self.observations.counts
        return np.ones(len(self.codes)) if counts is None else counts

    @property
    def is_binary(self) -> bool:
        values = self.observations.values
        return bool(((values == 0) | (values == 1)).all())


@dataclass(frozen=True)
class RowParser:
    """The arguments of `pool_groups` that apply to each partition of the rows."""

    name: str
    label: Any
    nan_policy: NanPolicy

    def parse(self, values: Any, by: Any, columns: dict[str, Any]) -> GroupedRows:
        """`columns` holds `counts` and the column that makes each row a summary, if given."""
        is_summary = bool(columns.keys() - {"counts"})
        has_label = self.label is not None
        column = list(values) if isinstance(values, tuple) else values
        array = np.atleast_1d(as_array(column, keep_integers=has_label, keep_text=has_label))
        groups = encode_labels(np.arange(len(array)) if by is None else by)
        space = NUMBERS if is_summary else LABELS
        rows = Observations.parse(
            space, array, self.nan_policy, groups=groups.to_array(), **columns
        )
        assert rows.groups is not None
        keys, codes = sort_keys(groups, rows.groups.astype(np.intp))
        if rows.trials is not None:
            validate_successes(rows, self.name)
        if rows.exposure is not None:
            self._check_events(rows.values, rows.exposure)
        numbers = rows.values if is_summary else self._convert_outcomes(rows)
        return GroupedRows(keys, codes, replace(rows, values=numbers, groups=None))

    def _check_events(self, events: Array, exposure: Array) -> None:
        is_invalid = (events < 0) | (events != np.floor(events)) | ((events > 0) & (exposure == 0))
        if is_invalid.any():
            row = is_invalid.argmax()
            raise InputError(
                f"{self.name!r} has {events[row]:,.15g} events in an exposure of "
                f"{exposure[row]:g}; events are whole numbers from 0, and need a positive exposure"
            )

    def _convert_outcomes(self, rows: Observations) -> Array:
        """Return numbers as floats, and labels as the indicator of the chosen or positive one."""
        if self.label is None and (not len(rows) or is_numeric(rows.values)):
            return denoise_values(NUMBERS.parse_rows(rows.values)[0], None)
        labels, codes = factorize(rows.values)
        label = self.label
        if label is None:
            if infer_kind(rows, None) != "binary":
                examples = sorted(labels, key=get_label_sort_key)[:_MAX_LISTED_LABEL_COUNT]
                raise InputError(
                    f"{self.name!r} holds labels, such as {', '.join(map(repr, examples))}; "
                    "choose the one whose share to pool, with label= or --label"
                )
            label = get_binary_labels(rows)[1]
        return np.array([other == label for other in labels], np.float64)[codes]


def sort_keys(groups: EncodedLabels, codes: Array) -> tuple[Array, Array]:
    """Return the labels that occur in `codes` in ascending order, and the codes for that order."""
    present = np.flatnonzero(np.bincount(codes, minlength=len(groups.labels)))
    labels = groups.labels[present]
    if labels.dtype.kind in "biuf":
        order = labels.argsort()
    else:
        sort_values = list(map(get_label_sort_key, labels.tolist()))
        order = np.array(sorted(range(len(labels)), key=sort_values.__getitem__), np.intp)
    table = np.zeros(len(groups.labels), np.intp)
    table[present[order]] = np.arange(len(order))
    return labels[order], table[codes]
