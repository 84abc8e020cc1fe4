"""What the nodes of a graph read and move, as far as its structure shows."""

from collections.abc import Iterator, Sequence

import onnx

from rnngen.importing.onnx.operators import recurrent

_FIRST, _ALL, _FIRST_AND_THIRD = slice(1), slice(None), slice(0, 3, 2)
_FIRST_ONLY = """CenterCropPad Compress ConcatFromSequence DepthToSpace Expand Flatten Gather GatherElements GatherND
    Identity Reshape Resize ReverseSequence SequenceAt Slice SpaceToDepth Split SplitToSequence Squeeze Tile Transpose
    Trilu Unsqueeze Upsample"""
# The inputs whose elements each of these operators moves. Its other inputs say how.
MOVED = {
    **dict.fromkeys(_FIRST_ONLY.split(), _FIRST),
    **dict.fromkeys(("Concat", "SequenceConstruct"), _ALL),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _FIRST_AND_THIRD),
}


def is_a_cell(node: onnx.NodeProto) -> bool:
    return node.op_type in recurrent.OPERATORS


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.type == each.GRAPH]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def read_by(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what its subgraphs take from around them."""
    inner = {each.name for graph in subgraphs(node) for each in graph.output}
    return {*node.input, *inner}.union(*(read_by(each) for graph in subgraphs(node) for each in graph.node)) - {""}


def moved_by(node: onnx.NodeProto) -> Sequence[str]:
    """The inputs whose elements it only moves."""
    return node.input[MOVED.get(node.op_type, slice(0))]


def moved_to(graph: onnx.GraphProto, outputs: set[str]) -> set[str]:
    """The tensors whose elements go to these unchanged."""
    found = set(outputs)
    for node in reversed(graph.node):
        if not found.isdisjoint(node.output):
            found.update(moved_by(node))
    return found


def leading_to(graph: onnx.GraphProto, wanted: set[str]) -> list[onnx.NodeProto]:
    """The nodes that lead to what is `wanted`, which gains all that they read."""
    nodes = []
    for node in reversed(graph.node):
        if not wanted.isdisjoint(node.output):
            nodes.append(node)
            wanted |= read_by(node)
    return nodes[::-1]
