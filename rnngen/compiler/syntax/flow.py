"""What follows from the names that a body's statements mention, before any expression is read.

Whether a name is a series decides if `v[1]` is a step or an element. And a statement is read after the constants that
it mentions and, where it can be, after the values whose shapes it may ask for.
"""

import ast
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rnngen import limits
from rnngen.compiler.ordering import components, cycles, postorder, users_among
from rnngen.compiler.syntax.hints import through
from rnngen.compiler.syntax.layer_calls import LayerCall, layer_call
from rnngen.compiler.syntax.mentions import free_names, from_outside, names_in
from rnngen.compiler.syntax.statements import (
    Assignment,
    Statements,
    is_name,
    own_value,
    parts_of,
    picks_one,
    targets_of,
)
from rnngen.compiler.syntax.vocabulary import CALLABLE
from rnngen.errors import ModelError


class Unit(NamedTuple):
    """One name's definition or declaration, or with a side of -1 or 1, its boundary value."""

    name: str
    side: int = 0


class Flows:
    """The `Flow` of each body, made once."""

    def __init__(self) -> None:
        self._made: dict[Statements, Flow] = {}
        self._making: list[Statements] = []

    def of(self, body: Statements) -> "Flow":
        if body not in self._made:
            if body in self._making:
                others = [each.name for each in self._making[self._making.index(body) + 1 :]]
                raise _recursive(body, others)
            if len(self._making) > limits.LAYER_DEPTH:
                raise body.document.error(TOO_DEEP, body.statements[0])
            self._making.append(body)
            self._made[body] = Flow(body, self)
            self._making.pop()
        return self._made[body]


TOO_DEEP = f"layers are nested deeper than the limit of {limits.LAYER_DEPTH}"


class Flow:
    def __init__(self, body: Statements, flows: Flows) -> None:
        self.body, self._flows = body, flows
        self._timed: dict[ast.FunctionDef, bool] = {}
        statements = dict.fromkeys(assignment.statement for assignment in body.definitions.values())
        self.calls = {each: call for each in statements if (call := layer_call(each.value, body))}
        self._causes = {name: list(self._causes_of(each)) for name, each in body.definitions.items()}
        self._causes |= dict.fromkeys(body.stepped, ("t",))  # type: ignore[arg-type]
        self._readers = users_among(self._causes, self._causes.__getitem__)

    def series(self, arguments: Iterable[str]) -> set[str]:
        """The names that change with t, if these arguments do."""
        return set(postorder(["t", *arguments], lambda name: self._readers.get(name, ()))) - {"t"}

    def changes_with(self, root: ast.AST) -> Iterator[str]:
        """The names that make an expression change from step to step if they do."""
        stack = [root]
        while stack:
            node = stack.pop()
            if isinstance(node, ast.Name):
                yield "t" if self._reads_the_step(node.id) else node.id
            elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and picks_one(node):
                stack.append(node.slice)
            elif not (_is_a_call_of(node, "total") or self.body.asks_for_a_shape(node)):
                stack.extend(ast.iter_child_nodes(node))

    def returned(self, position: int) -> ast.expr:
        """The part of the `return` that gives one result."""
        assert self.body.returned and self.body.returned.value
        parts = parts_of(self.body.returned.value, None) or []
        return parts[position] if position < len(parts) else self.body.returned.value

    def order(self, series: Collection[str], only_for_results: bool) -> list[Unit]:
        body = self.body
        nodes = {Unit(name): [each.annotation, *filter(None, [each.value])] for name, each in body.declarations.items()}
        nodes |= {Unit(name): [own_value(each)] for name, each in body.definitions.items()}
        for side, boundaries in ((-1, body.before), (1, body.after)):
            nodes |= {Unit(name, side): [own_value(each)] for name, each in boundaries.items()}
        mentions = {unit: [name for node in own for name in names_in(node)] for unit, own in nodes.items()}
        mentions |= {Unit(name): free_names(function) for name, function in body.functions.items()}
        mentions |= {Unit(name): from_outside(layer) for name, layer in body.layers.items()}
        timeless = {*body.functions, *body.layers, *(name for name in body.definitions if name not in series)}
        first = {unit: [Unit(name) for name in names if name in timeless] for unit, names in mentions.items()}
        self._refuse_circles([unit for unit in first if unit.name in timeless and not unit.side], first)

        def units(names: Iterable[str]) -> list[Unit]:
            return [unit for name in names for side in (-1, 1, 0) if (unit := Unit(name, side)) in mentions]

        def needs(unit: Unit) -> list[Unit]:
            return units([unit.name, *mentions[unit]])

        def asks(unit: Unit) -> bool:
            parts = (part for node in nodes.get(unit, ()) for part in ast.walk(node))
            return self._call_of(unit) is not None or any(map(body.asks_for_a_shape, parts))

        roots = units(names_in(body.returned)) if only_for_results and body.returned else sorted(first, key=self._rank)
        circles = (sorted(each, key=asks) if len(each) > 1 else each for each in components(roots, needs))
        return [unit for unit in postorder((u for c in circles for u in c), first.__getitem__) if unit in nodes]

    def _rank(self, unit: Unit) -> tuple[bool, int]:
        return bool(unit.side), self.body.lines.get(unit.name, 0)

    def _call_of(self, unit: Unit) -> LayerCall | None:
        assignment = None if unit.side else self.body.definitions.get(unit.name)
        return self.calls.get(assignment.statement) if assignment else None

    def _causes_of(self, assignment: Assignment) -> Iterator[str]:
        if not (call := self.calls.get(assignment.statement)):
            yield from self.changes_with(own_value(assignment))
            return
        flow, fed = self._flows.of(call.layer), call.layer.arguments[: len(targets_of(assignment.statement))]

        def behind(position: int) -> list[str]:
            return postorder(flow.changes_with(flow.returned(position)), lambda name: flow._causes.get(name, ()))

        def earlier(name: str) -> list[str]:
            return behind(fed.index(name)) if call.is_chained and name in fed else []

        for name in postorder(behind(assignment.position), earlier):
            if name in call.arguments:
                yield from self.changes_with(call.arguments[name])
            elif name == "t":
                yield name

    def _reads_the_step(self, name: str) -> bool:
        """Whether it is a function that reads t, or calls one that does."""

        def function(place: tuple[Statements, str]) -> tuple[Statements, ast.FunctionDef] | None:
            owner = place[0].owner(place[1])
            return (owner, owner.functions[place[1]]) if owner and place[1] in owner.functions else None

        def mentioned(place: tuple[Statements, str]) -> list[tuple[Statements, str]]:
            return [(found[0], other) for other in free_names(found[1])] if (found := function(place)) else []

        if not (own := function((self.body, name))):
            return False
        if own[1] not in self._timed:
            self._timed[own[1]] = any(other == "t" for _, other in postorder([(self.body, name)], mentioned))
        return self._timed[own[1]]

    def _refuse_circles(self, units: list[Unit], needs: dict[Unit, list[Unit]]) -> None:
        body = self.body
        for circle in cycles(units, needs.__getitem__):
            name, *others = sorted((unit.name for unit in circle), key=body.layers.__contains__)
            if name in body.layers:
                self._flows.of(body.layers[name])  # which says so, if one calls another
                raise _recursive(body.layers[name], others)
            if name in body.functions:
                message = f"{name} calls itself{through(others)}; a function cannot be recursive"
                raise body.document.error(message, body.functions[name])
            assignment = body.definitions[name]
            if name in CALLABLE and any(_is_a_call_of(node, name) for node in ast.walk(assignment.statement)):
                raise body.document.error(body.hiding(name), assignment.target)
            hint = f"a recurrence is written {name}[t] = ... {name}[t-1] ..."
            raise body.document.error(f"{name} is defined from itself{through(others)}; {hint}", assignment.target)


def _recursive(layer: Statements, others: list[str]) -> ModelError:
    """Points at the name that leads back to the layer."""
    names = (node for statement in layer.statements for node in ast.walk(statement) if isinstance(node, ast.Name))
    place = next((node for node in names if node.id in (layer.name, *others)), layer.statements[0])
    message = f"{layer.name} calls itself{through(others)}; a layer cannot be recursive, but chain(f, n) repeats one"
    return layer.document.error(message, place)


def _is_a_call_of(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and is_name(node.func, name)
