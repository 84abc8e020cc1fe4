"""A size's expression is right under any values of the constants, and not only those that it was made with."""

import operator
import pickle
import random

import pytest

from rnngen.compiler.ir.sizes import Size, constants_behind, constants_in, named, opaque, spell

NAMES = ("D", "H", "K")
H, K = named("H", 12), named("K", 3)


def calculation(rng, depth):
    """A function of the constants, which works on sizes and on plain numbers."""
    if depth == 0 or rng.random() < 0.15:
        leaf = rng.choice([*NAMES, *NAMES, -1, 0, 1, 2, 3, 4])
        return lambda constants: constants.get(leaf, leaf)
    op = rng.choice([operator.add, operator.sub, operator.mul, operator.floordiv, lambda a, b: -a])
    left, right = calculation(rng, depth - 1), calculation(rng, depth - 1)
    return lambda constants: op(left(constants), right(constants))


@pytest.mark.parametrize("seed", range(10))
def test_the_spelling_of_any_arithmetic_holds_for_other_constants(seed):
    rng, compared = random.Random(seed), 0
    for _ in range(300):
        function = calculation(rng, rng.randint(1, 4))
        own, *others = ({name: rng.randint(1, 12) for name in NAMES} for _ in range(4))
        try:
            expected = [function(constants) for constants in (own, *others)]
        except ZeroDivisionError:
            continue
        size = function({name: named(name, value) for name, value in own.items()})
        assert size == expected[0]
        assert [eval(spell(size), dict(constants)) for constants in (own, *others)] == expected, spell(size)
        compared += 1
    assert compared > 200


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (4 * H, "4 * H"),
        (4 * H // 4, "H"),
        (H * K // K, "H"),
        ((H * K + 2 * K) // K, "H + 2"),
        (1 - H + K * H, "H * K + 1 - H"),
        ((H + 1) // 2, "(H + 1) // 2"),
        (2 * (H // K), "2 * (H // K)"),
        (opaque("(max(H, 8))", 12) + 1, "(max(H, 8)) + 1"),
    ],
)
def test_a_size_is_spelt_as_it_would_be_typed(size, text):
    assert spell(size) == text


def test_a_size_is_its_value_and_no_constant_left_is_a_plain_number():
    assert (H, hash(H), f"{H}") == (12, hash(12), "12")
    assert not isinstance(H + 2 - H, Size) and not isinstance(H // H, Size)


def test_the_constants_inside_a_quotient_are_found():
    assert {factor.text for factor in constants_in((H + 1) // (K + 1))} == {"H", "K"}


def test_a_size_keeps_its_expression_when_pickled():
    assert spell(pickle.loads(pickle.dumps((H + 1) // 2 * K))) == "((H + 1) // 2) * K"


def test_a_product_of_long_sums_stays_short():
    size = 1
    for number in range(40):
        size *= named(f"a{number}", 1) + named(f"b{number}", 1)
    assert size == 2**40 and len(spell(size)) < 2000


@pytest.mark.parametrize(
    ("start", "step", "end"),
    [
        (H, lambda n: (n + H // n) // 2, 3),  # Newton's square root
        (H, lambda n: (3 * n + 1) // 3, 12),
        (H, lambda n: -((-2 * n + 1) // 2), 12),
        (named("H", 1), lambda n: n * n, 1),
    ],
)
def test_a_size_from_a_long_loop_stays_short_and_remembers_its_constants(start, step, end):
    size = start
    for _ in range(400):
        size = step(size)
        assert len(spell(size)) < 1000
    assert size == end and constants_behind(size) == {"H"}
