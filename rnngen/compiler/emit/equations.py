"""Cuts a stage's work into the runs that a reader would know as one equation, or as one fused group of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rnngen.compiler.ir.notes import Origin
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.memory import Port, Role, Scope, scope_of
from rnngen.compiler.schedule.work import Apply, Kind, Loop, Read, Routine, Value, Work

_LONGEST_EQUATION = 200  # characters
MOST_ACCESSES = 64  # in one function, roughly: the C compiler's time grows faster than a function does
_MOVES = (
    Kind.PACK,
    Kind.TABLE,
    Kind.TRANSPOSE,
    Kind.LABEL,
    Kind.LENGTH,
    Kind.STATE_PASSED,
    Kind.ADD_ROWS,
    Kind.SET_ROWS,
    Kind.INTERLEAVE,
    Kind.DEINTERLEAVE,
)
_TRANSFERS = {
    Role.PARAM: "read_params",
    Role.STATE: "read_state",
    Role.OUTPUT: "write_outputs",
    Role.PARAM_GRADIENT: "write_gradients",
    Role.COTANGENT: "read_cotangents",
    Role.INPUT_GRADIENT: "write_input_gradients",
}


@dataclass(eq=False)
class Run:
    """Consecutive work. Either it computes `equations`, or it is the `transfer` of data to or from the caller."""

    transfer: str = ""
    equations: list[Origin] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)

    @property
    def finished(self) -> list[Origin]:
        """The forward equations whose results it computes."""
        names = {access.store.name for item in self.work for access in item.results}
        for loop in (item for item in self.work if isinstance(item, Loop)):
            names |= {value.name for value in loop.values if isinstance(value, Apply)}
        return [origin for origin in self.equations if not origin.backward and origin.name in names]

    @property
    def subject(self) -> Origin | None:
        """The last equation that it finishes, or else the first that it works on."""
        return next(iter([*reversed(self.finished), *self.equations]), None)

    @property
    def remarks(self) -> list[str]:
        finished = self.finished
        origins = sorted(self.equations, key=lambda origin: -origin.span.line if origin.backward else origin.span.line)
        return ["part of " * (not (each.backward or each in finished)) + equation(each) for each in origins]

    @property
    def only_sums_gradients(self) -> bool:
        return all(map(_sums_a_gradient, self.work))


def equation(origin: Origin) -> str:
    text = " ".join(origin.text.split())
    text = text if len(text) <= _LONGEST_EQUATION else f"{text[:_LONGEST_EQUATION]} ..."
    return "backward through " * origin.backward + text


def equations_of(item: Work) -> list[Origin]:
    """Those that it computes part of, in order. What a loop only reads does not count."""
    if not isinstance(item, Loop):
        return [item.origin] if item.origin else []
    return _distinct(value.origin for value in in_reading_order(item) if isinstance(value, Apply) and value.origin)


def in_reading_order(loop: Loop) -> list[Value]:
    """Each after its arguments, and equation by equation: as in the file, or for gradients the other way."""
    values = loop.values
    backward = any(value.origin and value.origin.backward for value in values)
    origins = {value: value.origin for value in values if isinstance(value, Apply) and value.origin}
    leading = [value for value, origin in origins.items() if origin.backward == backward]
    leading.sort(key=lambda value: origins[value].span.line, reverse=backward)
    return postorder([*leading, *values], lambda value: value.args)


def runs_of(work: Iterable[Work], backward: bool) -> list[Run]:
    """Work with no equation in this direction, such as a forward value that is computed again, joins what follows."""
    runs: list[Run] = []
    for item in work:
        transfer = _transfer(item)
        own = [] if transfer else [origin for origin in equations_of(item) if origin.backward == backward]
        is_full = bool(runs) and accesses(runs[-1].work) >= MOST_ACCESSES
        if not runs or is_full or runs[-1].transfer != transfer or not _continues(runs[-1], item, own):
            runs.append(Run(transfer))
        runs[-1].work.append(item)
        runs[-1].equations = _distinct([*runs[-1].equations, *own])
    return runs


def accesses(work: Iterable[Work]) -> int:
    return sum(len(item.accesses) for item in work)


def ports_in(item: Work) -> list[Port]:
    return [access.store for access in (*item.results, *item.sources) if isinstance(access.store, Port)]


def _continues(run: Run, item: Work, equations: list[Origin]) -> bool:
    if not run.equations or (_sums_a_gradient(item) and run.only_sums_gradients):
        return True
    if not equations:
        return isinstance(item, Loop) and not equations_of(item)  # a copy
    # A loop that starts on the next equation, as with the largest element for a softmax, does not draw that in.
    # But the product that takes a gradient on from a fused loop belongs with it.
    open_equations = run.equations if isinstance(item, Routine) and equations[0].backward else run.equations[:1]
    return not set(map(equation, open_equations)).isdisjoint(map(equation, equations))


def _sums_a_gradient(item: Work) -> bool:
    return all(scope_of(access.store) is Scope.GRADIENT for access in item.results)


def _transfer(item: Work) -> str:
    """A name for work that only moves the caller's data."""
    if isinstance(item, Loop):
        moves = not item.reductions and all(isinstance(value, Read) for value in item.values)
    elif item.kind is Kind.LENGTH:
        return "read_lengths"
    else:
        moves = item.kind in _MOVES
    ports = ports_in(item)
    return _TRANSFERS.get(ports[0].role, "read_inputs") if moves and ports else ""


def _distinct(origins: Iterable[Origin]) -> list[Origin]:
    return list({equation(origin): origin for origin in origins}.values())
