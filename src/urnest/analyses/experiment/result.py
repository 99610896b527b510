"""`Experiment`: the result of `analyze_experiment`."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

lazy from matplotlib.figure import Figure

from urnest.analyses.compare.result import Comparison
from urnest.analyses.experiment.contrasts import Contrast, create_contrasts
from urnest.analyses.experiment.copula import DifferenceCopula
from urnest.analyses.experiment.metrics import ResolvedMetric
from urnest.analyses.experiment.presentation import describe_findings, format_rows, join_words
from urnest.errors import InputError
from urnest.posterior.draws import Draws
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import escape_unprintable, format_percent
lazy from urnest.reporting.plots.experiment import ForestLine, ForestPanel, draw_forest

_TEXT_WIDTH = 100
_MAX_PANEL_COUNT = 60
_ALLOCATION_NOTE_PREFIX = "The group sizes"
"""The note of a passed sample ratio test comes from one comparison, but applies to all."""


class Experiment(Result):
    """The result of `analyze_experiment`. `experiment[name]` is the `Comparison` of one metric.

    Attributes
    ----------
    comparisons : dict
        The `Comparison` of each metric, by its title. Where a metric has several statistics, the
        keys are such as "revenue (median)".
    names : list
        The names of the groups, the control first.
    sample_ratio_pvalue : float or None
        The p-value of the group sizes under `allocation`.
    level : float
        As passed to `analyze_experiment`.

    Examples
    --------
    >>> import urnest as ur
    >>> table = {"arm": ["a", "b"] * 20, "x": [1, 5, 2, 6] * 10, "y": [1, 2, 2, 1] * 10}
    >>> experiment = ur.analyze_experiment(table, ["x", "y"], by="arm", rng=0)
    >>> experiment["x"].prob_better, experiment.difference_keys
    (1.0, [('x', 'mean', 'b'), ('y', 'mean', 'b')])
    """

    def __init__(
        self,
        metrics: Sequence[ResolvedMetric],
        comparisons: Sequence[Comparison],
        copula: DifferenceCopula,
        *,
        description: str,
        is_sequential: bool,
        additional_size: int | None,
        notes: list[str],
    ) -> None:
        self._metrics = metrics
        self._copula = copula
        self._description = description
        self._is_sequential = is_sequential
        self._additional_size = additional_size
        self._design_notes = notes
        self._interval_name = format_percent(comparisons[0].level) + " sequential" * is_sequential
        self.comparisons = dict(zip((x.name for x in metrics), comparisons, strict=True))
        self.names = comparisons[0].names
        self.level = comparisons[0].level
        pvalues = (comparison.sample_ratio_pvalue for comparison in comparisons)
        self.sample_ratio_pvalue = next((x for x in pvalues if x is not None), None)

    def __getitem__(self, name: str) -> Comparison:
        if name not in self.comparisons:
            raise InputError(f"there is no metric {name!r}; the metrics are {list(self)}")
        return self.comparisons[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.comparisons)

    @cached_property
    def differences(self) -> Draws:
        """The joint draws of the differences from the control, a column for each key."""
        return self._copula.couple_draws()

    @property
    def difference_keys(self) -> list[tuple[str, str, Any]]:
        """The (metric, statistic, variant) of each column of `differences`."""
        return [(x.title, x.statistic.name, name) for x in self._metrics for name in self.names[1:]]

    @cached_property
    def _blocks(self) -> list[list[Contrast]]:
        if self._is_sequential:  # Bonferroni's, since the copula describes a single look
            marginal_level = 1 - (1 - self.level) / len(self.difference_keys)
        else:
            marginal_level = self._copula.compute_marginal_level(self.level)
        return [
            create_contrasts(
                metric,
                self.comparisons[metric.name],
                marginal_level=marginal_level,
                is_sequential=self._is_sequential,
                additional_size=self._additional_size,
            )
            for metric in self._metrics
        ]

    @property
    def headline(self) -> str:
        return describe_findings(self._blocks, self._interval_name)

    @property
    def warnings(self) -> list[str]:
        return [text for comparison in self.comparisons.values() for text in comparison.warnings]

    @property
    def notes(self) -> list[str]:
        names_by_note: dict[str, list[str]] = {}
        for name, comparison in self.comparisons.items():
            for note in comparison.notes:
                names_by_note.setdefault(note, []).append(name)
        notes = [self._describe_table(), *self._design_notes]
        notes_by_subject: dict[str, list[str]] = {}
        for note, names in names_by_note.items():
            if len(names) == len(self.comparisons) or note.startswith(_ALLOCATION_NOTE_PREFIX):
                notes.append(note)
            else:
                notes_by_subject.setdefault(join_words(names), []).append(note)
        return notes + [f"{key}: {' '.join(texts)}" for key, texts in notes_by_subject.items()]

    def _describe_table(self) -> str:
        sentences = [
            "The simultaneous intervals all hold together with probability "
            f"{format_percent(self.level)}; * marks those that exclude 0. P(better) compares a "
            "variant with the control, and P(best) with all groups."
        ]
        if self._is_sequential:
            sentences.append("Both kinds of interval are sequential.")
        if any(metric.is_lower_better for metric in self._metrics):
            sentences.append("↓ marks a metric for which lower is better.")
        if self._additional_size is not None:
            sentences.append(
                f"P(decide) is the probability that the {self._interval_name} interval excludes "
                f"0 after {self._additional_size:,} more units."
            )
        return " ".join(sentences)

    def get_records(self) -> list[dict[str, Any]]:
        return [contrast.to_record() for block in self._blocks for contrast in block]

    def get_json_fields(self) -> dict[str, Any]:
        return {
            "warnings": self.warnings,
            "headline": self.headline,
            "rule": self._description,
            "level": self.level,
            "sequential": self._is_sequential,
            "additional_size": self._additional_size,
            "sample_ratio_pvalue": self.sample_ratio_pvalue,
            "control": self.names[0],
            "results": self.get_records(),
            "notes": self.notes,
        }

    def get_tables(self) -> list[Section]:
        sizes = []
        for contrasts in zip(*self._blocks, strict=True):
            counts = [contrast.size for contrast in contrasts]
            bounds = dict.fromkeys(f"{count:,}" for count in (min(counts), max(counts)))
            sizes.append(f"{contrasts[0].group_title}: {' to '.join(bounds)}")
        draw_count = len(self._copula.differences[0])
        rows = format_rows(self._blocks, format_percent(self.level), draw_count)
        return [Section(f"Observations in {'; '.join(sizes)}", self._description, rows)]

    def draw_figure(self) -> Figure:
        if len(self._blocks) > _MAX_PANEL_COUNT:
            raise InputError(
                f"a plot has at most {_MAX_PANEL_COUNT} metrics and statistics, and there are "
                f"{len(self._blocks)}; plot the comparisons separately"
            )
        panels = [
            ForestPanel(
                control.metric.label + ", lower is better" * control.metric.is_lower_better,
                f"difference from {control.group_title}",
                list(map(_create_forest_line, variants)),
            )
            for control, *variants in self._blocks
        ]
        return draw_forest(panels, f"{self._interval_name} interval")

    def __repr__(self) -> str:
        warnings = [f"WARNING: {warning}" for warning in self.warnings]
        table = self.get_tables()[0].to_text()
        notes = map(_wrap_paragraph, self._collect_notes())
        return "\n\n".join([*map(_wrap_paragraph, [*warnings, self.headline]), table, *notes])


def _wrap_paragraph(text: str) -> str:
    return textwrap.fill(escape_unprintable(text), _TEXT_WIDTH, break_on_hyphens=False)


def _create_forest_line(contrast: Contrast) -> ForestLine:
    marginal = contrast.difference
    simultaneous = contrast.simultaneous
    return ForestLine(
        contrast.group_title,
        marginal.estimate,
        (marginal.low, marginal.high),
        (simultaneous.low, simultaneous.high),
        contrast.gain_sign,
    )
