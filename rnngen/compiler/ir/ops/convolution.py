"""Convolution within one step, over one axis or two, as PyTorch's conv1d and conv2d without the batch axis.

The sum of `output * conv(image, kernel)` is linear in each of the three. A `Convolution` gives its derivative by one
of them from the other two, so the convolution and both of its adjoints are one operation.
"""

from dataclasses import replace
from enum import IntEnum

from rnngen import limits
from rnngen.compiler.ir.graph import Call, Node, Op, with_expressions
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.ops.products import Contract
from rnngen.compiler.ir.ops.shaping import add_up, reshape
from rnngen.compiler.ir.ops.signature import Length, Padding, Spacing, built_in
from rnngen.compiler.ir.ops.slicing import Pad, pad
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Shape, ShapeError, Type, count, describe, resized


class Part(IntEnum):
    OUTPUT = 0
    IMAGE = 1
    KERNEL = 2


_MEANINGS = {
    Part.IMAGE: "conv_transpose(g, K) is the gradient of sum(g * conv(v, K)) by the image v, with the same options.",
    Part.KERNEL: "conv_kernel_grad(g, v) is the gradient of sum(g * conv(v, K)) by the kernel K: v correlated with g.",
}


@record
class Convolution(Op):
    """Its arguments are the two parts other than the one that it `gives`, in the order of `Part`."""

    multilinear = True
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

    def as_call(self, *shapes: Shape) -> Call:
        def typed(numbers: tuple[int, ...]) -> int | tuple[int, ...]:
            return numbers if len(set(map(with_expressions, numbers))) > 1 else numbers[0]

        before, after = zip(*self.padding, strict=True)
        padding = typed(before) if with_expressions(before) == with_expressions(after) else "same"
        options = [("stride", typed(self.stride), 1), ("padding", padding, 0), ("dilation", typed(self.dilation), 1)]
        options.append(("groups", self.groups, 1))
        keywords = {name: value for name, value, default in options if with_expressions(value) != default}
        return Call(self.name, (), keywords, meaning=_MEANINGS.get(self.gives, ""))

    def expand(self, node: Node) -> Node:
        """A contraction with windows of the image. Letters: group, output and input channel, taps, and pixels."""
        taps, pixels = "ij"[: len(self.stride)], "yx"[: len(self.stride)]
        labels = {Part.OUTPUT: f"go{pixels}", Part.IMAGE: f"gc{taps}{pixels}", Part.KERNEL: f"goc{taps}"}
        first, second = self.operands
        adjoint = None if self.adjoint is None else self.operands.index(self.adjoint)
        operands = (
            self._windows(arg) if part == Part.IMAGE else self._grouped(arg)
            for part, arg in zip(self.operands, node.args, strict=True)
        )
        result = Contract(labels[first], labels[second], labels[self.gives], adjoint)(*operands)
        return reshape(self._overlaid(result) if self.gives == Part.IMAGE else result, node.shape)

    def _grouped(self, value: Node) -> Node:
        return reshape(value, (self.groups, value.shape[0] // self.groups, *value.shape[1:]))

    def _windows(self, image: Node) -> Node:
        """For each tap, the pixel of the image that it meets at each pixel of the output."""
        for axis, (before, after) in enumerate(self.padding, 1):
            image = pad(image, before, after, axis)
        rank, channels = image.rank, image.shape[0] // self.groups
        steps = [views.along(rank, 0, channels), views.along(rank, 0)]
        steps += [views.along(rank, axis, n) for each in (self.dilation, self.stride) for axis, n in enumerate(each, 1)]
        shape = (self.groups, channels, *self.shapes[Part.KERNEL][2:], *self.shapes[Part.OUTPUT][1:])
        return views.view(image, shape, views.along(rank, None), steps)

    def _overlaid(self, windows: Node) -> Node:
        """The transpose of `_windows`: each pixel of the image collects what every tap has for it."""
        pixels, reaches = self.shapes[Part.IMAGE][1:], _reaches(self.shapes[Part.KERNEL], self.dilation)
        rank, taps = windows.rank, range(2, 2 + len(pixels))
        start, steps = [0] * rank, [views.along(rank, axis) for axis in range(rank)]
        for place, (reach, margins) in enumerate(zip(reaches, self.padding, strict=True)):
            # Laid out as the padded image is, after room for the kernel to reach back.
            tap, axis = taps[place], taps.stop + place
            windows = Pad(axis, reach, reach + pixels[place] + sum(margins), self.stride[place])(windows)
            start[axis], steps[tap] = reach + margins[0], resized(steps[tap], axis, -self.dilation[place])
        return add_up(views.view(windows, (*windows.shape[: taps.stop], *pixels), tuple(start), steps), tuple(taps))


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
    laid_out = (n + 2 * reach + 1 for n, reach in zip(spare, reaches, strict=True))
    if count((image.shape[0], *kernel.shape[2:], *laid_out)) > limits.ELEMENTS:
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
