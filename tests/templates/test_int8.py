"""The int8 product on each instruction set, bit for bit against a statement of it in NumPy."""

from pathlib import Path

import numpy as np
import pytest

from rnngen.compiler.emit.package import runtime_files
from rnngen.compiler.layout import write_files
from rnngen.compiler.reference.int8 import int8_product
from tests.templates.int8_numbers import trying_rows, trying_weights
from tests.templates.targets import FLAGS, MEMORY, NATIVE, Target, obstacle, run

ARM = ["aarch64-linux-gnu-gcc", "-static"]
TARGETS = {
    "address": Target(["gcc", *MEMORY, NATIVE]),
    "clang": Target(["clang", NATIVE]),
    "sse2": Target(["cc", "-march=x86-64"], needs="__SSE2__"),
    "avx2": Target(["cc", "-mavx2", "-mfma"], needs="__AVX2__"),
    "avx-vnni": Target(["cc", "-mavx2", "-mfma", "-mavxvnni"], needs="__AVXVNNI__"),
    "avx512": Target(["cc", "-mavx512bw"], needs="__AVX512BW__"),
    "no instructions": Target(["cc", "-DVECTOR_BYTES=32", "-Wno-psabi"]),
    "neon": Target(ARM, ("qemu-aarch64",)),
    "neon-dot": Target([*ARM, "-march=armv8.2-a+dotprod"], ("qemu-aarch64",)),
}
# Rows, terms, results and members: each tile, ragged ends, more rows than are taken at a time, and several pieces.
# The last would overflow 32 bits as one sum.
CASES = [(1, 9, 16, 1), (3, 13, 211, 1), (15, 67, 150, 3), (133, 30, 9, 2), (14, 4099, 19, 1), (3, 70_001, 2, 1)]


@pytest.mark.parametrize("name", TARGETS)
def test_products_have_the_bits_of_the_statement(name, tmp_path):
    target, rng = TARGETS[name], np.random.default_rng(0)
    if reason := obstacle(target):
        pytest.skip(reason)
    write_files(runtime_files("float32"), tmp_path)
    sources = [Path(__file__).with_name("int8_harness.c"), "runtime/int8.c", "runtime/pack.c"]
    run([*target.compiler, *FLAGS, "-Iruntime", *sources, "-o", "products"], cwd=tmp_path)
    cases = [(trying_weights(rng, n, k), trying_rows(rng, rows, k)) for rows, k, n, _ in CASES]
    cases[2][0][-2:, 5] = np.nan, -np.inf
    sent = (array.tobytes() for size, case in zip(CASES, cases, strict=True) for array in (np.int32(size), *case))
    found = np.frombuffer(run([*target.emulator, tmp_path / "products"], input=b"".join(sent)), np.float32)
    np.testing.assert_array_equal(found, np.concatenate([int8_product(*case).ravel() for case in cases]))


def test_the_statement_is_near_the_exact_product():
    rng = np.random.default_rng(0)
    weights, rows = rng.standard_normal((40, 5000), np.float32), rng.standard_normal((6, 5000), np.float32)
    exact = rows.astype(float) @ weights.T
    assert 1e-3 < np.linalg.norm(int8_product(weights, rows) - exact) / np.linalg.norm(exact) < 2e-2
