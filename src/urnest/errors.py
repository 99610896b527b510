"""Errors that the caller can correct.

The command reports these in one line. Any other exception is a defect and keeps its traceback.
"""


class InputError(ValueError):
    """An argument, option or input file has an invalid value.

    It is a `ValueError`. The message names the cause and the remedy.

    Examples
    --------
    >>> import urnest as ur
    >>> try:
    ...     ur.fit([])
    ... except ur.InputError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputTypeError(TypeError):
    """An argument or observation has an unsupported type.

    It is a `TypeError`. The message names the cause and the remedy.

    Examples
    --------
    >>> import urnest as ur
    >>> try:
    ...     ur.fit([1.5, "two"])
    ... except ur.InputTypeError as error:
    ...     print(type(error).__name__)
    InputTypeError
    """


class InvalidMass(InputError):
    """A table of probabilities has a negative entry, or a sum other than 1."""


class BrokenPromise(InputError):
    """A component of a rule violates a condition for its sequence to be c.i.d.

    It is an `InputError`. The message names the condition.

    Examples
    --------
    >>> import urnest as ur
    >>> issubclass(ur.BrokenPromise, ur.InputError)
    True
    """


class ImpossibleObservation(InputError):
    """An observation has probability zero under a rule. `row` is its index in the batch."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class NotSerializable(InputTypeError):
    """A rule holds code, such as a function, which the data-only archive cannot store."""


class BadFile(InputError):
    """A file is not a saved predictive that this version can read.

    It is an `InputError`, which `load` raises for a corrupt, foreign or newer file.

    Examples
    --------
    >>> import urnest as ur
    >>> issubclass(ur.BadFile, ur.InputError)
    True
    """


class NeedsHorizon(InputError):
    """The limit of a predictive is a point mass, or may not exist.

    It is an `InputError`. Pass `horizon=` to `Predictive.posterior` instead.

    Parameters
    ----------
    cause : str
        Why the limit is unusable. It begins the message.

    Examples
    --------
    >>> import urnest as ur
    >>> issubclass(ur.NeedsHorizon, ur.InputError)
    True
    """

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}, so an interval from the limit is degenerate or undefined; for the next m "
            "observations, call posterior(horizon=m)"
        )


class UnseenValueWarning(UserWarning):
    """Rows to predict have a label, or a missing number, that the training rows did not have."""
