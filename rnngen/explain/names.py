"""What a model file's own names mean for a printout: the built-ins that they hide, and the sizes that they give."""

import ast
import itertools

from rnngen.compiler.ir.graph import with_expressions
from rnngen.compiler.ir.sizes import Factor, terms_of
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.syntax.vocabulary import CALLABLE
from rnngen.explain import tidy
from rnngen.explain.terms import Ref, Term, make, named, number


class Names:
    def __init__(self, source: Source) -> None:
        self.document = Document(source.text, source.file)
        self.functions = [each for each in self.document.statements if isinstance(each, ast.FunctionDef)]
        self.defined = {*source.declarations, *source.equations, *(function.name for function in self.functions)}
        self._places = {name: (each.span.line, each.span.column) for name, each in source.equations.items()}
        self._sizes: dict[object, Term] = {}

    def has(self, built_in: str) -> bool:
        """Whether a claim in this file can use it."""
        return is_built_in(built_in) and built_in not in self.defined

    def size(self, size: int) -> Term:
        """Its expression, with the constants in the file's order: `2 * H` for 128. That stays true under `--set`."""
        if (key := with_expressions(size)) not in self._sizes:
            products = [(sorted(product, key=self._place), n) for product, n in terms_of(size).items()]
            products.sort(key=lambda pair: (not pair[0], list(map(self._place, pair[0]))))
            self._sizes[key] = tidy.add(*itertools.starmap(self._product, products))
        return self._sizes[key]

    def _place(self, factor: Factor) -> tuple[bool, tuple[int, int]]:
        return not factor.is_name, self._places.get(factor.text, (0, 0))

    def _product(self, factors: list[Factor], n: int) -> Term:
        return tidy.times(number(n), *map(self._factor, factors))

    def _factor(self, factor: Factor) -> Term:
        if factor.quotient:
            return make("floordiv", list(map(self.size, factor.quotient)), ())
        # Any other text may have stood in a function, where its names meant something else.
        return named("value", Ref(factor.text), ()) if factor.is_name else number(factor.value)


def is_built_in(name: str) -> bool:
    return name in CALLABLE or name == "pi"
