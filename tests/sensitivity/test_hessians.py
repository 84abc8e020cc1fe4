"""Hessians and their products, against differences of the ordinary gradient and against closed forms."""

import numpy as np
import pytest

import rnngen
from rnngen import limits
from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.directions import with_directions

B, T = 3, 6
MODELS = {
    "labels": """
        x[t]: onehot[4]
        y[t]: onehot[3] | None
        E: param[4, 2]
        W: param[2, 2]
        V: param[3, 2]
        h[t] = tanh(E[x[t]] + W @ h[t-1])
        loss[t] = -dot(y[t], log(softmax(V @ h[t])))
    """,
    "both ways": """
        x[t]: input[2]
        a: param[2] = normal(1)
        start: param[2] = normal(1)
        gain: fixed = 0.7
        f[0] = start
        f[t] = sin(a * f[t-1] + gain * f[t-2] + x[t])
        g[t] = sigmoid(a * g[t+1] + f[t])
        loss = logsumexp(total(f[t] * g[t]) / T + g[1] * f[T]) + sum(a**4)
    """,
    "gaps and algebra": """
        x[t]: input[2] | None
        A: param[2, 2] = normal(0.4)
        nu: param(min=2) = 5
        P[0] = eye(2)
        P[t] = A @ P[t-1] @ A.T / 2 + outer(x[t], x[t]) + eye(2)
        L = cholesky(P[t])
        loss[t] = sum(observed(x[t])) * (logdet(P[t]) + dot(x[t], solve(P[t], x[t])) * lgamma(nu)) + L[1, 0]
    """,
    "draws": """
        x[t]: input[2]
        W: param[2, 2]
        s: param = 0.5
        h[t] = dropout(tanh(W @ h[t-1] + x[t] + s * noise(2)), 0.3)
        loss[t] = sum(h[t]**2)
    """,
}
QUADRATIC = "x[t]: input[2]\nw: param[2]\nk: fixed = 3\nb: param\nloss[t] = k * (dot(w, x[t]) + b)**2"


def compiled(text):
    return rnngen.compile_text("\n".join(map(str.strip, text.splitlines())), dtype="float64")


def arguments_of(name, rng):
    arguments = {"x": rng.standard_normal((B, T, 2)), "lengths": [T, 2, 0]}
    if name == "labels":
        arguments |= {"x": rng.integers(4, size=(B, T)), "y": rng.integers(-1, 3, (B, T))}
        arguments["state"] = {"h": rng.standard_normal((B, 2))}
    if name == "gaps and algebra":
        arguments["x"][0, 1::2, 0] = np.nan
    return arguments | ({"seed": 5} if name == "draws" else {})


@pytest.mark.parametrize("name", MODELS)
def test_a_product_is_the_change_of_the_gradient(name):
    model, rng = compiled(MODELS[name]), np.random.default_rng(0)
    params, arguments = model.init(seed=1), arguments_of(name, rng)
    vector = {n: rng.standard_normal(g.shape) for n, g in model.loss_and_grad(params, **arguments).grads.items()}

    def gradient(step):
        return model.loss_and_grad(params | {n: params[n] + step * v for n, v in vector.items()}, **arguments).grads

    product, above, below = rnngen.hvp(model, params, vector, **arguments), gradient(1e-6), gradient(-1e-6)
    assert list(product) == list(vector)
    for n in vector:
        np.testing.assert_allclose(product[n], (above[n] - below[n]) / 2e-6, rtol=1e-6, atol=1e-7)

    matrix = rnngen.hessian(model, params, **arguments)
    flat_vector, flat_product = (np.concatenate([np.ravel(a) for a in each.values()]) for each in (vector, product))
    assert (matrix == matrix.T).all()
    np.testing.assert_allclose(matrix @ flat_vector, flat_product, rtol=1e-10, atol=1e-12)


def test_a_hessian_is_of_the_trained_parameters_in_declared_order():
    model, x = compiled(QUADRATIC), np.random.default_rng(0).standard_normal((B, T, 2))
    design = np.column_stack([x.reshape(-1, 2), np.ones(B * T)])
    params = dict(reversed(model.init().items()))
    np.testing.assert_allclose(rnngen.hessian(model, params, x=x), 6 * design.T @ design)
    assert rnngen.hvp(model, params, {"b": 1}, x=x)["b"] == pytest.approx(6 * B * T)


def test_all_columns_have_the_same_draws():
    model = compiled("w: param[3]\nx[t]: input\nloss[t] = (dot(w, noise(3)) + x[t])**2")
    assert np.linalg.matrix_rank(rnngen.hessian(model, model.init(), x=np.ones((1, 1))), tol=1e-10) == 1


def test_a_stable_form_keeps_its_second_derivative():
    model = compiled("x[t]: input\nw: param\nloss[t] = log(1 + exp(w * x[t])) + log(exp(w * x[t]) + exp(w * x[t]))")
    assert rnngen.hessian(model, {"w": 1.0}, x=[[2000.0, -2000.0, 2.0]]) == pytest.approx(1 / np.cosh(1) ** 2)


def test_a_branch_that_is_not_taken_stays_out():
    model = compiled("x[t]: input\nw: param\nloss[t] = where(x[t] > 0, sqrt(w * x[t]), 0)")
    assert rnngen.hessian(model, {"w": 1.0}, x=[[4.0, 0.0, -1.0]]) == pytest.approx(-0.5)


def test_a_path_has_the_precision_of_its_parameters(tmp_path):
    (path := tmp_path / "line.rnn").write_text(QUADRATIC, "utf-8")
    for dtype in (np.float32, np.float64):
        params = {"w": np.ones(2, dtype), "k": dtype(3), "b": dtype(0)}
        assert rnngen.hessian(path, params, x=np.ones((1, 1, 2))).dtype == dtype


def test_forward_mode_can_be_taken_again():
    source = parse("x[t]: input\nw: param\nh[0] = 1\nh[t] = w * h[t-1] + x[t]\nloss = h[T]")
    third = compile_source(with_directions(with_directions(source, ["w"]), ["w"]), "third", "float64")
    params = dict.fromkeys(third.init(), 1.0) | {"w": 2.0}
    assert third.loss_and_grad(params, x=np.zeros((1, 5))).grads["w"] == pytest.approx(5 * 4 * 3 * 2**2)


def test_bad_arguments_are_named_in_the_models_terms():
    model, x = compiled(QUADRATIC), np.ones((1, 1, 2))
    params = model.init()
    with pytest.raises(TypeError, match="hvp needs the input 'x'"):
        rnngen.hvp(model, params, {})
    with pytest.raises(TypeError, match=r"hessian got the unknown input 'z'; the model has: x$"):
        rnngen.hessian(model, params, x=x, z=x)
    with pytest.raises(ValueError, match="vector w"):
        rnngen.hvp(model, params, {"w": np.ones(3)}, x=x)
    with pytest.raises((TypeError, ValueError), match="'v'"):
        rnngen.hvp(model, params, {"v": np.ones(2)}, x=x)
    with pytest.raises(ValueError, match="lstm defines no loss"):
        rnngen.hvp("lstm", {}, {})


def test_a_hessian_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "wide.rnn").write_text(QUADRATIC.replace("2]", f"{limits.HESSIAN_PARAMETERS}]"), "utf-8")
    with pytest.raises(ValueError, match=r"rnngen\.hvp"):
        rnngen.hessian(path, {})


POWERS = {
    "data": "k * x[t]**n",
    "a Hill curve": "(x[t] / k)**n / (1 + (x[t] / k)**n)",
    "an earlier step": "(1 + k * abs(x[t-1])**n)**(2 / n)",
    "a varying exponent": "(k * x[t])**(n * exp(k - 2))",
}


@pytest.mark.parametrize("name", POWERS)
def test_a_power_of_zero_has_the_derivatives_that_its_differences_have(name):
    model, x = compiled(f"x[t]: input\nk: param\nn: param\nloss[t] = ({POWERS[name]} - 3)**2"), [[0, 2.0, 0, 0.5]]

    def at(values):
        loss, grads, _ = model.loss_and_grad(dict(zip("kn", values, strict=True)), x=x)
        return np.array([loss, grads["k"], grads["n"]])

    for n in (0.7, 1, 1.5, 2, 3):
        values = np.array([2, n])
        differences = np.array([at(values + step) - at(values - step) for step in 1e-6 * np.eye(2)]) / 2e-6
        exact = np.column_stack([at(values)[1:], rnngen.hessian(model, {"k": 2, "n": n}, x=x)])
        np.testing.assert_allclose(exact, differences, rtol=1e-6, atol=1e-7, equal_nan=False)
