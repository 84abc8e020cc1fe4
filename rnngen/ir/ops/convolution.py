"""Convolution within one step, over one axis or two, as PyTorch's conv1d and conv2d without the batch axis.

The sum of `output * conv(image, kernel)` is linear in each of the three. A `Convolution` gives its derivative by one
of them from the other two, so the convolution and both of its adjoints are one operation.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

from rnngen import limits
from rnngen.ir.graph import Node, Op
from rnngen.ir.ops import views
from rnngen.ir.ops.products import Contract
from rnngen.ir.ops.shaping import reshape
from rnngen.ir.ops.signature import Length, Padding, Spacing, built_in
from rnngen.ir.ops.slicing import Pad, pad, take
from rnngen.ir.types import Shape, ShapeError, Type, count, describe


class Part(IntEnum):
    OUTPUT = 0
    IMAGE = 1
    KERNEL = 2


@dataclass(frozen=True)
class Convolution(Op):
    """Its arguments are the two parts other than the one that it `gives`, in the order of `Part`."""

    gives: Part
    shapes: tuple[Shape, Shape, Shape]  # of each part
    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]  # before and after, on each axis
    dilation: tuple[int, ...]
    groups: int
    adjoint: Part | None = None  # as for a product

    @property
    def name(self) -> str:  # type: ignore[override]
        return ("conv", "conv_transpose", "conv_kernel_grad")[self.gives]

    @property
    def operands(self) -> list[Part]:
        return [part for part in Part if part != self.gives]

    def type_of(self, *args: Node) -> Type:
        if [arg.type for arg in args] != [Type(self.shapes[part]) for part in self.operands]:
            raise TypeError(f"{args} do not fit {self}")
        return Type(self.shapes[self.gives])

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        parts = dict(zip(self.operands, node.args, strict=True)) | {self.gives: g}
        transposed = replace(self, gives=self.operands[position], adjoint=self.gives)
        return transposed(*(parts[part] for part in transposed.operands))

    def expand(self, node: Node) -> Node:
        """A contraction with windows of the image. Letters: group, output and input channel, taps, and pixels."""
        taps, pixels = "ij"[: len(self.stride)], "yx"[: len(self.stride)]
        output, kernel, windows = f"go{pixels}", f"goc{taps}", f"gc{taps}{pixels}"
        a, b = node.args
        adjoint = None if self.adjoint is None else self.operands.index(self.adjoint)
        if self.gives == Part.OUTPUT:
            swapped = None if adjoint is None else 1 - adjoint
            result = Contract(kernel, windows, output, swapped)(self._grouped(b), self._image_windows(a))
        elif self.gives == Part.KERNEL:
            result = Contract(output, windows, kernel, adjoint)(self._grouped(a), self._image_windows(b))
        else:
            swapped = None if adjoint is None else 1 - adjoint
            by_pixel = Contract(kernel, f"go{taps}{pixels}", f"gc{pixels}", swapped)
            result = by_pixel(self._grouped(b), self._output_windows(a))
        return reshape(result, node.shape)

    def _grouped(self, value: Node) -> Node:
        return reshape(value, (self.groups, value.shape[0] // self.groups, *value.shape[1:]))

    def _image_windows(self, image: Node) -> Node:
        """For each tap, the pixel of the image that it meets at each pixel of the output."""
        for axis, (before, after) in enumerate(self.padding, 1):
            image = pad(image, before, after, axis)
        return self._windows(image, [0] * len(self.stride), self.dilation, self.stride, self.shapes[Part.OUTPUT])

    def _output_windows(self, output: Node) -> Node:
        """For each tap, the pixel of the output that it leads to from each pixel of the image, or else zero."""
        image, reaches = self.shapes[Part.IMAGE], _reaches(self.shapes[Part.KERNEL], self.dilation)
        for axis, (reach, stride, margins) in enumerate(zip(reaches, self.stride, self.padding, strict=True), 1):
            # Laid out as the padded image is, after room for the kernel to reach back.
            output = Pad(axis, reach, reach + image[axis] + sum(margins), stride)(output)
            output = take(output, axis, margins[0], margins[0] + reach + image[axis])
        return self._windows(output, reaches, tuple(-d for d in self.dilation), (1,) * len(reaches), image)

    def _windows(self, value: Node, start: list[int], taps: Shape, pixels: Shape, result: Shape) -> Node:
        rank, channels = value.rank, value.shape[0] // self.groups
        steps = [views.along(rank, 0, channels), views.along(rank, 0)]
        steps += [views.along(rank, axis, step) for spacing in (taps, pixels) for axis, step in enumerate(spacing, 1)]
        shape = (self.groups, channels, *self.shapes[Part.KERNEL][2:], *result[1:])
        return views.view(value, shape, (0, *start), steps)


@built_in("conv")
def conv(
    image: Node, kernel: Node, stride: Spacing = 1, padding: Padding = 0, dilation: Spacing = 1, groups: Length = 1
) -> Node:
    cannot = f"conv cannot take {describe(image.shape)} with {describe(kernel.shape)} as its kernel"
    if image.rank not in (2, 3) or kernel.rank != image.rank + 1:
        raise ShapeError(
            f"{cannot}: it takes an image [C, L] and a kernel [OUT, C, K], or [C, ROWS, COLUMNS] and [OUT, C, K, K]"
        )
    if kernel.shape[0] % groups:
        raise ShapeError(f"{cannot}: the kernel's {kernel.shape[0]} outputs do not split into {groups} groups")
    if image.shape[0] != kernel.shape[1] * groups:
        each = f" in each of {groups} groups" * (groups > 1)
        raise ShapeError(f"{cannot}: the image has {image.shape[0]} channels, and the kernel {kernel.shape[1]}{each}")
    stride, dilation = _for_each_axis("stride", stride, image), _for_each_axis("dilation", dilation, image)
    reaches = _reaches(kernel.shape, dilation)
    if padding == "same" and set(stride) != {1}:
        raise ShapeError('padding="same" needs a stride of 1')
    if isinstance(padding, str):
        margins = tuple((reach // 2, reach - reach // 2) if padding == "same" else (0, 0) for reach in reaches)
    else:
        margins = tuple((margin, margin) for margin in _for_each_axis("padding", padding, image))
    spare = [n + sum(margin) - reach - 1 for n, margin, reach in zip(image.shape[1:], margins, reaches, strict=True)]
    if min(spare) < 0:
        raise ShapeError(f"{cannot}: the kernel reaches further than the image and its padding")
    output = (kernel.shape[0], *(n // step + 1 for n, step in zip(spare, stride, strict=True)))
    padded = (max(image.shape[0], output[0]), *(n + 2 * reach + 1 for n, reach in zip(spare, reaches, strict=True)))
    windows = count(kernel.shape[2:]) * max(image.shape[0] * count(output[1:]), output[0] * count(image.shape[1:]))
    if max(windows, count(padded)) > limits.ELEMENTS:
        raise ShapeError(f"{cannot}: its windows pass the limit of {limits.ELEMENTS} elements")
    shapes = (output, image.shape, kernel.shape)
    return Convolution(Part.OUTPUT, shapes, stride, margins, dilation, groups)(image, kernel)


def _reaches(kernel: Shape, dilation: Shape) -> list[int]:
    """From the first tap to the last, on each axis."""
    return [(taps - 1) * spacing for taps, spacing in zip(kernel[2:], dilation, strict=True)]


def _for_each_axis(name: str, given: int | tuple[int, ...], image: Node) -> tuple[int, ...]:
    each = (given,) if isinstance(given, int) else given
    if len(each) not in (1, image.rank - 1):
        raise ShapeError(f"the {name} has {len(each)} numbers; for {describe(image.shape)} give {image.rank - 1}")
    return each * ((image.rank - 1) // len(each))
