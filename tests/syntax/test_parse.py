"""What the parser makes of well-formed files."""

import subprocess
import sys
from fractions import Fraction

import pytest

from rnngen.compiler.ir.ops import BUILT_INS
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.tree import walk
from rnngen.compiler.syntax.vocabulary import CALLABLE, RESERVED
from rnngen.errors import ModelError

CLEAN = '''"""A cell."""
H = 4
x[t]: input[H]
def squash(v):
    return tanh(v)  # bounded
h[t] = squash(x[t] + h[t-1])
return h
'''


def meaning(source):
    equations = {name: [(e.op, e.attr) for e in walk(eq.value)] for name, eq in source.equations.items()}
    return source.doc, {name: d.shape for name, d in source.declarations.items()}, equations, source.outputs


def exact(expression, **settings):
    return parse(f"H = 8\na = {expression}\nreturn a", settings=settings).equations["a"].value.exact


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("    ", "\t").replace(" = ", "\t=\t"),
        "\ufeff" + CLEAN.replace("\n", " \t\r\n\r\n").replace("    ", "\t"),
        CLEAN.rstrip(),
        CLEAN.replace("# bounded", "# form feed \f, line separator \u2028 and a backslash \\"),
        CLEAN.replace("x[t] + h", "\n    x[t]\n    + h"),
    ],
    ids=["bom", "crlf", "cr", "tabs", "all", "no final newline", "odd comment", "continued"],
)
def test_layout_changes_nothing(text):
    assert meaning(parse(text)) == meaning(parse(CLEAN))


@pytest.mark.parametrize(
    ("pasted", "typed"),
    [
        ("a = −v ⊙ v – 1e−3 ∘ v ÷ 2", "a = -v * v - 1e-3 * v / 2"),
        (
            "a[t] = a[t−1] + where(v ≤ 0, v, where(v ≥ 1, 1, 0))",
            "a[t] = a[t-1] + where(v <= 0, v, where(v >= 1, 1, 0))",
        ),
        ("a\u00a0=\u2009tanh\u2061(v\u200b)\u202f+ 1\u200b.5\ufeff", "a = tanh(v) + 1.5"),
        ("a ＝ max（v，２）", "a = max(v, 2)"),
        ("a = Wᵀ @ W⊤ @ (W @ W)ᵀ @ 𝑊\u200bᵀ\u200b @ v", "a = W.T @ W.T @ (W @ W).T @ W.T @ v"),
        ("def f(M):\n\u00a0\u00a0return Mᵀ\na = f(W)", "def f(M):\n  return M.T\na = f(W)"),
        ("Wᵀ = 2 * W\nhₜ = v\nl·l = 1\na = Wᵀ @ hₜ * l·l", "WT = 2 * W\nht = v\nl·l = 1\na = WT @ ht * l·l"),
        ("def fᵀ(Wᵀ): return Wᵀ\na = fᵀ(W)", "def fT(WT): return WT\na = fT(W)"),
        ("bi = 1\na = bᵢ", "bi = 1\na = bi"),
    ],
    ids=ascii,
)
def test_pasted_characters_are_read_as_meant(pasted, typed):
    head = "W: param[2, 2]\nv: param[2]\nreturn a\n"
    assert meaning(parse(head + pasted)) == meaning(parse(head + typed))


def test_pasted_text_stays_as_it_was_typed():
    doc, equation = 'It\'s Wᵀ × h − \\"√2\\"\u00a0#', "a = (−v  # it's − × ²\n  ⊙ vᵀ)"
    text = f'"""{doc}"""\nv: param[2]; {equation}  # ⊗ "\nassert a ＝＝ a, "a × 1"\nreturn a'
    source = parse(text)
    assert (source.text, source.doc, source.equations["a"].text) == (text, doc.replace("\\", ""), equation)


def test_the_order_of_statements_changes_nothing():
    lines = ["G = 2 * H", "H = 3", "x[t]: input[G]", "a = tanh(x[t])", "h[t] = a[t-1] + a[1]", "return h"]
    assert meaning(parse("\n".join(lines))) == meaning(parse("\n".join(reversed(lines))))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", Fraction(3, 10)),
        ("10**20", 10**20),
        ("1_000.5e-3", Fraction(2001, 2000)),
        ("0x10", 16),
        ("(H + 3) // 4 + H % 3", 4),
        ("max(1, H // 16) * sqrt(H / 2)", 2),
        ("2**-H", Fraction(1, 256)),
        ("sqrt(H)", None),
    ],
)
def test_constants_are_exact(expression, value):
    assert exact(expression) == value


@pytest.mark.parametrize(("setting", "value"), [(3, 12), ("3", 12), (0.1, Fraction(2, 5)), ("1/8", Fraction(1, 2))])
def test_derived_constants_follow_a_setting(setting, value):
    assert exact("4 * H", H=setting) == value


def test_one_of_several_constants_on_a_line_may_read_another():
    assert parse("D, H = 3, 2 * D\nx: input[H]\nreturn x").declarations["x"].shape == (6,)


def test_a_bare_name_is_a_series_if_it_changes_with_t():
    source = parse("x[t]: input[2]\na = 2 * x\nb = a[t-1]\nc = a[T]\nd = total(a)\ne, f = a, c\ng = c[1]\nreturn a")
    assert {name for name in source.equations if source.is_series(name)} == {"a", "b", "e"}


@pytest.mark.parametrize(
    ("step", "read"),
    [("t", ("step", ("x", 0))), ("t-K-1", ("step", ("x", -3))), ("K+t", ("step", ("x", 2))), ("T", ("last", "x"))],
)
def test_steps_are_resolved(step, read):
    value = parse(f"K = 2\nx[t]: input\na = x[{step}]\nreturn a").equations["a"].value
    assert (value.op, value.attr) == read


def test_functions_have_defaults_keywords_several_results_and_their_own_names():
    function = "k = 10\nv = 100\ndef f(v, w=k):\n    v = v + 1\n    return v * w, v - w\n"
    equations = parse(function + "a, b = f(2)\nc = f(w=1, v=4)[1]\nreturn a").equations
    assert [equations[name].value.exact for name in "abc"] == [30, -7, 4]


@pytest.mark.parametrize(
    ("numpy", "plain"),
    [
        ("a = zeros((2, 3)) + ones([2, 3])", "a = zeros(2, 3) + ones(2, 3)"),
        ("a = reshape(v, (2, -1)) + reshape(v, shape=[2, 1])", "a = reshape(v, 2, -1) + reshape(v, 2, 1)"),
        ("a = transpose(W, axes=(1, 0)) + transpose(W)", "a = transpose(W, 1, 0) + W.T"),
        ("a = stack([v, v], axis=1) + concat((W, W))[:2]", "a = stack(v, v, axis=1) + concat(W, W)[:2]"),
        ("a = [[1, v[0]], v]", "a = stack(stack(1, v[0]), v)"),
        ("a = sum(W, 1, True)", "a = sum(W, keepdims=True, axis=1)"),
        ("a = v[None:None:-1]", "a = v[::-1]"),
        ("a = arange(1, 8, 2)", "a = arange(4) * 2 + 1"),
        ("[a, b] = [v, W]", "a, b = v, W"),
    ],
)
def test_numpys_spellings_are_read_as_the_plain_ones(numpy, plain):
    head = "W: param[2, 2]\nv: param[2]\nreturn a\n"
    assert meaning(parse(head + numpy)) == meaning(parse(head + plain))


@pytest.mark.parametrize(("call", "op"), [("max(W, 1)", "max"), ("max(W, axis=1)", "amax"), ("min(W)", "amin")])
def test_max_and_min_of_two_values_go_element_by_element(call, op):
    assert parse(f"W: param[2, 2]\na = {call}\nreturn a").equations["a"].value.op == op


@pytest.mark.parametrize("name", sorted({*CALLABLE, *BUILT_INS} - RESERVED))
@pytest.mark.parametrize(
    "text",
    [
        "$ = 3\na = 2 * $",
        "def $(v): return 2 * v\na = $(3)",
        "def f($): return 2 * $\na = f($=3)",
        "def f(v):\n    $ = v\n    return 2 * $\na = f(3)",
    ],
    ids=["constant", "def", "argument", "local"],
)
def test_a_name_of_the_file_hides_a_built_in_that_the_first_release_lacked(name, text):
    assert parse(text.replace("$", name) + "\nreturn a").equations["a"].value.exact == 6


def test_lists_and_transposes_work_where_their_functions_are_hidden():
    source = parse("stack = 1\ndef transpose(v): return v\na = [[stack]].T\nreturn a")
    assert [part.op for part in walk(source.equations["a"].value)] == ["name", "stack", "stack", "transpose"]


def test_a_sum_of_many_terms_is_not_nesting():
    assert exact(" + ".join(["1"] * 500)) == 500


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ("z[t]: input", "m.rnn:8:1: warning: no output and no loss reads z; use it or remove it"),
        ("V: param\nunused = V * h[t]", "m.rnn:8:1: warning: no output and no loss reads V"),
        ("A: fixed[2]\nassert A == A", "no output and no loss reads A"),
        ("h[T+1] = 1", "m.rnn:8:1: warning: nothing reads h[t+k], so no step sees this value; did you mean h[0]?"),
        ("a = transpose(outer(h, h), 0, 1)", "m.rnn:8:5: warning: transpose takes the axes in their new order"),
        ("g[t] = g[t+1]\ng[0] = 1", "did you mean g[T+1]?"),
    ],
)
def test_what_has_no_effect_is_a_warning(extra, warning):
    (given,) = parse(CLEAN + extra, "m.rnn").warnings
    assert warning in given


@pytest.mark.parametrize("extra", ["h0: param[H]\nh[0] = h0", "y[t]: input\nloss[t] = y[t]"])
def test_what_only_a_boundary_or_the_loss_reads_is_no_warning(extra):
    assert parse(CLEAN + extra).warnings == ()


@pytest.mark.parametrize("value", ["t", "where(t < T, 1, 0)", "where(2 * t < T, 1, 0)", "late(1)"])
def test_what_reads_the_step_is_a_series(value):
    assert parse(f"def late(v): return v * t\na = {value}\nreturn a").equations["a"].per_step


@pytest.mark.parametrize(("value", "exact"), [("len(ones(3, 2))", 3), ("ones(3, 2).shape[-1]", 2)])
def test_a_measured_size_is_a_constant(value, exact):
    assert parse(f"a = {value}\nreturn a").equations["a"].value.exact == exact


SCORED = "x[t]: input\nw: param\nh[t] = tanh(w * x[t] + h[t-1])\nloss[t] = h[t]**2\nreturn h\n"


def test_names_that_only_claims_read_are_set_apart():
    source = parse(f"{SCORED}d = grad(h[t])\ne[t] = d + e[t+1]\ne[T+1] = grad(w)\nassert e[T] == 0")
    assert source.equations.keys() == parse(SCORED).equations.keys() and not source.after
    assert list(source.workings.equations) == ["d", "e"] and list(source.workings.after) == ["e"]


@pytest.mark.parametrize(
    "lines", ["g = grad(w)\nh[0] = g", "x[0] = grad(w)", "def f(a):\n    return grad(w)\ng = f(1)"]
)
def test_the_model_cannot_read_a_gradient(lines):
    with pytest.raises(ModelError, match="grad belongs in a claim"):
        parse(SCORED + lines)


def test_parsing_imports_no_sympy():
    """A cache hit parses the model."""
    code = f"import sys\nfrom rnngen.compiler.syntax import parse\nparse({CLEAN!r})\nassert 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
