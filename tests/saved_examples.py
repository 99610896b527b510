"""The fixtures in `saved/`: one for each built-in rule that holds only data, per format version.

Run this to add the fixtures of new examples. Existing ones are never rewritten.
"""

import json
from pathlib import Path

import numpy as np

from examples import CONDITIONAL_EXAMPLES, EXAMPLES, GROUPED_EXAMPLES, GROUPS
from urnest import TreeClassification, TreeRegression
from urnest.core.archive import FORMAT_VERSION

SAVED_DIRECTORY = Path(__file__).parent / "saved"


def fit_example(name):
    """Return a predictive, and further values for it."""
    rule, data = EXAMPLES[name]
    if data is None:
        values = rule.fit().simulate(12, rng=0)[0]
    else:
        values = rule.fit(data).space.parse_rows(data)[0]
    predictive = rule.fit(values[: len(values) // 2])
    predictive.update(values[len(values) // 2 : -3])
    return predictive, values[-3:]


def iterate_fixtures():
    """Yield each example's name, predictive, test points, and the columns that they need."""
    for name in EXAMPLES:
        yield name, *fit_example(name), {}
    for name, (rule, targets, covariates) in CONDITIONAL_EXAMPLES.items():
        predictive = rule.fit(targets[:-3], covariates=covariates[:-3])
        yield name, predictive, targets[-3:], {"covariates": covariates[-3:].tolist()}
    # The examples are too small for trees.
    rng = np.random.default_rng(0)
    covariates = np.column_stack([rng.normal(size=73), rng.integers(3, size=73)])
    targets = rng.normal(covariates.sum(axis=1)).clip(0).round(2)
    weights = rng.uniform(1, 2, 70)
    for name, rule, values in [
        ("boosted regression", TreeRegression([1]), targets),
        ("boosted classification", TreeClassification(categorical=[1]), (targets > 0) * 1),
    ]:
        predictive = rule.fit(values[:-3], covariates=covariates[:-3], weights=weights)
        yield name, predictive, values[-3:], {"covariates": covariates[-3:].tolist()}
    for name, (rule, values) in GROUPED_EXAMPLES.items():
        predictive = rule.fit(values[:-3], groups=GROUPS[:-3])
        yield name, predictive, values[-3:], {"groups": GROUPS[:1] * 3}


def score_points(predictive, points, covariates=None, groups=None):
    if groups is not None:
        predictive = predictive.given(group=groups[0])
    if covariates is not None:
        predictive = predictive.given(covariates=covariates)
    return predictive.log_score(points)


if __name__ == "__main__":
    index_path = SAVED_DIRECTORY / "expected.json"
    index = json.loads(index_path.read_text())
    for name, predictive, points, columns in iterate_fixtures():
        file_name = f"{name.replace(' ', '_')}.v{FORMAT_VERSION}.urn"
        if file_name in index:
            continue
        try:
            predictive.save(SAVED_DIRECTORY / file_name)
        except TypeError:  # the rule holds code
            continue
        index[file_name] = {
            "n": predictive.n,
            "points": points.tolist(),
            **columns,
            "log_scores": score_points(predictive, points, **columns).tolist(),
        }
    index_path.write_text(json.dumps(index, indent=1, default=sorted) + "\n")
