"""Builds the graph of a model as it was written, and checks that passes over time can order it."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from rnngen.errors import ModelError, Span
from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Level, Line, Model, Node, Notes, Origin, Shape, State, dependencies, make
from rnngen.model.shapes import infer_shapes
from rnngen.model.translate import translate
from rnngen.ordering import components
from rnngen.syntax.tree import Claim, Declaration, Equation, Expr, Source, walk

NO_LABEL = -1  # the label of the all-zero vector that a one-hot input is outside the sequence


def analyse(source: Source) -> Model:
    """Raises `ModelError` for shapes that do not fit and recurrences that cannot be ordered."""
    shapes = infer_shapes(source)
    analysis = _Analysis(source, shapes, set())
    if circular := analysis.circular_ends():
        analysis = _Analysis(source, shapes, circular)
    return analysis.model()


def _cycles(roots: Iterable[Node], lines: Mapping[Line, Feed]) -> Iterator[list[Node]]:
    for group in components(roots, lambda node: dependencies(node, lines)):
        if len(group) > 1 or group[0] in dependencies(group[0], lines):
            yield group


class _Analysis:
    """`h[T]` shares its line, and so its boundary, with `h[t-1]`, unless that line is one of `circular`."""

    def __init__(self, source: Source, shapes: Mapping[str, Shape], circular: Collection[Line]) -> None:
        self.source, self.shapes = source, shapes
        self.own_lines = {
            line: Line(f"{line.series}[{'T' if line.offset < 0 else 1}]", line.offset) for line in circular
        }
        self.series_of = {own: line.series for line, own in self.own_lines.items()}
        self.notes = Notes()
        self.values: dict[str, Node] = {}
        self.read_at: dict[Node, Span] = {}  # where each end of a line is first read
        for declared in self.source.declarations.values():
            self.declare(declared)
        for name, equation in self.source.equations.items():
            value = self.build(equation.value, equation)
            level = Level.STEP if equation.per_step else value.level
            self.values[name] = make("define", [value], value.shape, name, level)
            self.notes.names[self.values[name]] = name
            self.notes.attribute(self.values[name], Origin(equation.text, equation.span))
        self.boundaries = {
            (name, side): ops.broadcast(self.build(equation.value, equation), self.shapes[name])
            for side, equations in ((-1, self.source.before), (1, self.source.after))
            for name, equation in equations.items()
        }

    def circular_ends(self) -> set[Line]:
        """The lines whose `h[1]` or `h[T]` lies on a cycle. With `x[0] = x[T]`, only the sharing makes it one."""
        cycles = _cycles(self.read_at, self.lines({}))
        return {node.attr for cycle in cycles for node in cycle if node.op == "leftover"}

    def model(self) -> Model:
        states = self.states(set(self.recurring(self.lines({}))))
        self.own_lines = {}  # nothing reads a claim, so it is on no cycle
        claims = tuple((c, self.build(c.left, c), self.build(c.right, c)) for c in self.source.claims)
        return Model(self.source, self.values, self.lines(states), states, claims, self.notes)

    def declare(self, declared: Declaration) -> None:
        level = Level.STEP if declared.per_step else Level.SEQUENCE
        if declared.kind in ("param", "fixed"):
            level = Level.CALL
        if declared.kind == "onehot":
            label = make("label", (), (), declared.name, level)
            self.notes.names[label] = f"{declared.name}_label"
            node = make("onehot", [label], declared.shape)
        else:
            node = make(declared.kind, (), declared.shape, declared.name, level)
        self.values[declared.name] = node
        self.notes.names[node] = declared.name
        self.notes.attribute(node, Origin(declared.text, declared.span))

    def build(self, root: Expr, statement: Equation | Claim) -> Node:
        nodes: dict[Expr, Node] = {}
        for expr in walk(root):
            if expr.reads:
                nodes[expr] = self.read(expr)
            else:
                nodes[expr] = translate(expr, [nodes[arg] for arg in expr.args])
            if expr.op == "local":
                self.notes.names.setdefault(nodes[expr], expr.attr)
            self.notes.attribute(nodes[expr], Origin(statement.text, expr.span))
        return nodes[root]

    def read(self, expr: Expr) -> Node:
        if expr.op == "name":
            return self.values[expr.attr]
        name, offset = expr.attr if expr.op == "step" else (expr.attr, -1 if expr.op == "last" else 1)
        if offset == 0:
            return self.values[name]
        classes = self.classes(name)
        line, shape = Line(name, offset), () if classes else self.shapes[name]
        node = ops.delayed(line, shape) if expr.op == "step" else ops.leftover(self.own_lines.get(line, line), shape)
        self.read_at.setdefault(node, expr.span)
        when = expr.op if expr.op != "step" else ("prev" if offset < 0 else "next")
        self.notes.names[node] = f"{name}_{when}{abs(offset) if abs(offset) > 1 else ''}"
        return make("onehot", [node], (classes,)) if classes else node

    def classes(self, name: str) -> int | None:
        declared = self.source.declarations.get(name)
        return declared.shape[0] if declared and declared.kind == "onehot" else None

    def lines(self, states: dict[str, State]) -> dict[Line, Feed]:
        lines = {}
        for end in self.read_at:
            line, name = end.attr, self.series_of.get(end.attr, end.attr.series)
            source, boundary = self.values[name], self.boundaries.get((line.series, 1 if line.offset > 0 else -1))
            if self.classes(name):
                source, boundary = source.args[0], ops.number(NO_LABEL)
            if boundary and name in states and states[name].covers(line):
                given = make("given", (), (), name, Level.CALL)
                boundary = ops.elementwise("where", given, ops.number(0), ops.number(0), boundary, attr="gt")
                self.notes.names[boundary] = f"{name}_start"
            lines[line] = Feed(source, boundary or ops.zeros(source.shape))
            self.notes.attribute(lines[line].boundary, self.notes.origins[source])
        return lines

    def recurring(self, lines: dict[Line, Feed]) -> Iterator[Line]:
        """The lines that lie on a cycle. Refuses a cycle that no single pass can follow."""
        for cycle in _cycles(self.read_at, lines):
            steps = [node for node in cycle if node.op == "delayed"]
            inside = set(cycle)
            for end in (node for node in cycle if node in self.read_at):
                if end.op == "leftover" or lines[end.attr].boundary in inside:
                    self.refuse_whole_sequence(self.series_of.get(end.attr, end.attr.series), self.read_at[end])
            for node in cycle:
                if node.op == "total":
                    self.refuse_whole_sequence(steps[0].attr.series, self.notes.origins[node].span)
            past = [node for node in steps if node.attr.offset < 0]
            future = [node for node in steps if node.attr.offset > 0]
            if past and future:
                back, ahead = past[0].attr, future[0].attr
                raise ModelError(
                    f"this recurrence needs both its past, {back.series}[t{back.offset}], and its future, "
                    f"{ahead.series}[t+{ahead.offset}], so no pass can order it; write one series that runs "
                    "forward and another that runs backward",
                    self.read_at[future[0]],
                )
            yield from (node.attr for node in steps)

    def refuse_whole_sequence(self, name: str, span: Span) -> None:
        raise ModelError(
            f"{name} depends on a value that is known only once all of {name} is, so no pass can order it; "
            "compute that value from a separate series",
            span,
        )

    def states(self, recurring: set[Line]) -> dict[str, State]:
        offsets: dict[str, list[int]] = {}
        for end in self.read_at:
            if end.op == "delayed":
                offsets.setdefault(end.attr.series, []).append(end.attr.offset)
        states = {}
        for name in sorted(offsets, key=self.place_in_file):
            if min(offsets[name]) < 0 or any(Line(name, offset) in recurring for offset in offsets[name]):
                line = Line(name, min(offsets[name]) if min(offsets[name]) < 0 else max(offsets[name]))
                classes = self.classes(name)
                states[name] = State(line, () if classes else self.shapes[name], classes)
        return states

    def place_in_file(self, name: str) -> tuple[int, int]:
        span = (self.source.declarations.get(name) or self.source.equations[name]).span
        return span.line, span.column
