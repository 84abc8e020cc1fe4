"""Every operation that works within one step, by the name that the parser gives it."""

from typing import Any

from rnngen.compiler.reference.chance import CHANCE
from rnngen.compiler.reference.elementwise import ELEMENTWISE
from rnngen.compiler.reference.indices import INDICES
from rnngen.compiler.reference.layout import LAYOUT
from rnngen.compiler.reference.linear_algebra import LINEAR_ALGEBRA
from rnngen.compiler.reference.products import PRODUCTS
from rnngen.compiler.reference.reductions import REDUCTIONS
from rnngen.compiler.syntax.tree import Expr

OPERATIONS = ELEMENTWISE | CHANCE | INDICES | LAYOUT | LINEAR_ALGEBRA | PRODUCTS | REDUCTIONS


def options_of(expr: Expr) -> dict[str, Any]:
    """Its constant arguments, by name."""
    if expr.op == "index":
        return {"items": expr.attr}
    return expr.attr if isinstance(expr.attr, dict) else {}
