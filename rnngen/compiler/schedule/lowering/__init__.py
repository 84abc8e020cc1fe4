"""From an `Adjoint` to a graph of loops and routines, forward and backward together, by passes from graph to graph."""

from rnngen.compiler.derivation import Adjoint
from rnngen.compiler.schedule.lowering.addressable import make_addressable
from rnngen.compiler.schedule.lowering.branches import keep_sides_apart
from rnngen.compiler.schedule.lowering.connect import connect
from rnngen.compiler.schedule.lowering.cycles import add_carried_terms_last
from rnngen.compiler.schedule.lowering.expand import expand
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.schedule.lowering.lower import lower
from rnngen.compiler.schedule.lowering.merge import merge_products
from rnngen.compiler.schedule.lowering.narrow import narrow_slices
from rnngen.compiler.schedule.lowering.recompute import recompute_cheap_values
from rnngen.compiler.schedule.lowering.sparse import sum_only_rows_in_use
from rnngen.compiler.schedule.lowering.split import split_products
from rnngen.compiler.schedule.target import Target


def expanded(adjoint: Adjoint, target: Target) -> Graph:
    """In primitive operations. Raises `ModelError` for a constant that the target's type cannot hold."""
    return split_products(expand(connect(adjoint, target), target))


def lowered(graph: Graph, target: Target) -> Graph:
    """In the `operations` that are scheduled."""
    graph = add_carried_terms_last(narrow_slices(merge_products(lower(graph, target))))
    graph = sum_only_rows_in_use(keep_sides_apart(graph))
    return recompute_cheap_values(make_addressable(graph))
