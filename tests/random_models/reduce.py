"""Shrinks a model file that shows a fault, by dropping statements and replacing expressions with their parts."""

import ast
import copy

COMPOUND = ast.Tuple | ast.Call | ast.BinOp | ast.UnaryOp | ast.Subscript | ast.Attribute


def reduce(text, still_fails):
    """A shorter text for which `still_fails` holds. Most candidates are not models, so it should refuse those fast."""
    text, tried, position = ast.unparse(ast.parse(text)), set(), 0
    while True:
        for index, candidate in enumerate(_candidates(text)):
            if index < position or candidate in tried or len(candidate) >= len(text):
                continue
            tried.add(candidate)
            if still_fails(candidate):
                text, position = candidate, index
                break
        else:
            if position == 0:
                return text + "\n"
            position = 0  # an earlier candidate may work now


def _candidates(text):
    """The boldest cuts come first."""
    tree = ast.parse(text)
    for index in reversed(range(len(tree.body))):
        yield "\n".join(ast.unparse(statement) for statement in tree.body[:index] + tree.body[index + 1 :])
    for position, node in enumerate(ast.walk(tree)):
        for replacement in _simpler(node):
            changed = copy.deepcopy(tree)
            target = list(ast.walk(changed))[position]
            target.__class__, target.__dict__ = type(replacement), dict(replacement.__dict__)
            yield ast.unparse(changed)


def _simpler(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value > 9:
        yield ast.Constant(3)
    elif isinstance(node, COMPOUND) and not isinstance(getattr(node, "ctx", None), ast.Store):
        yield ast.Constant(1)
        parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        yield from (part for part in parts if isinstance(part, ast.expr) and not isinstance(part, ast.Slice))
