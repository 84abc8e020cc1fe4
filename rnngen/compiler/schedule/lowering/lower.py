"""Spells the primitives out in the `operations` that are scheduled."""

import math
import string
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Feed
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import Type, squeeze
from rnngen.compiler.schedule.lowering import arrange
from rnngen.compiler.schedule.lowering.arrange import apply, squeezed, unsqueezed
from rnngen.compiler.schedule.lowering.connect import CLOCK_BITS, TRAINING_PIECE
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.lowering.linear_algebra import matrix_function
from rnngen.compiler.schedule.lowering.operations import Call, Load, Put, Select, Summed
from rnngen.compiler.schedule.lowering.products import Contraction, Factor, product, summed_product
from rnngen.compiler.schedule.memory import Role
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import Kind

_LENGTH = Call(Kind.LENGTH, (), Level.SEQUENCE)()


def lower(graph: Graph, target: Target) -> Graph:
    lowering = _Lowering(graph, target)
    # A read of a delay is a leaf, so the delays keep their types until all else is lowered.
    graph = graph.rewrite(lowering.visit)
    delays = {_squeezed(d): Feed(squeezed(feed.source), squeezed(feed.boundary)) for d, feed in graph.delays.items()}
    return replace(graph, delays=delays).pruned()


def _squeezed(delay: Delay) -> Delay:
    return replace(delay, type=Type(squeeze(delay.type.shape)))


class _Lowering:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        self.ports = {(port.role, port.name): port for port in graph.ports}
        # An empty sequence has no loss. Its final state is its boundary, and that can have a cotangent.
        self.empty_sequences_count = any(port.role in (Role.COTANGENT, Role.STATE_COTANGENT) for port in graph.ports)
        self.new: dict[Node, Node] = {}

    def visit(self, node: Node, args: list[Node]) -> Node:
        self.new[node] = self.lowered(node, args)
        return self.new[node]

    def lowered(self, node: Node, args: list[Node]) -> Node:
        """In the node's own shape, as a view if that has axes of length 1."""
        match node.op:
            case ops.Number(value):
                return ops.number(value)
            case ops.Arange() | ops.Compare():  # a test is made by the `Select` that reads it
                return node
            case ops.View():
                return rebuilt(node, args)
            case ops.Convert():
                return args[0]
            case Put():
                return node.op(arrange.without_regrouping(squeezed(args[0])))
            case ops.Reshape(shape):
                return arrange.reshape(args[0], shape)
            case ops.Uniform(shape, site, _, second, in_training):
                draw = Call(
                    Kind.DRAW,
                    squeeze((math.prod(shape),)),
                    node.level,
                    stream=2 * site + second,
                    in_training=in_training,
                )
                return arrange.reshape(draw(self.clock()), shape)
            case ops.Function():
                return self.function(node, node.op, args)
            case ops.Where():
                test = node.args[0]
                assert isinstance(test.op, ops.Compare)
                return apply(Select(test.op), *(self.new[side] for side in test.args), *args[1:])
            case ops.OneHot():
                return self.where_one(node, ops.ONE)
            case ops.Sum() if picked := self.picked(node):
                return picked
            case ops.Reduction(axes):
                return arrange.reduce_along(type(node.op), args[0], axes)
            case ops.Contract():
                return product(self.contraction(node, node.op), self.target)
            case ops.MatrixFunction():
                return matrix_function(node.op, args)
            case ops.BatchSum():
                is_total = isinstance(node.args[0].op, ops.Total)
                return self.summed(
                    *((node.args[0].args[0], Level.STEP) if is_total else (node.args[0], Level.SEQUENCE))
                )
        return unsqueezed(self.without_short_axes(node, args), node.shape)

    def without_short_axes(self, node: Node, args: list[Node]) -> Node:
        shape = squeeze(node.shape)
        long_axes = [axis for axis, length in enumerate(node.shape) if length > 1]
        match node.op:
            case ops.Parameter(name):
                return Load(self.ports[Role.PARAM, name], shape)()
            case ops.Input(name):
                port = self.ports[Role.INPUT, name]
                return (Call(Kind.LABEL, (), port.level, port=port) if port.classes else Load(port, shape))()
            case ops.Cotangent(name):
                load = Load(self.ports[Role.COTANGENT, name], shape)()
                return arrange.where_positive(_LENGTH, load) if node.level == Level.SEQUENCE else load
            case ops.SequenceLength():
                return _LENGTH
            case ops.Step(from_end):
                step = Call(Kind.STEP, (), Level.STEP)
                return ops.ADD(self.steps_so_far(), ops.SUB(_LENGTH, step())) if from_end else step(self.clock())
            case ops.Training():
                return views.view(self.clock(), (), (TRAINING_PIECE,), ())
            case ops.StatePassed(series):
                return Call(Kind.STATE_PASSED, (), Level.CALL, port=self.ports[Role.STATE, series])()
            case ops.DelayRead(delay):
                return type(node.op)(_squeezed(delay))()
            case ops.Concat(axis):
                return ops.Concat(long_axes.index(axis))(*(views.permuted(part, long_axes) for part in args))
            case ops.Cumsum(axis, from_end):
                if axis not in long_axes:
                    return squeezed(args[0])
                return Call(Kind.CUMSUM, shape, axis=long_axes.index(axis), from_end=from_end)(squeezed(args[0]))
            case ops.Total():
                return Call(Kind.TOTAL, shape)(Call(Kind.ACCUMULATE, shape, Level.STEP)(squeezed(args[0])))
        raise TypeError(f"{node} is no primitive")

    def clock(self) -> Node:
        port = self.ports[Role.INPUT, ops.CLOCK]
        return Load(port, port.shape)()

    def steps_so_far(self) -> Node:
        low, high = (views.view(self.clock(), (), (piece,), ()) for piece in (0, 1))
        return ops.ADD(low, ops.MUL(high, ops.number(2**CLOCK_BITS)))

    # ---- One-hot values ----

    def function(self, node: Node, function: ops.Function, args: list[Node]) -> Node:
        for place, hot in enumerate(node.args if function.multiplies else ()):
            if isinstance(hot.op, ops.OneHot):  # selecting keeps a logit of -inf in another class out of the loss
                return self.where_one(hot, args[1 - place])
        return apply(function, *args)

    def where_one(self, hot: Node, value: Node) -> Node:
        assert isinstance(hot.op, ops.OneHot)
        axes = [axis - (axis > hot.op.axis) if axis != hot.op.axis else None for axis in range(hot.rank)]
        label = views.arranged(self.new[hot.args[0]], hot.shape, axes)
        positions = views.arranged(ops.arange(hot.op.classes), hot.shape, [0 if a is None else None for a in axes])
        return apply(Select(ops.EQ), label, positions, value, ops.ZERO)

    def label_of(self, node: Node) -> Node | None:
        is_vector = isinstance(node.op, ops.OneHot) and node.rank == 1 and node.size > 1 and node.level > Level.CALL
        return self.new[node.args[0]] if is_vector else None

    def picked(self, node: Node) -> Node | None:
        """dot(y, v), for a one-hot y, is one element of v."""
        factors = node.args[0].args if node.args[0].op.multiplies else ()
        for hot, other in (factors, factors[::-1]) if factors else ():
            if (label := self.label_of(hot)) and other.shape == hot.shape:
                return _gather(self.new[other], label)
        return None

    # ---- Products and gradients ----

    def contraction(self, node: Node, op: ops.Contract) -> Contraction:
        a, b = (
            Factor(self.new[arg], labels, self.label_of(arg), op.adjoint == place)
            for place, (arg, labels) in enumerate(zip(node.args, op.operands, strict=True))
        )
        return Contraction(a, b, op.result, node.shape)

    def as_contraction(self, node: Node) -> Contraction | None:
        """Also for an outer product that is spelled with broadcasting."""
        if isinstance(node.op, ops.Contract):
            return self.contraction(node, node.op)
        if not node.op.multiplies or node.rank < 2 or not all(arg.shape for arg in node.args):
            return None
        labels = string.ascii_letters[: node.rank]
        factors: list[Factor] = []
        for arg in map(self.new.__getitem__, node.args):
            axes = arrange.moving_axes(arg)
            factors.append(Factor(views.permuted(arg, axes), "".join(labels[axis] for axis in axes), None, not factors))
        is_whole = all(
            n == 1 or any(label in f.labels for f in factors) for label, n in zip(labels, node.shape, strict=True)
        )
        return Contraction(factors[0], factors[1], labels, node.shape) if is_whole else None

    def summed(self, term: Node, over: Level) -> Node:
        """The sum of a term over all steps or over all sequences. Rearranging it can wait until after the sum."""
        waiting = []
        while self.can_wait(term):
            waiting.append(term)
            term = term.args[0]
        total = self.summed_as_it_lies(term, over)
        for node in reversed(waiting):
            total = arrange.reshape(total, node.shape) if isinstance(node.op, ops.Reshape) else rebuilt(node, [total])
        return total

    def can_wait(self, term: Node) -> bool:
        if ops.constant(term) == 0:
            return False
        if isinstance(term.op, ops.View):
            return term.size >= term.args[0].size or self.as_contraction(term.args[0]) is not None
        return isinstance(term.op, ops.Reshape)

    def summed_as_it_lies(self, term: Node, over: Level) -> Node:
        def counted(value: Node) -> Node:
            is_masked = over == Level.SEQUENCE and not self.empty_sequences_count
            return arrange.where_positive(_LENGTH, value) if is_masked else value

        if ops.constant(term) == 0:
            return self.new[term]
        contraction = self.as_contraction(term)
        if contraction and (result := summed_product(contraction, self.target, over, counted)):
            return result
        value = counted(squeezed(self.new[term]))
        return unsqueezed(Summed()(Call(Kind.ROW_SUM, value.shape, over)(value)), term.shape)


def _gather(vector: Node, label: Node) -> Node:
    """A function of one vector and of scalars is needed only at that element, if there is one for certain."""
    functions = []
    is_certain = isinstance(label.op, Call) and label.op.port and not label.op.port.has_gaps
    while is_certain and isinstance(vector.op, ops.Function):
        if len(vectors := {arg for arg in vector.args if arg.shape}) > 1:
            break
        functions.append(vector)
        vector = vectors.pop()
    element = Call(Kind.GATHER, ())(vector, label)
    for function in reversed(functions):
        element = function.op(*(element if arg.shape else arg for arg in function.args))
    return element
