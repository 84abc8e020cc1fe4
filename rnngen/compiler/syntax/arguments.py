"""Binds the arguments of one call of a layer, which for an imported model are its inputs."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from rnngen.compiler.ir.types import describe
from rnngen.compiler.syntax.declarations import form_of, shape_of
from rnngen.compiler.syntax.reader import Reader
from rnngen.compiler.syntax.scopes import Frame
from rnngen.compiler.syntax.tree import Equation, Expr
from rnngen.errors import ModelError


class Given(NamedTuple):
    """An argument or a result, with where it was typed."""

    value: Expr
    per_step: bool
    node: ast.expr
    frame: Frame

    def error(self, message: str) -> ModelError:
        return self.frame.document.error(message, self.node)


def bind_argument(reader: Reader, frame: Frame, name: str, given: Given) -> None:
    """One that changes with t becomes a series of the layer, which so has its own state and boundary values."""
    draft, value, whole, scope = reader.draft, given.value, frame.prefix + name, given.frame.scope()
    if name not in frame.series and (value.exact is not None or value.op == "name"):
        frame.inlined[name] = value
        return
    if name in frame.series and draft.is_one_hot(value) and len(shape := reader.foresight.shape(value)) == 1:
        draft.labels[whole], value = shape[0], reader.as_index(value, given.node, scope)
    if name in frame.series and name not in frame.body.stepped and not draft.has_its_steps_typed(given.value):
        draft.shorthand.add(whole)
    if name not in frame.series and not draft.variable_part(value):
        draft.constants[whole] = None
    text, place = f"{name} = {scope.spelling(given.node)}", (*frame.place, 0, frame.body.arguments.index(name))
    draft.define(Equation(whole, name in frame.series, value, scope.span(given.node), text, place))


def sizes_from(reader: Reader, frame: Frame, given: Mapping[str, Given]) -> dict[str, Expr]:
    """The constants of an imported model that stand bare as the sizes of its inputs."""
    sizes: dict[str, Expr] = {}
    for name in (name for name in frame.body.arguments if name in given):
        value, _, node, caller = given[name]
        form, shape = form_of(name, frame), reader.foresight.shape(value)
        for size, length in zip(form.sizes, shape, strict=False) if len(shape) == len(form.sizes) else ():
            if isinstance(size, ast.Name) and size.id in frame.body.definitions:
                sizes.setdefault(size.id, reader.make("count", (), length, node, caller.scope()))
    return sizes


def bind_input(reader: Reader, frame: Frame, name: str, given: Given | None) -> None:
    form, statement, model = form_of(name, frame), frame.body.declarations[name], frame.body.name
    shape, scope, node = shape_of(reader, form, frame), frame.scope(), statement.annotation
    declared = f"{model} declares `{scope.spelling(statement)}`"
    if given is None:
        assert frame.document.call
        if not form.has_gaps:
            raise ModelError(f"this call is missing {name}: {declared}", frame.document.call[1])
        is_real = form.kind == "input"
        nothing = reader.make("zeros", (), {"shape": shape}, node, scope) if is_real else reader.number(-1, node, scope)
        given = Given(nothing, False, node, frame)
        reader.draft.absent.update([frame.prefix + name] * is_real)
    if given.per_step and name not in frame.series:
        raise given.error(f"this changes with t, but {declared}, once for a whole sequence")
    if form.kind == "onehot" and not reader.draft.is_one_hot(given.value):
        given = given._replace(value=reader.make("one_hot", [given.value], {"K": shape[0]}, node, scope))
    if (found := reader.foresight.shape(given.value)) != shape:
        reader.foresight.object_to(
            given.error(f"this is {describe(found)}, but {declared}, which is {describe(shape)}")
        )
    bind_argument(reader, frame, name, given)
