"""Tables that are read a partition at a time: Dask dataframes and directories of Parquet files."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import batched
from operator import add
from os import PathLike
from pathlib import Path
from typing import Any

lazy import narwhals as nw
lazy import polars as pl

from urnest.data.conversion import is_dask_collection
from urnest.data.dask_strings import restore_object_columns
from urnest.errors import InputError
from urnest.extras import import_extra

_FAN_IN = 8
"""The number of partial results that one task of a tree reduction merges."""
_BATCH_LENGTH = 1 << 20
_BUCKET_LENGTH = 1 << 23
"""Whole clusters need a scan of all files for each partition, so those are larger."""
_SAMPLE_LENGTH = 20_000


def reduce_delayed(tasks: Sequence[Any], merge: Callable[..., Any]) -> Any:
    """Return a Dask task that merges the results of `tasks` in order, in a tree."""
    delayed = import_extra("dask", "dask").delayed
    while len(tasks) > 1:
        tasks = [delayed(merge)(*batch) for batch in batched(tasks, _FAN_IN, strict=False)]
    return tasks[0]


def _add_present(results: Iterable[Any]) -> Any:
    """Add the results that are not None, or return None."""
    present = (result for result in results if result is not None)
    return reduce(add, present, next(present, None))


def _add_arguments(*results: Any) -> Any:
    return _add_present(results)


def _apply_unless_empty(function: Callable[[Any], Any], frame: Any) -> Any:
    return function(frame) if len(frame) else None


def convert_to_polars(frame: Any) -> pl.DataFrame:
    return nw.from_native(frame, eager_only=True).to_polars()


def _sample_partition(stride: int, cluster_name: str | None, frame: Any) -> list[pl.DataFrame]:
    table = convert_to_polars(frame)
    if cluster_name is None:
        return [table.gather_every(stride)]
    return [table.filter(pl.col(cluster_name).hash() % stride == 0)]


@dataclass(frozen=True, eq=False)
class PartitionedColumn:
    """One column of a `PartitionedTable` or, if `key` is a list, several."""

    table: PartitionedTable
    key: str | list[str]

    @property
    def name(self) -> str:
        return self.key if isinstance(self.key, str) else " / ".join(self.key)


class PartitionedTable(ABC):
    """Named columns that need not fit in memory."""

    names: list[str]

    def __getitem__(self, key: str | list[str]) -> PartitionedColumn:
        for name in [key] if isinstance(key, str) else key:
            if name not in self.names:
                raise InputError(f"there is no column {name!r}; the columns are {self.names}")
        return PartitionedColumn(self, key)

    @property
    @abstractmethod
    def row_count(self) -> int: ...

    @abstractmethod
    def collect(self, names: list[str]) -> Any:
        """Return the columns `names` as one dataframe."""

    @abstractmethod
    def _reduce_partitions(
        self, function: Callable[[Any], Any], names: list[str], cluster_name: str | None
    ) -> Any: ...

    def reduce(
        self, function: Callable[[Any], Any], names: list[str], cluster_name: str | None = None
    ) -> Any:
        """Add up `function` of each partition, a dataframe with the columns `names`.

        All rows with one value of the column `cluster_name` are in one partition.
        """
        result = self._reduce_partitions(
            partial(_apply_unless_empty, function), names, cluster_name
        )
        if result is None:
            raise InputError("the table has no rows")
        return result

    def sample(self, names: Iterable[str], cluster_name: str | None = None) -> dict[str, Any]:
        """Return some thousands of rows from all partitions, in whole clusters."""
        stride = max(self.row_count // _SAMPLE_LENGTH, 1)
        function = partial(_sample_partition, stride, cluster_name)
        columns = [name for name in dict.fromkeys([*names, cluster_name]) if name is not None]
        return pl.concat(self.reduce(function, columns), how="vertical_relaxed").to_dict()


class DaskTable(PartitionedTable):
    """A Dask dataframe. The work goes to the current client, if there is one."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame.rename(columns=str)
        self.names = list(self._frame.columns)

    @classmethod
    def from_series(cls, columns: dict[str, Any], text_names: set[str]) -> DaskTable:
        """Join Dask series. The strings of `text_names` stay text, whatever they look like."""
        (name, first), *others = (
            (name, restore_object_columns(column, name in text_names))
            for name, column in columns.items()
        )
        return cls(first.to_frame(name).assign(**dict(others)))

    @cached_property
    def row_count(self) -> int:
        return len(self._frame)

    def collect(self, names: list[str]) -> Any:
        return self._frame[names].compute()

    def _reduce_partitions(
        self, function: Callable[[Any], Any], names: list[str], cluster_name: str | None
    ) -> Any:
        frame = self._frame[names]
        if cluster_name is not None:
            frame = frame.shuffle(cluster_name, ignore_index=True)
        tasks = list(map(import_extra("dask", "dask").delayed(function), frame.to_delayed()))
        return reduce_delayed(tasks, _add_arguments).compute()


class ParquetTable(PartitionedTable):
    """A Parquet file, or all of those below a directory. Names such as `day=3` give columns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        files = [path]
        if path.is_dir():
            # Writers keep unfinished files and metadata under names that begin with "_" or ".".
            files = sorted(
                file
                for file in path.rglob("*.parquet")
                if file.is_file() and not any(p[0] in "_." for p in file.relative_to(path).parts)
            )
        if not files:
            raise InputError(f"the directory {str(path)!r} has no .parquet files")
        with self._translate_errors():
            self._frame = pl.scan_parquet(files, glob=False, hive_partitioning=path.is_dir())
            self.names = self._frame.collect_schema().names()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{str(self._path)!r} cannot be read as Parquet: {error}") from None

    @cached_property
    def row_count(self) -> int:
        with self._translate_errors():
            return int(self._frame.select(pl.len()).collect().item())

    def collect(self, names: list[str]) -> Any:
        with self._translate_errors():
            return self._frame.select(pl.selectors.by_name(names)).collect()

    def _reduce_partitions(
        self, function: Callable[[Any], Any], names: list[str], cluster_name: str | None
    ) -> Any:
        frame = self._frame.select(pl.selectors.by_name(names))
        if cluster_name is None:
            starts = range(0, self.row_count, _BATCH_LENGTH)
            parts = [frame.slice(start, _BATCH_LENGTH) for start in starts]
        else:
            count = math.ceil(self.row_count / _BUCKET_LENGTH)
            parts = [frame.filter(pl.col(cluster_name).hash() % count == k) for k in range(count)]
        with self._translate_errors():
            return _add_present(function(part.collect(engine="streaming")) for part in parts)


def open_partitioned_table(table: Any) -> PartitionedTable | None:
    """Wrap a Dask dataframe or a path of Parquet files. Return None for any other table."""
    if isinstance(table, PartitionedTable):
        return table
    if isinstance(table, str | PathLike):
        return ParquetTable(Path(table))
    return DaskTable(table) if is_dask_collection(table) else None
