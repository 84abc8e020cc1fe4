"""Every operation that works within one step, by the name that the parser gives it."""

from typing import Any

from rnngen.reference.chance import CHANCE
from rnngen.reference.elementwise import ELEMENTWISE
from rnngen.reference.indices import INDICES
from rnngen.reference.layout import LAYOUT
from rnngen.reference.linear_algebra import LINEAR_ALGEBRA
from rnngen.reference.products import PRODUCTS
from rnngen.reference.reductions import REDUCTIONS
from rnngen.syntax.tree import Expr

OPERATIONS = ELEMENTWISE | CHANCE | INDICES | LAYOUT | LINEAR_ALGEBRA | PRODUCTS | REDUCTIONS


def options_of(expr: Expr) -> dict[str, Any]:
    """Its constant arguments, by name."""
    if expr.op == "index":
        return {"items": expr.attr}
    return expr.attr if isinstance(expr.attr, dict) else {}
