"""Values of any rank: each construct's value and gradients against PyTorch, and the shapes of recurrences."""

import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rnngen.compiler.reference import Reference, Rounding
from rnngen.compiler.syntax import parse

NAMES = "abcd"
ROWS = 3

# The operands' shapes, an expression, and the same in PyTorch.
TWINS = [
    ([(2, 1, 4), (1, 3, 4), ()], "where(a > b, a * c, b / 2)", "torch.where(a > b, a * c, b / 2)"),
    ([(2, 3, 4), (2, 4, 5)], "a @ b", "a @ b"),
    ([(2, 1, 3, 4), (1, 5, 4, 1)], "a @ b", "a @ b"),
    ([(2, 3, 4), (4,)], "a @ b", "a @ b"),
    ([(3,), (2, 5, 3, 4)], "a @ b", "a @ b"),
    *(
        (shapes, f'einsum("{subscripts}", {operands})', f'torch.einsum("{subscripts}", {operands})')
        for subscripts, shapes in [
            ("hkv,hk->hv", [(2, 3, 4), (2, 3)]),
            ("hk, hv -> hkv", [(2, 3), (2, 4)]),
            ("bA,Ac", [(2, 3), (3, 4)]),
            ("ba,Z", [(2, 3), (4,)]),
            ("...k,k...j->j...", [(2, 3, 4), (4, 3, 5)]),
            ("i...,...", [(2, 1, 3), (4, 1)]),
            ("iij,j->ij", [(3, 3, 2), (2,)]),
            ("iji", [(3, 2, 3)]),
            ("ij,k->i", [(2, 3), (4,)]),
            ("ik,kj->ij", [(2, 1), (3, 4)]),
            ("hi,hi->h", [(1, 3), (4, 3)]),
            (",i->i", [(), (3,)]),
            ("i,ij,jk,k->", [(2,), (2, 3), (3, 4), (4,)]),
            ("hi,hj,hij->h", [(2, 3), (2, 4), (2, 3, 4)]),
        ]
        for operands in [", ".join(NAMES[: len(shapes)])]
    ),
    ([(3, 4, 2)], "trace(a)", "a.diagonal(0, 0, 1).sum(-1)"),
    ([(2, 3, 4)], "reshape(a, 4, -1, 1)", "a.reshape(4, -1, 1)"),
    ([(2, 3, 4)], "transpose(a, 1, -1, 0)", "a.permute(1, 2, 0)"),
    ([(2, 3, 4)], "a.T + transpose(a)", "2 * a.permute(2, 1, 0)"),
    ([(2, 3), (2, 3)], "stack(a, b, a, axis=-2)", "torch.stack([a, b, a], -2)"),
    ([(), ()], "[[1, a], [b, a]]", "torch.stack([a**0, a, b, a]).reshape(2, 2)"),
    ([(2, 3, 4), (2, 1, 4)], "concat(a, b, axis=1)", "torch.cat([a, b], 1)"),
    ([(2, 3, 4)], "split(a, 2, axis=-1)[1]", "a[..., 2:]"),
    ([(2, 3, 4)], "repeat(a, 2, axis=1)", "a.repeat_interleave(2, 1)"),
    ([(2, 3, 4)], "pad(a, 1, 2, axis=-2)", "F.pad(a, (0, 0, 1, 2))"),
    ([(5, 3, 6)], "a[1::2, ..., None, -2]", "a[1::2, ..., None, -2]"),
    ([(5, 3, 6)], "a[::-2, 1, 4:0:-1]", "a.flip(0, 2)[::2, 1, 1:5]"),
    ([(2, 3, 4)], "reshape(transpose(a[:, ::2], 2, 0, 1), -1)", "a[:, ::2].permute(2, 0, 1).flatten()"),
    ([(2, 3, 4)], "tril(a) + 2 * triu(a, 2) + tril(a, -1)", "a.tril() + 2 * a.triu(2) + a.tril(-1)"),
    ([(2, 3)], "a * arange(3)[None] + ones(2, 3) + zeros(2, 1)", "a * torch.arange(3) + 1"),
    ([(2, 3, 4)], "sum(a, axis=(0, -1), keepdims=True)", "a.sum((0, -1), keepdim=True)"),
    ([(2, 3, 4)], "mean(a, axis=(2, 1)) + mean(a)", "a.mean((2, 1)) + a.mean()"),
    ([(2, 3, 4)], "max(a, axis=1) + min(a)", "a.amax(1) + a.amin()"),
    ([(2, 3)], "max(concat(a, a[:1], a), axis=0, keepdims=True)", "torch.cat([a, a[:1], a]).amax(0, keepdim=True)"),
    ([(2, 3, 4)], "logsumexp(900 * a, axis=(0, 2))", "(900 * a).logsumexp((0, 2))"),
    ([(2, 3, 4)], "softmax(a + 900, axis=1) + log_softmax(900 * a, axis=0)", "a.softmax(1) + (900 * a).log_softmax(0)"),
    ([(2, 3, 4)], "cumsum(a, axis=-2)", "a.cumsum(-2)"),
    *(
        ([image, kernel], f"conv(a, b, {options})", f"F.conv{len(image) - 1}d(a, b, {options})")
        for image, kernel, options in [
            ((2, 7), (3, 2, 3), ""),
            ((4, 12), (6, 2, 3), "stride=2, padding=3, dilation=2, groups=2"),
            ((1, 5), (1, 1, 4), "padding='same'"),
            ((3, 5, 6), (3, 1, 2, 3), "padding='same', dilation=(3, 2), groups=3"),
            ((2, 8, 6), (3, 2, 3, 1), "stride=(3, 2), padding=(0, 1)"),
            ((2, 3, 3), (1, 2, 3, 3), "padding='valid'"),
        ]
    ),
]


def declared(shapes, kinds):
    sizes = [str(list(shape)) if shape else "" for shape in shapes]
    return "".join(f"{name}: {kind}{size}\n" for name, kind, size in zip(NAMES, kinds, sizes, strict=False))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("shapes", "expression", "twin"), TWINS, ids=[case[1] for case in TWINS])
def test_against_pytorch(shapes, expression, twin):
    """With each operand shared by the batch, and with one for each sequence."""
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    for kinds in itertools.product(("param", "input"), repeat=len(shapes)):
        model = Reference(parse(f"{declared(shapes, kinds)}o = {expression}\nreturn o"))
        params, inputs = {}, {}
        for name, kind, shape in zip(NAMES, kinds, shapes, strict=False):
            (params if kind == "param" else inputs)[name] = random.normal(size=(ROWS,) * (kind == "input") + shape)
        tensors = {name: torch.tensor(value, requires_grad=True) for name, value in (params | inputs).items()}
        rows = [tensors | {name: tensors[name][row] for name in inputs} for row in range(ROWS)]
        expected = torch.stack([eval(twin, {"torch": torch, "F": torch.nn.functional}, row) for row in rows])
        seed = random.normal(size=expected.shape)
        expected.backward(torch.tensor(seed))

        outputs, _, pullback = model.vjp(params, lengths=[1] * ROWS, **inputs)
        assert model.shapes["o"] == expected.shape[1:]
        assert_allclose(outputs["o"], expected.detach(), rtol=1e-9, atol=1e-12)
        g = pullback({"o": seed}, inputs=True)
        for name, gradient in (g.params | g.inputs).items():
            assert_allclose(gradient, tensors[name].grad, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("shapes", "expression", "twin"), TWINS, ids=[case[1] for case in TWINS])
def test_no_sequences_and_rounding(shapes, expression, twin):
    source = parse(f"{declared(shapes, ['input'] * len(shapes))}o = {expression}\nreturn o")
    exact, rounded = Reference(source), Reference(source, Rounding("float32", 1, 0))
    for rows in (0, 2):
        random = np.random.default_rng(0)
        inputs = {name: random.normal(size=(rows, *shape)) for name, shape in zip(NAMES, shapes, strict=False)}
        expected, found = (model.forward({}, lengths=[1] * rows, **inputs).outputs["o"] for model in (exact, rounded))
        assert found.shape == (rows, *exact.shapes["o"])
        assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
        assert not rows or not np.array_equal(found, expected)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("shapes", "expression"),
    [
        ([(3, 2, 4), (1, 4, 2)], "a @ b"),
        ([(3, 2, 4), (4,)], "a @ b"),
        ([(3, 2, 4), (2,), (4,)], 'einsum("hkv,k,v->h", a, b, c)'),
        ([(3, 2), (2, 2)], 'einsum("hk,kk->hk", a, b)'),
        ([(3, 2, 3, 3), (2, 4, 4)], "conv(b, a, padding=1)"),
        ([(3, 4), (3, 1, 2)], "conv(a, b, groups=3)"),
        ([(3, 4), (1, 4)], "max(a * b, axis=1) + logsumexp(a * b, axis=1)"),
        ([(3, 4), (1, 4)], "softmax(a * b, axis=1) + log_softmax(a * b, axis=1)"),
    ],
)
def test_a_zero_gradient_gives_a_zero_term(shapes, expression, poison):
    """Only the result's last row reads the last of `a`. Cut off, it changes nothing; kept, it is not hidden."""
    random = np.random.default_rng(0)
    params = {name: random.normal(size=shape) for name, shape in zip(NAMES, shapes, strict=False)}
    spoiled = params | {"a": params["a"].copy()}
    spoiled["a"][-1] = poison

    def gradients(params, rows):
        text = f"{declared(shapes, ['param'] * len(shapes))}loss = sum(({expression})[{rows}])"
        return Reference(parse(text)).loss_and_grad(params, lengths=[1, 1]).grads

    expected = gradients(params, ":-1")
    for name, gradient in gradients(spoiled, ":-1").items():
        assert_allclose(gradient, expected[name], rtol=1e-12)
    assert not np.isfinite(gradients(spoiled, ":")["b"]).all()


def test_a_tie_splits_the_gradient_evenly():
    model = Reference(parse("a: param[2, 3]\nloss = max(a) + sum(min(a, axis=1))"))
    grads = model.loss_and_grad({"a": [[5, 5, 0], [5, 1, 1]]}, lengths=[1]).grads
    assert_array_equal(grads["a"], [[1 / 3, 1 / 3, 1], [1 / 3, 0.5, 0.5]])


@pytest.mark.parametrize(
    ("equations", "shape"),
    [
        ('h[t] = x[t][:, None, None] * h[t-1] + einsum("hk,hv->hkv", A.T, A.T)', (3, 4, 4)),
        ("h[t] = 0.5 * h[t-1] + x[t][0]\nh[0] = zeros(2, 3, 4)", (2, 3, 4)),
        ("h[t] = h[t-1][::-1] + x[t][None, :]\nh[0] = zeros(5, 3)", (5, 3)),
        ("i, f = split(conv(image, K[:, :1], padding=1) + conv(h[t-1], K, padding=1), 2)\nh[t] = i * f", (2, 5, 6)),
        ("h[t] = conv(concat(image, h[t-1][:1]), K, padding=1)[:2]", (2, 5, 6)),
        ("h[t] = image + conv(h[t-1], K[:2], padding=1)", (2, 5, 6)),
        ('h[t] = einsum("ij,j...->i...", A @ A.T, h[t-1])', (4,)),
        ('h[t] = einsum("hij,hj->hi", K[0], h[t-1])', (2, 3)),
        ("h[t] = K @ h[t-1]", (4, 2, 3, 1)),
        ("h[t] = reshape(A @ reshape(h[t-1], 3, -1)[:, :1], -1)[:3]", (3,)),
        ("h[t] = concat(x[t], h[t-1][::2])", (6,)),
        ("h[t] = concat(A, h[t-1][:, :500], axis=1)", (4, 503)),
        ("h[t] = x[t] + h[t-1] + concat(h[t-1], h[t-1])[-5:4]", (3,)),
        ('h[t] = x[t][None] + h[t-1] + conv(image[t][:, 0, :5], einsum("i,...->i...", ones(1), h[t-1]))', (1, 3)),
        ('h[t] = x[t] + h[t-1] + conv(image[t][:, 0, :5], einsum("i,j,k->ijk", ones(1), ones(1), h[t-1]))[0]', (3,)),
        ("h[t] = stack(x[t], h[t-1][..., 0], axis=-1)", (3, 2)),
        ("h[t] = stack(g[t-1], g[t-1])\ng[t] = A @ A.T @ h[t-1][0]", (2, 4)),
        ("n[t] = n[t-1] + sum(h[t-1])\nh[t] = [n[t-1], 1]", (2,)),
        ("h[t] = diag(g[t-1][None] * ones(3, 1))\ng[t] = h[t-1] + x[t]", (3,)),
    ],
)
def test_shapes_of_recurrences(equations, shape):
    text = f"A: param[4, 3]\nK: param[4, 2, 3, 3]\nx[t]: input[3]\nimage[t]: input[1, 5, 6]\n{equations}\nreturn h"
    model = Reference(parse(text))
    arrays = {"x": np.ones((1, 2, 3)), "image": np.ones((1, 2, 1, 5, 6))}
    outputs = model.forward({"A": np.ones((4, 3)), "K": np.ones((4, 2, 3, 3))}, **arrays).outputs
    assert outputs["h"].shape == (1, 2, *shape)


def test_no_python_loop_runs_over_heads_or_pixels():
    def calls(n):
        model = Reference(
            parse(
                f"x[t]: input[{n}, {n}, 4]\nW: param[{n}, 4, 4]\nK: param[{n}, 1, {n - 1}, 3]\n"
                f'h[t] = conv(h[t-1] @ W, K, padding="same", groups={n}) + einsum("hij,hpj->hpi", W, x[t])\n'
                "loss[t] = sum(max(softmax(h[t], axis=1), axis=0))"
            )
        )
        params, events = {"W": np.ones((n, 4, 4)), "K": np.ones((n, 1, n - 1, 3))}, []
        x = np.random.default_rng(0).normal(size=(2, 3, n, n, 4)) / n**4
        sys.setprofile(lambda *event: events.append(event[1]))
        try:
            model.loss_and_grad(params, x=x)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(5) >= 0.95 * calls(20)
