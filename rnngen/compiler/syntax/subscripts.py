"""Reads square brackets: a step of a series, elements and slices, an index, or one of several values."""

import ast
from dataclasses import replace

from rnngen import limits
from rnngen.compiler.ir import sizes
from rnngen.compiler.ir.ops.slicing import Subscript
from rnngen.compiler.ir.types import describe
from rnngen.compiler.syntax.names import read_series, series_named, why_no_step
from rnngen.compiler.syntax.reader import TOO_MANY_AXES, Reader, whole_number
from rnngen.compiler.syntax.scopes import Scope
from rnngen.compiler.syntax.statements import is_name, picks_one
from rnngen.compiler.syntax.tree import Expr


def read_subscript(reader: Reader, node: ast.Subscript, scope: Scope) -> Expr:
    base = node.value
    if isinstance(base, ast.Attribute) and base.attr == "shape":
        axis = reader.whole(node.slice, scope, "the axis", -limits.RANK, limits.RANK - 1)
        return reader.chosen_by(
            length_of(reader, reader.read(base.value, scope), axis, node, scope), [axis], node, scope
        )
    if isinstance(base, ast.Name) and isinstance(node.slice, ast.Tuple) and _mentions_step(node.slice):
        hint = f"as in {base.id}[t][0], {base.id}[t-1][:, 0] and {base.id}[t][..., None]"
        raise scope.error(f"a step has brackets of its own, {hint}", node)
    if picks_one(node) and (series := series_named(reader, base, scope)):
        return _step(reader, series, node, scope)
    if isinstance(base, ast.Name) and picks_one(node) and _mentions_step(node.slice):
        reader.read(base, scope)
        raise scope.error(why_no_step(base.id, scope), node)
    values = reader.read_several(base, None, scope)
    if len(values) != 1 or (isinstance(base, ast.Call) and is_name(base.func, "split")):
        position = reader.whole(node.slice, scope, "the position", -len(values), len(values) - 1)
        counts = [values[position].attr["n"]] if values[position].op == "part" and position < 0 else []
        return reader.chosen_by(values[position], [position, *counts], node, scope)
    return _elements(reader, values[0], node, scope)


def length_of(reader: Reader, value: Expr, axis: int, node: ast.expr, scope: Scope) -> Expr:
    """Of one step, if the value has steps."""
    shape = reader.foresight.shape(value)
    if not -len(shape) <= axis < len(shape):
        hint = "; the number of steps is T" * (not shape)
        reader.foresight.object_to(scope.error(f"{describe(shape)} has no axis {axis} to measure{hint}", node))
        return reader.make("count", (), 1, node, scope)
    return reader.make("count", (), shape[axis], node, scope)


def _mentions_step(index: ast.AST) -> bool:
    """Whether t is a term of it. Inside further brackets or a call, it belongs to another value."""
    stack = [index]
    while stack:
        if is_name(node := stack.pop(), "t"):
            return True
        stack += () if isinstance(node, ast.Subscript | ast.Call) else ast.iter_child_nodes(node)
    return False


def _elements(reader: Reader, value: Expr, node: ast.Subscript, scope: Scope) -> Expr:
    """Constants go first, and leave whole the axes that indices then pick along."""
    typed = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    items = [_item(reader, each, scope) for each in typed]
    constants = tuple(slice(None) if isinstance(item, Expr) else item for item in items)
    if constants.count(Ellipsis) > 1:
        raise scope.error("an index has at most one '...'", node)
    if constants.count(None) > limits.RANK:
        raise scope.error(TOO_MANY_AXES, node)
    axes = [item for item in items if not isinstance(item, int)]
    places = [place for place, item in enumerate(axes) if isinstance(item, Expr)]
    if not places or any(item != slice(None) for item in constants):
        value = reader.make("index", [value], constants, node, scope)
    alone = len(places) + len(items) - len(axes) == 1
    while places:
        place = places.pop()
        axis = place - len(axes) if Ellipsis in axes[:place] else place
        index = axes.pop(place)
        assert isinstance(index, Expr)
        value = reader.make("pick", [value, index], {"axis": axis, "alone": alone}, node, scope)
    return value


def _item(reader: Reader, item: ast.expr, scope: Scope) -> Subscript | Expr:
    def position(node: ast.expr | None) -> int | None:
        is_open = node is None or (isinstance(node, ast.Constant) and node.value is None)
        return None if is_open or not node else reader.whole(node, scope, "an index", -limits.AXIS, limits.AXIS)

    if isinstance(item, ast.Constant) and item.value in (None, Ellipsis):
        return item.value  # type: ignore[return-value]
    if isinstance(item, ast.List):
        raise scope.error("an index is one number or a slice; to pick several write [v[0], v[2]]", item)
    if isinstance(item, ast.Slice):
        start, stop, step = position(item.lower), position(item.upper), position(item.step)
        if step == 0:
            raise scope.error("the stride of a slice cannot be 0", item.step or item)
        return slice(start, stop, step)
    if _mentions_step(item):
        raise scope.error("t is never an element's index; for seasons, shift a vector or read s[t-12]", item)
    value = reader.read(item, reader.deeper(scope, item))
    if value.exact is None:
        return reader.as_index(value, item, scope)
    return whole_number(value, item, scope, "an index", -limits.AXIS, limits.AXIS)


def _step(reader: Reader, series: str, node: ast.Subscript, scope: Scope) -> Expr:
    if any(is_name(part, "T") for part in ast.walk(node.slice)) and _mentions_step(node.slice):
        message = "a series cannot be read from its end; for a backward pass write g[t] = ... g[t+1] ..."
        raise scope.error(message, node.slice)
    anchor, terms = node.slice, []
    while isinstance(anchor, ast.BinOp) and isinstance(anchor.op, ast.Add | ast.Sub):
        rest, term = anchor.left, anchor.right
        if isinstance(anchor.op, ast.Add) and is_name(term, "t"):
            rest, term = term, rest
        k = reader.whole(term, scope, "the k of t-k or t+k", -limits.DELAY, limits.DELAY)
        terms.append(k if isinstance(anchor.op, ast.Add) else -k)
        anchor = rest
    offset, constants = sum(map(int, terms)), frozenset(sizes.constants_behind(*terms))
    if abs(offset) > limits.DELAY:
        raise scope.error(f"the k of t-k or t+k must be within the limit of {limits.DELAY}", node.slice)
    if is_name(anchor, "t") or (is_name(anchor, "T") and offset == 0):
        value = read_series(reader, series, "step" if is_name(anchor, "t") else "last", offset, node, scope)
        return replace(value, constants=constants)
    if isinstance(anchor, ast.Constant | ast.Name) and (start := reader.read(anchor, scope)).exact == 1 - offset:
        return replace(read_series(reader, series, "first", 0, node, scope), constants=constants | start.constants)
    name = scope.spelling(node.value)
    message = (
        f"{name} is a series, read at t, t-k, t+k, 1 (its first step) or T (its last). For an element write "
        f"{name}[t][0]; for another step name it, as in p[t] = {name}[t-1] and p[T]"
    )
    raise scope.error(message, node.slice)
