"""What stands in for Python's headers, and for cffi's parser, says the same as they do."""

import ast
import subprocess
import sysconfig
from pathlib import Path

import cffi
import pytest

from rnngen.compiler.native.toolchain import find_toolchain
from rnngen.compiler.templates.python import _api

RUNTIME = Path(_api.__file__).parents[1] / "c"
FIELDS = {
    "PyObject": "ob_refcnt ob_type",
    "Py_buffer": "buf obj len itemsize readonly ndim format shape strides suboffsets internal",
    "PyMethodDef": "ml_name ml_meth ml_flags ml_doc",
}
NUMBERS = [
    *(f"sizeof({name})" for name in (*FIELDS, "Py_ssize_t", "PyGILState_STATE")),
    *(f"offsetof({name}, {field})" for name, fields in FIELDS.items() for field in fields.split()),
    *("PyBUF_WRITABLE", "PyBUF_FORMAT", "PyBUF_C_CONTIGUOUS", "METH_FASTCALL"),
]


def test_prototypes_layouts_and_constants_are_those_of_python_h(tmp_path):
    include = sysconfig.get_path("include")
    if not Path(include, "Python.h").exists():
        pytest.skip("needs Python's headers")
    prints = "".join(f'printf("%d ", (int){number});' for number in NUMBERS)
    (tmp_path / "abi.c").write_text(f'#include "python_abi.h"\n#include <stdio.h>\nint main(void) {{ {prints} }}')
    printed = []
    for flags in ([], ["-DPy_LIMITED_API=0x030B0000", f"-I{include}", "-include", "Python.h"]):
        subprocess.run(
            [*find_toolchain().command, *flags, f"-I{RUNTIME}", "abi.c", "-o", "abi"], cwd=tmp_path, check=True
        )
        printed.append(subprocess.check_output([tmp_path / "abi"]).split())
    assert printed[0] == printed[1] and len(printed[0]) == len(NUMBERS)


def test_api_py_is_what_cffi_makes_of_api_h(tmp_path):
    builder = cffi.FFI()
    builder.cdef("".join(line for line in (RUNTIME / "api.h").read_text("utf-8").splitlines(True) if line[0] != "#"))
    builder.set_source("_api", None)
    builder.emit_python_code(str(tmp_path / "_api.py"))
    made, kept = (ast.parse(Path(path).read_bytes()).body[-1] for path in (tmp_path / "_api.py", _api.__file__))
    assert ast.dump(made) == ast.dump(kept), f"copy it from {tmp_path}"
