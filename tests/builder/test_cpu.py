"""Code for a newer CPU than this one is refused before any of it runs."""

import os
import subprocess
import sys

import pytest

from rnngen.compiler.native.toolchain import find_toolchain


def test_a_build_for_avx512_on_a_cpu_without_it(tmp_path):
    macros = find_toolchain().defined()
    if "__x86_64__" not in macros or "__AVX512F__" in macros:
        pytest.skip("needs an x86 CPU without AVX-512")
    (tmp_path / "m.rnn").write_text("x[t]: input[16]\nh[t] = tanh(x[t])\nreturn h\n")
    command = [sys.executable, "-m", "rnngen", "build", tmp_path / "m.rnn", "-o", tmp_path]
    result = subprocess.run(
        command, env=os.environ | {"CFLAGS": "-march=skylake-avx512"}, capture_output=True, text=True
    )
    assert result.returncode == 2, result.stderr
    assert "needs AVX512F, which this CPU lacks" in result.stderr
