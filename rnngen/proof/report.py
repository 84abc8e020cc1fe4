"""What `rnngen check` found, as records and as text."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

Status = Literal["proved", "refuted", "failed", "undecided"]


class Unproved(Exception):
    """An equation of the derivation does not follow. The message says which."""


class Unsupported(Exception):
    """Something that the prover cannot speak of. The message names it."""


@dataclass(frozen=True)
class Verdict:
    """A claim is proved, refuted or undecided. The derivation is proved, failed or undecided."""

    status: Status
    subject: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [*self.subject.split("\n"), *(line for detail in self.details for line in detail.split("\n"))]
        return f"{self.status:<10} " + f"\n{'':<10} ".join(lines)


@dataclass(frozen=True, repr=False)
class Report:
    derivation: Verdict
    claims: tuple[Verdict, ...]
    first_to_fail: int | None = None  # of several refuted claims about gradients, the place of the one to mend first

    @property
    def ok(self) -> bool:
        """Whether everything was proved."""
        return all(verdict.status == "proved" for verdict in (self.derivation, *self.claims))

    def __str__(self) -> str:
        parts = [str(self.derivation)]
        if self.claims:
            counts = Counter(verdict.status for verdict in self.claims)
            summary = "Claims: " + ", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + "."
            if self.first_to_fail is not None:
                summary += f" The first to fail is on {self.claims[self.first_to_fail].subject.partition(':')[0]}."
            if counts["proved"]:
                summary += (
                    "\nA proved claim is an exact identity at the sizes named, kinks included, at every step t of every"
                    "\nlength T >= 1, for all values at which what it reads is defined."
                )
            parts += ["\n".join(map(str, self.claims)), summary]
        return "\n\n".join(parts)

    __repr__ = __str__
