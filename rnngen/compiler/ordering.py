"""Orders over graphs. Both are iterative, since a model may be deeper than Python's stack."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from rnngen.compiler.budget import check_time

Item = TypeVar("Item", bound=Hashable)


def postorder(roots: Iterable[Item], needs: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """Everything that `roots` reach, each item after those it needs (where no cycle prevents that)."""
    check_time()
    order: list[Item] = []
    seen: set[Item] = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(needs(root)))]
        while stack:
            for item in stack[-1][1]:
                if item not in seen:
                    seen.add(item)
                    stack.append((item, iter(needs(item))))
                    break
            else:
                order.append(stack.pop()[0])
    return order


def components(roots: Iterable[Item], needs: Callable[[Item], Iterable[Item]]) -> list[list[Item]]:
    """The strongly connected components, each after those it needs (Kosaraju's algorithm)."""
    order = postorder(roots, needs)
    rank = {item: position for position, item in enumerate(order)}
    users: dict[Item, list[Item]] = {item: [] for item in order}
    for item in order:
        for needed in needs(item):
            users[needed].append(item)
    found: list[list[Item]] = []
    placed: set[Item] = set()
    for item in reversed(order):
        if item not in placed:
            members = postorder([item], lambda member: (u for u in users[member] if u not in placed))
            placed.update(members)
            found.append(sorted(members, key=rank.__getitem__))
    return found[::-1]
