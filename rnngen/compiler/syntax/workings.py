"""Sets apart the names that serve only claims, so that no later stage but the proof meets them."""

from collections.abc import Mapping
from dataclasses import replace

from rnngen.compiler.ordering import downstream, postorder
from rnngen.compiler.syntax.tree import Equation, Source, Workings, names_read, walk
from rnngen.errors import ModelError

_MISUSE = "grad belongs in a claim, as in assert grad(W) == ..., or in a name that only claims read"


def with_workings_apart(source: Source) -> Source:
    """Those that read `grad` or `t`. Raises `ModelError` if the outputs or the loss need a `grad`."""
    values = {
        name: [each.value for each in source.equations_of(name)] for name in (*source.declarations, *source.equations)
    }
    sides = [side for claim in source.claims for side in (claim.left, claim.right)]
    gradients = {name: part for name, own in values.items() for part in walk(*own) if part.op == "grad"}
    if not gradients and not sides:
        return source
    reads = {name: names_read(own) for name, own in values.items()}
    needed: set[str] = set()
    for root in (*source.outputs, "loss", *source.declarations):
        for name in postorder([root], lambda name: () if name in needed else reads.get(name, ())):
            if name in gradients:
                raise ModelError(_MISUSE + f"; {name} is needed for {root}" * (name != root), gradients[name].span)
            needed.add(name)
    if "loss" not in source.equations:
        for part in (part for part in (*walk(*sides), *gradients.values()) if part.op == "grad"):
            raise ModelError("grad is the gradient of the loss, and this model defines none", part.span)
    unneeded = (name for name in postorder(names_read(sides), reads.__getitem__) if name not in needed)
    timed = [name for name in unneeded if any(part.op == "time" for part in walk(*values[name]))]
    apart = downstream([*gradients, *timed], reads, reads.__getitem__)

    def only(equations: Mapping[str, Equation], is_apart: bool) -> dict[str, Equation]:
        return {name: equation for name, equation in equations.items() if (name in apart) == is_apart}

    parts = source.equations, source.before, source.after
    equations, before, after = (only(part, False) for part in parts)
    workings = Workings(*(only(part, True) for part in parts))
    return replace(source, equations=equations, before=before, after=after, workings=workings)
