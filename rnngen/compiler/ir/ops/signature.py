"""The functions that a model file can call. A signature is read from the Python function that builds the nodes.

A parameter annotated `Node` takes a value. Any other is a constant, and its annotation says which.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args

from rnngen import limits
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.records import record


@record
class Constant:
    """What may be typed for a constant argument."""

    whole: range | None = None
    several: bool = False  # whether a tuple of whole numbers will do
    words: tuple[object, ...] = ()  # such as None or "same"
    text: bool = False


def _from(low: int) -> range:
    return range(low, limits.AXIS + 1)


_AXES = range(-limits.RANK, limits.RANK)
Length = Annotated[int, Constant(_from(1))]
Margin = Annotated[int, Constant(_from(0))]
Shift = Annotated[int, Constant(_from(-limits.AXIS))]
LengthOrRest = Annotated[int, Constant(_from(-1))]
Axis = Annotated[int, Constant(_AXES)]
OptionalAxis = Annotated[int | None, Constant(_AXES, words=(None,))]
AnyAxes = Annotated[int | tuple[int, ...] | None, Constant(_AXES, several=True, words=(None,))]
Flag = Annotated[bool, Constant(words=(False, True))]
Text = Annotated[str, Constant(text=True)]
Spacing = Annotated[int | tuple[int, ...], Constant(_from(1), several=True)]
Padding = Annotated[int | tuple[int, ...] | str, Constant(_from(0), several=True, words=("same", "valid"))]


@record
class Argument:
    name: str
    constant: Constant | None = None  # None for a value
    variadic: bool = False
    required: bool = True
    default: Any = None
    keyword_only: bool = False


@record
class BuiltIn:
    name: str
    arguments: tuple[Argument, ...]
    function: Callable[..., Node]
    public: bool = True  # else a file reaches it by another name

    def build(self, values: list[Node], constants: dict[str, Any]) -> Node:
        """`values` are in the order of the signature. Raises `ShapeError`."""
        left, keywords = list(values), {}
        positional: list[Any] = []
        for argument in self.arguments:
            if argument.keyword_only:
                keywords[argument.name] = constants[argument.name]
            elif argument.variadic:
                positional += constants[argument.name] if argument.constant else left
            else:
                positional.append(constants[argument.name] if argument.constant else left.pop(0))
        return self.function(*positional, **keywords)


BUILT_INS: dict[str, BuiltIn] = {}
_Builder = TypeVar("_Builder", bound=Callable[..., Node])


def built_in(name: str, public: bool = True) -> Callable[[_Builder], _Builder]:
    def register(function: _Builder) -> _Builder:
        arguments = tuple(map(_argument, inspect.signature(function).parameters.values()))
        BUILT_INS[name] = BuiltIn(name, arguments, function, public)
        return function

    return register


def _argument(parameter: inspect.Parameter) -> Argument:
    constant = None if parameter.annotation is Node else get_args(parameter.annotation)[1]
    variadic, required = parameter.kind is parameter.VAR_POSITIONAL, parameter.default is parameter.empty
    default, keyword_only = None if required else parameter.default, parameter.kind is parameter.KEYWORD_ONLY
    return Argument(parameter.name, constant, variadic, required, default, keyword_only)
