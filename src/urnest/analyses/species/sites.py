"""Several sites, compared at equal sample size and at equal coverage."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.analyses.species.curves import SamplingCurves
from urnest.analyses.species.result import (
    HILL_NAMES,
    MAX_FURTHER_SIZE,
    MAX_RELIABLE_RATIO,
    Species,
)
from urnest.data.validation import validate_integer, validate_real
from urnest.errors import InputError
from urnest.posterior.draws import Draws
from urnest.reporting.intervals import Interval, format_interval_rows
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import format_percent
lazy from urnest.reporting.plots.species import SiteCurve, draw_site_curves

_MAX_DEFAULT_COVERAGE = 0.999
_CURVE_POINT_COUNT = 40


class SiteComparison(Result):
    """The result of `species` with `by`. `result[key]` is one site's `Species`.

    Attributes
    ----------
    keys : list
        The sites, in ascending order.
    sites : mapping
        The `Species` of each key.
    level : float
        The probability of each interval.
    common_size : int
        The individuals or units at which the table compares the sites.

    Examples
    --------
    >>> import urnest as ur
    >>> result = ur.species([9, 6, 5, 1, 7, 2], by=list("aaaabb"), rng=0)
    >>> result.keys, result["a"].seen, result.common_size
    (['a', 'b'], 4, 18)
    """

    def __init__(
        self, sites: Mapping[Any, Species], level: float, more: int | None, target: float | None
    ) -> None:
        self.sites = frozendict(sites)
        self.keys = list(sites)
        self.level = level
        self._target_coverage = target
        self._curves = {key: SamplingCurves(site.community, level) for key, site in sites.items()}
        smallest = min(sites.values(), key=lambda site: site.sample_size)
        self._size_name = smallest.community.frequencies.size_name
        self.common_size = smallest.sample_size + (more or smallest.sample_size)

    def __getitem__(self, key: Any) -> Species:
        return self.sites[key]

    @cached_property
    def common_coverage(self) -> float:
        """The coverage of the table: `target`, or the lowest of any site at twice its size."""
        if self._target_coverage is not None:
            return self._target_coverage
        lowest = min(
            self._curves[key].predict_coverage(site.sample_size)[0]
            for key, site in self.sites.items()
        )
        return min(math.floor(1000 * lowest) / 1000 or lowest, _MAX_DEFAULT_COVERAGE)

    def hill_number(self, order: int) -> Draws:
        """Draw each site's effective number of species.

        Parameters
        ----------
        order : {0, 1, 2}
            As for `Species.hill_number`.

        Returns
        -------
        Draws
            With a column for each of `keys`.

        Examples
        --------
        >>> import urnest as ur
        >>> result = ur.species([500, 501, 300, 301, 300], by=list("aabbb"), rng=0)
        >>> result.hill_number(2).median().round().tolist()
        [2.0, 3.0]
        """
        return Draws.stack_columns([site.hill_number(order) for site in self.sites.values()])

    def compare_at_size(self, size: int) -> dict[Any, Interval]:
        """Estimate the species in a sample of one size from each site.

        Parameters
        ----------
        size : int
            The number of individuals, or of units.

        Returns
        -------
        dict
            An `Interval` for each key. Up to a site's own size, the estimate is exact rarefaction.

        Examples
        --------
        >>> import urnest as ur
        >>> result = ur.species([2, 1, 1, 3, 2], by=list("aaabb"), rng=0)
        >>> round(result.compare_at_size(2)["b"].estimate, 6)
        1.6
        """
        if validate_integer(size, "size") > MAX_FURTHER_SIZE:
            raise InputError(f"size is {size:g}, but the limit is {MAX_FURTHER_SIZE:.0e}")
        name = f"species in {int(size):,} {self._size_name}"
        intervals = {}
        for key, curves in self._curves.items():
            estimate, low, high = np.ravel(
                curves.compute_richness(np.array([size], float))
            ).tolist()
            intervals[key] = Interval(name, estimate, low, high, size > self[key].sample_size)
        return intervals

    def compare_at_coverage(self, coverage: float) -> dict[Any, Interval]:
        """Estimate the species in a sample of one coverage from each site.

        Parameters
        ----------
        coverage : float
            Between 0 and 1.

        Returns
        -------
        dict
            An `Interval` for each key, which includes the uncertainty of the size that has this
            coverage. A value is infinite where that size is over 1,000 times the site's.

        Examples
        --------
        >>> import urnest as ur
        >>> result = ur.species([500, 501, 300, 301, 300], by=list("aabbb"), rng=0)
        >>> round(result.compare_at_coverage(0.5)["a"].estimate, 2)
        1.0
        """
        coverage = validate_real(coverage, "coverage", 0, 1)
        name = f"species at {format_percent(coverage)} coverage"
        intervals = {}
        for key, curves in self._curves.items():
            sizes, richness = curves.standardize_coverage(coverage)
            estimate, low, high = richness.tolist()
            is_extrapolated = bool(sizes[0] > self[key].sample_size)
            intervals[key] = Interval.enclose(name, estimate, low, high, is_extrapolated)
        return intervals

    def curves(self) -> dict[Any, dict[str, list[float]]]:
        """Compute each site's rarefaction and extrapolation curve.

        Returns
        -------
        dict
            For each key, the fields of `Species.curve`, up to twice the site's size or to
            `common_size`. These bands include the sampling error of the observed species.

        Examples
        --------
        >>> import urnest as ur
        >>> ur.species([2, 1, 1, 3, 2], by=list("aaabb"), rng=0).curves()["a"]["individuals"][-1]
        8.0
        """
        curves = {}
        for key, site in self.sites.items():
            max_size = max(2 * site.sample_size, self.common_size)
            spaced_sizes = (max_size * np.linspace(0, 1, _CURVE_POINT_COUNT) ** 2).round()
            sizes = np.unique(np.append(spaced_sizes, site.sample_size))
            columns = np.array([sizes, *self._curves[key].compute_richness(sizes)]).tolist()
            curves[key] = dict(zip((self._size_name, "kinds", "low", "high"), columns, strict=True))
        return curves

    @cached_property
    def _statistics(self) -> list[dict[Any, Interval]]:
        """The interval of each site, for each statistic."""
        sites = self.sites.items()
        return [
            self.compare_at_coverage(self.common_coverage),
            self.compare_at_size(self.common_size),
            {key: site.summarize_draws("coverage", site.coverage()) for key, site in sites},
            *(
                {key: site.summarize_hill_number(order) for key, site in sites}
                for order in HILL_NAMES
            ),
        ]

    @property
    def headline(self) -> str:
        at_coverage = self._statistics[0]
        richest = max(self.keys, key=lambda key: at_coverage[key].estimate)
        return (
            f"At {format_percent(self.common_coverage)} coverage, site {richest} has the highest "
            f"estimate: {at_coverage[richest]} species."
        )

    @property
    def notes(self) -> list[str]:
        keys_by_note: dict[str, list[str]] = {}
        for key, site in self.sites.items():
            notes = site.get_data_notes(has_richness=True)
            if self.common_size > (MAX_RELIABLE_RATIO + 1) * site.sample_size:
                notes.append("The common size is far beyond the sample, and rests on the model.")
            for note in notes:
                keys_by_note.setdefault(note, []).append(str(key))
        notes = [f"{', '.join(keys)}: {note}" for note, keys in keys_by_note.items()]
        if any(row.extrapolated for rows in self._statistics for row in rows.values()):
            notes.insert(0, "* Extrapolated beyond the site's own sample.")
        return notes

    def get_tables(self) -> list[Section]:
        samples = [["site", self._size_name, "species seen"]]
        samples += [[str(k), f"{s.sample_size:,}", f"{s.seen:,}"] for k, s in self.sites.items()]
        sections = [Section("samples", None, samples)]
        for intervals in self._statistics:
            rows = [
                Interval(str(key), row.estimate, row.low, row.high, row.extrapolated)
                for key, row in intervals.items()
            ]
            title = intervals[self.keys[0]].statistic
            sections.append(Section(title, None, format_interval_rows(rows, self.level)))
        return sections

    def get_records(self) -> list[dict[str, Any]]:
        return [
            {"site": key, self._size_name: site.sample_size, "seen": site.seen}
            | intervals[key].to_record()
            for key, site in self.sites.items()
            for intervals in self._statistics
        ]

    def get_json_fields(self) -> dict[str, Any]:
        return {
            "level": self.level,
            "common_size": self.common_size,
            "common_coverage": self.common_coverage,
            "statistics": self.get_records(),
            "curves": [{"site": key} | curve for key, curve in self.curves().items()],
            "notes": self.notes,
        }

    def draw_figure(self) -> Figure:
        curves = [
            SiteCurve(str(key), np.array(list(curve.values())), self[key].sample_size)
            for key, curve in self.curves().items()
        ]
        return draw_site_curves(curves, self._size_name, self.level)
