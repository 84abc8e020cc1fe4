"""The graph as work to do: its nodes less the free ones, with what each waits for and which calls need it."""

from collections.abc import Iterator
from itertools import accumulate

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import Shape, resized
from rnngen.compiler.ordering import postorder, users_among
from rnngen.compiler.schedule.common import common_parts, with_summed_gradients
from rnngen.compiler.schedule.lowering.arrange import squeezed
from rnngen.compiler.schedule.lowering.branches import sides_of
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.lowering.operations import ENDS_OF_LOOPS, FREE, IN_LOOPS, Join, Put, Slot, behind_views
from rnngen.compiler.schedule.memory import Port, Role
from rnngen.compiler.schedule.plan import Part
from rnngen.compiler.schedule.work import Need


def source_of(node: Node) -> Node | None:
    """The task whose result a node is or views."""
    base = behind_views(node)
    return None if isinstance(base.op, FREE) else base


def destination_of(task: Node) -> Port | Delay | Slot | None:
    return task.op.to if isinstance(task.op, Put) else None


def puts_a_gradient(task: Node) -> bool:
    """That of a parameter."""
    to = destination_of(task)
    return isinstance(to, Port) and to.role is Role.PARAM_GRADIENT


def is_loop(task: Node) -> bool:
    return isinstance(task.op, IN_LOOPS)


def loop_shape(task: Node) -> Shape:
    return task.args[0].shape if isinstance(task.op, ENDS_OF_LOOPS) else task.shape


def can_share_loop(producer: Node, consumer: Node) -> bool:
    """Whether the consumer reads each element of the producer just where that is computed."""
    return (
        is_loop(producer)
        and is_loop(consumer)
        and not isinstance(producer.op, ENDS_OF_LOOPS)
        and producer.shape == loop_shape(consumer)
        and reads_as_it_lies(consumer, producer)
    )


def reads_as_it_lies(consumer: Node, producer: Node) -> bool:
    """Whether it takes no view of the producer."""
    return all(arg is producer for arg in consumer.args if source_of(arg) is producer)


class Tasks:
    def __init__(self, graph: Graph, shares: bool = True) -> None:
        """If it `shares`, what is common to all sequences is set apart."""
        self.graph = graph = _with_slots(with_summed_gradients(graph) if shares else graph)
        self.reader = {delay: ops.delayed(delay) for delay in graph.delays}
        self.writer = {delay: Put(delay, Level.STEP)(feed.source) for delay, feed in graph.delays.items()}
        forward_roots, backward_roots = graph.roots(False), graph.roots(True)
        everything = postorder([*forward_roots, *backward_roots], self.waits_for)
        self.all = postorder(everything, self.inputs)  # each after its inputs
        self.consumers = users_among(self.all, self.inputs)
        early = (task for task in graph.forward_nodes if task in self.consumers)
        self.forward = set(postorder(early, self.waits_for))
        special = common_parts(graph) if shares else {}
        special |= {self.writer[delay]: special[read] for delay, read in self.reader.items() if read in special}
        self.part = {
            task: special.get(task, Part.FORWARD if task in self.forward else Part.BACKWARD) for task in self.all
        }
        self.forward = {task for task in self.all if self.part[task] <= Part.FORWARD}
        self.side = sides_of(graph)
        for_parameters = [root for root in backward_roots if not destination_of(root) or puts_a_gradient(root)]
        self.need = dict.fromkeys(self.all, Need.INPUT_GRADIENTS)
        self.need |= dict.fromkeys(postorder(for_parameters, self.waits_for), Need.GRADIENTS)
        self.need |= dict.fromkeys(postorder(forward_roots, self.waits_for), Need.ALWAYS)

    def inputs(self, task: Node) -> list[Node]:
        """The tasks whose results it reads. None of these lead round a cycle."""
        if isinstance(task.op, ops.Final):
            return [self.reader[task.op.delay]]
        return [source for source in dict.fromkeys(map(source_of, task.args)) if source]

    def waits_for(self, task: Node) -> list[Node]:
        """Its inputs, and more for a delay, whose two ends wait for each other and so stay together."""
        if isinstance(task.op, ops.Delayed):
            boundary = source_of(self.graph.delays[task.op.delay].boundary)
            return [self.writer[task.op.delay], *([boundary] if boundary else [])]
        if isinstance(to := destination_of(task), Delay):
            return [*self.inputs(task), self.reader[to]]
        return self.inputs(task)


def _with_slots(graph: Graph) -> Graph:
    """Each part of a concat is put in its place by whichever loop computes it, also a part of one of its parts."""
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    new: dict[Node, Node] = {}

    def placed(concat: Node) -> Iterator[tuple[Node, views.Move]]:
        waiting = [(concat, views.along(concat.rank, None))]
        while waiting:
            node, start = waiting.pop()
            if isinstance(node.op, ops.Concat) and (node is concat or len(graph.users[node]) == 1):
                axis = node.op.axis
                offsets = accumulate((part.shape[axis] for part in node.args), initial=start[axis])
                starts = (resized(start, axis, offset) for offset in offsets)
                waiting += reversed(list(zip(node.args, starts, strict=False)))
            else:
                yield node, start

    def change(node: Node, args: list[Node]) -> Node:
        if not isinstance(node.op, ops.Concat):
            new[node] = rebuilt(node, args)
            return new[node]
        puts = []
        for part, start in placed(node):
            steps = tuple(views.along(node.rank, axis) for axis, length in enumerate(part.shape) if length > 1)
            value = squeezed(new[part])
            puts.append(Put(Slot(numbers[node], views.View(value.shape, start, steps)), node.level)(value))
        new[node] = Join(node.shape)(*puts)
        return new[node]

    return graph.rewrite(change)
