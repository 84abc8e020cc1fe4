"""What can be called, with which arguments, and what a `def` may hold. No value is read here."""

import ast

from rnngen.syntax import hints
from rnngen.syntax.document import Document
from rnngen.syntax.statements import Statements, is_text, targets_of
from rnngen.syntax.tree import RANDOM
from rnngen.syntax.vocabulary import CALLABLE, Signature, usage


def callee(node: ast.Call, statements: Statements, in_initialiser: bool = False) -> str:
    """The name of the function that is called, if it can be called here."""
    error = statements.document.error
    if isinstance(node.func, ast.Attribute) and node.func.attr != "T":
        name = node.func.attr
        hint = f"write {name}(...)" if name in CALLABLE else f"as for {name}, {hints.for_function(name, CALLABLE)}"
        raise error(f"there are no modules and no methods; {hint}", node)
    if not isinstance(node.func, ast.Name):
        raise error("this is not a function; a product needs '*' or '@'", node)
    name = node.func.id
    if name in statements.functions or (name in CALLABLE and name not in statements.lines):
        return name
    if name in RANDOM and in_initialiser:
        return name
    if name in statements.series:
        raise error(f"a step goes in square brackets: write {name}[t-1], not {name}(t-1)", node)
    if name in statements.lines:
        raise error(f"{name} is not a function; a product needs '*' or '@'", node)
    if name in RANDOM:
        raise error(f"{name}() only initialises a parameter; pass noise as an input", node)
    known = [*CALLABLE, *statements.functions, *(RANDOM if in_initialiser else ())]
    raise error(f"unknown function '{name}'; {hints.for_function(name, known)}", node)


def bind(node: ast.Call, name: str, signature: Signature, document: Document) -> dict[str, list[ast.expr]]:
    """What a call gives for each argument: one expression, or any number for a variadic one."""
    call, left = usage(name, signature), list(node.args)
    bound: dict[str, list[ast.expr]] = {}
    for argument in (argument for argument in signature if not argument.keyword_only):
        if argument.variadic:  # NumPy would have these in brackets
            is_bracketed = len(left) == 1 and (isinstance(left[0], ast.Tuple) or _is_list_of_parts(left[0], signature))
            bound[argument.name], left = left[0].elts if is_bracketed else left, []  # type: ignore[attr-defined]
        elif left:
            bound[argument.name] = [left.pop(0)]
    if left:
        hint = "; for another mean write m + normal(std)" if call == "normal(std)" else ""
        raise document.error(f"too many arguments for {call}{hint}", node)
    for keyword in node.keywords:
        if keyword.arg not in [argument.name for argument in signature] or keyword.arg in bound:
            raise document.error(f"unexpected argument for {call}", keyword)
        bound[keyword.arg or ""] = [keyword.value]
    needed = (each for each in signature if each.required and not (each.variadic and each.constant))
    if missing := [argument.name for argument in needed if not bound.get(argument.name)]:
        raise document.error(f"{call} is missing {', '.join(missing)}", node)
    return bound


def _is_list_of_parts(node: ast.expr, signature: Signature) -> bool:
    """In `einsum("i->", [a, b])` a list is one value."""
    return isinstance(node, ast.List) and any(
        each.variadic and (each.constant or each is signature[0]) for each in signature
    )


def check_function(function: ast.FunctionDef, statements: Statements) -> None:
    """Refuse what does not belong in a function, whether or not anything calls it."""
    error = statements.document.error
    given = function.args
    if given.vararg or given.kwarg or given.kwonlyargs or given.posonlyargs or function.decorator_list:
        raise error("a function takes plain named arguments, and no decorator", function)
    if function.returns or any(argument.annotation for argument in given.args):
        raise error("a function has no annotations: its shapes are inferred", function)
    bound: set[str] = set()
    for argument in given.args:
        statements.check_free(argument.arg, argument)
        if argument.arg in bound:
            raise error(f"two arguments are named {argument.arg}", argument)
        bound.add(argument.arg)
    *body, last = function.body
    for statement in body:
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            for target in targets_of(statement):
                if not isinstance(target, ast.Name):
                    raise error("a function assigns plain names; series are defined outside", target)
                statements.check_free(target.id, target)
                bound.add(target.id)
        elif not is_text(statement):
            raise error("a function holds assignments and then one return", statement)
    if not (isinstance(last, ast.Return) and last.value):
        raise error("a function ends with 'return' and a value", last)
    for node in ast.walk(function):
        if isinstance(node, ast.Call):
            callee(node, statements)
        if isinstance(node, ast.Name) and not (node.id in bound or statements.knows(node.id)):
            hint = hints.for_name(node.id, [*statements.lines, *bound], is_size=False)
            raise error(f"unknown name '{node.id}'; {hint}", node)
