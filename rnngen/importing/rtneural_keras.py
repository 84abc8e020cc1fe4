"""RTNeural's Keras layout: a list of layers. As in RTNeural, a step is one flat vector, features before channels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rnngen.importing import blocks
from rnngen.importing.fields import Field, listed, quoted
from rnngen.importing.network import Network
from rnngen.importing.outline import Outline, Shared

_ACTIVATIONS = ("", "linear", "tanh", "relu", "sigmoid", "softmax", "elu")


class _Layer(NamedTuple):
    config: Field
    number: int
    name: str
    x: str
    inputs: int
    outputs: int

    def size(self, outline: Outline) -> str:
        return outline.constant(f"N{self.number}", self.outputs, f"outputs of {self.name}")

    def weights(self, least: int, most: int) -> list[Field]:
        return self.config.get("weights", []).items(least, most)

    def option(self, key: str, default: int | None = None) -> int:
        """Keras writes some sizes as lists of one."""
        field = self.config.get(key) if default is None else self.config.get(key, default)
        return field.each(1)[0].size()

    def must_give(self, outputs: int) -> None:
        if outputs != self.outputs:
            raise self.config.error(f"gives {outputs} values a step, but its shape says {self.outputs}")


def read(file: Field) -> Network:
    outline = Outline(Shared())
    steps, size = _shape(file.get("in_shape"))
    x, inputs = "x", size
    outline.constant("D", inputs, "inputs")
    for number, config in enumerate(file.get("layers").items(), 1):
        kind = config.get("type").choice(_LAYERS)
        steps_after, outputs = _shape(config.get("shape"))
        layer = _Layer(config, number, f"{kind.rpartition('-')[2]}_{number}", x, size, outputs)
        _LAYERS[kind](outline, layer)
        if steps_after != steps and kind.startswith("conv"):
            outline.note(
                "In Keras a convolution shortened the sequence. Here, as in RTNeural, each step has an output."
            )
        x, steps, size = _activated(outline, layer, kind), steps_after, outputs
        config.finish("name")
    if file.get("in_skip", 0).size(0, 1):
        outline.note("Its in_skip is 1, so the first input is added to the output.")
        x += " + x[t][0]"
    outline.add(f"y[t] = {x}")
    if unread := file.unread():
        outline.note(f"As in RTNeural, these entries have no effect: {listed(unread)}.")
    return outline.network("A network from RTNeural's Keras layout. It starts from zeros.", "D")


def _shape(field: Field) -> tuple[object, int]:
    """The number of steps, if it has one, and the size of a step."""
    axes = field.items(1, 4)
    size = axes[-1].size() * (axes[2].size() if len(axes) == 4 else 1)
    return axes[1].value if len(axes) > 2 else None, size


def _activated(outline: Outline, layer: _Layer, kind: str) -> str:
    """The layer's result, as an expression."""
    field = layer.config.get("activation", "")
    if kind in ("gru", "lstm"):  # where it names the cell's own
        if field.choice(_ACTIVATIONS) not in ("", "tanh"):
            outline.note(f"{layer.name} names the activation {quoted(field.value)}, but RTNeural's cell has tanh.")
        return layer.name
    activation, x = field.choice(_ACTIVATIONS), layer.x if kind == "activation" else layer.name
    if activation == "elu":
        outline.define("elu", "(v):\n    return where(v > 0, v, expm1(v))")
    if activation in ("", "linear"):
        return x
    outline.add(f"h{layer.number} = {activation}({x})")
    return f"h{layer.number}"


def _dense(outline: Outline, layer: _Layer) -> None:
    kernel, *bias = layer.weights(1, 2)
    weight = kernel.array(layer.inputs, layer.outputs).T
    blocks.dense(outline, layer.name, layer.x, weight, _bias(bias, layer.outputs), layer.size(outline))


def _bias(fields: list[Field], size: int) -> np.ndarray | None:
    return fields[0].array(size) if fields else None


def _conv1d(outline: Outline, layer: _Layer) -> None:
    kernel, *bias = layer.weights(1, 2)
    groups = layer.option("groups", 1)
    if layer.inputs % groups or layer.outputs % groups:
        raise layer.config.error(f"has {groups} groups for {layer.inputs} inputs and {layer.outputs} outputs")
    layer.config.get("strides", 1).each(1)[0].size(most=1)
    layer.config.get("padding", "causal").choice(["causal", "valid"])
    weight = kernel.array(layer.option("kernel_size"), layer.inputs // groups, layer.outputs).T
    size, dilation = layer.size(outline), layer.option("dilation")
    blocks.convolution(outline, layer.name, layer.x, weight, _bias(bias, layer.outputs), size, dilation, groups)


def _conv2d(outline: Outline, layer: _Layer) -> None:
    """Causal along time, and an ordinary convolution along the features."""
    kernel, *bias = layer.weights(1, 2)
    features, channels = _image(layer)
    taps, width, filters = map(layer.option, ("kernel_size_time", "kernel_size_feature", "num_filters_out"))
    stride, dilation = layer.option("strides"), layer.option("dilation")
    same = layer.config.get("padding").choice(["valid", "same"]) == "same"
    padding = max(width - (features % stride or stride), 0) if same else 0
    layer.must_give(((features + padding - width) // stride + 1) * filters)
    weight = kernel.array(taps, width, channels, filters).transpose(3, 0, 2, 1).reshape(filters, -1, width)
    body = outline.inner()
    body.declare("K", f"param[N, {taps} * len(x) // features, {width}]", weight)
    body.declare("b", "param[N]", bias[0].array(filters) if bias else np.zeros(filters, np.float32))
    body.add(f"frames = reshape({blocks.taps(body, taps, dilation)}, {taps}, features, -1)")
    body.add("image = reshape(transpose(frames, 0, 2, 1), -1, features)")
    image = f"pad(image, {padding // 2}, {padding - padding // 2}, axis=1)" if padding else "image"
    body.add(f"return reshape(conv({image}, K, stride=stride).T + b[None], -1)")
    size = outline.constant(f"N{layer.number}", filters, f"filters of {layer.name}")
    outline.call(
        layer.name, "conv2d", body, {"x": layer.x}, N=size, features=features, dilation=dilation, stride=stride
    )


def _image(layer: _Layer) -> tuple[int, int]:
    features, channels = layer.option("num_features_in"), layer.option("num_filters_in")
    if features * channels != layer.inputs:
        raise layer.config.error(f"takes {features} x {channels} values a step, but is given {layer.inputs}")
    return features, channels


def _cell(outline: Outline, layer: _Layer) -> None:
    name = layer.config.get("type").value
    gates = "ifgo" if name == "lstm" else "zrn"
    rows = len(gates) * layer.outputs
    kernel, recurrent, *bias = layer.weights(2, 3)
    matrices = [kernel.array(layer.inputs, rows).T, recurrent.array(layer.outputs, rows).T]
    biases = np.zeros((2, rows), np.float32)
    if bias and name == "gru" and bias[0].array().ndim > 1:
        biases = bias[0].array(2, rows)
    elif bias:
        biases[0] = bias[0].array(rows)
        name = "gru_reset_before" if name == "gru" else name  # Keras's reset_after=False has one bias
    elif name == "gru":
        outline.note(f"{layer.name} has no bias to tell its form by, and is taken to have reset_after=True.")
    blocks.cell(outline, layer.name, layer.x, name, gates, [*matrices, *biases], layer.size(outline))


def _prelu(outline: Outline, layer: _Layer) -> None:
    layer.must_give(layer.inputs)
    [field] = layer.weights(1, 1)
    slopes = field.array()
    if slopes.size != 1 and (slopes.size != layer.inputs or slopes.shape[:-1] not in ((), (1,))):
        raise field.error(f"must be one row of 1 or {layer.inputs} slopes, which all steps share")
    blocks.prelu(outline, layer.name, layer.x, slopes)


def _batch_norm(outline: Outline, layer: _Layer) -> None:
    layer.must_give(layer.inputs)
    features, channels = _image(layer) if layer.config.get("type").value == "batchnorm2d" else (1, layer.inputs)
    arrays = [field.array(channels) for field in layer.weights(2, 4)]
    if len(arrays) == 3:
        raise layer.config.error("has three arrays, so it cannot be told whether the first is a gain or a bias")
    epsilon = layer.config.get("epsilon").number()
    blocks.batch_norm(outline, layer.name, layer.x, [*arrays[-2:], *arrays[:-2]], epsilon, features)


def _activation(outline: Outline, layer: _Layer) -> None:
    layer.must_give(layer.inputs)
    layer.weights(0, 0)


_LAYERS: dict[str, Callable[[Outline, _Layer], None]] = {
    "dense": _dense,
    "time-distributed-dense": _dense,
    "conv1d": _conv1d,
    "conv2d": _conv2d,
    "gru": _cell,
    "lstm": _cell,
    "prelu": _prelu,
    "batchnorm": _batch_norm,
    "batchnorm2d": _batch_norm,
    "activation": _activation,
}
