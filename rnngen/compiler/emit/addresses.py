"""Says in C where an `Access` is, with the macros of views.h."""

import math
from collections.abc import Sequence

from rnngen.compiler.emit import c
from rnngen.compiler.emit.symbols import Symbols
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.types import count
from rnngen.compiler.schedule.memory import (
    Access,
    Buffer,
    Distance,
    Port,
    Role,
    Scope,
    Store,
    as_matrix,
    matrix_of,
    scope_of,
)

_ALWAYS_PASSED = (Role.PARAM, Role.INPUT, Role.PARAM_GRADIENT)
_PACKED = {"packed": "PACKED", "int8": "PACKED_INT8"}
_MOST_PADDING = 16  # times a value's own size


def is_optional(store: Store) -> bool:
    """Whether its array may be NULL."""
    return isinstance(store, Port) and store.role not in _ALWAYS_PASSED


def is_shared(store: Store) -> bool:
    """Whether it has one row for all."""
    return store.level <= Level.CALL if isinstance(store, Port) else store.scope in (Scope.CALL, Scope.GRADIENT)


def slots(buffer: Buffer) -> int:
    """The steps in a delay's ring, or 0 for any other buffer."""
    return abs(buffer.delay.offset) + (not buffer.in_place) if buffer.delay else 0


class Addresses:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.size = symbols.size
        self._pitches: dict[Store, c.Expr] = {}

    # ---- The layout of a store ----

    def element_type(self, store: Store) -> str:
        return "real"

    def start(self, store: Store) -> str:
        """A pointer to all of it."""
        return f"at->{'arrays' if isinstance(store, Port) else 'memory'}->{self.symbols.stores[store]}"

    def pitch(self, store: Store) -> c.Expr:
        if store not in self._pitches:
            self._pitches[store] = self._pitch(store)
        return self._pitches[store]

    def _pitch(self, store: Store) -> c.Expr:
        if isinstance(store, Buffer) and store.layout in _PACKED:
            return c.call(_PACKED[store.layout], *map(self.size, matrix_of(store.shape)))
        padded = c.call("PAD", self.size(as_matrix(store.shape)[1]))
        return padded if count(store.shape) * _MOST_PADDING < 2**31 else c.Unary("(int64_t)", padded)

    def row_stride(self, store: Store) -> c.Expr:
        """The room that a row takes, in reals."""
        if isinstance(store, Port):
            return self.size(store.depth * math.prod(store.shape))
        if store.layout in _PACKED:
            return c.product(self.size(math.prod(store.shape[:-2])), self.pitch(store))
        if store.layout == "double":
            return c.product(self.size(math.prod(store.shape)), "DOUBLE")
        m, n = map(self.size, as_matrix(store.shape))
        if not store.shape:
            return 1
        return c.call("STRIDE", n if m == 1 else c.product(m, self.pitch(store)))

    def distance(self, store: Store, moves: Sequence[tuple[c.Expr, Distance]]) -> c.Expr:
        """In reals: the sum of each distance, taken so many times."""
        element = "DOUBLE" if isinstance(store, Buffer) and store.layout == "double" else 1
        pitches = c.plus(*(c.product(times, self.size(distance.pitches)) for times, distance in moves))
        elements = c.plus(*(c.product(times, self.size(distance.elements)) for times, distance in moves))
        return c.plus(c.product(pitches, self.pitch(store)), c.product(elements, element))

    # ---- An access. `indices` are the positions along its first axes, and the others are at 0. ----

    def stride(self, access: Access, axis: int) -> c.Expr:
        return self.distance(access.store, [(1, access.strides[axis])])

    def offset(self, access: Access, indices: Sequence[c.Expr] = ()) -> c.Expr:
        return self.distance(access.store, [(1, access.offset), *zip(indices, access.strides, strict=False)])

    def travel(self, access: Access, indices: Sequence[c.Expr]) -> c.Expr:
        """From its first element."""
        return self.distance(access.store, list(zip(indices, access.strides, strict=False)))

    def row_start(self, access: Access) -> c.Expr:
        """The whole of the current row that it is part of."""
        return c.call("SHARED" if is_shared(access.store) else "ROW", self.subject(access))

    def in_row(self, access: Access, indices: Sequence[c.Expr] = ()) -> c.Expr:
        return c.plus(self.row_start(access), self.offset(access, indices))

    def element(self, access: Access, indices: Sequence[c.Expr] = ()) -> c.Index:
        return c.Index(self.row_start(access), self.offset(access, indices))

    def in_rows(self, access: Access, indices: Sequence[c.Expr] = ()) -> c.Expr:
        """As a view of all the rows."""
        view, offset = c.call("ROWS", self.subject(access)), self.offset(access, indices)
        return view if offset == 0 else c.call("shifted", view, offset)

    def each_row(self, level: Level, body: Sequence[c.Statement]) -> c.Statement:
        return c.Block("ONCE" if level <= Level.CALL else "FOR_EACH_ROW", body)

    def array(self, port: Store | None) -> c.Expr:
        return c.call("ARRAY", self.symbols.stores[port]) if port else "NULL"

    def delay(self, ring: Store) -> c.Expr:
        return c.Unary("&", f"delays.{self.symbols.stores[ring]}")

    def subject(self, access: Access) -> c.Expr:
        """The name of its store, with the step if that is a delay."""
        name = self.symbols.stores[access.store]
        is_ring = scope_of(access.store) is Scope.DELAY
        return c.call(name, c.plus("t", int(access.time))) if is_ring else name


class BundledAddresses(Addresses):
    """A buffer that is not shared has a whole vec for each element, and no padding. Distances within it count vecs."""

    def element_type(self, store: Store) -> str:
        return "vec" if _is_bundled(store) else "real"

    def pitch(self, store: Store) -> c.Expr:
        return self.size(as_matrix(store.shape)[1]) if _is_bundled(store) else super().pitch(store)

    def row_stride(self, store: Store) -> c.Expr:
        if not (isinstance(store, Buffer) and _is_bundled(store)):
            return super().row_stride(store)
        return c.product(self.size(math.prod(store.shape)), "DOUBLE" if store.layout == "double" else 1, "LANES")

    def each_row(self, level: Level, body: Sequence[c.Statement]) -> c.Statement:
        """The work of a step is all within one loop over the steps."""
        if level < Level.STEP:
            return super().each_row(level, body)
        return body[0] if len(body) == 1 else c.Block("", body)

    def row_start(self, access: Access) -> c.Expr:
        store = access.store
        if scope_of(store) in (Scope.STEP, Scope.DELAY):
            earlier = c.product(abs(int(access.time)), self.size(math.prod(store.shape)))
            return c.plus(c.call("LOCAL", self.symbols.stores[store]), earlier)
        return c.call("BUNDLE", self.subject(access)) if _is_bundled(access.store) else super().row_start(access)

    def in_rows(self, access: Access, indices: Sequence[c.Expr] = ()) -> c.Expr:
        view, offset = c.call("ROWS", self.subject(access)), self.offset(access, indices)
        return (
            view
            if offset == 0
            else c.call("shifted", view, c.product(offset, "LANES" if _is_bundled(access.store) else 1))
        )


def _is_bundled(store: Store) -> bool:
    return isinstance(store, Buffer) and not is_shared(store)
