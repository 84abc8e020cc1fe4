"""Draws, and the step as a number."""

import numpy as np
import pytest

import rnngen
from rnngen.compiler.reference import Reference
from rnngen.compiler.reference.chance import philox
from rnngen.compiler.syntax import parse

DRAWING = """
x[t]: input[3]
W: param[3, 3]
mask = dropout(ones(3), 0.25)
e[t] = noise(37)
kept[t] = dropout(ones(40), 0.25)
choice[t] = sample([0, log(2), log(7), -200])
h[t] = tanh(W @ (mask * h[t-1]) + x[t] + e[t][:3]) + one_hot(choice[t-1], 4)[:3] + kept[t][:3]
clock = t
loss[t] = sum(h[t]**2)
return h, e, kept, choice, mask, clock
"""
X = np.random.default_rng(0).standard_normal((200, 50, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return rnngen.compile_text(DRAWING)


@pytest.mark.parametrize(
    "vector",  # the known answers of Random123's philox4x32 with 10 rounds: a counter, a key and the result
    [
        "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
    ],
)
def test_the_generator_gives_the_published_answers(vector):
    words = [int(word, 16) for word in vector.split()]
    assert list(map(int, philox(words[:4], [np.uint64(word) for word in words[4:6]]))) == words[6:]


def test_the_compiled_draws_are_the_references_for_any_seed_and_step(model):
    arguments = {"x": X[:3, :4], "seed": 2**64 - 5, "training": True, "state": {"t": np.array([0, 2**32 - 2, 2**43])}}
    ours, theirs = (each.forward(model.init(), **arguments) for each in (model, Reference(parse(DRAWING))))
    np.testing.assert_allclose(ours.outputs["e"], theirs.outputs["e"], atol=1e-5)
    np.testing.assert_array_equal(ours.outputs["choice"], theirs.outputs["choice"])
    assert ours.state["t"].tolist() == [4, 2**32 + 2, 2**43 + 4]


def test_the_draws_have_their_distributions(model):
    out = model.forward(model.init(), x=X, seed=1, training=True).outputs
    assert abs(out["e"].mean()) < 0.01 and abs(out["e"].std() - 1) < 0.01 and abs((out["e"] ** 4).mean() - 3) < 0.05
    for axis in range(3):
        assert abs((out["e"] * np.roll(out["e"], 1, axis)).mean()) < 0.01
    assert set(np.unique(out["kept"])) == {0, np.float32(4 / 3)} and abs(out["kept"].mean() - 1) < 0.01
    np.testing.assert_allclose(np.bincount(out["choice"].ravel(), minlength=4) / 1e4, [0.1, 0.2, 0.7, 0], atol=0.015)
    assert out["mask"].shape == (200, 3) and len(np.unique(out["mask"], axis=0)) > 4


def test_one_seed_gives_the_same_bits_however_it_is_run(model, monkeypatch):
    params, chance = model.init(), {"seed": 7, "training": True}
    whole = model.forward(params, x=X, threads=1, **chance).outputs
    np.testing.assert_equal(model.forward(params, x=X, threads=2, **chance).outputs, whole)
    first, state = model.forward(params, x=X[:2, :20], **chance)
    second = model.freeze(params).forward(x=X[:2, 20:], state=state, **chance).outputs
    np.testing.assert_array_equal(np.concatenate([first["h"], second["h"]], 1), whole["h"][:2])
    stream = model.stream(params, **chance)
    stream.step(x=X[0, 0])
    other = stream.copy()
    np.testing.assert_array_equal(stream.run(x=X[0, 1:])["h"], whole["h"][0, 1:])
    stream.state = other.state
    np.testing.assert_array_equal(stream.run(x=X[0, 1:])["choice"], whole["choice"][0, 1:])
    ragged = rnngen.predict(model, params, {"x": [X[0, :3], X[1, :0], X[2]]}, **chance)
    np.testing.assert_array_equal(ragged["h"][2], whole["h"][2])
    np.testing.assert_allclose(rnngen.trace(model, params, x=X[:2, :5], **chance)["e"], whole["e"][:2, :5], atol=1e-5)
    kept = model.loss_and_grad(params, x=X, seed=7).grads
    monkeypatch.setenv("RNNGEN_SAVED_BYTES", "0")
    np.testing.assert_equal(model.loss_and_grad(params, x=X, seed=7).grads, kept)


def test_the_defaults_are_new_draws_and_dropout_only_for_gradients(model):
    params, x = model.init(), X[:2]
    first, second = (model.forward(params, x=x).outputs for _ in range(2))
    assert (first["kept"] == 1).all() and (first["e"] != second["e"]).any()
    assert not model.vjp(params, x=x).outputs["kept"].all()
    trained = model.loss_and_grad(params, x=x, seed=3).loss
    assert trained == model.loss(params, x=x, seed=3, training=True).loss != model.loss(params, x=x, seed=3).loss


def test_t_goes_on_from_the_state(model):
    outputs, state = model.forward(model.init(), x=X[:2, :3], lengths=[3, 1], state={"t": [10, 0]})
    assert outputs["clock"].tolist() == [[11, 12, 13], [1, 0, 0]]
    assert state["t"].dtype == np.int64 and state["t"].tolist() == [13, 1]


@pytest.mark.parametrize("bad", [{"seed": -1}, {"seed": 0.5}, {"seed": [1]}, {"seed": 2**64}, {"training": "yes"}])
def test_bad_options_are_refused(model, bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        model.forward(model.init(), x=X[:2], **bad)


def test_only_a_model_that_draws_keeps_the_names_of_its_options():
    assert "seed" in parse("seed[t]: input\ntraining: input\ny = seed * training * t\nreturn y").declarations
    with pytest.raises(rnngen.ModelError, match="'seed' is an argument"):
        parse("seed[t]: input\ny = seed + noise()\nreturn y")


def test_fit_follows_its_seed_and_never_repeats_a_draw():
    model, data = rnngen.compile_text("w: param\nloss[t] = (w - noise())**2"), {"lengths": [4] * 6}
    options = {"epochs": 3, "batch_size": 1, "lr": 0, "truncate": 2, "progress": False}
    first, again = (rnngen.fit(model, data, **options).history.batch_loss for _ in range(2))
    assert first == again and len(set(first)) == len(first) == 36


def test_an_export_draws_and_writes_indices(model, tmp_path):
    written = rnngen.export(model, model.init(), tmp_path)  # which it verifies against the reference
    header = written.header.read_text("utf-8")
    assert not written.unverified and "void model_seed(" in header and "int32_t *output_choice" in header


def test_a_draw_that_is_passed_to_a_layer_is_as_frequent_as_the_call(tmp_path):
    (tmp_path / "cell.rnn").write_text("x[t]: input\nm: input\ny = [x[t], m]\nreturn y")
    lines = ["from . import cell", "@layer", "def same(v):", "    return v", "held = noise()", "once = same(noise())"]
    lines += ["fresh[t] = same(noise())", "both = cell(noise(), noise())", "kept[t] = same(held)"]
    (tmp_path / "m.rnn").write_text("\n".join([*lines, "return once, fresh, both, kept"]))
    out = rnngen.compile(tmp_path / "m.rnn").forward({}, lengths=[5], seed=0).outputs
    distinct = [len(np.unique(each)) for each in (out["once"], out["fresh"], *out["both"].T, out["kept"])]
    assert distinct == [1, 5, 5, 1, 1]


def test_targets_that_share_a_draw_for_each_step_are_all_series():
    with pytest.raises(rnngen.ModelError, match=r"define it as b\[t\]"):
        parse("a[t], b = split(noise(2), 2)\nreturn a, b")


def test_a_reversed_layer_goes_on_counting_from_the_state():
    text = "x[t]: input\n@layer\ndef f(x):\n    h[t] = h[t-1] + t * x\n    return h\ny = reverse(f)(x)\nreturn y"
    model, x = rnngen.compile_text(text, dtype="float64"), np.ones((1, 2))
    end, state = model.forward({}, x=x)
    assert (model.forward({}, x=x, state=state).outputs["y"].tolist(), end["y"].tolist()) == ([[10, 6]], [[3, 1]])
    assert model.forward({}, x=x, state={"t": [2**40]}).outputs["y"][0, 1] == 2**40 + 1
