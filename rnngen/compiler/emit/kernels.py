"""Writes the work that a large model repeats as kernels: one C function for each form, which is told its stores.

The layers of a stack, and the two programs of a model with a loss, are mostly the same loops over other buffers. The C
compiler's time then grows with the kinds of layer, and hardly with their number.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rnngen.compiler.emit import c, memory
from rnngen.compiler.emit.addresses import Addresses
from rnngen.compiler.emit.equations import accesses, equation, equations_of
from rnngen.compiler.emit.forms import form_of
from rnngen.compiler.emit.statements import statements_of
from rnngen.compiler.emit.symbols import Symbols
from rnngen.compiler.schedule.memory import Port, Store
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.sizing import sizing
from rnngen.compiler.schedule.work import Kind, Loop, Work

LEAST_SAVING = 1500  # accesses, or about 4 s of compiling. Below it, code that reads straight through is worth more
_FILE_ACCESSES = 400  # files are compiled side by side, but each has to read the headers
# Those that reach their stores only through views. The others name a delay or a port, and are few.
_ROUTINES = (Kind.PACK, Kind.PRODUCT, Kind.MATMUL, Kind.OUTER_SUM, Kind.ROW_SUM, Kind.CUMSUM, Kind.TRANSPOSE)


@dataclass(frozen=True)
class Use:
    """A kernel, and the stores to give it."""

    kernel: str
    stores: Sequence[Store]

    def call(self, symbols: Symbols) -> c.Statement:
        numbers = (c.call("PORT" if isinstance(s, Port) else "BUFFER", symbols.stores[s]) for s in self.stores)
        return c.call("RUN", self.kernel, *numbers)


class Kernels:
    """Those of a package's plans. `uses` has each piece of work that one of them does."""

    def __init__(self, plans: Iterable[Plan]) -> None:
        self.uses: dict[Work, Use] = {}
        self._first: list[Work] = []  # each kernel is written in the names of its first use
        plans = [plan for plan in plans if not sizing(plan).one_sequence]
        if not (repeated := _repeated([item for plan in plans for item in plan.work if _can_be_shared(item)])):
            return
        self._first = [next(iter(alike)) for alike in repeated]
        stores = dict.fromkeys(store for alike in repeated for store in next(iter(alike.values())))
        symbols = Symbols(list(stores), self._first)
        self._target, self._addresses = plans[0].target, _Given(symbols)
        for first, alike in zip(self._first, repeated, strict=True):
            name = symbols.name(f"{symbols.stores[next(first.results).store][:40]}_kernel")
            self.uses |= {item: Use(name, given) for item, given in alike.items()}

    @property
    def names(self) -> list[str]:
        return [self.uses[item].kernel for item in self._first]

    def contexts(self) -> Iterator[dict[str, Any]]:
        """What kernels.c.j2 needs, for each file."""
        files: list[list[Work]] = []
        room = 0
        for item in self._first:
            if room <= 0:
                files.append([])
                room = _FILE_ACCESSES
            files[-1].append(item)
            room -= accesses([item])
        for work in files:
            stores = dict.fromkeys(store for item in work for store in self.uses[item].stores)
            yield {
                "sizes": self._addresses.symbols.enumerators,
                "views": memory.view_macros(self._addresses, list(stores)),
                "functions": [c.function_text(self._function(item)) for item in work],
            }

    def _function(self, item: Work) -> c.Function:
        use, starts = self.uses[item], []
        for position, store in enumerate(use.stores):
            given = c.call("GIVEN_PORT" if isinstance(store, Port) else "GIVEN_BUFFER", position)
            starts.append((self._addresses.start(store), given))
        body = [c.Declare("real", starts, pointers=True), *statements_of(item, self._addresses, self._target)]
        remarks = [f"as for {equation(origin)}" for origin in equations_of(item)]
        return c.Function(use.kernel, body, remarks, is_kernel=True)


class _Given(Addresses):
    """A kernel has a variable for where each of its stores starts."""

    def start(self, store: Store) -> str:
        return f"START_{self.symbols.stores[store]}"

    def array(self, port: Store | None) -> c.Expr:
        return self.start(port) if port else "NULL"


def _can_be_shared(item: Work) -> bool:
    return isinstance(item, Loop) or item.kind in _ROUTINES


def _repeated(work: Sequence[Work]) -> list[dict[Work, list[Store]]]:
    """For each form that recurs, its work with the stores of each. Nothing, if too little would be saved."""
    if accesses(work) < LEAST_SAVING:
        return []
    by_form: dict[Hashable, dict[Work, list[Store]]] = defaultdict(dict)
    for item in work:
        form = form_of(item)
        by_form[form.key][item] = form.stores
    repeated = [alike for alike in by_form.values() if len(alike) > 1]
    saving = sum(accesses([next(iter(alike))]) * (len(alike) - 1) for alike in repeated)
    return repeated if saving >= LEAST_SAVING else []
