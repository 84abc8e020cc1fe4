"""Finds what a name stands for, from where it is read."""

import ast

from rnngen.compiler.syntax import hints
from rnngen.compiler.syntax.document import dotted_name
from rnngen.compiler.syntax.reader import Reader
from rnngen.compiler.syntax.scopes import Scope
from rnngen.compiler.syntax.statements import is_input
from rnngen.compiler.syntax.tree import RANDOM, Expr
from rnngen.compiler.syntax.vocabulary import CALLABLE, IN_INITIALISERS, usage

_MIRRORED = {"step": "step", "first": "last", "last": "first"}


def read_name(reader: Reader, node: ast.Name, scope: Scope) -> Expr:
    name, frame = node.id, scope.frame.owner(node.id)
    if name in scope.local or (frame and name in frame.inlined):
        reader.spend(1, node, scope)
        return scope.local[name] if name in scope.local or not frame else frame.inlined[name]
    if name in ("t", "T"):
        op, attr = ("time", scope.backward) if name == "t" else ("length", None)
        return reader.make(op, (), attr, node, scope)
    if series := series_named(reader, node, scope):
        return read_series(reader, series, "step", 0, node, scope)
    if frame and name in frame.body.layers:
        raise scope.error(f"{name} is a layer, which is no value; call it, as in h = {name}(x)", node)
    if name in frame.body.functions if frame else name in CALLABLE:
        raise scope.error(f"{name} is a function; call it as {name}(...)", node)
    if frame:
        return reader.make("name", (), frame.prefix + name, node, scope)
    if name == "pi":
        return reader.make("pi", (), None, node, scope)
    if name in RANDOM and scope.place == "initialiser":
        raise scope.error(f"{name} is a function; call it as {usage(name, IN_INITIALISERS[name])}", node)
    hint = hints.for_name(name, [*scope.frame.body.visible(), *scope.local], is_size=scope.place == "size")
    raise scope.error(f"unknown name '{name}'; {hint}", node)


def read_attribute(reader: Reader, node: ast.Attribute, scope: Scope) -> Expr:
    """A value inside a layer. Only claims and the outputs are read once all layers are known."""
    name, draft = dotted_name(node) or "", reader.draft
    if series := series_named(reader, node, scope):
        return reader.make("step", (), (series, 0), node, scope)
    if scope.place in ("claim", "output") and (name in draft.declarations or name in draft.equations):
        return reader.make("name", (), name, node, scope)
    root = name.partition(".")[0]
    if root not in scope.local and (owner := scope.frame.body.owner(root)) and root in owner.layers:
        message = (
            f"each call of {root} has its own values; after h = {root}(x), a claim or the return reads h.{node.attr}"
        )
        raise scope.error(message, node)
    call = scope.frame.body.definitions.get(root)
    if call and call.statement in scope.frame.flow.calls and node.attr != "shape":
        hint = "return it from the layer, or pass it in"
        if scope.place in ("claim", "output"):
            hint = hints.for_spelling(name, [*draft.declarations, *draft.equations]) or "the layer has no such value"
        raise scope.error(f"{name} cannot be read here; {hint}", node)
    raise scope.error(f"the only attributes are .T and .shape[k]; {hints.for_attribute(node.attr)}", node)


def series_named(reader: Reader, node: ast.expr, scope: Scope) -> str | None:
    """Its whole name, if this is the name of a series."""
    if scope.place in ("claim", "output") and (name := dotted_name(node)):
        return name if name in reader.draft.equations and reader.draft.equations[name].per_step else None
    frame = scope.frame.owner(node.id) if isinstance(node, ast.Name) and node.id not in scope.local else None
    if not (frame and isinstance(node, ast.Name) and node.id in frame.series):
        return None
    if scope.function or frame is not scope.frame:
        reading = scope.function or scope.frame.body.name
        raise scope.error(f"{reading} cannot read a series; pass it as an argument", node)
    return frame.prefix + node.id


def read_series(reader: Reader, name: str, op: str, offset: int, node: ast.expr, scope: Scope) -> Expr:
    op, offset = (_MIRRORED[op], -offset) if scope.backward else (op, offset)
    return reader.at_step(name, op, offset, node, scope)


def why_no_step(name: str, scope: Scope) -> str:
    if name in scope.local:
        return f"a function sees one step; write {name}, and pass another step as another argument"
    declared = scope.frame.body.declarations.get(name)
    if declared and is_input(declared):
        return f"{name} is declared once for a whole sequence; write {name}, or declare it as '{name}[t]: ...'"
    return f"{name} does not change with t, so it takes no step, and t is never an element's index; write {name}"
