"""What an expression of a random model may read."""

from dataclasses import dataclass, replace

CONSTANT, CALL, SEQUENCE, STEP = range(4)  # how often a value changes


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]
    level: int
    # Inside its own recurrence a series is read on one side only: -1 for t-k, 1 for t+k, 0 for t.
    direction: int | None = None

    @property
    def is_complete(self):
        """Whether all of its steps are known, which is not so inside its own recurrence."""
        return self.direction is None


@dataclass(frozen=True)
class Scope:
    values: tuple[Value, ...]
    level: int
    in_function: bool = False

    def each_step(self):
        """Of a series that is complete before this expression reads it."""
        return replace(self, level=STEP, values=tuple(value for value in self.values if value.is_complete))
