"""A chain of views is one view, which shows what NumPy's chain does."""

import random

import numpy as np
import pytest

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.ops import views
from tests.ir.interpreter import Interpreter


def start(rng):
    shape = tuple(rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(0, 4)))
    return ops.Parameter("base", shape)(), np.arange(np.prod(shape, dtype=int)).reshape(shape)


def viewed(rng, node, array):
    """One more transpose, window, strided slice or broadcast of both."""
    choice = rng.choice(["permute", "window", "stride", "spread"])
    if choice == "permute":
        axes = rng.sample(range(node.rank), node.rank)
        return views.permuted(node, axes), array.transpose(axes)
    if choice == "window":
        first = tuple(rng.randrange((n + 1) // 2) for n in node.shape)
        array = array[(*(slice(each, None) for each in first), ...)]
        return views.window(node, first, array.shape), array
    if choice == "stride":
        steps = [rng.choice([1, 1, -1, 2, -2]) for _ in node.shape]
        first = tuple(0 if step > 0 else n - 1 for step, n in zip(steps, node.shape, strict=True))
        array = array[(*(slice(None, None, step) for step in steps), ...)]
        moves = [views.along(node.rank, axis, step) for axis, step in enumerate(steps)]
        return views.view(node, array.shape, first, moves), array
    shape = tuple(n if n > 1 else rng.choice([1, 2]) for n in node.shape or (1, 1))
    return views.spread(node, shape), np.broadcast_to(array, shape)


def factors(rng, size):
    shape = [1] * rng.randint(0, 1)
    while size > 1:
        shape.append(rng.choice([n for n in range(2, size + 1) if size % n == 0]))
        size //= shape[-1]
    return tuple(rng.sample(shape, len(shape)))


@pytest.mark.parametrize("seed", range(10))
def test_views_and_reshapes_compose_into_one_view(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(60):
        base, elements = node, array = start(rng)
        for _ in range(4):
            if rng.random() < 0.6:
                node, array = viewed(rng, node, array)
            else:
                shape = factors(rng, node.size)
                regrouped = views.regrouped(node, shape)
                outcomes.add(regrouped is None)
                node, array = (regrouped, array.reshape(shape)) if regrouped else (node, array)
            assert node is base or node.args == (base,)
            np.testing.assert_array_equal(Interpreter({"base": elements}, {}).value(node), array)
    assert outcomes == {True, False}


def test_an_axis_can_be_split_and_joined_again_but_not_joined_across_a_transpose():
    vector = ops.Parameter("base", (24,))()
    heads = views.regrouped(vector, (2, 3, 4))
    assert views.regrouped(heads, (24,)) is vector
    assert views.regrouped(views.permuted(heads, (2, 0, 1)), (4, 6)).op.steps == ((1,), (4,))
    assert views.regrouped(views.permuted(heads, (1, 0, 2)), (3, 8)) is None


def test_a_view_that_changes_nothing_is_none():
    matrix = ops.Parameter("base", (2, 3))()
    assert views.permuted(views.permuted(matrix, (1, 0)), (1, 0)) is matrix


def test_a_view_cannot_reach_outside():
    with pytest.raises(TypeError, match="reaches outside"):
        views.window(ops.Parameter("base", (2, 3))(), (0, 1), (2, 3))
