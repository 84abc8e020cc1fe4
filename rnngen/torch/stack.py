"""Computes what PyTorch's RNN, GRU or LSTM does, with a kernel for each layer of its stack.

Kernels take padded, batch-first tensors, so this brings each of PyTorch's input forms to that and back.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.syntax import parse
from rnngen.torch.call import call
from rnngen.torch.cells import layer_text
from rnngen.torch.kernel import Kernel, kernel_of, precision
from rnngen.torch.packing import batches_of, joined

States = tuple[Tensor, ...]  # (h,) or (h, c), each [layers * directions, B, size]


def compile_layers(module: nn.RNNBase) -> tuple[Kernel, ...]:
    """A kernel for each layer. Those after the first are all the same one."""
    dtype = precision(next(module.parameters()).dtype)
    texts = [layer_text(module, layer) for layer in range(module.num_layers)]
    name = f"torch_{module.mode.lower()}"
    kernels = {text: kernel_of(compile_source(parse(text, f"{name}.rnn"), name, dtype)) for text in set(texts)}
    return tuple(kernels[text] for text in texts)


def run(module: nn.RNNBase, input: Tensor | PackedSequence, hx: Any) -> tuple[Any, Any]:
    """The module's `forward`, on its `_kernels`."""
    output: Tensor | PackedSequence
    initial = _as_states(module, hx)
    if isinstance(input, PackedSequence):
        output, final = _run_packed(module, input, initial)
    elif input.dim() == 2:
        if any(state.dim() != 2 for state in initial):
            raise RuntimeError("for an unbatched 2-D input, hx must be 2-D too")
        output, final = _run_padded(module, input[None], None, tuple(state[:, None] for state in initial))
        output, final = output[0], tuple(state[:, 0] for state in final)
    elif input.dim() != 3:
        raise ValueError(f"{type(module).__name__}: expected input to be 2D or 3D, got {input.dim()}D")
    elif module.batch_first:
        output, final = _run_padded(module, input, None, initial)
    else:
        output, final = _run_padded(module, input.transpose(0, 1), None, initial)
        output = output.transpose(0, 1).contiguous()  # callers `view` it
    return output, final if module.mode == "LSTM" else final[0]


def _as_states(module: nn.RNNBase, hx: Any) -> States:
    if hx is None:
        return ()
    if module.mode != "LSTM":
        if not isinstance(hx, Tensor):
            raise TypeError(f"hx must be a tensor, not {type(hx).__name__}")
        return (hx,)
    if len(hx) != 2:
        raise RuntimeError("an LSTM's hx must be the pair (h_0, c_0)")
    return hx[0], hx[1]


def _run_packed(module: nn.RNNBase, packed: PackedSequence, initial: States) -> tuple[PackedSequence, States]:
    """The states are in the caller's order of sequences, and the data has the longest first."""
    data, batch_sizes, sorted_indices, unsorted_indices = packed
    if data.dim() != 2:
        raise RuntimeError(f"a packed input must have 2 dimensions, got {data.dim()}")
    batches = batches_of(batch_sizes)
    _check_states(module, initial, len(batches.lengths))
    starts = [batches.split(_permuted(state, sorted_indices), 1) for state in initial]
    results = [
        _run_padded(module, x, lengths, tuple(states))
        for x, lengths, *states in zip(batches.pad(data), batches.split(batches.lengths, 0), *starts, strict=True)
    ]
    data = batches.pack([output for output, _ in results])
    ends = zip(*(states for _, states in results), strict=True)
    final = tuple(_permuted(joined(parts, 1), unsorted_indices) for parts in ends)
    return PackedSequence(data, batch_sizes, sorted_indices, unsorted_indices), final


def _permuted(state: Tensor, order: Tensor | None) -> Tensor:
    return state if order is None else state.index_select(1, order.to(state.device))


def _run_padded(module: Any, x: Tensor, lengths: Tensor | None, initial: States) -> tuple[Tensor, States]:
    weights, directions = module.all_weights, 1 + module.bidirectional
    dtype = weights[0][0].dtype
    _check(module, x, initial, dtype)
    finals: list[list[Tensor]] = [[], []] if module.mode == "LSTM" else [[]]
    for layer, kernel in enumerate(module._kernels):
        if layer and module.dropout and module.training:
            x = nn.functional.dropout(x, module.dropout)
        # A kernel's entries go direction by direction, with c before h. Saved kernels have other names for them.
        entries = [kernel.state[place :: len(finals)] for place in reversed(range(len(finals)))]
        params, state = [], {}
        for direction in range(directions):
            params += weights[layer * directions + direction]
            for names, states in zip(entries[: len(initial)], initial, strict=True):
                state[names[direction]] = states[layer * directions + direction]
        outputs, final = call(kernel, dtype, params, {"x": x}, lengths, state)
        x = outputs[kernel.outputs[0]]
        for names, collected in zip(entries, finals, strict=True):
            collected += [final[name] for name in names]
    return x, tuple(torch.stack(collected) for collected in finals)


def _check(module: nn.RNNBase, x: Tensor, initial: States, dtype: torch.dtype) -> None:
    """Raises what PyTorch does, in terms of the caller's arguments rather than a kernel's."""
    if x.dtype != dtype:
        raise ValueError(f"input has dtype {x.dtype}, but the weights have {dtype}; convert one of them")
    if x.shape[2] != module.input_size:
        raise RuntimeError(
            f"input.size(-1) must be equal to input_size. Expected {module.input_size}, got {x.shape[2]}"
        )
    _check_states(module, initial, x.shape[0])


def _check_states(module: nn.RNNBase, initial: States, batch: int) -> None:
    count = module.num_layers * (1 + module.bidirectional)
    sizes = module.proj_size or module.hidden_size, module.hidden_size
    for state, size in zip(initial, sizes[: len(initial)], strict=True):
        module.check_hidden_size(state, (count, batch, size))
