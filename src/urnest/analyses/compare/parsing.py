"""Parsing of `compare`'s arguments into `ExperimentRows`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from urnest.analyses.compare.covariates import parse_covariate, split_columns
from urnest.analyses.compare.rows import ExperimentRows, Schema
from urnest.data.conversion import (
    as_array,
    get_column_names,
    get_named_columns,
    is_container,
    stack_arrays,
)
from urnest.data.encoding import EncodedLabels, convert_labels, encode_labels
from urnest.data.labels import get_label_sort_key
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import NUMBERS, Space
from urnest.data.trials import expand_trials
from urnest.errors import InputError
from urnest.numerics.arrays import as_object_array, concatenate_values
from urnest.numerics.jit import Array
from urnest.posterior.offsets import find_origin

MAX_GROUP_COUNT = 100
_LABEL_FIELDS = ("groups", "strata", "clusters")
_HEAD_LENGTH = 1000
"""The number of leading values that show whether the data have a large offset."""
_MAX_EXACT_INTEGER = 2**53


def parse_samples(
    samples: Sequence[Any],
    columns: Mapping[str, Any],
    *,
    by: Any,
    control: Any,
    is_paired: bool,
    nan_policy: NanPolicy,
    name: str,
) -> ExperimentRows:
    """Parse `samples` and the optional `columns`, which are keyed by `Observations` field.

    With `by`, each of them is one column. Otherwise, each has a column for each group. `name` is
    that of the outcome, for error messages.
    """
    if by is None:
        values, fields = _stack_samples(samples, columns, is_paired)
        names = fields["groups"].labels.tolist()
        fields["groups"] = fields["groups"].recode(order_names(names, control))
    elif len(samples) != 1:
        raise InputError(f"with by=, pass one column of all the observations, not {len(samples)}")
    elif is_paired:
        raise _create_pairing_error()
    elif isinstance(by, str):
        raise InputError(
            f"by is {by!r}, but compare takes the columns themselves; to name the columns of a "
            "table, use analyze_experiment"
        )
    else:
        values = samples[0]
        fields = {**columns, "groups": encode_groups(by, control)}
    pair_size = len(fields["groups"].labels) if is_paired else 0
    rows = parse_rows(values, fields, nan_policy, name, pair_size)
    if by is not None and rows.observations.omitted_count:
        rows = _drop_unobserved_groups(rows, control)
    check_group_count(len(rows.schema.names))
    return rows


def parse_rows(
    values: Any, fields: Mapping[str, Any], nan_policy: NanPolicy, name: str, pair_size: int = 0
) -> ExperimentRows:
    """Parse one column for each of `fields`, whose "groups" are encoded with the control first.

    A positive `pair_size` is the number of groups, of equal length, that are paired row by row.
    """
    array = convert_values(values)
    labels = {field: encode_labels(fields[field]) for field in _LABEL_FIELDS if field in fields}
    columns = {
        field: labels[field].to_array() if field in labels else convert_values(column)
        for field, column in fields.items()
        if field != "covariates"
    }
    if "trials" in columns and not is_container(fields["trials"]):
        columns["trials"] = columns["trials"].repeat(len(array))
    observations = Observations.parse(Space(True, array.shape[1:]), array, nan_policy, **columns)
    if pair_size and observations.retained_mask is not None:
        observations = _drop_incomplete_pairs(observations, pair_size)
    codes: dict[str, Any] = {
        field: getattr(observations, field).astype(np.int32, copy=False) for field in labels
    }
    observations = replace(observations, **codes)

    table = split_columns(fields["covariates"], len(array)) if "covariates" in fields else {}
    covariates = [parse_covariate(key, column, len(array)) for key, column in table.items()]
    is_large_integer = array.dtype.kind != "f" and (
        np.abs(observations.values[:_HEAD_LENGTH]).max(initial=0) >= _MAX_EXACT_INTEGER / 2
    )
    exact_values = array if is_large_integer else None
    assigned = None
    if (mask := observations.retained_mask) is not None:
        covariates = [covariate[mask] for covariate in covariates]
        exact_values = None if exact_values is None else exact_values[mask]
        assigned = None if pair_size else _select_assigned_rows(columns, labels)
    if observations.trials is not None:
        observations, source_rows = expand_trials(observations, name)
        covariates = [covariate[source_rows] for covariate in covariates]
    schema = Schema(
        names=labels["groups"].labels.tolist(),
        stratum_count=max(len(labels["strata"].labels), 1) if "strata" in labels else 1,
        value_shape=array.shape[1:],
        has_clusters="clusters" in labels,
        origin=find_leading_origin(observations.values),
        covariates=tuple(covariate[:0] for covariate in covariates),
    )
    return ExperimentRows(schema, observations, covariates, exact_values, assigned)


def convert_values(data: Any) -> Array:
    """Convert a column, or a table whose columns stay contiguous."""
    if len(get_column_names(data) or ()) > 1:
        return stack_arrays(list(get_named_columns(data).values())).T
    array = np.atleast_1d(as_array(list(data) if isinstance(data, tuple) else data))
    return array[:, 0] if array.shape[1:] == (1,) else array


def find_leading_origin(values: Array) -> float:
    """Return the origin of the leading values, without a pass over the others."""
    return find_origin(values[:_HEAD_LENGTH])


def check_group_count(group_count: int) -> None:
    if not 2 <= group_count <= MAX_GROUP_COUNT:
        hint = "; `urnest pool` (pool_groups) ranks many groups" if group_count > 1 else ""
        raise InputError(
            f"a comparison needs from 2 to {MAX_GROUP_COUNT} groups, and there are "
            f"{group_count:,}{hint}"
        )


def order_names(names: list[Any], control: Any) -> list[Any]:
    """Return `names` with `control` first."""
    check_group_count(len(names))
    if control is None:
        return names
    if control not in names:
        raise InputError(f"there is no group {control!r}; the groups are {names}")
    return list(dict.fromkeys([control, *names]))


def encode_groups(by: Any, control: Any) -> EncodedLabels:
    """Encode a column of groups in ascending order, but with `control` first."""
    groups = encode_labels(by)
    check_group_count(len(groups.labels))
    return groups.recode(
        order_names(sorted(groups.labels.tolist(), key=get_label_sort_key), control)
    )


def _select_assigned_rows(
    columns: Mapping[str, Array], labels: Mapping[str, EncodedLabels]
) -> Observations:
    """Return the rows that have a group and any cluster, whatever their outcome."""
    groups = labels["groups"].codes
    clusters = labels["clusters"].codes if "clusters" in labels else None
    counts = np.ones(len(groups))
    for field in columns.keys() & {"counts", "trials"}:
        counts *= np.nan_to_num(NUMBERS.parse_rows(columns[field])[0])
    is_assigned = (groups >= 0) & (counts > 0) & (True if clusters is None else clusters >= 0)
    return Observations(counts, counts, groups=groups, clusters=clusters)[is_assigned]


def _drop_unobserved_groups(rows: ExperimentRows, control: Any) -> ExperimentRows:
    """Remove the labels that occur only in rows with a missing value, such as a footer's."""
    groups = rows.observations.groups
    assert groups is not None and rows.assigned is not None and rows.assigned.groups is not None
    names = rows.schema.names
    is_absent = np.bincount(groups, minlength=len(names)) == 0
    is_kept = ~is_absent | (np.bincount(rows.assigned.groups, minlength=len(names)) == 0)
    is_kept[0] |= control is not None
    if is_kept.all():
        return rows
    codes = is_kept.cumsum(dtype=np.int32) - 1
    assigned = rows.assigned[is_kept[rows.assigned.groups]]
    return replace(
        rows,
        schema=replace(rows.schema, names=[names[code] for code in np.flatnonzero(is_kept)]),
        observations=replace(rows.observations, groups=codes[groups]),
        assigned=replace(assigned, groups=codes[assigned.groups]),
    )


def _stack_samples(
    samples: Sequence[Any], columns: Mapping[str, Any], is_paired: bool
) -> tuple[Array, dict[str, Any]]:
    """Concatenate separate groups. Return their values, and their columns by field."""
    if len(samples) == 1 and isinstance(samples[0], Mapping):
        samples_by_name = samples[0]
    else:
        if len(samples) == 1 and "trials" in columns:  # a total for each group
            samples = convert_values(samples[0]).tolist()
        samples_by_name = {chr(ord("A") + index): sample for index, sample in enumerate(samples)}
    names = list(samples_by_name)
    check_group_count(len(names))
    group_values = [convert_values(sample) for sample in samples_by_name.values()]
    sizes = [len(values) for values in group_values]
    if len(shapes := {values.shape[1:] for values in group_values}) > 1:
        raise InputError(f"the groups' observations differ in shape: {sorted(shapes)}")
    fields: dict[str, Any] = {
        field: _stack_column(field, column, names, sizes) for field, column in columns.items()
    }
    codes = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    fields["groups"] = EncodedLabels(as_object_array(names), codes, False)
    if is_paired:
        if "clusters" in fields or len(set(sizes)) > 1:
            raise _create_pairing_error()
        if "counts" in fields or "trials" in fields:
            raise InputError("paired rows cannot have counts or trials; repeat the pairs")
        fields["clusters"] = np.tile(np.arange(sizes[0]), len(sizes))
    return concatenate_values(group_values), fields


def _stack_column(field: str, columns: Any, names: list[Any], sizes: list[int]) -> Any:
    if isinstance(columns, Mapping):
        if set(columns) != set(names):
            raise InputError(f"{field} has the keys {list(columns)}, and the groups are {names}")
        columns = [columns[name] for name in names]
    if field == "trials" and not is_container(columns):
        return columns
    parts = list(columns) if np.iterable(columns) else []
    if field == "covariates" and len(parts) == len(sizes):
        tables = list(map(split_columns, parts, sizes, strict=True))
        if len({len(table) for table in tables}) > 1:
            raise InputError("the groups have different numbers of covariates")
        if any(table.keys() != tables[0].keys() for table in tables):  # match them by position
            tables = [dict(zip(tables[0], table.values(), strict=True)) for table in tables]
        return {
            key: _stack_column(f"covariate {key!r}", [t[key] for t in tables], names, sizes)
            for key in tables[0]
        }
    arrays = list(map(convert_labels if field in _LABEL_FIELDS else convert_values, parts))
    if [len(array) for array in arrays] != sizes:
        raise InputError(f"{field} must be a list with a column for each group, of lengths {sizes}")
    return concatenate_values(arrays)


def _create_pairing_error() -> InputError:
    return InputError(
        "paired=True needs separate groups of one length, without by= or clusters=; otherwise, "
        "give the pairs as clusters="
    )


def _drop_incomplete_pairs(observations: Observations, group_count: int) -> Observations:
    """Omit every row of a pair that has a missing value, and count pairs as omitted."""
    assert observations.retained_mask is not None
    is_complete = observations.retained_mask.reshape(group_count, -1).all(axis=0)
    retained_mask = np.tile(is_complete, group_count)
    return replace(
        observations[retained_mask[observations.retained_mask]],
        retained_mask=retained_mask,
        omitted_count=int(np.count_nonzero(~is_complete)),
    )
