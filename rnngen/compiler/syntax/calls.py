"""Reads calls. The file's own functions are expanded here with their loops, so no later stage deals with scopes."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rnngen import limits
from rnngen.compiler.ir import sizes
from rnngen.compiler.ir.ops import BUILT_INS, Argument, Constant
from rnngen.compiler.syntax import signatures
from rnngen.compiler.syntax.conditions import choice
from rnngen.compiler.syntax.gaps import observed
from rnngen.compiler.syntax.reader import TOO_MANY_AXES, Reader
from rnngen.compiler.syntax.scopes import Scope
from rnngen.compiler.syntax.statements import targets_of
from rnngen.compiler.syntax.subscripts import length_of
from rnngen.compiler.syntax.tree import DRAWS, RANDOM, Expr
from rnngen.compiler.syntax.vocabulary import CALLABLE, IN_INITIALISERS, RANGE


def read_call(reader: Reader, node: ast.Call, scope: Scope) -> list[Expr]:
    name = signatures.callee(node, scope.frame.body, scope.place == "initialiser")
    if frame := scope.frame.owner(name):
        inside = Scope(frame, scope.backward, scope.place, scope.per_step, name, depth=scope.depth)
        return _expand(reader, frame.body.functions[name], node, scope, inside)
    if name in scope.local:
        raise scope.error(f"{name} is not a function; a product needs '*' or '@'", node)
    op, signature = name, (CALLABLE | IN_INITIALISERS)[name]
    if name in ("min", "max") and len(node.args) + sum(word.arg in ("a", "b") for word in node.keywords) < 2:
        op, signature = f"a{name}", BUILT_INS[f"a{name}"].arguments
    if name == "arange" and len(node.args) + len(node.keywords) > 1:
        signature = RANGE
    given = signatures.bind(node, name, signature, scope.frame.document)
    args: list[Expr] = []
    constants: dict[str, Any] = {}
    for argument in signature:
        parts = given.get(argument.name, [])
        if argument.constant:
            if len(parts) > limits.RANK:
                raise scope.error(TOO_MANY_AXES, parts[limits.RANK])
            read = [_constant(reader, part, argument, name, scope) for part in parts]
            constants[argument.name] = tuple(read) if argument.variadic else read[0] if read else argument.default
        elif argument.name != "test":
            args += [reader.read(part, scope) for part in parts]
    _check_place(name, args, node, scope)
    match op:
        case "split":
            return [reader.make("part", args, {"which": k, **constants}, node, scope) for k in range(constants["n"])]
        case "arange" if signature is RANGE:
            return [_range(reader, node, scope, **constants)]
        case "where":
            return [choice(reader, given["test"][0], args[0], args[1], node, scope)]
        case "len":
            return [length_of(reader, args[0], 0, node, scope)]
        case "observed":
            return [observed(reader, args[0], node, scope)]
        case "clip":
            op, args = "min", [reader.make("max", args[:2], {}, node, scope), args[2]]
        case "one_hot":
            args = [reader.as_index(args[0], node, scope)]
    if name in RANDOM:
        constants["scalar"] = scope.in_list  # any other draw has the shape of its parameter
    if name in DRAWS:
        constants |= {"site": next(reader.sites), "per_step": scope.per_step}
    return [reader.make(op, args, constants, node, scope)]


def _check_place(name: str, args: Sequence[Expr], node: ast.Call, scope: Scope) -> None:
    if name == "total" and scope.function:
        raise scope.error("a function sees one step; call total outside it", node)
    if name == "grad" and (scope.function or scope.frame.prefix or scope.place not in ("claim", "equation")):
        raise scope.error("grad belongs in a claim, as in assert grad(W) == ..., or in a name that claims read", node)
    if name == "grad" and (not args[0].reads or args[0].exact is not None):
        raise scope.error("grad takes a parameter or a named value, as in grad(W) or grad(h[t])", node)
    if name in DRAWS and scope.place == "claim":
        raise scope.error(f"each {name}(...) is a new draw; give the model's draw a name, and read that", node)
    if name == "dropout" and args[1].exact is not None and not 0 <= args[1].exact <= 1:
        raise scope.error("the rate of dropout must be from 0 to 1", node)


def _range(reader: Reader, node: ast.Call, scope: Scope, start: int, stop: int, step: int) -> Expr:
    if step == 0 or not range(start, stop, step):
        raise scope.error(f"arange({start}, {stop}, {step}) is empty", node)
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    value = reader.make("arange", (), {"n": (span + stride - 1) // stride}, node, scope)
    for op, number, neutral in (("mul", step, 1), ("add", start, 0)):
        if number != neutral or isinstance(number, sizes.Size):
            value = reader.make(op, [value, reader.number(number, node, scope)], None, node, scope)
    return value


def _constant(reader: Reader, node: ast.expr, argument: Argument, function: str, scope: Scope) -> Any:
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
        raise scope.error(f"{what} must be {' or '.join(choices)}", node)
    low, high = allowed.whole[0], allowed.whole[-1]
    if allowed.several and isinstance(node, ast.Tuple | ast.List):
        return tuple(reader.whole(part, scope, what, low, high) for part in node.elts)
    return reader.whole(node, scope, what, low, high)


def _expand(reader: Reader, function: ast.FunctionDef, node: ast.Call, scope: Scope, inside: Scope) -> list[Expr]:
    names = [argument.arg for argument in function.args.args]
    required = len(names) - len(function.args.defaults)
    signature = tuple(Argument(name, required=place < required) for place, name in enumerate(names))
    given = signatures.bind(node, function.name, signature, scope.frame.document)
    reader.spend(len(function.body), node, scope)  # a call that computes nothing still takes time to expand
    local = {name: reader.read(value, scope) for name, (value,) in given.items()}
    for name, default in zip(names[required:], function.args.defaults, strict=True):
        local.setdefault(name, reader.read(default, inside))
    inside, bounds = replace(inside, local=local), list[int]()
    for statement in _unrolled(reader, function.body, inside, local.__setitem__, bounds):
        targets = targets_of(statement)
        for target, value in zip(targets, reader.read_several(statement.value, len(targets), inside), strict=True):
            assert isinstance(target, ast.Name)
            local[target.id] = reader.make("local", [value], target.id, target, inside)
    returned = function.body[-1]
    assert isinstance(returned, ast.Return) and returned.value
    return [reader.chosen_by(value, bounds, node, scope) for value in reader.read_several(returned.value, None, inside)]


def _unrolled(
    reader: Reader, body: list[ast.stmt], scope: Scope, bind: Callable[[str, Expr], None], bounds: list[int]
) -> Iterator[ast.Assign]:
    """The assignments in the order in which they run. `bounds` collects the arguments of each `range`."""
    for statement in body:
        match statement:
            case ast.Assign():
                yield statement
            case ast.AugAssign(target=ast.Name() as target):
                value = ast.copy_location(ast.BinOp(target, statement.op, statement.value), statement)
                yield ast.Assign([target], value)
            case ast.For(target=ast.Name() as counter, iter=ast.Call() as call):
                if call.keywords or not 1 <= len(call.args) <= 3:
                    raise scope.error("write range(n), range(start, stop) or range(start, stop, step)", call)
                own = [
                    reader.whole(arg, scope, "a bound of range", -limits.ELEMENTS, limits.ELEMENTS) for arg in call.args
                ]
                if own[2:] == [0]:
                    raise scope.error("the step of range cannot be 0", call)
                bounds += own
                reader.spend(len(range(*own)) * len(statement.body), call, scope)
                for k in range(*own):
                    bind(counter.id, reader.number(k, counter, scope))
                    yield from _unrolled(reader, statement.body, reader.deeper(scope, call), bind, bounds)
