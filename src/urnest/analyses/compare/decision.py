"""The decision summary: differences, probabilities and expected losses, from the groups' draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws, estimate_probability
from urnest.reporting.intervals import Interval
from urnest.reporting.text import format_probability

_TIE_TOLERANCE = 1e-14
"""Statistics whose relative difference is smaller differ by rounding error alone."""
GENERIC_NAMES = ("value", "success")
"""The names of a metric whose column has none: of numbers, and of successes out of trials."""
_RATIO_LEVEL = 0.999
"""Ratios are reported if the control's interval at this level excludes 0."""


class SummaryRow(NamedTuple):
    interval: Interval
    monte_carlo_error: float
    is_probability: bool = False


def subtract_draws(left: Draws, right: Draws) -> Draws:
    """Return `left - right`, with exactly 0 where they differ by rounding error alone."""
    difference = left - right
    magnitude = np.maximum(np.abs(left.centered), np.abs(right.centered))
    is_distinct = np.abs(difference.values) > _TIE_TOLERANCE * magnitude
    return Draws(np.where(is_distinct, difference.values, 0.0), difference.sources)


def format_event_percent(events: Array) -> str:
    """Format the probability of an event from its indicator in each draw."""
    probability = estimate_probability(events.sum(), len(events))[0]
    return format_probability(probability, len(events), as_percent=True)


@dataclass(frozen=True, eq=False)
class DecisionSummary:
    """Each list has an entry for each group, the control first."""

    statistic_name: str
    metric: str
    titles: list[str]
    draws: list[Draws]
    estimates: list[Draws]
    """The statistic of the data, as one draw, which keeps its precision under an offset."""
    threshold: float
    is_lower_better: bool
    level: float

    @property
    def sign(self) -> int:
        """The factor that turns a difference into a gain."""
        return -1 if self.is_lower_better else 1

    @cached_property
    def losses(self) -> Array:
        """The distance from the best group, of shape (draws, groups)."""
        return self._compute_losses(self.draws)

    @cached_property
    def wins(self) -> Array:
        """Whether each group is the only best one, of shape (draws, groups)."""
        is_best = self.losses == 0
        return is_best & (is_best.sum(axis=1, keepdims=True) == 1)

    @cached_property
    def tied_indices(self) -> list[int]:
        """The groups that share the best estimate; empty if only one group has it."""
        indices: list[int] = np.flatnonzero(self._compute_losses(self.estimates)[0] == 0).tolist()
        return indices if len(indices) > 1 else []

    def get_difference(self, index: int) -> tuple[Draws, Interval]:
        """Return the draws and the reported interval of a group's difference from the control."""
        return self._differences[index - 1]

    @cached_property
    def _differences(self) -> list[tuple[Draws, Interval]]:
        return list(map(self._subtract_control, range(1, len(self.titles))))

    def _subtract_control(self, index: int) -> tuple[Draws, Interval]:
        draws = subtract_draws(self.draws[index], self.draws[0])
        estimate = float(subtract_draws(self.estimates[index], self.estimates[0])[0])
        name = f"difference, {self.titles[index]} − {self.titles[0]}"
        return draws, Interval.enclose(name, estimate, *draws.interval(self.level))

    @cached_property
    def rows(self) -> list[SummaryRow]:
        """The groups' statistics, their contrasts with the control, and their expected losses."""
        rows = [
            self._create_interval_row(f"{self.statistic_name} of {title}", estimate[0], draws)
            for title, estimate, draws in zip(self.titles, self.estimates, self.draws, strict=True)
        ]
        for index in range(1, len(self.titles)):
            rows += self._create_contrast_rows(index)
        for title, losses in zip(self.titles, map(Draws, self.losses.T), strict=True):
            expected_loss = Interval(f"expected loss of choosing {title}", losses.mean())
            rows.append(SummaryRow(expected_loss, losses.monte_carlo_error))
        return rows + self._create_joint_rows() if len(self.titles) > 2 else rows

    def _create_joint_rows(self) -> list[SummaryRow]:
        """Return the simultaneous intervals of the differences, and each group's P(best)."""
        differences = [self.get_difference(index) for index in range(1, len(self.titles))]
        columns = Draws.stack_columns([draws for draws, _ in differences])
        rows = [
            SummaryRow(
                Interval.enclose(
                    f"simultaneous {interval.statistic}", interval.estimate, low, high
                ),
                draws.monte_carlo_error,
            )
            for (draws, interval), low, high in zip(
                differences, *columns.interval(self.level, simultaneous=True), strict=True
            )
        ]
        for title, wins in zip(self.titles, self.wins.T, strict=True):
            rows.append(create_probability_row(f"P({title} is best)", wins.sum(), len(wins)))
        return rows

    def describe_tie(self) -> str:
        *others, last = (self.titles[index] for index in self.tied_indices)
        return f"In the data, {', '.join(others)} and {last} are tied for {self._objective}."

    def describe_decision(self) -> str:
        """State which group is best, with what probability, and its difference from the control."""
        is_best = self.losses == 0
        if self.tied_indices:
            best_index = self.tied_indices[1]
            sentences = [self.describe_tie()]
            if (is_tie := is_best[:, self.tied_indices].all(axis=1)).any():
                percent = format_event_percent(is_tie)
                sentences.append(f"The probability of an exact tie is {percent}.")
        else:
            best_index = int(self.losses.mean(axis=0).argmin())
            is_win = self.wins[:, best_index]
            percent = format_event_percent(is_win)
            title = self.titles[best_index]
            sentences = [f"With probability {percent}, {title} has {self._objective}."]
            if (is_tie := is_best[:, best_index] & ~is_win).any():
                percent = format_event_percent(is_tie)
                sentences.append(f"With probability {percent}, it is tied for it.")
        difference = self.get_difference(max(best_index, 1))[1]
        return " ".join([*sentences, f"The {difference.statistic}, is {difference}."])

    @property
    def _objective(self) -> str:
        extreme = "lowest" if self.is_lower_better else "highest"
        suffix = "" if self.metric in GENERIC_NAMES else f" of {self.metric}"
        return f"the {extreme} {self.statistic_name}{suffix}"

    @cached_property
    def _is_ratio_defined(self) -> bool:
        control = self.draws[0]
        low, high = control.interval(_RATIO_LEVEL)
        return bool(self.estimates[0][0] and (low > 0 or high < 0) and control.values.all())

    def _compute_losses(self, statistics: list[Draws]) -> Array:
        """Return each group's distance from the best, exactly 0 for those that tie with it."""
        utilities = self.sign * np.array([draws.centered for draws in statistics]).T
        best = utilities.max(axis=1, keepdims=True)
        losses: Array = best - utilities
        return losses * (losses > _TIE_TOLERANCE * np.maximum(np.abs(best), np.abs(utilities)))

    def _create_interval_row(self, name: str, estimate: float, draws: Draws) -> SummaryRow:
        interval = Interval.enclose(name, float(estimate), *draws.interval(self.level))
        return SummaryRow(interval, draws.monte_carlo_error)

    def _create_contrast_rows(self, index: int) -> list[SummaryRow]:
        title = self.titles[index]
        control_title = self.titles[0]
        difference, interval = self.get_difference(index)
        rows = [SummaryRow(interval, difference.monte_carlo_error)]
        if self._is_ratio_defined:
            ratio = float(self.estimates[index][0]) / float(self.estimates[0][0])
            draws = self.draws[index] / self.draws[0]
            name = f"ratio, {title} / {control_title}"
            rows.append(self._create_interval_row(name, ratio, draws))
        gain = self.sign * difference.values
        relation = "<" if self.is_lower_better else ">"
        rows.append(_create_event_row(f"P({title} {relation} {control_title})", gain > 0))
        if (gain == 0).any():
            rows.append(_create_event_row(f"P({title} = {control_title})", gain == 0))
        if self.threshold:
            name = f"P({title} gains over {self.threshold:g})"
            rows.append(_create_event_row(name, gain > self.threshold))
        return rows


def _create_event_row(name: str, events: Array) -> SummaryRow:
    return create_probability_row(name, events.sum(), len(events))


def create_probability_row(name: str, event_count: float, draw_count: int) -> SummaryRow:
    probability, error = estimate_probability(event_count, draw_count)
    return SummaryRow(Interval(name, probability), error, is_probability=True)
