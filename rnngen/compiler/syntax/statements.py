"""Sorts the statements of a file, or of a layer's body, by kind and by name. No expression is read."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from rnngen import limits
from rnngen.compiler.syntax import hints
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.tree import INPUTS
from rnngen.compiler.syntax.vocabulary import CALLABLE, RESERVED
from rnngen.errors import Span

TOO_MANY_OPERATIONS = f"once it is expanded, the model passes the limit of {limits.OPERATIONS} operations"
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
    def __init__(
        self,
        document: Document,
        load: "Callable[[str, bool, Span], Statements]",
        layer: ast.FunctionDef | None = None,
        parent: "Statements | None" = None,
    ) -> None:
        """`load` gives an imported file, from its name, whether it lies beside this one, and the import's place."""
        self.document, self.parent, self._load = document, parent, load
        self.name = layer.name if layer else document.file
        self.statements = layer.body if layer else document.statements
        self.declarations: dict[str, ast.AnnAssign] = {}
        self.definitions: dict[str, Assignment] = {}
        self.before: dict[str, Assignment] = {}
        self.after: dict[str, Assignment] = {}
        self.functions: dict[str, ast.FunctionDef] = {}
        self.layers: dict[str, Statements] = {}  # imported models too
        self.claims: list[ast.Assert] = []
        self.returned: ast.Return | None = None
        self.stepped: set[str] = set()  # the series that are written with [t]
        self.lines: dict[str, int] = {}  # where each of its names is introduced
        self.arguments = self.arguments_of(layer) if layer else []  # those of a file are its inputs
        self.defaults = dict(zip(self.arguments[::-1], layer.args.defaults[::-1], strict=False)) if layer else {}
        self.lines |= dict.fromkeys(self.arguments, layer.lineno) if layer else {}
        for statement in self.statements:
            self._sort(statement)
        if layer and not self.results:
            raise document.error(f"the layer {layer.name} needs a 'return' with its results", layer)

    @property
    def results(self) -> list[ast.expr]:
        """The parts of its `return`."""
        value = self.returned.value if self.returned else None
        return value.elts if isinstance(value, ast.Tuple) else [value] if value else []

    def how_to_call(self, name: str) -> str:
        numbers = {} if self.parent else {each: own_value(given) for each, given in self.definitions.items()}
        settings = [f"{each}={self.document.spelling(n)}" for each, n in numbers.items() if isinstance(n, ast.Constant)]
        return f"a layer is made and called at once, as in {name}({', '.join([*self.arguments, *settings][:10])})"

    def arguments_of(self, function: ast.FunctionDef) -> list[str]:
        given, what = function.args, "layer" if function.decorator_list else "function"
        if given.vararg or given.kwarg or given.kwonlyargs or given.posonlyargs:
            raise self.document.error(f"a {what} takes plain named arguments", function)
        if function.returns or any(argument.annotation for argument in given.args):
            raise self.document.error(f"a {what} has no annotations: its shapes are inferred", function)
        names: dict[str, None] = {}
        for argument in given.args:
            self.check_free(argument.arg, argument)
            if argument.arg in names:
                raise self.document.error(f"two arguments are named {argument.arg}", argument)
            names[argument.arg] = None
        return list(names)

    def check_free(self, name: str, node: ast.expr | ast.stmt | ast.arg) -> None:
        if name in ("t", "T"):
            meaning = "the step" if name == "t" else "the length of the sequence, which each call sets"
            raise self.document.error(f"'{name}' is {meaning}; choose another name", node)
        if name in RESERVED:
            raise self.document.error(f"'{name}' is a built-in function; choose another name", node)

    def owner(self, name: str) -> "Statements | None":
        """The nearest body that introduces the name: this one, or one around it."""
        return self if name in self.lines else self.parent.owner(name) if self.parent else None

    def visible(self) -> list[str]:
        return [*self.lines, *(self.parent.visible() if self.parent else ())]

    def built_in(self, node: ast.expr) -> str:
        """Its name, if it is a name that no body here defines."""
        return node.id if isinstance(node, ast.Name) and not self.owner(node.id) else ""

    def knows(self, name: str) -> bool:
        return bool(self.owner(name)) or name in CALLABLE or name in ("t", "T", "pi")

    def hiding(self, name: str) -> str:
        line = (self.owner(name) or self).lines[name]
        return f"the {name} that line {line} defines hides the built-in function; give it another name"

    def is_one_hot(self, name: str) -> bool:
        return name in self.declarations and is_name(kind_of(self.declarations[name].annotation), "onehot")

    def asks_for_a_shape(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return self.built_in(node.func) == "len"
        return isinstance(node, ast.Attribute) and node.attr == "shape"

    def _sort(self, statement: ast.stmt) -> None:
        match statement:
            case ast.AnnAssign(target=target):
                name, step = self._target(target)
                if step not in (None, "t"):
                    raise self.document.error(f"a declaration is for {name} or for {name}[t]", target)
                self._introduce(name, target, per_step=step == "t")
                self.declarations[name] = statement
                if is_input(statement) and self.parent:
                    raise self.document.error("a layer has no inputs of its own; pass it as an argument", statement)
                self.arguments += [name] * is_input(statement)
            case ast.Assign(targets=[_]) if targets_of(statement):
                parts = [Assignment(statement, part, position) for position, part in enumerate(targets_of(statement))]
                # Each name of `a, b = f(...)` is traced through the whole right side.
                if (len(parts) - 1) * len(list(ast.walk(own_value(parts[0])))) > limits.OPERATIONS:
                    raise self.document.error(TOO_MANY_OPERATIONS, statement)
                for part in parts:
                    self._assign(part)
            case ast.Assign():
                raise self.document.error("an equation has one left side; give each its own line", statement)
            case ast.FunctionDef(name=name, decorator_list=[]):
                self._introduce(name, statement, per_step=False)
                self.functions[name] = statement
            case ast.FunctionDef(name=name, decorator_list=[ast.Name(id="layer")]):
                self._introduce(name, statement, per_step=False)
                self.layers[name] = Statements(self.document, self._load, statement, self)
            case ast.FunctionDef(decorator_list=[decorator, *_]):
                raise self.document.error("a function has no decorator, and a layer has only @layer", decorator)
            case ast.Import(names=names) | ast.ImportFrom(module=None, level=1, names=names):
                for alias in names:
                    if not alias.name.isidentifier():
                        raise self.document.error(hints.IMPORTS, statement)
                    name, is_beside = alias.asname or alias.name, isinstance(statement, ast.ImportFrom)
                    self._introduce(name, statement, per_step=False)
                    self.layers[name] = self._load(alias.name, is_beside, self.document.span(statement))
            case ast.ImportFrom():
                raise self.document.error(f"a model is imported whole: {hints.IMPORTS}", statement)
            case ast.ClassDef():
                raise self.document.error("there are no classes; a module is a def under @layer", statement)
            case ast.Expr(value=ast.Call(func=ast.Name(id=name))) if name in self.layers:
                raise self.document.error(f"name the result, as in h = {name}(x)", statement)
            case ast.For():
                message = "a loop belongs in a def; steps need none, and chain(f, n) stacks layers"
                raise self.document.error(message, statement)
            case ast.Assert() if self.parent:
                raise self.document.error(
                    "a claim stands outside the layers, and names their values as in h.W", statement
                )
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
                    "a model file holds constants, declarations, equations, def, import, return and assert; "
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
                    case ast.Slice() if any(is_name(part, "T") for part in ast.walk(step)):
                        message = f"only steps before the first can be given apart; {name}[T+1] is all after the last"
                        raise self.document.error(message, step)
                    case ast.Constant(value=0) | ast.Slice(lower=ast.expr(), upper=ast.expr(), step=None):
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
                    f"the first, {name}[-3:1] for several, {name}[T+1] for all after the last"
                )
                raise self.document.error(message, step)
            case ast.Subscript(value=ast.Subscript()):
                raise self.document.error(_WHOLE_VALUES, target)
            case ast.Attribute() | ast.Subscript(value=ast.Attribute()):
                message = "the left side is a name, such as a or h[t]; a layer defines its own values, with no 'self.'"
                raise self.document.error(message, target)
        raise self.document.error("the left side is a name, such as a or h[t]", target)

    def _introduce(self, name: str, node: ast.expr | ast.stmt, per_step: bool) -> None:
        self.check_free(name, node)
        if name in self.lines:
            message = f"{name} is already defined on line {self.lines[name]}; give each value a name of its own"
            raise self.document.error(message, node)
        if name == "loss" and self.parent:
            raise self.document.error("'loss' names the model's loss; return this value under another name", node)
        self.lines[name] = node.lineno
        if per_step:
            self.stepped.add(name)


def is_input(declaration: ast.AnnAssign) -> bool:
    return any(is_name(kind_of(declaration.annotation), kind) for kind in INPUTS)


def kind_of(annotation: ast.expr) -> ast.expr:
    """The `param` of `param[3](min=0)`, or the `input` of `input[D] | None`."""
    for wrapper, part in ((ast.BinOp, "left"), (ast.Call, "func"), (ast.Subscript, "value")):
        annotation = getattr(annotation, part) if isinstance(annotation, wrapper) else annotation
    return annotation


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
