"""The forward-only `Plan` of an export, sorted by how often its work is done and where its values lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rnngen.compiler import pipeline
from rnngen.compiler.ir.delays import delay_of, reachable
from rnngen.compiler.model.causality import obstacle_to_streaming
from rnngen.compiler.model.graph import Model
from rnngen.compiler.schedule.int8 import with_int8_weights
from rnngen.compiler.schedule.memory import Access, Buffer, Port, Role, Scope
from rnngen.compiler.schedule.plan import Phase, Plan, Ring, Stage
from rnngen.compiler.schedule.target import live_target
from rnngen.compiler.schedule.work import Work
from rnngen.compiler.syntax.tree import Source
from rnngen.errors import ModelError


@dataclass(frozen=True)
class Live:
    model: Model  # as it was written
    plan: Plan
    dtype: str
    streams: bool  # or else a call takes a whole sequence
    loadable: bool  # whether `plan.prepare` is part of the export, and its results are not
    phases: tuple[Phase, ...]  # of one stage each. A stream has two: for each call, and for each step
    index_outputs: tuple[Port, ...]  # which are written as reals first
    is_twin: bool = False  # of an int8 export: see twin.py

    @property
    def work(self) -> list[Work]:
        return [item for phase in self.phases for item in phase.work]

    @property
    def rings(self) -> list[Ring]:
        return [ring for phase in self.phases for ring in phase.rings]

    @property
    def reads(self) -> list[Access]:
        """All that is read once `plan.prepare` has run."""
        reads = [access for item in self.work for access in item.sources]
        reads += [item.branch.flag for item in self.work if item.branch]
        return reads + [ring.boundary for ring in self.rings if ring.boundary]

    @property
    def params(self) -> list[Port]:
        """In declared order."""
        return [port for port in self.plan.ports if port.role is Role.PARAM]

    @property
    def prepared(self) -> list[Buffer]:
        return self._buffers(Scope.CALL)

    @property
    def constants(self) -> list[Buffer]:
        """Those of them that are needed at run time, without what only led to them."""
        read = {access.store for access in self.reads}
        return [buffer for buffer in self.prepared if buffer in read]

    @property
    def int8(self) -> list[Buffer]:
        return [buffer for buffer in self.prepared if buffer.layout == "int8"]

    @property
    def delays(self) -> list[Buffer]:
        return [ring.buffer for ring in self.rings]

    @property
    def held(self) -> list[Buffer]:
        return self._buffers(Scope.SEQUENCE)

    @property
    def series(self) -> list[Buffer]:
        """Kept for every step, since a later pass reads them."""
        return [] if self.streams else self._buffers(Scope.WHOLE)

    @property
    def working(self) -> list[Buffer]:
        lasting = {*self.prepared, *self.delays, *self.held, *self.series}
        return [buffer for buffer in self.plan.buffers if buffer not in lasting]

    def _buffers(self, scope: Scope) -> list[Buffer]:
        return [buffer for buffer in self.plan.buffers if buffer.scope is scope]


def plan_live(source: Source, dtype: str, loadable: bool = False) -> Live:
    """Raises `ModelError`."""
    if not source.outputs:
        raise ModelError(f"{source.file} returns nothing to export; name its outputs, as in `return h`")
    written, model = pipeline.models_of(source)
    # `forward` also returns the state of series that only the loss reads. Here nobody could see it.
    delays = map(delay_of, reachable(model.outputs.values(), model.delays))
    remembered = {delay.series for delay in delays if delay}
    model = replace(model, states={name: state for name, state in model.states.items() if name in remembered})
    plan = pipeline.program_of(model, "outputs", live_target(dtype)).plan
    streams = not obstacle_to_streaming(written)
    indices = tuple(port for port in plan.ports if port.role is Role.OUTPUT and port.name in source.indices)
    return Live(written, plan, dtype, streams, loadable, _phases(plan, streams), indices)


def in_int8(live: Live) -> Live:
    """Its buffers are in the same order."""
    plan = with_int8_weights(live.plan)
    return replace(live, plan=plan, phases=_phases(plan, live.streams))


def _phases(plan: Plan, streams: bool) -> tuple[Phase, ...]:
    if streams:
        return tuple(_merged(way, [phase for phase in plan.forward if abs(phase.direction) == way]) for way in (0, 1))
    return tuple(_merged(phase.direction, [phase]) for phase in plan.forward)


def _merged(direction: int, phases: Sequence[Phase]) -> Phase:
    """An export takes one step at a time through all the stages."""
    stage = Stage(bool(direction), tuple(item for phase in phases for item in phase.work))
    return Phase(0, direction, (stage,), tuple(ring for phase in phases for ring in phase.rings))
