"""Numbers, what the caller passes, and names."""

from fractions import Fraction

from rnngen.compiler.ir.graph import Call, Level, Node, Op
from rnngen.compiler.ir.ops.signature import Length, built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.sizes import Size
from rnngen.compiler.ir.types import Element, Shape, Type


class _Scalar(Op):
    def type_of(self, *args: Node) -> Type:
        return Type(())


@record
class Number(Op):
    name = "number"
    value: Fraction
    element: Element = Element.REAL

    def type_of(self, *args: Node) -> Type:
        return Type((), self.element)

    def numpy(self, node: Node, *args: str) -> str:
        return repr(float(self.value)) if self.value >= 0 else f"({float(self.value)!r})"


def number(value: Fraction | int) -> Node:
    return Number(Fraction(value))()


ZERO, ONE = number(0), number(1)
NO_LABEL = Number(Fraction(-1), Element.INDEX)()  # of the all-zero vector that a one-hot input is outside the sequence


@record
class Count(_Scalar):
    """A size as a real number, such as the divisor of a mean."""

    name = "count"
    size: int

    def expand(self, node: Node) -> Node:
        return number(self.size)


def as_number(size: int) -> Node:
    return Count(size)() if isinstance(size, Size) else number(size)


@record
class Pi(_Scalar):
    name = "pi"

    def numpy(self, node: Node, *args: str) -> str:
        return "np.pi"


@record
class SafeExponent(_Scalar):
    """The largest exponent that leaves a gradient eight digits of room, in the precision that the model is built in."""

    name = "safe_exponent"


@record
class Arange(Op):
    name = "arange"
    length: int

    def type_of(self, *args: Node) -> Type:
        return Type((self.length,))

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.arange({self.length}.0)"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (self.length,))


@built_in("arange")
def arange(n: Length) -> Node:
    return Arange(n)()


@record
class Parameter(Op):
    name = "parameter"
    declared: str
    shape: Shape
    trained: bool = True

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)

    def level_of(self, *args: Node) -> Level:
        return Level.CALL


@record
class _Passed(Op):
    declared: str
    type: Type
    level: Level

    def type_of(self, *args: Node) -> Type:
        return self.type

    def level_of(self, *args: Node) -> Level:
        return self.level


@record
class Input(_Passed):
    """Of a one-hot input, this is the label: a scalar index."""

    name = "input"
    has_gaps: bool = False  # whether it may be NaN, or the label -1, where the sequence has steps
    classes: int = 0  # that a label is below


class Cotangent(_Passed):
    """The gradient that arrives at an output."""

    name = "cotangent"


@record
class StatePassed(_Scalar):
    """1 if the caller passed the state of a series, and else 0."""

    name = "state_passed"
    series: str

    def level_of(self, *args: Node) -> Level:
        return Level.CALL


@record
class Define(Op):
    """Its argument, under a name of the file."""

    name = "define"
    moves_elements = True
    defined: str
    per_step: bool

    def type_of(self, *args: Node) -> Type:
        return args[0].type

    def level_of(self, *args: Node) -> Level:
        return Level.STEP if self.per_step else args[0].level

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return g

    def expand(self, node: Node) -> Node:
        return node.args[0]


def bare(node: Node) -> Node:
    """The node behind any names."""
    while isinstance(node.op, Define):
        node = node.args[0]
    return node
