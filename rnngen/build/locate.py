"""Where things are: a MODEL, which is a path or the name of a shipped model, and the user's cache."""

import difflib
import keyword
import os
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from rnngen import limits
from rnngen.errors import ModelError

_SHIPPED = Path(__file__).parent.parent / "models"


@dataclass(frozen=True)
class ModelText:
    name: str  # of the generated package
    file: str  # as messages show it
    text: str


def shipped() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.rnn"))


def read_model(model: str | os.PathLike[str]) -> ModelText:
    """A shipped model's name always means that model; `./lstm` is a file. Raises `ModelError`."""
    if isinstance(model, str) and model in shipped():
        return ModelText(model, f"{model}.rnn", _read(_SHIPPED / f"{model}.rnn"))
    file = os.fspath(model)
    try:
        return ModelText(package_name(Path(file).stem), file, _read(file))
    except FileNotFoundError:
        raise ModelError(f"{file}: no such file or shipped model; {_suggestion(file)}") from None
    except OSError as error:
        raise ModelError(f"{file[:200]}: cannot read this model file: {error.strerror}") from None


def cache_folder() -> Path:
    if chosen := os.environ.get("RNNGEN_CACHE"):
        return Path(chosen).expanduser().absolute()
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "rnngen").absolute()


def package_name(stem: str) -> str:
    """The stem as a name that `import` accepts: `2-layer` gives `_2_layer`, and `class` gives `class_`."""
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", stem))
    if not name.isidentifier():
        name = f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in ("__init__", "__pycache__") else name


def _read(file: str | Path) -> str:
    # The parser refuses a text past the limit, and points at any byte that was not UTF-8.
    with open(file, encoding="utf-8", errors="surrogateescape", newline="") as stream:
        return stream.read(limits.FILE_BYTES + 1)


def _suggestion(file: str) -> str:
    if os.path.isfile(f"{file}.rnn"):
        return f"did you mean {file}.rnn?"
    if close := difflib.get_close_matches(Path(file).stem.lower()[:50], shipped(), n=1):
        return f"did you mean {close[0]}?"
    return "`rnngen models` lists the shipped ones"
