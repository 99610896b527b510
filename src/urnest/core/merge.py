"""Combining fits of separate parts of the data."""

from collections.abc import Iterable

import numpy as np

from urnest.core.codec import Encoder
from urnest.core.parameters import are_equal
from urnest.core.predictive import Predictive
from urnest.errors import InputError, InputTypeError, NotSerializable


def _are_same_rule(first: object, second: object) -> bool:
    """SciPy's distributions compare by identity, so rules are compared as they would be saved."""
    left = Encoder()
    right = Encoder()
    try:
        return left(first) == right(second) and all(
            map(np.array_equal, left.arrays, right.arrays, strict=False)
        )
    except NotSerializable:
        return are_equal(first, second)


def merge(parts: Iterable[Predictive]) -> Predictive:
    """Combine fits of one rule to separate data, with the base counted once.

    The result is exact for exchangeable rules. `Smooth` and `Counts` are refitted from their parts'
    quantile sketches.

    Parameters
    ----------
    parts : iterable of Predictive
        One or more fits of equal rules.

    Returns
    -------
    Predictive
        The fit to all the data.

    Raises
    ------
    InputError
        If the rules differ, or the order of the observations matters to them.

    Examples
    --------
    >>> import urnest as ur
    >>> rule = ur.Dirichlet({0: 0.5, 1: 0.5}, 2)
    >>> round(merge([rule.fit([1, 1]), rule.fit([1, 0, 1, 1])]).pmf(1), 12)
    0.75
    """
    parts = list(parts)
    if not parts or not all(isinstance(part, Predictive) for part in parts):
        raise InputTypeError("merge takes a list of one or more predictives")
    rule = parts[0].rule
    if other := next((part for part in parts if not _are_same_rule(rule, part.rule)), None):
        raise InputError(
            f"the parts have different rules ({parts[0].description}; {other.description}); fit "
            "them all with one rule, or one kind= and support="
        )
    merged = Predictive(rule)
    merged.merge_parts(parts)
    return merged
