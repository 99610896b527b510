"""The results of `check` and `check_kernel`."""

from dataclasses import asdict, dataclass
from typing import Any

from urnest.diagnostics.sufficientness import Sufficientness

PROPERTY_TITLES = frozendict(
    valid="valid",
    cid="c.i.d.",
    pair_symmetric="pair symmetric",
    exchangeable="exchangeable",
    iid="i.i.d.",
)


@dataclass(frozen=True)
class Verdict:
    """Whether one property holds, and on what grounds."""

    holds: bool | None
    """None where nothing could be tested."""
    basis: str
    """Such as "proved from structure", "not refuted up to horizon 4" or "refuted"."""
    detail: str = ""
    """The reason for a proof, or a shortest counterexample."""

    @classmethod
    def from_counterexample(cls, counterexample: str | None) -> Verdict:
        """Return the verdict of an exact test."""
        if counterexample:
            return cls(False, "refuted", counterexample)
        return cls(True, "checked exactly")

    def __str__(self) -> str:
        answer = {True: "yes", False: "no", None: "unknown"}[self.holds]
        return f"{answer}, {self.basis}" + (f": {self.detail}" if self.detail else "")


@dataclass(frozen=True)
class KernelReport:
    """The result of `check_kernel`. The conditions concern the rows divided by their masses."""

    row_masses: list[float]
    partition: list[list[Any]] | None
    """The blocks, if the kernel is the base's conditional distribution."""
    verdicts: dict[str, Verdict]

    def __getattr__(self, name: str) -> bool | None:
        """Return `balanced`, `condition_a`, `condition_b`, `reversible` or `conditional`."""
        if name not in vars(self).get("verdicts", ()):
            raise AttributeError(name)
        return self.verdicts[name].holds

    def __repr__(self) -> str:
        return "\n".join(f"kernel {name:12} {verdict}" for name, verdict in self.verdicts.items())


@dataclass(frozen=True)
class RuleReport:
    """The result of `check`. `verdicts` has the grounds for each answer."""

    horizon: int
    verdicts: dict[str, Verdict]
    kernel: KernelReport | None = None
    sufficientness: Sufficientness | None = None

    @property
    def valid(self) -> bool | None:
        """Whether every predictive is a probability distribution."""
        return self.verdicts["valid"].holds

    @property
    def cid(self) -> bool | None:
        """Whether the sequence is conditionally identically distributed: [B] Theorem 2."""
        return self.verdicts["cid"].holds

    @property
    def pair_symmetric(self) -> bool | None:
        """Whether, given the past, the next two observations can be swapped: [B] (1)."""
        return self.verdicts["pair_symmetric"].holds

    @property
    def exchangeable(self) -> bool | None:
        """Whether the order of the observations never matters: [B] Theorem 1."""
        return self.verdicts["exchangeable"].holds

    @property
    def iid(self) -> bool | None:
        """Whether the predictive never changes."""
        return self.verdicts["iid"].holds

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain Python values."""
        return asdict(self)

    def __repr__(self) -> str:
        lines = [f"{PROPERTY_TITLES[name]:19} {verdict}" for name, verdict in self.verdicts.items()]
        if self.kernel is not None:
            lines.append(repr(self.kernel))
        if (urn := self.sufficientness) is not None:
            postulates = ", ".join(name for name, holds in urn.postulates.items() if holds)
            lines.append(f"{'postulates':19} {postulates or 'none'}, up to horizon {self.horizon}")
            if urn.partition is not None:
                parameters = f"concentration {urn.concentration:.6g}, partition {urn.partition}"
                lines.append(f"{'as an urn':19} {parameters}")
            lines += urn.notes
        return "\n".join(lines)
