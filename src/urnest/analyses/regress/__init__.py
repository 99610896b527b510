"""`regress`: the distribution of one column of a table given the others."""

from urnest.analyses.regress.predictor import RegressionPredictor, load_regression
from urnest.analyses.regress.result import Regress, regress

__all__ = ["Regress", "RegressionPredictor", "load_regression", "regress"]
