"""Gives a series with a boundary value of several steps a shift register, which holds the steps that are read.

The register is an ordinary series with an ordinary boundary value, and its state is what the series' own would be.
"""

import math
from dataclasses import replace
from typing import Any

from rnngen import limits
from rnngen.compiler.syntax.draft import Draft
from rnngen.compiler.syntax.shapes.foresight import Foresight
from rnngen.compiler.syntax.tree import Equation, Expr, walk
from rnngen.errors import ModelError

_END = {-1: "last", 1: "first"}  # which an empty sequence takes from that side's boundary


class Registers:
    """Making one rewrites the draft."""

    def __init__(self, draft: Draft, foresight: Foresight) -> None:
        sides = {-1: draft.before, 1: draft.after}
        tables = draft.equations, *sides.values()
        several = {
            (name, side): each for side, own in sides.items() for name, each in own.items() if each.value.op == "row"
        }
        for boundary in several.values():
            _refuse_ambiguous(boundary, foresight)
        offsets: dict[str, set[int]] = {name: {0} for name, _ in several}
        for part in walk(*(each.value for table in tables for each in table.values())) if several else ():
            if part.op == "step" and part.attr[0] in offsets:
                offsets[part.attr[0]].add(part.attr[1])
        self._depths = {(name, side): max(side * k for k in offsets[name]) for name, side in several}
        self.entries: dict[str, str] = {}  # for each register, the entry of the state that it is
        made = {place: _register(several[place], place[1], n, foresight) for place, n in self._depths.items() if n > 1}
        if made and foresight.misfit:
            raise foresight.misfit
        for table in tables if made else ():
            table |= {name: replace(each, value=self.reading(each.value)) for name, each in table.items()}
        for (name, side), (shift, start) in made.items():
            del sides[side][name]
            draft.define(shift)
            sides[side][shift.name] = start
            if all(side * k >= 0 for k in offsets[name]):
                self.entries[shift.name] = name

    def reading(self, root: Expr) -> Expr:
        """The expression, with the steps that a register holds read from there."""
        new: dict[Expr, Expr] = {}
        for part in walk(root) if self._depths else ():
            args = tuple(new[arg] for arg in part.args)
            if part.op == "grad" and args != part.args:
                held = args[0].args[0].reads
                raise ModelError(
                    f"the steps of {part.args[0].reads} are held in {held}; take the grad of that", part.span
                )
            new[part] = self._from_register(part) if args == part.args else replace(part, args=args)
        return new.get(root, root)

    def _from_register(self, read: Expr) -> Expr:
        for side, end in _END.items():
            depth = self._depths.get((read.reads or "", side))
            steps = side * read.attr[1] if read.op == "step" else int(read.op == end)
            if depth is not None and steps > max(depth, 1):
                raise ModelError(f"no equation reads {read.reads} this far away, so a claim cannot", read.span)
            if read.reads and depth and depth > 1 and steps > 0:
                register = _name(read.reads, side)
                held = replace(read, attr=(register, side) if read.op == "step" else register)
                return Expr("index", (held,), (depth - steps if side < 0 else steps - 1,), read.span, node=read.node)
        return read


def _refuse_ambiguous(boundary: Equation, foresight: Foresight) -> None:
    """A vector gives each step one number here, while NumPy would give each step all of it."""
    (rows,), steps = boundary.value.args, int(boundary.value.attr["steps"])
    now = Expr("step", (), (boundary.name, 0), boundary.span)
    if steps > 1 and foresight.shape(rows) == (steps,) == foresight.shape(now)[-1:]:
        message = (
            "this vector could be one number for each step, or the value of every step; "
            f"write v[:, None] for the first, or v[None] * ones({steps}, 1) for the second"
        )
        raise ModelError(message, rows.span)


def _name(series: str, side: int) -> str:
    return f"{series}.{'past' if side < 0 else 'future'}"


def _register(boundary: Equation, side: int, depth: int, foresight: Foresight) -> tuple[Equation, Equation]:
    """Its equation and its boundary value. Its rows are in time order."""
    span, name = boundary.span, _name(boundary.name, side)

    def make(op: str, attr: Any, *args: Expr) -> Expr:
        return Expr(op, args, attr, span, constants=boundary.value.constants)

    def joined(older: Expr, newer: Expr) -> Expr:
        return make("concat", {"axis": 0}, *(older, newer)[::-side])

    now, (rows,), given = make("step", (boundary.name, 0)), boundary.value.args, int(boundary.value.attr["steps"])
    shape, own = foresight.shape(now), foresight.shape(rows)
    if depth * math.prod(shape) > limits.ELEMENTS:
        raise ModelError(f"this many steps of {boundary.name} pass the limit of {limits.ELEMENTS} elements", span)
    if own != (given, *shape):
        rows = make("index", (slice(None), *[None] * len(shape)), rows) if len(own) == 1 else rows
        rows = make("add", None, rows, make("zeros", {"shape": (given, *shape)}))
    rows = make("index", (slice(-depth, None),), rows) if given > depth else rows
    rows = make("index", (slice(None, None, -1),), rows) if side > 0 else rows
    rows = joined(make("zeros", {"shape": (depth - given, *shape)}), rows) if given < depth else rows
    kept = make("index", (slice(1, None) if side < 0 else slice(None, -1),), make("step", (name, side)))
    shift = joined(kept, make("index", (None,), now))
    typed = f"{name}[t-1][1:], {boundary.name}[t][None]" if side < 0 else f"{boundary.name}[t][None], {name}[t+1][:-1]"
    return Equation(name, True, shift, span, f"{name}[t] = concat({typed})", boundary.place), replace(
        boundary, name=name, value=rows
    )
