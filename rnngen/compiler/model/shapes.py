"""Finds the shape of every name, and reports the operation that does not fit."""

import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from rnngen import limits
from rnngen.compiler.ir.types import Shape, describe
from rnngen.compiler.model.ambiguity import boundary_hint, refuse_ambiguity
from rnngen.compiler.model.misreadings import Misreading, refuse_misreadings
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.indices import index_ranges
from rnngen.compiler.syntax.shapes.guesses import Guesser, covering
from rnngen.compiler.syntax.shapes.inference import Failure, Inference, is_another_step
from rnngen.compiler.syntax.shapes.translate import ELEMENTWISE
from rnngen.compiler.syntax.tree import RANDOM, Declaration, Equation, Expr, Source, walk
from rnngen.errors import ModelError

_FOR_EACH_HEAD = 'For a matrix times a vector in each head, write einsum("hij,hj->hi", R, h[t-1])'
_MOST_SUSPECTS = 8  # boundary values that are tried one by one as the cause of an error


class Shapes(NamedTuple):
    of_names: dict[str, Shape]
    classes: dict[str, int]  # what each name that holds indices lies below


def infer_shapes(source: Source) -> Shapes:
    inference = Inference(source, Guesser())
    try:
        return _checked(inference)
    except Misreading:
        raise
    except ModelError as error:
        raise _blame_boundary(inference, error) or error from None


def _checked(inference: Inference) -> Shapes:
    source = inference.source
    failures: list[Failure] = []  # of the first part that fails; what reads that part proves nothing
    for group in inference.groups():
        with suppress(ModelError) if failures else nullcontext():
            guessed = inference.settle(group)
        found = inference.failures_in(inference.values_of(group))
        if not (failures := failures or found):
            refuse_ambiguity(inference, group, guessed)
    claims = [side for claim in source.claims for side in (claim.left, claim.right)]
    inference.failures_in([*inference.values_of(source.declarations), *claims])
    for declared in source.declarations.values():
        if declared.initialiser:
            inference.shape_of(declared.initialiser, declared.shape)
    refuse_misreadings(source, inference.parts)  # first, since what else fails may follow from one
    if failures := failures or inference.failures:
        raise _explained(inference, _cause(inference, failures))
    _check_statements(inference)
    return Shapes(inference.shapes, _checked_indices(inference))


def _checked_indices(inference: Inference) -> dict[str, int]:
    source, shapes = inference.source, inference.parts
    sides = (side for claim in source.claims for side in (claim.left, claim.right))
    initial = (declared.initialiser for declared in source.declarations.values() if declared.initialiser)
    parts = walk(*inference.values_of(inference.shapes), *sides, *initial)
    uses = [part for part in parts if part.op in ("pick", "one_hot")]
    ranges = index_ranges(source, shapes, (part.args[-1] for part in uses))
    for part in uses:
        length = part.attr["K"] if part.op == "one_hot" else shapes[part.args[0]][part.attr["axis"]]
        if ranges[part.args[-1]] > length:
            what = f"{length} classes" if part.op == "one_hot" else f"an axis of {length}"
            raise ModelError(
                f"this index can reach {ranges[part.args[-1]] - 1}, which is out of range for {what}", part.span
            )
    return {name: ranges[name] for name in source.indices}


def _check_statements(inference: Inference) -> None:
    """Every operation fits; this checks what the statements do with their values."""
    source, shapes, parts = inference.source, inference.shapes, inference.parts
    for claim in source.claims:
        left, right = parts[claim.left], parts[claim.right]
        if left != right and () not in (left, right):
            raise ModelError(f"the claim compares {describe(left)} with {describe(right)}", claim.span)
    for name, shape in shapes.items():
        wanted = parts[source.equations[name].value] if name in source.equations else shape
        for statement in source.equations_of(name):
            _check_fit(parts[statement.value], wanted, statement)
    for part in walk(*inference.values_of(shapes)):
        if part.op == "step" and abs(part.attr[1]) * math.prod(shapes[part.attr[0]]) > limits.ELEMENTS:
            message = f"this many steps of {part.attr[0]} pass the limit of {limits.ELEMENTS} elements"
            raise ModelError(message, part.span)
    for declared in source.declarations.values():
        if declared.initialiser:
            _check_initialiser(inference, declared, declared.initialiser)
    if shapes.get("loss"):
        message = f"the loss must be a scalar, not {describe(shapes['loss'])}; write sum(...) or mean(...)"
        raise ModelError(message, source.equations["loss"].span)


def _check_fit(shape: Shape, wanted: Shape, statement: Equation | Declaration) -> None:
    if shape and (len(shape) != len(wanted) or any(n not in (1, m) for n, m in zip(shape, wanted, strict=True))):
        message = f"{statement.name} is {describe(wanted)}, but this value is {describe(shape)}"
        if wanted[-len(shape) :] == shape:
            message += (
                f"; to repeat it, add axes with None, as in v[{', '.join(['None'] * (len(wanted) - len(shape)))}]"
            )
        raise ModelError(message, statement.span)


def _check_initialiser(inference: Inference, declared: Declaration, value: Expr) -> None:
    for part in walk(value):
        if part.op == "orthogonal" and len(inference.parts[part]) < 2:
            raise ModelError(f"orthogonal() is for matrices, not {describe(inference.parts[part])}", part.span)
        known = [arg.exact for arg in part.args if arg.exact is not None]
        if part.op == "uniform" and len(known) == 2 and known[0] > known[1]:
            raise ModelError("uniform(lo, hi) needs lo <= hi", part.span)
        if part.op == "normal" and known and known[0] < 0:
            raise ModelError("normal(std) needs std >= 0", part.span)
        for arg in part.args if part.op in RANDOM else ():
            _check_fit(inference.parts[arg], inference.parts[part], declared)
    _check_fit(inference.parts[value], declared.shape, declared)


def _cause(inference: Inference, failures: Sequence[Failure]) -> Failure:
    """A wrong size spreads around a recurrence and breaks its products; the sum that it came in by is the cause.

    Before that comes whatever would fail whichever shape the recurrence had.
    """

    def doubt(failure: Failure) -> tuple[bool, bool]:
        is_certain = failure.expr not in inference.recurrent or failure.guess is None
        return not is_certain, not is_certain and failure.expr.op not in ELEMENTWISE

    return min(failures, key=doubt)


def _explained(inference: Inference, failure: Failure) -> ModelError:
    source, expr, message = inference.source, failure.expr, failure.message
    mixes_ranks = expr.op in ELEMENTWISE and {1, 2} <= set(map(len, failure.shapes))
    if mixes_ranks and (product := _mistyped(inference, expr)):
        slip = "'*' works element by element and gives a matrix here, which then meets a vector"
        return ModelError(f"{slip}; write '@' for a matrix product, as in W @ h[t-1]", product.span)
    if expr.op in ELEMENTWISE and (batched := _batched_on_a_state(inference, expr)):
        slip = "above two axes, '@' takes the other side for matrices too, and its result does not fit here"
        return ModelError(f"{slip}: {message.partition(';')[0]}. {_FOR_EACH_HEAD}", batched.span)
    if narrow := _too_narrow(inference, failure):
        name, rank = narrow
        sizes = {1: ["n"], 2: ["m", "n"]}.get(rank, ["..."])
        message += "" if message.endswith("?") else "."
        message += f" If {name} is not {describe(inference.shapes[name])}, {boundary_hint(source, name, sizes)}"
    callers = [s for name in inference.shapes for s in source.equations_of(name) if expr in walk(s.value)]
    if callers and not 0 <= expr.span.line - callers[0].span.line <= callers[0].text.count("\n"):
        message += f" (in the call on line {callers[0].span.line})"
    return ModelError(message, expr.span)


def _batched_on_a_state(inference: Inference, failed: Expr) -> Expr | None:
    """An `R @ h[t-1]` with a matrix in R for each head. The shape that it gives h is a guess, and not the user's."""
    products = (expr for expr in postorder([failed], _through_elementwise) if expr.op == "matmul")
    batched = (expr for expr in products if len(inference.parts[expr.args[0]]) > 2 and is_another_step(expr.args[1]))
    return next((expr for expr in batched if inference.parts[expr.args[1]][-1:] in ((), (1,))), None)


def _too_narrow(inference: Inference, failure: Failure) -> tuple[str, int] | None:
    """An operand's series that may lack only a boundary value, with the rank that would fit."""
    recurring = {expr.reads for expr in inference.recurrent if is_another_step(expr)}
    for position, (arg, shape) in enumerate(zip(failure.expr.args, failure.shapes, strict=True)):
        for name in (part.reads for part in postorder([arg], _through_elementwise) if part.reads in recurring):
            assert name
            is_given = any(inference.parts[boundary] for boundary in inference.values_of([name])[1:])
            if inference.shapes[name] == shape and (not shape or 1 in shape) and not is_given:
                guess = inference.guesser.guess(failure.expr, failure.shapes, [position])
                if guess and failure.expr.op not in ELEMENTWISE:
                    return name, len(guess.operands[position])
    return None


def _mistyped(inference: Inference, failed: Expr) -> Expr | None:
    """A `W * h` upstream of a failure. It is no error in itself, since it makes the series h a matrix."""
    equations, shapes = inference.source.equations, inference.shapes

    def sources(expr: Expr) -> Sequence[Expr]:
        if expr.op == "step" and expr.attr[0] in equations:
            return [equations[expr.attr[0]].value]
        return _through_elementwise(expr)

    def is_weights(expr: Expr) -> bool:
        expr = expr.args[0] if expr.op == "transpose" else expr
        return expr.op == "name" and len(shapes[expr.attr]) == 2

    def is_matrix_series(expr: Expr) -> bool:
        return expr.op == "step" and expr.attr[0] in equations and len(shapes[expr.attr[0]]) == 2

    products = (e for e in postorder([failed], sources) if e.op == "mul" and any(map(is_weights, e.args)))
    return next((e for e in products if any(map(is_matrix_series, postorder(e.args, _through_elementwise)))), None)


def _through_elementwise(expr: Expr) -> Sequence[Expr]:
    return expr.args if expr.op in ELEMENTWISE or expr.op == "local" else ()


def _blame_boundary(failed: Inference, error: ModelError) -> ModelError | None:
    """A boundary value may widen its series, so a wrong one fails somewhere else. It is one without which all fits."""
    source = failed.source
    shaped = [b for side in (source.before, source.after) for b in side.values() if failed.shape_of(b.value)]
    if error.span is None or any(boundary.span == error.span for boundary in shaped):
        return None
    trials = [[boundary] for boundary in shaped[:_MOST_SUSPECTS]]
    for suspects in [*trials, shaped] if len(shaped) > 1 else trials:
        values = {boundary.value for boundary in suspects}
        before, after = ({n: b for n, b in s.items() if b.value not in values} for s in (source.before, source.after))
        try:
            shapes = _checked(Inference(replace(source, before=before, after=after), failed.guesser)).of_names
        except ModelError:
            continue
        for boundary in suspects:
            name, wide = boundary.name, failed.shape_of(boundary.value)
            if covering([wide, shapes[name]]) != shapes[name]:
                step, side = (
                    ("0", "before the first") if source.before.get(name) is boundary else ("T+1", "after the last")
                )
                given = f" = {boundary.value.attr}" if boundary.value.op == "name" else ""
                message = (
                    f"the boundary value {name}[{step}]{given} widens {name} from {describe(shapes[name])} to "
                    f"{describe(wide)}, and then line {error.span.line} fails: {error.message.partition(';')[0]}. "
                    f"All steps {side} share this one value, so make it {describe(shapes[name])}"
                )
                return ModelError(message, boundary.span)
    return None
