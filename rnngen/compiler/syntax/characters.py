"""Characters that come with equations pasted from a paper: the plain form of each that leaves no doubt, and
what to write for the others. Comments and strings are not code, and may hold anything.
"""

import re
import unicodedata

_SURE = {
    "-": "\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{FIGURE DASH}",
    "*": "⊙∘◦○",
    "/": "÷∕⊘",
    "<=": "≤⩽≦",
    ">=": "≥⩾≧",
    "!=": "≠",
    "": "\u200b\u200c\u200d\u200e\u200f\u2060\u2061\ufeff",  # these take no room, and mean nothing
}
_DOUBTFUL = {
    "write '*' to scale or to multiply element by element, '@' for a matrix product, or dot(a, b)": (
        "×·⋅∙•⨯✕\N{GREEK ANO TELEIA}\N{INVISIBLE TIMES}"
    ),
    "write '*' to multiply element by element; it is no convolution": "∗⋆⁎⊛",
    "write outer(a, b), or '*' to multiply element by element": "⊗",
    "write '+', or concat(a, b)": "⊕",
    "write '-' to subtract, or a:b for a slice": "\N{EN DASH}\N{EM DASH}\N{HORIZONTAL BAR}\N{SOFT HYPHEN}",
    "write .T for a transpose, as in W.T, and '@' for a product with it": "ᵀ⊤⊺†",
    "write .T for a transpose, or a name such as h_new": "′″ʹʼ´",
    "write .T for a transpose, or straight quotes around text": "‘’",
    "write straight quotes around text": "“”„",
    "write '**' for a power, or a name such as yhat": "ˆ",
    "write sqrt(v)": "√",
    "write '/'": "\N{FRACTION SLASH}",
    "write sum(v) over elements, or total(e) over steps": "∑",
    "write sqrt(dot(v, v)) for a norm, or concat(a, b)": "‖∥",
    "write abs(v)": "∣",
    "write dot(a, b)": "⟨⟩",
    "write '='": "←≔≜≡",
    "in a claim write grad(W)": "∂∇",
    "write a large number, such as 1e30": "∞",
}
_PLAIN = {character: plain for plain, characters in _SURE.items() for character in characters}
_HINTS = {character: hint for hint, characters in _DOUBTFUL.items() for character in characters}
TRANSPOSE = ".T "  # the space keeps it apart from a name that follows

# The closing quotes are optional, so that no input makes this search the same stretch twice.
_PROSE = re.compile(r"""#[^\n]*|('''|\"\"\")(?:\\.|(?!\1).)*+\1?|(['"])(?:\\.|(?!\2)[^\n])*+\2?""", re.DOTALL)


def without_prose(text: str) -> str:
    """The text with spaces for its comments and strings."""
    return _PROSE.sub(lambda prose: re.sub(".", " ", prose[0]), text)


def plain_form(code: str, index: int, before: str) -> str | None:
    """What Python is to read for this character of a line, after `before`. None if there is doubt."""
    character = code[index]
    if character == "\N{EN DASH}" and before.isdigit() and code[index + 1 : index + 2].isdigit():
        return None  # may be a range
    if _fits_name(character) and _fits_name(code[index + 1 : index + 2]) and _fits_name(before) and character in _PLAIN:
        return character  # a joiner inside a name, as Persian has; from 3.13 on, Python takes it for part of the name
    if character in _PLAIN:
        return _PLAIN[character]
    if unicodedata.category(character) == "Zs":
        return " "
    ends_bracket, ends_name = before in (")", "]"), _fits_name(before)
    if (character in "⊤⊺" and (ends_bracket or ends_name)) or (character == "ᵀ" and ends_bracket):
        return TRANSPOSE
    if _fits_name(character) and (ends_name or character.isidentifier()):
        return character
    if _style(character) in ("<wide>", "<small>"):
        narrow = unicodedata.normalize("NFKC", character)
        return narrow if narrow.isascii() and narrow not in "#'\"\\" else None
    return None


def is_notation(character: str) -> bool:
    """Whether a paper means more by it than a letter, though Python may take it for part of a name."""
    return character in _HINTS or _is_script(character)


def complaint(code: str, index: int) -> str:
    """Names this character of a line, and says what to write for it."""
    character = code[index]
    shown = f"'{character}' " if character.isprintable() else ""
    label = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".rstrip()
    return f"the character {shown}({label}) cannot be read here, as notation is plain ASCII; {_mend(code, index)}"


def _mend(code: str, index: int) -> str:
    character = code[index]
    if character in _HINTS:
        return _HINTS[character]
    if _is_script(character):
        start, end = index, index
        while start and _style(code[start - 1]) == _style(character):
            start -= 1
        while end < len(code) and _style(code[end]) == _style(character):
            end += 1
        script = unicodedata.normalize("NFKC", code[start:end][:20]).replace("\N{MINUS SIGN}", "-")
        stem = re.split(r"\W", code[:start][-40:])[-1] or "v"
        if re.fullmatch(r"\(?t([-+]\w+)?\)?", script):
            return f"a step goes in square brackets: write {stem}[{script.strip('()')}]"
        if _style(character) == "<sub>":
            return f"write {stem}_{script} for a name, or {stem}[{script}] for an element"
        return f"write {stem}**{script} for a power of each element, or {stem}.T for a transpose"
    if _style(character) == "<fraction>":
        return "write " + unicodedata.normalize("NFKC", character).replace("\N{FRACTION SLASH}", "/")
    return "the operators are + - * / ** and @" if character.isprintable() else "delete it"


def _fits_name(character: str) -> bool:
    return bool(character) and f"_{character}".isidentifier()


def _is_script(character: str) -> bool:
    return _style(character) in ("<sub>", "<super>")


def _style(character: str) -> str:
    return unicodedata.decomposition(character).partition(" ")[0]
