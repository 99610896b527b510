"""The function `regress` and its result."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from urnest.analyses.regress.calibration import (
    Frequency,
    calibrate_classification,
    calibrate_regression,
)
from urnest.analyses.regress.encoding import (
    LabelEncoder,
    PredictorEncoder,
    encode_target,
    factorize_with_missing,
    get_categorical_names,
    validate_weights,
)
from urnest.analyses.regress.evaluation import Fold, fit_folds, get_training_row_count, score_folds
from urnest.analyses.regress.importance import Importance, compute_importance
from urnest.analyses.regress.predictor import RegressionPredictor
from urnest.analyses.regress.report import (
    MAX_LISTED_COLUMN_COUNT,
    convert_diagnostics_to_json,
    describe_event,
    format_calibration,
    format_importance,
    format_median_ranges,
    format_predictions,
)
from urnest.data.conversion import (
    find_missing_rows,
    get_column_names,
    get_named_columns,
    is_numeric,
)
from urnest.data.support import Support
from urnest.data.validation import validate_real
from urnest.errors import InputError
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array
from urnest.numerics.random import RandomKey, Seed
from urnest.reporting.intervals import Interval, format_interval_rows
from urnest.reporting.records import Record
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import describe_omitted_rows, format_count
from urnest.rules.conditional.rules import select_conditional_rule
lazy import urnest.reporting.plots.regress as plots
lazy import urnest.reporting.plots.regress_diagnostics as diagnostic_plots
lazy from urnest.reporting.figures import create_figure

_MIN_ROW_COUNT = 10
"""Leaves two rows in each fold of the cross-validation."""
_MAX_PLOTTED_ROW_COUNT = 3000
_GRID_SIZE = 150
_MAX_LISTED_NAME_COUNT = 8
_MAX_PLOTTED_LABEL_COUNT = 100


def _format_names(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MAX_LISTED_NAME_COUNT])
    omitted_count = len(names) - _MAX_LISTED_NAME_COUNT
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


class Regress(RegressionPredictor, Result):
    """The result of `regress`.

    Attributes
    ----------
    target : str
        The name of the predicted column.
    columns : dict of str to numpy.ndarray
        The predictors of the rows that have a target.
    targets : numpy.ndarray
        The target's values, or their indices in `classes`.
    classes : list or None
        The sorted labels, or None for a numeric target.
    weights : numpy.ndarray or None
        The weight of each row relative to the largest, if the fit has weights.
    encoder : PredictorEncoder
        Converts columns to the covariates of `predictive`.
    predictive : Predictive
        The fitted rule, whose covariates are the encoded predictors.
    predictions : list of dict
        Rows from `predict` to print with the result. It is empty at first.
    prediction_notes : list of str
        Notes on those rows.

    Examples
    --------
    >>> result = regress({"x": range(20), "y": ["low"] * 10 + ["high"] * 10}, "y")
    >>> result.classes
    ['high', 'low']
    """

    def __init__(
        self,
        columns: dict[str, Array],
        target: str,
        has_labels: bool,
        rule_name: str,
        level: float,
        random_key: RandomKey,
        *,
        categorical_names: Collection[str] = (),
        support: Support = None,
        weights: Array | None = None,
    ) -> None:
        self.target = target
        self.level = level
        self._random_key = random_key
        has_target = ~find_missing_rows(columns[target])
        self._omitted_count = int((~has_target).sum())
        is_used = has_target if weights is None else has_target & (weights > 0)
        self.weights = None if weights is None else weights[is_used]
        self.columns = {name: column[is_used] for name, column in columns.items()}
        target_column = self.columns.pop(target)
        if len(target_column) < _MIN_ROW_COUNT or not self.columns:
            raise InputError(
                f"a regression needs at least {_MIN_ROW_COUNT} rows with a target, and one other "
                "column"
            )
        self.targets, self.classes = encode_target(target, target_column, has_labels)
        self.encoder = PredictorEncoder.fit(self.columns, rule_name, categorical_names)
        self.columns = {name: self.columns[name] for name in self.encoder.column_slices}
        self._covariates = self.encoder.encode(self.columns)
        self._rule = select_conditional_rule(
            rule_name,
            len(self.classes) if self.classes else None,
            categorical=self.encoder.categorical_indices,
            support=support,
            has_weights=weights is not None,
        )
        self.predictive = self._rule.fit(
            self.targets, covariates=self._covariates, weights=self.weights
        )
        self.predictions: list[dict[str, Any]] = []
        self.prediction_notes: list[str] = []
        self.parser_states = {}

    @cached_property
    def _folds(self) -> list[Fold]:
        return fit_folds(self._rule, self._covariates, self.targets, self.weights, self._random_key)

    @cached_property
    def held_out(self) -> list[Interval]:
        """Scores on held-out rows: five folds, or one fifth of a table of over 1,000 rows."""
        return score_folds(self._folds, self.level, self._random_key)

    @cached_property
    def calibration(self) -> dict[str, list[Frequency]]:
        """Held-out coverage "by_level" and "by_median", or for classes "reliability"."""
        calibrate = calibrate_classification if self.classes else calibrate_regression
        return calibrate(self._folds, self.level)

    @cached_property
    def importance(self) -> Importance:
        """The permutation importance of at most 30 columns, on at most 1,000 held-out rows."""
        return compute_importance(
            self._folds,
            self.encoder.column_slices,
            is_classification=bool(self.classes),
            level=self.level,
            random_key=self._random_key,
        )

    @property
    def headline(self) -> str:
        gain = self.held_out[-1]
        return f"The other columns improve the held-out log score of {self.target} by {gain} a row."

    @property
    def notes(self) -> list[str]:
        notes = describe_omitted_rows(self._omitted_count, f"no {self.target}")
        if names := self.encoder.imputed_names:
            notes.append(f"Missing values of {_format_names(names)} count as a case of their own.")
        if names := self.encoder.ignored_names:
            notes.append(
                "Not used, being empty or having a different label in almost every row: "
                f"{_format_names(names)}."
            )
        if (row_count := get_training_row_count(len(self.targets))) < 0.8 * len(self.targets):
            notes.append(
                f"The held-out scores are those of a fit to {row_count:,} of the rows, so they "
                "understate the fit to all rows."
            )
        return notes + self.prediction_notes

    def get_records(self) -> list[Record]:
        return [interval.to_record() for interval in self.held_out]

    def get_tables(self) -> list[Section]:
        description = self.predictive.description
        title = (
            f"{self.target} from {format_count(len(self.columns), 'column')}: "
            f"{format_count(len(self.targets), 'row')}, held out"
        )
        sections = [Section(title, description, format_interval_rows(self.held_out, self.level))]
        sections += format_calibration(self.calibration, self.target, self.classes, self.level)
        sections.append(format_importance(self.importance, len(self.columns), self.level))
        if self.predictions:
            sections.append(
                format_predictions(self.predictions, description, bool(self.classes), self.level)
            )
        return sections

    def get_json_fields(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "columns": list(self.columns),
            "n": len(self.targets),
            "rule": self.predictive.description,
            "level": self.level,
            "held_out": [interval.to_dict() for interval in self.held_out],
            **convert_diagnostics_to_json(self.calibration, self.importance),
            "predictions": self.predictions,
            "notes": self.notes,
        }

    def draw_figure(self) -> Figure:
        """Draw the fit, the permutation importance and the held-out calibration."""
        with create_figure(3 if self.classes else 4) as (figure, panels):
            self._draw_fit(panels[0])
            columns = self.importance.columns[:MAX_LISTED_COLUMN_COUNT]
            diagnostic_plots.draw_importance(panels[1], columns, self.importance.loss_name)
            if self.classes:
                panels[1].set_subplotspec(panels[1].get_gridspec()[:, 1])  # type: ignore[index]
                event = describe_event(self.target, self.classes)
                diagnostic_plots.draw_reliability(panels[2], self.calibration["reliability"], event)
            else:
                by_level = self.calibration["by_level"]
                diagnostic_plots.draw_reliability(panels[2], by_level, "values inside their range")
                bins = self.calibration["by_median"]
                bin_names = format_median_ranges(bins)
                diagnostic_plots.draw_coverage_by_median(panels[3], bins, bin_names, self.level)
        return figure

    def _draw_fit(self, axes: Axes) -> None:
        """Draw the fit against a single predictor, or else the data against the fit."""
        axes.set_title("Fit to all rows")
        rows = slice(None, None, len(self.targets) // _MAX_PLOTTED_ROW_COUNT + 1)
        target = plots.TargetColumn(self.target, self.targets[rows], self.classes, self.level)
        name, column = next(iter(self.columns.items()))
        encoder = self.encoder.encoders[0]
        if isinstance(encoder, LabelEncoder):
            has_axis = len(encoder.labels) <= _MAX_PLOTTED_LABEL_COUNT
        else:
            has_axis = is_numeric(column)
        if len(self.columns) > 1 or not has_axis:
            table = {name: column[rows] for name, column in self.columns.items()}
            plots.draw_agreement(axes, target, self._predict_array(table))
            return
        if column.dtype == bool or isinstance(encoder, LabelEncoder):
            labels, codes = factorize_with_missing(column)
            draws = self.posterior({name: as_object_array(labels)})
            plots.draw_group_means(axes, target, name, labels, codes[rows], draws)
            return
        column = column.astype(np.float64)
        grid = np.linspace(np.nanmin(column), np.nanmax(column), _GRID_SIZE)
        draws = self.posterior({name: grid})
        if self.classes:
            plots.draw_class_curves(axes, target, name, column[rows], grid, draws)
            return
        predictions = self._predict_array({name: grid})
        plots.draw_curve(axes, target, name, column[rows], grid, draws, predictions)


def regress(
    table: Any,
    target: str,
    *,
    labels: bool = False,
    rule: str = "trees",
    exclude: str | Sequence[str] = (),
    support: Support = None,
    weights: Any = None,
    level: float = 0.95,
    rng: Seed = None,
) -> Regress:
    """Predict one column of a table from the others.

    Parameters
    ----------
    table : dataframe or dict of array_like
        Columns of numbers, labels, dates, timestamps or durations, which may have missing values.
        Rows without a target are omitted.
    target : str
        The column to predict. Text, or only 0 and 1, is classified.
    labels : bool, default False
        Whether to classify a numeric target too.
    rule : {"trees", "smooth", "copula"}, default "trees"
        `TreeRegression`, `SmoothRegression` or `CopulaRegression`, or the corresponding
        classification.
    exclude : str or sequence of str, optional
        Columns that are not predictors.
    support : tuple, optional
        For "trees", the bounds `(low, high)` of a numeric target, with None for no bound.
    weights : str or array_like, optional
        For "trees", a non-negative weight for each row, or the column that holds them. Only their
        ratios matter.
    level : float, default 0.95
        The probability of each interval.
    rng : int or numpy.random.Generator, optional
        The source of randomness for the folds and the posterior draws.

    Returns
    -------
    Regress
        The fit, and its scores on held-out rows.

    Examples
    --------
    >>> result = regress({"x": range(40), "y": [2 * k + k % 3 for k in range(40)]}, "y")
    >>> round(result.predict({"x": [20]})[0]["median"], -1)
    40.0
    """
    excluded_names = [exclude] if isinstance(exclude, str) else list(map(str, exclude))
    weight_name = weights if isinstance(weights, str) else None
    columns = get_named_columns(
        table, lambda name: name not in excluded_names or name == weight_name
    )
    names = get_column_names(table) or list(map(str, table))
    if isinstance(weights, str):
        excluded_names.append(weights)
    for name in [target, *excluded_names]:
        if name not in names:
            raise InputError(f"there is no column {name!r}; the columns are {names}")
    if target in excluded_names:
        raise InputError(f"the target {target!r} cannot be excluded or hold the weights")
    if weights is not None:
        weights = columns[weights] if isinstance(weights, str) else weights
        weights = validate_weights(weights, "weights", len(columns[target]))
        weights = weights / weights.max()  # so that their sum cannot overflow
    level = validate_real(level, "level", 0, 1)
    return Regress(
        {name: column for name, column in columns.items() if name not in excluded_names},
        target,
        labels,
        rule,
        level,
        RandomKey.from_seed(rng),
        categorical_names=get_categorical_names(table),
        support=support,
        weights=weights,
    )
