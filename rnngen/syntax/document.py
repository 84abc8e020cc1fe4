"""A model file's text as a Python syntax tree, with the places and spellings of its parts."""

import ast
import keyword
import re
import warnings

from rnngen import limits
from rnngen.errors import ModelError, Span


class Document:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        if len(text) > limits.FILE_BYTES or len(text.encode(errors="replace")) > limits.FILE_BYTES:
            raise ModelError(f"the file is larger than the limit of {limits.FILE_BYTES} bytes", Span(file, 1, 1, ""))
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self.lines = self.text.split("\n")
        self._encoded = [line.encode(errors="replace") for line in self.lines]
        self.statements = self._parse()

    def at(self, line: int, column: int) -> Span:
        line = min(max(line, 1), len(self.lines))
        text = self.lines[line - 1]
        return Span(self.file, line, min(max(column, 1), len(text) + 1), text)

    def span(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
        column = node.col_offset  # in bytes
        if not self.lines[node.lineno - 1].isascii():
            column = len(self._encoded[node.lineno - 1][:column].decode(errors="ignore"))
        return self.at(node.lineno, column + 1)

    def error(self, message: str, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> ModelError:
        return ModelError(message, self.span(node))

    def spelling(self, node: ast.expr | ast.stmt) -> str:
        """The node as it was typed."""
        lines = self._encoded[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return b"\n".join(lines).decode()

    def _parse(self) -> list[ast.stmt]:
        if stray := re.search("[\0\ud800-\udfff]", self.text):
            before = self.text[: stray.start()].split("\n")
            message = "this is not UTF-8 text; save the file as UTF-8"
            raise ModelError(message, self.at(len(before), len(before[-1]) + 1))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about escapes in docstrings, which are only text here
                return ast.parse(self.text).body
        except SyntaxError as error:
            span = self.at(error.lineno or 1, error.offset or 1)
            raise ModelError(_explain(error.msg, span.text), span) from None
        except (RecursionError, MemoryError):
            longest = max(range(len(self.lines)), key=lambda index: len(self.lines[index]))
            message = f"an expression is too long, or nested deeper than the limit of {limits.NESTING}"
            raise ModelError(message, self.at(longest + 1, 1)) from None


def _explain(message: str, line: str) -> str:
    """Python's complaint, with the mend for slips that are particular to equations."""
    if "too many nested" in message:
        return f"brackets are nested deeper than the limit of {limits.NESTING}"
    if call := re.match(r"\s*(\w+)\(t\)\s*[=:]", line):
        return f"a step goes in square brackets: write {call[1]}[t]"
    word = re.match(r"\s*(\w+)\s*(\[.*?\])?\s*(=|:\s*(param|input|onehot|fixed))", line)
    if word and keyword.iskeyword(word[1]):
        return f"'{word[1]}' is a word of Python's syntax and cannot be a name; write {word[1]}_"
    if "invalid decimal literal" in message:
        return "a product needs its sign: write 2 * h for 2h"
    if "invalid character" in message or "invalid non-printable" in message:
        return f"{message}; operators, quotes and spaces are typed in plain ASCII"
    return message
