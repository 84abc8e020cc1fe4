"""Writes the three files of an export: NAME.h, NAME.c and NAME_selftest.c."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnngen.emit import c
from rnngen.emit.addresses import as_matrix, slots
from rnngen.emit.functions import Functions
from rnngen.emit.memory import view_macros
from rnngen.emit.text import Namer, listing, literal, templates
from rnngen.ir.graph import Level
from rnngen.ir.ops import CLOCK
from rnngen.schedule.memory import Buffer, Port, Role
from rnngen.schedule.plan import Ring
from rnngen.schedule.sizing import sizing
from rnngen.standalone import footprint
from rnngen.standalone.enclose import enclose
from rnngen.standalone.library import library
from rnngen.standalone.literals import braced, listed
from rnngen.standalone.live import Live
from rnngen.standalone.recording import SEED, Recording
from rnngen.syntax.numbers import spell
from rnngen.syntax.tree import Source

_PANEL_COLUMNS = 64  # of packed weights: see templates/standalone/one_row.h
# Switching the processor's mode takes about as long as 1000 multiply-adds. Below that, switching only in silence
# would make silence much the slower; far above it, or with much to look through, there is nothing to save.
_WATCHED_WORK, _MOST_WATCHED = range(1024, 32768), 256
_SELFTEST_VALUES, _SELFTEST_LEAST_STEPS = 1024, 4  # it has to fit in the target's flash beside the model


@dataclass(frozen=True)
class Argument:
    """One of the caller's arrays."""

    port: Port
    type: str
    inner_type: str  # in `struct arrays`, where an index that is written is a real
    name: str  # in the header's macros
    local: str  # as a parameter, where the user's own name could hide one of ours, or be a macro of theirs
    member: str  # of `struct arrays`

    @property
    def size(self) -> int:
        return math.prod(self.port.shape)

    @property
    def per_step(self) -> bool:
        return self.port.level == Level.STEP

    @property
    def is_converted(self) -> bool:
        return self.type != self.inner_type

    @property
    def description(self) -> str:
        shape = "[steps]" * self.per_step + "".join(f"[{length}]" for length in self.port.shape)
        notes = [f"an index from 0 to {self.port.classes - 1}"] if self.port.classes else []
        notes += [f"{'negative' if self.port.classes else 'NaN'} where missing"] * self.port.has_gaps
        notes += ["indices"] * self.is_converted
        notes += [] if self.per_step else ["one for the whole sequence, passed to every call"]
        return f"{self.local}{shape or '[1]'}{': ' * bool(notes)}{', '.join(notes)}"


def signature(name: str) -> str:
    """In the first line of each file. It tells an earlier export, which may be replaced, from the user's own work."""
    return f"Written by `rnngen export` for {name}; edit the model, not this file."


def file_names(name: str) -> tuple[str, str, str]:
    return f"{name}.h", f"{name}.c", f"{name}_selftest.c"


class SourceWriter:
    def __init__(self, source: Source, live: Live, name: str) -> None:
        self.source, self.live, self.name = source, live, name
        self.real = "float" if live.dtype == "float32" else "double"
        public = [f"{name}_{word}" for word in ("state", "reset", "seed", "step", "run", "selftest")]
        macros = [f"{name}_{word}" for word in ("OK", "BAD_INDEX", "LANES", "PAD", "STATE_BYTES", "STACK_BYTES")]
        self.functions = Functions(live.plan, [(live.each_call, False), (live.each_step, False)], public + macros)
        self.addresses, self.names = self.functions.addresses, self.functions.symbols.stores
        in_header = Namer(["state", "steps", "I", *public])
        passed = [port for port in live.plan.ports if port.role in (Role.INPUT, Role.OUTPUT)]
        self.clock = next((port for port in passed if port.name == CLOCK), None)  # it is kept in the state
        ports = {port: in_header(port.name) for port in passed if port != self.clock}
        local = Namer([*public, f"{name}_OK"])
        self.arguments = [
            Argument(port, *self._types(port), word, local(f"{port.role.word}_{word}"), self.names[port])
            for port, word in ports.items()
        ]

    def files(self, constants: Mapping[Buffer, np.ndarray], recordings: Mapping[str, Recording]) -> dict[str, str]:
        context = self._model(constants)
        context["sequences"] = [self._recorded(name, recording) for name, recording in recordings.items()]
        environment = templates()
        environment.filters["enclose"] = enclose
        return {
            file: environment.get_template(f"standalone/{template}.j2").render(context)
            for file, template in zip(file_names(self.name), ("model.h", "model.c", "selftest.c"), strict=True)
        }

    def _types(self, port: Port) -> tuple[str, str]:
        if port.role.written:
            return "int32_t" if port in self.live.index_outputs else self.real, self.real
        return ("const int32_t",) * 2 if port.classes else (f"const {self.real}",) * 2

    def _model(self, constants: Mapping[Buffer, np.ndarray]) -> dict[str, Any]:
        live, source = self.live, self.source
        functions, ports = self.functions, [argument.port for argument in self.arguments]
        ports += [self.clock] if self.clock else []
        buffers = [*live.constants, *(ring.buffer for ring in live.rings), *live.held, *live.working]
        settings = "".join(f"\n# set: {key} = {spell(value)}" for key, value in sorted(source.settings.items()))
        return {
            "name": self.name,
            "signature": signature(self.name),
            "equations": listing(source.text + settings),
            "dtype": live.dtype,
            "bits": int(live.dtype[-2:]),
            "real": self.real,
            "arguments": self.arguments,
            "clock": self.clock and self.names[self.clock],
            "draws": source.draws,
            "seed": SEED,
            "spellings": self._spellings(),
            "users_names": [Namer()(word) for word in (*source.declarations, *source.equations)],
            "unknown": literal(np.finfo(live.dtype).max),
            "footprint": footprint.measure(live),
            "periods": footprint.periods(live),
            "library": library(live.each_call.work + live.each_step.work, has_clock=bool(self.clock)),
            "weights": [self._constant(buffer, constants[buffer]) for buffer in _scalars_last(live.constants)],
            "delays": [self._delay(ring.buffer) for ring in live.rings],
            "held": [self._variable(buffer) for buffer in _scalars_last(live.held)],
            "working": [self._variable(buffer) for buffer in _scalars_last(live.working)],
            "delays_overrun": footprint.overrun(live, (ring.buffer for ring in live.rings)),
            "held_overrun": footprint.overrun(live, live.held),
            "working_overrun": footprint.overrun(live, live.working),
            "watching": self._watches_for_faint_values(constants),
            "panel_columns": _PANEL_COLUMNS,
            "sizes": functions.symbols.enumerators,
            "views": view_macros(self.addresses, [*ports, *buffers]),
            "functions": [c.function_text(function) for function in (*functions.transfers, *functions.equations)],
            "begin": list(c.lines(functions.calls(live.each_call))),
            "advance": list(c.lines(functions.calls(live.each_step))),
            "openings": list(c.lines(self._opening(ring) for ring in live.rings if ring.boundary)),
        }

    def _spellings(self) -> dict[str, Argument]:
        """The arrays by the names in their macros. Within a longer name, even a keyword may stand as it is."""
        as_written = {each.port.name: each for each in self.arguments if each.port.name.isascii()}
        return as_written | {each.name: each for each in self.arguments}

    def _watches_for_faint_values(self, constants: Mapping[Buffer, np.ndarray]) -> bool:
        """Whether to flush denormals only in steps whose state or inputs are faint, rather than in all."""
        live = self.live
        watched = sum(math.prod(ring.buffer.shape) for ring in live.rings)
        watched += sum(argument.size for argument in self.arguments if not argument.port.role.written)
        least = np.sqrt(np.finfo(live.dtype).tiny)
        faint_weights = any(((values != 0) & (np.abs(values) < least)).any() for values in constants.values())
        short = sizing(live.plan).row_work in _WATCHED_WORK and watched <= _MOST_WATCHED
        return short and not faint_weights and not live.each_call.work

    def _constant(self, buffer: Buffer, values: np.ndarray) -> dict[str, str]:
        name, (m, n) = self.names[buffer], as_matrix(buffer.shape)
        if buffer.layout == "packed":
            declaration, initialiser = self._packed(buffer, values)
        elif m > 1:
            declaration = f"ALIGNED real {name}[{self._size(m)}][PAD({self._size(n)})]"
            initialiser = braced(values.reshape(m, n))
        else:
            declaration, initialiser = self._declaration(buffer), braced(values)
        return {"name": name, "declaration": declaration, "initialiser": initialiser}

    def _packed(self, buffer: Buffer, values: np.ndarray) -> tuple[str, str]:
        """A struct of panels for each matrix."""
        k, n = (1, 1, *buffer.shape)[-2:]
        count, rest = divmod(n, _PANEL_COLUMNS)
        matrices, parts = values.reshape(-1, k, n), {}
        if count:
            panels = matrices[..., : n - rest].reshape(-1, k, count, _PANEL_COLUMNS).swapaxes(1, 2)
            parts[f"panels[{count}][{self._size(k)}][PANEL_COLUMNS]"] = panels
        if rest:
            parts[f"rest[{self._size(k)}][PAD({rest})]"] = matrices[..., n - rest :]
        declaration = f"struct {{ ALIGNED real {', '.join(parts)}; }} {self.names[buffer]}[{len(matrices)}]"
        return declaration, braced([list(each) for each in zip(*parts.values(), strict=True)])

    def _size(self, size: int) -> str:
        return c.spell(self.addresses.size(size))

    def _declaration(self, buffer: Buffer) -> str:
        room = c.spell(self.addresses.row_stride(buffer))
        return f"{'ALIGNED ' * bool(buffer.shape)}real {self.names[buffer]}[{room}]"

    def _variable(self, buffer: Buffer) -> dict[str, Any]:
        """A ragged one has lanes that may be read without having been written. They are ignored, but cleared."""
        name = self.names[buffer]
        ragged = buffer.shape and buffer.shape[-1] * np.dtype(self.live.dtype).itemsize % footprint.WIDEST_BYTES
        return {"name": name, "declaration": self._declaration(buffer), "ragged": bool(ragged)}

    def _delay(self, buffer: Buffer) -> dict[str, Any]:
        m, n = as_matrix(buffer.shape)
        room = f"{slots(buffer) * m} * {self.name}_PAD({n})" if buffer.shape else slots(buffer)
        stride = c.spell(self.addresses.row_stride(buffer))
        return {"name": self.names[buffer], "slots": slots(buffer), "stride": stride, "room": room}

    def _opening(self, ring: Ring) -> c.Statement:
        assert ring.boundary
        buffer, addresses = ring.buffer, self.addresses
        memory = f"at->memory->{self.names[buffer]}", slots(buffer), addresses.row_stride(buffer)
        boundary = addresses.in_row(ring.boundary), addresses.stride(ring.boundary, 0)
        return c.call("fill_ring", *memory, *boundary, *map(addresses.size, as_matrix(buffer.shape)))

    def _recorded(self, title: str, recording: Recording) -> dict[str, Any]:
        per_step = sum(argument.size for argument in self.arguments if argument.per_step)
        steps = min(recording.steps, max(_SELFTEST_LEAST_STEPS, _SELFTEST_VALUES // max(per_step, 1)))
        unknown = np.finfo(self.live.dtype).max
        recorded = []
        for argument in self.arguments:
            name, tolerance = argument.port.name, ""
            if argument.port.role.written:
                values = np.nan_to_num(recording.outputs[name], nan=float(unknown)).astype(self.live.dtype)
                tolerance = literal(values.dtype.type(recording.tolerances[name][:steps][-1]))
            else:
                values = recording.inputs[name]
            recorded.append((argument, listed(values[:steps] if argument.per_step else values), tolerance))
        return {"name": title, "steps": steps, "arrays": recorded}


def _scalars_last(buffers: list[Buffer]) -> list[Buffer]:
    return sorted(buffers, key=lambda buffer: not buffer.shape)
