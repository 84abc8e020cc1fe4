"""Sets apart the names that only a claim can read, so that no later stage but the proof meets them."""

from collections.abc import Mapping
from dataclasses import replace

from rnngen.errors import ModelError
from rnngen.ordering import postorder
from rnngen.syntax.tree import Equation, Source, Workings, names_read, walk

_MISUSES = {
    "grad": "grad belongs in a claim, as in assert grad(W) == ..., or in a name that only claims read",
    "exists": "t is tested only in a claim, or in a name that only claims read; to count steps write n[t] = n[t-1] + 1",
}


def with_workings_apart(source: Source) -> Source:
    """Raises `ModelError` if the outputs or the loss need one of them."""
    values = {
        name: [each.value for each in source.equations_of(name)] for name in (*source.declarations, *source.equations)
    }
    causes = {name: part for name, own in values.items() for part in walk(*own) if part.op in _MISUSES}
    reads = {name: names_read(own) for name, own in values.items()} if causes else {}
    for root in (*source.outputs, "loss", *source.declarations):
        for name in postorder([root], lambda name: reads.get(name, ())):
            if name in causes:
                reader = f"; {name} is needed for {root}" * (name != root)
                raise ModelError(_MISUSES[causes[name].op] + reader, causes[name].span)
    if "loss" not in source.equations:
        sides = (side for claim in source.claims for side in (claim.left, claim.right))
        for part in walk(*sides, *(value for name in causes for value in values[name])):
            if part.op == "grad":
                raise ModelError("grad is the gradient of the loss, and this model defines none", part.span)
    if not causes:
        return source
    readers: dict[str, list[str]] = {name: [] for name in reads}
    for name, own in reads.items():
        for read in own:
            readers[read].append(name)
    apart = set(postorder(causes, readers.__getitem__))

    def only(equations: Mapping[str, Equation], is_apart: bool) -> dict[str, Equation]:
        return {name: equation for name, equation in equations.items() if (name in apart) == is_apart}

    parts = source.equations, source.before, source.after
    equations, before, after = (only(part, False) for part in parts)
    workings = Workings(*(only(part, True) for part in parts))
    return replace(source, equations=equations, before=before, after=after, workings=workings)
