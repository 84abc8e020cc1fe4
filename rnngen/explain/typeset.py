"""Typesets a term as mathematics, marking each place where a line may break.

Brackets are never paired by TeX, and only short parts go into fractions, roots and exponents, since TeX
cannot break any of those across lines.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from fractions import Fraction

from rnngen.explain import lettering, tidy
from rnngen.explain.lettering import BREAK
from rnngen.explain.spelling import as_element, is_dot, picked, split_coefficient, step_test, unsigned
from rnngen.explain.terms import NAMED, Term, parts
from rnngen.syntax import numbers

SUM, ELEMENTWISE, PRODUCT, SCRIPTED, ATOM = range(5)  # how tightly a piece holds together
Piece = tuple[str, int]
_TOP = r"\top"
_UNBROKEN = 22  # the largest bulk that is set in one piece
_TESTS = {"lt": "<", "le": r"\le", "gt": ">", "ge": r"\ge"}
_FUNCTIONS = {
    **{name: f"\\{name}" for name in ("tanh", "exp", "log", "sin", "cos", "min", "max")},
    "diagonal": r"\operatorname{diag}",
    "pool": r"\operatorname{sum\_runs}",
}


class Typesetter:
    def __init__(self, names: Collection[str], series: Collection[str]) -> None:
        # `W1` beside `W_1`, `gamma` beside `γ` or `h0` beside `h[0]` would look alike, so they are set as typed.
        looks = Counter(lettering.symbol(name) for name in names)
        for stem, subscript in map(lettering.symbol, series):
            looks.update((stem, ",".join(filter(None, [subscript, step]))) for step in "tT012")
        self.symbols = {name: lettering.symbol(name, plain=looks[lettering.symbol(name)] > 1) for name in names}
        self.done: dict[Term, Piece] = {}

    def typeset(self, root: Term) -> str:
        for term in parts(root):
            if term not in self.done:
                self.done[term] = self.piece(term)
        return self.done[root][0]

    def of(self, term: Term, tightness: int = SUM) -> str:
        text, own = self.done.get(term) or self.piece(term)
        return text if own >= tightness else _bracket(text)

    def leading(self, term: Term) -> str:
        """The left factor of a matrix product. A nabla would seem to act on what follows it."""
        return self.of(term, ATOM if term.op == "grad" else PRODUCT)

    def is_short(self, *terms: Term) -> bool:
        return sum(term.bulk for term in terms) <= _UNBROKEN and sum(len(self.of(term)) for term in terms) < 220

    def call(self, function: str, *args: Term | str) -> Piece:
        name = _FUNCTIONS.get(function) or r"\operatorname{" + function.replace("_", r"\_") + "}"
        return name + _bracket(_listed(arg if isinstance(arg, str) else self.of(arg) for arg in args)), ATOM

    def piece(self, term: Term) -> Piece:
        args = term.args
        match term.op:
            case op if op in NAMED:
                return self.name(term)
            case "number" | "size":
                return _number(numbers.spell(Fraction(term.attr)))
            case "pi" | "length":
                return r"{\pi}" if term.op == "pi" else "T", ATOM
            case "add":
                signs = ("-" if tidy.is_negative(arg) else "+" for arg in args[1:])
                rest = (
                    f"{BREAK} {s} {self.of(unsigned(a), ELEMENTWISE)}" for s, a in zip(signs, args[1:], strict=True)
                )
                return self.of(args[0]) + "".join(rest), SUM
            case "product":
                return self.product(term)
            case "pow" if self.is_short(args[1]):
                return self.raised(args[0], self.of(args[1])), SCRIPTED
            case "sqrt" if self.is_short(*args):
                return rf"\sqrt{{{_whole(self.of(args[0]))}}}", SCRIPTED
            case "abs":
                return rf"\lvert {self.of(args[0])}\rvert{{}}", ATOM
            case "floordiv":
                return rf"\lfloor {self.of(args[0])}/{self.of(args[1])}\rfloor{{}}", ATOM
            case "matmul":
                return rf"{self.leading(args[0])}{BREAK}\,{self.of(args[1], PRODUCT)}", PRODUCT
            case "outer":
                return rf"{self.leading(args[0])}{BREAK}\,{self.raised(args[1], _TOP)}", PRODUCT
            case "transpose":
                return self.raised(args[0], _TOP), SCRIPTED
            case "total":
                return rf"\sum_{{t=1}}^{{T}} {self.of(args[0], ELEMENTWISE)}", ELEMENTWISE
            case "where":
                return self.choice(f"{self.of(args[0])}{BREAK} {_TESTS[term.attr]} {self.of(args[1])}", *args[2:])
            case "within":
                return self.choice(step_test(term.attr[0]), *args)
        return self.arrangement(term)

    def arrangement(self, term: Term) -> Piece:
        """The operations that move elements, and any function."""
        args = term.args
        match term.op:
            case "eye":
                return rf"\mathbf{{I}}_{{{_whole(self.of(args[0]))}}}", SCRIPTED
            case "spread":
                sizes = _whole(r" \times ".join(self.of(size, PRODUCT) for size in args[1:]))
                if args[0].op == "number" and args[0].attr in (0, 1):
                    return rf"\mathbf{{{args[0].attr}}}_{{{sizes}}}", SCRIPTED
                sign = r" \odot " if args[0].shape else r"\,"
                return rf"{self.of(args[0], PRODUCT)}{BREAK}{sign}\mathbf{{1}}_{{{sizes}}}", ELEMENTWISE
            case "slice":
                return self.indexed(args[0], [":"] * term.attr[0] + [f"{self.of(args[1])}:{self.of(args[2])}"])
            case "reshape":
                base, picks = picked(args[0], term.shape)
                if picks == ["None", ":"]:
                    return self.raised(base, _TOP), SCRIPTED
                if all(isinstance(pick, str) for pick in picks):  # a vector is a column already
                    return self.done[base]
                return self.indexed(base, [p if isinstance(p, str) else self.of(p) for p in picks if p != "None"])
            case "concat":
                separator = rf"{',' if term.attr else ';'}{BREAK}\ "
                return f"[{separator.join(self.of(as_element(arg)) for arg in args)}]", ATOM
            case "sum" if is_dot(term):
                a, b = args[0].args
                return rf"{self.raised(a, _TOP)}{BREAK}\,{self.of(b, PRODUCT)}", PRODUCT
            case "sum" | "mean" if term.attr is not None:
                return self.call(term.op, args[0], rf"\text{{axis}}\ {term.attr}")
            case "cumsum" if term.attr:
                return self.call("cumsum_from_end", *args)
            case "repeat" | "pool":
                return self.call(term.op, *args[:2])
        return self.call(term.op, *args)

    def name(self, term: Term) -> Piece:
        stem, subscript = self.symbols[term.attr.name]
        if term.op == "arriving":
            stem = BREAK.join(rf"\overline{{{part}}}" for part in stem.split(BREAK))
        subscript = ",".join(filter(None, [subscript, term.attr.step]))
        text = f"{stem}_{{{subscript}}}" if subscript else stem
        if term.op != "grad":
            return text, ATOM
        return (rf"\nabla({text})" if BREAK in text else rf"\nabla_{{{text}}}") + r"\mathcal{L}", PRODUCT

    def raised(self, base: Term, exponent: str) -> str:
        return f"{self.of(base, ATOM)}^{{{_whole(exponent)}}}"

    def indexed(self, base: Term, picks: list[str]) -> Piece:
        text = self.of(base, ATOM)
        return (
            f"{_bracket(text) if base.op in NAMED and text.endswith('}') else text}_{{{_whole(','.join(picks))}}}",
            SCRIPTED,
        )

    def choice(self, test: str, p: Term, q: Term) -> Piece:
        if tidy.is_zero(q):
            factor = "" if p.op == "number" and p.attr == 1 else rf"{BREAK} \odot {self.of(p, ELEMENTWISE)}"
            return rf"\mathbf{{1}}[{test}]{factor}", ELEMENTWISE if factor else SCRIPTED
        return _bracket(rf"{self.of(p)}{BREAK} \text{{ if }} {test},{BREAK} \text{{ else }} {self.of(q)}"), ATOM

    def product(self, term: Term) -> Piece:
        coefficient, powers = term.attr
        pairs = list(zip(term.args, powers, strict=True))
        top, bottom = split_coefficient(abs(coefficient))
        above = self.row(top, [(base, power) for base, power in pairs if power > 0])
        below = self.row(bottom, [(base, -power) for base, power in pairs if power < 0])
        if below[0] == "1":
            text, tightness = above
        elif self.is_short(*term.args) and BREAK not in _number(top)[0] + _number(bottom)[0]:
            text, tightness = rf"\frac{{{_whole(above[0])}}}{{{_whole(below[0])}}}", PRODUCT
        else:
            text, tightness = rf"{_held(above, ELEMENTWISE)}{BREAK} \mathbin{{/}} {_held(below, SCRIPTED)}", ELEMENTWISE
        return ("-" + _held((text, tightness), ELEMENTWISE), SUM) if coefficient < 0 else (text, tightness)

    def row(self, coefficient: str, pairs: list[tuple[Term, int]]) -> Piece:
        """Factors side by side. Two arrays have a circled dot between them, unlike in a matrix product."""
        if coefficient == "1" and [power for _, power in pairs] == [1]:
            return self.done[pairs[0][0]]
        text = "" if coefficient == "1" else _number(coefficient)[0]
        arrays = sum(bool(base.shape) for base, _ in pairs)
        after_array = False
        for base, power in pairs:
            is_gradient = base.op == "grad"
            factor = self.of(base, SCRIPTED if arrays > 1 and not is_gradient else PRODUCT)
            factor = factor if power == 1 else self.raised(base, str(power))
            sign = r" \odot " if after_array and base.shape else r" \cdot " if factor[0].isdigit() else r"\,"
            text += BREAK + sign + factor if text else factor
            after_array = after_array or bool(base.shape)
        is_single = len(pairs) + (coefficient != "1") < 2
        return text or "1", ELEMENTWISE if arrays > 1 else SCRIPTED if is_single else PRODUCT


def _number(spelling: str) -> Piece:
    digits, _, exponent = spelling.partition("e")
    text = BREAK.join(digits[start : start + 30] for start in range(0, len(digits), 30))
    if exponent:
        text = ("" if digits == "1" else rf"{text} \cdot ") + f"10^{{{int(exponent)}}}"
    return text, SUM if spelling[0] == "-" else ELEMENTWISE if "/" in spelling else PRODUCT if exponent else ATOM


def _held(piece: Piece, tightness: int) -> str:
    return piece[0] if piece[1] >= tightness else _bracket(piece[0])


def _bracket(text: str) -> str:
    size = "Big" if r"\frac" in text or r"\sum" in text else "big" if "(" in text else ""
    return rf"\{size}l({text}\{size}r)" if size else f"({text})"


def _listed(texts: Iterable[str]) -> str:
    return f",{BREAK} ".join(texts)


def _whole(text: str) -> str:
    return text.replace(BREAK, "")
