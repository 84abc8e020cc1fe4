"""Finds the files that a model imports, and copies them into its text so that it stands alone.

A copy is a block of comments at the end. Where a text has one, no file is read:

    # /// ./cell.rnn
    #| h[t] = ...
    # ///
"""

import difflib
import os
import re
import unicodedata
from pathlib import Path

from rnngen import limits
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.statements import Statements
from rnngen.errors import ModelError, Span

SHIPPED = Path(__file__).parents[2] / "models"
_COPY = re.compile(r"^# /// (\S+\.rnn)\n((?:#\|.*\n)*)# ///$", re.MULTILINE)


def shipped() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.rnn"))


def read_text(file: str | Path) -> str:
    # The parser refuses a text past the limit, and points at any byte that was not UTF-8.
    with open(file, encoding="utf-8", errors="surrogateescape", newline="") as stream:
        return stream.read(limits.FILE_BYTES + 1)


def folder_of(file: str) -> str:
    """Spelled as it was given, with its last separator, so that the files of one model all start alike."""
    return file.removesuffix(os.path.basename(file))


def _as_saved(path: str) -> str:
    """Python folds the letters of a name, so the µ or the é of an import may not be that of the file's name."""
    folder, name = os.path.split(path)
    others = [] if name.isascii() or os.path.exists(path) else sorted(os.listdir(folder or "."))
    return next((os.path.join(folder, each) for each in others if unicodedata.normalize("NFKC", each) == name), path)


class Imports:
    """Of one model. A file goes by `./cell.rnn` if it lies beside the model, and by `lstm.rnn` if it is shipped."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.folder = folder_of(document.file)
        self.copies = {file: re.sub(r"(?m)^#\| ?", "", text) for file, text in _COPY.findall(document.text)}
        self.loaded: dict[str, Statements] = {}
        self.loading: list[str] = []
        self.whole_text = document.text

    def load(self, name: str, is_beside: bool, span: Span) -> Statements:
        file = f"{'./' * is_beside}{name}.rnn"
        if file in self.loading:
            circle = [os.path.basename(each) for each in (*self.loading[self.loading.index(file) :], file)]
            raise ModelError(f"this import is circular: {' imports '.join(circle)}", span)
        if len(self.loading) >= limits.LAYER_DEPTH:
            raise ModelError(f"imports are nested deeper than the limit of {limits.LAYER_DEPTH}", span)
        if file not in self.loaded:
            path = f"{self.folder}{name}.rnn" if is_beside else file
            text = self.copies[file] if file in self.copies else self._read(name, path, is_beside, span)
            document = Document(text, path)
            self._copy_in(file, document.text, span)
            self.loading.append(file)
            self.loaded[file] = Statements(document, self.load)
            self.loading.pop()
        return self.loaded[file]

    def _read(self, name: str, path: str, is_beside: bool, span: Span) -> str:
        if not is_beside and name not in shipped():
            close = difflib.get_close_matches(name.lower()[:50], shipped(), n=1)
            is_there = os.path.isfile(f"{self.folder}{name}.rnn")
            hint = f"did you mean {close[0]}?" if close else "`rnngen models` lists them"
            hint = f"for the file beside this one, write 'from . import {name}'" if is_there else hint
            raise ModelError(f"no shipped model is named {name}, and only models can be imported; {hint}", span)
        try:
            return read_text(_as_saved(path) if is_beside else SHIPPED / path)
        except (OSError, ValueError) as error:
            hint = f"; for the shipped model, write 'import {name}'" * (name in shipped())
            raise ModelError(f"cannot read {path[:200]}: {getattr(error, 'strerror', error)}{hint}", span) from None

    def _copy_in(self, file: str, text: str, span: Span) -> None:
        if file not in self.copies:
            lines = "".join(f"#| {line}\n" if line else "#|\n" for line in text.removesuffix("\n").split("\n"))
            self.whole_text += f"\n# /// {file}\n{lines}# ///\n"
        if len(self.whole_text.encode()) > limits.FILE_BYTES:
            raise ModelError(f"with its imports, the model passes the limit of {limits.FILE_BYTES} bytes", span)
