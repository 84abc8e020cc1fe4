"""Whether a model can run live, one step after another, without knowing where the sequence ends."""

from collections.abc import Iterable

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.model.graph import Model


def obstacle_to_streaming(model: Model) -> str | None:
    if model.source.motion:  # its state need not hold the tangents that its steps carry
        return "a model's forward mode does not stream"
    return need_of_the_future(model, model.outputs.values(), "this model cannot stream")


def need_of_the_future(model: Model, values: Iterable[Node], consequence: str) -> str | None:
    """A located message about the first equation that needs the future, if the values depend on one."""
    causes = {node: cause for node in reachable(values, model.delays) if (cause := _looks_ahead(node))}
    if not causes:
        return None
    origins = model.notes.origins
    first = min(causes, key=lambda node: origins[node].span.path)
    return origins[first].span.show(f"{consequence}: `{' '.join(origins[first].text.split())}` {causes[first]}")


def _looks_ahead(node: Node) -> str | None:
    match node.op:
        case ops.Delayed(delay) if delay.offset > 0:
            return f"looks ahead to {delay.series}[t+{delay.offset}]"
        case ops.Final() | ops.Total() | ops.SequenceLength() | ops.Step(from_end=True):
            return "looks ahead, since it needs the whole sequence"
    return None
