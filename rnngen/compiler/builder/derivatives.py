"""Keeps SymPy's derivatives in the cache. To import SymPy and take them again would be a third of a build."""

import ast
import hashlib
import importlib.util
import os
import sys
from pathlib import Path

from rnngen.compiler import derivation
from rnngen.compiler.derivation import formulas
from rnngen.compiler.native.objects import fetch, keep
from rnngen.system import cache_folder, can_write


def recall_derivatives() -> None:
    """From the cache. The first build takes all of them, and puts them there."""
    sympy = None if formulas.KNOWN or "sympy" in sys.modules else importlib.util.find_spec("sympy")
    if not (sympy and sympy.origin):
        return
    installed = os.stat(sympy.origin)  # its version would take long to look up
    code = [path.read_bytes() for path in sorted(Path(derivation.__file__).parent.glob("*.py"))]
    recipe = formulas.questions(), code, sympy.origin, installed.st_mtime_ns, installed.st_size
    kept = cache_folder() / "derivatives" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]
    if content := fetch(kept):
        formulas.KNOWN.update(ast.literal_eval(content.decode()))
    elif can_write(kept.parent):
        keep(repr({question: formulas.answer(question) for question in formulas.questions()}).encode(), kept)
