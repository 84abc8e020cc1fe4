"""Brings the text of a model that release 0.1.0 saved up to today's language, with the meaning that it had.

The compiler says what it refuses, and each such spot is respelt in place until it refuses nothing. So comments and
layout stay, a text that is still valid is not touched, and nothing is built.
"""

import ast
import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rnngen.compiler.model.misreadings import Misreading
from rnngen.compiler.model.shapes import infer_shapes
from rnngen.compiler.syntax import characters, parse
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.imports import Imports
from rnngen.compiler.syntax.statements import Statements, is_name
from rnngen.compiler.syntax.tree import Expr, walk
from rnngen.errors import ModelError

_FULL_WIDTH = ord("\N{FULLWIDTH LATIN SMALL LETTER A}") - ord("a")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def upgraded(text: str, settings: Mapping[str, object]) -> str:
    """Raises `ModelError` for a text that no respelling makes valid."""
    try:
        Document(text, "<text>")
    except ModelError:
        text = _edited(text, _folded_names(text))
    while True:
        try:
            infer_shapes(parse(text, settings=settings))
            return text
        except Misreading as refusal:
            document = Document(text, "<text>")
            text = _edited(document.text, _respellings(document, refusal))


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    for edit in sorted(edits, reverse=True):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def _folded_names(text: str) -> Iterator[_Edit]:
    """Each name as Python folded it, such as WT for Wᵀ."""
    for word in re.finditer(r"[\w\x80-\U0010ffff]+", characters.without_prose(text)):
        name = unicodedata.normalize("NFKC", word[0])
        if name != word[0]:
            if keyword.iskeyword(name):  # aₛ is the name `as`, which needs some letter that is still to be folded
                name = chr(ord(name[0]) + _FULL_WIDTH) + name[1:]
            yield _Edit(*word.span(), name)


def _respellings(document: Document, refusal: Misreading) -> Iterator[_Edit]:
    """For the refused spot. In a def it serves every call, so it must suit them all."""
    expr = refusal.expr
    if expr.op == "first":
        _, end = document.extent(Statements(document, Imports(document).load).definitions[expr.attr].target)
        yield _Edit(end, end, "[t]")
    elif expr.op == "pow":
        yield _Edit(*document.extent(_node(walk(expr.args[1])[0])), "(1 * T)")
    elif any(len(refusal.shapes[arg]) != 1 for e in refusal.shapes if e.node is expr.node for arg in e.args):
        yield from _separate_calls(document, _node(expr))  # since dot takes no matrix
    else:
        yield from _as_dot(document, _node(expr))


def _node(expr: Expr) -> ast.expr:
    assert expr.node
    return expr.node


def _as_dot(document: Document, product: ast.expr) -> Iterator[_Edit]:
    assert isinstance(product, ast.BinOp)
    code = characters.without_prose(document.text)
    start, end = document.extent(product)
    sign = code.index("@", document.extent(product.left)[1])
    yield _Edit(start, start, " dot(" if code[start - 1].isalpha() else "dot(")  # as in return(a) @ b.T
    yield _Edit(len(document.text[:sign].rstrip(" ")), sign + 1, ",")
    yield _Edit(end, end, ")")


def _separate_calls(document: Document, inside: ast.expr) -> Iterator[_Edit]:
    """Gives one call a copy of the def around this node. If that has only one call, it is the caller that is copied."""
    start = document.extent(inside)[0]
    function = next(node for node in document.statements if start < document.extent(node)[1])
    assert isinstance(function, ast.FunctionDef)
    nodes = [node for statement in document.statements for node in ast.walk(statement)]
    *others, callee = (node.func for node in nodes if isinstance(node, ast.Call) and is_name(node.func, function.name))
    if not others:
        yield from _separate_calls(document, callee)
        return
    taken = unicodedata.normalize("NFKC", document.text)
    name = next(name for number in itertools.count(2) if (name := f"{function.name}_{number}") not in taken)
    start = document.extent(function)[0]
    yield _Edit(start, start, f"def {name}({document.spelling(function).partition('(')[2]}\n\n")
    yield _Edit(*document.extent(callee), name)
