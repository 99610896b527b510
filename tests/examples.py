"""Instances of every rule, with data for those that cannot simulate any."""

import numpy as np
from scipy import stats

import urnest as ur

COLORS = {"red": 0.1, "green": 0.2, "blue": 0.3, "grey": 0.4}
NORMAL, PLANE = stats.norm(), stats.multivariate_normal([0, 0])
PAIRS = ur.Blocks([["red", "green"], ["blue", "grey"]])
RNG = np.random.default_rng(0)


class Sphere(ur.Kernel):
    def cell(self, value):
        return round(float(np.linalg.norm(value)), 8)

    def sample(self, value, rng):
        direction = rng.normal(size=len(value))
        return direction * np.linalg.norm(value) / np.linalg.norm(direction)


def weigh_by_distinct_count(predictive):
    return 1 - 1 / (predictive.n + 1 + len(set(predictive.history)) + 1)


def predict_laplace(history):
    return {k: (history.count(k) + 1) / (len(history) + 2) for k in (0, 1)}


def weigh_species_by_count(counts):
    return [n / (sum(counts) + 2) for n in [*counts, 2]]


def create_smoothing_kernel(x):
    return stats.norm(x, 0.3)


EXAMPLES = {
    "dirichlet": (ur.Dirichlet(COLORS, kernel=PAIRS), None),
    "dirichlet on the line": (ur.Dirichlet(NORMAL, 3), None),
    "dirichlet on counts": (ur.Dirichlet(stats.poisson(4), 3), None),
    "dirichlet on new labels": (ur.Dirichlet(ur.Unseen()), list("abacabadabae")),
    "bins": (ur.Dirichlet(NORMAL, 2, ur.Bins([-1, 0, 1])), None),
    "bins and points": (ur.Dirichlet(NORMAL, 4, ur.Bins([-0.5, 0, 0.5], "points")), None),
    "equal bins": (ur.Dirichlet(stats.t(3), 4, ur.EqualBins(0.7)), None),
    "sign flip": (ur.Dirichlet(NORMAL, 3, ur.Symmetry.sign_flip()), None),
    "permutations": (
        ur.Dirichlet(stats.multivariate_normal(np.zeros(7)), 3, ur.Symmetry.permutations()),
        None,
    ),
    "sphere": (ur.Dirichlet(PLANE, 3, Sphere()), None),
    "forgetting": (ur.Urn(COLORS, ur.Forgetting(half_life=5)), None),
    "learned forgetting": (ur.Urn(COLORS, ur.Forgetting()), list(COLORS) * 3),
    "power law": (ur.Urn(NORMAL, ur.PowerLaw(0.8, 4)), None),
    "steep power law": (ur.Urn(NORMAL, ur.PowerLaw(1.4), ur.Symmetry.sign_flip()), None),
    "power law on new labels": (ur.Urn(ur.Unseen(), ur.PowerLaw(0.9)), list("abacabadabae")),
    "power law on bins": (ur.Urn(NORMAL, ur.PowerLaw(1.2), ur.Bins([0, 1])), None),
    "adaptive": (ur.Urn(COLORS, weigh_by_distinct_count), None),
    "beta-gos": (ur.Urn(NORMAL, ur.BetaWeights(3)), None),
    "known reinforcement": (ur.Urn(COLORS, ur.Reinforcement(5, [1, 3, 0, 2])), None),
    "random reinforcement": (ur.Urn(COLORS, ur.Reinforcement(5, stats.expon()), PAIRS), None),
    "refining": (ur.Refining(NORMAL, ur.Concentration(2), depth=5), None),
    "deep refining": (ur.Refining(COLORS, ur.PowerLaw(0.9), depth=16), None),
    "distance": (ur.Metropolis({0: 0.3, 1: 0.3, 3: 0.4}, ur.Distance(4.0)), None),
    "distance on the line": (ur.Metropolis(NORMAL, ur.Distance(3.0)), None),
    "distance on bins": (ur.Metropolis(NORMAL, ur.Distance(3.0), ur.Bins([-1, 0, 1])), None),
    "separating": (
        ur.Metropolis(NORMAL, ur.Separating([slice(-k, k) for k in np.linspace(4, 1.5, 14)])),
        None,
    ),
    "ehrenfest": (ur.Metropolis({0: 0.5, 1: 0.5}, ur.Ehrenfest()), [0, 1] * 6),
    "unbalanced": (ur.MeasureUrn({0: 0.5, 1: 0.5}, 2, ur.Matrix([[1, 0], [0, 2]])), None),
    "smoothed": (ur.MeasureUrn(NORMAL, 1, create_smoothing_kernel), None),
    "free weights": (ur.MeasureUrn(NORMAL, None, ur.Bins([0]), weights=[0.3, 0.5]), None),
    "pitman-yor": (ur.PitmanYor(), list("abacabadabae")),
    "feature sampling": (
        ur.FeatureSampling(2, 1.5, 0.3),
        [set(unit) for unit in ([1, 2], [1], [], [1, 3, 4], [2, 1], [5]) * 2],
    ),
    "pitman-yor on the line": (ur.PitmanYor(2, 0.4, NORMAL), None),
    "finite pitman-yor": (ur.PitmanYor(4, -0.5), list("abacabadabae")),
    "species sampling": (ur.SpeciesSampling(weigh_species_by_count), list("abacabadabae")),
    "custom": (ur.Custom(predict_laplace), None),
    "copula": (ur.Copula(NORMAL, 0.8, orders=1), None),
    "smooth": (ur.Smooth(), RNG.normal(size=40)),
    "smooth with a spike": (ur.Smooth((0, None)), RNG.normal(size=40).clip(0)),
    "smooth survival": (ur.SmoothSurvival(), np.random.default_rng(3).weibull(1.5, 40)),
    "counts": (ur.Counts(), RNG.poisson(3, 40)),
    "learned bins": (ur.LearnedBins(NORMAL, 12), None),
    "learned blocks": (ur.LearnedBlocks(COLORS), None),
    "drifting numbers": (ur.DriftingNumbers(), RNG.normal(size=40)),
    "drifting bounded numbers": (ur.DriftingNumbers(20, (0, None)), RNG.exponential(size=40)),
    "drifting counts": (ur.DriftingNumbers(20, whole=True), [3, 0, 2, 5, 1, 2] * 5),
    "drifting labels": (ur.DriftingLabels(), list("abacabadabae")),
    "drifting yes and no": (ur.DriftingLabels(5, [0, 1]), [0, 1, 1] * 4),
    "joint": (ur.Joint(2), RNG.lognormal(size=(120, 2))),
    "joint copula": (ur.Copula(PLANE, [0.6, 0.8]), None),
    "normal recursion": (ur.PredictiveRecursion("normal", NORMAL, 0.5, grid_size=20), None),
    "binomial recursion": (ur.PredictiveRecursion("binomial", trials=4, grid_size=20), None),
    "poisson recursion": (ur.PredictiveRecursion("poisson", stats.gamma(3), grid_size=20), None),
    "beta-stacy": (ur.BetaStacy(stats.expon(scale=3), 2), None),
    "beta-stacy on counts": (ur.BetaStacy(stats.poisson(4), 2), None),
    "average": (
        ur.Average([ur.Copula(NORMAL, 0.8, 1), ur.Dirichlet(NORMAL, 2, ur.Bins([0]))]),
        None,
    ),
}


CONDITIONAL_RNG = np.random.default_rng(1)
COVARIATES = CONDITIONAL_RNG.normal(size=(32, 2))
TARGETS = COVARIATES[:, 0] + 0.5 * CONDITIONAL_RNG.normal(size=32)
CLASS_LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGETS, [-0.4, 0.4])]

# Each entry is a rule, its targets and their covariates.
CONDITIONAL_EXAMPLES = {
    "smooth regression": (ur.SmoothRegression(), TARGETS, COVARIATES),
    "smooth regression with an atom": (ur.SmoothRegression(), TARGETS.clip(0), COVARIATES),
    "smooth regression on skewed data": (
        ur.SmoothRegression(),
        np.exp(2 * TARGETS),
        np.exp(3 * COVARIATES),
    ),
    "tree regression": (ur.TreeRegression(), TARGETS, COVARIATES),
    "tree classification": (ur.TreeClassification(), CLASS_LABELS, COVARIATES),
    "smooth classification": (ur.SmoothClassification(), CLASS_LABELS, COVARIATES),
    "copula regression": (ur.CopulaRegression(orders=2), TARGETS, COVARIATES),
    "copula classification": (
        ur.CopulaClassification([False, True], 0.7, [0.8, 0.5], orders=2),
        TARGETS > 0,
        COVARIATES,
    ),
}


GROUPS = list("abcd" * 5) + list("abce")
GROUP_EFFECTS = np.array([ord(key) - ord("c") for key in GROUPS])
GROUPED_RNG = np.random.default_rng(2)

# Each entry is a rule, and a value for each of `GROUPS`.
GROUPED_EXAMPLES = {
    "hierarchical": (ur.Hierarchical(), GROUP_EFFECTS + GROUPED_RNG.normal(size=24)),
    "hierarchical counts": (ur.Hierarchical(ur.Counts()), GROUPED_RNG.poisson(3 + GROUP_EFFECTS)),
    "hierarchical labels": (ur.Hierarchical(ur.PitmanYor()), np.array(list("xyzxxyyxzwxy" * 2))),
}
