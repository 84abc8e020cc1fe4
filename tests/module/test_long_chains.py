"""A CRF and hidden Markov models, written as on paper, against `torch.logsumexp` over 1,000 steps in float32."""

import numpy as np
import pytest

from tests.module.support import assert_close, compiled

torch = pytest.importorskip("torch")

STEPS, K = 1000, 5
CRF = """
e[t]: input[5]
y[t]: onehot[5]
A: param[5, 5] = normal(1)
W: param[5, 5] = normal(1)
score = W @ e[t]
a[t] = score + log(sum(exp(a[t-1][:, None] + A), axis=0))
loss = log(sum(exp(a[T]))) - total(dot(y[t], score) + y[t-1] @ A @ y[t])
"""
HMM = """
x[t]: input
A: param[5, 5] = normal(1)
mu: param[5] = normal(2)
s: param[5] = normal(0.3)
P = exp(A) / sum(exp(A), axis=1)[:, None]
ll = -((x[t] - mu) / exp(s))**2 / 2 - s
"""
FORWARD_ALGORITHMS = {
    "a sum": "a[t] = ll + log(sum(exp(a[t-1][:, None] + log(P)), axis=0))\nloss = -log(sum(exp(a[T])))",
    "a product": "a[t] = ll + log(exp(a[t-1]) @ P)\nloss = -logsumexp(a[T])",
    "probabilities": "a[t] = (P.T @ a[t-1]) * exp(ll)\na[0] = 1\nloss = -log(sum(a[T]))",
}


def log_partition(scores, transitions):
    a = torch.zeros(len(scores), K, dtype=torch.float64)
    for score in scores.unbind(1):
        a = score + torch.logsumexp(a[:, :, None] + transitions, dim=1)
    return torch.logsumexp(a, dim=1).sum()


def assert_matches(model, twin, **inputs):
    params = model.init()
    tensors = {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in params.items()}
    expected = twin(**tensors, **{name: torch.tensor(value) for name, value in inputs.items()})
    expected.backward()
    loss, grads, _ = model.loss_and_grad(params, **inputs)
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    assert_close(grads, {name: tensor.grad.numpy() for name, tensor in tensors.items()}, 1e-4)


def test_a_crf():
    def twin(A, W, e, y):
        scores = e @ W.T
        return log_partition(scores, A) - scores.gather(2, y[..., None]).sum() - A[y[:, :-1], y[:, 1:]].sum()

    rng = np.random.default_rng(0)
    assert_matches(compiled(CRF), twin, e=rng.standard_normal((3, STEPS, K)), y=rng.integers(K, size=(3, STEPS)))


@pytest.mark.parametrize("algorithm", FORWARD_ALGORITHMS.values(), ids=FORWARD_ALGORITHMS)
def test_a_hidden_markov_model(algorithm):
    def twin(A, mu, s, x):
        return -log_partition(-(((x[..., None] - mu) / s.exp()) ** 2) / 2 - s, A.log_softmax(1))

    assert_matches(compiled(HMM + algorithm), twin, x=3 * np.random.default_rng(0).standard_normal((3, STEPS)))
