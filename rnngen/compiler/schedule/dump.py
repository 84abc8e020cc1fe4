"""Prints a `Plan`, for `rnngen build --show plan`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rnngen.compiler.ir.sizes import spell
from rnngen.compiler.ir.types import Shape, Type
from rnngen.compiler.schedule.memory import STILL, Access, Buffer, Distance, Port
from rnngen.compiler.schedule.plan import Part, Phase, Plan
from rnngen.compiler.schedule.work import Apply, Constant, Coordinate, Lanes, Loop, Need, Read, Value, Work

_Names = Mapping[Buffer, str]
_LANES = {
    Lanes.INNERMOST: "lanes along the last axis",
    Lanes.ROWS: "lanes along the rows",
    Lanes.SEQUENCES: "lanes along the sequences",
    Lanes.NONE: "each sequence step by step",
}


def dump_plan(plan: Plan) -> str:
    names: dict[Buffer, str] = {}
    for buffer in plan.buffers:
        is_taken = buffer.name in names.values()
        names[buffer] = f"{buffer.name}#{len(names)}" if is_taken else buffer.name
    lines = ["buffers:"]
    for buffer, name in names.items():
        layout = f", {buffer.layout}" * (buffer.layout != "plain")
        lines.append(f"    {name}: {Type(buffer.shape)}, {buffer.scope.name.lower()}{layout}")
    lines += ["prepare:", *_indented(line for item in plan.prepare for line in _work(item, names))]
    for part, phases in (("forward", plan.forward), ("backward", plan.backward)):
        lines += (line for phase in phases for line in _phase(part, phase, names))
    lines += ["finish:", *_indented(line for item in plan.finish for line in _work(item, names))]
    if plan.bundled:
        lines += ["in bundles:", *_indented(iter(dump_plan(plan.bundled).split("\n")))]
    return "\n".join(lines)


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def _phase(part: str, phase: Phase, names: _Names) -> Iterator[str]:
    part += ", common to all sequences" * (phase.part in (Part.COMMON, Part.COMMON_BACKWARD))
    yield f"{part}, {('for each sequence', 'from the first step', 'from the last step')[phase.direction]}:"
    for stage in phase.stages:
        lines = _indented(line for item in stage.work for line in _work(item, names))
        yield from ("    step by step:", *_indented(lines)) if stage.stepwise else lines


def _work(item: Work, names: _Names) -> Iterator[str]:
    if item.branch:
        yield f"{'if' if item.branch.positive else 'unless'} {_access(item.branch.flag, names)} > 0:"
        yield from _indented(_work(replace(item, branch=None), names))
        return
    if not isinstance(item, Loop):
        operands = ", ".join(_access(operand, names) for operand in item.operands)
        repeats = f" for {_shape(item.repeats)}" * bool(item.repeats)
        yield f"{_access(item.result, names)} = {item.kind.name.lower()}({operands}){repeats}{_when(item.need)}"
        return
    yield f"loop {_shape(item.shape)}, {_LANES[item.lanes]}{_when(item.need)}:"
    words: dict[Value, str] = {each.running: _access(each.to, names) for each in item.reductions}
    for number, value in enumerate(item.values):
        match value:
            case Constant():
                words[value] = f"{float(value.value):g}"
            case Coordinate():
                words[value] = f"coordinate({spell(value.start)}; {', '.join(map(spell, value.steps))})"
            case Read():
                words[value] = _access(value.source, names)
            case Apply():
                words[value] = f"%{number}"
                yield f"    %{number} = {value.function.name.lower()}({', '.join(words[arg] for arg in value.args)})"
    for write in item.writes:
        yield f"    {_access(write.to, names)} = {words[write.value]}{_when(write.need) * (write.need > item.need)}"
    for each in item.reductions:
        yield f"    {words[each.running]} = {words[each.update]}, along the axes {list(each.axes)}"


def _when(need: Need) -> str:
    return f" if {need.name.lower().replace('_', ' ')} are wanted" * (need > Need.ALWAYS)


def _shape(shape: Shape) -> str:
    return f"[{', '.join(map(spell, shape))}]"


def _access(access: Access, names: _Names) -> str:
    """The store, and then `<offset; strides>`, in which P is the pitch."""
    name = f"({access.store})" if isinstance(access.store, Port) else names[access.store]
    name += f"@t{access.time:+}" * bool(access.time)
    offset = f"{_distance(access.offset)}; " * (access.offset != STILL)
    return name + f"<{offset}{', '.join(map(_distance, access.strides))}>" * bool(access.strides or offset)


def _distance(distance: Distance) -> str:
    pitches = {0: "", 1: "P"}.get(distance.pitches, f"({spell(distance.pitches)})P")
    return " + ".join(filter(None, (pitches, spell(distance.elements) * bool(distance.elements)))) or "0"
