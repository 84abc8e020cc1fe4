"""Operators within a step, along time, and around caches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.importing.onnx.elements import Elements
from rnngen.importing.onnx.spelling import spell
from tests.importing.graphs import Result, assert_same, noise, saved

# The shape of x, the nodes, and their weights.
IN_A_STEP = [
    (
        [1, 4, 9],
        "y = Conv <strides = [2], pads = [3, 1], dilations = [2], group = 2> (x, K, b)",
        {"K": (6, 2, 3), "b": (6,)},
    ),
    ([3, 2, 8], 'y = Conv <auto_pad = "SAME_LOWER"> (x, K)', {"K": (3, 2, 4)}),
    ([1, 2, 5, 6], "y = Conv <pads = [1, 1, 1, 1]> (x, K, b)", {"K": (3, 2, 3, 3), "b": (3,)}),
    ([2, 2, 4, 4, 4], "y = Conv <pads = [0, 1, 1, 0, 1, 0]> (x, K)", {"K": (1, 2, 2, 3, 2)}),
    ([1, 3, 3, 7], "y = Conv <group = 3, pads = [0, 1, 0, 1]> (x, K)", {"K": (3, 1, 3, 3)}),
    (
        [1, 4, 1, 9],
        "y = ConvTranspose <strides = [1, 2], pads = [0, 2, 0, 2], group = 2, output_padding = [0, 1]> (x, K, b)",
        {"K": (4, 3, 1, 5), "b": (6,)},
    ),
    ([1, 2, 3, 3], 'y = ConvTranspose <strides = [3, 2], auto_pad = "SAME_UPPER"> (x, K)', {"K": (2, 1, 3, 3)}),
    ([1, 2, 7, 6], "y = MaxPool <kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1> (x)", {}),
    ([1, 2, 9], "y = AveragePool <kernel_shape = [3], strides = [2], pads = [1, 1]> (x)", {}),
    (
        [1, 4, 5],
        "a = InstanceNormalization (x, g, b)\ny = LayerNormalization <axis = 1> (a, G)",
        {"g": (4,), "b": (4,), "G": (4, 5)},
    ),
    (
        [1, 3, 2],
        "v = Abs (g)\na = BatchNormalization (x, g, b, b, v)\ny = PRelu (a, s)",
        {"g": (3,), "b": (3,), "s": (3, 1)},
    ),
    (
        [2, 5],
        'a = Pad <mode = "reflect"> (x, p)\ny = Pad (a, q, c)',
        {"p": [0, 3, 1, 2], "q": [1, -1, 0, 1], "c": np.float32(2)},
    ),
    ([2, 3, 4], 'a = Softmax <axis = 1> (x)\ny = Einsum <equation = "...ij,kj,...ij"> (a, W, x)', {"W": (5, 4)}),
    ([2, 3, 4], "a = Transpose <perm = [0, 2, 1]> (x)\nb = MatMul (x, a)\ny = ReduceL2 <axes = [0, 2]> (b)", {}),
    (
        [3, 2],
        "a = Gemm <transA = 1, alpha = 0.5> (x, W, b)\nc = Selu (a)\ny = CumSum <exclusive = 1, reverse = 1> (c, n)",
        {"W": (3, 4), "b": (4,), "n": 1},
    ),
    ([9], "a = Div (x, q)\nb = Round (a)\ny = Mod <fmod = 1> (b, n)", {"q": np.float32(0.1), "n": np.float32(4)}),
    ([1, 16, 1], "y = STFT (x, n, w)", {"n": 4, "w": (8,)}),
    ([1, 6, 2], "y = DFT <inverse = 1> (x)", {}),
    ([4, 3], "i = ArgMax <axis = 1, keepdims = 0> (x)\ny = Gather (E, i)", {"E": (3, 2)}),
    (
        [2, 3],
        "p = Greater (x, z)\nq = Less (x, W)\nr = Or (p, q)\nf = Cast <to = 1> (r)\ny = Where (q, f, x)",
        {"z": np.float32(0.3), "W": (3,)},
    ),
]
# Here x is [B, 2, T].
OVER_TIME = [
    ("y = Conv <pads = [80, 0], dilations = [40]> (x, K, b)", "x[t-80]"),
    ("a = Conv <pads = [1, 1]> (x, K, b)\nc = Tanh (a)\ny = Add (c, x)", "x[t+1]"),
    ("a = Conv <pads = [2, 2]> (x, K, b)\ny = Slice (a, zero, back, two)", "x[t-2]"),
    ("a = Softmax (x)\nc = Mul (a, x)\ny = ReduceSum (c, two)", "total("),
    ("a = ReduceMean <axes = [2]> (x)\nc = ReduceMax <axes = [2]> (x)\ny = Sub (a, c)", "[T]"),
    ("a = Pad (x, late)\ny = Slice (a, zero, early, two)", "x[t-48]"),
    ("y = CumSum (x, axis)", "[t-1]"),
]


@pytest.mark.parametrize(("shape", "nodes", "weights"), IN_A_STEP)
def test_operators_within_a_step(tmp_path, shape, nodes, weights):
    result, x = Result(saved(tmp_path, f"net (float{shape} x) => (float[] y) {{ {nodes} }}", **weights)), noise(*shape)
    assert_same(result.ours(x=x.squeeze()[None]), result.theirs(x=x))


@pytest.mark.parametrize(("nodes", "read"), OVER_TIME)
def test_operators_along_time(tmp_path, nodes, read):
    weights = {"K": (2, 2, 3), "b": (2,), "zero": [0], "back": [-2], "two": [2], "axis": 2}
    weights |= {"late": [0, 0, 48, 0, 0, 0], "early": [-48]}
    result, x = (
        Result(saved(tmp_path, f"net (float[B, 2, T] x) => (float[] y) {{ {nodes} }}", **weights)),
        noise(1, 2, 99),
    )
    assert read in result.text
    assert_same(result.ours(x=x[0].T), [result.theirs(x=x)[0][0].T])


@pytest.mark.parametrize(("length", "read"), [(4, "[t-4]"), (50, "cache[t-1]")])
def test_a_cache_becomes_reads_of_earlier_steps_unless_it_is_long(tmp_path, length, read):
    text = f"""net (float[1, 2, 1] x, float[1, 2, {length}] cache) => (float[] y, float[1, 2, {length}] kept) {{
        a = Tanh (x)
        window = Concat <axis = 2> (cache, a)
        y = Conv (window, K)
        rest = Slice (window, one, end, two)
        kept = ScatterND (cache, first, rest) }}"""
    result = Result(saved(tmp_path, text, K=(3, 2, length + 1), one=[1], end=[999], two=[2], first=[[0]]))
    assert read in result.text
    x, cache, expected = noise(60, 1, 2, 1), np.zeros((1, 2, length), "float32"), []
    for step in x:
        y, cache = result.theirs(x=step, cache=cache)
        expected.append(y)
    assert_same(result.ours(x=x.squeeze()), [expected])


@pytest.mark.parametrize("steps", ["T", "4"])
def test_a_cache_beside_a_cell_is_kept_however_late_it_acts(tmp_path, steps):
    text = f"""net (float[{steps}, 1, 2] x, float[1, 1, 2] h, float[40, 1, 2] cache)
        => (float[] y, float[] hn, float[] cache_out) {{
        a, hn = RNN <hidden_size = 2> (x, W, W, , , h)
        window = Concat <axis = 0> (cache, x)
        late = Slice (window, zero, back, zero)
        cache_out = Slice (window, back, end, zero)
        b = Squeeze (a, one)
        y = Add (b, late) }}"""
    result = Result(saved(tmp_path, text, W=(1, 2, 2), zero=[0], one=[1], back=[-40], end=[2**62]))
    x, expected, h, cache = noise(48, 1, 2), [], np.zeros((1, 1, 2), "float32"), np.zeros((40, 1, 2), "float32")
    for block in np.split(x, 12):
        y, h, cache = result.theirs(x=block, h=h, cache=cache)
        expected.append(y)
    assert_same(result.ours(x=x[:, 0] if steps == "T" else x.reshape(12, 4, 2)), [expected])


def test_a_fixed_input_picks_a_branch(tmp_path):
    text = """net (float[2] x, int64 rate) => (float[] y) {
        fast = Equal (rate, high)
        y = If (fast) <then_branch = a () => (float[] p) { p = Tanh (x) },
                       else_branch = b () => (float[] q) { q = Det (x) }> }"""
    assert "y[t] = tanh(x[t])" in Result(saved(tmp_path, text, high=16000), fix={"rate": "16000"}).text


def test_an_operator_that_onnx_defines_by_others_is_spelled_out(tmp_path):
    result = Result(saved(tmp_path, "net (float[9] x) => (float[] y) { y = Shrink <bias = 0.1> (x) }", opset=18))
    assert_same(result.ours(x=noise(1, 9)), result.theirs(x=noise(9)))


def test_a_token_becomes_a_one_hot_input(tmp_path):
    text = "net (int64[T, 1] word) => (float[] y) { x = Gather (E, word)\ny = RNN <hidden_size = 3> (x, U, W) }"
    result, word = Result(saved(tmp_path, text, E=(5, 2), U=(1, 3, 2), W=(1, 3, 3))), np.array([4, 0, 2, 2])
    assert "word[t]: onehot[5]" in result.text
    assert_same(result.ours(word=word), result.theirs(word=word[:, None]))


@st.composite
def rearrangements(draw):
    """Element numbers of two values, after some of the moves that graphs make."""
    elements, rng = Elements(0), np.random.default_rng(draw(st.integers(0, 10**6)))
    values = [elements.new(name, (4, 6, 3)) for name in "ab"]
    numbers = values[0].numbers
    for _ in range(draw(st.integers(1, 4))):
        axis = rng.integers(numbers.ndim)
        length = numbers.shape[axis]
        numbers = [
            numbers.transpose(rng.permutation(numbers.ndim)),
            numbers.reshape(np.gcd(numbers.size, rng.integers(1, 13)), -1),
            numbers.take(np.arange(length)[rng.integers(length) :: rng.choice([-2, -1, 1, 2])], axis),
            numbers.take(rng.integers(length, size=3), axis),
            np.repeat(numbers, 2, axis),
            np.insert(numbers, rng.integers(length + 1, size=2), 0, axis),
            np.stack([numbers, np.resize(values[1].numbers, numbers.shape)], axis).reshape(-1, numbers.shape[-1]),
        ][rng.integers(7)]
    return elements, values, numbers


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(rearrangements())
def test_any_rearrangement_is_spelled_as_it_is(case):
    elements, values, numbers = case
    source = parse(
        f"x[t]: input\na: fixed[4, 6, 3]\nb: fixed[4, 6, 3]\ny[t] = x[t] + {spell(numbers, elements)}\nreturn y"
    )
    y = Reference(source).forward({value.name: value.numbers for value in values}, x=[[0]]).outputs["y"]
    np.testing.assert_array_equal(y[0, 0], numbers.astype(float), strict=True)


@pytest.mark.parametrize("first", [2**31 - 40, 2**32])
def test_the_numbers_of_elements_may_pass_32_bits(tmp_path, monkeypatch, first):
    text = """net (float[T, 1, 2] x) => (float[T, 1, 1, 3] y) {
        both = Concat<axis = 2>(x, x)
        y = GRU<hidden_size = 3>(both, U, W)
    }"""
    file, begin = saved(tmp_path, text, U=(1, 9, 4), W=(1, 9, 3)), Elements.__init__
    usual = Result(file).text

    def begin_late(self, steps):
        begin(self, steps)
        self.new("unread", (first,))

    monkeypatch.setattr(Elements, "__init__", begin_late)
    assert Result(file).text == usual
