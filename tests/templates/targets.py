"""Runs generated C under sanitizers and on other instruction sets, and holds it to the NumPy reference.

    python -m tests.templates.targets                               # the catalogue and the examples, on every target
    python -m tests.templates.targets --random 100                  # and as many random models
    python -m tests.templates.targets lstm 17 --targets gcc-thread  # a shipped model, and random model 17

driver.c stands in for the binding. Each call is made alone, then shared among threads in each way and with
its saved values recomputed, and all of these must give the same bits.
"""

import argparse
import io
import math
import os
import platform
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import rnngen
from rnngen.compiler import pipeline
from rnngen.compiler.adjoints import adjoints
from rnngen.compiler.emit.module import _as_entry
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.layout import in_runtime, write_files
from rnngen.compiler.model import analyse
from rnngen.compiler.native import zig
from rnngen.compiler.reference.calls import Gradients
from rnngen.compiler.schedule.lowering.connect import ports_of
from rnngen.compiler.schedule.memory import Role
from rnngen.compiler.syntax import parse
from rnngen.compiler.templates.python import _clock
from rnngen.compiler.verification.verifier import Verifier
from tests.emulators import ZIG
from tests.random_models.generator import random_model

ROOT = Path(__file__).parents[2]
DRIVER = Path(__file__).with_name("driver.c")
FLAGS = ["-O1", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off", "-fno-math-errno", "-pthread", "-DFAR_BYTES=0"]
MEMORY = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize=address", "-fno-sanitize-recover=all", "-g1"]
RACES = ["-fsanitize=thread", "-g1"]
NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
SANITIZER_OPTIONS = {"TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0", "ASAN_OPTIONS": "detect_leaks=0"}


class Target(NamedTuple):
    compiler: list[str]
    emulator: tuple[str, ...] = ()
    needs: str | None = None  # a macro that the compiler defines for this CPU
    linker: tuple[str, ...] = ()  # if it is not the compiler


TARGETS = {
    "gcc-address": Target(["gcc", *MEMORY, NATIVE]),
    "clang-address": Target(["clang", *MEMORY]),
    "gcc-thread": Target(["gcc", *RACES]),
    "clang-thread": Target(["clang", *RACES]),  # it watches no vector of more than 16 bytes
    # Zig has the sanitizers' instrumentation, but no library for AddressSanitizer. It drops `address` from a list.
    "zig-address": Target([*ZIG, *MEMORY, NATIVE], linker=("gcc", *MEMORY)),
    "zig-thread": Target([*ZIG, *RACES, zig.OLDEST_CPU], linker=("gcc", *RACES, str(DRIVER.with_name("tsan_shim.c")))),
    "sse2": Target(["cc", "-march=x86-64"], needs="__SSE2__"),
    "avx2": Target(["cc", "-mavx2", "-mfma"], needs="__AVX2__"),
    "avx512": Target(["cc", NATIVE], needs="__AVX512F__"),
    "64-byte": Target(["cc", "-DVECTOR_BYTES=64", "-Wno-psabi"]),
    "aarch64": Target(["aarch64-linux-gnu-gcc", "-static"], ("qemu-aarch64",)),
}


class Way(NamedTuple):
    threads: int
    sharing: str
    budget: int
    fill: int  # the byte that fresh memory holds: 255 makes NaNs, and 127 huge numbers
    layout: str = "plain"


AMPLE = 2**40
WAYS = [Way(1, "steps", AMPLE, 255), Way(4, "steps", AMPLE, 0), Way(4, "chunks", AMPLE, 127)]
RECOMPUTING = [Way(2, "chunks", 0, 255), Way(5, "steps", 0, 127)]


class TargetError(Exception):
    pass


def obstacle(target):
    """Why this machine cannot run the target, if it cannot."""
    for tool in (target.compiler[0], *target.linker[:1], *target.emulator):
        if not shutil.which(tool):
            return f"{tool} is not installed"
    if target.needs:
        macros = subprocess.run(["cc", NATIVE, "-dM", "-E", "-xc", os.devnull], capture_output=True, text=True)
        if target.needs not in macros.stdout:
            return f"this CPU lacks {target.needs}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.c").write_text("int main(void) { return 0; }\n")
        try:
            run([*target.compiler, "-c", "empty.c"], cwd=folder)
            run([*(target.linker or target.compiler), "empty.o", "-o", "empty"], cwd=folder)
            run([*target.emulator, "./empty"], cwd=folder)
        except TargetError as error:
            return f"an empty program does not work: {error}"
    return None


def run(command, **options):
    result = subprocess.run(command, capture_output=True, env=os.environ | SANITIZER_OPTIONS, timeout=900, **options)
    if result.returncode:
        shown = result.stderr.decode(errors="replace")[:4000]
        raise TargetError(f"{' '.join(map(str, command))} ended with {result.returncode}\n{shown}")
    return result.stdout


def build(files, target, folder):
    """The command that runs the driver. `folder` is the target's own, and keeps the shared C compiled."""
    write_files(files, folder)
    sources = [*(name for name in files if name.endswith(".c") and name != "runtime/binding.c"), str(DRIVER)]
    objects = {name: f"{Path(name).stem}.o" for name in sources}
    for name, compiled in objects.items():
        if not ((in_runtime(name) or name == str(DRIVER)) and (folder / compiled).exists()):
            # With a relative path, Zig's cache would serve the driver that it compiled for another folder.
            run([*target.compiler, *FLAGS, f"-I{folder / 'runtime'}", "-c", name, "-o", compiled], cwd=folder)
    run([*(target.linker or target.compiler), "-pthread", *objects.values(), "-lm", "-o", "driver"], cwd=folder)
    return [*target.emulator, folder / "driver"]


class Driven:
    """The calls of a generated module, answered by the driver. `seen` collects how the jobs were shared."""

    spec = SimpleNamespace(cannot_stream="a stream's calls are made along with those of forward")

    def __init__(self, command, source, dtype, layout):
        self.command, self.dtype, self.layout, self.seen = command, np.dtype(dtype), layout, set()
        self.source, model = source, analyse(source)
        self.ports = [[_as_entry(port, model) for port in ports_of(adjoint)] for adjoint in adjoints(model).values()]

    def forward(self, params, /, **arguments):
        found = self._call(0, ["evaluate", "resume"], params, arguments)
        return found[Role.OUTPUT], found[Role.FINAL_STATE]

    def loss(self, params, /, **arguments):
        found = self._call(1, ["evaluate"], params, arguments)
        return found[Role.OUTPUT]["loss"].sum(dtype=float), found[Role.FINAL_STATE]

    def loss_and_grad(self, params, /, **arguments):
        found = self._call(1, ["train"], params, arguments, [Role.PARAM_GRADIENT])
        return found[Role.OUTPUT]["loss"].sum(dtype=float), found[Role.PARAM_GRADIENT], found[Role.FINAL_STATE]

    def vjp(self, params, /, **arguments):
        def pullback(cotangents, state, inputs=False):
            wanted = [Role.PARAM_GRADIENT, Role.STATE_GRADIENT, *[Role.INPUT_GRADIENT] * inputs]
            passed = {Role.COTANGENT: cotangents, Role.STATE_COTANGENT: state}
            call = "pull_inputs" if inputs else "pull"
            found = self._call(0, [call], params, arguments, wanted, passed)
            return Gradients(found[Role.PARAM_GRADIENT], found[Role.STATE_GRADIENT], found[Role.INPUT_GRADIENT])

        found = self._call(0, ["pull"], params, arguments, [Role.PARAM_GRADIENT, Role.STATE_GRADIENT], ways=WAYS[:1])
        return found[Role.OUTPUT], found[Role.FINAL_STATE], pullback

    def _call(self, program, calls, params, arguments, gradients=(), cotangents=None, ways=None):
        ports, lengths = self.ports[program], np.asarray(arguments["lengths"], np.int64)
        so_far = _clock.steps_so_far((arguments["state"] or {}).get(_clock.NAME), lengths.shape)
        keys, training = _clock.keys(arguments.get("seed", 0), len(lengths)), arguments.get("training", False)
        arguments = arguments | {_clock.NAME: _clock.clocks(so_far, keys, training, self.dtype)}  # as _program.py does
        given = {Role.PARAM: params, Role.INPUT: arguments, Role.STATE: arguments["state"] or {}} | (cotangents or {})
        timed = [arguments[port.name] for port in ports if port.role == Role.INPUT and port.level == Level.STEP]
        extent = len(lengths), int(lengths.max())  # no spare steps, so that a series can reach its array's end
        steps = timed[0].shape[1] if timed else extent[1]
        written = [port for port in ports if port.role in (Role.OUTPUT, Role.FINAL_STATE, *gradients)]
        sent = [lengths.tobytes()]
        for port in ports:
            array = given.get(port.role, {}).get(port.name)
            sent.append(bytes([port in written or array is not None]))
            if array is not None:
                array = array[:, : extent[1]] if port.level == Level.STEP else array
                sent.append(
                    np.asarray(array, np.int64 if port.role == Role.INPUT and port.classes else self.dtype).tobytes()
                )
        first = None
        for call in calls:
            for way in ways or WAYS + RECOMPUTING * bool(gradients):
                way = way._replace(layout=self.layout)
                words = map(str, (program, call, *extent, *way))
                found = self._read(run([*self.command, *words], input=b"".join(sent)), written, extent)
                first = first or found
                for port in written:
                    if not np.array_equal(found[port.role][port.name], first[port.role][port.name], equal_nan=True):
                        raise TargetError(f"{call}: {port} differs between {way} and {WAYS[0]}")
        for port in (port for port in written if port.level == Level.STEP):
            spare = [(0, 0), (0, steps - extent[1]), *[(0, 0)] * len(port.shape)]
            first[port.role][port.name] = np.pad(first[port.role][port.name], spare)
        for port in (port for port in written if port.extends):  # a module hides these in its state
            del first[port.role][port.name]
        if self.source.counts_steps:
            first[Role.FINAL_STATE][_clock.NAME] = so_far + lengths
        return first

    def _read(self, data, ports, extent):
        stream = io.BytesIO(data)
        teams, members, share_steps, segment, lanes = np.frombuffer(stream.read(40), np.int64)
        ways = {"groups": teams > 1, "steps" if share_steps else "chunks": members > 1, "recomputing": segment > 0}
        ways["bundles"] = lanes > 1
        self.seen |= {name for name, used in ways.items() if used}
        found = {role: {} for role in Role if role.written}
        for port in ports:
            shape = (*extent[: port.level - Level.CALL], *[port.depth] * (port.depth > 1), *port.shape)
            values = np.frombuffer(stream.read(math.prod(shape) * self.dtype.itemsize), self.dtype)
            found[port.role][port.name] = values.reshape(shape)
        return found


def check(text, dtype, target, folder):
    """Returns the ways in which the work was shared. Raises `TargetError` or `VerificationError`."""
    source = parse(text)
    folder = folder / dtype
    folder.mkdir(exist_ok=True, parents=True)
    files = pipeline.generate(source, "model", dtype)
    command, seen = build(files, target, folder), set()
    for layout in ["plain", "bundles"] if any(name.endswith("_bundles.c") for name in files) else ["plain"]:
        module = Driven(command, source, dtype, layout)
        Verifier(source, dtype).check(module)
        seen |= module.seen
    return seen


def main():
    files = {
        path.stem: path for folder in ("rnngen/models", "examples/models") for path in (ROOT / folder).glob("*.rnn")
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help="names of models, or numbers of random ones")
    parser.add_argument("--random", type=int, default=0, metavar="COUNT")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--rotate", action="store_true", help="give each model one target, in turn")
    options = parser.parse_args()
    passed, failed = {}, 0
    for name in options.targets:
        if reason := obstacle(TARGETS[name]):
            print(f"{name} is skipped: {reason}")
        else:
            passed[name] = 0
    with tempfile.TemporaryDirectory() as folder:
        for turn, model in enumerate([*(options.models or sorted(files)), *map(str, range(options.random))]):
            drawn = random_model(random.Random(int(model))) if model.isdigit() else None
            text, dtype = (drawn.text, drawn.dtype) if drawn else (files[model].read_text("utf-8"), "float32")
            for name in [list(passed)[turn % len(passed)]] if options.rotate else passed:
                try:
                    check(text, dtype, TARGETS[name], Path(folder, name))
                except (TargetError, rnngen.RnngenError) as error:
                    failed += 1
                    print(f"FAILED {model} on {name}: {error}\n{text if drawn else ''}", flush=True)
                else:
                    passed[name] += 1
                    print(f"passed {model} on {name}", flush=True)
    print(f"{failed} failed; passed: {', '.join(f'{count} on {name}' for name, count in passed.items())}")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
