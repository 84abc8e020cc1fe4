"""Says in which sequence, step and equation a loss or a gradient stopped being finite.

The reference can say that, but is a thousand times slower than the compiled module. So the module first narrows the
search to one sequence and, where the model only looks back, to a few steps.
"""

import contextlib
from collections import Counter
from collections.abc import Mapping

import numpy as np

from rnngen.compiler import budget
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Op
from rnngen.compiler.model import analyse
from rnngen.compiler.model.graph import Model
from rnngen.compiler.reference import Reference
from rnngen.compiler.reference.faults import Fault, gradient_faults, value_faults
from rnngen.compiler.reference.journal import Journal
from rnngen.compiler.reference.structure import OWN
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax.tree import Source, walk
from rnngen.training.attempts import Attempt, Failure, fewest_steps

_WINDOW = 32  # steps
_LEAST_SECONDS, _MOST_SECONDS = 5, 30  # for the reference, whose memory grows with its time
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "matmul": "@"}


def diagnose(source: Source, failure: Failure, causal: bool, seconds: float) -> str:
    """As much as it finds in about the `seconds` that training took, which may be nothing. It never raises."""
    found = ""
    with contextlib.suppress(Exception, KeyboardInterrupt), np.errstate(all="ignore"):  # the parameters matter more
        rows = ((attempt, attempt.failing_row(failure.gradient)) for attempt in failure.attempts)
        failing = [(attempt, row) for attempt, row in rows if row is not None]
        if not failing:
            return "No sequence does that alone, so it may be their sum that overflows."
        attempt, row = min(failing, key=lambda each: each[0].places[each[1]])
        sequence = f"sequence {attempt.places[row]} of {failure.what}"
        found = f"It began in {sequence}."
        search = _Search(source, row, causal, failure.earlier)
        end = int(attempt.call["lengths"][row])
        if causal:
            end = fewest_steps(lambda steps: attempt.fails(row, steps, failure.gradient), end)
            found = f"It began in {sequence}, by step {attempt.start + end}."
        with budget.within(min(max(seconds, _LEAST_SECONDS), _MOST_SECONDS)):
            fault = search.in_gradient(attempt, end) if failure.gradient else search.in_values(attempt, end)
        if fault:
            found = _described(fault, sequence, source, attempt.model.spec.dtype)
    return found


class _Search:
    """Within one row. The steps of the faults that it gives count from the start of the sequence."""

    def __init__(self, source: Source, row: int, causal: bool, earlier: Mapping[tuple[str, int], Attempt]) -> None:
        self.reference, self.row, self.earlier = Reference(source), row, earlier
        self.causal = causal
        self.has_windows = causal or _reads_only_last_steps(self.reference)
        self.stabilised = _stabilised(source)

    def in_values(self, attempt: Attempt, end: int, entry: str | None = None) -> Fault | None:
        """Why the loss up to `end` is not finite, or else this entry of the state after it."""
        if self.causal and not entry and attempt.sum_overflows(self.row, end):
            return Fault("sum", self.reference.source.equations["loss"], attempt.start + end - 1)
        begin = max(0, end - _WINDOW) if self.has_windows else 0
        fault = self._likeliest(attempt, begin, end, False, entry)
        if not fault or fault.kind != "state":
            return fault
        name = fault.equation.name

        def is_spoiled(steps: int) -> bool:
            return not np.isfinite(chunk.run(self.row, steps).state[name][self.row]).all()

        # It came in with the state: from this chunk's earlier steps, or from an earlier chunk with other parameters.
        chunk, steps = attempt, begin
        if attempt.start and is_spoiled(0):
            chunk = self.earlier[name, self.row]
            steps = int(chunk.call["lengths"][self.row])
        first = fewest_steps(is_spoiled, steps)
        return self.in_values(chunk, first, name) or fault._replace(step=chunk.start + first - 1)

    def in_gradient(self, attempt: Attempt, end: int) -> Fault | None:
        """Why the gradient of the loss up to `end` is not finite."""
        size, fault = _WINDOW if self.has_windows else end, None
        with contextlib.suppress(budget.OutOfTime):
            while True:  # the parameter that it reaches may be many steps back
                fault = self._likeliest(attempt, max(0, end - size), end, True) or fault
                if size >= end or (fault and not fault.doubtful):
                    break
                size *= 8
            # Where a growing gradient overflows depends on where it starts from, which is the real end.
            if fault and fault.kind == "gradient" and end < (length := int(attempt.call["lengths"][self.row])):
                fault = self.in_gradient(attempt, length) or fault
        return fault

    def _likeliest(
        self, attempt: Attempt, begin: int, end: int, gradient: bool, entry: str | None = None
    ) -> Fault | None:
        """Values with stable forms first keep float64's range, so that they hide less of what else goes wrong."""
        arguments, dtype = attempt.window(self.row, begin, end), attempt.model.spec.dtype
        faults: list[Fault] = []
        for wide in (True, False) if self.stabilised and dtype != "float64" else (False,):
            journal = Journal(self.reference, attempt.params, arguments, dtype, self.stabilised, wide)
            series = journal.series.get("loss")
            losses = list(series.values()) if series else [journal.values["loss"]]
            if gradient:
                faults += gradient_faults(journal, losses)
            elif entry:
                faults += value_faults(journal, [journal.final_state(entry)])
            else:  # the module has found the loss finite before the last step
                faults += value_faults(journal, losses[-1:] if self.causal else losses)
            if not all(fault.doubtful for fault in faults):
                break
        if not (faults or gradient or entry) and sum(abs(loss.data) for loss in losses) > np.finfo(dtype).max:
            return Fault("sum", journal.source.equations["loss"])
        fault = min(faults, key=lambda fault: fault.doubtful, default=None)
        return fault._replace(step=attempt.start + begin + fault.step) if fault and fault.step is not None else fault


def _stabilised(source: Source) -> set[str]:
    """The names whose part in the loss the compiled module computes otherwise than it is written."""

    def operations(model: Model) -> Counter[tuple[str, Op]]:
        nodes, origins = reachable([model.values["loss"]], model.delays), model.notes.origins
        return Counter((origins[node].name, node.op) for node in nodes if node.args and node in origins)

    written = analyse(source.without_claims())
    before, after = operations(written), operations(stabilise(written))
    return {name for name, _ in (before - after) + (after - before)}


def _reads_only_last_steps(reference: Reference) -> bool:
    """Whether the loss, like `loss = f(h[T])`, can be had from a state and the steps after it."""
    assert reference.loss_job
    for name, side in (item for group in reference.loss_job.groups for item in group):
        if equation := reference.structure.equation((name, side)):
            is_timeless = side == OWN and not equation.per_step
            for expr in walk(equation.value):
                if (
                    expr.op in ("first", "total", "length")
                    or (expr.op == "time" and expr.attr)
                    or (expr.op == "step" and expr.attr[1] > 0)
                ):
                    return False
                if expr.op == "last" and not is_timeless:
                    return False
    return not reference.source.is_series("loss")


def _described(fault: Fault, sequence: str, source: Source, dtype: str) -> str:
    equation = fault.equation
    name = equation.name if source.equations.get(equation.name) is equation else f"the boundary of {equation.name}"
    part = f"`{_SYMBOLS.get(fault.op, fault.op)}` in {name}" if fault.op else name
    event = {
        "value": f"{part} gives {fault.number}",
        "state": f"{name} is not finite",
        "sum": f"the sum of {name} over the steps overflows",
        "derivative": f"the derivative of {part} is not finite",
        "gradient": f"the gradient through {part} overflows",
    }[fault.kind]
    step = "" if fault.step is None else f", at step {fault.step + 1}"
    shown = f"{equation.span.file}:{equation.span.line}: {' '.join(equation.text.split())}"
    return f"It {'probably ' * fault.doubtful}began in {sequence}{step}, where {event} in {dtype}:\n    {shown}"
