"""`Predictive`: the one wrapper of every `State`, for validation, counters, caching, rollback."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from os import PathLike
from typing import Any, Protocol, Self

import numpy as np

from urnest.core.archive import write_archive
from urnest.core.codec import Encoder
from urnest.core.forecast import Forecast
from urnest.core.queries import DistributionQueries
from urnest.core.simulation import sample_horizon, sample_paths
from urnest.core.state import Context, State, check_saved_type
from urnest.core.trace import Trace
from urnest.data.columns import parse_covariates
from urnest.data.conversion import as_array
from urnest.data.observations import NanPolicy, Observations
from urnest.data.validation import check_allocation_size, validate_integer, validate_probabilities
from urnest.distributions.base import Distribution
from urnest.errors import InputError
from urnest.numerics.arrays import as_float_vector
from urnest.numerics.jit import Array
from urnest.numerics.linear import sum_sequentially
from urnest.numerics.random import RandomKey, Seed
from urnest.posterior.limit import Limit
from urnest.posterior.posterior import Posterior

_FINGERPRINT_MODULUS = 2**64
_TRACE_POINT_COUNT = 40


class RuleProtocol(Protocol):
    """What a predictive needs from its `Rule`."""

    def start(self) -> State: ...
    def guarantees(self) -> dict[str, str]: ...
    def check_fields(self, names: Iterable[str]) -> None: ...


class Predictive(DistributionQueries):
    """The distribution of the next observation. `fit` creates it, and `update` changes it.

    The public attributes of the state are readable here too, such as the `weights` of an `Average`.

    Parameters
    ----------
    rule : Rule
        The rule that it follows.
    state : State, optional
        What the rule has learned. By default, `rule.start()`.
    fingerprint : int, default 0
        The hash of the data that `state` has learned.

    Attributes
    ----------
    log_evidence : float
        The sum of the log scores that observations received before they were seen.

    Examples
    --------
    >>> import urnest as ur
    >>> predictive = ur.Dirichlet({"a": 0.5, "b": 0.5}, concentration=2).fit(["a"])
    >>> predictive.update("a")
    >>> predictive.n, predictive.pmf("a")
    (2, 0.75)
    """

    def __init__(
        self, rule: RuleProtocol, state: State | None = None, fingerprint: int = 0
    ) -> None:
        self.rule = rule
        self.state = rule.start() if state is None else state
        self.fingerprint = fingerprint
        self.log_evidence = 0.0
        self._distribution: Distribution | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "state" or not hasattr(self.state, name):
            raise AttributeError(f"this predictive has no attribute {name!r}", name=name, obj=self)
        return getattr(self.state, name)

    def __repr__(self) -> str:
        return f"<Predictive: {self.description}, n={self.n:,}>"

    @property
    def n(self) -> int:
        """The number of observations so far."""
        return self.state.n

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that were learned from the data."""
        return self.state.parameters

    @property
    def description(self) -> str:
        """The fitted rule in a few words."""
        return self.state.description or type(self.rule).__name__

    def update(
        self, data: Any, *, counts: Any = None, nan_policy: NanPolicy = "raise", **columns: Any
    ) -> None:
        """Learn from one observation or many. An update that raises changes nothing.

        Parameters
        ----------
        data : array_like
            One observation, or any container of them.
        counts : array_like, optional
            The number of repetitions of each row.
        nan_policy : {"raise", "omit"}, default "raise"
            What to do with a row that has a missing value.
        **columns : array_like
            Other fields of `Observations` that the rule supports, such as `times` or `latent`.
        """
        if counts is None and not columns and (score := self.state.update_scalar(data)) is not None:
            self.state.n += 1
            self.log_evidence += score
            self._distribution = None
        elif observations := self.parse_observations(data, nan_policy, counts=counts, **columns):
            self.apply_update(observations, lambda state: state.absorb(observations))

    def observe(self, data: Any, times: Any = None, **columns: Any) -> Any:
        """Update, and return each observation's log score from just before it.

        Parameters
        ----------
        data : array_like
            One observation, or any container of them.
        times : array_like, optional
            The time of each observation, for a rule that forgets by the clock.
        **columns : array_like
            Other fields of `Observations` that the rule supports, such as `covariates`.

        Returns
        -------
        float or numpy.ndarray
            The log scores.
        """
        state = self.state
        # The counters are written out here: a method call would cost a tenth of this path.
        if times is None and not columns and (score := state.update_scalar(data)) is not None:
            state.n += 1
            self.log_evidence += score
            self._distribution = None
            return score
        observations = self.parse_observations(data, times=times, **columns).expand_counts()
        if not observations:
            return np.empty(0)
        scores = self.apply_update(observations, lambda state: state.update(observations))
        return float(scores[0]) if observations.is_scalar else scores

    def monitor(self, data: Any, quantiles: Any = (), times: Any = None) -> tuple[Array, Array]:
        """Update a drifting predictive, and return the forecast from just before each observation.

        Parameters
        ----------
        data : array_like
            One observation, or any container of them.
        quantiles : array_like, optional
            The levels of the forecast quantiles.
        times : array_like, optional
            The time of each observation, for a rule that forgets by the clock.

        Returns
        -------
        tail_probabilities : numpy.ndarray
            For numbers, two-sided. For labels, how often an event is no likelier.
        quantiles : numpy.ndarray
            Of shape (observations, levels).
        """
        observations = self.parse_observations(data, times=times)
        levels = np.ravel(validate_probabilities(quantiles))
        forecasts = np.empty((len(observations), 1 + len(levels)))
        if observations:
            self.apply_update(
                observations, lambda state: state.monitor(observations, levels, forecasts)
            )
        return forecasts[:, 0], forecasts[:, 1:]

    def forecast(self, times: Any, rng: Seed = 0) -> Forecast:
        """Return the distributions of a drifting stream of numbers at future times.

        Parameters
        ----------
        times : array_like or int
            Ascending times, from that of the last observation on. An integer is a number of
            steps, which with a clock are one typical interval apart.
        rng : int or numpy.random.Generator, default 0
            The source of randomness of the simulated paths.

        Returns
        -------
        Forecast
            Its `icdf`, `cdf` and `mean` have a row for each time.
        """
        return Forecast(self.state.sample_forecast(times, self.create_random_key(rng)))

    def given(self, *, covariates: Any = None, group: Hashable = None) -> Predictive:
        """Condition on the covariates, or on the group, of the next observation.

        Parameters
        ----------
        covariates : array_like, optional
            For a regression or classification: one row of covariates, or a table with a row for
            each point to evaluate.
        group : hashable, optional
            For `Hierarchical`: the key of a group. One that has not been seen is a new group.

        Returns
        -------
        Predictive
            The conditional predictive, which later updates of this one do not change.
        """
        if (covariates is None) == (group is None) or not isinstance(group, Hashable):
            raise InputError("given needs either covariates= or the key of one group=")
        if group is not None:
            self.rule.check_fields(["groups"])
            return Predictive(
                self.rule, self.state.condition(Context(group=group)), self.fingerprint
            )
        self.rule.check_fields(["covariates"])
        rows = parse_covariates(covariates, "covariates", row_count=1)
        if np.isnan(rows).any():
            raise InputError("a covariate is missing (NaN or None)")
        context = Context(rows, is_table=as_array(covariates).ndim == 2)
        return Predictive(self.rule, self.state.condition(context), self.fingerprint)

    def mixing(self) -> Predictive:
        """Return the mixing distribution of a `PredictiveRecursion`.

        Returns
        -------
        Predictive
            The distribution of the next observation's effect, which later updates of this one do
            not change. Its `posterior` draws the mixing distribution.
        """
        return Predictive(self.rule, self.state.get_mixing(), self.fingerprint)

    def simulate(self, steps: int, paths: int = 1, rng: Seed = None) -> Array:
        """Simulate future paths, along which the rule continues to learn.

        Parameters
        ----------
        steps : int
            The length of each path.
        paths : int, default 1
            The number of paths.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        numpy.ndarray
            Observations of shape (paths, steps).
        """
        return sample_paths(self.state, steps, paths, self.create_random_key(rng))

    def posterior(
        self, draws: int | None = None, rng: Seed | RandomKey = None, *, horizon: int | None = None
    ) -> Posterior:
        """Draw the distribution behind the data.

        Parameters
        ----------
        draws : int, optional
            The number of draws. The default is 4,000, or fewer for rules that are slow to draw.
        rng : int or numpy.random.Generator, optional
            The source of randomness. Different data give independent draws under one seed.
        horizon : int, optional
            Draw the empirical distribution of this many future observations, instead of the
            limit of the predictive.

        Returns
        -------
        Posterior
            Draws from which to compute any statistic.

        Raises
        ------
        NeedsHorizon
            If the limit is a single point, or may not exist.
        """
        state = self.state
        draw_count = validate_integer(state.default_draws if draws is None else draws, "draws")
        check_allocation_size(100 * draw_count, f"{draw_count:,} draws")
        key = self.create_random_key(state.default_posterior_seed if rng is None else rng)
        if horizon is not None:
            measures = sample_horizon(state, validate_integer(horizon, "horizon"), draw_count, key)
            return Posterior(measures, state.space, key, "horizon", self.get_distribution())
        measures = state.sample_posterior(draw_count, key)
        return state.create_posterior(measures, key, self.get_distribution())

    def limit(self) -> Limit:
        """Describe the limit μ of the predictive.

        Returns
        -------
        Limit
            Whether μ is discrete, and its means and variances in closed form.
        """
        is_cid = "cid" in self.rule.guarantees()
        return self.state.get_limit() or Limit(self.get_distribution(), is_cid=is_cid)

    def trace(self, steps: int, rng: Seed = None) -> Trace:
        """Follow the predictive towards its own limit along one simulated path.

        Parameters
        ----------
        steps : int
            The length of the path.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        Trace
            The total variation distance to the limit at each sample size.
        """
        random_key = self.create_random_key(rng)
        path = sample_paths(self.state, steps, 1, random_key)[0]
        spaced_counts = np.geomspace(1, steps, _TRACE_POINT_COUNT).round()
        step_counts = np.unique(np.append(0, spaced_counts)).astype(np.int64)
        future = self.copy()
        distributions = []
        for chunk in np.split(path, step_counts)[:-1]:
            future.update(chunk)
            distributions.append(future.get_distribution())
        limit = future.state.sample_posterior(1, random_key.derive("limit"))
        return Trace.from_distributions(limit, distributions, self.n + step_counts)

    def copy(self) -> Self:
        """Copy the predictive.

        Returns
        -------
        Predictive
            An independent predictive with the same state.
        """
        clone = copy.copy(self)
        clone.state = self.state.copy()
        return clone

    def __deepcopy__(self, _memo: object) -> Self:
        return self.copy()

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a file for `load`, atomically. It holds only data.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        overwrite : bool, default False
            Whether to replace a file that is not a saved predictive.
        """
        Encoder()(self.rule)  # rejects a rule that holds code before its state is read
        write_archive(path, "predictive", {"rule": self.rule, "state": self.get_state()}, overwrite)

    # The methods below serve analyses and composite rules, which hold parsed observations.

    def get_distribution(self) -> Distribution:
        """Return the current distribution as a fixed object.

        Returns
        -------
        Distribution
            A snapshot, which later updates do not change.
        """
        if self._distribution is None:
            self._distribution = self.state.get_distribution()
        return self._distribution

    def parse_observations(
        self, data: Any, nan_policy: NanPolicy = "raise", **columns: Any
    ) -> Observations:
        """Parse a user's data in this predictive's space, and reject unsupported columns."""
        observations = Observations.parse(self.state.space, data, nan_policy, **columns)
        self.rule.check_fields(name for name, column in columns.items() if column is not None)
        return observations

    def initialize(self, observations: Observations | None) -> None:
        """Learn the data of `Rule.fit`. None means that there are no data."""
        if observations is None:
            self.state.initialize(None)
        else:
            denoised = self.state.denoise_observations(observations)
            self.apply_update(denoised, lambda state: state.initialize(denoised))

    def apply_update[Scores](
        self, observations: Observations, update: Callable[[State], Scores]
    ) -> Scores:
        """Call `update` on the staged state; if it returns log scores, commit and count them."""
        previous_count = self.state.n
        observations_hash = self.state.hash_observations(observations)
        staged = self.state.stage_update()
        try:
            scores = update(staged)
        except SystemError as error:
            # Numba wraps a Ctrl-C that arrives while it converts the result of a compiled function.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise
        # A sequential sum does not depend on how the data were divided into batches.
        log_evidence = sum_sequentially(self.log_evidence, as_float_vector(np.asarray(scores)))
        self.state = staged
        self._set_counters(
            previous_count + observations.size, log_evidence, self.fingerprint + observations_hash
        )
        return scores

    def merge_parts(self, parts: Sequence[Predictive]) -> None:
        """Fill this new predictive from fits of its rule to separate data."""
        states = [part.state for part in parts]
        log_evidence = self.state.merge(states, [part.log_evidence for part in parts])
        if log_evidence is None:
            name = type(self.rule).__name__
            cause = f"the order of the observations matters to {name}"
            if "exchangeable" in self.rule.guarantees():
                cause = f"the state of {name} does not implement merge"
            raise InputError(
                f"{cause}, so its fits cannot be merged; update one of them with the other's data"
            )
        fingerprint = sum(part.fingerprint for part in parts)
        self._set_counters(sum(part.n for part in parts), log_evidence, fingerprint)

    def get_state(self) -> dict[str, Any]:
        """Return the content of a saved file.

        Returns
        -------
        dict
            The counters, and the state's content under "learned".
        """
        counters = {"n": self.n, "log_evidence": self.log_evidence, "fingerprint": self.fingerprint}
        return counters | {"learned": self.state.get_state()}

    def set_state(self, saved: dict[str, Any]) -> None:
        """Restore the result of `get_state` into this new predictive."""
        for name in ("n", "log_evidence", "fingerprint"):
            check_saved_type(name, saved[name], getattr(self, name))
        if saved["n"] < 0:
            raise InputError(f"invalid state: n is {saved['n']}, expected at least 0")
        self._set_counters(saved["n"], saved["log_evidence"], saved["fingerprint"])
        self.state.set_state(saved["learned"])

    def _set_counters(self, count: int, log_evidence: float, fingerprint: int) -> None:
        self.state.n = count
        self.state.is_refuted = log_evidence == -math.inf
        self.log_evidence = log_evidence
        self.fingerprint = fingerprint % _FINGERPRINT_MODULUS
        self._distribution = None

    def create_random_key(self, rng: Seed | RandomKey) -> RandomKey:
        """Combine a seed with the fingerprint, so that different data get independent draws."""
        return RandomKey.from_seed(rng, self.state.get_fingerprint(self.fingerprint))
