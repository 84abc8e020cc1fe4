"""Turns one operation of the syntax into nodes."""

from collections.abc import Sequence

from rnngen import limits
from rnngen.model import operations as ops
from rnngen.model.graph import ELEMENTWISE, Level, Node, make
from rnngen.syntax.tree import Expr


def translate(expr: Expr, args: Sequence[Node]) -> Node:
    """The node for anything but a name, given those of its arguments. Raises `ShapeError`."""
    node = _translate(expr, args)
    if node.size > limits.ELEMENTS or max(node.shape, default=0) > limits.AXIS:
        raise ops.ShapeError(
            f"{ops.describe(node.shape)} passes the limit of {limits.AXIS} along an axis, or {limits.ELEMENTS} in all"
        )
    return node


def _translate(expr: Expr, args: Sequence[Node]) -> Node:
    match expr.op:
        case "number":
            return ops.number(expr.attr)
        case "pi":
            return make("pi", (), ())
        case "length":
            return ops.LENGTH
        case "exists":
            return make("exists", (), (), expr.attr, Level.STEP)
        case "local":
            return args[0]
        case op if op in ELEMENTWISE:
            return ops.elementwise(op, *args, attr=expr.attr if op == "where" else None)
        case "softmax" | "log_softmax" | "logsumexp":
            return ops.over_vector(expr.op, *args)
        case "cumsum":
            return ops.over_vector("cumsum", args[0], attr=False)
        case "index":
            return ops.index(args[0], expr.attr)
        case "part":
            return ops.part(args[0], *expr.attr)
        case "sum":
            return ops.add_up(args[0], expr.attr)
        case "mean":
            return ops.mean(args[0], expr.attr)
        case "repeat":
            return ops.repeat(args[0], expr.attr)
        case "concat":
            return ops.concat(args)
        case "eye":
            return make("eye", (), (expr.attr, expr.attr))
        case "grad":
            return make("grad", args, args[0].shape, level=max(args[0].level, Level.SEQUENCE))
        case "matmul" | "transpose" | "dot" | "outer" | "diag" | "total":
            return getattr(ops, expr.op)(*args)
    raise AssertionError(f"no rule for {expr.op}")
