"""`Draws`: the value of a statistic in each posterior draw."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from os import PathLike
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from urnest.data.validation import validate_probabilities, validate_real
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import unwrap_scalar
from urnest.numerics.jit import Array
from urnest.numerics.roots import find_first_index
from urnest.posterior import export
from urnest.posterior.sources import Sources, merge_sources


def estimate_probability(event_count: Any, draw_count: int) -> tuple[Any, Any]:
    """The probability of an event and its Monte Carlo error.

    A finite simulation cannot show certainty, so the count is clipped to 0.5 from either end.
    """
    probability = np.clip(event_count, 0.5, draw_count - 0.5) / draw_count
    standard_error = np.sqrt(probability * (1 - probability) / draw_count)
    return unwrap_scalar(probability), unwrap_scalar(standard_error)


class Draws(NDArrayOperatorsMixin):
    """An array whose first axis runs over posterior draws. Arithmetic works draw by draw.

    Parameters
    ----------
    values : array_like
        One row for each draw.
    sources : mapping of int to str, optional
        The posterior that used each random key. Arithmetic is refused between different
        posteriors with the same key, because their draws are not independent.

    Attributes
    ----------
    values : numpy.ndarray
        The draws, read-only.
    origin : fractions.Fraction
        An exact offset, nonzero for data such as timestamps whose magnitude costs precision.
    centered : numpy.ndarray
        The draws relative to `origin`, before adding it rounded them.

    Examples
    --------
    >>> import urnest as ur
    >>> posterior = ur.bootstrap([1, 3], rng=0)
    >>> low, high = (2 * posterior.mean()).interval(0.5)
    >>> round(low), round(high)
    (3, 5)
    """

    def __init__(self, values: Any, sources: Sources | None = None) -> None:
        self.values = np.asarray(values).view()
        self.values.flags.writeable = False
        self.sources = frozendict(sources or ())
        self.origin = Fraction(0)
        self.centered = self.values

    def add_origin(self, origin: float | Fraction) -> Draws:
        """`self + origin`, with the unrounded terms kept for differences and moments."""
        total = self.origin + Fraction(origin)
        shifted = Draws(self.centered + float(total), self.sources)
        shifted.origin = total
        shifted.centered = self.centered
        return shifted

    def scale(self, factor: int) -> Draws:
        """`self * factor`, with the origin kept exact."""
        return Draws(self.centered * factor, self.sources).add_origin(self.origin * factor)

    @classmethod
    def concatenate(cls, parts: Sequence[Draws]) -> Draws:
        """Join consecutive parts of one posterior along the draw axis."""
        first = parts[0]
        if first.origin and all(part.origin == first.origin for part in parts):
            centered = np.concatenate([part.centered for part in parts])
            return cls(centered, first.sources).add_origin(first.origin)
        return cls(np.concatenate([part.values for part in parts]), first.sources)

    @classmethod
    def stack_columns(cls, parts: Sequence[Draws]) -> Draws:
        """Stack statistics with the same number of draws as columns."""
        return cls(np.column_stack([part.values for part in parts]), _check_operands(parts))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        arrays = [operand.values if isinstance(operand, Draws) else operand for operand in inputs]
        if any(isinstance(target, Draws) for target in options.get("out", ())):
            del options["out"]  # `draws += 1` rebinds the name, as it does for a number
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            return getattr(ufunc, method)(*arrays, **options)
        operands = [operand for operand in inputs if isinstance(operand, Draws)]
        sources = _check_operands(operands)
        if ufunc is np.subtract and not options and any(operand.origin for operand in operands):
            (left, left_origin), (right, right_origin) = map(_split_origin, inputs)
            return (left - right).add_origin(left_origin - right_origin)
        ndim = max(operand.ndim for operand in operands)
        for index, operand in enumerate(inputs):
            if isinstance(operand, Draws):
                arrays[index] = np.expand_dims(
                    operand.values, tuple(range(1, 1 + ndim - operand.ndim))
                )
        with np.errstate(invalid="ignore", divide="ignore"):
            result = ufunc(*arrays, **options)
        if result.dtype.kind == "f" and np.isnan(result).any():
            raise create_undefined_error(f"{ufunc.__name__} of these draws")
        return Draws(result, sources)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __bool__(self) -> bool:
        raise InputTypeError(
            "draws are not true or false; .mean() of a comparison is its probability"
        )

    def __getitem__(self, index: Any) -> Any:
        """`draws[:, j]` is again `Draws`; indexing the draw axis gives plain values."""
        first = index[0] if isinstance(index, tuple) else index
        keeps_all_draws = isinstance(first, slice) and first == slice(None)
        if keeps_all_draws and self.origin:
            return Draws(self.centered[index], self.sources).add_origin(self.origin)
        return Draws(self.values[index], self.sources) if keeps_all_draws else self.values[index]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def ndim(self) -> int:
        return self.values.ndim

    def mean(self, axis: int | None = 0, **options: Any) -> Any:
        """Compute the mean over draws. For a comparison, that is its probability.

        Parameters
        ----------
        axis : int or None, default 0
            The axis to reduce; 0 runs over draws.
        **options
            Passed to `numpy.mean`.

        Returns
        -------
        float or numpy.ndarray
            The mean of each column.

        Examples
        --------
        >>> import urnest as ur
        >>> (ur.Draws([1, 2, 3, 4]) > 1).mean()
        0.75
        """
        mean = self.centered.mean(axis, **options)
        return unwrap_scalar(mean + float(self.origin) if self.origin else mean)

    def std(self, axis: int | None = 0, **options: Any) -> Any:
        """Compute the standard deviation over draws.

        Parameters
        ----------
        axis : int or None, default 0
            The axis to reduce; 0 runs over draws.
        **options
            Passed to `numpy.std`.

        Returns
        -------
        float or numpy.ndarray
            The standard deviation of each column.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.Draws([2, 4]).std()
        1.0
        """
        # Scaled, so that squares of very large or small values stay in range.
        max_magnitude = np.abs(self.centered.astype(float)).max(initial=0) or 1.0
        return unwrap_scalar((self.centered / max_magnitude).std(axis, **options) * max_magnitude)

    def var(self, axis: int | None = 0, **options: Any) -> Any:
        """The variance over draws, with the arguments of `std`."""
        return unwrap_scalar(self.centered.var(axis, **options))

    def quantile(self, levels: Any) -> Any:
        """Compute quantiles over draws, by inverting their empirical CDF.

        Parameters
        ----------
        levels : array_like
            Probabilities from 0 to 1.

        Returns
        -------
        float or numpy.ndarray
            The quantiles, with the axes of `levels` first.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.Draws([1, 2, 3, 4]).quantile(0.75)
        3.0
        """
        values = self.values.astype(float)
        return unwrap_scalar(
            np.quantile(values, validate_probabilities(levels), axis=0, method="inverted_cdf")
        )

    def median(self) -> Any:
        """Compute the median over draws.

        Returns
        -------
        float or numpy.ndarray
            `quantile(0.5)` of each column.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.Draws([1, 2, 9]).median()
        2.0
        """
        return self.quantile(0.5)

    def interval(self, level: float = 0.95, *, simultaneous: bool = False) -> tuple[Any, Any]:
        """Compute the equal-tailed credible interval of each column.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the interval, in (0, 1).
        simultaneous : bool, default False
            Widen the intervals until a proportion `level` of the draws lies inside all of them.

        Returns
        -------
        low, high : float or numpy.ndarray
            The limits, which are order statistics of the draws.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.Draws(range(101)).interval(0.5)
        (25.0, 75.0)
        """
        level = validate_real(level, "level", 0, 1)
        ordered = np.sort(self.values.astype(float, copy=False), axis=0)
        trim_count = int((len(self) - 1) * (1 - level) / 2)

        def undercovers_after(count: Array) -> Array:
            """Whether trimming one more than `count` draws from each end covers too few."""
            is_inside = (self.values >= ordered[count + 1]) & (self.values <= ordered[-2 - count])
            return is_inside.reshape(len(self), -1).all(axis=1).mean() < level

        if simultaneous:
            trim_count = int(find_first_index(undercovers_after, trim_count))
        low = ordered[trim_count].copy()
        high = ordered[-1 - trim_count].copy()
        return unwrap_scalar(low), unwrap_scalar(high)

    @property
    def monte_carlo_error(self) -> Any:
        """The standard error of `mean()`. For an event, it is never 0."""
        if self.values.dtype == bool:
            return estimate_probability(self.values.sum(axis=0), len(self))[1]
        return self.std() / len(self) ** 0.5

    def summary(self, level: float = 0.95) -> dict[str, Any]:
        """Summarise the draws.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the interval, in (0, 1).

        Returns
        -------
        dict
            "mean", "sd", "median", "low", "high", "level" and "monte_carlo_error".

        Examples
        --------
        >>> import urnest as ur
        >>> ur.Draws([2, 4]).summary()["mean"]
        3.0
        """
        low, high = self.interval(level)
        return {
            "mean": self.mean(),
            "sd": self.std(),
            "median": self.median(),
            "low": low,
            "high": high,
            "level": level,
            "monte_carlo_error": self.monte_carlo_error,
        }

    def to_dataframe(self, name: str = "value", backend: str = "polars") -> Any:
        """Convert the draws to a table.

        Parameters
        ----------
        name : str, default "value"
            The name of the variable.
        backend : {"polars", "pandas", "pyarrow"}, default "polars"
            The library of the result.

        Returns
        -------
        dataframe
            One row for each draw. A vector has the columns "name[0]", "name[1]" and so on.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.Draws([1, 2]).to_dataframe().shape
        (2, 1)
        """
        return export.to_dataframe({name: self}, backend)

    def to_csv(self, path: str | PathLike[str], name: str = "value") -> None:
        """Write the table of `to_dataframe` as CSV.

        Parameters
        ----------
        path : str or os.PathLike
            The output file, which is replaced if it exists.
        name : str, default "value"
            The name of the variable.

        Examples
        --------
        >>> import urnest as ur
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "draws.csv")
        ...     ur.Draws([1, 2]).to_csv(path, "x")
        ...     path.read_text().split()
        ['x', '1', '2']
        """
        export.to_csv({name: self}, path)

    def to_arviz(self, name: str = "value") -> Any:
        """Convert the draws for ArviZ.

        Parameters
        ----------
        name : str, default "value"
            The name of the variable.

        Returns
        -------
        xarray.DataTree
            A posterior group with one chain.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.Draws([1, 2, 3]).to_arviz("x").posterior["x"].shape
        (1, 3)
        """
        return export.to_arviz({name: self})

    def __repr__(self) -> str:
        if self.ndim > 1:
            return f"Draws({len(self)} draws of shape {self.shape[1:]})"
        low, high = self.interval()
        return (
            f"Draws({len(self)} draws, median {self.median():.6g}, 95% interval {low:.6g} to "
            f"{high:.6g})"
        )


def create_undefined_error(description: str) -> InputError:
    return InputError(
        f"{description} is undefined or infinite for some draws; if the data cannot take the "
        "values that cause this, such as negative ones under a logarithm, say so with support= "
        "when fitting"
    )


def _split_origin(operand: Any) -> tuple[Any, Fraction]:
    """An operand as a remainder and an exact origin, whose sum it is."""
    if isinstance(operand, Draws):
        return Draws(operand.centered, operand.sources), operand.origin
    if isinstance(operand, int | float | np.integer) and np.isfinite(float(operand)):
        return 0.0, Fraction(unwrap_scalar(operand))
    return operand, Fraction(0)


def _check_operands(operands: Sequence[Draws]) -> Sources:
    """Check that draws can be combined row by row, and return the sources of the result."""
    if len(draw_counts := {len(operand) for operand in operands}) > 1:
        raise InputError(f"the operands have different numbers of draws: {sorted(draw_counts)}")
    return merge_sources(operand.sources for operand in operands)
