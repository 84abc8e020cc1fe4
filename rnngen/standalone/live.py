"""The forward-only `Plan` of a model that runs live, sorted by how often its work is done and where its values lie."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rnngen.derivation import differentiate
from rnngen.errors import ModelError
from rnngen.model import analyse
from rnngen.stabilise import stabilise
from rnngen.model.causality import obstacle_to_streaming
from rnngen.model.graph import reachable
from rnngen.schedule import schedule
from rnngen.schedule.plan import Access, Buffer, Loop, Plan, Ring, Routine, Scope
from rnngen.standalone.contract import contract
from rnngen.standalone.stagger import stagger
from rnngen.standalone.veil import veil
from rnngen.syntax.tree import Source

Work = tuple[Loop | Routine, ...]


@dataclass(frozen=True)
class Live:
    plan: Plan
    dtype: str
    each_call: Work  # on the inputs that are per sequence
    each_step: Work
    rings: tuple[Ring, ...]
    reads: tuple[Access, ...]  # all that is read once `plan.prepare` has run

    @property
    def constants(self) -> list[Buffer]:
        """Those that are needed at run time, without what only led to them."""
        read = {access.store for access in self.reads}
        return [buffer for buffer in self.plan.buffers if buffer.scope == Scope.CALL and buffer in read]

    @property
    def held(self) -> list[Buffer]:
        return [buffer for buffer in self.plan.buffers if buffer.scope == Scope.SEQUENCE]

    @property
    def working(self) -> list[Buffer]:
        return [buffer for buffer in self.plan.buffers if buffer.scope not in (Scope.CALL, Scope.SEQUENCE, Scope.LINE)]


def plan_live(source: Source, dtype: str) -> Live:
    """Raises `ModelError`."""
    if not source.outputs:
        raise ModelError(f"{source.file} returns nothing to export; name its outputs, as in `return h`")
    written = analyse(source)
    if obstacle := obstacle_to_streaming(written):
        raise ModelError(obstacle)
    model = stabilise(written)
    # `forward` also returns the state of series that only the loss reads. Here nobody could see it.
    lines = (node.attr for node in reachable(model.outputs.values(), model.lines) if node.op == "delayed")
    remembered = {line.series for line in lines}
    model = replace(model, states={name: state for name, state in model.states.items() if name in remembered})
    plan = schedule(differentiate(model, "outputs"), dtype, gradients=False)
    each_call = tuple(item for phase in plan.forward if not phase.direction for item in phase.work)
    each_step = tuple(item for phase in plan.forward if phase.direction for item in phase.work)
    each_call, each_step = (
        tuple(veil(item, plan.notes) if isinstance(item, Loop) else item for item in work)
        for work in (each_call, each_step)
    )
    each_step = tuple(contract(item, plan.notes) if isinstance(item, Loop) else item for item in each_step)
    each_step, carried = stagger(each_step, plan.notes)
    plan = replace(plan, buffers=plan.buffers + carried)
    rings = tuple(ring for phase in plan.forward for ring in phase.rings)
    reads = (*_reads(each_call + each_step), *(ring.boundary for ring in rings if ring.boundary))
    return Live(plan, dtype, each_call, each_step, rings, reads)


def _reads(work: Iterable[Loop | Routine]) -> Iterator[Access]:
    for item in work:
        yield from item.reads.values() if isinstance(item, Loop) else item.operands
