"""Reads tests. Each comparison becomes a `where` of its own, so that no later stage stores or combines truth values."""

import ast
import itertools

from rnngen.compiler.syntax.reader import Reader
from rnngen.compiler.syntax.scopes import Scope
from rnngen.compiler.syntax.tree import Expr

_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "eq"}


def choice(reader: Reader, test: ast.expr, p: Expr, q: Expr, node: ast.expr, scope: Scope) -> Expr:
    """`p` where the test holds, and else `q`. A number holds where it is not 0."""
    scope = reader.deeper(scope, test) if isinstance(test, ast.BoolOp | ast.UnaryOp) else scope

    def either(op: str, a: Expr, b: Expr, p: Expr, q: Expr) -> Expr:
        return reader.make("where", [reader.make(op, [a, b], None, test, scope), p, q], {}, node, scope)

    match test:
        case ast.UnaryOp(op=ast.Not()):
            return choice(reader, test.operand, q, p, node, scope)
        case ast.BoolOp(op=joint):
            for part in test.values[::-1]:
                chosen = choice(reader, part, p, q, node, scope)
                p, q = (chosen, q) if isinstance(joint, ast.And) else (p, chosen)
            return chosen
        case ast.Compare():
            if any(isinstance(side, ast.Constant) and side.value is None for side in test.comparators):
                raise scope.error("no value is None; an input's gaps are told by observed(y[t])", test)
            if not all(type(op) in _COMPARISONS for op in test.ops):
                raise scope.error("the comparisons are <, <=, >, >=, == and !=", test)
            sides = [reader.read(side, scope) for side in (test.left, *test.comparators)]
            for op, (a, b) in reversed(list(zip(test.ops, itertools.pairwise(sides), strict=True))):
                p = either(_COMPARISONS[type(op)], a, b, *((q, p) if isinstance(op, ast.NotEq) else (p, q)))
            return p
    return either("eq", reader.read(test, scope), reader.number(0, test, scope), q, p)
