"""The rows of a long table, and their frequencies at each site."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from urnest.data.columns import parse_counts
from urnest.data.encoding import EncodedLabels, encode_labels
from urnest.data.labels import get_group_indices, get_label_sort_key
from urnest.data.observations import NanPolicy
from urnest.data.space import NUMBERS
from urnest.errors import InputError
from urnest.numerics.jit import Array
from urnest.rules.species.richness.frequencies import Frequencies
from urnest.rules.species.richness.incidences import Incidences

_MAX_SITE_COUNT = 200


def _parse_amounts(counts: Any, has_units: bool) -> Array:
    """Return the counts. With units only presence matters, so cover and biomass are valid too."""
    amounts, shape = NUMBERS.parse_rows(counts)
    if shape[1:] not in ((), (1,)):
        raise InputError(
            f"the counts have shape {shape}; with units= or by=, pass the columns of a long table"
        )
    if not has_units:
        return parse_counts(amounts, len(amounts))
    if (is_invalid := ~(np.isfinite(amounts) & (amounts >= 0))).any():
        index = is_invalid.argmax()
        raise InputError(f"count {index} is {amounts[index]:g}; it must be finite and at least 0")
    return amounts


@dataclass(frozen=True, eq=False)
class LongTable:
    """A species, an amount, and optionally a unit and a site, for each row."""

    species_codes: Array
    amounts: Array
    """0 for a row without a label, which still shows that its unit was sampled."""
    units: EncodedLabels | None
    sites: EncodedLabels | None

    @classmethod
    def parse(cls, counts: Any, labels: Any, units: Any, by: Any, nan_policy: NanPolicy) -> Self:
        """Validate the arguments of `species`."""
        if nan_policy not in ("raise", "omit"):
            raise InputError(f"nan_policy is {nan_policy!r}; it must be 'raise' or 'omit'")
        if labels is None and (units is not None or counts is None):
            raise InputError("units= needs labels=, and by= needs labels= or counts")
        amounts = None if counts is None else _parse_amounts(counts, units is not None)
        if labels is None and amounts is not None:
            labels = np.arange(len(amounts))
        arguments = {"labels": labels, "units": units, "by": by}
        columns = {k: encode_labels(value) for k, value in arguments.items() if value is not None}
        codes = columns["labels"].codes
        if not len(codes):
            raise InputError("the data are empty; at least one individual is needed")
        amounts = np.ones(len(codes)) if amounts is None else amounts
        for name, sized in {**columns, "counts": amounts}.items():
            if len(sized) != len(codes):
                raise InputError(f"labels has {len(codes)} rows, but {name} has {len(sized)}")
        for name, column in columns.items():
            if column.has_missing and nan_policy == "raise":
                raise InputError(
                    f"{name} is missing (NaN or None) at position {column.codes.argmin()}; pass "
                    "nan_policy='omit' to leave such rows out"
                )
        amounts = np.where(codes < 0, 0, amounts)
        return cls(codes.clip(0), amounts, columns.get("units"), columns.get("by"))

    def split_sites(self) -> dict[Any, Array]:
        """Return the row indices of each site, in ascending order of the sites' labels."""
        assert self.sites is not None
        keys = self.sites.labels.tolist()
        if not 1 <= len(keys) <= _MAX_SITE_COUNT:
            raise InputError(
                f"by has {len(keys):,} sites, but must have 1 to {_MAX_SITE_COUNT}; if these are "
                "sampling units, pass them as units= (--unit)"
            )
        _, *groups = get_group_indices(self.sites.codes + 1)
        rows = dict(zip(keys, groups, strict=True))
        return {key: rows[key] for key in sorted(keys, key=get_label_sort_key)}

    def tabulate(self, rows: Array | slice = slice(None)) -> Frequencies:
        """Return the incidences of these rows or, without units, their abundances."""
        codes = self.species_codes[rows]
        amounts = self.amounts[rows]
        if self.units is None:
            return Frequencies.parse(np.bincount(codes, amounts), None, None, "raise")
        unit_codes = self.units.codes[rows]
        has_unit = unit_codes >= 0
        return Incidences.tabulate(codes[has_unit], unit_codes[has_unit], amounts[has_unit] > 0)
