"""Writes each parameter's initial value as NumPy, for the generated module's `init`. Each operation spells itself."""

import math
from collections import Counter
from dataclasses import dataclass

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Level, Node, Op
from rnngen.compiler.ir.types import Shape, Type
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.shapes.translate import translate
from rnngen.compiler.syntax.tree import RANDOM, Declaration, Expr, Source
from rnngen.errors import ModelError

_LONGEST_INLINED = 60  # characters
_DRAWS = {
    "uniform": "rng.uniform({}, {}, {shape})",
    "normal": "rng.normal(0.0, {}, {shape})",
    "orthogonal": "_model.orthogonal(rng, {shape})",
}


@dataclass(frozen=True)
class _Draw(Op):
    name: str
    shape: Shape
    serial: int  # two draws that are typed alike are two values

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)

    def numpy(self, node: Node, *args: str) -> str:
        return _DRAWS[self.name].format(*args, shape=self.shape)


def initial_values(model: Model) -> tuple[list[str], dict[str, str]]:
    """Statements to run first, and then an expression for each parameter."""
    statements: list[str] = []
    source, embeddings, values = model.source, _embeddings(model), {}
    for declared in source.declarations.values():
        if declared.initialiser:
            values[declared.name] = _in_numpy(_graph(declared.initialiser, declared, source), statements)
        elif any(declared.bounds):
            values[declared.name] = _inside(declared)
        elif not declared.is_input:
            bound = 1 if declared.name in embeddings else 1 / math.sqrt(_fan_in(declared, model))
            spread = f"rng.uniform({-bound:.4g}, {bound:.4g}, {declared.shape})"
            # A positive scalar below 1 is safe as a rate, a decay or a variance.
            values[declared.name] = spread if declared.shape else "rng.uniform(0.1, 0.5)"
    return statements, values


def bounds_in_numpy(source: Source) -> tuple[list[str], dict[str, list[str]]]:
    """Statements to run first, and then the two bounds of each parameter that has any."""
    statements: list[str] = []

    def spelled(bound: Expr | None, declared: Declaration, otherwise: str) -> str:
        return f"float({_in_numpy(_graph(bound, declared, source), statements)})" if bound else otherwise

    bounded = (declared for declared in source.declarations.values() if any(declared.bounds))
    return statements, {
        d.name: [spelled(d.bounds[0], d, "-np.inf"), spelled(d.bounds[1], d, "np.inf")] for d in bounded
    }


def _inside(declared: Declaration) -> str:
    """From a tenth to half of the way from one bound to the other, or that far from the only one."""
    low, high = (f"spec.bounds[{declared.name!r}][{side}]" for side in (0, 1))
    share = f"rng.uniform(0.1, 0.5, {declared.shape})"
    if all(declared.bounds):
        return f"{low} + ({high} - {low}) * {share}"
    return f"{low} + {share}" if declared.bounds[0] else f"{high} - {share}"


def _fan_in(declared: Declaration, model: Model) -> int:
    """The last size. But above two axes it is the number of terms in the first product that reads the parameter."""
    weights = {model.values[declared.name]}  # and what is made of them: masked, scaled, sliced or reshaped
    for node in model.nodes() if len(declared.shape) > 2 else ():
        if weights.isdisjoint(node.args):
            continue
        if isinstance(node.op, ops.Convolution):
            return math.prod(node.args[1].shape[1:])
        if isinstance(node.op, ops.MatMul):
            return node.args[0].shape[-1]
        if isinstance(node.op, ops.Contract):
            return math.prod(n for label, n in node.op.lengths(*node.args).items() if label not in node.op.result)
        if node.level <= Level.CALL:
            weights.add(node)
    return math.prod(declared.shape[-1:])


def _embeddings(model: Model) -> set[str]:
    """The matrices that only ever multiply one-hot vectors, and so have a fan-in of 1."""
    looked_up: set[str] = set()
    otherwise: set[str] = set()
    for node in reachable(model.values.values(), model.delays):
        is_product = isinstance(node.op, ops.MatMul | ops.Contract)
        is_lookup = is_product and any(isinstance(ops.bare(arg).op, ops.OneHot) for arg in node.args)
        for arg in () if isinstance(node.op, ops.Transpose) else node.args:
            matrix = (arg.args[0] if isinstance(arg.op, ops.Transpose) else arg).op
            if isinstance(matrix, ops.Parameter):
                (looked_up if is_lookup else otherwise).add(matrix.declared)
    return looked_up - otherwise


def _graph(initialiser: Expr, declared: Declaration, source: Source) -> Node:
    def parts(expr: Expr) -> tuple[Expr, ...]:
        if expr.exact is not None:
            return ()
        return (source.equations[expr.attr].value,) if expr.op == "name" else expr.args

    nodes: dict[Expr, Node] = {}
    for expr in postorder([initialiser], parts):
        args = [nodes[part] for part in parts(expr)]
        if expr.exact is not None:
            if abs(expr.exact) >= 2**1023:
                raise ModelError("this constant is too large for float64", expr.span)
            nodes[expr] = ops.number(expr.exact)
        elif expr.op in RANDOM:
            nodes[expr] = _Draw(expr.op, () if expr.attr["scalar"] else declared.shape, len(nodes))(*args)
        else:
            nodes[expr] = args[0] if expr.op == "name" else translate(expr, args)
    return nodes[initialiser]


def _in_numpy(root: Node, statements: list[str]) -> str:
    def parts(node: Node) -> tuple[Node, ...]:
        """What its code is made of: its arguments, or else its expansion."""
        if node.op.numpy(node, *("" for _ in node.args)) is not None:
            return node.args
        expansion = node.op.expand(node)
        assert expansion, f"{node} has no spelling in NumPy"
        return (expansion,)

    order = postorder([root], parts)
    uses = Counter(part for node in order for part in parts(node))
    code: dict[Node, str] = {}
    drawn: set[Node] = set()
    for node in order:
        own = parts(node)
        code[node] = (own == node.args and node.op.numpy(node, *(code[arg] for arg in own))) or code[own[0]]
        if isinstance(node.op, _Draw) or not drawn.isdisjoint(own):
            drawn.add(node)
        if uses[node] > (1 if node in drawn else math.inf) or (uses[node] and len(code[node]) > _LONGEST_INLINED):
            statements.append(f"part_{len(statements)} = {code[node]}")
            code[node] = f"part_{len(statements) - 1}"
    return code[root]
