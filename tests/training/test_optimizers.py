"""The optimisers against their textbook formulas, and at the edges of float32."""

import numpy as np
import pytest

from rnngen.training import SGD, Adam, DataError


@pytest.mark.parametrize("clip", [None, 0.7])
@pytest.mark.parametrize("kind", [SGD, Adam])
def test_updates_follow_the_textbook(kind, clip):
    rng = np.random.default_rng(0)
    optimizer = kind({"W": np.ones((2, 3)), "A": np.ones(2), "a": np.array(1.0)}, 0.1, clip=clip, fixed=["A"])
    expected, first, second = np.ones(7), 0, 0
    for count in range(1, 80):
        raw = rng.standard_normal(7)
        optimizer.step({"a": raw[6], "W": raw[:6].reshape(2, 3)}, scale=0.25)
        gradient = raw / 4 * min(1, (clip or np.inf) / np.linalg.norm(raw / 4))
        if kind is SGD:
            first = 0.9 * first + gradient
            expected -= 0.1 * first
        else:
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            expected -= 0.1 * first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 1e-8)
    np.testing.assert_allclose(np.append(optimizer.params["W"], optimizer.params["a"]), expected, rtol=1e-10)
    assert optimizer.params["A"].tolist() == [1, 1]


def test_clipping_rescues_a_gradient_whose_square_overflows():
    optimizer = SGD({"w": np.zeros(2, np.float32)}, 1)
    optimizer.step({"w": np.array([3e30, -4e30], np.float32)})
    np.testing.assert_allclose(optimizer.params["w"], [-0.6, 0.8], rtol=1e-6)


@pytest.mark.parametrize(("kind", "lr", "gradient"), [(Adam, 1, np.nan), (Adam, 1, 1e30), (SGD, 1e30, 1e10)])
def test_a_step_that_is_not_finite_leaves_the_parameters(kind, lr, gradient):
    optimizer = kind({"w": np.ones(1, np.float32)}, lr, clip=None)
    with pytest.raises(FloatingPointError):
        optimizer.step({"w": np.array([gradient], np.float32)})
    assert optimizer.params["w"] == 1


def test_momentum_never_decays_into_denormals():
    optimizer = Adam({"w": np.ones(1, np.float32)}, 0.1)
    for count in range(1000):
        optimizer.step({"w": np.array([count == 0], np.float32)})
        assert not 0 < optimizer._velocity[0] < np.finfo(np.float32).tiny


def test_there_must_be_something_to_train():
    with pytest.raises(DataError, match="nothing to train"):
        Adam({"A": np.ones(2)}, 0.1, fixed=["A"])


@pytest.mark.parametrize(
    ("grads", "message"),
    [
        ({"W": np.ones((3, 2))}, r"W must have shape \(2, 3\), not \(3, 2\)"),
        ({}, "lacks 'W'"),
        ({"W": np.ones((2, 3)), "V": np.ones(1)}, "unknown 'V'"),
    ],
)
def test_gradients_of_other_parameters_are_refused(grads, message):
    optimizer = Adam({"W": np.zeros((2, 3))}, 0.1)
    with pytest.raises(DataError, match=message):
        optimizer.step(grads)
    assert not optimizer.params["W"].any()


def test_integer_parameters_are_refused():
    with pytest.raises(DataError, match="floating-point numbers, not int32"):
        SGD({"w": np.zeros(2, np.int32)}, 0.1)
