"""Each kind of stable form is proved, and a fault planted in the rewriting is found."""

from dataclasses import replace

import pytest

from rnngen.model import operations as ops
from rnngen.model.graph import Feed
from rnngen.proof import prove
from rnngen.stabilise import across_steps, scaled
from rnngen.syntax import parse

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
    "r = log(1 - softmax(a)) + log1p(-softmax(P @ a)[1])",
    "E = exp(M)\nr = diag(1 / sum(E, axis=1)) @ E",
    "r = -log(sum(softmax(m) * exp(-(a - m)**2 / 2) / sqrt(2 * pi)))",
    "r[t] = a[t] + log(exp(r[t-1]) @ P)",
    "r = log(cumsum(exp(a))) + log(expm1(a)) + log1p(sum(2**a))",
    "r = exp(a) / sqrt(sum(exp(a)**2)) + log(sigmoid(a)**m) + log(sum(where(m > 0, exp(a), 0))**5)",
    "r = log(exp(P) @ y) + log(stop_grad(softmax(a) * exp(m))) + log(concat(exp(a[t][:8]), 1))",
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
        (DELAY, across_steps.ScaledLines, "read"),
        (END, across_steps.ScaledLines, "read"),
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
def test_a_line_that_is_fed_something_else_fails(equations, part, spoil, monkeypatch):
    feeds = across_steps.ScaledLines.feeds

    def spoilt(*args):
        lines, identities = feeds(*args)
        return {line: spoil(feed) if part in line.series else feed for line, feed in lines.items()}, identities

    monkeypatch.setattr(across_steps.ScaledLines, "feeds", spoilt)
    assert verdict(equations).status == "failed"


def test_a_cap_on_a_term_that_counts_fails(monkeypatch):
    def capped_everywhere(op, *args, **attr):
        return ops.elementwise(op, *((args[0], scaled.ZERO) if op == "capped" else args), **attr)

    monkeypatch.setattr(scaled, "elementwise", capped_everywhere)
    assert "capped" in str(verdict(KINKS))
