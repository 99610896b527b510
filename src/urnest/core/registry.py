"""The classes that a saved file may name. Loading builds no others."""

from collections.abc import Callable

from urnest.data.support import Circle
from urnest.distributions.curves import SplineDistribution
from urnest.distributions.unseen import Unseen

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def register[Class: type](name: str) -> Callable[[Class], Class]:
    """Make a dataclass, such as a rule, serialisable under a fixed name.

    Its fields are saved by name, so renaming one changes the file format.

    Parameters
    ----------
    name : str
        The name in saved files. It stays the same if the class is renamed or moved.

    Returns
    -------
    callable
        A class decorator.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @register("example.Bounds")
    ... @dataclass(frozen=True)
    ... class Bounds:
    ...     low: float
    >>> get_registered_name(Bounds)
    'example.Bounds'
    """

    def add_class(cls: Class) -> Class:
        # A notebook may define its class again; another module may not take the name.
        if (module := _CLASSES.get(name, cls).__module__) != cls.__module__:
            raise ValueError(f"the name {name!r} is already registered by module {module}")
        _CLASSES[name] = cls
        _NAMES[cls] = name
        return cls

    return add_class


def get_registered_name(cls: type) -> str | None:
    """Return the name of exactly this class, or None if it is not registered."""
    return _NAMES.get(cls)


def get_registered_class(name: str) -> type | None:
    """Return the class with this name, or None if no imported module has registered it."""
    return _CLASSES.get(name)


# These classes are in packages that cannot import the registry.
register("Circle")(Circle)
register("SplineDistribution")(SplineDistribution)
register("Unseen")(Unseen)
