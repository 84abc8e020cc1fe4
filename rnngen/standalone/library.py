"""Pastes together the C that a model's loops call, so that an export is one file."""

import re
from collections.abc import Iterable
from importlib import resources

from rnngen.emit.program import Section
from rnngen.ordering import postorder

_WHOLE = (
    "standalone/strict.h",
    "c/simd.h",
    "c/maths.h",
    "standalone/rows.h",
    "standalone/products.h",
    "standalone/denormals.h",
)
_OWN_INCLUDE = re.compile(r'^#include ".*\n', re.MULTILINE)
_DEFINED = re.compile(r"^(?:\w[\w *]* \*?|#define (?!RNNGEN))(\w+)[( ]", re.MULTILINE)
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)


def library(sections: Iterable[Section]) -> str:
    """The arithmetic whole, and those routines that the sections call."""
    bodies = (body for section in sections for body in (section.body, *(loop.body for loop in section.loops)))
    calls = "\n".join(line for body in bodies for line in body)
    return "\n".join([*map(_read, _WHOLE), *_called(_read("c/routines.h"), calls)])


def _read(name: str) -> str:
    return _OWN_INCLUDE.sub("", (resources.files("rnngen") / "templates" / name).read_text("utf-8"))


def _called(header: str, code: str) -> list[str]:
    """The header's paragraphs that `code` needs. The others are for gradients, and need a batch to compile."""
    paragraphs = re.split(r"\n\n(?=\S)", header)

    def needs(text: str) -> list[str]:
        words = set(re.findall(r"\w+", _COMMENT.sub("", text)))
        return [each for each in paragraphs if each != text and words.intersection(_DEFINED.findall(each))]

    needed = set(postorder(needs(code), needs))
    return [f"{each}\n" for each in paragraphs if each in needed]
