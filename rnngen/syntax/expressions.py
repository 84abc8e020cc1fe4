"""Turns Python's expression trees into `Expr`, admitting only what the language has.

Calls of the file's own functions are expanded here, and sizes, slices and delays become whole numbers,
so that no later stage deals with scopes.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal

from rnngen import limits
from rnngen.errors import ModelError
from rnngen.ir import sizes
from rnngen.ir.ops import BUILT_INS, Argument, Constant
from rnngen.ir.ops.slicing import Subscript
from rnngen.syntax import hints, numbers, signatures
from rnngen.syntax.statements import TOO_MANY_OPERATIONS, Statements, is_name, parts_of, picks_one, targets_of
from rnngen.syntax.tree import RANDOM, Expr
from rnngen.syntax.vocabulary import CALLABLE, IN_INITIALISERS, RANGE, usage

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
_TOO_MANY_AXES = f"this passes the limit of {limits.RANK} axes for a value"
_TESTS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_NOT_ALLOWED: dict[type, str] = {
    ast.Compare: "a comparison belongs in where(a > b, p, q); for 0 or 1 write where(a > b, 1, 0)",
    ast.IfExp: "write where(a > b, p, q) for 'p if a > b else q'",
    ast.BoolOp: "'and' and 'or' are not allowed; put one where(...) inside another",
    ast.Tuple: "one value is expected here, not several; concat(a, b) joins them",
    ast.List: "a list needs at least one element",
    ast.Starred: "'*' unpacks nothing here; write each part out",
    ast.Constant: "a value is a real number; text, truth values and complex numbers are not allowed",
}


@dataclass(frozen=True)
class Scope:
    place: Literal["equation", "claim", "initialiser", "size"] = "equation"
    function: str | None = None
    local: Mapping[str, Expr] = field(default_factory=dict)
    depth: int = 0
    in_list: bool = False


def _mentions_step(index: ast.expr) -> bool:
    return any(is_name(part, "t") for part in ast.walk(index))


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _is_step(node: ast.expr, anchor: str = "t") -> bool:
    """Whether this is the anchor, plus or minus something."""
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        node = node.right if isinstance(node.op, ast.Add) and is_name(node.right, "t") else node.left
    return is_name(node, anchor)


class Reader:
    def __init__(self, statements: Statements) -> None:
        self.statements = statements
        self.document = statements.document
        self.error = self.document.error
        self.exact: dict[str, Fraction | None] = {}  # of the constants read so far
        self._operations = 0

    def spend(self, operations: int, node: ast.expr) -> None:
        self._operations += operations
        if self._operations > limits.OPERATIONS:
            raise self.error(TOO_MANY_OPERATIONS, node)

    def make(self, op: str, args: Sequence[Expr], attr: Any, node: ast.expr) -> Expr:
        span = self.document.span(node)
        self.spend(1, node)
        known = [arg.exact for arg in args if arg.exact is not None]
        exact = numbers.fold(op, known, span) if args and len(known) == len(args) else None
        constants = frozenset[str]().union(*(arg.constants for arg in args if exact is not None))
        size = numbers.size_of(op, [arg.size for arg in args], exact, lambda: self.document.spelling(node), constants)
        if op in ("floordiv", "mod"):
            if exact is None:
                raise ModelError("'//' and '%' work on constants only", span)
            op, args, attr = "number", (), exact
        if op == "div" and args[1].exact == 0:
            raise ModelError("this divides by zero", span)
        if op in ("number", "name") and exact is None:
            exact = attr if op == "number" else self.exact.get(attr)
            size = numbers.size_of(op, (), exact, str)
            size = sizes.named(attr, size) if op == "name" and size is not None else size
            constants = frozenset([attr] if op == "name" and exact is not None else ())
        return Expr(op, tuple(args), attr, span, exact, node, size, constants)

    def read(self, node: ast.expr, scope: Scope) -> Expr:
        scope = self._deeper(scope, node)
        match node:
            case ast.Constant(value=int() as value) if not isinstance(value, bool):
                return self.make("number", (), numbers.within_limit(Fraction(value), self.document.span(node)), node)
            case ast.Constant(value=float()):
                exact = numbers.from_decimal(self.document.word(node), self.document.span(node))
                return self.make("number", (), exact, node)
            case ast.Name():
                return self._name(node, scope)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.read(node.operand, scope)
            case ast.UnaryOp(op=ast.USub()):
                return self.make("neg", [self.read(node.operand, scope)], None, node)
            case ast.BinOp():
                return self._arithmetic(node, scope)
            case ast.Attribute(attr="T"):
                return self.make("transpose", [self.read(node.value, scope)], {"axes": ()}, node)
            case ast.List(elts=[_, *_]):
                parts = [self.read(part, replace(scope, in_list=True)) for part in node.elts]
                return self.make("stack", parts, {"axis": 0}, node)
            case ast.Attribute():
                raise self.error(f"the only attribute is .T; {hints.for_attribute(node.attr)}", node)
            case ast.Subscript():
                return self._subscript(node, scope)
            case ast.Call():
                return self.read_several(node, 1, scope)[0]
        raise self.error(_NOT_ALLOWED.get(type(node), "this is not part of the model language"), node)

    def read_several(self, node: ast.expr, count: int | None, scope: Scope) -> list[Expr]:
        """The values of a tuple, a `split` or a function. There must be `count`, if that is given."""
        if (parts := parts_of(node, count)) is not None:
            values = [self.read(part, scope) for part in parts]
        elif isinstance(node, ast.Call):
            values = self._call(node, self._deeper(scope, node))
        else:
            values = [self.read(node, scope)]
        if count is not None and len(values) != count:
            if count == 1:
                message = f"this gives {len(values)} values where one is expected; name each, as in 'a, b = ...'"
            elif len(values) == 1:
                message = (
                    f"this gives one value for {count} names; to cut it along its first axis write split(v, {count})"
                )
            else:
                message = f"this gives {len(values)} values for {count} names; give each value one name"
            raise self.error(message, node)
        return values

    def whole(self, node: ast.expr, scope: Scope, what: str, low: int, high: int) -> int:
        """A constant whole number from `low` to `high`."""
        value = self.read(node, self._deeper(scope, node))
        exact = value.exact
        if exact is None:
            raise self.error(f"{what} must be a constant whole number", node)
        if exact.denominator != 1:
            raise self.error(f"{what} must be a whole number; '//' divides and rounds down", node)
        if not low <= exact <= high:
            bound = f"at least {low}" if exact < low else f"within the limit of {high}"
            raise self.error(f"{what} must be {bound}, not {str(exact)[:30]}", node)
        return int(exact) if value.size is None else value.size

    def _deeper(self, scope: Scope, node: ast.expr) -> Scope:
        """Keeps within Python's stack. A call or an index takes about twice as much of it, and so counts twice."""
        if scope.depth >= 2 * limits.NESTING:
            raise self.error(f"this is nested deeper than the limit of {limits.NESTING}", node)
        return replace(scope, depth=scope.depth + 1)

    def _name(self, node: ast.Name, scope: Scope) -> Expr:
        name = node.id
        if name in scope.local:
            self.spend(1, node)
            return scope.local[name]
        if name == "T":
            return self.make("length", (), None, node)
        if name == "t":
            message = "t only picks a step of a series, as in h[t-1]; to count steps write n[t] = n[t-1] + 1"
            if scope.place == "claim":
                message = "in a claim t picks a step, as in h[t-1], or is tested, as in where(t < T, p, q)"
            raise self.error(message, node)
        if name in self.statements.series:
            return self._series("step", (name, 0), node, scope)
        if name in self.statements.functions or (name in CALLABLE and name not in self.statements.lines):
            raise self.error(f"{name} is a function; call it as {name}(...)", node)
        if name in self.statements.lines:
            return self.make("name", (), name, node)
        if name == "pi":
            return self.make("pi", (), None, node)
        if name in RANDOM and scope.place == "initialiser":
            raise self.error(f"{name} is a function; call it as {usage(name, IN_INITIALISERS[name])}", node)
        hint = hints.for_name(name, [*self.statements.lines, *scope.local], is_size=scope.place == "size")
        raise self.error(f"unknown name '{name}'; {hint}", node)

    def _series(self, op: str, attr: Any, node: ast.expr, scope: Scope) -> Expr:
        if scope.function:
            raise self.error(f"{scope.function} cannot read a series; pass it as an argument", node)
        return self.make(op, (), attr, node)

    def _arithmetic(self, node: ast.BinOp, scope: Scope) -> Expr:
        chain = [node]  # a long sum leans left; following it in a loop keeps it clear of the nesting limit
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.read(chain[-1].left, scope)
        for link in reversed(chain):
            if isinstance(link.op, ast.BitXor):
                raise self.error("'^' is not a power; write '**', or .T for a transpose", link)
            if type(link.op) not in _OPERATORS:
                raise self.error("the operators are + - * / ** and @", link)
            exponent = link.right.operand if isinstance(link.right, ast.UnaryOp) else link.right
            attr = "T" if isinstance(link.op, ast.Pow) and is_name(exponent, "T") else None
            value = self.make(_OPERATORS[type(link.op)], [value, self.read(link.right, scope)], attr, link)
        return value

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Expr:
        base = node.value
        if isinstance(base, ast.Name) and isinstance(node.slice, ast.Tuple) and _mentions_step(node.slice):
            hint = f"as in {base.id}[t][0], {base.id}[t-1][:, 0] and {base.id}[t][..., None]"
            raise self.error(f"a step has brackets of its own, {hint}", node)
        if isinstance(base, ast.Name) and picks_one(node):
            if base.id in self.statements.series and base.id not in scope.local:
                return self._step(base.id, node, scope)
            if _mentions_step(node.slice):
                self.read(base, scope)
                raise self.error(self._not_a_series(base.id, scope), node)
        values = self.read_several(base, None, scope)
        if len(values) != 1 or (isinstance(base, ast.Call) and is_name(base.func, "split")):
            return self._picked(values, node, scope)
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        subscripts = tuple(self._index(item, scope) for item in items)
        if subscripts.count(Ellipsis) > 1:
            raise self.error("an index has at most one '...'", node)
        if subscripts.count(None) > limits.RANK:
            raise self.error(_TOO_MANY_AXES, node)
        return self.make("index", values, subscripts, node)

    def _picked(self, values: Sequence[Expr], node: ast.Subscript, scope: Scope) -> Expr:
        """One of several values. It remembers the constants that chose it, since a proof cannot let them vary."""
        position = self.whole(node.slice, scope, "the position", -len(values), len(values) - 1)
        value = values[position]
        counts = [value.attr["n"]] if value.op == "part" and position < 0 else []
        if not (choosing := sizes.constants_behind(position, *counts)):
            return value
        constants = value.constants | choosing
        if value.exact is None:
            return replace(value, constants=constants)
        size = None if value.size is None else sizes.opaque(f"({self.document.spelling(node)})", value.size, constants)
        return Expr("number", (), value.exact, value.span, value.exact, node, size, constants)

    def _not_a_series(self, name: str, scope: Scope) -> str:
        if name in scope.local:
            return f"a function sees one step; write {name}, and pass another step as another argument"
        declared = self.statements.declarations.get(name)
        if declared and self.document.spelling(declared.annotation).startswith(("input", "onehot")):
            return f"{name} is declared once for a whole sequence; write {name}, or declare it as '{name}[t]: ...'"
        return f"{name} does not change with t, so it takes no step; write {name}"

    def _index(self, item: ast.expr, scope: Scope) -> Subscript:
        def position(node: ast.expr) -> int:
            return self.whole(node, scope, "an index", -limits.AXIS, limits.AXIS)

        if isinstance(item, ast.Constant) and item.value in (None, Ellipsis):
            return item.value  # type: ignore[return-value]
        if isinstance(item, ast.List):
            raise self.error("an index is one number or a slice; to pick several write [v[0], v[2]]", item)
        if not isinstance(item, ast.Slice):
            return position(item)
        ends = (item.lower, item.upper, item.step)
        start, stop, step = (None if end is None or _is_none(end) else position(end) for end in ends)
        if step == 0:
            raise self.error("the stride of a slice cannot be 0", item.step or item)
        return slice(start, stop, step)

    def _anchored(self, node: ast.expr, scope: Scope) -> tuple[ast.expr, int]:
        """What is left of a step such as t-2 or T-1 without its constants, and their sum."""
        anchor, offset = node, 0
        while isinstance(anchor, ast.BinOp) and isinstance(anchor.op, ast.Add | ast.Sub):
            rest, term = anchor.left, anchor.right
            if isinstance(anchor.op, ast.Add) and is_name(term, "t"):
                rest, term = term, rest
            sign = 1 if isinstance(anchor.op, ast.Add) else -1
            offset += sign * int(self.whole(term, scope, "the k of t-k or t+k", -limits.DELAY, limits.DELAY))
            anchor = rest
        if abs(offset) > limits.DELAY:
            raise self.error(f"the k of t-k or t+k must be within the limit of {limits.DELAY}", node)
        return anchor, offset

    def _step(self, name: str, node: ast.Subscript, scope: Scope) -> Expr:
        if any(is_name(part, "T") for part in ast.walk(node.slice)) and _mentions_step(node.slice):
            message = "a series cannot be read from its end; for a backward pass write g[t] = ... g[t+1] ..."
            raise self.error(message, node.slice)
        anchor, offset = self._anchored(node.slice, scope)
        if is_name(anchor, "t"):
            return self._series("step", (name, offset), node, scope)
        if is_name(anchor, "T") and offset == 0:
            return self._series("last", name, node, scope)
        if isinstance(anchor, ast.Constant | ast.Name) and self.read(anchor, scope).exact == 1 - offset:
            return self._series("first", name, node, scope)
        message = (
            f"{name} is a series, read at t, t-k, t+k, 1 (its first step) or T (its last). For an element write "
            f"{name}[t][0]; for another step name it, as in p[t] = {name}[t-1] and p[T]"
        )
        raise self.error(message, node.slice)

    def _call(self, node: ast.Call, scope: Scope) -> list[Expr]:
        name = signatures.callee(node, self.statements, scope.place == "initialiser")
        if name in self.statements.functions:
            return self._expand(self.statements.functions[name], node, scope)
        if name in scope.local:
            raise self.error(f"{name} is not a function; a product needs '*' or '@'", node)
        op, signature = name, (CALLABLE | IN_INITIALISERS)[name]
        if name in ("min", "max") and len(node.args) + sum(word.arg in ("a", "b") for word in node.keywords) < 2:
            op, signature = f"a{name}", BUILT_INS[f"a{name}"].arguments
        if name == "arange" and len(node.args) + len(node.keywords) > 1:
            signature = RANGE
        given = signatures.bind(node, name, signature, self.document)
        args: list[Expr] = []
        constants: dict[str, Any] = {}
        for argument in signature:
            parts = given.get(argument.name, [])
            if argument.constant:
                if len(parts) > limits.RANK:
                    raise self.error(_TOO_MANY_AXES, parts[limits.RANK])
                read = [self._constant(part, argument, name, scope) for part in parts]
                constants[argument.name] = tuple(read) if argument.variadic else read[0] if read else argument.default
            else:
                args += [(self._test if argument.name == "test" else self.read)(part, scope) for part in parts]
        if name == "split":
            return [self.make("part", args, {"which": which, **constants}, node) for which in range(constants["n"])]
        if signature is RANGE:
            return [self._range(node, **constants)]
        if name == "clip":
            op, args = "min", [self.make("max", args[:2], {}, node), args[2]]
        if name == "total" and scope.function:
            raise self.error("a function sees one step; call total outside it", node)
        if name == "grad" and (scope.function or scope.place not in ("claim", "equation")):
            raise self.error(
                "grad belongs in a claim, as in assert grad(W) == ..., or in a name that claims read", node
            )
        if name == "grad" and (not args[0].reads or args[0].exact is not None):
            raise self.error("grad takes a parameter or a named value, as in grad(W) or grad(h[t])", node)
        if name in RANDOM:
            constants["scalar"] = scope.in_list  # any other draw has the shape of its parameter
        return [self.make(op, args, constants, node)]

    def _range(self, node: ast.Call, start: int, stop: int, step: int) -> Expr:
        if step == 0 or not range(start, stop, step):
            raise self.error(f"arange({start}, {stop}, {step}) is empty", node)
        span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
        value = self.make("arange", (), {"n": (span + stride - 1) // stride}, node)
        for op, number, neutral in (("mul", step, 1), ("add", start, 0)):
            if number != neutral or isinstance(number, sizes.Size):
                typed = self.make("number", (), Fraction(int(number)), node)
                typed = replace(typed, constants=frozenset(sizes.constants_behind(number)))
                value = self.make(op, [value, typed], None, node)
        return value

    def _constant(self, node: ast.expr, argument: Argument, function: str, scope: Scope) -> Any:
        allowed: Constant = argument.constant or Constant()
        what = "the axis" if argument.name in ("axis", "axes") else f"the {argument.name} of {function}"
        if isinstance(node, ast.Constant):
            is_listed = any(type(node.value) is type(word) and node.value == word for word in allowed.words)
            if is_listed or (allowed.text and isinstance(node.value, str)):
                return node.value
        is_bracketed = isinstance(node, ast.Tuple | ast.List)
        is_word = isinstance(node, ast.Constant) and isinstance(node.value, str | bool | None)
        if allowed.whole is None or is_word or (is_bracketed and not allowed.several):
            choices = [*["a whole number"] * bool(allowed.whole), *map(repr, allowed.words)] or ["text in quotes"]
            raise self.error(f"{what} must be {' or '.join(choices)}", node)
        low, high = allowed.whole[0], allowed.whole[-1]
        if allowed.several and isinstance(node, ast.Tuple | ast.List):
            return tuple(self.whole(part, scope, what, low, high) for part in node.elts)
        return self.whole(node, scope, what, low, high)

    def _test(self, test: ast.expr, scope: Scope) -> Expr:
        if not (isinstance(test, ast.Compare) and len(test.ops) == 1 and type(test.ops[0]) in _TESTS):
            raise self.error("where starts with one comparison by <, <=, > or >=, as in where(a > b, p, q)", test)
        if (
            scope.place in ("claim", "equation")
            and not scope.function
            and (_is_step(test.left) or _is_step(test.comparators[0]))
        ):
            exists, holds_there = self._step_test(test, scope)
            zero = self.make("number", (), Fraction(0), test)
            return self.make("gt" if holds_there else "le", [exists, zero], None, test)
        sides = [self.read(side, scope) for side in (test.left, test.comparators[0])]
        return self.make(_TESTS[type(test.ops[0])], sides, None, test)

    def _step_test(self, test: ast.Compare, scope: Scope) -> tuple[Expr, bool]:
        """A test of t as the existence of a step t + k, and whether it holds where that step exists or elsewhere."""
        step, bound, op = test.left, test.comparators[0], _TESTS[type(test.ops[0])]
        below, strict = op in ("lt", "le"), op in ("lt", "gt")
        if not _is_step(step):
            step, bound, below = bound, step, not below
        # The test is t + k <= bound if `below`, and otherwise the opposite of that.
        k = self._anchored(step, scope)[1] + (below == strict)
        if _is_step(bound, "T"):
            return self.make("exists", (), max(k - self._anchored(bound, scope)[1], 0), test), below
        if _is_step(bound) or self.read(bound, scope).exact is None:
            raise self.error("a step is compared with T, T-k or a constant, as in where(t < T, p, q)", bound)
        last = int(self.whole(bound, scope, "the step that t is compared with", -limits.DELAY, limits.DELAY))
        return self.make("exists", (), min(k - last, 0), test), not below

    def _expand(self, function: ast.FunctionDef, node: ast.Call, scope: Scope) -> list[Expr]:
        names = [argument.arg for argument in function.args.args]
        required = len(names) - len(function.args.defaults)
        signature = tuple(Argument(name, required=place < required) for place, name in enumerate(names))
        given = signatures.bind(node, function.name, signature, self.document)
        inside = Scope(function=function.name, depth=scope.depth)
        self.spend(len(function.body), node)  # a call that computes nothing still takes time to expand
        local = {name: self.read(value, scope) for name, (value,) in given.items()}
        for name, default in zip(names[required:], function.args.defaults, strict=True):
            local.setdefault(name, self.read(default, inside))
        inside = replace(inside, local=local)
        for statement in function.body:
            if isinstance(statement, ast.Assign):
                targets = targets_of(statement)
                values = self.read_several(statement.value, len(targets), inside)
                for target, value in zip(targets, values, strict=True):
                    assert isinstance(target, ast.Name)
                    local[target.id] = self.make("local", [value], target.id, target)
        returned = function.body[-1]
        assert isinstance(returned, ast.Return) and returned.value
        return self.read_several(returned.value, None, inside)
