"""The properties that every rule must have to work with the rest of the library."""

import inspect
import pickle
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.data.labels import factorize
from urnest.data.observations import Observations
from urnest.data.sets import SETS
from urnest.data.space import NUMBERS
from urnest.distributions.unseen import NewLabel
from urnest.errors import NeedsHorizon
from urnest.numerics.jit import Array
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior

_SIMULATED_COUNT = 12
"""The number of observations that a rule simulates if it is given none."""
_MAX_STANDARD_ERRORS = 5
_PROBABILITY_TOLERANCE = 5e-3
"""Allows for quadrature error, beyond the Monte Carlo error of a probability."""
_MAX_MEAN_BIAS = 0.5
"""In posterior standard deviations, because conditional posteriors are approximate."""


def rule_classes(parent: type[Rule] = Rule) -> Iterator[type[Rule]]:
    """Iterate over the concrete rules that have been defined, including a user's.

    Parameters
    ----------
    parent : type, default Rule
        The class whose subclasses to list.

    Yields
    ------
    type
        Each subclass that is not abstract.

    Examples
    --------
    >>> import urnest as ur
    >>> ur.Dirichlet in rule_classes()
    True
    """
    for child in parent.__subclasses__():
        if not inspect.isabstract(child):
            yield child
        yield from rule_classes(child)


def _check_property(is_satisfied: Any, requirement: str) -> None:
    if not is_satisfied:
        raise AssertionError(f"the rule breaks the contract: {requirement}")


class _Events(NamedTuple):
    """A few events on which samples and draws are compared with a predictive."""

    indicate: Callable[[Array], Array]
    """Maps values to a boolean column for each event."""
    probabilities: Array
    compute_draws: Callable[[Posterior], Draws]

    def is_unbiased(self, estimates: Any) -> bool:
        """Whether the columns of `estimates` average to the probabilities."""
        estimates = np.asarray(estimates, float)
        min_deviation = np.sqrt(self.probabilities * (1 - self.probabilities)) / 30
        standard_error = np.maximum(estimates.std(axis=0), min_deviation) / np.sqrt(len(estimates))
        tolerance = _MAX_STANDARD_ERRORS * standard_error + _PROBABILITY_TOLERANCE
        return bool((np.abs(estimates.mean(axis=0) - self.probabilities) <= tolerance).all())

    def has_frequencies(self, values: Array) -> bool:
        """Whether the events occur in `values` with their probabilities."""
        return self.is_unbiased(self.indicate(values))


def _select_events(predictive: Predictive) -> _Events:
    if predictive.space == NUMBERS:
        quantiles = predictive.icdf([0.1, 0.35, 0.6, 0.9])
        return _Events(
            lambda values: values[:, None] <= quantiles,
            predictive.cdf(quantiles),
            lambda posterior: posterior.cdf(quantiles),
        )
    distribution = predictive.get_distribution()
    if predictive.space == SETS:
        members = set().union(*distribution.sample(20, np.random.default_rng(1)))
        labels = sorted((x for x in members if not isinstance(x, NewLabel)), key=repr)[:4]
        return _Events(
            lambda values: np.array([[x in value for x in labels] for value in values]),
            predictive.inclusion_probability(labels),
            methodcaller("inclusion_probability", labels),
        )
    support, weights = distribution.get_support_points()
    if predictive.space.shape:
        mean = weights @ support
        reference_sample = distribution.sample(50_000, np.random.default_rng(1))
        return _Events(
            lambda values: values <= mean,
            (reference_sample <= mean).mean(axis=0),
            lambda posterior: posterior.expect(lambda values: values <= mean, vectorized=True),
        )
    labels = [label for label in factorize(support)[0] if not isinstance(label, NewLabel)][:4]
    return _Events(
        lambda values: np.array([[value == x for x in labels] for value in values.tolist()]),
        predictive.pmf(labels),
        lambda posterior: posterior.pmf(labels),
    )


def check_contract(
    rule: Rule, data: Any = None, *, covariates: Any = None, groups: Any = None, draws: int = 1000
) -> None:
    """Test that a rule's scores, updates, copies, samples and posterior agree with each other.

    Parameters
    ----------
    rule : Rule
        The rule to test.
    data : array_like, optional
        A dozen or more observations that suit the rule. By default, it simulates them.
    covariates : array_like, optional
        For a conditional rule, a row for each observation.
    groups : array_like, optional
        For a hierarchical rule, the group of each observation.
    draws : int, default 1000
        The number of draws in each Monte Carlo test.

    Raises
    ------
    AssertionError
        If the rule lacks a property. The message names it.

    Examples
    --------
    >>> import urnest as ur
    >>> check_contract(ur.Dirichlet({"a": 0.5, "b": 0.5}, concentration=2))
    """
    if data is None:
        data = rule.fit(covariates=covariates).simulate(_SIMULATED_COUNT, rng=0)[0]
        observations = Observations(data)
    else:
        observations = Predictive(rule).parse_observations(
            data, covariates=covariates, groups=groups
        )
    initial = observations[: len(observations) // 2]
    representation = repr(rule)
    predictive = rule.fit(initial.values, covariates=initial.covariates, groups=initial.groups)
    _check_property(repr(rule) == representation, "fitting must leave the rule as it is")
    updated = _check_updates(predictive, observations)
    if observations.covariates is not None:
        updated = updated.given(covariates=observations.covariates[0])
    if observations.groups is not None:
        updated = updated.given(group=observations.groups[0])
    _check_total_mass(updated)
    events = _select_events(updated)
    _check_property(
        events.has_frequencies(updated.sample(10 * draws, rng=0)),
        "samples must follow the distribution",
    )
    if observations.covariates is None:
        _check_paths(updated, events, draws, is_cid="cid" in rule.guarantees())
    else:
        _check_conditional_posterior(updated, events, draws)


def _compute_log_scores(predictive: Predictive, observations: Observations) -> Array:
    if observations.covariates is not None:
        predictive = predictive.given(covariates=observations.covariates)
    if observations.groups is not None:
        rows = zip(observations.groups.tolist(), observations.values.tolist(), strict=True)
        return np.array([predictive.given(group=key).log_score(value) for key, value in rows])
    return predictive.log_score(observations.values)


def _check_updates(predictive: Predictive, observations: Observations) -> Predictive:
    """Test the updates of a predictive that has seen some `observations`; return it after all."""
    later = observations[predictive.n :]
    initial_scores = _compute_log_scores(predictive, later)
    sequential = predictive.copy()
    log_scores = []
    for index in range(len(later)):
        row = later[index : index + 1]
        log_scores.append(_compute_log_scores(sequential, row)[0])
        _check_property(
            np.isclose(sequential.observe(row.values, **row.get_columns())[0], log_scores[-1]),
            "observe must give log_score",
        )
    batched = predictive.copy()
    batched.update(later.values, covariates=later.covariates, groups=later.groups)
    if not predictive.state.is_batch_invariant:
        _check_property(
            batched.n == len(observations)
            and np.isclose(batched.log_evidence - predictive.log_evidence, initial_scores.sum()),
            "update must score a batch before it learns it",
        )
        batched = predictive.copy()
        batched.observe(later.values, **later.get_columns())
    _check_property(
        np.array_equal(_compute_log_scores(predictive, later), initial_scores),
        "a copy must be independent",
    )
    _check_property(
        batched.n == sequential.n == len(observations)
        and np.allclose(
            _compute_log_scores(batched, observations),
            _compute_log_scores(sequential, observations),
        )
        and np.isclose(batched.log_evidence - predictive.log_evidence, sum(log_scores)),
        "a batch must equal its observations one by one",
    )
    _check_pickling(predictive, later, log_scores)
    return batched


def _check_pickling(predictive: Predictive, later: Observations, log_scores: list[float]) -> None:
    try:
        pickled = pickle.dumps(predictive)
    except pickle.PicklingError, AttributeError:
        return  # the rule holds a lambda or a local function
    values = set().union(*later.values) if predictive.space == SETS else later.values.flat
    if not any(isinstance(value, NewLabel) for value in values):
        restored_scores = pickle.loads(pickled).observe(later.values, **later.get_columns())
        _check_property(
            np.allclose(restored_scores, log_scores), "a pickled copy must continue identically"
        )


def _check_total_mass(predictive: Predictive) -> None:
    distribution = predictive.get_distribution()
    if predictive.space != NUMBERS or distribution.is_finite or not distribution.has_density:
        weights = distribution.get_support_points()[1]
        _check_property(
            abs(weights.sum() - 1) < 1e-9 and weights.min() >= 0, "masses must sum to one"
        )
    if predictive.space != NUMBERS:
        return
    levels = np.linspace(0.001, 0.999, 999)
    quantiles = predictive.icdf(levels)
    cdf = predictive.cdf(quantiles)
    left_limits = cdf - predictive.pmf(quantiles)
    _check_property(
        ((cdf >= levels - 1e-6) & (left_limits <= levels + 1e-6)).all(), "icdf must invert cdf"
    )
    if distribution.has_density and not distribution.is_finite:
        indices = np.arange(len(levels))
        grid = np.unique(np.interp(np.linspace(0, indices[-1], 30_001), indices, quantiles))
        continuous_mass = predictive.pdf((grid[1:] + grid[:-1]) / 2) @ np.diff(grid)
        atomic_mass = predictive.pmf(np.unique(quantiles)[1:]).sum()
        _check_property(
            abs(continuous_mass + atomic_mass - (cdf[-1] - cdf[0])) < 0.02,
            "density and atoms must sum to one",
        )


def _check_paths(predictive: Predictive, events: _Events, draw_count: int, is_cid: bool) -> None:
    paths = predictive.simulate(4, draw_count, rng=0)
    _check_property(
        paths.shape == (draw_count, 4, *predictive.space.shape), "simulate must give (paths, steps)"
    )
    _check_property(events.has_frequencies(paths[:, 0]), "a path must start from the predictive")
    if not is_cid:
        return
    _check_property(
        events.has_frequencies(paths[:, -1]),
        "a c.i.d. rule's later steps must have the same distribution",
    )
    try:
        posterior = predictive.posterior(min(draw_count, predictive.default_draws // 4), rng=0)
    except NeedsHorizon:
        posterior = predictive.posterior(draw_count, rng=0, horizon=3)
    _check_property(
        events.is_unbiased(events.compute_draws(posterior)),
        "the draws must average to the predictive",
    )


def _check_conditional_posterior(conditioned: Predictive, events: _Events, draw_count: int) -> None:
    posterior = conditioned.posterior(draw_count, rng=0)
    if conditioned.space == NUMBERS:
        draws = posterior.mean()
        expected = conditioned.mean()
    else:
        draws = events.compute_draws(posterior)
        expected = events.probabilities
    tolerance = (_MAX_MEAN_BIAS + _MAX_STANDARD_ERRORS / np.sqrt(draw_count)) * draws.std()
    _check_property(
        np.all(np.abs(draws.mean() - expected) <= tolerance),
        "the draws must average to the predictive",
    )
