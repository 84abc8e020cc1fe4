"""Whether a model can run live, one step after another, without knowing where the sequence ends."""

from collections.abc import Iterable

from rnngen.model.graph import Level, Model, Node, reachable


def obstacle_to_streaming(model: Model) -> str | None:
    return need_of_the_future(model, model.outputs.values(), "this model cannot stream")


def need_of_the_future(model: Model, values: Iterable[Node], consequence: str) -> str | None:
    """A located message about the first equation that needs the future, if the values depend on one."""
    found = []
    for node in reachable(values, model.lines):
        origin = model.notes.origins.get(node)
        if origin and node.op == "delayed" and node.attr.offset > 0:
            found.append((origin, f"looks ahead to {node.attr.series}[t+{node.attr.offset}]"))
        elif origin and node.level == Level.SEQUENCE and node.op in ("leftover", "total", "length"):
            found.append((origin, "looks ahead, since it needs the whole sequence"))
    if not found:
        return None
    origin, cause = min(found, key=lambda entry: (entry[0].span.line, entry[0].span.column))
    return origin.span.show(f"{consequence}: `{' '.join(origin.text.split())}` {cause}")
