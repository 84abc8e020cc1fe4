"""Writes the ways to rearrange values into a wanted shape: views, chains of them, and joins."""

import math
from itertools import pairwise

from tests.random_models.sizes import MOST_ELEMENTS, inserted, resized


class Layout:
    """A view returns the shape of its operand, and a format for that operand's text."""

    def __init__(self, writer):
        self.writer = writer
        self.rng, self.pick, self.chance, self.sizes = writer.rng, writer.pick, writer.chance, writer.sizes

    def views(self, shape, operand, fills=True):
        """A chain of views of `operand(some shape)`. With `fills`, some put zeros among its elements."""
        text = "{}"
        for _ in range(self.pick((1, 1, 1, 2, 2, 3))):
            views = [self.sliced, self.sliced, self.reshaped]
            views += [self.part, self.repeated, *[self.padded] * fills] * bool(shape)
            views += [self.transposed, self.transposed, *[self.triangle] * fills] * (len(shape) > 1)
            shape, form = self.pick(views)(shape)
            text = text.format(form)
        return text.format(operand(shape))

    def sliced(self, shape):
        items, have = [], []
        for axis, n in enumerate(shape):
            if n == 1 and self.chance(0.5):
                items.append("None")
                continue
            item, length = (":", n) if len(shape) > 1 and self.chance(0.4) else self.cut(n, (*have, *shape[axis:]))
            items.append(item)
            have.append(length)
        while not have or (len(have) < self.sizes.top_rank and self.chance(0.3)):
            at, length = self.rng.randint(0, len(items)), self.sizes.size(have)
            have.insert(sum(item != "None" for item in items[:at]), length)
            items.insert(at, str(self.rng.randrange(-length, length)))
        return tuple(have), f"({{}})[{self.abridged(items)}]"

    def cut(self, n, shape):
        """A slice that takes n elements, and the length of the axis that it takes them from."""
        stride = self.sizes.factor(shape)
        before, after = (self.rng.randrange(3 if math.prod(shape) < MOST_ELEMENTS else 1) for _ in range(2))
        length = before + (n - 1) * stride + 1 + after
        low, high = before, length - 1 - after

        def bound(at, may_go):
            """It may be left out where the end of the axis gives the same elements."""
            if at < 0 or (may_go and self.chance(0.7)):
                return ""
            return str(at - length) if at < length and self.chance(0.3) else self.sizes.spell(at)

        if self.chance(0.3):
            return f"{bound(high, not after)}:{bound(low - 1, before < stride)}:-{stride}", length
        step = f":{stride}" * (stride > 1)
        return f"{bound(low, not before)}:{bound(high + 1, after < stride)}{step}", length

    def abridged(self, items):
        """Whole axes at the end may be left out, and any run of them may be `...`."""
        if self.chance(0.4):
            start = stop = self.rng.randint(0, len(items))
            while items[stop : stop + 1] == [":"]:
                stop += 1
            return ", ".join([*items[:start], "...", *items[stop:]])
        while len(items) > 1 and items[-1] == ":" and self.chance(0.7):
            items = items[:-1]
        return ", ".join(items)

    def reshaped(self, shape):
        if not shape:
            return self.sliced(shape)
        top = self.sizes.top_rank
        have = self.sizes.regrouped(shape, self.rng.randint(1, 6 if top == 4 and self.chance(0.15) else top))
        lengths = [self.sizes.spell(n) for n in shape]
        if self.chance(0.4):
            lengths[self.rng.randrange(len(shape))] = "-1"
        return have, f"reshape({{}}, {', '.join(lengths)})"

    def transposed(self, shape):
        if self.chance(0.7 if len(shape) == 2 else 0.25):
            return shape[::-1], self.pick(("({}).T", "({}).T", "transpose({})"))
        order = self.rng.sample(range(len(shape)), len(shape))
        have = tuple(shape[order.index(axis)] for axis in range(len(shape)))
        return have, f"transpose({{}}, {', '.join(str(self.sizes.axis(axis, len(shape))) for axis in order)})"

    def part(self, shape):
        axis, count = self.rng.randrange(len(shape)), self.sizes.factor(shape)
        along = self.sizes.axis_argument(axis, len(shape))
        return resized(shape, axis, shape[axis] * count), f"split({{}}, {count}{along})[{self.rng.randrange(count)}]"

    def repeated(self, shape):
        axis = self.rng.randrange(len(shape))
        n = shape[axis]
        count = self.pick([d for d in range(2, n + 1) if n % d == 0] or [1])
        if shape == (count,) and self.chance(0.7):
            return (), f"repeat({{}}, {self.sizes.spell(count)})"
        along = self.sizes.axis_argument(axis, len(shape))
        return resized(shape, axis, n // count), f"repeat({{}}, {self.sizes.spell(count)}{along})"

    def padded(self, shape):
        axis = self.rng.randrange(len(shape))
        before = self.rng.randrange(min(shape[axis], 4))
        after = self.rng.randrange(min(shape[axis] - before, 4))
        along = self.sizes.axis_argument(axis, len(shape))
        return resized(shape, axis, shape[axis] - before - after), f"pad({{}}, {before}, {after}{along})"

    def triangle(self, shape):
        return shape, f"{self.pick(('tril', 'triu'))}({{}}{self.pick(('', '', ', 1', ', -1', ', k=2'))})"

    def joined(self, shape, main, side):
        """A concat, a stack or a literal, of a value with at least one axis."""
        axis = self.rng.randrange(len(shape))
        n, along = shape[axis], self.sizes.axis_argument(axis, len(shape))

        def operands(shapes):
            chosen = self.rng.randrange(len(shapes))
            parts = ", ".join((main if place == chosen else side)(each) for place, each in enumerate(shapes))
            # A list holds the parts, as in NumPy, so a literal that is the only part needs one around it.
            return f"[{parts}]" if len(shapes) == 1 or self.chance(0.15) else parts

        def concat():
            cuts = sorted({0, n, *(self.rng.randrange(n) for _ in range(self.pick((1, 1, 2))))})
            parts = [resized(shape, axis, stop - start) for start, stop in pairwise(cuts)]
            return f"concat({operands([() if part == (1,) and self.chance(0.8) else part for part in parts])}{along})"

        def literal(shape, entry):
            if not shape:
                return entry
            chosen = self.rng.randrange(shape[0])
            rows = (literal(shape[1:], entry if row == chosen else self.writer.number()) for row in range(shape[0]))
            return f"[{', '.join(rows)}]"

        forms = [concat]
        forms += [lambda: f"stack({operands([resized(shape, axis)] * n)}{along})"] * 2 * (n <= 3)
        forms += [lambda: literal(shape, main(()))] * (math.prod(shape) <= 16)
        return self.pick(forms)()

    def reduced(self, shape, functions):
        """A reduction to `shape`: its operand's shape, a format for that operand's text, and the count of terms."""
        ones = [axis for axis, n in enumerate(shape) if n == 1]
        have, axes, keepdims = shape, [], bool(ones) and self.chance(0.7)
        if keepdims:
            axes = self.rng.sample(ones, self.rng.randint(1, len(ones)))
            for axis in axes:
                have = resized(have, axis, self.sizes.size(have))
        else:
            more = self.rng.randint(1, max(1, self.sizes.top_rank - len(shape)))
            axes = sorted(self.rng.sample(range(len(shape) + more), more))
            for axis in axes:
                have = inserted(have, axis, self.sizes.size(have))
        spelled = tuple(self.sizes.axis(axis, len(have)) for axis in axes)
        options = f", axis={spelled[0] if len(axes) == 1 else spelled}"
        options = "" if len(axes) == len(have) and self.chance(0.7) else options
        form = f"{self.pick(functions)}({{}}{options}{', keepdims=True' * keepdims})"
        return have, form, math.prod(have) // math.prod(shape)

    def can_reduce_to(self, shape):
        return len(shape) < self.sizes.top_rank or (shape and set(shape) == {1})

    def along(self, shape):
        """An axis for softmax or cumsum, and the argument that names it."""
        axis = self.rng.randrange(len(shape))
        return axis, "" if len(shape) == 1 and self.chance(0.7) else f", axis={self.sizes.axis(axis, len(shape))}"
