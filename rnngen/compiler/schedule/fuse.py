"""Orders the tasks of one stage, and fuses those over the same shape into as few loops as it can.

Routines run as soon as they are ready, since that lets more join the next loop. A loop is opened only
for work that something else waits for; the rest is put off, and joins a later loop over its shape.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.types import Shape
from rnngen.compiler.ordering import postorder, users_among
from rnngen.compiler.schedule.lowering.branches import Side
from rnngen.compiler.schedule.tasks import can_share_loop, is_loop, loop_shape

_Kind = tuple[Shape, Side | None]  # what the tasks of one loop share
_MOST_FUSED = 96  # operations; the C compiler's time grows faster than a loop does


def fuse(
    tasks: Sequence[Node], inputs: Callable[[Node], Sequence[Node]], sides: Mapping[Node, Side]
) -> Iterator[list[Node]]:
    """Each routine alone, and each loop's tasks together. `tasks` come after their inputs."""

    def kind(task: Node) -> _Kind:
        return loop_shape(task), sides.get(task)

    def can_share(producer: Node, consumer: Node) -> bool:
        return can_share_loop(producer, consumer) and sides.get(producer) == sides.get(consumer)

    rank = {task: position for position, task in enumerate(tasks)}
    producers = {task: [p for p in inputs(task) if p in rank] for task in tasks}
    consumers = users_among(tasks, producers.__getitem__)
    waiting = {task: len(producers[task]) for task in tasks}
    left = Counter(kind(task) for task in tasks if is_loop(task))
    ready = dict.fromkeys(task for task in tasks if not waiting[task])

    def largest_loop(wanted: _Kind) -> dict[Node, None]:
        members = [task for task in ready if kind(task) == wanted]
        joined: dict[Node, int] = {}
        after_slow: set[Node] = set()
        for member in members:  # grows as it goes
            is_slow = _is_slow(member) or member in after_slow
            for consumer in consumers[member]:
                if not can_share(member, consumer) or (is_slow and _is_slow(consumer) and wanted[0]):
                    continue
                after_slow.update([consumer] * is_slow)
                joined[consumer] = joined.get(consumer, 0) + 1
                if joined[consumer] == waiting[consumer]:
                    members.append(consumer)
        return dict.fromkeys(members)

    def urgent_part(loop: dict[Node, None]) -> list[Node]:
        def inside(tasks: Sequence[Node]) -> list[Node]:
            return [task for task in tasks if task in loop]

        awaited = [task for task in loop if any(not can_share(task, c) for c in consumers[task])]
        needed = postorder(awaited, lambda task: inside(producers[task]))
        riders = postorder(needed, lambda task: inside(consumers[task]))
        return postorder(riders, lambda task: inside(producers[task]))

    while ready:
        group = next(([task] for task in ready if not is_loop(task)), None)
        if group is None:
            loops = list(map(largest_loop, sorted(dict.fromkeys(map(kind, ready)), key=_smallest_first)))
            group = next(filter(None, map(urgent_part, loops)), list(loops[0]))
            chosen = kind(group[0])
            whole = next(loop for loop in loops if group[0] in loop)
            if len(whole) == left[chosen]:  # no later loop has this shape
                group = list(whole)
            group = sorted(group, key=rank.__getitem__)[:_MOST_FUSED]
            left[chosen] -= len(group)
        yield group
        for task in group:
            del ready[task]
            for consumer in consumers[task]:
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    ready[consumer] = None


def _is_slow(task: Node) -> bool:
    """Two in a row make a chain too long for the CPU to overlap with the next vector's, so they get a loop each."""
    return isinstance(task.op, ops.Function) and task.op.cost is ops.Cost.SERIES


def _smallest_first(kind: _Kind) -> tuple[int, Shape]:
    return len(kind[0]), kind[0]
