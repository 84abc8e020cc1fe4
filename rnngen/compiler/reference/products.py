"""The products: `@`, `dot`, `outer`, `einsum` and `conv`."""

import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnngen.compiler.reference.contraction import Factor, contract, gradient
from rnngen.compiler.reference.layout import moved_back
from rnngen.compiler.reference.primitive import Accuracy, Array, Primitive, Result, Shape, covering, require
from rnngen.compiler.reference.tape import Outer, Pull, multiply, product

PerAxis = int | tuple[int, ...]

_LEAST_SPARSE = 2048  # elements of a vector


def _einsum(*operands: Array, subscripts: str) -> Result:
    terms, result = _labels(subscripts, [operand.ndim - 1 for operand in operands])
    batch = _unused(subscripts + "".join(terms))[0]
    factors = [Factor(operand, batch + term) for operand, term in zip(operands, terms, strict=True)]

    def pull(which: int) -> Pull:
        return lambda g, y: gradient(Factor(g, batch + result), factors[:which] + factors[which + 1 :], factors[which])

    return contract(factors, batch + result), list(map(pull, range(len(factors))))


def _einsum_shape(*operands: Shape, subscripts: str) -> Shape:
    terms, result = _labels(subscripts, [len(operand) for operand in operands])
    fitting = [zip(term, a, strict=True) for term, a in zip(terms, operands, strict=True) if len(term) == len(a)]
    lengths = dict(sorted(pair for pairs in fitting for pair in pairs))  # the longest of each label comes last
    return tuple(lengths.get(label, 1) for label in result)


def _unused(labels: str) -> str:
    return "".join(letter for letter in string.ascii_letters if letter not in labels)


def _labels(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Of each operand and of the result, with letters in place of `...`, whose axes line up from the right."""
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    spans = [max(0, rank - len(term) + 3) if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    spare = _unused(subscripts)[: max(spans)]
    if not arrow:
        result = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    terms = [term.replace("...", spare[len(spare) - span :]) for term, span in zip(terms, spans, strict=True)]
    return terms, result.replace("...", spare)


def _matmul(a: Array, b: Array) -> Result:
    # The usual case, a shared matrix and a vector, leaves the matrix's gradient to one product over all steps.
    if (a.ndim, b.ndim, len(a)) == (3, 2, 1):
        return _with_shared_matrix(a[0], b, transposed=False)
    if (a.ndim, b.ndim, len(b)) == (2, 3, 1):
        result, pulls = _with_shared_matrix(b[0].T, a, transposed=True)
        return result, pulls[::-1]
    row, column = "i" * (a.ndim > 2), "j" * (b.ndim > 2)
    return _einsum(a, b, subscripts=f"...{row}k,...k{column}->...{row}{column}")


def _with_shared_matrix(matrix: Array, vectors: Array, transposed: bool) -> Result:
    """Where the vectors are long and nearly all zeros, as one-hot ones are, it reads only the columns that count."""
    length = vectors.shape[1]
    used = np.flatnonzero(vectors.any(0)) if length >= _LEAST_SPARSE else np.arange(length)
    is_sparse = len(used) * 16 <= length

    def to_matrix(g: Array, y: Array) -> Outer:
        if is_sparse and np.isfinite(g).all():
            return Outer(g, vectors[:, used], transposed, used)
        return Outer(g, vectors, transposed)

    result = multiply(vectors[:, used], matrix[:, used].T) if is_sparse else multiply(vectors, matrix.T)
    return result, [to_matrix, lambda g, y: product(g, matrix)]


def _matmul_shape(a: Shape, b: Shape) -> Shape:
    require(bool(a and b))
    if len(a) == 1 or len(b) == 1:
        return a[:-1] if len(b) == 1 else b[:-2] + b[-1:]
    rank = max(len(a), len(b))
    a, b = (covering(side, (1,) * rank) for side in (a, b))
    return (*covering(a[:-2], b[:-2]), a[-2], b[-1])


class _Window(NamedTuple):
    """How a kernel slides along one axis of an image."""

    span: int
    stride: int
    dilation: int
    padding: tuple[int, int]


def _windows(taps: Shape, stride: PerAxis, padding: PerAxis | str, dilation: PerAxis) -> list[_Window]:
    def each(option: PerAxis) -> list[int]:
        return np.broadcast_to(option, len(taps)).tolist()

    spans = [(n - 1) * gap + 1 for n, gap in zip(taps, each(dilation), strict=True)]
    if isinstance(padding, str):  # PyTorch puts the odd zero of "same" at the end
        ends = [((span - 1) // 2, span // 2) if padding == "same" else (0, 0) for span in spans]
    else:
        ends = [(n, n) for n in each(padding)]
    return list(map(_Window, spans, each(stride), each(dilation), ends))


def _conv(
    image: Array, kernel: Array, stride: PerAxis, padding: PerAxis | str, dilation: PerAxis, groups: int
) -> Result:
    windows = _windows(kernel.shape[3:], stride, padding, dilation)
    pixels, taps = "yx"[: len(windows)], "vu"[: len(windows)]

    def by_group(data: Array) -> Array:
        return data.reshape(len(data), groups, data.shape[1] // groups, *data.shape[2:])

    def patches(data: Array) -> Array:
        """A view with the axes: batch, group, channel, pixels of the result, taps."""
        padded = np.pad(data, [(0, 0), (0, 0), *(window.padding for window in windows)])
        slid = sliding_window_view(padded, [window.span for window in windows], tuple(range(2, data.ndim)))
        steps = [1, 1, *(window.stride for window in windows), *(window.dilation for window in windows)]
        return by_group(slid[tuple(slice(None, None, step) for step in steps)])

    seen, weights = Factor(patches(image), f"bgc{pixels}{taps}"), Factor(by_group(kernel), f"bgoc{taps}")
    labels = f"bgo{pixels}"

    def to_image(g: Array, y: Array) -> Array:
        return moved_back(patches, gradient(Factor(by_group(g), labels), [weights], seen), image.shape[1:])

    def to_kernel(g: Array, y: Array) -> Array:
        return gradient(Factor(by_group(g), labels), [seen], weights).reshape(kernel.shape)

    result = contract([seen, weights], labels)
    return result.reshape(len(result), kernel.shape[1], *result.shape[3:]), [to_image, to_kernel]


def _conv_shape(
    image: Shape, kernel: Shape, stride: PerAxis, padding: PerAxis | str, dilation: PerAxis, groups: int
) -> Shape:
    require(len(kernel) in (3, 4))
    windows = _windows(kernel[2:], stride, padding, dilation)
    pixels = image[1:] if len(image) == len(kernel) - 1 else (1,) * len(windows)
    room = [max(0, n + sum(window.padding) - window.span) for n, window in zip(pixels, windows, strict=True)]
    return kernel[0], *(1 + n // window.stride for n, window in zip(room, windows, strict=True))


def _spelled(subscripts: str) -> Primitive:
    return Primitive(
        lambda a, b: _einsum(a, b, subscripts=subscripts),
        lambda a, b: _einsum_shape(a, b, subscripts=subscripts),
        Accuracy.ROUNDED,
    )


PRODUCTS = {
    "matmul": Primitive(_matmul, _matmul_shape, Accuracy.ROUNDED),
    "dot": _spelled("i,i->"),
    "outer": _spelled("i,j->ij"),
    "einsum": Primitive(_einsum, _einsum_shape, Accuracy.ROUNDED),
    "conv": Primitive(_conv, _conv_shape, Accuracy.ROUNDED),
}
