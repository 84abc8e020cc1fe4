"""The activations of Neural Amp Modeler."""

from rnngen.importing import blocks
from rnngen.importing.fields import Field
from rnngen.importing.outline import Outline

_BUILT_IN = {"Tanh": "tanh", "ReLU": "relu", "Sigmoid": "sigmoid", "SiLU": "silu"}

# The body of a function of `v`, and its options with their defaults.
_DEFINED: dict[str, tuple[list[str], dict[str, float]]] = {
    "Hardtanh": (["return clip(v, -1, 1)"], {}),
    "Hardswish": (["return v * clip(v + 3, 0, 6) / 6"], {}),
    "Softsign": (["return v / (1 + abs(v))"], {}),
    "LeakyReLU": (["return where(v > 0, v, negative_slope * v)"], {"negative_slope": 0.01}),
    "LeakyHardtanh": (
        [
            "above = where(v > max_val, max_val + max_slope * (v - max_val), v)",
            "return where(v < min_val, min_val + min_slope * (v - min_val), above)",
        ],
        {"min_val": -1, "max_val": 1, "min_slope": 0.01, "max_slope": 0.01},
    ),
    "Fasttanh": (
        [
            "a = abs(v)",
            "above = 2.45550750702956 * (1 + a) + (0.893229853513558 + 0.821226666969744 * a) * v * v",
            "below = 2.44506634652299 + (2.44506634652299 + v * v) * a * (1 + 0.814642734961073 * a)",
            "return v * above / below",
        ],
        {},
    ),
}
_DEFINED["LeakyHardTanh"] = _DEFINED["LeakyHardtanh"]


def activate(outline: Outline, target: str, x: str, size: int, activation: Field) -> None:
    """`activation` is a name, or an object with the name as its type."""
    options = activation if isinstance(activation.value, dict) else Field({}, activation.place)
    name = (options.get("type") if options is activation else activation).choice([*_BUILT_IN, *_DEFINED, "PReLU"])
    if name in _BUILT_IN:
        outline.add(f"{target} = {_BUILT_IN[name]}({x})")
    elif name in _DEFINED:
        lines, defaults = _DEFINED[name]
        arguments = ["v", *(f"{key}={options.get(key, value).number()}" for key, value in defaults.items())]
        function = outline.define(name.lower(), "\n    ".join([f"({', '.join(arguments)}):", *lines]))
        outline.add(f"{target} = {function}({x})")
    else:
        shared = options.has("negative_slope") or not options.has("negative_slopes")
        field = options.get("negative_slope", 0.01) if shared else options.get("negative_slopes")
        slopes = field.array()
        if slopes.shape not in ((), (1,), (size,)):
            raise field.error(f"must hold one slope, or {size}")
        blocks.prelu(outline, target, x, slopes)
    options.finish()
