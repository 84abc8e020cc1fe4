"""RTNeural's PyTorch layout: a state dict, bare or with the `model_data` of Automated-GuitarAmpModelling.

A state dict holds no code, so each module's kind is told from the names and shapes of its arrays.
"""

from typing import NamedTuple

import numpy as np

from rnngen.importing import blocks
from rnngen.importing.fields import MOST_LAYERS, Field, listed, quoted
from rnngen.importing.network import Network
from rnngen.importing.outline import Outline, Shared

_CELLS = {4: ("lstm", "ifgo"), 3: ("gru", "rzn"), 1: ("rnn", "")}  # by the number of gates


class _Signal(NamedTuple):
    name: str
    size: int | None  # None for the input, until the first module settles it


def read(file: Field) -> Network:
    outline = Outline(Shared())
    wrapped = "state_dict" in file.members()
    modules = _modules(file.get("state_dict") if wrapped else file)
    described = wrapped and file.has("model_data")
    x = _Signal("x", None)
    for number, (key, module) in enumerate(modules.items(), 1):
        outline.add("", f"# {quoted(key)} in the state dict" if key else "")
        x = _module(outline, module, number, x)
        module.finish()
        if not described and number < len(modules) and x.name.startswith(("dense", "conv", "norm")):
            outline.add(f"h{number} = {x.name}  # if an activation follows, write it here, as in tanh({x.name})")
            x = _Signal(f"h{number}", x.size)
    if described:
        outline.add("", f"y[t] = {x.name}{_skip(file.get('model_data'), modules, outline)}")
    else:
        outline.add("", f"y[t] = {x.name}  # add any last activation or skip connection here")
        order = f"in the order {listed(modules)}, " if len(modules) > 1 else ""
        outline.note(
            f"A state dict has no forward(). Its modules are taken to run {order}with no "
            "activations or skip connections. If that is wrong, edit the model file's last lines."
        )
    if wrapped and (unread := file.unread()):
        outline.note(f"These entries have no effect: {listed(unread)}.")
    return outline.network("A network from a PyTorch state dict. It starts from zeros.", "D")


def _modules(state: Field) -> dict[str, Field]:
    """The arrays of each module, in the order in which the modules are taken to run."""
    arrays: dict[str, dict[str, object]] = {}
    for key, value in state.members().items():
        module, _, name = key.rpartition(".")
        arrays.setdefault(module, {})[name] = value
    if not 0 < len(arrays) <= MOST_LAYERS:
        raise state.error(f"has {len(arrays):,} modules, but must have 1 to {MOST_LAYERS:,}")
    order = ["rec", "lin"] if set(arrays) == {"rec", "lin"} else list(arrays)  # some writers sort SimpleRNN's keys
    return {key: Field(arrays[key], f"the module {quoted(key)}" if key else "the module") for key in order}


def _skip(data: Field, modules: dict[str, Field], outline: Outline) -> str:
    """What a SimpleRNN adds to its output. Its description must agree with its weights."""
    data.get("model", "SimpleRNN").choice(["SimpleRNN"])
    if list(modules) != ["rec", "lin"]:
        raise data.error(f"describes the modules 'rec' and 'lin', but the state dict has {listed(modules)}")
    rec, lin = modules.values()
    rows, inputs = rec.get("weight_ih_l0").array(None, None).shape
    outputs, size = lin.get("weight").array(None, None).shape
    found = {
        "input_size": inputs,
        "hidden_size": size,
        "output_size": outputs,
        "num_layers": sum(key.startswith("weight_hh_l") for key in rec.members()),
        "unit_type": _CELLS[rows // size][0].upper() if rows // size in _CELLS else None,
        "bias_fl": lin.has("bias"),
    }
    for key, value in found.items():
        if (field := data.get(key, value)).value != value:
            raise field.error(f"is {quoted(field.value)}, but the weights say {value!r}")
    field = data.get("skip")
    skip = int(field.value) if isinstance(field.value, bool) else field.size(0, inputs)
    if skip not in (0, 1, outputs):
        raise field.error(f"is {skip}, but there are {outputs} outputs to add those inputs to")
    if unread := data.unread():
        outline.note(f"These entries of model_data have no effect: {listed(unread)}.")
    return f" + x[t][:{skip}]  # the skip connection" if skip else ""


def _module(outline: Outline, module: Field, number: int, x: _Signal) -> _Signal:
    if module.has("weight_ih_l0"):
        return _cells(outline, module, number, x)
    if module.has("running_mean"):
        return _batch_norm(outline, module, number, x)
    if "weight" not in module.members():
        raise module.error(f"has {listed(module.members())}, which is no kind of module that rnngen supports")
    weight = module.get("weight").array()
    if weight.ndim == 1 and x.size and len(weight) in (1, x.size) and not module.has("bias"):
        outline.note(f"prelu{number} has one vector of weights, and is taken to be a PReLU.")
        blocks.prelu(outline, f"prelu{number}", x.name, weight)
        return _Signal(f"prelu{number}", x.size)
    if weight.ndim not in (2, 3):
        raise module.error(f"has a weight of shape {list(weight.shape)}, so it is neither a Linear nor a Conv1d")
    outputs, inputs = weight.shape[:2]
    bias = module.get("bias").array(None) if module.has("bias") else None
    if bias is not None and len(bias) != outputs:
        hint = "; transposed convolutions are not supported" if weight.ndim == 3 else ""
        raise module.error(f"has {len(bias)} biases for {outputs} outputs{hint}")
    name = f"{'dense' if weight.ndim == 2 else 'conv'}{number}"
    if weight.ndim == 2:
        _takes(outline, module, x, inputs)
        blocks.dense(outline, name, x.name, weight, bias, outline.constant(f"N{number}", outputs, f"outputs of {name}"))
        return _Signal(name, outputs)

    groups: int | str
    if x.size is None:  # nothing says how many inputs there are
        groups = outline.constant("GROUPS", 1, f"of {name}: assumed")
        outline.constant("D", f"{inputs} * GROUPS", "inputs")
    else:
        groups = x.size // inputs if x.size % inputs == 0 and outputs % (x.size // inputs) == 0 else 1
        _takes(outline, module, x, inputs * groups)
    size = outline.constant(f"N{number}", outputs, f"outputs of {name}")
    dilation = outline.constant(f"DILATION{number}", 1, "assumed") if weight.shape[2] > 1 else 1
    blocks.convolution(outline, name, x.name, weight, bias, size, dilation, groups)
    outline.note("Convolutions are taken to be causal, with stride 1. Check the constants that are marked as assumed.")
    return _Signal(name, outputs)


def _takes(outline: Outline, module: Field, x: _Signal, inputs: int) -> None:
    if x.size is None:
        outline.constant("D", inputs, "inputs")
    elif x.size != inputs:
        raise module.error(
            f"takes {inputs} values, but the one before it gives {x.size}; "
            "the modules must form one chain, in the order of the file"
        )


def _cells(outline: Outline, module: Field, number: int, x: _Signal) -> _Signal:
    """All the layers of an LSTM, a GRU or an RNN."""
    rows, size = module.get("weight_hh_l0").array(None, None).shape
    if module.has("weight_hr_l0") or module.has("weight_ih_l0_reverse"):
        raise module.error("is bidirectional or has a projection; export such a network to ONNX, and import that")
    if rows % size or rows // size not in _CELLS:
        raise module.error(f"has a recurrent matrix of {rows} x {size}, which fits no LSTM, GRU or RNN")
    kind, gates = _CELLS[rows // size]
    if kind == "rnn":
        outline.note(f"rnn{number} is taken to have tanh. For relu, edit a copy of `rnngen models rnn`.")
    _takes(outline, module, x, module.get("weight_ih_l0").array(rows, None).shape[1])
    H = outline.constant(f"H{number}", size, f"units of {kind}{number}")
    biased, layer = module.has("bias_ih_l0") or module.has("bias_hh_l0"), 0
    while module.has(f"weight_ih_l{layer}"):
        arrays = [module.get(f"weight_{side}_l{layer}").array(rows, n) for side, n in (("ih", x.size), ("hh", size))]
        for side in ("ih", "hh"):
            arrays.append(module.get(f"bias_{side}_l{layer}").array(rows) if biased else np.zeros(rows, np.float32))
        name = f"{kind}{number}" + (f"_{layer}" if module.has("weight_ih_l1") else "")
        blocks.cell(outline, name, x.name, kind, gates, arrays, H)
        x, layer = _Signal(name, size), layer + 1
    return x


def _batch_norm(outline: Outline, module: Field, number: int, x: _Signal) -> _Signal:
    size = len(module.get("running_mean").array(None))
    _takes(outline, module, x, size)
    keys = ["running_mean", "running_var", *(["weight", "bias"] if module.has("weight") else [])]
    module.get("num_batches_tracked", None)  # only training reads it
    epsilon = module.get("eps", 1e-5).number()
    if not module.has("eps"):
        outline.note(f"norm{number} is taken to have PyTorch's default epsilon, which stands in its line.")
    blocks.batch_norm(outline, f"norm{number}", x.name, [module.get(key).array(size) for key in keys], epsilon)
    return _Signal(f"norm{number}", size)
