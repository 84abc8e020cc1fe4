"""Reads the nodes of a model or of its `Adjoint` as terms. Nothing is differentiated here.

A node that has a name in the file is read as that name, and a node that is a name's adjoint as
`grad(name)`, so each formula goes back only as far as the next name. A transposed delay is read as its
source at the other step. The formulas are for one sequence that has steps, with no state passed in.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from rnngen.compiler.derivation import Adjoint
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Delays, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.types import Element
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import cycles, postorder
from rnngen.explain import steps, tidy
from rnngen.explain.terms import Anchor, Ref, Term, applied, make, named, number, size, timed_parts


class Reader:
    """Reads the forward equations as they were written."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.delays: Delays = model.delays
        self.looked_back = {delay.series for delay in model.delays if delay.offset < 0}
        self.terms: dict[Node, Term] = {node: self.value(name) for name, node in model.values.items()}
        self.hints: dict[Term, str] = {}  # what the locals of functions are called
        self.local_names = model.notes.names
        boundaries = (feed.boundary for feed in self.delays.values())
        self.forward = set(reachable([*model.values.values(), *boundaries], self.delays))
        self.counts = {node.args[1] for node in self.forward if _is_mean(node)}

    def value(self, name: str, anchor: Anchor = "t", offset: int = 0, op: str = "value") -> Term:
        source = self.model.source
        exact = source.equations[name].value.exact if name in source.constants else None
        declared = source.declarations.get(name)
        onehot = bool(declared and declared.kind == "onehot" and not declared.has_gaps)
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
            for delay, feed in self.model.delays.items():
                if delay.series == name and delay.offset * side > 0:
                    return self.read(feed.boundary)
        return None

    def needs(self, node: Node) -> Iterable[Node]:
        match node.op:
            case ops.DelayRead(delay) if not self.is_named(delay):
                feed = self.delays[delay]
                return (feed.source, feed.boundary) if isinstance(node.op, ops.Delayed) else (feed.source,)
            case ops.OneHot() if self.is_declared(node.args[0]):
                return ()
            case ops.Convert() if self.is_declared(node.args[0]):
                return ()
            case ops.Observed():
                return ()
            case ops.Where():
                return node.args[2:] if _is_start(node) else (*node.args[0].args, *node.args[1:])
        return node.args

    def is_declared(self, label: Node) -> bool:
        """Whether it is that of a one-hot input, at whatever step."""
        name = label.op.delay.series if isinstance(label.op, ops.DelayRead) else getattr(label.op, "declared", "")
        return label.type.element is Element.INDEX and name in self.model.source.declarations

    def one_hot_input(self, label: Node) -> Term:
        return self.value(label.op.declared) if isinstance(label.op, ops.Input) else self.operation(label, [])

    def unnamed(self, name: str, node: Node) -> Term:
        return named("value", Ref(name, "t" if node.level == Level.STEP else None), node.shape)

    def is_named(self, delay: Delay) -> bool:
        return not delay.adjoint and delay.series in self.model.values

    def spell_out(self, node: Node) -> Term:
        """The node's own operation, on the terms of its arguments."""
        args = [self.read(needed) for needed in self.needs(node)]
        return tidy.spread(self.operation(node, args), node.shape)

    def operation(self, node: Node, args: list[Term]) -> Term:
        match node.op:
            case ops.Number(value):
                return number(value)
            case ops.Count(count):
                return size(count)
            case ops.Pi() | ops.SequenceLength():
                return make(node.op.name, (), ())
            case ops.OneHot(classes) if not args:
                vector = self.one_hot_input(node.args[0])
                return (
                    vector if vector.shape == node.shape else tidy.linear(ops.Pad(0, 0, classes), [vector], node.shape)
                )
            case ops.Convert() if not args:  # its label, which is -1 if it is all zeros
                vector = self.one_hot_input(node.args[0])
                places = tidy.add(applied(ops.Arange(*vector.shape)), number(1))
                return tidy.add(applied(ops.Sum((0,)), tidy.times(vector, places)), number(-1))
            case ops.Observed():
                return make(node.op, [self.value(node.args[0].op.attributes["declared"])], node.shape)
            case ops.Step(from_end):
                step = self.unnamed("t", node)
                return tidy.add(make("length", (), ()), number(1), tidy.negate(step)) if from_end else step
            case ops.Draw(site=site):
                return self.unnamed(f"{node.op.name}_{site + 1}", node)
            case ops.Training():
                return self.unnamed("training", node)
            case ops.DelayRead():
                return self.read_of_delay(node.op, args)
            case ops.Cotangent(output):
                return self.value(output, op="arriving")
            case ops.Define() | ops.Broadcast() | ops.BatchSum() | ops.Convert():
                return args[0]
            case ops.Total():
                return tidy.total(args[0])
            case ops.Where():
                return args[0] if _is_start(node) else tidy.elementwise("where", args, node.args[0].op)
            case ops.NEG:
                return tidy.negate(args[0])
            case ops.ADD | ops.SUB:
                return tidy.add(args[0], args[1] if node.op is ops.ADD else tidy.negate(args[1]))
            case ops.Function(multiplies=True):
                return tidy.times(*args)
            case ops.DIV:
                divisor = size(int(args[1].attr)) if node.args[1] in self.counts else args[1]
                return tidy.product((args[0], 1), (divisor, -1))
            case ops.Softmax(axes) if len(axes) > 1:  # from a logsumexp; the language's softmax has one axis
                (scores,) = node.args
                return self.read(ops.EXP(ops.SUB(scores, node.op.restored(ops.LogSumExp(axes)(scores), scores))))
            case ops.Contract() | ops.MatrixProduct() | ops.Convolution() | ops.Solve():
                return tidy.build(replace(node.op, adjoint=None), args, node.shape)
        return tidy.build(node.op, args, node.shape)

    def read_of_delay(self, read: ops.DelayRead, args: list[Term]) -> Term:
        delay, at_a_step = read.delay, isinstance(read, ops.Delayed)
        end = steps.end_of(-delay.offset)
        if self.is_named(delay):
            return self.value(delay.series, "t", delay.offset) if at_a_step else self.value(delay.series, end)
        if at_a_step:
            return steps.carried(args[0], delay.offset, args[1])
        if abs(delay.offset) == 1:
            return steps.at_end(args[0], end, self.outside)
        return steps.total_at_end(args[0], -delay.offset)


class AdjointReader(Reader):
    """Reads the backward pass. `names` are those whose adjoint may be called their `grad`."""

    def __init__(self, adjoint: Adjoint, names: Collection[str]) -> None:
        super().__init__(adjoint.model)
        self.adjoint = adjoint
        self.delays = adjoint.delays
        self.local_names = adjoint.notes.names
        for name, node in self.model.values.items():
            if (inner := ops.bare(node)).args and inner.level == node.level > Level.CONSTANT:
                self.terms.setdefault(inner, self.value(name))
        self.owners: dict[Node, str] = {}
        for node, g in adjoint.adjoints.items():
            if isinstance(node.op, ops.Define) and node.op.defined in names and g.level == node.level:
                self.own(g, node.op.defined)

    def own(self, g: Node, name: str) -> None:
        gradient = self.value(name, op="grad")
        if g.op is ops.NEG:  # the sweep moves signs outward, so what follows holds only the inner node
            g, gradient = g.args[0], tidy.negate(gradient)
        is_number = isinstance(g.op, ops.BatchSum) and g.args[0].level == Level.CONSTANT
        if not is_number and g not in self.forward and g not in self.terms:
            self.owners[g] = name
            self.terms[g] = gradient

    def has_unnamed_recurrence(self) -> bool:
        """Whether a gradient depends on itself at another step without passing through any `grad`."""
        carries = [n for n in reachable(self.adjoint.adjoints.values(), self.delays) if isinstance(n.op, ops.Delayed)]
        return bool(cycles(carries, lambda node: () if node in self.terms else self.needs(node)))

    def gradient(self, name: str) -> Term:
        """The right side for `grad(name)`."""
        g = self.adjoint.gradient(name)
        inner = g.args[0] if g.op is ops.NEG else g
        term = self.spell_out(inner) if self.owners.get(inner) == name else self.read(inner)
        term = term if inner is g else tidy.negate(term)
        if term.op == "add":  # this step's own terms first, then those carried from other steps
            return tidy.add(*sorted(term.args, key=lambda part: any(p.op == "within" for p in timed_parts(part))))
        return term

    def operation(self, node: Node, args: list[Term]) -> Term:
        match node.op:
            case ops.GradientOverride():
                return args[0]
            case ops.ADD | ops.SUB:
                return tidy.shortest(super().operation(node, args))
            case ops.SIGMOID if node.args[0].op is ops.NEG and node not in self.forward:
                return tidy.add(number(1), tidy.negate(self.read(ops.SIGMOID(node.args[0].args[0]))))
            case ops.MUL_NO_NAN | ops.MUL_OR_ZERO if tidy.unspread(args[0]).op == "where" and args[1].partial:
                return _inside_branches(tidy.unspread(args[0]), args[1])
            case ops.Where() if not _is_start(node):
                return _selection(super().operation(node, args))
            case ops.Total() if (offsets := steps.edges(args[0])) in ({1}, {-1}):
                if tidy.is_zero(steps.interior(args[0], offsets)):
                    return steps.at_end(args[0], steps.end_of(*offsets), self.outside)
        return super().operation(node, args)


def _is_start(node: Node) -> bool:
    """Whether this is the choice between a state passed in and the boundary value."""
    return isinstance(node.op, ops.Where) and isinstance(node.args[0].args[0].op, ops.StatePassed)


def _is_mean(node: Node) -> bool:
    """Whether this divides a sum by its number of terms, as a plain number. One that follows constants is a `Count`."""
    if node.op is not ops.DIV or not isinstance(node.args[1].op, ops.Number):
        return False
    summed = node.args[0].args[0] if isinstance(node.args[0].op, ops.Reshape) else node.args[0]
    return isinstance(summed.op, ops.Sum) and node.args[1].op.value == summed.args[0].size // summed.size > 1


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
