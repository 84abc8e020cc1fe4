"""Chooses the formulas of a derivation and their order. Every rendering starts from this `Outline`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rnngen.compiler.derivation import Adjoint, differentiate
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import depending_on, reachable
from rnngen.compiler.model import analyse
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import cycles, postorder
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax.tree import Equation, Source
from rnngen.explain import steps, tidy
from rnngen.explain.abbreviate import abbreviate
from rnngen.explain.bypassed import bypassed_names
from rnngen.explain.claims import NoClaim, as_claim
from rnngen.explain.names import Names
from rnngen.explain.reading import AdjointReader, Reader
from rnngen.explain.terms import Ref, Term, named, parts, timed_parts

Part = Literal["forward", "backward", "parameters", "inputs", "abbreviation"]


@dataclass(frozen=True)
class Formula:
    part: Part
    left: Term
    right: Term
    claim: Term | None = None  # the right side as a claim
    no_claim: str = ""  # why a gradient of a loss has none

    def mapped(self, change: Callable[[Term], Term]) -> "Formula":
        return replace(self, right=change(self.right), claim=self.claim and change(self.claim))


@dataclass(frozen=True)
class Outline:
    source: Source
    names: Names
    formulas: tuple[Formula, ...]
    has_loss: bool
    has_state: bool
    stabilised: bool  # False if the adjoint of the stable forms has a recurrence that no name can state

    def with_abbreviations(self, *chosen: Part) -> Iterator[tuple[Part, Formula]]:
        """The formulas of these parts, each after the abbreviations that it is the first to use."""
        meanings = {f.left.attr.name: f for f in self.formulas if f.part == "abbreviation"}

        def needs(formula: Formula) -> Iterator[Formula]:
            return (meanings[term.attr.name] for term in parts(formula.right) if term.op == "short")

        seen: set[Formula] = set()
        for part in chosen:
            own = [formula for formula in self.formulas if formula.part == part]
            new = [f for f in postorder(own, lambda f: () if f in seen else needs(f)) if f not in seen]
            seen.update(new)
            yield from ((part, formula) for formula in new)

    @property
    def gradient_parts(self) -> tuple[Part, ...]:
        """Training needs no gradient by the inputs, so a model with a loss and parameters shows none."""
        trains = self.has_loss and any(formula.part == "parameters" for formula in self.formulas)
        return ("backward", "parameters") if trains else ("backward", "parameters", "inputs")


def outline_of(source: Source) -> Outline:
    """Raises `ModelError`."""
    written = analyse(source)
    adjoint = differentiate(stabilise(written, for_reading=True), "outputs" if written.loss is None else "loss")
    names = _varying_names(adjoint, bypassed_names(written, adjoint.model))
    backward = AdjointReader(adjoint, names)
    stabilised = not backward.has_unnamed_recurrence()
    if not stabilised:
        adjoint = differentiate(written, adjoint.objective)
        names = _varying_names(adjoint, set())
        backward = AdjointReader(adjoint, names)
    forward, in_file = Reader(written), Names(source)
    formulas = [*_forward(written, forward), *_gradients(backward, names, in_file)]
    rights, meanings = abbreviate([f.right for f in formulas], backward.hints | forward.hints, written.values)
    formulas = [replace(formula, right=right) for formula, right in zip(formulas, rights, strict=True)]
    formulas += [Formula("abbreviation", left, right) for left, right in meanings.items()]
    finished = tuple(formula.mapped(_finish) for formula in formulas)
    return Outline(source, in_file, finished, written.loss is not None, bool(adjoint.states), stabilised)


def _finish(term: Term) -> Term:
    term = steps.apply_shifts(term)
    return term if tidy.unspread(term).shape else tidy.unspread(term)  # a scalar may stand for a whole array


def _varying_names(adjoint: Adjoint, bypassed: set[str]) -> list[str]:
    """The names through which a gradient passes on its way to a parameter or a real input, last first."""
    model = adjoint.model
    nodes = reachable(model.values.values(), model.delays)
    kinds = {model.values[name]: declared.kind for name, declared in model.source.declarations.items()}
    varying = depending_on(lambda node: kinds.get(node) in ("param", "input"), nodes, model.delays)
    reached = {node.op.defined for node in adjoint.adjoints if isinstance(node.op, ops.Define) and node in varying}
    return [name for name in reversed(list(model.source.equations)) if name in reached and name not in bypassed]


def _forward(model: Model, reader: Reader) -> Iterator[Formula]:
    for name in (equation.name for equation in in_file_order(model.source)):
        yield Formula("forward", reader.value(name), reader.read(model.values[name].args[0]))
    for name in model.values:
        for side in (-1, 1):
            if boundary := reader.boundary(name, side):
                yield Formula("forward", named("value", Ref(name, steps.end_of(side), side), boundary.shape), boundary)


def in_file_order(source: Source, constants: bool = False) -> list[Equation]:
    """The equations of the constants, or else all the others."""
    chosen = (e for e in source.equations.values() if (e.name in source.constants) == constants)
    return sorted(chosen, key=lambda equation: equation.place)


def _gradients(reader: AdjointReader, names: Sequence[str], in_file: Names) -> Iterator[Formula]:
    declarations = reader.model.source.declarations.values()
    wanted: dict[str, Part] = {d.name: "parameters" for d in declarations if d.kind == "param"}
    wanted |= {d.name: "inputs" for d in declarations if d.kind == "input" and d.name in reader.adjoint.inputs}
    rights = {name: reader.gradient(name) for name in [*names, *wanted]}

    def same_step(name: str) -> list[str]:
        now = postorder([rights[name]], lambda term: () if term.op == "shift" else term.args)
        return [term.attr.name for term in now if term.op == "grad"]

    reads = {name: {term.attr.name for term in parts(right) if term.op == "grad"} for name, right in rights.items()}
    recurring = {name for cycle in cycles(reads, reads.__getitem__) for name in cycle}
    has_loss = reader.adjoint.objective == "loss"
    for name in postorder([*names, *wanted], same_step):
        if name == "loss" and has_loss and rights[name].op == "number":
            continue
        for formula in _cases(wanted.get(name, "backward"), name, rights[name], name in recurring, reader):
            try:
                yield replace(formula, claim=as_claim(formula.right, in_file) if has_loss else None)
            except NoClaim as reason:
                yield replace(formula, no_claim=str(reason))


def _cases(part: Part, name: str, right: Term, recurs: bool, reader: Reader) -> Iterator[Formula]:
    """A gradient at any step, and at each end where its recurrence starts."""
    left = reader.value(name, op="grad")
    yield Formula(part, left, steps.drop_plain_tests(right))
    carries = {term.attr[0] for term in timed_parts(right) if term.op == "within" and term.args[0].backward}
    for end in sorted(set(map(steps.end_of, carries)), reverse=True):
        there = steps.at_end(right, end, reader.outside)
        if recurs or not any(map(steps.is_near_end, parts(there))):  # else it is clutter
            yield Formula(part, steps.at_end(left, end, reader.outside), steps.drop_plain_tests(there))
