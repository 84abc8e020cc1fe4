"""Times contenders in turn, so that a noisy machine treats them alike, and measures its multiply-add peak."""

import ctypes
import gc
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import rnngen
from rnngen.compiler.native.toolchain import find_toolchain

_TURN = 0.02  # seconds of calls in one sample
_LEAST = 1.2  # seconds for all rounds: short cases get more of them, since bursts of noise are longer than a turn
_FAR = 2  # times the fastest peer's time
_SETTLE = 0.004  # seconds for the last contender's threads to stop spinning


def interleaved(
    calls: Mapping[str, Callable[[], Any]], rounds: int, droppable: Collection[str] = ()
) -> dict[str, list[float]]:
    """Seconds a call: a sample for each contender in each round. A peer far behind another leaves after the first."""
    repeats = {}
    for name, call in calls.items():
        call()  # may compile
        repeats[name] = max(1, round(_TURN / _time(call, 1)))
    samples: dict[str, list[float]] = {name: [] for name in calls}
    gc.disable()
    until = time.perf_counter() + _LEAST
    while rounds > 0 or time.perf_counter() < until:
        rounds -= 1
        for name, count in repeats.items():
            time.sleep(_SETTLE)
            if count > 1:
                calls[name]()  # brings its memory back into the caches
            samples[name].append(_time(calls[name], count))
        if contested := [min(samples[name]) for name in repeats if name in droppable]:
            repeats = {
                n: c for n, c in repeats.items() if n not in droppable or min(samples[n]) < _FAR * min(contested)
            }
    gc.enable()
    return samples


def _time(call: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def peak_flops(threads: int) -> float:
    """The best of many short runs, with the compiler and flags that models are built with."""
    toolchain, headers = find_toolchain(), Path(rnngen.__file__).parent / "compiler" / "templates" / "c"
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", *toolchain.cpu_flags, *toolchain.user_flags, "-shared", "-fPIC", "-I", headers]
        subprocess.run(
            [*toolchain.command, *flags, Path(__file__).with_name("peak.c"), "-o", f"{folder}/peak.so"], check=True
        )
        run = ctypes.CDLL(f"{folder}/peak.so").multiply_adds
    run.restype = ctypes.c_double
    best = 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(40):
            start = time.perf_counter()
            done = pool.map(lambda _: run(ctypes.c_int64(5_000_000), (ctypes.c_float * 3)(0.5, 1)), range(threads))
            best = max(best, sum(done) / (time.perf_counter() - start))
    return best
