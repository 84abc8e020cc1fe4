"""Finds the names that hold indices, and how large those can be.

An index comes from `argmax`, `sample` or a one-hot input. It stays one where it is only moved, picked or chosen, and
whole numbers may stand beside it. Arithmetic makes it an ordinary number.
"""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum

from rnngen import limits
from rnngen.compiler.ir.types import Shape, count
from rnngen.compiler.ordering import components, postorder
from rnngen.compiler.syntax.draft import Draft
from rnngen.compiler.syntax.tree import MOVES, Expr, Source, walk
from rnngen.errors import ModelError

_SOURCES = ("argmax", "sample", "label")
_TESTS = ast.Compare | ast.BoolOp | ast.UnaryOp  # as typed, of a `where` that stands for a bare test
_Item = Expr | str


class _Kind(IntEnum):
    WHOLE = 0
    INDEX = 1
    REAL = 2


def index_names(draft: Draft, claims: Iterable[Expr]) -> frozenset[str]:
    """Raises `ModelError` where an index is needed and something else is given."""
    values = [value for name in draft.equations for value in draft.values_of(name)]
    parts = walk(*values, *(each.value for side in (draft.before, draft.after) for each in side.values()), *claims)
    needed = [part.args[-1] for part in parts if part.op in ("pick", "one_hot")]
    if not needed and not any(part.op in _SOURCES for part in parts):
        return frozenset()

    def own(item: _Item) -> int:
        if isinstance(item, str):
            return _Kind.REAL if item in draft.declarations else _Kind.WHOLE
        if item.exact is not None:
            return _Kind.WHOLE if item.exact.denominator == 1 and -1 <= item.exact < limits.AXIS else _Kind.REAL
        is_whole = item.reads or _moved(item) or item.op in ("zeros", "ones", "arange")
        return _Kind.INDEX if item.op in _SOURCES else _Kind.WHOLE if is_whole else _Kind.REAL

    origins = _origins(draft.values_of)
    kinds = _largest([*draft.equations, *parts], origins, own)
    for part in (part for part in parts if part.op == "where"):
        if any(map(draft.is_one_hot, part.args[1:])) and _Kind.INDEX in (kinds[arg] for arg in part.args[1:]):
            raise ModelError("one branch is a one-hot vector and the other an index; write one_hot(i, K)", part.span)
    for index in (index for index in needed if kinds[index] == _Kind.REAL):
        message = "an index must be a constant whole number, a one-hot input, or come from argmax or sample"
        raise ModelError(f"{message}, with no arithmetic on it", index.span)
    picking: list[_Item] = [part.args[-1] for part in parts if part.op == "pick"]
    for item in postorder(picking, origins):
        if isinstance(item, Expr) and item.op == "where" and isinstance(item.node, _TESTS):
            message = "a test cannot pick elements, as their number would vary; write where(test, v, 0) to mask them"
            raise ModelError(message, item.span)
    roots: list[_Item] = [*needed, *(name for name in draft.equations if kinds[name] == _Kind.INDEX)]
    found = postorder(roots, origins)
    return frozenset(name for name in found if isinstance(name, str)) - {*draft.constants, "loss"}


def index_ranges(source: Source, shapes: Mapping, more: Iterable[Expr] = ()) -> dict[_Item, int]:
    """What each of the source's indices lies below, and each of `more`. `shapes` has those of the expressions."""

    def own(item: _Item) -> int:
        if isinstance(item, str) or (item.exact is None and item.op not in (*_SOURCES, "arange")):
            return 1 + (not isinstance(item, str) and item.op == "ones")
        if item.exact is not None or item.op == "arange":
            return item.attr["n"] if item.exact is None else int(item.exact) + 1
        shape: Shape = shapes[item.args[0]]
        axis = -1 if item.op == "label" else item.attr["axis"]
        return count(shape) if axis is None else shape[axis]

    origins = _origins(lambda name: [each.value for each in source.equations_of(name)])
    return _largest([*source.indices, *more], origins, own)


def _moved(part: Expr) -> Sequence[Expr]:
    """The arguments whose elements it is made of."""
    if part.op in ("where", "pick"):
        return part.args[1:] if part.op == "where" else part.args[:1]
    return part.args if part.op in (*MOVES, "row", "stop_grad") else ()


def _origins(values_of: Callable[[str], Sequence[Expr]]) -> Callable[[_Item], Sequence[_Item]]:
    def origins(item: _Item) -> Sequence[_Item]:
        if isinstance(item, str):
            return values_of(item)
        return () if item.exact is not None else [item.reads] if item.reads else _moved(item)

    return origins


def _largest(
    roots: Iterable[_Item], origins: Callable[[_Item], Sequence[_Item]], own: Callable[[_Item], int]
) -> dict[_Item, int]:
    """For each item, the largest of `own` over all that it comes from."""
    largest: dict[_Item, int] = {}
    for group in components(roots, origins):
        inherited = (largest[origin] for item in group for origin in origins(item) if origin in largest)
        largest |= dict.fromkeys(group, max([*map(own, group), *inherited]))
    return largest
