"""The validator of an `Adjoint`."""

from rnngen.compiler.derivation.differentiate import Adjoint
from rnngen.compiler.ir.check import InvalidStage, check, check_graph
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.model.check import is_differentiable


def check_adjoint(adjoint: Adjoint) -> None:
    check_graph([*adjoint.results.values(), *adjoint.adjoints.values()], adjoint.delays, is_differentiable)
    for value, gradient in adjoint.adjoints.items():
        # One that changed more often than its value would not have been summed over the steps or the sequences.
        if gradient.shape != value.shape or gradient.level > max(value.level, Level.CALL):
            raise InvalidStage(f"{gradient} is the adjoint of {value}")
    for delay in adjoint.delays:
        check(delay.primal in adjoint.model.delays, f"{delay} is the transpose of no delay of the model")
