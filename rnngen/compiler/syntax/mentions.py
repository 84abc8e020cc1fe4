"""The names that a piece of Python's syntax reads from around it."""

import ast

from rnngen.compiler.syntax.statements import Statements


def names_in(root: ast.AST) -> list[str]:
    return [n.id for n in ast.walk(root) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]


def free_names(function: ast.FunctionDef) -> list[str]:
    """Those that it reads before it assigns them."""
    free, bound = names_in(function.args), {argument.arg for argument in function.args.args}
    waiting = function.body[::-1]
    while waiting:
        statement = waiting.pop()
        head: list[ast.AST] = [statement]
        if isinstance(statement, ast.For):
            head, waiting = [statement.iter, statement.target], waiting + statement.body[::-1]
        names = [node for part in head for node in ast.walk(part) if isinstance(node, ast.Name)]
        is_update = isinstance(statement, ast.AugAssign)
        free += [n.id for n in names if (is_update or isinstance(n.ctx, ast.Load)) and n.id not in bound]
        bound |= {n.id for n in names if isinstance(n.ctx, ast.Store)}
    return free


def from_outside(layer: Statements) -> list[str]:
    """The names of the body around it that a layer mentions. An imported model has none."""
    if not layer.parent:
        return []
    own = (each for each in layer.statements if not isinstance(each, ast.FunctionDef))
    names = [name for statement in own for name in names_in(statement)]
    names += [name for function in layer.functions.values() for name in free_names(function)]
    names += [name for inner in layer.layers.values() for name in from_outside(inner)]
    defaults = (name for default in layer.defaults.values() for name in names_in(default))
    return [*defaults, *(name for name in names if name not in layer.lines)]
