"""The language's operations in NumPy, for complex arguments, by the names that the parser gives them."""

import operator

import numpy as np


def larger(a, b):
    return np.where(a.real > b.real, a, np.where(a.real < b.real, b, (a + b) / 2))


def largest(v, axis, keepdims):
    ties = v.real == v.real.max(axis, keepdims=True)
    return np.where(ties, v, 0).sum(axis, keepdims=keepdims) / ties.sum(axis, keepdims=keepdims)


def logsumexp(v, axis, keepdims=True):
    return np.log(np.exp(v).sum(axis, keepdims=keepdims))


def pad(v, before, after, axis):
    return np.pad(v, [(before, after) if each == axis % v.ndim else (0, 0) for each in range(v.ndim)])


def conv(image, kernel, stride=1, padding=0, dilation=1, groups=1):
    stride, dilation, taps = *(np.broadcast_to(n, image.ndim - 1) for n in (stride, dilation)), kernel.shape[2:]
    reach = dilation * (np.array(taps) - 1)
    before = reach // 2 if padding == "same" else np.broadcast_to(0 if padding == "valid" else padding, len(taps))
    image = np.pad(image, [(0, 0), *zip(before, reach - before if padding == "same" else before, strict=True)])
    result = 0
    for tap in np.ndindex(taps):
        first = dilation * tap
        seen = image[(..., *map(slice, first, image.shape[1:] - reach + first, stride))]
        pairs = zip(np.split(kernel[(..., *tap)], groups), np.split(seen, groups), strict=True)
        result = result + np.concatenate([np.tensordot(weights, part, 1) for weights, part in pairs])
    return result


def logdet(A):
    determinant = np.linalg.det(A)
    return np.log(determinant * np.sign(determinant.real))


def cholesky(A):
    """NumPy's takes a complex matrix for Hermitian."""
    rest, L = (A + A.swapaxes(-2, -1)) / 2, np.zeros_like(A)
    for j in range(A.shape[-1]):
        L[..., j:, j] = rest[..., j:, j] / np.sqrt(rest[..., j, j, None])
        rest = rest - L[..., :, j, None] * L[..., None, :, j]
    return L


_AS_IN_NUMPY = "tanh exp log sqrt sin cos cumsum diag dot outer sum mean trace tril triu zeros ones"
OPERATIONS = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "matmul")},
    **{op: getattr(np, op) for op in _AS_IN_NUMPY.split()},
    **{op: lambda a, b, op=op: getattr(operator, op)(a.real, b.real) for op in ("lt", "le", "gt", "ge")},
    "pi": lambda: np.pi,
    "div": operator.truediv,
    "pow": lambda a, b: a ** (b if b.imag.any() else b.real),
    "local": lambda a: a,
    "expm1": lambda a: np.exp(a) - 1,
    "log1p": lambda a: np.log(1 + a),
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "softplus": lambda a: np.log(1 + np.exp(a)),
    "logsigmoid": lambda a: -np.log(1 + np.exp(-a)),
    "relu": lambda a: a * (a.real > 0),
    "abs": lambda a: a * np.sign(a.real),
    "max": larger,
    "min": lambda a, b: -larger(-a, -b),
    "where": lambda test, p, q: np.where(test.real, p, q),
    "stop_grad": np.real,
    "surrogate": lambda v, like: v.real + 1j * like.imag,
    "amax": largest,
    "amin": lambda v, **options: -largest(-v, **options),
    "softmax": lambda v, axis: np.exp(v - logsumexp(v, axis)),
    "log_softmax": lambda v, axis: v - logsumexp(v, axis),
    "logsumexp": logsumexp,
    "eye": lambda n: np.eye(n),
    "arange": lambda n: np.arange(n),
    "transpose": lambda v, axes: np.transpose(v, axes or None),
    "reshape": lambda v, shape: v.reshape(shape),
    "concat": lambda *parts, axis: np.concatenate([np.atleast_1d(part) for part in parts], axis),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "part": lambda v, which, n, axis: np.split(v, n, axis)[which],
    "repeat": lambda v, n, axis: np.repeat(np.atleast_1d(v), n, axis),
    "pad": pad,
    "einsum": lambda *operands, subscripts: np.einsum(subscripts, *operands),
    "conv": conv,
    "solve": lambda a, b: (
        np.linalg.solve(a, b[(None,) * (a.ndim - 2)][..., None])[..., 0] if b.ndim == 1 else np.linalg.solve(a, b)
    ),
    "inv": np.linalg.inv,
    "logdet": logdet,
    "cholesky": cholesky,
}
