"""Measures the error of rnngen/compiler/templates/c/maths.h in units in the last place (ulp), with and without FMA.

Every float32 goes through each one-argument function, against float64 libm. float64, and the functions of two
arguments in both precisions, are sampled against long double. Only normal arguments and results count;
tests/templates/test_maths.py covers the rest, and shares the samples and references below.

    python benchmarks/accuracy.py [--samples N] [--stride N] [FUNCTION ...]
"""

import argparse
import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rnngen.compiler.native.toolchain import find_toolchain

ROOT = Path(__file__).resolve().parent.parent
HEADERS = ROOT / "rnngen" / "compiler" / "templates" / "c"
HARNESS = ROOT / "tests" / "templates" / "maths_harness.c"
SWEEP = HARNESS.with_name("maths_sweep.c")
DTYPES: dict[int, type[np.floating]] = {32: np.float32, 64: np.float64}
BUILDS = {"native": ["-march=native"], "baseline": []}  # on x86-64, the baseline is SSE2 without FMA
PI = 4 * np.arctan(np.longdouble(1))


def erf(x: np.ndarray) -> np.ndarray:
    """In the argument's own precision, which NumPy and Python do not offer, by a series of positive terms."""
    x = np.clip(x, -7, 7)
    term = total = x
    for n in range(1, 160):
        term = term * (2 * x * x) / (2 * n + 1)
        total = total + term
    return np.where(np.abs(x) == 7, np.sign(x), total * np.exp(-x * x) / np.sqrt(np.arctan(x.dtype.type(1))))


def ndtr(x: np.ndarray) -> np.ndarray:
    """The normal distribution function. Its tail is Laplace's continued fraction, with x**2 in two exact parts."""
    t = np.clip(np.abs(x), 2, 60)
    fraction, head = t, t.astype(np.float32).astype(x.dtype)
    for n in range(200, 0, -1):
        fraction = t + n / fraction
    tail = np.exp(-head * head / 2) * np.exp((head - t) * (head + t) / 2) / fraction / np.sqrt(2 * PI)
    return np.where(np.abs(x) < 2, (1 + erf(x / np.sqrt(x.dtype.type(2)))) / 2, np.where(x < 0, tail, 1 - tail))


# The gamma functions step up to Stirling's series. Each term is taken less its value at a root, so little cancels.
STEPS = 20
BERNOULLI = {
    2 * k + 2: np.longdouble(p) / q
    for k, (p, q) in enumerate([(1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730), (7, 6), (-3617, 510)])
}
DIGAMMA_ROOT = (1.4616321449683622, 9.549995429965697e-17)  # in two parts


def lgamma(x: np.ndarray) -> np.ndarray:
    z = np.abs(x)
    root = np.where(z < 1.5, 1, 2).astype(x.dtype)
    gap, top = z - root, root + STEPS
    growth = np.log1p(gap / top)
    total = (z + STEPS - 0.5) * growth + gap * (np.log(top) - 1)
    total += sum(b / (n * (n - 1)) / top ** (n - 1) * np.expm1((1 - n) * growth) for n, b in BERNOULLI.items())
    total -= np.log(z / root) + sum(np.log1p(gap / (root + k)) for k in range(1, STEPS))
    reflected = -np.log(z * np.abs(np.sin(PI * (x - np.rint(x)))) / PI) - total
    return np.where(np.isinf(x), np.inf, np.where(x < 0, reflected, total))


def digamma(x: np.ndarray) -> np.ndarray:
    z, root, past = np.where(x < 0, 1 - x, x), np.longdouble(DIGAMMA_ROOT[0]) + DIGAMMA_ROOT[1], x - np.rint(x)
    gap, top = z - DIGAMMA_ROOT[0] - DIGAMMA_ROOT[1], root + STEPS
    growth = np.log1p(gap / top)
    total = growth - np.expm1(-growth) / (2 * top) + gap / z / root
    total -= sum(b / n / top**n * np.expm1(-n * growth) for n, b in BERNOULLI.items())
    total += sum(gap / (z + k) / (root + k) for k in range(1, STEPS))
    reflected = np.where(past == 0, np.nan, total - PI / np.tan(PI * past))
    return np.where(x < 0, reflected, np.where(np.isinf(x), x, total))


def trigamma(x: np.ndarray) -> np.ndarray:
    z = np.where(x < 0, 1 - x, x)
    w = 1 / (z + STEPS)
    total = w + w * w / 2 + sum(b * w ** (n + 1) for n, b in BERNOULLI.items())
    total += sum(1 / (z + k) ** 2 for k in range(STEPS))
    return np.where(x < 0, (PI / np.sin(PI * (x - np.rint(x)))) ** 2 - total, total)


# In the harness's order.
REFERENCES: dict[str, Callable[..., np.ndarray]] = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "expm1": np.expm1,
    "log1p": np.log1p,
    "softplus": lambda x: np.logaddexp(0, x),
    "logsigmoid": lambda x: -np.logaddexp(0, -x),
    "sqrt": np.sqrt,
    "abs": np.abs,
    "relu": lambda x: np.maximum(x, 0),
    "sin": np.sin,
    "cos": np.cos,
    "erf": erf,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "tan": np.tan,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "silu": lambda x: np.maximum(x, -1e5) / (1 + np.exp(-x)),
    "gelu": lambda x: np.maximum(x, -1e5) * ndtr(x),
    "ndtr": ndtr,
    "lgamma": lgamma,
    "digamma": digamma,
    "trigamma": trigamma,
    "sign": np.sign,
    "floor": np.floor,
}
BINARY = ("pow", "min", "max", "atan2", "hypot")
MEASURED = [name for name in REFERENCES if name not in ("min", "max", "sign", "floor")]
# Below 0 these are differences with f(1 - x), and have roots there. An ulp is then at least that of 1 + |f(1 - x)|.
CANCELLING = ("lgamma", "digamma")


def sample(rng: np.random.Generator, bits: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """First arguments, in eight equal groups, and second ones that spread a ** b over the whole range."""
    dtype, n = DTYPES[bits], count // 8
    info = np.finfo(dtype)
    reach = float(np.log(info.max))
    signs = rng.choice([-1.0, 1.0], n)
    with np.errstate(all="ignore"):
        groups = [
            np.frombuffer(rng.bytes(n * bits // 8), dtype),
            signs * 2 ** rng.uniform(-60, 24, n),
            rng.uniform(-reach - 2, reach + 2, n),
            rng.uniform(-20, 20, n),
            rng.uniform(-1, 1, n),
            rng.uniform(0.5, 2, n),
            1 + signs * 2 ** rng.uniform(-info.nmant, 0, n),
            np.rint(2 ** rng.uniform(0, 21, n)) * (np.pi / 2),  # beside the zeros of sin and cos
        ]
        a = np.concatenate(groups, dtype=dtype)
        b = rng.uniform(-reach, reach, a.size) / np.log(np.abs(a))
        return a, np.where(a < 0, np.rint(b), b).astype(dtype)


def reference(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The function's values in long double."""
    with np.errstate(all="ignore"):
        return REFERENCES[name](*(x.astype(np.longdouble) for x in ((a, b) if name in BINARY else (a,))))


def least_size(name: str, a: np.ndarray) -> np.ndarray | float:
    """An error is in ulps of the result, or of this if it is larger."""
    with np.errstate(all="ignore"):
        return np.where(a < 0, 1 + np.abs(reference(name, 1 - a, a)), 0) if name in CANCELLING else 0


def ulps(got: np.ndarray, exact: np.ndarray, least: np.ndarray | float = 0) -> np.ndarray:
    """Errors where the exact value is in the normal range of `got`'s type, and 0 elsewhere."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        unit = np.ldexp(np.longdouble(1), np.frexp(np.maximum(np.abs(exact), least))[1] - 1 - info.nmant)
        errors = np.abs(got - exact) / unit
        normal = (np.abs(exact) >= info.tiny) & (np.abs(exact) <= info.max)
        return np.where(normal, np.where(np.isnan(errors), np.inf, errors), 0)


def build(source: Path, flags: list[str], library: Path) -> ctypes.CDLL:
    baseline = find_toolchain().for_oldest_cpu_with(())  # Zig's own default is this CPU
    command = [
        *baseline.command,
        *(() if "-march=native" in flags else baseline.cpu_flags),
        "-O2",
        "-ffp-contract=off",
        "-shared",
        "-fPIC",
        f"-I{HEADERS}",
    ]
    subprocess.run([*command, *flags, source, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def swept(name: str, sweeper: ctypes.CDLL, libraries: list[ctypes.CDLL], stride: int) -> list[float]:
    """The largest float32 error of each library."""
    count = len(libraries)
    functions = [ctypes.cast(library[f"apply_{name}"], ctypes.c_void_p) for library in libraries]
    worst = (ctypes.c_double * count)()
    pointers = (ctypes.c_void_p * count)(*functions)
    sweeper.sweep(sweeper[f"exact_{name}"], name in CANCELLING, pointers, count, stride, worst)
    return list(worst)


def sampled(name: str, bits: int, libraries: list[ctypes.CDLL], samples: int) -> list[float]:
    """The largest error of each library over a seeded sample."""
    rng, batch = np.random.default_rng(0), 2**14
    worst = [0.0] * len(libraries)
    for _ in range(0, samples, batch):
        a, b = sample(rng, bits, batch)
        exact, least, got = reference(name, a, b), least_size(name, a), np.empty_like(a)
        for i, library in enumerate(libraries):
            library[f"apply_{name}"](a.ctypes, b.ctypes, got.ctypes, ctypes.c_ssize_t(batch))
            worst[i] = max(worst[i], float(ulps(got, exact, least).max()))
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", default=MEASURED, help=f"any of {', '.join(MEASURED)}")
    parser.add_argument("--samples", type=int, default=2**23, help="size of each sample")
    parser.add_argument("--stride", type=int, default=1, help="sweep only every Nth block of 1024 floats")
    options = parser.parse_args()
    if unknown := set(options.functions) - set(MEASURED):
        parser.error(f"unknown function: {', '.join(sorted(unknown))}")
    if min(options.samples, options.stride) < 1:
        parser.error("--samples and --stride must be positive")
    if np.finfo(np.longdouble).nmant <= 52:
        parser.error("long double is no wider than float64 on this platform, so it cannot be the reference")

    with tempfile.TemporaryDirectory() as folder:
        sweeper = build(SWEEP, ["-O3", "-march=native", "-DREAL_BITS=32"], Path(folder, "sweep.so"))
        libraries = {
            bits: [
                build(HARNESS, [*flags, f"-DREAL_BITS={bits}"], Path(folder, f"{label}{bits}.so"))
                for label, flags in BUILDS.items()
            ]
            for bits in DTYPES
        }
        print(f"{'largest ulp':12}", *(f"{f'float{bits} {label}':>17}" for bits in DTYPES for label in BUILDS))
        for name in options.functions:
            if name in BINARY:
                errors = sampled(name, 32, libraries[32], options.samples)
            else:
                errors = swept(name, sweeper, libraries[32], options.stride)
            errors += sampled(name, 64, libraries[64], options.samples)
            print(f"{name:12}", *(f"{error:17.3f}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
