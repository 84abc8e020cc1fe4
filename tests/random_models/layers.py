"""Writes layers, their calls, imports and loops."""

import textwrap
from contextlib import contextmanager

from rnngen.compiler.syntax.tree import DRAWS
from tests.random_models.scopes import CALL, SEQUENCE, STEP, Scope, Value

# What the writer knows of the body that it is in.
OF_A_BODY = {"statements": list, "values": list, "labels": list, "parameters": list, "functions": list}
OF_A_BODY |= {"bounded": list, "unread": dict, "shapes": dict, "shifted": set, "gaps": list, "indices": list}
IMPORTED = ("rnn", "mgu", "indrnn", "mingru")


class Layers:
    def __init__(self, writer):
        self.writer = writer
        self.depth = 0
        self.imported = set()

    def call(self):
        """A statement that calls a new layer or an imported model."""
        writer = self.writer
        scope = Scope(tuple(writer.values), STEP)
        if not self.depth and writer.chance(0.25):
            return self._imported(scope)
        count = writer.pick((1, 1, 1, 2))
        series = Value("series", writer.shape(), STEP)
        label = writer.pick(writer.labels) if writer.labels and writer.chance(0.4) else None
        other = Value(
            "other", *((label.shape, label.level) if label else (writer.shape(), writer.pick((STEP, SEQUENCE, CALL))))
        )
        result = Value(
            writer.name("out"),
            series.shape if count > 1 else writer.shape(),
            writer.pick((STEP, STEP, SEQUENCE)) if count == 1 else STEP,
        )
        name = self._layer(series, other, result, label)
        layer = writer.pick(("{}", "{}", "reverse({})")).format(name)
        layer = (
            f"chain({layer}, {count})" if count > 1 or (result.shape == series.shape and writer.chance(0.3)) else layer
        )
        second = writer.read(label, scope) if label else writer.named(other.shape, Scope(scope.values, other.level))
        if other.level != STEP and any(f"{draw}(" in second for draw in DRAWS):  # in the call it would be a series
            writer.statements.append(f"{result.name}_held = {second}")
            second = f"{result.name}_held"
        writer.statements.append(f"{result.name} = {layer}({writer.named(series.shape, scope)}, other={second})")
        writer.shorthand.add(result.name)
        writer.add(result)

    def _imported(self, scope):
        writer = self.writer
        model, result = writer.pick(IMPORTED), Value(writer.name("out"), (writer.size((), 17),), STEP)
        writer.statements += [f"import {model}"] * (model not in self.imported)
        self.imported.add(model)
        layer = writer.pick(("{}", "reverse({})", "chain({}, 2)", "reverse(chain({}, 2))")).format(model)
        given = writer.named((writer.size((), 17),), scope)
        writer.statements.append(f"{result.name} = {layer}({given}, H={writer.spell(*result.shape)})")
        writer.add(result)

    def _layer(self, series, other, result, label):
        writer, name = self.writer, self.writer.name("block")
        with self._in_a_body() as statements:
            writer.shorthand |= {"series", "other"}
            for argument in (series, other):
                writer.add(argument)
            writer.labels += [other] * bool(label)
            writer.bounded.append((series, ()))
            for _ in range(writer.rng.randint(0, 2)):
                writer.block()
            returned = writer.named(result.shape, Scope(tuple(writer.values), result.level))
            writer.boundaries()
            statements.append(f"return {returned}")
        body = textwrap.indent("\n".join(statements), "    ")
        writer.statements.append(f"@layer\ndef {name}(series, other):\n{body}")
        return name

    @contextmanager
    def _in_a_body(self):
        writer = self.writer
        outer = {name: getattr(writer, name) for name in OF_A_BODY}
        vars(writer).update({name: kind() for name, kind in OF_A_BODY.items()})
        self.depth += 1
        yield writer.statements
        self.depth -= 1
        vars(writer).update(outer)

    def looped(self, shape, main):
        """A call of a function that rebinds names in a loop."""
        writer, name = self.writer, self.writer.name("repeated")
        if shape and shape[0] <= 5 and writer.chance(0.5):
            lines = [
                "part = v[0]",
                "for k in range(1, len(v)):",
                "    part = 0.5 * part + sin(v[k])",
                "return v * part[None] / 2",
            ]
        else:
            lines = [f"for k in range({writer.pick(('2', '0', '1, 6, 2'))}):", "    v += cos(v + k) / 4", "return v"]
        writer.statements.append(f"def {name}(v):\n" + textwrap.indent("\n".join(lines), "    "))
        return f"{name}({main()})"
