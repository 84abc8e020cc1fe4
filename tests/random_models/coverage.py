"""Counts the ranks and the constructs in models, so that a run can say what it has tried."""

from collections import defaultdict
from textwrap import fill

from rnngen.compiler.reference import Reference
from rnngen.compiler.reference.operations import options_of
from rnngen.compiler.reference.structure import OWN
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.tree import Expr, walk

PRODUCTS = ("matmul", "einsum", "conv")
VIEWS = ("index", "reshape", "transpose", "part")


def features(text):
    """What one model has, as pairs of a heading and an entry."""
    reference = Reference(parse(text))
    source, shapes = reference.source, reference.shapes
    structure = reference.structure
    recurring = [item for group in structure.groups for item in group if set(structure.needs(item)) & set(group)]
    roles = {
        "inputs": [name for name, declared in source.declarations.items() if declared.kind == "input"],
        "parameters": [name for name, declared in source.declarations.items() if declared.kind == "param"],
        "initial values": [name for name, declared in source.declarations.items() if declared.initialiser],
        "series": [name for name in source.equations if source.is_series(name)],
        "recurrences": [name for name, side in recurring if side == OWN],
        "boundary values": [equation.value for side in (source.before, source.after) for equation in side.values()],
        "outputs": source.outputs,
    }
    found = {(f"ranks of {role}", len(shapes[each])) for role, members in roles.items() for each in members}
    found.add(("highest rank", max(map(len, shapes.values()))))
    starts = walk(*(declared.initialiser for declared in source.declarations.values() if declared.initialiser))
    found |= {("operations", expr.op) for expr in starts}
    varying = set()
    for expr in (key for key in shapes if isinstance(key, Expr)):  # arguments come first
        if expr.op in ("step", "first", "last") or varying.intersection(expr.args):
            varying.add(expr)
        found.add(("operations", expr.op))
        found |= {("options", f"{expr.op} {option}") for option in _options(expr, [shapes[a] for a in expr.args])}
        if expr.op in PRODUCTS and len(expr.args) == 2:
            kinds = " by ".join("activations" if arg in varying else "weights" for arg in expr.args)
            found.add(("products", f"{expr.op} of {kinds}"))
    return found


def _options(expr, operands):
    options = options_of(expr)
    if expr.op in VIEWS and expr.args[0].op in VIEWS:
        yield "of a view"
    if options.get("keepdims"):
        yield "keepdims"
    if options.get("axis"):
        yield "axes" if isinstance(options["axis"], tuple) else "axis"
    match expr.op:
        case "index":
            steps = [item.step or 1 for item in expr.attr if isinstance(item, slice)]
            yield from ("reversed" if step < 0 else "strided" for step in steps if step != 1)
            yield from ("None" if item is None else "..." for item in expr.attr if item in (None, ...))
        case "reshape" if -1 in options["shape"]:
            yield "-1"
        case "matmul" | "solve" | "inv" | "logdet" | "cholesky" if max(map(len, operands)) > 2:
            yield "batched"
        case "einsum":
            left, arrow, _ = options["subscripts"].partition("->")
            yield f"of {len(operands)}"
            yield from ["..."] * ("..." in left) + ["implicit"] * (not arrow)
            yield from ("diagonal" for term in left.split(",") for c in term if c.isalpha() and term.count(c) > 1)
        case "conv":
            yield f"{len(operands[1]) - 2}d"
            usual = {"stride": (1, (1,), (1, 1)), "padding": (0, (0,), (0, 0)), "dilation": (1, (1,), (1, 1))}
            yield from (name for name, value in options.items() if value not in usual.get(name, (1,)))
            yield from [options["padding"]] * isinstance(options["padding"], str)


def summary(counts):
    entries = defaultdict(list)
    for (heading, entry), models in sorted(counts.items()):
        entries[heading].append(f"{entry} ({models})".replace(" ", "\N{NO-BREAK SPACE}"))
    paragraphs = [
        fill(f"  {heading}: {', '.join(row)}", 120, subsequent_indent="    ") for heading, row in entries.items()
    ]
    return "\n".join(["covered, with the number of models:", *paragraphs]).replace("\N{NO-BREAK SPACE}", " ")
