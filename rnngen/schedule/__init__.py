"""Stage 4: `Adjoint` to `Plan`: which loops run, in what order, on which memory."""

from rnngen.derivation import Adjoint
from rnngen.schedule.assemble import assemble
from rnngen.schedule.homes import Homes
from rnngen.schedule.lower import lower
from rnngen.schedule.lowered import with_stored_operands
from rnngen.schedule.merge import merge_products, narrow_slices
from rnngen.schedule.order import Order
from rnngen.schedule.place import place
from rnngen.schedule.plan import Plan
from rnngen.schedule.recompute import recompute_cheap_values
from rnngen.schedule.tasks import Tasks

__all__ = ["Plan", "schedule"]


def schedule(adjoint: Adjoint, dtype: str, gradients: bool = True) -> Plan:
    """Raises `ModelError` for a constant that `dtype` cannot hold."""
    graph = lower(adjoint, dtype, gradients)
    graph = recompute_cheap_values(with_stored_operands(narrow_slices(merge_products(graph))))
    tasks = Tasks(graph)
    order = Order(tasks, place(tasks))
    return assemble(order, Homes(order))
