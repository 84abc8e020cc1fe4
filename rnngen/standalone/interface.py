"""What the user of an export sees: its files, and the arrays of its calls."""

import math
from dataclasses import dataclass

from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import Port


@dataclass(frozen=True)
class Argument:
    """One of the caller's arrays."""

    port: Port
    type: str
    inner_type: str  # in `struct arrays`, where an index that is written is a real
    name: str  # in the header's macros
    local: str  # as a parameter, where the user's own name could hide one of ours, or be a macro of theirs
    member: str  # of `struct arrays`

    @property
    def size(self) -> int:
        return math.prod(self.port.shape)

    @property
    def per_step(self) -> bool:
        return self.port.level == Level.STEP

    @property
    def is_converted(self) -> bool:
        return self.type != self.inner_type

    @property
    def description(self) -> str:
        shape = "[steps]" * self.per_step + "".join(f"[{length}]" for length in self.port.shape)
        notes = [f"an index from 0 to {self.port.classes - 1}"] if self.port.classes else []
        notes += [f"{'negative' if self.port.classes else 'NaN'} where missing"] * self.port.has_gaps
        notes += ["indices"] * self.is_converted
        notes += [] if self.per_step else ["one for the whole sequence"]
        return f"{self.local}{shape or '[1]'}{': ' * bool(notes)}{', '.join(notes)}"


def signature(name: str) -> str:
    """In the first line of each file. It tells an earlier export, which may be replaced, from the user's own work."""
    return f"Written by `rnngen export` for {name}; edit the model, not this file."


def file_names(name: str) -> tuple[str, str, str]:
    return f"{name}.h", f"{name}.c", f"{name}_selftest.c"
