"""The prover's own tables are whole, and what they say of values of any rank is right at any size."""

from dataclasses import replace

import pytest
import sympy

from rnngen.compiler.adjoints import adjoints
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Level, Op
from rnngen.compiler.ir.ops import elementwise
from rnngen.compiler.ir.types import Type
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.proof import prove
from rnngen.proof.kernel import meaning
from rnngen.proof.kernel.algebra.cases import remainder
from rnngen.proof.kernel.algebra.polynomial import Poly
from rnngen.proof.kernel.notation import Notation
from rnngen.proof.kernel.sizes import Sizes

HEAD = """
NH = 4
K = 6
x[t]: input[24]
y[t]: onehot[24]
z[t]: input[24] | None
w: param[24]
M: param[K, K]
S: param[NH, K, K]
image[t]: input[4, 9, 7]
kernel: param[6, 2, 3, 2]
taps: param[5, NH, 3]
a[t] = w * x[t]
A[t] = reshape(a[t], NH, K)
"""

FORMULAS = [
    "S @ S + transpose(S, 0, 2, 1) * A[:, None, :]",
    'einsum("hkv,hk,vj->jh", S, A, M) + trace(transpose(S, 1, 2, 0))[None]',
    'einsum("hkk->kh", S) * A.T',
    "reshape(A, K, NH) @ A + outer(M[0], M @ M[1]) + diag(diag(M)) * eye(K)",
    "softmax(S, axis=1) + log_softmax(S, axis=0) * logsumexp(S, axis=(0, 2), keepdims=True)",
    "cumsum(S, axis=1) + mean(S * A[..., None], axis=(0, 1), keepdims=True) * pi",
    "max(A, axis=0) * min(S, axis=(0, 1)) + max(a) * min(a[None], axis=0)[3]",
    "a[1::3] * a[::-1][:8] + a[20:4:-2]",
    "pad(A, 2, 1, axis=1)**2 + concat(A, A[:, :3], axis=1)",
    "repeat(A, 3, axis=1)**2 + sum(stack(a, w, axis=-1)**2)",
    "tril(S, -2) * triu(M, 1)[None] + [[w[0], 1], [0, a[t][1]]][0, 0]",
    "where(arange(24) > 19, a**2, a) * arange(24) * mean(A, axis=0)[0]",
    "conv(image, kernel, stride=(2, 1), padding=1, dilation=(1, 2), groups=2)",
    'conv(A, taps, padding="same")',
    "log(1 - softmax(A, axis=1)) + log(sum(exp(S), axis=-1))",
    "total(a[t] * y[t-1]) / T + r[t-1] + a[T]\nr[0] = w",
    "solve(M, A.T) + solve(M.T, a[:K])[:, None] * logdet(M) + inv(M * A[:1]) @ cholesky(M) @ A.T",
    "cholesky(M)[1, 0] * a",
    "solve(S, w[:K])[..., None] + solve(M[None], S) * logdet(S)[:, None, None] + inv(S[::-1]) + cholesky(S)",
    "log(sum(exp(solve(softmax(M, axis=0), exp(a[:K]))))) + logdet(exp(M)) / logdet(2 * eye(K))",
    "M[argmax(a[:K])] * one_hot(argmax(M[0]), K) + A[:, argmax(M[1])][0] + M[argmax(A, axis=1)][1] * a[t][y]",
    "argmax(w) * a + w[best[t-1]]\nbest[t] = argmax(a)",
    "observed(z[t]) * (a - z[t])**2 + w * z[t-1] + where(a == w or not 0 < a < 1, a, w) * sin(w * t)",
    "dropout(a, 0.25) * noise(24) + M[sample(a[:K])][0] * dropout(r[t-1], sigmoid(w))",
    "tan(a) + atan(a) * sinh(w) + cosh(a) * asinh(w) + lgamma(a)",
    "silu(a) * gelu(w) + atan2(a, w) * sign(a) + floor(a)",
]


def model(formula, *claims):
    return parse(f"{HEAD}r[t] = {formula}\nloss[t] = sum(r[t])\nreturn r\n" + "".join(f"assert {c}\n" for c in claims))


def kinds_of(kind):
    return {kind, *(own for sub in kind.__subclasses__() for own in kinds_of(sub))}


def test_every_function_has_a_meaning():
    assert meaning.DEFINITIONS.keys() == ops.FUNCTIONS.keys()
    assert meaning.CHOICES.keys() == ops.COMPARISONS.keys()


def test_the_proofs_here_meet_every_operation_that_a_model_can_hold():
    """So a new operation fails here until it is in a formula, and then fails there until it has a meaning."""
    held = set()
    for formula in FORMULAS:
        for adjoint in adjoints(analyse(model(formula))).values():
            held |= {
                type(node.op) for node in reachable([*adjoint.adjoints, *adjoint.adjoints.values()], adjoint.delays)
            }
    defined = {
        kind for kind in kinds_of(Op) if kind.__module__.startswith("rnngen.compiler.ir.") and hasattr(kind, "name")
    }
    of_expansions, of_claims = {ops.View, ops.SafeExponent}, {ops.Grad}
    assert defined - held == of_expansions | of_claims


@pytest.mark.parametrize("formula", FORMULAS)
def test_every_operation_is_proved(formula):
    report = prove(model(formula))
    assert report.ok, report


@pytest.mark.parametrize(
    "formula",
    [
        'einsum("hk,hv->hkv", softmax(reshape(u * v[t][0], NH, -1), axis=1), reshape(u, NH, K)) + r[t-1]',
        "conv(concat(X, r[t-1]), F, padding=1)\nr[0] = zeros(G, P, P)",
        "conv(X, F[:, : C // 2], stride=2, groups=2)",
        "repeat(cumsum(v), K)[R:] * sum(split(u, 2)[1])",
        "max(W * v[None], axis=1)",
        "(W @ v)[::2] * v[::-1][: (N + 1) // 2]",
        "tril(W, -1) @ (v * arange(N))",
        "solve(W + outer(r[t-1], v), cholesky(W) @ v) * logdet(W) + inv(W) @ v",
    ],
)
def test_a_large_model_is_proved_for_all_sizes(formula):
    head = "N = 256\nK = 32\nNH = 8\nC = 12\nG = 20\nP = 64\nR = 3\n"
    head += "v[t]: input[N]\nu: param[NH * K]\nW: param[N, N]\nX[t]: input[C, P, P]\nF: param[G, C + G, R, R]\n"
    report = prove(parse(f"{head}r[t] = {formula}\nreturn r"))
    assert report.ok and report.derivation.details[0].startswith("for all sizes"), report


def test_the_proof_uses_no_rule_of_the_compiler(monkeypatch):
    def refuse(*args):
        pytest.fail("the prover used a rule of the compiler's")

    for formula in FORMULAS[:4]:
        source = model(formula)
        derived = adjoints(analyse(source))
        with monkeypatch.context() as patch:
            patch.setattr("rnngen.proof.prover.adjoints_of", lambda written, derived=derived: derived)
            for kind in kinds_of(Op):
                for rule in {"expand", "numpy", "pull_back"} & vars(kind).keys():
                    patch.setattr(kind, rule, refuse)
            assert prove(source).ok


def unshared(self, node, position, g):
    return ops.where(
        self.reaches(node.args[0], self.restored(node, node.args[0])), self.restored(g, node.args[0]), ops.ZERO
    )


def turned(axis):
    """The right term, with its elements in the opposite order along an axis."""

    def spoil(right):
        def pull_back(self, node, position, g):
            term = right(self, node, position, g)
            return ops.Slice(axis, term.shape[axis] - 1, term.shape[axis], -1)(term)

        return pull_back

    return spoil


def transposed(right):
    return lambda *args: ops.transpose(right(*args))


def with_a_needless_inverse(right):
    """It cancels, unless its matrix is singular."""

    def pull_back(self, node, position, g):
        needless = self(ops.SIN(*node.args))
        return ops.ADD(right(self, node, position, g), ops.SUB(needless, needless))

    return pull_back


def untransposed(right):
    """Right for a symmetric matrix."""
    return lambda self, node, position, g: self(node.args[0], g) if position else right(self, node, position, g)


@pytest.mark.parametrize(
    ("formula", "kind", "spoil"),
    [
        ("A", ops.Reshape, lambda _: lambda self, node, position, g: ops.reshape(ops.transpose(g), node.args[0].shape)),
        ("S @ S", ops.Contract, turned(2)),
        ("transpose(S, 0, 2, 1)", ops.Transpose, lambda _: lambda self, node, position, g: g),
        ("cumsum(S, axis=1)", ops.Cumsum, lambda _: lambda self, node, position, g: self(g)),
        ("max(A, axis=1)", ops.Extreme, lambda _: unshared),  # wrong only at a tie
        ("a[::2]", ops.Slice, lambda _: lambda self, node, position, g: ops.Pad(0, 1, 24, 2)(g)),
        ("a[::-1]", ops.Slice, lambda _: lambda self, node, position, g: g),
        ("tril(M, 4)", ops.Triangle, lambda _: lambda self, node, position, g: g),  # right for any smaller M
        ("triu(M)", ops.Triangle, lambda _: lambda self, node, position, g: replace(self, k=1)(g)),
        ("conv(A, taps, dilation=2, padding=2)", ops.Convolution, turned(1)),
        ("where(arange(24) > 19, a, 0)", ops.Where, lambda _: lambda self, node, position, g: ops.zeros(g.shape)),
        ("solve(M, a[:K])", ops.Solve, untransposed),
        ("solve(S, S * S)", ops.Solve, turned(1)),
        ("inv(M)", ops.Inverse, transposed),
        ("inv(M)", ops.Inverse, with_a_needless_inverse),
        ("logdet(M)", ops.LogDet, transposed),
        ("cholesky(M)", ops.Cholesky, lambda right: lambda *args: ops.Triangle(True, 0)(right(*args))),
    ],
)
def test_a_wrong_rule_fails(formula, kind, spoil, monkeypatch):
    monkeypatch.setattr(kind, "pull_back", spoil(kind.pull_back))
    assert prove(model(formula)).derivation.status == "failed"


TRUE = [
    "A[t][1] == a[t][6:12]",
    "a[::-1][::2] == a[1::2][::-1]",
    "sum(arange(24)) == 276",
    "tril(M) + triu(M, 1) == M",
    "sum(tril(ones(K, K), -2)) == 10",
    "max(a[t][:2]) == max(a[t][0], a[t][1])",
    "min(stack(a, w), axis=0) == min(a, w)",
    "conv(A, taps, stride=2)[:, 1] == sum(taps * A[None, :, 2:5], axis=(1, 2))",
    "conv(A, taps, padding=1, dilation=2)[:, 0] == sum(taps[:, :, 1:] * A[None, :, 1:4:2], axis=(1, 2))",
    "conv(image, kernel, groups=2)[4, 1, 2] == sum(kernel[4] * image[t][2:, 1:4, 2:4])",
    "grad(a[t]) == reshape(grad(A[t]), -1)",
    "(S @ S)[1] == S[1] @ S[1]",
    'einsum("hkk->h", S)[0] == trace(S[0])',
    "sum(softmax(S, axis=1), axis=1) == 1",
    "cumsum(S, axis=1)[:, -1] == sum(S, axis=1)",
    'relu(einsum("hk,hk->h", exp(S[:, 0]), exp(S[:, 1]))) == sum(exp(S[:, 0] + S[:, 1]), axis=1)',
    "abs(cumsum(softmax(S, axis=0), axis=2)) == cumsum(softmax(S, axis=0), axis=2)",
    "pad(w, 5, 2)[5:29] == w",
    "solve(M.T, a[:K]) == a[:K] @ inv(M)",
    "solve(S, 2 * S) == 2 * inv(S) @ S",
    "logdet(M.T) == logdet(M)",
]
# Most of these are true at some smaller sizes.
FALSE = [
    "A[t][1] == a[t][7:13]",
    "reshape(w, 4, 6).T == reshape(w, 6, 4)",
    "w[::5][-1] == w[-1]",
    "relu(arange(24) - 19) == 0",
    "tril(M, 4) == M",
    "(w - max(w)) * (w - min(w)) == 0",
    "conv(A, taps, stride=2)[:, -1] == sum(taps * A[None, :, -3:], axis=(1, 2))",
    "sum(softmax(S, axis=1), axis=2) == 1",
    'relu(einsum("hk,hk->h", ones(NH, K), ones(NH, K)) - 5) == 0',
    "solve(M, a[:K]) == a[:K] @ inv(M)",
    "inv(transpose(S, 0, 2, 1)) == inv(S)",
    "logdet(2 * M) == log(2) + logdet(M)",
    "cholesky(M @ M.T + eye(K)) == cholesky(M @ M.T + eye(K)).T",
]


def test_claims_are_judged_as_at_the_declared_sizes():
    report = prove(model("tanh(A)", *TRUE, *FALSE), seconds=3000)
    assert [verdict.status for verdict in report.claims] == ["proved"] * len(TRUE) + ["refuted"] * len(FALSE), report


@pytest.mark.parametrize("claim", FALSE)
def test_a_false_claim_that_no_sample_sees_is_not_proved(claim):
    hidden = "where(T > 10**6, ({}) - ({}), 0) == 0".format(*claim.split(" == "))
    assert prove(model("A", hidden), seconds=1).claims[0].status == "undecided"


@pytest.mark.parametrize(
    "claim",
    [
        "M @ solve(M, a[:K]) == a[:K]",
        "inv(S) @ S == eye(K)[None] + 0 * S",
        "logdet(-2 * M) == K * log(2) + logdet(M)",
        "cholesky(M @ M.T + M - M.T) @ cholesky(M @ M.T).T == M @ M.T",
        "cholesky([[-1 - w[0]**2, 0], [0, 1]])[0, 1] == 1",  # undefined throughout
    ],
)
def test_no_sample_refutes_what_is_true_of_matrices(claim):
    assert prove(model("A", claim), seconds=3).claims[0].status != "refuted"


def test_a_pick_from_a_large_value_is_proved():
    text = "x[t]: input[40000]\nh[t] = tanh(reshape(x[t], 200, 200))\nreturn h\nassert h[t][1] == tanh(x[t][200:400])"
    assert prove(parse(text)).ok


def test_each_row_of_a_one_hot_value_has_a_class_of_its_own():
    scores = ops.Input("scores", Type((2, 3)), Level.STEP)()
    notation, node = Notation(Sizes(), None), ops.OneHot(3, axis=1)(ops.Argmax(1)(scores))
    hot = {(i, j): notation.read(node, [Poly.of(i), Poly.of(j)]) for i in range(2) for j in range(3)}

    def vanishes(u):
        return not remainder(u, notation.range_of(Level.STEP, ()))

    assert vanishes(hot[0, 0] * hot[0, 1]) and vanishes(hot[1, 0] + hot[1, 1] + hot[1, 2] - 1)
    assert not vanishes(hot[0, 0] * hot[1, 1])


def test_a_function_without_a_meaning_is_undecided(monkeypatch):
    monkeypatch.delitem(meaning.DEFINITIONS, "sin")
    report = prove(model("sin(a)", "r[t] == -sin(-a)"))
    for verdict in (report.derivation, *report.claims):
        assert verdict.status == "undecided" and "no meaning for 'sin'" in str(verdict)


def test_one_expression_is_all_that_a_new_function_needs(monkeypatch):
    """NumPy has no erfc, `decimal` has none, and it is not 0 at 0."""
    function = elementwise.Function("trial", "erfc(a)")
    monkeypatch.setitem(ops.FUNCTIONS, "trial", function)
    monkeypatch.setitem(ops.FUNCTIONS, "sin", function)  # for the file to call it by
    monkeypatch.setitem(meaning.DEFINITIONS, "trial", sympy.erfc(meaning.a))
    true = ["grad(a[t]) == -2 * exp(-a[t]**2) / sqrt(pi)", "sin(0 * w) == 1"]
    report = prove(model("sin(a)", *true, "sin(a / 3) == 1 - tanh(a / 3)", "sin(w / 3) == sin(w / 3 + 1e-20)"))
    assert report.derivation.status == "proved"
    assert [verdict.status for verdict in report.claims] == ["proved", "proved", "refuted", "refuted"], report
