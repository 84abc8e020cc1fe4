"""Measures the error of rnngen/templates/c/maths.h in units in the last place (ulp), with and without FMA.

Every float32 goes through each one-argument function, against float64 libm. float64, and `pow` in both
precisions, are sampled against long double. Only arguments and results that are normal numbers count;
tests/templates/test_maths.py covers the rest, and shares the samples and references below.

    python benchmarks/accuracy.py [--samples N] [--stride N] [FUNCTION ...]
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
HEADERS = ROOT / "rnngen" / "templates" / "c"
HARNESS = ROOT / "tests" / "templates" / "maths_harness.c"
SWEEP = HARNESS.with_name("maths_sweep.c")
DTYPES: dict[int, type[np.floating]] = {32: np.float32, 64: np.float64}
BUILDS = {"native": ["-march=native"], "baseline": []}  # on x86-64, the baseline is SSE2 without FMA


def erf(x: np.ndarray) -> np.ndarray:
    """In the argument's own precision, which NumPy and Python do not offer, by a series of positive terms."""
    x = np.clip(x, -7, 7)
    term = total = x
    for n in range(1, 160):
        term = term * (2 * x * x) / (2 * n + 1)
        total = total + term
    return np.where(np.abs(x) == 7, np.sign(x), total * np.exp(-x * x) / np.sqrt(np.arctan(x.dtype.type(1))))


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
}
BINARY = ("pow", "min", "max")
MEASURED = [name for name in REFERENCES if name not in ("min", "max")]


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


def ulps(got: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Errors where the exact value is in the normal range of `got`'s type, and 0 elsewhere."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        unit = np.ldexp(np.longdouble(1), np.frexp(exact)[1] - 1 - info.nmant)
        errors = np.abs(got - exact) / unit
        normal = (np.abs(exact) >= info.tiny) & (np.abs(exact) <= info.max)
        return np.where(normal, np.where(np.isnan(errors), np.inf, errors), 0)


def build(source: Path, flags: list[str], library: Path) -> ctypes.CDLL:
    command = [os.environ.get("CC", "cc"), "-O2", "-ffp-contract=off", "-shared", "-fPIC", f"-I{HEADERS}"]
    subprocess.run([*command, *flags, source, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def swept(name: str, sweeper: ctypes.CDLL, libraries: list[ctypes.CDLL], stride: int) -> list[float]:
    """The largest float32 error of each library."""
    count = len(libraries)
    functions = [ctypes.cast(library[f"apply_{name}"], ctypes.c_void_p) for library in libraries]
    worst = (ctypes.c_double * count)()
    sweeper.sweep(sweeper[f"exact_{name}"], (ctypes.c_void_p * count)(*functions), count, stride, worst)
    return list(worst)


def sampled(name: str, bits: int, libraries: list[ctypes.CDLL], samples: int) -> list[float]:
    """The largest error of each library over a seeded sample."""
    rng, batch = np.random.default_rng(0), 2**14
    worst = [0.0] * len(libraries)
    for _ in range(0, samples, batch):
        a, b = sample(rng, bits, batch)
        exact, got = reference(name, a, b), np.empty_like(a)
        for i, library in enumerate(libraries):
            library[f"apply_{name}"](a.ctypes, b.ctypes, got.ctypes, ctypes.c_ssize_t(batch))
            worst[i] = max(worst[i], float(ulps(got, exact).max()))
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
