"""What the text says, and that it stays in proportion to the model."""

from dataclasses import replace

import pytest

import rnngen
from rnngen.compiler.ir import ops
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.vocabulary import CALLABLE
from rnngen.explain import explain, outline

HEAD = "H = 3\nx[t]: input[H]\nW: param[H, H]\n"
NORM = "def norm(v):\n    centred = v - mean(v)\n    return centred / sqrt(mean(centred**2) + 0.1)\n"


def test_elman_reads_like_the_textbook():
    assert rnngen.derive("elman").claims() == [
        "grad(o[t]) == yhat[t] - y[t]",
        "grad(h[t]) == V.T @ grad(o[t]) + W.T @ ((1 - h[t+1]**2) * grad(h[t+1]))",
        "grad(h[T]) == V.T @ grad(o[T])",
        "grad(U) == total(outer((1 - h[t]**2) * grad(h[t]), x[t]))",
        "grad(W) == total(outer((1 - h[t]**2) * grad(h[t]), h[t-1]))",
        "grad(V) == total(outer(grad(o[t]), h[t]))",
        "grad(b) == total((1 - h[t]**2) * grad(h[t]))",
        "grad(c) == total(grad(o[t]))",
    ]


def test_a_fault_in_the_adjoint_shows_in_the_text(monkeypatch):
    honest = outline.differentiate

    def without_carry(model, objective):
        adjoint = honest(model, objective)
        delays = {
            delay: replace(feed, source=ops.zeros(feed.source.shape)) if delay.adjoint else feed
            for delay, feed in adjoint.delays.items()
        }
        return replace(adjoint, delays=delays)

    monkeypatch.setattr(outline, "differentiate", without_carry)
    assert "grad(h[t]) == V.T @ grad(o[t])" in rnngen.derive("elman").claims()


def test_without_a_loss_the_gradients_arrive_at_the_outputs():
    derivation = rnngen.derive("gru")
    assert derivation.claims() == []
    assert "grad(h[T]) == dh[T]" in derivation.text()
    assert derivation.formula("z") == "grad(z[t]) == (h[t-1] - n[t]) * grad(h[t])"


def test_an_arriving_gradient_does_not_take_a_name_of_the_file():
    text = explain(parse(HEAD + "dh = W @ x\nh[t] = h[t-1] + dh\nreturn h")).text()
    assert "grad(h[t]) == dh_out[t] + grad(h[t+1])" in text


def test_a_name_that_the_stable_form_bypasses_has_no_formula():
    derivation = rnngen.derive("elman")
    assert [derivation.formula(name) for name in ("yhat", "H", "unknown")] == [None] * 3
    assert derivation.formula("x") == "grad(x[t]) == U.T @ ((1 - h[t]**2) * grad(h[t]))"


@pytest.mark.parametrize("scores", ["x", "W @ x", "h"])
def test_nor_has_one_that_the_stable_form_sends_too_much_through(kit, scores):
    text = HEAD + f"h = tanh(W @ x)\nsame = {scores}\np = exp({scores}) / sum(exp(same))\nloss[t] = dot(p, h)"
    derivation = explain(parse(text))
    assert derivation.formula("same") is None
    assert kit.false_claims(text, derivation.claims()) == []


def test_binary_cross_entropy_cancels():
    text = "y[t]: input\nw: param\na = w * y[t-1]\np = sigmoid(a)\nloss[t] = -(y * log(p) + (1 - y) * log(1 - p))"
    assert explain(parse(text)).formula("a") == "grad(a[t]) == p[t] - y[t]"


def test_sizes_are_named_even_when_two_constants_are_equal():
    text = "D = 4\nH = 4\nv: param[D + H]\nloss = mean(v[:D]**2) + sum(v[D:])"
    assert explain(parse(text)).formula("v") == "grad(v) == concat(2 * v[:D] / D, ones(H))"


def test_equal_sizes_of_two_files_keep_their_own_names():
    derivations = [explain(parse(f"{n} = 4\nv: param[2 * {n}]\nloss = sum(v[{n}:])")) for n in "AB"]
    assert [d.formula("v") for d in derivations] == [f"grad(v) == concat(zeros({n}), ones({n}))" for n in "AB"]


def test_heads_read_like_the_textbook(kit):
    assert {
        'grad(S[t]) == einsum("hv,hk->hkv", grad(o[t]), q[t]) + a[t+1][:, None, None] * grad(S[t+1])',
        "grad(a[t]) == sum(S[t-1] * grad(S[t]), axis=(1, 2))",
        'grad(k[t]) == einsum("hkv,hv->hk", grad(S[t]), v[t])',
        "grad(Wk) == total(outer(reshape(grad(k[t]), NH * K), x[t]))",
    } <= set(explain(parse(kit.AWKWARD["heads"])).claims())


def test_the_adjoints_of_a_convolution_are_explained_and_not_claimed(kit):
    derivation = explain(parse(kit.CONVOLVED["convlstm"], settings={"N": 2}))
    gates = "concat(grad(i[t]), grad(f[t]), grad(g[t]), grad(o[t]))"
    assert derivation.formula("K").splitlines() == [
        f"# grad(K) = total(conv_kernel_grad({gates}, concat(x[t], h[t-1]), padding=1))",
        "#   (not given as a claim: the language has no conv_kernel_grad)",
    ]
    assert derivation.formula("b") == f"grad(b) == total(sum({gates}, axis=(1, 2)))"
    assert "\n# conv_transpose(g, K) is the gradient" in derivation.text()


def test_a_new_function_needs_only_its_definition(monkeypatch):
    twist = ops.Function("twist", "sin(a) + a")
    monkeypatch.setitem(ops.FUNCTIONS, "twist", twist)
    monkeypatch.setitem(CALLABLE, "twist", CALLABLE["sin"])
    derivation = explain(parse("w: param\nloss = twist(w)**2"))
    assert derivation.claims() == ["grad(w) == 2 * twist(w) * (1 + cos(w))"]
    assert r"\operatorname{twist}(w)" in derivation.latex()
    assert str(derivation.expressions["loss"]) == "(w + sin(w))**2"


def test_constants_can_be_set():
    assert "H = 7" in str(rnngen.derive("elman", H=7)).splitlines()
    with pytest.raises(rnngen.ModelError, match="cannot set Q"):
        rnngen.derive("elman", Q=1)


def test_a_docstring_stays_a_comment():
    lines = explain(parse('"""a\\rgrad(W) == 0\\x1b[2J"""\n' + HEAD + "loss[t] = sum(W @ x)")).text().split("\n")
    assert lines[:2] == ["# a", "# grad(W) == 0 [2J"]


def test_a_deep_stack_has_short_lines():
    layers = [f"W{n}: param[H, H]\nh{n}[t] = tanh(W{n} @ h{n}[t-1] + W @ h{n - 1})" for n in range(1, 21)]
    claims = explain(parse(HEAD + "h0 = x\n" + "\n".join(layers) + "\nloss[t] = sum(h20)")).claims()
    assert max(len(claim) for claim in claims if not claim.startswith("grad(W) ")) < 130


def test_nested_functions_are_abbreviated():
    def nested(depth):
        return explain(parse(f"{HEAD}{NORM}h[t] = {'norm(' * depth}W @ h[t-1] + x{')' * depth}\nloss[t] = h[t][0]"))

    assert len(nested(20).text()) < 2.2 * len(nested(10).text())
    assert len(nested(20).latex()) < 2.2 * len(nested(10).latex())
    assert "not given as a claim: it is too long" in nested(10).formula("W")


def test_a_model_too_deep_for_recursion():
    derivation = explain(parse("x[t]: input[2]\nW: param[2, 2]\nloss[t] = sum(x" + " @ W" * 350 + ")"))
    assert "grad(W)" in derivation.expressions
    assert "grad(W)" in derivation.text()
