"""Writes a plan in bundles as one C file. A pass is one function, so that a step can stay in registers."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import BundledAddresses, is_shared
from rnngen.compiler.emit.bundled_routines import BundledWriter
from rnngen.compiler.emit.conditions import conditionally
from rnngen.compiler.emit.equations import runs_of
from rnngen.compiler.emit.loops import write_loop
from rnngen.compiler.emit.memory import view_macros
from rnngen.compiler.emit.passes import Passes
from rnngen.compiler.emit.symbols import Symbols
from rnngen.compiler.schedule.memory import Scope, scope_of
from rnngen.compiler.schedule.plan import Phase, Plan, Ring, Stage
from rnngen.compiler.schedule.work import Loop, Need, Work


def bundled_context(plan: Plan) -> dict[str, Any]:
    """What bundles.c.j2 needs."""
    passes = _Bundled(plan, BundledAddresses(Symbols.of_plan(plan)))
    buffers = [buffer for buffer in plan.buffers if buffer.scope is not Scope.STEP]
    views = view_macros(passes.addresses, [buffer for buffer in buffers if not buffer.delay])
    return passes.layout(buffers, list(passes.computation())) | {"views": views}


class _Bundled(Passes):
    def between_passes(self, phase: Phase) -> Sequence[c.Statement]:
        return list(self._work(phase, phase.stages[0]))

    def chunk(self, phase: Phase, name: str) -> Sequence[c.Function]:
        before, step, after = phase.stages
        size, names = self.addresses.size, self.symbols.stores
        stores = {access.store: (item.need, item.branch) for item in step.work for access in item.results}
        # What a call leaves out may still be read, for a value that is then dropped.
        unset = {
            source.store
            for item in step.work
            for source in item.sources
            if stores.get(source.store) not in (None, (Need.ALWAYS, None), (item.need, item.branch))
        }
        locals_ = [
            c.DeclareArray("vec", c.call("LOCAL", names[store]), size(math.prod(store.shape)), store in unset)
            for store in stores
            if scope_of(store) is Scope.STEP
        ]
        loop = "FOR_STEPS_FORWARD" if phase.direction > 0 else "FOR_STEPS_BACKWARD"
        body = [
            *self._for_rings("TAKE_UP", phase),
            c.Block(loop, [*locals_, *self._work(phase, step), *self._for_rings("MOVE_ON", phase)]),
            *self._for_rings("PUT_DOWN", phase),
        ]
        if phase not in self.plan.backward:
            return [c.Function(name, [*self._work(phase, before), *body, *self._work(phase, after)])]
        steps = c.Function(self.symbols.name(name.replace("chunk", "steps")), body, inlined=True)
        either = [c.call("WITH_CARE_OR_WITHOUT", steps.name)]
        return [steps, c.Function(name, [*self._work(phase, before), *either, *self._work(phase, after)])]

    def opening(self, ring: Ring) -> c.Statement:
        args = "at", self.addresses.delay(ring.buffer), self.addresses.array(ring.entering)
        if not ring.boundary:
            return c.call("open_bundled_delay", *args, "NO_ROWS", 0, "true")
        rows, pitch = self.addresses.in_rows(ring.boundary), self.addresses.stride(ring.boundary, 0)
        return c.call("open_bundled_delay", *args, rows, pitch, "true" if is_shared(ring.boundary.store) else "false")

    def closing(self, ring: Ring) -> c.Statement:
        delay, state = self.addresses.delay(ring.buffer), self.addresses.array(ring.leaving)
        return c.call("close_bundled_delay", "at", delay, state)

    def _for_rings(self, macro: str, phase: Phase) -> Iterator[c.Statement]:
        for ring in phase.rings:
            assert ring.buffer.delay
            held, size = abs(int(ring.buffer.delay.offset)), self.addresses.size(math.prod(ring.buffer.shape))
            yield c.call(macro, self.symbols.stores[ring.buffer], held, size)

    def _work(self, phase: Phase, stage: Stage) -> Iterator[c.Statement]:
        for run in runs_of(stage.work, phase in self.plan.backward):
            yield from map(c.Comment, run.remarks)
            yield from conditionally(run.work, self._statements, self.addresses)

    def _statements(self, item: Work) -> Sequence[c.Statement]:
        if isinstance(item, Loop):
            return [write_loop(item, self.addresses, self.plan.target)]
        return BundledWriter(item, self.addresses, item.stepwise).statements()
