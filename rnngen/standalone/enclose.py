"""Keeps an export's names and pragmas to itself, so that it can share a translation unit with any other code."""

import re
from collections.abc import Iterable

from rnngen.compiler.emit.text import templates

_HEADER = re.compile(r"^#include <(.*)>\n", re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
# What is declared at file scope starts in the first column.
_PRIVATE = re.compile(
    r"""^(?: (?:static|ALWAYS_INLINE|VEC_INLINE|ONE_COPY|NOT_INLINED)\ [\w *]*? (\w+) (?:\(|\[|\ \{)
           | struct\ (\w+)\ \{
           | typedef\ [\w (),]*? (\w+) (?:;|\[|\ __attribute__)
           | \}\ (\w+);
           | VEC_TABLE\((\w+) )""",
    re.MULTILINE | re.VERBOSE,
)
_ENUMERATION = re.compile(r"^typedef enum (\{.*\} \w+);", re.MULTILINE)
_UNLIKELY_ELSEWHERE = ("vec_", "VEC_", "RNNGEN_")
_READ = ("INFINITY", "VECTOR_BYTES")  # macros from outside that the code reads, and then defines anew


def enclose(code: str, name: str, users_names: Iterable[str], enumerators: Iterable[str]) -> str:
    """`users_names` are the model's own identifiers in `code`, any of which may be a macro in the including file."""
    enumerated = re.findall(r"[A-Za-z_]\w*", " ".join(_ENUMERATION.findall(code)))
    private = sorted({*enumerators, *enumerated, *("".join(groups) for groups in _PRIVATE.findall(code))})
    macros = sorted(set(_MACRO.findall(code)))
    common = (word for word in private + macros if not word.startswith(_UNLIKELY_ELSEWHERE))
    template = templates().get_template("standalone/enclosure.c.j2")
    return template.render(
        name=name,
        headers=sorted(set(_HEADER.findall(code))),
        borrowed=sorted({*common, *users_names}),
        read=_READ,
        private=private,
        macros=macros,
        code=_HEADER.sub("", code),
    )
