"""The result for one sample of individuals or of sampling units."""

import math
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.data.space import NUMBERS
from urnest.data.validation import check_allocation_size, validate_integer, validate_real
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws
from urnest.posterior.sources import create_sources
from urnest.reporting.intervals import Interval, format_interval_rows
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import format_percent
from urnest.rules.species.richness.community import Community
from urnest.rules.species.richness.incidences import Incidences
from urnest.rules.species.richness.raw_counts import check_raw_counts
lazy from urnest.reporting.plots.species import SiteCurve, draw_accumulation_curve

MAX_FURTHER_SIZE = 10**15
MAX_RELIABLE_RATIO = 10
"""An extrapolation beyond this multiple of the sample size gets a note."""
_ROUND_COVERAGES = (0.9, 0.95, 0.99, 0.999, 0.9999)
_MAX_DEFAULT_COVERAGE = 0.99999
_PLOT_POINT_COUNT = 60
HILL_NAMES = frozendict(
    {0: "Hill number 0, all species", 1: "Hill number 1, exp(Shannon)", 2: "Hill number 2, 1 / Σp²"}
)
_MAX_BOUNDED_RATIO = 10
"""An upper limit of the total species beyond this multiple of the observed ones gets a note."""
_MIN_RELIABLE_UNITS = 5


class Species(Result):
    """The result of `species`. It prints as a table, and each statistic is available as `Draws`.

    Attributes
    ----------
    sample_size : int
        The number of individuals or, with `units`, of sampling units.
    individuals : int
        The number of individuals or, with `units`, of incidences: pairs of a unit and a species.
    seen : int
        The number of observed species.
    level : float
        The probability of each interval.

    Examples
    --------
    >>> import urnest as ur
    >>> result = ur.species([9, 6, 5, 1, 1], rng=0)
    >>> result.individuals, result.seen
    (22, 5)
    """

    def __init__(
        self, community: Community, level: float, more: int | None, target: float | None
    ) -> None:
        self.community = community
        self._frequencies = community.frequencies
        self._sources = create_sources(community.random_key)
        self._has_units = isinstance(self._frequencies, Incidences)
        self._size_name = self._frequencies.size_name
        self._sampling_notes = [] if self._has_units else check_raw_counts(self._frequencies)
        self.level = level
        self.sample_size = int(self._frequencies.sample_size)
        self.individuals = int(self._frequencies.total_count)
        self.seen = self._frequencies.richness
        self._further_size = more or self.sample_size
        self._target_coverage = target

    def _create_draws(self, values: Array) -> Draws:
        return Draws(values, self._sources)

    def prob_new(self) -> Draws:
        """Draw the probability that the next individual is of a new species.

        With `units`, it is the expected proportion of the next unit's species that are new.

        Returns
        -------
        Draws
            The total proportion of the unseen species.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.species([9, 6, 5], rng=0).prob_new().mean() < 0.1
        True
        """
        return self._create_draws(self.community.sample_unseen_mass())

    def coverage(self) -> Draws:
        """Draw the proportion of the population that belongs to the observed species.

        Returns
        -------
        Draws
            One minus `prob_new`.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.species([9, 6, 5], rng=0).coverage().mean() > 0.9
        True
        """
        return 1 - self.prob_new()

    def new_species(self, more: Any) -> Draws:
        """Draw the number of new species among further individuals, or units.

        Parameters
        ----------
        more : int or array_like
            The number of further individuals, or units, up to 10^15.

        Returns
        -------
        Draws
            With a column for each entry of `more`, if that is an array.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.species([9, 6, 5, 1, 1], rng=0).new_species([10, 100]).mean().shape
        (2,)
        """
        sizes, shape = NUMBERS.parse_points(more)
        for size in sizes:
            if validate_integer(size, "the number of further draws", 0) > MAX_FURTHER_SIZE:
                raise InputError(
                    f"more is {size:g}, but the limit for further draws is {MAX_FURTHER_SIZE:.0e}"
                )
        check_allocation_size(
            len(sizes) * self.community.draw_count * 10, f"{len(sizes):,} sample sizes"
        )
        return self._create_draws(self.community.sample_new_species(sizes).reshape(-1, *shape))

    def effort(self, coverage: float) -> Draws:
        """Draw the number of further individuals, or units, that gives an expected coverage.

        Parameters
        ----------
        coverage : float
            The target, between 0 and 1.

        Returns
        -------
        Draws
            0 where the target is already met, and infinite beyond 10^18.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.species([9, 6, 5], rng=0).effort(0.5).median()
        0.0
        """
        target = validate_real(coverage, "the coverage", 0, 1)
        return self._create_draws(self.community.sample_effort(target))

    @cached_property
    def _diversity(self) -> tuple[Array, Array]:
        return self.community.sample_diversity()

    def shannon(self) -> Draws:
        """Draw Shannon's entropy, −Σ p log p over the observed and unseen species.

        Returns
        -------
        Draws
            The entropy in nats.

        Examples
        --------
        >>> import urnest as ur
        >>> round(ur.species([500, 500], rng=0).shannon().median(), 1)
        0.7
        """
        entropy, _ = self._diversity
        return self._create_draws(entropy)

    def simpson(self) -> Draws:
        """Draw Simpson's diversity, 1 − Σ p².

        Returns
        -------
        Draws
            The probability that two individuals are of different species.

        Examples
        --------
        >>> import urnest as ur
        >>> round(ur.species([500, 500], rng=0).simpson().mean(), 1)
        0.5
        """
        _, diversity = self._diversity
        return self._create_draws(diversity)

    def hill_number(self, order: int) -> Draws:
        """Draw the effective number of species in the whole community, seen and unseen.

        Parameters
        ----------
        order : {0, 1, 2}
            0 counts every species, 1 is exp(Shannon's entropy), and 2 is 1 / Σp². With `units`,
            p is a species' share of all incidences.

        Returns
        -------
        Draws
            Summarize them by the median: a sample bounds order 0 from above only weakly.

        Examples
        --------
        >>> import urnest as ur
        >>> round(ur.species([500, 501], rng=0).hill_number(2).median())
        2
        """
        if validate_integer(order, "order", 0) not in HILL_NAMES:
            raise InputError(f"order is {order!r}; it must be 0, 1 or 2")
        if order == 0:
            return self.new_species(MAX_FURTHER_SIZE) + self.seen
        entropy, simpson = self._diversity
        if order == 1:
            return self._create_draws(np.exp(entropy))
        return self._create_draws(1 / np.maximum(1 - simpson, 1 / MAX_FURTHER_SIZE))

    def summarize_hill_number(self, order: int) -> Interval:
        """Return the median and the interval of `hill_number`."""
        return self.summarize_draws(HILL_NAMES[order], self.hill_number(order), is_skewed=True)

    @property
    def _z_score(self) -> float:
        return NormalDist().inv_cdf((1 + self.level) / 2)

    @property
    def chao1(self) -> Interval:
        """Chao's lower bound for the total number of species, with her log-normal interval.

        With `units`, the same formula is called Chao2.
        """
        unseen, standard_error = self._frequencies.estimate_chao1()
        total = self.seen + unseen
        if unseen:
            log_sd = math.sqrt(math.log1p((standard_error / unseen) ** 2))
            factor = math.exp(self._z_score * log_sd)
            low = self.seen + unseen / factor
            high = self.seen + unseen * factor
        else:  # the variance is 0 too, so use the Poisson upper limit for a count of 0
            low = total
            high = self.seen - math.log1p(-self.level)
        return Interval(f"Chao{2 if self._has_units else 1} total kinds", total, low, high)

    @property
    def good_turing(self) -> Interval:
        """The proportion of singletons, which estimates the probability of a new species."""
        probability, standard_error = self._frequencies.estimate_good_turing()
        half_width = self._z_score * standard_error
        low, high = np.clip([probability - half_width, probability + half_width], 0, 1).tolist()
        # With no singletons or only singletons, the standard error can be 0. The Clopper–Pearson
        # limit for a count of 0 is not.
        margin = -math.expm1(math.log((1 - self.level) / 2) / self.individuals)
        if probability == 0:
            high = max(high, margin)
        if probability == 1:
            low = min(low, 1 - margin)
        return Interval("Good–Turing chance of new", probability, low, high)

    def curve(self, up_to: int | None = None, points: int = 40) -> dict[str, list[float]]:
        """Compute the accumulation curve: rarefaction up to the sample size, then prediction.

        Parameters
        ----------
        up_to : int, optional
            The largest sample size. By default, the observed one plus `more`.
        points : int, default 40
            The approximate number of sample sizes.

        Returns
        -------
        dict of str to list of float
            The sample sizes as "individuals" or "units", the expected numbers of species as
            "kinds", and the band as "low" and "high".

        Examples
        --------
        >>> import urnest as ur
        >>> ur.species([9, 6, 5], rng=0).curve(up_to=20)["kinds"][-1]
        3.0
        """
        n = self.sample_size
        max_size = n + self._further_size if up_to is None else validate_integer(up_to, "up_to")
        spaced_sizes = (max_size * np.linspace(0, 1, points) ** 2).round()
        sizes = np.unique(np.append(spaced_sizes, min(n, max_size)))
        means, sds = self._frequencies.compute_rarefaction(sizes[sizes <= n])
        half_widths = self._z_score * sds
        columns = np.clip([means, means - half_widths, means + half_widths], 0, self.seen)
        if max_size > n:
            totals = self.new_species(sizes[sizes > n] - n) + self.seen
            means = totals.mean()
            low, high = totals.interval(self.level)
            columns = np.hstack([columns, [means, np.minimum(low, means), np.maximum(high, means)]])
        expected, lows, highs = columns.tolist()
        return {self._size_name: sizes.tolist(), "kinds": expected, "low": lows, "high": highs}

    def summarize_draws(self, name: str, draws: Draws, is_skewed: bool = False) -> Interval:
        """Return the interval of `draws`, with their mean or, if `is_skewed`, their median."""
        estimate = draws.median() if is_skewed else draws.mean()
        return Interval.enclose(name, estimate, *draws.interval(self.level))

    @cached_property
    def _new_species_row(self) -> Interval:
        name = f"new kinds in {self._further_size:,} more"
        return self.summarize_draws(name, self.new_species(self._further_size))

    @cached_property
    def rows(self) -> list[Interval]:
        """The statistics of the table."""
        coverage = self.coverage()
        _, high_coverage = coverage.interval(self.level)
        unmet_targets = (target for target in _ROUND_COVERAGES if target > high_coverage)
        target = self._target_coverage or next(unmet_targets, _MAX_DEFAULT_COVERAGE)
        effort_name = f"more needed for {format_percent(target)} coverage"
        effort = self.summarize_draws(effort_name, self.effort(target), is_skewed=True)
        if self._has_units:
            return [
                self.summarize_draws("coverage", coverage),
                self._new_species_row,
                effort,
                *map(self.summarize_hill_number, HILL_NAMES),
                self.chao1,
            ]
        return [
            self.summarize_draws("coverage", coverage),
            self.summarize_draws("chance that the next is new", self.prob_new()),
            self._new_species_row,
            effort,
            self.summarize_draws("Shannon entropy", self.shannon(), is_skewed=True),
            self.summarize_draws("Simpson diversity, 1 − Σp²", self.simpson()),
            self.chao1,
            self.good_turing,
        ]

    @property
    def headline(self) -> str:
        new = self._new_species_row
        return (
            f"{self.seen:,} species were seen among {self.sample_size:,} {self._size_name}; "
            f"{self._further_size:,} more would bring about {new.estimate:,.0f} new ones "
            f"({new.low:,.0f} to {new.high:,.0f})."
        )

    def get_data_notes(self, has_richness: bool) -> list[str]:
        """Return the caveats about the sample, for a table with or without Hill number 0."""
        singletons, doubletons = self._frequencies.count_rare_species(2)
        notes = list(self._sampling_notes)
        if singletons > 1 and not doubletons and singletons > self.seen / 2:
            notes.append(
                "Species rarely repeat, so the data cannot bound the total number of them."
            )
        elif has_richness and self.summarize_hill_number(0).high > _MAX_BOUNDED_RATIO * self.seen:
            notes.append(
                "The data bound Hill number 0 only from below; its estimate rests on the model."
            )
        if self._has_units and self.sample_size < _MIN_RELIABLE_UNITS:
            notes.append(f"Fewer than {_MIN_RELIABLE_UNITS} units say little about their variance.")
        return notes

    @property
    def notes(self) -> list[str]:
        notes = self.get_data_notes(has_richness=self._has_units)
        if self._further_size > MAX_RELIABLE_RATIO * self.sample_size:
            notes.append(
                f"Beyond {MAX_RELIABLE_RATIO} times the sample, predictions rest on the model's "
                "shape."
            )
        return notes

    def get_tables(self) -> list[Section]:
        title = f"{self.seen:,} species among {self.sample_size:,} {self._size_name}"
        cells = format_interval_rows(self.rows, self.level)
        return [Section(title, self.community.description, cells)]

    def get_records(self) -> list[dict[str, Any]]:
        return [row.to_record() for row in self.rows]

    def get_json_fields(self) -> dict[str, Any]:
        sizes = {"individuals": self.individuals}
        if self._has_units:
            sizes = {"unit_count": self.sample_size, "incidences": self.individuals}
        return {
            **sizes,
            "seen": self.seen,
            "rule": self.community.description,
            "level": self.level,
            "statistics": self.get_records(),
            "curve": self.curve(),
            "notes": self.notes,
        }

    def draw_figure(self) -> Figure:
        columns = np.array(list(self.curve(points=_PLOT_POINT_COUNT).values()))
        curve = SiteCurve("the sample", columns, self.sample_size)
        return draw_accumulation_curve(curve, self._size_name, self.level)
