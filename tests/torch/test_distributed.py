"""examples/distributed.py on two processes, against one process on the whole batch."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "distributed.py"
SHARE = 8

# Runs the example for one update, and keeps the gradients that the optimiser is given.
WORKER = f"""
import os, runpy, sys, torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

def keep(optimiser, *_):
    torch.save([p.grad for p in optimiser.param_groups[0]["params"]], os.environ["RANK"] + ".pt")

register_optimizer_step_pre_hook(keep)
sys.argv[1:] = ["--updates", "1", "--share", "{SHARE}"]
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
"""


@pytest.fixture
def launch_environment():
    """What torchrun gives its workers. Its own store would listen on every interface; this one is on loopback."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, use_libuv=False, master_listen_fd=listener.detach()
    )
    yield os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "WORLD_SIZE": "2",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(ROOT),
    }


@pytest.mark.skipif(os.name != "posix", reason="hands a socket on as a descriptor, and names the loopback interface")
@pytest.mark.skipif(not torch.distributed.is_available(), reason="this PyTorch has no distributed training")
def test_two_processes_get_the_gradients_of_the_whole_batch(launch_environment, tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    model = example["Adder"]()
    x, y = example["make_batch"](2 * SHARE, seed=1)
    torch.nn.functional.mse_loss(model(x), y).backward()
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER], cwd=tmp_path, env=launch_environment | {"RANK": rank})
        for rank in "01"
    ]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), [p.grad for p in model.parameters()])
