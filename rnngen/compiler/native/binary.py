"""What goes into a package's binary: its C files, once for each variant, and the entry points that cffi calls.

The binary is named by a hash of its sources and toolchain, so a process that has loaded an earlier build
never takes it for this one. It also holds the record of its sources that `runtime/_native.py` checks.

Object files are kept in the user's cache. That of the entry points has a blank for the record, which is filled in
afterwards, so that one serves all models and an edited comment compiles nothing.
"""

import contextlib
import hashlib
import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from rnngen import system
from rnngen.compiler.emit.text import templates
from rnngen.compiler.layout import RUNTIME, write_files
from rnngen.compiler.native import cpu
from rnngen.compiler.native.objects import Objects
from rnngen.compiler.native.toolchain import find_toolchain
from rnngen.compiler.native.variants import BIND, Variants, as_variant, external_names, name_in, variants_for
from rnngen.compiler.native.workers import Unit, Workers, building
from rnngen.errors import BuildError

_SLOWEST = f"{RUNTIME}/products.c"  # for its size; it starts first, and then the longest files
_RECORD = "rnngen sources: "
_RECORD_BLOCK = 2**14  # the record is padded to a multiple of this


@contextlib.contextmanager
def head_start(runtime: Mapping[str, str], portable: bool) -> Iterator[Workers]:
    """Workers for `compiling`. They start on what the cache lacks of the runtime, while the body makes the rest."""
    with contextlib.ExitStack() as stack:
        workers = Workers()
        with contextlib.suppress(BuildError, OSError):  # the build comes to it again, after the model's own mistakes
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            stack.enter_context(workers)  # which so stop before their folder goes
            units = _units(runtime, folder, folder, variants_for(find_toolchain(), portable))
            if missing := [unit for unit in units if not (unit.kept and unit.kept.exists())]:
                write_files(runtime, folder)
                for number, unit in enumerate(missing):
                    workers.start(unit, folder / f"{number}.o")
        yield workers


@contextlib.contextmanager
def compiling(
    files: Mapping[str, str], package: Path, scratch: Path, variants: Variants, workers: Workers | None = None
) -> Iterator[None]:
    """Writes `files` to `package`, and compiles them while the body runs. On leaving, the binary is there."""
    write_files(files, package)
    hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in sorted(files.items())}
    name = f"_binary_{hashlib.sha256(repr((hashes, variants)).encode()).hexdigest()[:20]}{system.LIBRARY_SUFFIX}"
    units = [*_units(files, package, scratch, variants), _entry(files, hashes, package, scratch, variants)]
    toolchain = next(iter(variants.values()))
    with building(units, toolchain.link(), scratch / name, system.PYTHON_LIBRARIES, workers):
        yield
    (scratch / name).rename(package / name)  # a linker may write other files beside it


def binaries(package: Path) -> list[Path]:
    """For any system."""
    return [path for path in package.glob("_binary_*") if re.match(r"_binary_[0-9a-f]{20}\.(.*so|dll)$", path.name)]


def recorded_sources(binary: Path) -> list[str]:
    """The names of the files that were generated along with a binary."""
    record = re.search(rb"rnngen sources: (\{.*?\})\0", binary.read_bytes())
    return list(json.loads(record[1])) if record else []


def _units(files: Mapping[str, str], package: Path, scratch: Path, variants: Variants) -> list[Unit]:
    """With several variants, each of them gets a small file in `scratch` for each of the package's."""
    sources = sorted((name for name in files if name.endswith(".c")), key=lambda n: (n != _SLOWEST, -len(files[n])))
    names, units = external_names(files) if len(variants) > 1 else set(), []
    for variant, toolchain in variants.items():
        command, objects = toolchain.compile_model(), Objects(files, toolchain)
        for source in sources:
            if len(variants) == 1:
                units.append(Unit(command, package / source, objects.place_of(source, command)))
            else:
                text = as_variant(source, variant, names, objects.read_by(source))
                units.append(_beside(objects, f"{variant}-{source.replace('/', '-')}", text, command, package, scratch))
    return units


def _entry(
    files: Mapping[str, str], hashes: Mapping[str, str], package: Path, scratch: Path, variants: Variants
) -> Unit:
    record = json.dumps(hashes)
    record = f"{_RECORD}{record[:-1]}{' ' * (-len(record) % _RECORD_BLOCK)}}}"
    blank, toolchain = "x" * len(record), next(iter(variants.values()))
    described = [
        (name, cpu.needs(each.defined()), name_in(name, BIND) if len(variants) > 1 else BIND)
        for name, each in variants.items()
    ]
    text = templates().get_template("entry.c.j2").render(variants=described, record=blank)
    unit = _beside(Objects(files, toolchain), "entry.c", text, toolchain.compile_entry(), package, scratch)
    return unit._replace(filled=[(blank, record)])


def _beside(objects: Objects, name: str, text: str, command: list[str], package: Path, scratch: Path) -> Unit:
    """A C file that is no part of the package, but includes its files."""
    write_files({name: text}, scratch)
    return Unit([*command, "-iquote", str(package)], scratch / name, objects.adding(name, text).place_of(name, command))
