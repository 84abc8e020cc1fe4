"""One build, from a parsed model to an installed package: generate, compile, verify, install."""

from pathlib import Path

from rnngen.compiler import pipeline
from rnngen.compiler.builder.derivatives import recall_derivatives
from rnngen.compiler.builder.entry import seal
from rnngen.compiler.builder.install import check_destination, install, install_entry, staging
from rnngen.compiler.builder.load import forget_package, load_package
from rnngen.compiler.emit.package import runtime_files
from rnngen.compiler.garbage import uncollected
from rnngen.compiler.native.binary import compiling, head_start
from rnngen.compiler.native.toolchain import find_toolchain
from rnngen.compiler.native.workers import Workers
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.verification.verifier import Report, Verifier
from rnngen.errors import BuildError


def build_package(source: Source, name: str, dtype: str, destination: Path, cached: bool = False) -> Report:
    """Raises `ModelError`, `BuildError` or `VerificationError`, and then leaves `destination` as it was.

    If `cached`, it is an entry of the cache, where all that is in the way is rnngen's own.
    """
    with head_start(runtime_files(dtype)) as workers:
        recall_derivatives()
        return _build(source, pipeline.generate(source, name, dtype), dtype, destination, cached, workers)


def _build(
    source: Source, files: dict[str, str], dtype: str, destination: Path, cached: bool, workers: Workers
) -> Report:
    toolchain = find_toolchain()
    try:
        if not cached:
            check_destination(destination, files)
        place = destination.resolve()
        with staging(place.parent) as scratch:
            package = scratch / "package"
            package.mkdir()
            with compiling(files, package, scratch, toolchain, workers):
                verifier = _verifier(source, dtype, scratch)
            report = _check(package, verifier, alias=scratch.name.lstrip("."))
            if cached:
                seal(package, report.warning)
                install_entry(package, place)
            else:
                install(package, place)
    except OSError as error:
        raise BuildError(f"cannot write {destination}: {error.strerror or error}") from None
    return report


@uncollected()
def _verifier(source: Source, dtype: str, scratch: Path) -> Verifier:
    return Verifier(source, dtype, scratch)


@uncollected()
def _check(package: Path, verifier: Verifier, alias: str) -> Report:
    try:
        module = load_package(package, alias)
        report = verifier.check(module)
        verifier.check_recomputing(module)
        return report
    except ImportError as error:
        raise BuildError(f"what was compiled cannot be run here, so it cannot be verified: {error}") from None
    finally:
        forget_package(alias)
