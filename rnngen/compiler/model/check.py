"""The validator of a `Model`, as written or in its stable forms."""

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.check import check, check_graph
from rnngen.compiler.ir.graph import Op
from rnngen.compiler.ir.types import Element
from rnngen.compiler.model.graph import Model


def is_differentiable(op: Op) -> bool:
    """Whether it is defined with the operations of a model, and does not belong to claims or arise from expansions."""
    is_defined_there = type(op).__module__.startswith("rnngen.compiler.ir.")
    return is_defined_there and not isinstance(op, ops.View | ops.SafeExponent | ops.Grad)


def check_model(model: Model) -> None:
    check_graph(model.nodes(), model.delays, lambda op: is_differentiable(op) and not isinstance(op, ops.Cotangent))
    for name, value in model.values.items():
        element = Element.INDEX if name in model.source.indices else Element.REAL
        check(value.type.element is element, f"{name} is {value.type}")
    for delay, feed in model.delays.items():
        check(not delay.adjoint, f"{delay} is a transposed delay")
        check(feed.source.type == feed.boundary.type == delay.type, f"{delay} is fed values of another type")
    for name, state in model.states.items():
        check(state.delay in model.delays, f"nothing feeds the state {name}")
    check(model.loss is None or not model.loss.shape, "the loss is no scalar")
