"""The optimisers against their textbook formulas, and at the edges of float32."""

import copy
import pickle

import numpy as np
import pytest

from rnngen.training import SGD, Adam, DataError, updates


@pytest.fixture(autouse=True, params=["NumPy", "C"])
def arithmetic(request, monkeypatch):
    """Whatever the size of the parameters."""
    monkeypatch.setattr(updates, "_WORTH_COMPILING", 0 if request.param == "C" else np.inf)
    monkeypatch.setattr(updates, "_FAR_BYTES", 0)
    expected = updates.Compiled if request.param == "C" else updates.Numpy
    assert isinstance(updates.updater_for(np.ones(1, np.float32)), expected)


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
        assert not 0 < optimizer._sets[optimizer.updates % 2][1][0] < np.finfo(np.float32).tiny


SHAPES = {"a": (3,), "W": (70, 41), "b": (), "none": (0, 2), "E": (5000,), "c": (13,)}


def drawn(rng, dtype=np.float32):
    """Each array lies anywhere in its page."""
    arrays = {}
    for name, shape in SHAPES.items():
        skipped = rng.integers(1024)
        arrays[name] = rng.standard_normal(skipped + int(np.prod(shape)), dtype)[skipped:].reshape(shape)
    return arrays


def bits(optimizer):
    return [value.tobytes() for value in optimizer.params.values()]


@pytest.mark.parametrize("weight_decay", [0, 0.3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [SGD, Adam])
def test_without_a_compiler_the_bits_are_the_same(kind, dtype, weight_decay, monkeypatch):
    rng = np.random.default_rng(0)
    params = drawn(rng, dtype)
    usual = kind(params, 0.1, clip=None, weight_decay=weight_decay)
    with monkeypatch.context() as patch:
        patch.setenv("CC", "no-such-compiler")
        patch.setattr(updates, "_kernel", updates._kernel.__wrapped__)
        plain = kind(params, 0.1, clip=None, weight_decay=weight_decay)
    assert isinstance(plain._updater, updates.Numpy)
    for _ in range(40):
        grads = drawn(rng, dtype) | {"W": rng.standard_normal((41, 70)).T}
        usual.step(grads, 0.3)
        plain.step(grads, 0.3)
    assert bits(usual) == bits(plain)


def test_a_spike_after_small_gradients_is_clipped():
    rng = np.random.default_rng(0)
    optimizer = SGD(drawn(rng), 1, momentum=0, clip=2)
    for scale in (1e-4, 1e-4, 1, 1e-4, 1e25, 1):
        before, grads = np.concatenate(list(optimizer.params.values()), axis=None), drawn(rng)
        optimizer.step(grads, scale)
        moved = np.linalg.norm(np.concatenate(list(optimizer.params.values()), axis=None) - before)
        assert moved == pytest.approx(min(2, scale * np.linalg.norm(np.concatenate([*grads.values()], None))), rel=1e-3)


@pytest.mark.parametrize("fault", ["nan", "overflow", "interrupt"])
@pytest.mark.parametrize("clip", [None, 1])
def test_a_failed_step_leaves_the_moments_too(clip, fault, monkeypatch):
    rng = np.random.default_rng(0)
    params, grads = drawn(rng), drawn(rng)
    troubled, calm = Adam(params, 0.1, clip=clip), Adam(params, 0.1, clip=clip)
    troubled.step(grads)
    update = troubled._updater.update

    def interrupted(*arguments):
        update(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises((FloatingPointError, KeyboardInterrupt)):
        if fault == "interrupt":
            patch.setattr(troubled._updater, "update", interrupted)
        patch.setattr(troubled, "lr", 1e60 if fault == "overflow" else 0.1)
        troubled.step(drawn(rng) | ({"b": np.nan} if fault == "nan" else {}))
    for optimizer in (troubled, calm, calm):
        optimizer.step(grads)
    assert bits(troubled) == bits(calm)


def test_released_parameters_are_not_reused():
    optimizer = SGD({"w": np.zeros(2), "A": np.ones(1)}, 1, momentum=0, clip=None, fixed=["A"])
    kept = optimizer.params
    for count in range(4):
        optimizer.step({"w": np.ones(2)})
        if count == 0:
            optimizer.release_previous()
    assert (kept["w"].tolist(), optimizer.params["w"].tolist(), optimizer.params["A"]) == ([0, 0], [-4, -4], 1)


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


@pytest.mark.parametrize("size", [3, 100_000])
@pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))], ids=["copy", "pickle"]
)
def test_a_copy_goes_on_as_the_original_does(copied, size):
    grads = {"w": np.linspace(-1, 1, size, dtype=np.float32)}
    original = Adam({"w": np.ones(size, np.float32), "kept": np.ones(2, np.float32)}, lr=0.1, fixed=["kept"])
    original.step(grads)
    other, before = copied(original), original.params["w"].copy()
    for each in (original, other, original, other):
        each.step(grads)
    assert (other.params["w"] != before).any()
    assert all((other.params[name] == value).all() for name, value in original.params.items())


@pytest.mark.parametrize(("kind", "theirs", "options"), [(Adam, "AdamW", {}), (SGD, "SGD", {"momentum": 0.9})])
def test_weight_decay_and_a_schedule_match_pytorch(kind, theirs, options):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    start = rng.standard_normal(37)
    ours = kind({"w": start, "A": np.ones(1)}, lambda n: 0.1 / (1 + n), weight_decay=0.3, clip=2, fixed=["A"])
    w = torch.tensor(start, requires_grad=True)
    other = getattr(torch.optim, theirs)([w], lr=0.1, weight_decay=0.3, **options)
    schedule = torch.optim.lr_scheduler.LambdaLR(other, lambda n: 1 / (1 + n))
    for scale in (0.01, 0.01, 1) * 5:
        gradient = scale * rng.standard_normal(37) * (np.arange(37) < 30)  # as for a table, some get none
        ours.step({"w": gradient})
        w.grad = torch.tensor(gradient * min(1, 2 / np.linalg.norm(gradient)))
        other.step()
        schedule.step()
    np.testing.assert_allclose(ours.params["w"], w.detach().numpy(), rtol=1e-10)
    assert ours.params["A"] == 1


@pytest.mark.parametrize("rate", [-1, np.nan, np.inf, None, "0.1", np.ones(2)])
def test_a_bad_rate_from_a_schedule_is_refused(rate):
    optimizer = SGD({"w": np.zeros(1)}, lambda n: rate if n else np.where(True, 0.5, 0))
    optimizer.step({"w": np.ones(1)})
    with pytest.raises(DataError, match=r"lr\(1\) must be a number of at least 0"):
        optimizer.step({"w": np.ones(1)})
    assert optimizer.params["w"] == -0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [SGD, Adam])
def test_updates_end_on_the_last_value_within_the_bounds(kind, dtype):
    """In float32, 0.7 rounds down and 1.1 rounds up."""
    start = {"w": np.array([0.7, 1.1, 1], dtype), "a": np.array(0, dtype), "free": np.zeros(1, dtype)}
    optimizer = kind(start, 1, clip=None, bounds={"w": (0.7, 1.1), "a": (0, np.inf)})
    for _ in range(4):
        low, high, inside = optimizer.params["w"]
        assert float(np.nextafter(low, dtype(0))) < 0.7 <= float(low)
        assert float(high) <= 1.1 < float(np.nextafter(high, dtype(2)))
        assert (inside, optimizer.params["a"]) == (1, 0)
        optimizer.step({"w": np.array([1.0, -1, 0]), "a": 1.0, "free": np.ones(1)})
        optimizer.release_previous()
        optimizer = copy.deepcopy(optimizer)
    assert optimizer.params["free"] < -3


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"w": (0, 1)}, r"params: w\[1\] is 2.0, but must be from 0.0 to 1.0"),
        ({"w": (1e300, np.inf)}, "hold no float32"),
        ({"w": (0.1, 0.1)}, "hold no float32"),
        ({"v": (0, 1)}, "unknown 'v'"),
        ({"w": (3, 0)}, r"must be \(min, max\)"),
        ({"w": (np.nan, 3)}, r"must be \(min, max\)"),
        ({"w": 0}, r"must be \(min, max\)"),
    ],
)
def test_bad_bounds_and_a_start_outside_them_are_refused(bounds, message):
    with pytest.raises(DataError, match=message):
        Adam({"w": np.array([1, 2], np.float32)}, 0.1, bounds=bounds)
