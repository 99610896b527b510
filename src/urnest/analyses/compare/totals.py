"""The first pass over an experiment: totals by cell, and the cross products of covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from urnest.analyses.compare import linear_jit
from urnest.analyses.compare.covariates import Covariate
from urnest.analyses.compare.rows import ExperimentRows, Schema
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.numerics.linear import dot, sum_by_code

EMPTY = np.empty(0)


class Feature(NamedTuple):
    """Columns of a design matrix: one of `values`, or an indicator for each of `codes`."""

    columns: slice
    values: Array = EMPTY
    codes: Array | None = None

    @property
    def width(self) -> int:
        return int(self.columns.stop - self.columns.start)


def get_covariate_columns(schema: Schema) -> list[slice]:
    """Return each covariate's columns of the design matrix, which begins with the values."""
    widths = [covariate.width for covariate in schema.covariates]
    starts = np.cumsum([*(schema.value_shape or (1,)), *widths]).tolist()
    return list(map(slice, starts[:-1], starts[1:], strict=True))


def _iterate_features(covariate: Covariate, columns: slice) -> Iterator[Feature]:
    """Yield a covariate's nonzero columns. A missing number is 0, beside its own indicator."""
    if covariate.level_count:
        yield Feature(columns, codes=covariate.values)
        return
    values = covariate.values - covariate.origin
    if not np.isfinite(values.sum()):
        if np.isinf(values).any():
            raise InputError(f"covariate {covariate.name!r} has an infinite value; correct it")
        is_missing = np.isnan(values)
        values[is_missing] = 0.0
        yield Feature(slice(columns.start + 1, columns.stop), is_missing.astype(np.float64))
    yield Feature(slice(columns.start, columns.start + 1), values)


def _multiply_values(first: Array, second: Array) -> Array:
    """Multiply arrays, of which an empty one stands for ones."""
    return first * second if len(first) and len(second) else first if len(first) else second


def _multiply_features(first: Feature, second: Feature, masses: Array) -> Array:
    """Return the block of the weighted cross products of two features."""
    weighted = _multiply_values(first.values, masses)
    if first.codes is None and second.codes is None:
        return np.array([[dot(weighted, second.values)]])
    if first.codes is None or second.codes is None:
        codes = second.codes if first.codes is None else first.codes
    else:
        codes = first.codes * np.int32(second.width) + second.codes
    assert codes is not None
    terms = _multiply_values(weighted, second.values)
    return sum_by_code(codes, terms, first.width * second.width).reshape(first.width, -1)


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over the rows of each (group, stratum) cell. `+` gives those of two parts together."""

    sizes: Array
    masses: Array
    sums: Array
    """The weighted total of each column of the design matrix, of shape (cells, columns)."""
    products: Array
    """The weighted cross products over all cells. They are 0 without covariates."""
    omitted_count: int
    is_binary: bool
    is_linked: bool
    """Whether a cluster has rows in several groups."""
    cluster_count: int

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            self.sizes + other.sizes,
            self.masses + other.masses,
            self.sums + other.sums,
            self.products + other.products,
            self.omitted_count + other.omitted_count,
            self.is_binary and other.is_binary,
            self.is_linked or other.is_linked,
            self.cluster_count + other.cluster_count,
        )


def get_optional_column(column: Array | None) -> Array:
    return EMPTY if column is None else np.ascontiguousarray(column)


@np.errstate(over="ignore", invalid="ignore")  # the caller checks that the results are finite
def compute_totals(rows: ExperimentRows) -> Totals:
    schema = rows.schema
    observations = rows.observations
    counts = get_optional_column(observations.counts)
    masses = _multiply_values(counts, get_optional_column(observations.weights))
    value_columns = rows.get_value_columns()
    features = [Feature(slice(k, k + 1), values) for k, values in enumerate(value_columns)]
    for covariate, columns in zip(rows.covariates, get_covariate_columns(schema), strict=True):
        features += _iterate_features(covariate, columns)
    width = len(value_columns) + sum(covariate.width for covariate in rows.covariates)

    cell_codes = rows.get_cells()
    cells = Feature(slice(0, schema.cell_count), codes=cell_codes)
    sums = np.zeros((schema.cell_count, width))
    products = np.zeros((width, width))
    for index, feature in enumerate(features):
        sums[:, feature.columns] = _multiply_features(cells, feature, masses)
        for other in features[: index + 1] if rows.covariates else ():
            block = _multiply_features(feature, other, masses)
            products[feature.columns, other.columns] = block
            products[other.columns, feature.columns] = block.T
    sizes = sum_by_code(cell_codes, counts, schema.cell_count)
    cluster_groups, is_linked = EMPTY, False
    if observations.clusters is not None:
        assert observations.groups is not None
        cluster_groups, is_linked = linear_jit.find_cluster_groups(
            observations.clusters, observations.groups
        )
    return Totals(
        sizes,
        sizes if observations.weights is None else sum_by_code(cell_codes, masses, len(sizes)),
        sums,
        products,
        observations.omitted_count,
        not (schema.value_shape or schema.origin) and linear_jit.is_binary(value_columns[0]),
        is_linked,
        int(np.count_nonzero(cluster_groups >= 0)),
    )
