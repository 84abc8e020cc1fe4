"""What a model's forward mode takes and gives, by name. The compiler and the reference each derive its equations."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain, count

from rnngen.compiler.syntax.tree import Declaration, Motion, Source


def with_directions(source: Source, moving: Iterable[str], of_state: bool = False, trained: bool = False) -> Source:
    """The source of a model that also computes how its values change as the `moving` declarations do.

    It has a direction for each of those, and after the outputs the tangents of the real ones. Its loss is the tangent
    of the loss. If `trained`, it has gradients by the parameters' directions too.
    """
    source = source.without_claims()
    names = {*source.declarations, *source.equations, *source.entries.values()}
    inner = source
    while inner.motion:
        names.add(inner.motion.ending)
        inner = inner.motion.of
    along = unused_ending("_along", names)
    motion = Motion(source, {name: name + along for name in moving}, unused_ending("_dot", names), of_state)
    directions = {own: _direction(source.declarations[name], own, trained) for name, own in motion.directions.items()}
    return replace(
        source,
        declarations={**source.declarations, **directions},
        outputs=(*source.outputs, *(motion.tangent(name) for name in source.outputs if source.is_real(name))),
        entries={
            **source.entries,
            **{motion.tangent(name): motion.tangent(own) for name, own in source.entries.items()},
        },
        loss=source.loss and motion.tangent(source.loss),
        motion=motion,
    )


def with_all_directions(source: Source) -> Source:
    """Of the trained parameters, the real inputs and the state."""
    moving = (name for name, each in source.declarations.items() if each.kind in ("param", "input"))
    return with_directions(source, moving, of_state=True, trained=True)


def unused_ending(word: str, names: Collection[str]) -> str:
    endings = chain([word], (f"{word}{number}" for number in count(2)))
    return next(ending for ending in endings if not any(name.endswith(ending) for name in names))


def _direction(declared: Declaration, name: str, trained: bool) -> Declaration:
    kind = declared.kind if declared.kind == "input" or trained else "fixed"
    return replace(declared, name=name, kind=kind, initialiser=None, has_gaps=False, bounds=(None, None))
