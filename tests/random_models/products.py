"""Writes the products that give a wanted shape: `@`, `einsum` and `conv`, and linear algebra."""

import math
from typing import NamedTuple

from tests.random_models.sizes import MOST_ELEMENTS, resized

LABELS = "hkvijmnABZ"


class Product(NamedTuple):
    form: str  # a format for the operands' texts
    operands: list[tuple[int, ...]]
    terms: int  # of each sum


class Products:
    def __init__(self, writer):
        self.rng, self.pick, self.chance, self.sizes = writer.rng, writer.pick, writer.chance, writer.sizes

    def any(self, shape):
        kinds = [self.matmul, self.matmul, self.einsum, self.einsum]
        kinds += [self.conv] * 4 * self.can_convolve(shape)
        kinds += [self.reshaped_conv] * 2 * (self.sizes.top_rank > 2 and math.prod(shape) > 1)
        if self.sizes.top_rank > 1 and self.chance(0.2):
            kinds = self.of_matrices(shape) or kinds
        return self.pick(kinds)(shape)

    def of_matrices(self, shape):
        """The ways in which linear algebra gives the shape."""
        has_room = len(shape) < self.sizes.top_rank and math.prod(shape + shape[-1:]) <= MOST_ELEMENTS
        kinds = [self.solve_vector] * (has_room and bool(shape)) + [self.logdet] * (
            len(shape) + 2 <= self.sizes.top_rank
        )
        if len(shape) > 1 and math.prod(shape[:-1]) * shape[-2] <= MOST_ELEMENTS:
            kinds += [self.solve] + [self.inv, self.cholesky] * 2 * (shape[-1] == shape[-2])
        return kinds

    def dominated(self, shape, exchanged=True):
        """A format for well-conditioned matrices. With their rows `exchanged`, elimination has to pivot."""
        n, heads = self.sizes.spell(shape[-1]), "None, " * (len(shape) - 2)
        return f"2 * eye({n})[{heads}{'::-1' if exchanged and self.chance(0.6) else ':'}] + tanh({{}}) / {shape[-1]}"

    def applied(self, shape):
        """A format for a function of such matrices, and for the right side that it is applied to."""
        form = self.pick(("solve({}, {{}})", "solve({}, {{}})", "inv({}) @ {{}}", "cholesky({}) @ {{}}"))
        return form.format(self.dominated(shape, exchanged="cholesky" not in form))

    def solve(self, shape):
        leading = [self.pick(((n, n), (n, n), (n, 1), (1, n))) for n in shape[:-2]]
        left, right = (tuple(pair[side] for pair in leading) for side in (0, 1))
        matrices = (*left, shape[-2], shape[-2])
        return Product(self.applied(matrices), [matrices, (*right, *shape[-2:])], 1)

    def solve_vector(self, shape):
        return Product(self.applied(shape + shape[-1:]), [shape + shape[-1:], shape[-1:]], 1)

    def logdet(self, shape):
        n = min(self.sizes.size(shape), max(1, math.isqrt(MOST_ELEMENTS // math.prod(shape))))
        return Product(f"logdet({self.dominated((*shape, n, n))})", [(*shape, n, n)], n * n)

    def inv(self, shape):
        return Product(f"inv({self.dominated(shape)})", [shape], 1)

    def cholesky(self, shape):
        return Product(f"cholesky({self.dominated(shape, exchanged=False)})", [shape], 1)

    def matmul(self, shape):
        k, top = self.sizes.size(shape[:-1] if len(shape) > 2 else shape[:1]), self.sizes.top_rank
        if not shape:
            return Product(self.pick(("{} @ {}", "dot({}, {})")), [(k,), (k,)], k)
        pairs = []
        if len(shape) < top and math.prod(shape) * k <= MOST_ELEMENTS:
            pairs += [[(*shape, k), (k,)], [(k,), (*shape[:-1], k, shape[-1])]]
        if len(shape) > 1:
            k = k if pairs else self.sizes.size((*shape[:-2], max(shape[-2:])))
            leading = [self.pick(((n, n), (n, n), (n, n), (n, 1), (1, n))) for n in shape[:-2]]
            left, right = (tuple(pair[side] for pair in leading) for side in (0, 1))
            pairs += [[(*left, shape[-2], k), (*right, k, shape[-1])]] * 3
        pair = self.pick(pairs or [[(*shape, 1), (1,)]])
        return Product("{} @ {}", pair, pair[0][-1])

    def einsum(self, shape):
        count, top = self.pick((2, 2, 2, 2, 2, 1, 3, 3, 4)), self.sizes.top_rank
        letters = self.rng.sample(LABELS, len(LABELS))
        result, lengths = letters[: len(shape)], dict(zip(letters, shape, strict=False))
        terms = [[] for _ in range(count)]

        def has_room(term, length=1):
            return len(term) < top and math.prod(lengths[label] for label in term) * length <= MOST_ELEMENTS

        for label in result:  # a free axis of one operand, or a head that several have
            for term in self.rng.sample(terms, min(count, self.pick((1, 1, 2)))):
                term.append(label)
        inner = []
        for label in letters[len(shape) :][: self.pick((1, 1, 1, 2, 0)) + (count > 2)]:
            if roomy := [term for term in terms if has_room(term)]:
                sharing = self.rng.sample(roomy, min(len(roomy), self.pick((2, 2, 2, 2, 3, 1))))
                lengths[label] = self.sizes.size([max(math.prod(lengths[c] for c in term) for term in sharing)])
                inner.append(label)
                for term in sharing:
                    term.append(label)
        for term in terms:
            if term and self.chance(0.12) and has_room(term, lengths[label := self.pick(term)]):
                term.append(label)  # a diagonal
            if self.chance(0.5):
                self.rng.shuffle(term)
        operands = [tuple(lengths[label] for label in term) for term in terms]
        which = self.rng.randrange(count)
        others = [label for place, term in enumerate(terms) if place != which for label in term]
        for axis, label in enumerate(terms[which]):
            if label in others and terms[which].count(label) == 1 and self.chance(0.1):
                operands[which] = resized(operands[which], axis, 1)
        subscripts = self.subscripts(["".join(term) for term in terms], "".join(result))
        return Product(f'einsum("{subscripts}"{", {}" * count})', operands, math.prod(lengths[c] for c in inner))

    def subscripts(self, terms, result):
        """At times with `...` for a run of the result's axes, or with no result, where that means the same."""
        start = self.rng.randint(0, len(result))
        run = result[start : self.rng.randint(start, len(result))]
        # The axes of `...` line up from the right, so an operand may have any tail of them.
        tails = [run[len(run) - sum(label in run for label in term) :] for term in terms]
        fits = all(sum(label in run for label in term) == len(tail) for term, tail in zip(terms, tails, strict=True))
        if self.chance(0.5) and run in tails and fits and all(map(str.__contains__, terms, tails)):
            terms = [term.replace(tail, "...", 1) if tail else term for term, tail in zip(terms, tails, strict=True)]
            result = result.replace(run, "...", 1) if run else result
        left = ",".join(terms)
        implied = "..." * ("..." in left) + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
        return left if result == implied and self.chance(0.7) else f"{left}{self.pick(('->', '->', ' -> '))}{result}"

    def can_convolve(self, shape):
        return 2 <= len(shape) <= min(3, self.sizes.top_rank - 1)

    def conv(self, shape, image=None):
        """With an `image`, which has the result's pixels, the kernel is one that keeps them."""
        channels, *pixels = shape
        taps = [self.pick((1, 2, 3, 3, 3, 5 if len(pixels) == 1 else 2)) for _ in pixels]
        dilation = self.per_axis(pixels, (1, 1, 1, 2, 3))
        keeps = bool(image) or self.chance(0.25)
        stride = [1] * len(pixels) if keeps else self.per_axis(pixels, (1, 2, self.sizes.factor(shape)))
        spans = [(n - 1) * gap + 1 for n, gap in zip(taps, dilation, strict=True)]
        if keeps:
            seen, padding = pixels, [span // 2 for span in spans]
            named = '"same"' if any(span % 2 == 0 for span in spans) or self.chance(0.4) else None
        else:
            covered = [(n - 1) * step + span for n, step, span in zip(pixels, stride, spans, strict=True)]
            padding = [
                min(p, (n - 1) // 2) for p, n in zip(self.per_axis(pixels, (0, 0, 1, 1, 2)), covered, strict=True)
            ]
            # With a stride, the last pixels may be out of the kernel's reach.
            seen = [n - 2 * p + self.rng.randrange(step) for n, p, step in zip(covered, padding, stride, strict=True)]
            named = '"valid"' if not any(padding) and self.chance(0.3) else None
        common = math.gcd(channels, image[0]) if image else channels
        divisors = [d for d in range(1, common + 1) if common % d == 0]
        fitting = [d for d in divisors if d == 1 or image or d * math.prod(seen) <= MOST_ELEMENTS]
        groups = self.pick(fitting[1:] or fitting) if self.chance(0.5) else 1
        each = (
            image[0] // groups
            if image
            else self.sizes.size([max(groups * math.prod(seen), channels * math.prod(taps))])
        )
        options = {"stride": self.option(stride, 1), "padding": named or self.option(padding, 0)}
        options |= {"dilation": self.option(dilation, 1), "groups": self.sizes.spell(groups) * (groups > 1)}
        form = f"conv({{}}, {{}}{''.join(f', {name}={text}' for name, text in options.items() if text)})"
        return Product(form, [(groups * each, *seen), (channels, each, *taps)], each * math.prod(taps))

    def reshaped_conv(self, shape):
        form, operands, terms = self.conv(self.sizes.regrouped(shape, self.rng.randint(2, self.sizes.top_rank - 1)))
        return Product(f"reshape({form}, {self.sizes.spell(*shape)})", operands, terms)

    def per_axis(self, pixels, choices):
        return [self.pick(choices)] * len(pixels) if self.chance(0.6) else [self.pick(choices) for _ in pixels]

    def option(self, values, default):
        if len(set(values)) > 1 or self.chance(0.15):
            return str(tuple(values))
        return "" if values[0] == default else str(values[0])
