"""Runs this machine's C compiler on the files of an export."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from rnngen.builder.toolchain import Toolchain
from rnngen.errors import BuildError


def compile_c(toolchain: Toolchain, folder: Path, flags: Sequence[str], sources: Sequence[str], output: str) -> Path:
    command = [*toolchain.command, "-std=c11", *flags, *toolchain.user_flags, *sources, "-o", output, "-lm"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise BuildError(f"the C compiler failed on {', '.join(sources)}:\n{result.stderr[:4000]}".rstrip())
    return folder / output
