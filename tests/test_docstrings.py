"""Every exported name, and each of its methods that the manual shows, has a numpydoc docstring."""

import inspect
import re

import pytest
from helpers import ROOT
from numpydoc.validate import validate

import urnest as ur

# A docstring with a summary and standard sections, which describes each parameter and the result.
GENERAL_CHECKS = {"GL06", "GL07", "GL08", "SS01"}
SIGNATURE_CHECKS = {"PR01", "PR02", "PR04", "PR07", "RT01", "YD01"}
MANUAL = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
DOCUMENTED_NAMES = set(re.findall(r"[.`]([a-z]\w*)[`(]", MANUAL))
STATE_HOOKS = {name for name in dir(ur.State) + dir(ur.Rule) if name != "fit"}


def list_public_names():
    exported = [f"urnest.{name}" for name in ur.__all__]
    exported += ["urnest.dask.fit", "urnest.dask.draws"]
    exported += [
        f"urnest.sklearn.{name}" for name in ("Classifier", "DensityEstimator", "Regressor")
    ]
    for path in exported:
        yield path
        value = resolve_path(path)
        for name, member in inspect.getmembers(value, callable) if inspect.isclass(value) else ():
            is_ours = (getattr(member, "__module__", None) or "").startswith("urnest")
            is_hook = issubclass(value, ur.State | ur.Rule) and name in STATE_HOOKS
            if is_ours and name in DOCUMENTED_NAMES and not is_hook:
                yield f"{path}.{name}"


def resolve_path(path):
    value = ur
    for name in path.split(".")[1:]:
        value = getattr(value, name)
    return value


@pytest.mark.parametrize("path", list(list_public_names()))
def test_public_name_has_numpydoc(path):
    value = resolve_path(path)
    # Users receive results and posteriors, and never call their constructors.
    is_result = inspect.isclass(value) and issubclass(value, ur.Result | ur.Posterior)
    checks = GENERAL_CHECKS if is_result else GENERAL_CHECKS | SIGNATURE_CHECKS
    assert [error for error in validate(path)["errors"] if error[0] in checks] == []
