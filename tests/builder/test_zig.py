"""Building where the only compiler is the one that pip installs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rnngen.compiler.templates.python import _api
from tests.emulators import ZIG

pytest.importorskip("ziglang")

USE = """
import numpy as np, rnngen
model = rnngen.compile_text("x[t]: input; w: param; h[t] = tanh(w * h[t-1] + x[t]); loss[t] = h[t]**2; return h")
params, history = rnngen.fit(model, {"x": np.ones((4, 5))}, epochs=3)
assert history.loss[-1] < history.loss[0]
rnngen.export(model, params, "c")
"""


def test_with_an_empty_path_the_first_build_says_what_it_waits_for_and_no_later_one_does(tmp_path):
    environment = {"PATH": "", "RNNGEN_CACHE": str(tmp_path / "cache"), "CFLAGS": os.environ["CFLAGS"]}
    environment |= {name: os.environ[name] for name in ("PYTHONPATH", "SYSTEMROOT", "TEMP") if name in os.environ}

    def complaints(*arguments):
        result = subprocess.run([sys.executable, *arguments], env=environment, cwd=tmp_path, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stderr

    assert b"preparing the runtime" in complaints("-m", "rnngen", "build")
    assert b"preparing" not in complaints("-c", USE)
    assert (tmp_path / "cache" / "zig" / "o").is_dir()


@pytest.mark.parametrize("target", ["aarch64-macos", "x86_64-macos", "x86_64-linux-musl"])
def test_what_depends_on_the_system_compiles_for_others(target, tmp_path):
    source = Path(_api.__file__).parents[1] / "c" / "system.c"
    command = [*ZIG, "-target", target, "-Wall", "-Wextra", "-Werror", "-c", source, "-o", tmp_path / "system.o"]
    subprocess.run(command, check=True)
    assert b"is_main_thread" in (tmp_path / "system.o").read_bytes()
