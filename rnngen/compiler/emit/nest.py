"""What the C of every fused `Loop` has, whatever its lanes run along: the nest, the values and the reductions.

A statement's *depth* is the number of the loop's axes around it. What does not move along the inner axes is read
outside them. Within the innermost, every load comes before every store.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import groupby

import numpy as np

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses, is_optional
from rnngen.compiler.emit.conditions import CONDITIONS
from rnngen.compiler.emit.equations import equation, equations_of, in_reading_order
from rnngen.compiler.emit.text import Namer, literal
from rnngen.compiler.ir.ops import FUNCTIONS, Compare, Function
from rnngen.compiler.schedule.memory import STILL, Access, Scope, Store, scope_of
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import (
    Apply,
    Constant,
    Coordinate,
    Holding,
    Intrinsic,
    Loop,
    Need,
    Read,
    Reduction,
    Running,
    Value,
    Write,
)

_OPERATORS = ("+", "-", "*", "/")  # those that a `vec` takes
_RESULTS = {
    **dict.fromkeys(("add", "fma", "fma_no_nan"), "sum"),
    **{name: "product" for name, function in FUNCTIONS.items() if function.multiplies},
    "sub": "difference",
    "div": "quotient",
    "select": "chosen",
}
_LONGEST_INLINED = 76  # characters
_INDEX_LETTERS = "ijklmnpqrs"
_ZERO = c.call("vec_splat", 0)


def index_names(rank: int, name: Namer, avoided: Iterable[str] = ()) -> list[str]:
    """Letters for so many axes, from those that mean nothing else here."""
    used = set(avoided)
    free = [letter for letter in _INDEX_LETTERS if letter not in name and letter not in used]
    return [name(letter) for letter in [*free, *"i" * rank][:rank]]


class Nest(ABC):
    """A subclass says how a vector is loaded, stored and reduced."""

    step: c.Expr = 1  # along the innermost axis

    def __init__(self, loop: Loop, addresses: Addresses, target: Target) -> None:
        self.loop, self.addresses, self.dtype = loop, addresses, target.dtype
        self.values, self.stores = in_reading_order(loop), addresses.symbols.stores
        self.rank = len(loop.shape)
        self.name = addresses.symbols.local_namer()
        names = (self.stores[access.store] for access in loop.accesses)
        self.indices = index_names(self.rank, self.name, [*names, *(value.name for value in self.values)])
        self.pointers: dict[tuple[Store, int], str] = {}
        self.travels: dict[c.Expr, str] = {}
        self.code: dict[Value, c.Expr] = {
            value: c.call("vec_splat", self._literal(value.value))
            for value in self.values
            if isinstance(value, Constant)
        }
        self.is_fused, self.explained = len(equations_of(loop)) > 1, ""
        # At each depth, the statements before the next axis's loop and after it.
        self.before: list[list[c.Statement]] = [[] for _ in range(self.rank + 1)]
        self.after: list[list[c.Statement]] = [[] for _ in range(self.rank + 1)]

    def statement(self) -> c.Statement:
        self.declare_pointers()
        in_registers = [each for each in self.loop.reductions if self.rank - 1 in each.axes]
        in_memory = [each for each in self.loop.reductions if each not in in_registers]
        for reduction in in_registers:
            self._start_in_register(reduction)
        in_vectors = [each for each in in_memory if each.holding is Holding.IN_VECTORS]
        in_memory = [each for each in in_memory if each not in in_vectors]
        for reduction in in_memory:
            self._clear(reduction)
        for reduction in in_vectors:
            self._start_in_vectors(reduction)
        self.declare_travels()
        for reduction in in_memory:
            self.code[reduction.running] = self.load(reduction.to, reduction.exact)
        writes = [*self.loop.writes, *(Write(each.update, each.to, Need.ALWAYS, each.exact) for each in in_memory)]
        self._compute(writes, [*in_registers, *in_vectors])
        self._write(writes)
        body = [*self.before[-1], *self.after[-1]]
        for axis in reversed(range(self.rank)):
            body = [*self.before[axis], self._along(axis, body), *self.after[axis]]
        return self.over_rows(body)

    @abstractmethod
    def over_rows(self, body: Sequence[c.Statement]) -> c.Statement: ...

    @abstractmethod
    def load(self, access: Access, exact: bool) -> c.Expr: ...

    @abstractmethod
    def store(self, access: Access, value: c.Expr, exact: bool) -> c.Statement: ...

    def _along(self, axis: int, body: Sequence[c.Statement]) -> c.For:
        step = self.step if axis == self.rank - 1 else 1
        length = self.addresses.size(self.loop.shape[axis])
        index_type = "ptrdiff_t" if self.rank > 1 else "int"  # in a nest, GCC finds worse addressing from ints
        return c.For(self.indices[axis], length, body, step, axis >= self.rank - self.loop.unrolled, index_type)

    # ---- Values ----

    def _compute(self, writes: Sequence[Write], in_registers: Sequence[Reduction]) -> None:
        uses = Counter(arg for value in self.values for arg in value.args)
        # A lone store may hold its own loads. With several, all that they store is ready before the first.
        uses.update([write.value for write in writes] * min(2, len(writes)))
        destinations = {write.value: self.stores[write.to.store] for write in reversed(writes)}
        updates = {reduction.update: reduction for reduction in in_registers}
        for value in (value for value in self.values if not isinstance(value, Running | Constant)):
            code = self.code[value] = self._expression(value)
            depth = _depth(value.source) if isinstance(value, Read) else self.rank
            stored_as = destinations.get(value) or (self._pointer_name(value.source) if isinstance(value, Read) else "")
            is_unwieldy = uses[value] > 1 or depth < self.rank or len(c.spell(code)) > _LONGEST_INLINED
            if value in updates:  # at once, so that its terms need not stay in registers
                self._update_in_register(updates[value])
            elif is_unwieldy or self.tells_more(value, stored_as):
                self._explain(value)
                is_test = isinstance(value, Apply) and isinstance(value.function, Compare)
                name = self.code[value] = self._variable(value.name or stored_as or _description(value), depth)
                self.before[depth].append(c.Declare("const vec_mask" if is_test else "const vec", [(name, code)]))

    def tells_more(self, value: Value, stored_as: str) -> bool:
        """Whether a variable for it would read better than its code, in which `stored_as` names where it lies."""
        return value.name not in ("", stored_as)

    def _explain(self, value: Value) -> None:
        """In a loop of several equations, says where each starts."""
        if self.is_fused and isinstance(value, Apply) and value.origin and equation(value.origin) != self.explained:
            self.explained = equation(value.origin)
            self.before[-1].append(c.Comment(self.explained))

    def _variable(self, name: str, depth: int) -> str:
        """Where h is the pointer, h_i is the vector at i."""
        suffix = "".join(self.indices[:depth])
        return self.name(f"{name.rstrip('_')}_{suffix}" if name in self.name and suffix else name)

    def _expression(self, value: Value) -> c.Expr:
        args = [self.code[arg] for arg in value.args]
        match value:
            case Read(source=source):
                return self.load(source, exact=False)
            case Coordinate():
                return self._position(value)
            case Apply(function=Function(symbol=symbol)) if symbol in _OPERATORS:
                return c.Binary(symbol, *args) if len(args) == 2 else c.Unary(symbol, *args)
            case Apply(function=function):
                return c.call(f"vec_{_function_name(function)}", *args)
        raise TypeError(f"no C for {value}")

    def _literal(self, number: Fraction) -> c.Expr:
        if number.denominator == 1 and abs(number) < 2**24:
            return int(number)
        return literal(np.dtype(self.dtype).type(float(number)))

    def _position(self, position: Coordinate) -> c.Expr:
        steps = [self.addresses.size(step) for step in position.steps]
        first = c.plus(self.addresses.size(position.start), *map(c.product, self.indices, steps))
        if self.step == 1 or steps[-1] == 0:
            return c.call("vec_splat", c.Unary("(real)", first))
        return c.call("vec_positions", first, steps[-1])

    # ---- Reductions ----

    def _register_depth(self, reduction: Reduction) -> int:
        """From here inwards, all axes are reduced."""
        return max((axis + 1 for axis in range(self.rank) if axis not in reduction.axes), default=0)

    def _start_in_register(self, reduction: Reduction) -> None:
        depth = self._register_depth(reduction)
        wanted = reduction.running.name or self.stores[reduction.to.store]
        running = self._variable(wanted, depth)
        total = self.declare_running(reduction, running, depth)
        if reduction.carry:
            axis, period = reduction.carry
            earlier = self.name(f"{running}_earlier")
            total = c.Binary("+", earlier, running)
            is_due = c.Binary("==", c.Binary("%", self.indices[axis], int(period)), 0)
            self.before[depth].append(c.Declare("vec", [(earlier, _ZERO)]))
            self.after[axis + 1].append(c.If(is_due, [c.Assign(earlier, total), c.Assign(running, _ZERO)]))
        is_partial = min(reduction.axes) < depth  # outer axes are reduced too, in memory
        if is_partial:
            self._clear(reduction)
        self.after[depth].append(self.finished(reduction, total, is_partial))

    def _start_in_vectors(self, reduction: Reduction) -> None:
        depth, last, length = min(reduction.axes), self.rank - 1, self.addresses.size(self.loop.shape[-1])
        name = self.name(f"{reduction.running.name or self.stores[reduction.to.store]}_so_far")
        index: c.Expr = self.indices[-1]
        count = length
        if self.step != 1:
            index, count = c.Binary("/", index, self.step), c.Binary("/", c.call("PAD", length), self.step)
        running = self.code[reduction.running] = c.Index(name, index)
        self.before[depth] += [
            c.DeclareArray("vec", name, count),
            self._along(last, [c.Assign(running, neutral(reduction))]),
        ]
        self.after[depth].append(self._along(last, [self.store(reduction.to, running, reduction.exact)]))

    def declare_running(self, reduction: Reduction, name: str, depth: int) -> c.Expr:
        """Gives what it has come to after its last term."""
        self.code[reduction.running] = name
        self.before[depth].append(c.Declare("vec", [(name, neutral(reduction))]))
        return name

    def finished(self, reduction: Reduction, total: c.Expr, is_partial: bool) -> c.Statement:
        """Stores a register's result. If that `is_partial`, the rest is in memory."""
        if is_partial:
            rest = self.load(reduction.to, exact=True)
            total = c.Binary("+", rest, total) if reduction.is_sum else c.call("vec_larger", rest, total)
        return self.store(reduction.to, total, exact=True)

    def updated(self, reduction: Reduction) -> c.Expr:
        return self.code[reduction.update]

    def cleared(self, reduction: Reduction) -> c.Statement:
        return self.store(reduction.to, neutral(reduction), reduction.exact)

    def _update_in_register(self, reduction: Reduction) -> None:
        self._explain(reduction.update)
        self.before[-1].append(c.Assign(self.code[reduction.running], self.updated(reduction)))

    def _clear(self, reduction: Reduction) -> None:
        """Sets the results that are held in memory to their neutral value, just outside the first reduced axis."""
        depth = min(reduction.axes, default=self.rank)
        statement = self.cleared(reduction)
        for axis in reversed(range(depth, self.rank)):
            statement = statement if axis in reduction.axes else self._along(axis, [statement])
        self.before[depth].append(statement)

    # ---- Memory ----

    def declare_pointers(self) -> None:
        """Once for each row, since the C compiler cannot always tell that the stores leave the addresses alone."""
        written = {(access.store, access.time) for access in self.loop.results}
        declared: dict[str, list[tuple[str, c.Expr]]] = {}
        for access in self.loop.accesses:
            key = access.store, access.time
            if key not in self.pointers and _depth(access):
                self.pointers[key] = self.name(self._pointer_name(access))
                kind = "const " * (key not in written) + self.addresses.element_type(access.store)
                declared.setdefault(kind, []).append((self.pointers[key], self.addresses.row_start(access)))
        self.before[0] += [c.Declare(kind, declared[kind], pointers=True) for kind in sorted(declared)]

    def declare_travels(self) -> None:
        """Where accesses move alike along several axes, `ij` is how far they have come."""
        held = [each.to for each in self.loop.reductions if each.holding is Holding.IN_VECTORS]
        used = (*self.loop.sources, *(result for result in self.loop.results if result not in held))
        accesses = (access for access in used if _depth(access) == self.rank)
        travels = Counter(self.addresses.travel(access, self.indices) for access in accesses)
        for travel, uses in travels.items():
            if uses > 1 and isinstance(travel, c.Binary) and travel.operator == "+":
                self.travels[travel] = self.name("".join(self.indices))
                self.before[-1].append(c.Declare("const ptrdiff_t", [(self.travels[travel], travel)]))

    def _pointer_name(self, access: Access) -> str:
        name = self.stores[access.store]
        if scope_of(access.store) is Scope.DELAY:
            when = "now" if access.time == 0 else "earlier" if access.time < 0 else "later"
            return f"{name.removesuffix('_delay')}_{when}"
        return name

    def element(self, access: Access) -> c.Index:
        pointer = self.pointers.get((access.store, access.time)) or self.addresses.row_start(access)
        if travel := self.travels.get(self.addresses.travel(access, self.indices)):
            return c.Index(pointer, c.plus(self.addresses.offset(access), travel))
        return c.Index(pointer, self.addresses.offset(access, self.indices))

    def if_passed(self, access: Access, statement: c.Statement) -> c.Statement:
        return c.If(self.addresses.array(access.store), [statement]) if is_optional(access.store) else statement

    def _write(self, writes: Sequence[Write]) -> None:
        def need(write: Write) -> Need:
            """An array that is not wanted is not passed."""
            return write.need if write.need > self.loop.need and not is_optional(write.to.store) else Need.ALWAYS

        for when, alike in groupby(sorted(writes, key=need), need):
            stores = [self.store(write.to, self.code[write.value], write.exact) for write in alike]
            self.before[-1] += [c.If(CONDITIONS[when], stores)] if when in CONDITIONS else stores


def _depth(access: Access) -> int:
    """From here inwards, it does not move."""
    return max((axis + 1 for axis, stride in enumerate(access.strides) if stride != STILL), default=0)


def neutral(reduction: Reduction) -> c.Call:
    return _ZERO if reduction.is_sum else c.call("vec_splat", c.Unary("-", "INFINITY"))


def _function_name(function: Function | Compare | Intrinsic) -> str:
    return function.name.lower()


def _description(value: Value) -> str:
    """A name for a value that has none."""
    if not isinstance(value, Apply):
        return "position"
    name = _function_name(value.function)
    return "test" if isinstance(value.function, Compare) else _RESULTS.get(name, f"{name}_value")
