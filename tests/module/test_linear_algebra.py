"""`solve`, `inv`, `logdet` and `cholesky` in compiled modules. A build also verifies each against the reference."""

import numpy as np
import pytest

import rnngen
from rnngen.compiler.model import analyse
from rnngen.compiler.reference import Reference
from rnngen.compiler.schedule.plan import Part
from rnngen.compiler.syntax import parse
from tests.module.support import assert_close, assert_same_bits, compiled, flat, reference_of
from tests.schedule.support import plan_of, routines

KALMAN = """
N = 4
M = 3
y[t]: input[M]
seen[t]: input[M]
A: param[N, N] = 0.8 * orthogonal()
C: param[M, N] = normal(1)
q: param[N] = uniform(0.5, 1)
r: param[M] = uniform(0.5, 1)
P[0] = eye(N)
prior = A @ P[t-1] @ A.T + diag(q**2)
H = seen[t][:, None] * C
S = H @ prior @ H.T + diag(seen[t]**2 * r**2 + (1 - seen[t])**2)
v = seen[t] * y[t] - H @ A @ m[t-1]
gain = solve(S, H @ prior).T
m[t] = A @ m[t-1] + gain @ v
P[t] = prior - gain @ H @ prior
loss[t] = (logdet(S) + dot(v, solve(S, v)) + sum(seen[t]) * log(2 * pi)) / 2
return m
"""
GIVEN = """
N = 3
A[t]: input[N, N]
b[t]: input[N]
live[t]: input
w: param = 1
M = w * A[t]
x = solve(M, b[t])
X = inv(M)
d = logdet(M)
L = cholesky(M @ M.T)
loss[t] = where(live[t] > 0, sum(x) + sum(X) + d + sum(L), w * sum(b[t]))
return x, X, d, L
"""
# Constant, of the parameters, of a sequence and of a step; with heads that either side shares.
LEVELS = """
N = 2
x[t]: input[2, N, 3]
u: input[N, N]
W: param[2, N, N]
start: param[N, N] = cholesky(inv(2 * eye(N) + uniform(0, 1) / N)) + logdet(2 * eye(N)) * solve(eye(N), ones(N, N)) / N
K = 2 * eye(N)[::-1] + ones(N, N) / N
own = K + tanh(u) / N
heads = K[None] + tanh(W) / N
h[t] = tanh(solve(heads, x[t] + h[t-1]) + solve(own[None], x[t]) + solve(heads, x[t][:1]))
now = K[None] + tanh(h[t] @ transpose(x[t], 0, 2, 1)) / N
a = solve(now, start[0]) + solve(K, x[t][0, :, 0])[None] + solve(own.T, ones(N))[None]
b = logdet(now) + logdet(heads) + logdet(own) + logdet(K)
c = inv(now) + cholesky(now @ transpose(now, 0, 2, 1) + tanh(W) / (4 * N)) + (inv(K) @ cholesky(own @ own.T))[None]
return h, a, b, c
"""


@pytest.mark.parametrize(("n", "dtype"), [(1, "float32"), (2, "float64"), (19, "float32")])
def test_every_level_and_heads(n, dtype):
    module = rnngen.compile_text(LEVELS, dtype=dtype, N=n)
    start = module.init(seed=0)["start"] - np.log(2)
    assert np.abs(np.triu(start, 1)).max() < 1e-6 < np.diag(start).min()


def test_a_large_matrix():
    text = "N = 200\nA: input[N, N]\nb: input[N]\nM = 3 * eye(N)[::-1] + tanh(A) / sqrt(N)\n"
    module = compiled(text + "x = solve(M, b)\nd = logdet(M)\nL = cholesky(M @ M.T)\nreturn x, d, L", dtype="float64")
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(200, 200)), rng.normal(size=200)
    M = 3 * np.eye(200)[::-1] + np.tanh(A) / np.sqrt(200)
    expected = {"x": np.linalg.solve(M, b), "d": np.linalg.slogdet(M)[1], "L": np.linalg.cholesky(M @ M.T)}
    outputs = module.forward({}, A=A[None], b=b[None], lengths=[1]).outputs
    assert_close({name: value[0] for name, value in outputs.items()}, expected, 1e-12)


def test_one_matrix_is_factored_once_for_both_passes():
    plan = plan_of(KALMAN, "loss")
    assert len(routines(plan.work, "lu")) == 1
    assert {item.transposed for item in routines(plan.work, "solve")} == {False, True}


def test_a_covariance_that_reads_no_input_is_common_to_the_sequences():
    text = KALMAN.replace("seen[t]: input[M]", "seen = ones(M)").replace("seen[t]", "seen")
    text = text.replace("dot(v, solve(S, v))", "dot(v, v)").replace("N = 4\nM = 3", "N = 8\nM = 2")
    plan = plan_of(text, "loss")
    parts = {p.part for p in plan.forward + plan.backward if routines(p.work, "solve")}
    assert parts >= {Part.COMMON, Part.COMMON_BACKWARD}
    compiled(text, dtype="float64")


def test_a_filter_has_the_gradients_that_pytorch_gives():
    torch = pytest.importorskip("torch")
    module, rng = compiled(KALMAN, dtype="float64"), np.random.default_rng(0)
    params, y, seen = module.init(seed=0), rng.normal(size=(1, 30, 3)), (rng.random((1, 30, 3)) < 0.7) * 1.0
    A, C, q, r = leaves = [torch.tensor(params[name], requires_grad=True) for name in "ACqr"]
    m, P, loss = torch.zeros(4).double(), torch.eye(4).double(), 0
    for values, rows in zip(torch.tensor(y[0]), torch.tensor(seen[0] > 0), strict=True):
        m, P, H = A @ m, A @ P @ A.T + torch.diag(q**2), C[rows]
        S, v = H @ P @ H.T + torch.diag(r[rows] ** 2), values[rows] - H @ m
        loss = loss + (torch.logdet(2 * np.pi * S) + v @ torch.linalg.solve(S, v)) / 2
        gain = torch.linalg.solve(S, H @ P).T
        m, P = m + gain @ v, P - gain @ H @ P
    expected = dict(zip("ACqr", torch.autograd.grad(loss, leaves), strict=True))
    actual = module.loss_and_grad(params, y=y, seen=seen)
    assert actual.loss == pytest.approx(loss.item(), 1e-12)
    assert_close(actual.grads, expected, 1e-11)


@pytest.fixture(scope="module")
def batch():
    """Each matrix has pivots of its own, and zeros where they would be without exchanges. Three are of no use."""
    rng = np.random.default_rng(0)
    A = rng.permuted(np.broadcast_to(np.arange(3), (128, 2, 3)), axis=-1)[..., None] == np.arange(3)
    A = A * rng.uniform(2, 3, A.shape) + (rng.random(A.shape) < 0.5) * rng.uniform(-0.5, 0.5, A.shape)
    A[5, 0], A[6, 0], A[7, 0] = 0, [[1, 2, 2], [2, 4, 4], [0, 1, 5]], np.nan
    live = np.ones((128, 2))
    live[5:8, 0] = 0
    return {"A": A, "b": rng.normal(size=(128, 2, 3)), "live": live}


@pytest.fixture(params=["module", "reference"])
def model(request):
    module = compiled(GIVEN, dtype="float64")
    return module if request.param == "module" else reference_of(module)


ONE = {"w": np.array(1.0)}


def test_a_singular_matrix_harms_only_its_own_results(model, batch):
    outputs, dead = model.forward(ONE, A=batch["A"], b=batch["b"]).outputs, batch["live"] == 0
    assert np.isnan(outputs["x"][dead]).all() and np.isnan(outputs["X"][dead]).all()
    np.testing.assert_array_equal(outputs["d"][dead], [-np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(outputs["L"][dead], np.tril(np.full((3, 3, 3), np.nan)))
    A, b = batch["A"][~dead], batch["b"][~dead]
    expected = {"x": np.linalg.solve(A, b[..., None])[..., 0], "X": np.linalg.inv(A), "d": np.linalg.slogdet(A)[1]}
    expected["L"] = np.linalg.cholesky(A @ A.swapaxes(1, 2))
    assert_close({name: value[~dead] for name, value in outputs.items()}, expected, 1e-13)


@pytest.mark.parametrize("rows", [slice(None), slice(6, 7)], ids=["batch", "alone"])
def test_a_singular_matrix_without_a_gradient_passes_none(model, batch, rows):
    batch = {name: value[rows] for name, value in batch.items()}
    dead = batch["live"] == 0
    harmless = batch | {"A": np.where(dead[..., None, None], np.eye(3), batch["A"])}

    def gradients(inputs):
        outputs, _, pullback = model.vjp(ONE, A=inputs["A"], b=inputs["b"])
        cotangents = {name: (np.ones(value.shape).T * ~dead.T).T for name, value in outputs.items()}
        return {"loss": model.loss_and_grad(ONE, **inputs), "outputs": pullback(cotangents, inputs=True)}

    assert_close(gradients(batch), gradients(harmless), 1e-13)


def test_a_sequence_gets_the_same_bits_in_a_bundle_as_alone(batch):
    module = compiled(GIVEN, dtype="float64")
    assert 0 < module._copies_to_verify <= len(batch["A"])  # so many run in bundles

    def results(rows):
        outputs, _, pullback = module.vjp(ONE, A=batch["A"][rows], b=batch["b"][rows])
        return flat({"outputs": outputs, "by": pullback(outputs, inputs=True).inputs})

    together = results(slice(None))
    for row in (*range(5), *range(8, 16)):
        assert_same_bits(results([row]), {path: value[[row]] for path, value in together.items()})


def test_what_must_be_positive_definite_is_verified_on_such_values(tmp_path):
    text = "S[t]: input[12, 12]\nW: param[12, 12]\nL = cholesky(S[t]) @ cholesky(W)\nreturn L"
    compiled(text)
    (tmp_path / "m.rnn").write_text(text)
    assert rnngen.export(tmp_path / "m.rnn", {"W": np.eye(12, dtype="f4")}, tmp_path / "out").errors["L"] < 1e-5


def test_in_an_export(tmp_path):
    (tmp_path / "m.rnn").write_text(KALMAN.replace("return m", "L = cholesky(S) + inv(diag(r))\nreturn m, L"))
    weights = compiled(KALMAN, dtype="float64").init(seed=0)
    errors = rnngen.export(tmp_path / "m.rnn", weights, tmp_path / "out", dtype="float64").errors
    assert errors.keys() == {"m", "L"} and max(errors.values()) < 1e-9


@pytest.mark.parametrize(
    ("equation", "shape"),
    [
        ("inv(inv(P[t-1]) + W)", (3, 3)),
        ("W - P[t-1] @ C.T @ solve(C @ P[t-1] @ C.T + eye(2), C @ P[t-1])", (3, 3)),
        ("cholesky(W @ P[t-1] @ P[t-1].T @ W.T + eye(3))", (3, 3)),
        ("solve(W, P[t-1] + x[t])", (3,)),
        ("solve(W, P[t-1])", (3,)),
        ("solve(P[t-1] + W, C.T) @ C", (3, 3)),
        ("logdet(P[t-1] * W)", ()),
    ],
)
def test_the_shape_of_a_recurrence_is_inferred(equation, shape):
    source = parse(f"x[t]: input[3]\nW: param[3, 3]\nC: param[2, 3]\nP[t] = {equation}\nreturn P")
    assert analyse(source).values["P"].shape == Reference(source).shapes["P"] == shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("inv(C)", "inv needs a square matrix, not a 2 x 3 matrix"),
        ("logdet(x[t])", "logdet needs a square matrix, not a vector of 3; diag"),
        ("cholesky(C[None])", "cholesky needs square matrices in the last two axes"),
        ("solve(W, 1)", "the right side is a vector or a matrix"),
        ("solve(W, C)", "needs 3 rows, not 2; is a .T missing"),
        ("solve(W, x[t][:2])", "needs 3 elements, not 2"),
        ("solve(stack(W, W), C)", "has as many or is a vector"),
        ("solve(stack(W, W), stack(W, W, W))", "the sizes before the last two must agree"),
    ],
)
def test_a_shape_error_is_located(call, message):
    with pytest.raises(rnngen.ModelError, match=f":4:12: .*{message}"):
        analyse(parse(f"x[t]: input[3]\nW: param[3, 3]\nC: param[2, 3]\nr[t] = 1 + {call}\nreturn r"))


def test_a_name_of_the_file_hides_the_function():
    assert analyse(parse("x[t]: input\ninv = 1 / x[t]\nsolve = 2 * inv\nreturn solve")).values["solve"].shape == ()
