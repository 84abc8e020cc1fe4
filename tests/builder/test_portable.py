"""`rnngen build --portable`: one binary, with code for each vector width."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

from rnngen import VerificationError
from rnngen.cli import main
from rnngen.compiler import pipeline
from rnngen.compiler.builder import checking
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.native import cpu, zig
from rnngen.compiler.native.toolchain import Toolchain, find_toolchain
from rnngen.compiler.native.variants import variants_for
from rnngen.compiler.syntax import parse
from tests.emit.test_kernels import stack

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86's instruction sets")
needs_qemu = pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")

# Small enough for bundles, and with the names of two of the runtime's own functions.
MODEL = "x[t]: input\npack: param = 0.5\nsweep[t] = pack * sweep[t-1] + x[t]\nreturn sweep\n"
USE = "import m; print(m.simd, m.forward(m.init(), x=[[2, 1]] * 50).outputs['sweep'][49, 1])"
VARIANTS = {"avx512": "__AVX512VL__", "avx2": "__AVX2__", "sse2": "__SSE2__"}


def run(folder, under=(), script=USE, **settings):
    command, environment = [*under, sys.executable, "-c", script], os.environ | settings
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return (result.stdout or result.stderr).splitlines()[-1]


def runnable():
    return [name for name, macro in VARIANTS.items() if macro in find_toolchain().defined()]


def build(folder):
    return build_package(parse(MODEL), "m", "float32", folder / "m", portable=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    (folder / "m.rnn").write_text(MODEL)
    assert main(["build", str(folder / "m.rnn"), "-o", str(folder), "--portable"]) == 0
    return folder


def test_one_binary_runs_the_widest_vectors_that_it_may(built):
    assert len(list(built.glob("m/_binary_*"))) == 1
    assert run(built) == f"{runnable()[0]} 2.0"
    for widest in runnable():
        assert run(built, RNNGEN_SIMD=widest) == f"{widest} 2.0"
    assert "RNNGEN_SIMD must be one of avx512, avx2, sse2" in run(built, RNNGEN_SIMD="mmx")


@needs_qemu
@pytest.mark.parametrize(("older", "chosen"), [("Nehalem", "sse2"), ("Haswell", "avx2")])
def test_an_older_cpu_gets_narrower_vectors(built, older, chosen):
    assert run(built, ["qemu-x86_64", "-cpu", older], OPENBLAS_CORETYPE=older) == f"{chosen} 2.0"


INT8 = "x[t]: input[200]\nW: param[72, 200]\nh[t] = W @ x[t]\nreturn h"
IN_INT8 = """
import hashlib, numpy as np, m
x = np.random.default_rng(0).standard_normal((3, 5, 200))
exact, rounded = (m.freeze(m.init(), precision).forward(x=x).outputs["h"] for precision in ("float32", "int8"))
assert 1e-4 < np.abs(rounded - exact).max() < 0.1
print(hashlib.sha256(rounded).hexdigest())
"""


@needs_qemu
def test_int8_has_the_same_bits_with_and_without_vnni(built, tmp_path):
    build_package(parse(INT8), "m", "float32", tmp_path / "m", portable=True)
    without = run(tmp_path, ["qemu-x86_64", "-cpu", "Haswell"], IN_INT8, OPENBLAS_CORETYPE="Haswell")
    assert len(without) == 64
    assert {run(tmp_path, script=IN_INT8, RNNGEN_SIMD=widest) for widest in runnable()} == {without}


@pytest.fixture
def wrong_with(monkeypatch):
    """Plants a fault in the variant that has vectors of so many bytes."""

    def plant(width):
        files = pipeline.generate(parse(MODEL), "m", "float32")
        fault = f"#if VECTOR_BYTES == {width}\n#define vec_splat(x) vec_splat((x) + 1)\n#endif\n/* ---- The equations"
        files["m_outputs.c"] = files["m_outputs.c"].replace("/* ---- The equations", fault)
        monkeypatch.setattr(pipeline, "generate", lambda *_: files)

    return plant


def test_a_fault_in_the_narrowest_variant_is_found(built, tmp_path, wrong_with):
    wrong_with(16)
    with pytest.raises(VerificationError, match="sweep"):
        build(tmp_path)


def test_what_nothing_can_run_is_named(built, tmp_path, monkeypatch):
    monkeypatch.setitem(cpu._X86, "__AVX512F__", (1, 0, 3, 10, 0))  # a reserved bit, which no CPU sets
    monkeypatch.setattr(checking.shutil, "which", lambda name, which=shutil.which: "qemu" not in name and which(name))
    report = build(tmp_path)
    assert list(report.variants) == [name for name in runnable() if name != "avx512"]
    assert "avx512" in report.warning and "not verified" in report.warning


@needs_qemu
@pytest.mark.parametrize("faulty", [False, True])
def test_qemu_verifies_what_this_cpu_lacks(built, tmp_path, monkeypatch, wrong_with, faulty):
    check = checking._check

    def as_on_an_old_cpu(package, verifier, variant):
        if variant == "avx2":
            raise checking._CpuTooOld("")
        return check(package, verifier, variant)

    (tmp_path / "random.py").write_text("raise ImportError")  # which the emulated process must not take for Python's
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checking, "_check", as_on_an_old_cpu)
    if faulty:
        wrong_with(32)
        with pytest.raises(VerificationError, match="sweep"):
            build(tmp_path)
    else:
        assert "avx2" in build(tmp_path).variants


def test_an_assembler_without_vnni_is_not_asked_for_it(monkeypatch):
    toolchain = find_toolchain()
    assert toolchain.assembles("nop") and (toolchain.is_zig or not toolchain.assembles("nonsense"))
    monkeypatch.setattr(Toolchain, "assembles", lambda self, instruction: "vex" not in instruction)
    chosen = [name for name, each in variants_for(toolchain, True).items() if "RNNGEN_CHOOSE_VNNI" in each.defined()]
    assert chosen == ["avx512"]


@pytest.mark.thorough
@pytest.mark.parametrize("compiler", ["gcc", "clang", "zig cc"])
def test_a_large_model_with_kernels(compiler, tmp_path, monkeypatch):
    if not (zig.installed() if compiler == "zig cc" else shutil.which(compiler)):
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("CC", compiler)
    assert "sse2" in build_package(stack(12), "m", "float32", tmp_path / "m", portable=True).variants
    assert (tmp_path / "m" / "m_kernels.h").exists()
