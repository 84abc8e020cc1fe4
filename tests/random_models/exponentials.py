"""Writes logarithms and quotients of values that are built from exponentials, and that float32 cannot hold."""

from tests.random_models.scopes import SEQUENCE, STEP

# Each is within 110 of zero. Few enough of them are multiplied for float64 to hold the result.
EXPONENTS = (
    *("tanh({0}) + 100", "tanh({0}) - 105", "sin({0})", "40 * tanh({0})"),
    *("where({0} > 0.0789, 95, -95) + tanh({0})", "95 * stop_grad(where({0} > 0.0432, 1, -1)) - sigmoid({0})"),
)
WEIGHTS = ("(1.2 + sin({}))", "sigmoid(tanh({}))", "softplus(tanh({}))")


class Exponentials:
    def __init__(self, writer):
        self.writer = writer
        self.pick = writer.pick
        self.names = []

    def read(self, shape, scope, depth):
        """A moderate value."""

        def big():
            return self.positive(shape, scope, self.pick((1, 1, 2)))

        def signal():
            return f"tanh({self.writer.expression(shape, scope, depth - 1)})"

        def share():
            first, second = self.named(big(), scope), big()
            forms = ("{0} / ({0} + {1})", "{0} * (1 / ({1} + {0}))", "({0} * {2} - {1}) / ({0} + {1})")
            return self.pick(forms).format(first, second, signal())

        def normalised():
            weights, axis = self.named(big(), scope), self.pick(range(len(shape)))
            summed = f"{self.pick(('sum', 'mean'))}({weights}, axis={axis}"
            endings = [f")[{':, ' * axis}None]", ", keepdims=True)", *[")"] * (len(shape) == 1)]
            return f"{weights} / {summed}{self.pick(endings)}"

        def pooled():
            step = scope.each_step()
            weights = self.named(self.positive(self.pick((shape, ())), step, 1), step)
            values = f"tanh({self.writer.expression(shape, step, depth - 1)})"
            if scope.level == STEP:
                return f"{weights} / total({weights}) * {values}"
            return self.pick(("total({0} * {1}) / total({0})", "total({0} / total({0}) * {1})")).format(weights, values)

        forms = [
            *[lambda: f"log({big()}) / 100 + {signal()}"] * 3,
            lambda: f"tanh(log(1 + ({big()} * (2 + {signal()}))**2) / 200)",
            lambda: f"{self.pick(('log1p({})', 'log({} + 1e-3)')).format(big())} / 100",
            share,
            *[normalised] * bool(shape),
            *[pooled] * (scope.level >= SEQUENCE),
        ]
        return f"({self.pick(forms)()})"

    def name(self):
        self.names.append(self.writer.name("e"))
        return self.names[-1]

    def named(self, text, scope, is_series=False):
        name = self.name()
        self.writer.statements.append(f"{name}{'[t]' * is_series} = {text}")
        return name

    def positive(self, shape, scope, depth):
        layout, products = self.writer.layout, self.writer.products

        def leaf(shape=shape, scope=scope):
            return self.writer.leaf(shape, scope)

        def exponent(shape=shape):
            return self.pick(EXPONENTS).format(leaf(shape))

        def inner(shape=shape, scope=scope):
            return self.positive(shape, scope, depth - 1)

        def weight(shape=shape, scope=scope):
            return self.pick(WEIGHTS).format(leaf(shape, self.writer.lower(scope)))

        def series():
            return self.named(inner(scope=scope.each_step()), scope, is_series=True)

        def shifted():
            name, (step, boundary) = series(), self.pick((("t-1", "0"), ("t-2", "0"), ("t+1", "T+1")))
            self.writer.statements.append(f"{name}[{boundary}] = 0.3")
            return f"{name}[{step}]"

        def recurring():
            name, step = self.name(), scope.each_step()
            back, boundary = self.pick((("t-1", "0"), ("t-1", "0"), ("t-2", "0"), ("t+1", "T+1")))
            carried = f"{name}[{back}] * exp(9 * tanh({leaf(scope=step)}) {self.pick(('- 12', '+ 12', ''))})"
            if len(shape) == 1 and shape[0] <= 48 and self.writer.chance(0.5):
                carried = f"{weight(shape * 2, step)} @ ({carried})"
            start = self.pick(("0.5", f"exp({self.pick(EXPONENTS).format(self.writer.parameter(shape))})"))
            drive = self.pick(("", f" + {self.positive(shape, step, 0)}"))
            self.writer.statements += [f"{name}[t] = {carried}{drive}", f"{name}[{boundary}] = {start}"]
            return f"{name}[t]" if scope.level == STEP else f"{name}[{self.pick('T1')}]"

        def reduced():
            have, form, _ = layout.reduced(shape, ("sum", "sum", "mean", "max", "min"))
            untied = f" * (2 + {self.writer.ramp(have)})" if form.startswith(("max", "min")) else ""
            return form.format(inner(have) + untied)

        def weighed():
            """Only one operand is out of range, as docs/language.md asks of a product of matrices."""
            form, shapes, _ = self.pick((products.matmul, products.einsum))(shape)
            chosen = self.writer.rng.randrange(len(shapes))
            return form.format(*((inner if place == chosen else weight)(each) for place, each in enumerate(shapes)))

        if depth <= 0:
            forms = ["exp({})", "exp({})", "exp({})", "2**({})", "sigmoid({})", "(1 - sigmoid(tanh({})))"]
            if shape:
                axis, along = layout.along(shape)
                forms += [f"softmax({{}}{along})", *[f"(1 - softmax(tanh({{}}){along}))"] * (shape[axis] > 1)]
            return self.pick(forms).format(exponent())
        forms = [
            lambda: f"{inner()} + {inner()}",
            lambda: f"{inner()} * {self.positive(self.writer.narrowed(shape), scope, 0)}",
            lambda: f"{inner()} / {self.pick((weight, lambda: self.positive(shape, scope, 0)))()}",
            lambda: self.pick(("sqrt({})", "({})**-1", "({})**1.3", "abs(-{})")).format(inner()),
            lambda: f"{weight()} * {inner()}",
            lambda: f"relu({leaf()}) * {inner()} + {inner()}",
            lambda: f"where({leaf()} > 0.0123, {inner()}, {inner()})",
            lambda: self.pick(("max({}, {} * 1.01)", "min({}, {} * 1.01)", "relu({}) + {}")).format(inner(), inner()),
            lambda: f"+{self.named(inner(), scope)}",  # or an index would be taken for a step
            lambda: layout.views(shape, inner, fills=False),
            *[weighed] * 2,
            *[reduced] * 2 * layout.can_reduce_to(shape),
            *[shifted, recurring] * (scope.level == STEP),
            *[recurring, lambda: f"{series()}[{self.pick('T1')}]"] * (scope.level == SEQUENCE),
            *[lambda: f"total({inner(scope=scope.each_step())})"] * 2 * (scope.level == SEQUENCE),
        ]
        if not shape:
            labels = [label for label in self.writer.labels if label.level <= scope.level]
            forms += [lambda: f"dot({(y := self.pick(labels)).name}, {inner(y.shape)})"] * bool(labels)
        else:
            forms += [
                lambda: f"cumsum({inner()}{layout.along(shape)[1]})",
                lambda: f"concat({inner()}, {weight((2, *shape[1:]))})[:{shape[0]}]",
                lambda: f"{layout.views(shape, inner)} + {inner()}",
            ]
        if len(shape) == 1:
            forms.append(lambda: f"{inner((*shape, k := self.writer.size(shape)))} @ {inner((k,))}")
        if len(shape) == 2:
            forms.append(lambda: f"outer({inner(shape[:1])}, {self.positive(shape[1:], scope, 0)})")
        return f"({self.pick(forms)()})"
