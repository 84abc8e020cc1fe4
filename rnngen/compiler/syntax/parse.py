"""Reads a model file into a `Source`. The text goes through `ast.parse` and is never executed."""

import ast
import inspect
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import PurePath
from typing import TypeVar

from rnngen import limits
from rnngen.compiler.ir.types import Shape
from rnngen.compiler.ordering import components
from rnngen.compiler.syntax import hints, numbers
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.draft import Draft
from rnngen.compiler.syntax.expansion import Expansion
from rnngen.compiler.syntax.expressions import ExpressionReader
from rnngen.compiler.syntax.imports import Imports
from rnngen.compiler.syntax.indices import index_names
from rnngen.compiler.syntax.reader import Reader
from rnngen.compiler.syntax.scopes import Frame
from rnngen.compiler.syntax.several_steps import Registers
from rnngen.compiler.syntax.shapes.foresight import Foresight
from rnngen.compiler.syntax.shapes.guesses import Guesser
from rnngen.compiler.syntax.statements import Statements, is_text
from rnngen.compiler.syntax.tree import Claim, Declaration, Equation, Expr, Source, walk
from rnngen.compiler.syntax.unread import unread
from rnngen.compiler.syntax.workings import with_workings_apart
from rnngen.errors import ModelError

_CALL_KEYWORDS, _KEYWORDS_OF_CHANCE = ("params", "lengths", "state", "threads"), ("seed", "training")
_MOST_READINGS = 6  # of a file in which sizes come from a recurrence that they are part of
_Statement = TypeVar("_Statement", Declaration, Equation)


def parse(text: str, file: str = "<text>", settings: Mapping[str, object] | None = None) -> Source:
    """`settings` overrides constants, with numbers or their spellings. Raises `ModelError`."""
    try:
        return _parse(Document(text, file), settings or {})
    except ModelError as error:
        if PurePath(file).suffix.lower() in ("", ".rnn") or hints.MODEL_FILE in error.message:
            raise
        raise ModelError(f"{error.message} (is this the right file? {hints.MODEL_FILE})", error.span) from None


def _parse(document: Document, given: Mapping[str, object]) -> Source:
    imports = Imports(document)
    body = Statements(document, imports.load)
    # Python reads identifiers in this normal form, so the names of settings must match it.
    settings = {unicodedata.normalize("NFKC", name): _setting(body, name, value) for name, value in given.items()}
    reader, frame = _read(body, settings)
    draft = reader.draft
    _check_settings(body, draft, settings)
    reader.foresight = Foresight(draft, {}, Guesser())  # which now has no need to estimate
    registers = Registers(draft, reader.foresight)
    outputs, claims = _outputs(reader, frame), tuple(_claim(reader, frame, registers, each) for each in body.claims)
    first = document.statements[0]
    source = Source(
        file=document.file,
        text=imports.whole_text,
        settings=settings,
        doc=inspect.cleandoc(first.value.value) if is_text(first) else "",  # type: ignore[attr-defined]
        declarations=_in_file_order(draft.declarations),
        equations=_in_step_order(_in_file_order(draft.equations)),
        constants=tuple(draft.constants),
        shorthand=frozenset(draft.shorthand),
        before=_in_file_order(draft.before),
        after=_in_file_order(draft.after),
        outputs=outputs,
        claims=claims,
        warnings=(),
        indices=index_names(draft, (side for claim in claims for side in (claim.left, claim.right))),
        entries=registers.entries,
        loss="loss" if "loss" in draft.equations else "",
    )
    source = with_workings_apart(source)
    _check_declarations(source)
    return replace(source, warnings=unread(source))


def _read(body: Statements, settings: Mapping[str, Fraction]) -> tuple[Reader, Frame]:
    assumed: Mapping[str, Shape] | None = {}
    guesser = Guesser()
    for _ in range(_MOST_READINGS):
        draft = Draft()
        foresight = Foresight(draft, assumed or {}, guesser)
        reader = ExpressionReader(draft, foresight)
        try:
            frame = Expansion(reader, settings).file(body)
        except ModelError as error:
            raise foresight.misfit or error from None
        if (assumed := foresight.corrected()) is None:
            for objection in foresight.objections:
                raise objection
            return reader, frame
    message = "the size of this depends on itself and never settles; give its series a shape, as in h[0] = zeros(H)"
    raise ModelError(message, list(foresight.answers)[-1].span)


def _setting(body: Statements, name: str, value: object) -> Fraction:
    span = body.document.at(body.lines.get(name, 1), 1)
    try:
        numerator, _, denominator = str(value).partition("/")
        parts = [numbers.from_decimal(part, span) for part in (numerator, denominator or "1")]
        return numbers.fold("div", parts, span) or Fraction(0)
    except ModelError as error:
        raise ModelError(f"cannot set {name}: {error.message}", span) from None


def _check_settings(body: Statements, draft: Draft, settings: Mapping[str, Fraction]) -> None:
    constants = [name for name in body.lines if name in draft.constants]
    for name in settings:
        if name not in constants:
            known = ", ".join(constants) or "none"
            message = f"cannot set {name}: it is not a constant of this model (its constants: {known})"
            raise ModelError(message, body.document.at(body.lines.get(name, 1), 1))


def _check_declarations(source: Source) -> None:
    count, keywords = 0, _CALL_KEYWORDS + _KEYWORDS_OF_CHANCE * source.draws
    for name, declared in source.declarations.items():
        count += math.prod(declared.shape)
        if count > limits.ELEMENTS:
            raise ModelError(f"the declared values pass the limit of {limits.ELEMENTS} elements", declared.span)
        if declared.is_input and name in keywords:
            message = f"'{name}' is an argument of the generated functions; give the input another name"
            raise ModelError(message, declared.span)


def _outputs(reader: Reader, frame: Frame) -> tuple[str, ...]:
    returned, document, has_loss = frame.body.returned, frame.document, "loss" in reader.draft.equations
    if returned is None or returned.value is None:
        if has_loss:
            return ()
        end = document.statements[-1].lineno if document.statements else 1
        raise ModelError(
            "the model has no outputs and no loss; name its outputs, as in 'return h'", document.at(end, 1)
        )
    names: list[str] = []
    for node in returned.value.elts if isinstance(returned.value, ast.Tuple) else [returned.value]:
        value = reader.read(node, frame.scope("output"))
        if not (value.is_now and value.reads):
            raise document.error("return takes names; define the value first, as in s = h[T] and 'return s'", node)
        if value.reads in names:
            raise document.error(f"{value.reads} is returned twice", node)
        names.append(value.reads)
    if not names and not has_loss:
        raise document.error("name the outputs, as in 'return h'", returned)
    return tuple(names)


def _claim(reader: Reader, frame: Frame, registers: Registers, statement: ast.Assert) -> Claim:
    test, document = statement.test, frame.document
    if not (isinstance(test, ast.Compare) and [type(op) for op in test.ops] == [ast.Eq]):
        raise document.error("a claim is one equation: assert A == B", test)
    if statement.msg and not isinstance(statement.msg, ast.Constant):
        raise document.error("only text may follow a claim", statement.msg)
    left, right = (
        registers.reading(reader.read(side, frame.scope("claim"))) for side in (test.left, test.comparators[0])
    )
    return Claim(left, right, document.span(statement), document.spelling(statement))


def _in_file_order(statements: Mapping[str, _Statement]) -> dict[str, _Statement]:
    return dict(sorted(statements.items(), key=lambda item: item[1].place))


def _in_step_order(equations: Mapping[str, Equation]) -> dict[str, Equation]:
    reads: dict[str, dict[str, Expr]] = {}
    summing = set()
    for name, equation in equations.items():
        parts = walk(equation.value)
        now = {e.attr: e for e in parts if e.op == "name"} | {
            e.attr[0]: e for e in parts if e.op == "step" and e.is_now
        }
        if any(e.op == "total" for e in parts):
            summing.add(name)
        reads[name] = {read: part for read, part in now.items() if read in equations}
    ordered = {}
    for cycle in components(reads, reads.__getitem__):
        name, *others = sorted(cycle, key=lambda member: equations[member].place)
        if read := next((other for other in cycle if other in reads[name]), None):
            part = reads[name][read]
            if read.startswith(f"{name}."):  # it is the result of a layer, so the mistake is where it is fed back
                read, part = name, next(reads[other][name] for other in cycle if name in reads[other])
            through = hints.through(others)
            if all(equations[member].per_step and member not in summing for member in cycle):
                hint = f"at the same step{through}; read an earlier one, as in {read.rpartition('.')[2]}[t-1]"
            else:
                hint = f"over the whole sequence{through}; a running sum is s[t] = s[t-1] + ..."
            raise ModelError(f"{name} is defined from itself {hint}", part.span)
        ordered[name] = equations[name]
    return ordered
