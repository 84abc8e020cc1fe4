"""Runs the C compiler, for packages and exports alike: compiles files side by side, and links them."""

import contextlib
import hashlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from rnngen.builder.toolchain import Toolchain
from rnngen.errors import BuildError

_MOST_LINES = 40  # of a compiler's complaint
_CHECKSUM = 32  # bytes of SHA-256


class Unit(NamedTuple):
    command: Sequence[str]  # all but the two files
    source: Path
    kept: Path | None = None  # where a cache has, or is to have, its object file


@contextlib.contextmanager
def building(units: Sequence[Unit], link: Sequence[str], output: Path, scratch: Path) -> Iterator[None]:
    """Compiles the units, starting in their order, while the body runs. On leaving, `output` is there.

    Raises `BuildError`.
    """
    children = _Children()

    def compile_unit(number: int, unit: Unit) -> Path:
        compiled = scratch / f"{number}.o"
        if not (unit.kept and _fetch(unit.kept, compiled)):
            children.run([*unit.command, unit.source, "-o", compiled])
            if unit.kept:
                _keep(compiled, unit.kept)
        return compiled

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            jobs = [pool.submit(compile_unit, number, unit) for number, unit in enumerate(units)]
            yield
            children.run([*link, *(job.result() for job in jobs), "-lm", "-o", output])
        finally:
            children.stop()


def compile_c(toolchain: Toolchain, folder: Path, flags: Sequence[str], sources: Sequence[str], output: str) -> Path:
    """Builds plain C files in `folder` into a program or, if `output` ends in .so, a library."""
    units = [Unit(toolchain.compile_standalone(flags), folder / source) for source in sources]
    with building(units, toolchain.link(library=output.endswith(".so")), folder / output, folder):
        return folder / output


def _fetch(kept: Path, output: Path) -> bool:
    with contextlib.suppress(OSError):
        content = kept.read_bytes()
        if content[:_CHECKSUM] == hashlib.sha256(content[_CHECKSUM:]).digest():
            output.write_bytes(content[_CHECKSUM:])
            return True
    return False


def _keep(output: Path, kept: Path) -> None:
    """With a checksum first, so that a file cut short, or half written by another build, is not used."""
    content = output.read_bytes()
    with contextlib.suppress(OSError):  # `rnngen build` works without a cache
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(hashlib.sha256(content).digest() + content)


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
