"""Which of a plan's products run in int8, where that is asked for."""

from dataclasses import replace

from rnngen.compiler.schedule.memory import Buffer, Store, matrix_of
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.work import Kind, Routine, Work

# As in templates/c/products.h. With fewer terms the scales undo the saving, and with fewer weights the rounding does.
_LEAST_TERMS, _LEAST_WEIGHTS = 8, 256


def int8_weights(plan: Plan) -> list[Buffer]:
    """Those of the forward pass's products."""
    work = (item for phase in plan.forward for item in phase.work)
    products = (item.operands[0] for item in work if isinstance(item, Routine) and item.kind is Kind.PRODUCT)
    stores = (weights.store for weights in products if _is_large_enough(*matrix_of(weights.shape)))
    return [store for store in dict.fromkeys(stores) if isinstance(store, Buffer)]


def with_int8_weights(plan: Plan) -> Plan:
    """For an export. A package chooses at run time, and has room for either kind."""
    buffers = {buffer: replace(buffer, layout="int8") for buffer in int8_weights(plan)}
    stores: dict[Store, Store] = dict(buffers.items())

    def moved(work: tuple[Work, ...]) -> tuple[Work, ...]:
        return tuple(item.moved(stores) if isinstance(item, Routine) else item for item in work)

    plan = plan.with_stages(lambda stage: replace(stage, work=moved(stage.work)))
    return replace(plan, prepare=moved(plan.prepare), buffers=tuple(buffers.get(each, each) for each in plan.buffers))


def _is_large_enough(k: int, n: int) -> bool:
    return k >= _LEAST_TERMS and k * n >= _LEAST_WEIGHTS
