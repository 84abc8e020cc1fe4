"""Writes parts of a model that no result depends on, and later fills them with what is not finite."""

import numpy as np

from tests.random_models.scopes import CALL, STEP, Scope

POISONS = (np.nan, np.inf, -np.inf, 1e30, -1e30)
# Of the poisoned value and a live one.
MIXTURES = (
    *("({0} * {1})", "tanh({0} * {1})", "({0} + {1})**9", "({1} / (1 + {0}**2))", "sin({1} - {0}) * {1}"),
    *("exp(tanh({0}) * tanh({1}))", "logsigmoid({1}) * {0}", "max({0}, {1}) * {0}"),
)


class Poison:
    def __init__(self, writer):
        self.writer = writer
        self.guarded = {}  # each value that one branch reads, with the one that must be positive for that branch
        self.unread_row = []  # the values whose last element or row is cut off
        self.whole = []  # those that only an ignored output reads
        self.ignored = []  # the outputs that get no cotangent

    def dead_part(self, shape, scope, live):
        """An expression that reads a poisoned value, and does not depend on it."""
        writer = self.writer
        level = writer.pick((scope.level, scope.level, CALL))
        if shape and writer.chance(0.5):
            wider = (shape[0] + 1, *shape[1:])
            if writer.chance(0.6):
                return f"tanh({self._dead_row(wider, level, live)})[:-1]"
            self.unread_row.append(name := self._declared(wider, level))
            return f"({self._mixed(name, f'tanh({live(wider)})')})[:-1]"
        own = writer.pick((shape, writer.shape()))
        name, seen = self._declared(own, level), self._declared((), level)
        self.guarded[name] = seen
        branch = self._mixed(writer.convert(name + "[t]" * (level == STEP), own, shape, scope), f"tanh({live()})")
        return f"where({seen} > 0, {writer.convert(branch, shape, shape, scope)}, {live()})"

    def _dead_row(self, shape, level, live):
        """A product whose last row, head or channel is all that reads the last of a poisoned operand."""
        writer = self.writer
        k = writer.size(shape)
        forms = [('einsum("ik,k...->i...", {}, {})', (shape[0], k), (k, *shape[1:]))]
        if len(shape) <= 2:
            forms += [("{} @ {}", (shape[0], k), (k, *shape[1:]))] * 2
        else:
            heads = writer.pick((shape[0], 1))
            forms.append(("{} @ {}", (*shape[:-1], k), (heads, *shape[1:-2], k, shape[-1])))
        if writer.products.can_convolve(shape):
            kernel = (shape[0], k, *[3] * (len(shape) - 1))
            forms += [("conv({1}, {0}, padding=1) / 9", kernel, (k, *shape[1:]))] * 2
        form, dead, other = writer.pick(forms)
        self.unread_row.append(name := self._declared(dead, level))
        return form.format(name, live(other))

    def ignored_output(self):
        writer = self.writer
        shape, scope = writer.shape(), Scope(tuple(writer.values), STEP)
        self.whole.append(name := self._declared(shape, STEP))
        self.ignored.append(output := writer.name("ignored"))
        mixed = self._mixed(name, writer.leaf(shape, scope))
        writer.statements.append(f"{output} = {writer.convert(mixed, shape, writer.shape(), scope)}")
        return output

    def spoil(self, arrays, rng):
        """Changes the inputs and parameters in place. A model that has been reduced may lack some."""
        for name, array in arrays.items():
            poison = rng.choice(POISONS, array.shape)
            if self.guarded.get(name) in arrays:
                array[...] = np.where((arrays[self.guarded[name]] > 0).T, array.T, poison.T).T
            elif name in self.unread_row:
                rank = len(self.writer.shapes[name])
                last = (..., -1, *[slice(None)] * (rank - 1))
                array[last] = poison[last]
            elif name in self.whole:
                array[...] = poison

    def _mixed(self, poisoned, live):
        mixture = self.writer.pick(MIXTURES).format(poisoned, live)
        return f"tanh({mixture} / 100)" if "**9" in mixture else f"({mixture})"

    def _declared(self, shape, level):
        writer = self.writer
        name, sizes = writer.name("dead"), f"[{writer.spell(*shape)}]" if shape else ""
        writer.statements.append(f"{name}{'[t]' * (level == STEP)}: {'param' if level == CALL else 'input'}{sizes}")
        writer.shapes[name] = shape
        return name
