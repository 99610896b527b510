"""The selection and weighting of mixtures by cross-validation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from urnest.core.registry import register
from urnest.numerics.jit import Array
from urnest.rules.multivariate.mixture import StudentMixture
from urnest.rules.multivariate.transform import ArcsinhTransform

# The search constants below trade time against the held-out scores of bench/tables.py.
_MAX_TUNING_ROW_COUNT = 12_000
_MAX_TIE_ROW_COUNT = 5000
"""Ties are counted in a subsample of this size."""
_LARGE_ROW_COUNT = 1500
"""From this size, one fold and one random start suffice."""
_FOLD_COUNT = 4
_RESTART_COUNT = 3
"""Fits from several starts differ, and their average predicts better than any one."""
_COMPONENT_COUNTS = (2, 3, 4, 6, 9, 14, 22, 32)
_RETUNED_COMPONENT_COUNTS = (2, 6)
"""At these sizes, the degrees of freedom and the shrinkage are tuned again."""
_MIN_ROWS_PER_COMPONENT = 8
_MAX_STALLED_STEP_COUNT = 2
"""The search ends after this many sizes in a row without a better score."""
_DOFS = (3, 6, 15, 80)
_SHRINKAGES_PER_COLUMN = (0.05, 0.25, 1, 4)
_EM_ITERATION_COUNT = 12
_FULL_DATA_ITERATION_COUNT = 4
_STACKING_ITERATION_COUNT = 60
_MAX_SETTING_COUNT = 8
_MAX_SUBSAMPLED_SETTING_COUNT = 3
_MIN_WEIGHT = 0.01


@register("EnsembleMember")
@dataclass(frozen=True, eq=False)
class EnsembleMember:
    """A mixture on transformed margins, and its weight in the ensemble."""

    weight: float
    margins: ArcsinhTransform
    mixture: StudentMixture


@dataclass(frozen=True)
class _Setting:
    transform_index: int
    component_count: int
    dof: float
    shrinkage: float


def _measure_ties(column: Array) -> tuple[float, bool]:
    """Return a standardised column's minimum variance, and whether it may be transformed."""
    values, counts = np.unique(column, return_counts=True)
    tied_proportion = (int(counts.max()) - 1) / len(column)
    min_variance = 1e-10
    if len(values) < 0.7 * len(column):  # rounded: the variance of a uniform rounding error
        step = np.median(np.diff(values)) if len(values) > 1 else 1.0
        min_variance = max(min_variance, step**2 / 12)
    if tied_proportion > 0.03:  # an atom: as wide as the same proportion of the range
        min_variance = max(min_variance, min(tied_proportion, 0.3) ** 2 / 3)
    return min_variance, tied_proportion < 0.1 and len(values) > 10


def _compute_stacking_weights(log_densities: Array) -> Array:
    """Return, by EM, the weights of the rows whose mixture has the highest total log density."""
    densities = np.exp(log_densities - log_densities.max(axis=0))
    weights = np.full(len(densities), 1 / len(densities))
    for _ in range(_STACKING_ITERATION_COUNT):
        weights = weights * (densities / (weights @ densities)).mean(axis=1)
    return weights


class _MixtureSearch:
    """A greedy search that records the held-out log densities of every setting that it tries."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        ties = [_measure_ties(column) for column in rows[:: len(rows) // _MAX_TIE_ROW_COUNT + 1].T]
        self._min_variances, is_transformable = map(np.array, zip(*ties, strict=True))
        self.transforms = [ArcsinhTransform.fit(rows, is_transformable)]
        if is_transformable.any():
            self.transforms.append(ArcsinhTransform.fit(rows, np.zeros_like(is_transformable)))
        self._row_count = min(len(rows), _MAX_TUNING_ROW_COUNT)
        self._transformed = [each.apply(rows[: self._row_count]) for each in self.transforms]
        self._generator = np.random.default_rng(0)
        self._is_large = self._row_count >= _LARGE_ROW_COUNT
        fold_count = 1 if self._is_large else min(self._row_count, _FOLD_COUNT)
        fold_indices = np.arange(self._row_count) % _FOLD_COUNT
        self._test_masks = [fold_indices == fold for fold in range(fold_count)]
        self._log_densities: dict[_Setting, Array] = {}

    def _fit_mixture(self, setting: _Setting, values: Array) -> StudentMixture:
        initial = StudentMixture.from_kmeans(
            values,
            setting.component_count,
            self._min_variances,
            setting.dof,
            setting.shrinkage,
            self._generator,
        )
        return initial.run_em(values, _EM_ITERATION_COUNT)

    def _score_setting(self, setting: _Setting) -> float:
        if setting not in self._log_densities:
            values, log_jacobians = self._transformed[setting.transform_index]
            folds = [
                self._fit_mixture(setting, values[~mask]).logpdf(values[mask]) + log_jacobians[mask]
                for mask in self._test_masks
            ]
            self._log_densities[setting] = np.concatenate(folds)
        return float(self._log_densities[setting].mean())

    def _select_best(self, settings: Iterable[_Setting]) -> _Setting:
        return max(settings, key=self._score_setting)

    def _retune_setting(self, setting: _Setting) -> _Setting:
        """Try lighter tails and less shrinkage, which suit a larger number of components."""
        larger_dof = min(2.5 * setting.dof, max(_DOFS))
        setting = self._select_best([setting, replace(setting, dof=larger_dof)])
        return self._select_best([replace(setting, shrinkage=setting.shrinkage / 4), setting])

    def search_settings(self, transform_index: int) -> None:
        """Tune one component, and then add components while the score improves."""
        dimension = self._rows.shape[1]
        best = self._select_best(_Setting(transform_index, 1, dof, dimension / 4) for dof in _DOFS)
        best = self._select_best(
            [replace(best, shrinkage=dimension * ratio) for ratio in _SHRINKAGES_PER_COLUMN]
        )
        current = replace(best, shrinkage=max(best.shrinkage, dimension))
        stalled_count = 0
        for component_count in _COMPONENT_COUNTS:
            if (
                component_count * _MIN_ROWS_PER_COMPONENT > self._row_count
                or stalled_count == _MAX_STALLED_STEP_COUNT
            ):
                break
            current = replace(current, component_count=component_count)
            if component_count in _RETUNED_COMPONENT_COUNTS:
                current = self._retune_setting(current)
            if self._score_setting(current) > self._score_setting(best):
                best = current
                stalled_count = 0
            else:
                stalled_count += 1

    def _fit_members(self, setting: _Setting, weight: float) -> list[EnsembleMember]:
        transform = self.transforms[setting.transform_index]
        start_count = 1 if setting.component_count == 1 or self._is_large else _RESTART_COUNT
        members = []
        for _ in range(start_count):
            mixture = self._fit_mixture(setting, self._transformed[setting.transform_index][0])
            if len(self._rows) > self._row_count:
                mixture = mixture.run_em(transform.apply(self._rows)[0], _FULL_DATA_ITERATION_COUNT)
            members.append(EnsembleMember(weight / start_count, transform, mixture))
        return members

    def fit_ensemble(self) -> list[EnsembleMember]:
        """Fit the settings with the largest stacking weights to all rows."""
        settings = list(self._log_densities)
        weights = _compute_stacking_weights(np.array(list(self._log_densities.values())))
        is_subsampled = self._row_count == _MAX_TUNING_ROW_COUNT
        setting_count = _MAX_SUBSAMPLED_SETTING_COUNT if is_subsampled else _MAX_SETTING_COUNT
        members: list[EnsembleMember] = []
        for index in np.argsort(-weights)[:setting_count]:
            if weights[index] > _MIN_WEIGHT or not members:
                members += self._fit_members(settings[index], weights[index])
        total_weight = sum(member.weight for member in members)
        return [replace(member, weight=member.weight / total_weight) for member in members]


def select_members(rows: Array) -> list[EnsembleMember]:
    """Return a weighted ensemble for standardised rows in random order."""
    search = _MixtureSearch(rows)
    for transform_index in range(len(search.transforms)):
        search.search_settings(transform_index)
    return search.fit_ensemble()
