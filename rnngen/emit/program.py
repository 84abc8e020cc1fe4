"""Arranges a `Plan` into the sections and tables of one C file."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from rnngen.emit import routines
from rnngen.emit.addresses import Addresses, stride_of
from rnngen.emit.loops import CONDITIONS, Function, block, equation_comment, unused_parameters, write_loop
from rnngen.emit.text import Namer, comment
from rnngen.model.graph import Level, Node
from rnngen.schedule.naming import name_of
from rnngen.schedule.plan import Buffer, Loop, Phase, Plan, Port, Routine
from rnngen.schedule.sizing import sizing


@dataclass
class Section:
    """One function that calls for work in order, and the loops that it calls."""

    title: str
    name: str
    more: str = ""  # further parameters
    entry: list[str] = field(default_factory=list)  # the lines of the initialiser of its `struct pass`
    loops: list[Function] = field(default_factory=list)
    body: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Member:
    """A member of a struct, and its entry in the table that describes the struct to the engine."""

    name: str
    declaration: str
    comment: str
    entry: str


class ProgramWriter:
    def __init__(self, plan: Plan, dtype: str) -> None:
        self.plan = plan
        self.dtype = dtype
        self.addresses = Addresses(plan)
        self.function_name = Namer(["forward", "backward", "prepare", "finish"])
        self.passes: dict[Phase, str] = {}

    def context(self) -> dict[str, Any]:
        """What program.c.j2 needs."""
        plan = self.plan
        sections = [
            self.once("Once a call: the parameters", "prepare", plan.prepare),
            *self.part("forward", plan.forward),
            *self.part("backward", plan.backward),
            self.once("Once a call: the gradients", "finish", plan.finish),
        ]
        for section in sections:
            section.body[:0] = unused_parameters(section.body, ["mem", "io", "at", *["group"] * bool(section.more)])
        return {
            "ports": [self.port(port) for port in plan.ports],
            "buffers": [self.buffer(buffer) for buffer in plan.buffers] or [_NO_BUFFER],
            "lines": self.lines(),
            "sections": sections,
            "sizing": asdict(sizing(plan)),
        }

    def lines(self) -> list[Member]:
        rings = (ring for phase in (*self.plan.forward, *self.plan.backward) for ring in phase.rings)
        names = {ring: routines.line_name(self.addresses.names[ring.buffer]) for ring in rings}
        return [Member(name, name, "", routines.describe_line(ring)) for ring, name in names.items()]

    def once(self, title: str, name: str, work: Iterable[Loop | Routine]) -> Section:
        section = Section(title, name)
        section.body = self.calls(work, section)
        return section

    def part(self, name: str, phases: Sequence[Phase]) -> list[Section]:
        whole = Section(f"The {name} computation for one group of sequences", name, ", struct group *group")
        sections = []
        for phase in phases:
            if not phase.direction:
                whole.body += self.calls(phase.work, whole)
                continue
            sections.append(self.chunk(name, phase))
            whole.body += [routines.open_line(ring, self.addresses) for ring in phase.rings]
            for item in phase.work:
                if isinstance(item, Routine) and item.node.op == "accumulate":
                    totals = self.addresses.names[item.result.store]
                    whole.body.append(f"clear_totals(at, (double *)mem->{totals}, {item.node.size});")
            whole.body.append(f"sweep(group, &{sections[-1].name}_pass);")
            whole.body += [routines.close_line(ring, self.addresses) for ring in phase.rings if ring.leaving]
        return [*sections, whole]

    def chunk(self, part: str, phase: Phase) -> Section:
        name = self.passes[phase] = self.function_name(f"{part}_chunk")
        direction, start = ("FORWARD", "first") if phase.direction > 0 else ("BACKWARD", "last")
        replays = f"&{self.passes[phase.replays]}_pass" if phase.replays else "NULL"
        section = Section(f"A pass of the {part} computation, from the {start} step", name)
        section.entry = [f"{name}, {direction}, {phase.number}, {replays}"]
        for macro, kind in (("PORT", Port), ("BUFFER", Buffer)):
            used = (f"{macro}({self.addresses.names[store]}), " for store in phase.series if isinstance(store, kind))
            section.entry += [f"(const int[]){{{''.join(used)}END}}"]
        for stage in phase.stages:
            calls = self.calls(stage.work, section, stage.stepwise)
            if stage.stepwise and calls:
                head = "for (struct rows step = steps_of(chunk); next_step(&step, chunk);)"
                calls = block(head, ["const struct rows *at = &step;", *calls])
            section.body += calls
        if any(stage.stepwise and stage.work for stage in phase.stages):
            section.body.insert(0, "const struct rows *chunk = at;")
        return section

    def calls(
        self, work: Iterable[Loop | Routine], section: Section, stepwise: bool = False, unrolled: int = 0
    ) -> list[str]:
        lines: list[str] = []
        for item in work:
            if isinstance(item, Loop):
                name = self.function_name(f"compute_{self.subject(item)}")
                section.loops.append(write_loop(item, name, self.addresses, self.plan.notes, self.dtype, unrolled))
                call = [f"{name}(mem, io, at);"]
            else:
                call = routines.write_routine(item, self.addresses, stepwise)
                lines += self.explanation(item.node)
            if item.need in CONDITIONS:
                head = f"if ({CONDITIONS[item.need]})"
                call = block(head, call) if len(call) > 1 else [f"{head} {call[0]}"]
            lines += call
        return lines

    def explanation(self, node: Node) -> list[str]:
        """The equation that a routine is part of or, if it serves several, what it computes."""
        names, origin = self.plan.notes.names, self.plan.notes.origins.get(node)

        def listed(value: Node) -> str:
            parts = value.args if value.op in ("concat", "packed", "table") else [value]
            known = [name_of(part, names) or "..." for part in parts]
            return known[0] if len(known) == 1 else f"[{', '.join(known)}]"

        if node.op in ("product", "lookup") and len(node.args[0].args) > 1:
            weights, vector = node.args
            formula = f"{listed(weights)}{'' if weights.attr[0].transposed else '.T'} @ {listed(vector)}"
        elif node.op in ("outer_sum", "row_sum") and node in names:
            terms = ", ".join(map(listed, node.args))
            formula = f"{names[node]} += {f'outer({terms})' if node.op == 'outer_sum' else terms}"
        else:
            return [equation_comment(origin)] if origin and node.level > Level.CALL and node.op != "label" else []
        return [f"/* {comment(formula)} */"]

    def subject(self, loop: Loop) -> str:
        """What a loop is named for: the last named values that it writes."""
        names = self.plan.notes.names
        written = {write.value for write in loop.writes}
        named = [names[node] for node in loop.nodes if node in names and node in written and node.attr != "kept"]
        return "_and_".join(dict.fromkeys(named[-2:])) or self.addresses.names[loop.writes[-1].to.store]

    def port(self, port: Port) -> Member:
        name = self.addresses.names[port]
        is_integer = port.classes and port.role == "input"
        axes = port.level - Level.CALL
        shape = (port.depth, *port.shape) if port.depth > 1 else port.shape
        role = "PARAM_GRADIENT" if port.role == "gradient" else port.role.upper()
        return Member(
            name,
            f"{'' if port.written else 'const '}{'label_type' if is_integer else 'real'} *{name}",
            f"{port.role.replace('_', ' ')} {_shape(*'BT'[:axes], *shape)}",
            f"{{{role}, {axes}, {len(shape)}, {{{', '.join(map(str, shape)) or 0}}}, {port.classes or 0}}}",
        )

    def buffer(self, buffer: Buffer) -> Member:
        name = self.addresses.names[buffer]
        slots = abs(buffer.line.offset) + 1 if buffer.line else 0
        fields = (buffer.scope.name, str(buffer.backward).lower(), stride_of(buffer), slots, buffer.checkpoint)
        entry = f"{{{', '.join(map(str, fields))}}}"
        return Member(name, f"real *{name}", f"{buffer.scope.name} {_shape(*buffer.shape)}", entry)


_NO_BUFFER = Member("none", "real *none", "C has no empty struct", "{CALL, false, 1, 0, 0}")


def _shape(*sizes: object) -> str:
    return "".join(f"[{size}]" for size in sizes) or "scalar"


def listing(text: str) -> list[str]:
    """A model file as the lines of a block comment."""
    return [f"     {line}" if line else "" for line in map(comment, text.strip("\n").expandtabs(4).split("\n"))]
