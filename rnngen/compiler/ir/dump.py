"""Prints a graph, one node to a line: `%4 = sum(%3, axes=(1,)) : real[H], step`."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum

from rnngen.compiler.ir.delays import Delays, delay_of, reachable
from rnngen.compiler.ir.graph import Node, Op
from rnngen.compiler.ir.notes import Notes
from rnngen.compiler.ir.ops import Number
from rnngen.compiler.ir.sizes import Size, spell
from rnngen.compiler.ir.types import Type


def dump_graph(results: Mapping[str, Node], delays: Delays, notes: Notes) -> str:
    nodes = reachable(results.values(), delays)
    words = {node: str(node.op.value) for node in nodes if isinstance(node.op, Number)}
    lines = []
    for number, node in enumerate(node for node in nodes if node not in words):
        words[node] = f"%{number}"
        parts = [*(words[arg] for arg in node.args), *_attributes(node.op)]
        line = f"%{number} = {node.op.name}({', '.join(parts)}) : {node.type}, {node.level.name.lower()}"
        lines.append(line + (f"  # {notes.names[node]}" if node in notes.names else ""))
    for delay in dict.fromkeys(filter(None, map(delay_of, nodes))):
        lines.append(f"delay {delay}: source {words[delays[delay].source]}, boundary {words[delays[delay].boundary]}")
    return "\n".join([*lines, *(f"{name}: {words[node]}" for name, node in results.items())])


def _attributes(op: Op) -> list[str]:
    """Less what is a default, or is plain from the rest of the line."""
    defaults: dict[str, object] = {field.name: field.default for field in fields(op)} if is_dataclass(op) else {}
    shown = {
        name: value
        for name, value in op.attributes.items()
        if name not in ("shape", "type", "level", "kind") and value != defaults.get(name, MISSING)
    }
    is_plain = len(shown) == 1 and not isinstance(next(iter(shown.values())), int | tuple)
    return [f"{'' if is_plain else f'{name}='}{_spelled(value)}" for name, value in shown.items()]


def _spelled(value: object) -> str:
    if isinstance(value, Op | Enum):
        return value.name.lower()
    if isinstance(value, tuple) and not isinstance(value, Type):
        return f"({', '.join(map(_spelled, value))}{',' * (len(value) == 1)})"
    return spell(value) if isinstance(value, Size) else str(value)
