"""The graph as work to do: its nodes less the views, with what each waits for and which calls need it."""

from dataclasses import dataclass

from rnngen.model.graph import Level, Line, Node, Shape, make
from rnngen.ordering import postorder
from rnngen.schedule.lowered import LOOP_OPERATIONS, REDUCTIONS, VIEWS, Graph, behind_views
from rnngen.schedule.plan import Need


@dataclass(frozen=True)
class Slot:
    """A part's place in a `concat`."""

    concat: int  # tells apart the concats that share a part
    start: tuple[int, ...]


def source_of(node: Node) -> Node | None:
    """The task whose result a node is or views."""
    base = behind_views(node)
    return None if base.op in VIEWS else base


def is_loop(task: Node) -> bool:
    return task.op in LOOP_OPERATIONS


def loop_shape(task: Node) -> Shape:
    return task.args[0].shape if task.op in REDUCTIONS else task.shape


def can_share_loop(producer: Node, consumer: Node) -> bool:
    """Whether the consumer reads each element of the producer just where that is computed."""
    return (
        is_loop(producer)
        and is_loop(consumer)
        and producer.op not in REDUCTIONS
        and producer.shape == loop_shape(consumer)
        and all(arg is producer for arg in consumer.args if source_of(arg) is producer)
    )


class Tasks:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph = _with_slots(graph)
        self.reader: dict[Line, Node] = dict(zip(graph.lines, graph.line_ends(graph.lines), strict=True))
        self.writer: dict[Line, Node] = {
            line: make("put", [feed.source], feed.source.shape, line, Level.STEP) for line, feed in graph.lines.items()
        }
        forward_roots, backward_roots = graph.roots(False), graph.roots(True)
        everything = postorder([*forward_roots, *backward_roots], self.waits_for)
        self.all = postorder(everything, self.inputs)  # each after its inputs
        self.consumers: dict[Node, list[Node]] = {task: [] for task in self.all}
        for task in self.all:
            for producer in self.inputs(task):
                self.consumers[producer].append(task)
        early = (task for task in graph.forward_nodes() if task in self.consumers)
        self.forward = set(postorder(early, self.waits_for))
        for_parameters = [root for root in backward_roots if root.op != "put" or root.attr.role == "gradient"]
        self.need = dict.fromkeys(self.all, Need.INPUT_GRADIENTS)
        self.need |= dict.fromkeys(postorder(for_parameters, self.waits_for), Need.GRADIENTS)
        self.need |= dict.fromkeys(postorder(forward_roots, self.waits_for), Need.ALWAYS)

    def inputs(self, task: Node) -> list[Node]:
        """The tasks whose results it reads. None of these lead round a cycle."""
        if task.op == "leftover":
            return [self.reader[task.attr]]
        return [source for source in dict.fromkeys(map(source_of, task.args)) if source]

    def waits_for(self, task: Node) -> list[Node]:
        """Its inputs, and more for a line, whose two ends wait for each other and so stay together."""
        if task.op == "delayed":
            boundary = source_of(self.graph.lines[task.attr].boundary)
            return [self.writer[task.attr], *([boundary] if boundary else [])]
        if task.op == "put" and isinstance(task.attr, Line):
            return [*self.inputs(task), self.reader[task.attr]]
        return self.inputs(task)


def _with_slots(graph: Graph) -> Graph:
    """Each part of a concat is put in its place by whichever loop computes it."""
    numbers = {node: number for number, node in enumerate(graph.nodes()) if node.op == "concat"}

    def change(node: Node, parts: list[Node]) -> Node | None:
        if node.op != "concat":
            return None
        puts, offset = [], 0
        for part in parts:
            start = (offset, 0) if len(node.shape) == 2 else (offset,)
            puts.append(make("put", [part], part.shape, Slot(numbers[node], start), node.level))
            offset += part.size // (node.shape[1] if len(node.shape) == 2 else 1)
        return make("concat", puts, node.shape, level=node.level)

    return graph.rewrite(change)
