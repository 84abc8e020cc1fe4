"""The little of C's syntax that generated code needs, as a tree, and its layout as text."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from rnngen.compiler.emit.text import comment

WIDTH = 120
_INDENT = "    "
_BREAK = re.compile(r"(?<=[,+-]) ")


@dataclass(frozen=True)
class Call:
    function: str
    args: tuple["Expr", ...]


@dataclass(frozen=True)
class Unary:
    operator: str
    operand: "Expr"


@dataclass(frozen=True)
class Binary:
    operator: str
    left: "Expr"
    right: "Expr"


@dataclass(frozen=True)
class Index:
    pointer: "Expr"
    index: "Expr"


Expr = str | int | Call | Unary | Binary | Index  # a str is one identifier or literal


def call(function: str, *args: Expr) -> Call:
    return Call(function, args)


# ---- Arithmetic on whole numbers and pointers. Unlike that on reals, it may be regrouped. ----


def plus(*terms: Expr) -> Expr:
    total: Expr = 0
    for term in (part for whole in terms for part in _operands("+", whole) if part != 0):
        if total == 0:
            total = term
        else:
            total = Binary("-", total, negative(term)) if _is_negative(term) else Binary("+", total, term)
    return total


def product(*factors: Expr) -> Expr:
    if 0 in factors:
        return 0
    result: Expr = 1
    sizes = (negative(factor) if _is_negative(factor) else factor for factor in factors)
    for factor in (part for whole in sizes for part in _operands("*", whole) if part != 1):
        result = factor if result == 1 else Binary("*", result, factor)
    return negative(result) if sum(map(_is_negative, factors)) % 2 else result


def negative(value: Expr) -> Expr:
    if isinstance(value, int):
        return -value
    return value.operand if isinstance(value, Unary) and value.operator == "-" else Unary("-", value)


def _is_negative(value: Expr) -> bool:
    return value < 0 if isinstance(value, int) else isinstance(value, Unary) and value.operator == "-"


def _operands(operator: str, value: Expr) -> list[Expr]:
    if isinstance(value, Binary) and value.operator == operator:
        return [*_operands(operator, value.left), *_operands(operator, value.right)]
    return [value]


# ---- Statements ----


@dataclass(frozen=True)
class Comment:
    text: str  # anything at all


@dataclass(frozen=True)
class Declare:
    type: str
    variables: Sequence[tuple[str, Expr]]
    pointers: bool = False


@dataclass(frozen=True)
class DeclareArray:
    type: str
    name: Expr
    length: Expr
    zeroed: bool = False


@dataclass(frozen=True)
class Assign:
    target: Expr
    value: Expr


@dataclass(frozen=True)
class If:
    condition: Expr
    body: Sequence["Statement"]


@dataclass(frozen=True)
class For:
    """From 0 up to `end`."""

    index: str
    end: Expr
    body: Sequence["Statement"]
    step: Expr = 1
    unrolled: bool = False
    type: str = "int"


@dataclass(frozen=True)
class Block:
    """A loop whose head is one of the runtime's macros."""

    head: Expr
    body: Sequence["Statement"]


Statement = Call | Unary | Comment | Declare | DeclareArray | Assign | If | For | Block


@dataclass(frozen=True)
class Function:
    """On some rows, which are all that it needs to be told."""

    name: str
    body: Sequence[Statement]
    remarks: Sequence[str] = ()
    rows: str = "at"
    inlined: bool | None = None  # None leaves it to the C compiler
    is_kernel: bool = False  # other files call it, and tell it which stores to use too


# ---- As text ----

_BINDING = {"==": 0, ">": 0, "+": 1, "-": 1, "*": 2, "/": 2, "%": 2}
_PREFIX, _ATOM = 3, 4


def spell(expr: Expr, binding: int = 0) -> str:
    """In parentheses if it binds less tightly than `binding`."""
    own = _ATOM
    match expr:
        case Call(function, args):
            text = f"{function}({', '.join(map(spell, args))})"
        case Index(pointer, 0):
            text, own = f"*{spell(pointer, _ATOM)}", _PREFIX
        case Index(pointer, index):
            text = f"{spell(pointer, _ATOM)}[{spell(index)}]"
        case Unary(operator, operand):
            text, own = f"{operator}{spell(operand, _ATOM)}", _PREFIX
        case Binary(operator, left, right):
            own = _BINDING[operator]
            text = f"{spell(left, own)} {operator} {spell(right, own + 1)}"
        case _:
            text, own = str(expr), _PREFIX if _is_negative(expr) else _ATOM
    return text if own >= binding else f"({text})"


def function_text(function: Function) -> str:
    kind = {None: "static", False: "NOT_INLINED static", True: "ALWAYS_INLINE"}[function.inlined]
    head = f"{kind} void {function.name}(const struct rows *{function.rows}) {{"
    if function.is_kernel:
        head = f"void {function.name}(const struct rows *{function.rows}, const int *given) {{"
    body = function.body or [Unary("(void)", function.rows)]
    return "\n".join([*_comment_lines(function.remarks, ""), head, *lines(body, _INDENT), "}"])


def lines(statements: Iterable[Statement], indent: str = "") -> Iterator[str]:
    for statement in statements:
        match statement:
            case Comment(text):
                yield from _comment_lines([text], indent)
            case If(condition, body):
                yield from _compound(f"if ({spell(condition)})", body, indent)
            case For(index, end, body, step, unrolled, type_name):
                advance = f"{index}++" if step == 1 else f"{index} += {spell(step)}"
                yield from [f"{indent}UNROLL_VECTORS"] * unrolled
                head = f"for ({type_name} {index} = 0; {index} < {spell(end)}; {advance})"
                yield from _compound(head, body, indent)
            case Block(macro, body):
                yield from _braced(spell(macro), body, indent)
            case _:
                yield from _wrapped(_simple(statement), indent)


def _simple(statement: Call | Unary | Declare | DeclareArray | Assign) -> str:
    match statement:
        case Declare(type_name, variables, pointers):
            declarators = (f"{'*' * pointers}{name} = {spell(value)}" for name, value in variables)
            return f"{type_name} {', '.join(declarators)};"
        case DeclareArray(type_name, name, length, zeroed):
            return f"{type_name} {spell(name)}[{spell(length)}]{' = {0}' * zeroed};"
        case Assign(target, value):
            return f"{spell(target)} = {spell(value)};"
    return f"{spell(statement)};"


def _compound(head: str, body: Sequence[Statement], indent: str) -> list[str]:
    if len(body) == 1 and isinstance(body[0], Call | Assign):
        line = f"{indent}{head} {_simple(body[0])}"
        if len(line) <= WIDTH:
            return [line]
    return _braced(head, body, indent)


def _braced(head: str, body: Sequence[Statement], indent: str) -> list[str]:
    return [indent + f"{head} {{".lstrip(), *lines(body, indent + _INDENT), f"{indent}}}"]


def _wrapped(text: str, indent: str) -> Iterator[str]:
    """Where it is too long, broken after the comma or sign that is in the fewest brackets."""
    margin = indent
    while len(text) > (room := WIDTH - len(margin)):
        depths = list(accumulate((character in "([") - (character in ")]") for character in text[:room]))
        breaks = [found.start() for found in _BREAK.finditer(text, room // 3, room)]
        if not breaks:
            break
        end = min(reversed(breaks), key=depths.__getitem__)
        yield margin + text[:end]
        text, margin = text[end + 1 :], indent + _INDENT
    yield margin + text


def _comment_lines(paragraphs: Iterable[str], indent: str) -> list[str]:
    room = WIDTH - len(indent) - len("/*  */")
    texts = [comment(line) for text in paragraphs for line in textwrap.wrap(text, room, break_on_hyphens=False)]
    last = len(texts) - 1
    return [f"{indent}{' *' if number else '/*'} {text}{' */' * (number == last)}" for number, text in enumerate(texts)]
