"""Runs the C compiler, for packages and exports alike: compiles files side by side, and links them."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from rnngen.builder.objects import fetch, keep
from rnngen.builder.toolchain import Toolchain
from rnngen.errors import BuildError

_MOST_LINES = 40  # of a compiler's complaint


class Unit(NamedTuple):
    command: Sequence[str]  # all but the two files
    source: Path
    kept: Path | None = None  # where a cache has, or is to have, its object file
    filled: Sequence[tuple[str, str]] = ()  # blanks in the object file, and what goes there, of the same length


@contextlib.contextmanager
def building(
    units: Sequence[Unit], link: Sequence[str], output: Path, scratch: Path
) -> Iterator[Callable[[Unit], None]]:
    """Compiles the units in their order while the body runs, which can start more. On leaving, `output` is there.

    Raises `BuildError`.
    """
    children = _Children()
    jobs: list[Future[Path]] = []

    def compile_unit(unit: Unit, compiled: Path) -> Path:
        if not (content := unit.kept and fetch(unit.kept)):
            children.run([*unit.command, unit.source, "-o", compiled])
            content = compiled.read_bytes()
            if unit.kept:
                keep(content, unit.kept)
        for blank, text in unit.filled:
            if blank.encode() not in content:
                raise BuildError(f"compiling failed: {unit.command[0]} made no plain object file of {unit.source.name}")
            content = content.replace(blank.encode(), text.encode())
        compiled.write_bytes(content)
        return compiled

    def start(unit: Unit) -> None:
        jobs.append(pool.submit(compile_unit, unit, scratch / f"{len(jobs)}.o"))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            for unit in units:
                start(unit)
            yield start
            children.run([*link, *(job.result() for job in jobs), "-lm", "-o", output])
        finally:
            children.stop()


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
