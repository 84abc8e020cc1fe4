"""Finds a MODEL, which is a path, the name of a shipped model, or a model that is already compiled."""

import difflib
import keyword
import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rnngen import limits
from rnngen.compiler.syntax import hints, parse
from rnngen.compiler.syntax.imports import SHIPPED, read_text, shipped
from rnngen.compiler.syntax.tree import Source
from rnngen.errors import ModelError

# No model starts as binary formats, JSON or XML do, or holds a zero byte.
_DATA = re.compile(r"""\A\ufeff?\s*([\x01-\x08\udc80-\udcff{<]|\[\s*[-\d"\[{])|\x00""")


@dataclass(frozen=True)
class ModelText:
    name: str  # of the generated package
    file: str  # as messages show it
    text: str


@dataclass(frozen=True)
class Resolved:
    """Two are equal if their texts and settings are."""

    name: str
    source: Source = field(compare=False)
    dtype: str | None = None  # of a compiled module
    layer: Any = field(default=None, compare=False)  # the model itself, if it is a layer
    _recipe: object = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "_recipe", (self.source.file, self.source.text, frozenset(self.source.settings.items()))
        )


def read_model(model: str | os.PathLike[str]) -> ModelText:
    """A shipped model's name always means that model; `./lstm` is a file. Raises `ModelError`."""
    if isinstance(model, str) and model in shipped():
        return ModelText(model, f"{model}.rnn", read_text(SHIPPED / f"{model}.rnn"))
    file = os.fspath(model)
    try:
        text = read_text(file)
    except FileNotFoundError:
        raise ModelError(f"{file}: no such file or shipped model; {_suggestion(file)}") from None
    except OSError as error:
        cause = "Is a directory" if os.path.isdir(file) else error.strerror  # which Windows calls a lack of permission
        raise ModelError(f"{file[:200]}: cannot read this model file: {cause}") from None
    if Path(file).suffix.lower() != ".rnn" and (len(text) > limits.FILE_BYTES or _DATA.search(text)):
        raise ModelError(f"{file}: this is not a model file; {hints.MODEL_FILE}")
    return ModelText(package_name(Path(file).stem), file, text)


def resolve_model(model: object, constants: Mapping[str, object]) -> Resolved:
    """Takes a shipped model's name, a path, a compiled module or a `rnngen.torch.Layer`.

    `constants` override the file's, and those that the model was compiled with. Raises `ModelError`.
    """
    if isinstance(model, str | os.PathLike):
        found = read_model(model)
        return Resolved(found.name, parse(found.text, found.file, constants))
    # A layer is told by what it holds, since its class would import PyTorch. Its `spec` may be a parameter.
    kernel = getattr(model, "_kernel", None)
    compiled: Any = kernel or getattr(model, "spec", None)
    if not hasattr(compiled, "settings"):
        kinds = "a shipped model's name, a path, a compiled module or a rnngen.torch.Layer"
        raise TypeError(f"a model is {kinds}, not {type(model).__name__}")
    source = parse(compiled.text, f"{compiled.name}.rnn", {**dict(compiled.settings), **constants})
    return Resolved(compiled.name, source, layer=model) if kernel else Resolved(compiled.name, source, compiled.dtype)


def parse_model(model: object, constants: Mapping[str, object]) -> Source:
    return resolve_model(model, constants).source


def package_name(stem: str) -> str:
    """The stem as a name that `import` accepts: `2-layer` gives `_2_layer`, and `class` gives `class_`."""
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", stem))
    if not name.isidentifier():
        name = f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in ("__init__", "__pycache__") else name


def _suggestion(file: str) -> str:
    if os.path.isfile(f"{file}.rnn"):
        return f"did you mean {file}.rnn?"
    if close := difflib.get_close_matches(Path(file).stem.lower()[:50], shipped(), n=1):
        return f"did you mean {close[0]}?"
    return "`rnngen models` lists the shipped ones"
