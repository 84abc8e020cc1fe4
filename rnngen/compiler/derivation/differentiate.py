"""Sweeps a model in reverse and gives its `Adjoint`: the one source of the C, the printout and the proof.

Within a step the sweep is the chain rule. A delay passes its adjoint back through the transposed delay, which runs the
other way in time. A value that is shared by all steps collects the `total` of their terms, and one shared by all
sequences their `batch_sum`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from rnngen.compiler.derivation.algebra import gather
from rnngen.compiler.derivation.rules import adjoint_product, passes_gradient, pull_back
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Delays, Feed, delay_of, dependencies, depending_on, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.notes import Notes
from rnngen.compiler.ir.types import Element
from rnngen.compiler.model.graph import Model, State
from rnngen.compiler.ordering import postorder

Objective = Literal["loss", "outputs"]
_READS = (ops.delayed, ops.final)  # their adjoints are the source and the boundary of the transposed delay


@dataclass(frozen=True)
class Adjoint:
    """The gradient of the loss, or of the outputs and final state weighted by their cotangents.

    The cotangent of a final state enters as part of the boundary of its transposed delay. What the
    transposed delays of a series hold at their end is the gradient of its initial state.
    """

    model: Model
    objective: Objective
    results: Mapping[str, Node]  # the outputs, or {"loss": one sequence's loss}
    inputs: tuple[str, ...]  # those that the results need, in declared order
    states: Mapping[str, State]  # those that these inputs determine
    delays: Delays  # the model's, and the transposed ones that carry a gradient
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
    # A tangent needs all that its value needs, and their directions.
    source, primal = model.source, model.source.primal
    needing = (model.values[primal(name)] for name in ([source.loss] if objective == "loss" else results))
    read = {node.op.declared for node in reachable(needing, model.delays) if isinstance(node.op, ops.Input)}
    used = {name for name in source.declarations if primal(name) in read}
    ends = {name: ops.delayed(state.delay) for name, state in model.states.items()}
    everything = reachable([*results.values(), *ends.values()], model.delays)
    unknown = depending_on(
        lambda n: isinstance(n.op, ops.Input) and n.op.declared not in used, everything, model.delays
    )
    states = {name: state for name, state in model.states.items() if ends[primal(name)] not in unknown}

    sweep = Sweep(model.delays, model.notes.copy())
    carried = []
    if objective == "loss":
        sweep.add(results["loss"], ops.ONE, Level.SEQUENCE)
    else:
        for name, output in ((name, node) for name, node in results.items() if node.type.element is Element.REAL):
            cotangent = ops.Cotangent(name, output.type, max(output.level, Level.SEQUENCE))()
            sweep.notes.names[cotangent] = f"d{name}_out"
            sweep.add(output, cotangent, cotangent.level)
        carried = [ends[name] for name, state in states.items() if state.has_gradient]
    delays = {**model.delays, **sweep.run([*results.values(), *carried])}
    inputs = tuple(name for name in source.declarations if name in used)
    return Adjoint(model, objective, results, inputs, states, delays, sweep.adjoints, sweep.notes)


class Sweep:
    """One reverse sweep. It can run over a graph that holds the results of another."""

    def __init__(self, delays: Delays, notes: Notes) -> None:
        self.delays, self.notes = delays, notes
        self.number = 1 + max((sweep for delay in delays for sweep in delay.sweeps), default=0)
        self.terms: dict[Node, list[Node]] = {}
        self.adjoints: dict[Node, Node] = {}

    def add(self, node: Node, term: Node, level: Level) -> None:
        """Add a term that arises at `level` to the adjoint of `node`."""
        is_padded = isinstance(term.op, ops.Pad)  # the zeros around it need no summing
        inner = term.args[0] if is_padded else term
        if level == Level.STEP and node.level < Level.STEP:
            inner = ops.total(inner)
        if level >= Level.SEQUENCE and node.level < Level.SEQUENCE:
            inner = ops.batch_sum(inner)
        self.terms.setdefault(node, []).append(term.op(inner) if is_padded else inner)

    def reached_from(self, node: Node) -> Iterable[Node]:
        if delay_of(node):
            return dependencies(node, self.delays)
        return (arg for position, arg in enumerate(node.args) if passes_gradient(node, position))

    def run(self, roots: Sequence[Node]) -> dict[Delay, Feed]:
        """Find every adjoint, and return the transposed delays."""
        reached = postorder((root for root in roots if root.type.element is Element.REAL), self.reached_from)
        transposed = {delay: delay.transposed(self.number) for delay in map(delay_of, reached) if delay}
        for delay, back in transposed.items():
            self.notes.names[ops.delayed(back)] = f"d{delay.series}_carried"
            self.add(self.delays[delay].source, ops.delayed(back), Level.STEP)
            self.add(self.delays[delay].boundary, ops.final(back), Level.SEQUENCE)
        times = adjoint_product(reached)
        for node in reversed(postorder(reached, lambda node: node.args)):
            if node in self.terms:
                self.visit(node, times)
        return {
            back: Feed(*(self.adjoints.get(read(delay)) or ops.zeros(delay.type.shape) for read in _READS))
            for delay, back in transposed.items()
        }

    def visit(self, node: Node, times: ops.Function) -> None:
        g = self.adjoints[node] = gather(self.terms.pop(node))
        origin = self.notes.origins.get(node)
        origin = origin and replace(origin, backward=True)
        self.notes.attribute(g, origin)
        if node in self.notes.names and g.level > Level.CONSTANT:
            self.notes.names.setdefault(g, f"d{self.notes.names[node]}")
        level = node.op.over if isinstance(node.op, ops.SumOverRows) else node.level
        for position, arg in enumerate(node.args):
            if passes_gradient(node, position):
                self.add(arg, pull_back(node, position, g, times), level)
                self.notes.attribute(self.terms[arg][-1], origin)
