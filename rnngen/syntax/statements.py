"""Sorts a file's statements by kind and by name, before any expression is read.

The order of statements does not matter, so what a name means has to be known first: whether it is a
series decides if `v[1]` is a step or an element.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from rnngen import limits
from rnngen.ordering import components, postorder
from rnngen.syntax import hints
from rnngen.syntax.document import Document
from rnngen.syntax.vocabulary import CALLABLE, RESERVED

TOO_MANY_OPERATIONS = f"with its functions expanded, the model passes the limit of {limits.OPERATIONS} operations"
_WHOLE_VALUES = "the left side is a whole value, such as h[t]; join its parts on the right, with stack or concat"


@dataclass(frozen=True)
class Assignment:
    statement: ast.Assign
    target: ast.expr
    position: int  # among the targets of `a, b = ...`


def targets_of(statement: ast.Assign) -> list[ast.expr]:
    target = statement.targets[0]
    return target.elts if isinstance(target, ast.Tuple | ast.List) else [target]


def is_name(node: ast.AST | None, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(getattr(statement.value, "value", None), str)


def picks_one(subscript: ast.Subscript) -> bool:
    """Whether the brackets hold a single index, which on a series is a step."""
    item = subscript.slice
    return not (isinstance(item, ast.Slice | ast.Tuple) or getattr(item, "value", 0) in (None, Ellipsis))


class Statements:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.declarations: dict[str, ast.AnnAssign] = {}
        self.definitions: dict[str, Assignment] = {}
        self.before: dict[str, Assignment] = {}
        self.after: dict[str, Assignment] = {}
        self.functions: dict[str, ast.FunctionDef] = {}
        self.claims: list[ast.Assert] = []
        self.returned: ast.Return | None = None
        self.series: set[str] = set()
        self.lines: dict[str, int] = {}  # where each of the file's names is introduced
        for statement in document.statements:
            self._sort(statement)
        self.shorthand = self._changing_with_t() - self.series
        self.series |= self.shorthand

    def check_free(self, name: str, node: ast.expr | ast.stmt | ast.arg) -> None:
        if name in ("t", "T"):
            meaning = "the step" if name == "t" else "the length of the sequence, which each call sets"
            raise self.document.error(f"'{name}' is {meaning}; choose another name", node)
        if name in RESERVED:
            raise self.document.error(f"'{name}' is a built-in function; choose another name", node)

    def knows(self, name: str) -> bool:
        return name in self.lines or name in CALLABLE or name in ("t", "T", "pi")

    def hiding(self, name: str) -> str:
        return f"the {name} that line {self.lines[name]} defines hides the built-in function; give it another name"

    def timeless_order(self) -> list[str]:
        """The functions and the definitions that are not series, each after those that it mentions."""
        mentions = {name: _free_names(function) for name, function in self.functions.items()}
        for name, assignment in self.definitions.items():
            if name not in self.series:
                mentions[name] = _names_in(own_value(assignment))
        needs = {name: [m for m in mentioned if m in mentions] for name, mentioned in mentions.items()}
        order = []
        for name, *others in components(needs, needs.__getitem__):
            if others or name in needs[name]:
                through = f", through {', '.join(others[:5])}" if others else ""
                if name in self.functions:
                    message = f"{name} calls itself{through}; a function cannot be recursive"
                    raise self.document.error(message, self.functions[name])
                if name in CALLABLE and _calls(self.definitions[name].statement, name):
                    raise self.document.error(self.hiding(name), self.definitions[name].target)
                message = (
                    f"{name} is defined from itself{through}; a recurrence is written {name}[t] = ... {name}[t-1] ..."
                )
                raise self.document.error(message, self.definitions[name].target)
            order.append(name)
        return order

    def _sort(self, statement: ast.stmt) -> None:
        match statement:
            case ast.AnnAssign(target=target):
                name, step = self._target(target)
                if step not in (None, "t"):
                    raise self.document.error(f"a declaration is for {name} or for {name}[t]", target)
                self._introduce(name, target, per_step=step == "t")
                self.declarations[name] = statement
            case ast.Assign(targets=[_]) if targets_of(statement):
                parts = [Assignment(statement, part, position) for position, part in enumerate(targets_of(statement))]
                # Each name of `a, b = f(...)` is traced through the whole right side.
                if (len(parts) - 1) * len(list(ast.walk(own_value(parts[0])))) > limits.OPERATIONS:
                    raise self.document.error(TOO_MANY_OPERATIONS, statement)
                for part in parts:
                    self._assign(part)
            case ast.Assign():
                raise self.document.error("an equation has one left side; give each its own line", statement)
            case ast.FunctionDef(name=name):
                self._introduce(name, statement, per_step=False)
                self.functions[name] = statement
            case ast.Assert():
                self.claims.append(statement)
            case ast.Return() if self.returned:
                message = f"there is already a return on line {self.returned.lineno}; list all outputs there"
                raise self.document.error(message, statement)
            case ast.Return():
                self.returned = statement
            case ast.AugAssign():
                message = "each name is defined once; for a running sum write s[t] = s[t-1] + ..."
                raise self.document.error(message, statement)
            case ast.Expr(value=ast.Compare(ops=[ast.Eq()])):
                raise self.document.error("an equation has one '='; a claim starts with assert", statement)
            case ast.Expr(value=ast.Lambda()):
                raise self.document.error(hints.reserved("lambda"), statement)
            case ast.Expr(value=ast.BinOp() | ast.UnaryOp()):
                message = "this has no left side; to go on over several lines, put the right side in brackets"
                raise self.document.error(message, statement)
            case _ if not is_text(statement):
                message = (
                    "a model file holds constants, declarations, equations, def, return and assert; "
                    "other Python is not allowed"
                )
                raise self.document.error(message, statement)

    def _assign(self, assignment: Assignment) -> None:
        name, step = self._target(assignment.target)
        if step in (None, "t"):
            self._introduce(name, assignment.target, per_step=step == "t")
            self.definitions[name] = assignment
            return
        boundaries = self.before if step == "0" else self.after
        if name in boundaries:
            message = f"{name}[{step}] is already given on line {boundaries[name].target.lineno}"
            raise self.document.error(message, assignment.target)
        boundaries[name] = assignment

    def _target(self, target: ast.expr) -> tuple[str, str | None]:
        match target:
            case ast.Name(id=name):
                return name, None
            case ast.Subscript(value=ast.Name(id=name), slice=step):
                match step:
                    case ast.Name(id="t"):
                        return name, "t"
                    case ast.Constant(value=0):
                        return name, "0"
                    case ast.BinOp(left=ast.Name(id="T"), op=ast.Add(), right=ast.Constant(value=1)):
                        return name, "T+1"
                    case ast.Tuple(elts=[ast.Name(id="t"), *_]):
                        raise self.document.error(_WHOLE_VALUES, target)
                    case ast.BinOp(left=ast.Name(id="t")):
                        message = f"the left side is {name}[t]; shift the steps, as in {name}[t] = ... {name}[t-1] ..."
                        raise self.document.error(message, step)
                message = (
                    f"the left side is {name}[t], or a boundary value: {name}[0] for all steps before "
                    f"the first, {name}[T+1] for all after the last"
                )
                raise self.document.error(message, step)
            case ast.Subscript(value=ast.Subscript()):
                raise self.document.error(_WHOLE_VALUES, target)
        raise self.document.error("the left side is a name, such as a or h[t]", target)

    def _introduce(self, name: str, node: ast.expr | ast.stmt, per_step: bool) -> None:
        self.check_free(name, node)
        if name in self.lines:
            raise self.document.error(f"{name} is already defined on line {self.lines[name]}", node)
        self.lines[name] = node.lineno
        if per_step:
            self.series.add(name)

    def _changing_with_t(self) -> frozenset[str]:
        readers: dict[str, list[str]] = {}
        for name, assignment in self.definitions.items():
            for read in _varies_with(own_value(assignment)):
                readers.setdefault(read, []).append(name)
        return frozenset(postorder(["t", *self.series], lambda name: readers.get(name, ()))) - {"t"}


def own_value(assignment: Assignment) -> ast.expr:
    """The right side, or this name's part of it in `a, b = p, q`."""
    value = assignment.statement.value
    count = len(targets_of(assignment.statement))
    parts = parts_of(value, count)
    return parts[assignment.position] if parts and len(parts) == count else value


def parts_of(node: ast.expr, names: int | None) -> list[ast.expr] | None:
    """Those of a tuple. A list is one value, unless it is given to several names."""
    if isinstance(node, ast.Tuple) or (isinstance(node, ast.List) and (names or 1) > 1):
        return node.elts
    return None


def _calls(root: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Call) and is_name(node.func, name) for node in ast.walk(root))


def _varies_with(root: ast.AST) -> Iterator[str]:
    """The names that make an expression change from step to step if they do."""
    stack = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and picks_one(node):
            stack.append(node.slice)
        elif not (isinstance(node, ast.Call) and is_name(node.func, "total")):
            stack.extend(ast.iter_child_nodes(node))


def _names_in(root: ast.AST) -> list[str]:
    return [n.id for n in ast.walk(root) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]


def _free_names(function: ast.FunctionDef) -> list[str]:
    free = _names_in(function.args)
    bound = {argument.arg for argument in function.args.args}
    for statement in function.body:
        free += [name for name in _names_in(statement) if name not in bound]
        if isinstance(statement, ast.Assign):
            bound |= {target.id for target in targets_of(statement) if isinstance(target, ast.Name)}
    return free
