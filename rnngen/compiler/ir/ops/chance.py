"""The step as a number, and draws. Both read the sequence's clock: its steps so far, its key, and whether it trains."""

from rnngen.compiler.ir.graph import Level, Node, Op
from rnngen.compiler.ir.ops.elementwise import COS, DIV, GE, LOG, MUL, NEG, SQRT, SUB, where
from rnngen.compiler.ir.ops.indices import argmax
from rnngen.compiler.ir.ops.leaves import ONE, ZERO, Pi, number
from rnngen.compiler.ir.ops.reductions import one_axis
from rnngen.compiler.ir.ops.signature import Flag, Length, Margin, OptionalAxis, built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Shape, Type, common_shape

CLOCK = "t"  # the name of that input, and of the entry of the state with the steps so far


@record
class Step(Op):
    """t. It goes on from the state's steps so far, and may count from the sequence's last step to its first."""

    name = "step"
    from_end: bool = False

    def type_of(self, *args: Node) -> Type:
        return Type(())

    def level_of(self, *args: Node) -> Level:
        return Level.STEP


@record
class Training(Op):
    """1 or 0."""

    name = "training"

    def type_of(self, *args: Node) -> Type:
        return Type(())

    def level_of(self, *args: Node) -> Level:
        return Level.SEQUENCE


@record
class Draw(Op):
    """No two sites, steps, sequences or elements share a random number."""

    shape: Shape
    site: int
    per_step: bool

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)

    def level_of(self, *args: Node) -> Level:
        return Level.STEP if self.per_step else Level.SEQUENCE


@record
class Uniform(Draw):
    """Odd multiples of 2^-24 below 1, which either dtype holds exactly."""

    name = "uniform"
    second: bool = False  # a site has two independent draws
    in_training: bool = False  # whether it is needed only then, and may otherwise be any number from 0 to 1


class Noise(Draw):
    name = "noise"

    def expand(self, node: Node) -> Node:
        """The transform of Box and Muller."""
        radius, turn = (Uniform(self.shape, self.site, self.per_step, second)() for second in (False, True))
        return MUL(SQRT(MUL(number(-2), LOG(radius))), COS(MUL(MUL(number(2), Pi()()), turn)))


@built_in("noise")
def noise(*shape: Length, site: Margin, per_step: Flag) -> Node:
    return Noise(shape, site, per_step)()


@built_in("sample")
def sample(logits: Node, axis: OptionalAxis = None, *, site: Margin, per_step: Flag) -> Node:
    """With Gumbel noise added, each logit is the largest as often as its softmax says."""
    along = one_axis("sample", logits, axis)
    return argmax(SUB(logits, LOG(NEG(LOG(Uniform(logits.shape, site, per_step)())))), along)


@built_in("dropout")
def dropout(v: Node, rate: Node, *, site: Margin, per_step: Flag) -> Node:
    drawn = Uniform(common_shape(v.shape, rate.shape), site, per_step, in_training=True)()
    rate = MUL(rate, Training()())
    return where(GE(drawn, rate), MUL(v, DIV(ONE, SUB(ONE, rate))), ZERO)
