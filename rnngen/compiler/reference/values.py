"""Every named value of a model, as a call would return it."""

from collections.abc import Collection

from rnngen.compiler.reference.calls import Arrays, ByName, Reference
from rnngen.compiler.reference.structure import OWN, Structure


def names_determined(structure: Structure, inputs: Collection[str]) -> list[str]:
    """Those that need no other inputs than these."""
    declared = structure.source.declarations
    needed = (name for name, each in declared.items() if each.is_input and not each.has_gaps)
    unknown = {(name, OWN) for name in needed if name not in inputs}
    for group in structure.groups:
        if any(read in unknown for item in group for read in structure.needs(item)):
            unknown.update(group)
    return [name for name in structure.rank if (name, OWN) not in unknown]


def named_values(reference: Reference, names: Collection[str], params: ByName, arguments: ByName) -> Arrays:
    """A parameter is a read-only view, since a copy of a table for each sequence could fill the memory."""
    call = reference._call(reference.structure.job(names), params, arguments, differentiate=False)
    results = call.results(tuple(names))
    copies = reference.arrays({name: value for name, value in results.items() if name not in call.weights})
    return {name: copies.get(name, value.data) for name, value in results.items()}
