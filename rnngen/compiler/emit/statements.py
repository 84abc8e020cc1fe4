"""The C of one piece of work, of either kind."""

from collections.abc import Sequence

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses
from rnngen.compiler.emit.loops import write_loop
from rnngen.compiler.emit.routines import Writer
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import Loop, Work


def statements_of(item: Work, addresses: Addresses, target: Target) -> Sequence[c.Statement]:
    if isinstance(item, Loop):
        return [write_loop(item, addresses, target)]
    # An export's products know that they have one row.
    return Writer(item, addresses, item.stepwise and not target.one_row).statements()
