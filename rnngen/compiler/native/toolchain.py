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
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rnngen.errors import BuildError

_UNSAFE = re.compile(
    r"-f(fast-math|unsafe-math-optimizations|associative-math|reciprocal-math|finite-math-only|no-signed-zeros"
    r"|approx-func|no-honor-\w+|single-precision-constant|fp-model=.*|fp-contract=.*|denormal-fp-math.*)"
    r"|-m(daz-ftz|pc32|pc64|recip.*|fpmath=.*|low-precision-.*)"
)
_CHOOSES_CPU = re.compile(r"-m(?!32$|64$|abi=|macos|llvm$).*")
# On Linux and on macOS, conda's compilers put these in CFLAGS unasked. They would cost most of the speed.
_CONDA = ("-march=nocona", "-march=core2")
_ALWAYS = ("-fPIC", "-pthread")
_EXACT = ("-ffp-contract=off", "-fno-math-errno")


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    native: tuple[str, ...]  # the flag that picks this machine's CPU, unless the user picked one
    user_flags: tuple[str, ...]
    macros: tuple[str, ...]  # predefined, with their values: the compiler's version and the CPU's features

    def compile_model(self) -> list[str]:
        flags = ["-O2", *self.native, "-fvisibility=hidden", *self.user_flags, *_ALWAYS, *_EXACT]
        return [*self.command, *flags, *_python_includes(), "-c"]

    def compile_wrapper(self) -> list[str]:
        """For any CPU of this kind, since the wrapper is what finds out whether the rest can run.

        Link-time optimisation would compress the blanks that are filled in its object file.
        """
        flags = [*self._portable_flags(), "-O1", "-fno-lto", "-w", *_ALWAYS]
        return [*self.command, *flags, *_python_includes(), "-c"]

    def compile_standalone(self, flags: Sequence[str]) -> list[str]:
        """Without the flags that keep arithmetic exact, since whoever compiles an export will not pass them."""
        return [*self.command, "-std=c11", *flags, *self.user_flags, "-fPIC", "-c"]

    def link(self, library: bool = True) -> list[str]:
        shared = ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-shared"]
        return [*self.command, *(shared if library else ()), *self._portable_flags(), "-w", *_ALWAYS, *_EXACT]

    def defined(self) -> set[str]:
        return {line.split()[1] for line in self.macros}

    def _portable_flags(self) -> list[str]:
        return [flag for flag in self.user_flags if not _CHOOSES_CPU.fullmatch(flag)]


def find_toolchain() -> Toolchain:
    """Raises `BuildError`, saying what to install, where there is no working compiler."""
    words, flags = _words("CC") or [_default_compiler()], _words("CFLAGS")
    program = shutil.which(words[0])
    if program is None:
        raise BuildError(f"CC names {words[0]}, but there is no such C compiler; correct CC, or {_install()}")
    command = (os.path.abspath(program), *itertools.takewhile(lambda word: not word.startswith("-"), words[1:]))
    given = ["-O3" if flag == "-Ofast" else flag for flag in (*words[len(command) :], *flags)]
    return _probe(command, tuple(flag for flag in given if not _UNSAFE.fullmatch(flag) and flag not in _CONDA))


def require_python_headers() -> None:
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # the binding borrows references, and counts them
        raise BuildError(
            "rnngen cannot build for a free-threaded Python; use the usual one, whose GIL its calls release"
        )
    include = sysconfig.get_path("include")
    if not Path(include, "Python.h").is_file():
        version = sysconfig.get_python_version()
        raise BuildError(
            f"Python's C headers are missing (no Python.h in {include}); install them, with "
            f"`apt install python{version}-dev` on Debian and Ubuntu or `dnf install python3-devel` on Fedora"
        )


@functools.cache
def _probe(command: tuple[str, ...], flags: tuple[str, ...]) -> Toolchain:
    spelling = "-march" if platform.machine().lower() in ("x86_64", "amd64", "i686") else "-mcpu"
    chosen = any(flag.startswith(("-march=", f"{spelling}=")) for flag in flags)
    for native in [()] if chosen else [(f"{spelling}=native",), ()]:
        arguments = [*command, *native, *flags, "-dM", "-E", "-x", "c", os.devnull]
        try:
            result = subprocess.run(arguments, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise BuildError(f"cannot run the C compiler {command[0]}: {error.strerror}") from None
        macros = sorted(line for line in result.stdout.splitlines() if line.startswith("#define "))
        if result.returncode == 0 and macros:
            return Toolchain(command, native, flags, tuple(macros))
    tried = shlex.join([*command, *flags])
    message = f"the C compiler does not work as `{tried}`; correct CC and CFLAGS, or {_install()}\n{result.stderr}"
    raise BuildError(message.rstrip())


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise BuildError(f"cannot read {variable}: {error}") from None


def _default_compiler() -> str:
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return name
    raise BuildError(f"no C compiler was found (cc, gcc or clang); name one in CC, or {_install()}")


def _install() -> str:
    if sys.platform == "darwin":
        return "install one with `xcode-select --install`"
    return "install one, with `apt install gcc` on Debian and Ubuntu or `dnf install gcc` on Fedora"


def _python_includes() -> list[str]:
    folders = dict.fromkeys(sysconfig.get_path(name) for name in ("include", "platinclude"))
    return [word for folder in folders for word in ("-isystem", folder)]
