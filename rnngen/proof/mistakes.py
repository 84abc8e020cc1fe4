"""Points at the mistake behind refuted claims about gradients: the first claim to fail, and the term that is wrong.

One slip in a hand-written pass spoils all that is computed from it. So each line is run on the true gradients, in
place of the deltas that the claims equate with them, and only a line that fails even then is at fault. All of this is
advice from a sample in doubles; the verdicts do not rest on it.
"""

import ast
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rnngen import limits
from rnngen.derivation import differentiate
from rnngen.errors import ModelError
from rnngen.ir import ops
from rnngen.ir.delays import Feed, dependencies, reachable
from rnngen.ir.graph import Level, Node
from rnngen.model import analyse
from rnngen.ordering import postorder
from rnngen.proof.kernel.gradients import Gradients
from rnngen.proof.report import Unsupported
from rnngen.proof.samples.counterexample import ORDINARY, work_of
from rnngen.proof.samples.instance import DECLARED
from rnngen.proof.samples.numeric import Run, offsets_read
from rnngen.proof.search.cuts import positions
from rnngen.syntax import parse
from rnngen.syntax.document import Document
from rnngen.syntax.tree import Claim, Equation, Expr, Source

_MOST_TERMS, _MOST_WRONG = 24, 4  # of two lines together, and of those that make up their difference
_MOST_SUSPECTS, _FARTHEST = 3, 20


class Mistake(NamedTuple):
    first: int  # the place of the claim that fails first
    details: Mapping[int, list[str]]  # for it, and for others


class _Term(NamedTuple):
    expr: Expr
    sign: int
    line: int
    shift: int = 0  # the step at which its line is read


def find_mistake(source: Source, refuted: Sequence[int], derived: Sequence[str]) -> Mistake | None:
    """`derived` are the lines of `rnngen derive`."""
    names = [*filter(None, (_about(source.claims[place]) for place in refuted))]
    wanted = {*(f"grad({name})" for name in names), *(f"grad({name}[t])" for name in (*names, *source.equations))}
    lines = [line for line in derived if line.partition(" == ")[0] in wanted]
    try:
        return _Inquiry(source, refuted, lines).mistake()
    except (ModelError, Unsupported):  # such as a derived line that takes the file past a limit
        return None


def _about(claim: Claim) -> str | None:
    """The name whose gradient is one side of the claim."""
    return next((_differentiated(side) for side in (claim.left, claim.right) if _differentiated(side)), None)


def _differentiated(side: Expr) -> str | None:
    is_plain = side.op == "grad" and (side.args[0].op == "name" or _step(side.args[0]) == 0)
    return side.args[0].reads if is_plain else None


def _step(expr: Expr) -> int | None:
    return expr.attr[1] if expr.op == "step" else None


class _Inquiry:
    def __init__(self, source: Source, refuted: Sequence[int], lines: Sequence[str]) -> None:
        self.count, self.refuted = len(source.claims), refuted
        text = source.text + "".join(f"\nassert {line}" for line in lines)
        self.source, self.document = parse(text, source.file, source.settings), Document(text, source.file)
        self.equations = self.source.with_workings().equations
        model = analyse(self.source)
        self.adjoint = differentiate(model, "loss")
        self.gradients = Gradients(model, self.adjoint)
        self.sides = {
            place: [self.gradients.resolve(side) for side in model.claims[place][1:]] for place in self._usable()
        }
        delays, derived = self.gradients.delays, [*self.adjoint.results.values(), *self.adjoint.adjoints.values()]
        self.derived = reachable(derived, delays)
        nodes = reachable([side for sides in self.sides.values() for side in sides], delays)
        self.order = positions([*derived, *nodes], delays)
        if sum(work_of(node, DECLARED) for node in self.order) * 10 > limits.PROOF_DOUBLE_WORK:
            raise Unsupported("too large to run")
        own = (
            node
            for node in sorted(set(nodes).difference(self.derived), key=self.order.__getitem__)
            if node.level > Level.CONSTANT
        )
        self.own = {node.op.defined: node for node in own if isinstance(node.op, ops.Define)}
        self.reach = min(max(map(abs, offsets_read(nodes)), default=0), _FARTHEST)
        runs = [Run(delays, DECLARED, replace(each, length=3 + 4 * self.reach)) for each in (ORDINARY[0], ORDINARY[-1])]
        self.plain = next((run for run in runs if all(np.isfinite(run.steps(n)).all() for n in derived[:1])), runs[-1])
        self.truths = self._claimed_deltas()
        self.guessed = self._unclaimed_deltas()
        self.truths |= {node: self.adjoint.gradient(name) for node, name in self.guessed.items()}
        self.run = self._run_on_truths(self.gradients)

    def _usable(self) -> list[int]:
        claims = self.source.claims[: self.count]
        return [place for place, claim in enumerate(claims) if place in self.refuted or self._delta_of(claim)]

    def _delta_of(self, claim: Claim) -> str | None:
        """The series that a claim equates with a gradient."""
        other = claim.right if _differentiated(claim.left) else claim.left
        return other.reads if _about(claim) and _step(other) == 0 and other.reads in self.equations else None

    def _claimed_deltas(self) -> dict[Node, Node]:
        deltas = ((self._delta_of(self.source.claims[place]), sides) for place, sides in self.sides.items())
        return {self.own[name]: sides[sides[0] is self.own[name]] for name, sides in deltas if name in self.own}

    def _unclaimed_deltas(self) -> dict[Node, str]:
        """The last series of a pass to start out as each gradient that no claim names."""
        found = {}
        for node in sorted(self.own.values(), key=self.order.__getitem__):
            start = 0 if self.order[node].direction > 0 else -1
            for name, value in self.gradients.model.values.items() if self.order[node].recurs else ():
                g = self.adjoint.adjoints.get(value)
                if g and g.shape == node.shape and self.order[g].recurs and g not in self.truths.values():
                    first = self.plain.steps(node)[start]
                    if node not in self.truths and first.any() and _agree(first, self.plain.steps(g)[start]):
                        found[g] = node, name
        return dict(found.values())

    # ---- Each line on the true gradients ----

    def _on_truths(self, root: Node) -> Node:
        new = dict(self.truths)
        for node in postorder([root], lambda node: () if node in self.truths else node.args):
            if node not in new:
                new[node] = node.op(*(new[arg] for arg in node.args))
        return new[root]

    def _run_on_truths(self, gradients: Gradients) -> Run:
        delays = {d: Feed(self._on_truths(f.source), self._on_truths(f.boundary)) for d, f in gradients.delays.items()}
        return Run(delays, DECLARED, self.plain.sample)

    def _line(self, node: Node) -> np.ndarray:
        """Its values at each step, by its own equation."""
        return np.array(self.run.steps(self._on_truths(node.args[0] if node in self.truths else node)))

    def _fails(self, sides: Sequence[Node]) -> bool:
        return not _agree(*(np.moveaxis(self._line(side), 0, -1) for side in sides))

    def mistake(self) -> Mistake | None:
        claims = self.source.claims
        at_fault = {place: max(self.sides[place], key=self.order.__getitem__) for place in self.refuted}
        at_fault = {place: node for place, node in at_fault.items() if self._fails(self.sides[place])}
        strays = [node for node in self.guessed if self._fails([node, self.truths[node]])]
        if not at_fault and not strays:
            return None
        culprit = min([*at_fault.values(), *strays], key=self.order.__getitem__)
        spoiled = [place for place in self.refuted if culprit in reachable(self.sides[place], self.gradients.delays)]
        if not spoiled:
            return None
        first = next((place for place, node in at_fault.items() if node is culprit), spoiled[0])
        details = {place: [f"it reads what is wrong in line {claims[first].span.line}"] for place in spoiled}
        details = {place: lines for place, lines in details.items() if place not in at_fault}
        details[first] = ["this is the first claim to fail"] * (len(self.refuted) > 1)
        if culprit in strays:
            assert isinstance(culprit.op, ops.Define)
            name, typed = self.guessed[culprit], self.equations[culprit.op.defined].value
            details[first].append(f"{culprit.op.defined}[t] starts out as grad({name}[t]), and then parts from it")
        else:
            claim, delta = claims[first], self._delta_of(claims[first])
            name = _about(claim) or ""
            typed = (
                self.equations[delta].value
                if delta in self.own
                else claim.right
                if _differentiated(claim.left)
                else claim.left
            )
        cone = reachable(self.sides[first], self.gradients.delays)
        forward = [name for name, node in self.own.items() if node in cone and self._is_a_sensitivity(node)]
        if forward:  # the derived line goes backward, and has no term in common
            details[first] += [
                f"it rests on line {e.span.line}:  {e.text}" for e in map(self.equations.__getitem__, forward)
            ]
        elif line := next((claim for claim in claims[self.count :] if _about(claim) == name), None):
            details[first] += self._difference(typed, line.right)
        return Mistake(first, details)

    def _is_a_sensitivity(self, node: Node) -> bool:
        position = self.order[node]
        return position.recurs and position.direction > 0 and node not in self.truths

    # ---- The terms of two lines ----

    def _terms(self, expr: Expr, sign: int, shift: int, opened: Collection[str]) -> Iterator[_Term]:
        """A series of the pass that stands alone as a term, and that no claim names, gives way to its own terms."""
        name = expr.reads
        if expr.op in ("add", "sub", "neg") and not self._is_in_a_function(expr):
            for place, arg in enumerate(expr.args):
                yield from self._terms(
                    arg, -sign if expr.op == "neg" or (expr.op, place) == ("sub", 1) else sign, shift, opened
                )
        elif expr.op == "step" and name in self.own and self.own[name] not in self.truths and name not in opened:
            yield from self._terms(self.equations[name].value, sign, shift + expr.attr[1], {*opened, name})
        else:
            yield _Term(expr, sign, expr.span.line, shift)

    def _is_in_a_function(self, expr: Expr) -> bool:
        functions = (each for each in self.document.statements if isinstance(each, ast.FunctionDef))
        return any(each.lineno <= expr.span.line <= (each.end_lineno or 0) for each in functions)

    def _difference(self, typed: Expr, derived: Expr) -> list[str]:
        yours, theirs = [*self._terms(typed, 1, 0, ())], [*self._terms(derived, 1, 0, self.own)]
        terms = yours + theirs
        model = analyse(replace(self.source, claims=tuple(Claim(t.expr, t.expr, t.expr.span, "") for t in terms)))
        gradients = Gradients(model, differentiate(model, "loss"))
        nodes = [gradients.resolve(node) for _, node, _ in model.claims]
        run, margin = self._run_on_truths(gradients), max(abs(term.shift) for term in terms)
        values = []
        for place, (term, node) in enumerate(zip(terms, nodes, strict=True)):
            steps = np.roll(run.steps(self._on_truths(node)), -term.shift, 0)[margin : -margin or None]
            values.append(np.moveaxis(steps, 0, -1) * term.sign * (1 if place < len(yours) else -1))
        wrong = _fewest_with_the_same_sum(values)
        lines = []
        for place in (place for place in wrong if place < len(yours)):
            step = f", read at t{yours[place].shift:+}," * bool(yours[place].shift)
            lines.append(f"line {yours[place].line}{step} has the term:  {self._spelled(yours[place])}")
        lacking = [self._spelled(terms[place]) for place in wrong if place >= len(yours)]
        if lines and not lacking:
            lines.append("and the derived line has nothing in its place")
        lines += [
            f"{'where the derived line has' if lines else 'it lacks the derived term'}:  {each}" for each in lacking
        ]
        suspects = self._suspects([nodes[place] for place in wrong if place < len(yours)], gradients)
        return lines + [
            f"it reads line {each.span.line}, which equals nothing derived:  {each.text}" for each in suspects
        ]

    def _spelled(self, term: _Term) -> str:
        assert term.expr.node
        return "- " * (term.sign < 0) + " ".join(self.document.spelling(term.expr.node).split())

    def _suspects(self, nodes: Sequence[Node], gradients: Gradients) -> list[Equation]:
        """The earliest names of the pass that the nodes read, and that are no value of the model or its adjoint."""
        read = postorder(nodes, lambda node: () if node in self.truths else dependencies(node, gradients.delays))
        names = [name for name, node in self.own.items() if node in read and node not in self.truths]
        names.sort(key=lambda name: self.order[self.own[name]])

        def is_derived(node: Node) -> bool:
            alike = (other for other in self.derived if (other.shape, other.level) == (node.shape, node.level))
            values = self._line(node)
            return any(_agree(values, self.plain.steps(other)) for other in alike)

        return [self.equations[name] for name in names if not is_derived(self.own[name])][:_MOST_SUSPECTS]


def _agree(a: np.ndarray, b: np.ndarray | list[np.ndarray]) -> bool:
    with np.errstate(all="ignore"):
        return not (np.abs(a - b) > 1e-9 * (np.abs(a) + np.abs(b) + 1e-3)).any()


def _fewest_with_the_same_sum(values: Sequence[np.ndarray]) -> Sequence[int]:
    """Or else all that no other cancels."""
    places = [k for k, a in enumerate(values) if not any(_agree(a, -b) for b in values)]
    whole = sum(values)
    for count in range(1, _MOST_WRONG + 1) if len(places) <= _MOST_TERMS else ():
        for chosen in itertools.combinations(places, count):
            if _agree(np.asarray(sum(values[k] for k in chosen)), np.asarray(whole)):
                return chosen
    return places
