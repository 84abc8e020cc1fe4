"""Layers whose text release 0.1.0 accepted, and today's language refuses, open and mean what they did.

Run as a script with that release, this writes the file. It is never written again.
"""

import dataclasses
import pickle
from pathlib import Path

import pytest

import rnngen
from rnngen.compiler.syntax import parse

torch = pytest.importorskip("torch")
SAVED = Path(__file__).parent / "saved" / "spellings" / "0.1.0.pt"

MODELS = {
    "shapes": '''"""Größe: v @ k.T and W**T are only text here."""
H = 2
x[t]: input[H]
W: param[H, H]
θ: param[H] = uniform(0.5, 0.9)
ρ: param = 0.7
start: param[H] = repeat(0.2, H) * (repeat(1, H) @ repeat(1, H).T)

def decay(v): return v**T
def score(q, k):
    return(q) @ k.T
def twice(q, k, gain=θ @ θ.T):
    return gain * score(q, k)

a, b = split(concat(W @ x[t], tanh(x[t])), 2)
o = θ * x[t]; row = b.T
h[0] = start * (θ @ θ.T) + θ**-T + o[1]
h[t] = tanh(twice(W, W) @ h[t-1] + decay(θ) * decay(ρ) + twice(a, b) + a[1])
s = θ @ a.T * θ @ row + sum(θ**T) + ((θ + b[2-1])  # é @ è
    @ (h
       ).T)
loss[t] = s**2 + h @ o.T
return h, s, o, b
assert θ @ o[1].T == sum(θ * o[1])
assert θ**T == decay(θ)
''',
    "names": """# Wᵀ and hₜ stay in a comment
D = 3
Dₕ = 1
x[t]: input[D]
W: param[Dh, D]
WT: param[Dₕ, Dₕ]
a: param
ａs: param[Dh]
def ｆ(vₜ, v): return taₙh(vt + v)
h = W @ x[t]
ht[t] = f(vₜ=Wᵀ @ hₜ[t-1], v=h * a) + aₛ * (h @ hₜ[t-1].T)
loss = sum(hₜ[T]**T)
return hₜ
""",
    "valid": """H = 2
x[t]: input[H]
Wₕ: param[H, H]
ϕ: param = 0.5
n = sum(x[t])
h[t] = tanh(Wₕ.T @ h[t-1] + x[t] * ϕ**T + n[1])
loss[t] = h.T @ h
return h
""",
}


def results(layer, x):
    outputs, state = layer(x)
    loss = layer.loss(x, state=state, lengths=[3, 2]).loss
    names, parameters = zip(*layer.named_parameters(), strict=True)
    return outputs, state, loss, dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))


def load():
    return torch.load(SAVED, weights_only=False)


@pytest.mark.parametrize("name", MODELS)
def test_runs_as_in_the_release(name):
    layer, x, expected = load()[name]
    for each in (layer, pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(results(each, x), expected, rtol=1e-12, atol=1e-12)


def test_only_refused_spellings_change():
    texts = {name: layer._kernel.text for name, (layer, _, _) in load().items()}
    assert texts["valid"] == MODELS["valid"]
    for name, text in texts.items():
        assert text.splitlines()[0] == MODELS[name].splitlines()[0]
    assert "h[0] = start * (dot(θ, θ.T)) + θ**-(1 * T) + o[1]\n" in texts["shapes"]
    assert "a[t], b[t] = split(" in texts["shapes"]
    assert "# é @ è\n" in texts["shapes"]


def test_the_upgraded_text_can_be_checked():
    report = rnngen.check(load()["shapes"][0])
    assert [verdict.status for verdict in (report.derivation, *report.claims)] == ["proved"] * 3


@pytest.mark.skipif(not "a\u200cb".isidentifier(), reason="this Python has no joiners in names")
def test_a_joiner_inside_a_name_stays_part_of_it():
    assert list(parse("a\u200cb: param\nab: param\nloss = a\u200cb * ab\u200c").declarations) == ["a\u200cb", "ab"]


def test_loading_builds_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    monkeypatch.setenv("RNNGEN_CACHE", str(tmp_path))
    assert list(load()) == list(MODELS)
    assert not list(tmp_path.iterdir())


def test_what_is_saved_now_is_not_migrated(layer, monkeypatch):
    saved = pickle.dumps([layer, load()])
    monkeypatch.setattr("rnngen.torch.kernel.upgraded", lambda *_: pytest.fail("migrated"))
    pickle.loads(saved)


def test_a_text_beyond_migration_opens_and_fails_when_called(layer, draw):
    layer._kernel = dataclasses.replace(layer._kernel, key="beyond", text="return nothing", format=1)
    opened = pickle.loads(pickle.dumps(layer))
    assert opened._kernel.format == 1
    with pytest.raises(rnngen.ModelError, match="unknown name 'nothing'"):
        opened(**draw())


def test_a_later_format_is_refused(layer):
    with pytest.raises(rnngen.RnngenError, match="a later release saved"):
        dataclasses.replace(layer._kernel, format=layer._kernel.format + 1)


def write():
    torch.manual_seed(0)
    saved = {}
    for name, text in MODELS.items():
        layer = rnngen.torch.Layer(rnngen.compile_text(text, dtype="float64"), **({"Dₕ": 2} if name == "names" else {}))
        x = torch.randn(2, 3, 3 if name == "names" else 2).double()
        saved[name] = layer, x, results(layer, x)
    torch.save(saved, SAVED)


if __name__ == "__main__":
    write()
