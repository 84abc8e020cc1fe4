"""Puts the file's constants back where a formula holds a size: `z[H:2 * H]` for `z[64:128]`.

Sizes are plain numbers once a file is parsed, and two constants often have the same value. So the outline
is made again with each constant doubled, and a size is named by the expression that follows it through
all of these. A formula then stays true under `--set`. A size that no expression follows stays a number.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from rnngen import limits
from rnngen.errors import ModelError
from rnngen.explain import tidy
from rnngen.explain.outline import Outline, in_file_order, outline_of
from rnngen.explain.terms import Ref, Term, make, named, number, parts, with_args
from rnngen.ordering import postorder
from rnngen.syntax import parse
from rnngen.syntax.tree import Source, names_read

_MOST_TRIALS = 12
Values = tuple[int, ...]  # of one size or constant: in the file, and then in each trial


def name_sizes(plain: Outline) -> Outline:
    sides = [side for formula in plain.formulas for side in (formula.right, formula.claim) if side]
    if not any(term.op == "size" for term in parts(*sides)):
        return plain
    trials = [plain, *_trials(plain)]
    constants = [_whole_constants(trial.source) for trial in trials]
    namer = _Namer(
        {name: tuple(c[name] for c in constants) for name in constants[0] if all(name in c for c in constants)}
    )
    formulas = []
    for formula, *others in zip(*(trial.formulas for trial in trials), strict=True):
        right = namer.restate([formula.right, *(other.right for other in others)])
        claim = formula.claim and namer.restate([formula.claim, *(other.claim or formula.claim for other in others)])
        formulas.append(replace(formula, right=right, claim=claim))
    return replace(plain, formulas=tuple(formulas))


def _whole_constants(source: Source) -> dict[str, int]:
    equations = in_file_order(source, constants=True)
    return {e.name: int(v) for e in equations if (v := e.value.exact) and 0 < v <= limits.AXIS and v.denominator == 1}


def _trials(plain: Outline) -> Iterator[Outline]:
    source = plain.source
    values = _whole_constants(source)
    free = [name for name in values if not names_read([source.equations[name].value])]
    # The first group is for constants that can only change together.
    groups = [free, *([name] for name in free)] if len(free) > 1 else [free]
    for group in groups[:_MOST_TRIALS]:
        try:
            trial = outline_of(
                parse(source.text, source.file, {**source.settings, **{n: 2 * values[n] for n in group}})
            )
        except ModelError:
            continue
        if [f.part for f in trial.formulas] == [f.part for f in plain.formulas]:
            yield trial


class _Namer:
    def __init__(self, constants: Mapping[str, Values]) -> None:
        self.constants = {
            named("value", Ref(name, positive=True), ()): values
            for name, values in constants.items()
            if len(set(values)) > 1
        }
        self.known: dict[Values, Term] = {}

    def restate(self, roots: Sequence[Term]) -> Term:
        """The first term, with its sizes named by comparison with the same term in each trial."""

        def below(terms: tuple[Term, ...]) -> list[tuple[Term, ...]]:
            alike = all((term.op, len(term.args)) == (terms[0].op, len(terms[0].args)) for term in terms)
            return list(zip(*(term.args if alike else terms[0].args for term in terms), strict=True))

        new: dict[tuple[Term, ...], Term] = {}
        for terms in postorder([tuple(roots)], below):
            if all(term.op == "size" for term in terms):
                values = tuple(term.attr for term in terms)
                new[terms] = self.known[values] = self.known.get(values) or self.expression(values)
            else:
                new[terms] = with_args(terms[0], [new[args] for args in below(terms)])
        return new[tuple(roots)]

    def expression(self, values: Values) -> Term:
        if len(set(values)) == 1:
            return number(values[0])
        return min(self.candidates(values), key=lambda term: term.bulk, default=number(values[0]))

    def candidates(self, wanted: Values) -> Iterator[Term]:
        for constant, values in self.constants.items():
            ratios = {Fraction(w, v) for w, v in zip(wanted, values, strict=True)}
            if len(ratios) == 1 and (ratio := ratios.pop()).denominator > 1:
                yield make("floordiv", [tidy.times(number(ratio.numerator), constant), number(ratio.denominator)], ())
        for (a, first), (b, second) in itertools.product(list(self.constants.items())[: 2 * _MOST_TRIALS], repeat=2):
            if wanted == tuple(m * n for m, n in zip(first, second, strict=True)):
                yield tidy.times(a, b)
            if wanted == tuple(m // n for m, n in zip(first, second, strict=True)):
                yield make("floordiv", [a, b], ())
        for count in (1, 2, 3):
            for chosen in itertools.combinations(list(self.constants)[:_MOST_TRIALS], count):
                if weights := _whole_weights([self.constants[constant] for constant in chosen], wanted):
                    yield tidy.add(*map(tidy.times, map(number, weights), [*chosen, number(1)]))
                    return


def _whole_weights(columns: Sequence[Values], wanted: Values) -> list[int] | None:
    """Whole weights with which the columns, and a column of ones, add up to `wanted`."""
    matrix = np.array([*columns, [1] * len(wanted)]).T
    weights = np.rint(np.linalg.lstsq(matrix, wanted, rcond=None)[0]).astype(int)
    return weights.tolist() if (matrix @ weights == wanted).all() else None
