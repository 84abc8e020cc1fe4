"""Lays a `PackedSequence` out as a few padded batches, so that one long sequence does not pad all the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# A step of padding is only cleared and copied, while each further batch packs the weights and steps through time again.
_MOST_PADDED = 3  # times the real steps
_FREE_STEPS = 2048


class Batches(NamedTuple):
    """They lie one after another, with their sequences longest first, as in the packed data."""

    shapes: list[tuple[int, int]]  # B and T of each
    lengths: Tensor
    rows: Tensor  # where each row of the packed data lies

    def split(self, tensor: Tensor, axis: int) -> Sequence[Tensor]:
        """Along an axis of the sequences."""
        return _split(tensor, [batch for batch, _ in self.shapes], axis)

    def pad(self, data: Tensor) -> list[Tensor]:
        """Kernels never read the padding, so it is left empty."""
        counts = [batch * steps for batch, steps in self.shapes]
        padded = data.new_empty(sum(counts), data.shape[1]).index_put_((self.rows.to(data.device),), data)
        return [part.view(*shape, -1) for part, shape in zip(_split(padded, counts, 0), self.shapes, strict=True)]

    def pack(self, outputs: list[Tensor]) -> Tensor:
        return joined([output.flatten(0, 1) for output in outputs], 0).index_select(0, self.rows)


def batches_of(batch_sizes: Tensor) -> Batches:
    """`batch_sizes` has the number of sequences at each step. On arrays so small, NumPy is much the quicker."""
    try:
        running = np.array(batch_sizes.tolist())
    except RuntimeError:  # under `torch.func`, PyTorch 2.6 reads only one element at a time
        running = np.array([int(size) for size in batch_sizes])
    step = np.arange(len(running)).repeat(running)
    sequence = np.arange(len(step)) - (running.cumsum() - running)[step]
    lengths = np.bincount(sequence)
    shapes = _shapes(lengths.tolist())
    sizes, longest = np.array(shapes, np.int64).T
    padded = longest.repeat(sizes)
    return Batches(shapes, torch.from_numpy(lengths), torch.from_numpy((padded.cumsum() - padded)[sequence] + step))


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    return torch.cat(list(parts), axis) if len(parts) > 1 else parts[0]


def _split(tensor: Tensor, sizes: list[int], axis: int) -> Sequence[Tensor]:
    return tensor.split(sizes, axis) if len(sizes) > 1 else [tensor]


def _shapes(lengths: list[int]) -> list[tuple[int, int]]:
    shapes = []
    while lengths:
        count, longest = len(lengths), lengths[0]
        if count * longest > _MOST_PADDED * sum(lengths) + _FREE_STEPS:
            count = sum(_MOST_PADDED * length >= longest for length in lengths)
        shapes.append((count, longest))
        lengths = lengths[count:]
    return shapes
