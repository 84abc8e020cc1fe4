"""What people call the nodes, for messages and for the generated code. Nothing computed depends on it."""

from dataclasses import dataclass, field

from rnngen.compiler.ir.graph import Node
from rnngen.errors import Span


@dataclass(frozen=True)
class Origin:
    """The equation that a node computes part of, or part of the gradient of."""

    name: str  # what it defines or declares
    text: str
    span: Span
    backward: bool = False


@dataclass
class Notes:
    names: dict[Node, str] = field(default_factory=dict)
    origins: dict[Node, Origin] = field(default_factory=dict)

    def copy(self) -> "Notes":
        return Notes(dict(self.names), dict(self.origins))

    def span(self, node: Node) -> Span | None:
        return self.origins[node].span if node in self.origins else None

    def attribute(self, root: Node, origin: Origin | None) -> None:
        """Give `origin` to the parts of `root` that have none."""
        waiting = [root]
        while origin and waiting:
            if (node := waiting.pop()) not in self.origins:
                self.origins[node] = origin
                waiting += node.args

    def inherit(self, new: Node, old: Node) -> None:
        self.attribute(new, self.origins.get(old))
        if old in self.names:
            self.names.setdefault(new, self.names[old])
