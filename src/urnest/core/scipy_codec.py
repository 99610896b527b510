"""SciPy distributions as a name, arguments and keywords, and back."""

from typing import Any

import numpy as np
lazy from scipy import stats

from urnest.errors import InputError, NotSerializable

_NEW_STYLE_PARAMETERS = frozendict(
    {
        "Normal": ("mu", "sigma"),
        "StandardNormal": (),
        "Uniform": ("a", "b"),
        "Binomial": ("n", "p"),
        "Logistic": (),
    }
)
_MULTIVARIATE_PARAMETERS = frozendict(
    {
        "multivariate_normal": ("mean", "cov"),
        "multivariate_t": ("loc", "shape", "df"),
        "dirichlet": ("alpha",),
    }
)


def encode_scipy_distribution(base: Any) -> list[Any]:
    """Return the name, arguments and keywords that build a SciPy distribution again."""
    name = type(base).__name__
    if type(base).__module__.startswith("scipy.stats"):
        if hasattr(base, "dist"):
            family = base.dist.name
            if type(getattr(stats, family, None)) is type(base.dist):
                return [family, list(base.args), base.kwds]
        if name == "multivariate_normal_frozen" and base.cov_object.rank == base.dim:
            rebuilt = stats.multivariate_normal(base.mean, base.cov, allow_singular=True)
            if rebuilt.cov_object.rank < base.dim:  # an ill-conditioned `stats.Covariance`
                factor = np.linalg.cholesky(base.cov)
                return ["multivariate_normal", [], {"mean": base.mean, "cholesky": factor}]
        if name == "rv_sample":
            return ["rv_discrete", [], {"values": (base.xk, base.pk)}]
        for table, key in (
            (_NEW_STYLE_PARAMETERS, name),
            (_MULTIVARIATE_PARAMETERS, name.removesuffix("_frozen")),
        ):
            if key in table:
                return [key.removeprefix("Standard"), [], {k: getattr(base, k) for k in table[key]}]
    raise NotSerializable(
        f"{getattr(base, '__name__', name)} is code, and a saved file holds only data; to keep a "
        "predictive with your own function or class, use pickle"
    )


def decode_scipy_distribution(name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    constructor = getattr(stats, name)
    is_listed = name in (*_NEW_STYLE_PARAMETERS, *_MULTIVARIATE_PARAMETERS) or (
        name,
        list(keywords),
    ) == (
        "rv_discrete",
        ["values"],
    )
    if not (is_listed or isinstance(constructor, stats.rv_continuous | stats.rv_discrete)):
        raise InputError(f"{name!r} is not a distribution")
    if name in ("multivariate_normal", "multivariate_t"):
        # The file omits this flag, which has no effect on a matrix of full rank.
        keywords = keywords | {"allow_singular": True}
    if "cholesky" in keywords:
        keywords["cov"] = stats.Covariance.from_cholesky(keywords.pop("cholesky"))
    return constructor(*arguments, **keywords)
