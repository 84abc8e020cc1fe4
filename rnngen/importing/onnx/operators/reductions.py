"""Operators that work along axes: reductions, softmaxes, running sums and normalisations."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from rnngen.importing.onnx.elements import Tensor, Untranslatable
from rnngen.importing.onnx.operands import LETTERS, Call, Operands
from rnngen.importing.onnx.operators.elementwise import by_channel, combined
from rnngen.importing.onnx.writer import Writer, literal

# What is done to each element, the reduction, and what is done to its result.
_REDUCTIONS = {
    "Sum": ("", "sum", ""),
    "Mean": ("", "mean", ""),
    "Max": ("", "max", ""),
    "Min": ("", "min", ""),
    "LogSumExp": ("", "logsumexp", ""),
    "LogSum": ("", "sum", "log({0})"),
    "L1": ("abs({0})", "sum", ""),
    "L2": ("{0}**2", "sum", "sqrt({0})"),
    "SumSquare": ("{0}**2", "sum", ""),
}
_OVER_TIME = {"sum": "total({})", "mean": "total({}) / T", "logsumexp": "log(total(exp({})))"}


def reduced(writer: Writer, function: str, tensor: Tensor, axes: Iterable[int]) -> Tensor:
    """The axes stay, with the length 1."""
    labels = LETTERS[: len(tensor.shape)]
    operands, gone = Operands(writer, (tensor, labels)), "".join(labels[axis] for axis in axes)
    long = operands.long(labels)
    text, along = writer.text(operands.arranged(0, *long)), tuple(n for n, label in enumerate(long) if label in gone)
    left = [label for label in long if label not in gone]
    if along:
        text = f"{function}({text}{f', axis={along if len(along) > 1 else along[0]}' * bool(left)})"
    if operands.time and operands.time in gone:
        writer.sums_steps = True
        if function in _OVER_TIME:
            text = _OVER_TIME[function].format(text)
        else:
            so_far = writer.value(operands.shape(*left), True, "so_far")
            writer.equate([so_far], f"where(t == 1, {text}, {function}({so_far.name}[t-1], {text}))")
            text = f"{so_far.name}[T]"
    return operands.result(text, left, "".join(label.upper() if label in gone else label for label in labels))


def _reduce(name: str, call: Call) -> Tensor:
    tensor, axes = call[0], call.setting("axes", None, 1)
    axes = axes or ([] if call.setting("noop_with_empty_axes") else range(len(tensor.shape)))
    before, function, after = _REDUCTIONS[name]
    tensor = reduced(call.writer, function, combined(call.writer, before, tensor) if before else tensor, axes)
    tensor = combined(call.writer, after, tensor) if after else tensor
    return tensor if call.setting("keepdims", 1) else tensor.moved(lambda array: array.squeeze(tuple(axes)))


def _global_pool(function: str, call: Call) -> Tensor:
    return reduced(call.writer, function, call[0], range(2, len(call[0].shape)))


def _along(operands: Operands, function: str, label: str, keeps_it: bool = True, sign: str = "") -> Tensor:
    """A function of the only operand with `axis=`."""
    labels = operands.labels[0]
    axes = [each for each in labels if each == label or operands.long(each)]
    text = f"{function}({sign}{operands.writer.text(operands.arranged(0, *axes))}"
    text += f", axis={axes.index(label)})" if len(axes) > 1 else ")"
    if keeps_it:
        return operands.result(text, axes, labels)
    return operands.result(text, [each for each in axes if each != label], labels.replace(label, label.upper()))


def _softmax(function: str, call: Call) -> Tensor:
    tensor, axis = call[0], call.setting("axis", -1 if call.opset >= 13 else 1)
    if call.opset < 13:  # it took all the axes from this one on
        tensor, axis = tensor.reshaped(*tensor.shape[:axis], -1), -1
    labels = LETTERS[: len(tensor.shape)]
    operands = Operands(call.writer, (tensor, labels))
    if operands.time != labels[axis]:
        return _along(operands, function, labels[axis]).reshaped(*call[0].shape)
    powers = combined(call.writer, "exp({0})", tensor)
    formula = "{0} / {1}" if function == "softmax" else "log({0} / {1})"
    return combined(call.writer, formula, powers, reduced(call.writer, "sum", powers, [axis])).reshaped(*call[0].shape)


def _place_of_extreme(sign: str, call: Call) -> Tensor:
    labels, axis = LETTERS[: len(call[0].shape)], call.setting("axis", 0)
    operands = Operands(call.writer, (call[0], labels))
    if operands.time == labels[axis] or call.setting("select_last_index"):
        raise Untranslatable("it picks a step, or the last of a tie")
    result = _along(operands, "argmax", labels[axis], False, sign)
    return result if call.setting("keepdims", 1) else result.moved(lambda array: array.squeeze(axis))


def _running_sum(call: Call) -> Tensor:
    labels, axis = LETTERS[: len(call[0].shape)], int(np.ravel(call.setting("axis", None, 1))[0])
    flip = partial(np.flip, axis=axis) if call.setting("reverse") else np.asarray
    tensor, writer = call[0].moved(flip), call.writer
    operands = Operands(writer, (tensor, labels))
    if operands.time != labels[axis]:
        result = _along(operands, "cumsum", labels[axis])
    elif operands.long(operands.time):
        raise Untranslatable("it sums along an axis that mixes time with another")
    else:
        long, writer.sums_steps = operands.long(labels), True
        so_far = writer.value(operands.shape(*long), True)
        writer.equate([so_far], f"{so_far.name}[t-1] + {writer.text(operands.arranged(0, *long))}")
        result = operands.laid_out(so_far, long, labels)
    if call.setting("exclusive"):
        result = result.moved(lambda array: np.delete(np.insert(array, 0, 0, axis), -1, axis))
    return result.moved(flip)


def _standardised(call: Call, tensor: Tensor, first_axis: int, centred: bool = True) -> Tensor:
    writer, axes = call.writer, range(first_axis % len(tensor.shape), len(tensor.shape))
    if centred:
        tensor = combined(writer, "{0} - {1}", tensor, reduced(writer, "mean", tensor, axes))
    variance = reduced(writer, "mean", combined(writer, "{0}**2", tensor), axes)
    return combined(
        writer, f"{{0}} / sqrt({{1}} + {literal(np.float32(call.setting('epsilon', 1e-5)))})", tensor, variance
    )


def _scaled(writer: Writer, tensor: Tensor, gain: Tensor, bias: Tensor | None) -> Tensor:
    tensor = combined(writer, "{1} * {0}", tensor, gain, roles=("", "gain"))
    return combined(writer, "{0} + {1}", tensor, bias, roles=("", "b")) if bias else tensor


def _layer_normalisation(centred: bool, call: Call) -> Tensor:
    return _scaled(
        call.writer, _standardised(call, call[0], call.setting("axis", -1), centred), call[1], call.optional(2)
    )


def _group_normalisation(call: Call) -> Tensor:
    """An instance normalisation has a group for each channel. Opset 18 has one gain for each group."""
    (batch, channels), tensor = call[0].shape[:2], call[0]
    groups = tensor.reshaped(batch, call.setting("num_groups", channels), -1, *tensor.shape[2:])
    gain, bias = (call[n].moved(lambda array: np.repeat(array, channels // len(array))) for n in (1, 2))
    tensor = _standardised(call, groups, 2).reshaped(*tensor.shape)
    return _scaled(call.writer, tensor, by_channel(gain, tensor), by_channel(bias, tensor))


def _unit_length(call: Call) -> Tensor:
    writer, is_euclidean = call.writer, call.setting("p", 2) == 2
    sizes = combined(writer, "{0}**2" if is_euclidean else "abs({0})", call[0])
    formula = f"where({{1}} > 0, {{0}} / {'sqrt' * is_euclidean}({{1}}), 0)"
    return combined(writer, formula, call[0], reduced(writer, "sum", sizes, [call.setting("axis", -1)]))


OPERATORS: dict[str, Callable[[Call], Tensor]] = {
    **{f"Reduce{name}": partial(_reduce, name) for name in _REDUCTIONS},
    "GlobalAveragePool": partial(_global_pool, "mean"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "ArgMax": partial(_place_of_extreme, ""),
    "ArgMin": partial(_place_of_extreme, "-"),
    "CumSum": _running_sum,
    "LayerNormalization": partial(_layer_normalisation, True),
    "RMSNormalization": partial(_layer_normalisation, False),
    "InstanceNormalization": _group_normalisation,
    "GroupNormalization": _group_normalisation,
    "LpNormalization": _unit_length,
}
