"""Spells a term in the language of model files, with only the brackets that it needs."""

from collections.abc import Callable
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.types import Shape
from rnngen.compiler.syntax import numbers
from rnngen.explain import idioms, tidy
from rnngen.explain.idioms import Pick, split_coefficient, step_test, unsigned
from rnngen.explain.names import Names
from rnngen.explain.terms import NAMED, Term, number, parts

SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly a spelling holds together
Spelt = tuple[str, int]


def spell(root: Term, names: Names, arriving: Callable[[str], str]) -> str:
    """`arriving` names the gradient that arrives at an output."""
    return _Speller(names, arriving).whole(root)


def built_ins_in(root: Term, names: Names) -> set[str]:
    """The names in its spelling that are not the file's."""
    speller = _Speller(names, str)
    speller.whole(root)
    return speller.built_ins


class _Speller:
    def __init__(self, names: Names, arriving: Callable[[str], str]) -> None:
        self.names, self.arriving = names, arriving
        self.done: dict[Term, Spelt] = {}
        self.built_ins: set[str] = set()

    def whole(self, root: Term) -> str:
        for term in parts(root):
            self.done[term] = self.spell(term)
        return self.done[root][0]

    def of(self, term: Term, tightness: int = SUM) -> str:
        text, own = self.done.get(term) or self.spell(term)
        return text if own >= tightness else f"({text})"

    def call(self, function: str, *args: Term | str) -> Spelt:
        self.built_ins.add(function)
        return f"{function}({', '.join(arg if isinstance(arg, str) else self.of(arg) for arg in args)})", ATOM

    def constant(self, value: int | tuple[int, ...] | str) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(self.constant, value))})"
        return f'"{value}"' if isinstance(value, str) else self.of(self.names.size(value))

    def spell(self, term: Term) -> Spelt:
        args = term.args
        match term.op:
            case "value" if term.attr.is_the_step:
                return term.attr.step.replace("+", " + ").replace("-", " - "), SUM if term.attr.offset else ATOM
            case str(op) if op in NAMED:
                name = self.arriving(term.attr.name) if op == "arriving" else term.attr.name
                text = f"{name}[{term.attr.step}]" if term.attr.anchor else name
                return f"grad({text})" if op == "grad" else text, ATOM
            case "size":
                return self.spell(self.names.size(term.attr))
            case "number":
                text = numbers.spell(term.attr)
                return text, PRODUCT if "/" in text or term.attr < 0 else ATOM
            case "pi":
                self.built_ins.add("pi")
                return "pi", ATOM
            case "length":
                return "T", ATOM
            case "add":
                rest = (f" {'-' if tidy.is_negative(a) else '+'} {self.of(unsigned(a), PRODUCT)}" for a in args[1:])
                return self.of(args[0]) + "".join(rest), SUM
            case "product":
                return self.product(term)
            case ops.POW:
                return f"{self.of(args[0], ATOM)}**{self.of(args[1], ATOM)}", POWER
            case "floordiv":
                return f"{self.of(args[0], PRODUCT)} // {self.of(args[1], POWER)}", PRODUCT
            case ops.MatMul():
                left = self.of(args[0], PRODUCT if isinstance(args[0].op, ops.MatMul) else POWER)
                return f"{left} @ {self.of(args[1], POWER)}", PRODUCT
            case "where":
                return self.call("where", f"{self.of(args[0])} {term.attr.symbol} {self.of(args[1])}", *args[2:])
            case "within":
                return self.call("where", step_test(term.attr[0]), *args)
            case "spread":
                return self.spread(args[0], term.shape)
        return self.arrangement(term)

    def arrangement(self, term: Term) -> Spelt:
        """What has a notation of its own, and else the call that the operation's definition gives."""
        args, call = term.args, term.call
        if found := idioms.subscripted(term):
            return self.subscripted(*found)
        if idioms.is_dot(term):
            return self.call("dot", *args[0].args)
        if idioms.is_trace(term) and self.names.has("trace"):
            return self.call("trace", *args[0].args)
        match term.op:
            case ops.Transpose(axes) if list(axes) == sorted(axes, reverse=True):
                return f"{self.of(args[0], ATOM)}.T", ATOM
            case ops.Concat() if len(term.shape) == 1:
                args = tuple(map(idioms.as_element, args))
            case ops.Concat(0) if idioms.stacked(term):
                return self.listed(term), ATOM
            case ops.Concat() if (stacked := idioms.stacked(term)) and self.names.has("stack"):
                call, args = replace(call, function="stack"), tuple(stacked)
        subscripts = [self.constant(call.subscripts)] if call.subscripts else []
        keywords = (f"{name}={self.constant(value)}" for name, value in call.keywords.items())
        return self.call(call.function, *subscripts, *args, *map(self.constant, call.constants), *keywords)

    def listed(self, term: Term) -> str:
        if term.op == ops.Concat(0) and (stacked := idioms.stacked(term)):
            return f"[{', '.join(map(self.listed, stacked))}]"
        return self.of(term)

    def subscripted(self, value: Term, picks: list[Pick]) -> Spelt:
        while len(picks) > 1 and picks[-1] == idioms.WHOLE and None not in picks:
            picks = picks[:-1]
        return f"{self.of(value, ATOM)}[{', '.join(idioms.spell_pick(pick, self.constant) for pick in picks)}]", ATOM

    def product(self, term: Term) -> Spelt:
        coefficient, powers = term.attr
        above, below = ([] if text == "1" else [text] for text in split_coefficient(abs(coefficient)))
        # Scalars times a matrix product need no brackets: either order of operations gives the same.
        arrays = [base for base in term.args if base.shape]
        for base, power in zip(term.args, powers, strict=True):
            if abs(power) != 1:
                text = f"{self.of(base, ATOM)}**{abs(power)}"
            else:
                is_bare = isinstance(base.op, ops.MatMul) and power > 0 and arrays == [base]
                text = self.of(base, PRODUCT if is_bare else POWER)
            (above if power > 0 else below).append(text)
        text = " * ".join(above) or "1"
        if below:
            text += f" / {below[0]}" if len(below) == 1 else f" / ({' * '.join(below)})"
        is_power = coefficient == 1 and len(powers) == 1 and powers[0] > 1
        return "-" * (coefficient < 0) + text, POWER if is_power else PRODUCT

    def spread(self, value: Term, shape: Shape) -> Spelt:
        lengths = list(map(self.constant, shape))
        function = {number(0): "zeros", number(1): "ones"}.get(value)
        if function and self.names.has(function):
            return self.call(function, *lengths)
        if value.shape or (len(shape) > 1 and not function):
            return f"{self.of(value, POWER)} * {self.spread(number(1), shape)[0]}", PRODUCT
        filled = self.call("repeat", value, lengths.pop())
        for length in reversed(lengths):
            filled = self.call("repeat", f"{filled[0]}[None]", length)
        return filled
