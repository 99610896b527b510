"""scikit-learn estimators that wrap the joint and the conditional rules."""

from urnest.extras import import_extra

import_extra("sklearn", "sklearn")
from urnest.sklearn.classifier import Classifier  # noqa: E402
from urnest.sklearn.density import DensityEstimator  # noqa: E402
from urnest.sklearn.regressor import Regressor  # noqa: E402

__all__ = ["Classifier", "DensityEstimator", "Regressor"]
