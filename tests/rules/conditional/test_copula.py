"""The conditional copula rules against the published implementation's outputs."""

import numpy as np
from helpers import case

from urnest.sklearn import Classifier, Regressor


def load_reference(name):
    entry = case(f"copula_{name}")
    return {key: np.array(value) for key, value in entry["inputs"].items()}, entry[
        "outputs_without_clipping_numpy"
    ]


def test_copula_regression_matches_the_reference():
    inputs, outputs = load_reference("mcycle")
    model = Regressor("copula", 0.8, 0.9, orders=1).fit(inputs["x"][:, None], inputs["y"])
    rows = inputs["x_test"][:, None]
    np.testing.assert_allclose(model.cdf(rows, inputs["y_test"]), outputs["cdf"], atol=1e-7)
    np.testing.assert_allclose(model.logpdf(rows, inputs["y_test"]), outputs["logpdf"], atol=1e-6)


def test_copula_classification_matches_the_reference():
    inputs, outputs = load_reference("moons")
    model = Classifier("copula", 0.7, [0.9, 0.8], orders=1).fit(inputs["x"], inputs["y"])
    np.testing.assert_allclose(
        model.predict_proba(inputs["x_test"])[:, 1], outputs["p1"], atol=1e-7
    )
