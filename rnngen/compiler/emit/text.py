"""Puts the user's names, words and numbers into generated code, where they must stay what they are."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import jinja2
import numpy as np

# C's and C++'s words, macros of the standard headers that look like ordinary names, and what kernels use.
_TAKEN = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default defined delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile
    while xor xor_eq
    linux unix i386 errno stdin stdout stderr assert complex imaginary math_errhandling noreturn offsetof
    L_tmpnam L_tmpnam_s L_ctermid L_cuserid P_tmpdir PC_24 PC_53 PC_64 X_TLOSS matherr strcasecmp strncasecmp wcswcs
    real vec at row t each load_optional store_optional guarded_product guarded_fma row_of rows_from rows_listed
    rows_within optional_rows shifted delay_slot has_row gather_rows scatter_rows store_sum parts_from join_parts
    work_on_given
"""
_TAKEN_WORDS = frozenset(_TAKEN.split())
_NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
_OUR_PREFIXES = (
    "_",
    "VIEW_",
    "START_",
    "local_",
    "room_",
)  # any name may follow these, so that no suffix makes one safe
_LOOKS_RESERVED = re.compile(r"_|local_|room_|[A-Z]{3}|[A-Z]{2}_[A-Z]|M_|vec_|atomic_|.*_t$")


class Namer:
    """Gives C identifiers that are distinct from one another and from everything that the C already names."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._given = set(taken)
        self._last: dict[str, int] = {}

    def __call__(self, wanted: str) -> str:
        name = stem = identifier(wanted)
        while name in self._given:
            self._last[stem] = self._last.get(stem, 1) + 1
            name = f"{stem}{'' if stem.endswith('_') else '_'}{self._last[stem]}"
        self._given.add(name)
        return name

    def __contains__(self, wanted: str) -> bool:
        return identifier(wanted) in self._given


@lru_cache(maxsize=2**14)
def identifier(wanted: str) -> str:
    """One that the C does not already name."""
    name = re.sub(r"\W+", "_", "".join(map(_in_ascii, wanted)))[:48] or "value"
    if name in _TAKEN_WORDS or _LOOKS_RESERVED.match(name):
        return f"{'u' * name.startswith(_OUR_PREFIXES)}{name}_"
    return name


def _in_ascii(character: str) -> str:
    """σ is sigma, and ŷ is yhat."""
    if character.isascii():
        return character
    parts = unicodedata.normalize("NFD", character)
    if len(parts) > 1:
        return "".join(map(_in_ascii, parts))
    words = unicodedata.name(character, "").split()
    if words[:1] == ["GREEK"]:
        return words[-1].title() if "CAPITAL" in words else words[-1].lower()
    if words[:1] == ["COMBINING"]:
        return {"CIRCUMFLEX": "hat", "TILDE": "tilde", "MACRON": "bar", "DOT": "dot"}.get(words[1], "")
    return f"u{ord(character):x}"


def literal(value: np.floating) -> str:
    """In C, in the fewest digits that give back the same bits. `str` would follow NumPy's print options."""
    text = repr(float(np.format_float_scientific(value, unique=True)))
    return _NOT_FINITE.get(text) or text + "f" * (value.dtype == np.float32)


def comment(text: str) -> str:
    """One line that can stand inside /* */."""
    text = "".join(c if c.isprintable() else " " for c in text).rstrip()
    text = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", text)  # the ends of a comment, and trigraphs
    return f"{text} ." if text.endswith("\\") else text


def listing(text: str) -> list[str]:
    """A model file as the lines of a block comment."""
    return [f"     {line}" if line else "" for line in map(comment, text.strip("\n").expandtabs(4).split("\n"))]


def docstring(text: str) -> str:
    """What to write between triple quotes to get `text`."""
    return "".join(c if c == "\n" or (c.isprintable() and c not in '\\"') else _escaped(c) for c in text)


def _escaped(character: str) -> str:
    return '\\"' if character == '"' else character.encode("unicode_escape").decode()


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rnngen.compiler"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"docstring": docstring, "repr": repr}
    return environment
