"""A model file's text as a Python syntax tree, with the places and spellings of its parts."""

import ast
import re
import warnings
from bisect import bisect_left
from itertools import accumulate

from rnngen import limits
from rnngen.errors import ModelError, Span
from rnngen.syntax import mends


class Document:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        if len(text) > limits.FILE_BYTES or len(text.encode(errors="replace")) > limits.FILE_BYTES:
            raise ModelError(f"the file is larger than the limit of {limits.FILE_BYTES} bytes", Span(file, 1, 1, ""))
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self.lines = self.text.split("\n")
        self._encoded = [line.encode(errors="replace") for line in self.lines]
        self._starts: dict[int, list[int]] = {}  # the byte offset of each character, for lines that are not ASCII
        self.statements = self._parse()

    def at(self, line: int, column: int) -> Span:
        line = min(max(line, 1), len(self.lines))
        text = self.lines[line - 1]
        return Span(self.file, line, min(max(column, 1), len(text) + 1), text)

    def span(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
        column = node.col_offset  # in bytes
        if not (line := self.lines[node.lineno - 1]).isascii():
            if node.lineno not in self._starts:
                self._starts[node.lineno] = list(accumulate((len(c.encode()) for c in line), initial=0))
            column = bisect_left(self._starts[node.lineno], column)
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
            raise ModelError(mends.for_syntax(error.msg, span.text), span) from None
        except (RecursionError, MemoryError):
            longest = max(range(len(self.lines)), key=lambda index: len(self.lines[index]))
            message = f"an expression is too long, or nested deeper than the limit of {limits.NESTING}"
            raise ModelError(message, self.at(longest + 1, 1)) from None
