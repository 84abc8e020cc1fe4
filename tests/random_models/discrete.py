"""Writes what is not smooth: tests, indices, gaps, the step and draws. Only whole numbers are tested for equality."""

import math
from dataclasses import replace

from tests.random_models.scopes import CONSTANT, SEQUENCE, STEP, Scope, Value
from tests.random_models.sizes import MOST_ELEMENTS

STEP_TESTS = ("t < T", "t == 1", "t != T", "1 < t <= 3", "t > 2 and t < T - 1", "not t >= T", "t == 2 or t == T")


class Discrete:
    def __init__(self, writer):
        self.writer = writer

    def forms(self, shape, scope, main, side):
        """The ways in which they give `shape`."""
        writer = self.writer
        forms = [lambda: self.compound_test(main, side), lambda: self.picked(shape, scope, main)]
        forms += [lambda: self.one_hot(shape, scope, main)] * bool(shape)
        forms += [
            lambda: f"({main()} * {writer.pick(('len({})', '({}).shape[-1]')).format(side((writer.size(),)))} / 99)"
        ]
        if scope.level < SEQUENCE or scope.in_function:
            return forms
        forms.append(lambda: f"({main()} + noise({writer.spell(*writer.narrowed(shape))}) / 3)")
        forms.append(lambda: f"dropout({main()}, {writer.pick(('0.25', 'rate', '0.5', '0'))})")
        if scope.level == STEP:
            forms.append(lambda: f"where({writer.pick(STEP_TESTS)}, {main()}, {side()})")
            forms.append(lambda: f"({main()} + sin(t * {side()} / 9))")
        if gaps := [value for value in writer.gaps if value.level <= scope.level]:
            forms += [lambda: self.observed(writer.pick(gaps), shape, scope, main, side)] * 2
        return forms

    def compound_test(self, main, side):
        test = self.writer.pick(("-0.31 < {} < 0.43", "{} > 0.013 and {} < 0.51", "not ({} > 0.21 or {} <= -0.33)"))
        test = test.format(main(), *(side() for _ in range(test.count("{}") - 1)))
        return self.writer.pick((lambda: f"where({test}, {main()}, {side()})", lambda: f"(({test}) * {side()})"))()

    def observed(self, value, shape, scope, main, side):
        writer = self.writer
        seen = f"observed({writer.read(value, scope)})"
        seen = seen if value in writer.labels else writer.convert(seen, value.shape, shape, scope)
        return f"({seen} * {main()})" if value not in writer.labels else f"where({seen}, {main()}, {side()})"

    def index(self, scope, most):
        """A scalar index and the length that it needs, which is at most `most`."""
        writer = self.writer
        known = [(value, value.shape[0]) for value in writer.labels] + writer.indices
        known = [(v, n) for v, n in known if n <= most and v.level <= scope.level and not scope.in_function]
        if known and writer.chance(0.6):
            value, n = writer.pick(known)
            return writer.read(value, scope), n
        n = writer.size((), most)
        can_draw = scope.level >= SEQUENCE and not scope.in_function
        return f"{writer.pick(('argmax', 'sample')) if can_draw else 'argmax'}({self.untied((n,), scope)})", n

    def untied(self, shape, scope):
        return f"{self.writer.expression(shape, scope, 0)} + {self.writer.ramp(shape)} / 9"

    def picked(self, shape, scope, main):
        writer = self.writer
        if len(shape) >= writer.sizes.top_rank:
            return main()
        most = max(1, min(33, MOST_ELEMENTS // math.prod(shape)))
        if shape and writer.chance(0.2):  # a vector of indices
            n = writer.size((), min(most, 5))
            return f"({main((n, *shape[1:]))})[argmax({self.untied((shape[0], n), scope)}, axis=1)]"
        index, n = self.index(scope, most)
        n, axis = n + writer.chance(0.2), writer.pick((0, 0, len(shape)))
        table = writer.weights if scope.level > CONSTANT and writer.chance(0.5) else None
        whole = (*shape[:axis], n, *shape[axis:])
        picked = f"(+{table(whole) if table else main(whole)})[{'..., ' * bool(axis)}{index}]"
        return f"({picked} + {main()})" if table else picked

    def one_hot(self, shape, scope, main):
        index, _ = self.index(scope, shape[-1])
        return f"(one_hot({index}, {self.writer.spell(shape[-1])})[{'None, ' * (len(shape) - 1)}:] + {main()})"

    def series(self):
        """One of indices, which may choose from its own past or future."""
        writer = self.writer
        scope, n = Scope(tuple(writer.values), STEP), writer.size((), 17)
        value, direction = Value(writer.name("index"), (), STEP), writer.pick((0, -1, -1, 1))
        chosen = f"{writer.pick(('argmax', 'sample'))}({self.untied((n,), scope)})"
        if direction:
            own = writer.read(replace(value, direction=direction), scope)
            following = f"argmax({self.untied((n, n), scope)}, axis=0)[{own}]"
            chosen = f"where({writer.pick((*STEP_TESTS, f'{own} == 0'))}, {chosen}, {following})"
            writer.statements += [f"{value.name}[{'0' if direction < 0 else 'T+1'}] = {n - 1}"] * writer.chance(0.3)
        writer.statements.append(f"{value.name}[t] = {chosen}")
        writer.indices.append((value, n))
        writer.shapes[value.name] = ()
        writer.unread[value.name] = value
