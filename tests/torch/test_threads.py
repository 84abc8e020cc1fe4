"""Layers run on PyTorch's threads, with the same bits, and without them after a fork."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, torch, rnngen.torch

def threads():
    return len(os.listdir("/proc/self/task"))

def results(count):
    torch.set_num_threads(count)
    h = layer(x=x)[0]["h"]
    return [value.detach().numpy().tobytes() for value in (h, *torch.autograd.grad(h, [*layer.parameters()], ones))]

layer = rnngen.torch.Layer("gru")
for batch, count in ((64, 2), (16, 5)):  # more groups than threads, and fewer
    x, ones = torch.randn(batch, 50, 32), torch.ones(batch, 50, 64)
    alone = results(1)
    torch.set_num_threads(count)
    torch.ones(10**6).sum()
    before = threads()
    assert results(count) == alone
    assert threads() == before

if not (child := os.fork()):
    with torch.no_grad():
        os._exit(layer(x=x)[0]["h"].numpy().tobytes() != alone[0])
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_layers_borrow_threads():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=120)
