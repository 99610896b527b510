"""`backtest`: the scores of rules that predict a sequence one step at a time."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from urnest.analyses.fit import denoise_values, infer_kind
from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.data.labels import factorize
from urnest.data.observations import NanPolicy, Observations
from urnest.data.space import LABELS, NUMBERS
from urnest.data.validation import validate_integer, validate_real
from urnest.distributions.base import Distribution
from urnest.distributions.unseen import NewLabel
from urnest.errors import InputError
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array
from urnest.numerics.progress import track_progress
from urnest.numerics.random import Seed
from urnest.numerics.special import compute_normal_masses, normal_cdf
from urnest.reporting.records import Record
from urnest.reporting.result import Result
from urnest.reporting.tables import Section
from urnest.reporting.text import format_percent
lazy from urnest.reporting.plots.backtest import draw_calibration

type Candidate = Rule | Callable[..., Predictive]
type StepScorer = Callable[[Distribution, Array, float], tuple[float, float]]

# The midpoint rule, on normal scores, for the integral of the pinball loss over the levels.
_CRPS_EDGES = np.linspace(-4.5, 4.5, 401)
_CRPS_Z_SCORES = (_CRPS_EDGES[1:] + _CRPS_EDGES[:-1]) / 2


def compute_mean_and_error(values: Array) -> tuple[float, float]:
    """Return the mean and its standard error."""
    if not np.isfinite(values).all():
        return float(values.min()), np.inf
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


@dataclass(frozen=True, eq=False)
class StepScores:
    """One rule's results, with an entry for each observation that it predicted."""

    log_scores: Array
    losses: Array
    """The CRPS for numbers, and the Brier score for labels."""
    transforms: Array
    """P(X < x) + U · P(X = x), which is uniform for a calibrated rule."""
    is_atom: Array
    """Whether the log score is of a mass, and not of a density."""


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Result):
    """The result of `backtest`.

    Attributes
    ----------
    records : dict
        For each rule, the arrays `log_scores`, `losses` and `transforms`, with an entry a step.
    level : float
        The probability of the intervals whose coverage is reported.
    loss : {"crps", "brier"}
        The loss: the continuous ranked probability score for numbers, or the Brier score.

    Examples
    --------
    >>> import urnest as ur
    >>> backtest(ur.Dirichlet({0: 0.5, 1: 0.5}), [0, 1] * 10).to_dataframe()["rule"].to_list()
    ['1: Dirichlet']
    """

    records: dict[str, StepScores]
    level: float
    loss: str

    @property
    def comparable(self) -> bool:
        """Whether the log scores can be ranked: at each step, all are masses or all densities."""
        first, *others = (scores.is_atom for scores in self.records.values())
        return all((other == first).all() for other in others)

    @property
    def _best_name(self) -> str:
        return min(self.records, key=lambda name: self.records[name].losses.mean())

    @property
    def _step_count(self) -> int:
        return len(self.records[self._best_name].losses)

    @property
    def _loss_title(self) -> str:
        return "CRPS" if self.loss == "crps" else "Brier"

    def _summarize_rule(self, name: str) -> dict[str, tuple[float, float]]:
        """Return the mean and the standard error of each metric."""
        scores = self.records[name]
        is_covered = np.abs(scores.transforms - 0.5) <= self.level / 2
        metrics = {
            "log_score": scores.log_scores,
            self.loss: scores.losses,
            "excess_loss": scores.losses - self.records[self._best_name].losses,
            "coverage": is_covered.astype(np.float64),
        }
        return {metric: compute_mean_and_error(values) for metric, values in metrics.items()}

    @property
    def headline(self) -> str:
        loss = self.records[self._best_name].losses.mean()
        return f"The lowest mean {self._loss_title} loss is {loss:.4g}, for {self._best_name}."

    @property
    def notes(self) -> list[str]:
        if self.comparable:
            return []
        loss = self._loss_title
        return [f"Some log scores are of masses and others of densities: compare the {loss}."]

    def get_records(self) -> list[Record]:
        records: list[Record] = []
        for name in self.records:
            record: dict[str, Any] = {"rule": name}
            for metric, (mean, error) in self._summarize_rule(name).items():
                record |= {metric: mean, f"{metric}_error": error}
            records.append(record)
        return records

    def get_tables(self) -> list[Section]:
        loss = self._loss_title
        coverage = f"{format_percent(self.level)} coverage"
        rows = [["", "log score", loss, f"{loss} above best", coverage]]
        for name in self.records:
            cells = [
                f"{mean:.4g} ± {error:.2g}" if np.isfinite(mean) else str(mean)
                for mean, error in self._summarize_rule(name).values()
            ]
            rows.append([name, *cells])
        return [
            Section(f"{self._step_count:,} one-step predictions (± standard error)", None, rows)
        ]

    def get_json_fields(self) -> dict[str, Any]:
        rules = {
            name: {
                metric: {"mean": mean, "error": error}
                for metric, (mean, error) in self._summarize_rule(name).items()
            }
            for name in self.records
        }
        return {
            "n": self._step_count,
            "level": self.level,
            "comparable": self.comparable,
            "rules": rules,
        }

    def draw_figure(self) -> Figure:
        return draw_calibration({name: scores.transforms for name, scores in self.records.items()})


def _score_number(distribution: Distribution, row: Array, uniform: float) -> tuple[float, float]:
    """Return the CRPS, as twice the quantiles' mean pinball loss, and the randomised transform."""
    errors = distribution.from_z_scores(_CRPS_Z_SCORES) - row[0]
    if (period := distribution.period) is not None:
        errors = (errors + period / 2) % period - period / 2
    pinball_losses = ((errors > 0) - normal_cdf(_CRPS_Z_SCORES)) * errors
    crps = float(2 * compute_normal_masses(_CRPS_EDGES) @ pinball_losses)
    return crps, distribution.cdf_sf(row)[0][0] - uniform * distribution.pmf(row)[0]


def _score_label(distribution: Distribution, row: Array, uniform: float) -> tuple[float, float]:
    """Return the Brier score, and the transform with labels ranked by mass. New ones are pooled."""
    support = factorize(distribution.get_support_points()[0])[0]
    labels = as_object_array(label for label in support if not isinstance(label, NewLabel))
    masses = distribution.pmf(labels) if len(labels) else np.empty(0)
    new_label_mass = max(1 - masses.sum(), 0)
    masses = np.append(masses, new_label_mass)
    observed_mass = distribution.pmf(row)[0] or new_label_mass
    is_tied = np.isclose(masses, observed_mass, rtol=1e-12, atol=0)
    rarer_mass = masses[(masses < observed_mass) & ~is_tied].sum()
    brier_score = float(masses @ masses - 2 * observed_mass + 1)
    return brier_score, rarer_mass + uniform * masses[is_tied].sum()


def _name_candidates(rules: Any) -> Mapping[str, Candidate]:
    if isinstance(rules, Mapping):
        return rules
    return {
        f"{number}: {getattr(rule, '__name__', type(rule).__name__)}": rule
        for number, rule in enumerate(rules if isinstance(rules, Sequence) else [rules], start=1)
    }


def _is_conditional(candidate: Candidate) -> bool:
    return "covariates" in getattr(candidate, "supported_fields", ())


def _fit_warm_up(candidate: Candidate, observations: Observations, warm_up: int) -> Predictive:
    values = observations.values[:warm_up] if warm_up else None
    if isinstance(candidate, Rule):
        if _is_conditional(candidate) and warm_up:
            return candidate.fit(values, covariates=observations[:warm_up].covariates)
        return candidate.fit(values)
    defaults = {name: p.default for name, p in inspect.signature(candidate).parameters.items()}
    if "kind" in defaults and defaults["kind"] is None and observations.values.ndim == 1:
        # The warm-up alone may suggest another kind than all the data do.
        denoised = Observations(denoise_values(observations.values, None))
        return candidate(values, kind=infer_kind(denoised, defaults.get("support")))
    return candidate(values)


def _score_steps(
    predictive: Predictive,
    values: Array,
    covariates: Array | None,
    uniforms: Array,
    score_step: StepScorer,
) -> StepScores:
    """Predict, score and learn each value in turn."""
    values = predictive.space.parse_rows(values)[0]
    steps = []
    for index, uniform in enumerate(track_progress(uniforms, "predicting")):
        row = values[index : index + 1]
        columns = {} if covariates is None else {"covariates": covariates[index]}
        distribution = (predictive.given(**columns) if columns else predictive).get_distribution()
        is_atom = not distribution.has_density or distribution.pmf(row)[0] > 0
        log_score = predictive.observe(row, **columns)[0]
        steps.append((log_score, *score_step(distribution, row, uniform), is_atom))
    return StepScores(*np.array(steps).T)


def backtest(
    rules: Candidate | Sequence[Candidate] | Mapping[str, Candidate],
    data: Any,
    *,
    covariates: Any = None,
    warm_up: int = 10,
    level: float = 0.95,
    nan_policy: NanPolicy = "raise",
    rng: Seed = 0,
) -> Backtest:
    """Fit each rule to the first observations, and then predict each later one in turn.

    Parameters
    ----------
    rules : Rule or callable, or a sequence or mapping of them
        A callable, such as `fit`, takes data and returns a predictive. If it has a parameter
        `kind=None`, it receives the kind of all the data.
    data : array_like
        The observations, in order.
    covariates : array_like, optional
        A row for each observation. Rules that use no covariates serve as baselines.
    warm_up : int, default 10
        The number of observations to fit before the first prediction.
    level : float, default 0.95
        The probability of the intervals whose coverage is reported.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a row that has a missing value.
    rng : int or numpy.random.Generator, default 0
        The source of randomness for the transforms of atoms.

    Returns
    -------
    Backtest
        Each rule's log score, loss and coverage.

    Examples
    --------
    >>> import urnest as ur
    >>> rules = {"steady": ur.Dirichlet({0: 0.5, 1: 0.5}), "quick": ur.Urn({0: 0.5, 1: 0.5}, 0.9)}
    >>> scores = backtest(rules, [0] * 30 + [1] * 30).to_dict()["rules"]
    >>> scores["quick"]["brier"]["mean"] < scores["steady"]["brier"]["mean"]
    True
    """
    level = validate_real(level, "level", 0, 1)
    warm_up = validate_integer(warm_up, "warm_up", 0)
    observations = Observations.parse(LABELS, data, nan_policy, covariates=covariates)
    if len(observations) < warm_up + 2:
        raise InputError(
            f"{len(observations)} observations leave too few after a warm-up of {warm_up}"
        )
    candidates = _name_candidates(rules)
    if not candidates:
        raise InputError("there are no rules to test")
    if covariates is not None and not any(map(_is_conditional, candidates.values())):
        raise InputError(
            "covariates= were given, but none of the rules uses them; add a conditional rule such "
            "as SmoothRegression"
        )
    predictives = {
        name: _fit_warm_up(candidate, observations, warm_up)
        for name, candidate in candidates.items()
    }
    is_numeric = all(predictive.space == NUMBERS for predictive in predictives.values())
    if not is_numeric and any(
        _is_conditional(candidates[name]) and predictive.space == NUMBERS
        for name, predictive in predictives.items()
    ):
        raise InputError("a regression cannot be compared with a rule for labels")
    score_step = _score_number if is_numeric else _score_label
    later = observations[warm_up:]
    uniforms = np.random.default_rng(rng).random(len(later))
    records = {}
    for name, predictive in predictives.items():
        rule_covariates = later.covariates if _is_conditional(candidates[name]) else None
        records[name] = _score_steps(
            predictive, later.values, rule_covariates, uniforms, score_step
        )
    return Backtest(records, level, "crps" if is_numeric else "brier")
