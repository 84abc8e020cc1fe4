"""Neural Amp Modeler's WaveNet: arrays of residual layers, each of which also adds to a sum that the head reads."""

from typing import NamedTuple

import numpy as np

from rnngen import limits
from rnngen.importing import blocks
from rnngen.importing.fields import Field, FlatWeights
from rnngen.importing.nam_activations import activate
from rnngen.importing.outline import Outline


class Signal(NamedTuple):
    name: str
    size: int


class _Layer(NamedTuple):
    taps: int
    dilation: int
    activation: Field
    gating: str
    gate_activation: Field


class _Convolution(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray | None
    groups: int

    def add(self, outline: Outline, target: str, x: str, size: int | str, dilation: int | str = 1) -> None:
        blocks.convolution(outline, target, x, self.weight, self.bias, size, dilation, self.groups)


def take_convolution(
    weights: FlatWeights, inputs: int, outputs: int, taps: int = 1, bias: bool = True, groups: Field | None = None
) -> _Convolution:
    count = groups.size() if groups else 1
    if groups and (inputs % count or outputs % count):
        raise groups.error(f"is {count}, which must divide both {inputs} inputs and {outputs} outputs")
    return _Convolution(weights.take(outputs, inputs // count, taps), weights.take(outputs) if bias else None, count)


def wavenet(outline: Outline, config: Field, weights: FlatWeights, x: Signal, condition: Signal) -> int:
    """Defines `y`, and gives its size."""
    arrays = config.get("layers").items()
    head = None
    for number, array in enumerate(arrays, 1):
        x, head = _array(outline, array, weights, number, x, condition, head, last=array is arrays[-1])
    assert head
    outline.add("")
    if config.has("head"):
        size = _post_stack(outline, config.get("head"), weights, head)
    else:
        outline.add(f"y[t] = head_scale * {head.name}")
        size = head.size
    config.get("head_scale").number()  # the player takes the last weight in its place
    outline.declare("head_scale", "fixed", weights.take())
    return size


def _post_stack(outline: Outline, config: Field, weights: FlatWeights, x: Signal) -> int:
    _expect(config.get("in_channels", x.size), x.size)
    kernels, channels = config.get("kernel_sizes").items(), config.get("channels").size()
    x = Signal(f"head_scale * {x.name}", x.size)
    for number, kernel in enumerate(kernels, 1):
        size = config.get("out_channels").size() if kernel is kernels[-1] else channels
        activate(outline, f"post{number}_in", x.name, x.size, config.get("activation"))
        take_convolution(weights, x.size, size, kernel.size()).add(outline, f"post{number}", f"post{number}_in", size)
        x = Signal(f"post{number}", size)
    config.finish()
    outline.add(f"y[t] = {x.name}")
    return x.size


def _expect(field: Field, size: int) -> None:
    if field.size() != size:
        raise field.error(f"is {field.value}, but what comes before it gives {size}")


def _array(
    outline: Outline,
    config: Field,
    weights: FlatWeights,
    number: int,
    x: Signal,
    condition: Signal,
    head: Signal | None,
    last: bool,
) -> tuple[Signal, Signal]:
    """The residual signal and the head after one array."""
    _expect(config.get("input_size"), x.size)
    _expect(config.get("condition_size"), condition.size)
    channels = config.get("channels").size()
    width = config.get("bottleneck", channels).size()
    to_head = config.get("head1x1", {"active": False})
    summed = to_head.get("out_channels").size() if to_head.get("active").flag() else width
    if head and head.size != summed:
        raise config.error(f"adds {summed} channels to a head of {head.size}")
    if config.has("slimmable"):
        config.get("slimmable").get("method", "").choice(["slice_channels_uniform", ""])
        outline.note("The network is slimmable, and this is its full size.")

    C = outline.constant(f"C{number}", channels, f"channels of array {number}")
    sizes = {"N": C if width == channels else outline.constant(f"N{number}", width, "its bottleneck")}
    name, total = f"a{number}_in", head.name if head else "0"
    outline.add("")
    take_convolution(weights, x.size, channels, bias=False).add(outline, name, x.name, C)
    layers = _layers(config)
    for k, layer in enumerate(layers, 1):
        final = last and k == len(layers)  # nothing reads its residual signal
        body = _residual(outline.inner(), config, weights, layer, channels, width, condition.size, final)
        inputs = {"x": name, "skip": total, "condition": condition.name}
        name, total = f"a{number}_{k}", f"skip{number}_{k}"
        targets, kind = (total, "last_residual") if final else (f"{name}, {total}", "residual")
        outline.call(targets, kind, body, inputs, **sizes, **({"dilation": layer.dilation} if layer.taps > 1 else {}))

    if config.has("head"):
        options = config.get("head")
        size, bias = options.get("out_channels").size(), options.get("bias").flag()
        taps, dilation = options.get("kernel_size").size(), options.get("head_dilation", 1).size()
        options.finish()
    else:
        size, bias, taps, dilation = config.get("head_size").size(), config.get("head_bias").flag(), 1, 1
    HEAD = outline.constant(f"HEAD{number}", size, "channels of its head")
    take_convolution(weights, summed, size, taps, bias).add(outline, f"head{number}", total, HEAD, dilation)
    config.finish("head_size", "head_bias", "gated")  # older spellings, which the newer ones override
    return Signal(name, channels), Signal(f"head{number}", size)


def _layers(config: Field) -> list[_Layer]:
    dilations = config.get("dilations").items()
    count = len(dilations)
    if config.has("kernel_size") == config.has("kernel_sizes"):
        raise config.error("must have either 'kernel_size' or 'kernel_sizes'")
    kernels = config.get("kernel_size" if config.has("kernel_size") else "kernel_sizes")
    gating = config.get("gating_mode", "gated" if config.get("gated", False).flag() else "none")
    fields = kernels, config.get("activation"), gating, config.get("secondary_activation", "Sigmoid")
    layers = []
    for step, kernel, activation, mode, gate in zip(dilations, *(field.each(count) for field in fields), strict=True):
        layer = _Layer(kernel.size(), step.size(), activation, mode.choice(["none", "gated", "blended"]), gate)
        if (reach := (layer.taps - 1) * layer.dilation) > limits.DELAY:
            raise step.error(f"looks {reach:,} steps back; the limit is {limits.DELAY:,}")
        layers.append(layer)
    return layers


def _residual(
    body: Outline,
    config: Field,
    weights: FlatWeights,
    layer: _Layer,
    channels: int,
    width: int,
    conditions: int,
    final: bool,
) -> Outline:
    """The body of a layer of `x`, `skip` and `condition`. The weights lie in another order than they are used in."""
    wide, WIDE = (width, "N") if layer.gating == "none" else (2 * width, "2 * N")
    filters = take_convolution(weights, channels, wide, layer.taps, groups=config.get("groups_input", 1))
    mixin = take_convolution(weights, conditions, wide, bias=False, groups=config.get("groups_input_mixin", 1))
    back = _one_by_one(config.get("layer1x1", {"active": True}), weights, width, channels)
    out = _one_by_one(config.get("head1x1", {"active": False}), weights, width, None)
    if not back and width != channels:
        raise config.error("has no layer1x1, so its bottleneck must equal its channels")
    sizes = {
        "conv_pre": channels,
        "conv_post": wide,
        "input_mixin_pre": conditions,
        "input_mixin_post": wide,
        "activation_pre": wide,
        "activation_post": width,
        "layer1x1_post": channels if back else 0,
        "head1x1_post": len(out.weight) if out else 0,
    }
    films = {
        place: _film(body, config.get(f"{place}_film", False), weights, conditions, sizes[place]) for place in sizes
    }
    if films["layer1x1_post"] and layer.gating != "blended":
        films["layer1x1_post"] = None
        body.note("As in NeuralAmpModelerCore, layer1x1_post_film acts only in layers whose gating is blended.")

    def modulated(place: str, x: str) -> str:
        if (film := films[place]) is None:
            return x
        body.call(place, "film", film, {"x": x, "condition": "condition"})
        return place

    filters.add(body, "filtered", modulated("conv_pre", "x"), WIDE, "dilation")
    mixin.add(body, "mixed", modulated("input_mixin_pre", "condition"), WIDE)
    z = modulated("activation_pre", f"{modulated('conv_post', 'filtered')} + {modulated('input_mixin_post', 'mixed')}")
    if layer.gating == "none":
        activate(body, "z", z, width, layer.activation)
    else:
        body.add(f"value, control = split({z}, 2)")
        activate(body, "active", "value", width, layer.activation)
        activate(body, "gate", "control", width, layer.gate_activation)
        body.add("z = gate * active" + (" + (1 - gate) * value" if layer.gating == "blended" else ""))
    z = added = modulated("activation_post", "z")
    if out:
        out.add(body, "out", z, len(out.weight))
        added = modulated("head1x1_post", "out")
    results = [f"skip + {added}"]
    if back and not final:
        back.add(body, "back", z, "len(x)")
        results.insert(0, f"x + {modulated('layer1x1_post', 'back')}")
    elif not final:
        results.insert(0, "x[t]")
    body.add(f"return {', '.join(results)}")
    return body


def _one_by_one(options: Field, weights: FlatWeights, inputs: int, outputs: int | None) -> _Convolution | None:
    if not options.get("active").flag():
        return None
    size = outputs or options.get("out_channels").size()
    convolution = take_convolution(weights, inputs, size, groups=options.get("groups", 1))
    options.finish()
    return convolution


def _film(outline: Outline, options: Field, weights: FlatWeights, conditions: int, size: int) -> Outline | None:
    """The body of a layer in which `condition` scales `x`, and perhaps shifts it."""
    if options.value is False or not options.get("active", True).flag():
        return None
    if not size:
        raise options.error("is active, but the convolution that it follows is not")
    body, shift = outline.inner(), options.get("shift", True).flag()
    convolution = take_convolution(weights, conditions, 2 * size if shift else size, groups=options.get("groups", 1))
    options.finish()
    if shift:
        convolution.add(body, "both", "condition", "2 * len(x)")
        body.add("scale, shift = split(both, 2)", "return scale * x + shift")
    else:
        convolution.add(body, "scale", "condition", "len(x)")
        body.add("return scale * x")
    return body
