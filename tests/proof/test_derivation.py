"""The proof of the derivation holds for right adjoints, and fails for each kind of wrong one."""

import random
from dataclasses import replace

import pytest

from rnngen import limits
from rnngen.compiler.adjoints import adjoints as derive_adjoints
from rnngen.compiler.adjoints import whole_forward_mode
from rnngen.compiler.builder.locate import read_model, shipped
from rnngen.compiler.derivation import differentiate
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Feed, reachable
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.model import analyse
from rnngen.compiler.ordering import postorder
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax import parse
from rnngen.proof import check, prove
from rnngen.proof.derivation import prove_derivation

AUTOENCODER = """
x[t]: input[10]
word[t]: onehot[30]
mask: input[20]
U: param[20, 10]
E: param[20, 30]
W: param[20, 20]
V: param[10, 40]
start: param[20]
gain: param
A = W - W.T + gain * eye(20)
f[0] = tanh(start)
f[t] = tanh(U @ x[t] + E @ word[t-2] + A @ f[t-1] + gain * f[t-3]) * mask
g[T+1] = start
g[t] = relu(E @ word[t] + g[t+1] @ W) + f[t]
score[t] = exp(dot(f[t], start))
pooled = total(score[t] * g[t]) / total(score[t]) + total(f[t]) / T
d[0] = f[T] + g[1]
d[t] = 1 / (1 + exp(-W @ d[t-1] - pooled))
loss[t] = mean((V @ concat(d[t], g[t]) - x[t])**2) - log(d[t][0]) + sum(W**2)
return d, pooled, A
"""

FUNCTIONS = [
    *(f"{name}(a)" for name in ("tanh", "sigmoid", "relu", "softplus", "logsigmoid", "exp", "expm1", "log", "log1p")),
    *(f"{name}(a)" for name in ("sqrt", "abs", "sin", "cos", "softmax", "log_softmax", "cumsum", "stop_grad")),
    "a**b + a**3 + 2**a + a**-1.5 + a**c + a**100",
    "sigmoid(a) * b + (1 - sigmoid(a)) * tanh(a) + (1 - tanh(a)**2) * a",  # derivatives that are values too
    "max(c, concat(a, b, a * b, a + b, a - b, exp(a), exp(b), sin(a)))[:12]",  # many kinks of one scalar
    "a / b + c / a + a * a / pi",
    "tanh(outer(a, b).T @ a) - sin(outer(a, b).T @ b) + exp(outer(a, b).T @ cos(a))",  # one transpose, read thrice
    "min(a, b) + max(a, c) + clip(a, -1, b) + max(a, a)",
    "where(a >= b, sqrt(a), b) + where(a < 0, c, log(a))",
    "surrogate(where(a > 0, 1, 0), a / (1 + abs(a)))",
    "a * logsumexp(b) + mean(a) + a[t][3] * b[-1]",
    "diag(diag(a) @ M) + sum(M * b[:, None], axis=0) + mean(outer(a, b).T @ M, axis=1)",
    "repeat(a[2:6], 3) + concat(b[:7], c, a[8:]) + concat(M[:5], M[5:])[2]",
    "concat(a, b, a[t][:5])[::-1][:12] + sin(repeat(a[t][:3], 10))[15:27] * sin(repeat(a[t][:3], 10))[26]",
    "log(1 + exp(a)) + log(1 - sigmoid(b)) + log(sum(exp(a))) + exp(a) / sum(exp(a)) + log1p(exp(b))",
    "(exp(a) - exp(-a)) / (exp(a) + exp(-a)) + (exp(b) - 1) / (exp(b) + 1) + b * exp(a) / (1 + exp(a))",
    "1 / (1 + exp(-relu(1 / (1 + exp(a))))) + log(softmax(stop_grad(a) * b))[1]",
]


def adjoints_of(text):
    written = analyse(parse(text))
    return written, derive_adjoints(written)


def status(written, adjoints):
    return prove_derivation(written, adjoints, whole_forward_mode(stabilise(written)), limits.PROOF_SECONDS).status


@pytest.mark.parametrize("name", shipped())
def test_the_catalogue_is_proved(name):
    report = check(name)
    assert report.ok, report
    assert all(
        verdict.details[0].partition(":")[0] == "for all sizes" for verdict in (report.derivation, *report.claims)
    )


@pytest.mark.parametrize("formula", FUNCTIONS)
def test_every_operation_is_proved(formula):
    text = (
        f"x[t]: input[12]\nb: param[12]\nc: param\nM: param[12, 12]\na = x[t] + h[t-1]\nh[t] = b + {formula}\nreturn h"
    )
    report = prove(parse(text))
    assert report.ok, report


def test_passes_in_both_directions_are_proved():
    assert status(*adjoints_of(AUTOENCODER)) == "proved"


def test_a_stable_form_at_the_last_step_is_proved():
    text = "x[t]: input[9]\ny: onehot[9]\np[t] = softmax(x[t] + p[t-1])\nloss = -log(dot(y, p[T]))"
    assert "1 stable form(s)" in str(prove(parse(text)))


def test_a_deep_stack_costs_the_same_for_each_layer():
    def identities(layers):
        text = "h0[t]: input[64]\n"
        for n in range(1, layers + 1):
            text += f"W{n}: param[128, 128]\nz{n}, g{n} = split(W{n} @ concat(h{n - 1}[t], h{n}[t-1]), 2)\n"
            text += f"h{n}[t] = sigmoid(z{n}) * tanh(g{n})\nh{n}[0] = repeat(0, 64)\n"
        report = prove(parse(f"{text}return h{layers}"))
        assert report.ok
        return int(report.derivation.details[0].partition(": ")[2].split()[0])

    one, two = identities(1), identities(2)
    assert identities(20) == one + 19 * (two - one)


def test_many_picks_from_a_large_model_are_proved():
    text = "x[t]: input[1200]\nW: param[1200, 1200]\nh[t] = " + " + ".join(f"(W @ x[t])[{k}]" for k in range(150))
    report = prove(parse(text + "\nreturn h"))
    assert report.ok and "at the declared sizes" in str(report)


def planted(adjoint, target, wrong):
    """The adjoint with `wrong` for one of its own nodes, and for all that is computed from that."""
    new = {}
    for node in postorder(adjoint.adjoints.values(), lambda n: n.args):
        new[node] = wrong if node is target else node.op(*(new[arg] for arg in node.args))
    delays = {
        delay: Feed(new.get(feed.source, feed.source), new.get(feed.boundary, feed.boundary)) if delay.adjoint else feed
        for delay, feed in adjoint.delays.items()
    }
    return replace(adjoint, adjoints={node: new[g] for node, g in adjoint.adjoints.items()}, delays=delays)


def transposed(node):
    return node.args[0] if node.op.name == "transpose" and node.shape == node.shape[::-1] else None


def off_by_one(node):
    if node.op.name == "delayed":
        return ops.delayed(replace(node.op.delay, offset=node.op.delay.offset * 2))
    return None


FAULTS = {
    "a lost term": lambda n: ops.broadcast(n.args[0], n.shape) if n.op.name in ("add", "sub") else None,
    "a sign": lambda n: ops.NEG(n) if n.op.name in ("mul", "matmul", "outer") else None,
    "a transpose": transposed,
    "a step off by one": off_by_one,
    "a missing carry": lambda n: ops.zeros(n.shape) if n.op.name in ("delayed", "final") else None,
    "a missing total": lambda n: n.args[0] if n.op.name == "total" else None,
    "a total taken twice": lambda n: ops.total(n) if n.op.name == "total" else None,
    "a missing sum over the batch": lambda n: n.args[0] if n.op.name == "batch_sum" else None,
    "a division that cancels": lambda n: ops.DIV(ops.MUL(n, n), n) if n.op.name == "matmul" else None,
    "a root that is squared": lambda n: ops.MUL(ops.SQRT(n), ops.SQRT(n)) if n.op.name == "matmul" else None,
    "a lost cotangent": lambda n: ops.zeros(n.shape) if n.op.name == "cotangent" else None,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("model", ["elman", "lstm", "autoencoder"])
def test_a_planted_fault_fails(model, fault):
    written, adjoints = adjoints_of(AUTOENCODER if model == "autoencoder" else read_model(model).text)
    sites = []
    for objective, adjoint in adjoints.items():
        forward = set(reachable(adjoint.model.values.values(), adjoint.model.delays))
        wanted = (g for node, g in adjoint.adjoints.items() if node.level > Level.CONSTANT)
        nodes = postorder(wanted, lambda n, known=forward: () if n in known else n.args)
        sites += [(objective, n) for n in nodes if n not in forward and n.level > Level.CONSTANT and FAULTS[fault](n)]
    assert sites
    for objective, node in random.Random(fault).sample(sites, min(2, len(sites))):
        wrong = planted(adjoints[objective], node, FAULTS[fault](node))
        assert status(written, {objective: wrong}) == "failed", node


@pytest.mark.parametrize("fault", ["dropped", "too far", "same direction", "wrong source", "lost boundary"])
def test_a_fault_in_a_transposed_delay_fails(fault):
    written, adjoints = adjoints_of(AUTOENCODER)
    adjoint = adjoints["loss"]
    delay = next(key for key in adjoint.delays if key.adjoint and (key.series, key.offset) == ("f", 1))
    feed = adjoint.delays[delay]
    others = {key: value for key, value in adjoint.delays.items() if key != delay}
    delays = {
        "dropped": {},
        "too far": {replace(delay, offset=2): feed},
        "same direction": {replace(delay, offset=-1): feed},
        "wrong source": {delay: replace(feed, source=adjoint.gradient("f"))},
        "lost boundary": {delay: replace(feed, boundary=ops.zeros((20,)))},
    }[fault]
    assert status(written, {"loss": replace(adjoint, delays=others | delays)}) == "failed"


def test_a_lost_gradient_or_state_fails():
    written, adjoints = adjoints_of(AUTOENCODER)
    adjoint = adjoints["outputs"]
    kept = {node: g for node, g in adjoint.adjoints.items() if node is not adjoint.model.values["start"]}
    assert status(written, {"outputs": replace(adjoint, adjoints=kept)}) == "failed"
    assert status(written, {"outputs": replace(adjoint, states={})}) == "failed"


@pytest.mark.parametrize(
    ("formula", "put_for_it"),
    [
        ("1 / (1 + exp(w * x[t]))", "sigmoid(w * x[t])"),
        ("log(1 + exp(w * x[t]))", "softplus(w * x[t]) + 1e-20"),
        ("w * stop_grad(x[t])", "w * x[t]"),  # equal values, and another gradient
        ("relu(w * x[t])", "max(w * x[t], 0)"),  # another gradient at the kink
    ],
)
def test_a_wrong_stable_form_fails(formula, put_for_it):
    written, other = (analyse(parse(f"x[t]: input\nw: param\nh[t] = {f}\nreturn h")) for f in (formula, put_for_it))
    assert status(written, {"outputs": differentiate(other, "outputs")}) == "failed"


def test_a_fault_in_a_branch_that_only_the_declared_sizes_take_fails():
    written, adjoints = adjoints_of("x[t]: input[12]\nh[t] = where(cumsum(repeat(1, 12)) > 8, x**2, x)\nreturn h")
    assert status(written, adjoints) == "proved"
    adjoint = adjoints["outputs"]
    taken = next(n for n in adjoint.adjoints.values() if n.op.name == "where" and n.args[1].op.name == "cotangent")
    assert status(written, {"outputs": planted(adjoint, taken, ops.zeros(taken.shape))}) == "failed"


def test_a_count_that_the_gradient_shares_with_the_model_is_proved():
    report = prove(parse("x[t]: input[12]\nc: param\nloss[t] = sum(x[t] + c) + x[t][0] * sum(repeat(1, 12))"))
    assert report.ok, report


def test_a_wrong_convention_at_a_kink_fails():
    written, adjoints = adjoints_of("x[t]: input[5]\nh[t] = relu(x[t])\nreturn h")
    adjoint = adjoints["outputs"]
    test = next(n for n in postorder(adjoint.adjoints.values(), lambda n: n.args) if n.op.name == "where")
    loose = ops.where({ops.GT: ops.GE, ops.LT: ops.LE}[test.args[0].op](*test.args[0].args), *test.args[1:])
    assert status(written, {"outputs": planted(adjoint, test, loose)}) == "failed"


def test_a_fault_in_a_branch_that_only_a_large_count_of_data_takes_fails():
    text = "x[t]: input[5]\nh[t] = where(sum(where(x[t] > 0, 1, 0)) > 4, x**2, x)\nreturn h"
    written, adjoints = adjoints_of(text)
    assert status(written, adjoints) == "proved"
    adjoint = adjoints["outputs"]
    taken = next(n for n in adjoint.adjoints.values() if n.op.name == "where" and n.args[1].op.name == "cotangent")
    assert status(written, {"outputs": planted(adjoint, taken, ops.zeros(taken.shape))}) == "failed"
