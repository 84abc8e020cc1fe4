"""Runs the C compiler, for packages and exports alike: compiles files side by side, and links them."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from rnngen import system
from rnngen.compiler.native import zig
from rnngen.compiler.native.objects import fetch, keep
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
        if zig.runs(unit.command):
            zig.announce_first_use()
        place = unit.kept or compiled
        if place not in self._jobs:
            self._jobs[place] = self._pool.submit(self._compile, unit, compiled)
        return self._jobs[place]

    def take_last_core(self) -> None:
        self._cores.release()

    def _compile(self, unit: Unit, compiled: Path) -> bytes:
        if not (content := unit.kept and fetch(unit.kept)):
            with self._cores:
                self.children.run([*unit.command, unit.source], compiled)
            content = compiled.read_bytes()
            if unit.kept:
                keep(content, unit.kept)
        return content


@contextlib.contextmanager
def building(
    units: Sequence[Unit],
    link: Sequence[str],
    output: Path,
    libraries: Sequence[str] = (),
    workers: Workers | None = None,
) -> Iterator[None]:
    """Compiles the units in their order while the body runs. On leaving, the shared library `output` is there.

    Its folder takes the other files that are made. `workers` may have started on some units. Raises `BuildError`.
    """
    objects = [output.with_name(f"{number}.o") for number in range(len(units))]
    with workers or Workers() as running:
        jobs = list(map(running.start, units, objects))
        running.take_last_core()
        yield
        for unit, job, compiled in zip(units, jobs, objects, strict=True):
            compiled.write_bytes(_filled(unit, job.result()))
        running.children.run([*link, *objects, *libraries, *system.LIBRARIES], output)


def _filled(unit: Unit, content: bytes) -> bytes:
    for blank, text in unit.filled:
        if blank.encode() not in content:
            raise BuildError(f"compiling failed: {unit.command[0]} made no plain object file of {unit.source.name}")
        content = content.replace(blank.encode(), text.encode())
    return content


class _Children:
    """The processes of one build, so that an error or Ctrl-C does not have to wait for them."""

    def __init__(self) -> None:
        self._started: list[subprocess.Popen[bytes]] = []
        self._stopped = False

    def run(self, command: Sequence[str | Path], output: Path) -> None:
        if self._stopped:
            raise BuildError("the build was stopped")
        with subprocess.Popen(
            [*command, "-o", output],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=zig.environment(output.parent),
        ) as child:
            self._started.append(child)
            printed = child.communicate()[0].decode(errors="replace")
        if child.returncode:
            complaint = "\n".join(printed.splitlines()[:_MOST_LINES])
            raise BuildError(f"compiling failed: {command[0]} ended with status {child.returncode}\n{complaint}")

    def stop(self) -> None:
        self._stopped = True
        for child in self._started:
            child.terminate()
