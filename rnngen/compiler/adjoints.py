"""Which derivatives a model has. `rnngen check` proves these. The C has them too, but with products regrouped."""

from rnngen.compiler.derivation import Adjoint, Objective, differentiate
from rnngen.compiler.derivation.tangents import ForwardMode, forward_mode
from rnngen.compiler.model.graph import Model
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax.directions import with_all_directions


def objectives(model: Model) -> list[Objective]:
    """The outputs, and the loss if there is one."""
    return ["outputs"] if model.loss is None else ["outputs", "loss"]


def adjoints(written: Model) -> dict[Objective, Adjoint]:
    """The adjoint of each objective, through the model's stable forms."""
    model = stabilise(written)
    return {objective: differentiate(model, objective) for objective in objectives(model)}


def whole_forward_mode(stable: Model) -> ForwardMode:
    """Any other is this with some directions at zero."""
    return forward_mode(stable, with_all_directions(stable.source))
