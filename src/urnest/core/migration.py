"""The migration of saved files from format version 1 to the current one.

The tables here describe version 1, so they stay fixed when the layout of a state changes.
"""

from typing import Any

from urnest.numerics.jit import Array

_CLASS_NAMES = frozendict(
    Chain="CopulaChain",
    Ensemble="MixtureEnsemble",
    Margins="ArcsinhTransform",
    Member="EnsembleMember",
    Mixture="StudentMixture",
    Summary="QuantileSketch",
    Tabulated="SplineDistribution",
)
_FIELD_NAMES: frozendict[str, dict[str, str]] = frozendict(
    Chain={"seen": "z_scores"},
    Clock={"last": "last_time", "usual_gap": "mean_interval", "gaps_seen": "interval_count"},
    Ensemble={"centre": "center"},
    Margins={"spread": "scale"},
    Mixture={"pull": "shrinkage", "floors": "min_variances"},
    Summary={"exact": "is_exact"},
    Tabulated={"centre": "center"},
)
_STATE_KEYS = frozendict(
    cells="first_values",
    codes="label_indices",
    continuous="continuous_count",
    latent="latent_density",
    learned="learned_count",
    orders="chains",
    refit_at="refit_count",
    refitted="refitted_density",
    spike_counts="atom_counts",
    spikes="atoms",
    step="rounding_step",
    summarised="sketched_count",
    summary="sketch",
    untimed="accepts_untimed",
    weight="concentration",
)
_PARTICLE_KEYS = frozendict(shares="particle_weights", base="base_weights", weights="cell_weights")

# Version 1 packs drifting numbers into one vector: a header, then the rows of the table, then the
# rows of the components. The entries that are not listed follow from the rule.
_NUMBERS_HEADER_SIZE = 32
_NUMBERS_HEADER: frozendict[str, tuple[int, type]] = frozendict(
    observation_count=(0, int),
    previous_value=(4, float),
    resolution=(5, float),
    has_ties=(6, bool),
    typical_step=(7, float),
    previous_step=(8, float),
    table_age=(9, float),
    table_score=(10, float),
    total_squared_weight=(11, float),
    total_weight=(12, float),
    data_hash=(13, int),
    next_refit_count=(14, int),
    extra_decay=(15, float),
    smoothing=(16, float),
    last_outlier_index=(17, int),
    has_recurring_outliers=(18, bool),
    lower_thinning=(19, float),
    upper_thinning=(20, float),
    remote_weight=(21, float),
    remote_burst_count=(22, float),
    remote_run_length=(23, int),
    last_remote_count=(24, int),
    slow_total_weight=(25, float),
)
_NUMBERS_BIN_COUNT = 256
_NUMBERS_TABLE_ROWS = ("bin_counts", "bin_masses", "bin_cdf", "bin_sf")
_NUMBERS_COMPONENT_ROW_COUNT = 10
_NUMBERS_COMPONENT_ROWS = frozendict(
    levels=0,
    predictive_scales=1,
    weights=2,
    scales=3,
    level_counts=4,
    scale_counts=5,
    relative_scores=8,
)
_LABELS_HEADER_ROW_COUNT = 6


def migrate_object(name: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the current name and fields of a dataclass that version 1 saved."""
    field_names = _FIELD_NAMES.get(name, {})
    renamed = {field_names.get(field, field): value for field, value in fields.items()}
    return _CLASS_NAMES.get(name, name), renamed


def migrate_content(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    """Return the current layout of the decoded content of a version 1 file."""
    if kind == "predictive":
        return content | {"state": _migrate_predictive(content["state"])}
    states = {key: _migrate_predictive(state) for key, state in content["states"].items()}
    return {
        "settings": _migrate_watch_settings(content["settings"]),
        "rule": content["rule"],
        "position": content["position"],
        "states": states,
        "time_filters": {},  # each starts from its predictive's clock, and replaces `earlier`
    }


def _migrate_watch_settings(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has the order of day and month in `dates`, and no state for other cells."""
    settings = {name: value for name, value in saved.items() if name not in ("dated", "dates")}
    if date_order := saved.get("dates"):
        settings["cells"] = {"times": {"date_order": date_order}}
    return settings


def _migrate_predictive(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has one flat dict for the counters and the state. Its keys identify the family."""
    saved = dict(saved)
    counters = {name: saved.pop(name) for name in ("n", "log_evidence", "fingerprint")}
    nested = [_migrate_predictive(inner) for inner in saved.pop("inner")]
    keys = _STATE_KEYS | _PARTICLE_KEYS if "shares" in saved else _STATE_KEYS
    learned = {keys.get(key, key): value for key, value in saved.items()}
    if "untimed" in saved:  # a drifting rule
        packed = learned.pop("state")
        if "codes" in saved:
            learned |= _unpack_drifting_labels(packed, len(saved["codes"]))
        else:
            learned |= _unpack_drifting_numbers(packed)
    elif "latent" in saved:  # `Counts` continues as an urn
        (learned["urn"],) = nested
    elif "spikes" in saved:  # `Smooth` had no urn of levels
        learned["is_discrete"] = False
    elif nested:
        learned["members"] = nested
    return counters | {"learned": learned}


def _unpack_drifting_numbers(packed: Array) -> dict[str, Any]:
    table_end = _NUMBERS_HEADER_SIZE + len(_NUMBERS_TABLE_ROWS) * _NUMBERS_BIN_COUNT
    table = packed[_NUMBERS_HEADER_SIZE:table_end].reshape(-1, _NUMBERS_BIN_COUNT)
    components = packed[table_end:].reshape(_NUMBERS_COMPONENT_ROW_COUNT, -1)
    return (
        {name: convert(packed[index]) for name, (index, convert) in _NUMBERS_HEADER.items()}
        | dict(zip(_NUMBERS_TABLE_ROWS, table, strict=True))
        | {name: components[row] for name, row in _NUMBERS_COMPONENT_ROWS.items()}
    )


def _unpack_drifting_labels(packed: Array, label_count: int) -> dict[str, Any]:
    """Six header rows precede the labels' rows. Each has a column for each rate, and one more."""
    _rates, totals, squared_totals, weights, factors, scalars = packed[:_LABELS_HEADER_ROW_COUNT]
    new_count, _closed_size, data_hash = scalars[:3]
    return {
        "totals": totals[:-1],
        "squared_totals": squared_totals[:-1],
        "weights": weights[:-1],
        "time": float(totals[-1]),
        "new_count": float(new_count),
        "return_count": float(factors[-1]),
        "data_hash": int(data_hash),
        "counts": packed[_LABELS_HEADER_ROW_COUNT:][:label_count],
    }
