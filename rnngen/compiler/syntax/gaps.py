"""Reads `observed(y)`, by following `y` back to an input."""

import ast
from dataclasses import replace

from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.reader import Reader
from rnngen.compiler.syntax.scopes import Scope
from rnngen.compiler.syntax.tree import MOVES, Equation, Expr, names_read

_USAGE = "observed takes an input with gaps, or a part of one; declare it as in 'y[t]: input[N] | None'"


def observed(reader: Reader, value: Expr, node: ast.expr, scope: Scope) -> Expr:
    draft, scope = reader.draft, reader.deeper(reader.deeper(scope, node), node)

    def make(op: str, *args: Expr) -> Expr:
        return reader.make(op, args, {}, node, scope)

    if draft.is_one_hot(value):
        declared = draft.declarations.get(draft.behind_names(value).reads or "")
        if declared and not declared.has_gaps and not scope.frame.prefix:
            raise scope.error(_USAGE.replace("input[N]", "onehot[K]"), node)
        one, zero = (reader.number(n, node, scope) for n in (1, 0))
        is_there = reader.make("ge", [reader.as_index(value, node, scope), zero], None, node, scope)
        return make("where", is_there, one, zero)
    if value.op in MOVES or value.op == "pick":
        moved = value.args[:1] if value.op == "pick" else value.args
        return replace(value, args=(*(observed(reader, arg, node, scope) for arg in moved), *value.args[len(moved) :]))
    name = value.reads or ""
    if name and not value.is_now:
        return replace(_at_another_step(reader, value, node, scope), constants=value.constants)
    if name in draft.absent:
        return value  # which is all zeros
    if name in draft.declarations and draft.declarations[name].has_gaps:
        return make("observed", value)
    if name in draft.equations and name not in draft.constants:
        return observed(reader, draft.equations[name].value, node, scope)
    sources = postorder(names_read([value]), lambda name: names_read(draft.values_of(name)))
    is_filled_in = any(name in draft.declarations and draft.declarations[name].has_gaps for name in sources)
    if is_filled_in:
        message = "this is computed from an input with gaps, and has none itself; apply observed to the input"
        raise scope.error(message + ", and pass that to the layer" * bool(scope.frame.prefix), node)
    if not scope.frame.prefix:  # but a layer that is written for gaps may be given what has none
        raise scope.error(_USAGE, node)
    return make("observed", value)


def _at_another_step(reader: Reader, value: Expr, node: ast.expr, scope: Scope) -> Expr:
    """The series holds zeros in its gaps, so they are carried by a series of their own."""
    name = f"{value.reads}.observed"
    if name not in reader.draft.equations:
        now = observed(reader, replace(value, op="step", attr=(value.reads, 0)), node, scope)
        text = f"{name}[t] = observed({value.reads}[t])"
        reader.draft.define(Equation(name, True, now, scope.span(node), text, scope.frame.place_of(node)))
    return reader.at_step(name, value.op, value.attr[1] if value.op == "step" else 0, node, scope)
