"""One build, from a parsed model to an installed package: generate, compile, verify, install."""

from pathlib import Path

from rnngen.compiler import pipeline
from rnngen.compiler.builder.checking import check_package
from rnngen.compiler.builder.derivatives import recall_derivatives
from rnngen.compiler.builder.entry import seal
from rnngen.compiler.builder.install import check_destination, install, install_entry, staging
from rnngen.compiler.emit.package import runtime_files
from rnngen.compiler.garbage import uncollected
from rnngen.compiler.native.binary import compiling, head_start
from rnngen.compiler.native.toolchain import find_toolchain
from rnngen.compiler.native.variants import variants_for
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.verification.verifier import Report, Verifier
from rnngen.errors import BuildError


def build_package(
    source: Source, name: str, dtype: str, destination: Path, cached: bool = False, portable: bool = False
) -> Report:
    """Raises `ModelError`, `BuildError` or `VerificationError`, and then leaves `destination` as it was.

    If `cached`, it is an entry of the cache, where all that is in the way is rnngen's own.
    """
    with head_start(runtime_files(dtype), portable) as workers:
        recall_derivatives()
        files = pipeline.generate(source, name, dtype)
        variants = variants_for(find_toolchain(), portable)
        try:
            if not cached:
                check_destination(destination, files)
            place = destination.resolve()
            with staging(place.parent) as scratch:
                package = scratch / "package"
                with compiling(files, package, scratch, variants, workers), uncollected():
                    verifier = Verifier(source, dtype, scratch)
                report = check_package(package, verifier, list(variants))
                if cached:
                    seal(package, report.warning)
                    install_entry(package, place)
                else:
                    install(package, place)
        except OSError as error:
            raise BuildError(f"cannot write {destination}: {error.strerror or error}") from None
    return report
