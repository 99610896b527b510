"""`load`: a predictive from a saved file."""

import os
from typing import Any

from urnest.core.archive import read_archive
from urnest.core.predictive import Predictive
from urnest.core.rule import Rule
from urnest.errors import InputTypeError


def restore_predictive(rule: object, saved: dict[str, Any]) -> Predictive:
    """Start `rule`, and restore the result of `Predictive.get_state` into it."""
    if not isinstance(rule, Rule):
        raise InputTypeError(f"invalid state: the rule is a {type(rule).__name__}")
    predictive = Predictive(rule)
    predictive.set_state(saved)
    if predictive.n and "covariates" not in rule.supported_fields:
        predictive.get_distribution()  # an inconsistent state fails here, and not at its first use
    return predictive


def load(path: str | os.PathLike[str]) -> Predictive:
    """Open a predictive that was written by `Predictive.save`. No code from the file runs.

    Parameters
    ----------
    path : str or os.PathLike
        A file from this or any earlier release.

    Returns
    -------
    Predictive
        A predictive that continues exactly as the saved one would have.

    Raises
    ------
    BadFile
        If the file is truncated, corrupt, from a newer release, or not from urnest.

    Examples
    --------
    >>> import tempfile
    >>> import urnest as ur
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     ur.fit(["a", "b", "a"]).save(f"{directory}/labels.urn")
    ...     ur.load(f"{directory}/labels.urn").n
    3
    """
    return read_archive(
        path, "predictive", lambda content: restore_predictive(content["rule"], content["state"])
    )
