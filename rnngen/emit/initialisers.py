"""Writes each parameter's initial value as NumPy, for the generated module's `init`."""

import math
from collections import Counter

from rnngen.errors import ModelError
from rnngen.model.graph import Model, bare, reachable
from rnngen.ordering import postorder
from rnngen.syntax.tree import COMPARISONS, RANDOM, Declaration, Expr, Source, walk

_NUMPY = {
    **{name: f"np.{name}({{}})" for name in ("tanh", "exp", "expm1", "log", "log1p", "sqrt", "abs", "sin", "cos")},
    **{name: f"np.{name}({{}})" for name in ("cumsum", "diag", "transpose")},
    **{name: f"np.{name}({{}}, {{}})" for name in ("dot", "outer", "matmul")},
    **{name: f"({{}} {sign} {{}})" for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))},
    **dict.fromkeys(("local", "stop_grad", "surrogate"), "{}"),
    "neg": "-{}",
    "div": "np.divide({}, {})",
    "pow": "np.float_power({}, {})",
    "min": "np.minimum({}, {})",
    "max": "np.maximum({}, {})",
    "relu": "np.maximum({}, 0.0)",
    "softplus": "np.logaddexp(0.0, {})",
    "logsigmoid": "-np.logaddexp(0.0, -{})",
    "sigmoid": "np.exp(-np.logaddexp(0.0, -{}))",
    "logsumexp": "np.logaddexp.reduce({})",
    "log_softmax": "({0} - np.logaddexp.reduce({0}))",
    "softmax": "np.exp({0} - np.logaddexp.reduce({0}))",
    "sum": "np.sum({}, axis={attr})",
    "mean": "np.mean({}, axis={attr})",
    "repeat": "np.repeat({}, {attr})",
    "eye": "np.eye({attr})",
    "index": "np.asarray({})[{attr}]",
    "part": "np.split({}, {attr[1]})[{attr[0]}]",
    "pi": "np.pi",
    "uniform": "rng.uniform({}, {}, {shape})",
    "normal": "rng.normal(0.0, {}, {shape})",
    "orthogonal": "_model.orthogonal(rng, {shape})",
}
_LONGEST_INLINED = 60  # characters


def initial_values(model: Model) -> tuple[list[str], dict[str, str]]:
    """Statements to run first, and then an expression for each parameter."""
    statements: list[str] = []
    source, embeddings, values = model.source, _embeddings(model), {}
    for declared in source.declarations.values():
        if declared.initialiser:
            values[declared.name] = _initial_value(declared.initialiser, declared, source, statements)
        elif declared.kind in ("param", "fixed"):
            bound = 1 if declared.name in embeddings else 1 / math.sqrt(math.prod(declared.shape[-1:]))
            spread = f"rng.uniform({-bound:.4g}, {bound:.4g}, {declared.shape})"
            # A positive scalar below 1 is safe as a rate, a decay or a variance.
            values[declared.name] = spread if declared.shape else "rng.uniform(0.1, 0.5)"
    return statements, values


def _embeddings(model: Model) -> set[str]:
    """The matrices that only ever multiply one-hot vectors, and so have a fan-in of 1."""
    looked_up: set[str] = set()
    otherwise: set[str] = set()
    for node in reachable(model.values.values(), model.lines):
        for arg in node.args if node.op != "transpose" else ():
            matrix = arg.args[0] if arg.op == "transpose" else arg
            if matrix.op in ("param", "fixed"):
                is_lookup = node.op == "matmul" and bare(node.args[1]).op == "onehot"
                (looked_up if is_lookup else otherwise).add(matrix.attr)
    return looked_up - otherwise


def _initial_value(initialiser: Expr, declared: Declaration, source: Source, statements: list[str]) -> str:
    def parts(expr: Expr) -> tuple[Expr, ...]:
        if expr.exact is not None:
            return ()
        return (source.equations[expr.attr].value,) if expr.op == "name" else expr.args

    order = postorder([initialiser], parts)
    uses = Counter(part for expr in order for part in parts(expr))
    code: dict[Expr, str] = {}
    for expr in order:
        code[expr] = _spell(expr, [code[part] for part in parts(expr)], declared)
        is_long = len(code[expr]) > _LONGEST_INLINED and uses[expr] > 0
        if is_long or (uses[expr] > 1 and any(part.op in RANDOM for part in walk(expr))):
            statements.append(f"part_{len(statements)} = {code[expr]}")
            code[expr] = f"part_{len(statements) - 1}"
    return code[initialiser]


def _spell(expr: Expr, args: list[str], declared: Declaration) -> str:
    if expr.exact is not None:
        if abs(expr.exact) >= 2**1023:
            raise ModelError("this constant is too large for float64", expr.span)
        return repr(float(expr.exact))
    match expr.op:
        case "name":
            return args[0]
        case "where":
            return f"np.where({args[0]} {COMPARISONS[expr.attr]} {args[1]}, {args[2]}, {args[3]})"
        case "concat":
            return f"np.concatenate([{', '.join(f'np.atleast_1d({arg})' for arg in args)}])"
    return _NUMPY[expr.op].format(*args, attr=expr.attr, shape=declared.shape)
