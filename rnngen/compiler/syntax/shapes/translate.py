"""Turns one operation of the syntax into nodes."""

from collections.abc import Sequence

from rnngen import limits
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.types import Element, Shape, ShapeError, Type, describe
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.tree import Expr

ELEMENTWISE = frozenset((*ops.FUNCTIONS, *ops.COMPARISONS, "where", "dropout"))  # by the `op` of an `Expr`


def translate(expr: Expr, args: Sequence[Node]) -> Node:
    """The node for anything but a name, given those of its arguments. Raises `ShapeError`."""
    node = _translate(expr, args)
    if node.rank > limits.RANK:
        raise ShapeError(f"{describe(node.shape)} passes the limit of {limits.RANK} axes for a value")
    given = set(args)
    for part in postorder([node], lambda part: () if part in given else part.args):
        if part.size > limits.ELEMENTS or max(part.shape, default=0) > limits.AXIS:
            most = f"{limits.AXIS} along an axis, or {limits.ELEMENTS} in all"
            raise ShapeError(f"{describe(part.shape)} passes the limit of {most}")
    return node


def shape_given(expr: Expr, shapes: Sequence[Shape]) -> Shape:
    """The shape of an operation's result, if its arguments had these. Raises `ShapeError`."""
    elements = (Element.TEST if arg.op in ops.COMPARISONS else Element.REAL for arg in expr.args)
    types = map(Type, shapes, elements)
    return translate(expr, [ops.Input("", each, Level.STEP)() for each in types]).shape


def _translate(expr: Expr, args: Sequence[Node]) -> Node:
    match expr.op:
        case "number":
            return ops.number(expr.attr)
        case "pi":
            return ops.Pi()()
        case "length":
            return ops.LENGTH
        case "count":
            return ops.as_number(expr.attr)
        case "time":
            return ops.Step(from_end=expr.attr)()
        case "local":
            return args[0]
        case "index":
            return ops.index(args[0], expr.attr)
        case "matmul":
            return ops.matmul(*args)
        case name if name in ops.FUNCTIONS:
            return ops.FUNCTIONS[name](*args)
        case name if name in ops.COMPARISONS:
            return ops.COMPARISONS[name](*args)
    return ops.BUILT_INS[expr.op].build(list(args), expr.attr)
