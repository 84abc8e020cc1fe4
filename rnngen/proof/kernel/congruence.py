"""Puts equals for equals: two nodes are equal if they were said to be, or are one operation on equal arguments."""

from collections.abc import Hashable, Iterable, Sequence

from rnngen.compiler.budget import check_time
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ordering import postorder


class Congruence:
    def __init__(self, equal: Sequence[tuple[Node, Node]], asked: Iterable[Node]) -> None:
        nodes = postorder([*asked, *(side for pair in equal for side in pair)], lambda node: node.args)
        self._leader = {node: node for node in nodes}
        users: dict[Node, list[Node]] = {node: [] for node in nodes}  # by the leader of their argument
        for node in nodes:
            for arg in node.args:
                users[arg].append(node)
        seen = {self._signature(node): node for node in nodes}
        pending = [*equal, *((node, seen[self._signature(node)]) for node in nodes)]
        while pending:
            check_time()
            smaller, larger = sorted(map(self._leader_of, pending.pop()), key=lambda node: len(users[node]))
            if smaller is not larger:
                self._leader[smaller] = larger
                pending += [(user, seen.setdefault(self._signature(user), user)) for user in users[smaller]]
                users[larger] += users.pop(smaller)

    def equal(self, a: Node, b: Node) -> bool:
        return self._leader_of(a) is self._leader_of(b)

    def _leader_of(self, node: Node) -> Node:
        while (leader := self._leader[node]) is not node:
            self._leader[node] = self._leader[leader]
            node = leader
        return node

    def _signature(self, node: Node) -> Hashable:
        return (node.op, node.shape, *map(self._leader_of, node.args)) if node.args else node
