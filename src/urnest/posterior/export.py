"""Export of draws to dataframes, CSV and ArviZ."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import narwhals as nw

from urnest.extras import import_extra
lazy from urnest.data.export import format_csv


def to_dataframe(named: Mapping[str, ArrayLike], backend: str = "polars") -> Any:
    """Collect the draws of several variables in one table.

    Parameters
    ----------
    named : mapping of str to Draws
        The draws of each variable, all of one length.
    backend : {"polars", "pandas", "pyarrow"}, default "polars"
        The library of the result.

    Returns
    -------
    dataframe
        One row for each draw. A vector has the columns "name[0]", "name[1]" and so on.

    Examples
    --------
    >>> import urnest as ur
    >>> posterior = ur.bootstrap([1, 2, 4], rng=0)
    >>> ur.to_dataframe({"mean": posterior.mean(), "q": posterior.quantile([0.1, 0.9])}).columns
    ['mean', 'q[0]', 'q[1]']
    """
    columns = {}
    for name, draws in named.items():
        values = np.asarray(draws)
        for index in np.ndindex(values.shape[1:]):
            suffix = f"[{','.join(map(str, index))}]" if index else ""
            columns[f"{name}{suffix}"] = values[:, *index]
    return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[call-overload,arg-type,unused-ignore]


def to_csv(named: Mapping[str, ArrayLike], path: str | PathLike[str]) -> None:
    """Write the table of `to_dataframe` as UTF-8 CSV, with formulas in its names escaped.

    Parameters
    ----------
    named : mapping of str to Draws
        The draws of each variable, all of one length.
    path : str or os.PathLike
        The output file, which is replaced if it exists.

    Examples
    --------
    >>> import urnest as ur
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "draws.csv")
    ...     ur.to_csv({"x": ur.Draws([1, 2])}, path)
    ...     path.read_text().split()
    ['x', '1', '2']
    """
    Path(path).write_text(format_csv(to_dataframe(named)), encoding="utf-8")


def to_arviz(named: Mapping[str, ArrayLike]) -> Any:
    """Convert the draws of several variables for ArviZ.

    A variable cannot have the name of a dimension or contain "/", so "draw" becomes "draw_" and
    "a/b" becomes "a_b".

    Parameters
    ----------
    named : mapping of str to Draws
        The draws of each variable, all of one length.

    Returns
    -------
    xarray.DataTree
        A posterior group with one chain.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.to_arviz({"x": ur.Draws([1, 2, 3])}).posterior["x"].shape
    (1, 3)
    """
    arviz = import_extra("arviz", "arviz")
    used_names = {"chain", "draw"}

    def reserve_name(name: str) -> str:
        while name in used_names:
            name += "_"
        used_names.add(name)
        return name

    posterior = {
        reserve_name(str(name).replace("/", "_")): np.array(draws)[None]
        for name, draws in named.items()
    }
    dimensions = {
        name: [reserve_name(f"{name}_dim_{axis}") for axis in range(values.ndim - 2)]
        for name, values in posterior.items()
    }
    return arviz.from_dict({"posterior": posterior}, dims=dimensions, sample_dims=["chain", "draw"])
