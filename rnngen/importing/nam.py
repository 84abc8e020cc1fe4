"""Neural Amp Modeler's `.nam`: an architecture, its configuration and one flat list of weights."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from rnngen import limits
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.errors import ModelError
from rnngen.importing import blocks
from rnngen.importing.fields import MOST_LAYERS, Field, FlatWeights, quoted
from rnngen.importing.nam_activations import activate
from rnngen.importing.nam_wavenet import Signal, take_convolution, wavenet
from rnngen.importing.network import Network, NetworkError
from rnngen.importing.outline import History, Outline, Shared

_NESTED_MODELS = limits.LAYER_DEPTH // 4  # each is a layer that has layers of its own


def read(contents: Any) -> Network:
    if not isinstance(contents, dict) or "architecture" not in contents:
        raise NetworkError("it is not a file of Neural Amp Modeler, which is an object with an 'architecture'")
    outline, title, inputs = _outline(contents, "rest")
    if resting := [name for name in outline.params if name.endswith(".rest")]:
        outline.params |= _in_silence(contents, resting)
        outline.note(
            "It starts as after a long silence, as the prewarmed player does: each convolution's past is its `rest`. "
            "Set those weights to 0 to start from zeros."
        )
    return outline.network(title, inputs)


def _outline(contents: Any, history: History) -> tuple[Outline, str, int]:
    outline, file = Outline(Shared(history)), Field(contents)
    architecture, inputs, _ = _model(outline, file, 0)
    if isinstance(metadata := contents.get("metadata"), dict):
        if keys := [key for key in ("name", "modeled_by", "gear_make", "gear_model") if metadata.get(key)]:
            outline.note(f"Its metadata: {', '.join(f'{key} {quoted(metadata[key])}' for key in keys)}.")
        if any(metadata.get(key) is not None for key in ("loudness", "input_level_dbu", "output_level_dbu")):
            outline.note("The levels in its metadata are for a host to calibrate with, and are not applied.")
    return outline, f"Neural Amp Modeler's {architecture}.", inputs


def _in_silence(contents: Any, names: list[str]) -> dict[str, np.ndarray]:
    """The input of each convolution once silence has filled it: one step, with every tap reading the present."""
    outline, title, inputs = _outline(contents, "present")
    text, params, _ = outline.network(title, inputs, ", ".join(["y", *names]))
    try:
        reference = Reference(parse(text))
    except ModelError as error:
        raise NetworkError(f"its model file would be refused: {error}") from None
    outputs = reference.forward({k: v for k, v in params.items() if k not in names}, x=np.zeros((1, 1, inputs))).outputs
    with np.errstate(over="ignore"):  # the driver names a value that is too large
        return {name: outputs[name][0, 0].astype(np.float32) for name in names}


def _model(outline: Outline, file: Field, depth: int) -> tuple[str, int, int]:
    """Defines `y` from `x`. Gives the architecture and the sizes of the two."""
    if depth > _NESTED_MODELS:
        raise NetworkError(f"it has more than {_NESTED_MODELS} models inside one another")
    architecture = file.get("architecture").choice([*_ARCHITECTURES, "SlimmableContainer"])
    version, config = file.get("version"), file.get("config")
    if not isinstance(version.value, str) or not re.fullmatch(r"0\.[5-7]\.\d+", version.value):
        raise version.error(f"is {quoted(version.value)}, but rnngen reads the versions 0.5 to 0.7")
    if file.has("sample_rate") and (rate := file.get("sample_rate").number()) > 0:
        outline.note(f"It was trained at {rate:g} Hz, and does not resample.")
    if architecture == "SlimmableContainer":
        models = config.get("submodels").items()
        config.finish()
        outline.note(
            f"The file holds {len(models)} sizes of the model. This is the last, with which the player starts."
        )
        return _model(outline, models[-1].get("model"), depth + 1)
    weights, inputs = FlatWeights(file.get("weights")), config.get("in_channels", 1).size()
    if architecture == "LSTM":  # whose input may hold the settings of knobs too
        inputs = config.get("input_size").size()
    outputs = _ARCHITECTURES[architecture](outline, config, weights, Signal("x", inputs), depth)
    config.finish()
    weights.finish()
    return architecture, inputs, outputs


def _wavenet(outline: Outline, config: Field, weights: FlatWeights, x: Signal, depth: int) -> int:
    condition = x
    if config.has("condition_dsp"):
        body = outline.inner()
        _, inputs, size = _model(body, config.get("condition_dsp"), depth + 1)
        if inputs != x.size:
            raise config.get("condition_dsp").error(f"takes {inputs} inputs, but the network takes {x.size}")
        body.add("return y")
        outline.call("steering", "conditioner", body, {"x": x.name})
        condition = Signal("steering", size)
    return wavenet(outline, config, weights, x, condition)


def _lstm(outline: Outline, config: Field, weights: FlatWeights, x: Signal, depth: int) -> int:
    size = config.get("hidden_size").size()
    outline.constant("H", size)
    for number in range(1, config.get("num_layers").size(most=MOST_LAYERS) + 1):
        body, matrix = outline.inner(), weights.take(4 * size, x.size + size)
        body.declare("U", "param[4 * N, len(x)]", matrix[:, : x.size])
        body.declare("W", "param[4 * N, N]", matrix[:, x.size :])
        body.declare("b", "param[4 * N]", weights.take(4 * size))
        body.declare("h0", "param[N] = 0", weights.take(size))
        body.declare("c0", "param[N] = 0", weights.take(size))
        body.add(
            "i, f, g, o = split(U @ x[t] + W @ h[t-1] + b, 4)",
            "c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g)",
            "h[t] = sigmoid(o) * tanh(c[t])",
            "h[0] = h0",
            "c[0] = c0",
            "return h",
        )
        outline.call(f"lstm{number}", "lstm", body, {"x": x.name}, N="H")
        x = Signal(f"lstm{number}", size)
    outline.note(
        "The LSTM starts from the state in the file, h0 and c0. The player first runs half a second of silence from it."
    )
    return _head(outline, config, weights, x)


def _convnet(outline: Outline, config: Field, weights: FlatWeights, x: Signal, depth: int) -> int:
    size, normalised = config.get("channels").size(), config.get("batchnorm").flag()
    outline.constant("C", size, "channels")
    for number, dilation in enumerate(config.get("dilations").items(), 1):
        name = f"conv{number}"
        convolution = take_convolution(weights, x.size, size, 2, not normalised, config.get("groups", 1))
        convolution.add(outline, name, x.name, "C", dilation.size())
        if normalised:
            arrays, epsilon = list(weights.take(4, size)), float(str(weights.take()))  # str gives the short decimal
            blocks.batch_norm(outline, f"norm{number}", name, arrays, epsilon)
            name = f"norm{number}"
        x = Signal(f"h{number}", size)
        activate(outline, x.name, name, size, config.get("activation"))
    return _head(outline, config, weights, x)


def _head(outline: Outline, config: Field, weights: FlatWeights, x: Signal) -> int:
    size = config.get("out_channels", 1).size()
    take_convolution(weights, x.size, size).add(outline, "head", x.name, size)
    outline.add("y[t] = head")
    return size


def _linear(outline: Outline, config: Field, weights: FlatWeights, x: Signal, depth: int) -> int:
    for key in ("in_channels", "out_channels"):
        config.get(key, 1).size(most=1)
    config.get("implementation", None)  # only how the player computes it
    response = weights.take(1, 1, config.get("receptive_field").size())
    bias = weights.take(1) if config.get("bias").flag() else None
    blocks.convolution(outline, "response", x.name, response[..., ::-1], bias, 1)
    outline.add("y[t] = response")
    outline.note("As in NeuralAmpModelerCore, the file's first weight is that of the newest sample.")
    return 1


_ARCHITECTURES: dict[str, Callable[[Outline, Field, FlatWeights, Signal, int], int]] = {
    "WaveNet": _wavenet,
    "LSTM": _lstm,
    "ConvNet": _convnet,
    "Linear": _linear,
}
