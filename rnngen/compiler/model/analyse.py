"""Builds the graph of a model as it was written, and checks that passes over time can order it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Delays, Feed, dependencies
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.notes import Notes, Origin
from rnngen.compiler.ir.types import Element, Type
from rnngen.compiler.model.graph import Model, State
from rnngen.compiler.model.shapes import Shapes, infer_shapes
from rnngen.compiler.ordering import cycles
from rnngen.compiler.syntax.shapes.translate import translate
from rnngen.compiler.syntax.tree import Declaration, Expr, Source, Workings, walk
from rnngen.errors import ModelError, Span

_MOST_NAMED = 4
_LABEL = Type((), Element.INDEX)


def analyse(source: Source) -> Model:
    """Raises `ModelError` for shapes that do not fit and recurrences that cannot be ordered."""
    shapes = infer_shapes(source.with_workings())
    analysis = _Analysis(source, shapes, set())
    if circular := analysis.circular_ends():
        analysis = _Analysis(source, shapes, circular)
    return analysis.model()


def _cycles(roots: Iterable[Node], delays: Delays) -> list[list[Node]]:
    return cycles(roots, lambda node: dependencies(node, delays))


class _Analysis:
    """`h[T]` shares its delay, and so its boundary, with `h[t-1]`, unless that delay is one of `circular`."""

    def __init__(self, source: Source, shapes: Shapes, circular: Collection[Delay]) -> None:
        self.source, (self.shapes, self.ranges) = source, shapes
        self.own_delays = {
            delay: replace(delay, series=f"{delay.series}[{'T' if delay.offset < 0 else 1}]") for delay in circular
        }
        self.series_of = {own: delay.series for delay, own in self.own_delays.items()}
        self.notes = Notes()
        self.values: dict[str, Node] = {}
        self.read_at: dict[Node, tuple[Delay, Span]] = {}  # each read of a delay, and where it first stands
        for declared in self.source.declarations.values():
            self.declare(declared)
        self.boundaries: dict[tuple[str, int], Node] = {}
        self.define(source)

    def define(self, source: Source | Workings) -> None:
        targets: dict[tuple[tuple[int, ...], str], list[str]] = {}  # `i, f = split(...)` is one equation
        for equation in sorted(source.equations.values(), key=lambda equation: equation.place):
            targets.setdefault((equation.place[:-1], equation.text), []).append(equation.name)
        for name, equation in source.equations.items():
            first, *others = targets[equation.place[:-1], equation.text][:_MOST_NAMED]
            subject = "_".join([first, *(other.rpartition(".")[2] for other in others)])
            self.values[name] = ops.Define(name, equation.per_step)(
                self.typed(name, self.build(equation.value, subject, equation.text))
            )
            self.notes.names[self.values[name]] = name
            self.notes.attribute(self.values[name], Origin(subject, equation.text, equation.span))
        self.boundaries |= {
            (name, side): self.filling(name, self.build(equation.value, f"{name}_start", equation.text))
            for side, equations in ((-1, source.before), (1, source.after))
            for name, equation in equations.items()
        }

    def element(self, name: str) -> Element:
        return Element.INDEX if name in self.source.indices else Element.REAL

    def typed(self, name: str, value: Node) -> Node:
        return ops.converted(value, self.element(name))

    def filling(self, name: str, value: Node) -> Node:
        return self.typed(name, ops.broadcast(value, self.shapes[name]))

    def circular_ends(self) -> set[Delay]:
        """The delays whose `h[1]` or `h[T]` lies on a cycle. With `x[0] = x[T]`, only the sharing makes it one."""
        circling = (node for cycle in _cycles(self.read_at, self.delays({})) for node in cycle)
        return {node.op.delay for node in circling if isinstance(node.op, ops.Final)}

    def model(self) -> Model:
        states = self.states(set(self.recurring(self.delays({}))))
        self.own_delays = {}  # the model reads no claim, so that is on none of its cycles
        values, apart = dict(self.values), self.source.workings.equations
        if apart:
            self.define(self.source.workings)
            list(self.recurring(self.delays({})))
        claims = tuple(
            (claim, self.build(claim.left, "claim", claim.text), self.build(claim.right, "claim", claim.text))
            for claim in self.source.claims
        )
        delays = self.delays(states)
        working_delays = {delay: delays.pop(delay) for delay in list(delays) if delay.series in apart}
        workings = {name: self.values[name] for name in apart}
        return Model(self.source, values, delays, states, claims, self.notes, (), workings, working_delays, self.ranges)

    def declare(self, declared: Declaration) -> None:
        name, level = declared.name, Level.STEP if declared.per_step else Level.SEQUENCE
        if declared.kind == "onehot":
            label = ops.Input(name, _LABEL, level, declared.has_gaps, *declared.shape)()
            self.notes.names[label] = f"{name}_label"
            node = ops.OneHot(*declared.shape)(label)
        elif declared.kind == "input":
            node = ops.Input(name, Type(declared.shape), level, declared.has_gaps)()
            self.notes.names[node] = f"{name}_passed"
            node = ops.without_gaps(node) if declared.has_gaps else node
        else:
            node = ops.Parameter(name, declared.shape, trained=declared.kind == "param")()
        self.values[name] = node
        self.notes.names[node] = name
        self.notes.attribute(node, Origin(name, declared.text, declared.span))

    def build(self, root: Expr, name: str, text: str) -> Node:
        nodes: dict[Expr, Node] = {}
        for expr in walk(root):
            if expr.reads:
                nodes[expr] = ops.converted(self.read(expr), Element.REAL)
            else:
                nodes[expr] = translate(expr, [nodes[arg] for arg in expr.args])
            if expr.op == "local":
                self.notes.names.setdefault(nodes[expr], expr.attr)
            self.notes.attribute(nodes[expr], Origin(name, text, expr.span))
        return nodes[root]

    def read(self, expr: Expr) -> Node:
        if expr.op == "name":
            return self.values[expr.attr]
        name, offset = expr.attr if expr.op == "step" else (expr.attr, -1 if expr.op == "last" else 1)
        if offset == 0:
            return self.values[name]
        classes = self.classes(name)
        delay = Delay(name, offset, _LABEL if classes else Type(self.shapes[name], self.element(name)))
        if expr.op != "step":
            delay = self.own_delays.get(delay, delay)
        node = ops.delayed(delay) if expr.op == "step" else ops.final(delay)
        self.read_at.setdefault(node, (delay, expr.span))
        when = expr.op if expr.op != "step" else ("prev" if offset < 0 else "next")
        self.notes.names[node] = f"{name}_{when}{abs(offset) if abs(offset) > 1 else ''}"
        return ops.OneHot(classes)(node) if classes else node

    def classes(self, name: str) -> int | None:
        declared = self.source.declarations.get(name)
        return declared.shape[0] if declared and declared.kind == "onehot" else None

    def delays(self, states: dict[str, State]) -> dict[Delay, Feed]:
        delays = {}
        for delay, _ in self.read_at.values():
            name = self.series_of.get(delay, delay.series)
            source, boundary = self.values[name], self.boundaries.get((delay.series, 1 if delay.offset > 0 else -1))
            if self.classes(name):
                source, boundary = source.args[0], ops.NO_LABEL
            boundary = boundary or (self.filling(name, ops.ZERO) if name in self.source.indices else None)
            if boundary and name in states and states[name].covers(delay):
                nothing = ops.Number(Fraction(0), delay.type.element)()  # the state is added to it
                boundary = ops.where(ops.GT(ops.StatePassed(name)(), ops.ZERO), nothing, boundary)
                self.notes.names[boundary] = f"{name}_start"
            delays[delay] = Feed(source, boundary or ops.zeros(source.shape))
            self.notes.attribute(delays[delay].boundary, self.notes.origins[source])
        return delays

    def recurring(self, delays: Delays) -> Iterator[Delay]:
        """The delays that lie on a cycle. Refuses a cycle that no single pass can follow."""
        for cycle in _cycles(self.read_at, delays):
            reads = {node: self.read_at[node] for node in cycle if node in self.read_at}
            inside = set(cycle)
            for node, (delay, span) in reads.items():
                if isinstance(node.op, ops.Final) or delays[delay].boundary in inside:
                    self.refuse_whole_sequence(self.series_of.get(delay, delay.series), span)
            steps = dict(reads.values())
            for node in cycle:
                if isinstance(node.op, ops.Total):
                    self.refuse_whole_sequence(next(iter(steps)).series, self.notes.origins[node].span)
            back = next((delay for delay in steps if delay.offset < 0), None)
            ahead = next((delay for delay in steps if delay.offset > 0), None)
            if back and ahead:
                raise ModelError(
                    f"this recurrence needs both its past, {back}, and its future, {ahead}, so no pass can order it; "
                    "write one series that runs forward and another that runs backward",
                    steps[ahead],
                )
            yield from steps

    def refuse_whole_sequence(self, name: str, span: Span) -> None:
        raise ModelError(
            f"{name} depends on a value that is known only once all of {name} is, so no pass can order it; "
            "compute that value from a separate series",
            span,
        )

    def states(self, recurring: set[Delay]) -> dict[str, State]:
        read: dict[str, list[Delay]] = {}
        for node in self.read_at:
            if isinstance(node.op, ops.Delayed):
                read.setdefault(node.op.delay.series, []).append(node.op.delay)
        states = {}
        for name in sorted(read, key=self.place_in_file):
            by_offset = sorted(read[name], key=lambda delay: delay.offset)
            if by_offset[0].offset < 0 or not recurring.isdisjoint(by_offset):
                states[name] = State(
                    by_offset[0 if by_offset[0].offset < 0 else -1], self.classes(name) or self.ranges.get(name)
                )
        return states

    def place_in_file(self, name: str) -> tuple[int, ...]:
        return (self.source.declarations.get(name) or self.source.equations[name]).place
