"""Reads the statements of the file, and of each call of a layer in it, into one flat `Draft`."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from rnngen import limits
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax import numbers, signatures
from rnngen.compiler.syntax.arguments import Given, bind_argument, bind_input, sizes_from
from rnngen.compiler.syntax.declarations import read_declaration
from rnngen.compiler.syntax.flow import TOO_DEEP, Flows, Unit
from rnngen.compiler.syntax.layer_calls import LayerCall
from rnngen.compiler.syntax.reader import Reader
from rnngen.compiler.syntax.scopes import Frame
from rnngen.compiler.syntax.statements import Assignment, Statements, is_input, own_value, picks_one, targets_of
from rnngen.compiler.syntax.tree import DRAWS, Equation, Expr, walk
from rnngen.errors import ModelError


class Expansion:
    def __init__(self, reader: Reader, settings: Mapping[str, Fraction]) -> None:
        self.reader, self.draft, self.settings = reader, reader.draft, settings
        self._flows = Flows()
        self._checked: set[Statements] = set()
        self._orders: dict[tuple[Statements, frozenset[str]], list[Unit]] = {}
        self._values: dict[tuple[Frame, ast.Assign], list[Expr]] = {}
        self._texts: dict[ast.Assign, str] = {}  # the names of `a, b = ...` share one

    def file(self, body: Statements) -> Frame:
        flow = self._flows.of(body)
        frame = Frame(flow, body.document, flow.series(()))
        self._check(body)
        self._read_body(frame, {}, {})
        return frame

    def _check(self, body: Statements) -> None:
        """Whether or not anything calls them."""
        if body not in self._checked:
            self._checked.add(body)
            for function in body.functions.values():
                signatures.check_function(function, body)
            for layer in body.layers.values():
                self._flows.of(layer)
                self._check(layer)

    def _read_body(self, frame: Frame, given: Mapping[str, Given], set_here: Mapping[str, Expr]) -> None:
        """An imported model is `given` inputs, and has constants `set_here`. What no result needs is left out."""
        body, is_imported = frame.body, bool(frame.prefix) and not frame.body.parent
        key = body, frozenset(frame.series)
        if key not in self._orders:
            self._orders[key] = frame.flow.order(frame.series, only_for_results=is_imported)
        last = {unit.name: unit for unit in self._orders[key]}
        self.draft.unread.update(frame.prefix + name for name in last)
        for unit in self._orders[key]:
            name = unit.name
            if unit.side:
                self._boundary(frame, unit)
            elif name in set_here:
                self._constant(frame, body.definitions[name], name, set_here[name])
            elif name in body.definitions:
                self._definition(frame, name)
            elif is_imported and is_input(body.declarations[name]):
                bind_input(self.reader, frame, name, given.get(name))
            else:
                self.draft.declarations[frame.prefix + name] = read_declaration(self.reader, name, frame)
            if last[name] == unit:
                self.draft.unread.remove(frame.prefix + name)

    # ---- Equations ----

    def _value(self, frame: Frame, assignment: Assignment, per_step: bool) -> Expr:
        statement, targets = assignment.statement, targets_of(assignment.statement)
        if own_value(assignment) is not statement.value:
            return self.reader.read(own_value(assignment), frame.scope(per_step=per_step))
        if (frame, statement) in self._values:
            value = self._values[frame, statement][assignment.position]
            self.reader.spend(len(walk(value)), assignment.target, frame.scope())  # later stages walk it for each name
            return value
        # One series among the targets makes all the draws fresh for each step.
        single = (each for each in targets if not isinstance(each, ast.Subscript) or picks_one(each))
        per_step = any(map(frame.changes, single))
        if call := frame.flow.calls.get(statement):
            values = self._results(frame, call, targets, per_step)
        else:
            values = self.reader.read_several(statement.value, len(targets), frame.scope(per_step=per_step))
        self._values[frame, statement] = values
        return values[assignment.position]

    def _equation(self, frame: Frame, assignment: Assignment, name: str, value: Expr, per_step: bool) -> Equation:
        statement, target = assignment.statement, assignment.target
        if statement not in self._texts:
            self._texts[statement] = frame.document.spelling(statement)
        span, place = frame.document.span(target), frame.place_of(target)
        return Equation(frame.prefix + name, per_step, value, span, self._texts[statement], place)

    def _definition(self, frame: Frame, name: str) -> None:
        assignment, per_step = frame.body.definitions[name], name in frame.series
        value = self._value(frame, assignment, per_step)
        if not per_step and not self.draft.variable_part(value):
            self._constant(frame, assignment, name, value)
            return
        if not per_step and (part := _stepping(value)):
            raise ModelError(f"this changes with t, so define it as {name}[t] = ...", part.span)
        is_returned_series = assignment.statement in frame.flow.calls and self.draft.has_its_steps_typed(value)
        if per_step and name not in frame.body.stepped and not is_returned_series:
            self.draft.shorthand.add(frame.prefix + name)
        self.draft.define(self._equation(frame, assignment, name, value, per_step))

    def _constant(self, frame: Frame, assignment: Assignment, name: str, value: Expr) -> None:
        """Only the file's own numbers can be set, so those of a layer need no names."""
        if frame.prefix and value.exact is not None:
            frame.inlined[name] = value
            return
        equation = self._equation(frame, assignment, name, value, per_step=False)
        if not frame.prefix and name in self.settings:
            number = self.settings[name]
            value = Expr("number", (), number, equation.span, number)
            equation = replace(equation, value=value, text=f"{name} = {numbers.spell(number)}")
        self.draft.constants[equation.name] = value.exact
        self.draft.define(equation)

    def _boundary(self, frame: Frame, unit: Unit) -> None:
        name, whole, error = unit.name, frame.prefix + unit.name, frame.document.error
        assignment = (frame.body.after if unit.side > 0 else frame.body.before)[name]
        target = assignment.target
        if name not in frame.series:
            raise error(f"{name} is not a series, so it has no boundary value; define {name}[t] too", target)
        if whole in self.draft.labels or frame.body.is_one_hot(name):
            raise error("a one-hot input is all zeros outside the sequence", target)
        value = self._value(frame, assignment, per_step=False)
        if part := _stepping(value):
            series = part.reads.removeprefix(frame.prefix) if part.reads else "x"
            message = f"a boundary value cannot change with t; read {series}[1], {series}[T] or a total"
            raise ModelError(message, part.span)
        if isinstance(target, ast.Subscript) and isinstance(steps := target.slice, ast.Slice):
            assert steps.lower and steps.upper
            scope, usage = frame.scope("size"), f"as in {name}[-11:1] for the steps -11 ... 0"
            start, stop = (
                self.reader.whole(n, scope, "a step", -limits.DELAY, limits.DELAY) for n in (steps.lower, steps.upper)
            )
            if stop != 1 or start > 0:
                raise error(f"several boundary steps end with step 0, {usage}", steps)
            value = self.reader.make("row", [value], {"steps": stop - start}, assignment.statement.value, scope)
            value = self.reader.chosen_by(value, [start, stop], target, scope)
        is_after = (unit.side > 0) != frame.backward
        (self.draft.after if is_after else self.draft.before)[whole] = self._equation(
            frame, assignment, name, value, False
        )

    # ---- Layers ----

    def _results(self, frame: Frame, call: LayerCall, targets: list[ast.expr], per_step: bool) -> list[Expr]:
        reader, first = self.reader, getattr(targets[0], "value", targets[0])
        assert isinstance(first, ast.Name)
        given = {}
        for name, node in (item for item in call.arguments.items() if not _is_none(item[1], call)):
            takes_steps = bool(call.layer.parent) or name in call.layer.stepped
            value = reader.read(node, frame.scope(per_step=frame.changes(node) or (per_step and takes_steps)))
            given[name] = Given(value, frame.changes(node) or _stepping(value) is not None, node, frame)
        settings = {name: reader.read(node, frame.scope("size")) for name, node in call.settings.items()}
        for name, value in settings.items():
            if self.draft.variable_part(value):
                message = f"{name} is a constant of {call.name}, so it cannot depend on inputs, parameters or steps"
                raise frame.document.error(message, call.settings[name])
        depth = frame.depth + 1 + len(call.wrappers)  # each reverse or chain makes a layer too
        if depth > limits.LAYER_DEPTH:
            raise frame.document.error(TOO_DEEP, call.node)
        where = replace(frame, prefix=frame.prefix + first.id + ".", place=frame.place_of(call.node), depth=depth)
        results = self._wrapped(frame, where, call, 0, given, settings)
        if len(results) != len(targets):
            returned = ", ".join(map(call.layer.document.spelling, call.layer.results))[:100]
            message = f"{call.name} returns `{returned}`, so the left side needs {len(results)}"
            raise frame.document.error(f"{message} name{'s' * (len(results) > 1)}, not {len(targets)}", call.node)
        return [result.value for result in results]

    def _wrapped(
        self,
        caller: Frame,
        where: Frame,
        call: LayerCall,
        depth: int,
        given: dict[str, Given],
        settings: dict[str, Expr],
    ) -> list[Given]:
        """Within `depth` of the wrappers. Of `where`, only the prefix, place, direction and depth count."""
        if depth == len(call.wrappers):
            return self._call(caller, where, call, given, settings)
        if (node := call.wrappers[depth]) is None:
            return self._wrapped(caller, replace(where, backward=not where.backward), call, depth + 1, given, settings)
        scope, names = caller.scope("size"), call.layer.arguments
        count = self.reader.whole(node, scope, "the number of layers", 0, limits.OPERATIONS)
        self.reader.spend(count * _cost(call.layer), node, scope)
        fed = len(call.layer.results)
        results = [given[name] for name in names[:fed] if name in given]
        if not count and len(results) < fed:
            raise scope.error("a chain of no layers returns its leading arguments, and these are too few", call.node)
        for k in range(count):
            own = replace(where, prefix=f"{where.prefix}{k}.", place=(*where.place, k))
            results = self._wrapped(caller, own, call, depth + 1, given, settings)
            if len(results) > len(names):
                message = f"{call.name} has {len(results)} results, and too few arguments to be fed them in a chain"
                raise scope.error(message, call.node)
            given = given | dict(zip(names, results, strict=False))
        return [each._replace(value=self.reader.chosen_by(each.value, [count], node, scope)) for each in results]

    def _call(
        self, caller: Frame, where: Frame, call: LayerCall, given: dict[str, Given], settings: dict[str, Expr]
    ) -> list[Given]:
        reader, body, flow = self.reader, call.layer, self._flows.of(call.layer)
        reader.spend(_cost(body), call.node, caller.scope())
        outer = caller.owner(call.name) if body.parent else None
        for name, node in body.defaults.items():
            assert outer
            if name not in given:
                scope = replace(outer.scope(), function=call.name)
                given = given | {name: Given(reader.read(node, scope), False, node, outer)}
        document = body.document.called(where.prefix[:-1], caller.document.span(call.node))
        series = flow.series(name for name in given if given[name].per_step and body.parent)
        frame = Frame(flow, document, series, where.prefix, where.place, where.backward, outer, where.depth)
        if body.parent:
            for name in body.arguments:
                bind_argument(reader, frame, name, given[name])
        self._read_body(frame, given, settings if body.parent else sizes_from(reader, frame, given) | settings)
        results = []
        for part in body.results:
            scope = frame.scope(per_step=frame.changes(part))
            values = reader.read_several(part, 1 if len(body.results) > 1 else None, scope)
            results += [Given(value, scope.per_step, part, frame) for value in values]
        return results


def _cost(layer: Statements) -> int:
    """In operations, of expanding one call that computes nothing."""
    return 20 + len(layer.statements) + len(layer.arguments)


def _is_none(node: ast.expr, call: LayerCall) -> bool:
    """An input of an imported model may be left out in that way too."""
    return not call.layer.parent and isinstance(node, ast.Constant) and node.value is None


def _stepping(value: Expr) -> Expr | None:
    """A part that makes it change with t."""
    parts = postorder([value], lambda part: () if part.op == "total" else part.args)
    return next((p for p in parts if p.op in ("step", "time") or (p.op in DRAWS and p.attr["per_step"])), None)
