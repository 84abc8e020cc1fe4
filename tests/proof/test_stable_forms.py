"""Each kind of stable form is proved, and a fault planted in the rewriting is found."""

from dataclasses import replace

import pytest

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Feed
from rnngen.compiler.stabilise import across_steps, scaled
from rnngen.compiler.syntax import parse
from rnngen.proof import prove

HEAD = "a[t]: input[9]\nm[t]: input[9]\nM[t]: input[9, 9]\ny[t]: onehot[9]\nP: param[9, 9]\n"
AXIS = "r = log(mean(exp(M), axis=0))"
TIME = "r = total(exp(a) * m) / total(exp(a))"
DELAY = "p = softmax(P @ a)\np[0] = 1/9\nr = -sum(y * log(p[t-1]))"
END = "p[t] = sigmoid(P @ a + p[t-1])\nr[0] = log(1 - dot(y[T], p[T])) + log(p[1])\nr[t] = r[t-1] * a"
RECURRENCE = "u[t] = (P.T @ u[t-1]) * exp(a)\nu[0] = 1\nr = log(sum(u[T]))"
BOUNDARY = "u[t] = u[t-1] * exp(a)\nu[0] = exp(P[0])\nr = log(u)"
KINKS = "r = log(max(abs(sum(m * exp(a))), 1e-9)) + 1 / min(exp(a), relu(m * exp(-a)))"
FORMS = [
    *(AXIS, TIME, DELAY, END, RECURRENCE, KINKS),
    BOUNDARY,
    "w = relu(m) * exp(a)\nr = sum(w * tanh(P @ a)) / sum(w)",
    "r = log(1 - softmax(a)) + log1p(-softmax(P @ a)[1])",
    "E = exp(M)\nr = diag(1 / sum(E, axis=1)) @ E",
    "r = -log(sum(softmax(m) * exp(-(a - m)**2 / 2) / sqrt(2 * pi)))",
    "r[t] = a[t] + log(exp(r[t-1]) @ P)",
    "r = log(cumsum(exp(a))) + log(expm1(a)) + log1p(sum(2**a))",
    "r = exp(a) / sqrt(sum(exp(a)**2)) + log(sigmoid(a)**m) + log(sum(where(m > 0, exp(a), 0))**5)",
    "r = log(exp(P) @ y) + log(stop_grad(softmax(a) * exp(m))) + log(concat(exp(a[t][:8]), 1))",
    "r = log(max(m[t][:3, None] * exp(M[t][:3]))) + log(min(exp(M[t][:, :2]) * relu(M[t][:, :2])))",
    "r = log(1 - softmax(M, axis=0)) + log(softplus(M))",
    'r = log(einsum("ij,jk,l->ikl", exp(M), exp(P), softmax(a)))',
    "r = log(sum(reshape(exp(M), 3, 3, 9), axis=(0, 2))) + log(max(exp(a))) + log(exp(a)[::3])",
    "r = log(conv(exp(M), exp(P[None, :, :2]), stride=2))",
]


def verdict(equations):
    return prove(parse(f"{HEAD}{equations}\nreturn r")).derivation


@pytest.mark.parametrize("equations", FORMS)
def test_a_form_is_proved(equations):
    found = verdict(equations)
    assert found.status == "proved" and "stable form(s) equal" in str(found)


def forgets_the_scale(form):
    return replace(form, exponent=scaled.ZERO)


def stops_the_gradient(form):
    return scaled.stop_grad(form)


def drops_the_factor(form):
    return replace(form, factor=scaled.ONE)


@pytest.mark.parametrize("fault", [forgets_the_scale, stops_the_gradient, drops_the_factor])
@pytest.mark.parametrize(
    ("equations", "owner", "name"),
    [
        (AXIS, scaled, "add_up"),
        (TIME, scaled, "total"),
        (KINKS, scaled, "extreme"),
        (DELAY, scaled.Scaled, "normalised"),
        (DELAY, across_steps.ScaledDelays, "read"),
        (END, across_steps.ScaledDelays, "read"),
    ],
)
def test_a_wrong_form_fails(equations, owner, name, fault, monkeypatch):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: fault(original(*args)))
    assert verdict(equations).status == "failed"


@pytest.mark.parametrize("equations", [DELAY, END, RECURRENCE, BOUNDARY])
def test_a_read_that_ignores_the_boundary_fails(equations, monkeypatch):
    monkeypatch.setattr(across_steps, "where_above", lambda a, b, then, otherwise: then)
    assert verdict(equations).status == "failed"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda feed: Feed(feed.source, ops.broadcast(ops.number(100), feed.source.shape)),
        lambda feed: Feed(ops.negated(feed.source), feed.boundary),
    ],
    ids=["boundary", "source"],
)
@pytest.mark.parametrize("part", ["factor", "exponent", "exists"])
@pytest.mark.parametrize("equations", [DELAY, BOUNDARY])
def test_a_delay_that_is_fed_something_else_fails(equations, part, spoil, monkeypatch):
    feeds = across_steps.ScaledDelays.feeds

    def spoilt(*args):
        delays, identities = feeds(*args)
        return {delay: spoil(feed) if part in delay.series else feed for delay, feed in delays.items()}, identities

    monkeypatch.setattr(across_steps.ScaledDelays, "feeds", spoilt)
    assert verdict(equations).status == "failed"


def test_a_cap_on_a_term_that_counts_fails(monkeypatch):
    cap = ops.CAPPED
    monkeypatch.setattr(ops, "CAPPED", lambda exponent, factor: cap(exponent, ops.ZERO))
    assert "capped" in str(verdict(KINKS))
