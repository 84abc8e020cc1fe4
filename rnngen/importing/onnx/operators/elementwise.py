"""Operators that work element by element."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from onnx import TensorProto, helper

from rnngen.importing.onnx.elements import Tensor, Untranslatable
from rnngen.importing.onnx.operands import LETTERS, Call, Operands
from rnngen.importing.onnx.writer import Writer, literal

_SAME_NAME = "Abs Asinh Atan Cos Cosh Erf Exp Expm1 Floor Log Log1p Relu Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh"
# A formula of the inputs, and the defaults of its attributes in the order in which a cell's activations list them.
FORMULAS: dict[str, tuple[str, dict[str, float]]] = {
    **{name: (f"{name.lower()}({{0}})", {}) for name in _SAME_NAME.split()},
    **{
        name: (f"{{0}} {symbol} {{1}}", {})
        for name, symbol in {
            "Add": "+",
            "Sub": "-",
            "Mul": "*",
            "Div": "/",
            "Pow": "**",
            "And": "and",
            "Or": "or",
            "Xor": "!=",
            "Equal": "==",
            "Less": "<",
            "LessOrEqual": "<=",
            "Greater": ">",
            "GreaterOrEqual": ">=",
        }.items()
    },
    "Neg": ("-{0}", {}),
    "Not": ("not {0}", {}),
    "Reciprocal": ("1 / {0}", {}),
    "Ceil": ("-floor(-{0})", {}),
    "Round": ("where({0} - floor({0}) == 0.5, 2 * floor({0} / 2 + 0.5), floor({0} + 0.5))", {}),
    "Asin": ("atan2({0}, sqrt(1 - {0}**2))", {}),
    "Acos": ("atan2(sqrt(1 - {0}**2), {0})", {}),
    "Atanh": ("(log1p({0}) - log1p(-{0})) / 2", {}),
    "IsNaN": ("{0} != {0}", {}),
    "Where": ("where({0}, {1}, {2})", {}),
    "Softsign": ("{0} / (1 + abs({0}))", {}),
    "Mish": ("{0} * tanh(softplus({0}))", {}),
    "HardSwish": ("{0} * clip({0} / 6 + 0.5, 0, 1)", {}),
    "Swish": ("{0} * sigmoid({alpha} * {0})", {"alpha": 1}),
    "LeakyRelu": ("where({0} < 0, {alpha} * {0}, {0})", {"alpha": 0.01}),
    "ThresholdedRelu": ("where({0} > {alpha}, {0}, 0)", {"alpha": 1}),
    "Elu": ("where({0} < 0, {alpha} * expm1({0}), {0})", {"alpha": 1}),
    "Celu": ("where({0} < 0, {alpha} * expm1({0} / {alpha}), {0})", {"alpha": 1}),
    "Selu": ("{gamma} * where({0} < 0, {alpha} * expm1({0}), {0})", {"alpha": 1.67326319, "gamma": 1.05070102}),
    "HardSigmoid": ("clip({alpha} * {0} + {beta}, 0, 1)", {"alpha": 0.2, "beta": 0.5}),
    "Affine": ("{alpha} * {0} + {beta}", {"alpha": 1, "beta": 0}),
    "ScaledTanh": ("{alpha} * tanh({beta} * {0})", {"alpha": 1, "beta": 1}),
}


def combined(writer: Writer, formula: str, *tensors: Tensor, roles: Sequence[str] = ()) -> Tensor:
    """The formula of tensors that broadcast as in NumPy.

    A known tensor with a role is a weight even if it has one element, and a role in brackets is that of a fixed one.
    """
    labels = LETTERS[: max(len(tensor.shape) for tensor in tensors)]
    operands = Operands(writer, *((tensor, labels[len(labels) - len(tensor.shape) :]) for tensor in tensors))
    long, texts = operands.long(labels), []
    for place, role in enumerate([*roles, *[""] * (len(tensors) - len(roles))]):
        tensor = operands.arranged(place, *(long if operands.long_in(place) else ""))
        texts.append(writer.text(tensor, role.strip("()"), "fixed" if role.startswith("(") else "param"))
    return operands.result(formula.format(*texts), long, labels)


def by_channel(tensor: Tensor, like: Tensor) -> Tensor:
    """Values for the axis 1 of `like`."""
    return tensor.reshaped(*tensor.shape, *[1] * (len(like.shape) - 1 - len(tensor.shape)))


def with_settings(formula: str, settings: dict[str, float]) -> str:
    return formula.format(*(f"{{{n}}}" for n in range(3)), **{k: literal(np.float32(v)) for k, v in settings.items()})


def _by_formula(name: str, call: Call) -> Tensor:
    formula, defaults = FORMULAS[name]
    settings = {key: call.setting(key, default) for key, default in defaults.items()}
    return combined(call.writer, with_settings(formula, settings), *filter(None, call.inputs))


def _of_many(formula: str, call: Call) -> Tensor:
    return reduce(partial(combined, call.writer, formula), filter(None, call.inputs))


def _mean(call: Call) -> Tensor:
    return combined(call.writer, f"{{0}} / {len(call.inputs)}", _of_many("{0} + {1}", call))


def _clip(call: Call) -> Tensor:
    result = call[0]
    for place, (name, formula) in enumerate([("min", "max({0}, {1})"), ("max", "min({0}, {1})")], 1):
        given = call.setting(name)
        bound = call.optional(place) if given is None else Tensor(np.array(given, "float32"), True)
        if bound and not (bound.is_known and np.abs(bound.array) >= np.finfo("float32").max):
            result = combined(call.writer, formula, result, bound)
    return result


def _remainder(call: Call) -> Tensor:
    whole = "sign({0} / {1}) * floor(abs({0} / {1}))" if call.setting("fmod") else "floor({0} / {1})"
    return combined(call.writer, f"{{0}} - {{1}} * {whole}", call[0], call[1])


def _gelu(call: Call) -> Tensor:
    by_tanh = "{0} * (1 + tanh(sqrt(2 / pi) * ({0} + 0.044715 * {0}**3))) / 2"
    return combined(call.writer, by_tanh if call.setting("approximate") == "tanh" else "gelu({0})", call[0])


def _prelu(call: Call) -> Tensor:
    return combined(call.writer, "where({0} < 0, {1} * {0}, {0})", call[0], call[1], roles=("", "slope"))


def _cast(call: Call) -> Tensor:
    if (to := call.setting("to")) == TensorProto.BOOL:
        return combined(call.writer, "{0} != 0", call[0])
    is_whole = helper.tensor_dtype_to_np_dtype(to).kind in "iu"
    owners = call.writer.elements.owners(call[0].array).ravel()
    if not is_whole or all(call.writer.elements.values[n].name in call.writer.whole_numbers for n in set(owners)):
        return call[0]
    return combined(call.writer, "sign({0}) * floor(abs({0}))", call[0])


def _dropout(call: Call) -> Tensor:
    if call.setting("training_mode", False, 2):
        raise Untranslatable("it is in training mode; export the network after eval()")
    return call[0]


def _batch_normalisation(call: Call) -> Tensor:
    if call.setting("training_mode"):
        raise Untranslatable("it is in training mode; export the network after eval()")
    formula = f"({{0}} - {{3}}) * ({{1}} / sqrt({{4}} + {literal(np.float32(call.setting('epsilon', 1e-5)))})) + {{2}}"
    others = (by_channel(call[place], call[0]) for place in range(1, 5))
    return combined(call.writer, formula, call[0], *others, roles=("", "gain", "b", "(mean)", "(variance)"))


OPERATORS: dict[str, Callable[[Call], Tensor]] = {
    **{name: partial(_by_formula, name) for name in FORMULAS},
    "Sum": partial(_of_many, "{0} + {1}"),
    "Max": partial(_of_many, "max({0}, {1})"),
    "Min": partial(_of_many, "min({0}, {1})"),
    "Mean": _mean,
    "Clip": _clip,
    "Mod": _remainder,
    "Gelu": _gelu,
    "PRelu": _prelu,
    "Cast": _cast,
    "CastLike": lambda call: call[0].moved(lambda a: a.astype(call.writer.dtype)) if call[0].is_known else call[0],
    "Dropout": _dropout,
    "BatchNormalization": _batch_normalisation,
}
