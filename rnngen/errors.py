"""Places in a model file, and the errors that users are shown in place of a traceback."""

import unicodedata
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Span:
    """A place in a file. Lines and columns count from 1, and columns count characters."""

    file: str
    line: int
    column: int
    text: str = field(repr=False)  # the whole line
    call: "tuple[str, Span] | None" = field(default=None, repr=False)  # in a layer: its name, and where it was called

    def show(self, message: str) -> str:
        """`file:line:column: message`, then the line and a caret."""
        start = max(0, self.column - 100)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : start + 200])
        indent = sum(map(_cells, shown[: self.column - 1 - start]))
        lines, call = [f"{self}: {message}", f"    {shown}", f"    {' ' * indent}^"], self.call
        while call:
            lines.append(f"{call[1]}: in {call[0]}, which is called here")
            call = call[1].call
        return "\n".join(lines)

    @property
    def path(self) -> tuple[int, ...]:
        """Orders the places of a model, from the outermost call in."""
        return *(self.call[1].path if self.call else ()), self.line, self.column

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def _cells(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


class RnngenError(Exception):
    """Something that the user can mend. The message says what."""


class ModelError(RnngenError, ValueError):
    """A mistake in a model file, or in the constants that were set for it."""

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message, span)
        self.message = message
        self.span = span

    def __str__(self) -> str:
        return self.span.show(self.message) if self.span else self.message


class BuildError(RnngenError):
    """The generated code could not be compiled or installed."""


class VerificationError(RnngenError):
    """The compiled code disagrees with the NumPy reference."""


class ModelWarning(UserWarning):
    """Something in a model file that is allowed but is probably a slip."""
