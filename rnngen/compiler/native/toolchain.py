"""Which C compiler to run, with which flags, and what those mean on this CPU.

CC and CFLAGS are honoured, except for flags that let the compiler change floating-point results. These
are dropped rather than countered, since on the link line they also bring in start-up code that would
flush denormals to zero for the whole process.
"""

import functools
import itertools
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rnngen import system
from rnngen.compiler.native import zig
from rnngen.errors import BuildError

_UNSAFE = re.compile(
    r"-f(fast-math|unsafe-math-optimizations|associative-math|reciprocal-math|finite-math-only|no-signed-zeros"
    r"|approx-func|no-honor-\w+|single-precision-constant|fp-model=.*|fp-contract=.*|denormal-fp-math.*)"
    r"|-m(daz-ftz|pc32|pc64|recip.*|fpmath=.*|low-precision-.*)"
)
_CHOOSES_CPU = re.compile(r"-m(?!32$|64$|abi=|macos|llvm$).*")
# On Linux and on macOS, conda's compilers put these in CFLAGS unasked. They would cost most of the speed.
_CONDA = ("-march=nocona", "-march=core2")
_EXACT = ("-ffp-contract=off", "-fno-math-errno")
_USUAL_NAMES = ("cc", "gcc", "clang")
_INSTALL = (
    'run `pip install ".[compiler]"` in rnngen\'s folder, or `pip install ziglang` (the rnngen on PyPI is another '
    f"project), or install the system's own: {system.SYSTEM_COMPILER}"
)
_PROBE = (f"-DPYTHON_POINTER_BYTES={system.POINTER_BYTES}", "-dM", "-E", str(Path(__file__).with_name("probe.c")))


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    cpu_flags: tuple[str, ...]  # those that pick the CPU, unless the user picked one
    user_flags: tuple[str, ...]
    macros: tuple[str, ...]  # predefined, with their values: the compiler's version and the CPU's features

    def compile_model(self) -> list[str]:
        return [*self._start(), "-O2", *self.cpu_flags, "-fvisibility=hidden", *self.user_flags, *_EXACT, "-c"]

    def compile_entry(self) -> list[str]:
        """For any CPU of this kind, since the entry points find out whether the rest can run.

        Link-time optimisation would compress the blank that is filled in their object file.
        """
        return [*self._start(), *self._oldest_cpu(), *self._flags_for_any_cpu(), "-O1", "-fno-lto", "-w", "-c"]

    def compile_standalone(self, flags: Sequence[str]) -> list[str]:
        """Without the flags that keep arithmetic exact, since whoever compiles an export will not pass them."""
        return [*self._start(), "-std=c11", *flags, *self.user_flags, "-c"]

    def link(self) -> list[str]:
        """For any CPU too, since Zig builds parts of the C library for the one that it is given."""
        flags = [*self._oldest_cpu(), *self._flags_for_any_cpu(), "-w", *_EXACT]
        return [*self._start(), *system.LINK_FLAGS, *(["-O2"] if self.is_zig else []), *flags]

    def for_oldest_cpu_with(self, features: Sequence[str]) -> "Toolchain":
        """In place of whatever CPU this one is for. Raises `BuildError`."""
        return _probe(self.command, self._flags_for_any_cpu(), ((*self._oldest_cpu(), *features),))

    def assembles(self, instruction: str = "") -> bool:
        """GCC leaves this to another program, which may be missing, or older than itself."""
        return self.is_zig or _assembles((*self._start(), *self.user_flags), instruction)

    def defined(self) -> set[str]:
        return {line.split()[1] for line in self.macros}

    @property
    def is_zig(self) -> bool:
        return zig.runs(self.command)

    def _start(self) -> list[str]:
        own = zig.FLAGS if self.is_zig else () if "__clang__" in self.defined() else system.GCC_FLAGS
        return [*self.command, *own, *system.COMPILE_FLAGS, f"-DRNNGEN_EXPORTED={system.EXPORTED}"]

    def _oldest_cpu(self) -> tuple[str, ...]:
        """A compiler's default may be newer: Zig's is this machine's, and some distributions' GCC has AVX2."""
        return (zig.OLDEST_CPU,) if self.is_zig else ("-march=x86-64",) if "__x86_64__" in self.defined() else ()

    def _flags_for_any_cpu(self) -> tuple[str, ...]:
        return tuple(flag for flag in self.user_flags if not _CHOOSES_CPU.fullmatch(flag))


def find_toolchain() -> Toolchain:
    """The one that CC names, or else the first that works. Raises `BuildError`, saying what to install."""
    named, flags = _words("CC"), _words("CFLAGS")
    failures = []
    for command, own_flags in [_named(named)] if named else _usual():
        given = ["-O3" if flag == "-Ofast" else flag for flag in (*own_flags, *flags)]
        safe = tuple(flag for flag in given if not _UNSAFE.fullmatch(flag) and flag not in _CONDA)
        try:
            toolchain = _probe(command, safe, _ways_to_pick_this_cpu(safe))
        except BuildError as error:
            failures.append(error)
            continue
        # Asking takes time, and is worth it only if Zig can take its place.
        if named or not zig.installed() or toolchain.assembles():
            return toolchain
    raise next(iter(failures), BuildError(f"no C compiler was found; {_INSTALL}"))


def _named(words: Sequence[str]) -> tuple[tuple[str, ...], Sequence[str]]:
    """The command, and the flags that follow it."""
    if named := zig.from_package(words):
        return named
    if not (program := shutil.which(words[0])):
        raise BuildError(
            f"CC names {words[0]}, but there is no such C compiler; correct CC, or unset it and {_INSTALL}"
        )
    command = (os.path.abspath(program), *itertools.takewhile(lambda word: not word.startswith("-"), words[1:]))
    return command, words[len(command) :]


def _usual() -> list[tuple[tuple[str, ...], Sequence[str]]]:
    others = [_named([name]) for name in _USUAL_NAMES if shutil.which(name)]
    own = [(command, ()) for command in [zig.installed()] if command]
    return [*own, *others] if system.PREFERS_ZIG else [*others, *own]


@functools.cache
def _assembles(command: tuple[str, ...], instruction: str) -> bool:
    arguments, code = [*command, "-w", "-c", "-x", "c", "-", "-o", os.devnull], f'__asm__("{instruction}");'
    return subprocess.run(arguments, input=code.encode(), capture_output=True).returncode == 0


def _ways_to_pick_this_cpu(flags: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    spelling = "-march" if platform.machine().lower() in ("x86_64", "amd64", "i686") else "-mcpu"
    chosen = any(flag.startswith(("-march=", f"{spelling}=")) for flag in flags)
    return ((),) if chosen else ((f"{spelling}=native",), ())


@functools.cache
def _probe(command: tuple[str, ...], flags: tuple[str, ...], cpus: tuple[tuple[str, ...], ...]) -> Toolchain:
    """With the first of `cpus` that the compiler takes."""
    for cpu in cpus:
        try:
            result = _run([*command, *cpu, *flags, *_PROBE])
        except OSError as error:
            raise BuildError(f"cannot run the C compiler {command[0]}: {error.strerror}") from None
        macros = sorted(line for line in result.stdout.splitlines() if line.startswith("#define "))
        if result.returncode == 0 and macros:
            return Toolchain(command, cpu, flags, tuple(macros))
    tried = shlex.join([*command, *cpu, *flags])
    message = f"the C compiler does not work as `{tried}`; correct CC and CFLAGS, or {_INSTALL}\n{result.stderr}"
    raise BuildError(message.rstrip())


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    run = functools.partial(subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if not zig.runs(command):
        return run()  # so a hit of the cache writes nowhere
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return run(env=zig.environment(Path(scratch)))


def _words(variable: str) -> list[str]:
    try:
        return system.split_words(os.environ.get(variable, ""))
    except ValueError as error:
        raise BuildError(f"cannot read {variable}: {error}") from None
