"""Layers run on PyTorch's threads, with the same bits, and without them after a fork."""

import os
import subprocess
import sys
from pathlib import Path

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

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


def run(script, **environment):
    subprocess.run([sys.executable, "-c", script], env=os.environ | environment, check=True, timeout=120)


def test_layers_borrow_threads():
    run(SCRIPT)


@pytest.fixture
def other_runtime(tmp_path):
    """Stands for libiomp5: PyTorch's libgomp, renamed so that the loader takes it for another library."""
    loaded = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libgomp" in line]
    if not loaded:
        pytest.skip("this PyTorch does not use libgomp")
    path = tmp_path / "libcopy.so"
    path.write_bytes(Path(loaded[0]).read_bytes().replace(b"\0libgomp", b"\0libcopy"))
    return str(path)


def test_layers_follow_pytorch_to_a_preloaded_runtime(other_runtime):
    run(SCRIPT, LD_PRELOAD=other_runtime)


@pytest.mark.parametrize("first", ["pass", "import torch"])
def test_layers_follow_pytorch_when_another_library_has_loaded_a_runtime(other_runtime, first):
    run(f"import ctypes; {first}; ctypes.CDLL({other_runtime!r}, ctypes.RTLD_GLOBAL){SCRIPT}")
