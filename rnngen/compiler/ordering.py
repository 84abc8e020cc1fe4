"""Orders over graphs. All are iterative, since a model may be deeper than Python's stack."""

from collections.abc import Callable, Collection, Hashable, Iterable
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


def users_among(items: Collection[Item], needs: Callable[[Item], Iterable[Item]]) -> dict[Item, list[Item]]:
    """For each of `items` and of what they need, those of them that need it, in their order."""
    users: dict[Item, list[Item]] = {item: [] for item in items}
    for item in items:
        for needed in needs(item):
            users.setdefault(needed, []).append(item)
    return users


def downstream(seeds: Iterable[Item], items: Collection[Item], needs: Callable[[Item], Iterable[Item]]) -> set[Item]:
    """The seeds, and those of `items` that need one, however indirectly."""
    users = users_among(items, needs)
    return set(postorder(seeds, lambda item: users.get(item, ())))


def components(roots: Iterable[Item], needs: Callable[[Item], Iterable[Item]]) -> list[list[Item]]:
    """The strongly connected components, each after those it needs (Kosaraju's algorithm)."""
    order = postorder(roots, needs)
    rank = {item: position for position, item in enumerate(order)}
    users = users_among(order, needs)
    found: list[list[Item]] = []
    placed: set[Item] = set()
    for item in reversed(order):
        if item not in placed:
            members = postorder([item], lambda member: (u for u in users[member] if u not in placed))
            placed.update(members)
            found.append(sorted(members, key=rank.__getitem__))
    return found[::-1]


def cycles(roots: Iterable[Item], needs: Callable[[Item], Iterable[Item]]) -> list[list[Item]]:
    """The components whose items need themselves."""
    return [group for group in components(roots, needs) if len(group) > 1 or group[0] in needs(group[0])]
