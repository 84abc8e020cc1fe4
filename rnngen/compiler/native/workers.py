"""Runs the C compiler, for packages and exports alike: compiles files side by side, and links them."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from rnngen.compiler.native.objects import fetch, keep
from rnngen.compiler.native.toolchain import Toolchain
from rnngen.errors import BuildError

_MOST_LINES = 40  # of a compiler's complaint


class Unit(NamedTuple):
    command: Sequence[str]  # all but the two files
    source: Path
    kept: Path | None = None  # where a cache has, or is to have, its object file
    filled: Sequence[tuple[str, str]] = ()  # blanks in the object file, and what goes there, of the same length


class Workers:
    """Compiles units side by side, in the order that they are started. Leaving it stops what is still running.

    Until all the sources are there, one core is left to Python, which makes them.
    """

    def __init__(self) -> None:
        self.children = _Children()
        self._pool = ThreadPoolExecutor(os.cpu_count())
        self._cores = threading.Semaphore(max((os.cpu_count() or 1) - 1, 1))
        self._jobs: dict[Path, Future[bytes]] = {}

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self.children.stop()
        self._pool.shutdown()

    def start(self, unit: Unit, compiled: Path) -> Future[bytes]:
        """Gives its object file, with the blanks unfilled. What the cache files in one place is compiled once."""
        place = unit.kept or compiled
        if place not in self._jobs:
            self._jobs[place] = self._pool.submit(self._compile, unit, compiled)
        return self._jobs[place]

    def take_last_core(self) -> None:
        self._cores.release()

    def _compile(self, unit: Unit, compiled: Path) -> bytes:
        if not (content := unit.kept and fetch(unit.kept)):
            with self._cores:
                self.children.run([*unit.command, unit.source, "-o", compiled])
            content = compiled.read_bytes()
            if unit.kept:
                keep(content, unit.kept)
        return content


@contextlib.contextmanager
def building(
    units: Sequence[Unit], link: Sequence[str], output: Path, scratch: Path, workers: Workers | None = None
) -> Iterator[Callable[[Unit], None]]:
    """Compiles the units in their order while the body runs, which can start more. On leaving, `output` is there.

    `workers` may have started on some of them. Raises `BuildError`.
    """
    jobs: dict[Path, tuple[Unit, Future[bytes]]] = {}
    with workers or Workers() as running:

        def start(unit: Unit) -> None:
            compiled = scratch / f"{len(jobs)}.o"
            jobs[compiled] = unit, running.start(unit, compiled)

        for unit in units:
            start(unit)
        running.take_last_core()
        yield start
        for compiled, (unit, job) in jobs.items():
            compiled.write_bytes(_filled(unit, job.result()))
        running.children.run([*link, *jobs, "-lm", "-o", output])


def _filled(unit: Unit, content: bytes) -> bytes:
    for blank, text in unit.filled:
        if blank.encode() not in content:
            raise BuildError(f"compiling failed: {unit.command[0]} made no plain object file of {unit.source.name}")
        content = content.replace(blank.encode(), text.encode())
    return content


def compile_c(toolchain: Toolchain, folder: Path, flags: Sequence[str], sources: Sequence[str], output: str) -> Path:
    """Builds plain C files in `folder` into a program or, if `output` ends in .so, a library."""
    units = [Unit(toolchain.compile_standalone(flags), folder / source) for source in sources]
    with building(units, toolchain.link(library=output.endswith(".so")), folder / output, folder):
        return folder / output


class _Children:
    """The processes of one build, so that an error or Ctrl-C does not have to wait for them."""

    def __init__(self) -> None:
        self._started: list[subprocess.Popen[bytes]] = []
        self._stopped = False

    def run(self, command: Sequence[str | Path]) -> None:
        if self._stopped:
            raise BuildError("the build was stopped")
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as child:
            self._started.append(child)
            output = child.communicate()[0].decode(errors="replace")
        if child.returncode:
            complaint = "\n".join(output.splitlines()[:_MOST_LINES])
            raise BuildError(f"compiling failed: {command[0]} ended with status {child.returncode}\n{complaint}")

    def stop(self) -> None:
        self._stopped = True
        for child in self._started:
            child.terminate()
