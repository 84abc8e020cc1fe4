"""Backward passes and forward sensitivities that a person wrote are proved, and a slip in one is pointed at."""

import ast
import re
from pathlib import Path

import pytest

from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.proof import prove
from rnngen.proof.claims import Judge

PASSES = {path.stem: path.read_text("utf-8") for path in sorted((Path(__file__).parent / "passes").glob("*.rnn"))}
PASSES["char_rnn"] = (Path(__file__).parents[2] / "examples" / "backward.rnn").read_text("utf-8")


def check(text):
    return prove(parse(text), 3000)  # so that a busy machine changes no verdict


@pytest.mark.parametrize("name", PASSES)
def test_a_right_pass_is_proved(name):
    report = check(PASSES[name])
    assert report.claims and report.ok, report
    assert name == "garch_vector" or {verdict.details for verdict in report.claims} == {("for all sizes",)}


@pytest.mark.parametrize("name", ["char_rnn", "gru", "lstm"])
def test_the_weights_gradients_need_no_claim_about_the_deltas(name):
    report = check(re.sub(r"assert grad\(\w+\[t\]\).*", "", PASSES[name]))
    assert report.claims and report.ok, report


def one_term_mutants(text):
    """Each hand-written line with one term or factor dropped, a sign turned, a step moved or a transpose forgotten."""
    for line in re.findall(r"(?m)^(?:d\w+|raw|back)\[t\] = .*", text):
        name, _, right = line.partition(" = ")
        for part in (part for part in ast.walk(ast.parse(right)) if isinstance(part, ast.BinOp)):
            before, after, left = right[: part.col_offset], right[part.end_col_offset :], ast.unparse(part.left)
            if isinstance(part.op, ast.Add | ast.Sub | ast.Mult) and left != "t":
                yield text.replace(line, f"{name} = {before}({left}){after}")
            if isinstance(part.op, ast.Add | ast.Sub) and left != "t":
                turned = "-" if isinstance(part.op, ast.Add) else "+"
                yield text.replace(line, f"{name} = {before}({left} {turned} ({ast.unparse(part.right)})){after}")
        for slip in re.finditer(r"(?<=\b[chf]\[t)[-+]1|(?<=W_\w)\.T|(?<=Whh)\.T", right):
            yield text.replace(line, f"{name} = {right[: slip.start()]}{right[slip.end() :]}")


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "count"), [("char_rnn", 8), ("gru", 25), ("lstm", 40)])
def test_each_one_term_mutant_is_refuted(name, count):
    mutants = list(one_term_mutants(re.sub(r"(?m)^([DHKV]) = .*", r"\1 = 3", PASSES[name])))
    assert len(mutants) >= count
    for text in mutants:
        judge = Judge(analyse(parse(text)))
        place = next(k for k, (claim, *_) in enumerate(judge.model.claims) if "grad(h[t])" in claim.text)
        assert judge.verdict(place, 3000).status == "refuted", text


@pytest.mark.parametrize(
    ("name", "right", "wrong", "first", "shown"),
    [
        ("char_rnn", "Whh.T @ raw", "Whh @ raw", "grad(h[t])", ["term:  Whh @ raw[t+1]", "has:  Whh.T @ ((1 - h"]),
        ("char_rnn", " + Whh.T @ raw[t+1]", "", "grad(h[t])", ["lacks the derived term:  Whh.T @ ((1 - h[t+1]**2)"]),
        ("char_rnn", "(1 - h[t]**2)", "(1 - h[t])", "grad(h[t])", ["nothing derived:  raw[t] = (1 - h[t]) * dh[t]"]),
        ("char_rnn", "p[t] - y[t]", "p[t] + y[t]", "grad(o[t])", ["term:  y[t]", "has:  - y[t]"]),
        ("char_rnn", "raw[t+1]", "raw[t+1] + bh", "grad(h[t])", ["term:  bh", "has nothing in its place"]),
        ("lstm", "f[t+1] * dc", "f[t] * dc", "grad(c[t])", ["term:  f[t] * dc[t+1]", "has:  f[t+1] * grad(c[t+1])"]),
        ("lstm", "dc[t] * c[t-1]", "dc[t] * c[t]", "grad(h[t])", ["term:  W_f.T @ df[t+1]", "derived:  df[t] ="]),
        ("gru", "(h[t-1] - n[t])", "(n[t] - h[t-1])", "grad(h[t])", ["read at t+1, has the term:  W_z.T @ dz[t]"]),
        (
            "fused_lstm",
            "+ dcn[t+1]",
            "+ 2 * dcn[t+1]",
            "grad(W)",
            ["dc[t] starts out as grad(c[t])", "term:  2 * dcn[t+1]"],
        ),
        ("fused_lstm", "dh * o * (1", "h * o * (1", "grad(W)", ["nearly grad(c)", "term:  h * o * (1 - tanh(c)**2)"]),
        ("garch", "db[t] = s[t-1]", "db[t] = s[t]", "grad(b) ==", ["db[t] = s[t] + b * db[t-1]"]),
    ],
)
def test_the_first_claim_to_fail_is_named_with_its_term(name, right, wrong, first, shown):
    report = check(PASSES[name].replace(right, wrong, 1))
    verdict = report.claims[report.first_to_fail]
    assert f"assert {first}" in verdict.subject and "first claim to fail" in str(verdict), report
    assert all(part in str(verdict) for part in shown), verdict
    assert f"The first to fail is on {verdict.subject.partition(':')[0]}." in str(report)


def test_a_wrong_boundary_value_is_named():
    text = PASSES["char_rnn"].replace("assert", "raw[T+1] = bh\nassert", 1)
    assert "only at an end of the sequence\n           where it reads line 27:  raw[T+1] = bh" in str(check(text))


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [("garch", "1 + b * dw", "1 + a * dw"), ("garch", "dw[0] = 1 /", "dw[0] = 2 /"), ("rtrl", "W @ J", "W.T @ J")],
)
def test_a_wrong_sensitivity_is_refuted(name, right, wrong):
    assert check(PASSES[name].replace(right, wrong, 1)).claims[0].status == "refuted"


def test_a_pass_that_is_wrong_only_in_long_sequences_is_not_proved():
    text = PASSES["char_rnn"].replace("Whh.T @ raw[t+1]", "Whh.T @ raw[t+1] + where(T > 10**6, bh, 0)")
    assert Judge(analyse(parse(text))).verdict(1, 2).status == "undecided"


def test_a_claim_leans_on_an_invariant_before_it():
    text = "N = 4\nx[t]: input[N]\np[t] = softmax(x[t]) / 4 + 3 * p[t-1] / 4\np[0] = 1 / N\nreturn p\n"
    later = "assert total(log(sum(p[t]))) == 0\n"
    assert check(f"{text}assert sum(p[t]) == 1\n{later}").ok


@pytest.mark.parametrize(
    ("lemma", "claim"),
    [
        ("a == sqrt(a)**2", "where(T > 10**6, abs(a) - a, 0) == 0"),
        ("b == b / a * a", "where(T > 10**6, where(abs(a) > 0, 0, b), 0) == 0"),
    ],
)
def test_nothing_follows_from_a_claim_where_that_is_undefined(lemma, claim):
    text = f"x[t]: input\nw: param\na[t] = w * x[t]\nb[t] = a[t] + 1\nreturn b\nassert {lemma}\nassert {claim}"
    judge = Judge(analyse(parse(text)))
    assert [judge.verdict(place, 5).status for place in (0, 1)] == ["proved", "undecided"]
