"""simd.h and maths.h on every target that this machine can run: a seeded sample, and special values in
every lane. benchmarks/accuracy.py makes the full sweep."""

import functools
import itertools
import platform
import shutil
import subprocess

import mpmath
import numpy as np
import pytest

from benchmarks.accuracy import BINARY, DTYPES, HARNESS, HEADERS, REFERENCES, least_size, reference, sample, ulps
from tests.emulators import ARM32_CLANG, ARM32_GCC, NODE, WASM, ZIG

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion", f"-I{HEADERS}"]
USUAL = ["-std=c11", "-O2", "-ffp-contract=off"]
SANITIZED = [
    "-std=c11",
    "-O1",
    "-fsanitize=undefined,float-cast-overflow",
    "-fsanitize-undefined-trap-on-error",
]
AS_EXPORTED = [*USUAL, "-static", "-include", HEADERS.parent / "standalone" / "strict.h"]
# name: (compiler command, emulator)
TARGETS = {
    "native": (["cc", *USUAL, "-march=native"], []),
    "baseline": (["cc", *SANITIZED], []),  # SSE2 on x86-64
    "scalar": (["cc", *SANITIZED, "-DRNNGEN_SCALAR"], []),
    "64-byte": (["cc", "-std=c11", "-O1", "-DVECTOR_BYTES=64", "-Wno-psabi"], []),
    "clang": (["clang", *USUAL, "-march=native"], []),
    "zig": ([*ZIG, *USUAL, "-march=native"], []),
    "c++-contracted": (["g++", "-xc++", "-O2", "-march=native", "-ffp-contract=fast"], []),
    "x87": (["gcc", "-O2", "-mfpmath=387", "-DRNNGEN_SCALAR"], []),
    "aarch64": (["aarch64-linux-gnu-gcc", *USUAL, "-static"], ["qemu-aarch64"]),
    "wasm": ([*WASM.split(), *AS_EXPORTED, "-msimd128"], NODE),
    "neon32": ([ARM32_GCC, *AS_EXPORTED, "-mfpu=neon"], ["qemu-arm"]),
    "neon32-fused": ([ARM32_GCC, *AS_EXPORTED, "-mfpu=neon-vfpv4"], ["qemu-arm"]),
    "neon32-clang": ([*ARM32_CLANG.split(), *AS_EXPORTED, "-mfpu=neon"], ["qemu-arm"]),
}
BUILDS = [(target, bits) for target in TARGETS for bits in DTYPES if bits == 32 or "neon32" not in target]
BOUNDS = dict.fromkeys(REFERENCES, 4.0) | dict.fromkeys(["abs", "relu", "min", "max", "sign", "floor"], 0.0)
BOUNDS |= {"sqrt": 0.501, "log": 1.0, "pow": 2.0, "digamma": 6.0, "trigamma": 6.0}
WIDEST = 16  # lanes


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def special_values(dtype):
    info = np.finfo(dtype)
    edges = np.log(np.array([info.max, 1 / info.tiny], np.longdouble)).astype(dtype)
    sizes = [0, 1e-30, 1e-6, 0.5, 1, 2, 2.5, 3, 10, 90, 750, 1e30, 2**info.nmant + 1, np.inf, np.nan]
    sizes += [1.5, 4, 13, 37.5, 89.4, 91, 710.4, 714, 2**info.nmant - 0.5]  # seams, and the ends of the tails
    sizes += [info.tiny, info.max, *edges, *np.nextafter(edges, 0), *np.nextafter(edges, np.inf)]
    return np.array([*sizes, *np.negative(sizes)], dtype)


@functools.cache
def cases(bits):
    """Every pair of special values, then the sample, and what each function should give."""
    special = special_values(DTYPES[bits])
    pairs = np.array(list(itertools.product(special, special))).T
    pairs = np.pad(pairs, ((0, 0), (0, -pairs.shape[1] % WIDEST)), mode="wrap")
    a, b = np.concatenate([pairs, sample(np.random.default_rng(1), bits, 2**13)], axis=1)
    for x in (a, b):
        x[np.isnan(x)] = np.copysign(np.nan, x[np.isnan(x)])  # libm has its own rules for signalling NaN
        x[(np.abs(x) < np.finfo(x.dtype).tiny) & (x != 0)] = 0
    return a, b, {name: reference(name, a, b) for name in REFERENCES}


@pytest.fixture(scope="module", params=BUILDS, ids="{0[0]}-{0[1]}".format)
def harness(request, tmp_path_factory):
    """The precision, and a function from arguments to each function's results. A run also checks simd.h."""
    target, bits = request.param
    compiler, emulator = TARGETS[target]
    require(compiler[0], *emulator[:1])
    if target == "x87" and platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 compiler")
    program = tmp_path_factory.mktemp("maths") / "harness"
    empty = b"int main(void) { return 0; }"
    if emulator and subprocess.run([*compiler, "-xc", "-", "-o", program], input=empty, capture_output=True).returncode:
        pytest.skip(f"the C library or the linker for {target} is not installed")
    subprocess.run([*compiler, *STRICT, f"-DREAL_BITS={bits}", HARNESS, "-o", program, "-lm"], check=True)

    def run(a, b, flush=True):
        command = [*emulator, program, str(a.size), str(int(flush))]
        done = subprocess.run(command, input=a.tobytes() + b.tobytes(), stdout=subprocess.PIPE, check=True)
        return dict(zip(REFERENCES, np.frombuffer(done.stdout, a.dtype).reshape(-1, a.size), strict=True))

    return bits, run


@pytest.mark.parametrize("flush", [True, False])
def test_values_match_the_reference(harness, flush):
    bits, run = harness
    if np.finfo(np.longdouble).nmant <= np.finfo(DTYPES[bits]).nmant:
        pytest.skip("long double is too narrow to be the reference")
    a, b, expected = cases(bits)
    tiny = np.finfo(a.dtype).tiny
    for name, got in run(a, b, flush).items():
        exact = expected[name]
        with np.errstate(all="ignore"):
            rounded = exact.astype(a.dtype)
        wrong = ulps(got, exact, least_size(name, a)) > BOUNDS[name]
        wrong |= np.isnan(got) != np.isnan(exact)
        wrong |= np.isinf(rounded) & (got != rounded)
        wrong |= (np.abs(exact) < tiny) & (np.abs(got) > tiny)
        wrong |= (exact == 0) & (got != 0)
        if name not in ("relu", "min", "max"):  # which of two equal zeros they give is open
            wrong |= ~np.isnan(exact) & (np.signbit(got) != np.signbit(exact))
        if name not in BINARY:
            wrong |= (np.isinf(a) | (a == 0)) & np.isin(exact, [-1, 0.5, 1]) & (got != exact)
        assert not wrong.any(), f"{name}({a[wrong]}, {b[wrong]}) gave {got[wrong]}, not {exact[wrong]}"


@pytest.mark.parametrize("name", ["ndtr", "lgamma", "digamma", "trigamma"])
def test_the_references_that_are_written_out_agree_with_mpmath(name):
    if np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("long double is too narrow to be the reference")
    exact = {
        "ndtr": mpmath.ncdf,
        "lgamma": lambda x: mpmath.loggamma(x).real,
        "digamma": mpmath.digamma,
        "trigamma": lambda x: mpmath.psi(1, x),
    }[name]
    x = np.array([-37.3, -5.5, -2.01, -1.99, -0.3, 1e-20, 0.6, 1 + 1e-12, 1.46163214, 2 - 1e-12, 3.3, 50, 1e15])
    with mpmath.workdps(50):
        expected = np.array([np.longdouble(str(exact(mpmath.mpf(each)))) for each in x])
    np.testing.assert_allclose(reference(name, x, x) / expected - 1, 0, atol=2e-17)


def test_saturating_functions_stay_in_range(harness):
    bits, run = harness
    x = np.linspace(-45, 45, 2**13, dtype=DTYPES[bits])
    results = run(x, x)
    assert (results["tanh"].min(), results["tanh"].max()) == (-1, 1)
    assert (results["erf"].min(), results["erf"].max()) == (-1, 1)
    assert results["sigmoid"].min() > 0 and results["sigmoid"].max() == 1


def test_a_result_depends_on_neither_its_lane_nor_its_neighbours(harness):
    bits, run = harness
    rng = np.random.default_rng(2)
    dtype = DTYPES[bits]
    a, b = (np.append(rng.permutation(special_values(dtype)), x) for x in sample(rng, bits, 128))
    # Each argument meets each lane, among new neighbours each time.
    order = np.stack([rng.permutation(a.size) for _ in range(WIDEST)], axis=1).ravel()
    for name, got in run(a[order], b[order]).items():
        by_argument = got[np.argsort(order)].reshape(a.size, WIDEST)
        np.testing.assert_array_equal(by_argument, by_argument[:, :1].repeat(WIDEST, axis=1), err_msg=name)


def test_denormal_arguments_work_without_flushing(harness, request):
    if "neon32" in request.node.name:
        pytest.skip("this NEON always flushes")
    bits, run = harness
    x = np.finfo(DTYPES[bits]).smallest_subnormal * 2 ** np.arange(WIDEST, dtype=DTYPES[bits])
    results = run(x, np.full_like(x, 0.5), flush=False)
    for name in (
        "log",
        "pow",
        "exp",
        "tanh",
        "log1p",
        "expm1",
        "sin",
        "tan",
        "atan",
        "sinh",
        "asinh",
        "lgamma",
        "sign",
    ):
        exact = reference(name, x, np.full_like(x, 0.5))
        np.testing.assert_allclose(results[name], exact.astype(x.dtype), rtol=4 * np.finfo(x.dtype).eps)


def assembly(command, source):
    """Compiles the headers pasted into one file, as in an export, with `source` after them."""
    require(command[0])
    text = "".join((HEADERS / name).read_text() for name in ("simd.h", "maths.h")) + source + "\n"
    command = [*command, *USUAL, *STRICT, "-xc", "-S", "-o", "-", "-"]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 compiler")
@pytest.mark.parametrize("bits", DTYPES)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_avx512_uses_whole_registers_masks_and_unrolled_polynomials(compiler, bits):
    source = """void f(real *p, ptrdiff_t n) {
        vec_store_first(p, vec_sqrt(vec_exp(vec_tanh(vec_load_first(p, n)))), n);
    }"""
    text = assembly([compiler, "-march=skylake-avx512", f"-DREAL_BITS={bits}"], source)
    arithmetic = [line for line in text.splitlines() if any(op in line for op in ("vfm", "vmax", "vsqrt"))]
    assert len(arithmetic) > 15 and all("zmm" in line for line in arithmetic)
    assert text.count("{%k") == 2
    assert "VEC_EXP" not in text


def test_float32_on_a_cortex_m4_needs_no_double_arithmetic():
    calls = " + ".join(f"vec_{name}({'a, b' if name in BINARY else 'a'})" for name in REFERENCES)
    source = f"vec f(vec a, vec b) {{ vec_flush_denormals(); return {calls}; }}"
    text = assembly(["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-DREAL_BITS=32"], source)
    assert "vfma.f32" in text and "vmsr" in text
    assert "__aeabi_d" not in text and "__aeabi_f2d" not in text
