"""Refuses notation that would compute one thing here and means another on paper. Only shapes tell the two apart."""

import ast
from collections.abc import Mapping, Sequence

from rnngen.compiler.ir.types import Shape, describe
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.statements import is_name
from rnngen.compiler.syntax.tree import Expr, Source, walk
from rnngen.errors import ModelError


class Misreading(ModelError):
    """The fault is in the notation, whatever gave its operands their shapes."""

    # What it takes to respell the spot in a saved layer.
    expr: Expr
    shapes: Mapping[Expr, Shape]


def refuse_misreadings(source: Source, shapes: Mapping[Expr, Shape]) -> None:
    """`shapes` has every expression of the file."""
    products = {e for e in shapes if e.op == "matmul" and all(len(shapes[arg]) == 1 for arg in e.args)}
    rows = _rows([arg for e in shapes if e in products for arg in e.args], source, shapes)
    # `rnngen derive` prints its claims about gradients with a step on every series, however that was defined.
    claims = (walk(claim.left, claim.right) for claim in source.claims)
    derived = {part for parts in claims if any(part.op == "grad" for part in parts) for part in parts}
    for expr, shape in shapes.items():
        if expr in products and expr.args[1] in rows and expr.args[0] not in rows:
            message = (
                "'.T' leaves a vector as it is, so a @ b.T of two vectors would be a scalar; "
                "write outer(a, b) for the matrix, or dot(a, b) for the scalar"
            )
        elif expr.op == "pow" and expr.attr and shape:
            name = expr.args[0].attr if expr.args[0].op == "name" else "W"
            message = (
                f"this raises {describe(shape)} to the power of the length T; a transpose is written {name}.T. "
                f"For the power of each element, name the length, as in n = T and {name}**n"
            )
        elif _is_typed_with_one(expr) and shape and expr.attr in source.shorthand and expr not in derived:
            name = expr.attr.rpartition(".")[2]
            is_argument = source.equations[expr.attr].place[-2] == 0  # which stands on no line of its layer
            remedy = f"name it with [t], as in y[t] = {name}" if is_argument else f"define it as {name}[t] = ..."
            message = (
                f"{name} changes with t and is {describe(shape)}, so {name}[1] could be a step or an element; "
                f"the element is {name}[t][1], and for the first step, {remedy}"
            )
        else:
            continue
        refusal = Misreading(message, expr.span)
        refusal.expr, refusal.shapes = expr, shapes
        raise refusal


def _is_typed_with_one(read: Expr) -> bool:
    """In a layer that runs backward, it is the last step that is typed as [1]."""
    if read.op not in ("first", "last") or not isinstance(read.node, ast.Subscript):
        return False
    return not any(is_name(part, "T") for part in ast.walk(read.node.slice))


def _rows(vectors: Sequence[Expr], source: Source, shapes: Mapping[Expr, Shape]) -> set[Expr]:
    """What would be a row on paper, among the vectors and their sources: k.T, and what is made from it."""

    def sources(expr: Expr) -> list[Expr]:
        if expr.reads:
            parts = [equation.value for equation in source.equations_of(expr.reads)]
        else:
            parts = list(expr.args[:1] if expr.op == "matmul" else expr.args)
        return [part for part in parts if len(shapes[part]) == 1]

    rows: set[Expr] = set()
    for expr in postorder(vectors, sources):
        if any(part in rows for part in sources(expr)) != (expr.op == "transpose"):
            rows.add(expr)
    return rows
