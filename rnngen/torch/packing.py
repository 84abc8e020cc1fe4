"""Lays a `PackedSequence` out as a few padded batches, so that one long sequence does not pad all the others."""

from typing import NamedTuple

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

    @property
    def sizes(self) -> list[int]:
        return [batch for batch, _ in self.shapes]

    def pad(self, data: Tensor) -> list[Tensor]:
        """Kernels never read the padding, so it is left empty."""
        counts = [batch * steps for batch, steps in self.shapes]
        padded = data.new_empty(sum(counts), data.shape[1]).index_copy_(0, self.rows.to(data.device), data)
        parts = padded.split(counts) if len(counts) > 1 else [padded]
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def pack(self, outputs: list[Tensor]) -> Tensor:
        parts = [output.flatten(0, 1) for output in outputs]
        return (torch.cat(parts) if len(parts) > 1 else parts[0]).index_select(0, self.rows)


def batches_of(batch_sizes: Tensor) -> Batches:
    """`batch_sizes` has the number of sequences at each step."""
    step = torch.repeat_interleave(batch_sizes)
    sequence = torch.arange(len(step)) - (batch_sizes.cumsum(0) - batch_sizes)[step]
    lengths = sequence.bincount()
    shapes = _shapes(lengths.tolist())
    sizes, longest = torch.tensor(shapes).unbind(1)
    padded = longest.repeat_interleave(sizes)
    return Batches(shapes, lengths, (padded.cumsum(0) - padded)[sequence] + step)


def _shapes(lengths: list[int]) -> list[tuple[int, int]]:
    shapes = []
    while lengths:
        count, longest = len(lengths), lengths[0]
        if count * longest > _MOST_PADDED * sum(lengths) + _FREE_STEPS:
            count = sum(_MOST_PADDED * length >= longest for length in lengths)
        shapes.append((count, longest))
        lengths = lengths[count:]
    return shapes
