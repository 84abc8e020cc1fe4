"""Spells in C where an `Access` is."""

import math
from dataclasses import dataclass

from rnngen.emit.text import Namer
from rnngen.model.graph import Level, Shape
from rnngen.schedule.lowered import squeeze
from rnngen.schedule.plan import Access, Buffer, Plan, Port, Scope

_PORT_NAMES = {
    "param": "{}",
    "input": "{}",
    "state": "{}_initial",
    "output": "{}_out",
    "final_state": "{}_final",
    "gradient": "d{}",
    "cotangent": "d{}_out",
    "state_cotangent": "d{}_final",
    "state_gradient": "d{}_initial",
    "input_gradient": "d{}",
}
_FIRST_ROW = {Scope.CHUNK: "at->chunk", Scope.WHOLE: "at->whole", Scope.KEPT: "at->kept", Scope.SAVED: "at->saved"}
_OPTIONAL = ("cotangent", "output", "input_gradient")


@dataclass(frozen=True)
class Address:
    """Row r starts at `array + (first + index[r]) * stride + offset`, and a matrix's lines are `pitch` apart."""

    name: str
    array: str
    first: str
    index: str
    stride: str
    offset: str
    pitch: str
    padded: bool  # whether a whole vector may be read at its end
    optional: bool  # whether the array may be NULL

    def base(self) -> str:
        """Where row 0 would be, were there no index."""
        return _sum(self.array, _product(self.first, self.stride), self.offset)

    def row(self) -> str:
        return _sum(self.whole_row(), self.offset)

    def whole_row(self) -> str:
        """The start of the row that the value is part of."""
        number = _sum(self.first, f"{self.index}[row]" if self.index else "row")
        distance = _product(number, self.stride)
        return f"optional({self.array}, {distance})" if self.optional else _sum(self.array, distance)


def _sum(*terms: str) -> str:
    return " + ".join(term for term in terms if term not in ("", "0"))


def _product(a: str, b: str) -> str:
    if {a, b} & {"", "0"}:
        return ""
    return a if b == "1" else f"({a}) * {b}" if " + " in a else f"{a} * {b}"


def as_matrix(shape: Shape) -> tuple[int, int]:
    """A vector is one line."""
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def stride_of(buffer: Buffer) -> str:
    """The size of a row, in reals."""
    m, n = as_matrix(buffer.shape)
    if buffer.layout == "packed":
        return f"PACKED({m}, {n})"
    if buffer.layout == "double":
        return f"{m * n} * (int)(sizeof(double) / sizeof(real))"
    if not buffer.shape:
        return "1"
    return f"STRIDE({n})" if m == 1 else f"STRIDE({m} * PAD({n}))"


class Addresses:
    def __init__(self, plan: Plan) -> None:
        in_arrays, in_memory = Namer(), Namer()
        self.names: dict[Buffer | Port, str] = {p: in_arrays(_PORT_NAMES[p.role].format(p.name)) for p in plan.ports}
        self.names |= {buffer: in_memory(buffer.name) for buffer in plan.buffers}

    def of(self, access: Access, level: Level) -> Address:
        """The address for code that has a row for each step, each sequence or the whole call."""
        store, name = access.store, self.names[access.store]
        shape = squeeze(store.shape)
        first = index = ""
        if isinstance(store, Port):
            array, pitch, stride = f"io->{name}", str(as_matrix(shape)[1]), str(math.prod(shape))
            index, stride = ("", "0") if store.level == Level.CALL else ("at->place", stride)
        else:
            array, pitch, stride = f"mem->{name}", f"PAD({as_matrix(shape)[1]})", stride_of(store)
            first = _FIRST_ROW.get(store.scope, "")
            if store.line:
                first = f"line_slot(at, {access.time}, {abs(store.line.offset) + 1})"
            if store.scope in (Scope.CALL, Scope.GRADIENT):
                stride = "0"
            if store.scope == Scope.SEQUENCE and level == Level.STEP:
                index = "at->sequence"
        *line, column = access.start or (0,)
        offset = _sum(*(_product(str(number), pitch) for number in line), str(column))
        optional = isinstance(store, Port) and store.role in _OPTIONAL
        return Address(name, array, first, index, stride, offset, pitch, isinstance(store, Buffer), optional)
