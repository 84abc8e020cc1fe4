"""From an `Adjoint` to a graph of loops and routines, forward and backward together, by passes from graph to graph."""

from rnngen.derivation import Adjoint
from rnngen.schedule.lowering.addressable import make_addressable
from rnngen.schedule.lowering.branches import keep_sides_apart
from rnngen.schedule.lowering.connect import connect
from rnngen.schedule.lowering.cycles import add_carried_terms_last
from rnngen.schedule.lowering.expand import expand
from rnngen.schedule.lowering.graph import Graph
from rnngen.schedule.lowering.lower import lower
from rnngen.schedule.lowering.merge import merge_products
from rnngen.schedule.lowering.narrow import narrow_slices
from rnngen.schedule.lowering.recompute import recompute_cheap_values
from rnngen.schedule.lowering.sparse import sum_only_rows_in_use
from rnngen.schedule.lowering.split import split_products
from rnngen.schedule.target import Target


def expanded(adjoint: Adjoint, target: Target) -> Graph:
    """In primitive operations. Raises `ModelError` for a constant that the target's type cannot hold."""
    return split_products(expand(connect(adjoint, target), target))


def lowered(graph: Graph, target: Target) -> Graph:
    """In the `operations` that are scheduled."""
    graph = add_carried_terms_last(narrow_slices(merge_products(lower(graph, target))))
    graph = sum_only_rows_in_use(keep_sides_apart(graph))
    return recompute_cheap_values(make_addressable(graph))
