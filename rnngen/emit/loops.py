"""Writes a fused `Loop` as C, in the SIMD vocabulary of simd.h and maths.h.

Vectors run along a value's last axis. Scalars have none, so there they run across the rows.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnngen.emit.addresses import Address, Addresses, as_matrix
from rnngen.emit.text import Namer, comment, literal
from rnngen.model.graph import Node, Notes, Origin
from rnngen.model.operations import number
from rnngen.schedule.lowered import REDUCTIONS
from rnngen.schedule.plan import WIDEST_VECTOR, Access, Buffer, Loop, Need, Port, Write

_OPERATORS = {"add": ("+", 1), "sub": ("-", 1), "mul": ("*", 2), "div": ("/", 2)}
_FUSED = {"mul": "vec_fma({})", "times": "vec_times_plus(at, {})"}
_ATOM = 4
_LONGEST_PLAIN_SUM = 2048  # elements
_LONGEST_INLINED = 64  # characters
CONDITIONS = {Need.GRADIENTS: "at->gradients", Need.INPUT_GRADIENTS: "at->input_gradients"}


@dataclass(frozen=True)
class Function:
    """A function that runs `body` for each row."""

    name: str
    setup: Sequence[str]
    advance: str
    body: Sequence[str]


class _Code(NamedTuple):
    text: str
    binding: int = _ATOM  # how tightly its outermost operator binds

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in lines), "}"]


def unused_parameters(lines: Sequence[str], names: Sequence[str] = ("mem", "io")) -> list[str]:
    code = " ".join(line for line in lines if not line.lstrip().startswith("/*"))
    uses = ("{}->", "({},", " {},", "({})")
    return [f"(void){name};" for name in names if not any(use.format(name) in code for use in uses)]


def equation_comment(origin: Origin) -> str:
    text = comment(" ".join(origin.text.split()))
    return f"/* {'backward through ' * origin.backward}{text if len(text) <= 200 else text[:200] + ' ...'} */"


def write_loop(loop: Loop, name: str, addresses: Addresses, notes: Notes, dtype: str, unrolled: int) -> Function:
    """A loop over at most `unrolled` columns is marked with UNROLL_VECTORS, which the target must define."""
    return _Writer(loop, addresses, notes, dtype).function(name, unrolled)


class _Writer:
    def __init__(self, loop: Loop, addresses: Addresses, notes: Notes, dtype: str) -> None:
        self.loop = loop
        self.addresses = addresses
        self.notes = notes
        self.dtype = dtype
        self.name = Namer()
        self.m, self.n = as_matrix(loop.shape)
        self.ragged = self.n % WIDEST_VECTOR != 0
        self.uses = Counter(arg for node in loop.nodes for arg in node.args)
        self.uses.update(2 * [write.value for write in loop.writes])
        self.code: dict[tuple[Node, bool], _Code] = {}
        self.pointers: dict[tuple[Buffer | Port, int, bool], str] = {}
        self.origin: Origin | None = None
        # The statements before and after the loop over lines, before and after that over columns, and within.
        self.row_start: list[str] = []
        self.row_end: list[str] = []
        self.line_start: list[str] = []
        self.line_end: list[str] = []
        self.loads: list[str] = []
        self.inner: list[str] = []

    def function(self, name: str, unrolled: int) -> Function:
        results = {write.value: write for write in self.loop.writes if write.value in self.loop.nodes}
        for node in self.loop.nodes:
            if node.op in REDUCTIONS:
                self.reduce(node, results[node].to)
            elif node not in self.loop.reads and (self.uses[node] > 1 or node in self.notes.names):
                self.code[node, False] = self.declare(node, self.compute(node))
            elif node not in self.loop.reads and len(self.value(node).text) > _LONGEST_INLINED:
                self.code[node, False] = self.declare(node, self.value(node))
        stores: dict[str, list[str]] = {}
        for write in self.loop.writes:
            if not (write.value.op in REDUCTIONS and write.value in self.loop.nodes):
                condition, statement = self.store(write)
                stores.setdefault(condition, []).append(statement)
        for condition, statements in stores.items():
            if condition and len(statements) == 1:
                statements = [f"if ({condition}) {statements[0]}"]
            self.inner += block(f"if ({condition})", statements) if condition and len(statements) > 1 else statements
        body = [*self.loads, *self.inner]
        if self.loop.shape:
            body = [
                *self.line_start,
                *["UNROLL_VECTORS"] * (self.n <= unrolled),
                *block(f"for (int64_t col = 0; col < {self.n}; col += LANES)", body),
                *self.line_end,
            ]
        if self.m > 1:
            body = block(f"for (int64_t line = 0; line < {self.m}; line++)", body)
        body = [*self.row_start, *body, *self.row_end]
        return Function(name, unused_parameters(body), "++" if self.loop.shape else " += LANES", body)

    def explain(self, node: Node) -> None:
        origin = self.notes.origins.get(node)
        if origin and not (self.origin and (origin.text, origin.backward) == (self.origin.text, self.origin.backward)):
            self.inner.append(equation_comment(origin))
            self.origin = origin

    def declare(self, node: Node, code: _Code) -> _Code:
        if code.text.isidentifier():
            return code
        self.explain(node)
        name = self.name(self.notes.names.get(node, f"{node.op}_value"))
        self.inner.append(f"const vec {name} = {code.text};")
        return _Code(name)

    # ---- Values ----

    def value(self, node: Node, down: bool = False) -> _Code:
        """The vector at `col`. With `down`, a vector's element at `line`, in every lane."""
        if (node, down) not in self.code:
            self.code[node, down] = self.read(node, down) if node in self.loop.reads else self.compute(node, down)
        return self.code[node, down]

    def compute(self, node: Node, down: bool = False) -> _Code:
        match node.op:
            case "number":
                return _Code(f"vec_splat({self.literal(node)})")
            case "fill" | "copy" | "rows" | "columns":
                return self.value(node.args[0], node.op == "columns")
            case "onehot" | "eye":
                return _Code(f"vec_select({self.where_one(node, down)}, vec_splat(1), vec_splat(0))")
            case "where":
                a, b, p, q = node.args
                if a.op in ("onehot", "eye") and b is number(0) and node.attr == "gt":
                    test = self.where_one(a, down=False)
                else:
                    test = f"vec_{node.attr}({self.value(a).text}, {self.value(b).text})"
                return _Code(f"vec_select({test}, {self.value(p).text}, {self.value(q).text})")
            case "times":
                return _Code(f"vec_times(at, {', '.join(self.value(arg).text for arg in node.args)})")
            case "neg":
                return _Code(f"-{self.value(node.args[0]).at_least(_ATOM)}", _ATOM - 1)
            case "add" if self.m > 1 and (fused := self.fused(node.args[1], node.args[0]) or self.fused(*node.args)):
                return fused
            case op if op in _OPERATORS:
                sign, binding = _OPERATORS[op]
                left, right = map(self.value, node.args)
                return _Code(f"{left.at_least(binding)} {sign} {right.at_least(binding + 1)}", binding)
        return _Code(f"vec_{node.op}({', '.join(self.value(arg).text for arg in node.args)})")

    def fused(self, product: Node, addend: Node | str) -> _Code | None:
        """One multiply-add, where the product has no other use. Only matrices and sums have enough to gain."""
        if product.op not in _FUSED or product in self.loop.reads or self.value(product).text.isidentifier():
            return None
        terms = [self.value(arg).text for arg in product.args]
        terms.append(addend if isinstance(addend, str) else self.value(addend).text)
        return _Code(_FUSED[product.op].format(", ".join(terms)))

    def where_one(self, node: Node, down: bool) -> str:
        line, columns = "vec_splat((real)line)", "vec_splat((real)col) + vec_iota()"
        if node.op == "eye":
            return f"vec_eq({line}, {columns})"
        return f"vec_eq({self.value(node.args[0]).text}, {line if down else columns})"

    def literal(self, node: Node) -> str:
        if node.attr.denominator == 1 and abs(node.attr) < 2**24:
            return str(node.attr)
        return literal(np.dtype(self.dtype).type(float(node.attr)))

    # ---- Memory ----

    def address(self, access: Access) -> Address:
        return self.addresses.of(access, self.loop.level)

    def pointer(self, access: Access, written: bool) -> str:
        """The value's place in this row. The parts of one buffer share a variable."""
        address, store = self.address(access), access.store
        key = (store, access.time, written)
        if key not in self.pointers:
            name = f"{address.name}_{'io' if isinstance(store, Port) else 'row'}"
            if isinstance(store, Buffer) and store.line:
                name = f"{address.name}_{'in' if written else 'out'}"
            self.pointers[key] = self.name(name)
            self.row_start.append(f"{'' if written else 'const '}real *{self.pointers[key]} = {address.whole_row()};")
        return f"{self.pointers[key]} + {address.offset}" if address.offset else self.pointers[key]

    def element(self, node: Node, address: Address) -> str:
        return f"line * {address.pitch} + col" if len(node.shape) == 2 else "col"

    def across(self, address: Address) -> str:
        return f"{address.base()}, {address.stride}, {address.index or 'NULL'}, row, at->end - row"

    def read(self, node: Node, down: bool) -> _Code:
        access = self.loop.reads[node]
        address = self.address(access)
        named = node.args[0] if node.op == "saved" else node
        name = self.notes.names.get(named, "")
        if not self.loop.shape:
            text = (
                f"vec_splat(*({address.base()}))" if address.stride == "0" else f"load_across({self.across(address)})"
            )
        elif down or not node.shape:
            pointer, constant = self.pointer(access, False), self.name(name or address.name)
            element = f"({pointer})" if address.offset else pointer
            statements = self.line_start if down else self.row_start
            statements.append(f"const vec {constant} = vec_splat({element}[{'line' if down else 0}]);")
            return _Code(constant)
        else:
            pointer, element = self.pointer(access, False), self.element(node, address)
            rest = f"{self.n} - col" if self.ragged else "LANES"
            if address.optional:
                text = f"load_optional({pointer}, {element}, {rest})"
            elif self.ragged and not address.padded:
                text = f"vec_load_first({pointer} + {element}, {rest})"
            else:
                text = f"vec_load({pointer} + {element})"
        if not name and self.uses[node] < 2:
            return _Code(text)
        constant = self.name(name or address.name)
        self.loads.append(f"const vec {constant} = {text};")
        return _Code(constant)

    def store(self, write: Write) -> tuple[str, str]:
        """The condition, if any, and the statement."""
        address, value = self.address(write.to), self.value(write.value).text
        condition = CONDITIONS[write.need] if write.need > self.loop.need else ""
        if not self.loop.shape:
            return address.array if address.optional else condition, f"store_across({self.across(address)}, {value});"
        pointer = self.pointer(write.to, True)
        target = f"{pointer} + {self.element(write.value, address)}"
        statement = f"vec_store({target}, {value});"
        if write.exact and self.ragged:
            statement = f"vec_store_first({target}, {value}, {self.n} - col);"
        return pointer if address.optional else condition, statement

    def reduce(self, node: Node, to: Access) -> None:
        (term,) = node.args
        pointer = self.pointer(to, True)
        value = self.value(term)
        self.explain(node)
        neutral = "vec_splat(0)" if node.op == "sum" else "vec_splat(-INFINITY)"

        def taken_into(so_far: str) -> str:
            if node.op == "largest":
                return f"vec_larger({so_far}, {value.text})"
            return (self.fused(term, so_far) or _Code(f"{so_far} + {value.at_least(2)}")).text

        if node.attr == 0:  # each column's result is kept in its place in memory
            self.row_start.append(
                f"for (int64_t col = 0; col < {self.n}; col += LANES) vec_store({pointer} + col, {neutral});"
            )
            self.inner.append(f"vec_store({pointer} + col, {taken_into(f'vec_load({pointer} + col)')});")
            return
        running = self.name(self.notes.names.get(node, node.op))
        start, end, place = (
            (self.row_start, self.row_end, 0) if node.attr is None else (self.line_start, self.line_end, "line")
        )
        start.append(f"vec {running} = {neutral};")
        is_long = node.op == "sum" and term.size // node.size > _LONGEST_PLAIN_SUM
        earlier = self.name(f"{running}_earlier") if is_long else ""
        end.append(f"{pointer}[{place}] = vec_{node.op}({f'{earlier} + ' * is_long}{running});")
        updated = taken_into(running)
        if self.ragged:  # lanes past the end hold anything
            updated = f"vec_select(vec_first({self.n} - col), {updated}, {running})"
        self.inner.append(f"{running} = {updated};")
        if is_long:  # small terms would be lost in a large sum
            start.append(f"vec {earlier} = vec_splat(0);")
            fold = f"{earlier} = {earlier} + {running}, {running} = vec_splat(0);"
            if self.n > _LONGEST_PLAIN_SUM:
                self.inner.append(f"if (col % {_LONGEST_PLAIN_SUM} == 0) {fold}")
            else:
                self.line_end.append(f"if (line % {_LONGEST_PLAIN_SUM // self.n} == 0) {fold}")
