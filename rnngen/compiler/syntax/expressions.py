"""Turns Python's expression trees into `Expr`, admitting only what the language has.

Sizes, slices and delays become whole numbers. `names`, `subscripts`, `calls` and `conditions` read the larger forms.
"""

import ast
from dataclasses import replace
from fractions import Fraction

from rnngen.compiler.syntax import numbers
from rnngen.compiler.syntax.calls import read_call
from rnngen.compiler.syntax.conditions import choice
from rnngen.compiler.syntax.names import read_attribute, read_name
from rnngen.compiler.syntax.reader import Reader
from rnngen.compiler.syntax.scopes import Scope
from rnngen.compiler.syntax.statements import is_name, parts_of
from rnngen.compiler.syntax.subscripts import read_subscript
from rnngen.compiler.syntax.tree import Expr

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
}
_NOT_OPERATORS = {
    ast.BitXor: "'^' is not a power; write '**', or .T for a transpose",
    ast.BitAnd: "write 'and' for '&'",
    ast.BitOr: "write 'or' for '|'",
}
_NOT_ALLOWED: dict[type, str] = {
    ast.IfExp: "write where(a > b, p, q) for 'p if a > b else q'",
    ast.UnaryOp: "write 'not' for '~'",
    ast.Tuple: "one value is expected here, not several; concat(a, b) joins them",
    ast.List: "a list needs at least one element",
    **dict.fromkeys(
        (ast.ListComp, ast.GeneratorExp), "there are no comprehensions; work on whole vectors, or loop in a def"
    ),
    ast.Starred: "'*' unpacks nothing here; write each part out",
    ast.Constant: "a value is a real number; text, truth values and complex numbers are not allowed",
}


class ExpressionReader(Reader):
    def read(self, node: ast.expr, scope: Scope) -> Expr:
        scope = self.deeper(scope, node)
        match node:
            case ast.Constant(value=int() as value) if not isinstance(value, bool):
                return self.make("number", (), numbers.within_limit(Fraction(value), scope.span(node)), node, scope)
            case ast.Constant(value=float()):
                exact = numbers.from_decimal(scope.frame.document.word(node), scope.span(node))
                return self.make("number", (), exact, node, scope)
            case ast.Name():
                return read_name(self, node, scope)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.read(node.operand, scope)
            case ast.UnaryOp(op=ast.USub()):
                return self.make("neg", [self.read(node.operand, scope)], None, node, scope)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                return choice(self, node, self.number(1, node, scope), self.number(0, node, scope), node, scope)
            case ast.BinOp():
                return self._arithmetic(node, scope)
            case ast.Attribute(attr="T"):
                return self.make("transpose", [self.read(node.value, scope)], {"axes": ()}, node, scope)
            case ast.Attribute():
                return read_attribute(self, node, scope)
            case ast.List(elts=[_, *_]):
                parts = [self.read(part, replace(scope, in_list=True)) for part in node.elts]
                return self.make("stack", parts, {"axis": 0}, node, scope)
            case ast.Subscript():
                return read_subscript(self, node, scope)
            case ast.Call():
                return self.read_several(node, 1, scope)[0]
        raise scope.error(_NOT_ALLOWED.get(type(node), "this is not part of the model language"), node)

    def read_several(self, node: ast.expr, count: int | None, scope: Scope) -> list[Expr]:
        if (parts := parts_of(node, count)) is not None:
            values = [self.read(part, scope) for part in parts]
        elif isinstance(node, ast.Call):
            values = read_call(self, node, self.deeper(scope, node))
        else:
            values = [self.read(node, scope)]
        _check_count(len(values), count, node, scope)
        return values

    def _arithmetic(self, node: ast.BinOp, scope: Scope) -> Expr:
        chain = [node]  # a long sum leans left; following it in a loop keeps it clear of the nesting limit
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.read(chain[-1].left, scope)
        for link in reversed(chain):
            if type(link.op) not in _OPERATORS:
                raise scope.error(_NOT_OPERATORS.get(type(link.op), "the operators are + - * / ** and @"), link)
            exponent = link.right.operand if isinstance(link.right, ast.UnaryOp) else link.right
            attr = "T" if isinstance(link.op, ast.Pow) and is_name(exponent, "T") else None
            value = self.make(_OPERATORS[type(link.op)], [value, self.read(link.right, scope)], attr, link, scope)
        return value


def _check_count(values: int, names: int | None, node: ast.expr, scope: Scope) -> None:
    if names is None or values == names:
        return
    if names == 1:
        message = f"this gives {values} values where one is expected; name each, as in 'a, b = ...'"
    elif values == 1:
        message = f"this gives one value for {names} names; to cut it along its first axis write split(v, {names})"
    else:
        message = f"this gives {values} values for {names} names; give each value one name"
    raise scope.error(message, node)
