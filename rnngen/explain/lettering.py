"""Users' names and text in LaTeX that plain pdflatex accepts. The result is ASCII.

A character with no glyph in TeX's own fonts is shown by its code point, so different names stay different.
"""

import re
import string
import unicodedata
from collections.abc import Sequence

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi"
_SMALL = [*_GREEK.split(), "chi", "psi", "omega"]
_CAPITAL = ["Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega"]
_LETTERS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", [*_SMALL, *_CAPITAL], strict=True)) | {"ς": "varsigma"}
# Each combining mark's command in mathematics and in text.
_ACCENTS = {
    "\u0300": ("grave", "`"),
    "\u0301": ("acute", "'"),
    "\u0302": ("hat", "^"),
    "\u0303": ("tilde", "~"),
    "\u0304": ("bar", "="),
    "\u0306": ("breve", "u"),
    "\u0307": ("dot", "."),
    "\u0308": ("ddot", '"'),
    "\u030a": ("mathring", "r"),
    "\u030c": ("check", "v"),
}
_TEXT = {"ß": r"{\ss}", "ø": r"{\o}", "æ": r"{\ae}", "ç": r"\c{c}", "–": "--", "—": "---", "’": "'", "-": "{-}"}
_PLAIN = string.ascii_letters + string.digits + " .,;:!?()/+=*@[]'"
_LONGEST_WORD = 24  # characters, before a place to break is offered
_MOST_ACCENTS = 3  # on one letter; amsmath takes exponential time in their number
BREAK = "\0"  # where a line of mathematics may end


def text(words: str) -> str:
    """Anything, as text. Only letters and harmless punctuation reach TeX as they are."""
    return "\n".join("\\allowbreak%\n".join(map(_characters, _pieces(word))) for word in words.split())


def _pieces(letters: Sequence[str], length: int = _LONGEST_WORD) -> list[Sequence[str]]:
    return [letters[start : start + length] for start in range(0, len(letters), length)]


def _characters(characters: Sequence[str]) -> str:
    return "".join(map(_character, characters))


def _character(character: str) -> str:
    decomposed = unicodedata.normalize("NFD", character)
    base, mark = decomposed[0], decomposed[1:]
    if character in _PLAIN:
        return character
    if character in _TEXT:
        return _TEXT[character]
    if character in string.punctuation:
        return rf"{{\ttfamily\char{ord(character)}}}"
    if character in _LETTERS:
        return rf"$\{_LETTERS[character]}$"
    if base in string.ascii_letters and mark in _ACCENTS:
        return rf"\{_ACCENTS[mark][1]}{{{base}}}"
    return rf"{{\ttfamily\small<{ord(character):04X}>}}\allowbreak{{}}"


def symbol(name: str, plain: bool = False) -> tuple[str, str]:
    """A name's main part and its subscript: W and f for `W_f`, h and 0 for `h0`. `plain` keeps it whole."""
    match = None if plain else re.fullmatch(r"([^_]+?)(?:_([^_]+(?:_[^_]+)*)|([0-9]+))", name)
    stem, subscript = (match[1], match[2] or match[3]) if match and len(name) <= _LONGEST_WORD else (name, "")
    if BREAK in _subscript(subscript):
        stem, subscript = name, ""
    if not plain and re.fullmatch(r"[A-Za-z]hat", stem):
        return rf"\hat{{{stem[0]}}}", _subscript(subscript)
    return _word(stem, spell_greek=not plain), _subscript(subscript)


def _subscript(subscript: str) -> str:
    return ",".join(_word(word, spell_greek=True) for word in subscript.split("_") if word)


def _word(word: str, spell_greek: bool) -> str:
    if spell_greek and word in _LETTERS.values():
        return f"{{\\{word}}}"
    letters: list[str] = []
    for character in unicodedata.normalize("NFD", word):
        if character in _ACCENTS and letters and letters[-1].count("{") < _MOST_ACCENTS:
            letters[-1] = rf"\{_ACCENTS[character][0]}{{{letters[-1]}}}"
        else:
            letters.append(_letter(character))
    if len(letters) == 1 or (word.isascii() and word.isdigit()):
        return "".join(letters)
    length = _LONGEST_WORD // 6 if r"\langle" in "".join(letters) else _LONGEST_WORD  # a code point is six wide
    return BREAK.join(rf"\mathit{{{''.join(piece)}}}" for piece in _pieces(letters, length))


def _letter(character: str) -> str:
    if character.isascii():
        return r"\_" if character == "_" else character
    if character in _LETTERS:
        return f"{{\\{_LETTERS[character]}}}"
    return r"\text{\ss}" if character == "ß" else rf"\langle\mathtt{{{ord(character):04X}}}\rangle{{}}"
