"""How much memory an export takes, on each kind of target."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rnngen.compiler.emit.addresses import slots
from rnngen.compiler.ir.ops import CLOCK
from rnngen.compiler.schedule.memory import Access, Buffer, Role, as_matrix
from rnngen.compiler.schedule.work import Apply, Kind, Loop, Work
from rnngen.standalone import int8_weights
from rnngen.standalone.live import Live

WIDEST_BYTES = 64
_VECTOR_BYTES = (0, 16, WIDEST_BYTES)  # none, aarch64 and x86, as in model.h.j2
_FRAME_BYTES = 384  # return addresses, saved registers, the red zone, and the C library's sine of a huge angle
_DRAWING = 2 * 6 * 16  # a `struct philox`, and as much again for its rounds
_SPILLED_VECTORS = 48  # a product's sums and the constants of the functions, besides one for each fused value


@dataclass(frozen=True)
class Footprint:
    """In bytes. The tuples are for no vectors, aarch64 and x86."""

    weights: int  # without padding
    state: tuple[int, ...]  # for a model that cannot stream, the workspace of an empty sequence
    stack: tuple[int, ...]
    each_step: tuple[int, ...]  # what a step adds to that workspace
    loaded: tuple[int, ...]  # all that loading prepares, with room to align it


def periods(live: Live) -> list[int]:
    """The state counts steps modulo each of these. Products use 2, to take turns in direction."""
    return sorted({2, *(slots(ring.buffer) for ring in live.rings)})


def overrun(live: Live, buffers: Iterable[Buffer]) -> bool:
    """Whether one of them is read from the middle of a vector, so that a load may pass its end."""
    lanes = WIDEST_BYTES // np.dtype(live.dtype).itemsize
    return not {access.store for access in live.reads if _starts_within(access, lanes)}.isdisjoint(buffers)


def _starts_within(access: Access, lanes: int) -> bool:
    return any(distance.elements % lanes for distance in (access.offset, *access.strides[:-1]))


def measure(live: Live) -> Footprint:
    size = np.dtype(live.dtype).itemsize
    widths = [max(1, width // size) for width in _VECTOR_BYTES]
    weights = size * _struct(live.constants, 1)
    # A workspace and loaded weights have a vector to spare at either end: to align them, and for loads that run over.
    return Footprint(
        weights,
        state=tuple(
            _state(live, n, size) if live.streams else size * (_struct(live.delays, n) + 3 * n) for n in widths
        ),
        stack=tuple(_stack(live, n, size) for n in widths),
        each_step=tuple(size * _struct(live.series, n * any(each.shape for each in live.series) or 1) for n in widths),
        loaded=tuple(size * (_struct(live.prepared, n) + 2 * n) for n in widths),
    )


def _struct(buffers: Iterable[Buffer], lanes: int) -> int:
    """The reals in one that is aligned to vectors, and has its scalars last."""
    reals = sum((slots(buffer) or 1) * _padded(buffer, lanes) for buffer in buffers)
    return int(reals + -reals % lanes)


def _padded(buffer: Buffer, lanes: int) -> int:
    if buffer.layout == "int8":
        return int8_weights.room(buffer, lanes)
    m, n = (1, 2 * math.prod(buffer.shape)) if buffer.layout == "double" else as_matrix(buffer.shape)
    return m * (n + -n % lanes) if buffer.shape else n


def _state(live: Live, lanes: int, size: int) -> int:
    reals = sum(slots(ring.buffer) * _padded(ring.buffer, lanes) for ring in live.rings)
    reals += lanes * overrun(live, live.delays)
    clock = [port for port in live.plan.ports if port.name == CLOCK]
    reals += sum(port.shape[0] for port in clock)
    total = size * reals + 4 * (2 * len(clock) + len(periods(live)) + 1 + any(ring.boundary for ring in live.rings))
    return total + (-total % size if reals else 0)


def _stack(live: Live, lanes: int, size: int) -> int:
    arrays = sum(max(lanes, _padded(buffer, lanes)) for buffer in (*live.held, *live.working))
    arrays += sum(math.prod(port.shape) for port in live.plan.ports if port.role is Role.INPUT)
    arrays += sum(int8_weights.stack_room(buffer, lanes) for buffer in live.int8)
    fused = max(_fused(live.work), _fused(live.plan.prepare) * live.loadable)
    pointers = 8 * (len(live.plan.buffers) + len(live.plan.ports))
    arrays += sum(math.prod(port.shape) for port in live.index_outputs)
    arrays += _DRAWING * any(getattr(item, "kind", None) is Kind.DRAW for item in live.plan.work)
    total = size * (arrays + lanes * (fused + _SPILLED_VECTORS)) + pointers + _FRAME_BYTES
    return total + -total % 64


def _fused(work: Iterable[Work]) -> int:
    return sum(isinstance(value, Apply) for loop in work if isinstance(loop, Loop) for value in loop.values)
