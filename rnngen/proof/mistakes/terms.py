"""The terms by which a typed line differs from the derived one."""

import ast
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rnngen.compiler.derivation import differentiate
from rnngen.compiler.ir.delays import Delays, dependencies
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.model import analyse
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.tree import Claim, Equation, Expr, names_read
from rnngen.proof.kernel.gradients import Gradients
from rnngen.proof.mistakes.replay import Replay, agree, by_step

_MOST_TERMS, _MOST_WRONG = 24, 4  # of two lines together, and of those that make up their difference
_MOST_SUSPECTS = 3


class _Term(NamedTuple):
    expr: Expr
    sign: int = 1
    shift: int = 0  # the step at which its line is read


class _Comparison(NamedTuple):
    extra: list[tuple[_Term, Node]]  # the typed terms that the derived line lacks
    missing: list[_Term]
    shared: int
    delays: Delays


def difference(replay: Replay, typed: Expr, derived: Mapping[str, Expr], name: str) -> Iterator[str]:
    """From the derived line for a name. If a wrong term reads a wrong line, that line is compared in its place."""
    document = Document(replay.source.text, replay.source.file)
    found = _compared(replay, typed, derived[name], document)
    suspects = _suspects(replay, [node for _, node in found.extra], found.delays)
    for suspect in suspects[:1]:
        own, values = replay.own[suspect.name], replay.adjoint.model.values
        alike = (other for other in derived if (values[other].shape, values[other].level) == (own.shape, own.level))
        tried = {other: replay.supposing(own, other) for other in alike}
        nearer = {other: _compared(each, suspect.value, derived[other], document) for other, each in tried.items()}
        if nearer and nearer[other := max(nearer, key=lambda other: nearer[other].shared)].shared:
            yield f"it reads {suspect.name}, which is nearly grad({other})"
            replay, found, suspects = tried[other], nearer[other], []
    for term, _ in found.extra:
        step = f", read at t{term.shift:+}," * bool(term.shift)
        yield f"line {term.expr.span.line}{step} has the term:  {_spelled(term, document)}"
    if found.extra and not found.missing:
        yield "and the derived line has nothing in its place"
    opening = "where the derived line has" if found.extra else "it lacks the derived term"
    yield from (f"{opening}:  {_spelled(term, document)}" for term in found.missing)
    yield from (f"it reads line {each.span.line}, which equals nothing derived:  {each.text}" for each in suspects)
    read = names_read(term.expr for term, _ in found.extra if not suspects)
    for each in (replay.equations[own] for own in read if own in replay.own and replay.own[own] not in replay.truths):
        yield f"it reads line {each.span.line}:  {each.text}"


def _compared(replay: Replay, typed: Expr, derived: Expr, document: Document) -> _Comparison:
    yours, theirs = (list(_terms(_Term(line), replay, document, ())) for line in (typed, derived))
    terms = yours + theirs
    model = analyse(replace(replay.source, claims=tuple(Claim(t.expr, t.expr, t.expr.span, "") for t in terms)))
    gradients = Gradients(model, differentiate(model, "loss"))
    nodes = [gradients.resolve(node) for _, node, _ in model.claims]
    run, margin = replay.run_on_truths(gradients.delays), max(abs(term.shift) for term in terms)
    signs = [term.sign for term in yours] + [-term.sign for term in theirs]
    steps = (np.roll(by_step(run.steps(replay.on_truths(n))), -t.shift, -1) for t, n in zip(terms, nodes, strict=True))
    values = [sign * own[..., margin : -margin or None] for sign, own in zip(signs, steps, strict=True)]
    wrong = _fewest_with_the_same_sum(values)
    extra = [(terms[place], nodes[place]) for place in wrong if place < len(yours)]
    missing = [terms[place] for place in wrong if place >= len(yours)]
    return _Comparison(extra, missing, len(yours) - len(extra), gradients.delays)


def _terms(whole: _Term, replay: Replay, document: Document, opened: Collection[str]) -> Iterator[_Term]:
    """A series of the pass that stands alone as a term, and is no delta, gives way to its own terms."""
    expr, sign, shift = whole
    name = expr.reads or ""
    functions = (each for each in document.statements if isinstance(each, ast.FunctionDef))
    is_in_a_function = any(each.lineno <= expr.span.line <= (each.end_lineno or 0) for each in functions)
    if expr.op in ("add", "sub", "neg") and not is_in_a_function:
        signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[expr.op]
        for arg, own in zip(expr.args, signs, strict=True):
            yield from _terms(_Term(arg, sign * own, shift), replay, document, opened)
    elif expr.op == "step" and name in replay.own and replay.own[name] not in replay.truths and name not in opened:
        line = _Term(replay.equations[name].value, sign, shift + expr.attr[1])
        yield from _terms(line, replay, document, {*opened, name})
    else:
        yield whole


def _spelled(term: _Term, document: Document) -> str:
    assert term.expr.node
    return "- " * (term.sign < 0) + " ".join(document.spelling(term.expr.node).split())


def _fewest_with_the_same_sum(values: Sequence[np.ndarray]) -> Sequence[int]:
    """Or else all that no other cancels."""
    places = [place for place, a in enumerate(values) if not any(agree(a, -b) for b in values)]
    whole = np.asarray(sum(values))
    for count in range(1, _MOST_WRONG + 1) if len(places) <= _MOST_TERMS else ():
        for chosen in itertools.combinations(places, count):
            if agree(np.asarray(sum(values[place] for place in chosen)), whole):
                return chosen
    return places


def _suspects(replay: Replay, nodes: Sequence[Node], delays: Delays) -> list[Equation]:
    """The earliest names of the pass that the nodes read, and that are no value of the model or of its adjoint."""
    read = set(postorder(nodes, lambda node: () if node in replay.truths else dependencies(node, delays)))

    def is_derived(node: Node) -> bool:
        alike = (other for other in replay.derived if (other.shape, other.level) == (node.shape, node.level))
        return any(agree(replay.line(node), by_step(replay.as_typed.steps(other))) for other in alike)

    names = (name for name, node in replay.own.items() if node in read and node not in replay.truths)
    return [replay.equations[name] for name in names if not is_derived(replay.own[name])][:_MOST_SUSPECTS]
