"""Whole numbers that remember the expression they came from: `4 * H`, and not only 512.

A `Size` is an int, and compares and hashes as its value. Sums, products and quotients of sizes are sizes again, so
shape rules are written as plain arithmetic. A result in which no constant of the file is left is a plain int.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

# Nobody reads more. In a loop, products and quotients would double an expression each time round.
_MOST_TERMS, _MOST_FACTORS = 32, 32
_LONGEST_QUOTIENT = 300  # characters


@dataclass(frozen=True, order=True)
class Factor:
    """A constant of the file, a quotient that leaves a remainder, or an expression that is not followed."""

    text: str
    value: int
    is_name: bool = False
    quotient: tuple[int, int] | None = field(default=None, compare=False)
    reads: tuple[str, ...] = ()  # the constants behind an expression that is not followed


Product = tuple[Factor, ...]  # sorted; () is the number 1
Terms = Mapping[Product, int]  # a polynomial


class Size(int):
    terms: Terms

    def __new__(cls, terms: Terms) -> "Size":
        size = super().__new__(cls, sum(n * math.prod(f.value for f in product) for product, n in terms.items()))
        size.terms = terms
        return size

    def __getnewargs__(self) -> Any:
        return (self.terms,)

    def __add__(self, other: int) -> int:
        if not isinstance(other, int):
            return NotImplemented
        terms = dict(self.terms)
        for product, n in terms_of(other).items():
            terms[product] = terms.get(product, 0) + n
        return _size(terms)

    def __mul__(self, other: int) -> int:
        if not isinstance(other, int):
            return NotImplemented
        terms: dict[Product, int] = {}
        for left, m in self.terms.items():
            for right, n in terms_of(other).items():
                product = tuple(sorted(left + right))
                terms[product] = terms.get(product, 0) + m * n
        return _size(terms)

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: int) -> int:
        return self + -other if isinstance(other, int) else NotImplemented

    def __rsub__(self, other: int) -> int:
        return -self + other if isinstance(other, int) else NotImplemented

    def __floordiv__(self, other: int) -> int:
        return _quotient(self, other) if isinstance(other, int) else NotImplemented

    def __rfloordiv__(self, other: int) -> int:
        return _quotient(other, self) if isinstance(other, int) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__


def named(name: str, value: int) -> int:
    """A constant of the file."""
    return Size({(Factor(name, int(value), is_name=True),): 1})


def opaque(text: str, value: int, reads: Iterable[str] = ()) -> int:
    """A size such as `max(H, 8)`, which depends on constants in a way that is not followed."""
    return Size({(Factor(text, int(value), reads=tuple(sorted(reads))),): 1})


def terms_of(size: int) -> Terms:
    return size.terms if isinstance(size, Size) else {(): int(size)} if size else {}


def terms_in_order(size: int) -> list[tuple[Product, int]]:
    """As they are written: those that are added first, and of those the longest."""
    return sorted(terms_of(size).items(), key=lambda term: (term[1] < 0, -len(term[0]), term[0]))


def constants_in(size: int) -> Iterator[Factor]:
    """The file's constants that `spell` would name."""
    for factor in (factor for product in terms_of(size) for factor in product):
        if factor.is_name:
            yield factor
        for part in factor.quotient or ():
            yield from constants_in(part)


def constants_behind(*sizes: int) -> set[str]:
    """The file's constants that they were worked out from."""
    names: set[str] = set()
    for factor in (factor for size in sizes for product in terms_of(size) for factor in product):
        names |= {factor.text} if factor.is_name else {*factor.reads, *constants_behind(*factor.quotient or ())}
    return names


def spell(size: int, word: Callable[[Factor], str] = lambda factor: factor.text, divide: str = "//") -> str:
    """As it could be typed. `word` spells each factor that is not a quotient."""

    def factor_text(factor: Factor, alone: bool) -> str:
        if not factor.quotient:
            return word(factor)
        top, bottom = (spell(part, word, divide) for part in factor.quotient)
        top = f"({top})" if len(terms_of(factor.quotient[0])) > 1 else top
        text = f"{top} {divide} {f'({bottom})' if ' ' in bottom else bottom}"
        return text if alone else f"({text})"

    text = ""
    for product, n in terms_in_order(size):
        words = [factor_text(factor, len(product) == n == 1) for factor in product]
        term = " * ".join([str(abs(n))] * (abs(n) != 1 or not product) + words)
        text += f" {'-' if n < 0 else '+'} {term}" if text else f"{'-' * (n < 0)}{term}"
    return text or "0"


def _size(terms: Terms) -> int:
    terms = {product: n for product, n in terms.items() if n}
    if not any(terms):
        return terms.get((), 0)
    size = Size(terms)
    is_short = len(terms) <= _MOST_TERMS and max(map(len, terms)) <= _MOST_FACTORS
    return size if is_short else opaque(str(size), size, constants_behind(size))


def _quotient(top: int, bottom: int) -> int:
    value, over, under = int(top) // int(bottom), terms_of(top), terms_of(bottom)
    # Try the quotient by one term of the divisor; multiplying back tells whether it is the whole quotient.
    divisor, n = max(under.items(), key=lambda term: len(term[0]))
    exact = _size(
        {
            tuple(sorted((Counter(product) - Counter(divisor)).elements())): m // n
            for product, m in over.items()
            if m % n == 0 and Counter(divisor) <= Counter(product)
        }
    )
    if terms_of(exact * bottom) == over:
        return exact
    text = f"({spell(top)}) // ({spell(bottom)})"
    if len(text) > _LONGEST_QUOTIENT:
        return opaque(str(value), value, constants_behind(top, bottom))
    if top < 0 or bottom < 0:  # C would round these the other way
        return opaque(f"({text})", value, constants_behind(top, bottom))
    return Size({(Factor(text, value, quotient=(top, bottom)),): 1})
