"""Lays a derivation out as a LaTeX document, and as mathematics for a notebook.

In the document each formula is a paragraph, so TeX itself breaks it to the page, and prefers the breaks
that lie within the fewest brackets. A notebook cannot be asked, so there the lines are cut by their length.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePath

from rnngen.explain import lettering, prose
from rnngen.explain.lettering import BREAK
from rnngen.explain.outline import Formula, Outline, Part, in_file_order
from rnngen.explain.terms import Ref, named, number, parts
from rnngen.explain.typeset import NEW_AXIS, Typesetter

_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath,amssymb}
\setlength{\textwidth}{16cm}
\setlength{\oddsidemargin}{0cm}
\setlength{\textheight}{22.5cm}
\setlength{\topmargin}{-1cm}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1.2ex}
\setlength{\lineskiplimit}{3pt}
\setlength{\lineskip}{3pt}
\binoppenalty=10000
\relpenalty=10000
\newcommand{\brk}[1]{\penalty#100\relax}
\newcommand{\formula}[1]{{\leftskip=4em\noindent\hspace*{-3em}$\displaystyle#1$\par}}
\begin{document}
\raggedright"""
_NOTEBOOK_WIDTH = 75  # visible characters


class LatexWriter:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.source = outline.source
        lefts = [formula.left.attr for formula in outline.formulas]
        names = {*self.source.declarations, *self.source.equations}
        series = {*filter(self.source.is_series, names), *(ref.name for ref in lefts if ref.anchor)}
        self.setter = Typesetter(outline.names, names | {ref.name for ref in lefts}, series)

    def sections(self) -> Iterator[tuple[Part, list[Formula]]]:
        shown = self.outline.with_abbreviations("forward", *self.outline.gradient_parts)
        for part, pairs in groupby(shown, lambda pair: pair[0]):
            yield part, [formula for _, formula in pairs]

    def sides(self, formula: Formula) -> tuple[str, str]:
        return self.setter.typeset(formula.left), self.setter.typeset(formula.right)

    def document(self) -> str:
        title = "Derivation" if self.source.file.startswith("<") else PurePath(self.source.file).stem
        blocks = [_PREAMBLE, rf"\section*{{{lettering.text(title)}}}"]
        blocks += map(lettering.text, self.source.doc.split("\n\n"))
        blocks.append(",\n".join(f"${_with_breaks(constant)}$" for constant in self.constants()))
        legend = [self.legend(), *self.notation(), *map(lettering.text, prose.remarks(self.outline))]
        for part, formulas in self.sections():
            blocks.append(rf"\subsection*{{{prose.HEADINGS[part]}}}")
            if part != "forward":
                blocks.append("\n".join(legend))
                legend = []
            equations = (f"{BREAK} = ".join(self.sides(formula)) for formula in formulas)
            blocks.append("\n".join(rf"\formula{{{_with_breaks(equation)}}}" for equation in equations))
        return "\n\n".join([*filter(None, blocks), r"\end{document}"])

    def constants(self) -> Iterator[str]:
        for equation in in_file_order(self.source, constants=True):
            if equation.value.exact is not None:
                name = self.setter.typeset(named("value", Ref(equation.name), ()))
                yield f"{name} = {self.setter.typeset(number(equation.value.exact))}"

    def legend(self) -> str:
        if self.outline.has_loss:
            meaning = r"$\mathcal{L}$ is the loss of one sequence."
        else:
            meaning = r"$\overline{v}$ is the gradient of some loss $\mathcal{L}$ that arrives at the output $v$."
        return (
            f"{meaning}\n"
            r"Gradients are zero outside steps $1, \dots, T$. Vectors are columns; $\odot$, quotients, powers"
            "\nand functions act element by element."
        )

    def notation(self) -> Iterator[str]:
        """Explains what only models with more axes need."""
        rights = [formula.right for _, formulas in self.sections() for formula in formulas]
        terms = parts(*rights)
        if any(len(term.shape) > 2 for term in terms):
            yield "Where two values meet, one with fewer axes is repeated along the last axes of the other."
        if any(NEW_AXIS in self.setter.typeset(right) for right in rights):
            yield f"A subscript ${NEW_AXIS}$ marks a new axis along which a value is repeated."
        if any(term.call.subscripts for term in terms):
            yield r"$[a_{ij}]_{ij}$ is the array whose elements are $a_{ij}$."

    def notebook(self) -> str:
        rows = []
        for part, formulas in self.sections():
            rows.append(rf"&\textbf{{{prose.HEADINGS[part]}}}")
            for left, right in map(self.sides, formulas):
                rows.append(left.replace(BREAK, "") + " &= " + " \\\\\n&\\qquad {}".join(_cut(right)))
        return "$$\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}$$"


def _stretches(text: str) -> Iterator[tuple[int, str]]:
    """The text between possible breaks, each with the cost of breaking before it."""
    depth = 0
    for stretch in text.split(BREAK):
        yield min(2 * depth + (not stretch.startswith((" +", " -"))), 9), stretch
        depth += sum(map(stretch.count, "([")) - sum(map(stretch.count, ")]"))


def _with_breaks(text: str) -> str:
    (_, first), *others = _stretches(text)
    lines = [first]
    for cost, stretch in others:
        if len(lines[-1]) > 80:  # TeX reads a limited number of characters a line
            lines.append("")
        lines[-1] += rf"\brk{cost}{stretch}"
    return "\n  ".join(lines)


def _cut(text: str) -> Iterator[str]:
    line: list[tuple[int, str]] = []
    for item in _stretches(text):
        line.append(item)
        if len(line) > 1 and _width("".join(stretch for _, stretch in line)) > _NOTEBOOK_WIDTH:
            at = min(range(len(line) - 1, len(line) // 3, -1), key=lambda position: line[position][0])
            yield "".join(stretch for _, stretch in line[:at])
            line = line[at:]
    yield "".join(stretch for _, stretch in line)


def _width(text: str) -> int:
    return len(re.sub(r"\\[A-Za-z]+|[{}_^\\]", "", text))
