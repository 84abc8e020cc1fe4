"""Stage 4: `Adjoint` to `Plan`: which loops run, in what order, on which memory.

lowering/                     the graph, in loop operations and routines
tasks, place, fuse, order     what runs in which pass and stage, and in which loop
allocate, assemble            the buffers, and the records of the plan
lanes, veil, multiply_adds, stagger   passes over the plan's loops
bundles, costs                a second plan for a small model, and for which batches it is the faster
"""

from dataclasses import replace

from rnngen.compiler.schedule.allocate import Storage
from rnngen.compiler.schedule.assemble import assemble
from rnngen.compiler.schedule.bundles import in_bundles
from rnngen.compiler.schedule.lanes import choose_lanes
from rnngen.compiler.schedule.lowering import expanded, lowered
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.schedule.multiply_adds import fuse_multiply_adds
from rnngen.compiler.schedule.one_sequence import one_sequence_at_a_time
from rnngen.compiler.schedule.order import Order
from rnngen.compiler.schedule.place import place
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.stagger import stagger
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.tasks import Tasks
from rnngen.compiler.schedule.veil import veil

__all__ = ["Plan", "Target", "expanded", "lowered", "planned"]


def planned(graph: Graph, target: Target) -> Plan:
    tasks = Tasks(graph, shares=not target.one_row)
    order = Order(tasks, place(tasks))
    plan = assemble(order, Storage(order, target), target)
    plan = plan.with_loops(lambda loop: [choose_lanes(loop, target)])
    if target.fast_math:
        plan = plan.with_loops(lambda loop: [veil(loop)])
    plan = plan.with_loops(lambda loop: [fuse_multiply_adds(loop, target)])
    if target.one_row:
        return stagger(plan)
    return one_sequence_at_a_time(replace(plan, bundled=in_bundles(plan)))
