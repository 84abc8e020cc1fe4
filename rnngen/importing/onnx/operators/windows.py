"""Operators that slide a window: convolutions, pooling and the short-time Fourier transform.

An axis can be *unrolled*: its windows are laid out as element numbers, and their taps become channels. Along time that
gives reads such as `x[t-2]`. It also rids `conv` of the axes along which nothing slides.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnngen import limits
from rnngen.importing.onnx.elements import UNKNOWN, Tensor, TooFewSteps, TooLarge, Untranslatable
from rnngen.importing.onnx.operands import Call, Operands
from rnngen.importing.onnx.operators.elementwise import by_channel, combined
from rnngen.importing.onnx.operators.products import contracted, fourier
from rnngen.importing.onnx.operators.reductions import reduced
from rnngen.importing.onnx.writer import Writer


class _Slide(NamedTuple):
    """How a window moves along one axis."""

    length: int
    taps: int
    stride: int
    dilation: int
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        return (self.before + self.length + self.after - self.span) // self.stride + 1


def padded(array: np.ndarray, axis: int, before: int, after: int, **how: object) -> np.ndarray:
    """A negative amount cuts."""
    if array.size // array.shape[axis] * (before + after) > limits.IMPORT_ELEMENTS:
        raise TooLarge(f"it pads a tensor with more than the limit of {limits.IMPORT_ELEMENTS:,} numbers")
    array = array.take(range(max(-before, 0), array.shape[axis] - max(-after, 0)), axis)
    amounts = [(max(before, 0), max(after, 0)) if each == axis else (0, 0) for each in range(array.ndim)]
    return np.pad(array, amounts, **how)  # type: ignore[call-overload]


def _unrolled(array: np.ndarray, axis: int, slide: _Slide) -> np.ndarray:
    """With the windows along the axis, and their taps along a new last one."""
    windows = sliding_window_view(padded(array, axis, slide.before, slide.after), slide.span, axis)
    return windows[(*[slice(None)] * axis, slice(None, None, slide.stride))][..., :: slide.dilation]


def _split(total: int, is_upper: bool) -> dict[str, int]:
    return {"before": (total + (not is_upper)) // 2, "after": (total + is_upper) // 2}


def _slides(call: Call, taps: Sequence[int]) -> list[_Slide]:
    lengths, ones = call[0].shape[2:], [1] * len(taps)
    pads = np.reshape(call.setting("pads", [0] * 2 * len(taps)), (2, -1)).tolist()
    parts = lengths, taps, call.setting("strides", ones), call.setting("dilations", ones), *pads
    return [_Slide(*each) for each in zip(*parts, strict=True)]


def _with_automatic_padding(call: Call, slide: _Slide) -> _Slide:
    if not (mode := call.setting("auto_pad", "")).startswith("SAME"):
        return slide
    total = max(0, (-(-slide.length // slide.stride) - 1) * slide.stride + slide.span - slide.length)
    return slide._replace(**_split(total, mode == "SAME_UPPER"))


def _convolved(writer: Writer, image: Tensor, kernel: Tensor, slides: list[_Slide], groups: int) -> Tensor:
    if min(slide.windows for slide in slides) < 1:
        raise Untranslatable(f"its input of shape {list(image.shape)} is smaller than its kernel")
    steps, in_time = writer.elements.steps, set() if image.is_known else writer.elements.time_axes(image.array)
    timed = {axis for axis in range(len(slides)) if axis + 2 in in_time}
    surplus = [0] * len(slides)  # of steps: a causal layer may pad both ends, and then cut off the later one
    for axis in timed:
        if slides[axis].span > steps:
            raise TooFewSteps("its kernel is longer than the sequence")
        if slides[axis].stride == 1 and (extra := slides[axis].windows - steps) > 0:
            surplus[axis], slides[axis] = extra, slides[axis]._replace(after=slides[axis].after - extra)
    sliding = [axis for axis, slide in enumerate(slides) if min(slide.taps, slide.windows) > 1 and axis not in timed]
    others = image.shape[0] * math.prod(slide.windows for axis, slide in enumerate(slides) if axis not in sliding)
    sliding = sliding[-2:] if others == (steps if timed else 1) and len(sliding) <= 2 else sliding[-1:]
    unrolled = [axis for axis in range(len(slides)) if axis not in sliding]

    for axis, slide in enumerate(slides):
        if axis in unrolled:
            image = image.moved(partial(_unrolled, axis=axis + 2, slide=slide))
            is_live = image.array.reshape(-1, slide.taps).any(0)  # a tap may meet nothing but padding
            if is_live.any() and axis not in timed:
                image, kernel = image[..., is_live], kernel.moved(partial(np.compress, is_live, axis=axis + 2))
        elif not 0 <= slide.before == slide.after:
            image = image.moved(partial(padded, axis=axis + 2, before=slide.before, after=slide.after))
    # Both become [group, taps and channels of the group, ...], and the image's other axes join its batch.
    rank, inputs = len(slides), kernel.shape[1] * math.prod(kernel.shape[axis + 2] for axis in unrolled)
    image = image.reshaped(image.shape[0], groups, kernel.shape[1], *image.shape[2:])
    order = [1, *range(rank + 3, rank + 3 + len(unrolled)), 2, 0, *(axis + 3 for axis in unrolled + sliding)]
    batch = image.shape[0], *(slides[axis].windows for axis in unrolled)
    lengths = [image.shape[axis + 3] for axis in sliding]
    image = image.moved(lambda array: array.transpose(order).reshape(groups, inputs, -1, *lengths))
    order = [0, *(axis + 2 for axis in unrolled), 1, *(axis + 2 for axis in sliding)]
    taps = [slides[axis].taps for axis in sliding]
    kernel = kernel.moved(lambda array: array.transpose(order).reshape(groups, -1, inputs, *taps))

    if sliding:
        result = _by_conv(writer, image, kernel, [slides[axis] for axis in sliding])
    else:
        image, kernel = image.moved(lambda a: a.swapaxes(0, 1)), kernel.moved(lambda a: np.moveaxis(a, 2, 0))
        result = contracted(writer, "gob", (image, "igb"), (kernel, "igo"))
    numbers = result.array.reshape(-1, *batch, *result.shape[3:])
    numbers = numbers.transpose(1, 0, *(np.argsort(unrolled + sliding) + 2))
    return Tensor(np.pad(numbers, [(0, 0), (0, 0), *((0, extra) for extra in surplus)], constant_values=UNKNOWN))


def _by_conv(writer: Writer, image: Tensor, kernel: Tensor, slides: list[_Slide]) -> Tensor:
    """[group, channel, batch, ...] from an image of those axes, and a kernel [group, out, channel, ...]."""
    places, taps, counts = (letters[: len(slides)] for letters in ("xy", "uv", "pq"))
    operands = Operands(writer, (image, "gib" + places), (kernel, "goi" + taps))
    if operands.time not in "b":
        raise Untranslatable("it has time among its channels")
    batch = operands.long("b")  # which is one more axis of the image, with a kernel of one tap
    operands.sizes |= {label: slide.windows for label, slide in zip(counts, slides, strict=True)}
    kernel = operands.arranged(1, "go", "i", *[""] * len(batch), *taps)
    kernel = Tensor(writer.numbers(kernel, "K", shape=kernel.shape))
    arguments = [writer.text(operands.arranged(0, "gi", *batch, *places)), writer.text(kernel)]
    slides = [_Slide(0, 1, 1, 1)] * len(batch) + slides
    for name, plain, settings in (
        ("stride", 1, [slide.stride for slide in slides]),
        ("padding", 0, [slide.before if 0 <= slide.before == slide.after else 0 for slide in slides]),
        ("dilation", 1, [slide.dilation for slide in slides]),
        ("groups", 1, [operands.sizes["g"]]),
    ):
        if set(settings) != {plain}:
            arguments.append(f"{name}={tuple(settings) if len(set(settings)) > 1 else settings[0]}")
    return operands.result(f"conv({', '.join(arguments)})", ["go", *batch, *counts], "gob" + counts, is_main=True)


def _with_bias(call: Call, result: Tensor) -> Tensor:
    if not (bias := call.optional(2)):
        return result
    is_real = result.array != UNKNOWN
    ends = [int(is_real.any(tuple(set(range(is_real.ndim)) - {axis})).sum()) for axis in range(is_real.ndim)]
    inside, numbers = tuple(map(slice, ends)), result.array.copy()
    numbers[inside] = combined(
        call.writer, "{0} + {1}", result[inside], by_channel(bias, result), roles=("", "b")
    ).array
    return Tensor(numbers)


def _convolution(call: Call) -> Tensor:
    slides = [_with_automatic_padding(call, slide) for slide in _slides(call, call[1].shape[2:])]
    return _with_bias(call, _convolved(call.writer, call[0], call[1], slides, call.setting("group", 1)))


def _transposed_convolution(call: Call) -> Tensor:
    """The convolution, by the mirrored kernel, of the image with zeros between its elements."""
    image, groups, (channels, outputs, *taps) = call[0], call.setting("group", 1), call[1].shape
    mode, wanted = call.setting("auto_pad", ""), call.setting("output_shape", [])[-len(taps) :]
    slides = []
    for axis, (slide, extra) in enumerate(
        zip(_slides(call, taps), call.setting("output_padding", [0] * 9), strict=False)
    ):
        length = (slide.length - 1) * slide.stride + 1
        if wanted or mode.startswith("SAME"):
            total = length + extra + slide.span - 1 - (wanted[axis] if wanted else slide.length * slide.stride)
            slide = slide._replace(
                **_split(total, mode == "SAME_UPPER") if total > 0 else {"before": 0, "after": total}
            )
        gaps = np.repeat(np.arange(1, slide.length), slide.stride - 1)
        image = image.moved(partial(np.insert, obj=gaps, values=0, axis=axis + 2))
        ends = slide.span - 1 - slide.before, slide.span - 1 - slide.after + extra
        slides.append(_Slide(length, slide.taps, 1, slide.dilation, *ends))
    kernel = call[1].reshaped(groups, channels // groups, outputs, *taps).moved(lambda array: array.swapaxes(1, 2))
    kernel = kernel.reshaped(-1, channels // groups, *taps).moved(partial(np.flip, axis=range(2, len(taps) + 2)))
    return _with_bias(call, _convolved(call.writer, image, kernel, slides, groups))


def _pool(function: str, call: Call) -> Tensor:
    """One axis at a time, which is the same for a largest element and for a mean."""
    result = call[0]
    for axis, given in enumerate(_slides(call, call.setting("kernel_shape")), 2):
        slide = given = _with_automatic_padding(call, given)
        if call.setting("ceil_mode"):
            longer = slide._replace(after=slide.after + slide.stride - 1)
            slide = longer if (longer.windows - 1) * slide.stride < slide.before + slide.length else slide
        places = _unrolled(np.arange(1, slide.length + 1), 0, slide)  # 0 in the padding
        if function == "max":  # another element of the window stands in for the padding
            places = np.where(places, places, places.max(1, keepdims=True))
        windows = np.moveaxis(padded(result.array, axis, 1, 0).take(places, axis), axis + 1, 0)
        counted = places
        if call.setting("count_include_pad"):
            whole = np.ones(given.before + given.length + given.after)
            counted = _unrolled(whole, 0, slide._replace(before=0, after=slide.after - given.after))
        counts = np.count_nonzero(counted, 1).reshape(-1, *[1] * (len(result.shape) - axis - 1))
        is_even = function == "max" or (counts == slide.taps).all()
        result = reduced(call.writer, function if is_even else "sum", Tensor(windows), [0])[0]
        result = result if is_even else combined(call.writer, "{0} / {1}", result, Tensor(counts, True))
    return result


def _short_time_fourier(call: Call) -> Tensor:
    window = call.optional(2)
    length = int(np.ravel(call.setting("frame_length", window.shape if window else None, 3))[0])
    slide = _Slide(call[0].shape[1], length, int(np.ravel(call.setting("frame_step", None, 1))[0]), 1)
    signal = call[0].reshaped(*call[0].shape[:2], -1)
    frames = signal.moved(lambda array: _unrolled(array, 1, slide).swapaxes(2, 3))
    if window:
        frames = combined(call.writer, "{0} * {1}", frames, window[:, None], roles=("", "(window)"))
    return fourier(call.writer, frames, length, False, bool(call.setting("onesided", 1)))


def _pad(call: Call) -> Tensor:
    numbers, mode = call.writer.numbers(call[0]), call.setting("mode", "constant")
    how: dict[str, object] = {"mode": mode}
    filler = call.optional(2) or Tensor(np.array(call.setting("value", 0), "float32"), True)
    if mode == "constant" and filler.array.any():
        how["constant_values"] = call.writer.numbers(filler, "padding", "fixed").item()
    ends = np.reshape(call.setting("pads", None, 1), (2, -1)).tolist()
    for axis, before, after in zip(call.setting("axes", range(numbers.ndim), 3), *ends, strict=True):
        numbers = padded(numbers, axis % numbers.ndim, before, after, **how)
    return Tensor(numbers)


OPERATORS: dict[str, Callable[[Call], Tensor]] = {
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "MaxPool": partial(_pool, "max"),
    "AveragePool": partial(_pool, "mean"),
    "STFT": _short_time_fourier,
    "Pad": _pad,
}
