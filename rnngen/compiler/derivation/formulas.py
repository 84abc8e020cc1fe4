"""SymPy's results from `calculus`, as nested tuples. Where they are `KNOWN` already, SymPy is not imported.

An expression is ("symbol", name), ("number", p, q), ("pi",), or a function's name and its arguments. A derivative is
("product", p, q, factors), or ("cases", ((derivative, comparison, left, right), ...), otherwise).
"""

from typing import Any

from rnngen.compiler.ir import ops

Formula = tuple[Any, ...]
Question = tuple[Any, ...]  # the kind of derivative, and all that it depends on

ZERO: Formula = ("product", 0, 1, ())
KNOWN: dict[Question, Formula] = {}


def partial(function: ops.Function, position: int) -> Formula:
    """The derivative by one argument."""
    return answer(_by_argument(function, position))


def coupled_partials(definition: str) -> Formula:
    """The two derivatives of `calculus.coupled_partials`."""
    return answer(("coupled", definition))


def product_adjoint(position: int) -> Formula:
    """Its two factors: whether each is the incoming adjoint, and whether it is transposed."""
    return answer(("product", position))


def questions() -> list[Question]:
    """All that a model can ask."""
    partials = (_by_argument(each, place) for each in ops.FUNCTIONS.values() for place in range(len(each.parameters)))
    coupled = (("coupled", each.definition) for each in ops.Normalising.__subclasses__())
    return [*partials, *coupled, ("product", 0), ("product", 1)]


def answer(question: Question) -> Formula:
    if question in KNOWN:
        return KNOWN[question]
    from rnngen.compiler.derivation import calculus, plain

    match question:
        case "partial", name, position, *_:
            return plain.derivative(calculus.partial(ops.FUNCTIONS[name], position))
        case "coupled", definition:
            return tuple(map(plain.derivative, calculus.coupled_partials(definition)))
    return plain.matrix_factors(calculus.product_adjoint(question[1]))


def _by_argument(function: ops.Function, position: int) -> Question:
    return "partial", function.name, position, function.definition, function.restate
