"""Typesets a term as mathematics, marking each place where a line may break.

Brackets are never paired by TeX, and only short parts go into fractions, roots and exponents, since TeX
cannot break any of those across lines.
"""

import string
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.syntax import numbers
from rnngen.explain import idioms, lettering, tidy
from rnngen.explain.idioms import WHOLE, Pick, split_coefficient, step_test, unsigned
from rnngen.explain.lettering import BREAK
from rnngen.explain.names import Names
from rnngen.explain.terms import NAMED, Term, parts

SUM, ELEMENTWISE, PRODUCT, SCRIPTED, ATOM = range(5)  # how tightly a piece holds together
Piece = tuple[str, int]
_TOP = r"\top"
_UNBROKEN = 22  # the largest bulk that is set in one piece
_MOST_ENTRIES = 6  # in a row or a column of a matrix that is set out
_TESTS = {"==": "=", "<=": r"\le", ">=": r"\ge"}
NEW_AXIS = r"\bullet"


class Typesetter:
    def __init__(self, in_file: Names, names: Collection[str], series: Collection[str]) -> None:
        self.in_file = in_file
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
        if sum(term.bulk for term in terms) > _UNBROKEN or sum(len(self.of(term)) for term in terms) >= 220:
            return False
        return not any(isinstance(part.op, ops.Contract | ops.Convolution) for part in parts(*terms))  # these are wide

    def constant(self, value: int | tuple[int, ...] | str, tightness: int = SUM) -> str:
        if isinstance(value, tuple):
            return _bracket(_listed(map(self.constant, value)))
        return rf"\text{{{value}}}" if isinstance(value, str) else self.of(self.in_file.size(value), tightness)

    def call(self, function: str, *args: Term | str, command: str = "") -> Piece:
        name = command or r"\operatorname{" + function.replace("_", r"\_") + "}"
        return name + _bracket(_listed(arg if isinstance(arg, str) else self.of(arg) for arg in args)), ATOM

    def piece(self, term: Term) -> Piece:
        args = term.args
        match term.op:
            case str(op) if op in NAMED:
                return self.name(term)
            case "size":
                return self.piece(self.in_file.size(term.attr))
            case "number":
                return _number(numbers.spell(term.attr))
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
            case ops.POW if self.is_short(args[1]):
                return self.raised(args[0], self.of(args[1])), SCRIPTED
            case ops.Function():
                return self.function(term.op, *args)
            case "floordiv":
                return rf"\lfloor {self.of(args[0])}/{self.of(args[1])}\rfloor{{}}", ATOM
            case ops.MatMul():
                return rf"{self.leading(args[0])}{BREAK}\,{self.of(args[1], PRODUCT)}", PRODUCT
            case ops.Outer():
                return rf"{self.leading(args[0])}{BREAK}\,{self.raised(args[1], _TOP)}", PRODUCT
            case ops.Transpose((1, 0)):
                return self.raised(args[0], _TOP), SCRIPTED
            case "total":
                return rf"\sum_{{t=1}}^{{T}} {self.of(args[0], ELEMENTWISE)}", ELEMENTWISE
            case "where":
                test = _TESTS.get(term.attr.symbol, term.attr.symbol)
                return self.choice(f"{self.of(args[0])}{BREAK} {test} {self.of(args[1])}", *args[2:])
            case "within":
                return self.choice(step_test(term.attr[0]), *args)
        return self.arrangement(term)

    def function(self, function: ops.Function, *args: Term) -> Piece:
        before, is_pattern, after = function.in_latex.partition("#")
        if not is_pattern:
            return self.call(function.name, *args, command=before)
        if not before.endswith("{"):
            return before + self.of(args[0]) + after, ATOM
        if self.is_short(*args):  # TeX cannot break what is in braces
            return before + _whole(self.of(args[0])) + after, SCRIPTED
        return self.call(function.name, *args)

    def arrangement(self, term: Term) -> Piece:
        """What has a notation of its own, and else the call that the operation's definition gives."""
        args, call = term.args, term.call
        if found := idioms.subscripted(term):
            return self.subscripted(term, *found)
        if idioms.is_dot(term):
            a, b = args[0].args
            return rf"{self.raised(a, _TOP)}{BREAK}\,{self.of(b, PRODUCT)}", PRODUCT
        if idioms.is_trace(term):
            return self.call("trace", *args[0].args)
        if call.subscripts:
            return self.over_indices(call.subscripts, *args)
        match term.op:
            case ops.Eye(n):
                return rf"\mathbf{{I}}_{{{_whole(self.constant(n))}}}", SCRIPTED
            case "spread":
                sizes = _whole(r" \times ".join(self.constant(length, PRODUCT) for length in term.shape))
                if args[0].op == "number" and args[0].attr in (0, 1):
                    return rf"\mathbf{{{args[0].attr}}}_{{{sizes}}}", SCRIPTED
                sign = r" \odot " if args[0].shape else r"\,"
                return rf"{self.of(args[0], PRODUCT)}{BREAK}{sign}\mathbf{{1}}_{{{sizes}}}", ELEMENTWISE
            case ops.Concat(0) if matrix := self.matrix(term):
                return matrix, ATOM
            case ops.Concat() if len(term.shape) > 2 and (stacked := idioms.stacked(term)):
                call, args = replace(call, function="stack"), tuple(stacked)
            case ops.Concat(axis) if axis == 0 or len(term.shape) == 2:
                separator = rf"{',' if axis else ';'}{BREAK}\ "
                return f"[{separator.join(self.of(idioms.as_element(arg)) for arg in args)}]", ATOM
        keywords = (rf"\text{{{name}}}\ {self.constant(value)}" for name, value in call.keywords.items())
        return self.call(call.function, *args, *map(self.constant, call.constants), *keywords)

    def matrix(self, term: Term) -> str | None:
        """A small matrix that is given entry by entry."""
        rows = [idioms.stacked(row) or [] for row in idioms.stacked(term) or []]
        if len(term.shape) != 2 or not rows or not all(rows) or max(term.shape) > _MOST_ENTRIES:
            return None
        if not all(self.is_short(*row) for row in rows):
            return None
        lines = (" & ".join(f"{{{self.of(entry)}}}" for entry in row) for row in rows)
        return _whole(r"\begin{bmatrix}" + r" \\ ".join(lines) + r"\end{bmatrix}")

    def over_indices(self, subscripts: str, *operands: Term) -> Piece:
        """An einsum as a sum over indices. Square brackets make an array of the elements that are left."""
        spare = (letter for letter in string.ascii_letters if letter not in subscripts + "tT")
        steps = {ord(letter): next(spare, letter) for letter in "tT" if letter in subscripts}
        inputs, result = subscripts.translate(steps).split("->")
        factors = [
            self.indexed(operand, [labels])[0] if labels else self.of(operand, SCRIPTED)
            for operand, labels in zip(operands, inputs.split(","), strict=True)
        ]
        text = rf"{BREAK}\,".join(factors)
        if summed := [label for label in dict.fromkeys(inputs) if label not in result + ","]:
            text = rf"\sum_{{{','.join(summed)}}} {text}"
        if not result:
            return _bracket(text), ATOM
        size = "Big" if r"\sum" in text or r"\frac" in text else "big"
        return rf"\{size}l[{text}\{size}r]_{{{result}}}", SCRIPTED

    def subscripted(self, term: Term, base: Term, picks: list[Pick]) -> Piece:
        if isinstance(term.op, ops.Slice) and term.op.step == 1:
            picks = [*picks[:-1], slice(term.op.start, term.op.start + term.op.length)]
        if picks == [None, WHOLE]:
            return self.raised(base, _TOP), SCRIPTED
        while picks and picks[-1] is None:  # as a vector is a column already
            picks = picks[:-1]
        if all(pick == WHOLE for pick in picks):
            return self.done.get(base) or self.piece(base)
        shown = (pick for pick in picks if pick is not None or len(term.shape) > 2)
        return self.indexed(base, [NEW_AXIS if p is None else idioms.spell_pick(p, self.constant) for p in shown])

    def name(self, term: Term) -> Piece:
        if term.attr.is_the_step:
            return term.attr.step, SUM if term.attr.offset else ATOM
        stem, subscript = self.symbols.get(term.attr.name) or lettering.symbol(term.attr.name)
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
        has_subscript = text.endswith("}") and (base.op in NAMED or isinstance(base.op, ops.Reshape))
        return f"{_bracket(text) if has_subscript else text}_{{{_whole(','.join(picks))}}}", SCRIPTED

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
