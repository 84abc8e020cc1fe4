"""Sweeps a model in reverse and gives its `Adjoint`: the one source of the C, the printout and the proof.

Within a step the sweep is the chain rule. A delay line passes its adjoint back through the transposed
line, which runs the other way in time. A value that is shared by all steps collects the `total` of their
terms, and one shared by all sequences their `batch_sum`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from rnngen.derivation.algebra import gather
from rnngen.derivation.rules import passes_gradient, pull_back
from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Level, Line, Model, Node, Notes, State, depending_on, make, reachable
from rnngen.ordering import postorder

Objective = Literal["loss", "outputs"]


@dataclass(frozen=True)
class Adjoint:
    """The gradient of the loss, or of the outputs and final state weighted by their cotangents.

    The cotangent of a final state enters as part of the boundary of its transposed line. What the
    transposed lines of a series hold at their end is the gradient of its initial state.
    """

    model: Model
    objective: Objective
    results: Mapping[str, Node]  # the outputs, or {"loss": one sequence's loss}
    inputs: tuple[str, ...]  # those that the results need, in declared order
    states: Mapping[str, State]  # those that these inputs determine
    lines: Mapping[Line, Feed]  # the model's, and the transposed ones that carry a gradient
    adjoints: Mapping[Node, Node]  # of each forward node that the gradient reaches
    notes: Notes = field(repr=False)

    def gradient(self, name: str) -> Node:
        """The gradient by a parameter, an input or a named value. It may change less often than the value."""
        value = self.model.values[name]
        return self.adjoints.get(value) or ops.zeros(value.shape)


def differentiate(model: Model, objective: Objective) -> Adjoint:
    results = model.outputs
    if objective == "loss":
        assert model.loss is not None
        results = {"loss": model.loss}
    used = {n.attr for n in reachable(results.values(), model.lines) if n.op in ("input", "label")}
    ends = {name: ops.delayed(state.line, state.shape) for name, state in model.states.items()}
    everything = reachable([*results.values(), *ends.values()], model.lines)
    unknown = depending_on(lambda n: n.op in ("input", "label") and n.attr not in used, everything, model.lines)
    states = {name: state for name, state in model.states.items() if ends[name] not in unknown}

    sweep = _Sweep(model)
    carried = []
    if objective == "loss":
        sweep.add(results["loss"], ops.number(1), Level.SEQUENCE)
    else:
        for name, output in results.items():
            level = max(output.level, Level.SEQUENCE)
            cotangent = make("cotangent", (), output.shape, name, level)
            sweep.notes.names[cotangent] = f"d{name}_out"
            sweep.add(output, cotangent, level)
        carried = [ends[name] for name, state in states.items() if state.has_gradient]
    lines = sweep.run([*results.values(), *carried])
    inputs = tuple(name for name in model.source.declarations if name in used)
    return Adjoint(model, objective, results, inputs, states, {**model.lines, **lines}, sweep.adjoints, sweep.notes)


class _Sweep:
    def __init__(self, model: Model) -> None:
        self.lines = model.lines
        self.notes = model.notes.copy()
        self.terms: dict[Node, list[Node]] = {}
        self.adjoints: dict[Node, Node] = {}

    def add(self, node: Node, term: Node, level: Level) -> None:
        """Add a term that arises at `level` to the adjoint of `node`."""
        inner = term.args[0] if term.op == "pad" else term
        if level == Level.STEP and node.level < Level.STEP:
            inner = ops.total(inner)
        if level >= Level.SEQUENCE and node.level < Level.SEQUENCE:
            inner = ops.batch_sum(inner)
        term = make("pad", [inner], term.shape, term.attr) if term.op == "pad" else inner
        self.terms.setdefault(node, []).append(term)

    def reached_from(self, node: Node) -> Iterable[Node]:
        if node.op in ("delayed", "leftover"):
            return self.lines[node.attr].source, self.lines[node.attr].boundary
        return (arg for position, arg in enumerate(node.args) if passes_gradient(node, position))

    def run(self, roots: list[Node]) -> dict[Line, Feed]:
        """Find every adjoint, and return the transposed lines."""
        reached = postorder(roots, self.reached_from)
        shapes = {node.attr: node.shape for node in reached if node.op in ("delayed", "leftover")}
        for line, shape in shapes.items():
            carry = ops.delayed(line.transposed(), shape)
            self.notes.names[carry] = f"d{line.series}_carried"
            self.add(self.lines[line].source, carry, Level.STEP)
            self.add(self.lines[line].boundary, ops.leftover(line.transposed(), shape), Level.SEQUENCE)
        for node in reversed(postorder(reached, lambda node: node.args)):
            if node in self.terms:
                self.visit(node)
        return {
            line.transposed(): Feed(
                *(self.adjoints.get(end(line, shape)) or ops.zeros(shape) for end in (ops.delayed, ops.leftover))
            )
            for line, shape in shapes.items()
        }

    def visit(self, node: Node) -> None:
        g = self.adjoints[node] = gather(self.terms.pop(node))
        origin = self.notes.origins.get(node)
        origin = origin and replace(origin, backward=True)
        self.notes.attribute(g, origin)
        if node in self.notes.names and g.level > Level.CONSTANT:
            self.notes.names.setdefault(g, f"d{self.notes.names[node]}")
        for position, arg in enumerate(node.args):
            if passes_gradient(node, position):
                term = pull_back(node, position, g)
                self.add(arg, term, Level.STEP if node.op == "total" else node.level)
                self.notes.attribute(self.terms[arg][-1], origin)
