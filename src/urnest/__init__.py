"""Predictive distributions and honest intervals, with no prior and no MCMC.

Rules are imported eagerly, which registers their names for `load`.
"""

import importlib
from types import ModuleType

from urnest.core.forecast import Forecast
from urnest.core.loading import load
from urnest.core.merge import merge
from urnest.core.predictive import Predictive
from urnest.core.registry import register
from urnest.core.rule import Rule
from urnest.core.state import State
from urnest.core.stepwise import Custom, Stepwise
from urnest.data.observations import Observations
from urnest.data.support import Circle
from urnest.distributions.unseen import NewLabel, Unseen
from urnest.errors import BadFile, BrokenPromise, InputError, InputTypeError, NeedsHorizon
from urnest.posterior.draws import Draws
from urnest.posterior.posterior import Posterior
from urnest.rules.conditional.rules import (
    CopulaClassification,
    CopulaRegression,
    SmoothClassification,
    SmoothRegression,
)
from urnest.rules.conditional.trees.rules import TreeClassification, TreeRegression
from urnest.rules.copula.rule import Copula
from urnest.rules.density.counts import Counts
from urnest.rules.density.smooth import Smooth
from urnest.rules.drift.labels import DriftingLabels
from urnest.rules.drift.numbers import DriftingNumbers
from urnest.rules.ensemble.average import Average
from urnest.rules.hierarchical.hierarchical import Hierarchical
from urnest.rules.hierarchical.predictive_recursion import PredictiveRecursion
from urnest.rules.multivariate.joint import Joint
from urnest.rules.species.feature_sampling import FeatureSampling
from urnest.rules.species.general import SpeciesSampling
from urnest.rules.species.pitman_yor import PitmanYor
from urnest.rules.survival.beta_stacy import BetaStacy
from urnest.rules.survival.smooth import SmoothSurvival
from urnest.rules.urns.acceptance import Acceptance, Distance, Ehrenfest, Separating
from urnest.rules.urns.dirichlet import Dirichlet
from urnest.rules.urns.kernels import Bins, Blocks, EqualBins, Kernel, Matrix, Partition, PointMass
from urnest.rules.urns.learned_partition import LearnedBins, LearnedBlocks
from urnest.rules.urns.measure_urn import MeasureUrn
from urnest.rules.urns.metropolis import Metropolis
from urnest.rules.urns.refining import Refining
from urnest.rules.urns.schedules import (
    BetaWeights,
    Concentration,
    Forgetting,
    Latent,
    PowerLaw,
    Reinforcement,
)
from urnest.rules.urns.symmetry import Symmetry
from urnest.rules.urns.urn import Urn
lazy from urnest.analyses.backtest import Backtest, backtest
lazy from urnest.analyses.bootstrap import bootstrap
lazy from urnest.analyses.compare.comparison import compare
lazy from urnest.analyses.compare.result import Comparison
lazy from urnest.analyses.estimate import Estimate, estimate
lazy from urnest.analyses.experiment.analysis import analyze_experiment
lazy from urnest.analyses.experiment.metrics import Metric
lazy from urnest.analyses.experiment.result import Experiment
lazy from urnest.analyses.fit import fit
lazy from urnest.analyses.plan import SampleSizePlan, plan_sample_size
lazy from urnest.analyses.pool import PooledGroups, pool_groups
lazy from urnest.analyses.regress import Regress, RegressionPredictor, load_regression, regress
lazy from urnest.analyses.species import SiteComparison, Species, species
lazy from urnest.analyses.watch import WatchResult, watch
lazy from urnest.analyses.watcher import Watcher
lazy from urnest.diagnostics.check import check, check_kernel
lazy from urnest.diagnostics.contract import check_contract, rule_classes
lazy from urnest.diagnostics.exchangeable_urns import count_exchangeable_urns, exchangeable_urns
lazy from urnest.posterior.export import to_arviz, to_csv, to_dataframe
lazy from urnest.reporting.result import Result

__version__ = "0.1.0"

__all__ = [
    "Acceptance",
    "Average",
    "Backtest",
    "BadFile",
    "BetaStacy",
    "BetaWeights",
    "Bins",
    "Blocks",
    "BrokenPromise",
    "Circle",
    "Comparison",
    "Concentration",
    "Copula",
    "CopulaClassification",
    "CopulaRegression",
    "Counts",
    "Custom",
    "Dirichlet",
    "Distance",
    "Draws",
    "DriftingLabels",
    "DriftingNumbers",
    "Ehrenfest",
    "EqualBins",
    "Estimate",
    "Experiment",
    "FeatureSampling",
    "Forecast",
    "Forgetting",
    "Hierarchical",
    "InputError",
    "InputTypeError",
    "Joint",
    "Kernel",
    "Latent",
    "LearnedBins",
    "LearnedBlocks",
    "Matrix",
    "MeasureUrn",
    "Metric",
    "Metropolis",
    "NeedsHorizon",
    "NewLabel",
    "Observations",
    "Partition",
    "PitmanYor",
    "PointMass",
    "PooledGroups",
    "Posterior",
    "PowerLaw",
    "Predictive",
    "PredictiveRecursion",
    "Refining",
    "Regress",
    "RegressionPredictor",
    "Reinforcement",
    "Result",
    "Rule",
    "SampleSizePlan",
    "Separating",
    "SiteComparison",
    "Smooth",
    "SmoothClassification",
    "SmoothRegression",
    "SmoothSurvival",
    "Species",
    "SpeciesSampling",
    "State",
    "Stepwise",
    "Symmetry",
    "TreeClassification",
    "TreeRegression",
    "Unseen",
    "Urn",
    "WatchResult",
    "Watcher",
    "analyze_experiment",
    "backtest",
    "bootstrap",
    "check",
    "check_contract",
    "check_kernel",
    "compare",
    "count_exchangeable_urns",
    "estimate",
    "exchangeable_urns",
    "fit",
    "load",
    "load_regression",
    "merge",
    "plan_sample_size",
    "pool_groups",
    "register",
    "regress",
    "rule_classes",
    "species",
    "to_arviz",
    "to_csv",
    "to_dataframe",
    "watch",
]


def __getattr__(name: str) -> ModuleType:
    """`ur.dask` and `ur.sklearn` need optional libraries, so they load on first use."""
    if name in ("dask", "sklearn"):
        return importlib.import_module(f"urnest.{name}")
    raise AttributeError(f"module 'urnest' has no attribute {name!r}")
