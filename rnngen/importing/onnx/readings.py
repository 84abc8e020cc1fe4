"""A graph does not say which axis is time. So this tries each reading of it, until one agrees with the original.

In a graph of whole sequences time is an axis of the inputs. In a graph of one step it is the order of the calls.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnngen.errors import ModelError, VerificationError
from rnngen.importing.network import Network, NetworkError
from rnngen.importing.onnx.comparison import Draft, compare, splits_along
from rnngen.importing.onnx.elements import CannotContinue, Tensor, TooFewSteps, Untranslatable
from rnngen.importing.onnx.interface import Interface, interface_of
from rnngen.importing.onnx.original import Original, Refused
from rnngen.importing.onnx.ports import Size
from rnngen.importing.onnx.topology import all_nodes, is_a_cell
from rnngen.importing.onnx.translation import Translation
from rnngen.importing.onnx.writer import Writer, quoted, squeezed

# For an open number of steps. They are prime, so that no other size is mistaken for one, and come in pairs, so that
# what depends on that number shows.
_STAND_INS = ((31, 37), (307, 311), (4993, 4999))


class _Time(NamedTuple):
    size: Size
    axes: dict[str, int]  # of the inputs that have it


class _NotTime(Untranslatable):
    """Nothing runs along the axis."""


def read(file: Path, state: Mapping[str, str], fix: Mapping[str, Any], shape: Mapping[str, Sequence[int]]) -> Network:
    original = Original(file)
    interface = interface_of(original.graph, state, fix, shape)
    stateless = interface._replace(states={name: output for name, output in state.items() if output})
    reasons: dict[Size, str] = {}
    for time in _candidates(original, interface, shape):
        for each in (interface, stateless)[: 1 + isinstance(time.size, str)]:
            try:
                return _checked(original, each, _draft(original, each, time), time, reasons)
            except (Untranslatable, VerificationError, Refused, ModelError) as reason:
                is_likely = isinstance(time.size, str) or not (reasons or interface.states)  # to be meant as time
                if is_likely and not isinstance(reason, _NotTime):
                    reasons[time.size] = str(reason)
                if not isinstance(reason, CannotContinue):
                    break
    try:
        return _checked(original, interface, _draft(original, interface, None), None, reasons)
    except (Untranslatable, Refused, ModelError) as error:
        fault = error.message if isinstance(error, ModelError) else str(error)
        if not _open_sizes(interface):
            raise NetworkError(f"it cannot be imported:\n{_indented(fault)}") from None
        others = [line for line in _why_not_time(reasons) if not line.endswith(_indented(fault))]
        lines = [*others, f"With its open sizes at 1:\n{_indented(fault)}", "Settle the sizes with --shape"]
        raise NetworkError("\n".join(["it cannot be imported.", *lines])) from None


def _why_not_time(reasons: Mapping[Size, str]) -> list[str]:
    return [f"The open size {quoted(str(size))} cannot be time:\n{_indented(why)}" for size, why in reasons.items()]


def _open_sizes(interface: Interface) -> list[str]:
    return list(dict.fromkeys(size for port in interface.data for size in port.sizes or () if isinstance(size, str)))


def _candidates(original: Original, interface: Interface, settled: Mapping[str, Any]) -> Iterator[_Time]:
    """The open sizes. Then the fixed ones, as of the example that the network was exported with."""
    ports = [port for port in interface.data if port.name not in settled]
    sizes: list[tuple[Size, int]] = [(size, -1) for size in _open_sizes(interface)]
    if ports[:1] == interface.data[:1] and any(map(is_a_cell, all_nodes(original.graph))):
        sizes += [(size, axis) for axis, size in enumerate(ports[0].sizes or ()) if isinstance(size, int) and size > 1]
    for size, place in sizes:  # a number, unlike a name, may be equal by chance, so its place must be too
        axes = ((port.name, axis, own) for port in ports for axis, own in enumerate(port.sizes or ()))
        yield _Time(size, {name: axis for name, axis, own in axes if own == size and place in (-1, axis)})


def _draft(original: Original, interface: Interface, time: _Time | None) -> Draft:
    if not time or isinstance(time.size, int):
        return _translated(original, interface, time, int(time.size) if time else 0)
    for pair in _STAND_INS:
        try:
            one, other = (_translated(original, interface, time, steps) for steps in pair)
        except TooFewSteps:
            if pair is _STAND_INS[-1]:
                raise
            continue
        if one.text == other.text and all(np.array_equal(one.params[name], other.params[name]) for name in one.params):
            return one
    raise Untranslatable("it computes with the number of steps itself")


def _translated(original: Original, interface: Interface, time: _Time | None, steps: int) -> Draft:
    writer = Writer(steps, "float64" if any(port.dtype == "float64" for port in interface.inputs) else "float32")
    graph, axes = original.graph, time.axes if time else {}
    wanted = [each.name for each in graph.output if each.name not in interface.states.values()]
    names = {port.name: writer.name(port.name) for port in interface.data}
    outputs = {name: writer.name(name) for name in wanted or [each.name for each in graph.output]}

    given, states = {name: Tensor(array, True, name) for name, array in interface.fixed.items()}, {}
    for port in interface.inputs:
        shape, axis = port.shape({}), axes.get(port.name)
        shape = tuple(1 if place == axis else length for place, length in enumerate(shape))
        value = writer.value(squeezed(shape), axis is not None, name=names.get(port.name) or writer.name(port.name))
        numbers = value.numbers.reshape(shape)
        given[port.name] = Tensor(numbers if axis is None else writer.elements.over_time(value, numbers, axis))
        if port.name in interface.states:
            states[port.name] = value
            writer.states.append(value)
        else:
            writer.inputs.append(value)
        if port.dtype.kind in "biu":
            writer.whole_numbers[value.name] = range(2)
    results = Translation(writer, original.opset).outputs(graph, given)

    writer.begin("output")
    ours, strides = {}, {}
    for name, own in outputs.items():
        if not results[name].array.size:
            raise Untranslatable(f"the output {quoted(name)} is empty")
        numbers, along = writer.elements.at_one_step(writer.numbers(results[name], kind="fixed"))
        ours[own] = Tensor(numbers)
        if along:
            strides[name] = along[1] * math.prod(numbers.shape[along[0] + 1 :])
    if time:
        crosses_steps = writer.sums_steps or writer.elements.reach or writer.elements.reads_ends
        if not (writer.recurs or (crosses_steps and isinstance(time.size, str))):
            raise _NotTime
        if interface.states and len(strides) < len(outputs):
            raise CannotContinue("it has both state and an output for the whole block")
    for name, value in states.items():
        if results[output := interface.states[name]].array.size != value.size:
            raise Untranslatable(f"the output {quoted(output)} has another size than its state input {quoted(name)}")
    following = [
        (value, writer.numbers(results[interface.states[name]], kind="fixed")) for name, value in states.items()
    ]
    series = [own for name, own in outputs.items() if name in strides or not time]
    text, params = writer.finish(ours, series, following, "Imported from ONNX.")
    return Draft(
        text, params, names, outputs, axes, strides, writer.elements.reach, writer.sums_steps, writer.whole_numbers
    )


def _checked(
    original: Original, interface: Interface, draft: Draft, time: _Time | None, reasons: Mapping[Size, str]
) -> Network:
    """`reasons` says why other axes are not time."""
    steps, error = compare(original, interface, draft, time and time.size)
    sizes: dict[Size, int] = {time.size: steps} if time else {}
    for size in (size for size in _open_sizes(interface) if size not in sizes):
        if not splits_along(original, interface, size, sizes):
            raise Refused(f"its open size {quoted(size)} is not that of a batch")
    if time:
        axes = ", ".join(f"axis {axis} of {quoted(name)}" for name, axis in time.axes.items())
        notes = [f"time runs along {axes}"]
        if isinstance(time.size, int) and draft.sums_steps:
            notes.append(
                f"it sums over time, and the graph fixes {time.size} steps. Where it divides by their number, write T "
                "for that before you run other lengths"
            )
    else:
        notes = ["a step is one call of the original", *_why_not_time(reasons)]
    notes += [
        f"state, which starts at zero: {quoted(name)} from {quoted(output)}"
        for name, output in interface.states.items()
    ]
    renamed = [*draft.names.items(), *draft.outputs.items()]
    notes += [f"{quoted(name)} is now {own}" for name, own in renamed if name != own]
    notes.append(f"over {steps} steps it differs from the original by at most {error:.1e} of an output's size")
    return Network(draft.text, draft.params, tuple(notes))


def _indented(lines: str) -> str:
    return "\n".join(f"  {line}" for line in lines.splitlines())
