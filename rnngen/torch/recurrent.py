"""PyTorch's RNN, GRU and LSTM with their `forward` replaced. All else, `isinstance` included, is inherited.

Kernels take padded, batch-first tensors, so this brings each of PyTorch's input forms to that and back.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from rnngen.build.cache import compile_source
from rnngen.syntax import parse
from rnngen.torch.call import call
from rnngen.torch.cells import directions, layer_text
from rnngen.torch.kernel import Kernel, kernel_of, precision

States = tuple[Tensor, ...]  # (h,) or (h, c), each [layers * directions, B, size]


def compile_layers(module: nn.RNNBase) -> tuple[Kernel, ...]:
    """A kernel for each layer. Those after the first are all the same one."""
    dtype = precision(next(module.parameters()).dtype)
    texts = [layer_text(module, layer) for layer in range(module.num_layers)]
    name = f"torch_{module.mode.lower()}"
    kernels = {text: kernel_of(compile_source(parse(text, f"{name}.rnn"), name, dtype)) for text in set(texts)}
    return tuple(kernels[text] for text in texts)


class Compiled(nn.RNNBase):
    _kernels: tuple[Kernel, ...]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._kernels = compile_layers(self)

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        output: Tensor | PackedSequence
        initial = self._as_states(hx)
        if isinstance(input, PackedSequence):
            output, final = self._run_packed(input, initial)
        elif input.dim() == 2:
            if any(state.dim() != 2 for state in initial):
                raise RuntimeError("for an unbatched 2-D input, hx must be 2-D too")
            output, final = self._run(input[None], None, tuple(state[:, None] for state in initial))
            output, final = output[0], tuple(state[:, 0] for state in final)
        elif input.dim() != 3:
            raise ValueError(f"{type(self).__name__}: expected input to be 2D or 3D, got {input.dim()}D")
        elif self.batch_first:
            output, final = self._run(input, None, initial)
        else:
            output, final = self._run(input.transpose(0, 1), None, initial)
            output = output.transpose(0, 1).contiguous()  # callers `view` it
        return output, final if self.mode == "LSTM" else final[0]

    def _as_states(self, hx: Any) -> States:
        if hx is None:
            return ()
        if self.mode != "LSTM":
            if not isinstance(hx, Tensor):
                raise TypeError(f"hx must be a tensor, not {type(hx).__name__}")
            return (hx,)
        if len(hx) != 2:
            raise RuntimeError("an LSTM's hx must be the pair (h_0, c_0)")
        return hx[0], hx[1]

    def _run_packed(self, packed: PackedSequence, initial: States) -> tuple[PackedSequence, States]:
        """Pads in the caller's order of sequences, which is also that of the states."""
        data, batch_sizes, sorted_indices, unsorted_indices = packed
        if data.dim() != 2:
            raise RuntimeError(f"a packed input must have 2 dimensions, got {data.dim()}")
        batch, steps = int(batch_sizes[0]), len(batch_sizes)
        step, sequence = (torch.arange(batch) < batch_sizes[:, None]).nonzero(as_tuple=True)
        if sorted_indices is not None:
            sequence = sorted_indices.cpu()[sequence]
        rows = (sequence * steps + step).to(data.device)
        padded = data.new_zeros(batch * steps, data.shape[1]).index_copy_(0, rows, data)
        output, final = self._run(padded.view(batch, steps, -1), sequence.bincount(minlength=batch), initial)
        data = output.flatten(0, 1).index_select(0, rows)
        return PackedSequence(data, batch_sizes, sorted_indices, unsorted_indices), final

    def _run(self, x: Tensor, lengths: Tensor | None, initial: States) -> tuple[Tensor, States]:
        weights, suffixes = self.all_weights, directions(self)
        dtype = weights[0][0].dtype
        self._check(x, initial, dtype)
        letters = "hc" if self.mode == "LSTM" else "h"
        finals: list[list[Tensor]] = [[] for _ in letters]
        for layer, kernel in enumerate(self._kernels):
            if layer and self.dropout and self.training:
                x = nn.functional.dropout(x, self.dropout)
            params, state = [], {}
            for index, suffix in enumerate(suffixes, layer * len(suffixes)):
                params += weights[index]
                for letter, states in zip(letters[: len(initial)], initial, strict=True):
                    state[letter + suffix] = states[index]
            outputs, final = call(kernel, dtype, params, {"x": x}, lengths, state)
            x = outputs[kernel.outputs[0]]
            for letter, collected in zip(letters, finals, strict=True):
                collected += [final[letter + suffix] for suffix in suffixes]
        return x, tuple(torch.stack(collected) for collected in finals)

    def _check(self, x: Tensor, initial: States, dtype: torch.dtype) -> None:
        """Raises what PyTorch does, in terms of the caller's arguments rather than a kernel's."""
        if x.dtype != dtype and not torch.is_autocast_enabled("cpu"):
            raise ValueError(f"input has dtype {x.dtype}, but the weights have {dtype}; convert one of them")
        if x.shape[2] != self.input_size:
            raise RuntimeError(
                f"input.size(-1) must be equal to input_size. Expected {self.input_size}, got {x.shape[2]}"
            )
        count = self.num_layers * len(directions(self))
        sizes = self.proj_size or self.hidden_size, self.hidden_size
        for state, size in zip(initial, sizes[: len(initial)], strict=True):
            self.check_hidden_size(state, (count, x.shape[0], size))


class CompiledRNN(Compiled, nn.RNN):  # type: ignore[misc]
    pass


class CompiledGRU(Compiled, nn.GRU):  # type: ignore[misc]
    pass


class CompiledLSTM(Compiled, nn.LSTM):  # type: ignore[misc]
    pass
