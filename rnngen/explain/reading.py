"""Reads the nodes of a model or of its `Adjoint` as terms. Nothing is differentiated here.

A node that has a name in the file is read as that name, and a node that is a name's adjoint as
`grad(name)`, so each formula goes back only as far as the next name. A transposed line is read as its
source at the other step. The formulas are for one sequence that has steps, with no state passed in.
"""

from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction

from rnngen.derivation import Adjoint
from rnngen.explain import steps, tidy
from rnngen.explain.terms import Anchor, Ref, Term, named, number, size, timed_parts
from rnngen.model.graph import Feed, Level, Line, Model, Node, bare, reachable
from rnngen.model.operations import elementwise
from rnngen.ordering import components, postorder


class Reader:
    """Reads the forward equations as they were written."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.lines: Mapping[Line, Feed] = model.lines
        self.looked_back = {line.series for line in model.lines if line.offset < 0}
        self.terms: dict[Node, Term] = {node: self.value(name) for name, node in model.values.items()}
        self.hints: dict[Term, str] = {}  # what the locals of functions are called
        self.local_names = model.notes.names
        self.forward = set(reachable([*model.values.values(), *(f.boundary for f in self.lines.values())], self.lines))
        self.counts = {node.args[1] for node in self.forward if _is_mean(node)}

    def value(self, name: str, anchor: Anchor = "t", offset: int = 0, op: str = "value") -> Term:
        source = self.model.source
        exact = source.equations[name].value.exact if name in source.constants else None
        onehot = name in source.declarations and source.declarations[name].kind == "onehot"
        step = anchor if source.is_series(name) else None
        ref = Ref(name, step, offset, bool(exact and exact > 0), onehot, name in self.looked_back)
        return named(op, ref, self.model.values[name].shape)

    def read(self, root: Node) -> Term:
        for node in postorder([root], lambda node: () if node in self.terms else self.needs(node)):
            if node not in self.terms:
                self.terms[node] = self.spell_out(node)
                if node in self.local_names:
                    self.hints.setdefault(self.terms[node], self.local_names[node])
        return self.terms[root]

    def outside(self, read: Term, side: int) -> Term:
        """What a series is before its first step (side -1) or after its last."""
        boundary = self.boundary(read.attr.name, side)
        return tidy.zero(read.shape) if boundary is None else boundary

    def boundary(self, name: str, side: int) -> Term | None:
        """The boundary value, if the file gives one and reads the series on that side."""
        if name in (self.model.source.after if side > 0 else self.model.source.before):
            for line, feed in self.model.lines.items():
                if line.series == name and line.offset * side > 0:
                    return self.read(feed.boundary)
        return None

    def needs(self, node: Node) -> Iterable[Node]:
        if node.op in ("delayed", "leftover") and not self.is_named(node.attr):
            feed = self.lines[node.attr]
            return (feed.source, feed.boundary) if node.op == "delayed" else (feed.source,)
        return () if node.op == "onehot" else node.args[3:] if _is_start(node) else node.args

    def is_named(self, line: Line) -> bool:
        return not line.adjoint and line.series in self.model.values

    def spell_out(self, node: Node) -> Term:
        """The node's own operation, on the terms of its arguments."""
        args = [self.read(needed) for needed in self.needs(node)]
        return tidy.spread(self.operation(node, args), node.shape)

    def operation(self, node: Node, args: list[Term]) -> Term:
        match node.op:
            case "onehot":
                return self.operation(node.args[0], [])
            case "delayed" | "leftover":
                return self.end_of_line(node.op, node.attr, args)
            case "cotangent":
                return self.value(node.attr, op="arriving")
            case "define" | "broadcast" | "batch_sum":
                return args[0]
            case "where" if _is_start(node):
                return args[0]
            case "matmul" | "outer":
                return tidy.build(node.op, args, node.shape)
            case "neg":
                return tidy.negate(args[0])
            case "add" | "sub":
                return tidy.add(args[0], args[1] if node.op == "add" else tidy.negate(args[1]))
            case "mul" | "times":
                return tidy.times(*args)
            case "div":
                divisor = size(int(node.args[1].attr)) if node.args[1] in self.counts else args[1]
                return tidy.product((args[0], 1), (divisor, -1))
            case "slice":
                axis, start = node.attr
                args += [size(start), size(start + node.shape[axis])]
            case "repeat" | "pool":
                runs = min(node.size, node.args[0].size)
                return tidy.linear(node.op, [args[0], size(node.attr), size(runs)], node.shape)
            case "eye":
                args = [size(node.shape[0])]
        return tidy.build(node.op, args, node.shape, node.attr)

    def end_of_line(self, op: str, line: Line, args: list[Term]) -> Term:
        end = steps.end_of(-line.offset)
        if self.is_named(line):
            return self.value(line.series, "t", line.offset) if op == "delayed" else self.value(line.series, end)
        if op == "delayed":
            return steps.carried(args[0], line.offset, args[1])
        if abs(line.offset) == 1:
            return steps.at_end(args[0], end, self.outside)
        return steps.total_at_end(args[0], -line.offset)


class AdjointReader(Reader):
    """Reads the backward pass. `names` are those whose adjoint may be called their `grad`."""

    def __init__(self, adjoint: Adjoint, names: Collection[str]) -> None:
        super().__init__(adjoint.model)
        self.adjoint = adjoint
        self.lines = adjoint.lines
        self.local_names = adjoint.notes.names
        for name, node in self.model.values.items():
            if bare(node).args and bare(node).level == node.level > Level.CONSTANT:
                self.terms.setdefault(bare(node), self.value(name))
        self.owners: dict[Node, str] = {}
        for node, g in adjoint.adjoints.items():
            if node.op == "define" and node.attr in names and g.level == node.level:
                self.own(g, node.attr)

    def own(self, g: Node, name: str) -> None:
        gradient = self.value(name, op="grad")
        if g.op == "neg":  # the sweep moves signs outward, so what follows holds only the inner node
            g, gradient = g.args[0], tidy.negate(gradient)
        is_number = g.op == "batch_sum" and g.args[0].level == Level.CONSTANT
        if not is_number and g not in self.forward and g not in self.terms:
            self.owners[g] = name
            self.terms[g] = gradient

    def has_unnamed_recurrence(self) -> bool:
        """Whether a gradient depends on itself at another step without passing through any `grad`."""
        carries = [n for n in reachable(self.adjoint.adjoints.values(), self.lines) if n.op == "delayed"]
        needs = lambda node: () if node in self.terms else tuple(self.needs(node))  # noqa: E731
        return any(len(cycle) > 1 or cycle[0] in needs(cycle[0]) for cycle in components(carries, needs))

    def gradient(self, name: str) -> Term:
        """The right side for `grad(name)`."""
        g = self.adjoint.gradient(name)
        inner = g.args[0] if g.op == "neg" else g
        term = self.spell_out(inner) if self.owners.get(inner) == name else self.read(inner)
        term = term if inner is g else tidy.negate(term)
        if term.op == "add":  # this step's own terms first, then those carried from other steps
            return tidy.add(*sorted(term.args, key=lambda part: any(p.op == "within" for p in timed_parts(part))))
        return term

    def operation(self, node: Node, args: list[Term]) -> Term:
        match node.op:
            case "stop_grad" | "surrogate":
                return args[0]
            case "add" | "sub":
                return tidy.shortest(super().operation(node, args))
            case "sigmoid" if node.args[0].op == "neg" and node not in self.forward:
                return tidy.add(number(1), tidy.negate(self.read(elementwise("sigmoid", node.args[0].args[0]))))
            case "times" if tidy.unspread(args[0]).op == "where" and args[1].partial:
                return _inside_branches(tidy.unspread(args[0]), args[1])
            case "where" if not _is_start(node):
                return _selection(tidy.where(node.attr, *args))
            case "total" if (offsets := steps.edges(args[0])) in ({1}, {-1}):
                if tidy.is_zero(steps.interior(args[0], offsets)):
                    return steps.at_end(args[0], steps.end_of(*offsets), self.outside)
        return super().operation(node, args)


def _is_start(node: Node) -> bool:
    """Whether this is the choice between a state passed in and the boundary value."""
    return node.op == "where" and node.args[0].op == "given"


def _is_mean(node: Node) -> bool:
    if node.op != "div" or node.args[0].op != "sum" or node.args[1].op != "number":
        return False
    return node.args[1].attr == Fraction(node.args[0].args[0].size, node.size) > 1


def _inside_branches(choice: Term, factor: Term) -> Term:
    """Multiply each branch, so that a factor that is undefined in a dead one is not evaluated there."""
    a, b, *branches = choice.args
    return tidy.where(choice.attr, a, b, *(tidy.times(branch, factor) for branch in branches))


def _selection(choice: Term) -> Term:
    """`where(a > b, g, where(a < b, 0, g / 2))` and its like, with `g` written once."""
    if choice.op != "where" or choice.args[3].op != "where":
        return choice
    inner = choice.args[3]
    branches = [choice.args[2], *inner.args[2:]]
    live = [branch for branch in branches if not tidy.is_zero(branch)]
    weights = [tidy.unspread(tidy.product((branch, 1), (live[0], -1))) for branch in branches]
    if len(live) < 2 or live[0].partial or any(weight.op != "number" for weight in weights):
        return choice
    otherwise = tidy.where(inner.attr, inner.args[0], inner.args[1], weights[1], weights[2])
    return tidy.times(tidy.where(choice.attr, choice.args[0], choice.args[1], weights[0], otherwise), live[0])
