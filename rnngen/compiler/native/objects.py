"""The cache of object files. Each is filed under the code that it was compiled from, whatever its comments said."""

import contextlib
import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from rnngen.compiler.native.toolchain import Toolchain
from rnngen.compiler.ordering import postorder
from rnngen.system import cache_folder

_CHECKSUM = 32  # bytes of SHA-256
_MOST_FILES = 128  # whose code is remembered: more than a package has
_LITERAL_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|/\*.*?\*/|//[^\n]*""", re.DOTALL)
_INCLUDE = re.compile(r'^#\s*include\s*"(.*?)"', re.MULTILINE)
_RECORDS_LINES = re.compile(r"-g(?!0$)|-fsanitize|-fprofile|-ftest-coverage|--coverage")


class Objects:
    def __init__(self, files: Mapping[str, str], toolchain: Toolchain) -> None:
        """`files` has all that a unit may include, but for the system's headers."""
        self._files, self._toolchain = files, toolchain
        self._records_lines = any(map(_RECORDS_LINES.match, toolchain.user_flags))

    def place_of(self, unit: str, command: Sequence[str]) -> Path:
        """Where the cache has, or would have, the object file of a unit."""
        read = [text if self._records_lines else code_of(text) for text in self.read_by(unit)]
        recipe = repr((unit, command, self._toolchain))
        key = hashlib.sha256("\0".join([recipe, *read]).encode()).hexdigest()[:24]
        return cache_folder() / "objects" / f"{key}.o"

    def read_by(self, unit: str) -> list[str]:
        """The text of a unit, and of all that it includes."""
        return [self._files[name] for name in postorder([unit], self._included)]

    def adding(self, name: str, text: str) -> "Objects":
        return Objects({**self._files, name: text}, self._toolchain)

    def _included(self, name: str) -> list[str]:
        paths = (posixpath.join(posixpath.dirname(name), path) for path in _includes(self._files[name]))
        return [path for path in map(posixpath.normpath, paths) if path in self._files]


@lru_cache(maxsize=_MOST_FILES)
def _includes(text: str) -> list[str]:
    return _INCLUDE.findall(code_of(text))


@lru_cache(maxsize=_MOST_FILES)
def code_of(text: str) -> str:
    """C without its comments, its indentation and its empty lines."""
    lines = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or " ", text).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))


def fetch(kept: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        content = kept.read_bytes()
        if content[:_CHECKSUM] == hashlib.sha256(content[_CHECKSUM:]).digest():
            return content[_CHECKSUM:]
    return None


def keep(content: bytes, kept: Path) -> None:
    """With a checksum first, so that a file cut short, or half written by another build, is not used."""
    with contextlib.suppress(OSError):  # `rnngen build` works without a cache
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(hashlib.sha256(content).digest() + content)
