"""What a plan's sizes, buffers and ports are called in C."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rnngen.compiler.emit import c
from rnngen.compiler.emit.text import Namer, identifier
from rnngen.compiler.ir.graph import with_expressions
from rnngen.compiler.ir.sizes import Factor, Size, constants_in, terms_in_order, terms_of
from rnngen.compiler.schedule.memory import Port, Role, Store
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.work import Work

_PORT_NAMES = {
    Role.PARAM: "{}_param",
    Role.INPUT: "{}_input",
    Role.STATE: "{}_initial",
    Role.OUTPUT: "{}_output",
    Role.FINAL_STATE: "{}_final",
    Role.PARAM_GRADIENT: "d{}_output",
    Role.COTANGENT: "d{}_input",
    Role.STATE_COTANGENT: "d{}_final",
    Role.STATE_GRADIENT: "d{}_initial",
    Role.INPUT_GRADIENT: "d{}_output",
}
# A size is declared at file scope, where the C library and ours have many words in lower case, but none like these.
_FREE_AT_FILE_SCOPE = re.compile(r"[A-Z]\w*|[a-z](_\w+)?", re.ASCII)
_INT_LIMIT = 2**31


class Symbols:
    """`taken` are further names at file scope. `name` gives out more."""

    def __init__(self, stores: Sequence[Store], work: Iterable[Work], taken: Iterable[str] = ()) -> None:
        self.name = Namer(taken)
        self._spelled: dict[object, c.Expr] = {}
        sizes = {with_expressions(size): size for size in _sizes(stores, work) if isinstance(size, Size)}.values()
        constants = {factor for size in sizes if _fits_an_int(size) for factor in constants_in(size)}
        self.sizes = {factor: self.name(_size_name(factor.text)) for factor in sorted(constants)}
        self.stores = {store: self.name(_store_name(store)) for store in stores}

    @classmethod
    def of_plan(cls, plan: Plan, taken: Iterable[str] = ()) -> "Symbols":
        return cls([*plan.buffers, *plan.ports], plan.work, taken)

    @property
    def enumerators(self) -> dict[str, int]:
        return {name: factor.value for factor, name in self.sizes.items()}

    def local_namer(self) -> Namer:
        """For the variables of one block. Buffers and ports are reached through macros, so their names are free."""
        return Namer(self.sizes.values())

    def size(self, size: int) -> c.Expr:
        """By the names of the file's constants, as far as it came from them."""
        if not isinstance(size, Size):
            return int(size)
        if (key := with_expressions(size)) not in self._spelled:
            self._spelled[key] = self._expression(size) if _fits_an_int(size) else int(size)
        return self._spelled[key]

    def _expression(self, size: int) -> c.Expr:
        return c.plus(*(c.product(int(n), *map(self._factor, factors)) for factors, n in terms_in_order(size)))

    def _factor(self, factor: Factor) -> c.Expr:
        if factor.quotient:
            return c.Binary("/", *map(self.size, factor.quotient))
        return self.sizes.get(factor, int(factor.value))


def _size_name(name: str) -> str:
    in_ascii = identifier(name)
    return name if _FREE_AT_FILE_SCOPE.fullmatch(in_ascii) or in_ascii.endswith("_") else f"{in_ascii}_"


def _store_name(store: Store) -> str:
    return _PORT_NAMES[store.role].format(store.name) if isinstance(store, Port) else store.name


def _sizes(stores: Iterable[Store], work: Iterable[Work]) -> Iterator[int]:
    yield from (length for store in stores for length in store.shape)
    for access in (access for item in work for access in item.accesses):
        yield from access.shape
        yield from (part for distance in (access.offset, *access.strides) for part in distance)


def _fits_an_int(size: int) -> bool:
    """Whether C can work it out from its expression, in which small sizes may come from huge constants."""
    bound = 0
    for factors, n in terms_of(size).items():
        for factor in factors:
            n *= max(1, abs(factor.value)) if all(map(_fits_an_int, factor.quotient or ())) else _INT_LIMIT
        bound += abs(n)
    return bound < _INT_LIMIT
