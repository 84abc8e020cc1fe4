"""Reads a model file into a `Source`. The text goes through `ast.parse` and is never executed."""

import ast
import inspect
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import PurePath
from typing import Any

from rnngen import limits
from rnngen.errors import ModelError
from rnngen.ordering import components, postorder
from rnngen.syntax import hints, numbers, signatures
from rnngen.syntax.document import Document
from rnngen.syntax.expressions import Reader, Scope
from rnngen.syntax.statements import Assignment, Statements, is_name, is_text, own_value, targets_of
from rnngen.syntax.tree import KINDS, Claim, Declaration, Equation, Expr, Source, walk
from rnngen.syntax.unread import unread
from rnngen.syntax.workings import with_workings_apart

_CALL_KEYWORDS = ("params", "lengths", "state", "threads")
_TIMED = ("step", "first", "last", "length", "total", "exists", "grad")


def parse(text: str, file: str = "<text>", settings: Mapping[str, object] | None = None) -> Source:
    """`settings` overrides constants, with numbers or their spellings. Raises `ModelError`."""
    try:
        return _Parser(Document(text, file), settings or {}).source()
    except ModelError as error:
        if PurePath(file).suffix.lower() in ("", ".rnn") or hints.MODEL_FILE in error.message:
            raise
        raise ModelError(f"{error.message} (is this the right file? {hints.MODEL_FILE})", error.span) from None


class _Parser:
    def __init__(self, document: Document, settings: Mapping[str, object]) -> None:
        self.document = document
        self.error = document.error
        self.statements = Statements(document)
        self.reader = Reader(self.statements)
        # Python reads identifiers in this normal form, so the names of settings must match it.
        self.settings = {
            unicodedata.normalize("NFKC", name): self._setting(name, value) for name, value in settings.items()
        }
        self.equations: dict[str, Equation] = {}
        self.constants: dict[str, None] = {}
        self._values: dict[ast.Assign, list[Expr]] = {}
        self._spelling = cache(document.spelling)  # the names of `a, b = ...` share one text

    def source(self) -> Source:
        statements = self.statements
        for function in statements.functions.values():
            signatures.check_function(function, statements)
        for name in statements.timeless_order():
            if name in statements.definitions:
                self._define_timeless(name)
        self._check_settings()
        declarations = {name: self._declaration(name, node) for name, node in statements.declarations.items()}
        self._check_parameter_count(declarations)
        for name, assignment in statements.definitions.items():
            if name in statements.series:
                self.equations[name] = self._equation(name, assignment, per_step=True)
        before, after = (
            {name: self._boundary(name, assignment, declarations) for name, assignment in side.items()}
            for side in (statements.before, statements.after)
        )
        outputs = self._outputs()
        claims = tuple(map(self._claim, statements.claims))
        first = self.document.statements[0]
        source = Source(
            file=self.document.file,
            text=self.document.text,
            settings=self.settings,
            doc=inspect.cleandoc(first.value.value) if is_text(first) else "",  # type: ignore[attr-defined]
            declarations=declarations,
            equations=self._in_step_order(),
            constants=tuple(self.constants),
            shorthand=statements.shorthand,
            before=before,
            after=after,
            outputs=outputs,
            claims=claims,
            warnings=(),
        )
        source = with_workings_apart(source)
        return replace(source, warnings=unread(source))

    def _setting(self, name: str, value: object) -> Fraction:
        span = self.document.at(self.statements.lines.get(name, 1), 1)
        try:
            numerator, _, denominator = str(value).partition("/")
            parts = [numbers.from_decimal(part, span) for part in (numerator, denominator or "1")]
            return numbers.fold("div", parts, span) or Fraction(0)
        except ModelError as error:
            raise ModelError(f"cannot set {name}: {error.message}", span) from None

    def _check_settings(self) -> None:
        for name in self.settings:
            if name not in self.constants:
                known = ", ".join(sorted(self.constants, key=self.statements.lines.__getitem__)) or "none"
                message = f"cannot set {name}: it is not a constant of this model (its constants: {known})"
                raise ModelError(message, self.document.at(self.statements.lines.get(name, 1), 1))

    def _equation(self, name: str, assignment: Assignment, per_step: bool) -> Equation:
        statement = assignment.statement
        if own_value(assignment) is not statement.value:
            value = self.reader.read(own_value(assignment), Scope())
        elif statement in self._values:
            value = self._values[statement][assignment.position]
            self.reader.spend(len(walk(value)), assignment.target)  # later stages walk it once for each name
        else:
            self._values[statement] = self.reader.read_several(statement.value, len(targets_of(statement)), Scope())
            value = self._values[statement][assignment.position]
        span = self.document.span(assignment.target)
        return Equation(name, per_step, value, span, self._spelling(statement))

    def _define_timeless(self, name: str) -> None:
        equation = self._equation(name, self.statements.definitions[name], per_step=False)
        if self._variable_part(equation.value) is None:
            if name in self.settings:
                number = self.settings[name]
                value = Expr("number", (), number, equation.span, number)
                equation = Equation(name, False, value, equation.span, f"{name} = {numbers.spell(number)}")
            self.constants[name] = None
            self.reader.exact[name] = equation.value.exact
        self.equations[name] = equation

    def _variable_part(self, value: Expr) -> Expr | None:
        variable = (e for e in walk(value) if e.op in _TIMED or (e.op == "name" and e.attr not in self.constants))
        return next(variable, None)

    def _declaration(self, name: str, statement: ast.AnnAssign) -> Declaration:
        annotation, sizes = statement.annotation, []
        if isinstance(annotation, ast.Subscript):
            sizes = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
            annotation = annotation.value
        usage = "declare it as input[D], onehot[K], param[H, D] or fixed[H, D]"
        if not isinstance(annotation, ast.Name):
            raise self.error(usage, annotation)
        kind: Any = annotation.id
        if kind not in KINDS:
            raise self.error(f"unknown kind '{kind}'; {hints.for_spelling(kind, KINDS) or usage}", annotation)
        if len(sizes) > limits.RANK:
            raise self.error(f"this passes the limit of {limits.RANK} axes for a value", sizes[limits.RANK])
        if steps := next((size for size in sizes if is_name(size, "T")), None):
            raise self.error(f"sizes are those of one step; an input per step is '{name}[t]: input[D]'", steps)
        shape = tuple(self.reader.whole(size, Scope("size"), "a size", 1, limits.AXIS) for size in sizes)
        per_step = name in self.statements.series
        if kind == "onehot" and len(shape) != 1:
            raise self.error("onehot takes the number of classes, as in onehot[K]", annotation)
        if kind in ("param", "fixed") and per_step:
            raise self.error(f"a parameter is the same at every step; write '{name}: {kind}'", statement)
        if kind in ("input", "onehot") and name in _CALL_KEYWORDS:
            message = f"'{name}' is an argument of the generated functions; give the input another name"
            raise self.error(message, statement)
        if name == "__debug__":
            raise self.error("Python lets no argument be named '__debug__'; choose another name", statement)
        if name == "loss":
            raise self.error("'loss' names the model's loss; choose another name", statement)
        initialiser = None
        if statement.value:
            if kind in ("input", "onehot"):
                raise self.error("an input is passed with each call and has no initial value", statement.value)
            initialiser = self.reader.read(statement.value, Scope("initialiser"))
            if part := self._variable_part(initialiser):
                message = "an initial value is made of constants, uniform(lo, hi), normal(std) and orthogonal()"
                raise ModelError(message, part.span)
        span, text = self.document.span(statement), self.document.spelling(statement)
        return Declaration(name, kind, per_step, shape, initialiser, span, text)

    def _check_parameter_count(self, declarations: Mapping[str, Declaration]) -> None:
        count = 0
        for declaration in declarations.values():
            count += math.prod(declaration.shape)
            if count > limits.ELEMENTS:
                message = f"the declared values pass the limit of {limits.ELEMENTS} elements"
                raise ModelError(message, declaration.span)

    def _boundary(self, name: str, assignment: Assignment, declarations: Mapping[str, Declaration]) -> Equation:
        if name not in self.statements.series:
            message = f"{name} is not a series, so it has no boundary value; define {name}[t] too"
            raise self.error(message, assignment.target)
        if name in declarations and declarations[name].kind == "onehot":
            raise self.error("a one-hot input is all zeros outside the sequence", assignment.target)
        equation = self._equation(name, assignment, per_step=False)
        for part in postorder([equation.value], lambda e: () if e.op == "total" else e.args):
            if part.op == "step":
                series = part.attr[0]
                message = f"a boundary value cannot change with t; read {series}[1], {series}[T] or a total"
                raise ModelError(message, part.span)
            if part.op == "exists":
                raise ModelError("a boundary value cannot change with t, so it cannot test the step", part.span)
        return equation

    def _outputs(self) -> tuple[str, ...]:
        returned = self.statements.returned
        if returned is None or returned.value is None:
            if "loss" in self.equations:
                return ()
            end = self.document.statements[-1].lineno if self.document.statements else 1
            message = "the model has no outputs and no loss; name its outputs, as in 'return h'"
            raise ModelError(message, self.document.at(end, 1))
        names: list[str] = []
        for node in returned.value.elts if isinstance(returned.value, ast.Tuple) else [returned.value]:
            value = self.reader.read(node, Scope())
            name = value.attr[0] if value.op == "step" and value.attr[1] == 0 else value.attr
            if value.op not in ("name", "step") or not isinstance(name, str):
                raise self.error("return takes names; define the value first, as in s = h[T] and 'return s'", node)
            if name in names:
                raise self.error(f"{name} is returned twice", node)
            names.append(name)
        if not names and "loss" not in self.equations:
            raise self.error("name the outputs, as in 'return h'", returned)
        return tuple(names)

    def _claim(self, statement: ast.Assert) -> Claim:
        test = statement.test
        if not (isinstance(test, ast.Compare) and [type(op) for op in test.ops] == [ast.Eq]):
            raise self.error("a claim is one equation: assert A == B", test)
        if statement.msg and not isinstance(statement.msg, ast.Constant):
            raise self.error("only text may follow a claim", statement.msg)
        left, right = (self.reader.read(side, Scope("claim")) for side in (test.left, test.comparators[0]))
        return Claim(left, right, self.document.span(statement), self.document.spelling(statement))

    def _in_step_order(self) -> dict[str, Equation]:
        reads: dict[str, dict[str, Expr]] = {}
        summing = set()
        for name in self.statements.definitions:
            parts = walk(self.equations[name].value)
            now = {e.attr: e for e in parts if e.op == "name"}
            now |= {e.attr[0]: e for e in parts if e.op == "step" and e.attr[1] == 0}
            if any(e.op == "total" for e in parts):
                summing.add(name)
            reads[name] = {read: part for read, part in now.items() if read in self.equations}
        ordered = {}
        for cycle in components(reads, reads.__getitem__):
            name, *others = sorted(cycle, key=self.statements.lines.__getitem__)
            if read := next((other for other in cycle if other in reads[name]), None):
                through = f", through {', '.join(others[:5])}" if others else ""
                if all(self.equations[member].per_step and member not in summing for member in cycle):
                    hint = f"at the same step{through}; read an earlier one, as in {read}[t-1]"
                else:
                    hint = f"over the whole sequence{through}; a running sum is s[t] = s[t-1] + ..."
                raise ModelError(f"{name} is defined from itself {hint}", reads[name][read].span)
            ordered[name] = self.equations[name]
        return ordered
