"""Writes each `Routine` of a plan in bundles as calls into bundles.h."""

from collections.abc import Iterator

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import is_shared
from rnngen.compiler.emit.routines import ADJOINTS, Writer
from rnngen.compiler.schedule.memory import Access


class BundledWriter(Writer):
    def _matrix(self, access: Access, axes: int = 2) -> c.Expr:
        down = self._stride(access, -2) if axes == 2 else 0
        kind = "shared_matrix" if is_shared(access.store) else "own_matrix"
        return c.call(kind, self._pointer(access), down, self._stride(access, -1))

    # ---- For all the rows ----

    def interleave(self) -> Iterator[c.Statement]:
        array = self.addresses.array(self.operands[0].store)
        yield c.call("read_bundles", self.rows, self.addresses.in_rows(self.out), array, *self._lengths(self.out, 1))

    def deinterleave(self) -> Iterator[c.Statement]:
        array, rows = self.addresses.array(self.out.store), self.addresses.in_rows(self.operands[0])
        yield c.call("write_bundles", self.rows, array, rows, *self._lengths(self.out, 1))

    def label(self) -> Iterator[c.Statement]:
        array = self.addresses.array(self.operands[0].store)
        yield c.call("read_bundled_labels", self.rows, self._view(self.out), array)

    def length(self) -> Iterator[c.Statement]:
        yield c.call("read_bundled_lengths", self.rows, self._view(self.out))

    def outer_sum(self) -> Iterator[c.Statement]:
        a, b = self.operands
        (k, m), (n,) = self._lengths(a, 2), self._lengths(b, 1)
        total = self._pointer(self.out), self._stride(self.out, -2)
        factors = self._view(a), self._stride(a, -2), self._stride(a, -1), self._view(b), self._stride(b, -2)
        yield c.call("add_bundled_products", self.rows, *total, *factors, m, k, n, ADJOINTS[self.routine.adjoint])

    def scatter_sum(self) -> Iterator[c.Statement]:
        total, views = (
            (self._pointer(self.out), self._stride(self.out, -2), self._slots()),
            map(self._view, self.operands),
        )
        yield c.call("add_bundles_by_label", self.rows, *total, *views, *self._lengths(self.out, 2))

    def row_sum(self) -> Iterator[c.Statement]:
        (term,), total = self.operands, (self._pointer(self.out), self._stride(self.out, -2))
        terms = self._view(term), self._stride(term, -2)
        yield c.call("add_bundles", self.rows, *total, *terms, *self._lengths(self.out, 2))

    def accumulate(self) -> Iterator[c.Statement]:
        totals, terms = (self.addresses.in_rows(each, self.indices) for each in (self.out, *self.operands))
        yield c.call("add_bundles_to_totals", self.rows, totals, terms, *self._lengths(self.out, 1))

    # ---- For one row ----

    def product(self) -> c.Statement:
        weights, vector = self.operands
        lengths = self._lengths(weights, 2)
        depth = c.call("step_depth", *lengths) if self.stepwise else "DEPTH"
        pointers = map(self._pointer, (self.out, vector, weights))
        return c.call("multiply_packed", *pointers, *lengths, depth, self._careful())

    def matmul(self) -> c.Statement:
        a, b = self.operands
        out, lengths = (
            (self._pointer(self.out), self._stride(self.out, -2)),
            (*self._lengths(a, 2), *self._lengths(b, 1)),
        )
        return c.call("multiply_bundles", *out, self._matrix(a), self._matrix(b), *lengths, self._careful())

    def lookup(self) -> c.Statement:
        table, label = self.operands
        where = self._pointer(table), self._stride(table, -2), self._element(label)
        return c.call("look_up_lanes", self._pointer(self.out), *where, *self._lengths(table, 2))

    def gather(self) -> c.Statement:
        values, label = self.operands
        picked = c.call("pick_lanes", self._matrix(values, 1), self._element(label), *self._lengths(values, 1))
        return c.Assign(self._element(self.out), picked)

    def total(self) -> c.Statement:
        pointers = (c.Unary("(real *)", self._pointer(each)) for each in (self.out, *self.operands))
        return c.call("round_totals", *pointers, c.product(*self._lengths(self.out, 1), "LANES"))

    def final(self) -> c.Statement:
        return c.call("bundled_final_value", "at", *self._final_arguments())

    def cumsum(self) -> c.Statement:
        return c.Call("running_sum_lanes", self._cumsum_arguments())

    def step(self) -> c.Statement:
        clock = self._pointer(*self.operands) if self.operands else "NULL"
        return c.Assign(self._element(self.out), c.call("time_of_lanes", clock, "THIS_STEP"))

    def draw(self) -> c.Statement:
        return c.Call("draw_lanes", self._draw_arguments())
