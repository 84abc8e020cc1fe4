"""The kinds of CPU that a binary has code for, and how several copies of the same C come to share one binary."""

import re
from collections.abc import Iterable, Mapping

from rnngen.compiler.layout import RUNTIME
from rnngen.compiler.native.objects import code_of
from rnngen.compiler.native.toolchain import Toolchain

Variants = Mapping[str, Toolchain]  # by name, the fastest first

BIND = "bind_program"  # in binding.c
_PYTHONS = f"{RUNTIME}/python_abi.h"  # whose names are not ours

_AVX2 = ("-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mlzcnt", "-mpopcnt")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512cd", "-mavx512dq", "-mavx512vl")
_X86_64 = {"avx512": _AVX512, "avx2": _AVX2, "sse2": ()}
_VNNI = {"avx512": "vpdpbusd %zmm0, %zmm0, %zmm0", "avx2": "{vex} vpdpbusd %ymm0, %ymm0, %ymm0"}  # see int8_vnni.h
# At the start of a line of a C file: a function or a constant that other files can see, or its prototype.
_EXTERNAL = re.compile(r"^(?![^(=\n]*\b(?:static|typedef|extern|enum|\w+_INLINE)\b)\w[\w *]*[ *](\w+)(?:\(| =)", re.M)


def variants_for(toolchain: Toolchain, portable: bool) -> Variants:
    """Raises `BuildError`."""
    if not portable:
        return {"native": toolchain}
    features = _X86_64 if "__x86_64__" in toolchain.defined() else {"baseline": ()}
    with_vnni = {name for name in features if name in _VNNI and toolchain.assembles(_VNNI[name])}
    return {
        name: toolchain.for_oldest_cpu_with((*flags, *["-DRNNGEN_CHOOSE_VNNI"] * (name in with_vnni)))
        for name, flags in features.items()
    }


def name_in(variant: str, name: str) -> str:
    """The variant comes first, since on macOS a symbol that starts with L is local."""
    return f"{variant}_{name}"


def external_names(files: Mapping[str, str]) -> set[str]:
    """One that is missed here is defined more than once, and the linker refuses that."""
    ours = (file for file in files if file.endswith((".c", ".h")) and file != _PYTHONS)
    return {name for file in ours for name in _EXTERNAL.findall(files[file])}


def as_variant(file: str, variant: str, names: set[str], included: Iterable[str]) -> str:
    """C that compiles `file` with the variant's name before each external one. `included` are the texts that it reads.

    The pragma renames only the symbol, where a macro would also rename a model's own value of that name.
    """
    used = names.intersection(word for text in included for word in re.findall(r"\w+", code_of(text)))
    lines = (
        f"#{'define' if name == BIND else 'pragma redefine_extname'} {name} {name_in(variant, name)}"
        for name in sorted(used)
    )
    return "\n".join([*lines, f'#include "{file}"\n'])
