"""Spells a term in the language of model files, with only the brackets that it needs."""

from collections.abc import Callable
from fractions import Fraction

from rnngen.explain import tidy
from rnngen.explain.terms import NAMED, Term, make, number, parts
from rnngen.syntax import numbers
from rnngen.syntax.tree import COMPARISONS

SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly a spelling holds together
Spelt = tuple[str, int]


def split_coefficient(coefficient: Fraction) -> tuple[str, str]:
    """A positive coefficient as a numerator and a denominator: 1 and 2 for a half, but 0.1 and 1."""
    if coefficient.denominator < 5 or "/" in numbers.spell(coefficient):
        return numbers.spell(Fraction(coefficient.numerator)), numbers.spell(Fraction(coefficient.denominator))
    return numbers.spell(coefficient), "1"


def unsigned(term: Term) -> Term:
    """A term of a sum without its minus sign."""
    if not tidy.is_negative(term):
        return term
    if term.op == "number":
        return number(-term.attr)
    if term.attr == (-1, (1,)):
        return term.args[0]
    return make("product", term.args, term.shape, (-term.attr[0], term.attr[1]))


def as_element(part: Term) -> Term:
    """A part of a `concat`, which takes a scalar as it is."""
    return part.args[0] if part.op == "reshape" and part.shape == (1,) and not part.args[0].shape else part


def is_dot(term: Term) -> bool:
    """Whether a sum is over the product of two vectors."""
    summed = term.args[0]
    return summed.attr == (1, (1, 1)) and len(summed.shape) == 1 and summed.args[0].shape == summed.args[1].shape


def step_test(offset: int) -> str:
    """That step t + offset exists."""
    if offset < 0:
        return f"t > {-offset}"
    return "t < T" if offset == 1 else f"t < T-{offset - 1}"


def spell(root: Term, arriving: Callable[[str], str]) -> str:
    """`arriving` names the gradient that arrives at an output."""
    speller = _Speller(arriving)
    for term in parts(root):
        speller.done[term] = speller.spell(term)
    return speller.done[root][0]


class _Speller:
    def __init__(self, arriving: Callable[[str], str]) -> None:
        self.arriving = arriving
        self.done: dict[Term, Spelt] = {}

    def of(self, term: Term, tightness: int = SUM) -> str:
        text, own = self.done.get(term) or self.spell(term)
        return text if own >= tightness else f"({text})"

    def call(self, function: str, *args: Term | str) -> Spelt:
        return f"{function}({', '.join(arg if isinstance(arg, str) else self.of(arg) for arg in args)})", ATOM

    def spell(self, term: Term) -> Spelt:
        args = term.args
        match term.op:
            case op if op in NAMED:
                name = self.arriving(term.attr.name) if op == "arriving" else term.attr.name
                text = f"{name}[{term.attr.step}]" if term.attr.anchor else name
                return f"grad({text})" if op == "grad" else text, ATOM
            case "number" | "size":
                text = numbers.spell(Fraction(term.attr))
                return text, PRODUCT if "/" in text or term.attr < 0 else ATOM
            case "pi" | "length":
                return "pi" if term.op == "pi" else "T", ATOM
            case "add":
                rest = (f" {'-' if tidy.is_negative(a) else '+'} {self.of(unsigned(a), PRODUCT)}" for a in args[1:])
                return self.of(args[0]) + "".join(rest), SUM
            case "product":
                return self.product(term)
            case "pow":
                return f"{self.of(args[0], ATOM)}**{self.of(args[1], ATOM)}", POWER
            case "floordiv":
                return f"{self.of(args[0], PRODUCT)} // {self.of(args[1], POWER)}", PRODUCT
            case "matmul":
                left = self.of(args[0], PRODUCT if args[0].op == "matmul" else POWER)
                return f"{left} @ {self.of(args[1], POWER)}", PRODUCT
            case "transpose":
                return self.transposed(args[0]), ATOM
            case "where":
                return self.call("where", f"{self.of(args[0])} {COMPARISONS[term.attr]} {self.of(args[1])}", *args[2:])
            case "within":
                return self.call("where", step_test(term.attr[0]), *args)
            case "spread":
                return self.spread(*args)
            case "slice":
                return f"{self.of(args[0], ATOM)}[{':, ' * term.attr[0]}{self.bounds(term)}]", ATOM
            case "reshape":
                return self.reshape(args[0], term)
            case "concat" if term.attr:
                return self.call("concat", *map(self.transposed, args))[0] + ".T", ATOM
            case "concat":
                return self.call("concat", *map(as_element, args))
            case "sum" if is_dot(term):
                return self.call("dot", *args[0].args)
            case "sum" | "mean" if term.attr is not None:
                return self.call(term.op, args[0], f"axis={term.attr}")
            case "cumsum" if term.attr:
                return self.call("cumsum_from_end", *args)
            case "repeat" | "pool":
                return self.call("repeat" if term.op == "repeat" else "sum_runs", *args[:2])
            case "diagonal":
                return self.call("diag", *args)
        return self.call(term.op, *args)

    def transposed(self, term: Term) -> str:
        return self.of(term.args[0], ATOM) if term.op == "transpose" else f"{self.of(term, ATOM)}.T"

    def product(self, term: Term) -> Spelt:
        coefficient, powers = term.attr
        above, below = ([] if text == "1" else [text] for text in split_coefficient(abs(coefficient)))
        # Scalars times a matrix product need no brackets: either order of operations gives the same.
        arrays = [base for base in term.args if base.shape]
        for base, power in zip(term.args, powers, strict=True):
            if abs(power) != 1:
                text = f"{self.of(base, ATOM)}**{abs(power)}"
            else:
                text = self.of(base, PRODUCT if base.op == "matmul" and power > 0 and arrays == [base] else POWER)
            (above if power > 0 else below).append(text)
        text = " * ".join(above) or "1"
        if below:
            text += f" / {below[0]}" if len(below) == 1 else f" / ({' * '.join(below)})"
        is_power = coefficient == 1 and len(powers) == 1 and powers[0] > 1
        return "-" * (coefficient < 0) + text, POWER if is_power else PRODUCT

    def spread(self, value: Term, *sizes: Term) -> Spelt:
        filler = number(1) if value.shape else value
        filled = self.call("repeat", filler, sizes[0])
        if len(sizes) == 2:
            filled = self.call("outer", filled[0], self.call("repeat", "1", sizes[1])[0])
        return (f"{self.of(value, POWER)} * {filled[0]}", PRODUCT) if value.shape else filled

    def bounds(self, term: Term) -> str:
        axis, start = term.attr
        to_the_end = start + term.shape[axis] == term.args[0].shape[axis]
        return f"{self.of(term.args[1]) if start else ''}:{'' if to_the_end else self.of(term.args[2])}"

    def reshape(self, value: Term, term: Term) -> Spelt:
        base, picks = picked(value, term.shape)
        items = [pick if isinstance(pick, str) else self.of(pick) for pick in picks]
        while items[-1] == ":" and "None" not in items:
            items.pop()
        return f"{self.of(base, ATOM)}[{', '.join(items)}]", ATOM


def picked(value: Term, shape: tuple[int, ...]) -> tuple[Term, list[Term | str]]:
    """A reshape as NumPy's indexing: what is indexed, and for each axis ":", "None" or a position."""
    picks: list[Term | str] = []
    axes: dict[int, int] = {}  # where in `picks` each dropped axis is
    wanted = list(shape)
    for axis, length in enumerate(value.shape):
        while wanted and wanted[0] == 1 != length:
            picks.append("None")
            wanted.pop(0)
        if wanted and wanted[0] == length:
            picks.append(":")
            wanted.pop(0)
        else:
            axes[axis] = len(picks)
            picks.append(number(0))
    while value.op == "slice" and value.attr[0] in axes:
        picks[axes.pop(value.attr[0])] = value.args[1]
        value = value.args[0]
    return value, [*picks, *["None"] * len(wanted)]
