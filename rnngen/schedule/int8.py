"""Which of a plan's products run in int8, where that is asked for."""

from rnngen.ir.types import Shape
from rnngen.schedule.memory import Buffer
from rnngen.schedule.plan import Plan
from rnngen.schedule.work import Kind, Routine

# As in templates/c/products.h. With fewer terms the scales undo the saving, and with fewer weights the rounding does.
_LEAST_TERMS, _LEAST_WEIGHTS = 8, 256


def matrix_of(shape: Shape) -> tuple[int, int]:
    """The terms and the results of each matrix in packed weights."""
    k, n = (1, 1, *shape)[-2:]
    return k, n


def int8_weights(plan: Plan) -> list[Buffer]:
    """Those of the forward pass's products."""
    work = (item for phase in plan.forward for item in phase.work)
    products = (item.operands[0] for item in work if isinstance(item, Routine) and item.kind is Kind.PRODUCT)
    stores = (weights.store for weights in products if _is_large_enough(*matrix_of(weights.shape)))
    return [store for store in dict.fromkeys(stores) if isinstance(store, Buffer)]


def _is_large_enough(k: int, n: int) -> bool:
    return k >= _LEAST_TERMS and k * n >= _LEAST_WEIGHTS
