"""The forward-only `Plan` of a model that runs live, sorted by how often its work is done and where its values lie."""

from dataclasses import dataclass, replace

from rnngen import pipeline
from rnngen.errors import ModelError
from rnngen.ir.delays import delay_of, reachable
from rnngen.model.causality import obstacle_to_streaming
from rnngen.schedule.memory import Access, Buffer, Port, Role, Scope
from rnngen.schedule.plan import Plan, Ring, Stage
from rnngen.schedule.target import live_target
from rnngen.syntax.tree import Source


@dataclass(frozen=True)
class Live:
    plan: Plan
    dtype: str
    each_call: Stage  # on the inputs that are per sequence
    each_step: Stage
    rings: tuple[Ring, ...]
    reads: tuple[Access, ...]  # all that is read once `plan.prepare` has run
    index_outputs: tuple[Port, ...]  # which are written as reals first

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
        lasting = Scope.CALL, Scope.SEQUENCE, Scope.DELAY
        return [buffer for buffer in self.plan.buffers if buffer.scope not in lasting]


def plan_live(source: Source, dtype: str) -> Live:
    """Raises `ModelError`."""
    if not source.outputs:
        raise ModelError(f"{source.file} returns nothing to export; name its outputs, as in `return h`")
    written, model = pipeline.models_of(source)
    if obstacle := obstacle_to_streaming(written):
        raise ModelError(obstacle)
    # `forward` also returns the state of series that only the loss reads. Here nobody could see it.
    delays = map(delay_of, reachable(model.outputs.values(), model.delays))
    remembered = {delay.series for delay in delays if delay}
    model = replace(model, states={name: state for name, state in model.states.items() if name in remembered})
    plan = pipeline.program_of(model, "outputs", live_target(dtype)).plan
    each_call = tuple(item for phase in plan.forward if not phase.direction for item in phase.work)
    each_step = tuple(item for phase in plan.forward if phase.direction for item in phase.work)
    rings = tuple(ring for phase in plan.forward for ring in phase.rings)
    reads = [access for item in each_call + each_step for access in item.sources]
    reads += [ring.boundary for ring in rings if ring.boundary]
    indices = tuple(port for port in plan.ports if port.role is Role.OUTPUT and port.name in source.indices)
    return Live(plan, dtype, Stage(False, each_call), Stage(True, each_step), rings, tuple(reads), indices)
