"""`RNN`, `GRU` and `LSTM`. Each cell is a `def`, which runs over time, for one step, or in a loop across an axis.

The sequences of a batch within one step are the columns of the state, so that one `def` serves vectors and matrices.
"""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from rnngen.importing.onnx.elements import NUMBER, CannotContinue, Tensor, Untranslatable
from rnngen.importing.onnx.operands import Call, Operands
from rnngen.importing.onnx.operators.elementwise import FORMULAS, combined, with_settings
from rnngen.importing.onnx.operators.products import contracted
from rnngen.importing.onnx.spelling import listed
from rnngen.importing.onnx.writer import Writer, literal

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_Activation = Callable[[str], str]


class _Cell(NamedTuple):
    """Its `def` takes `a`, which is the input's share of the gates, then the states, and then the weights."""

    lines: list[str]  # which leave the new states under their own names
    states: str
    weights: dict[str, Tensor]  # matrices, and vectors with a value for each unit


def _activations(kind: str, call: Call, directions: int) -> Iterator[_Activation]:
    names = {name.lower(): name for name, (formula, _) in FORMULAS.items() if "{1}" not in formula}
    given = {key: iter(call.setting(f"activation_{key}", [])) for key in ("alpha", "beta")}
    for name in call.setting("activations", _ACTIVATIONS[kind] * directions):
        if name.lower() not in names:
            raise Untranslatable(f"it has the unknown activation {name!a:.40}")
        formula, defaults = FORMULAS[names[name.lower()]]
        formula = with_settings(
            formula, {key: next(given.get(key, iter(())), usual) for key, usual in defaults.items()}
        )
        is_a_call = formula == f"{name.lower()}({{0}})"
        yield (formula if is_a_call else f"({formula.replace('{0}', '({0})')})").format


def _cell(kind: str, call: Call, way: int, activations: list[_Activation]) -> _Cell:
    limit, weights = call.setting("clip"), {"W": call[2][way]}

    def gate(text: str, activation: int = 0) -> str:
        bound = literal(np.float32(limit or 0)).strip("()")
        return activations[activation](f"clip({text}, -{bound}, {bound})" if limit else text)

    if kind == "RNN":
        return _Cell([f"h = {gate('a + W @ h')}"], "h", weights)
    if kind == "GRU":
        lines = ["a_z, a_r, a_n = split(a, 3)"]
        if call.setting("linear_before_reset"):
            lines += ["h_z, h_r, h_n = split(W @ h, 3)", f"z = {gate('a_z + h_z')}", f"r = {gate('a_r + h_r')}"]
            if bias := call.optional(3):
                weights["b_hn"] = bias[way, -call[2].shape[2] :]
            lines.append(f"n = {gate('a_n + r * (h_n + b_hn)' if bias else 'a_n + r * h_n', 1)}")
        else:
            lines += ["W_z, W_r, W_n = split(W, 3)", f"z = {gate('a_z + W_z @ h')}", f"r = {gate('a_r + W_r @ h')}"]
            lines.append(f"n = {gate('a_n + W_n @ (r * h)', 1)}")
        return _Cell([*lines, "h = n + z * (h - n)"], "h", weights)
    lines, sums = ["i, o, f, g = split(a + W @ h, 4)"], {name: name for name in "iof"}
    if peepholes := call.optional(7):
        weights["p"] = peepholes[way]
        lines, sums = [*lines, "p_i, p_o, p_f = split(p, 3)"], {name: f"{name} + p_{name} * c" for name in "iof"}
    keep = f"(1 - {gate(sums['i'])})" if call.setting("input_forget") else gate(sums["f"])
    lines += [f"c = {keep} * c + {gate(sums['i'])} * {gate('g', 1)}", f"h = {gate(sums['o'])} * {activations[2]('c')}"]
    return _Cell(lines, "hc", weights)


def _from_the_input(kind: str, call: Call, way: int, x: Tensor) -> Tensor:
    """[position, batch, gates], with all of the bias that can be added ahead."""
    product = contracted(call.writer, "sbg", (x, "sbi"), (call[1][way], "gi"), role="U")
    if not (bias := call.optional(3)):
        return product
    first, second = np.split(bias.array[way].copy(), 2)
    if kind == "GRU" and call.setting("linear_before_reset"):
        second[-call[2].shape[2] :] = 0
    terms = [Tensor(first + second, True, bias.origin)] if bias.is_known else [Tensor(first), Tensor(second)]
    for term in terms:
        product = combined(call.writer, "{0} + {1}", product, term, roles=("", "b"))
    return product


def _is_live(call: Call, x: Tensor) -> Tensor | None:
    """[position, batch], if a sequence may be shorter than the axis."""
    writer, lengths, count = call.writer, call.optional(4), x.shape[0]
    if not lengths or (lengths.is_known and (lengths.array == count).all()):
        return None
    if lengths.is_known:
        return Tensor(np.arange(count)[:, None] < lengths.array, True)
    for owner in set(writer.elements.owners(lengths.array).tolist()):
        writer.whole_numbers[writer.elements.values[owner].name] = range(1, min(count, 8) + 1)
    places, operands = Tensor(np.arange(1, count + 1)[:, None], True), Operands(writer, (x, "sbi"))
    if operands.time == "s" and not operands.long("s"):
        places = operands.result("t", [], "sB")
    return combined(writer, "{0} <= {1}", places, lengths)


def _step_function(writer: Writer, kind: str, cell: _Cell, is_masked: bool) -> str:
    arguments, lines = ["a", *["live"] * is_masked, *cell.states, *cell.weights], cell.lines
    results = list(cell.states)
    if is_masked:
        lines = [*(f"old_{name} = {name}" for name in cell.states), *lines]
        results = [f"where(live, {name}, old_{name})" for name in cell.states]
    body = textwrap.indent("\n".join([*lines, f"return {listed(results)}"]), "    ")
    return writer.function(f"{kind.lower()}_cell", f"({listed(arguments)}):\n{body}")


def _loop_function(writer: Writer, kind: str, cell: _Cell, is_masked: bool) -> str:
    """It gives `h` at each position, and then the other states at the last."""
    by_position, states = ["a", *["live"] * is_masked], listed(cell.states)
    arguments = listed([*(f"{name}[{{0}}]" for name in by_position), *cell.states, *cell.weights])
    step = f"{states} = {_step_function(writer, kind, cell, is_masked)}({arguments})"
    lines = [
        step.format(0),
        "rows = h[None]",
        "for k in range(1, count):",
        f"    {step.format('k')}",
        "    rows = concat(rows, h[None])",
        f"return {listed(['rows', *cell.states[1:]])}",
    ]
    heading = listed(["count", *by_position, *cell.states, *cell.weights])
    return writer.function(f"{kind.lower()}_across", f"({heading}):\n{textwrap.indent(chr(10).join(lines), '    ')}")


def _run(
    writer: Writer, kind: str, cell: _Cell, given: list[tuple[Tensor, str]], starts: list[Tensor], is_reversed: bool
) -> list[Tensor]:
    """`h` at each position, [position, batch, unit], and each last state. `given` is `a` and perhaps `live`."""
    labelled = [(tensor, "GH" if len(tensor.shape) > 1 else "PQ"[name == "p"]) for name, tensor in cell.weights.items()]
    operands = Operands(writer, *given, *((start, "bh") for start in starts), *labelled)
    if operands.time not in ("", "s", "b") or (operands.time == "s" and operands.long("s")):
        raise Untranslatable("it has time among its features")
    is_over_time, is_masked, batch = operands.time == "s", len(given) > 1, operands.long("b")
    positions, shape = operands.long("s"), operands.shape("h", *batch)
    order = slice(None, None, -1 if is_reversed and positions else 1)

    texts = [writer.text(operands.arranged(n, *positions, "g", *batch)[order], "live") for n in range(len(given))]
    places = range(len(given), len(given) + len(starts))
    is_carried = [is_over_time and not each.is_known and writer.is_state(each.array).all() for each in starts]
    is_zero = [carried or not start.array.any() for carried, start in zip(is_carried, starts, strict=True)]
    if is_reversed and any(is_carried):
        raise CannotContinue("a cell that runs backward has state")
    first = [
        writer.text(Tensor(np.zeros(shape, NUMBER)) if zero else operands.arranged(place, "h", *batch), f"{name}0")
        for place, name, zero in zip(places, cell.states, is_zero, strict=True)
    ]
    weights = [
        writer.text(operands.arranged(place, *labels, *batch * (len(labels) == 1)), name)
        for place, name, (_, labels) in zip(
            range(places.stop, len(operands.tensors)), cell.weights, labelled, strict=True
        )
    ]
    shapes = [operands.shape(*positions) + shape, *[shape] * (len(cell.states) - 1)]
    values = [writer.value(each, bool(operands.time), name) for each, name in zip(shapes, cell.states, strict=True)]
    before, edge = ("t+1", "T+1") if is_reversed else ("t-1", "0")
    if positions:
        called = f"{_loop_function(writer, kind, cell, is_masked)}({operands.sizes['s']}, "
    else:
        called = f"{_step_function(writer, kind, cell, is_masked)}("
    states = [f"{value.name}[{before}]" for value in values] if is_over_time else first
    equation = writer.equate(values, f"{called}{listed([*texts, *states, *weights])})")

    last = 0 if is_reversed else -1
    results = [operands.laid_out(values[0], f"{positions}h{batch}", "sbh")[order]]
    results += [operands.laid_out(value, f"h{batch}", "sbh" if is_over_time else "Sbh") for value in values[1:]]
    if is_over_time:
        writer.recurs = True
        equation.boundaries = {f"{value.name}[{edge}]": text for value, text in zip(values, first, strict=True)}
        for start, result in compress(zip(starts, results, strict=True), is_carried):
            for number, end in zip(start.array.flat, result.array[last].flat, strict=True):
                if writer.carried.setdefault(number, end) != end:
                    raise Untranslatable("one state starts two cells")
        if not is_zero[0]:  # what reads the output at another step expects zeros outside the sequence
            return [combined(writer, "{0}", results[0]), *(result[last] for result in results)]
    return [results[0], *(result[last] for result in results)]


def _recurrent(kind: str, call: Call) -> list[Tensor]:
    direction = call.setting("direction", "forward")
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    swap = partial(np.swapaxes, axis1=0, axis2=1) if call.setting("layout") else np.asarray
    x, units = call[0].moved(swap), call[2].shape[2]
    activations, live = list(_activations(kind, call, len(ways))), _is_live(call, x)
    zeros = Tensor(np.zeros((len(ways), x.shape[1], units), NUMBER))
    results = []
    for way, is_reversed in enumerate(ways):
        count = len(_ACTIVATIONS[kind])
        cell = _cell(kind, call, way, activations[way * count : (way + 1) * count])
        given = [(_from_the_input(kind, call, way, x), "sbg"), *([(live, "sb")] if live else [])]
        starts = [start.moved(swap) if (start := call.optional(5 + n)) else zeros for n in range(len(cell.states))]
        outputs, *ends = _run(call.writer, kind, cell, given, [start[way] for start in starts], is_reversed)
        results.append([combined(call.writer, "{0} * {1}", outputs, live[..., None]) if live else outputs, *ends])
    outputs, *ends = (Tensor(np.stack([each.array for each in parts])) for parts in zip(*results, strict=True))
    axes = (2, 1, 0, 3) if call.setting("layout") else (1, 0, 2, 3)
    return [outputs.moved(lambda array: array.transpose(axes)), *(end.moved(swap) for end in ends)]


OPERATORS = {kind: partial(_recurrent, kind) for kind in _ACTIVATIONS}
