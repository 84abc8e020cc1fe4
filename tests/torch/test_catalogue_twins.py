"""Shipped cells and the larger examples match twins in plain PyTorch, in their output and in every gradient.

A twin takes one whole sequence, and where it can it takes another road than the cell's equations: attention in place
of a state, a transition matrix in place of a correction, or complex numbers in place of two series.
"""

import itertools
from pathlib import Path

import pytest

import rnngen

torch = pytest.importorskip("torch")
F = torch.nn.functional
EXAMPLES = Path(__file__).parents[2] / "examples/models"
LENGTHS = [7, 2, 5]


def heads(x, U):
    return F.linear(x, U.flatten(0, -2)).unflatten(-1, U.shape[:-1])


def short_conv(p, taps, b=None):
    """A causal convolution of each channel over time."""
    kernel = torch.stack(taps[::-1], dim=-1).reshape(-1, 1, len(taps))
    out = F.conv1d(p.flatten(1).T, kernel, b, padding=len(taps) - 1, groups=len(kernel))
    return F.silu(out.T[: len(p)]).reshape(p.shape)


def fading(log_decay):
    """[t, s, ...]: what is left at step t of that which step s wrote."""
    steps, summed = len(log_decay), log_decay.cumsum(0)
    causal = torch.ones(steps, steps).tril().reshape(steps, steps, *[1] * (summed.dim() - 1))
    return causal * (summed[:, None] - summed[None]).exp()


def gla(x, U_q, U_k, U_v, U_g, U_a1, U_a2, b_a, gain, W_o):
    q, k, v = (heads(x, U) for U in (U_q, U_k, U_v))
    left = fading(F.logsigmoid(heads(x @ U_a1.T, U_a2) + b_a) / 16)
    o = torch.einsum("thk,tshk,shk,shv->thv", q, left, k, v) * q.shape[-1] ** -0.5
    return (F.rms_norm(o, gain.shape, gain, 1e-5 / q.shape[-1]) * F.silu(heads(x, U_g))).flatten(1) @ W_o.T


def gated_deltanet(x, U_qkv, U_g, w0, w1, w2, w3, U_beta, U_d, b_d, A_log, gain, W_o):
    keys = len(gain) // 2
    q, k, v = short_conv(heads(x, U_qkv), [w0, w1, w2, w3]).split([keys, keys, 2 * keys], dim=-1)
    q, k = (a * torch.rsqrt(a.square().sum(-1, keepdim=True) + 1e-6) for a in (q, k))
    alpha = torch.exp(-A_log.exp() * F.softplus(F.linear(x, U_d, b_d)))[..., None, None]
    beta = torch.sigmoid(x @ U_beta.T)[..., None, None]
    transitions = alpha * (torch.eye(keys) - beta * k[..., None] * k[..., None, :])
    S, reads = x.new_zeros(*k.shape[1:], v.shape[-1]), []
    for transition, write, query in zip(transitions, beta * k[..., None] * v[..., None, :], q, strict=True):
        S = transition @ S + write
        reads.append((query[:, None] @ S).squeeze(1) * keys**-0.5)
    o = F.rms_norm(torch.stack(reads), gain.shape, gain, 1e-5 / keys)
    return (o * F.silu(heads(x, U_g))).flatten(1) @ W_o.T


def mamba2(x, U_xBC, U_z, w0, w1, w2, w3, b, U_d, b_d, A_log, skip, gain, W_o):
    states = (len(b) - len(gain)) // 2
    u, B, C = short_conv(x @ U_xBC.T, [w0, w1, w2, w3], b).split([len(gain), states, states], dim=-1)
    u = u.unflatten(1, (len(skip), -1))
    d = F.softplus(F.linear(x, U_d, b_d))
    o = torch.einsum("ts,tsh,sh,shp->thp", C @ B.T, fading(-d * A_log.exp()), d, u) + skip[:, None] * u
    return F.rms_norm(o.flatten(1) * F.silu(x @ U_z.T), gain.shape, gain, 1e-5) @ W_o.T


def rwkv7(x, U_r, U_k, U_v, U_w1, U_w2, U_a1, U_a2, U_g1, U_g2, b_w, b_a, k_u, k_a, r_k, gain, bias, W_o, **mixes):
    mixed = {name[-1]: torch.lerp(x, F.pad(x, (0, 0, 1, -1)), mix) for name, mix in mixes.items()}
    r, k, v = heads(mixed["r"], U_r), heads(mixed["k"], U_k), heads(mixed["v"], U_v)
    w = -F.softplus(-(heads(torch.tanh(mixed["w"] @ U_w1.T), U_w2) + b_w)) - 0.5
    a = torch.sigmoid(heads(mixed["a"] @ U_a1.T, U_a2) + b_a)
    g = heads(torch.sigmoid(mixed["g"] @ U_g1.T), U_g2)
    u, k = F.normalize(k * k_u, dim=-1), torch.lerp(k, k * a, k_a)
    transitions = torch.diag_embed(torch.exp(-w.exp())) - u[..., None] * (u * a)[..., None, :]
    S, reads = torch.zeros_like(transitions[0]), []
    for transition, write, query in zip(transitions, v[..., None] * k[..., None, :], r, strict=True):
        S = S @ transition + write
        reads.append((S @ query[..., None]).flatten())
    o = F.group_norm(torch.stack(reads), len(gain), gain.flatten(), bias.flatten(), 64e-5)
    bonus = torch.einsum("thk,hk,thk,thv->thv", r, r_k, k, v)
    return ((o + bonus.flatten(1)) * g.flatten(1)) @ W_o.T


def lru(x, nu, theta, B_re, B_im, C_re, C_im, U):
    log_lam = torch.complex(-nu.exp(), theta.exp())
    drive = torch.sqrt(1 - log_lam.exp().abs() ** 2) * torch.complex(x @ B_re.T, x @ B_im.T)
    s = (fading(log_lam.expand_as(drive)) * drive).sum(1)
    return (s @ torch.complex(C_re, C_im).T).real + x @ U.T


# With the constants, all different so that no two axes can be confused. NH does not divide H.
TWINS = {
    "gla": (gla, {"NH": 2, "R": 7}),
    "gated_deltanet": (gated_deltanet, {"NH": 2}),
    "mamba2": (mamba2, {"NH": 2, "N": 5, "P": 7}),
    "rwkv7": (rwkv7, {"NH": 2, "R": 3}),
    "lru": (lru, {"N": 5}),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_cell_matches_its_twin(name):
    twin, constants = TWINS[name]
    model = rnngen.compile(name, dtype="float64", D=6, H=9, **constants)
    params = {name: torch.tensor(value) + 0.1 * torch.randn(value.shape) for name, value in model.init(seed=0).items()}
    x, seed = (torch.randn(len(LENGTHS), max(LENGTHS), size).double() for size in (6, 9))
    leaves = {name: value.requires_grad_() for name, value in (params | {"x": x}).items()}
    h = torch.nn.utils.rnn.pad_sequence([twin(x[row, :n], **params) for row, n in enumerate(LENGTHS)], batch_first=True)
    expected = dict(zip(leaves, torch.autograd.grad(h, list(leaves.values()), seed), strict=True))

    layer = rnngen.torch.Layer(model)
    layer.load_state_dict(params)
    found = layer(x, lengths=LENGTHS).outputs["h"]
    leaves = dict(layer.named_parameters()) | {"x": x}
    gradients = dict(zip(leaves, torch.autograd.grad(found, list(leaves.values()), seed), strict=True))
    torch.testing.assert_close((found, gradients), (h, expected), rtol=1e-8, atol=1e-9)


def under(prefix, params):
    return {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)}


def moved(layer):
    """Its parameters, once none is left at a value such as 0 or 1 that would hide a term."""
    with torch.no_grad():
        for value in layer.parameters():
            value += 0.1 * torch.randn_like(value)
    return dict(layer.named_parameters())


def language_model(labels, params, layers):
    """The loss. The first step reads the label 0."""

    def norm(x, name):
        return F.layer_norm(x, x.shape[1:], params[f"{name}.gain"], params[f"{name}.bias"])

    x = params["E"][F.pad(labels, (1, -1))]
    for block in (f"blocks.{k}." for k in range(layers)):
        x = x + rwkv7(norm(x, f"{block}before_time"), **under(f"{block}time.", params))
        v, own = norm(x, f"{block}before_channels"), under(f"{block}channels.", params)
        x = x + F.relu(torch.lerp(v, F.pad(v, (0, 0, 1, -1)), own["mix"]) @ own["U"].T).square() @ own["W"].T
    return F.cross_entropy(norm(x, "final") @ params["V"].T, labels, reduction="sum")


def test_the_language_model_matches_its_twin():
    layer = rnngen.torch.Layer(EXAMPLES / "language_model.rnn", torch.float64, K=11, D=24, LAYERS=6, HEADS=8)
    params, x = moved(layer), torch.randint(11, (len(LENGTHS), max(LENGTHS)))
    ours = layer.loss(x, lengths=LENGTHS).loss
    theirs = sum(language_model(x[row, :n], params, 6) for row, n in enumerate(LENGTHS))
    found, expected = ((loss, torch.autograd.grad(loss, list(params.values()))) for loss in (ours, theirs))
    torch.testing.assert_close(found, expected, rtol=1e-7, atol=1e-8)


def tag_scores(words, params):
    """By PyTorch's own LSTM."""
    x = params["E"][words]
    for k in range(2):
        weights = {}
        for suffix, own in (("", under(f"h.{k}.right.", params)), ("_reverse", under(f"h.{k}.left.", params))):
            U, W, b = (torch.cat([own[f"{kind}_{gate}"] for gate in "ifgo"]) for kind in "UWb")
            packed = {"weight_ih": U, "weight_hh": W, "bias_ih": b, "bias_hh": 0 * b}
            weights |= {f"{name}_l0{suffix}": value for name, value in packed.items()}
        x = torch.func.functional_call(torch.nn.LSTM(x.shape[1], W.shape[1], bidirectional=True).double(), weights, x)[
            0
        ]
    return x @ params["V"].T + params["b"]


def test_the_tagger_agrees_with_a_list_of_all_paths():
    layer = rnngen.torch.Layer(EXAMPLES / "tagger.rnn", torch.float64, WORDS=9, TAGS=3, D=4, H=5).eval()
    params, lengths = moved(layer), [6, 1, 4, 3, 5]
    with torch.no_grad():
        params["V"] *= 5
        params["A"] += 2 * torch.randn(3, 3) - 3 * torch.eye(3)  # so that the best path changes its tag
    words, tags = torch.randint(9, (5, 6)), torch.randint(3, (5, 6))
    tags[0, ::5] = tags[2, 1:3] = tags[3] = -1
    decoded, theirs = layer(words, lengths=lengths).outputs["path"], 0
    for row, n in enumerate(lengths):
        paths, given = torch.tensor([*itertools.product(range(3), repeat=n)]), tags[row, :n]
        scores = tag_scores(words[row, :n], params)[range(n), paths].sum(1) + params["first"][paths[:, 0]]
        scores = scores + params["A"][paths[:, :-1], paths[:, 1:]].sum(1) + params["last"][paths[:, -1]]
        theirs += scores.logsumexp(0) - scores[((paths == given) | (given < 0)).all(1)].logsumexp(0)
        assert decoded[row].tolist() == paths[scores.argmax()].tolist() + [0] * (6 - n)
    assert len(decoded[0].unique()) > 1
    ours = layer.loss(words, tags, lengths=lengths).loss
    found, expected = ((loss, torch.autograd.grad(loss, list(params.values()))) for loss in (ours, theirs))
    torch.testing.assert_close(found, expected, rtol=1e-8, atol=1e-9)
