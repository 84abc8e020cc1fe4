"""Finds the first line of a hand-written pass that is at fault, and the claim to report it under."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.tree import Expr, Source
from rnngen.errors import ModelError
from rnngen.proof.mistakes.replay import Replay, gradient_and_formula, is_present
from rnngen.proof.mistakes.terms import difference
from rnngen.proof.report import Unsupported


class Mistake(NamedTuple):
    first: int  # the place of the claim that fails first
    details: Mapping[int, list[str]]  # for it, and for those that it spoils


def find_mistake(source: Source, refuted: Sequence[int], derived: Sequence[str]) -> Mistake | None:
    """`derived` are the lines of `rnngen derive`."""
    parts = enumerate(map(gradient_and_formula, source.claims))
    places = [place for place, found in parts if place in refuted or (found and is_present(found[1]))]
    try:
        both = parse(source.text + "".join(f"\nassert {line}" for line in derived), source.file, source.settings)
        lines = dict(filter(None, map(gradient_and_formula, both.claims[len(source.claims) :])))
        return _mistake(Replay(both, places), refuted, lines)
    except (ModelError, Unsupported):  # such as derived lines that take the file past a limit
        return None


def _mistake(replay: Replay, refuted: Sequence[int], derived: Mapping[str, Expr]) -> Mistake | None:
    lateness, sides = replay.order.__getitem__, replay.sides
    at_fault = {place: max(sides[place], key=lateness) for place in refuted if replay.differ(*sides[place])}
    strays = [node for node in replay.guessed if replay.differ(node, replay.truths[node])]
    culprit = min([*at_fault.values(), *strays], key=lateness, default=None)
    spoiled = [place for place in refuted if culprit in reachable(sides[place], replay.delays)]
    if not culprit or not spoiled:
        return None
    first = next((place for place, node in at_fault.items() if node is culprit), spoiled[0])
    line = replay.source.claims[first].span.line
    details = {place: [f"it fails because the claim on line {line} does"] for place in spoiled if place not in at_fault}
    details[first] = ["this is the first claim to fail"] * (len(refuted) > 1)
    details[first] += _account(replay, first, culprit, derived)
    return Mistake(first, details)


def _account(replay: Replay, place: int, culprit: Node, derived: Mapping[str, Expr]) -> Iterator[str]:
    name, typed = gradient_and_formula(replay.source.claims[place]) or ("", None)
    if isinstance(culprit.op, ops.Define) and culprit in replay.truths:
        typed = replay.equations[culprit.op.defined].value
        if culprit in replay.guessed:
            name = replay.guessed[culprit]
            yield f"{culprit.op.defined}[t] starts out as grad({name}[t]), and then parts from it"
    read = set(reachable(replay.sides[place], replay.delays))
    recurring = {own: node for own, node in replay.own.items() if node in read and replay.order[node].recurs}
    derived_directions = {replay.order[g].direction for g in replay.adjoint.adjoints.values() if replay.order[g].recurs}
    whole = replay.source.with_workings()
    if forward := [own for own, node in recurring.items() if replay.order[node].direction not in derived_directions]:
        # Sensitivities run the other way, and have no term in common with the derived line.
        for equation in (equation for own in forward for equation in whole.equations_of(own)):
            yield f"it rests on line {equation.span.line}:  {equation.text}"
        return
    if typed and name in derived:
        yield from difference(replay, typed, derived, name)
    if culprit in replay.truths and replay.differ_only_at_the_ends(culprit, replay.truths[culprit]):
        yield "it is wrong only at an end of the sequence"
        for equation in (equation for own in recurring for equation in whole.equations_of(own)[1:]):
            yield f"where it reads line {equation.span.line}:  {equation.text}"
