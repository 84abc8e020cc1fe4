"""The names that a file can call, with their signatures. Most come from the definitions of the operations."""

from dataclasses import replace

from rnngen import limits
from rnngen.compiler.ir.ops import BUILT_INS, Argument, Constant
from rnngen.compiler.syntax.tree import DRAWS

Signature = tuple[Argument, ...]

CALLABLE: dict[str, Signature] = {name: each.arguments for name, each in BUILT_INS.items() if each.public}
CALLABLE["clip"] = tuple(map(Argument, ("v", "lo", "hi")))
CALLABLE["split"] = tuple(each for each in BUILT_INS["part"].arguments if each.name != "which")
CALLABLE["len"] = (Argument("v"),)
CALLABLE |= {name: tuple(each for each in CALLABLE[name] if each.name not in ("site", "per_step")) for name in DRAWS}
CALLABLE |= {
    name: tuple(replace(each, required=not each.variadic) for each in CALLABLE[name]) for name in ("transpose", "noise")
}

# `arange` with more than one argument, which arrives as arithmetic on `arange(n)`.
_WHOLE = Constant(range(-limits.AXIS, limits.AXIS + 1))
RANGE = (Argument("start", _WHOLE), Argument("stop", _WHOLE), Argument("step", _WHOLE, required=False, default=1))

IN_INITIALISERS: dict[str, Signature] = {
    "uniform": (Argument("lo"), Argument("hi")),
    "normal": (Argument("std"),),
    "orthogonal": (),
}

# No file may define these. Any other built-in is hidden by a name that the file defines, so that a new one never
# changes what a model means.
RESERVED = frozenset(
    """abs clip concat cos cumsum diag dot exp expm1 eye grad log log1p log_softmax logsigmoid logsumexp max mean min
    outer relu repeat sigmoid sin softmax softplus split sqrt stop_grad sum surrogate tanh total where""".split()  # noqa: SIM905
)


def usage(name: str, signature: Signature) -> str:
    return f"{name}({', '.join(f'{each.name}, ...' if each.variadic else each.name for each in signature)})"
