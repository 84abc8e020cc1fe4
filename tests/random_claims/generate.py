"""Draws claims with picks, repeats, counts and rare classes, over half of them true.

Both sides grow together, by identities and by operations that are applied to each. A slip then changes one number,
so a false claim is nearly a true one. Only `exact` says which a claim is.
"""

import random
import re
from typing import NamedTuple

import numpy as np

_LONGEST = 600


class Pair(NamedTuple):
    left: str
    right: str
    length: int = 0  # 0 for a scalar


class Family(NamedTuple):
    """A model whose sizes are constants, or are typed as numbers."""

    H: int
    K: int
    named: bool

    def size(self, name):
        return name if self.named else str(getattr(self, name))

    def text(self):
        H, K = self.size("H"), self.size("K")
        return (
            f"H = {self.H}\nK = {self.K}\nv: param[{H}]\nw: param[{H}]\nE: param[{H}, {K}]\n"
            f"x[t]: input[{H}]\ny[t]: onehot[{K}]\n"
            "s[t] = s[t-1] + x[t]\nout[t] = s[t] * v + w * (E @ y[t])\nreturn out\n"
        )


def family(rng):
    return Family(rng.choice([2, 4, 6, 7, 12, 16, 30, 64]), rng.choice([2, 3, 5, 12, 65]), rng.random() < 0.7)


class Drawer:
    def __init__(self, rng: random.Random, family: Family):
        self.rng, self.family = rng, family

    def claim(self):
        rng = self.rng
        pair = self.scalar(2) if rng.random() < 0.7 else self.vector(3)
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            pair = self.guarded(pair)
        parts = re.split(r"[{}]", f"{pair.left} == {pair.right}")  # the numbers that may slip stand between braces
        if len(parts) > 1 and rng.random() < 0.8:
            place = rng.randrange(1, len(parts), 2)
            n = int(parts[place])
            parts[place] = str(rng.choice([n + 1, abs(n - 1), n // 2, min(n, 2), min(n, 3)]))
        return "".join(parts)

    def vector(self, depth):
        rng, H, K = self.rng, self.family.H, self.family.K
        if depth == 0 or rng.random() < 0.15:
            name = rng.choice(
                ["v", "w", "x[t]", "x[t-1]", "x[t+2]", "s[t]", "y[t]", "y[t-1]", "arange", "look-up", "signs"]
            )
            if name == "arange":
                return Pair(f"arange({self.family.size('H')})", f"(cumsum(ones({self.family.size('H')})) - 1)", H)
            if name == "look-up":
                return Pair("(E @ y[t])", "sum(E * y[t][None], axis=1)", H)
            if name == "signs":
                return Pair("where(v > 0, 1, 0)", "(1 - where(v <= 0, 1, 0))", H)
            return Pair(f"({name})", f"({name})", K if name[0] == "y" else H)
        pair = self.vector(depth - 1)
        options = [each for each in self.vector_steps(*pair) if 0 < each.length <= _LONGEST]
        return rng.choice(options)

    def vector_steps(self, a, b, n):
        rng = self.rng
        k, j, r = rng.randrange(n), rng.randrange(n), rng.choice([2, 3, 8])
        parts = rng.choice([d for d in range(1, n + 1) if n % d == 0])
        yield Pair(f"repeat({a}, {r})", f"repeat({b}, {r})", n * r)
        yield Pair(f"{a}[{k}:]", f"{b}[{k}:]", n - k)
        yield Pair(f"{a}[::{r}]", f"{b}[::-1][{{{(n - 1) % r}}}::{r}][::-1]", -(-n // r))
        yield Pair(f"{a}[{k}:][:{n - k - j}]", f"{b}[{{{k}}}:][:{n - k - j}]", n - k - j)
        yield Pair(f"{a}[{k}:][{j}:]", f"{b}[{k + j}:]", n - k - j)
        yield Pair(a, f"concat({b}[:{k}], {b}[{k}:])", n * (k > 0))
        yield Pair(a, f"repeat({b}, {r})[{{{j % r}}}::{r}]", n)
        yield Pair(a, f"pad({b}, {r}, 2)[{{{r}}}:][:{n}]", n)
        yield Pair(f"repeat({a}, 2)", f"reshape(stack({b}, {b}, axis={{1}}), -1)", 2 * n)
        yield Pair(f"repeat({a}, {r})[:{r * k}]", f"repeat({b}[:{k}], {r})", r * k)
        yield Pair(f"cumsum({a})", f"(tril(ones({n}, {n}), {{0}}) @ {b})", n * (n <= 64))
        yield Pair(f"cumsum({a}[::-1])[::-1]", f"(sum({b}) - cumsum({b}) + {{1}} * {b})", n)
        yield Pair(
            f"reshape({a}, {parts}, -1)[:, {k % (n // parts)}]", f"{b}[{{{k % (n // parts)}}}::{n // parts}]", parts
        )
        yield Pair(f"sum(reshape(repeat({a}, {r}), -1, {r}), axis=1)", f"({{{r}}} * {b})", n)
        yield Pair(f"reshape(reshape({a}, {parts}, -1).T, -1)[:{parts}]", f"{b}[::{{{n // parts}}}][:{parts}]", parts)
        yield Pair(f"({a} * {a}[::-1])", f"({b}[::-1] * {b})", n)
        yield Pair(f"relu({a} - {k})", f"(({b} - {k} + abs({b} - {{{k}}})) / 2)", n)
        yield Pair(f"concat({a}, v)[::-1]", f"concat(v[::-1], {b}[::-1])", n + self.family.H)
        yield Pair(f"(diag({a}) @ {a})", f"({b}**{{2}})", n * (n <= 64))
        yield Pair(f"({a} - mean({a}))", f"({b} - sum({b}) / {{{n}}})", n)

    def scalar(self, depth):
        options = list(self.scalars_of(*self.vector(self.rng.randint(0, depth))))
        pair = self.rng.choice(options)
        return self.rng.choice(list(self.over_time(*pair[:2]))) if self.rng.random() < 0.25 else pair

    def scalars_of(self, a, b, n):
        rng, H, K = self.rng, self.family.H, self.family.K
        k, r, c, d = rng.randrange(n), rng.choice([2, 3, 8]), rng.randrange(K), rng.randrange(K)
        j, size = rng.randrange(n * r), self.family.size("H")
        yield Pair(f"repeat({a}, {r})[{j}]", f"{b}[{{{j // r}}}]")
        yield Pair(f"{a}[::-1][{k}]", f"{b}[{{{n - 1 - k}}}]")
        yield Pair(f"{a}[-1]", f"{b}[{{{n - 1}}}]")
        yield Pair(f"sum({a})", f"(sum({b}[:{k + 1}]) + sum({b}[{{{k}}}:]) - {b}[{k}])")
        yield Pair(f"sum({a})", f"cumsum({b})[{{{n - 1}}}]")
        yield Pair(f"cumsum({a})[{k}]", f"sum({b}[:{{{k + 1}}}])")
        yield Pair(f"mean({a})", f"(sum({b}) / {{{n}}})")
        yield Pair(f"sum(repeat({a}, {r}))", f"({{{r}}} * sum({b}))")
        yield Pair(f"sum({a} + 1)", f"(sum({b}) + {{{n}}})")
        yield Pair(f"dot({a}, eye({n})[{k}])", f"{b}[{{{k}}}]")
        yield Pair(f"sum(outer({a}, w))", f"(sum(w) * sum({b}[:{{{n}}}]))")
        yield Pair(f"relu(sum(where({a} > 0, 1, 0)) - {{{n}}})", "0")
        yield Pair(f"(sum(where({a} > 0, 1, 0)) + sum(where({a} <= 0, 1, 0)))", f"{{{n}}}")
        yield Pair(f"sum(tril(ones({size}, {size}), {k % H}))", f"{{{int(np.tril(np.ones((H, H)), k % H).sum())}}}")
        yield Pair(f"(sum(v * 0 + 1) * sum({a}))", f"({rng.choice([size, f'{{{H}}}'])} * sum({b}))")
        yield Pair(f"(y[t][{c}] * y[t][{d}] * sum({a}))", f"({{{int(c == d)}}} * y[t][{c}] * sum({b}))")
        yield Pair(f"(y[t][{c}] * (E @ y[t])[{k % H}])", f"(y[t][{c}] * E[{k % H}, {{{c}}}])")
        yield Pair(f"(y[t][{c}] * dot(y[t], arange({self.family.size('K')})))", f"({{{c}}} * y[t][{c}])")
        yield Pair(f"sum(y[t][:{c + 1}])", f"(1 + y[t][{c}] - sum(y[t][{{{c}}}:]))")
        back = rng.randint(1, min(H, 4))
        yield Pair(f"(sum({a}) * arange({size})[{size} - {back}])", f"(sum({b}) * ({size} - {{{back}}}))")
        yield Pair(f"(sum({a}) * v[{size} % {r}])", f"(sum({b}) * v[{{{H % r}}}])")
        yield Pair(f"(sum({a}) * sum(v))", f"(sum({b}) * (sum(v[:{size} // 2]) + sum(v[{size} // {{2}}:])))")
        if n <= 12:
            yield Pair(
                f"sum({a})", "(" + " + ".join(f"{b}[{each}]" for each in range(rng.choice([n, n, min(n, 3)]))) + ")"
            )

    def over_time(self, a, b):
        k = self.rng.randint(1, 3)
        yield Pair(f"total({a})", f"total({b})")
        yield Pair(f"total({a} + 1)", f"(total({b}) + {{1}} * T)")
        yield Pair(f"total({a})", f"(total(where(t > {k}, {b}, 0)) + total(where(t <= {{{k}}}, {b}, 0)))")
        yield Pair(f"({a} * total(x[t-{k}][0]))", f"({b} * total(where(t <= T - {{{k}}}, x[t][0], 0)))")
        yield Pair(f"({a} * s[T][-1])", f"({b} * total(x[t][{{{self.family.H - 1}}}]))")

    def guarded(self, pair):
        """So that the claim says something only in a rare case."""
        rng, K = self.rng, self.family.K
        guard = rng.choice(
            [
                f"y[t][{rng.randrange(K)}] * %s",
                f"y[t][{rng.randrange(K)}] * %s",
                f"y[t-1][{rng.randrange(K)}] * %s",
                f"where(T > {rng.randint(1, 6)}, %s, 0)",
                f"where(t > {rng.randint(1, 4)}, %s, 0)",
                "where(w[0] > 0, %s, 0)",
            ]
        )
        return Pair(f"({guard % pair.left})", f"({guard % pair.right})", pair.length)
