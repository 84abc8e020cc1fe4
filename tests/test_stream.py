"""`model.stream`: steps and blocks equal one long call, and a bad call changes nothing."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnngen
from benchmarks.endurance import thread_count, wait_for_threads

STEPS = 20
TEXT = """
    x[t]: input[3]
    gap[t]: input
    k[t]: onehot[5]
    m: input[3]
    speaker: onehot[2]
    target[t]: input[3]
    W: param[3, 3]
    E: param[3, 5]
    F: param[3, 2]
    start = tanh(m + F @ speaker)
    h[0] = start
    h[t] = tanh(W @ h[t-1] + 0.5 * h[t-3] + E @ k[t] - E @ k[t-2] + gap[t] * m * x[t])
    S[t] = 0.9 * S[t-1] + outer(h[t], x[t])
    loss[t] = sum((h[t] - target[t])**2)
    return h, S, start
"""
HELD = {"m": np.array([0.5, -1, 2], np.float32), "speaker": 1}


@pytest.fixture(scope="module")
def model():
    return rnngen.compile_text(TEXT)


@pytest.fixture(scope="module")
def inputs():
    random = np.random.default_rng(0)
    x, gap = random.normal(size=(STEPS, 3)), random.normal(size=STEPS)
    return {"x": x.astype(np.float32), "gap": gap.astype(np.float32), "k": random.integers(5, size=STEPS)}


def at(inputs, index):
    return {name: array[index] for name, array in inputs.items()}


def forward(model, inputs, held=HELD):
    batch = {name: np.asarray(array)[None] for name, array in (inputs | held).items()}
    return at(model.forward(model.init(), **batch).outputs, 0)


@pytest.mark.parametrize("block", [1, 7, STEPS])
def test_blocks_equal_forward(model, inputs, block):
    stream, expected = model.stream(model.init(), **HELD), forward(model, inputs)
    assert stream.run(**at(inputs, slice(0)))["h"].shape == (0, 3)
    blocks = [stream.run(**at(inputs, slice(t, t + block))) for t in range(0, STEPS, block)]
    for name in ("h", "S"):
        np.testing.assert_array_equal(np.concatenate([each[name] for each in blocks]), expected[name])
    np.testing.assert_array_equal(blocks[-1]["start"], expected["start"])


@pytest.mark.parametrize("convert", [lambda a: a, lambda a: a.tolist(), lambda a: a.astype(np.float64)])
def test_steps_equal_forward(model, inputs, convert):
    stream = model.stream(model.init(), **HELD)
    steps = [stream.step(**{name: convert(a) for name, a in at(inputs, t).items()}) for t in range(STEPS)]
    np.testing.assert_array_equal([each["h"] for each in steps], forward(model, inputs)["h"])


def test_reset_starts_anew_and_takes_new_inputs(model, inputs):
    stream = model.stream(model.init(), **HELD)
    first = stream.run(**inputs)["h"]
    stream.reset()
    np.testing.assert_array_equal(stream.run(**inputs)["h"], first)
    stream.reset(speaker=0)
    np.testing.assert_array_equal(stream.run(**inputs)["h"], forward(model, inputs, HELD | {"speaker": 0})["h"])


def test_weights_and_held_inputs_are_frozen(model, inputs):
    params, m = model.init(), HELD["m"].copy()
    stream = model.stream(params, m=m, speaker=1)
    for array in (*params.values(), m):
        array += 1
    np.testing.assert_array_equal(stream.run(**inputs)["h"], forward(model, inputs)["h"])


def test_streams_are_independent(model, inputs):
    def play(sign):
        stream = model.stream(model.init(), **HELD)
        return [stream.step(**at(inputs | {"x": sign * inputs["x"]}, t))["h"] for t in range(STEPS)]

    with ThreadPoolExecutor(4) as pool:
        for sign, played in zip((1, -1, 2, -2), pool.map(play, (1, -1, 2, -2)), strict=True):
            np.testing.assert_array_equal(played, forward(model, inputs | {"x": sign * inputs["x"]})["h"])


@pytest.mark.parametrize("after", [0, 4])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"k": 5}, "input k is 5"),
        ({"k": -1, "m": np.zeros(3)}, "input k is -1"),
        ({"k": 1.5}, "input k is 1.5"),
        ({"x": np.zeros(4)}, r"input x must have shape \(3,\)"),
        ({"gap": None}, "input gap is missing"),
        ({"speaker": 2}, "input speaker is 2"),
        ({"z": 0}, "unknown entry 'z'"),
    ],
)
def test_a_refused_step_changes_nothing(model, inputs, after, fault, message):
    stream = model.stream(model.init(), **HELD)
    stream.run(**at(inputs, slice(after)))
    with pytest.raises((ValueError, TypeError), match=message):
        stream.step(**at(inputs, after) | fault)
    rest = stream.run(**at(inputs, slice(after, None)))
    np.testing.assert_array_equal(rest["h"], forward(model, inputs)["h"][after:])


def test_bad_arguments_are_refused_at_once(model):
    with pytest.raises(ValueError, match="lacks 'W'"):
        model.stream({"E": 0, "F": 0})
    with pytest.raises(ValueError, match="input speaker is 2"):
        model.stream(model.init(), speaker=2)
    for value, shown in ((np.nan, "nan"), (1e60, "inf")):
        with pytest.raises(ValueError, match=rf"parameter W\[0, 2\] is {shown} in float32"):
            model.stream(model.init() | {"W": np.where(np.eye(3, k=2), value, 0)})
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(model.stream(model.init()))


@pytest.mark.skipif(thread_count() is None, reason="counts threads in /proc")
def test_threads_are_for_blocks_that_are_worth_them(monkeypatch):
    """Its weights are those of four LSTMs of 128: much work to pack, but little for a step."""
    model = rnngen.compile_text("x[t]: input\nW: param[730, 730]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h")
    monkeypatch.setenv("RNNGEN_THREADS", "4")
    x, params = np.ones(100, np.float32), model.init()
    streams = {threads: model.stream(params, threads=threads) for threads in (None, 1, 3)}
    idle = wait_for_threads()
    streams[None].step(x=1)
    alone = streams[1].run(x=x)["h"]
    assert thread_count() == idle
    np.testing.assert_array_equal(streams[3].run(x=x)["h"], alone)
    assert thread_count() == idle + 2
    with pytest.raises(ValueError, match="threads must be"):
        model.stream(params, threads=0)


def test_a_model_without_inputs_takes_a_number_of_steps():
    stream = rnngen.compile_text("a: param = 2\nn[0] = a\nn[t] = n[t-1] + 1\nreturn n").stream({"a": 2})
    assert [stream.step()["n"], *stream.run(3)["n"]] == [3, 4, 5, 6]
    with pytest.raises(TypeError, match="number of steps"):
        stream.run()


ECHOES = """
    x[t]: input[3]
    k[t]: onehot[4]
    E: param[3, 4]
    s0: param[3] = uniform(-1, 1)
    s[0] = s0
    s[t] = x[t] + 0.3 * s[t-1] - 0.2 * s[t-7] + 0.4 * s[t-40] + E @ k[t-9]
    M[t] = outer(s[t], x[t-13]) + 0.5 * M[t-5]
    return s, M
"""


def test_long_delays_in_blocks_of_any_size():
    """The blocks are shorter and longer than each delay, and go many times around its history."""
    model, random = rnngen.compile_text(ECHOES), np.random.default_rng(0)
    ends = np.cumsum(random.choice([0, 1, 1, 1, 2, 5, 7, 13, 39, 40, 41, 100], 200))
    inputs = {"x": random.normal(size=(ends[-1], 3)), "k": random.integers(4, size=ends[-1])}
    stream = model.stream(model.init())
    blocks = [stream.run(**at(inputs, slice(*span))) for span in zip([0, *ends], ends, strict=False)]
    for name, expected in forward(model, inputs, {}).items():
        np.testing.assert_array_equal(np.concatenate([each[name] for each in blocks]), expected)


@pytest.mark.parametrize("lost", [1, 8, 40, 300])
def test_a_call_that_is_interrupted_as_it_returns_changes_nothing(lost, monkeypatch):
    """A signal that comes during a short call is handled just after it, when its steps are already written."""
    model, random = rnngen.compile_text(ECHOES), np.random.default_rng(0)
    inputs = {"x": random.normal(size=(300, 3)).astype(np.float32), "k": random.integers(4, size=300)}
    stream = model.stream(model.init())
    stream.run(**at(inputs, slice(70)))
    call = stream._program.call

    def interrupted(*arguments):
        assert call(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stream._program, "call", interrupted)
        stream.run(**at(inputs, slice(lost)))
    rest = stream.run(**at(inputs, slice(70, None)))
    np.testing.assert_array_equal(rest["M"], forward(model, inputs, {})["M"][70:])


def test_a_step_allocates_nothing_like_its_delay():
    stream = rnngen.compile_text("x[t]: input\ny[t] = x[t] + 0.5 * y[t-4800]\nreturn y").stream({})
    stream.step(x=1)
    tracemalloc.start()
    try:
        stream.step(x=1)
        assert tracemalloc.get_traced_memory()[1] < 4800
    finally:
        tracemalloc.stop()


def test_looking_ahead_is_refused_by_its_equation():
    model = rnngen.compile_text("x[t]: input\na: param = 0.5\ng[t] = a * g[t+1] + x[t]\nreturn g")
    with pytest.raises(ValueError, match=r"cannot stream: `g\[t\] = a \* g\[t\+1\] \+ x\[t\]`"):
        model.stream(model.init())


def batched(arrays):
    return {name: np.asarray(array)[None] for name, array in arrays.items()}


@pytest.mark.parametrize("block", [1, 2, 5])
def test_the_state_is_that_of_a_call(model, inputs, block):
    stream = model.stream(model.init(), **HELD)
    for done in range(0, STEPS, block):
        expected = model.forward(model.init(), **batched(at(inputs, slice(done)) | HELD)).state
        state = stream.state
        assert list(state) == list(expected)
        for name, entry in state.items():
            np.testing.assert_array_equal(entry, expected[name][0], strict=True)
            entry[...] = 1  # which the stream must not see
        stream.run(**at(inputs, slice(done, done + block)))


@pytest.mark.parametrize("names", [(), ("h",), ("k", "S"), ("h", "k", "S")])
def test_entries_that_are_not_assigned_start_from_their_boundary_values(model, inputs, names):
    stream = model.stream(model.init(), **HELD)
    stream.run(**inputs)
    state = {name: stream.state[name] for name in names}
    expected = model.forward(model.init(), **batched(inputs | HELD), state=batched(state)).outputs["S"][0]
    late = model.stream(model.init())  # it gets the inputs per sequence only with its steps
    stream.state = late.state = state
    for name, entry in state.items():
        np.testing.assert_array_equal(stream.state[name], entry)
        entry[...] = 1
    np.testing.assert_array_equal(stream.run(**inputs)["S"], expected)
    np.testing.assert_array_equal(late.run(**inputs, **HELD)["S"], expected)
    stream.reset()
    np.testing.assert_array_equal(stream.run(**inputs)["S"], forward(model, inputs)["S"])


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"S": np.zeros((3, 3)), "z": 0}, "unknown entry 'z'"),
        ({"S": np.zeros((1, 3, 3))}, r"state S must have shape \(3, 3\)"),
        ({"S": np.zeros((3, 3)), "k": [0, 5]}, r"state k\[1\] is 5"),
        ([], "must be a dict"),
    ],
)
def test_a_refused_state_changes_nothing(model, inputs, state, message):
    stream = model.stream(model.init(), **HELD)
    stream.run(**at(inputs, slice(4)))
    with pytest.raises((ValueError, TypeError), match=message):
        stream.state = state
    np.testing.assert_array_equal(stream.run(**at(inputs, slice(4, None)))["S"], forward(model, inputs)["S"][4:])


@pytest.mark.parametrize("after", [0, 7])
@pytest.mark.parametrize("copied", [lambda stream: stream.copy(), copy.copy, copy.deepcopy])
def test_a_copy_goes_its_own_way(model, inputs, copied, after):
    stream = model.stream(model.init(), **HELD)
    stream.run(**at(inputs, slice(after)))
    other = copied(stream)
    assert other._tape is stream._tape
    for t in range(STEPS):
        stream.step(**at(inputs, -t))
    stream.reset(speaker=0)
    rest = other.run(**at(inputs, slice(after, None)))
    np.testing.assert_array_equal(rest["S"], forward(model, inputs)["S"][after:])


@pytest.mark.parametrize("shape", ["", "[2]"])
def test_the_state_remembers_what_its_entries_cannot_hold(shape):
    model = rnngen.compile_text(f"""
        x[t]: input{shape}
        a: param
        p[0] = exp(a)
        p[t] = (p[t-1] + p[t-2]) * exp(x[t])
        out[t] = log(p[t])
        return out
    """)
    x, params = np.full((12, *model.spec.inputs["x"].shape), -50.0), {"a": -200}
    expected, stream = model.forward(params, x=x[None]).outputs["out"][0], model.stream(params)
    for t in range(12):
        state, stream = pickle.loads(pickle.dumps(stream.state)), model.stream(params)
        assert list(state) == ["p"]
        assert not state["p"].any()
        stream.state = state
        np.testing.assert_array_equal(stream.step(x=x[t])["out"], expected[t])
    state["p"] += 1
    fresh = model.forward(params, x=x[None], state=batched(state)).outputs["out"][0]
    for stream.state in (state, dict(state)):
        np.testing.assert_array_equal(stream.run(x=x)["out"], fresh)
