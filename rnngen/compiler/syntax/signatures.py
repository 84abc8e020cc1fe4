"""What can be called, with which arguments, and what a `def` may hold. No value is read here."""

import ast

from rnngen import limits
from rnngen.compiler.ir.ops import Argument
from rnngen.compiler.syntax import hints
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.statements import Statements, is_text, targets_of
from rnngen.compiler.syntax.tree import RANDOM
from rnngen.compiler.syntax.vocabulary import CALLABLE, Signature, usage

_WRAPPERS = {"reverse": "reverse(f)", "chain": "chain(f, 2)"}
_WHOLE_RIGHT_SIDE = "a layer is called as the whole right side of an equation, outside any def; name its result first"
_TOO_MANY = {
    "normal(std)": "; for another mean write m + normal(std)",
    **{f"{name}(a, b)": f"; for several values write {name}([a, b, c], axis=0)" for name in ("min", "max")},
}
_IN_A_FUNCTION: dict[type, str] = {
    ast.AnnAssign: "; put @layer above it to give it parameters",
    ast.If: "; choose with where(a > b, p, q)",
    ast.While: "; a loop is 'for k in range(n):' with a constant n",
}
_UNEXPECTED = {
    f"{name}(a, b)": f"it compares two values element by element. Along an axis, write {name}(M, axis=1)"
    for name in ("min", "max")
}


def callee(node: ast.Call, statements: Statements, in_initialiser: bool = False) -> str:
    """The name of the function that is called, if it can be called here."""
    error = statements.document.error
    # PyTorch's lstm(3, 4)(x) and lstm.forward(x).
    inner = getattr(node.func, "func", None) or getattr(node.func, "value", None)
    if isinstance(inner, ast.Name) and (owner := statements.owner(inner.id)) and inner.id in owner.layers:
        raise error(owner.layers[inner.id].how_to_call(inner.id), node)
    if isinstance(node.func, ast.Attribute) and node.func.attr != "T":
        name = node.func.attr
        hint = f"as for {name}, {hints.for_function(name, CALLABLE)}"
        hint = f"write {usage(name, CALLABLE[name])}" if name in CALLABLE else hint
        raise error(f"there are no modules and no methods; {hint}", node)
    if isinstance(node.func, ast.Call) and statements.built_in(node.func.func) in _WRAPPERS:
        raise error(_WHOLE_RIGHT_SIDE, node)
    if not isinstance(node.func, ast.Name):
        raise error("this is not a function; a product needs '*' or '@'", node)
    name, owner = node.func.id, statements.owner(node.func.id)
    if name in owner.functions if owner else name in CALLABLE or (name in RANDOM and in_initialiser):
        return name
    if owner and name in owner.layers:
        raise error(f"{_WHOLE_RIGHT_SIDE}, as in h = {name}(x)", node)
    if name in CALLABLE:
        raise error(statements.hiding(name), node)
    if owner and name in owner.stepped:
        raise error(f"a step goes in square brackets: write {name}[t-1], not {name}(t-1)", node)
    if owner:
        raise error(f"{name} is not a function; a product needs '*' or '@'", node)
    if name in RANDOM:
        raise error(f"{name}() only initialises a parameter; an equation draws with noise(n)", node)
    if name in _WRAPPERS:
        raise error(f"{name} makes a layer, to be called at once, as in h = {_WRAPPERS[name]}(x)", node)
    if name == "range":
        raise error("range belongs in the 'for' of a def; for a vector write arange(n)", node)
    known = [*CALLABLE, *statements.functions, *statements.layers, *(RANDOM if in_initialiser else ())]
    raise error(f"unknown function '{name}'; {hints.for_function(name, known)}", node)


def bind(node: ast.Call, name: str, signature: Signature, document: Document) -> dict[str, list[ast.expr]]:
    """What a call gives for each argument: one expression, or any number for a variadic one."""
    call, left = usage(name, signature), list(node.args)
    arguments = {argument.name: argument for argument in signature}
    bound: dict[str, list[ast.expr]] = {}
    for argument in (argument for argument in signature if not argument.keyword_only):
        if left and argument.variadic:
            if "axis" in arguments and _ends_with_axis(left):
                axis = document.spelling(left[1])
                message = f"name the axis, as in {name}(a, b, axis={axis}); for one more part, leave out the brackets"
                raise document.error(message, left[1])
            bound[argument.name], left = _unbracketed(left, argument, signature), []
        elif left:
            bound[argument.name] = [left.pop(0)]
    if left:
        raise document.error(f"too many arguments for {call}{_TOO_MANY.get(call, '')}", node)
    for keyword in node.keywords:
        if keyword.arg not in arguments or keyword.arg in bound:
            hint = _UNEXPECTED.get(call) or hints.for_keyword(keyword.arg, arguments)
            raise document.error(f"unexpected argument for {call}{f'; {hint}' if hint else ''}", keyword)
        bound[keyword.arg] = _unbracketed([keyword.value], arguments[keyword.arg], signature)
    # Empty brackets will do for constants, as in reshape(v, ()).
    given = {each for each, parts in bound.items() if parts or arguments[each].constant}
    if missing := [argument.name for argument in signature if argument.required and argument.name not in given]:
        raise document.error(f"{call} is missing {', '.join(missing)}", node)
    return bound


def _unbracketed(given: list[ast.expr], argument: Argument, signature: Signature) -> list[ast.expr]:
    """NumPy has the parts of a variadic argument in brackets. But in `einsum("i->", [a, b])` a list is one value."""
    (first, *others), lists_parts = given, argument.constant or argument is signature[0]
    if argument.variadic and not others and isinstance(first, (ast.Tuple, ast.List) if lists_parts else ast.Tuple):
        return first.elts  # type: ignore[attr-defined]
    return given


def _ends_with_axis(given: list[ast.expr]) -> bool:
    """As in concat([a, b], 1). That could also be a vector and one more element, so it is read as neither."""
    if len(given) != 2 or not isinstance(given[0], ast.Tuple | ast.List):
        return False
    axis, *parts = (getattr(getattr(node, "operand", node), "value", None) for node in (given[1], *given[0].elts))
    return type(axis) is int and axis <= limits.RANK and not all(isinstance(part, int | float) for part in parts)


def check_function(function: ast.FunctionDef, statements: Statements) -> None:
    """Refuse what does not belong in a function, whether or not anything calls it."""
    error = statements.document.error
    bound = set(statements.arguments_of(function))
    *body, last = function.body
    ranges: set[ast.AST] = set()
    while body:
        match statement := body.pop(0):
            case ast.Assign(targets=[_]):
                targets = targets_of(statement)
            case ast.AugAssign():
                targets = [statement.target]
            case ast.For(iter=ast.Call(func=called) as steps, orelse=[]) if statements.built_in(called) == "range":
                targets, body = [statement.target], statement.body + body
                ranges |= {steps, called}
            case ast.For():
                raise error("a loop is 'for k in range(n):' with a constant n", statement)
            case _ if is_text(statement):
                targets = []
            case _:
                hint = _IN_A_FUNCTION.get(type(statement), "")
                raise error(f"a function holds assignments and loops, and then one return{hint}", statement)
        for target in targets:
            if not isinstance(target, ast.Name):
                raise error("a function assigns plain names; series are defined outside, or in a @layer", target)
            statements.check_free(target.id, target)
            bound.add(target.id)
    if not (isinstance(last, ast.Return) and last.value):
        raise error("a function ends with 'return' and a value", last)
    for node in (node for node in ast.walk(function) if node not in ranges):
        if isinstance(node, ast.Call):
            callee(node, statements)
        if isinstance(node, ast.Name) and not (node.id in bound or statements.knows(node.id)):
            hint = hints.for_name(node.id, [*statements.visible(), *bound], is_size=False)
            raise error(f"unknown name '{node.id}'; {hint}", node)
