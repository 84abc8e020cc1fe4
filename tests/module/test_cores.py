"""The default number of threads is that of the cores that the process may use, and the workers can run on them."""

import os
import subprocess
import sys

import pytest

from tests.module.support import CAUSAL, compiled

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="control groups and affinity are Linux's")

V1 = "31 25 0:27 {root} {top}/cpu,cpuacct rw,nosuid shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
V2 = "30 25 0:26 {root} {top}/all rw,nosuid - cgroup2 cgroup2 rw,nsdelegate\n"


def v1(folder, quota):
    return {f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("groups", "root", "files", "expected"),
    [
        ("0::/", "/", {"all/cpu.max": "250000 100000"}, 3),
        ("0::/a/b", "/", {"all/a/b/cpu.max": "200000 100000", "all/a/cpu.max": "max 100000"}, 2),
        ("0::/a/b", "/", {"all/a/b/cpu.max": "max 100000", "all/a/cpu.max": "50000 100000"}, 1),
        ("0::/a/b", "/", {"all/a/b/cpu.max": "800000 100000", "all/a/cpu.max": "400000 100000"}, 4),
        ("0::/a", "/", {"all/other/cpu.max": "100000 100000"}, 64),
        ("0::/../away", "/", {"all/cpu.max": "500000 100000"}, 5),
        ("4:cpu,cpuacct:/docker/id\n0::/", "/docker/id", v1("", 200000), 2),
        ("4:cpu,cpuacct:/a/b", "/", v1("a/b", -1) | v1("a", 300000) | v1("", -1), 3),
        ("5:cpuset:/a\n4:cpu,cpuacct:/", "/", v1("a", 100000) | v1("", -1), 64),
        ("0::/", "/", {"all/cpu.max": "12800000 100000"}, 64),
        ("", "/", {}, 64),
    ],
)
def test_a_quota_limits_the_threads(groups, root, files, expected, tmp_path, monkeypatch):
    top = tmp_path / "control groups"
    mounts = (V1 + V2).format(root=root, top=str(top).replace(" ", r"\040"))
    for name, content in (files | {"cgroup": groups, "mountinfo": mounts}).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{content}\n")
    module = compiled(CAUSAL)
    monkeypatch.delenv("RNNGEN_THREADS", raising=False)
    monkeypatch.setattr(module.runtime._cores, "_PROCESS", top)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    module.runtime._cores._forget()
    try:
        assert module.runtime._resources.thread_count(None) == expected
    finally:
        module.runtime._cores._forget()


PINNED = """
import os, sys
os.sched_setaffinity(0, eval(sys.argv[2]))
import torch, numpy as np, rnngen

model, before = rnngen.compile_text(sys.argv[1]), set(os.listdir("/proc/self/task"))
assert len(os.sched_getaffinity(0)) == 1
model.forward(model.init(), x=np.ones((512, 400, 5)), word=np.ones((512, 400)), threads=eval(sys.argv[3]))
print([sorted(os.sched_getaffinity(int(task))) for task in set(os.listdir("/proc/self/task")) - before])
"""


@pytest.mark.parametrize(
    ("setting", "count", "threads"),
    [({"OMP_PROC_BIND": "true"}, 2, None), ({"OMP_PLACES": "threads"}, 2, 2), ({"OMP_PROC_BIND": "true"}, 1, None)],
)
def test_workers_are_not_confined_to_the_core_that_openmp_pins_the_caller_to(setting, count, threads):
    pytest.importorskip("torch")
    if compiled(CAUSAL).runtime._resources.thread_count(None) < 2:
        pytest.skip("needs two cores")
    cores = sorted(os.sched_getaffinity(0))[:count]
    command = [sys.executable, "-c", PINNED, CAUSAL, str(cores), str(threads)]
    assert subprocess.check_output(command, env=os.environ | setting, text=True) == f"{[cores] * (count - 1)}\n"
