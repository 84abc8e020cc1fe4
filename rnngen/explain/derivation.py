"""The object that `rnngen.derive` returns: one outline, as text, as LaTeX, as claims and in SymPy."""

import unicodedata
from dataclasses import replace
from functools import cached_property

import sympy

from rnngen.explain import symbolic
from rnngen.explain.latex import LatexWriter
from rnngen.explain.outline import Outline
from rnngen.explain.text import TextWriter


class Derivation:
    """A model's forward equations and their backpropagation through time. Notebooks typeset it."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._writer = TextWriter(outline)

    def text(self) -> str:
        """What `rnngen derive` prints."""
        return self._writer.document()

    def latex(self) -> str:
        """A complete document for pdflatex, which needs only amsmath and amssymb."""
        return LatexWriter(self._outline).document()

    @cached_property
    def expressions(self) -> dict[str, sympy.Expr]:
        """Each left side, as in "h[t]" or "grad(W)", with its element [i, j, ...] as a SymPy expression.

        A series is indexed by its step first: `h[t + 1, i]`, `grad(h)[t + 1, i]`. Steps count from 1, and
        elements from 0.
        """
        writer, names = self._writer, self._outline.names
        return {
            writer.spell(formula.left): symbolic.expression(formula.right, names, writer.arriving)
            for formula in self._outline.formulas
        }

    def claims(self) -> list[str]:
        """Each gradient line of the text, ready to follow `assert`. A model without a loss has none."""
        shown = self._outline.with_abbreviations(*self._outline.gradient_parts)
        return [claim for _, formula in shown if (claim := self._writer.claim(formula))]

    def formula(self, name: str) -> str | None:
        """The lines for `grad(name)`, or None if the backward pass does not go through that name."""
        name = unicodedata.normalize("NFKC", name)
        kept = [
            replace(formula, part="backward") if formula.left.op == "grad" else formula
            for formula in self._outline.formulas
            if formula.part == "abbreviation" or (formula.left.op == "grad" and formula.left.attr.name == name)
        ]
        shown = replace(self._outline, formulas=tuple(kept)).with_abbreviations("backward")
        return "\n".join(line for _, formula in shown for line in self._writer.lines(formula)) or None

    def _repr_latex_(self) -> str:
        return LatexWriter(self._outline).notebook()

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return self.text()
