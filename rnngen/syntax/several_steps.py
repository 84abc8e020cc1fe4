"""Gives a series with a boundary value of several steps a shift register, which holds the steps that are read.

The register is an ordinary series with an ordinary boundary value, and its state is what the series' own would be.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rnngen import limits
from rnngen.errors import ModelError
from rnngen.syntax.draft import Draft
from rnngen.syntax.shapes.foresight import Foresight
from rnngen.syntax.shapes.guesses import Guesser
from rnngen.syntax.tree import Claim, Equation, Expr, walk

_END = {-1: "last", 1: "first"}  # which an empty sequence takes from that side's boundary


def add_registers(draft: Draft, claims: Sequence[Claim]) -> tuple[tuple[Claim, ...], dict[str, str]]:
    """Returns the claims, and for each register the entry of the state that it is."""
    sides = {-1: draft.before, 1: draft.after}
    several = [(side, each) for side, own in sides.items() for each in own.values() if each.value.op == "row"]
    if not several:
        return tuple(claims), {}
    tables, foresight = (draft.equations, *sides.values()), Foresight(draft, {}, Guesser())
    offsets: dict[str, set[int]] = {}
    for part in walk(*(each.value for table in tables for each in table.values())):
        if part.op == "step":
            offsets.setdefault(part.attr[0], set()).add(part.attr[1])
    depths = {(each.name, side): max(side * k for k in {0, *offsets.get(each.name, ())}) for side, each in several}
    depths = {place: depth for place, depth in depths.items() if depth > 1}
    registers = [
        _register(each, side, depths[each.name, side], foresight)
        for side, each in several
        if (each.name, side) in depths
    ]
    if foresight.misfit:
        raise foresight.misfit

    def read_from_register(part: Expr) -> Expr:
        for side, name in ((side, part.reads) for side in sides if part.reads):
            steps = side * part.attr[1] if part.op == "step" else int(part.op == _END[side])
            if steps > depths.get((name, side), 1) and name in sides[side] and sides[side][name].value.op == "row":
                raise ModelError(f"no equation reads {name} this far away, so a claim cannot", part.span)
            if steps > 0 and (name, side) in depths:
                register = _name(name, side)
                held = replace(part, attr=(register, side) if part.op == "step" else register)
                return Expr("index", (held,), (-steps if side < 0 else steps - 1,), part.span, node=part.node)
        return part

    for table in tables:
        table |= {name: replace(each, value=_rewritten(each.value, read_from_register)) for name, each in table.items()}
    claims = [
        replace(c, left=_rewritten(c.left, read_from_register), right=_rewritten(c.right, read_from_register))
        for c in claims
    ]
    entries: dict[str, str] = {}
    for (name, side), (shift, start) in zip(depths, registers, strict=True):
        del sides[side][name]
        draft.define(shift)
        sides[side][shift.name] = start
        entries |= {} if any(side * k < 0 for k in offsets[name]) else {shift.name: name}
    return tuple(claims), entries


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


def _rewritten(root: Expr, change: Callable[[Expr], Expr]) -> Expr:
    new: dict[Expr, Expr] = {}
    for part in walk(root):
        args = tuple(new[arg] for arg in part.args)
        new[part] = change(part) if args == part.args else replace(part, args=args)
    return new[root]
