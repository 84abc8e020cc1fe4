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

from tests.random_models.conversions import Conversions
from tests.random_models.discrete import Discrete
from tests.random_models.exponentials import Exponentials
from tests.random_models.functions import BINARY, SQUASHES, UNARY
from tests.random_models.layers import Layers
from tests.random_models.layout import Layout
from tests.random_models.poison import Poison
from tests.random_models.products import Products
from tests.random_models.scopes import CALL, CONSTANT, SEQUENCE, STEP, Scope, Value
from tests.random_models.sizes import MOST_ELEMENTS, Sizes, resized

NUMBERS = ("0.7", "-0.45", "1.3", "0.15", "(2 / 7)", "(pi / 4)", "sqrt(0.3)", "rate")
# Names that mean something to C, Python, SymPy or a code generator.
NAMES = (
    *("E", "I", "N", "S", "gamma", "beta", "y0", "j1", "int", "int_", "linux", "α", "ŷ", "h", "dh", "h0"),
    *("h_prev", "double", "i", "n", "b", "B", "x", "dx", "float", "self", "np", "y_label"),
)
ALONG_AN_AXIS = (
    *("softmax({0}{axis})", "log_softmax({0}{axis})", "log(softmax({0}{axis}))", "(cumsum({0}{axis}) / {n})"),
    "({0} - mean({0}{axis}, keepdims=True))",
)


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
        self.sizes = Sizes(rng)
        self.size, self.shape, self.spell = self.sizes.size, self.sizes.shape, self.sizes.spell
        self.statements = ["rate = 0.35", *self.sizes.statements]
        self.shapes = {}
        self.spare_names = list(NAMES)
        self.count = 0
        self.values = []
        self.labels = []
        self.gaps = []  # the inputs that have them
        self.indices = []  # each series of them, with what it lies below
        self.parameters = []
        self.functions = []
        self.unread = {}
        self.shorthand = set()  # the names defined without [t], of which o[1] is refused
        self.bounded = []  # each series that may have a boundary, with the values that the boundary may read
        self.shifted = set()  # (series, direction) for each read at another step
        self.layout = Layout(self)
        self.products = Products(self)
        self.conversions = Conversions(self)
        self.convert = self.conversions.convert
        self.exponentials = Exponentials(self)
        self.poison = Poison(self)
        self.discrete = Discrete(self)
        self.layers = Layers(self)

    def chance(self, probability):
        return self.rng.randrange(100) >= 100 * (1 - probability)

    def number(self):
        return self.pick(NUMBERS)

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
        for _ in range(self.rng.randint(1, 3)):
            self.block()
        has_loss = self.chance(0.7)
        if has_loss:
            self.loss()
        self.boundaries()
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

    def block(self):
        forms = (self.recurrence,) * 4 + (self.definition,) * 3 + (self.parts, self.discrete.series)
        self.pick(forms + (self.layers.call,) * (3, 1, 0)[self.layers.depth])()

    def boundaries(self):
        for value, visible in reversed(self.bounded):
            for direction, step in ((-1, "0"), (1, "T+1")):
                if (value.name, direction) in self.shifted and self.chance(0.5):
                    scope = Scope(visible, self.pick((CONSTANT, CALL, SEQUENCE, SEQUENCE)))
                    shape, steps = self.narrowed(value.shape), self.pick((1, 2, 3, 12))
                    fits = len(value.shape) < self.sizes.top_rank and steps * math.prod(value.shape) <= MOST_ELEMENTS
                    if direction < 0 and fits and self.chance(0.4):
                        is_ambiguous = not shape and value.shape[-1:] == (steps,)
                        rows = () if is_ambiguous else (steps, *shape)
                        shape, step = self.pick(((steps, *value.shape), rows, ())), f"{1 - steps}:1"
                    start = self.expression(shape, scope, self.rng.randrange(2))
                    self.statements.append(f"{value.name}[{step}] = {self.pick(('{}', 'tanh({})')).format(start)}")

    def input(self, level):
        kind, shape = ("onehot", (self.size(),)) if self.chance(0.3) else ("input", self.shape())
        value = Value(self.name(kind), shape, level)
        sizes = f"[{self.spell(*shape)}]" if shape else ""
        has_gaps = self.chance(0.35)
        self.statements.append(f"{value.name}{'[t]' * (level == STEP)}: {kind}{sizes}{' | None' * has_gaps}")
        self.gaps += [value] * has_gaps
        if kind == "onehot":
            self.labels.append(value)
        elif level == STEP:
            self.bounded.append((value, tuple(self.values)))
        self.add(value)

    def parameter(self, shape):
        known = [value.name for value in self.parameters if value.shape == shape]
        if known and self.chance(0.5):
            return self.pick(known)
        if len(shape) > 1 and self.chance(0.15):
            return f"{self.parameter(shape[::-1])}.T"
        start = self.initial_value(shape)
        value = Value(self.name("w"), shape, CALL)
        kind = "fixed" if self.chance(0.1) else "param"
        if kind == "param" and self.chance(0.1):
            start = self.pick(("(min=-0.3)", "(min=0, max=pi / 4)", "(max=0.2)")) + self.pick(("", " = 0.1"))
        self.statements.append(f"{value.name}: {kind}{f'[{self.spell(*shape)}]' if shape else ''}{start}")
        self.parameters.append(value)
        self.shapes[value.name] = shape
        return value.name

    def initial_value(self, shape):
        if self.chance(0.12):
            pattern = f"tanh({self.expression(self.narrowed(shape), Scope((), CONSTANT, in_function=True), 1)})"
            return self.pick((" = 0.3 * {}", " = 0.3 * {}", " = uniform(0.1, 0.4) * {}")).format(pattern)
        starts = ["", "", "", " = uniform(-0.4, 0.4)", " = normal(0.2)", " = 0.1", " = log(uniform(0.8, 1.3))"]
        return self.pick(starts + [" = orthogonal()"] * (len(shape) == 2))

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
        shape, level = self.shape() or (self.size(),), self.pick((STEP, STEP, SEQUENCE))
        axis, count = self.rng.randrange(len(shape)), 1 + self.sizes.factor(shape)
        parts = [Value(self.name("part"), shape, level) for _ in range(count)]
        whole = self.named(resized(shape, axis, shape[axis] * count), Scope(tuple(self.values), level))
        along = self.sizes.axis_argument(axis, len(shape))
        self.statements.append(f"{', '.join(part.name for part in parts)} = split({whole}, {count}{along})")
        for part in parts:
            self.shorthand.add(part.name)
            self.add(part)

    def recurrence(self):
        direction, outside = self.pick((-1, -1, 1)), Scope(tuple(self.values), STEP)
        group = [Value(self.name("s"), self.shape(), STEP, direction) for _ in range(self.pick((1, 1, 2, 2, 3)))]
        for position, value in enumerate(group):
            now = (replace(member, direction=0) for member in group[:position])
            inside = Scope((*outside.values, *now, *group, *group), STEP)
            if value.shape and self.chance(0.15):
                self.shaped_by_boundary(value, inside)
            else:
                self.statements.append(f"{value.name}[t] = {self.recurring(value, group, outside, inside)}")
                self.bounded.append((value, outside.values))
        for value in group:
            self.add(replace(value, direction=None))

    def recurring(self, value, group, outside, inside):
        """A term from outside the recurrence sets its shape."""
        shape, other = value.shape, self.pick(group)
        drive = self.expression(shape, replace(outside, level=self.pick((STEP, STEP, STEP, SEQUENCE))), 1)

        def own():
            return self.read(value, inside)

        def fed_back():
            return self.convert(self.read(other, inside), other.shape, shape)

        def mixed():
            return self.expression(self.narrowed(shape), inside, self.rng.randrange(3))

        def shift_register(axis):
            before = ":, " * axis
            newest, rest = f"({drive} + {mixed()} + {fed_back()})[{before}:1]", f"{self.spell(shape[axis])} - 1"
            return f"concat(tanh({newest}), {own()}[{before}:{rest}]{self.sizes.axis_argument(axis, len(shape))})"

        def memory():
            """Each head fades at its own rate."""
            decay = self.expression(shape[:1], outside, 0)
            return f"sigmoid({decay})[:{', None' * (len(shape) - 1)}] * {own()} + tanh({drive})"

        forms = [
            lambda: self.pick(SQUASHES).format(f"{drive} + {fed_back()} + {mixed()}"),
            lambda: f"tanh({drive} * {mixed()} + {fed_back()})",
            lambda: f"sigmoid({drive} + {fed_back()}) * {own()} + tanh({mixed()}) / 2",
            lambda: f"0.6 * {own()} + tanh({drive} + {mixed()} * {fed_back()})",
            *[memory] * (len(shape) > 1),
        ]
        if self.products.can_convolve(shape) and shape[0] <= 17:
            forms.append(lambda: f"tanh({drive} + {self.conversions.convolved(own(), shape, shape, self.weights)})")
        if long_axes := [axis for axis, n in enumerate(shape) if n > 1]:
            forms.append(lambda: shift_register(self.pick(long_axes)))
        return self.pick(forms)()

    def shaped_by_boundary(self, value, inside):
        """A recurrence whose equation would fit other shapes too."""
        shape, own = value.shape, self.read(value, inside)
        axis = self.rng.randrange(len(shape))
        before, along = ":, " * axis, f", axis={self.sizes.axis(axis, len(shape))}"
        carried = [
            own,
            f"{own}[{before}::-1]",
            f"cumsum({own}{along}) / {shape[axis]}",
            f"pad({own}, 1, 0{along})[{before}:-1]",
        ]
        drive = self.expression(self.pick(((), tuple(self.pick((n, 1)) for n in shape))), inside, 1)
        start = self.pick(("zeros({})", "zeros({})", "0.2 * ones({})")).format(self.spell(*shape))
        self.statements.append(f"{value.name}[t] = 0.6 * {self.pick(carried)} + tanh({drive})")
        self.statements.append(f"{value.name}[{'0' if value.direction < 0 else 'T+1'}] = {start}")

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
            return f"({main()} + {self.weights(self.narrowed(shape), scope)})" if scope.level > CONSTANT else main()

        wanted = shape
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
            *self.shaping(shape, scope, main, side),
            *self.discrete.forms(shape, scope, main, side),
            lambda: self.layers.looped(shape, main),
        ]
        if scope.level == SEQUENCE and not scope.in_function:
            step = scope.each_step()
            forms += [lambda: f"(total({self.expression(shape, step, depth - 1)}) / {self.pick(('T', '4'))})"] * 3
        if scope.level > CONSTANT and not scope.in_function and not self.layers.depth:  # these declare inputs
            forms += [lambda: self.exponentials.read(shape, scope, depth)] * 2
            forms.append(lambda: self.poison.dead_part(shape, scope, main))
        return self.pick(forms)()

    def shaping(self, shape, scope, main, side):
        """The ways in which products, rearrangements and reductions give `shape`."""

        def product():
            form, shapes, terms = self.products.any(shape)
            weights = [lambda shape: self.weights(shape, scope)] * 2 * (scope.level > CONSTANT)
            others = [*weights, side, side, main] if len(shapes) < 3 else [*weights, lambda s: self.leaf(s, scope)]
            chosen = self.rng.randrange(len(shapes))
            texts = [(main if place == chosen else self.pick(others))(each) for place, each in enumerate(shapes)]
            return f"({form.format(*texts)} / {math.isqrt(terms)})"

        def summed():
            have, form, terms = self.layout.reduced(shape, ("sum", "mean", "logsumexp", "sum"))
            if form.startswith("sum") and self.chance(0.3):
                return f"log({form.format(f'exp(tanh({main(have)}))')})"
            return f"({form.format(main(have))} / {terms})" if form.startswith("sum") else form.format(main(have))

        def extreme():
            """Rounding would decide a tie on paper, so there are none but those between copies."""
            if not shape and self.chance(0.3):
                return f"{self.pick(('max', 'min'))}(repeat({untied((self.size(),))}, 2))"
            have, form, _ = self.layout.reduced(shape, ("max", "min"))
            return form.format(untied(have))

        def untied(shape):
            return f"{main(shape)} + {self.ramp(shape)} / 9"

        def along_an_axis():
            axis, argument = self.layout.along(shape)
            return self.pick(ALONG_AN_AXIS).format(main(), axis=argument, n=math.isqrt(shape[axis]))

        def trace():
            k = self.size(shape, math.isqrt(MOST_ELEMENTS * math.prod(shape)))
            return f"(trace({main((k, k, *shape))}) / {math.isqrt(k)})"

        forms = [product] * 3 + [lambda: self.layout.views(shape, main)] * (3 if shape else 1)
        forms += [summed, summed, extreme] * self.layout.can_reduce_to(shape)
        forms += [trace] * (len(shape) + 2 <= self.sizes.top_rank and self.chance(0.5))
        if shape:
            forms += [along_an_axis, lambda: self.layout.joined(shape, main, side)] * 2
        if len(shape) == 1 and shape[0] <= 33:
            forms.append(lambda: f"diag({main(shape * 2)})")
        if len(shape) == 2:
            forms.append(lambda: f"outer({main(shape[:1])}, {side(shape[1:])})")
            if shape[0] == shape[1]:
                forms += [
                    lambda: f"diag({main(shape[:1])})",
                    lambda: f"({main()} - rate * eye({self.spell(shape[0])}))",
                ]
        if len(shape) > 1:
            forms.append(lambda: f"(({side(shape[:1])})[:{', None' * (len(shape) - 1)}] * ({main(shape[1:])})[None])")
        return forms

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
        if not shape:
            return f"({self.number()})"
        forms = [lambda: self.ramp(shape)] * 3 + [lambda: f"({self.number()} * ones({self.spell(*shape)}))"]
        if len(shape) == 1:
            forms.append(lambda: f"sin(cumsum(repeat({self.number()}, {self.spell(*shape)})) + {self.number()})")
        if len(shape) == 2:
            forms.append(lambda: f"outer({self.constant(shape[:1])}, {self.constant(shape[1:])})")
            forms += [lambda: f"({self.number()} * eye({self.spell(shape[0])}))"] * 2 * (shape[0] == shape[1])
        return self.pick(forms)()

    def ramp(self, shape):
        """A constant whose elements all differ."""
        count = self.spell(math.prod(shape))
        vector = f"sin(arange({count}) * 9 / ({count}) + {self.number()})"
        return vector if len(shape) == 1 else f"reshape({vector}, {self.spell(*shape)})"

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
