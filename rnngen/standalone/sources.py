"""Writes the three files of an export: NAME.h, NAME.c and NAME_selftest.c."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnngen.emit.addresses import as_matrix, stride_of
from rnngen.emit.program import ProgramWriter, Section, listing
from rnngen.emit.text import Namer, literal, templates
from rnngen.model.graph import Level
from rnngen.schedule.plan import Buffer, Port, Ring
from rnngen.schedule.sizing import sizing
from rnngen.standalone import footprint
from rnngen.standalone.enclose import enclose
from rnngen.standalone.library import library
from rnngen.standalone.literals import braced, listed
from rnngen.standalone.live import Live
from rnngen.standalone.recording import Recording
from rnngen.syntax.numbers import spell
from rnngen.syntax.tree import Source

_MOST_UNROLLED = 32  # columns. At -O2, GCC keeps even a loop of two vectors, and so cannot interleave them.
_PANEL_COLUMNS = 64  # as in templates/standalone/products.h
# Switching the processor's mode takes about as long as 1000 multiply-adds. Below that, switching only in silence
# would make silence much the slower; far above it, or with much to look through, there is nothing to save.
_WATCHED_WORK, _MOST_WATCHED = range(1024, 32768), 256
_SELFTEST_VALUES, _SELFTEST_LEAST_STEPS = 1024, 4  # it has to fit in the target's flash beside the model


@dataclass(frozen=True)
class Argument:
    """One of the caller's arrays."""

    port: Port
    type: str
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
    def description(self) -> str:
        shape = "[steps]" * self.per_step + "".join(f"[{length}]" for length in self.port.shape)
        notes = [f"an index from 0 to {self.port.classes - 1}"] if self.port.classes else []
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
        self.writer = ProgramWriter(live.plan, live.dtype)
        self.names = self.writer.addresses.names
        public = [f"{name}_{word}" for word in ("state", "reset", "step", "run", "selftest")]
        for taken in (*public, *(self.names[ring.buffer] for ring in live.rings)):  # all that the header declares
            self.writer.function_name(taken)
        in_header = Namer(["state", "steps", "I", *public])
        ports = {port: in_header(port.name) for port in live.plan.ports if port.role in ("input", "output")}
        local = Namer([*public, f"{name}_OK"])
        self.arguments = [
            Argument(port, self._type(port), word, local(f"{port.role}_{word}"), self.names[port])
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

    def _type(self, port: Port) -> str:
        return self.real if port.written else "const int32_t" if port.classes else f"const {self.real}"

    def _model(self, constants: Mapping[Buffer, np.ndarray]) -> dict[str, Any]:
        live, source = self.live, self.source
        begin, advance = Section("", "begin"), Section("", "advance")
        begin.body = self.writer.calls(live.each_call, begin)
        advance.body = self.writer.calls(live.each_step, advance, unrolled=_MOST_UNROLLED)
        settings = "".join(f"\n# set: {key} = {spell(value)}" for key, value in sorted(source.settings.items()))
        return {
            "name": self.name,
            "signature": signature(self.name),
            "equations": listing(source.text + settings),
            "dtype": live.dtype,
            "bits": int(live.dtype[-2:]),
            "real": self.real,
            "arguments": self.arguments,
            "spellings": self._spellings(),
            "users_names": [Namer()(word) for word in (*source.declarations, *source.equations)],
            "unknown": literal(np.finfo(live.dtype).max),
            "footprint": footprint.measure(live),
            "periods": footprint.periods(live),
            "library": library([begin, advance]),
            "weights": [self._constant(buffer, constants[buffer]) for buffer in _scalars_last(live.constants)],
            "lines": [self._line(ring) for ring in live.rings],
            "held": [self._variable(buffer) for buffer in _scalars_last(live.held)],
            "working": [self._variable(buffer) for buffer in _scalars_last(live.working)],
            "lines_overrun": footprint.overrun(live, (ring.buffer for ring in live.rings)),
            "held_overrun": footprint.overrun(live, live.held),
            "working_overrun": footprint.overrun(live, live.working),
            "watching": self._watches_for_faint_values(constants),
            "begin": begin,
            "advance": advance,
            "openings": [self._opening(ring) for ring in live.rings if ring.boundary],
        }

    def _spellings(self) -> dict[str, Argument]:
        """The arrays by the names in their macros. Within a longer name, even a keyword may stand as it is."""
        as_written = {each.port.name: each for each in self.arguments if each.port.name.isascii()}
        return as_written | {each.name: each for each in self.arguments}

    def _watches_for_faint_values(self, constants: Mapping[Buffer, np.ndarray]) -> bool:
        """Whether to flush denormals only in steps whose state or inputs are faint, rather than in all."""
        live = self.live
        watched = sum(math.prod(ring.buffer.shape) for ring in live.rings)
        watched += sum(argument.size for argument in self.arguments if not argument.port.written)
        least = np.sqrt(np.finfo(live.dtype).tiny)
        faint_weights = any(((values != 0) & (np.abs(values) < least)).any() for values in constants.values())
        short = sizing(live.plan).row_work in _WATCHED_WORK and watched <= _MOST_WATCHED
        return short and not faint_weights and not live.each_call

    def _constant(self, buffer: Buffer, values: np.ndarray) -> dict[str, str]:
        name, (m, n) = self.names[buffer], as_matrix(buffer.shape)
        if buffer.layout != "packed":
            declaration = f"ALIGNED real {name}[{m}][PAD({n})]" if values.ndim == 2 else _declaration(name, buffer)
            return {"name": name, "declaration": declaration, "initialiser": braced(values)}
        count, rest = divmod(n, _PANEL_COLUMNS)
        parts = {}
        if count:
            panels = values[:, : n - rest].reshape(m, count, _PANEL_COLUMNS).swapaxes(0, 1)
            parts[f"panels[{count}][{m}][PANEL_COLUMNS]"] = panels
        if rest:
            parts[f"rest[{m}][PAD({rest})]"] = values[:, n - rest :]
        declaration = f"struct {{ ALIGNED real {', '.join(parts)}; }} {name}"
        return {"name": name, "declaration": declaration, "initialiser": braced(list(parts.values()))}

    def _variable(self, buffer: Buffer) -> dict[str, Any]:
        """A ragged one has lanes that may be read without having been written. They are ignored, but cleared."""
        name = self.names[buffer]
        ragged = buffer.shape and buffer.shape[-1] * np.dtype(self.live.dtype).itemsize % footprint.WIDEST_BYTES
        return {"name": name, "declaration": _declaration(name, buffer), "ragged": bool(ragged)}

    def _line(self, ring: Ring) -> dict[str, Any]:
        buffer, slots = ring.buffer, footprint.slots(ring)
        m, n = as_matrix(buffer.shape)
        room = f"{slots * m} * {self.name}_PAD({n})" if buffer.shape else slots
        return {"name": self.names[buffer], "slots": slots, "stride": stride_of(buffer), "room": room}

    def _opening(self, ring: Ring) -> str:
        assert ring.boundary
        boundary, (m, n) = self.writer.addresses.of(ring.boundary, Level.SEQUENCE), as_matrix(ring.buffer.shape)
        line = f"mem->{self.names[ring.buffer]}, {footprint.slots(ring)}, {stride_of(ring.buffer)}"
        return f"fill_ring({line}, {boundary.base()}, {boundary.pitch}, {m}, {n});"

    def _recorded(self, title: str, recording: Recording) -> dict[str, Any]:
        per_step = sum(argument.size for argument in self.arguments if argument.per_step)
        steps = min(recording.steps, max(_SELFTEST_LEAST_STEPS, _SELFTEST_VALUES // max(per_step, 1)))
        unknown = np.finfo(self.live.dtype).max
        recorded = []
        for argument in self.arguments:
            name, tolerance = argument.port.name, ""
            if argument.port.written:
                values = np.nan_to_num(recording.outputs[name], nan=float(unknown)).astype(self.live.dtype)
                tolerance = literal(values.dtype.type(recording.tolerances[name][:steps][-1]))
            else:
                values = recording.inputs[name]
            recorded.append((argument, listed(values[:steps] if argument.per_step else values), tolerance))
        return {"name": title, "steps": steps, "arrays": recorded}


def _declaration(name: str, buffer: Buffer) -> str:
    return f"{'ALIGNED ' * bool(buffer.shape)}real {name}[{stride_of(buffer)}]"


def _scalars_last(buffers: list[Buffer]) -> list[Buffer]:
    return sorted(buffers, key=lambda buffer: not buffer.shape)
