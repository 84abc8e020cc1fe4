"""The form of a piece of work: all that decides its code, and so not which stores it uses or what anything is called.

A form is read off the records' fields, so that a new field tells forms apart unless it is listed here.
"""

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, NamedTuple

from rnngen.compiler.schedule.memory import Access, Buffer, Port, Store
from rnngen.compiler.schedule.work import Loop, Reduction, Value, Work, Write

# A branch is tested around the work, and only the engine reads `checkpoint` and `backward`.
_IGNORED = ("name", "origin", "formula", "branch", "extends", "checkpoint", "backward", "delay")


class Form(NamedTuple):
    key: Hashable
    stores: list[Store]  # for equal keys, those at one position play the same part


def form_of(item: Work) -> Form:
    stores: dict[Store, int] = {}
    values = {value: position for position, value in enumerate(item.values if isinstance(item, Loop) else ())}

    def of_record(record: Any) -> Hashable:
        kind: type = type(record)
        return kind, *[of_field(getattr(record, name)) for name in _deciding(kind)]

    def of_field(field: Any) -> Hashable:
        if isinstance(field, Value):
            return values.setdefault(field, len(values))
        if isinstance(field, (Buffer, Port)):
            return stores.setdefault(field, len(stores))
        if isinstance(field, (Access, Write, Reduction)):
            return of_record(field)
        if isinstance(field, tuple) and field and is_dataclass(field[0]):
            return tuple(map(of_field, field))
        return field

    work = [of_record(record) for record in (*values, item)]
    layouts = [(of_record(store), _reach(store)) for store in stores]
    return Form((*work, *layouts), list(stores))


def _reach(store: Store) -> int:
    return store.delay.offset if isinstance(store, Buffer) and store.delay else 0


@cache
def _deciding(record: type) -> list[str]:
    return [field.name for field in fields(record) if field.name not in _IGNORED]
