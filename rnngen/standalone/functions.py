"""The C functions of an export. A few routines need to be told more than a package's, which can ask the engine."""

from collections.abc import Iterable, Iterator, Sequence

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses, slots
from rnngen.compiler.emit.functions import Functions
from rnngen.compiler.emit.routines import Writer
from rnngen.compiler.schedule.int8 import int8_weights
from rnngen.compiler.schedule.memory import STILL, Buffer, Store
from rnngen.compiler.schedule.plan import Plan, Stage
from rnngen.compiler.schedule.work import Kind, Routine, Work


class ExportFunctions(Functions):
    def __init__(self, plan: Plan, stages: Iterable[Stage], taken: Iterable[str] = (), is_twin: bool = False) -> None:
        self._switched = int8_weights(plan) if is_twin else []
        super().__init__(plan, [(stage, False) for stage in stages], taken)

    @property
    def texts(self) -> list[str]:
        return [c.function_text(function) for function in (*self.transfers, *self.equations)]

    def _statements(self, item: Work) -> Sequence[c.Statement]:
        if isinstance(item, Routine) and item.kind in (Kind.PACK, Kind.FINAL):
            return _Writer(item, self.addresses, False).statements()
        if isinstance(item, Routine) and item.kind is Kind.PRODUCT:
            weights = item.operands[0].store
            if _is_int8(weights) or weights in self._switched:
                return _Writer(item, self.addresses, False).statements()
            if _shares_its_weights(item):
                return _SharedProduct(item, self.addresses, False).statements()
        return super()._statements(item)


def _shares_its_weights(product: Routine) -> bool:
    """Whether it multiplies several vectors of a step, along its last repeat, by one matrix."""
    weights, _ = product.operands
    return bool(product.repeats) and product.repeats[-1] > 1 and weights.strides[-3] == STILL


class _SharedProduct(Writer):
    def __init__(self, routine: Routine, addresses: Addresses, stepwise: bool) -> None:
        super().__init__(routine, addresses, stepwise)
        self.indices[-1] = 0  # so that there is no loop over that repeat
        self.is_repeated = False

    def product(self) -> Iterator[c.Statement]:
        weights, vectors = self.operands
        rows = [part for each in (self.out, vectors) for part in (self._view(each), self._stride(each, -2))]
        sizes = self.size(self.repeats[-1]), *self._lengths(weights, 2)
        yield c.call("multiply_several", *rows, self._pointer(weights), *sizes)


def _is_int8(store: Store) -> bool:
    return isinstance(store, Buffer) and store.layout == "int8"


class _Writer(Writer):
    def pack(self) -> Iterator[c.Statement]:
        packed = self._pointer(self.out), *self._lengths(self.out, 2)
        for matrix, corner in zip(self.operands, self.routine.corners, strict=True):
            if _is_int8(self.out.store):
                assert not corner[0]  # only the backward pass puts matrices below one another
                yield c.call("pack_int8", *packed, self.size(corner[1]), *self._block(matrix))
            else:
                yield c.call("pack", self.rows, *packed, *map(self.size, corner), *self._block(matrix))

    def product(self) -> Iterator[c.Statement]:
        """In int8, or in a twin either way."""
        weights, vector = self.operands
        function = "multiply_int8" if _is_int8(weights.store) else "multiply_either_way"
        views = self._view(self.out), self._view(vector)
        yield c.call(function, self.rows, *views, self._pointer(weights), *self._lengths(weights, 2))

    def final(self) -> c.Statement:
        (held,), addresses = self.operands, self.addresses
        ring = held.store
        assert isinstance(ring, Buffer) and ring.delay
        start = c.plus(addresses.start(ring), addresses.offset(held, self.indices))
        memory = start, slots(ring), addresses.row_stride(ring), "true" if ring.delay.offset < 0 else "false"
        return c.call("final_value", "at", self._pointer(self.out), *memory, *self._lengths(self.out, 1))
