"""Writes a fused `Loop` as C, in the SIMD vocabulary of simd.h and maths.h, for each choice of its lanes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses, is_optional, is_shared, slots
from rnngen.compiler.emit.nest import Nest, neutral
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import NEXT, STILL, Access, Buffer, Port, Scope, scope_of
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import Holding, Lanes, Loop, Read, Reduction, Value

_MOST_CARRIED = 4  # steps of a delay that stay in registers


def write_loop(loop: Loop, addresses: Addresses, target: Target) -> c.Statement:
    return _WRITERS[loop.lanes](loop, addresses, target).statement()


class _AlongLastAxis(Nest):
    step = "LANES"

    def __init__(self, loop: Loop, addresses: Addresses, target: Target) -> None:
        super().__init__(loop, addresses, target)
        self.ragged = loop.shape[-1] % target.widest_vector != 0
        left = c.Binary("-", addresses.size(loop.shape[-1]), self.indices[-1])
        self.lanes_left: c.Expr = left if self.ragged else "LANES"

    def over_rows(self, body: Sequence[c.Statement]) -> c.Statement:
        return self.addresses.each_row(self.loop.level, body)

    def load(self, access: Access, exact: bool) -> c.Expr:
        element, stride = self.element(access), self.addresses.stride(access, -1)
        address = c.plus(element.pointer, element.index)
        if is_optional(access.store):
            return c.call("load_optional", element.pointer, element.index, stride, self._lanes(access))
        if access.strides[-1] == STILL:
            return c.call("vec_splat", element)
        if access.strides[-1] != NEXT:
            return c.call("vec_gather", address, stride, self.lanes_left)
        if self.ragged and (exact or isinstance(access.store, Port)):
            return c.call("vec_load_first", address, self.lanes_left)
        return c.call("vec_load", address)

    def store(self, access: Access, value: c.Expr, exact: bool) -> c.Statement:
        element, stride = self.element(access), self.addresses.stride(access, -1)
        address = c.plus(element.pointer, element.index)
        if is_optional(access.store):
            return c.call("store_optional", element.pointer, element.index, stride, value, self._lanes(access))
        if access.strides[-1] != NEXT:
            return c.call("vec_scatter", address, stride, value, self._lanes(access))
        if self.ragged and (exact or isinstance(access.store, Port)):
            return c.call("vec_store_first", address, value, self.lanes_left)
        return c.call("vec_store", address, value)

    def finished(self, reduction: Reduction, total: c.Expr, is_partial: bool) -> c.Statement:
        to = reduction.to
        if reduction.holding is Holding.TOGETHER:
            waiting, element = self.name(f"{self.stores[to.store]}_waiting"), self.element(to)
            self.before[self.rank - 2].append(c.Declare("struct sums_waiting", [(waiting, "NONE_WAITING")]))
            place = c.plus(element.pointer, element.index), self.indices[-2], self.addresses.size(self.loop.shape[-2])
            return c.call("store_sum", c.Unary("&", waiting), total, *place)
        if reduction.is_sum:
            result = c.call("vec_sum", total)
            return self._store_one(to, c.Binary("+", self.element(to), result) if is_partial else result)
        total = c.call("vec_larger", self.load(to, exact=True), total) if is_partial else total
        return self._store_one(to, c.call("vec_largest", total))

    def updated(self, reduction: Reduction) -> c.Expr:
        running, updated = self.code[reduction.running], self.code[reduction.update]
        if self.ragged and self.rank - 1 in reduction.axes:  # lanes past the end hold anything
            return c.call("vec_select", c.call("vec_first", self.lanes_left), updated, running)
        return updated

    def cleared(self, reduction: Reduction) -> c.Statement:
        if self.rank - 1 in reduction.axes:
            return self._store_one(reduction.to, neutral(reduction).args[0])
        return super().cleared(reduction)

    def _lanes(self, access: Access) -> c.Expr:
        return 1 if access.strides[-1] == STILL else self.lanes_left

    def _store_one(self, access: Access, value: c.Expr) -> c.Statement:
        return self.if_passed(access, c.Assign(self.element(access), value))


class _AlongRows(Nest):
    def over_rows(self, body: Sequence[c.Statement]) -> c.Statement:
        return c.Block("ONCE" if self.loop.level <= Level.CALL else "FOR_ROWS_IN_LANES", body)

    def declare_pointers(self) -> None:
        """Each lane has a row, and so an address, of its own."""

    declare_travels = declare_pointers

    def tells_more(self, value: Value, stored_as: str) -> bool:
        return len(self.values) > 3 if isinstance(value, Read) else super().tells_more(value, stored_as)

    def load(self, access: Access, exact: bool) -> c.Expr:
        return c.call("load_rows", self.addresses.in_rows(access, self.indices))

    def store(self, access: Access, value: c.Expr, exact: bool) -> c.Statement:
        return self.if_passed(access, c.call("store_rows", self.addresses.in_rows(access, self.indices), value))


class _AlongSequences(Nest):
    """As bundles.h has it."""

    def over_rows(self, body: Sequence[c.Statement]) -> c.Statement:
        return self.addresses.each_row(self.loop.level, body)

    def load(self, access: Access, exact: bool) -> c.Expr:
        return c.call("vec_splat", self.element(access)) if is_shared(access.store) else self.element(access)

    def store(self, access: Access, value: c.Expr, exact: bool) -> c.Statement:
        return c.Assign(self.element(access), value)

    def declare_running(self, reduction: Reduction, name: str, depth: int) -> c.Expr:
        self.code[reduction.running] = c.call("PART", name, self.indices[-1])
        self.before[depth].append(c.Declare("struct parts", [(name, c.call("parts_from", neutral(reduction)))]))
        joined = "sum_of_parts" if reduction.is_sum else "largest_of_parts"
        return c.call(joined, name, self.addresses.size(self.loop.shape[-1]))


class _Carried(Nest):
    """As carried.h has it. A short delay is a variable for each of its steps, from the current one on."""

    def __init__(self, loop: Loop, addresses: Addresses, target: Target) -> None:
        super().__init__(loop, addresses, target)
        delays = (now.store.delay for now in loop.results if isinstance(now.store, Buffer))
        self.direction = -next(delay for delay in delays if delay).offset
        self.lines: list[list[Access]] = []
        self.variables: dict[Access, str] = {}
        for now in loop.results:
            ring = now.store
            if isinstance(ring, Buffer) and ring.delay and abs(ring.delay.offset) <= _MOST_CARRIED:
                sign, stem = 1 if ring.delay.offset > 0 else -1, self.stores[ring].replace("_delay", "")
                self.lines.append([replace(now, time=sign * distance) for distance in range(slots(ring))])
                for step in self.lines[-1]:
                    when = f"{abs(step.time)}_{'later' if sign > 0 else 'earlier'}" if step.time else "now"
                    self.variables[step] = self.name(f"{stem}_{when}")

    def over_rows(self, body: Sequence[c.Statement]) -> c.Statement:
        held = {self.variables[step]: self._place(step) for line in self.lines for step in line[1:]}
        before = [c.Declare("vec", [(name, c.call("vec_splat", place))]) for name, place in held.items()]
        after = [c.Assign(place, c.call("vec_lane", name, 0)) for name, place in held.items()]
        pairs = (pair for line in self.lines for pair in pairwise(reversed(line)))
        moves = [c.Assign(self.variables[further], self.variables[nearer]) for further, nearer in pairs]
        steps = "WITH_STEPS_FORWARD" if self.direction > 0 else "WITH_STEPS_BACKWARD"
        return c.Block(steps, [*before, c.Block("FOR_EACH_OF_THEM", [*body, *moves]), *after])

    def load(self, access: Access, exact: bool) -> c.Expr:
        if is_optional(access.store):
            return c.call("load_optional", self.addresses.row_start(access), self.addresses.offset(access), 0, 1)
        return self.variables.get(access) or c.call("vec_splat", self._place(access))

    def store(self, access: Access, value: c.Expr, exact: bool) -> c.Statement:
        if access in self.variables:
            return c.Declare("const vec", [(self.variables[access], value)])
        return self.if_passed(access, c.Assign(self._place(access), c.call("vec_lane", value, 0)))

    def _place(self, access: Access) -> c.Index:
        is_ring = scope_of(access.store) is Scope.DELAY
        return c.Index(c.call("HELD", self.addresses.subject(access)), 0) if is_ring else self.element(access)


_WRITERS: dict[Lanes, type[Nest]] = {
    Lanes.INNERMOST: _AlongLastAxis,
    Lanes.ROWS: _AlongRows,
    Lanes.SEQUENCES: _AlongSequences,
    Lanes.NONE: _Carried,
}
