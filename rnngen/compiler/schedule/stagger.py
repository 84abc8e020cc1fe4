"""Cuts a step's fused loops into one loop for each costly function, to shorten the step where it has only one row.

A function such as tanh is a long chain of dependent instructions. In a batch, other rows fill the waits. With one
row, the chains of a fused loop queue up behind each other and fill the processor's window; apart, each loop has
independent vectors to overlap. The functions that others wait for go first. No value changes.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.memory import Buffer, Scope, access
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.work import Apply, Loop, Need, Read, Value, Write


def stagger(plan: Plan) -> Plan:
    buffers = list(plan.buffers)  # with those that carry values from one loop to another

    def change(loop: Loop) -> list[Loop]:
        is_worth_it = loop.level == Level.STEP and len(loop.shape) == 1 and sum(map(_is_costly, loop.values)) > 1
        return list(_cut(loop, buffers)) if is_worth_it else [loop]

    plan = plan.with_loops(change)
    return replace(plan, buffers=tuple(buffers))


def _is_costly(value: Value) -> bool:
    function = value.function if isinstance(value, Apply) else None
    return isinstance(function, ops.Function) and function.cost is ops.Cost.SERIES


def _pieces(values: list[Value]) -> list[list[Value]]:
    """Each costly function with what it still needs. The last piece takes all the rest."""
    waiting = dict.fromkeys(values, 0)  # costly functions on the longest path onward
    for value in reversed(values):
        for arg in (arg for arg in value.args if arg in waiting):
            waiting[arg] = max(waiting[arg], waiting[value] + _is_costly(value))
    left, pieces = dict.fromkeys(values), []
    for function in sorted(filter(_is_costly, values), key=lambda value: -waiting[value]):
        pieces.append(postorder([function], lambda value: [arg for arg in value.args if arg in left]))
        for value in pieces[-1]:
            del left[value]
    return [*pieces, list(left)]


def _cut(loop: Loop, buffers: list[Buffer]) -> Iterator[Loop]:
    pieces = _pieces([value for value in loop.values if isinstance(value, Apply)])
    piece_of = {value: number for number, piece in enumerate(pieces) for value in piece}
    uses = [[arg for value in piece for arg in value.args] for piece in pieces]
    uses[-1] += [write.value for write in loop.writes]
    crossing = {
        arg: access(Buffer(arg.name or arg.function.name.lower(), loop.shape, Scope.STEP), loop.shape)
        for number, used in enumerate(uses)
        for arg in used
        if isinstance(arg, Apply) and piece_of[arg] != number
    }
    buffers += (carrier.store for carrier in crossing.values() if isinstance(carrier.store, Buffer))
    for number, piece in enumerate(pieces):
        earlier: dict[Value, Value] = {v: Read(to, name=v.name) for v, to in crossing.items() if piece_of[v] < number}
        # The compiler moves no load past a store that may be to the same place, so the loop's own stores come last.
        writes = tuple(Write(value, crossing[value], Need.ALWAYS, exact=False) for value in piece if value in crossing)
        part = loop if piece is pieces[-1] else replace(loop, writes=writes, reductions=())
        yield part.rewritten(lambda value, _: earlier.get(value))  # noqa: B023
