"""The record of observations that every rule and analysis receives, and its one parser."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from urnest.data.columns import COLUMN_PARSERS
from urnest.data.conversion import (
    SCALAR_TYPES,
    as_array,
    create_unsupported_type_error,
    find_missing_cells,
    find_missing_rows,
)
from urnest.data.fingerprint import compute_fingerprint
from urnest.data.labels import factorize, get_group_indices, get_label_sort_key
from urnest.data.space import Space
from urnest.data.validation import check_allocation_size
from urnest.errors import InputError, InputTypeError
from urnest.numerics.jit import Array

NanPolicy = Literal["raise", "omit"]


@dataclass(frozen=True, eq=False)
class Observations:
    """Validated observations: `values`, and optional columns with one entry for each value.

    Parameters
    ----------
    values : numpy.ndarray
        One row for each observation: a label, a number or a vector.
    counts : numpy.ndarray, optional
        The number of repetitions of each row. None means one each.
    weights : numpy.ndarray, optional
        Survey weights. Only their ratios matter.
    trials : numpy.ndarray, optional
        The number of trials of which each value counts the successes.
    standard_errors : numpy.ndarray, optional
        The standard error of each value. An infinite one marks a value without information.
    exposure : numpy.ndarray, optional
        The time or size over which each value counts events.
    times : numpy.ndarray, optional
        When each value was observed, as numbers or `numpy.datetime64`.
    events : numpy.ndarray, optional
        For durations, true where the end was observed.
    entry_times : numpy.ndarray, optional
        For durations, when each unit came under observation.
    interval_starts : numpy.ndarray, optional
        For a duration that ended at an unknown time up to its value, when it had not yet ended.
        It is infinite for the other rows.
    covariates : numpy.ndarray, optional
        Numeric predictors, of shape (rows, columns).
    groups, strata, clusters : numpy.ndarray, optional
        Labels of the sampling design.
    latent : numpy.ndarray, optional
        The observed values of a random schedule's latent variables.
    retained_mask : numpy.ndarray, optional
        Which rows of the caller's input remain. None means all of them.
    omitted_count : int, default 0
        The number of input rows that were omitted for a missing value.
    is_scalar : bool, default False
        Whether the caller passed one bare observation.

    Examples
    --------
    >>> from urnest.data.space import NUMBERS
    >>> observations = Observations.parse(NUMBERS, [1, None, 3], "omit", groups=["a", "a", "b"])
    >>> {label: group.values.tolist() for label, group in observations.group_by().items()}
    {'a': [1.0], 'b': [3.0]}
    """

    values: Array
    counts: Array | None = None
    weights: Array | None = None
    trials: Array | None = None
    standard_errors: Array | None = None
    exposure: Array | None = None
    times: Array | None = None
    events: Array | None = None
    entry_times: Array | None = None
    interval_starts: Array | None = None
    covariates: Array | None = None
    groups: Array | None = None
    strata: Array | None = None
    clusters: Array | None = None
    latent: Array | None = None
    retained_mask: Array | None = None
    omitted_count: int = 0
    is_scalar: bool = False

    @classmethod
    def parse(
        cls, space: Space, data: Any, nan_policy: NanPolicy = "raise", **columns: Any
    ) -> Observations:
        """Convert and validate a user's data. Rows with a count of zero are dropped.

        Parameters
        ----------
        space : Space
            The space of one observation.
        data : array_like
            One observation, or any container of them.
        nan_policy : {"raise", "omit"}, default "raise"
            What to do with a row that has a missing value in any column.
        **columns : array_like or None
            The optional columns, by field name.

        Returns
        -------
        Observations
            The rows that remain.
        """
        if nan_policy not in ("raise", "omit"):
            raise InputError(f"nan_policy is {nan_policy!r}; it must be 'raise' or 'omit'")
        values, is_scalar = _parse_values(space, data)
        is_dropped = _find_missing_values(space, values, nan_policy)
        arrays = {}
        for name, column in columns.items():
            if column is not None:
                arrays[name] = _parse_column(name, column, len(values))
                if arrays[name].dtype.kind in "biu":  # these have no missing values
                    continue
                is_missing = find_missing_rows(arrays[name])
                if nan_policy == "raise" and is_missing.any():
                    raise _create_missing_error(name, is_missing, "")
                is_dropped |= is_missing
        omitted_count = int(np.count_nonzero(is_dropped))
        if "counts" in arrays:
            is_dropped |= arrays["counts"] == 0
        observations = cls(values, **arrays, is_scalar=is_scalar)  # type: ignore[arg-type]
        if not np.count_nonzero(is_dropped):
            return observations
        # Without their missing values, booleans and integers have a numeric dtype again.
        retained = observations.map_columns(
            lambda column: column[:0] if is_dropped.all() else as_array(column[~is_dropped])
        )
        return replace(retained, retained_mask=~is_dropped, omitted_count=omitted_count)

    def get_columns(self) -> dict[str, Array]:
        """Return the optional columns that are present.

        Returns
        -------
        dict of str to numpy.ndarray
            The columns by field name.
        """
        fields = vars(self)
        return {name: fields[name] for name in COLUMN_PARSERS if fields[name] is not None}

    def map_columns(self, function: Callable[[Array], Array]) -> Observations:
        """Apply `function` to the values and to each column that is present."""
        columns: dict[str, Any] = {
            name: function(column) for name, column in self.get_columns().items()
        }
        return Observations(function(self.values), **columns)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> Observations:
        return self.map_columns(lambda column: column[rows])

    @property
    def size(self) -> int:
        """The number of observations, repetitions included."""
        return len(self.values) if self.counts is None else round(self.counts.sum())

    def group_by(self, field: str = "groups") -> dict[Any, Observations]:
        """Split the rows by a column of labels.

        Parameters
        ----------
        field : {"groups", "strata", "clusters"}, default "groups"
            The column to split by. If it is absent, the only label is None.

        Returns
        -------
        dict
            The rows of each label without that column, in ascending order of the labels.
        """
        if (column := getattr(self, field)) is None:
            return {None: self}
        labels, codes = factorize(column)
        row_indices = dict(zip(labels, get_group_indices(codes), strict=True))
        cleared: dict[str, Any] = {field: None}
        ungrouped = replace(self, **cleared)
        labels.sort(key=get_label_sort_key)
        return {label: ungrouped[row_indices[label]] for label in labels}

    def expand_counts(self) -> Observations:
        """Repeat each row by its count.

        Returns
        -------
        Observations
            One row for each repetition, without `counts`.
        """
        if self.counts is None:
            return self
        check_allocation_size(self.size, "taking the repetitions one by one, as this rule does,")
        repetitions = self.counts.astype(np.int64)
        return replace(self, counts=None).map_columns(lambda column: column.repeat(repetitions, 0))

    def check_not_empty(self) -> None:
        """Raise unless there is at least one observation of a supported type."""
        if not self.size:
            cause = "" if self.retained_mask is None else " without missing rows and zero counts"
            raise InputError(f"the data are empty{cause}; at least one observation is needed")
        if self.is_scalar and self.values.ndim == 1:
            (value,) = self.values
            if not isinstance(value, SCALAR_TYPES):
                raise create_unsupported_type_error(value)

    def compute_fingerprint(self) -> int:
        """Hash the values, covariates and counts.

        Returns
        -------
        int
            A 64-bit hash that adds up over batches, whatever their order and size.
        """
        if self.covariates is None:
            return compute_fingerprint(self.values, self.counts)
        if self.values.dtype.kind in "biuf":
            return compute_fingerprint(np.column_stack([self.covariates, self.values]), self.counts)
        parts = (compute_fingerprint(rows, self.counts) for rows in (self.covariates, self.values))
        return sum(parts) % 2**64


def _parse_values(space: Space, data: Any) -> tuple[Array, bool]:
    """Return one row for each observation, and whether `data` is one bare observation."""
    values, input_shape = space.parse_rows(data)
    if input_shape[1:] not in ((), (1,)):  # a table of one column is a column
        raise InputError(
            f"the data have shape {input_shape + space.shape}, but one observation has shape "
            f"{space.shape}; pass one column"
        )
    return values, not input_shape


def _find_missing_values(space: Space, values: Array, nan_policy: NanPolicy) -> Array:
    """Return a mask of the rows to omit, or raise if one is infinite or may not be omitted."""
    if values.dtype.kind == "f" and np.isfinite(values).all():
        return np.zeros(len(values), bool)
    if values.dtype.kind == "f" and np.isinf(values).any():
        row_index = np.argwhere(np.isinf(values))[0, 0]
        raise InputError(
            f"observation {row_index}{space.describe_column(np.isinf, values)} is infinite; "
            "remove or correct it"
        )
    is_missing = find_missing_rows(values)
    if nan_policy == "raise" and np.count_nonzero(is_missing):
        location = space.describe_column(find_missing_cells, values)
        raise _create_missing_error("observations", is_missing, location)
    return is_missing


def _parse_column(name: str, column: Any, row_count: int) -> Array:
    if name not in COLUMN_PARSERS:
        raise InputTypeError(f"unexpected keyword argument {name!r}")
    array = COLUMN_PARSERS[name](column, name, row_count)
    if len(array) != row_count:
        raise InputError(f"there are {row_count} observations but {len(array)} {name}")
    return array


def _create_missing_error(name: str, is_missing: Array, location: str) -> InputError:
    return InputError(
        f"{is_missing.sum()} of {len(is_missing)} {name} are missing (NaN or None), the first at "
        f"position {is_missing.argmax()}{location}; pass nan_policy='omit' to leave them out"
    )
