"""Describes a plan's buffers and ports in C: what a package's memory header and an export both need."""

from collections.abc import Sequence
from dataclasses import dataclass

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses, BundledAddresses, is_optional, is_shared, slots
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import Buffer, Port, Role, Scope, Store, as_matrix
from rnngen.compiler.schedule.plan import Ring

_FIRST_ROW: dict[Scope, c.Expr] = {
    Scope.STEP: 0,
    Scope.CHUNK: "at->chunk",
    Scope.WHOLE: "at->whole",
    Scope.SAVED: "at->saved",
    Scope.RECOMPUTABLE: "at->recomputable",
}


@dataclass(frozen=True)
class Member:
    """A member of a struct, and its entry in the table that describes the struct to the engine."""

    name: str
    type: str
    comment: str
    entry: str


def holds_integers(store: Store) -> bool:
    return isinstance(store, Port) and bool(store.classes) and store.role is Role.INPUT


def view_macros(addresses: Addresses, stores: list[Store]) -> list[str]:
    """Where the rows of each lie: see views.h."""
    return [_view_macro(addresses, store) for store in stores if not holds_integers(store)]


def _view_macro(addresses: Addresses, store: Store) -> str:
    name, stride = addresses.symbols.stores[store], addresses.row_stride(store)
    start = addresses.start(store)
    if is_shared(store):
        view = c.call("shared_row", start)
    elif isinstance(store, Port):
        view = c.call("rows_by_place", start, stride)
    elif store.delay:
        name, view = f"{name}(t)", c.call("rows_of_step", start, "t", slots(store), stride)
    elif store.scope is Scope.SEQUENCE and isinstance(addresses, BundledAddresses):
        view = c.call("shared_row", start)  # a group is one bundle
    elif store.scope is Scope.SEQUENCE:
        view = c.call("rows_by_sequence", start, stride)
    else:
        view = c.call("rows_from", start, _FIRST_ROW[store.scope], stride)
    return f"#define VIEW_{name} {c.spell(c.call('optional_rows', view) if is_optional(store) else view)}"


def port_member(addresses: Addresses, port: Port, is_sparse: bool) -> Member:
    axes = port.level - Level.CALL
    shape = [addresses.size(length) for length in (*[port.depth] * (port.depth > 1), *port.shape)]
    return Member(
        addresses.symbols.stores[port],
        "const " * (not port.role.written) + ("label_type" if holds_integers(port) else "real"),
        f"{port.role.word} {_shape(*['batch', 'steps'][:axes], *shape)}",
        _braced(
            port.role.name,
            axes,
            len(shape),
            _braced(*shape or [0]),
            addresses.size(port.classes or 0),
            _boolean(is_sparse),
            _boolean(port.has_gaps),
        ),
    )


def buffer_member(addresses: Addresses, buffer: Buffer) -> Member:
    layout = f", {buffer.layout}" * (buffer.layout != "plain")
    backward, stride = _boolean(buffer.backward), addresses.row_stride(buffer)
    table: Sequence[c.Expr] = 0, 0
    if buffer.layout == "sparse":
        stride, table = addresses.pitch(buffer), [addresses.size(length) for length in buffer.shape]
    return Member(
        addresses.symbols.stores[buffer],
        "real",
        f"{buffer.scope.name} {_shape(*map(addresses.size, buffer.shape))}{layout}",
        _braced(buffer.scope.name, backward, stride, slots(buffer), buffer.checkpoint, *table),
    )


def delay_member(addresses: Addresses, ring: Ring) -> Member:
    buffer, port = ring.buffer, ring.entering or ring.leaving
    assert buffer.delay
    name, depth = addresses.symbols.stores[buffer], int(port.depth) if port else 0
    value = *map(addresses.size, as_matrix(buffer.shape)), addresses.row_stride(buffer)
    entry = _braced(
        c.call("BUFFER", name), int(buffer.delay.offset), _boolean(buffer.backward), depth, *value, slots(buffer)
    )
    return Member(name, "struct delay", str(buffer.delay), entry)


def _boolean(value: bool) -> str:
    return "true" if value else "false"


def _braced(*fields: c.Expr) -> str:
    return f"{{{', '.join(map(c.spell, fields))}}}"


def _shape(*lengths: c.Expr) -> str:
    return "".join(f"[{c.spell(length)}]" for length in lengths) or "scalar"
