"""Writes random, well-formed model files that range over the whole language.

A file grows one block at a time, and a block reads only those before it, so passes can always order it.
Expressions are built from the shape that they must have. Whatever is named or fed back is squashed, sums are
scaled and singularities are kept at a distance, so that a disagreement is a fault and not rounding.

Two things are not tame. Exponentials go far past float32's range, though not float64's, before a logarithm or a
quotient reads them. And some values are dead, so that harsh.py can fill them with infinities and NaNs.
"""

import math
from dataclasses import dataclass, replace

from hypothesis import strategies as st

from tests.random_models.exponentials import Exponentials
from tests.random_models.poison import Poison
from tests.random_models.scopes import CALL, CONSTANT, SEQUENCE, STEP, Scope, Value

SIZES = (1, 1, 2, 3, 3, 4, 8, 16, 17, 17, 33)
NUMBERS = ("0.7", "-0.45", "1.3", "0.15", "(2 / 7)", "(pi / 4)", "sqrt(0.3)", "rate")
# Names that mean something to C, Python, SymPy or a code generator.
NAMES = (
    *("E", "I", "N", "S", "gamma", "beta", "y0", "j1", "int", "int_", "linux", "α", "ŷ", "h", "dh", "h0"),
    *("h_prev", "double", "i", "n", "b", "B", "x", "dx", "float", "self", "np", "y_label"),
)
SQUASHES = ("tanh({})", "tanh({})", "sigmoid({})", "sin({})", "clip({}, -0.9, 1.1)")
UNARY = (
    *SQUASHES,
    *("cos({})", "relu({} + 0.01)", "abs({} - 0.02)", "softplus({})", "logsigmoid({})", "(-{})", "stop_grad({})"),
    *("exp(tanh({}))", "expm1(min({}, 0.9))", "log(1.5 + sin({}))", "log1p({}**2)", "sqrt(0.5 + {}**2)"),
    *("tanh({})**3", "(1.5 + cos({}))**-2", "(0.5 + sigmoid({}))**1.5", "2**tanh({})", "(1 - {})", "({} * 1 + 0)"),
    *("(1 / (1 + exp(-{})))", "log(1 + exp({}))", "log(sigmoid({}))", "log(1 - sigmoid(tanh({})))"),
    *("where({0} > 0.3, sqrt({0}), {0})", "where({0} <= 0.6, 0, log({0}))", "sqrt(max({}, 0.2))"),
)
BINARY = (
    *("({} + {})", "({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (1 + {}**2))"),
    *("min({}, {} + 0.03)", "max({}, {} - 0.04)", "(1.5 + tanh({}))**sin({})"),
)
OVER_A_VECTOR = ("softmax({})", "log_softmax({})", "log(softmax({}))", "(cumsum({0}) / {n})", "({0} - mean({0}))")


@dataclass(frozen=True)
class RandomModel:
    text: str
    dtype: str
    shapes: dict[str, tuple[int, ...]]  # of every name, known from how it was built
    poison: Poison
    out_of_range: list[str]  # the names that float32 cannot hold


def models(shrinkable=True):
    """The Hypothesis strategy. One that cannot shrink starts with full-sized models."""
    return st.randoms(use_true_random=not shrinkable).map(random_model)


def random_model(rng):
    return _Writer(rng).model()


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.pick = rng.choice
        self.sizes = [self.pick(SIZES) for _ in range(3)]
        self.statements = ["rate = 0.35", *(f"SIZE{k} = {size}" for k, size in enumerate(self.sizes))]
        self.shapes = {}
        self.spare_names = list(NAMES)
        self.count = 0
        self.values = []
        self.labels = []
        self.parameters = []
        self.functions = []
        self.unread = {}
        self.shorthand = set()  # the names defined without [t], of which o[1] is refused
        self.bounded = []  # each series that may have a boundary, with the values that the boundary may read
        self.shifted = set()  # (series, direction) for each read at another step
        self.exponentials = Exponentials(self)
        self.poison = Poison(self)

    def chance(self, probability):
        return self.rng.randrange(100) >= 100 * (1 - probability)

    def size(self):
        return self.pick(self.sizes)

    def shape(self):
        return tuple(self.size() for _ in range(self.pick((0, 1, 1, 1, 1, 2))))

    def spell(self, *sizes):
        return ", ".join(f"SIZE{self.sizes.index(n)}" if n in self.sizes else str(n) for n in sizes)

    def name(self, stem):
        self.count += 1
        if self.spare_names and self.chance(0.15):
            return self.spare_names.pop(self.rng.randrange(len(self.spare_names)))
        return f"{stem}_{self.count}"

    def add(self, value):
        self.values.append(value)
        self.shapes[value.name] = value.shape
        self.unread[value.name] = value

    # Statements

    def model(self):
        self.input(STEP)
        for _ in range(self.rng.randrange(4)):
            self.input(self.pick((STEP, STEP, SEQUENCE)))
        for _ in range(self.rng.randint(1, 4)):
            self.pick((self.recurrence,) * 4 + (self.definition,) * 3 + (self.parts,))()
        has_loss = self.chance(0.7)
        if has_loss:
            self.loss()
        for value, visible in reversed(self.bounded):
            for direction, step in ((-1, "0"), (1, "T+1")):
                if (value.name, direction) in self.shifted and self.chance(0.5):
                    scope = Scope(visible, self.pick((CONSTANT, CALL, SEQUENCE, SEQUENCE)))
                    start = self.expression(self.narrowed(value.shape), scope, self.rng.randrange(2))
                    self.statements.append(f"{value.name}[{step}] = {self.pick(('{}', 'tanh({})')).format(start)}")
        outputs = [name for name in self.unread if not has_loss or self.chance(0.9)]
        outputs += [v.name for v in self.values if v.name not in outputs and self.chance(0.15)]
        if outputs and self.chance(0.3):
            outputs.append(self.poison.ignored_output())
        if outputs or not has_loss:
            self.statements.append(f"return {', '.join(outputs or [self.values[-1].name])}")
        if self.chance(0.3):
            self.rng.shuffle(self.statements)
        dtype = self.pick(("float64", "float32", "float32"))
        return RandomModel("\n".join(self.statements) + "\n", dtype, self.shapes, self.poison, self.exponentials.names)

    def input(self, level):
        kind, shape = ("onehot", (self.size(),)) if self.chance(0.3) else ("input", self.shape())
        value = Value(self.name(kind), shape, level)
        sizes = f"[{self.spell(*shape)}]" if shape else ""
        self.statements.append(f"{value.name}{'[t]' * (level == STEP)}: {kind}{sizes}")
        if kind == "onehot":
            self.labels.append(value)
        elif level == STEP:
            self.bounded.append((value, tuple(self.values)))
        self.add(value)

    def parameter(self, shape):
        known = [value.name for value in self.parameters if value.shape == shape]
        if known and self.chance(0.5):
            return self.pick(known)
        if len(shape) == 2 and self.chance(0.15):
            return f"{self.parameter(shape[::-1])}.T"
        starts = ["", "", "", " = uniform(-0.4, 0.4)", " = normal(0.2)", " = 0.1", " = log(uniform(0.8, 1.3))"]
        start = self.pick(starts + [" = orthogonal()"] * (len(shape) == 2))
        value = Value(self.name("w"), shape, CALL)
        kind = "fixed" if self.chance(0.1) else "param"
        self.statements.append(f"{value.name}: {kind}{f'[{self.spell(*shape)}]' if shape else ''}{start}")
        self.parameters.append(value)
        self.shapes[value.name] = shape
        return value.name

    def named(self, shape, scope):
        if self.chance(0.3):
            return self.expression(shape, scope, self.rng.randrange(2))
        return self.pick(SQUASHES).format(self.expression(shape, scope, self.rng.randint(1, 3)))

    def definition(self):
        level = self.pick((STEP, STEP, STEP, SEQUENCE, SEQUENCE, CALL, CONSTANT))
        value, explicit = Value(self.name("v"), self.shape(), level), level == STEP and self.chance(0.6)
        # A series need not change from step to step.
        scope = Scope(tuple(self.values), self.rng.randrange(4) if explicit and self.chance(0.2) else level)
        self.statements.append(f"{value.name}{'[t]' * explicit} = {self.named(value.shape, scope)}")
        self.shorthand.update([value.name] * (not explicit))
        if level == STEP:
            self.bounded.append((value, scope.values))
        self.add(value)

    def parts(self):
        size, level = self.size(), self.pick((STEP, STEP, SEQUENCE))
        parts = [Value(self.name("part"), (size,), level) for _ in range(self.rng.randint(2, 4))]
        whole = self.named((size * len(parts),), Scope(tuple(self.values), level))
        self.statements.append(f"{', '.join(part.name for part in parts)} = split({whole}, {len(parts)})")
        for part in parts:
            self.shorthand.add(part.name)
            self.add(part)

    def recurrence(self):
        direction, outside = self.pick((-1, -1, 1)), Scope(tuple(self.values), STEP)
        group = [Value(self.name("s"), self.shape(), STEP, direction) for _ in range(self.pick((1, 1, 2, 2, 3)))]
        for position, value in enumerate(group):
            now = (replace(member, direction=0) for member in group[:position])
            inside = Scope((*outside.values, *now, *group, *group), STEP)
            # A term from outside the recurrence sets its shape.
            drive = self.expression(value.shape, replace(outside, level=self.pick((STEP, STEP, STEP, SEQUENCE))), 1)
            own, other = self.read(value, inside), self.pick(group)
            fed_back = self.convert(self.read(other, inside), other.shape, value.shape)
            mixed = self.expression(self.narrowed(value.shape), inside, self.rng.randrange(3))
            forms = [
                f"{self.pick(SQUASHES).format(f'{drive} + {fed_back} + {mixed}')}",
                f"tanh({drive} * {mixed} + {fed_back})",
                f"sigmoid({drive} + {fed_back}) * {own} + tanh({mixed}) / 2",
                f"0.6 * {own} + tanh({drive} + {mixed} * {fed_back})",
            ]
            if value.shape and value.shape[0] > 1:  # a shift register
                newest = f"({drive} + {mixed} + {fed_back})[:1]"
                forms.append(f"concat(tanh({newest}), {own}[:{self.spell(value.shape[0])} - 1])")
            self.statements.append(f"{value.name}[t] = {self.pick(forms)}")
        for value in group:
            self.bounded.append((value, outside.values))
            self.add(replace(value, direction=None))

    def loss(self):
        level = self.pick((STEP, STEP, SEQUENCE))
        scope = Scope(tuple(self.values), level)
        labels = [label for label in self.labels if label.level <= level]
        if labels and self.chance(0.6):
            label = self.pick(labels)
            term = f"-sum({label.name} * log(softmax({self.expression(label.shape, scope, 2)})))"
        else:
            term = self.pick(("sum({}**2)", "mean({})", "sum({})")).format(self.expression(self.shape(), scope, 2))
        if self.chance(0.3):
            term += f" + {self.expression((), self.lower(scope), 2)}"
        self.statements.append(f"loss{'[t]' * (level == STEP)} = {term}")

    # Expressions. Each has exactly the shape asked for, and changes as often as its scope's level.

    def lower(self, scope):
        return scope if self.chance(0.5) else replace(scope, level=self.rng.randint(CONSTANT, scope.level))

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return self.pick((shape, shape, shape, (), tuple(self.pick((n, 1)) for n in shape)))

    def expression(self, shape, scope, depth):
        if depth <= 0:
            return self.leaf(shape, scope)

        def main(shape=shape):
            return self.expression(shape, scope, depth - 1)

        def side(shape=None):
            return self.expression(self.narrowed(wanted) if shape is None else shape, self.lower(scope), depth - 1)

        def either_way(form):
            return form.format(main(), side()) if self.chance(0.5) else form.format(side(), main())

        def affine():
            return f"({main()} + {self.weights(self.narrowed(shape), scope)})"

        wanted, k = shape, self.size()
        forms = [
            *[lambda: self.pick(UNARY).format(main())] * 2,
            *[lambda: either_way(self.pick(BINARY))] * 3,
            lambda: self.pick(
                (
                    lambda: (
                        f"where({side()} {self.pick(('<', '<=', '>', '>='))} {side()} + 0.0123, {main()}, {side()})"
                    ),
                    lambda: f"where({main()} > 0.0321, {side()}, {side()})",
                    lambda: f"surrogate(where({main()} > 0.0567, 1, 0), tanh({main()}))",
                    lambda: f"surrogate({main()}, {side()})",
                    lambda: f"clip({main()}, {side()} - 0.8, {side()} + 0.9)",
                )
            )(),
            lambda: self.convert(main(other := self.shape()), other, shape, scope),
            lambda: affine() if scope.in_function else self.call(shape, scope, main, side),
            *self.shaping(shape, k, main, side),
        ]
        if scope.level == SEQUENCE and not scope.in_function:
            step = scope.each_step()
            forms += [lambda: f"(total({self.expression(shape, step, depth - 1)}) / {self.pick(('T', '4'))})"] * 3
        if scope.level > CONSTANT and not scope.in_function:
            forms += [lambda: self.exponentials.read(shape, scope, depth)] * 2
            forms.append(lambda: self.poison.dead_part(shape, scope, main))
        return self.pick(forms)()

    def shaping(self, shape, k, main, side):
        """The ways in which reductions, products and rearrangements give `shape`. k is an inner size."""

        def product(left, right, form="{} @ {}"):
            operands = (main(left), side(right)) if self.chance(0.5) else (side(left), main(right))
            return f"({form.format(*operands)} / {math.isqrt(k)})"

        if not shape:
            return [
                lambda: product((k,), (k,), self.pick(("{} @ {}", "dot({}, {})"))),
                lambda: self.pick(("logsumexp({})", "log(sum(exp(tanh({}))))", "mean({})")).format(main((k,))),
                lambda: f"mean({main(self.shape())})",
            ]
        n, rest = shape[0], shape[1:]
        cut, start, count = self.rng.randrange(n), self.rng.randrange(3), self.rng.randint(1, 3)
        forms = [
            lambda: product((n, k), (k, *rest)),
            lambda: f"({main((n + start + count - 1, *rest))})[{start}:{start + n}]",
            lambda: f"split({main((n * count, *rest))}, {count})[{self.rng.randrange(count)}]",
        ]
        if cut:
            tail = () if n - cut == 1 and not rest else (n - cut, *rest)
            forms.append(lambda: f"concat({main((cut, *rest))}, {side(tail)})")
            forms.append(lambda: f"concat({side(tail)}, {main((cut, *rest))})")
        if rest:
            forms += [
                lambda: f"outer({main((n,))}, {side(rest)})",
                lambda: f"(({side((n,))})[:, None] * ({main(rest)})[None, :])",
                lambda: f"({main(shape[::-1])}).T",
                lambda: f"({main((n, rest[0] + count))})[:, {count}:]",
            ]
            if rest == (n,):
                forms += [lambda: f"diag({main((n,))})", lambda: f"({main()} - rate * eye({self.spell(n)}))"]
            return forms
        times = self.pick([d for d in range(1, n + 1) if n % d == 0])
        return [
            *forms,
            *[lambda: self.pick(OVER_A_VECTOR).format(main(), n=math.isqrt(n))] * 2,
            lambda: product((k,), (k, n)),
            lambda: f"repeat({main(() if times == n else (n // times,))}, {times})",
            lambda: f"diag({main((n, n))})" if n <= 33 else main(),
            lambda: self.convert(main((k, n)), (k, n), shape),
            lambda: self.convert(main((n, k)), (n, k), shape),
        ]

    def call(self, shape, scope, main, side):
        known = [function for function in self.functions if function[1] == shape]
        if not known or self.chance(0.4):
            first, second = Value("first", self.shape(), STEP), Value("second", self.shape(), STEP)
            local = Value("local", self.shape(), STEP)
            inside = Scope((first, second), STEP, in_function=True)
            assigned, result = self.expression(local.shape, inside, 1), self.convert("local", local.shape, shape)
            result = f"tanh({result} + {self.expression(self.narrowed(shape), inside, 1)})"
            name = self.name("f")
            self.statements.append(f"def {name}(first, second):\n    local = {assigned}\n    return {result}")
            known = [(name, shape, first.shape, second.shape)]
            self.functions += known
        name, _, first_shape, second_shape = self.pick(known)
        return f"{name}({main(first_shape)}, {self.pick(('', 'second='))}{side(second_shape)})"

    def leaf(self, shape, scope):
        if scope.level == CONSTANT:
            return self.constant(shape)
        # A per-sequence value can also be an end of a series.
        levels = (SEQUENCE, STEP) if scope.level == SEQUENCE and not scope.in_function else (scope.level,)
        values = [v for v in scope.values if v.level in levels and (scope.level == STEP or v.is_complete)]
        if scope.level == SEQUENCE and not scope.in_function and (not values or self.chance(0.1)):
            return f"(T / 5 * {self.constant(shape)})"
        if not values or (scope.level == CALL and self.chance(0.6)):
            return self.parameter(shape)
        likely = [v for v in values if v.name in self.unread or v.shape == shape]
        value = self.pick(likely if likely and self.chance(0.6) else values)
        return self.convert(self.read(value, scope), value.shape, shape, scope)

    def constant(self, shape):
        a, b = self.pick(NUMBERS), self.pick(NUMBERS)
        if len(shape) == 2:
            if shape[0] == shape[1] and self.chance(0.5):
                return f"({a} * eye({self.spell(shape[0])}))"
            return f"outer({self.constant(shape[:1])}, {self.constant(shape[1:])})"
        return f"sin(cumsum(repeat({a}, {self.spell(*shape)})) + {b})" if shape else f"({a})"

    def read(self, value, scope):
        self.unread.pop(value.name, None)
        if value.level < STEP or scope.in_function:
            return value.name
        if scope.level < STEP:
            return f"{value.name}[{'T' if value.name in self.shorthand else self.pick('TT1')}]"
        direction = self.pick((0, 0, 0, 0, -1, -1, 1)) if value.direction is None else value.direction
        if not direction:
            return self.pick((f"{value.name}[t]", f"{value.name}[t]", f"(+{value.name})"))
        self.shifted.add((value.name, direction))
        return f"{value.name}[t{direction * self.pick((1, 1, 1, 1, 2, 3, 9)):+}]"

    def weights(self, shape, scope=None):
        derived = [v for v in scope.values if v.level == CALL and v.shape == shape] if scope else []
        return self.read(self.pick(derived), scope) if derived and self.chance(0.5) else self.parameter(shape)

    def convert(self, text, have, want, scope=None):
        """Bring a value to another shape, mostly through weights."""
        if have == want and (len(have) != 1 or self.chance(0.5)):
            return text
        if scope and scope.level == CONSTANT:
            return f"(mean({text}) * {self.constant(want)})"
        if not have:
            return f"({text} * {self.weights(want, scope)})"
        if not want:
            element = ", ".join(str(self.rng.randrange(-n, n)) for n in have)
            return self.pick((f"mean({text})", f"({text})[{element}]", f"(sum({text}) / {math.prod(have)})"))
        if len(have) == 1 and len(want) == 1:
            if self.chance(0.2):
                return f"({text} @ {self.weights(have + want, scope)})"
            return f"({self.weights(want + have, scope)} @ {text})"
        if len(have) == 1:
            return f"outer({self.convert(text, have, want[:1], scope)}, {self.convert(text, have, want[1:], scope)})"
        if len(want) == 2:
            return f"({self.weights((want[0], have[0]), scope)} @ {text} @ {self.weights((want[1], have[1]), scope)}.T)"
        rows, columns = have
        vectors = [
            (f"(sum({text}, axis=0) / {rows})", columns),
            (f"mean({text}, axis={self.pick((1, -1))})", rows),
            (f"({text})[{self.rng.randrange(rows)}, :]", columns),
            (f"({text})[:, {self.rng.randrange(columns)}]", rows),
        ]
        text, size = self.pick([v for v in vectors if (v[1],) == want] or vectors)
        return self.convert(text, (size,), want, scope)
