"""`species`: from the arguments to a model of each sample."""

from typing import Any, overload

from urnest.analyses.species.result import Species
from urnest.analyses.species.samples import LongTable
from urnest.analyses.species.sites import SiteComparison
from urnest.core.rule import Rule
from urnest.data.observations import NanPolicy
from urnest.data.validation import check_allocation_size, validate_integer, validate_real
from urnest.errors import InputError
from urnest.numerics.random import RandomKey, Seed
from urnest.rules.species.richness.binomial_mixture import BinomialMixtureCommunity
from urnest.rules.species.richness.community import Community
from urnest.rules.species.richness.frequencies import Frequencies
from urnest.rules.species.richness.incidences import Incidences
from urnest.rules.species.richness.poisson_mixture import PoissonMixtureCommunity
from urnest.rules.species.richness.urns import UrnCommunity


def _fit_community(
    data: Frequencies, rule: Rule | None, draw_count: int, random_key: RandomKey
) -> Community:
    if isinstance(data, Incidences):
        return BinomialMixtureCommunity(data, draw_count, random_key)
    if rule is None:
        return PoissonMixtureCommunity(data, draw_count, random_key)
    return UrnCommunity(data, draw_count, random_key, rule)


@overload
def species(counts: Any = None, *, by: None = None, **options: Any) -> Species: ...
@overload
def species(counts: Any = None, *, by: object, **options: Any) -> Species | SiteComparison: ...
def species(  # type: ignore[misc]
    counts: Any = None,
    *,
    labels: Any = None,
    frequencies: Any = None,
    units: Any = None,
    by: Any = None,
    rule: Rule | None = None,
    more: int | None = None,
    target: float | None = None,
    level: float = 0.95,
    nan_policy: NanPolicy = "raise",
    draws: int = 4000,
    rng: Seed = None,
) -> Species | SiteComparison:
    """Estimate the coverage, the new species to come and the diversity, with intervals.

    By default, each species' count is Poisson, with rates from four families that are fitted to
    the counts of the rare species and averaged by evidence. With `units`, a count is the number
    of units that contain the species, and is binomial.

    Parameters
    ----------
    counts : array_like or mapping, optional
        The raw count of each species or, with `labels`, of each row.
    labels : array_like, optional
        The species of each individual or, with `counts`, of each row.
    frequencies : mapping or array_like, optional
        Instead of both, the number of species with each count: a mapping, a table of two columns,
        or the list f_1, f_2, ….
    units : array_like, optional
        The sampling unit of each row, such as a plot or a document. Only a species' presence in
        a unit matters, and sample sizes then count units. A row with a count of 0 declares a unit.
    by : array_like, optional
        The site of each row, to compare sites. Each site has its own units.
    rule : Rule, optional
        `PitmanYor(...)` or `Dirichlet(Unseen(), ...)`, in place of the default model of
        individuals.
    more : int, optional
        The further individuals or units whose new species the table shows. By default, the
        sample size. With `by`, sites are compared at the smallest one's size plus `more`.
    target : float, optional
        The coverage whose effort the table shows. By default, the next round value not yet met.
        With `by`, the coverage at which sites are compared.
    level : float, default 0.95
        The probability of each interval.
    nan_policy : {"raise", "omit"}, default "raise"
        What to do with a missing label, unit or site. The unit of an omitted label still counts.
    draws : int, default 4000
        The number of posterior draws.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    Species or SiteComparison
        The table, and the draws of each statistic. With `by`, a comparison of the sites.

    Examples
    --------
    >>> import urnest as ur
    >>> result = species([9, 6, 5, 0], rule=ur.Dirichlet(ur.Unseen(), 1), rng=0)
    >>> result.seen, round(result.new_species(20).mean(), 1)
    (3, 0.7)
    >>> result = species(labels=list("abcabdae"), units=[1, 1, 1, 2, 2, 2, 3, 3], rng=0)
    >>> result.seen, result.sample_size
    (5, 3)
    """
    level = validate_real(level, "level", 0, 1)
    draw_count = validate_integer(draws, "draws")
    check_allocation_size(1000 * draw_count, f"{draw_count:,} draws")
    more = None if more is None else validate_integer(more, "more")
    target = None if target is None else validate_real(target, "target", 0, 1)
    if units is not None and rule is not None:
        raise InputError("rule= (--rule) models individuals, and cannot be used with units")

    def analyze_sample(data: Frequencies, site_name: str = "") -> Species:
        random_key = RandomKey.from_seed(rng, data.compute_fingerprint())
        if site_name:  # sites with equal frequencies still need independent draws
            random_key = random_key.derive(site_name)
        return Species(_fit_community(data, rule, draw_count, random_key), level, more, target)

    if units is None and by is None:
        return analyze_sample(Frequencies.parse(counts, labels, frequencies, nan_policy))
    if frequencies is not None:
        raise InputError("frequencies cannot be used with units or by; pass labels instead")
    table = LongTable.parse(counts, labels, units, by, nan_policy)
    if by is None:
        return analyze_sample(table.tabulate())
    sites = {}
    for key, rows in table.split_sites().items():
        try:
            sites[key] = analyze_sample(table.tabulate(rows), repr(key))
        except InputError as error:
            raise InputError(f"site {key!r}: {error}") from None
    return SiteComparison(sites, level, more, target)
