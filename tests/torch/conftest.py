"""One model with every kind of argument, so that few builds serve all the tests of `Layer`."""

import pytest

import rnngen

EVERYTHING = """
H = 3
x[t]: input[2]
w[t]: onehot[4]
m: input[H]
y[t]: input[H]
U: param[H, 2]
train: param[H, 4]  # also a method of nn.Module
W: param[H, H]
h0: param[H] = normal(1)
gain: param = 0.5
A: fixed[H, H] = normal(1)
type: fixed[H] = 2  # likewise
h[0] = h0
h[t] = tanh(U @ x[t] + train @ w[t-1] + W @ h[t-1] + gain * (A @ h[t-2])) * m
g[t] = sigmoid(h[t] + type * g[t+1])
s = total(g[t])
loss[t] = sum((g[t] - y[t])**2)
return (g,
        s)  # on two lines
"""


@pytest.fixture(autouse=True)
def torch():
    """Seeded, and on one thread, since PyTorch's threads crawl when tests run side by side."""
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield torch
    torch.set_num_threads(threads)


@pytest.fixture
def model():
    return rnngen.compile_text(EVERYTHING, dtype="float64")


@pytest.fixture
def layer(model, torch):
    return rnngen.torch.Layer(model)


@pytest.fixture
def draw(torch):
    """Makes the keywords of a call, with every real tensor asking for its gradient."""

    def real(*shape):
        return torch.randn(shape, dtype=torch.float64, requires_grad=True)

    def keywords(batch=3, steps=4):
        return {
            "x": real(batch, steps, 2),
            "w": torch.randint(4, (batch, steps)),
            "m": real(batch, 3),
            "y": real(batch, steps, 3),
            "lengths": (steps - 2 * torch.arange(batch)).clamp(min=0),
            "state": {"w": torch.randint(-1, 4, (batch,)), "h": real(batch, 2, 3), "g": real(batch, 3)},
        }

    return keywords


@pytest.fixture
def runs_on_kernels(torch):
    """Whether a call leaves none of its recurrent layers to PyTorch."""

    def check(module, *arguments):
        with torch.autograd.profiler.profile() as profile:
            module(*arguments)
        names = {event.name for event in profile.function_events}
        return "rnngen::forward" in names and not names & {"aten::rnn_tanh", "aten::gru", "aten::lstm"}

    return check
