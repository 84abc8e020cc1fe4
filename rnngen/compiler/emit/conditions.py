"""Puts the C of work under the conditions that it has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses
from rnngen.compiler.schedule.work import Need, Work

CONDITIONS = {Need.GRADIENTS: "at->gradients", Need.INPUT_GRADIENTS: "at->input_gradients"}


def conditionally(
    work: Iterable[Work], write: Callable[[Work], Sequence[c.Statement]], addresses: Addresses
) -> Iterator[c.Statement]:
    for (need, branch), alike in groupby(work, lambda item: (item.need, item.branch)):
        statements = [each for item in alike for each in write(item)]
        if branch:
            test = c.Binary(">", addresses.element(branch.flag), 0)
            statements = [c.If(test if branch.positive else c.Unary("!", test), statements)]
        yield from [c.If(CONDITIONS[need], statements)] if need in CONDITIONS else statements
