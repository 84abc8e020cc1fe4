"""What a plan's sizes, buffers and ports are called in C."""

import re
from collections.abc import Iterable, Iterator

from rnngen.emit import c
from rnngen.emit.text import Namer, identifier
from rnngen.ir.sizes import Factor, constants_in, terms_of
from rnngen.schedule.memory import Role, Store
from rnngen.schedule.plan import Plan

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

    def __init__(self, plan: Plan, taken: Iterable[str] = ()) -> None:
        self.name = Namer(taken)
        constants = {factor for size in _sizes(plan) if _fits_an_int(size) for factor in constants_in(size)}
        self.sizes = {factor: self.name(_size_name(factor.text)) for factor in sorted(constants)}
        self.stores: dict[Store, str] = {buffer: self.name(buffer.name) for buffer in plan.buffers}
        self.stores |= {port: self.name(_PORT_NAMES[port.role].format(port.name)) for port in plan.ports}

    @property
    def enumerators(self) -> dict[str, int]:
        return {name: factor.value for factor, name in self.sizes.items()}

    def local_namer(self) -> Namer:
        """For the variables of one block. Buffers and ports are reached through macros, so their names are free."""
        return Namer(self.sizes.values())

    def size(self, size: int) -> c.Expr:
        """By the names of the file's constants, as far as it came from them."""
        if not _fits_an_int(size):
            return int(size)
        terms = sorted(terms_of(size).items(), key=lambda term: (term[1] < 0, -len(term[0]), term[0]))
        return c.plus(*(c.product(int(n), *map(self._factor, factors)) for factors, n in terms))

    def _factor(self, factor: Factor) -> c.Expr:
        if factor.quotient:
            return c.Binary("/", *map(self.size, factor.quotient))
        return self.sizes.get(factor, int(factor.value))


def _size_name(name: str) -> str:
    in_ascii = identifier(name)
    return name if _FREE_AT_FILE_SCOPE.fullmatch(in_ascii) or in_ascii.endswith("_") else f"{in_ascii}_"


def _sizes(plan: Plan) -> Iterator[int]:
    yield from (length for port in plan.ports for length in port.shape)
    yield from (length for buffer in plan.buffers for length in buffer.shape)
    for access in (access for item in plan.work for access in (*item.sources, *item.results)):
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
