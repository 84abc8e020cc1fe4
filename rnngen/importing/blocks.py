"""The layers that the JSON formats share. Each function adds one call to an outline, and takes PyTorch's layout."""

import numpy as np

from rnngen import limits
from rnngen.importing.network import NetworkError
from rnngen.importing.outline import Outline

_LISTED_TAPS = 32  # a longer kernel reads a shift register


def convolution(
    outline: Outline,
    target: str,
    x: str,
    weight: np.ndarray,
    bias: np.ndarray | None,
    size: int | str,
    dilation: int | str = 1,
    groups: int | str = 1,
) -> None:
    """A causal one, from [out, in / groups, taps] with the oldest tap first. With one tap it is a dense layer."""
    body, count = outline.inner(), weight.shape[2]
    sizes: dict[str, int | str] = {"N": size}
    window, columns = "x[t]", "len(x)"
    if count > 1:
        sizes["dilation"] = dilation
        window, columns = taps(body, count, dilation), f"{count} * len(x)"
    if groups == 1:
        product = f"W @ {window}"
    else:
        sizes["groups"] = groups
        columns += " // groups"
        body.add(f"parts = reshape({window}, {count}, groups, -1)")
        product = f'reshape(einsum("gokc,kgc->go", reshape(W, groups, N // groups, {count}, -1), parts), N)'
    body.declare("W", f"param[N, {columns}]", weight.transpose(0, 2, 1).reshape(len(weight), -1))
    if bias is not None:
        body.declare("b", "param[N]", bias)
    body.add(f"return {product}" + (" + b" if bias is not None else ""))
    name = ("" if groups == 1 else "grouped_") + (f"causal{count}" if count > 1 else "dense")
    outline.call(target, name + ("_no_bias" if bias is None else ""), body, {"x": x}, **sizes)


def dense(outline: Outline, target: str, x: str, weight: np.ndarray, bias: np.ndarray | None, size: int | str) -> None:
    convolution(outline, target, x, weight[..., None], bias, size)


def taps(body: Outline, count: int, dilation: int | str) -> str:
    """In a layer of `x` and `dilation`: `count` steps of x as one vector, oldest first."""
    if isinstance(dilation, int) and (count - 1) * dilation > limits.DELAY:
        raise NetworkError(f"a convolution looks {(count - 1) * dilation:,} steps back; the limit is {limits.DELAY:,}")
    history = body.shared.history
    if history != "zeros":
        body.params["rest"] = np.zeros(0)  # found once the whole network is known
    if history == "present":
        body.add("rest[t] = x[t]")
        return f"reshape(repeat(x[t][None], {count}), -1)"
    if history == "rest":
        body.declarations.append("rest: fixed[len(x)] = 0")
    if count > _LISTED_TAPS:
        span = f"{count - 1} * dilation + 1"
        start = f"repeat(rest[None], {span})" if history == "rest" else f"zeros({span}, len(x))"
        body.add("recent[t] = concat(recent[t-1][1:], x[t][None])", f"recent[0] = {start}")
        return "reshape(recent[t][::dilation], -1)"
    if history == "rest":
        body.add("x[0] = rest")
    steps = [*(f"x[t-{k}*dilation]" for k in range(count - 1, 1, -1)), "x[t-dilation]", "x[t]"][-count:]
    rows = [", ".join(steps[k : k + 5]) for k in range(0, count, 5)]
    body.add("window = concat(" + ",\n                ".join(rows) + ")")
    return "window"


def cell(
    outline: Outline, target: str, x: str, name: str, gates: str, arrays: list[np.ndarray], size: int | str
) -> None:
    """A shipped cell, from the input's matrix, the state's, and a bias for each, with `gates` stacked in the rows."""
    U, W, bias, recurrent_bias = arrays
    suffixes = [f"_{gate}" for gate in gates] or [""]
    params = {
        letter + suffix: part
        for letter, stacked in {"U": U, "W": W, "b": bias.astype(float) + recurrent_bias}.items()
        for suffix, part in zip(suffixes, np.split(stacked, len(suffixes)), strict=True)
    }
    if name == "gru":  # whose reset gate scales one of the biases
        params["b_n"], params["b_hn"] = np.split(bias, 3)[2], np.split(recurrent_bias, 3)[2]
    with np.errstate(over="ignore"):  # the driver names a sum that is too large
        params = {key: value.astype(np.float32) for key, value in params.items()}
    outline.call_shipped(target, name, params, x, H=size)


def batch_norm(
    outline: Outline, target: str, x: str, arrays: list[np.ndarray], epsilon: float, features: int = 1
) -> None:
    """From the mean and the variance, and perhaps a gain and a bias, of channels that repeat for each feature."""
    if arrays[1].min() <= -epsilon:
        raise NetworkError("in a batch normalisation, a variance plus epsilon is not positive")
    body = outline.inner()
    size, sizes = ("len(x)", {}) if features == 1 else ("len(x) // features", {"features": features})
    kinds = {"centre": "fixed[{}] = 0", "variance": "fixed[{}] = 1", "gain": "param[{}] = 1", "b": "param[{}] = 0"}
    for (name, kind), array in zip(kinds.items(), arrays, strict=False):
        body.declare(name, kind.format(size), array)
    value, row = ("x[t]", "") if features == 1 else ("reshape(x[t], features, -1)", "[None]")
    gain, bias = ("gain", f" + b{row}") if len(arrays) == 4 else ("1", "")
    body.add(f"scale = {gain} / sqrt(variance + epsilon)")
    result = f"({value} - centre{row}) * scale{row}{bias}"
    body.add(f"return {result}" if features == 1 else f"return reshape({result}, -1)")
    outline.call(target, "batch_norm", body, {"x": x}, epsilon=epsilon, **sizes)


def prelu(outline: Outline, target: str, x: str, slopes: np.ndarray) -> None:
    """With one slope, or one for each element."""
    body = outline.inner()
    body.declare("slope", f"param[{'len(x)' if slopes.size > 1 else 1}] = 0.25", slopes.reshape(-1))
    body.add("return where(x[t] > 0, x[t], slope * x[t])")
    outline.call(target, "prelu", body, {"x": x})
