"""Reads a declaration, such as `a: param[3](min=0) = 0.1` or `y[t]: onehot[K] | None`."""

import ast
from typing import Any, NamedTuple

from rnngen import limits
from rnngen.compiler.syntax import hints
from rnngen.compiler.syntax.reader import TOO_MANY_AXES, Reader
from rnngen.compiler.syntax.scopes import Frame
from rnngen.compiler.syntax.statements import is_name, kind_of
from rnngen.compiler.syntax.tree import INPUTS, KINDS, RANDOM, Declaration, Expr, Kind, walk
from rnngen.errors import ModelError

_USAGE = "declare it as input[D], onehot[K], param[H, D] or fixed[H, D]"
_GAPS = "only an input can have gaps, written as in 'y[t]: input[N] | None'"
_BOUNDED = "a param's bounds are min and max, after its sizes, as in param[3](min=0, max=1)"
_BOUNDS = ("min", "max")


class Form(NamedTuple):
    """A declaration's parts, as they were typed."""

    kind: Kind
    sizes: list[ast.expr]
    has_gaps: bool
    bounds: dict[str, ast.expr]


def form_of(name: str, frame: Frame) -> Form:
    statement, error = frame.body.declarations[name], frame.document.error
    annotation, word = statement.annotation, kind_of(statement.annotation)
    if is_name(word, "Optional") or (isinstance(word, ast.Constant) and word.value is None):
        raise error(_GAPS, word)
    if not isinstance(word, ast.Name):
        raise error(_BOUNDED if isinstance(word, ast.Call) and word.keywords else _USAGE, word)
    kind: Any = word.id
    if kind not in KINDS:
        raise error(f"unknown kind '{kind}'; {hints.for_spelling(kind, KINDS) or _USAGE}", word)
    is_input, has_gaps, bounds, sizes = kind in INPUTS, isinstance(annotation, ast.BinOp), {}, []
    if isinstance(annotation, ast.BinOp):
        if not (is_input and isinstance(annotation.op, ast.BitOr) and getattr(annotation.right, "value", 0) is None):
            raise error(_GAPS, annotation)
        annotation = annotation.left
    if isinstance(annotation, ast.Call):
        if annotation.args or not annotation.keywords:
            raise error(f"{_USAGE}; round brackets are for bounds, as in param[3](min=0, max=1)", annotation)
        for keyword in annotation.keywords:
            if kind != "param" or keyword.arg not in _BOUNDS or keyword.arg in bounds:
                raise error(_BOUNDED if kind == "param" else "only a param has bounds", keyword)
            bounds[keyword.arg] = keyword.value
        annotation = annotation.func
    if isinstance(annotation, ast.Subscript):
        sizes = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
    if len(sizes) > limits.RANK:
        raise error(TOO_MANY_AXES, sizes[limits.RANK])
    if steps := next((size for size in sizes if is_name(size, "T")), None):
        raise error(f"sizes are those of one step; an input per step is '{name}[t]: input[D]'", steps)
    if kind == "onehot" and len(sizes) != 1:
        raise error("onehot takes the number of classes, as in onehot[K]", word)
    if not is_input and name in frame.series:
        raise error(f"a parameter is the same at every step; write '{name}: {kind}'", statement)
    if is_input and statement.value:
        hint = "; one that may be left out ends in '| None'" * (getattr(statement.value, "value", 0) is None)
        raise error(f"an input is passed with each call and has no initial value{hint}", statement.value)
    return Form(kind, sizes, has_gaps, bounds)


def shape_of(reader: Reader, form: Form, frame: Frame) -> tuple[int, ...]:
    return tuple(reader.whole(size, frame.scope("size"), "a size", 1, limits.AXIS) for size in form.sizes)


def read_declaration(reader: Reader, name: str, frame: Frame) -> Declaration:
    statement, document, form = frame.body.declarations[name], frame.document, form_of(name, frame)
    shape = shape_of(reader, form, frame)
    if name == "__debug__":
        raise document.error("Python lets no argument be named '__debug__'; choose another name", statement)
    if name == "loss":
        raise document.error("'loss' names the model's loss; choose another name", statement)
    initialiser = reader.read(statement.value, frame.scope("initialiser")) if statement.value else None
    if initialiser and (part := reader.draft.variable_part(initialiser)):
        message = "an initial value is made of constants, uniform(lo, hi), normal(std) and orthogonal()"
        raise ModelError(message, part.span)
    low, high = (_bound(reader, form.bounds[side], frame) if side in form.bounds else None for side in _BOUNDS)
    for below, above in ((low, high), (low, initialiser), (initialiser, high)):
        if below and above and below.exact is not None and above.exact is not None and below.exact > above.exact:
            what = (
                "its min is above its max" if initialiser not in (below, above) else "its initial value is outside them"
            )
            raise document.error(f"the bounds of {name} cannot be kept: {what}", statement)
    span, text, place = document.span(statement), document.spelling(statement), frame.place_of(statement)
    per_step = name in frame.series
    return Declaration(
        frame.prefix + name, form.kind, per_step, shape, initialiser, span, text, place, form.has_gaps, (low, high)
    )


def _bound(reader: Reader, node: ast.expr, frame: Frame) -> Expr | None:
    if isinstance(node, ast.Constant) and node.value is None:
        return None
    value = reader.read(node, frame.scope("size"))
    is_constant = not reader.draft.variable_part(value) and not any(part.op in RANDOM for part in walk(value))
    if not is_constant or (value.exact is None and reader.foresight.shape(value)):
        raise frame.document.error("a bound is one constant number", node)
    return value
