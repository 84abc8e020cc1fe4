"""Makes the equations of single operators read like those that a person writes."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

_LONGEST = 110  # characters of a right side that takes in another


@dataclass
class Equation:
    names: list[str]
    is_series: bool
    text: str  # its right side
    is_main: bool = False  # that of a product or a cell, whose name says more than those of the steps after it
    boundaries: dict[str, str] = field(default_factory=dict)  # the right sides of "h[0]" and the like

    def reads(self) -> Iterator[tuple[str, str]]:
        """Each name with the step, or other simple subscript, that follows it."""
        for text in (self.text, *self.boundaries.values()):
            yield from re.findall(r"(?<![\w.\"])([A-Za-z]\w*)(?:\[([tT1][-+\d]*)\])?", text)

    def lines(self) -> Iterator[str]:
        yield f"{', '.join(name + '[t]' * self.is_series for name in self.names)} = {_plain(self.text)}"
        for left, right in self.boundaries.items():
            yield f"{left} = {_plain(right)}"


def needed(equations: list[Equation], outputs: Collection[str]) -> list[Equation]:
    by_name = {name: place for place, equation in enumerate(equations) for name in equation.names}
    found, waiting = set(), [by_name[name] for name in outputs]
    while waiting:
        if (place := waiting.pop()) not in found:
            found.add(place)
            waiting += (by_name[name] for name, _ in equations[place].reads() if name in by_name)
    return [equations[place] for place in sorted(found)]


def merged(equations: list[Equation], outputs: Collection[str]) -> list[Equation]:
    """A value that is read once, at the same step, goes into its reader while the line stays short."""
    uses = Counter(name for equation in equations for name, _ in equation.reads())
    earlier: dict[str, Equation] = {}
    renamed: dict[str, str] = {}
    gone = set()
    for equation in equations:
        for name, when in list(equation.reads()):
            inner = earlier.get(name)
            if not inner or uses[name] > 1 or (inner.is_series and when != "t") or (inner.is_main and equation.is_main):
                continue
            pattern = rf"(?<![\w.]){name}\b" + r"\[t\]" * inner.is_series
            text, count = re.subn(pattern, f"({inner.text})", equation.text)
            if count and len(text := _plain(text)) <= max(_LONGEST, len(inner.text)):
                if inner.is_main and len(equation.names) == 1 and equation.names[0] not in outputs:
                    renamed[equation.names[0]] = renamed.get(name, name)
                equation.text, equation.is_main = text, equation.is_main or inner.is_main
                gone.add(name)
        if len(equation.names) == 1 and not equation.boundaries and equation.names[0] not in outputs:
            earlier[equation.names[0]] = equation

    def rename(text: str) -> str:
        return re.sub(r"(?<![\w.])[A-Za-z]\w*", lambda word: renamed.get(word[0], word[0]), text)

    kept = [equation for equation in equations if equation.names[0] not in gone]
    for equation in kept:
        equation.names, equation.text = list(map(rename, equation.names)), rename(equation.text)
        equation.boundaries = {rename(left): rename(right) for left, right in equation.boundaries.items()}
    return kept


def _plain(text: str) -> str:
    """Without needless brackets, and spaced as in the shipped models."""
    text = ast.unparse(ast.parse(text, mode="eval")).replace(" ** ", "**").replace("'", '"')
    return re.sub(r"\[t ([-+]) ", r"[t\1", text)
