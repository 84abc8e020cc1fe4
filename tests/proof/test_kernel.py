"""The kernel stands alone, its reasoning about whole numbers is right, and its rules refuse what does not follow."""

import ast
import itertools
import math
import random
from pathlib import Path

import numpy as np
import pytest

import rnngen.proof
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.proof.kernel.algebra.binders import opened
from rnngen.proof.kernel.algebra.indices import at, summed
from rnngen.proof.kernel.algebra.integers import Facts, between, floor, holds, index
from rnngen.proof.kernel.algebra.polynomial import ONE, ZERO, Poly, variable
from rnngen.proof.kernel.algebra.sums import Sums
from rnngen.proof.kernel.notation import STEP, Array, Notation
from rnngen.proof.kernel.rules import Goal, Statement, Theorem, by_induction, hypothesis
from rnngen.proof.kernel.sizes import Sizes

PROOF = Path(rnngen.proof.__file__).parent
INDICES = [index(k) for k in (2, 3, 4)]
i, j, k = map(Poly.of, INDICES)
N = variable("size", (), "N")


def parts_of(folder):
    return [part for path in (PROOF / folder).rglob("*.py") for part in ast.walk(ast.parse(path.read_text("utf-8")))]


def test_the_kernel_imports_no_other_part_of_the_proof():
    modules = {part.module for part in parts_of("kernel") if isinstance(part, ast.ImportFrom)}
    others = {
        name for name in modules if name.startswith("rnngen.proof") and not name.startswith("rnngen.proof.kernel")
    }
    assert others == {"rnngen.proof.report"}


def test_the_search_makes_no_theorem_or_goal_but_by_the_rules():
    called = {
        part.func.id for part in parts_of("search") if isinstance(part, ast.Call) and isinstance(part.func, ast.Name)
    }
    assert "Statement" in called and not called & {"Theorem", "Goal"}


def whole_form(rng, unknowns):
    form = Poly.sum(v * rng.choice([-2, -1, -1, 0, 0, 1, 1, 3]) for v in unknowns) + rng.randint(-4, 4)
    kind = rng.random()
    return (
        form + N * rng.choice(unknowns)
        if kind < 0.15
        else floor(form, rng.choice([N, ONE * 2]))
        if kind < 0.3
        else form
    )


def test_what_the_facts_imply_holds_at_every_point():
    rng, implied = random.Random(0), 0
    points = [
        dict(zip([*INDICES[:2], N.alone], map(Poly.of, p), strict=True))
        for p in itertools.product(range(-4, 5), range(-4, 5), (1, 2, 3))
    ]
    for _ in range(150):
        *rows, wanted = (whole_form(rng, [i, j, N]) for _ in range(5))
        if Facts(rows).implies(wanted):
            implied += 1
            assert not any(at(wanted, p).constant < 0 and all(at(row, p).constant >= 0 for row in rows) for p in points)
    assert implied > 30


def test_an_equality_is_solved_in_whole_numbers():
    assert Facts([i, 3 - i, 4 * j - 3 * i - 2, 3 * i + 2 - 4 * j]).implies(i - 2)


def value_of(u, known):
    """By brute force. An index may be an array, with an axis of its own."""

    def atom(v):
        if v in known:
            return known[v]
        if v.op == "sum":
            indices, body = opened(v, sum(each.free for each in known))
            grids = {w: np.arange(-25, 26).reshape(-1, *[1] * (w.attr - 3)) for w in indices}
            return np.sum(value_of(body, known | grids), tuple(range(len(indices))))
        args = [value_of(arg, known) for arg in v.args]
        if v.op == "value":
            return (args[2] + 40) ** 3 * (v.attr.number + 3) % 101
        return args[0] // args[1] if v.op == "floor" else (args[0] >= 0) * 1

    return sum(c * math.prod(atom(v) ** e for v, e in monomial) for monomial, c in u.terms.items())


def test_the_normal_form_keeps_the_value_of_a_sum():
    rng, arrays = random.Random(0), [Array(number, None) for number in range(2)]
    facts = Facts([i, N - 1 - i])

    def random_sum():
        u = holds(whole_form(rng, [i, j, k, N])) if rng.random() < 0.7 else ONE
        for _ in range(rng.randint(0, 2)):
            u *= variable(
                "value", [ZERO, ZERO, rng.choice([j, k, j + 1, whole_form(rng, [i, j, k])])], rng.choice(arrays)
            )
        for v in rng.sample(INDICES[1:], 2):
            u = summed([v], between(ONE * rng.randint(0, 1), Poly.of(v), N - rng.randint(0, 1)) * u)
        return u

    for _ in range(60):
        u, sums = random_sum() + random_sum(), Sums()
        normal = sums.refined(sums.canonical(u, facts), facts)
        for n, at_i in ((1, 0), (3, 1), (4, 3)):
            known = {N.alone: n, INDICES[0]: at_i}
            assert value_of(u, known) == value_of(normal, known)


@pytest.fixture
def counter():
    model = analyse(parse("n[t] = n[t-1] + 1\nm[t] = m[t-1] + 2\nreturn n, m"))
    notation, (n, m) = Notation(Sizes(), model.delays), model.values.values()
    return n, Statement.equality(notation, n, m)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_hypothesis_says_nothing_of_the_present_step(counter, direction):
    n, false = counter
    goal, assumed = Goal.of(false), hypothesis(false, direction)
    assert goal.minus(assumed) is goal and goal.rewritten(n, lambda _: True, assumed) is goal


def test_an_induction_must_prove_what_it_assumes(counter):
    _, false = counter
    true = Statement(false.notation, ZERO, false.facts)
    with pytest.raises(ValueError, match="were proved"):
        by_induction([hypothesis(false, 1)])
    with pytest.raises(ValueError, match="not proved"):
        by_induction([Theorem(true, frozenset([(false, 1)]))])
    with pytest.raises(ValueError, match="one way"):
        by_induction([Theorem(true, frozenset([(true, 1), (true, -1)]))])
    with pytest.raises(ValueError, match="first step"):
        by_induction([Theorem(Statement(false.notation, ZERO, Facts()))])


def test_a_definition_is_used_only_within_the_sequence(counter):
    n, statement = counter
    before = Statement(statement.notation, at(statement.notation.spell(n), {STEP: Poly.of(STEP) - 1}), statement.facts)
    assert Goal.of(before).unfolded([n]).left == before.difference
