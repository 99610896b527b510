"""The base for an open set of labels, and its samples."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from urnest.data.space import LABELS
from urnest.distributions.base import Distribution, build_unordered_error
from urnest.numerics.arrays import as_object_array
from urnest.numerics.jit import Array


class NewLabel:
    """A placeholder for a label that has not been observed. It equals only itself.

    Samples from a rule whose base is `Unseen` contain one placeholder for each new label.

    Examples
    --------
    >>> import urnest as ur
    >>> label = ur.Dirichlet(ur.Unseen(), concentration=1).fit().sample(1, rng=0)[0]
    >>> label
    <new label>
    >>> isinstance(label, ur.NewLabel), label == ur.NewLabel()
    (True, False)
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return "<new label>"

    def __deepcopy__(self, _memo: object) -> Self:
        return self


@dataclass(frozen=True)
class Unseen(Distribution):
    """The base for an open set of labels: each draw from it is a label never observed before.

    It is the diffuse base measure of a species sampling model. Its samples are `NewLabel` objects.

    Examples
    --------
    With concentration c and n observations, the next label is new with probability c / (c + n).

    >>> import urnest as ur
    >>> ur.Dirichlet(ur.Unseen(), concentration=1).fit(["a", "a", "b"]).prob_new()
    0.25
    """

    space = LABELS

    def logpdf(self, points: Array) -> Array:
        """Return zeros, so that a new label scores the probability that the label is new.

        Parameters
        ----------
        points : ndarray
            Any labels.

        Returns
        -------
        ndarray
            One zero per label.
        """
        return np.zeros(len(points))

    def sample(self, size: int, generator: np.random.Generator) -> Array:
        """Return distinct placeholders.

        Parameters
        ----------
        size : int
            The number of placeholders.
        generator : numpy.random.Generator
            Unused, because placeholders are interchangeable.

        Returns
        -------
        ndarray
            `NewLabel` objects.
        """
        return as_object_array(NewLabel() for _ in range(size))

    def mean(self) -> Any:
        """Raise `InputTypeError`, because labels have no mean."""
        raise build_unordered_error("a mean")
