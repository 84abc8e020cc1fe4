"""A model file's text as a Python syntax tree, with the places and spellings of its parts.

Python reads the plain form of each pasted character. Places and spellings are those of the text as it was typed.
"""

import ast
import copy
import keyword
import re
import unicodedata
import warnings
from bisect import bisect_left, bisect_right
from itertools import accumulate

from rnngen import limits
from rnngen.compiler.syntax import characters, hints
from rnngen.errors import ModelError, Span

Located = ast.expr | ast.stmt | ast.arg | ast.keyword
_IN_A_CHAIN = re.compile(r"(?<![\w.])([^\W\d]\w*)(?:\.\w+)+")  # such as h.0.W, which Python is given as h._0.W


class Document:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.call: tuple[str, Span] | None = None
        self.text = re.sub(r"\r\n?", "\n", text[: limits.FILE_BYTES + 1].removeprefix("\ufeff"))
        self.lines = self.text.split("\n")
        if stray := re.search("[\0\ud800-\udfff]", self.text):
            before = self.text[: stray.start()].split("\n")
            message = f"this is not UTF-8 text; {hints.MODEL_FILE}. If it is one, save the file as UTF-8"
            raise ModelError(message, self.at(len(before), len(before[-1]) + 1))
        if len(text) > limits.FILE_BYTES or len(text.encode()) > limits.FILE_BYTES:
            raise ModelError(f"the file is larger than the limit of {limits.FILE_BYTES} bytes", Span(file, 1, 1, ""))
        # Of each line that needs it: what Python reads for each character, and at which byte that starts.
        self._forms = {
            number: self._plain_forms(number, code)
            for number, code in enumerate(characters.without_prose(self.text).split("\n"), 1)
            if not self.lines[number - 1].isascii() or _numbered_dots(code)
        }
        self._starts: dict[int, list[int]] = {}
        self.statements = self._parse()
        if self._forms and (transposed := self._transposed_names()):
            for name in transposed:
                self._forms[name.lineno][self._end(name) - 1] = characters.TRANSPOSE
            self.statements = self._parse()

    def at(self, line: int, column: int) -> Span:
        line = min(max(line, 1), len(self.lines))
        text = self.lines[line - 1]
        return Span(self.file, line, min(max(column, 1), len(text) + 1), text, self.call)

    def called(self, name: str, span: Span) -> "Document":
        """The same text, for one call of a layer."""
        document = copy.copy(self)
        document.call = name, span
        return document

    def span(self, node: Located) -> Span:
        return self.at(node.lineno, self._index(node.lineno, node.col_offset) + 1)

    def error(self, message: str, node: Located) -> ModelError:
        return ModelError(message, self.span(node))

    def extent(self, node: Located) -> tuple[int, int]:
        """Where the node starts and ends in `text`."""
        start = sum(len(line) + 1 for line in self.lines[: node.lineno - 1]) + self._index(node.lineno, node.col_offset)
        return start, start + len(self.spelling(node))

    def spelling(self, node: Located) -> str:
        """The node as it was typed."""
        lines = self.lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: self._end(node)]
        lines[0] = lines[0][self._index(node.lineno, node.col_offset) :]
        return "\n".join(lines)

    def word(self, node: ast.Name | ast.Constant | ast.arg) -> str:
        """A name or a number as Python was given it: in plain forms, but with no letter folded into another."""
        forms = self._forms.get(node.lineno, self.lines[node.lineno - 1])
        return "".join(forms[self._index(node.lineno, node.col_offset) : self._end(node)])

    def _index(self, line: int, byte: int) -> int:
        """Of the typed character that Python read at this byte."""
        return bisect_right(self._starts[line], byte) - 1 if line in self._starts else byte

    def _end(self, node: Located) -> int:
        line, byte = node.end_lineno, node.end_col_offset
        assert line and byte is not None
        return bisect_left(self._starts[line], byte) if line in self._starts else byte

    def _plain_forms(self, line: int, code: str) -> list[str]:
        forms, before = list(self.lines[line - 1]), ""
        for index, character in enumerate(code):
            form = character
            if not character.isascii():
                plain = characters.plain_form(code, index, before)
                if plain is None:
                    raise ModelError(characters.complaint(code, index), self.at(line, index + 1))
                form = forms[index] = plain
            before = form[-1:] or before
        for index in _numbered_dots(code):
            forms[index] = "._"
        return forms

    def _parse(self) -> list[ast.stmt]:
        lines = self.lines.copy()
        for line, forms in self._forms.items():
            lines[line - 1] = "".join(forms)
            self._starts[line] = list(accumulate((len(form.encode()) for form in forms), initial=0))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about escapes in docstrings, which are only text here
                return ast.parse("\n".join(lines)).body
        except SyntaxError as error:
            line = self.at(error.lineno or 1, 1).line
            byte = len(lines[line - 1][: max((error.offset or 1) - 1, 0)].encode())
            span = self.at(line, self._index(line, byte) + 1)
            raise ModelError(hints.for_syntax(error.msg, lines[line - 1]), span) from None
        except (RecursionError, MemoryError):
            longest = max(range(len(self.lines)), key=lambda index: len(self.lines[index]))
            message = f"an expression is too long, or nested deeper than the limit of {limits.NESTING}"
            raise ModelError(message, self.at(longest + 1, 1)) from None

    def _transposed_names(self) -> list[ast.Name]:
        """The names such as Wᵀ that mean W.T. Refuses other notation that Python took for part of a name.

        Python folds Wᵀ into WT and hₜ into ht. That stands where the file defines the name as it is typed, or
        defines the folded name and not the W or the h.
        """
        nodes = [node for statement in self.statements for node in ast.walk(statement)]
        targets = (
            node.value if isinstance(node, ast.Subscript) else node
            for node in nodes
            if isinstance(node, ast.arg) or isinstance(getattr(node, "ctx", None), ast.Store)
        )
        typed = {self.word(target) for target in targets if isinstance(target, ast.Name | ast.arg)}
        functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        defined = {unicodedata.normalize("NFKC", word) for word in typed} | {"t", "T"}
        transposed = []
        for name in (node for node in nodes if isinstance(node, ast.Name) and node.id not in functions):
            word = self.word(name)
            marks = [index for index, character in enumerate(word) if characters.is_notation(character)]
            if not marks or word in typed:
                continue
            known = name.id in defined
            ends_transposed = word[-1] == "ᵀ" and (len(marks) == 1 or word[:-1] in typed)
            if ends_transposed and not known:
                transposed.append(name)
                continue
            mark = marks[-1] if ends_transposed else marks[0]
            if not known or unicodedata.normalize("NFKC", word[:mark]) in defined:
                other = f". For the name {name.id}, write {name.id}" if known else ""
                column = self.span(name).column + self.spelling(name).index(word[mark])
                raise ModelError(characters.complaint(word, mark) + other, self.at(name.lineno, column))
        return transposed


def _numbered_dots(code: str) -> list[int]:
    names = (match for match in _IN_A_CHAIN.finditer(code) if not keyword.iskeyword(match[1]))
    return [name.start() + dot.start() for name in names for dot in re.finditer(r"\.\d", name[0])]


def dotted_name(node: ast.expr) -> str | None:
    """`h.0.W`, for a chain of attributes."""
    words = []
    while isinstance(node, ast.Attribute):
        words.append(re.sub(r"^_(?=\d+$)", "", node.attr))
        node = node.value
    return ".".join([node.id, *words[::-1]]) if words and isinstance(node, ast.Name) else None
