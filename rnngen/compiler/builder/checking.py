"""Verifies each variant of a compiled package: in this process, or under qemu-user if the CPU is too old for it.

Run as a module, this is the emulated process. It prints a pickle of its report, or of why it failed.
"""

import os
import pickle
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from rnngen.compiler.builder.load import forget_package, load_package
from rnngen.compiler.garbage import uncollected
from rnngen.compiler.syntax import parse
from rnngen.compiler.verification.verifier import Report, Verifier
from rnngen.errors import BuildError, VerificationError

_LOADED = b"loaded"  # the emulated process says so first


class _CpuTooOld(BuildError):
    pass


def check_package(package: Path, verifier: Verifier, variants: Sequence[str]) -> Report:
    """Raises `VerificationError`, or `BuildError` if no variant can be run."""
    if len(variants) == 1:
        return _check(package, verifier, variants[0])
    reports: dict[str, Report | None] = {}
    for variant in variants:
        try:
            reports[variant] = _check(package, verifier, variant)
        except _CpuTooOld:
            if variant == variants[-1] and not any(reports.values()):
                raise
            reports[variant] = _check_emulated(package, verifier, variant)
    return Report.of_variants(reports)


@uncollected()
def _check(package: Path, verifier: Verifier, variant: str) -> Report:
    alias = package.parent.name.lstrip(".")
    try:
        module = load_package(package, alias, variant)
        report = verifier.check(module)
        verifier.check_recomputing(module)
        return report
    except ImportError as error:
        kind = _CpuTooOld if hasattr(error, "lacking") else BuildError
        raise kind(f"what was compiled cannot be run here, so it cannot be verified: {error}") from None
    finally:
        forget_package(alias)


def _check_emulated(package: Path, verifier: Verifier, variant: str) -> Report | None:
    """None if there is no emulator, or the package does not load there either."""
    if not (emulator := shutil.which(f"qemu-{platform.machine()}")):
        return None
    source = verifier.source
    request = package, variant, source.text, source.file, dict(source.settings), verifier.dtype
    command = [emulator, "-cpu", "max", sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(command, input=pickle.dumps(request), capture_output=True, env=environment)
    if not child.stdout.startswith(_LOADED):
        return None
    if child.returncode:
        complaint = child.stderr.decode(errors="replace")[-2000:]
        raise VerificationError(
            f"verifying the {variant} code under {emulator} ended with {child.returncode}\n{complaint}"
        )
    if isinstance(answer := pickle.loads(child.stdout.removeprefix(_LOADED)), str):
        raise VerificationError(answer)
    return answer


def _answer(package: Path, variant: str, text: str, file: str, settings: dict, dtype: str) -> Report | str:
    load_package(package, "probed", variant)
    os.write(sys.stdout.fileno(), _LOADED)
    try:
        return _check(package, Verifier(parse(text, file, settings), dtype, package.parent), variant)
    except VerificationError as error:
        return str(error)


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(_answer(*pickle.loads(sys.stdin.buffer.read()))))
