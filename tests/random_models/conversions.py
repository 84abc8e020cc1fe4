"""Brings a value to another shape, mostly through weights, as a network's layers do."""

import math

from tests.random_models.products import LABELS
from tests.random_models.scopes import CONSTANT
from tests.random_models.sizes import MOST_ELEMENTS


class Conversions:
    def __init__(self, writer):
        self.writer = writer
        self.rng, self.pick, self.chance, self.sizes = writer.rng, writer.pick, writer.chance, writer.sizes

    def convert(self, text, have, want, scope=None):
        def weights(shape):
            return self.writer.weights(shape, scope)

        if have == want and self.chance(0.8 if len(have) == 2 else 0.5):
            return text
        if scope and scope.level == CONSTANT:
            return f"(mean({text}) * {self.writer.constant(want)})"
        if not have:
            return f"({text} * {weights(want)})"
        if not want:
            element = ", ".join(str(self.rng.randrange(-n, n)) for n in have)
            return self.pick((f"mean({text})", f"({text})[{element}]", f"(sum({text}) / {math.prod(have)})"))
        forms = [lambda: self.by_axes(text, have, want, weights)]
        if max(len(have), len(want)) <= 2 and max(have) * max(want) <= 4 * MOST_ELEMENTS:
            forms += [lambda: self.by_matrices(text, have, want, weights)] * (9 if len(have + want) == 2 else 3)
        if len(have + want) > 2 and math.prod(have + want) <= MOST_ELEMENTS:
            forms.append(lambda: self.flattened(text, have, want, weights))
        if len(have) == len(want) and have[1:] == want[1:] and self.writer.products.can_convolve(want):
            forms += [lambda: self.convolved(text, have, want, weights)] * 2 * (have[0] * want[0] <= 300)
        if len(have) == len(want) > 2 and have[:-2] == want[:-2] and (have[-1] == want[-1] or have[-2] == want[-2]):
            forms.append(lambda: self.by_head(text, have, want, weights))
        return self.pick(forms)()

    def by_matrices(self, text, have, want, weights):
        if len(have) == 1 and len(want) == 1:
            return f"({text} @ {weights(have + want)})" if self.chance(0.2) else f"({weights(want + have)} @ {text})"
        if len(have) == 1:
            sides = (text if have == (n,) else self.by_matrices(text, have, (n,), weights) for n in want)
            return f"outer({', '.join(sides)})"
        if len(want) == 2:
            return f"({weights((want[0], have[0]))} @ {text} @ {weights((want[1], have[1]))}.T)"
        rows, columns = have
        vectors = [
            (f"(sum({text}, axis=0) / {rows})", columns),
            (f"mean({text}, axis={self.pick((1, -1))})", rows),
            (f"({text})[{self.rng.randrange(rows)}, :]", columns),
            (f"({text})[:, {self.rng.randrange(columns)}]", rows),
        ]
        text, size = self.pick([v for v in vectors if (v[1],) == want] or vectors)
        return text if (size,) == want and self.chance(0.5) else self.by_matrices(text, (size,), want, weights)

    def flattened(self, text, have, want, weights):
        vector = text if len(have) == 1 else f"reshape({text}, -1)"
        product = f"({weights((math.prod(want), math.prod(have)))} @ {vector})"
        return product if len(want) == 1 else f"reshape({product}, {self.sizes.spell(*want)})"

    def convolved(self, text, have, want, weights):
        form, (_, kernel), terms = self.writer.products.conv(want, image=have)
        return f"({form.format(text, weights(kernel))} / {math.isqrt(terms)})"

    def by_head(self, text, have, want, weights):
        """A batched `@`, with a matrix for each head or one for all."""
        on_left = have[-1] == want[-1] and (have[-2] != want[-2] or self.chance(0.5))
        matrix = (want[-2], have[-2]) if on_left else (have[-1], want[-1])
        is_small = math.prod(have[:-2] + matrix) <= MOST_ELEMENTS
        own = weights((*(n if is_small and self.chance(0.7) else 1 for n in have[:-2]), *matrix))
        product = f"{own} @ {text}" if on_left else f"{text} @ {own}"
        return f"({product} / {math.isqrt(have[-2] if on_left else have[-1])})"

    def by_axes(self, text, have, want, weights):
        """Axes of equal length carry over. The others go by a mean or an index, or into an einsum with weights."""
        spare = iter(LABELS + "pq")
        result = [next(spare) for _ in want]
        lengths, own = dict(zip(result, want, strict=True)), []
        for n in have:
            same = [label for label in result if lengths[label] == n and label not in own]
            own.append(same[0] if same and self.chance(0.85) else next(spare))
            lengths[own[-1]] = n
        lost, gained = [label for label in own if label not in result], [label for label in result if label not in own]

        def fits(labels):
            return len(labels) <= self.sizes.top_rank and math.prod(map(lengths.get, labels)) <= MOST_ELEMENTS

        dropped = []
        while lost and (not fits(lost + gained) or self.chance(0.25)):
            dropped.append(lost.pop(self.rng.randrange(len(lost))))
        if dropped:
            axes = tuple(self.sizes.axis(own.index(label), len(own)) for label in dropped)
            picks = [str(self.rng.randrange(lengths[label])) if label in dropped else ":" for label in own]
            mean = f"mean({text}, axis={axes[0] if len(axes) == 1 else axes})"
            text = self.pick((mean, mean, f"({text})[{self.writer.layout.abridged(picks)}]"))
            own = [label for label in own if label not in dropped]
        if not lost and own == [label for label in result if label in own] and self.chance(0.7):
            if not gained:
                return text
            spread = self.writer.layout.abridged([":" if label in own else "None" for label in result])
            scale = weights(tuple(lengths[label] if label in gained or self.chance(0.5) else 1 for label in result))
            return f"(({text})[{spread}] * {scale})"
        labels = gained + lost
        for label in reversed([label for label in result if label in own]):  # a set of weights for each head
            if fits([label, *labels]) and self.chance(0.5):
                labels.insert(0, label)
        if self.chance(0.3):
            self.rng.shuffle(labels)
        operands = [("".join(labels), weights(tuple(map(lengths.get, labels)))), ("".join(own), text)]
        terms, texts = zip(*operands[:: self.pick((1, -1))], strict=True)
        subscripts = self.writer.products.subscripts(list(terms), "".join(result))
        return f'(einsum("{subscripts}", {", ".join(texts)}) / {math.isqrt(math.prod(map(lengths.get, lost)))})'
