"""Builds the rule of each worked case in cases/rules.json."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import case

import urnest as ur

CASES = {entry["id"]: entry for entry in case("rules")["cases"]}
REJECTION_MESSAGES = frozendict(
    not_a_group=r"condition \(b\)",
    coarsening="nested",
    asymmetric_f="not symmetric",
    smoother_recursion=r"condition \(b\)",
    pitman_yor_atomic="diffuse base",
)


def parse_fractions(text):
    """Convert a fraction such as "1/3", or nested lists of them, to floats."""
    if isinstance(text, list):
        return [parse_fractions(entry) for entry in text]
    return float(Fraction(text))


def get_repeating_entry(values, index):
    return values[min(index, len(values) - 1)]


def build_kernel(spec):
    match spec["type"]:
        case "group":
            return ur.Symmetry([images.__getitem__ for images in spec["maps"]])
        case "matrix":
            return ur.Matrix(parse_fractions(spec["rows"]))
        case "partition":
            return ur.Blocks(spec["blocks"])
    return ur.PointMass()


def build_schedule(spec):
    def read_field(key):
        return parse_fractions(spec[key])

    def keep_by_reinforcement(p):
        amounts = [read_field("D1")] + [read_field("next_D_by_state")[x] for x in p.history]
        return 1 - amounts[-1] / (read_field("total") + sum(amounts))

    match spec["type"]:
        case "constant":
            return ur.Forgetting(keep=read_field("q"))
        case "dirichlet":
            return ur.Concentration(read_field("c"))
        case "list":
            return read_field("values")
        case "reinforcement":
            return ur.Reinforcement(read_field("total"), read_field("D"))
        case "latent":
            return keep_by_reinforcement
        case "last_value":
            return lambda p: read_field("by_state")[p.history[-1]] if p.n else read_field("q0")
        case "distinct":
            return lambda p: (read_field("c") + len(set(p.history))) / (read_field("c") + p.n + 1)
    raise KeyError(spec["type"])


def build_acceptance(spec):
    match spec["type"]:
        case "separating":
            return ur.Separating(spec["sets"])
        case "distance":
            points = parse_fractions(spec["points"])
            scales = parse_fractions(spec["scales"])
            return ur.Distance(scales, metric=lambda y, z: abs(points[y] - points[z]))
        case "q":
            return lambda p, y, z: 1 - 1 / (p.n + 1 + parse_fractions(spec["q"]["c"]))
        case "water":
            return ur.Ehrenfest()
    return lambda p, y, z: parse_fractions(get_repeating_entry(spec["values"], p.n)[y][z])


def build_builtin_rule(spec):
    def read_field(key):
        return parse_fractions(spec[key])

    base = dict(enumerate(parse_fractions(spec.get("base", []))))
    kernel = build_kernel(spec["kernel"]) if "kernel" in spec else None
    match spec["type"]:
        case "formula2":
            return ur.Urn(base, build_schedule(spec["q"]), kernel)
        case "sigma":
            return ur.Metropolis(base, build_acceptance(spec["f"]), kernel)
        case "refining":
            partitions = [ur.Blocks(blocks) for blocks in spec["partitions"]]
            return ur.Refining(base, build_schedule(spec["q"]), partitions)
        case "mvps":
            return ur.MeasureUrn(base, read_field("theta"), kernel)
        case "block_urn":
            return ur.Dirichlet(base, read_field("theta"), ur.Blocks(spec["blocks"]))
        case "rule_1_6":
            return ur.MeasureUrn(base, None, kernel, weights=read_field("a"))
        case "pitman_yor":
            return ur.PitmanYor(read_field("theta"), read_field("discount"))
        case "py_atomic":
            return ur.PitmanYor(read_field("theta"), read_field("discount"), base)
        case "species2":
            return ur.Urn(ur.Unseen(), build_schedule(spec["q"]))
        case "iid_mixture":
            bases = [dict(enumerate(row)) for row in read_field("rows")]
            rules = [ur.Urn(base, ur.Forgetting(keep=1)) for base in bases]
            return ur.Average(rules, read_field("weights"))
    raise KeyError(spec["type"])


def build_custom_rule(spec):
    """Return the recursion as the case file states it, without validation."""
    base = np.array(parse_fractions(spec["base"]))
    base_distribution = ur.Dirichlet(dict(enumerate(base))).fit().get_distribution()

    def predict_pitman_yor(history):
        counts = np.bincount(history, minlength=len(base))
        discount = parse_fractions(spec["discount"])
        base_weight = parse_fractions(spec["theta"]) + discount * np.count_nonzero(counts)
        masses = base_weight * base + counts - discount * (counts > 0)
        return dict(enumerate(masses / masses.sum()))

    def predict_by_recursion(history):
        masses = base
        for n, y in enumerate(history):
            if "partitions" in spec:
                kernel = ur.Blocks(get_repeating_entry(spec["partitions"], n))
            else:
                kernel = build_kernel(spec["kernel"])
            rows = kernel.to_matrix(base_distribution)
            if spec["type"] == "sigma":
                accept = build_acceptance(spec["f"])
                accepted = masses * [accept(SimpleNamespace(n=n), y, z) for z in range(len(base))]
                masses = accepted @ rows + (1 - accepted.sum()) * rows[y]
            else:
                masses = masses + (rows[y] - masses) / (n + 1 + parse_fractions(spec["q"]["c"]))
        return dict(enumerate(masses))

    return ur.Custom(predict_pitman_yor if spec["type"] == "py_atomic" else predict_by_recursion)


def build_case_rule(name):
    """Return the built-in rule of a case, or a `Custom` one where the built-in must reject it."""
    spec = CASES[name]["rule"]
    if name not in REJECTION_MESSAGES:
        return build_builtin_rule(spec)
    with pytest.raises(ur.BrokenPromise, match=REJECTION_MESSAGES[name]):
        build_builtin_rule(spec)
    return build_custom_rule(spec)
