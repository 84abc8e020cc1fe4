"""Claims in many spellings: the true are proved, the false refuted, and the nearly true never proved."""

import random
import re
from decimal import Decimal
from functools import cache
from pathlib import Path

import pytest

from rnngen.compiler.builder.locate import read_model
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.explain import explain
from rnngen.proof import prove
from rnngen.proof.samples.instance import DECLARED
from rnngen.proof.samples.numeric import Run, Sample

AWKWARD = Path(__file__).parents[1] / "explain" / "models"

ELMAN = """
D = 5
H = 12
K = 7
x[t]: input[D]
y[t]: onehot[K]
U: param[H, D]
W: param[H, H]
V: param[K, H]
b: param[H]
h0: param[H]
h[0] = h0
a[t] = U @ x[t] + W @ h[t-1] + b
h[t] = tanh(a[t])
o[t] = V @ h[t]
yhat[t] = softmax(o[t])
loss[t] = -sum(y[t] * log(yhat[t]))
n[t] = n[t-1] + 1
running[t] = running[t-1] + x[t]
twice[t] = twice[t-1] + 2 * x[t]
ahead[t] = ahead[t+1] + x[t]
p[t] = softmax(x[t]) / 4 + 3 * p[t-1] / 4
p[0] = repeat(1 / D, D)
"""

KINKS = """
x[t]: input[6]
w: param[6]
a[t] = w * x[t] + r[t-1]
r[t] = relu(a[t])
c[t] = clip(r[t] - w, -1, 1)
u[t] = c[t] + 0.5
spike[t] = surrogate(where(u[t] > 0, 1, 0), sigmoid(u[t]))
z[t] = x[t] * spike[t]
wide[t] = concat(a[t], w, x[t], u[t], c[t], z[t], r[t] - 1)
loss[t] = sum(z[t] * stop_grad(z[t]))
"""

DELAYS = """
x[t]: input
k: param
g: param
start: param
e[0] = start
e[t] = x[t] + k * e[t-1] + g * e[t-3]
far[t] = e[t] + g * far[t-90]
loss = far[T] ** 2
"""

TRUE = {
    ELMAN: [
        "grad(yhat[t]) == -y[t] / yhat[t]",
        "grad(o[t]) == exp(o[t]) / sum(exp(o[t])) - y[t]",
        "grad(h[t]) == (yhat[t] - y[t]) @ V + (grad(h[t+1]) * (1 - h[t+1]) * (1 + h[t+1])) @ W",
        "grad(h[t]) == V.T @ yhat[t] - V.T @ y[t] + (diag(1 - tanh(a[t+1])**2) @ W).T @ grad(h[t+1])",
        "grad(h[t-1]) == V.T @ (yhat[t-1] - y[t-1]) + W.T @ grad(a[t])",
        "grad(h[t+1]) == V.T @ grad(o[t+1]) + W.T @ grad(a[t+2])",
        "grad(h[t]) == V.T @ grad(o[t]) + W.T @ ((1 - h[t+1]**2) * (V.T @ grad(o[t+1]) + W.T @ grad(a[t+2])))",
        "2 * grad(h[t]) == grad(h[t]) + V.T @ grad(o[t]) + W.T @ grad(a[t+1])",
        "grad(a[t]) == 4 * grad(h[t]) / (exp(a[t]) + exp(-a[t]))**2",
        "grad(a[t]) == 4 * sigmoid(2 * a[t]) * sigmoid(-2 * a[t]) * grad(h[t])",
        "grad(x[t]) == U.T @ grad(a[t])",
        "grad(h0) == W.T @ grad(a[1])",
        "grad(loss[t]) == 1",
        "grad(n[t]) == 0",
        "sum(grad(o[t])) == 0",
        "grad(W).T == total(outer(h[t-1], grad(a[t])))",
        "grad(W) == total(grad(a[t])[:, None] * h[t-1][None, :])",
        "grad(W) == total(outer(grad(a[t+1]), h[t])) + outer(grad(a[1]), h0)",
        "grad(W) == total(outer((1 - h[t+1]**2) * grad(h[t+1]), h[t])) + outer((1 - h[1]**2) * grad(h[1]), h0)",
        "grad(V) == total(outer(yhat[t], h[t])) - total(outer(y[t], h[t]))",
        "W.T @ grad(b) == total(W.T @ grad(a[t]))",
        "grad(b) == T * total(grad(a[t]) / T)",
        "total(h[t] - h[t-1]) == h[T] - h0",
        "total(x[t+1]) == total(x[t]) - x[1]",
        "total(x[t] * x[t-2]) == total(x[t+2] * x[t])",
        "tanh(total(a[t] + h[t])) == tanh(total(a[t]) + total(h[t]))",
        "total(h[t])**2 == total(h[t] * total(tanh(a[t])))",
        "total(h[t] - total(h[t]) / T) == 0",
        "total(sum(y[t])) == T",
        "total(sigmoid(a[t]))**2 == total((1 + tanh(a[t] / 2)) / 2)**2",
        "sum(y[t]) == 1",
        "y[t] * y[t] == y[t]",
        "outer(y[t], y[t]) == diag(y[t])",
        "y[t-1]**2 == y[t-1]",
        "sum(yhat[t]) == 1",
        "loss[t] == logsumexp(o[t]) - dot(y[t], o[t])",
        "loss[t] == -log(dot(y[t], yhat[t]))",
        "softmax(o[t] + 3) == exp(log_softmax(o[t]))",
        "sqrt(a[t])**2 == a[t]",
        "sqrt(a[t]**2) == abs(a[t])",
        "sqrt(exp(a[t])) == exp(a[t] / 2)",
        "sqrt(8) == 2 * sqrt(2)",
        "1 / sqrt(1 + a[t]**2) == (1 + a[t]**2)**-0.5",
        "softplus(a[t]) - softplus(-a[t]) == a[t]",
        "logsigmoid(a[t]) == log(1 - sigmoid(-a[t]))",
        "log1p(expm1(a[t])) == a[t]",
        "log(1 - h[t]**2) == log(1 - h[t]) + log(1 + h[t])",
        "tanh(sigmoid(a[t])) == tanh(1 - 1 / (1 + exp(a[t])))",
        "sin(a[t] + b)**2 + cos(a[t] + b)**2 == 1",
        "sin(2 * a[t]) == 2 * sin(a[t]) * sin(a[t] + pi / 2)",
        "2**a[t] == exp(a[t] * log(2))",
        "mean(h[t]) == sum(h[t]) / 12",
        "mean(h[t] - mean(h[t])) == 0",
        "sum(eye(H)) == H",
        "sum(eye(H)) == 11 + 1",
        "concat(h[t][:5], h[t][5:]) == h[t]",
        "cumsum(h[t])[-1] == sum(h[t])",
        "sum(repeat(h[t], 4)) == 4 * sum(h[t])",
        "n[T] == T",
        "running[T] == total(x[t])",
        "ahead[1] == running[T]",
        "twice[t] == 2 * running[t]",
        "sum(p[t]) == 1",
        "where(T >= 1, h[t], 0) == h[t]",
        "relu(exp(a[t])) == exp(a[t])",
        # Rounding makes these look false, in the same way at 60 digits and at 120.
        "where(x[t] / 3 * 3 >= x[t], 1, 0) == 1",
        "where(log(exp(b)) > b, 1, 0) == 0",
        "where(x[t] + exp(-50)**8 > x[t], 1, 0) == 1",
        "(x[t] + exp(50)**8) - exp(50)**8 == x[t]",
    ],
    KINKS: [
        "grad(a[t]) == where(a[t] > 0, grad(r[t]), 0)",
        "grad(a[t]) == where(r[t] <= 0, 0, 1) * grad(r[t])",
        "r[t] == (a[t] + abs(a[t])) / 2",
        "r[t] == max(0, a[t])",
        "r[t] == where(a[t] >= 0, a[t], 0)",
        "relu(r[t]) == r[t]",
        "c[t] == max(min(r[t] - w, 1), -1)",
        "max(a[t], w) + min(a[t], w) == a[t] + w",
        "spike[t]**2 == spike[t]",
        "sum(max(wide[t], 0)) == sum(wide[t] + abs(wide[t])) / 2",  # many separate kinks
        "grad(z[t]) == z[t]",
        "grad(u[t]) == grad(spike[t]) * sigmoid(u[t]) * (1 - sigmoid(u[t]))",
        "total(grad(a[t]) * x[t]) - grad(w) == total(grad(r[t]) - grad(a[t+1]))",
    ],
    DELAYS: [
        "grad(e[t]) == grad(far[t]) + k * grad(e[t+1]) + g * grad(e[t+3])",
        "grad(far[T]) == 2 * far[T]",
        "grad(k) == total(grad(e[t]) * e[t-1])",
        "grad(g) == total(grad(e[t]) * e[t-3] + grad(far[t]) * far[t-90])",
        "grad(x[t-1]) * x[t-1] == grad(e[t-1]) * x[t-1]",
    ],
}

FALSE = {
    ELMAN: [
        "grad(h[t]) == V.T @ grad(o[t]) + W @ grad(a[t+1])",
        "grad(h[t]) == V.T @ grad(o[t]) + diag(1 - h[t+1]**2) @ W.T @ grad(h[t+1])",
        "grad(h[t]) == V.T @ grad(o[t])",  # true at the last step only
        "grad(yhat[t]) == 0",
        "grad(o[t]) == yhat[t] - y[t] + 1e-20",
        "grad(o[t]) == (yhat[t] - y[t]) * (1 + 10**-200)",
        "grad(W) == total(outer(grad(a[t+1]), h[t]))",  # forgets the first step
        "grad(W) == total(outer(grad(a[t]), h[t]))",
        "grad(loss[t+1]) == 1",  # true but for the last step
        "sum(y[t-1]) == 1",
        "sum(yhat[t+1]) == 1",
        "h[t+1] == tanh(U @ x[t+1] + W @ h[t] + b)",
        "total(x[t+1]) == total(x[t])",
        "total(h[t]**2) == total(h[t])**2",
        "min(T, 5) == T",
        "min(n[t], 49) == n[t]",
        "x[t-50] == 0",
        "h[t] == h[t] + 1e-20 * relu(T - 100)",
        "(T - 1) * (T - 2) * (T - 3) * (T - 4) * (T - 5) == 0",
        "sqrt(a[t]**2) == a[t]",
        "min(x[t], 1000) == x[t]",
        "where(abs(x[t] - 7) < 1e-6, 0, x[t]) == x[t]",
        "where(x[t] > 0, 1, 0) == where(x[t] >= 0, 1, 0)",
        "where(y[t] > 0, 1, 0) == where(y[t] >= 0, 1, 0)",
        "relu(b - 12) == relu(b - 2)",  # true if the size 12 were 2, as a number too
        "sum(eye(H)) == 2",
        "sum(eye(H)) == 3",
        "1e-20 * (sum(eye(H)) - 2) * (sum(eye(H)) - 3) == 0",
        "mean(h[t]) == sum(h[t]) / 2",
        "h[t][2] == h[t][-1]",
        "sum(h[t]) == h[t][0] + h[t][1]",
        "sum(repeat(h[t], 4)) == 2 * sum(h[t])",
        "twice[t] == 2 * running[t] + 1e-20",
        "sum(p[t]) == 1 + 1e-20 * relu(n[t] - 9)",
        "pi == 3.14159265358979323846264338327950288",
    ],
    KINKS: [
        "grad(a[t]) == grad(r[t])",
        "grad(z[t]) == 2 * z[t]",
        "grad(u[t]) == 0",
        "sum(max(wide[t], 0)) == sum(abs(wide[t]))",
        "where(x[t] < 0, expm1(x[t]) / expm1(x[t]) - 1, where(x[t] > 0, 0, -1)) == 0",
        "where(r[t] > 0, 1, 0) == where(r[t] >= 0, 1, 0)",
        "where(a[t] > 0, a[t] / r[t], 0) == 1",
        "where(a[t] > 0, 1 / where(a[t] > 0, 1, 0), 0) == 1",
    ],
    DELAYS: [
        "grad(g) == total(grad(e[t]) * e[t-3])",  # true up to T = 90
        "far[t] == e[t]",
        "grad(e[t]) == grad(far[t]) + k * grad(e[t+1]) + g * grad(e[t+2])",
    ],
}


def judge(model, *claims, seconds=3000):  # so that a busy machine changes no verdict
    return prove(parse(model + "".join(f"assert {claim}\n" for claim in claims)), seconds)


@cache
def verdicts(model):
    claims = TRUE[model] + FALSE[model]
    return dict(zip(claims, judge(model, *claims).claims, strict=True))


def cases(table):
    return [pytest.param(model, claim, id=claim) for model, claims in table.items() for claim in claims]


@pytest.mark.parametrize(("model", "claim"), cases(TRUE))
def test_a_true_claim_is_proved(model, claim):
    assert verdicts(model)[claim].status == "proved", verdicts(model)[claim]


@pytest.mark.parametrize(("model", "claim"), cases(FALSE))
def test_a_false_claim_is_refuted(model, claim):
    assert verdicts(model)[claim].status == "refuted", verdicts(model)[claim]


@pytest.mark.parametrize(
    "claim",
    [
        "min(n[t], 10**9) == n[t]",
        "where(T > 10**6, 0, h[t]) == h[t]",
        "x[t-60000] == 0",
        "where(abs(x[t][0] * x[t][1] - pi) < 1e-15, 1, 0) == 0",
        "where(T > 10**6, relu(sum(repeat(1, H)) - 8), 0) == 0",  # true at small sizes
        "where(T > 10**6, relu(sum(repeat(1, H)) - 8 - b[0]**2), 0) == 0",
        "where(T > 10**6, relu(sum(softmax(b) + 1) - 8), 0) == 0",
        "where(T > 10**6, sum(repeat(b, 4)) - 2 * sum(b), 0) == 0",  # true of a repeat by 2
        "log(-1 - x[t]**2) == log(-1 - x[t]**2)",  # defined nowhere
    ],
)
def test_what_fails_only_out_of_a_samples_reach_is_not_proved(claim):
    report = judge(ELMAN, claim, seconds=1.5)
    assert report.claims[0].status == "undecided", report
    assert not report.ok


def test_what_the_time_limit_cuts_short_is_undecided():
    report = judge(ELMAN, "grad(b) == total(grad(a[t]))", "x[t] == x[t]", seconds=1e-6)
    for verdict in (report.derivation, *report.claims):
        assert verdict.status == "undecided" and "within" in str(verdict)


def test_a_claim_too_large_to_expand_is_undecided():
    parts = ["x[t][0]", "x[t][1]", "x[t][2]", "x[t][3]", "x[t][4]", "b[0]", "b[1]"]
    forward, backward = " + ".join(parts), " + ".join(reversed(parts))
    (verdict,) = judge(ELMAN, f"({forward})**60 == (({backward})**2)**30", seconds=2).claims
    assert verdict.status == "undecided"


def test_a_time_limit_is_positive():
    with pytest.raises(ValueError, match="positive"):
        judge(ELMAN, seconds=0)


def test_a_refutation_shows_enough_digits_and_the_derived_formula():
    shown = str(verdicts(ELMAN)["grad(o[t]) == yhat[t] - y[t] + 1e-20"])
    left, right = (re.search(rf" {side} += (\S+)", shown)[1] for side in ("  left", "  right"))
    assert abs(Decimal(right) - Decimal(left) - Decimal("1e-20")) < Decimal("1e-21")
    assert "grad(o[t]) == yhat[t] - y[t]" in shown.split("derived:")[1]


def test_slices_at_typed_positions_are_proved_at_the_declared_sizes():
    model = """
x[t]: input[64]
W: param[384, 160]
z[t] = W @ concat(x[t], h[t-1])
h[t] = sigmoid(z[t][:96]) * tanh(z[t][96:192]) + z[t][192:288] * z[t][288:]
h[0] = repeat(0, 96)
loss[t] = mean(h[t]**2)
"""
    report = judge(
        model, "grad(h[t]) == h[t] / 48 + (W.T @ grad(z[t+1]))[64:]", "grad(x[t]) == W[:, :64].T @ grad(z[t])"
    )
    assert report.ok, report
    assert report.claims[0].details == ("at the declared sizes",)


@pytest.mark.parametrize("name", ["elman", "lstm", "gru"])
def test_derived_lines_are_proved_and_their_mutants_refuted(name):
    model = with_loss(name, D=5, H=6)
    lines = explain(parse(model)).claims()
    generator = random.Random(name)
    slips = [(" - ", " + "), (" + ", " - "), ("t+1", "t"), ("t-1", "t"), ("**2", ""), ("== ", "== 1.001 * ")]
    mutants = [line.replace(*generator.choice([s for s in slips if s[0] in line]), 1) for line in lines]
    report = judge(model, *lines, *mutants)
    assert len(lines) >= 8
    assert [verdict.status for verdict in report.claims] == ["proved"] * len(lines) + ["refuted"] * len(lines), report


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["layernorm_lstm", "lif", "mlstm", "narx", "on_lstm", "slstm"])
def test_derived_lines_of_other_cells_are_proved(name):
    model = with_loss(name, D=2, H=3)
    report = judge(model, *explain(parse(model)).claims())
    assert report.claims and report.ok, report


@pytest.mark.thorough
@pytest.mark.parametrize("path", sorted(AWKWARD.glob("*.rnn")), ids=lambda path: path.stem)
def test_derived_lines_of_awkward_models_are_proved(path):
    model = path.read_text(encoding="utf-8")
    report = judge(model, *explain(parse(model)).claims())
    assert report.claims and report.ok, report


def test_a_classifiers_recurrence_holds_with_its_own_step_test_only():
    model = (AWKWARD / "classifier.rnn").read_text(encoding="utf-8")
    carried, last = "W.T @ ((1 - h[t+1]**2) * grad(h[t+1]))", "V.T @ grad(o)"

    def claim(test):
        return f"grad(h[t]) == where({test}, {carried}, {last})"

    assert claim("t < T") in explain(parse(model)).claims()
    true = [claim(test) for test in ("t < T", "t + 1 <= T", "T - 1 >= t", "1 + t < T + 1")]
    false = [claim(test) for test in ("t < T - 1", "t <= T", "t >= T", "t > 1", "t < 9")]
    false.append(f"grad(h[t]) == where(t < T, {last}, {carried})")
    statuses = [verdict.status for verdict in judge(model, *true, *false).claims]
    assert statuses == ["proved"] * len(true) + ["refuted"] * len(false)


@pytest.mark.parametrize("comparison", ["<", "<=", ">", ">="])
def test_a_step_test_agrees_with_a_series_that_counts_the_steps(comparison):
    pairs = [(step, bound) for step in ("t", "t-2", "t+1") for bound in ("T", "T-2", "T+1", "3", "-1")]
    tests = [f"{a} {comparison} {b}" for pair in pairs for a, b in (pair, pair[::-1])]
    claims = "".join(f"assert where({test}, 1, 0) == where({test.replace('t', 'n')}, 1, 0)\n" for test in tests)
    model = analyse(parse(f"n[t] = n[t-1] + 1\nreturn n\n{claims}"))
    run = Run(model.delays, DECLARED, Sample(6, (), ()))
    assert [claim.text for claim, left, right in model.claims if run.steps(left) != run.steps(right)] == []


@pytest.mark.parametrize(
    ("claim", "status"),
    [
        ("total(where(t < T, 1, 0)) == T - 1", "proved"),
        ("total(where(t >= T, b * h[t], 0)) == b * h[T]", "proved"),
        ("where(t < T - 70, x[t+71], 0) == x[t+71]", "proved"),
        ("where(t < 40, x, x + 1e-20) == x", "refuted"),
        ("total(where(t < T, x, 0)) == total(where(t > 1, x, 0))", "refuted"),
        ("where(t < T, total(x), 0) == total(where(t < T, x, 0))", "refuted"),
        # These hold at small sizes, and in short sequences.
        ("where(T > 9, sum(repeat(1, H)), 2) == 2", "refuted"),
        ("where(b[0] > 50, sum(repeat(1, H)), 2) == 2", "refuted"),
        ("where(t > 7, max(sum(repeat(1, H)), 8), 8) == 8", "refuted"),
        ("(T - 3) * (sum(repeat(1, H)) - 2) == 0", "refuted"),
        ("(sum(repeat(1, H)) - 2) * n[t-9] == 0", "refuted"),
        ("(sum(repeat(1, H)) - 2) * (sum(repeat(1, H)) - 3) * x[t-9] == 0", "refuted"),
        ("(sum(repeat(1, H)) - 2) * (sum(repeat(1, H)) - 3) * (T - 3) == 0", "refuted"),
        ("where(T > 9, 1e-20 * (sum(repeat(1, H)) - 2), 0) == 0", "refuted"),
    ],
)
def test_step_tests_and_counts_that_a_branch_hides(claim, status):
    assert judge(ELMAN, claim).claims[0].status == status


def with_loss(name, **sizes):
    text = re.sub(r"(?m)^assert .*", "", read_model(name).text)
    for size, value in sizes.items():
        text = re.sub(rf"(?m)^{size} = .*", f"{size} = {value}", text)
    if name != "elman":
        text += "label[t]: onehot[4]\nR: param[4, H]\nloss[t] = -sum(label[t] * log(softmax(R @ h[t])))\n"
    return text


WIDE = "x[t]: input[64]\nw: param[64]\nM: param[64, 64]\nh[t] = tanh(w * x[t] + h[t-1])\nreturn h\n"
POSITIVES = "sum(where(w > 0, 1, 0))"
RARE = "where(abs(w * x[t] - pi) < 1e-15, 1, 0)"  # no sample makes one of these 1


@pytest.mark.parametrize(
    "claim",
    [
        f"relu({POSITIVES} - 50) == 0",
        f"sqrt(({POSITIVES} - 50)**2) == 50 - {POSITIVES}",
        "min(sum(where(x[t] > 0, 1, 0)), 60) == sum(where(x[t] > 0, 1, 0))",
    ],
)
def test_a_count_of_data_is_refuted_at_the_declared_sizes(claim):
    assert judge(WIDE, claim).claims[0].status == "refuted"


@pytest.mark.thorough
@pytest.mark.parametrize(
    "claim",
    [
        f"relu(sum({RARE}) - 50) == 0",
        f"relu(cumsum({RARE}) - 50) == 0",
        f"relu(outer({RARE}, {RARE}) @ {RARE} - 50) == 0",
        f"relu(sum({RARE} * (sin(w)**2 + cos(w)**2)) - 50) == 0",
        f"where(mean({RARE}) > 0, where(mean({RARE}) < 0.1, 1, 0), 0) == 0",
        f"where(softmax(0 * w) < 0.1, {RARE}, 0) == 0",
        " * ".join(f"(sum({RARE}) - {k})" for k in range(5)) + " == 0",
    ],
)
def test_a_count_that_no_sample_reaches_is_not_proved(claim):
    assert judge(WIDE, claim, seconds=2).claims[0].status == "undecided"


@pytest.mark.parametrize(
    "claim",
    [
        "relu(M @ w) == (abs(M @ w) + w @ M.T) / 2",
        "relu(sum(exp(w))) == sum(exp(w))",
        "abs(softmax(w)) == softmax(w)",
        "max(sum(2 * w), 0) == 2 * relu(cumsum(w)[-1])",
        "sum(softmax(relu(M @ w))) == 1",
    ],
)
def test_what_holds_whatever_a_sum_reaches_is_proved(claim):
    (verdict,) = judge(WIDE, claim).claims
    assert verdict.status == "proved", verdict


@pytest.mark.parametrize("cell", ["relu(A)", "clip(A, -1, 1)", "abs(A)", "max(A, 0.1 * (A))", "relu(A - mean(A))"])
def test_derived_lines_of_kinked_cells_are_proved(cell):
    model = "x[t]: input[20]\ny[t]: onehot[9]\nU: param[64, 20]\nW: param[64, 64]\nV: param[9, 64]\n"
    model += f"h[t] = {cell.replace('A', 'W @ h[t-1] + U @ x[t]')}\nloss[t] = -sum(y[t] * log(softmax(V @ h[t])))\n"
    report = judge(model, *explain(parse(model)).claims())
    assert report.claims and report.ok, report
    assert "for all sizes" in str(report.derivation)


@pytest.mark.parametrize(
    "difference",
    [
        "where(sin(w) < 0, 1, where(sqrt(sin(w))**2 > 0.5, 1, 0)) - where(sin(w) > 0.5, 1, 0)",
        "where(exp(w) < 1e-30, 1, relu(sqrt(exp(w) - 1e-30)**2)) - relu(exp(w) - 1e-30)",
        "relu(-sum(w**(2 * x[t])))",
        "sum(where(w**(2 * x[t]) >= 0, 0, 1))",
    ],
)
def test_no_sign_is_taken_from_what_may_be_undefined(difference):
    assert judge(WIDE, f"where(T > 10**6, {difference}, 0) == 0", seconds=2).claims[0].status == "undecided"


def test_a_gradient_with_an_infinite_slope_in_it_is_undefined_there():
    model = "a: param\nx[t]: input\nr = relu(a)\nloss[t] = x[t] * sqrt(r)**2\n"
    assert judge(model, "grad(r) == total(x[t])").ok
