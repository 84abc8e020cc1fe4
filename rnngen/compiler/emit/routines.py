"""Writes each `Routine` as calls into the C that all models share."""

from collections.abc import Iterator, Sequence

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses, is_optional
from rnngen.compiler.emit.nest import index_names
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import NEXT, Access, Buffer, Distance, Scope
from rnngen.compiler.schedule.work import SUMS_OVER_ROWS, Kind, Need, Routine

ADJOINTS = {0: "ADJOINT_LEFT", 1: "ADJOINT_RIGHT", None: "ADJOINT_NEITHER"}
_VECTOR_BY_VECTOR = (Kind.ACCUMULATE, Kind.TOTAL, Kind.FINAL)  # their C knows no matrices, so m is one more repeat

Written = Iterator[c.Statement] | c.Statement


class Writer:
    """Each kind's method writes one repeat: for all the rows, which `self.rows` names, or for the current one.

    A method for all the rows gives any number of statements, and one for a single row gives one.
    """

    def __init__(self, routine: Routine, addresses: Addresses, stepwise: bool) -> None:
        self.routine, self.addresses, self.stepwise = routine, addresses, stepwise
        self.out, self.operands, self.size = routine.result, routine.operands, addresses.size
        self.repeats = self.out.shape[:-1] if routine.kind in _VECTOR_BY_VECTOR else routine.repeats
        names = iter(index_names(len(self.repeats), addresses.symbols.local_namer()))
        self.indices: list[c.Expr] = [next(names) if length > 1 else 0 for length in self.repeats]
        self.is_repeated = any(length > 1 for length in self.repeats)
        self.rows = "each" if self.is_repeated else "at"

    def statements(self) -> list[c.Statement]:
        routine = self.routine
        written = getattr(self, routine.kind.name.lower())()
        if isinstance(written, Iterator):
            body = self._repeated(list(written))
            body = [c.Block(c.call("INDEPENDENTLY", self.rows), body)] if self.is_repeated else body
        else:
            body = [self.addresses.each_row(routine.level, self._repeated([written]))]
        body = [c.If(self.addresses.array(self.out.store), body)] if is_optional(self.out.store) else body
        # The formula of a sum says what it adds to.
        result = "" if routine.kind in SUMS_OVER_ROWS else f"{c.spell(self.addresses.subject(self.out))} = "
        return [c.Comment(result + routine.formula), *body] if routine.formula else body

    def _repeated(self, body: list[c.Statement]) -> list[c.Statement]:
        for index, length in reversed(list(zip(self.indices, self.repeats, strict=True))):
            body = [c.For(index, self.size(length), body)] if isinstance(index, str) else body
        return body

    # ---- The parts of a call ----

    def _pointer(self, access: Access) -> c.Expr:
        return self.addresses.in_row(access, self.indices)

    def _element(self, access: Access) -> c.Index:
        return self.addresses.element(access, self.indices)

    def _view(self, access: Access) -> c.Expr:
        """Of rows that follow one another evenly."""
        store = access.store
        if not isinstance(store, Buffer) or (store.scope is Scope.SEQUENCE and self.routine.level == Level.STEP):
            raise TypeError(f"{self.routine.kind.name} cannot step through the rows of {store.name}")
        return self.addresses.in_rows(access, self.indices)

    def _stride(self, access: Access, axis: int) -> c.Expr:
        return self.addresses.stride(access, axis)

    def _lengths(self, access: Access, axes: int) -> list[c.Expr]:
        return [self.size(length) for length in access.shape[-axes:]]

    def _block(self, matrix: Access) -> Sequence[c.Expr]:
        """As it lies in memory, and whether that is the transpose of what is wanted."""
        m, n = self._lengths(matrix, 2)
        if matrix.strides[-1] == NEXT or n == 1:
            return self._pointer(matrix), self._stride(matrix, -2), m, n, "AS_IT_IS"
        return self._pointer(matrix), self._stride(matrix, -1), n, m, "TRANSPOSED"

    def _careful(self) -> str:
        return "false" if self.routine.adjoint is None else "at->careful"

    def _spaced(self) -> Iterator[c.Expr]:
        """The result and the operands, as linear_algebra.h takes matrices."""
        for matrix in (self.out, *self.operands):
            spacing = f"spaced_{self.addresses.element_type(matrix.store)}s"
            yield from (self._pointer(matrix), c.call(spacing, self._stride(matrix, -2), self._stride(matrix, -1)))

    # ---- For all the rows ----

    def pack(self) -> Iterator[c.Statement]:
        k, n = self._lengths(self.out, 2)
        for matrix, corner in zip(self.operands, self.routine.corners, strict=True):
            yield c.call("pack", self.rows, self._pointer(self.out), k, *map(self.size, corner), *self._block(matrix))
        if self.routine.need is Need.ALWAYS:  # and so not only for the backward pass
            yield c.call("narrow_if_int8", self.rows, self._pointer(self.out), k, n)

    def table(self) -> Iterator[c.Statement]:
        table, (n,) = self._pointer(self.out), self._lengths(self.out, 1)
        for matrix, (_, column) in zip(self.operands, self.routine.corners, strict=True):
            yield c.call("fill_table", self.rows, table, n, self.size(column), *self._block(matrix))

    def product(self) -> Written:
        weights, vector = self.operands
        function = "multiply" + "_adjoint" * (self.routine.adjoint is not None) + "_step" * self.stepwise
        views = self._view(self.out), self._view(vector)
        return iter([c.call(function, self.rows, *views, self._pointer(weights), *self._lengths(weights, 2))])

    def shift(self) -> Iterator[c.Statement]:
        source, ring = self.operands
        yield c.call(
            "shift_rows", self.rows, self._view(self.out), self._view(source), self.addresses.delay(ring.store)
        )

    def outer_sum(self) -> Iterator[c.Statement]:
        a, b = self.operands
        total, adjoint = self._pointer(self.out), ADJOINTS[self.routine.adjoint]
        (k, m), (n,) = self._lengths(a, 2), self._lengths(b, 1)
        has_plain_rows = self.out.strides[-2] == Distance(pitches=1) and self.out.store.shape[-1] == b.shape[-1]
        if k == 1 and a.strides[-1] == NEXT and has_plain_rows:
            yield c.call("add_outer_products", self.rows, total, self._view(a), self._view(b), m, n, adjoint)
            return
        left = self._view(a), self._stride(a, -2), self._stride(a, -1)
        right = self._view(b), self._stride(b, -2)
        order = "ROW_BY_ROW" if self.routine.row_by_row else "ACROSS_ROWS"
        pitch = self._stride(self.out, -2)
        yield c.call("add_matrix_products", self.rows, total, pitch, *left, *right, m, k, n, adjoint, order)

    def scatter_sum(self) -> Iterator[c.Statement]:
        total = self._pointer(self.out), self._stride(self.out, -2), self._slots()
        yield c.call("add_by_label", self.rows, *total, *map(self._view, self.operands), *self._lengths(self.out, 2))

    def _slots(self) -> str:
        return "at->slots" if isinstance(self.out.store, Buffer) and self.out.store.layout == "sparse" else "NULL"

    def set_rows(self) -> Iterator[c.Statement]:
        whole = c.product(*map(self.size, self.out.store.shape))
        yield c.call("clear_array", self.addresses.row_start(self.out), whole)
        yield from self.add_rows()

    def add_rows(self) -> Iterator[c.Statement]:
        (table,), strides = self.operands, (self._stride(self.out, axis) for axis in (0, 1))
        rows = self._pointer(table), self._stride(table, 0), *self._lengths(table, 2)
        yield c.call("add_rows_in_use", self.rows, self._pointer(self.out), *strides, *rows)

    def row_sum(self) -> Iterator[c.Statement]:
        (term,), total, (m, n) = self.operands, self._pointer(self.out), self._lengths(self.out, 2)
        if m == 1:
            yield c.call("add_rows", self.rows, total, self._view(term), n)
        else:
            pitches = self._stride(self.out, -2), self._stride(term, -2)
            yield c.call("add_matrices", self.rows, total, pitches[0], self._view(term), pitches[1], m, n)

    def accumulate(self) -> Iterator[c.Statement]:
        totals, terms = (self.addresses.in_rows(each, self.indices) for each in (self.out, *self.operands))
        yield c.call("add_to_totals", self.rows, totals, terms, *self._lengths(self.out, 1))

    # ---- For one row ----

    def lookup(self) -> c.Statement:
        table, label = self.operands
        where = self._pointer(table), self._stride(table, -2), self._element(label)
        return c.call("look_up", self._pointer(self.out), *where, *self._lengths(table, 2))

    def gather(self) -> c.Statement:
        values, label = self.operands
        where = self._pointer(values), self._stride(values, -1), self._element(label)
        return c.Assign(self._element(self.out), c.call("element_at", *where, *self._lengths(values, 1)))

    def matmul(self) -> c.Statement:
        a, b = self.operands
        out = self._pointer(self.out), self._stride(self.out, -2)
        left = self._pointer(a), self._stride(a, -2), self._stride(a, -1)
        args = *out, *left, self._pointer(b), self._stride(b, -2), *self._lengths(a, 2), *self._lengths(b, 1)
        if self.routine.adjoint is None:
            return c.call("multiply_matrices", *args)
        return c.call("multiply_adjoint_matrices", "at", *args)

    def total(self) -> c.Statement:
        return c.call("round_totals", *map(self._pointer, (self.out, *self.operands)), *self._lengths(self.out, 1))

    def final(self) -> c.Statement:
        return c.call("final_value", "at", "row", *self._final_arguments())

    def _final_arguments(self) -> tuple[c.Expr, ...]:
        (ring,) = self.operands
        held = self.addresses.delay(ring.store), self.addresses.offset(ring, self.indices)
        return self._pointer(self.out), *held, *self._lengths(self.out, 1)

    def cumsum(self) -> c.Statement:
        return c.Call("running_sum", self._cumsum_arguments())

    def _cumsum_arguments(self) -> tuple[c.Expr, ...]:
        args: list[c.Expr] = []
        for access in (self.out, *self.operands):
            first = self.size(access.shape[-1] - 1) if self.routine.from_end else 0
            stride = c.product(-1 if self.routine.from_end else 1, self._stride(access, -1))
            args += [self.addresses.in_row(access, [*self.indices, first]), stride]
        return *args, *self._lengths(self.out, 1)

    def lu(self) -> c.Statement:
        return c.call("factor_lu", *self._spaced(), *self._lengths(self.out, 1))

    def solve(self) -> c.Statement:
        transposed = str(self.routine.transposed).lower()
        return c.call("solve_lu", *self._spaced(), *self._lengths(self.out, 2), transposed, self._careful())

    def cholesky(self) -> c.Statement:
        return c.call("factor_cholesky", *self._spaced(), *self._lengths(self.out, 1))

    def transpose(self) -> c.Statement:
        (matrix,), (m, n) = self.operands, self._lengths(self.out, 2)
        out = self._pointer(self.out), self._stride(self.out, -2)
        return c.call("transpose_matrix", *out, self._pointer(matrix), self._stride(matrix, -1), n, m)

    def label(self) -> Written:
        return c.Assign(self._element(self.out), c.call("LABEL", self._port()))

    def length(self) -> Written:
        return c.Assign(self._element(self.out), "LENGTH")

    def step(self) -> c.Statement:
        if not self.operands:
            return c.Assign(self._element(self.out), c.Unary("(real)", "THIS_STEP"))
        return c.Assign(
            self._element(self.out),
            c.Unary("(real)", c.call("clock_time", *map(self._pointer, self.operands), 1, "THIS_STEP")),
        )

    def draw(self) -> c.Statement:
        return c.Call("draw_uniform", self._draw_arguments())

    def _draw_arguments(self) -> tuple[c.Expr, ...]:
        routine, (n,) = self.routine, self._lengths(self.out.as_matrix(), 1)
        step = "THIS_STEP" if routine.level == Level.STEP else -1
        return (
            self._pointer(self.out),
            n,
            self._pointer(*self.operands),
            step,
            routine.stream,
            str(routine.in_training).lower(),
        )

    def state_passed(self) -> c.Statement:
        return c.Assign(self._element(self.out), c.call("WAS_PASSED", self._port()))

    def _port(self) -> str:
        return self.addresses.symbols.stores[self.operands[0].store]
