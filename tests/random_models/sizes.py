"""Picks the sizes and shapes of a random model, and spells them as its named constants."""

import math
from itertools import combinations_with_replacement

LENGTHS = (1, 1, 2, 3, 3, 4, 5, 8, 9, 15, 16, 16, 17, 17, 33)  # on both sides of the vector widths
RANKS = {2: (0, 1, 1, 1, 1, 2), 3: (0, 1, 1, 2, 2, 3, 3), 4: (0, 1, 1, 2, 3, 3, 4, 4)}  # by the model's highest
USUAL_ELEMENTS, MOST_ELEMENTS = 1100, 2400  # of a named value, and of an operand


class Sizes:
    def __init__(self, rng):
        self.rng = rng
        self.top_rank = rng.choice((2, 2, 3, 4, 4, 4))
        self.named = [rng.choice(LENGTHS) for _ in range(3)]
        self.statements = [f"SIZE{k} = {size}" for k, size in enumerate(self.named)]
        self.statements.append("WIDER = SIZE0 + SIZE1")
        # Like heads, keys and values, the same axes come back in many values.
        self.axes = self.fresh(self.top_rank)
        self.spellings = {self.named[0] + self.named[1]: ["WIDER"]}
        for k, n in enumerate(self.named):
            forms = {"SIZE{}": n, "2 * SIZE{}": 2 * n, "SIZE{} + 1": n + 1, "SIZE{} - 1": n - 1, "SIZE{} // 2": n // 2}
            for form, value in forms.items():
                self.spellings.setdefault(value, []).extend([form.format(k)] * (4 if form == "SIZE{}" else 1))
        for (j, m), (k, n) in combinations_with_replacement(enumerate(self.named), 2):
            self.spellings.setdefault(m * n, []).append(f"SIZE{j} * SIZE{k}")

    def size(self, beside=(), most=MOST_ELEMENTS):
        """The length of one more axis for a value that has those `beside`."""
        room = most // math.prod(beside)
        return self.rng.choice([n for n in self.named if n <= room] or [n for n in (1, 2, 3) if n <= room] or [1])

    def factor(self, shape, most=3):
        """By how much a value may be made larger."""
        return self.rng.randint(1, max(1, min(most, MOST_ELEMENTS // math.prod(shape))))

    def fresh(self, rank):
        shape = []
        for placed in range(rank):
            spare = 2 ** max(0, rank - 1 - placed) if rank > 2 else 1  # so that the last axes are not all 1
            shape.insert(self.rng.randint(0, placed), self.size(shape, USUAL_ELEMENTS // spare))
        return tuple(shape)

    def shape(self):
        rank = self.rng.choice(RANKS[self.top_rank])
        if self.rng.randrange(3) == 2:
            return self.fresh(rank)
        return tuple(self.axes[axis] for axis in sorted(self.rng.sample(range(self.top_rank), rank)))

    def regrouped(self, shape, rank):
        """Another shape with as many elements."""
        lengths, rest, prime = [1] * rank, math.prod(shape), 2
        while rest > 1:
            if rest % prime:
                prime += 1
            else:
                lengths[self.rng.randrange(rank)] *= prime
                rest //= prime
        return tuple(lengths)

    def spell(self, *sizes):
        return ", ".join(self.rng.choice([str(n), *self.spellings.get(n, ())]) for n in sizes)

    def axis(self, axis, rank):
        """Counted from either end."""
        return self.rng.choice((axis, axis - rank))

    def axis_argument(self, axis, rank):
        """For the functions whose axis is 0 unless one is named."""
        return "" if axis == 0 and self.rng.randrange(3) < 2 else f", axis={self.axis(axis, rank)}"


def resized(shape, axis, *lengths):
    """With these in place of one axis."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def inserted(shape, axis, length):
    return (*shape[:axis], length, *shape[axis:])
