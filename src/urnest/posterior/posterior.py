"""`Posterior`: statistics of the posterior draws of a distribution."""

import copy
from collections.abc import Callable
from itertools import starmap
from typing import Any, Literal, Self

import numpy as np

from urnest.data.labels import factorize
from urnest.data.space import NUMBERS, Space
from urnest.data.support import wrap_angles
from urnest.data.validation import (
    check_allocation_size,
    validate_integer,
    validate_probabilities,
    validate_real,
)
from urnest.distributions.base import Distribution
from urnest.distributions.measures.base import RandomMeasures
from urnest.errors import InputError, InputTypeError
from urnest.numerics.arrays import concatenate_values, safe_log
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import RandomKey, sample_categorical
from urnest.posterior.draws import Draws, create_undefined_error
from urnest.posterior.modes import count_modes
from urnest.posterior.moments import (
    as_numeric_columns,
    compute_expectations,
    compute_mean_directions,
    compute_scaled_variances,
)
from urnest.posterior.sources import create_sources
from urnest.posterior.survival import SurvivalStatistics

Target = Literal["limit", "horizon", "current"]

_MAX_STEPS_PER_ATOM = 0.25
"""Under this ratio, sampling the terms of a total is faster than sampling a multinomial."""


class Posterior(SurvivalStatistics):
    """Draws of the distribution behind the data. Every statistic refers to the same draws.

    `Predictive.posterior` and `bootstrap` create it.

    Attributes
    ----------
    target : {"limit", "horizon", "current"}
        What was drawn: the limit of the predictive, the empirical distribution of the observations
        up to a horizon, or the current distribution of a drifting stream.

    Examples
    --------
    >>> import urnest as ur
    >>> posterior = ur.bootstrap([1, 2, 2, 2, 2, 2, 9], rng=0)
    >>> posterior.quantile(0.5).interval(0.9)
    (2.0, 2.0)
    """

    def __init__(
        self,
        measures: RandomMeasures,
        space: Space,
        random_key: RandomKey,
        target: Target = "limit",
        distribution: Distribution | None = None,
        observed_atoms: Array | None = None,
    ) -> None:
        self.target = target
        self.measures = measures
        self.first_draw_index = 0
        self.sources = create_sources(random_key)
        self._space = space
        self._random_key = random_key
        self._distribution = distribution
        self._observed_atoms = np.empty(0) if observed_atoms is None else observed_atoms
        # `part` replaces `measures` and keeps this, so that its statistics equal the whole's.
        self._all_measures = measures

    @property
    def draws(self) -> int:
        """The number of draws."""
        return self.measures.draw_count

    @property
    def convergence(self) -> dict[str, float] | None:
        """For forward resampling, its `steps` and the proportion of the variance beyond them."""
        return self._all_measures.convergence

    def atoms(self, draw: int = 0) -> tuple[Array, Array]:
        """Return the distinct values and weights of one discrete draw.

        Parameters
        ----------
        draw : int, default 0
            The index of the draw.

        Returns
        -------
        values, weights : numpy.ndarray
            The observed values come first, then the others in the order in which a future sample
            would reveal them.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).atoms()[0].size
        3
        """
        if self.measures.has_density:
            raise InputError("these draws have a density, so they are not made of atoms")
        draw = range(self.draws)[draw]
        values, weights = self.measures.get_atoms(draw)
        observed_count = len(self._observed_atoms)
        if observed_count:
            values = concatenate_values([self._observed_atoms, values])
        distinct, codes = factorize(values)
        masses = np.bincount(codes[observed_count:], weights, len(distinct))
        # Exponential arrival times with the masses as rates give a size-biased permutation.
        generator = self._random_key.derive(self.first_draw_index + draw).create_generator()
        log_arrival_times = np.log(generator.standard_exponential(len(masses))) - safe_log(masses)
        log_arrival_times[:observed_count] = -np.inf
        order = np.argsort(log_arrival_times, kind="stable")
        order = order[masses[order] > 0]
        return self._space.parse_rows([distinct[index] for index in order])[0], masses[order]

    def part(self, start: int, stop: int) -> Self:
        """Select a range of the draws.

        Parameters
        ----------
        start, stop : int
            The index of the first draw, and one past the last.

        Returns
        -------
        Posterior
            Its statistics equal rows `start:stop` of this posterior's.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).part(10, 30).draws
        20
        """
        start = validate_integer(start, "start", 0)
        stop = validate_integer(stop, "stop", 0)
        if not start < stop <= self.draws:
            raise InputError(
                f"start={start} and stop={stop} must satisfy start < stop <= draws={self.draws}"
            )
        part = copy.copy(self)
        part.measures = self.measures.slice_draws(start, stop)
        part.first_draw_index = self.first_draw_index + start
        return part

    def __repr__(self) -> str:
        return f"Posterior({self.draws} draws, target={self.target!r})"

    def _create_draws(self, values: Array, shape: tuple[int, ...], description: str) -> Draws:
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise create_undefined_error(description)
        return Draws(values.reshape(self.draws, *shape), self.sources)

    def _parse_points(self, points: Any, space: Space) -> tuple[Array, tuple[int, ...]]:
        rows, input_shape = space.parse_points(points)
        check_allocation_size(
            self.draws * len(rows), f"{self.draws:,} draws at {len(rows):,} points"
        )
        return rows, input_shape

    def mean(self) -> Draws:
        """Compute the mean of each draw; for angles, the mean direction.

        Returns
        -------
        Draws
            With a column for each coordinate of a vector.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).mean().shape
        (100,)
        """
        distribution = self._distribution
        if distribution is None or distribution.period is None:
            return self._create_draws(
                self.measures.expect(as_numeric_columns), self._space.shape, "the mean"
            )
        angles = compute_mean_directions(self.measures, distribution.period)
        start = distribution.from_z_scores(np.array([-np.inf]))[0]
        return self._create_draws(wrap_angles(angles, start, distribution.period), (), "the mean")

    def variance(self) -> Draws:
        """Compute the variance of each draw; for angles, over the period centred on their mean.

        Returns
        -------
        Draws
            With a column for each coordinate of a vector.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).variance().shape
        (100,)
        """
        variance, scale = compute_scaled_variances(self.measures, self._all_measures)
        with np.errstate(over="ignore"):
            variance = variance * scale * scale
        if np.isinf(variance).any():
            raise InputError("the variance is too large for a float; use std(), or rescale")
        return self._create_draws(variance, self._space.shape, "the variance")

    def std(self) -> Draws:
        """Compute the standard deviation of each draw.

        Returns
        -------
        Draws
            The square root of `variance`, which stays finite where that overflows.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).std().shape
        (100,)
        """
        variance, scale = compute_scaled_variances(self.measures, self._all_measures)
        return self._create_draws(np.sqrt(variance) * scale, self._space.shape, "the sd")

    def quantile(self, levels: Any) -> Draws:
        """Compute quantiles of each draw: min {x : F(x) ≥ level}.

        Parameters
        ----------
        levels : array_like
            Probabilities from 0 to 1.

        Returns
        -------
        Draws
            Of shape (draws, *levels.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).quantile([0.1, 0.9]).median().tolist()
        [1.0, 6.0]
        """
        rows, input_shape = self._parse_points(validate_probabilities(levels), NUMBERS)
        return self._create_draws(self.measures.quantile(rows[None]), input_shape, "the quantile")

    def median(self) -> Draws:
        """Compute the median of each draw.

        Returns
        -------
        Draws
            `quantile(0.5)`.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).median().median()
        2.0
        """
        return self.quantile(0.5)

    def cdf(self, points: Any) -> Draws:
        """Compute P(X ≤ point) in each draw.

        Parameters
        ----------
        points : array_like
            The points at which to evaluate each draw.

        Returns
        -------
        Draws
            Of shape (draws, *points.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).cdf(0).mean()
        0.0
        """
        rows, input_shape = self._parse_points(points, NUMBERS)
        return self._create_draws(self.measures.cdf(rows[None]), input_shape, "the cdf")

    def ccdf(self, points: Any) -> Draws:
        """Compute P(X > point) in each draw, with full relative precision in the tail.

        Parameters
        ----------
        points : array_like
            The points at which to evaluate each draw.

        Returns
        -------
        Draws
            Of shape (draws, *points.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).ccdf(6).mean()
        0.0
        """
        rows, input_shape = self._parse_points(points, NUMBERS)
        return self._create_draws(self.measures.ccdf(rows), input_shape, "the ccdf")

    def pdf(self, points: Any) -> Draws:
        """Compute the density of the continuous part of each draw.

        Parameters
        ----------
        points : array_like
            The points at which to evaluate each draw.

        Returns
        -------
        Draws
            Of shape (draws, *points.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> posterior = ur.fit([0.3, 1.2, 1.9, 2.4], kind="measurements").posterior(100, rng=0)
        >>> posterior.pdf([1, 2]).shape
        (100, 2)
        """
        self._check_density()
        rows, input_shape = self._parse_points(points, self._space)
        return self._create_draws(self.measures.pdf(rows), input_shape, "the density")

    def pmf(self, points: Any) -> Draws:
        """Compute P(X = point) in each draw.

        Parameters
        ----------
        points : array_like
            The points at which to evaluate each draw.

        Returns
        -------
        Draws
            Of shape (draws, *points.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).pmf(3).mean()
        0.0
        """
        rows, input_shape = self._parse_points(points, self._space)
        return self._create_draws(self.measures.pmf(rows), input_shape, "the mass")

    def prob_new(self) -> Draws:
        """Compute the total probability of the unobserved labels in each draw.

        Returns
        -------
        Draws
            One probability for each draw.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.fit(list("abac")).posterior(100, rng=0).prob_new().shape
        (100,)
        """
        return self._create_draws(self.measures.get_unseen_mass(), (), "the mass of new labels")

    def expect(self, function: Callable[[Any], Any], *, vectorized: bool = False) -> Draws:
        """Compute the mean of a function under each draw.

        Parameters
        ----------
        function : callable
            Maps one observation to a number or an array.
        vectorized : bool, default False
            Whether `function` takes an array of observations, as a ufunc always does.

        Returns
        -------
        Draws
            Of shape (draws, *result.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).expect(lambda x: [x, x**2]).shape
        (100, 2)
        """
        is_vectorized = vectorized or isinstance(function, np.ufunc)
        means = compute_expectations(self.measures, function, is_vectorized)
        return self._create_draws(means, means.shape[1:], "the function's mean")

    def apply(self, statistic: Callable[[Array, Array], Any]) -> Draws:
        """Compute any statistic of each draw.

        Parameters
        ----------
        statistic : callable
            Maps `(values, weights)` to a number or an array. Values are in row order and weights
            sum to 1. A continuous draw comes as quadrature nodes.

        Returns
        -------
        Draws
            Of shape (draws, *result.shape).

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).apply(lambda values, weights: values.max()).mean()
        6.0
        """
        with np.errstate(all="ignore"):
            results = self._map_draws(statistic)
        if results.dtype.kind == "O" and any(result is None for result in results.flat):
            raise InputTypeError("the statistic returned None; it must return a number or an array")
        if results.dtype.kind == "f" and not np.isfinite(results).all():
            raise create_undefined_error("the statistic")
        return self._create_draws(results, results.shape[1:], "the statistic")

    def _map_draws(self, compute: Callable[[Array, Array], Any]) -> Array:
        draws = track_progress(self.measures.iterate_draws(), "draws", self.draws)
        return np.array(list(starmap(compute, draws)))

    def expected_shortfall(self, level: float) -> Draws:
        """Compute the mean of the upper tail of each draw: q + E max(X − q, 0) / (1 − level).

        Parameters
        ----------
        level : float
            The level of the quantile q at which the tail begins, in (0, 1).

        Returns
        -------
        Draws
            One value for each draw.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).expected_shortfall(0.99).median()
        6.0
        """
        level = validate_real(level, "level", 0, 1)
        quantiles = self.quantile(level).values
        quantile_iterator = iter(quantiles)
        excess = self._map_draws(
            lambda values, weights: weights @ np.maximum(values - next(quantile_iterator), 0)
        )
        return self._create_draws(quantiles + excess / (1 - level), (), "the expected shortfall")

    def total(self, steps: int) -> Draws:
        """Sample the sum of future observations, independent given each draw.

        Parameters
        ----------
        steps : int
            The number of observations in the sum.

        Returns
        -------
        Draws
            With both the posterior uncertainty and the sampling variation.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.bootstrap([1, 2, 6], 100, rng=0).total(30).shape
        (100,)
        """
        steps = validate_integer(steps, "steps")
        generators = self._random_key.derive(f"total {steps}").iterate_generators(
            self.first_draw_index
        )

        def sample_total(values: Array, weights: Array) -> Array:
            generator = next(generators)
            if steps < _MAX_STEPS_PER_ATOM * len(values):
                return as_numeric_columns(
                    values[sample_categorical(weights, steps, generator)]
                ).sum(axis=0)
            return generator.multinomial(steps, weights / weights.sum()) @ as_numeric_columns(
                values
            )

        return self._create_draws(self._map_draws(sample_total), self._space.shape, "the total")

    def band(
        self, points: Any, level: float = 0.95, *, simultaneous: bool = False
    ) -> tuple[Any, Any]:
        """Compute a credible band for the density.

        Parameters
        ----------
        points : array_like
            The points at which to evaluate each draw.
        level : float, default 0.95
            The probability of the band, in (0, 1).
        simultaneous : bool, default False
            Whether `level` applies to all points at once, not to each.

        Returns
        -------
        low, high : float or numpy.ndarray
            The limits at each point.

        Examples
        --------
        >>> import urnest as ur
        >>> posterior = ur.fit([0.3, 1.2, 1.9, 2.4], kind="measurements").posterior(100, rng=0)
        >>> low, high = posterior.band([1, 2])
        >>> (low < high).tolist()
        [True, True]
        """
        return self.pdf(points).interval(level, simultaneous=simultaneous)

    def modes(self, *, dip: float = 0.25, least_mass: float = 0.02) -> Draws:
        """Count the modes of the density of each draw.

        Parameters
        ----------
        dip : float, default 0.25
            Two peaks are separate if the density between them falls by this proportion of the lower
            one.
        least_mass : float, default 0.02
            The minimum proportion of the continuous part that a mode must contain.

        Returns
        -------
        Draws
            One integer of at least 1 for each draw.

        Examples
        --------
        >>> import urnest as ur
        >>> posterior = ur.fit([0.3, 1.2, 1.9, 2.4], kind="measurements").posterior(100, rng=0)
        >>> posterior.modes().shape
        (100,)
        """
        self._check_density()
        dip = validate_real(dip, "dip", 0, 1, "[)")
        least_mass = validate_real(least_mass, "least_mass", 0, 1, "[)")
        assert self._distribution is not None
        counts = count_modes(
            self._distribution, lambda grid: np.array(self.pdf(grid)), dip, least_mass
        )
        return self._create_draws(counts, (), "the number of modes")

    def _check_density(self) -> None:
        if not self.measures.has_density:
            raise InputError(
                "these draws are discrete, so they have no density; use pmf or cdf, or a "
                "continuous rule such as Smooth"
            )
