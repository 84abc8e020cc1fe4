"""Lays a derivation out as plain text.

With a loss, every line that starts with `grad` is a claim. A formula that reads better in a notation which
claims lack (`h[T-1]`, an abbreviation) is shown that way in a comment, and as a claim besides.
"""

import ast
from collections.abc import Iterator

from rnngen.compiler.syntax.statements import is_text
from rnngen.compiler.syntax.tree import Declaration, Equation
from rnngen.explain import prose
from rnngen.explain.outline import Formula, Outline, in_file_order
from rnngen.explain.spelling import spell
from rnngen.explain.terms import Term, size

_LONGEST_RESTATEMENT = 200  # characters


class TextWriter:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.source = outline.source
        self.taken = {*self.source.equations, *self.source.declarations}
        self.taken |= {formula.left.attr.name for formula in outline.formulas}

    def arriving(self, output: str) -> str:
        name = f"d{output}"
        while name in self.taken:
            name += "_out"
        return name

    def spell(self, term: Term) -> str:
        return spell(term, self.outline.names, self.arriving)

    def claim(self, formula: Formula) -> str | None:
        return f"{self.spell(formula.left)} == {self.spell(formula.claim)}" if formula.claim else None

    def readable(self, formula: Formula, equals: str) -> str:
        return f"{self.spell(formula.left)} {equals} {self.spell(formula.right)}"

    def lines(self, formula: Formula) -> Iterator[str]:
        """A formula as it reads best, and its claim unless that is left for the end."""
        claim = self.claim(formula)
        if not self.outline.has_loss:
            yield self.readable(formula, "=" if formula.part == "abbreviation" else "==")
            return
        if claim != self.readable(formula, "=="):
            yield f"# {self.readable(formula, '=')}"
        if formula.no_claim:
            yield f"#   (not given as a claim: {formula.no_claim})"
        if claim and not self.is_deferred(formula):
            yield claim

    def is_deferred(self, formula: Formula) -> bool:
        """Whether the claim is a long restatement, which would get in a reader's way."""
        claim = self.claim(formula)
        return claim is not None and len(claim) > _LONGEST_RESTATEMENT and claim != self.readable(formula, "==")

    def document(self) -> str:
        blocks = [[f"# {line}".rstrip() for line in self.source.doc.splitlines()], self.declarations()]
        blocks.append([f"# {prose.HEADINGS['forward']}, for t = 1 ... T", *self.forward()])
        sections: dict[str, list[str]] = {}
        written_out = []
        for part, formula in self.outline.with_abbreviations(*self.outline.gradient_parts):
            heading = [f"# {prose.HEADINGS[part]}", *(() if sections else (f"# {line}" for line in self.legend()))]
            sections.setdefault(part, heading).extend(self.lines(formula))
            if self.is_deferred(formula):
                written_out.append(self.claim(formula) or "")
        blocks += sections.values()
        if written_out:
            blocks.append(["# The longer formulas above, written out as claims", *written_out])
        return "\n\n".join("\n".join(map(prose.printable, block)) for block in blocks if block)

    def declarations(self) -> list[str]:
        constants = dict.fromkeys(self.as_typed(equation) for equation in in_file_order(self.source, constants=True))
        return "\n".join([*constants, *map(self.declaration, self.source.declarations.values())]).splitlines()

    def declaration(self, declared: Declaration) -> str:
        if "." not in declared.name:
            return declared.text
        sizes = ", ".join(self.spell(size(length)) for length in declared.shape)
        return f"{declared.name}: {declared.kind}{f'[{sizes}]' * bool(sizes)}"

    def as_typed(self, equation: Equation) -> str:
        return (
            equation.text if "." not in equation.name else f"# in {equation.name.rpartition('.')[0]}: {equation.text}"
        )

    def forward(self) -> list[str]:
        """As typed. But layers are written out, since the gradients go by their whole names."""
        if any("." in name for name in (*self.source.equations, *self.source.declarations)):
            return [self.readable(formula, "=") for _, formula in self.outline.with_abbreviations("forward")]
        document = self.outline.names.document
        texts = []
        for function in self.outline.names.functions:
            body = (f"\n    {document.spelling(statement)}" for statement in function.body if not is_text(statement))
            texts += ["@layer"] * bool(function.decorator_list)
            texts.append(f"def {function.name}({ast.unparse(function.args)}):{''.join(body)}")
        equations = in_file_order(self.source)
        texts += dict.fromkeys(e.text for e in [*equations, *self.source.before.values(), *self.source.after.values()])
        return "\n".join(texts).split("\n")

    def legend(self) -> Iterator[str]:
        if self.outline.has_loss:
            yield "grad(v) is the gradient of one sequence's loss by v, and is zero outside steps 1 ... T."
        else:
            for name in self.source.outputs:
                step = "[t]" if self.source.is_series(name) else ""
                yield f"{self.arriving(name)}{step} is the gradient that arrives at the output {name}{step}."
            yield "grad(v) is the whole gradient by v. Gradients are zero outside steps 1 ... T."
        yield from prose.remarks(self.outline)
